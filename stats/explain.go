package stats

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/cacheon-go/cacheon/stats/internal/readfile"
)

func percent(x float64) string { return strconv.FormatFloat(100*x, 'f', 2, 64) + "%" }

// apart formats two ratios with as many decimals as it takes to tell them apart.
func apart(x, y float64) (a, b string) {
	for decimals := 4; decimals <= 17; decimals++ {
		a, b = strconv.FormatFloat(x, 'f', decimals, 64), strconv.FormatFloat(y, 'f', decimals, 64)
		if a != b || x == y {
			break
		}
	}
	return a, b
}

func (v *Verdict) explainPrediction(b, c []float64, slowdown float64, p Policy) string {
	speedup, bar := apart(v.Speedup, v.Required)
	firstLook := v.Schedule == V7 && len(b) == 1
	switch {
	case len(b) == 0:
		return "There is no read of the baseline (B), so nothing can be compared."
	case len(c) == 0:
		return "There is no read of the candidate (C), so nothing can be compared."
	case v.Decision == NoDecision && len(b) == 1:
		return "One baseline read leaves the noise unmeasured; read the baseline again (B′) after the candidate."
	case v.Decision == NoDecision:
		return fmt.Sprintf("The noise of %s is above the limit of %s, so these reads decide nothing; measure again.", percent(float64(v.Noise)), percent(p.MaxNoise))
	case slowdown > 0:
		return fmt.Sprintf("The candidate's conditioning took %.3f times as long as the baseline's, above the limit of %v, which fails it at any speedup.", slowdown, p.MaxConditioningSlowdown)
	case v.ReadAgain:
		return fmt.Sprintf("The speedup %s reaches %.4f but not %s, so the baseline must be read again (B′).", speedup, p.bar(0), bar)
	case firstLook && v.Decision == Pass:
		return fmt.Sprintf("The speedup %s reaches %s, where no second baseline could change the result.", speedup, bar)
	case firstLook:
		speedup, bar = apart(v.Speedup, p.bar(0))
		return fmt.Sprintf("The speedup %s is below the least bar, %s, so the baseline is not read again.", speedup, bar)
	case v.Decision == Fail && v.Speedup >= v.Required:
		speedup, bar = apart(c[0]/slices.Max(b), v.Required)
		return fmt.Sprintf("Against the faster baseline the speedup is %s, below the bar of %s.", speedup, bar)
	}
	source := "the minimum margin"
	if v.Required > p.bar(0) {
		source = fmt.Sprintf("%v times the noise of %s", p.K, percent(float64(v.Noise)))
	}
	switch v.Reason {
	case CandidateSlower:
		return fmt.Sprintf("The speedup %s is a loss wider than the band of %s (%s), so the candidate is slower.", speedup, percent(v.Required-1), source)
	case ThresholdNotMet:
		return fmt.Sprintf("The speedup %s is below the bar of %s (%s).", speedup, bar, source)
	}
	return fmt.Sprintf("The speedup %s reaches the bar of %s (%s).", speedup, bar, source)
}

func (v *Verdict) warnf(code, format string, args ...any) {
	v.Warnings = append(v.Warnings, Warning{code, fmt.Sprintf(format, args...)})
}

const (
	// readShift is how far whole reads of one baseline commonly stray in the validator's published record.
	readShift = 0.025
	// stallLoss is how far a read's overall rate may fall below its median before a warning blames
	// stalls.
	stallLoss = 0.05
)

// warnOfFaults points out where the validator's rule misleads on these reads.
func (v *Verdict) warnOfFaults(b, c []float64, p Policy) {
	if len(b) == 0 || len(c) == 0 {
		return
	}
	gain, drift := v.Speedup-1, b[len(b)-1]/b[0]-1
	if v.BaselinesUsed < len(b) {
		v.warnf("baseline_discarded", "B′ differs from B by %s, so the validator discards it and lowers the bar to %.4f; the drift is still in the speedup", percent(drift), v.Required)
		if v.Decision == Pass && c[0] < b[1] {
			v.warnf("slower_than_discarded_baseline", "the candidate passes, yet it is %s slower than the discarded B′", percent(1-c[0]/b[1]))
		}
	}
	if gain >= p.MinMargin && math.Abs(drift) >= gain/2 {
		v.warnf("drift_comparable_to_gain", "the baseline drifted by %s, beside a gain of %s; interleave the arms to tell the two apart", percent(drift), percent(gain))
	}
	if v.Schedule == V7 && len(b) == 1 && v.Reason == ThresholdNotMet && v.Speedup < 2-p.bar(0) {
		v.warnf("loss_not_called_slower", "the candidate is %s slower, but v7 names a loss only beyond %s", percent(-gain), percent(v.Required-1))
	}
	if v.Decision == Fail && v.Reason == ThresholdNotMet && v.Speedup >= v.Required {
		v.warnf("fail_above_bar", "the speedup shown divides by the mean baseline and reaches the bar; the test divides by the faster baseline")
	}
	if e := v.Estimate; e != nil && v.Decision == Pass && e.Low <= 1 {
		v.warnf("interval_includes_no_gain", "with drift fitted, the speedup's 95%% interval is %.4f to %.4f, so the gain may not be real", e.Low, e.High)
	}
	if v.Decision == Pass && len(b) <= 2 && len(c) == 1 && gain < readShift {
		v.warnf("noise_from_two_reads", "the noise rests on at most two numbers and there is no interval; a whole read often shifts by as much as this gain of %s", percent(gain))
	}
	v.warnOfWindows(p)
}

func (v *Verdict) warnOfWindows(p Policy) {
	if i := slices.IndexFunc(v.Points, func(r Point) bool { return r.Scatter > p.MaxWindowScatter }); i >= 0 && v.Schedule.resident() {
		r := v.Points[i]
		v.warnf("window_scatter", "the windows of %s scatter by %s, above the bound of %s, which the validator ignores", r.Name, percent(r.Scatter), percent(p.MaxWindowScatter))
	}
	if i := slices.IndexFunc(v.Points, func(r Point) bool { return r.TimedRate > 0 && r.TimedRate < (1-stallLoss)*r.Rate }); i >= 0 {
		r := v.Points[i]
		v.warnf("median_hides_stalls", "%s is scored at its median rate of %.6g, but over all its timed seconds it ran at %.6g", r.Name, r.Rate, r.TimedRate)
	}
}

func (v *Verdict) warnOfUnits() {
	if len(v.Points) == 0 {
		return
	}
	low, high := v.Points[0], v.Points[0]
	for _, r := range v.Points {
		if r.Rate < low.Rate {
			low = r
		} else if r.Rate > high.Rate {
			high = r
		}
	}
	if high.Rate > readfile.FarApart*low.Rate {
		v.warnf("rates_far_apart", "%s is %.6g and %s is %.6g; check their units and their decimal marks", low.Name, low.Rate, high.Name, high.Rate)
	}
}
