// Package lint gives every finding in a bundle that needs none of its code to
// run, as "cacheon check --static" does, and writes findings for editors and CI.
//
//	report, err := lint.Open(ctx, "my_bundle", lint.Options{})
//	for _, p := range report.Problems {
//		fmt.Println(p.Path, p.Line, p.Column, p.EndLine, p.EndColumn, p.Code, p.Message)
//	}
//	err = report.WriteSARIF(os.Stdout, "my_bundle")
//
// It starts no process and builds for WebAssembly.
package lint

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/closure"
	"github.com/cacheon-go/cacheon/internal/gate"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/resolve"
	"github.com/cacheon-go/cacheon/scan"
)

// Options pins what a bundle would otherwise choose for itself.
type Options struct {
	Catalog *catalog.Catalog
	Arena   *catalog.Arena
}

// A Report holds a bundle's findings.
type Report struct {
	// Problems are sorted by place. An error among them means that the bundle should not be
	// submitted. [problem.List.Parity] and [problem.List.Strict] give the other views.
	Problems problem.List `json:"problems"`
	// Rules names the rule set that was applied.
	Rules string `json:"rules"`
	// Tree holds the files to which the places refer. It is nil if they could not be read.
	Tree *manifest.Tree `json:"-"`
}

// Open checks the bundle in a folder or a .tar.gz package. A faulty bundle gives
// a report; an error is the file system's or the context's.
func Open(ctx context.Context, name string, opts Options) (*Report, error) {
	t, err := manifest.OpenTree(name)
	info, statErr := os.Stat(name)
	return check(ctx, t, err, statErr == nil && info.IsDir(), opts)
}

// Load is [Open] for a file system whose root is the bundle's, such as an editor's unsaved buffers.
func Load(ctx context.Context, fsys fs.FS, opts Options) (*Report, error) {
	t, err := manifest.LoadTree(fsys)
	return check(ctx, t, err, true, opts)
}

func check(ctx context.Context, t *manifest.Tree, err error, unpacked bool, opts Options) (*Report, error) {
	var b *manifest.Bundle
	var list problem.List
	if err == nil {
		if unpacked {
			list = gate.Packing(t)
		}
		b, err = manifest.New(t, manifest.Options{Catalog: opts.Catalog, Arena: opts.Arena})
	}
	var scanned *scan.Report
	rules := b.Rules()
	if refusal, ok := errors.AsType[problem.List](err); ok {
		rules = cmp.Or(opts.Catalog, t.Rules())
		scanned, err = scan.Refusal(ctx, t, refusal)
	} else if err == nil {
		var resolved problem.List
		if resolved, err = resolveInArena(b); err == nil {
			list = append(list, resolved...)
			scanned, err = scan.Bundle(ctx, b, scan.Options{SourcesOnly: true})
		}
	}
	if err != nil {
		return nil, err
	}
	return NewReport(t, rules.Name(), append(list, scanned.Problems()...).ForValidator()), nil
}

// NewReport returns the report of problems that were found in a tree by other means,
// such as the gates of a full check. Where resolve and scan refuse the same
// code, it keeps scan's problem, which says more.
func NewReport(t *manifest.Tree, rules string, problems problem.List) *Report {
	start := func(p problem.Problem) problem.Place {
		return problem.Place{Path: p.Path, Line: p.Line, Column: p.Column}
	}
	refused := map[problem.Place]bool{}
	for _, p := range problems.Errors() {
		if p.Code != closure.Code && !p.Extra {
			refused[start(p)] = true
		}
	}
	problems = slices.DeleteFunc(problems.Sorted(), func(p problem.Problem) bool { return p.Code == closure.Code && refused[start(p)] })
	return &Report{problems, rules, t}
}

// resolveInArena returns what resolving finds, and what keeps the bundle from passing in its arena.
func resolveInArena(b *manifest.Bundle) (problem.List, error) {
	r, err := resolve.Bundle(b, resolve.Options{})
	if err != nil {
		if list, refused := errors.AsType[problem.List](err); refused {
			return list, nil
		}
		return nil, err
	}
	inArena := resolve.InArena(b)
	list := slices.DeleteFunc(r.Problems, func(p problem.Problem) bool { return slices.Contains(inArena, p) })
	if closed := gate.Closed(b, r.Target); closed != nil {
		return append(list, closed...), nil
	}
	return append(list, gate.Hopeless(inArena)...), nil
}
