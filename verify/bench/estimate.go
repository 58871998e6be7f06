package bench

import (
	"math"

	"github.com/cacheon-go/cacheon/stats"
	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"
)

// An outcome is what one round found of one shape.
type outcome struct {
	// gain is the log of the candidate's speedup over both baseline lanes, and
	// control that of one of those lanes over the other.
	gain, control float64
	// margin is half of the gain's 95% interval within the round.
	margin float64
	// baseline and candidate are the seconds of a call.
	baseline, candidate float64
}

// A result is too noisy to be a FAIL while its interval allows a gain of
// noiseLimit times the margin.
const noiseLimit = 4

// estimate sums up the rounds. Were every session off by an amount of variance
// v, a round's gain would have the variance 1.5v and its control 2v, and the two
// would be independent. So n rounds give v with 2n−1 degrees of freedom.
func estimate(rounds []outcome, minMargin float64) Result {
	n := float64(len(rounds))
	gains := make([]float64, len(rounds))
	var r Result
	var control, controlSquares, marginSquares float64
	for i, o := range rounds {
		gains[i] = o.gain
		control, controlSquares, marginSquares = control+o.control, controlSquares+o.control*o.control, marginSquares+o.margin*o.margin
		r.BaselineSeconds, r.CandidateSeconds = r.BaselineSeconds+o.baseline/n, r.CandidateSeconds+o.candidate/n
	}
	gain, observed := stat.MeanVariance(gains, nil)
	pooled := ((n-1)*observed + 0.75*controlSquares) / (2*n - 1)
	width := func(variance, freedom float64) float64 {
		return distuv.StudentsT{Sigma: 1, Nu: freedom}.Quantile(0.975) * math.Sqrt(variance/n)
	}
	// A candidate may vary more than the baseline. The controls then say nothing of it, and only the rounds count.
	half := max(width(pooled, 2*n-1), width(observed, n-1), math.Sqrt(marginSquares)/n)
	r.Speedup, r.Low, r.High, r.Control = math.Exp(gain), math.Exp(gain-half), math.Exp(gain+half), math.Exp(control/n)

	switch r.Decision = stats.Fail; {
	case r.Low > 1 && r.Speedup >= 1+minMargin:
		r.Decision = stats.Pass
	case r.High < 1 && r.Speedup < 1-minMargin:
		r.Reason = stats.CandidateSlower
	case r.High >= 1+noiseLimit*minMargin:
		r.Decision, r.Reason = stats.NoDecision, stats.SpeedNoise
	default:
		r.Reason = stats.ThresholdNotMet
	}
	return r
}

// total returns each round's outcome for one call of every shape.
func total(heats []*heat) []outcome {
	rounds := make([]outcome, len(heats[0].rounds))
	for i := range rounds {
		var sum outcome
		var candidate, control, marginSquares float64
		for _, h := range heats {
			o := h.rounds[i]
			sum.baseline, sum.candidate = sum.baseline+o.baseline, sum.candidate+o.candidate
			candidate, control = candidate+o.baseline/math.Exp(o.gain), control+o.baseline/math.Exp(o.control)
			marginSquares += o.margin * o.candidate * o.margin * o.candidate
		}
		sum.gain, sum.control, sum.margin = math.Log(sum.baseline/candidate), math.Log(sum.baseline/control), math.Sqrt(marginSquares)/sum.candidate
		rounds[i] = sum
	}
	return rounds
}
