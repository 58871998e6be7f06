package verify

import (
	"slices"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify/compare"
	"github.com/cacheon-go/cacheon/verify/reference"
)

// An Outcome is the verdict on a bundle, a row or a case.
type Outcome = problem.Verdict

// The outcomes.
const (
	Pass = problem.Pass
	// NumericalPass means right results without the graph proof that the row needs.
	NumericalPass = problem.NumericalPass
	Fail          = problem.Fail
	// NoDecision means that the environment, not the kernel, prevented a verdict,
	// or that code which the arena would run did not run here.
	NoDecision = problem.NoDecision
	// NotApplicable means that the declared domain excludes what was asked for.
	NotApplicable Outcome = "NOT_APPLICABLE"
	// NotRun is only ever a case's outcome.
	NotRun Outcome = "NOT_RUN"
)

// worse returns the outcome that stands for both.
func worse(a, b Outcome) Outcome {
	order := []Outcome{NotRun, NotApplicable, Pass, NumericalPass, NoDecision, Fail}
	if slices.Index(order, b) > slices.Index(order, a) {
		return b
	}
	return a
}

// A Report is the result of verifying a kernel or a bundle.
type Report struct {
	// Outcome is what is true, as far as the validator's cases, guards and probes show.
	Outcome Outcome `json:"outcome"`
	// ParityOutcome is the result of the validator's cases and comparators alone.
	ParityOutcome Outcome `json:"parity_outcome"`
	Seed          int64   `json:"seed"`
	Rows          []Row   `json:"rows"`
	// Problems holds the bundle's and the rows' own, and the first of each code
	// among a row's cases.
	Problems problem.List `json:"problems"`
	// Graphs is what the validator would make of the rows' graph evidence.
	Graphs GraphVerdict `json:"graphs"`
}

// Failures returns the problems that are errors.
func (r *Report) Failures() problem.List { return r.Problems.Errors() }

// GraphProof says whether a row ran under CUDA graphs.
type GraphProof string

// The states of graph proof.
const (
	GraphsNotRequired GraphProof = "not-required"
	GraphsVerified    GraphProof = "verified"
	GraphsNotVerified GraphProof = "NOT_VERIFIED"
	// GraphsSimulated means that a node was captured and replayed in a simulation on the CPU. That is no proof.
	GraphsSimulated GraphProof = "simulated"
)

// A Row is the result for one variant of one slot.
type Row struct {
	Slot    string        `json:"slot"`
	Variant string        `json:"variant"`
	DType   catalog.DType `json:"dtype"`
	// Profile is the model key that changed the slot's reference, if one did.
	Profile       string     `json:"profile,omitempty"`
	Ranks         int        `json:"ranks"`
	Machine       Machine    `json:"machine"`
	Outcome       Outcome    `json:"outcome"`
	ParityOutcome Outcome    `json:"parity_outcome"`
	Graph         GraphProof `json:"graph"`
	// Uncovered says why the validator cannot cover the declared domain, if it cannot.
	Uncovered string `json:"domain_uncovered,omitempty"`
	// Cases are the validator's. Probes are ours, and never change ParityOutcome.
	Cases  []Case `json:"cases"`
	Probes []Case `json:"probes"`
	// Node is set for a row of a node bundle, whose Cases are the batches that called it.
	Node *NodeRun `json:"node,omitempty"`
	// Schedule is set for a row of a cache or scheduler bundle.
	Schedule *ScheduleRun `json:"schedule,omitempty"`
	// Problems are those that belong to no one case.
	Problems problem.List `json:"problems"`
}

// A CaseKind says what a case's calls are.
type CaseKind string

// The kinds of case. All but the last two are named as by the validator.
const (
	KindSingle           CaseKind = "ordinary_single"
	KindCollectiveSingle CaseKind = "collective_single"
	// KindBurst is calls of changing sizes with nothing between them.
	KindBurst CaseKind = "collective_temporal_eager"
	// KindGraphSequence is graphs of changing sizes in one process.
	KindGraphSequence CaseKind = "collective_graph_sequence"
	KindProbe         CaseKind = "probe"
	// KindBatch is one forward pass of a model, for a node.
	KindBatch CaseKind = "batch"
)

// A Case is the result of one shape, sequence or probe.
type Case struct {
	// Name, with the report's seed, runs the case again: see [Options.Case].
	Name string   `json:"name"`
	Kind CaseKind `json:"kind"`
	// Shape is unset for a sequence, which Sequence describes.
	Shape    reference.Shape `json:"shape,omitempty"`
	Sequence string          `json:"sequence,omitempty"`
	// Why says what a probe varies.
	Why string `json:"why,omitempty"`
	// Open marks a probe of something that the contract leaves open. Its failure
	// is a warning, and counts only under [Options.Strict].
	Open bool `json:"open,omitempty"`
	// Digest is the validator's identity for one of its cases.
	Digest string `json:"digest,omitempty"`

	Outcome Outcome `json:"outcome"`
	// ParityOutcome is unset for a probe.
	ParityOutcome Outcome `json:"parity_outcome,omitempty"`
	// Comparison is the worst, over outputs, ranks and replays, by the slot's
	// comparator, and Bound the worst by [CompareBound].
	Comparison *compare.Result `json:"comparison,omitempty"`
	Bound      *compare.Result `json:"bound,omitempty"`
	Eager      Phase           `json:"eager"`
	Capture    Phase           `json:"capture"`
	Replay     Phase           `json:"replay"`
	// Replays counts those whose output was compared, a failing one included.
	Replays int `json:"replays"`
	// Detail says why the case did not pass.
	Detail   string       `json:"detail,omitempty"`
	Problems problem.List `json:"problems,omitempty"`
	// Saved is the file that holds the failing call's tensors: see [Options.SaveDir].
	Saved string `json:"saved,omitempty"`
}

// A Phase is how a case's eager call, capture or replays went, as the validator records it.
type Phase string

// The states of a phase.
const (
	PhaseNotRun               Phase = "NOT_RUN"
	PhasePassed               Phase = "PASSED"
	PhaseCandidateFailed      Phase = "CANDIDATE_FAILED"
	PhaseInfrastructureFailed Phase = "INFRASTRUCTURE_FAILED"
)

// A NodeRun is what the engine made of one row of a node bundle.
type NodeRun struct {
	// Model names the model that was served, and SGLang is the engine's release.
	Model  string `json:"model"`
	SGLang string `json:"sglang"`
	// ModelName is that model as [Options.Model] takes it.
	ModelName string `json:"model_name"`
	// Modules counts those that the address matched.
	Modules int `json:"modules"`
	// Calls counts those that went to the row's entry, and OwnCalls those of
	// them in which it did not call the module's stock forward.
	Calls    int `json:"calls"`
	OwnCalls int `json:"own_calls"`
	// Replayed counts those of Calls that were made by a graph.
	Replayed int `json:"replayed"`
	// WorstError is the largest relative error among the rows that were accepted, routing flips aside.
	WorstError compare.Float `json:"worst_error"`
	// Windows counts those that the audit closed for the address, and WorstShare
	// is the least share of a window's rows that were within its tolerance.
	Windows    int     `json:"windows"`
	WorstShare float64 `json:"worst_share"`
}
