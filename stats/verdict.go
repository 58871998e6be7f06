package stats

import (
	"slices"

	"github.com/cacheon-go/cacheon/internal/text/jsonnum"
	"github.com/cacheon-go/cacheon/problem"
)

// The decisions that a comparison can end in.
const (
	Pass       = problem.Pass
	Fail       = problem.Fail
	NoDecision = problem.NoDecision
)

// A Reason is the validator's code for a decision other than [Pass].
type Reason string

// The reasons.
const (
	CandidateSlower Reason = "candidate_slower"
	ThresholdNotMet Reason = "speed_threshold_not_met"
	SpeedNoise      Reason = "speed_noise"

	// Only a [BootPolicy] gives these, and those that its gates name.
	BelowPaymentBar Reason = "below_payment_bar"
	LoadRegression  Reason = "load_regression"
	ContractNotMet  Reason = "service_contract_not_met"
)

// A Verdict is a decision with its figures.
type Verdict struct {
	Schedule Schedule `json:"schedule"`
	// Speedup is the candidate's rate over the baseline's.
	Speedup float64 `json:"speedup"`
	// Noise is the reads' relative spread; +Inf, or "Inf" in JSON, if one
	// baseline leaves it unmeasured. Under our schedules it is the fit's.
	Noise Float `json:"noise"`
	// Required is the bar for the speedup.
	Required      float64 `json:"required"`
	BaselinesUsed int     `json:"baselines_used"`
	// Decision and Reason are empty if ReadAgain is set: V7 needs B′, Sequential
	// has not stopped, or the candidate must be booted again.
	Decision  problem.Verdict `json:"decision"`
	Reason    Reason          `json:"reason"`
	ReadAgain bool            `json:"read_again"`
	// Explanation gives the cause of the decision in a sentence.
	Explanation string    `json:"explanation"`
	Warnings    []Warning `json:"warnings"`
	// Points are the reads in measuring order.
	Points []Point `json:"reads"`
	// Estimate is set by our schedules. The validator's have one too if their
	// reads happen to be interleaved, but it plays no part in their decision.
	Estimate *Estimate `json:"estimate,omitempty"`
	// Boots is set by a [BootPolicy], whose name is then the Schedule.
	Boots *BootFigures `json:"boots,omitempty"`
}

// A Warning is a reason to doubt a verdict. It never changes the decision.
type Warning struct {
	// Code is stable; the message is not.
	Code    string `json:"code"`
	Message string `json:"message"`
}

// A Float is a float64 that may be infinite, which JSON writes as "Inf".
type Float float64

// MarshalJSON implements [encoding/json.Marshaler].
func (f Float) MarshalJSON() ([]byte, error) { return jsonnum.Float(f).MarshalJSON() }

// UnmarshalJSON implements [encoding/json.Unmarshaler].
func (f *Float) UnmarshalJSON(data []byte) error { return (*jsonnum.Float)(f).UnmarshalJSON(data) }

// A Bracket holds each arm's rates in measuring order: B, then B′.
type Bracket struct {
	Baseline  []float64 `json:"baseline"`
	Candidate []float64 `json:"candidate"`
}

// Reads returns the rates as reads, taken to alternate: B, C, B′, C′ and so on.
func (b Bracket) Reads() []Read {
	var reads []Read
	for i := range max(len(b.Baseline), len(b.Candidate)) {
		if i < len(b.Baseline) {
			reads = append(reads, Read{Arm: Baseline, Rate: b.Baseline[i]})
		}
		if i < len(b.Candidate) {
			reads = append(reads, Read{Arm: Candidate, Rate: b.Candidate[i]})
		}
	}
	return reads
}

// Judge grades the rates under [Bracketed]. It gives no estimate, since it does
// not know how the arms were interleaved.
func (b Bracket) Judge(p Policy) (Verdict, error) {
	v, err := Judge(Bracketed, b.Reads(), p)
	v.Estimate = nil
	return v, err
}

// Regrade is [Judge] for reads that may have been taken under another schedule. Where
// B and C decide under [V7], it discards a B′ that Judge refuses, as the validator does.
func Regrade(s Schedule, reads []Read, p Policy) (Verdict, error) {
	all, err := points(reads, 1)
	again := slices.IndexFunc(all, func(r Point) bool { return r.Name == readName(Baseline, 1) })
	if s != V7 || err != nil || len(reads) != 3 || again < 0 {
		return Judge(s, reads, p)
	}
	v, err := Judge(s, slices.Delete(slices.Clone(reads), again, again+1), p)
	if err != nil || v.ReadAgain {
		return Judge(s, reads, p)
	}
	all[again].Discarded = true
	v.Points = all
	v.warnf("reads_after_stop", "B and C decide under v7, so the validator would not have read B′")
	return v, nil
}

// Judge grades reads, given in measuring order. Any error is an [*Error].
func Judge(s Schedule, reads []Read, p Policy) (Verdict, error) {
	p, err := p.settle(s)
	if err != nil {
		return Verdict{}, err
	}
	minWindows := 1
	if s.resident() {
		minWindows = p.MinWindows
	}
	v := Verdict{Schedule: s, Warnings: []Warning{}}
	if v.Points, err = points(reads, minWindows); err != nil {
		return Verdict{}, err
	}
	if s.fitted() {
		err = v.compare(p)
	} else {
		err = v.predict(reads, p)
	}
	if err != nil {
		return Verdict{}, err
	}
	v.warnOfUnits()
	return v, nil
}
