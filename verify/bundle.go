package verify

import (
	"context"
	"errors"
	"slices"

	"github.com/cacheon-go/cacheon/internal/closure"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify/reference"
)

// A KernelFor gives the kernel of a bundle's row. An error that is a
// [problem.List] fails the row. Any other means that the row cannot be run here,
// which is no fault of the bundle's.
type KernelFor func(ctx context.Context, b *manifest.Bundle, row manifest.Row) (Kernel, error)

// Bundle verifies every row of a bundle, each in a fresh session. Nothing of a
// bundle runs unless [Admit] lets it. Package runner supplies kernelFor for all
// the kinds of row that the catalog allows.
func Bundle(ctx context.Context, b *manifest.Bundle, kernelFor KernelFor, opts Options) (*Report, error) {
	if kernelFor == nil {
		return nil, errNoWayToRun
	}
	return onceAdmitted(ctx, b, opts, func(r *Report, b *manifest.Bundle, opts Options) error {
		judges, err := r.judgesFor(b, opts)
		if err != nil {
			return err
		}
		triton := closure.Uses(b, "triton")
		for _, j := range judges {
			j.interpretable = triton
			open := func() (Kernel, error) { return kernelFor(ctx, b, *j.opts.Row) }
			if err := j.verifyNew(ctx, open); err != nil {
				return err
			}
			if err := j.verifyAsArena(ctx, open); err != nil {
				return err
			}
			j.session, j.binder = nil, binder{} // Its buffers are not needed while the other rows run.
		}
		r.Problems = append(r.Problems, refusedLater(PredictGraphs(b, opts))...)
		return r.gather(judges, opts)
	})
}

// Admitted is [Bundle] for rows that are judged together, as those of a node
// bundle are. It calls run, with the options completed, only if [Admit] lets the
// bundle run. An error from run that is a [problem.List] says why the bundle
// cannot be run here, and makes the outcome NO_DECISION.
func Admitted(ctx context.Context, b *manifest.Bundle, opts Options, run func(*manifest.Bundle, Options) ([]Row, error)) (*Report, error) {
	if run == nil {
		return nil, errNoWayToRun
	}
	return onceAdmitted(ctx, b, opts, func(r *Report, b *manifest.Bundle, opts Options) (err error) {
		r.Rows, err = run(b, opts)
		if list, ok := errors.AsType[problem.List](err); ok {
			r.undecided(list...)
		} else if err != nil {
			return err
		}
		r.Graphs = judgeNodeGraphs(r.Rows)
		r.conclude(opts)
		return nil
	})
}

var errNoWayToRun = errors.New("verify: no way to run the bundle")

// onceAdmitted starts a report from a bundle's admission, and lets finish
// complete it unless the bundle is refused.
func onceAdmitted(ctx context.Context, b *manifest.Bundle, opts Options, finish func(*Report, *manifest.Bundle, Options) error) (*Report, error) {
	opts, err := opts.forBundle(b).complete()
	if err != nil {
		return nil, err
	}
	a, err := Admit(ctx, b, opts)
	if err != nil {
		return nil, err
	}
	policy, later := a.findings()
	found := slices.Concat(a.Problems(), policy).Sorted()
	if found.Err() != nil {
		return Refusal(found, opts), nil
	}
	if b, err = b.Under(opts.Catalog, opts.Arena); err != nil {
		return nil, err
	}
	r := &Report{Seed: opts.Seed, Problems: slices.Concat(found, later)}
	if opts.failsLater(found) {
		r.ParityOutcome = Fail
	}
	if err := finish(r, b, opts); err != nil {
		return nil, err
	}
	return r, nil
}

// judgesFor returns a judge for each row that has a reference, so that every
// row's options are checked before any row runs.
func (r *Report) judgesFor(b *manifest.Bundle, opts Options) (judges []*judge, err error) {
	for _, row := range b.Rows() {
		slot, _ := opts.Catalog.Slot(row.Slot)
		opts.Row = &row
		switch j, err := newJudge(slot, opts); {
		case errors.Is(err, reference.ErrNoDefinition):
			r.undecided(problem.Errorf("reference_missing", "%v", err).WithFix("A Go program can supply one in verify.Options.Definitions."))
		case err != nil:
			return nil, err
		default:
			judges = append(judges, j)
		}
	}
	return judges, nil
}

// Refusal returns the report of a bundle that was refused before it ran, such
// as one that [manifest.Open] could not load.
func Refusal(problems problem.List, opts Options) *Report {
	r := &Report{Outcome: Fail, ParityOutcome: Fail, Seed: opts.Seed, Problems: problems, Graphs: judgeGraphs(nil)}
	r.conclude(opts)
	return r
}
