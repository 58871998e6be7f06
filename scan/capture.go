package scan

import (
	"strings"

	"github.com/cacheon-go/cacheon/internal/text/pyast"
)

// A truth is what the source shows of a value while a CUDA graph is captured.
type truth uint8

const (
	undecided truth = iota
	truthy
	falsy
	none // falsy, and known to be None
)

func truthOf(holds bool) truth {
	if holds {
		return truthy
	}
	return falsy
}

// A captureView works out which code cannot run while a CUDA graph is being captured.
// Bundles often test for capture in a helper function and branch on its result, so
// calls are followed.
type captureView struct {
	*program
	eagerOnly map[*pyast.Node]bool
	values    map[*pyast.Binding]truth
	results   map[*pyast.Node]truth
}

func (p *program) newCaptureView() *captureView {
	return &captureView{p, map[*pyast.Node]bool{}, map[*pyast.Binding]truth{}, map[*pyast.Node]truth{}}
}

// namesCapturing reports whether n is a name such as is_current_stream_capturing.
func namesCapturing(n *pyast.Node) bool {
	return (n.Kind == pyast.Name || n.Kind == pyast.Attribute) && strings.Contains(n.Text, "capturing")
}

// walk visits the code that a captured call can run. It leaves out branches that such
// a call does not take, and statements after a return or raise that it does take.
func (c *captureView) walk(m *module, code *pyast.Node, hops int, visit func(*pyast.Node) bool) {
	pyast.Walk(code, func(n *pyast.Node) bool {
		if c.eagerOnly[n] {
			return false
		}
		if n.Kind == pyast.If || n.Kind == pyast.IfExp {
			c.decide(m, n, hops)
		}
		return visit(n)
	})
}

// decide marks the code that a captured call skips because of one branch, if the
// branch's test is known.
func (c *captureView) decide(m *module, branch *pyast.Node, hops int) {
	taken, other := pyast.Body, pyast.OrElse
	if t := c.value(m, branch.Child(pyast.Test), hops); t == undecided {
		return
	} else if t != truthy {
		taken, other = other, taken
	}
	for n := range branch.Children(other) {
		c.eagerOnly[n] = true
	}
	leaves := false
	for n := range branch.Children(taken) {
		leaves = n.Kind == pyast.Return || n.Kind == pyast.Raise
	}
	for n := branch.Next; leaves && n != nil && n.Field == branch.Field; n = n.Next {
		c.eagerOnly[n] = true
	}
}

// value returns what is known of an expression during capture.
func (c *captureView) value(m *module, n *pyast.Node, hops int) truth {
	if n == nil || hops > maxHops {
		return undecided
	}
	switch n.Kind {
	case pyast.Constant:
		if n.Op == pyast.None {
			return none
		} else if n.Op == pyast.True || n.Op == pyast.False || n.IsStr() {
			return truthOf(n.Op == pyast.True || n.IsStr() && n.Text != "")
		}
	case pyast.UnaryOp:
		if t := c.value(m, n.First, hops+1); n.Op == pyast.Not && t != undecided {
			return truthOf(t != truthy)
		}
	case pyast.BoolOp:
		return c.combined(m, n, hops+1)
	case pyast.Compare:
		op, right := n.First.Next.Op, n.First.Next.Next
		if (op == pyast.Is || op == pyast.IsNot) && right.Is(pyast.Constant) && right.Op == pyast.None && right.Next == nil {
			if t := c.value(m, n.First, hops+1); t == none || t == truthy {
				return truthOf((t == none) == (op == pyast.Is))
			}
		}
	case pyast.Name:
		// Another file may assign to a global, so only locals are followed.
		b := m.names.Binding(n)
		if _, seen := c.values[b]; !seen && len(b.Defs) == 1 && b.Scope.Node.IsFunction() {
			c.values[b] = undecided
			c.values[b] = c.value(m, b.Defs[0].Value, hops+1)
		}
		return c.values[b]
	case pyast.Attribute:
		// A captured call works on the GPU, so a fallback for other devices is not on its path.
		if n.Text == "is_cuda" {
			return truthy
		}
	case pyast.Call:
		if namesCapturing(n.First) || c.is(m, n.First, "torch.cuda.is_available") {
			return truthy
		}
		for _, v := range c.meaningOf(m, n.First).vars {
			if defs := v.binding.Defs; len(defs) == 1 && defs[0].Node.Is(pyast.FunctionDef) && defs[0].Node.Child(pyast.Decorators) == nil {
				return c.result(v.module, defs[0].Node, hops+1)
			}
		}
	}
	return undecided
}

// combined is value for an "and" or an "or", which one known operand may decide.
func (c *captureView) combined(m *module, n *pyast.Node, hops int) truth {
	enough := n.Op == pyast.Or
	rest := truthOf(!enough)
	for part := n.First; part != nil; part = part.Next {
		if t := c.value(m, part, hops); t == undecided {
			rest = undecided
		} else if (t == truthy) == enough {
			return truthOf(enough)
		}
	}
	return rest
}

// result returns the value of a function during capture, if all the returns that it
// can then reach agree.
func (c *captureView) result(m *module, def *pyast.Node, hops int) truth {
	if t, seen := c.results[def]; seen {
		return t
	}
	c.results[def] = undecided
	found := map[truth]bool{}
	fallsOff := true
	for stmt := range def.Children(pyast.Body) {
		c.walk(m, stmt, hops, func(n *pyast.Node) bool {
			switch {
			case n.Kind == pyast.Return && n.First == nil:
				found[none] = true
			case n.Kind == pyast.Return:
				found[c.value(m, n.First, hops)] = true
			case n.Kind == pyast.Yield, n.Kind == pyast.YieldFrom:
				found[undecided] = true
			}
			return !n.IsFunction()
		})
		fallsOff = !c.eagerOnly[stmt] && stmt.Kind != pyast.Return && stmt.Kind != pyast.Raise
	}
	if fallsOff {
		found[none] = true
	}
	if len(found) == 1 {
		for t := range found {
			c.results[def] = t
		}
	}
	return c.results[def]
}
