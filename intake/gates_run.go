package intake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/unrun"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/python"
)

func (c *checker) compile(ctx context.Context) (Gate, error) {
	const install = "`cacheon setup --triton` installs it; it needs no GPU"
	r, err := c.Runner.Compile(ctx, c.bundle, python.CompileOptions{
		Catalog: c.Rules.Catalog, Arena: c.Rules.Arena, Definitions: c.Verify.Definitions, Model: c.Verify.Model, RealWidths: c.Verify.RealWidths,
		Seed: c.Verify.Seed, Timeout: c.Verify.Timeout, Parity: c.Rules.Parity, Progress: c.Progress, Admission: c.admission,
	})
	switch {
	case errors.Is(err, python.ErrNoTriton):
		return notRun("Triton is not installed", install), nil
	case errors.Is(err, python.ErrNoTorch):
		return notRun(err.Error(), install), nil
	case err != nil:
		return notRun(err.Error(), ""), nil
	}
	g := judged(fmt.Sprintf("%d compiled for %s", len(r.Compiled), r.Architecture), slices.DeleteFunc(r.Problems, c.reported))
	switch {
	case g.Status == GateFailed:
	case !r.OK:
		g.Status, g.Note = GateNotRun, "not everything could be compiled here"
	case len(r.Compiled) == 0:
		g.Status, g.Note = GateNotRun, "the entry has no kernel of its own to compile"
	}
	return g, nil
}

// verifyOptions returns the arena's conditions, except where the caller has set others.
func (c *checker) verifyOptions() verify.Options {
	o := c.Verify
	o.Catalog, o.Arena, o.Parity, o.Strict, o.Progress = c.Rules.Catalog, c.Rules.Arena, c.Rules.Parity, c.Strict, c.Progress
	o.Admission = c.admission
	o.DType = cmp.Or(o.DType, c.Rules.Arena.DType)
	if c.Rules.Catalog.UsesAddresses() {
		return o // Nodes run in a miniature model, on one rank.
	}
	o.Model = cmp.Or(o.Model, c.Rules.Arena.Profile())
	o.WorldSize = cmp.Or(o.WorldSize, o.TPSize, c.Rules.Arena.WorldSize)
	o.TPSize = cmp.Or(o.TPSize, o.WorldSize)
	return o
}

func (c *checker) verify(ctx context.Context) (Gate, error) {
	opts := c.verifyOptions()
	// A bundle that can never have graph proof still gets its numerics checked.
	c.predicted = verify.PredictGraphs(c.bundle, opts)
	opts.RequireGraphs = c.predicted.Err() == nil && !c.Rules.Catalog.UsesAddresses()
	r, err := c.Runner.Verify(ctx, c.bundle, opts)
	if err != nil {
		if _, refused := errors.AsType[problem.List](err); refused {
			return Gate{}, err
		}
		return notRun(err.Error(), ""), nil
	}
	c.report.Verify = r

	g := Gate{Status: GatePassed, Note: describe(r, c.Rules.Parity), Problems: slices.DeleteFunc(c.view(r.Problems), c.reported)}
	switch {
	case slices.ContainsFunc(r.Rows, func(row verify.Row) bool { return row.Outcome == verify.Fail || row.ParityOutcome == verify.Fail }),
		r.Outcome == verify.Fail && g.Problems.Err() != nil:
		g.Status = GateFailed
		g.Next = fmt.Sprintf("fix the kernel; `cacheon verify BUNDLE %s` shows more, and takes --save", flagsToRepeat(opts))
		if errs := g.Problems.Errors(); len(errs) > 0 && !slices.ContainsFunc(errs, func(p problem.Problem) bool { return !aboutDomain(p) }) {
			g.Next = "change the domain in the metadata"
		}
	case unverified(r) != "":
		g.Status, g.Note = GateNotRun, unverified(r)
	case g.Problems.Err() != nil:
		g.Status = GateFailed
	}
	return g, nil
}

func aboutDomain(p problem.Problem) bool {
	return p.Code == "no_applicable_shape" || p.Code == "domain_uncovered"
}

// flagsToRepeat spells the conditions of a run, which are not the defaults of `cacheon verify`.
func flagsToRepeat(o verify.Options) string {
	flags := fmt.Sprintf("--seed %d --dtype %s", o.Seed, o.DType)
	if o.Model != "" {
		flags += " --model " + o.Model
	}
	if o.WorldSize > 0 {
		flags += fmt.Sprintf(" --world-size %d --tp-size %d", o.WorldSize, o.TPSize)
	}
	if o.Device != "" {
		flags += " --device " + string(o.Device)
	}
	if o.RequireGraphs {
		flags += " --require-graphs"
	}
	if o.Parity {
		flags += " --parity"
	}
	if o.Strict {
		flags += " --strict"
	}
	return flags
}

// reported says whether another gate lists p, or the graphs gate will, so that
// each problem appears once.
func (c *checker) reported(p problem.Problem) bool {
	same := func(q problem.Problem) bool { return q.Code == p.Code && q.Path == p.Path && q.Line == p.Line }
	return slices.ContainsFunc(c.predicted, same) ||
		slices.ContainsFunc(c.report.Gates, func(g Gate) bool { return slices.ContainsFunc(g.Problems, same) })
}

// unverified says why the numerics of some slot are unknown, or is empty.
func unverified(r *verify.Report) string {
	passed := map[string]bool{}
	for _, row := range r.Rows {
		if row.Outcome == verify.NoDecision && (row.Problems.Has(unrun.Code) || row.Problems.Has("not_exercised")) {
			return "code that the arena would run did not run here"
		} else if row.Outcome == verify.NoDecision {
			return "the kernel could not be run here"
		}
		passed[row.Slot] = passed[row.Slot] || row.Outcome.Passed()
	}
	for _, row := range r.Rows {
		if !passed[row.Slot] {
			return fmt.Sprintf("no variant of %s applies to %s on %s", row.Slot, row.DType, cmp.Or(row.Machine.Architecture, "the CPU"))
		}
	}
	if len(r.Rows) == 0 || r.Outcome == verify.NoDecision {
		return "the kernel could not be run here"
	}
	return ""
}

// describe sums up a report in a line.
func describe(r *verify.Report, parity bool) string {
	var dtype catalog.DType
	var graph verify.GraphProof
	var where string
	var skipped, models []string
	var own, calls int
	for _, row := range r.Rows {
		if n := row.Node; n != nil {
			if own, calls = own+n.OwnCalls, calls+n.Calls; !slices.Contains(models, n.Model) {
				models = append(models, n.Model)
			}
		}
		if row.Outcome == verify.NotApplicable {
			skipped = append(skipped, row.Variant)
		} else if graph != verify.GraphsNotVerified {
			dtype, graph, where = row.DType, row.Graph, cmp.Or(row.Machine.Architecture, string(row.Machine.Device))
		}
	}
	note := bothAnswers(parity, string(r.Outcome), string(r.ParityOutcome))
	if graph != "" {
		note += fmt.Sprintf(" dtype=%s device=%s graph=%s", dtype, where, graph)
	}
	note += fmt.Sprintf(" seed=%d", r.Seed)
	if models != nil {
		note += fmt.Sprintf("; %d of %d calls ran its own code on %s", own, calls, strings.Join(models, " and "))
	}
	if skipped != nil {
		note += "; variants not run here: " + strings.Join(skipped, ", ")
	}
	return note
}

// bothAnswers gives our answer, and the validator's where it differs. A refusal comes first.
func bothAnswers(parity bool, ours, validators string) string {
	if parity || ours == validators {
		return validators
	}
	if validators == string(verify.Fail) {
		return fmt.Sprintf("the validator would refuse it (our own checks: %s)", ours)
	}
	return fmt.Sprintf("%s (the validator alone: %s)", ours, validators)
}

// nodeGraphs reports what the verify gate's run, if there was one, showed of nodes under graphs.
func nodeGraphs(r *verify.Report) Gate {
	switch {
	case r == nil:
		return notRun("nothing was captured", "")
	case r.Graphs.Decision == verify.Pass:
		return judged("captured and replayed", nil)
	case r.Graphs.Decision == verify.Fail:
		return Gate{Status: GateFailed, Note: r.Graphs.Code + "; the verify gate says where"}
	}
	return notRun(r.Graphs.Detail, "")
}

// graphs judges graph proof from the metadata, and then from the verify gate's run.
func (c *checker) graphs(context.Context) (Gate, error) {
	rules := c.Rules.Catalog
	isNode := func(r manifest.Row) bool { return rules.KindOf(catalog.Address(r.Slot)) == catalog.Node }
	if rules.UsesAddresses() && !slices.ContainsFunc(c.bundle.Rows(), isNode) {
		return notRun("the cache and the scheduler run outside CUDA graphs", ""), nil
	}
	if rules.UsesAddresses() {
		return nodeGraphs(c.report.Verify), nil
	}
	if c.predicted.Err() != nil {
		return judged("known from the metadata alone", c.predicted), nil
	}
	g := notRun("the metadata allows graph proof, but nothing was captured", "run this again on a machine with a GPU for each rank")
	g.Problems = c.predicted
	if c.report.Verify == nil || c.report.Gate("verify").Status == GateNotRun {
		return g, nil
	}
	switch v := c.report.Verify.Graphs; v.Decision {
	case verify.Pass:
		return judged("captured and replayed", c.predicted), nil
	case verify.Fail:
		e, _ := Explain(v.Code)
		g = judged("", append(c.predicted, problem.Errorf(v.Code, "%s", v.Detail)))
		g.Next = e.Next
	}
	return g, nil
}
