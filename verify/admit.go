package verify

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/parallel"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/resolve"
	"github.com/cacheon-go/cacheon/scan"
)

// An Admission is what resolving and scanning found in a bundle. No code of a
// bundle runs or is compiled without one. Its fields are for reading, and hold
// both answers whatever [Options.Parity] says.
type Admission struct {
	Bundle *manifest.Bundle
	// Resolution is nil if the bundle did not resolve. Resolved holds what
	// resolving found, either way.
	Resolution *resolve.Resolution
	Resolved   problem.List
	// Scan covers the sources, and repeats nothing of Resolved.
	Scan *scan.Report

	rules *catalog.Catalog
	view  func(problem.List, problem.Stage) problem.List
}

// Admit resolves and scans a bundle, unless [Options.Admission] already holds the
// result. It runs nothing. A refused bundle is no error: see [Admission.Problems].
func Admit(ctx context.Context, b *manifest.Bundle, opts Options) (*Admission, error) {
	if b == nil || b.Tree == nil {
		return nil, errors.New("verify: no bundle")
	}
	a := Admission{Bundle: b, rules: cmp.Or(opts.Catalog, b.Rules()), view: opts.view}
	if known := opts.Admission; known != nil && known.Bundle == b && known.rules == a.rules {
		a.Resolution, a.Resolved, a.Scan = known.Resolution, known.Resolved, known.Scan
		return &a, nil
	}
	var err, scanErr error
	// Each has stretches that use one core, so they run side by side.
	_ = parallel.For(context.WithoutCancel(ctx), 2, 1, func(i, _ int) {
		if i == 0 {
			a.Scan, scanErr = scan.Bundle(ctx, b, scan.Options{Catalog: a.rules, SourcesOnly: true})
		} else {
			a.Resolution, err = resolve.Bundle(b, resolve.Options{Catalog: a.rules})
		}
	})
	if list, refused := errors.AsType[problem.List](err); refused {
		// With no resolution nothing can go on, so no view may leave the reasons out.
		for _, p := range list {
			p.Extra = p.Extra && p.Severity != problem.Error
			a.Resolved = append(a.Resolved, p)
		}
	} else if err != nil {
		return nil, err
	} else {
		a.Resolved = a.Resolution.Problems
	}
	if scanErr != nil {
		return nil, scanErr
	}
	return &a, nil
}

// Problems returns what resolving found, and the scan's violations. If it holds
// an error, the bundle must not run.
func (a *Admission) Problems() problem.List {
	if a == nil || a.view == nil {
		return problem.List{problem.Errorf(string(FaultUnavailable), "no bundle was admitted")}
	}
	policy, _ := a.findings()
	return slices.Concat(a.view(a.Resolved, problem.StageScan), policy.Errors()).Sorted()
}

// findings divides what the scan found. Policy decides whether the bundle may
// run. Later holds, as warnings, what the validator fails only at a later stage:
// Triton kernels that the arena cannot compile, and file names.
func (a *Admission) findings() (policy, later problem.List) {
	for _, f := range a.Scan.Findings {
		switch broken := f.Kind == scan.BrokenKernel; {
		case broken && f.Reachable, f.Stage() == problem.StagePublish:
			later = append(later, f.Problem)
		case !broken:
			policy = append(policy, f.Problem)
		}
	}
	policy, later = a.view(policy, problem.StageScan), a.view(later, problem.StageScan)
	return policy, refusedLater(later)
}

// refusedLater turns problems into warnings that the validator will refuse the bundle.
func refusedLater(list problem.List) problem.List {
	for i := range list {
		list[i].Severity, list[i].ValidatorRefuses = problem.Warning, true
	}
	return list
}
