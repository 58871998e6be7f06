package unrun

import (
	"slices"

	"github.com/cacheon-go/cacheon/internal/text/pyast"
)

// A question asks whether an expression may have the truth value want in the arena. It
// is the key under which the answer is cached.
type question struct {
	node *pyast.Node
	want bool
	// any asks instead whether its value there may differ from the one here.
	any bool
}

// turn says why the test c may have the truth value want in the arena, although it did
// not have it here.
func (p *program) turn(c code, want bool) reason {
	return p.answer(question{node: c.Node, want: want}, func() reason { return p.decide(c, want) })
}

// depends says why an expression may have another value in the arena.
func (p *program) depends(c code) reason {
	return p.answer(question{node: c.Node, any: true}, func() reason { return p.decideValue(c) })
}

// answer returns the cached answer to q, and calls decide if there is none yet. Cycles
// and very deep chains of definitions count as settled.
func (p *program) answer(q question, decide func() reason) reason {
	why, ok := p.turns[q]
	if ok || q.node == nil || p.depth > maxDepth {
		return why
	}
	p.turns[q] = settled // the answer within a cycle
	p.depth++
	why = decide()
	p.depth--
	p.turns[q] = why
	return why
}

// decide is turn without the cache. It evaluates the test for both machines if it can,
// and otherwise takes the test apart.
func (p *program) decide(c code, want bool) reason {
	if there, known := truth(p.value(c, p.arena)); known {
		if here, known := truth(p.value(c, p.here)); there != want {
			return never
		} else if known && here == want {
			return settled
		}
		return otherMachine
	}
	switch c.Kind {
	case pyast.UnaryOp:
		if c.Op == pyast.Not {
			return p.turn(c.at(c.First), !want)
		}
	case pyast.BoolOp:
		why, needsAll := never, want == (c.Op == pyast.And)
		for n := c.First; n != nil; n = n.Next {
			part := p.turn(c.at(n), want)
			if part == never && needsAll {
				return never
			}
			why = max(why, part)
		}
		return why
	case pyast.Compare:
		if why, ok := p.decideComparison(c, want); ok {
			return why
		}
	case pyast.Name, pyast.Attribute:
		if defs := p.definitions(c); len(defs) > 0 && !p.asksMachine(c) {
			return p.through(defs, want)
		}
	case pyast.Call:
		if defs := p.definitions(c.at(c.First)); len(defs) > 0 && defs[0].target.IsFunction() {
			return p.through(defs, want)
		}
		if c.library() == "importlib.util.find_spec" {
			if !want {
				return settled
			}
			return p.imports(c)
		}
	}
	return p.depends(c)
}

// decideComparison is decide for comparisons with None, between devices, and with a
// particular size. It reports false for any other.
func (p *program) decideComparison(c code, want bool) (reason, bool) {
	left, op, right := c.at(c.First), c.First.Next.Op, c.at(c.First.Next.Next)
	if !slices.Contains([]pyast.Op{pyast.Eq, pyast.Is, pyast.In, pyast.NotEq, pyast.IsNot, pyast.NotIn}, op) {
		return 0, false
	}
	equal := want == (op == pyast.Eq || op == pyast.Is || op == pyast.In)
	switch {
	case right.Is(pyast.Constant) && right.Op == pyast.None:
		return max(settled, p.turn(left, !equal)), true
	case left.Is(pyast.Attribute) && right.Is(pyast.Attribute) && left.Text == right.Text && left.Text == "device":
		return settled, true
	case left.Is(pyast.BinOp) && left.Op == pyast.Mod: // a remainder is no size
	case equal && (isSize(p.value(left, p.arena)) || isSize(p.value(right, p.arena))):
		return max(otherSize, p.depends(c)), true
	}
	return 0, false
}

// isSize reports whether a value is, or lists, a number that could be a model's
// dimension. Smaller ones count axes, ranks and edge cases.
func isSize(v any) bool {
	large := func(v any) bool { n, ok := v.(int); return ok && n >= 16 }
	items, _ := v.([]any)
	return large(v) || slices.ContainsFunc(items, func(item any) bool {
		inner, _ := item.([]any)
		return large(item) || slices.ContainsFunc(inner, large)
	})
}

// through answers turn for a name or a call by way of its definitions. It returns the
// strongest reason among the values that they assign or return.
func (p *program) through(defs []definition, want bool) reason {
	why := settled
	gives := func(stmt code, value *pyast.Node) {
		if skipped := p.why[stmt.Node]; stmt.ran() && skipped == settled {
			why = max(why, p.turn(stmt.at(value), want))
		} else if t, known := truth(p.value(stmt.at(value), p.arena)); known && t == want || !known && (want || value != nil) {
			why = max(why, skipped)
		}
	}
	for _, d := range defs {
		switch {
		case d.target.Kind == pyast.Arg:
			why = max(why, otherCall)
			for _, arg := range p.arguments(d.stmt.file, d.target) {
				why = max(why, p.turn(arg, want))
			}
		case d.target.IsFunction():
			gives(d.stmt, nil)
			for _, r := range p.returns(d.stmt) {
				gives(r, r.Child(pyast.Value))
			}
		case d.value != nil, d.target.Kind == pyast.Alias:
			gives(d.stmt, d.value)
		case d.stmt.Kind == pyast.Assign:
			why = max(why, p.depends(d.stmt.child(pyast.Value)))
		default:
			why = max(why, otherCall)
		}
	}
	return why
}

// decideValue is depends without the cache.
func (p *program) decideValue(c code) reason {
	if there := p.value(c, p.arena); there != nil {
		if sign, known := order(there, p.value(c, p.here), 0); known && sign == 0 {
			return settled
		}
	}
	if _, asks := p.askMachine(c, p.arena); asks {
		if p.here.architecture == p.arena.architecture {
			return settled
		}
		return otherMachine
	}
	switch c.Kind {
	case pyast.Attribute:
		switch c.Text {
		// These cannot differ: a run is for one chosen dtype, and its probes cover the engine's layouts.
		case "dtype", "element_size", "is_contiguous", "stride", "dim", "ndim", "requires_grad":
			return settled
		// A tensor's sizes do not depend on the device that it was made on.
		case "shape", "size", "numel":
			return otherCall
		}
		fallthrough
	case pyast.Name:
		if defs := p.definitions(c); len(defs) > 0 {
			return max(p.through(defs, true), p.through(defs, false))
		}
	case pyast.Call:
		if c.First.IsName("isinstance") {
			return settled
		}
	}
	why := settled
	// What a tensor or a container holds can change from call to call.
	if name := c.library(); c.Kind == pyast.Subscript && top(c.at(c.First).library()) != "os" || c.Kind == pyast.Call && top(name) == "torch" {
		why = otherCall
	}
	for n := c.First; n != nil; n = n.Next {
		// A device argument is skipped, because a tensor has the same values on every device.
		if c.Kind != pyast.Call || n.Text != "device" || c.First.IsName("str") {
			why = max(why, p.depends(c.at(n)))
		}
	}
	return why
}
