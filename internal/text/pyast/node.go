// Package pyast parses Python 3.13 as CPython does, and works out what each
// name in a file refers to. It runs nothing.
//
// The tree has one node type. A node's children form a linked list, and each
// child says which [Field] of its parent it fills:
//
//	for c := n.First; c != nil; c = c.Next { ... }
//
// Two pieces of source have equal trees in CPython's ast module, positions
// aside, exactly when they have equal shapes and equal Kind, Field, Op, Flag
// and Text here. A [File] and its nodes are read-only and safe for concurrent use.
package pyast

import "iter"

// A Node is one statement, expression, pattern or part of one.
// The comment on each [Kind] gives its children and what Op, Flag and Text hold.
type Node struct {
	Kind  Kind
	Field Field
	Op    Op
	Flag  bool
	// binding is the ID of the name's binding plus one. Only [Names] touches it.
	binding int32
	// Pos and End are byte offsets in [File.Source], and match CPython's span.
	// So a decorated definition starts at its keyword, and an Arg ends before its default.
	Pos, End int32
	// Text is an identifier in NFKC form, or a constant's value.
	Text        string
	First, Next *Node
}

// Child returns the first child in field f, or nil. A nil node has no children.
func (n *Node) Child(f Field) *Node {
	if n == nil {
		return nil
	}
	c := n.First
	for c != nil && c.Field != f {
		c = c.Next
	}
	return c
}

// Children yields the children in field f, in source order.
func (n *Node) Children(f Field) iter.Seq[*Node] {
	return func(yield func(*Node) bool) {
		for c := n.Child(f); c != nil; c = c.Next {
			if c.Field == f && !yield(c) {
				return
			}
		}
	}
}

// Count returns the number of children in field f.
func (n *Node) Count(f Field) int {
	count := 0
	for range n.Children(f) {
		count++
	}
	return count
}

// Is reports whether n is not nil and has the kind.
func (n *Node) Is(k Kind) bool { return n != nil && n.Kind == k }

// IsName reports whether n is the bare name id.
func (n *Node) IsName(id string) bool { return n.Is(Name) && n.Text == id }

// IsStr reports whether n is a str literal. Bytes and f-strings are not.
func (n *Node) IsStr() bool { return n.Is(Constant) && n.Op == Str }

// IsFunction reports whether n is a def or an async def.
func (n *Node) IsFunction() bool { return n.Is(FunctionDef) || n.Is(AsyncFunctionDef) }

// Level returns the number of leading dots in an ImportFrom.
func (n *Node) Level() int {
	level := 0
	for level < len(n.Text) && n.Text[level] == '.' {
		level++
	}
	return level
}

// Module returns the module that an ImportFrom names, without its leading dots.
func (n *Node) Module() string { return n.Text[n.Level():] }

// AsName returns the name after "as" in an Alias, or "".
func (n *Node) AsName() string {
	if n.First == nil {
		return ""
	}
	return n.First.Text
}

// Walk calls visit for n and then, if visit returns true, walks each child.
// [Parse] bounds the depth of a tree, so recursion over one is safe.
func Walk(n *Node, visit func(*Node) bool) {
	if n == nil || !visit(n) {
		return
	}
	for c := n.First; c != nil; c = c.Next {
		Walk(c, visit)
	}
}
