package unrun

import (
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/internal/text/pyast"
)

// settle records in p.why, for each statement that did not run, the reason why the
// arena may run it. A skipped statement may set a flag that another one tests, so the
// pass is repeated until no reason changes.
func (p *program) settle() {
	const maxRounds = 8
	for range maxRounds {
		p.turns, p.values = map[question]reason{}, map[valueKey]any{}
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
			// The record is by line, so a body on the line of its test looks as if it ran.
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

// matches says why the arena may take a case of a match statement that was not taken
// here.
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

// pastExit says why the arena may reach the code after s. Here that code did not run,
// because s returned, raised or left the loop every time.
func (p *program) pastExit(s code) reason {
	switch s.Kind {
	case pyast.Return, pyast.Raise, pyast.Break, pyast.Continue:
		return never
	case pyast.Assert:
		return p.turn(s.child(pyast.Test), true)
	case pyast.Try, pyast.TryStar, pyast.With:
		_, why := p.swallowed(s)
		if body := s.block(pyast.Body); why == settled && len(body) > 0 {
			return max(p.pastExit(body[lastRun(body)]), p.why[body[len(body)-1].Node]*fallsThrough(body))
		}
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

// fallsThrough returns 0 for a block that ends in return, raise, break or continue,
// and otherwise 1. Multiplying a reason by it gives settled when no code after the
// block can be reached.
func fallsThrough(block []code) reason {
	if len(block) > 0 && slices.Contains([]pyast.Kind{pyast.Return, pyast.Raise, pyast.Break, pyast.Continue}, block[len(block)-1].Kind) {
		return 0
	}
	return 1
}

// lastRun returns the index of the last statement that ran, or 0 if none did.
func lastRun(block []code) int {
	i := len(block) - 1
	for i > 0 && !block[i].ran() {
		i--
	}
	return i
}

// swallowed handles a try statement, or a with that suppresses exceptions, which
// caught one here. It returns the index of the statement that raised, and why that
// statement may succeed in the arena. The reason is settled if nothing was caught.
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

// imports says why a call such as importlib.import_module("m") may succeed in the
// arena. A module whose name is not known is assumed to be there.
func (p *program) imports(call code) reason {
	if name, ok := p.value(call.child(pyast.Args), p.arena).(string); ok && !p.inArena(name) {
		return settled
	}
	return failedImport
}

// usesGPU reports whether c is a .cuda attribute or a string that names a CUDA device.
func (c code) usesGPU() bool {
	return c.Kind == pyast.Attribute && c.Text == "cuda" || c.IsStr() && strings.HasPrefix(c.Text, "cuda")
}
