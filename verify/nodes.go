package verify

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify/compare"
)

// A NodeRun is what the engine made of one row of a node bundle.
type NodeRun struct {
	// Model names the model that was served, and SGLang is the engine's release.
	Model  string `json:"model"`
	SGLang string `json:"sglang"`
	// Modules counts those that the address matched.
	Modules int `json:"modules"`
	// Calls counts those that went to the row's entry, and OwnCalls those of
	// them in which it did not call the module's stock forward.
	Calls    int `json:"calls"`
	OwnCalls int `json:"own_calls"`
	// WorstError is the largest relative error among the rows that were accepted, routing flips aside.
	WorstError compare.Float `json:"worst_error"`
	// Windows counts those that the audit closed for the address, and WorstShare
	// is the least share of a window's rows that were within its tolerance.
	Windows    int     `json:"windows"`
	WorstShare float64 `json:"worst_share"`
}

func (r Row) nodeString() string {
	n := r.Node
	head := fmt.Sprintf("[%s] %s dtype=%s graph=%s", label(r.Outcome), r.Slot, r.DType, r.Graph)
	if r.ParityOutcome != r.Outcome {
		head += " parity=" + label(r.ParityOutcome)
	}
	lines := []string{head, fmt.Sprintf("  on %s, in SGLang %s: modules=%d batches=%d", n.Model, n.SGLang, n.Modules, len(r.Cases))}
	if n.Calls > 0 {
		lines = append(lines, fmt.Sprintf("  %d of %d calls ran the bundle's own code; worst accepted row=%.2g; audit windows=%d, the worst at %.0f%%",
			n.OwnCalls, n.Calls, n.WorstError, n.Windows, 100*n.WorstShare))
	}
	for _, c := range r.Cases {
		if c.Saved != "" {
			lines = append(lines, "  the failing call is in "+c.Saved)
		}
	}
	for i, line := range lines {
		lines[i] = problem.Escape(line)
	}
	return strings.Join(lines, "\n")
}

// Admitted reports on a bundle whose rows are judged together, as those of a node
// bundle are. It calls run, with the options completed, only if the bundle resolves
// and its scan finds no violation. An error from run that is a [problem.List] says
// why the bundle cannot be run here, and makes the outcome NO_DECISION.
func Admitted(ctx context.Context, b *manifest.Bundle, opts Options, run func(*manifest.Bundle, Options) ([]Row, error)) (*Report, error) {
	if b == nil || b.Tree == nil || run == nil {
		return nil, errors.New("verify: no bundle, or no way to run it")
	}
	opts, err := opts.forBundle(b).complete()
	if err != nil {
		return nil, err
	}
	found, later, err := admit(ctx, b, opts)
	if err == nil && found.Err() == nil {
		b, err = b.Under(opts.Catalog, opts.Arena)
	}
	if err != nil {
		return nil, err
	}
	if found.Err() != nil {
		return Refusal(found, opts), nil
	}
	r := &Report{Problems: found, Seed: opts.Seed, Graphs: GraphVerdict{NoDecision, "graph_evidence_missing", "nothing was captured"}}
	if found.ForValidator().Err() != nil {
		r.ParityOutcome = Fail
	}
	r.Rows, err = run(b, opts)
	if list, ok := errors.AsType[problem.List](err); ok {
		r.Outcome, r.ParityOutcome, r.Problems = NoDecision, worse(r.ParityOutcome, NoDecision), append(r.Problems, list...)
	} else if err != nil {
		return nil, err
	}
	for _, p := range later {
		p.Severity, p.ValidatorRefuses = problem.Warning, true
		r.Problems = append(r.Problems, p)
	}
	r.conclude(opts)
	return r, nil
}
