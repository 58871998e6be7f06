package stats

import (
	"math"
	"slices"

	"github.com/cacheon-go/cacheon/problem"
	"gonum.org/v1/gonum/stat/distuv"
)

// A score is the log of a mean cost, with its variance.
type score struct{ log, variance float64 }

// scoreOf scores one boot's windows at one load. The variance is what the arena's
// noise predicts, or the windows' own by the jackknife if that is larger.
func (p *BootPolicy) scoreOf(costs []float64) score {
	n, total := float64(len(costs)), 0.0
	for _, cost := range costs {
		total += cost
	}
	s := score{math.Log(total / n), p.WindowNoise * p.WindowNoise / (2 * n)}
	if n == 1 {
		return s
	}
	// The logs are taken relative to the mean, so that their squares keep their digits.
	var sum, squares float64
	for _, cost := range costs {
		rest := max(total-cost, total*0x1p-53) // One cost may be all of the total, once rounded.
		without := math.Log(rest / (n - 1) / (total / n))
		sum, squares = sum+without, squares+without*without
	}
	s.variance = max(s.variance, (n-1)/n*(squares-sum*sum/n))
	return s
}

// scores returns the score of each boot at each load.
func (p *BootPolicy) scores(boots []Boot) [][]score {
	all := make([][]score, len(boots))
	for i, b := range boots {
		for _, l := range b.Loads {
			all[i] = append(all[i], p.scoreOf(l.Costs))
		}
	}
	return all
}

// whole returns the score of a boot over some of its loads. They share the boot's
// offset, so more loads do not make that part smaller.
func (p *BootPolicy) whole(loads []score) (s score) {
	n := float64(len(loads))
	for _, l := range loads {
		s.log, s.variance = s.log+l.log, s.variance+l.variance
	}
	return score{s.log / n, s.variance/(n*n) + p.BootNoise*p.BootNoise/2}
}

// pool returns the mean score of an arm's boots over the loads from one index up to another.
func (p *BootPolicy) pool(boots [][]score, from, to int) (s score) {
	n := float64(len(boots))
	for _, loads := range boots {
		b := p.whole(loads[from:to])
		s.log, s.variance = s.log+b.log, s.variance+b.variance
	}
	return score{s.log / n, s.variance / (n * n)}
}

// A trial holds the scores of both arms, by boot and load.
type trial struct {
	*BootPolicy
	stock, candidate [][]score
}

// A gain is the log of a speedup, with its standard error and the z of its bounds.
type gain struct{ log, stdErr, z float64 }

func (g gain) speedup() float64  { return math.Exp(g.log) }
func (g gain) required() float64 { return math.Exp(g.z * g.stdErr) }
func (g gain) low() float64      { return math.Exp(g.log - g.z*g.stdErr) }
func (g gain) high() float64     { return math.Exp(g.log + g.z*g.stdErr) }

// gain compares stock with the candidate's first boots, over a range of loads.
func (t trial) gain(boots, from, to int) gain {
	s, c := t.pool(t.stock, from, to), t.pool(t.candidate[:boots], from, to)
	return gain{s.log - c.log, math.Sqrt(s.variance + c.variance), distuv.UnitNormal.Quantile(1 - t.ErrorRate*t.ErrorShares[boots-1])}
}

// A cause is the rule that settled a look.
type cause int

const (
	bootAgain cause = iota
	serviceFailed
	loadSlower
	futile
	futileAtBar
	unpaid
	paid
	notShown
)

// A look is the state of a trial after one of the candidate's boots.
type look struct {
	gain
	boots    int
	decision problem.Verdict
	reason   Reason
	cause    cause
	at       int // the index of the check or the load that failed
}

// look applies the rules after the candidate's first boots. The first that applies decides.
func (t trial) look(boots int, checks []Check) look {
	loads := len(t.stock[0])
	l := look{gain: t.gain(boots, 0, loads), boots: boots}
	fail := func(c cause, reason Reason) look {
		l.decision, l.cause, l.reason = Fail, c, reason
		return l
	}
	if l.at = slices.IndexFunc(checks, func(c Check) bool { return c.Reason != "" }); l.at >= 0 {
		return fail(serviceFailed, checks[l.at].Reason)
	}
	for l.at = 0; boots > 1 && t.LoadMargin > 0 && l.at < loads; l.at++ {
		if t.gain(boots, l.at, l.at+1).high() < 1-t.LoadMargin {
			return fail(loadSlower, LoadRegression)
		}
	}
	miss := ThresholdNotMet
	if l.speedup() < 2-l.required() {
		miss = CandidateSlower
	}
	switch first, margin := boots == 1, math.Log1p(-t.FutilityMargin); {
	case first && t.FutilityMargin > 0 && l.log < margin:
		return fail(futile, miss)
	case first && t.BarFutility && l.log < math.Log(t.Bar())+margin:
		return fail(futileAtBar, BelowPaymentBar)
	case first:
	case l.low() > 1 && l.speedup() < t.Bar():
		return fail(unpaid, BelowPaymentBar)
	case l.low() > 1:
		l.decision, l.cause = Pass, paid
	case boots == len(t.ErrorShares) || l.high() < 1:
		return fail(notShown, miss)
	}
	return l
}
