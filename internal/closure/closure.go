// Package closure finds the source files that the validator takes from a
// bundle, and applies the rules that its intake holds them to.
//
//	for _, path := range closure.Of(b).Python {
//		file, err := closure.Parse(b.Tree, path)
//	}
//
// The Python closure is each row's source, the __init__.py of each folder above
// a member, and each module of the bundle that a member imports. Results are
// kept on the snapshot, so each file is parsed and judged once.
package closure

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/internal/memo"
	"github.com/cacheon-go/cacheon/internal/parallel"
	"github.com/cacheon-go/cacheon/internal/text/plain"
	"github.com/cacheon-go/cacheon/internal/text/pyast"
	"github.com/cacheon-go/cacheon/internal/text/pytext"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
)

// Code is the code of every refusal in this package.
const Code = "source_invalid"

// MaxFindings bounds the findings of one kind in one file. It is lower in a
// bundle of many files or long paths, so that the whole report stays small.
func MaxFindings(t *manifest.Tree) int {
	return memo.Get(t, findingsKey{}, func() int {
		bytes := 1 // of a report with one finding in each file
		for _, f := range t.Files() {
			bytes += 200 + len(f.Path)
		}
		return max(min(200, 10<<20/bytes), 1)
	})
}

// A Closure is the sources of one bundle. Callers share it and must not change it.
type Closure struct {
	// Python and CUDA are sorted paths.
	Python, CUDA []string
	// Native maps the name of each native module to its .cu file.
	Native map[string]string
	// Dynamic holds what the static scan reports as well: dynamic code, type
	// comments, and a row's source that is no .py file.
	Dynamic problem.List
	// Unreadable holds the members that do not parse. A byte order mark alone
	// is a warning with ValidatorRefuses set.
	Unreadable problem.List
	// Other holds the faults of imports, module names and includes.
	Other problem.List
	// Slips warn of imports that the validator accepts but that will not find
	// the bundle's file. They have a code of their own.
	Slips problem.List
}

type (
	closureKey  struct{}
	findingsKey struct{}
	parseKey    struct{ path string }
)

// Parse returns the syntax tree of a hashed file, read past any byte order
// mark. The error is a *[pyast.Error].
func Parse(t *manifest.Tree, path string) (*pyast.File, error) {
	type result struct {
		file *pyast.File
		err  error
	}
	r := memo.Get(t, parseKey{path}, func() (r result) {
		data, ok := t.File(path)
		if !ok {
			return result{err: &pyast.Error{Message: "there is no such file in the bundle"}}
		}
		r.file, r.err = pyast.Parse(plain.Unmarked(data))
		return r
	})
	return r.file, r.err
}

// Marked reports whether a file starts with a byte order mark, which [Parse]
// reads past and the validator refuses.
func Marked(t *manifest.Tree, path string) bool {
	data, _ := t.File(path)
	_, marked := plain.CutMark(data)
	return marked
}

// Of returns the closure of a bundle.
func Of(b *manifest.Bundle) *Closure {
	return memo.Get(b, closureKey{}, func() *Closure { return build(b) })
}

func build(b *manifest.Bundle) *Closure {
	c := &Closure{}
	rows := b.Rows()
	c.addCUDA(b.Tree, rows)

	seen := map[string]bool{}
	var wave []string
	add := func(name string) {
		if !seen[name] {
			seen[name], wave = true, append(wave, name)
		}
	}
	for _, row := range rows {
		if _, hashed := b.File(row.Source); pytext.Suffix(row.Source) != ".py" {
			c.Dynamic = append(c.Dynamic, problem.Errorf(Code, "a row's source must be a Python file that ends in .py").
				At(row.Source, 0).WithFix("rename it; CUDA files belong in cuda_sources, with a Python source that imports them"))
		} else if hashed { // loading has reported any other
			add(row.Source)
		}
	}
	for len(wave) > 0 {
		members := inspectAll(b.Tree, wave, c.Native)
		wave = nil
		for _, m := range members {
			c.Dynamic, c.Unreadable = append(c.Dynamic, m.dynamic...), append(c.Unreadable, m.unreadable...)
			c.Other, c.Slips = append(c.Other, m.other...), append(c.Slips, m.slips...)
			for _, name := range m.needs {
				add(name)
			}
		}
	}
	c.Python = slices.Sorted(maps.Keys(seen))
	return c
}

// A member is one Python file of a closure, with what was found in it.
type member struct {
	tree   *manifest.Tree
	path   string
	file   *pyast.File
	native map[string]string // the file of each native module

	maxFindings                       int
	needs                             []string
	dynamic, unreadable, other, slips problem.List
}

// inspectAll inspects files on all cores.
func inspectAll(t *manifest.Tree, paths []string, native map[string]string) []member {
	members := make([]member, len(paths))
	// The closure is shared by all callers, so no one caller's context may cut it short.
	_ = parallel.For(context.Background(), len(paths), 1, func(i, _ int) {
		members[i] = member{tree: t, path: paths[i], native: native, maxFindings: MaxFindings(t)}
		members[i].inspect()
	})
	return members
}

// inspect parses the file, applies the rules to it, and lists the files that it needs.
func (m *member) inspect() {
	for dir := path.Dir(m.path); dir != "."; dir = path.Dir(dir) {
		if _, ok := m.tree.File(dir + "/__init__.py"); ok {
			m.needs = append(m.needs, dir+"/__init__.py")
		}
	}
	for name := range strings.SplitSeq(strings.TrimSuffix(m.path, ".py"), "/") {
		if !pytext.IsIdentifier(name) || pyast.IsKeyword(name) {
			m.other = append(m.other, problem.Errorf(Code, "the validator imports this file as a module, and %q cannot be part of a module's name", name).
				At(m.path, 0).WithFix("name files and folders with letters, digits and underscores, starting with no digit, and not as Python keywords"))
		}
	}
	if Marked(m.tree, m.path) {
		p := problem.Warnf(Code, "the file starts with a byte order mark, which the validator refuses").At(m.path, 1).WithFix(saveAsUTF8)
		p.Edit = RemoveMark
		p.ValidatorRefuses = true
		m.unreadable = append(m.unreadable, p)
	}
	file, err := Parse(m.tree, m.path)
	if e, ok := err.(*pyast.Error); ok {
		p := problem.Errorf(Code, "the file does not parse as Python: %s", e.Message).At(m.path, e.Line)
		if p.Column = e.Column; e.Encoding {
			p.Fix = saveAsUTF8
		}
		m.unreadable = append(m.unreadable, p)
		return
	}
	m.file = file
	m.checkDynamic()
	for _, stmt := range file.Imports {
		m.checkImport(stmt)
	}
}

// RemoveMark is the edit that removes a byte order mark.
var RemoveMark = problem.Edit{End: len("\uFEFF")}

const saveAsUTF8 = "save the file as UTF-8 without a byte order mark"

// report adds a problem at a node to a list.
func (m *member) report(list *problem.List, n *pyast.Node, p problem.Problem) {
	if len(*list) < m.maxFindings {
		*list = append(*list, p.In(Place(m.path, m.file, n)))
	}
}

// Place returns where a node of a file is. For a definition, it leaves out the
// end, so that an editor marks the first line and not the whole body.
func Place(path string, file *pyast.File, n *pyast.Node) problem.Place {
	at := problem.Place{Path: path}
	at.Line, at.Column = file.Position(n.Pos)
	if !n.IsFunction() && !n.Is(pyast.ClassDef) {
		at.EndLine, at.EndColumn = file.Position(n.End)
	}
	return at
}
