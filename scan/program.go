package scan

import (
	"strings"

	"github.com/cacheon-go/cacheon/internal/closure"
	"github.com/cacheon-go/cacheon/internal/text/pyast"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
)

const (
	// maxDottedName and maxHops bound the work of following one name through a bundle.
	maxDottedName = 256
	maxHops       = 64
)

// A program is a bundle's Python files, seen together.
type program struct {
	tree    *manifest.Tree
	bundle  *manifest.Bundle // nil if the tree does not load
	modules []*module
	byPath  map[string]*module
	// byName holds each module and each folder above one, under its dotted name.
	byName  map[string]*module
	members map[memberKey]meaning
	// budget is how many more names may be followed. Star imports can multiply
	// that work, so it is held in proportion to the bundle's size.
	budget int
	// unsure is set once a limit has left some name unresolved.
	unsure bool
}

// A module is one Python file, or a folder without an __init__.py.
type module struct {
	path         string
	name         string      // dotted, from the bundle's root
	file         *pyast.File // nil for a folder, or a file that does not parse
	names        *pyast.Names
	compileError *pyast.Error
	imported     bool // it is in the import closure
	children     []*module

	findings []Finding
	extras   int
	// maxFindings bounds the violations, and the warnings, reported for the file.
	maxFindings int
}

// newProgram lists the files as modules, with a module for each folder above one. It
// parses nothing.
func newProgram(t *manifest.Tree, b *manifest.Bundle, paths []string) *program {
	p := &program{tree: t, bundle: b, byPath: map[string]*module{}, byName: map[string]*module{"": {}}, members: map[memberKey]meaning{}, budget: 1 << 16}
	for _, file := range paths {
		stem, isPackage := strings.CutSuffix("/"+file, "/__init__.py")
		m := &module{path: file, maxFindings: closure.MaxFindings(t), name: moduleName(strings.TrimPrefix(strings.TrimSuffix(stem, ".py"), "/"))}
		data, _ := t.File(file)
		p.budget += len(data) / 4
		p.modules, p.byPath[file] = append(p.modules, m), m
		if isPackage || p.byName[m.name] == nil {
			p.byName[m.name] = m
		}
	}
	for _, m := range p.modules {
		for known := false; m.name != "" && !known; {
			name, _ := cutLast(m.name)
			parent := p.byName[name]
			if known = parent != nil; !known {
				parent = &module{name: name}
				p.byName[name] = parent
			}
			parent.children, m = append(parent.children, m), parent
		}
	}
	return p
}

// moduleName swaps slashes and dots, so that no import can name a file such as triton.old.py.
func moduleName(path string) string {
	return strings.Map(func(r rune) rune {
		switch r {
		case '/':
			return '.'
		case '.':
			return '/'
		}
		return r
	}, path)
}

// at returns p placed at a node of the file.
func (m *module) at(n *pyast.Node, p problem.Problem) problem.Problem {
	return p.In(closure.Place(m.path, m.file, n))
}

// full reports whether the file has enough violations for the rest to go unreported.
func (m *module) full() bool { return len(m.findings)-m.extras >= m.maxFindings }

// refuse reports a violation that the validator finds too.
func (m *module) refuse(n *pyast.Node, p problem.Problem) {
	if !m.full() {
		m.findings = append(m.findings, violation(m.at(n, p)))
	}
}

// addExtra reports a violation that the validator misses.
func (m *module) addExtra(n *pyast.Node, p problem.Problem) {
	if m.extras < m.maxFindings {
		f := violation(m.at(n, p))
		f.Extra = true
		m.findings, m.extras = append(m.findings, f), m.extras+1
	}
}
