package parity

import (
	"errors"
	"math/bits"
	"slices"
	"strings"

	py "github.com/cacheon-go/cacheon/internal/text/pyast"
	"github.com/zeebo/xxh3"
)

// floor is the length that Python code must have, when printed, to count as a fragment.
const floor = 80

// A Module is a Python file as the validator sees it.
type Module struct {
	// Normal is equal for files with equal syntax trees, docstrings aside.
	Normal uint64
	// Skeleton also ignores the names of variables and the values of literals.
	Skeleton  uint64
	Fragments []uint64
}

// Python returns the hashes of a file. Its fragments are the whole file and each
// top-level definition: alone, with what it depends on, and with unread imports dropped.
func Python(f *py.File) (Module, error) {
	m := module{joiner: joiner{joined: map[[2]*set]*set{}}, boundBy: map[string]int{}, skeleton: make([]byte, 0, 2*len(f.Source)), normal: make([]byte, 0, 4096)}
	doc := docstring(f.Root)
	for n := f.Root.First; n != nil; n = n.Next {
		if n != doc {
			m.add(n)
		}
	}
	if doc != nil && doc.Next == nil {
		m.add(&py.Node{Kind: py.Pass, Field: py.Body})
	}
	var whole run
	for _, it := range m.items {
		whole = whole.then(it.run())
	}
	out := Module{Normal: whole.hash, Skeleton: xxh3.Hash(m.skeleton)}
	offer := func(r run) {
		if r.chars() >= floor {
			out.Fragments = append(out.Fragments, r.hash)
		}
	}
	offer(whole)
	m.levels = bits.Len(uint(len(m.items)))
	var future *set
	for _, s := range m.statements {
		if s.node.Is(py.ImportFrom) && s.node.Module() == "__future__" {
			future = m.union(future, m.itemsOf(s))
		}
	}
	for _, s := range m.statements {
		if isDefinition(s.node) {
			m.resolve(s)
			offer(m.items[s.from].run())
			offer(m.union(s.full, future).all())
			offer(m.union(s.pruned, future).all())
		}
	}
	if m.full() {
		return Module{}, errors.New("its top-level definitions depend on one another in too many ways")
	}
	return out, nil
}

type module struct {
	joiner
	statements []*statement
	items      []*item
	boundBy    map[string]int // the last statement that binds a name
	levels     int

	normal, skeleton []byte
	reads            []string
	nodes            int

	visits int
	stack  []*statement
}

type statement struct {
	node     *py.Node
	from, to int      // its items
	reads    []string // for an import, the name that each item binds

	// full and pruned hold the statement and all it depends on, once done.
	full, pruned *set
	binding      map[string]*set // of an import, the items that bind each name
	visit, low   int
	done         bool
}

func isDefinition(n *py.Node) bool { return n.IsFunction() || n.Is(py.ClassDef) }
func isImport(n *py.Node) bool     { return n.Is(py.Import) || n.Is(py.ImportFrom) }

// docstring returns the statement that documents a module or definition, or nil.
func docstring(n *py.Node) *py.Node {
	if n.Is(py.Module) || isDefinition(n) {
		if first := n.Child(py.Body); first.Is(py.Expr) && first.First.IsStr() {
			return first
		}
	}
	return nil
}

func (m *module) add(n *py.Node) {
	index := len(m.statements)
	s := &statement{node: n, from: len(m.items)}
	m.statements = append(m.statements, s)
	m.normal, m.nodes = m.normal[:0], 0
	from := len(m.reads)
	m.write(n, false)
	if isImport(n) {
		for a := n.First; a != nil; a = a.Next {
			name := a.AsName()
			if name == "" {
				name, _, _ = strings.Cut(a.Text, ".")
			}
			m.boundBy[name], m.reads = index, append(m.reads, name)
			text := string(rune(n.Kind)) + n.Text + " " + a.Text + " " + a.AsName()
			m.items = append(m.items, &item{index, xxh3.HashString(text), width(a, bindTest), importWidth(n), 1})
		}
	} else {
		it := &item{statement: index, hash: xxh3.Hash(m.normal), width: floor, blank: 1 + when(isDefinition(n), 1)}
		// No tree with this many nodes prints shorter than the floor.
		if it.lead = it.blank; m.nodes < 3*floor {
			it.width = statementWidth(n, 0) - it.lead
		}
		m.items = append(m.items, it)
		m.bind(n, index)
	}
	s.to, s.reads = len(m.items), m.reads[from:]
}

func (m *module) bind(n *py.Node, index int) {
	switch n.Kind {
	case py.FunctionDef, py.AsyncFunctionDef, py.ClassDef, py.Name:
		m.boundBy[n.Text] = index
	case py.Assign, py.AnnAssign, py.AugAssign, py.Tuple, py.List:
		for c := n.First; c != nil && c.Field != py.Value && c.Field != py.Annotation; c = c.Next {
			m.bind(c, index)
		}
	}
}

// write appends n to both normal forms, or to the full one alone if hidden.
func (m *module) write(n *py.Node, hidden bool) {
	m.nodes++
	flag := byte(when(n.Flag, 1))
	m.normal = append(m.normal, byte(n.Kind)+1, byte(n.Field), byte(n.Op), flag, byte(len(n.Text)), byte(len(n.Text)>>8))
	m.normal = append(m.normal, n.Text...)
	if !hidden {
		op := n.Op
		if op == py.False {
			op = py.True
		}
		m.skeleton = append(m.skeleton, byte(n.Kind)+1, byte(n.Field), byte(op))
		if n.Kind != py.Name && n.Kind != py.Arg && n.Kind != py.Constant {
			m.skeleton = append(m.skeleton, n.Text...)
		}
	}
	if n.Kind == py.Name && n.Op == py.Load {
		m.reads = append(m.reads, n.Text)
	}
	var doc *py.Node
	if n.Kind <= py.ClassDef {
		doc = docstring(n)
	}
	for c := n.First; c != nil; c = c.Next {
		switch {
		case c != doc:
			m.write(c, hidden || n.Kind == py.Arg && c.Field == py.Annotation)
		case c.Next == nil:
			m.write(&py.Node{Kind: py.Pass, Field: py.Body}, hidden)
		}
	}
	if m.normal = append(m.normal, 0); !hidden {
		m.skeleton = append(m.skeleton, 0)
	}
}

func (m *module) itemsOf(s *statement) (items *set) {
	for i := s.from; i < s.to; i++ {
		items = m.union(items, m.only(m.items[i], i, m.levels))
	}
	return items
}

// resolve fills in the dependencies of s. Statements that depend on one another
// share one set, found as in Tarjan's algorithm.
func (m *module) resolve(s *statement) {
	if s.visit != 0 || m.full() {
		return
	}
	m.visits++
	s.visit, s.low = m.visits, m.visits
	s.full = m.itemsOf(s)
	if isImport(s.node) {
		s.done, s.binding = true, map[string]*set{}
		for i, name := range s.reads {
			s.binding[name] = m.union(s.binding[name], m.only(m.items[s.from+i], s.from+i, m.levels))
		}
		return
	}
	s.pruned, m.stack = s.full, append(m.stack, s)
	s.reads = slices.DeleteFunc(s.reads, func(name string) bool { _, bound := m.boundBy[name]; return !bound })
	slices.Sort(s.reads)
	for _, name := range slices.Compact(s.reads) {
		t := m.statements[m.boundBy[name]]
		if m.resolve(t); !t.done {
			s.low = min(s.low, t.low)
		}
		pruned := t.pruned
		if isImport(t.node) {
			pruned = t.binding[name]
		}
		s.full, s.pruned = m.union(s.full, t.full), m.union(s.pruned, pruned)
	}
	for s.low == s.visit && !s.done {
		t := m.stack[len(m.stack)-1]
		t.full, t.pruned, t.done, m.stack = s.full, s.pruned, true, m.stack[:len(m.stack)-1]
	}
}
