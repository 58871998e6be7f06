package pyast

import (
	"maps"
	"strconv"
)

func (c *checker) match(n *Node) {
	c.visit(n.First)
	for clause := range n.Children(Items) {
		pattern := clause.First
		c.pattern(pattern, clause.Next == nil || pattern.Next.Field == Test, map[string]bool{})
		for rest := pattern.Next; rest != nil; rest = rest.Next {
			c.visit(rest)
		}
	}
}

// pattern adds the names that n captures to bound. last means that n may match anything.
func (c *checker) pattern(n *Node, last bool, bound map[string]bool) {
	switch n.Kind {
	case MatchValue:
		c.patternValue(n.First)
	case MatchOr:
		c.alternatives(n, last, bound)
		return
	case MatchAs:
		if n.First == nil && !last {
			c.refuse(n, "a pattern that matches anything makes the remaining patterns unreachable")
		}
	case MatchSequence:
		c.unpacking(n)
	case MatchMapping:
		seen := map[literalKey]bool{}
		for key := range n.Children(Key) {
			if c.patternValue(key); key.Kind == Attribute {
				continue
			}
			if seen[keyOf(key)] {
				c.refuse(n, "mapping pattern checks duplicate key")
			}
			seen[keyOf(key)] = true
		}
	case MatchClass:
		c.keywords(n)
	}
	for part := n.First; part != nil; part = part.Next {
		if part.Field == Pattern {
			c.pattern(part, last || n.Kind != MatchAs, bound)
		} else if part.Field == Keywords {
			c.pattern(part.First, true, bound)
		}
	}
	if n.Text != "" {
		c.capture(n, n.Text, bound)
	}
}

func (c *checker) patternValue(n *Node) {
	if n.Kind == JoinedStr {
		c.refuse(n, "patterns may only match literals and attribute lookups")
	}
}

func (c *checker) capture(n *Node, name string, bound map[string]bool) {
	if bound[name] {
		c.refuse(n, "multiple assignments to name '%s' in pattern", name)
	}
	bound[name] = true
}

func (c *checker) alternatives(n *Node, last bool, bound map[string]bool) {
	var first map[string]bool
	for alt := n.First; alt != nil; alt = alt.Next {
		names := map[string]bool{}
		if c.pattern(alt, last && alt.Next == nil, names); first == nil {
			first = names
		} else if !maps.Equal(first, names) {
			c.refuse(n, "alternative patterns bind different names")
		}
	}
	for name := range first {
		if bound[name] {
			c.refuse(n, "multiple assignments to one name in pattern")
		}
		bound[name] = true
	}
}

// A literalKey is equal for literals that Python finds equal, such as 1, 1.0 and True.
type literalKey struct {
	op     Op
	text   string
	number complex128
}

func keyOf(n *Node) literalKey {
	switch n.Op {
	case True:
		return literalKey{number: 1}
	case False:
		return literalKey{}
	case USub:
		k := keyOf(n.First)
		return literalKey{op: USub * min(k.op, 1), text: k.text, number: -k.number}
	case Add, Sub:
		k, imaginary := keyOf(n.First), keyOf(n.First.Next).number
		if n.Op == Sub {
			imaginary = -imaginary
		}
		k.number += imaginary
		return k
	case Float, Complex:
		v, _ := strconv.ParseFloat(n.Text, 64)
		if n.Op == Complex {
			return literalKey{number: complex(0, v)}
		}
		return literalKey{number: complex(v, 0)}
	case Int:
		if v, err := strconv.ParseUint(n.Text, 10, 53); err == nil {
			return literalKey{number: complex(float64(v), 0)}
		}
	}
	return literalKey{op: n.Op, text: n.Text}
}
