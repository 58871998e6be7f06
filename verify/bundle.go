package verify

import (
	"context"
	"errors"
	"slices"

	"github.com/cacheon-go/cacheon/internal/publish"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/resolve"
	"github.com/cacheon-go/cacheon/scan"
	"github.com/cacheon-go/cacheon/verify/reference"
)

// A KernelFor gives the kernel of a bundle's row. An error that is a
// [problem.List] fails the row. Any other means that the row cannot be run here,
// which is no fault of the bundle's.
type KernelFor func(ctx context.Context, b *manifest.Bundle, row manifest.Row) (Kernel, error)

// Bundle verifies every row of a bundle, each in a fresh session. Nothing of a
// bundle runs unless it resolves and its scan finds no violation. Package runner
// supplies kernelFor for all the kinds of row that the catalog allows.
func Bundle(ctx context.Context, b *manifest.Bundle, kernelFor KernelFor, opts Options) (*Report, error) {
	opts, err := opts.forBundle(b).complete()
	if err != nil {
		return nil, err
	}
	if b == nil || b.Tree == nil || kernelFor == nil {
		return nil, errors.New("verify: no bundle, or no way to run it")
	}
	found, later, err := admit(ctx, b, opts)
	if err != nil {
		return nil, err
	}
	if found.Err() != nil {
		return Refusal(found, opts), nil
	}
	r := &Report{Problems: found}
	if found.ForValidator().Err() != nil {
		r.ParityOutcome = Fail
	}

	// Every row's options are checked before any row runs.
	rows := b.Rows()
	judges := make([]*judge, len(rows))
	for i := range rows {
		slot, _ := opts.Catalog.Slot(rows[i].Slot)
		opts.Row = &rows[i]
		if judges[i], err = newJudge(slot, opts); errors.Is(err, reference.ErrNoDefinition) {
			r.Problems = append(r.Problems, problem.Errorf("reference_missing", "%v", err).WithFix("A Go program can supply one in verify.Options.Definitions."))
			r.Outcome, r.ParityOutcome = NoDecision, worse(r.ParityOutcome, NoDecision)
		} else if err != nil {
			return nil, err
		}
	}
	judges = slices.DeleteFunc(judges, func(j *judge) bool { return j == nil })
	for _, j := range judges {
		open := func() (Kernel, error) { return kernelFor(ctx, b, *j.opts.Row) }
		if err := j.verifyNew(ctx, open); err != nil {
			return nil, err
		}
		if err := j.verifyAsArena(ctx, open); err != nil {
			return nil, err
		}
		j.session, j.binder = nil, binder{} // its buffers are not needed while the other rows run
	}
	withhold(judges)
	for _, j := range judges {
		r.Rows = append(r.Rows, *j.row)
	}
	for _, p := range slices.Concat(later, PredictGraphs(b, opts)) {
		p.Severity, p.ValidatorRefuses = problem.Warning, true
		r.Problems = append(r.Problems, p)
	}
	return r.finish(opts)
}

// admit returns what resolving and scanning find. What the validator fails only
// at another step is apart: Triton kernels that the arena cannot compile, and file names.
func admit(ctx context.Context, b *manifest.Bundle, opts Options) (found, later problem.List, err error) {
	res, err := resolve.Bundle(b, resolve.Options{Catalog: opts.Catalog, Parity: opts.Parity})
	if list, ok := errors.AsType[problem.List](err); ok {
		found = list
	} else if err != nil {
		return nil, nil, err
	} else {
		found = slices.Clone(res.Problems)
	}
	scanned, err := scan.Bundle(ctx, b, scan.Options{Catalog: opts.Catalog, Parity: opts.Parity, SourcesOnly: true})
	if err != nil {
		return nil, nil, err
	}
	for _, f := range scanned.Findings {
		switch broken := f.Kind == scan.BrokenKernel; {
		case broken && f.Reachable, publish.IsCode(f.Code):
			later = append(later, f.Problem)
		case !broken:
			found = append(found, f.Problem)
		}
	}
	return found.Sorted(), later, nil
}

// Refusal returns the report of a bundle that was refused before it ran, such
// as one that [manifest.Open] could not load.
func Refusal(problems problem.List, opts Options) *Report {
	r := &Report{Outcome: Fail, ParityOutcome: Fail, Seed: opts.Seed, Problems: problems, Graphs: judgeGraphs(nil)}
	r.conclude(opts)
	return r
}
