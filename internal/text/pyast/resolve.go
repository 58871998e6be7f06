package pyast

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

type scopeKind uint8

const (
	moduleScope scopeKind = iota
	classScope
	functionScope
	comprehensionScope
	typeScope // type parameters, a bound, an alias's value, or a postponed annotation
)

// A symbol is one name as one scope uses it.
type symbol struct {
	name    string
	flags   symbolFlags
	pos     int32 // of its global or nonlocal statement
	binding *Binding
}

type symbolFlags uint16

const (
	isRead symbolFlags = 1 << iota
	isAssigned
	isImported
	isParameter
	isTypeParameter
	isAnnotated
	isGlobal
	isNonlocal
	isLoopVariable // of a comprehension
	isWalrusTarget // in a comprehension, though bound outside it

	isBound = isAssigned | isImported | isParameter | isTypeParameter
)

// A resolver finds bindings in two steps: it collects each scope's symbols
// (collect.go), and then links each symbol to the variable it means.
type resolver struct {
	*Names
	scope     *Scope
	stmt      *Node
	postponed bool // "from __future__ import annotations"
	inTarget  bool // of a comprehension

	mentions []mention
	defs     []Def
	// visible holds the variables of the enclosing functions while linking.
	visible map[string]*Binding
}

type mention struct {
	node   *Node
	symbol *symbol
}

func resolve(f *File) *Names {
	r := &resolver{Names: &Names{room: 2*len(f.Source) + 16<<10, scopes: map[*Node]*Scope{}}, visible: map[string]*Binding{}}
	r.mentions = make([]mention, 0, len(f.Source)/32)
	r.postponed = postponesAnnotations(f.Root)
	r.Module = r.push(moduleScope, f.Root)
	r.children(f.Root)
	r.link(r.Module)
	for _, m := range r.mentions {
		m.node.binding = int32(m.symbol.binding.ID + 1)
		if m.node.Kind == Name && m.node.Op == Load {
			m.symbol.binding.Reads++
		}
	}
	slices.SortStableFunc(r.defs, func(a, b Def) int { return cmp.Compare(a.Node.Pos, b.Node.Pos) })
	for _, d := range r.defs {
		b := r.Binding(d.Node)
		if b.Defs = append(b.Defs, d); d.Stmt.Kind == AugAssign && d.Stmt.First == d.Node {
			b.Reads++
		}
	}
	for _, b := range r.Bindings {
		r.importsOf(b, 0)
	}
	return r.Names
}

func (r *resolver) refuse(pos int32, format string, args ...any) {
	if r.fault == nil {
		r.fault = &failure{pos: pos, message: fmt.Sprintf(format, args...)}
	}
}

func (r *resolver) push(kind scopeKind, n *Node) *Scope {
	s := &Scope{Node: n, Parent: r.scope, kind: kind, symbols: map[string]*symbol{}}
	if s.Parent != nil {
		s.Parent.children = append(s.Parent.children, s)
		s.class, s.inIter = s.Parent.class, s.Parent.inIter
	}
	if kind != typeScope {
		r.scopes[n] = s
	}
	r.scope = s
	return s
}

// mangle gives a private name its class's prefix, as the compiler does.
func (s *Scope) mangle(name string) string {
	if s.class == "" || !strings.HasPrefix(name, "__") || strings.HasSuffix(name, "__") {
		return name
	}
	return "_" + s.class + name
}

func (s *Scope) symbol(name string) *symbol {
	sym := s.symbols[name]
	if sym == nil {
		sym = &symbol{name: name}
		s.symbols[name], s.order = sym, append(s.order, sym)
	}
	return sym
}

// declare returns the variable that lives in s for sym, making it if need be.
func (r *resolver) declare(s *Scope, sym *symbol) *Binding {
	if sym.binding == nil {
		sym.binding = &Binding{ID: len(r.Bindings), Name: sym.name, Scope: s}
		r.Bindings, s.Bindings = append(r.Bindings, sym.binding), append(s.Bindings, sym.binding)
	}
	return sym.binding
}

func (r *resolver) global(name string) *Binding { return r.declare(r.Module, r.Module.symbol(name)) }

func (r *resolver) link(s *Scope) {
	for _, sym := range s.order {
		sym.binding = r.variable(s, sym)
	}
	var hidden []symbol
	show := func(name string, b *Binding) {
		hidden = append(hidden, symbol{name: name, binding: r.visible[name]})
		r.visible[name] = b
	}
	switch {
	case len(s.children) == 0, s.kind == moduleScope:
	case s.kind == classScope:
		show("__class__", &Binding{ID: -1, Name: "__class__", Scope: s})
	default:
		for _, sym := range s.order {
			if sym.flags&isGlobal != 0 {
				show(sym.name, nil)
			} else if sym.binding.Scope == s {
				show(sym.name, sym.binding)
			}
		}
	}
	for _, child := range s.children {
		r.link(child)
	}
	for _, h := range hidden {
		r.visible[h.name] = h.binding
	}
}

// variable returns the variable that a symbol of s means.
func (r *resolver) variable(s *Scope, sym *symbol) *Binding {
	outer := r.visible[sym.name]
	switch {
	case sym.flags&isNonlocal == 0:
	case sym.flags&isGlobal != 0:
		r.refuse(sym.pos, "name '%s' is nonlocal and global", sym.name)
	case outer == nil:
		r.refuse(sym.pos, "no binding for nonlocal '%s' found", sym.name)
	case outer.Scope.kind == typeScope:
		r.refuse(sym.pos, "nonlocal binding not allowed for type parameter '%s'", sym.name)
	}
	switch {
	case s.kind == moduleScope || sym.flags&isGlobal != 0:
		return r.global(sym.name)
	case sym.flags&isBound != 0 && sym.flags&isNonlocal == 0:
		return r.declare(s, sym)
	}
	class := s
	for class.kind == typeScope {
		class = class.Parent
	}
	if class != s && class.kind == classScope && (outer == nil || outer.Scope.kind != typeScope) {
		if b := class.Lookup(sym.name); b != nil {
			return b
		}
	}
	if outer == nil {
		return r.global(sym.name)
	}
	if outer.ID < 0 { // a class's implicit __class__, on its first use
		outer.ID, r.Bindings = len(r.Bindings), append(r.Bindings, outer)
	}
	return outer
}
