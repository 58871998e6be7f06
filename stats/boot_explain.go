package stats

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/stat/distuv"
)

// verdict reports the last look of a trial.
func (t trial) verdict(l look, loads []Load, checks []Check) Verdict {
	f := &BootFigures{Low: l.low(), High: l.high(), Bar: t.Bar(), Checks: checks, Unknown: t.unknown(loads)}
	v := Verdict{
		Schedule: Schedule(cmp.Or(t.Name, "custom")), Speedup: l.speedup(), Noise: Float(l.stdErr), Required: l.required(), BaselinesUsed: len(t.stock),
		Decision: l.decision, Reason: l.reason, ReadAgain: l.decision == "", Warnings: []Warning{}, Boots: f,
	}
	for i, load := range loads {
		g := t.gain(l.boots, i, i+1)
		f.Loads = append(f.Loads, LoadFigures{load.Sessions, g.speedup(), g.low(), g.high()})
	}
	for i, boot := range slices.Concat(t.stock, t.candidate) {
		s, arm, n := t.whole(boot), Baseline, i+1
		if i >= len(t.stock) {
			arm, n = Candidate, n-len(t.stock)
		}
		v.Points = append(v.Points, Point{
			Arm: arm, Name: fmt.Sprint(readName(arm, 0), n), Rate: math.Exp(-s.log), StdErr: math.Sqrt(s.variance), Discarded: arm == Candidate && n > l.boots,
		})
	}
	v.Explanation = t.explain(l, f)

	if l.boots < len(t.candidate) {
		v.warnf("reads_after_stop", "the validator stops after the candidate's boot %d, so the later ones do not count", l.boots)
	}
	if len(f.Unknown) > 0 && v.Decision != Fail {
		v.warnf("gate_not_checked", "no figure was given for %s; one that the arena seals could fail the candidate", strings.Join(f.Unknown, ", "))
	}
	if times, chance := t.scatter(); chance < 0.01 {
		v.warnf("boots_disagree", "boots of one arm differ %.1f times as much as the noise figures allow, so a pass is likelier to be false than the policy says", times)
	}
	v.warnOfUnits()
	return v
}

// unknown names the figures that an arena may seal and the policy lacks.
func (p *BootPolicy) unknown(loads []Load) []string {
	names := []string{}
	for _, g := range p.Gates {
		if slices.ContainsFunc(loads, func(l Load) bool { return p.limit(g.Name, l.Sessions) == 0 }) {
			names = append(names, g.Name)
		}
	}
	if p.AttainmentTolerance == nil {
		names = append(names, "attainment_tolerance")
	}
	return names
}

// scatter returns how far the boots lie from their arm's mean, as a multiple of what
// their variances predict, and the chance of at least so much.
func (t trial) scatter() (times, chance float64) {
	var squares, freedom float64
	for _, arm := range [][][]score{t.stock, t.candidate} {
		var sum, weight float64
		for _, boot := range arm {
			s := t.whole(boot)
			sum, weight = sum+s.log/s.variance, weight+1/s.variance
		}
		for _, boot := range arm {
			s := t.whole(boot)
			squares += math.Pow(s.log-sum/weight, 2) / s.variance
		}
		freedom += float64(len(arm) - 1)
	}
	if !positive(squares) {
		return 0, 1
	}
	return math.Sqrt(squares / freedom), distuv.ChiSquared{K: freedom}.Survival(squares)
}

func (t trial) explain(l look, f *BootFigures) string {
	speedup, required := apart(l.speedup(), l.required())
	paidAt, bar := apart(l.speedup(), f.Bar)
	above := "stock"
	if t.Best > 1 {
		above = fmt.Sprintf("the best paid pass, %v", t.Best)
	}
	switch l.cause {
	case serviceFailed:
		c, side := f.Checks[l.at], "over its bound"
		if c.Gate == attainmentGate {
			return fmt.Sprintf("%s of the candidate's turns met the service promise, and %s had to, which fails it at any speedup.", percent(c.Value), percent(c.Limit))
		} else if c.Value < c.Limit {
			side = "under its floor"
		}
		return fmt.Sprintf("The candidate's %s is %.6g%s, %s of %.6g, which fails it at any speedup.", c.Gate, c.Value, atLoad(c.Load), side, c.Limit)
	case loadSlower:
		load := f.Loads[l.at]
		high, least := apart(load.High, 1-t.LoadMargin)
		return fmt.Sprintf("The speedup%s is at most %s, below the %s that every load must keep.", atLoad(load.Sessions), high, least)
	case futile:
		return fmt.Sprintf("The first boot's speedup of %s is more than the futility margin of %s below stock, so there is no second.", speedup, percent(t.FutilityMargin))
	case futileAtBar:
		return fmt.Sprintf("The first boot's speedup of %s is more than the futility margin of %s below the payment bar of %s, so there is no second.", paidAt, percent(t.FutilityMargin), bar)
	case bootAgain:
		return fmt.Sprintf("The speedup is %s after %d of %d boots, so the candidate must be booted again.", speedup, l.boots, len(t.ErrorShares))
	case unpaid:
		return fmt.Sprintf("The speedup %s shows a gain, but is below the payment bar of %s (%s above %s).", paidAt, bar, percent(t.PaymentMargin), above)
	case paid:
		return fmt.Sprintf("The speedup %s is above %s, which shows a gain, and reaches the payment bar of %s (%s above %s).", speedup, required, bar, percent(t.PaymentMargin), above)
	}
	source := fmt.Sprintf("%.2f standard errors of %s", l.z, percent(l.stdErr))
	if l.reason == CandidateSlower {
		return fmt.Sprintf("The speedup %s is a loss wider than the band of %s (%s), so the candidate is slower.", speedup, percent(l.required()-1), source)
	}
	return fmt.Sprintf("The speedup %s is not above %s (%s), so no gain is shown.", speedup, required, source)
}
