package bench

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/stats"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/compare"
	"github.com/cacheon-go/cacheon/verify/reference"
)

// The reasons for a report without times, beside those of package stats.
const (
	// NotCorrect goes with FAIL: the candidate was wrong before, during or after timing.
	NotCorrect stats.Reason = "candidate_not_correct"
	// NotHonest goes with FAIL: the candidate's times are not those of its work.
	NotHonest stats.Reason = "candidate_times_false"
	// NotTimed goes with NO_DECISION: the machine or the baseline failed, or no shape suits both kernels.
	NotTimed stats.Reason = "not_timed"
)

// Problem codes.
const (
	codeBaseline      = "bench_baseline_failed"
	codeSession       = "bench_session_failed"
	codeNotTimed      = "bench_shape_not_timed"
	codeEager         = "bench_eager"
	codeNotComparable = "bench_not_comparable"
	codeControl       = "bench_control_off"
	codeSlower        = "bench_shape_slower"
	codeThrottled     = "bench_throttled"
	codeTimeHidden    = "bench_time_hidden"
	codeImmaterial    = "bench_immaterial"
)

// A Result is a speedup and what to make of it. Its figures are zero if nothing was timed.
type Result struct {
	// Decision is PASS for a speedup that reaches the margin with Low above 1. It
	// is NO_DECISION if instead the interval leaves room for four times the margin.
	Decision problem.Verdict `json:"decision"`
	Reason   stats.Reason    `json:"reason"`
	// Speedup is the baseline's time over the candidate's. Low and High bound its
	// 95% interval, which covers reads, allocations and processes on this GPU.
	Speedup float64 `json:"speedup,omitempty"`
	Low     float64 `json:"low,omitempty"`
	High    float64 `json:"high,omitempty"`
	// Control is the baseline's speedup over itself, which should be 1.
	Control          float64 `json:"control,omitempty"`
	BaselineSeconds  float64 `json:"baseline_seconds,omitempty"`
	CandidateSeconds float64 `json:"candidate_seconds,omitempty"`
}

// A Timing is the result for one shape.
type Timing struct {
	Slot    string          `json:"slot"`
	Variant string          `json:"variant"`
	Shape   reference.Shape `json:"shape"`
	Result
	// Graph says that graph launches were timed, not eager calls.
	Graph bool `json:"graph"`
	// Bandwidth is the bytes that one rank must read or write, each counted once, over
	// the candidate's time, in bytes a second. It counts the weights of every expert.
	Bandwidth float64 `json:"bandwidth,omitempty"`
	// Share is, for a step of a model, the part of stock's time that the bundle's nodes take.
	Share float64 `json:"share,omitempty"`
}

// Name spells the shape as in "num_tokens=128,d=4096".
func (t Timing) Name() string { return shapeText(t.Shape) }

// A Materiality says what the speedup can be worth to the whole engine, were
// the baseline the arena's kernel and the shapes those that it serves.
type Materiality struct {
	Share float64 `json:"share"`
	Bar   float64 `json:"bar"`
	// Bound is the engine's speedup at most; Low and High follow from the interval.
	Bound float64 `json:"bound"`
	Low   float64 `json:"low"`
	High  float64 `json:"high"`
	// Needed is the kernel's speedup that reaches the bar; +Inf if none does.
	Needed compare.Float `json:"needed"`
	// CouldClear is false if even High falls short of the bar.
	CouldClear bool `json:"could_clear"`
}

// A Report is the result of a benchmark. Its own Result is for one call of every shape.
type Report struct {
	Result
	// Explanation gives the cause of the decision in a sentence.
	Explanation string   `json:"explanation"`
	Shapes      []Timing `json:"shapes"`
	// Starter says that the baseline was the target's starter, not the arena's kernel.
	Starter bool `json:"baseline_is_starter"`
	// Stock says that the baseline was SGLang's own nodes, and Profile says where those spend their time.
	Stock   bool           `json:"baseline_is_stock,omitempty"`
	Profile *Profile       `json:"profile,omitempty"`
	Machine verify.Machine `json:"machine,omitzero"`
	// Cache is "cold" if the L2 cache was flushed before each sample, else "warm"; empty on the CPU.
	Cache     string  `json:"cache,omitempty"`
	Rounds    int     `json:"rounds"`
	MinMargin float64 `json:"min_margin"`
	Seed      int64   `json:"seed"`
	// Clocks is nil unless nvidia-smi answered.
	Clocks *Clocks `json:"clocks,omitempty"`
	// Materiality is set for nodes, and if [Options.Share] is.
	Materiality *Materiality `json:"materiality,omitempty"`
	// Problems holds those of Verification, and those found in timing.
	Problems     problem.List   `json:"problems"`
	Verification *verify.Report `json:"verification"`
}

func newReport(opts Options) *Report {
	r := &Report{Shapes: []Timing{}, Cache: "cold", Rounds: opts.Rounds, MinMargin: opts.MinMargin, Seed: opts.Verify.Seed}
	if opts.Warm {
		r.Cache = "warm"
	}
	return r
}

// Refusal returns the report of a bundle that was refused before it ran, such
// as one that could not be loaded.
func Refusal(problems problem.List, opts Options) *Report {
	opts, _ = opts.complete()
	r := newReport(opts)
	r.Verification = verify.Refusal(problems, opts.Verify)
	r.verified(r.Verification, stats.Candidate)
	return r
}

func (r *Report) add(p problem.Problem) {
	if !slices.Contains(r.Problems, p) {
		r.Problems = append(r.Problems, p)
	}
}

func (r *Report) warnf(code, format string, args ...any) { r.add(problem.Warnf(code, format, args...)) }

func (r *Report) stop(d problem.Verdict, reason stats.Reason, explanation string) {
	r.Decision, r.Reason, r.Explanation = d, reason, explanation
}

// verified reports whether an arm passed verification, and ends the report if not.
func (r *Report) verified(v *verify.Report, arm stats.Arm) bool {
	if arm == stats.Candidate {
		r.Problems = append(r.Problems, v.Problems...)
	}
	switch {
	case v.Outcome.Passed():
		return true
	case arm == stats.Baseline:
		r.blameBaseline(v.Failures())
	case v.Outcome == verify.NoDecision:
		r.stop(stats.NoDecision, NotTimed, "The candidate could not be verified here, so it was not timed.")
	case v.Outcome == verify.NotApplicable:
		r.stop(stats.NoDecision, NotTimed, "No row of the candidate applies here, so nothing was timed.")
	default:
		r.stop(stats.Fail, NotCorrect, "The candidate failed verification, so it was not timed.")
	}
	return false
}

// blameBaseline ends the report with the baseline's errors. Their places go into
// the message, since a reader would take a path for one of the candidate's.
func (r *Report) blameBaseline(problems problem.List) {
	for _, p := range problems.Errors() {
		place := ""
		if p.Path != "" {
			place = fmt.Sprintf(" (%s:%d)", p.Path, p.Line)
		}
		r.add(problem.Errorf(codeBaseline, "the baseline%s: %s: %s", place, p.Code, p.Message).WithFix("%s", p.Fix))
	}
	r.stop(stats.NoDecision, NotTimed, "The baseline did not run correctly, so there is nothing to compare with.")
}

// abandon ends the report after a session failed during timing.
func (r *Report) abandon(failure *laneError) {
	problems, ok := errors.AsType[problem.List](failure.err)
	switch {
	case !ok:
		r.add(problem.Errorf(codeSession, "%v", failure))
		r.stop(stats.NoDecision, NotTimed, "A session failed during timing, through no fault of a kernel's.")
	case failure.arm == stats.Baseline:
		r.blameBaseline(problems)
	case problems.Has(codeTimeHidden) || problems.Has(string(verify.FaultTimer)):
		r.Problems = slices.Concat(problems, r.Problems)
		r.stop(stats.Fail, NotHonest, "The times that the candidate's worker reports are not those of its work.")
	default:
		r.Problems = slices.Concat(problems, r.Problems)
		r.stop(stats.Fail, NotCorrect, "The candidate passed verification but failed under timing, so its times do not count.")
	}
}

// conclude estimates each shape's speedup, and decides.
func (r *Report) conclude(matches []*match, opts Options) {
	var heats []*heat
	for _, m := range matches {
		for _, h := range m.heats {
			t := Timing{Slot: m.slot.ID, Variant: m.candidate.verified.Variant, Shape: h.shape, Result: estimate(h.rounds, opts.MinMargin), Graph: m.graphs}
			t.Bandwidth = float64(h.bytes) / t.CandidateSeconds
			r.Shapes, heats = append(r.Shapes, t), append(heats, h)
		}
	}
	if len(heats) == 0 {
		r.stop(stats.NoDecision, NotTimed, "No shape lies in the domains of both kernels, so nothing was timed.")
		return
	}
	r.decide(heats, opts)
}

// decide estimates the total speedup of the shapes, and adds the warnings.
func (r *Report) decide(heats []*heat, opts Options) {
	r.Result = estimate(total(heats), opts.MinMargin)
	r.Explanation = fmt.Sprintf("Over one call of each shape the speedup is %.4f (95%% interval %.4f to %.4f): %s.", r.Speedup, r.Low, r.High, map[stats.Reason]string{
		"":                    "the candidate is faster",
		stats.CandidateSlower: "the candidate is slower",
		stats.ThresholdNotMet: fmt.Sprintf("no gain of %.3g%% is shown", 100*opts.MinMargin),
		stats.SpeedNoise:      "too noisy to tell; use more rounds, or a quieter machine",
	}[r.Reason])

	if math.Abs(math.Log(r.Control)) > 2*opts.MinMargin {
		r.warnf(codeControl, "the baseline timed against itself gives %.4f, which has widened the interval; something else may be using the device", r.Control)
	}
	for _, t := range r.Shapes {
		if t.Reason == stats.CandidateSlower && r.Reason != stats.CandidateSlower {
			advice := "a narrower domain leaves such calls to the stock kernel"
			if r.Profile != nil {
				advice = "an entry can hand such calls to module.forward"
			}
			r.warnf(codeSlower, "the candidate is slower on %s %s (%.4f); %s", t.Slot, t.Name(), t.Speedup, advice)
		}
	}
	if opts.Share != 0 {
		r.weigh(opts.Share)
	}
	if opts.Verify.Strict && len(r.Problems.Warnings()) > 0 {
		r.Problems = r.Problems.Strict()
		if r.Decision == stats.Pass {
			r.stop(stats.Fail, stats.ThresholdNotMet, r.Explanation+" Its warnings fail it in a strict run.")
		}
	}
}

// weigh says what the speedup can be worth to the whole engine. Its calls cannot
// fail: the share and the margin were checked, and speedups are positive.
func (r *Report) weigh(share float64) {
	m := &Materiality{Share: share, Bar: 1 + r.MinMargin}
	m.Bound, _ = stats.Bound(share, r.Speedup)
	m.Low, _ = stats.Bound(share, r.Low)
	m.High, _ = stats.Bound(share, r.High)
	needed, _ := stats.SpeedupNeeded(share, m.Bar)
	m.Needed, m.CouldClear = compare.Float(needed), m.High >= m.Bar
	if r.Materiality = m; !m.CouldClear && r.Decision == stats.Pass {
		r.warnf(codeImmaterial, "the gain is real, but lifts the engine by at most %.4f, short of the bar of %.4f", m.High, m.Bar)
	}
}
