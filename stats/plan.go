package stats

import (
	"math"
	"sort"

	"gonum.org/v1/gonum/stat/distuv"
)

func checkShare(share float64) error {
	if !(0 < share && share <= 1) {
		return errorf(BadPolicy, 0, "the share of wall time is %v; it must be above 0 and at most 1 (0.03 is 3%%)", share)
	}
	return nil
}

func checkBar(bar float64) error {
	if !positive(bar - 1) {
		return errorf(BadPolicy, 0, "the bar is %v; it must be a finite speedup above 1, such as 1.005", bar)
	}
	return nil
}

func checkSpeedup(speedup float64) error {
	if !(speedup > 0) {
		return errorf(BadRate, 0, "the speedup is %v; it must be above 0", speedup)
	}
	return nil
}

// Bound returns the most that a whole engine speeds up when a slot that takes
// the share of its critical path is made faster by speedup, which may be +Inf.
func Bound(share, speedup float64) (float64, error) {
	if err := checkShare(share); err != nil {
		return 0, err
	}
	if err := checkSpeedup(speedup); err != nil {
		return 0, err
	}
	return 1 / ((1 - share) + share/speedup), nil
}

// SpeedupNeeded returns the slot's speedup at which [Bound] reaches the bar:
// +Inf if the share is too small for any to do so.
func SpeedupNeeded(share, bar float64) (float64, error) {
	if err := checkShare(share); err != nil {
		return 0, err
	}
	if err := checkBar(bar); err != nil {
		return 0, err
	}
	return share / max(0, share-(1-1/bar)), nil
}

// ShareNeeded returns the share at which [Bound] reaches the bar: +Inf if the
// speedup is below the bar. At a speedup of +Inf it is the share below which a
// slot cannot matter.
func ShareNeeded(speedup, bar float64) (float64, error) {
	if err := checkSpeedup(speedup); err != nil {
		return 0, err
	}
	if err := checkBar(bar); err != nil {
		return 0, err
	}
	if speedup < bar {
		return math.Inf(1), nil
	}
	return (1 - 1/bar) / (1 - 1/speedup), nil
}

// WindowsNeeded returns how many timed windows, of both arms together and one
// to a read, [Interleaved] needs to pass a true gain (0.02 is 2%) with the
// probability power, when the windows have independent noise of that relative size.
func WindowsNeeded(gain, noise, power float64, p Policy) (int, error) {
	p, err := p.settle(Interleaved)
	switch {
	case err != nil:
		return 0, err
	case !positive(gain - p.MinMargin):
		return 0, errorf(BadPolicy, 0, "a gain of %v is not above the margin of %v, so no number of windows passes it reliably", gain, p.MinMargin)
	case noise != 0 && !positive(noise):
		return 0, errorf(BadPolicy, 0, "the noise is %v; it must be finite and at least 0", noise)
	case !(0.5 <= power && power < 1):
		return 0, errorf(BadPolicy, 0, "the power is %v; it must be at least 0.5 and below 1", power)
	}
	pairs := sort.Search(maxReads/2+1, func(pairs int) bool {
		return 2*pairs >= minReads && passChance(2*pairs, math.Log1p(gain), noise, math.Log1p(p.MinMargin)) >= power
	})
	if 2*pairs > maxReads {
		return 0, errorf(BadPolicy, 0, "a gain of %v at a noise of %v needs more than %d windows", gain, noise, maxReads)
	}
	return 2 * pairs, nil
}

// passChance averages the chance of a pass over the standard errors that the fit may find.
func passChance(reads int, gain, noise, margin float64) float64 {
	const (
		steps      = 200
		efficiency = 0.95 // of Huber's estimator on normal noise
	)
	n, freedom := float64(reads), student(reads).Nu
	// In the order B C B C the arm and the time are slightly correlated.
	se := noise * math.Sqrt(4/n/(1-3/(n*n-1))/efficiency)
	critical := student(reads).Quantile(roundConfidence)
	var sum float64
	for i := range steps {
		found := se * math.Sqrt(distuv.ChiSquared{K: freedom}.Quantile((float64(i)+0.5)/steps)/freedom)
		sum += distuv.UnitNormal.CDF((gain - max(margin, critical*found)) / se)
	}
	return sum / steps
}
