package stats

import (
	"fmt"
	"math"
	"slices"

	"github.com/cacheon-go/cacheon/problem"
)

const (
	// minReads leaves the fit four degrees of freedom.
	minReads = 8
	// maxReads bounds a plan or a simulation.
	maxReads = 100_000
	// roundReads is what one round of the validator's costs.
	roundReads = 18

	roundConfidence      = 0.95
	sequentialConfidence = 0.9975
	// futileConfidence is the confidence that the gain is below twice the margin at which Sequential gives up.
	futileConfidence = 0.90
)

// looks are the numbers of reads after which Sequential may stop.
var looks = [...]int{12, 18, 26, 36}

// alternates returns an error unless the reads can be fitted. Reads of one arm
// in a row share whatever befell the machine then, so they are not independent.
func alternates(points []Point) error {
	if len(points) < minReads {
		return errorf(BadReads, 0, "an interval needs at least %d interleaved reads, and there are %d", minReads, len(points))
	}
	for i := 2; i < len(points); i++ {
		if a, b, c := points[i-2], points[i-1], points[i]; a.Arm == b.Arm && b.Arm == c.Arm {
			return errorf(BadReads, 0, "%s, %s and %s were read in a row; an interval needs the arms to alternate, with at most two reads of one together", a.Name, b.Name, c.Name)
		}
	}
	return nil
}

// passes reports whether the gain reaches the margin and is above zero with that confidence.
func (f *fit) passes(p Policy, confidence float64) bool {
	return f.gain >= math.Log1p(p.MinMargin) && f.above(0) > confidence
}

// look returns Sequential's decision at one of its stopping points, or "" if it needs more
// reads.
func (f *fit) look(p Policy) problem.Verdict {
	switch {
	case f.passes(p, sequentialConfidence):
		return Pass
	case len(f.y) == looks[len(looks)-1],
		f.gain < math.Log1p(p.MinMargin) && 1-f.above(math.Log1p(2*p.MinMargin)) > futileConfidence:
		return Fail
	}
	return ""
}

// compare grades v.Points under one of our schedules.
func (v *Verdict) compare(p Policy) error {
	if err := alternates(v.Points); err != nil {
		return err
	}
	f := fitPoints(v.Points)
	switch {
	case v.Schedule == Sequential:
		f = v.stop(f, p)
	case f.passes(p, roundConfidence):
		v.Decision = Pass
	default:
		v.Decision = Fail
	}
	if !f.finite() {
		return errorf(BadRate, 0, "the rates are so far apart that the speedup's interval is not finite")
	}
	e := f.estimate()
	v.Estimate, v.Speedup, v.Noise, v.Required = e, e.Speedup, Float(e.Noise), p.bar(0)
	for i, x := range f.design {
		trend := v.Points[0].Rate * math.Exp(f.coef[0]+f.coef[2]*x[2]+f.coef[3]*x[3])
		v.Points[i].Trend = min(trend, math.MaxFloat64)
	}
	v.BaselinesUsed, v.ReadAgain = len(ratesOf(v.Points, Baseline)), v.Decision == ""

	found := fmt.Sprintf("After %d interleaved reads the speedup is %.4f (95%% interval %.4f to %.4f)", len(f.y), e.Speedup, e.Low, e.High)
	switch {
	case v.ReadAgain:
		next, _ := slices.BinarySearch(looks[:], len(v.Points)+1)
		v.Explanation = fmt.Sprintf("%s, which settles nothing yet; go on to %d reads.", found, looks[next])
	case v.Decision == Pass:
		v.Explanation = fmt.Sprintf("%s: a gain beyond the noise that reaches the bar of %.4f.", found, v.Required)
	case e.High < 1 && e.Speedup < 2-v.Required:
		v.Reason, v.Explanation = CandidateSlower, found+": the candidate is slower."
	case e.Speedup >= v.Required:
		v.Reason, v.Explanation = ThresholdNotMet, found+": noise could explain the gain."
	default:
		v.Reason, v.Explanation = ThresholdNotMet, fmt.Sprintf("%s: below the bar of %.4f.", found, v.Required)
	}
	if v.Reason == ThresholdNotMet && e.High >= 1+4*p.MinMargin {
		v.warnf("too_noisy_to_exclude_gain", "at a noise of %s these reads leave room for a gain of up to %s; plan a longer run", percent(e.Noise), percent(e.High-1))
	}
	v.warnOfWindows(p)
	return nil
}

// stop returns the fit at the first stopping point that gives a decision. If none does it
// returns all, the fit of every read. Reads after a decision are discarded, because using them
// would void the stated error rate.
func (v *Verdict) stop(all *fit, p Policy) *fit {
	for _, n := range looks {
		if n > len(v.Points) {
			break
		}
		f := fitPoints(v.Points[:n])
		if v.Decision = f.look(p); v.Decision == "" {
			continue
		}
		if n < len(v.Points) {
			v.warnf("reads_after_stop", "the rule stopped after %d reads, so the last %d are not used", n, len(v.Points)-n)
		}
		for i := range v.Points[n:] {
			v.Points[n+i].Discarded = true
		}
		return f
	}
	return all
}
