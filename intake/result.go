package intake

import (
	"cmp"
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/problem"
)

// A Stage is a part of the evaluation that runs outside this package.
type Stage string

// The stages.
const (
	Screen        Stage = "screen"        // build, ABI, graphs and a short serving run
	Review        Stage = "review"        // a reading of the source, before any GPU time
	Qualification Stage = "qualification" // the measured run, first or reproduction
)

// A Result is the outcome of one screen, review or qualification run.
type Result struct {
	// Stage is [Qualification] if empty. A qualification result for a submission
	// that is still Published implies that its screens passed.
	Stage    Stage           `json:"stage,omitempty"`
	Decision problem.Verdict `json:"decision"`
	// Reason is the run's own code. A FAIL needs one, except in a screen.
	Reason string `json:"reason,omitempty"`
	// Hash is the content hash of the bundle that ran. If set, it must be the submission's.
	Hash string `json:"hash,omitempty"`
	// Arena is the digest of the arena that ran it; empty means the submission's.
	Arena string `json:"arena,omitempty"`
	// ArenaName, if set, must be the name of the arena that the bundle asked for.
	ArenaName string `json:"arena_name,omitempty"`
	// Parent holds the IDs of the winners on which the candidate was assembled; see
	// [Rules.Settle]. An empty list stands for stock, and nil for the present winners.
	Parent []string `json:"parent,omitzero"`
	// Block is when the result came. The first PASS of a pair restarts the age limit
	// from it, and the wait for disclosure starts from it.
	Block int64 `json:"block,omitempty"`
	// Speedup is a plain decimal such as "1.021", needed for a PASS. Required is
	// the bar: a PASS must reach it, and it shows how near a FAIL came.
	Speedup  string `json:"speedup,omitempty"`
	Required string `json:"required,omitempty"`
	// Overran says that a screen ended after its time limit.
	Overran bool `json:"overran,omitempty"`
	// Bisect says that an undecided cohort is split in two for its retry.
	Bisect bool `json:"bisect,omitempty"`
	// Binding is needed for a qualification PASS.
	Binding Binding `json:"binding,omitzero"`
}

// A Binding says what a qualification run measured and how. Its strings are
// digests, or any other identifiers that the caller uses consistently. Where one
// PASS qualifies, only Audit.Evidence is needed.
type Binding struct {
	// These must be equal in the two runs of a pair.
	Comparison     string `json:"comparison"`
	IncumbentStack string `json:"incumbent_stack"`
	IncumbentTree  string `json:"incumbent_tree"`
	CandidateStack string `json:"candidate_stack"`
	CandidateTree  string `json:"candidate_tree"`
	SpeedPolicy    string `json:"speed_policy"`
	AuditControl   string `json:"audit_control"`

	// Each of these must be set, and differ between the two runs.
	Authority           string `json:"authority"`
	Plan                string `json:"plan"`
	Attempt             string `json:"attempt"`
	Report              string `json:"report"`
	SelectionCommitment string `json:"selection_commitment"`
	SecretCommitment    string `json:"secret_commitment"`
	SelectionEvidence   string `json:"selection_evidence"`

	// A PASS needs one of these or both, and its reproduction needs the same.
	Audit Audit `json:"audit,omitzero"`
	Lanes Lanes `json:"lanes,omitzero"`
}

// An Audit identifies the sampling of live calls in a run. Both fields must
// differ between the two runs of a pair.
type Audit struct {
	Seed     string `json:"seed"`
	Evidence string `json:"evidence"`
}

// Lanes says which GPUs served each arm of a run. The reproduction must
// exchange Baseline and Candidate and keep the rest.
type Lanes struct {
	Baseline   string `json:"baseline"`
	Candidate  string `json:"candidate"`
	Thresholds string `json:"thresholds"`
	Schedule   string `json:"schedule"`
	Workload   string `json:"workload"`
}

type field struct{ name, value string }

func (b Binding) shared() []field {
	return []field{
		{"comparison", b.Comparison}, {"incumbent_stack", b.IncumbentStack}, {"incumbent_tree", b.IncumbentTree},
		{"candidate_stack", b.CandidateStack}, {"candidate_tree", b.CandidateTree}, {"speed_policy", b.SpeedPolicy},
		{"audit_control", b.AuditControl},
		{"lanes.thresholds", b.Lanes.Thresholds}, {"lanes.schedule", b.Lanes.Schedule}, {"lanes.workload", b.Lanes.Workload},
	}
}

// fresh returns the fields that each run draws anew.
func (b Binding) fresh() []field {
	fields := []field{
		{"authority", b.Authority}, {"plan", b.Plan}, {"attempt", b.Attempt}, {"report", b.Report},
		{"selection_commitment", b.SelectionCommitment}, {"secret_commitment", b.SecretCommitment}, {"selection_evidence", b.SelectionEvidence},
	}
	if b.Audit != (Audit{}) {
		fields = append(fields, field{"audit.seed", b.Audit.Seed}, field{"audit.evidence", b.Audit.Evidence})
	}
	return fields
}

// faults collects the problems of one code.
type faults struct {
	code string
	list problem.List
}

func (f *faults) require(ok bool, format string, args ...any) {
	if !ok {
		f.list = append(f.list, problem.Errorf(f.code, format, args...))
	}
}

// check refuses a result that is malformed, where the number of passes given qualifies.
func (r Result) check(passes int) error {
	f := faults{code: "result_invalid"}
	f.require(r.Stage == "" || r.Stage == Screen || r.Stage == Review || r.Stage == Qualification, "the stage is %q; want screen, review or qualification", r.Stage)
	f.require(r.Decision != "", "the result has no decision; want PASS, FAIL or NO_DECISION")
	f.require(r.Decision == "" || r.Decision == Pass || r.Decision == Fail || r.Decision == NoDecision, "the decision is %q; want PASS, FAIL or NO_DECISION", r.Decision)
	f.require(r.Block >= 0, "the block is negative")
	for _, n := range []field{{"speedup", r.Speedup}, {"required", r.Required}} {
		f.require(n.value == "" || decimal(n.value) != nil, "%s is %q; want a plain decimal with a point, such as 1.021", n.name, n.value)
	}
	f.require(r.Decision != Pass || !r.missesBar(), "a PASS must reach its bar, and the speedup %s is below the required %s", r.Speedup, r.Required)
	switch {
	case r.Stage == Screen:
	case r.Decision == Fail:
		f.require(strings.TrimSpace(r.Reason) != "", "a FAIL needs a reason")
	case r.Decision == Pass && r.Stage != Review:
		speedup := decimal(r.Speedup)
		f.require(r.Speedup != "", "a PASS needs a speedup above 1, and this has none")
		f.require(speedup == nil || speedup.Cmp(big.NewRat(1, 1)) > 0, "a PASS needs a speedup above 1, not %s", r.Speedup)
		required := decimal(r.Required)
		f.require(required == nil || required.Cmp(big.NewRat(1, 1)) >= 0, "required is %s; want the speedup that passes, such as 1.005, not the margin", r.Required)
		if passes == 1 {
			f.require(strings.TrimSpace(r.Binding.Audit.Evidence) != "", "only an audited PASS qualifies, and this one's binding has no audit.evidence")
			break
		}
		var missing []string
		for _, n := range r.Binding.fresh() {
			if strings.TrimSpace(n.value) == "" {
				missing = append(missing, n.name)
			}
		}
		f.require(missing == nil, "a PASS needs a binding that identifies its run; it lacks %s", strings.Join(missing, ", "))
		lanes := r.Binding.Lanes
		f.require(r.Binding.Audit != Audit{} || lanes != Lanes{}, "a PASS needs an audit or lanes in its binding, or it can never be reproduced")
		f.require(lanes == Lanes{} || lanes.Baseline != "" && lanes.Candidate != "" && lanes.Baseline != lanes.Candidate, "the baseline and the candidate need a lane each")
	}
	return f.list.Err()
}

// checkPair reports why second is no independent reproduction of first.
func checkPair(first, second Binding) error {
	f := faults{code: "pair_not_independent"}
	f.require((first.Audit == Audit{}) == (second.Audit == Audit{}), "only one of the two runs was audited")
	f.require((first.Lanes == Lanes{}) == (second.Lanes == Lanes{}), "only one of the two runs was on lanes")
	if f.list != nil {
		return f.list
	}
	for i, n := range first.shared() {
		f.require(n == second.shared()[i], "the two runs must have the same %s", n.name)
	}
	for i, n := range first.fresh() {
		f.require(n != second.fresh()[i], "the two runs have the same %s", n.name)
	}
	f.require(first.Lanes.Baseline == second.Lanes.Candidate && first.Lanes.Candidate == second.Lanes.Baseline,
		"the reproduction must use the same two lanes, exchanged")
	return f.list.Err()
}

// decimal reads digits with an optional fraction, exactly. It returns nil for anything else.
func decimal(s string) *big.Rat {
	whole, fraction, point := strings.Cut(s, ".")
	if whole == "" || point && fraction == "" || len(s) > 100 || strings.Trim(whole+fraction, "0123456789") != "" {
		return nil
	}
	r, _ := new(big.Rat).SetString(s)
	return r
}

// respell formats r without leading or trailing zeros, as the validator writes decimals.
func respell(r *big.Rat) string {
	digits, _ := r.FloatPrec()
	return r.FloatString(digits)
}

// invalidPass reports whether a stored PASS lacks a speedup above 1. [Rules.Record] refuses
// those, so the store is damaged.
func invalidPass(r Result) bool {
	speedup := decimal(r.Speedup)
	return speedup == nil || speedup.Cmp(big.NewRat(1, 1)) <= 0
}

// missesBar reports whether the result states a bar and a speedup below it.
func (r Result) missesBar() bool {
	speedup, required := decimal(r.Speedup), decimal(r.Required)
	return speedup != nil && required != nil && speedup.Cmp(required) < 0
}

// speedups returns the smaller and the larger speedup of one or two passes.
func speedups(passes []Result) (low, high *big.Rat) {
	both := []*big.Rat{decimal(passes[0].Speedup), decimal(passes[len(passes)-1].Speedup)}
	slices.SortFunc(both, (*big.Rat).Cmp)
	return both[0], both[1]
}

// percentAbove formats how far a lies above b.
func percentAbove(a, b *big.Rat) string {
	ratio, _ := new(big.Rat).Quo(a, b).Float64()
	return fmt.Sprintf("%.2f%%", 100*(ratio-1))
}

// nearMiss describes a speed FAIL that noise may have decided, and is otherwise empty.
func (r Result) nearMiss() string {
	if r.Reason != "speed_threshold_not_met" {
		return ""
	}
	speedup, required := decimal(r.Speedup), decimal(r.Required)
	if speedup == nil || required == nil {
		return "a near miss: the speedup lay inside the round's noise band"
	}
	return fmt.Sprintf("a near miss: the speedup was %s against a bar of %s", r.Speedup, r.Required)
}

// Winner returns the submission that settles among those that compete over one
// incumbent: the Qualified one with the largest speedup, and of equals the earliest.
// One that holds a PASS below its own bar cannot win.
func Winner(rivals []Submission) (Submission, bool) {
	rivals = slices.DeleteFunc(slices.Clone(rivals), func(s Submission) bool {
		return s.Status != Qualified || decimal(s.Speedup) == nil || slices.ContainsFunc(s.Passes, Result.missesBar)
	})
	if len(rivals) == 0 {
		return Submission{}, false
	}
	return slices.MinFunc(rivals, func(a, b Submission) int {
		return cmp.Or(decimal(b.Speedup).Cmp(decimal(a.Speedup)), a.Compare(b))
	}), true
}
