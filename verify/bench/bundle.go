package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/starter"
	"github.com/cacheon-go/cacheon/stats"
	"github.com/cacheon-go/cacheon/verify"
)

// Bundle is [Run] for every row of a bundle. On each shape a row meets the
// baseline's row that serves the same call. A nil baseline stands for the
// target's starter, which is plain Torch and far slower than the arena's kernel.
func Bundle(ctx context.Context, baseline, candidate *manifest.Bundle, kernelFor verify.KernelFor, opts Options) (*Report, error) {
	opts.Verify.Catalog = cmp.Or(opts.Verify.Catalog, candidate.Rules())
	opts, err := opts.complete()
	if err != nil {
		return nil, err
	}
	if opts.Verify.Admission, err = verify.Admit(ctx, candidate, opts.Verify); err != nil {
		return nil, err
	}
	r := newReport(opts)
	if r.Verification, err = verify.Bundle(ctx, candidate, kernelFor, opts.Verify); err != nil {
		return nil, err
	}
	if r.Starter = baseline == nil; !r.verified(r.Verification, stats.Candidate) {
		return r, nil
	}
	if r.Starter {
		if baseline, err = starterOf(opts.Verify.Admission.Resolution.Target); err != nil {
			return nil, err
		}
	}
	var slots []string
	for _, row := range candidate.Rows() {
		if !slices.ContainsFunc(baseline.Rows(), func(b manifest.Row) bool { return b.Slot == row.Slot }) {
			return nil, fmt.Errorf("the baseline has no kernel for %s", row.Slot)
		}
		if !slices.Contains(slots, row.Slot) {
			slots = append(slots, row.Slot)
		}
	}

	// The baseline must compute the same function, and its warnings are not the candidate's.
	baseOpts := opts.Verify
	baseOpts.Strict = false
	for _, row := range r.Verification.Rows {
		baseOpts.Model = cmp.Or(baseOpts.Model, row.Profile)
	}
	base, err := verify.Bundle(ctx, baseline, kernelFor, baseOpts)
	if err != nil {
		return nil, err
	}
	if !r.verified(base, stats.Baseline) {
		return r, nil
	}

	var matches []*match
	for _, id := range slots {
		slot, _ := opts.Verify.Catalog.Slot(id)
		b, errB := contenders(ctx, baseline, base, id, kernelFor)
		c, errC := contenders(ctx, candidate, r.Verification, id, kernelFor)
		if err := errors.Join(errB, errC); err != nil {
			return nil, err
		}
		more, err := r.plan(slot, b, c, opts)
		if err != nil {
			return nil, err
		}
		matches = append(matches, more...)
	}
	return r.play(ctx, matches, opts)
}

// starterOf loads the starter bundle of a target.
func starterOf(target string) (*manifest.Bundle, error) {
	files, err := starter.For(target)
	if err != nil {
		return nil, fmt.Errorf("%w; name a baseline", err)
	}
	return manifest.Load(files)
}

// contenders returns the slot's rows that passed. The others lie outside this deployment.
func contenders(ctx context.Context, b *manifest.Bundle, report *verify.Report, slot string, kernelFor verify.KernelFor) (list []contender, err error) {
	for _, row := range b.Rows() {
		i := slices.IndexFunc(report.Rows, func(v verify.Row) bool {
			return v.Slot == row.Slot && v.Variant == cmp.Or(row.Variant, manifest.DefaultVariant)
		})
		if row.Slot != slot || i < 0 || !report.Rows[i].Outcome.Passed() {
			continue
		}
		k, err := kernelFor(ctx, b, row)
		if err != nil {
			return nil, err
		}
		list = append(list, contender{k, &row, report.Rows[i]})
	}
	return list, nil
}
