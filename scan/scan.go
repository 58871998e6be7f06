package scan

import (
	"context"
	"errors"
	"slices"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/closure"
	"github.com/cacheon-go/cacheon/internal/text/pytext"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
)

// Options adjusts a scan. The zero value reports everything.
type Options struct {
	// Catalog pins a rule set; nil means the one that read the bundle.
	Catalog *catalog.Catalog
	// Parity applies [problem.List.Parity]: extra findings are left out, and a
	// warning of something that the validator's intake refuses is a violation.
	Parity bool
	// Strict makes every warning a violation.
	Strict bool
	// SourcesOnly leaves out what package resolve finds in the manifest and
	// metadata, for a caller that resolves the bundle itself.
	SourcesOnly bool
}

// Bundle scans a bundle. Its defects are in the report; an error means that
// there is no bundle, or that ctx ended.
func Bundle(ctx context.Context, b *manifest.Bundle, opts Options) (*Report, error) {
	if b == nil || b.Tree == nil || len(b.Manifest().Ops) == 0 {
		return nil, errors.New("scan: no bundle")
	}
	tree := b.Tree
	b, err := b.Under(opts.Catalog, nil)
	if list, ok := errors.AsType[problem.List](err); ok {
		if opts.Parity { // the validator stops at the manifest
			tree = nil
		}
		return Refusal(ctx, tree, list)
	} else if err != nil {
		return nil, err
	}
	paths, findings := checkTree(b)
	findings = append(findings, checkNames(b.Tree, findings)...)
	p := newProgram(tree, b, paths)
	if err := p.readAll(ctx); err != nil {
		return nil, err
	}
	members := closure.Of(b)
	for _, file := range members.Python {
		if m := p.byPath[file]; m != nil {
			m.imported = true
		}
	}
	findings = append(findings, p.sourceFindings()...)
	findings = append(findings, closureFindings(members, findings)...)
	kernels, byDef := p.findKernels()
	findings = slices.Concat(findings, p.checkKernels(kernels, byDef), p.graphHazards(byDef))
	if !opts.SourcesOnly {
		findings = append(findings, resolveFindings(b, findings)...)
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return newReport(tree, opts.apply(findings)), nil
}

// Refusal returns the report for a bundle that did not load, given the list that
// package manifest refused it with. If t is not nil, the report also has what its
// Python files show without a manifest, so that one fault does not hide the others.
func Refusal(ctx context.Context, t *manifest.Tree, list problem.List) (*Report, error) {
	var findings []Finding
	for _, p := range list.ForValidator() {
		if p.Severity == problem.Error {
			findings = append(findings, violation(p))
		} else {
			findings = append(findings, warning(p))
		}
	}
	// Files that pass a limit are not parsed, nor are those of a folder that is no bundle.
	if t == nil || list.Has(problem.LibraryLimit) || list.Has("manifest_missing") {
		return newReport(t, findings), nil
	}
	var paths []string
	for _, f := range t.Files() {
		if pytext.Suffix(f.Path) == ".py" {
			paths = append(paths, f.Path)
		}
	}
	p := newProgram(t, nil, paths)
	if err := p.readAll(ctx); err != nil {
		return nil, err
	}
	findings = append(findings, p.sourceFindings()...)
	return newReport(t, append(findings, p.checkKernels(p.findKernels())...)), nil
}

// apply returns the findings as the options ask to see them.
func (o Options) apply(findings []Finding) (shown []Finding) {
	for _, f := range findings {
		view := problem.List{f.Problem}
		if o.Parity {
			view = view.Parity(problem.StageCopy)
		}
		if o.Strict {
			view = view.Strict()
		}
		if len(view) == 0 {
			continue
		}
		if f.Kind == Warning && view.Err() != nil {
			f = violation(f.Problem)
		}
		shown = append(shown, f)
	}
	return shown
}
