package copydetect

import (
	"path"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/internal/closure"
	"github.com/cacheon-go/cacheon/internal/ordered"
	"github.com/cacheon-go/cacheon/manifest"
)

// An importGraph knows which of a bundle's files each Python file imports.
//
// The validator's copy check follows fewer imports than Python runs, and other
// ones than its build does, so the closure used for resolving will not serve.
type importGraph struct {
	tree  *manifest.Tree
	edges map[string]imports
}

type imports struct {
	named []string // as the validator's copy check finds them
	also  []string // parent packages, and neighbours imported by their bare names
}

func newImportGraph(t *manifest.Tree) *importGraph { return &importGraph{t, map[string]imports{}} }

// reach returns, sorted, the files that the entries import, directly or not. Unless wide is
// set, it follows only the imports that the validator's copy check does.
func (g *importGraph) reach(entries []string, wide bool) []string {
	var files []string
	seen := map[string]bool{}
	for work := slices.Clone(entries); len(work) > 0; {
		file := work[len(work)-1]
		if work = work[:len(work)-1]; seen[file] {
			continue
		}
		seen[file], files = true, append(files, file)
		e := g.of(file)
		if work = append(work, e.named...); wide {
			work = append(work, e.also...)
		}
	}
	slices.Sort(files)
	return files
}

func (g *importGraph) of(file string) imports {
	e, ok := g.edges[file]
	if ok {
		return e
	}
	for dir := path.Dir(file); dir != "."; dir = path.Dir(dir) {
		e.also = g.appendIfFile(e.also, dir+"/__init__.py")
	}
	if f, _ := closure.Parse(g.tree, file); f != nil {
		for _, n := range f.Imports {
			from := "."
			if n.Level() > 0 {
				from = file
				for range n.Level() {
					from = path.Dir(from)
				}
			}
			follow := func(m string) {
				if e.named = g.appendModule(e.named, from, m); n.Level() == 0 && m != "" {
					e.also = g.appendModule(e.also, path.Dir(file), m)
				}
			}
			if len(n.Module()) > closure.MaxPath {
				continue
			}
			follow(n.Module())
			for a := n.First; a != nil; a = a.Next {
				follow(n.Module() + "." + a.Text)
			}
		}
	}
	e.named, e.also = ordered.Set(e.named), ordered.Set(e.also)
	g.edges[file] = e
	return e
}

func (g *importGraph) appendModule(files []string, dir, module string) []string {
	stem := path.Join(dir, strings.ReplaceAll(module, ".", "/"))
	return g.appendIfFile(g.appendIfFile(files, stem+".py"), stem+"/__init__.py")
}

func (g *importGraph) appendIfFile(files []string, name string) []string {
	if e, _ := g.tree.Lookup(name); e.Kind == manifest.Hashed {
		return append(files, e.Path) // the tree's copy of the name, which all imports share
	}
	return files
}
