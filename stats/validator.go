package stats

import (
	"math"
	"math/big"
	"slices"
)

// This file predicts the validator's verdict bit for bit, so the order of floating-point
// operations must not change.

// predict grades v.Points, which come from the reads, under one of the validator's schedules.
func (v *Verdict) predict(reads []Read, p Policy) error {
	b, c := ratesOf(v.Points, Baseline), ratesOf(v.Points, Candidate)
	var slowdown float64 // of C's conditioning, if it regressed
	if v.Schedule.resident() {
		if err := checkCounts(v.Schedule, len(b), len(c)); err != nil {
			return err
		}
		first := func(arm Arm) Read { return reads[slices.IndexFunc(reads, func(r Read) bool { return r.Arm == arm })] }
		base, cand := first(Baseline).Conditioning, first(Candidate).Conditioning
		if base.Tokens != cand.Tokens || (base == Window{}) != (cand == Window{}) {
			return errorf(BadConditioning, first(Candidate).Line, "B was conditioned on %d tokens and C on %d; they must be equal, and both timed", base.Tokens, cand.Tokens)
		}
		if cand.Seconds > p.MaxConditioningSlowdown*base.Seconds {
			slowdown = cand.Seconds / base.Seconds
		}
	}
	if err := v.grade(b, c, slowdown > 0, p); err != nil {
		return err
	}
	if v.BaselinesUsed < len(b) {
		for i := range v.Points {
			v.Points[i].Discarded = v.Points[i].Arm == Baseline && v.Points[i].Name != "B"
		}
	}
	if alternates(v.Points) == nil {
		if f := fitPoints(v.Points); f.finite() {
			v.Estimate = f.estimate()
		}
	}
	v.Explanation = v.explainPrediction(b, c, slowdown, p)
	v.warnOfFaults(b, c, p)
	return nil
}

func checkCounts(s Schedule, baselines, candidates int) error {
	takes := map[Schedule]string{V7: "B and C, then B′ on a close call", V8: "exactly B, C and B′"}[s]
	var missing string
	switch {
	case baselines > 2 || candidates > 1:
		return errorf(BadReads, 0, "%s takes %s, not %d baseline and %d candidate reads; the bracket schedule takes any number", s, takes, baselines, candidates)
	case baselines == 0:
		missing = describeRead(Baseline, 0)
	case candidates == 0:
		missing = describeRead(Candidate, 0)
	case baselines == 1 && s == V8:
		missing = describeRead(Baseline, 1)
	default:
		return nil
	}
	return errorf(BadReads, 0, "%s is missing; %s takes %s", missing, s, takes)
}

// grade sets the figures and the decision from valid rates of the right number.
func (v *Verdict) grade(b, c []float64, regressed bool, p Policy) error {
	switch v.Schedule {
	case Bracketed:
		return v.gradeBracket(b, c, p)
	case V7:
		if err := v.gradeFirstTwo(b[:1], c, regressed, p); err != nil || len(b) == 1 {
			return err
		}
		if !v.ReadAgain {
			return errorf(BadReads, 0, "B and C already decide %s under v7, so the validator does not read B′; leave it out, discard it with --regrade, or use v8", v.Decision)
		}
		v.ReadAgain = false
	}
	if noise := spread(b); math.IsNaN(noise) {
		return errTooLarge()
	} else if noise > p.MaxNoise {
		b = b[:1]
	}
	if err := v.score(b, c, p); err != nil {
		return err
	}
	v.decide(!regressed && c[0]/slices.Max(b) >= v.Required, regressed)
	return nil
}

func (v *Verdict) gradeBracket(b, c []float64, p Policy) error {
	if len(b) == 0 || len(c) == 0 {
		v.Noise, v.Required, v.BaselinesUsed = Float(math.Inf(1)), p.bar(0), len(b)
	} else if err := v.score(b, c, p); err != nil {
		return err
	}
	if float64(v.Noise) > p.MaxNoise {
		v.Decision, v.Reason = NoDecision, SpeedNoise
	} else {
		v.decide(v.Speedup >= v.Required, false)
	}
	return nil
}

// gradeFirstTwo grades B and C under v7. It decides only if no value of B′ could change the
// decision.
func (v *Verdict) gradeFirstTwo(b, c []float64, regressed bool, p Policy) error {
	if err := v.score(b, c, p); err != nil {
		return err
	}
	v.Noise, v.Required = 0, (2+p.MaxNoise)/(2-p.MaxNoise)*p.bar(p.MaxNoise)
	switch {
	case regressed || v.Speedup < p.bar(0):
		v.decide(false, regressed)
	case v.Speedup >= v.Required:
		v.decide(true, false)
	default:
		v.ReadAgain = true
	}
	return nil
}

func (v *Verdict) score(b, c []float64, p Policy) error {
	base, cand := mean(b), mean(c)
	if !positive(base) || !positive(cand) {
		return errTooLarge()
	}
	v.Noise, v.BaselinesUsed = Float(spread(b)), len(b)
	if len(c) > 1 {
		v.Noise = max(v.Noise, Float(spread(c)))
	}
	v.Speedup, v.Required = cand/base, p.bar(float64(v.Noise))
	if math.IsInf(v.Speedup, 1) || math.IsInf(v.Required, 1) {
		return errorf(BadRate, 0, "the speedup of C (%v) over B (%v) is %v and its bar %v; both must be finite", cand, base, v.Speedup, v.Required)
	}
	return nil
}

func errTooLarge() error {
	return errorf(BadRate, 0, "the rates are so large that their sum is not finite")
}

func (v *Verdict) decide(pass, regressed bool) {
	switch {
	case pass:
		v.Decision = Pass
	case regressed || v.Speedup < 2-v.Required:
		v.Decision, v.Reason = Fail, CandidateSlower
	default:
		v.Decision, v.Reason = Fail, ThresholdNotMet
	}
}

// spread is the validator's noise; NaN if the sum overflows.
func spread(x []float64) float64 {
	m := mean(x)
	switch {
	case math.IsInf(m, 1):
		return math.NaN()
	case len(x) == 1:
		return math.Inf(1)
	case len(x) == 2:
		return math.Abs(x[0]-x[1]) / m
	}
	return deviation(x) / m
}

// exactBits is enough to hold any sum of squares of float64s without rounding.
const exactBits = 4400

func exact() *big.Float { return new(big.Float).SetPrec(exactBits) }

// mean divides the correctly rounded sum, as Python's statistics.fmean does.
func mean(x []float64) float64 {
	switch len(x) {
	case 1:
		return x[0]
	case 2:
		return (x[0] + x[1]) / 2
	}
	sum := exact()
	for _, v := range x {
		sum.Add(sum, big.NewFloat(v))
	}
	rounded, _ := sum.Float64()
	return rounded / float64(len(x))
}

// deviation is the correctly rounded population standard deviation, as from
// Python's statistics.pstdev.
func deviation(x []float64) float64 {
	sum, squares, square := exact(), exact(), exact()
	for _, v := range x {
		f := big.NewFloat(v)
		sum.Add(sum, f)
		squares.Add(squares, square.Mul(f, f))
	}
	n := big.NewFloat(float64(len(x)))
	squares.Sub(squares.Mul(squares, n), sum.Mul(sum, sum))
	root := new(big.Float).SetPrec(320).Sqrt(squares)
	// Dropping the last bits first makes an exact tie exact again.
	sd, _ := root.Quo(root, n).SetPrec(256).Float64()
	return sd
}
