package unrun

import (
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/internal/pyast"
)

// settle gives a reason to each statement that did not run. One may set a flag
// that another tests, so it goes round until nothing changes.
func (p *program) settle() {
	const maxRounds = 8
	for range maxRounds {
		p.turns = map[question]reason{}
		changed := false
		for _, f := range p.files {
			p.eachSkipped(code{f, f.Root}.block(pyast.Body), func(block []code, why reason) {
				for _, s := range block {
					pyast.Walk(s.Node, func(n *pyast.Node) bool {
						if n.Kind.IsStmt() && why > p.why[n] {
							p.why[n], changed = why, true
						}
						return !n.Kind.IsExpr()
					})
				}
			}, func(code) {})
		}
		if !changed {
			return
		}
	}
}

// eachSkipped walks a block that was entered. It calls skipped for each run of
// statements that a branch passed over, and ran for each statement that ran.
func (p *program) eachSkipped(block []code, skipped func([]code, reason), ran func(code)) {
	for i, s := range block {
		if !s.ran() {
			if i > 0 {
				skipped(block[i:], p.pastExit(block[i-1]))
			}
			return
		}
		ran(s)
		arm := func(block []code, why func() reason) {
			if len(block) > 0 && block[0].ran() {
				p.eachSkipped(block, skipped, ran)
			} else if len(block) > 0 {
				skipped(block, why())
			}
		}
		always := func(why reason) func() reason { return func() reason { return why } }
		body, test := s.block(pyast.Body), s.child(pyast.Test)
		switch s.Kind {
		case pyast.If:
			// A body on the line of its test seems to have run with it.
			if len(body) > 0 && body[0].line() == s.Line(test.End) {
				if why := p.turn(test, true); why != otherCall && why != otherSize {
					skipped(body, why)
					body = nil
				}
			}
			arm(body, func() reason { return p.turn(test, true) })
			arm(s.block(pyast.OrElse), func() reason { return p.turn(test, false) })
		case pyast.Try, pyast.TryStar, pyast.With:
			why := otherCall
			if failed, swallowed := p.swallowed(s); swallowed >= failedImport {
				why = swallowed
				skipped(body[failed:], why)
				body = body[:failed]
			}
			arm(body, always(settled))
			arm(s.block(pyast.OrElse), always(why))
			arm(s.block(pyast.FinalBody), always(settled))
			for handler := range s.Children(pyast.Handlers) {
				arm(s.at(handler).block(pyast.Body), always(settled))
			}
		case pyast.Match:
			for c := range s.Children(pyast.Items) {
				arm(s.at(c).block(pyast.Body), func() reason { return p.matches(s.child(pyast.Value), s.at(c.First)) })
			}
		case pyast.FunctionDef, pyast.AsyncFunctionDef:
			if s.called() && !s.isKernel() {
				arm(body, always(settled))
			}
		case pyast.For, pyast.While, pyast.ClassDef:
			arm(body, always(otherCall))
			arm(s.block(pyast.OrElse), always(otherCall))
		}
	}
}

func (p *program) matches(subject, pattern code) reason {
	if pattern.Kind != pyast.MatchValue {
		return p.turn(subject, true)
	}
	want := p.value(pattern.at(pattern.First), p.arena)
	if equal, known := truth(compare(pyast.Eq, p.value(subject, p.arena), want)); known && !equal {
		return never
	} else if known {
		return otherMachine
	} else if isSize(want) {
		return otherSize
	}
	return p.depends(subject)
}

// pastExit says why the arena may get past a statement that left its block whenever it ran here.
func (p *program) pastExit(s code) reason {
	switch s.Kind {
	case pyast.Return, pyast.Raise, pyast.Break, pyast.Continue:
		return never
	case pyast.Assert:
		return p.turn(s.child(pyast.Test), true)
	case pyast.Try, pyast.TryStar:
		_, why := p.swallowed(s)
		return why
	case pyast.If:
		why := never
		for _, taken := range []bool{true, false} {
			arm := s.block(map[bool]pyast.Field{true: pyast.Body, false: pyast.OrElse}[taken])
			switch {
			case len(arm) > 0 && arm[0].ran():
				why = max(why, p.pastExit(arm[lastRun(arm)]), p.why[arm[len(arm)-1].Node]*fallsThrough(arm))
			default:
				why = max(why, p.turn(s.child(pyast.Test), taken)*fallsThrough(arm))
			}
		}
		return why
	}
	return otherCall
}

// fallsThrough is 0 for a block that ends by leaving, and otherwise 1.
func fallsThrough(block []code) reason {
	if len(block) > 0 && slices.Contains([]pyast.Kind{pyast.Return, pyast.Raise, pyast.Break, pyast.Continue}, block[len(block)-1].Kind) {
		return 0
	}
	return 1
}

func lastRun(block []code) int {
	i := len(block) - 1
	for i > 0 && !block[i].ran() {
		i--
	}
	return i
}

// swallowed returns which statement of a try, or of a with that suppresses, raised
// an exception that went no further, and why the arena may not raise it.
func (p *program) swallowed(s code) (int, reason) {
	body := s.block(pyast.Body)
	if len(body) == 0 {
		return 0, settled
	}
	last := lastRun(body)
	caught := s.Kind == pyast.With && s.at(s.First.First).library() == "contextlib.suppress" && last < len(body)-1
	for handler := range s.Children(pyast.Handlers) {
		caught = caught || s.at(handler).ran()
	}
	if !caught {
		return 0, settled
	}
	why := otherCall
	pyast.Walk(body[last].Node, func(n *pyast.Node) bool {
		switch c := s.at(n); {
		case n.Kind.IsStmt() && !c.ran():
			return false
		case n.Kind == pyast.ImportFrom && p.inArena(n.Text), n.Kind == pyast.Import && p.inArena(n.First.Text):
			why = max(why, failedImport)
		case n.Kind == pyast.Import, n.Kind == pyast.ImportFrom:
			why = settled
		case n.Kind == pyast.Call && c.library() == "importlib.import_module":
			why = max(why, p.imports(c))
		case n.Kind == pyast.Assert && p.turn(c.child(pyast.Test), true) == otherMachine, p.here.architecture == "" && c.usesGPU():
			why = otherMachine
		}
		return true
	})
	return last, why
}

// imports judges a call that is given a module's name.
func (p *program) imports(call code) reason {
	if name, ok := p.value(call.child(pyast.Args), p.arena).(string); ok && !p.inArena(name) {
		return settled
	}
	return failedImport
}

func (c code) usesGPU() bool {
	return c.Kind == pyast.Attribute && c.Text == "cuda" || c.IsStr() && strings.HasPrefix(c.Text, "cuda")
}

// A question is whether an expression may have a truth value.
type question struct {
	node *pyast.Node
	want bool
}

// turn says why the arena may give a test the answer want, which it did not have here.
func (p *program) turn(c code, want bool) reason {
	q := question{c.Node, want}
	why, ok := p.turns[q]
	if ok || c.Node == nil || p.depth > maxDepth {
		return why
	}
	p.turns[q] = settled // the answer within a cycle
	p.depth++
	why = p.decide(c, want)
	p.depth--
	p.turns[q] = why
	return why
}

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

// through is turn for whatever the definitions give: their values, or what they return.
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
			for _, r := range returns(d.stmt) {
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

// depends says why an expression may have another value in the arena.
func (p *program) depends(c code) reason {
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
		// A run is asked for one dtype, and its probes vary the layout as far as the engine does.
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
		// What is made on a device, or moved to one, has the same values on any.
		if c.Kind != pyast.Call || n.Text != "device" || c.First.IsName("str") {
			why = max(why, p.depends(c.at(n)))
		}
	}
	return why
}

// namesMissing reports whether code reads a name that only a failed import left unbound, or bound to None.
func (p *program) namesMissing(c code) (missing bool) {
	pyast.Walk(c.Node, func(n *pyast.Node) bool {
		if n.Kind == pyast.Name && n.Op == pyast.Load {
			missing = missing || slices.ContainsFunc(p.definitions(c.at(n)), func(d definition) bool {
				return d.target.Kind == pyast.Alias && p.why[d.stmt.Node] >= failedImport
			})
		}
		return !missing
	})
	return missing
}

// refusesMachine reports whether a line fails only because this is not the arena.
func (p *program) refusesMachine(path string, line int) (refuses bool) {
	for _, f := range p.files {
		if f.path != path {
			continue
		}
		holds := func(n *pyast.Node) bool { return code{f, n}.within([]int{line}, n.End) }
		guarded := false
		pyast.Walk(f.Root, func(n *pyast.Node) bool {
			if n != f.Root && (n.Kind.IsExpr() || !holds(n)) {
				return false
			}
			switch c := (code{f, n}); n.Kind {
			case pyast.Assert:
				refuses = guarded || p.turn(c.child(pyast.Test), true) >= failedImport
			case pyast.Raise:
				refuses = guarded
			case pyast.Expr, pyast.Assign, pyast.AnnAssign, pyast.Return:
				refuses = p.namesMissing(c)
			case pyast.FunctionDef:
				for d := range n.Children(pyast.Decorators) {
					refuses = refuses || holds(d) && p.namesMissing(c.at(d))
				}
			case pyast.If:
				otherwise := n.Child(pyast.OrElse)
				guarded = guarded || p.turn(c.child(pyast.Test), otherwise != nil && line >= f.Line(otherwise.Pos)) >= failedImport
			case pyast.Try:
				_, why := p.swallowed(c)
				guarded = guarded || why >= failedImport
			}
			// "if x.is_cuda: return ..." leaves what follows to other machines.
			for s := n.First; s != nil && f.Line(s.End) < line; s = s.Next {
				if c := (code{f, s}); s.Kind == pyast.If && fallsThrough(c.block(pyast.Body)) == 0 && c.ran() {
					guarded = guarded || s.Child(pyast.Body).Kind != pyast.Raise && p.turn(c.child(pyast.Test), true) >= failedImport
				}
			}
			return true
		})
	}
	return refuses
}
