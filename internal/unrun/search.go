package unrun

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/internal/text/pyast"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
)

// search returns a problem for each piece of skipped code that could change a result
// in the arena. It first notes which functions of CUDA extensions were used, then
// walks the code that ran, and last follows the rows' entries.
func (p *program) search() problem.List {
	for _, f := range p.files {
		p.eachSkipped(code{f, f.Root}.block(pyast.Body), func([]code, reason) {}, func(s code) {
			eachExpression(s, func(e code) {
				pyast.Walk(e.Node, func(n *pyast.Node) bool {
					if name := p.export(e.at(n)); name != "" {
						p.used[name] = true
					}
					return true
				})
			})
		})
	}
	for _, f := range p.files {
		inFunction := int32(0) // the end of the function that is being walked
		p.eachSkipped(code{f, f.Root}.block(pyast.Body), p.skipped, func(s code) {
			if s.IsFunction() {
				inFunction = max(inFunction, s.End)
				p.registered(s)
				p.bypassed(s)
			} else if s.Pos < inFunction || s.Kind != pyast.Assign { // a global matters only if something reads it
				eachExpression(s, func(e code) { p.follow(e, otherCall, true) })
				p.shortCircuit(s)
			} else {
				p.choices(s.child(pyast.Value))
			}
		})
	}
	for _, row := range p.rows {
		for _, name := range []string{row.Entry, row.Prepare} {
			for _, d := range p.members[name] {
				// Only an entry that is assigned, or defined under a condition, can differ in the arena.
				if d.stmt.path == row.Source && (d.value != nil && d.stmt.ran() || p.why[d.stmt.Node] > settled) {
					p.followDefinition(d, otherCall)
				}
			}
		}
	}
	return slices.Collect(maps.Values(p.found))
}

// bypassed reports a function that did its work here and would do none in the arena,
// because a test of the device makes it return early there or guards all of its work.
func (p *program) bypassed(def code) {
	body := def.block(pyast.Body)
	if !def.called() || def.isKernel() {
		return
	}
	working := slices.DeleteFunc(slices.Clone(body), func(s code) bool { return !p.works(s, otherMachine) })
	for _, s := range body {
		there, known := truth(p.value(s.child(pyast.Test), p.arena))
		if s.Kind != pyast.If || !known || !s.ran() || p.turn(s.child(pyast.Test), there) != otherMachine {
			continue
		}
		arm := s.block(map[bool]pyast.Field{true: pyast.Body, false: pyast.OrElse}[there])
		switch {
		case len(working) == 0 || working[len(working)-1].Pos < s.Pos:
		case len(arm) > 0 && (arm[0].Kind == pyast.Raise || arm[0].Kind == pyast.Return && arm[0].First == nil):
			p.reportCode(arm[0], otherMachine)
		case len(arm) == 0 && len(working) == 1 && working[0].Node == s.Node && len(p.returns(def)) == 0 &&
			slices.ContainsFunc(p.rows, func(row manifest.Row) bool { return row.Entry == def.Text }):
			p.report(s, otherMachine, "the arena would skip all that "+def.Text+" does")
		}
	}
}

// shortCircuit treats a statement such as "x.is_cuda and launch(x)" as a branch, and
// reports its second operand if only the arena would evaluate it.
func (p *program) shortCircuit(s code) {
	if op := s.at(s.First); s.Kind == pyast.Expr && op.Kind == pyast.BoolOp {
		if why := p.turn(op.at(op.First), op.Op == pyast.And); why >= failedImport {
			p.skipped([]code{op.at(op.First.Next)}, why)
		}
	}
}

// eachExpression visits the expressions of a statement, but not those of the statements in it.
func eachExpression(s code, visit func(code)) {
	for n := s.First; n != nil; n = n.Next {
		if n.Kind.IsExpr() && n.Field != pyast.Annotation || n.Kind == pyast.WithItem {
			visit(s.at(n))
		}
	}
}

// report records a problem, at most one for each line.
func (p *program) report(at code, why reason, what string) {
	key := fmt.Sprint(at.path, ":", at.line())
	if _, ok := p.found[key]; !ok {
		p.found[key] = problem.Errorf(Code, "%s: %s", what, p.explain(why)).At(at.path, at.line()).WithFix("%s", p.advice(why))
	}
}

// reportCode is report with a message that quotes the code's first line.
func (p *program) reportCode(at code, why reason) {
	text, _, _ := strings.Cut(at.File.Text(at.Node), "\n")
	p.report(at, why, fmt.Sprintf("the arena would run `%.80s`, which did not run here", text))
}

// skipped reports the first statement of a skipped block that could change a result,
// and then looks in the block for functions and kernels that never ran.
func (p *program) skipped(block []code, why reason) {
	if why <= settled {
		return
	}
	if i := slices.IndexFunc(block, func(s code) bool { return p.works(s, why) }); i >= 0 && why > otherCall {
		p.reportCode(block[i], why)
	}
	for _, s := range block {
		if !s.IsFunction() && s.Kind != pyast.ClassDef {
			p.follow(s, why, false)
		}
	}
}

// works reports whether code can change a result by itself. Assertions, logging and
// synchronisation cannot. Flags and definitions are judged where they are used.
func (p *program) works(c code, why reason) (works bool) {
	pyast.Walk(c.Node, func(n *pyast.Node) bool {
		switch n.Kind {
		case pyast.Raise, pyast.Assert, pyast.FunctionDef, pyast.ClassDef:
			return false
		case pyast.Call:
			name := c.at(n).library()
			if _, asks := p.askMachine(c.at(n), p.arena); asks || strings.HasPrefix(name, "torch.cuda.") || name == "torch.device" ||
				top(name) == "logging" || top(name) == "warnings" || slices.Contains([]string{"print", "debug", "info", "warning", "getLogger"}, n.First.Text) {
				return false
			}
			works = true
		case pyast.AugAssign, pyast.BinOp:
			works = works || why > otherSize || n.Kind == pyast.AugAssign
		case pyast.Subscript:
			works = works || n.Op == pyast.Store
		case pyast.Constant:
			// A number that is chosen for one size is taken for a tuning parameter, which is harmless.
			works = works || why > otherSize && (n.Op == pyast.Int || n.Op == pyast.Float) && n.Field == pyast.Value || n == c.Node && n.Op == pyast.Float
		}
		return !works && (n.Field != pyast.Test || n == c.Node)
	})
	return works
}

// export returns the function of a CUDA extension that an expression names, if any.
func (p *program) export(c code) string {
	if c.Kind != pyast.Attribute && c.Kind != pyast.Name {
		return ""
	}
	module, function, _ := strings.Cut(c.library(), ".")
	switch {
	case p.extensions[module] && !p.modules[module]:
		return function
	case c.Kind == pyast.Attribute && p.exports[c.Text] && len(p.members[c.Text]) == 0 && (module == "" || strings.HasPrefix(function, "ops.")):
		return c.Text
	}
	return ""
}

// choices reports the arm of a conditional expression that only the arena takes.
func (p *program) choices(c code) {
	pyast.Walk(c.Node, func(n *pyast.Node) bool {
		if n.Kind == pyast.IfExp {
			p.eachArm(c.at(n), func(arm code, why reason) {
				if why >= failedImport && p.works(arm, why) {
					p.reportCode(arm, why)
				}
			})
		}
		return n.Kind != pyast.Lambda
	})
}

// eachArm visits the arms of an if, with the reason why the arena may take each.
func (p *program) eachArm(c code, visit func(code, reason)) {
	for n := c.First; n != nil; n = n.Next {
		if n.Field != pyast.Test {
			visit(c.at(n), p.turn(c.child(pyast.Test), n.Field == pyast.Body))
		}
	}
}

// follow looks, in code that ran or that the arena would run, for functions and
// kernels that never did.
func (p *program) follow(c code, why reason, ran bool) {
	if c.Node == nil || p.followed[c.Node] >= why || p.depth > maxDepth {
		return
	}
	p.followed[c.Node] = why
	p.depth++
	defer func() { p.depth-- }()
	if ran {
		p.choices(c)
	}
	pyast.Walk(c.Node, func(n *pyast.Node) bool {
		e := c.at(n)
		switch n.Kind {
		case pyast.If, pyast.IfExp:
			p.eachArm(e, func(arm code, own reason) {
				if ran && own > settled {
					p.follow(arm, max(why, own), false)
				} else if !ran && own > never {
					p.follow(arm, why, false)
				}
			})
			return false
		case pyast.Dict:
			for key, value := n, n.First; value != nil; key, value = value, value.Next {
				if value.Field == pyast.Value {
					p.followEntry(e, key, value, why)
				}
			}
			return false
		case pyast.Call:
			if e.at(n.First).makesKernel() && n.First.Next != nil {
				for _, d := range p.definitions(e.at(n.First.Next)) {
					p.kernel(d.stmt, why)
				}
			}
			// A kernel among the arguments of a launch is compiled into the one that is launched.
			if n.First.Kind == pyast.Subscript && slices.ContainsFunc(p.definitions(e.at(n.First.First)), func(d definition) bool { return d.stmt.isKernel() }) {
				p.follow(e.at(n.First), why, ran)
				return false
			}
			// Torch's compiler runs a function without running its lines.
			return e.library() != "torch.compile"
		case pyast.Name, pyast.Attribute:
			if n.Op == pyast.Load {
				p.followName(e, why, ran)
			}
		}
		return true
	})
}

// followEntry follows one value of a dictionary of implementations. Its key decides
// the reason: the arena never picks "cpu", and does pick "cuda" or a model's size.
func (p *program) followEntry(table code, key, value *pyast.Node, why reason) {
	switch {
	case key.Next != value || key.Field != pyast.Key:
	case top(table.at(key).library()) == "torch", key.IsStr() && key.Text == "cpu":
		return
	case key.IsStr() && key.Text == "cuda" && p.here.architecture == "":
		why = otherMachine
	case isSize(p.value(table.at(key), p.arena)):
		why = max(why, otherSize)
	}
	p.follow(table.at(value), why, false)
}

// followName reports what a name refers to, if that never ran: a function of a CUDA
// extension, a failed import, a class, or a function.
func (p *program) followName(name code, why reason, ran bool) {
	if function := p.export(name); function != "" && !p.used[function] {
		p.report(name, why, fmt.Sprintf("the CUDA extension's %s was never called", function))
	}
	for _, d := range p.definitions(name) {
		own := p.why[d.stmt.Node]
		switch {
		case own <= settled && !d.stmt.ran() && len(d.stmt.lines) > 0 && ran: // the arena does not bind it so either
		case d.target.Kind == pyast.Alias:
			if own >= failedImport && ran && p.isCalled(name) {
				p.reportCode(name, own)
			}
		case d.target.Kind == pyast.ClassDef && !ran:
			methods := slices.DeleteFunc(d.stmt.block(pyast.Body), func(s code) bool { return !s.IsFunction() })
			if !slices.ContainsFunc(methods, code.called) {
				for _, method := range methods {
					p.function(method, otherCall)
				}
			}
		default:
			p.followDefinition(d, why)
		}
	}
}

// followDefinition follows a definition to the function that it defines or stands for.
func (p *program) followDefinition(d definition, why reason) {
	own := p.why[d.stmt.Node]
	switch {
	case d.target.IsFunction():
		p.function(d.stmt, max(why, own))
	case d.value != nil && (d.target.Kind == pyast.Attribute || own > settled || d.stmt.names.Binding(d.target).Scope.Node.Kind != pyast.FunctionDef):
		// A call of the bundle's own code has already run and is skipped. A library call may wrap a function.
		if d.value.Kind != pyast.Call || !d.stmt.ran() || p.isLibrary(d.stmt.at(d.value).library()) {
			p.follow(d.stmt.at(d.value), max(why, own), d.stmt.ran() && own == settled)
		}
	}
}

// isCalled reports whether this use of a name is the callee of a call.
func (p *program) isCalled(name code) bool {
	return slices.ContainsFunc(p.calls[name.Text], func(call code) bool { return call.First == name.Node })
}

// kernel reports a Triton kernel that was never launched.
func (p *program) kernel(def code, why reason) {
	// A kernel that returns a value cannot be launched; it is only called by other kernels.
	helper := slices.ContainsFunc(p.returns(def), func(r code) bool { return r.First != nil })
	if def.IsFunction() && !helper && !def.called() && p.followed[def.Node] == settled {
		p.followed[def.Node] = why
		p.unlaunched = append(p.unlaunched, problem.Errorf(Code, "%s", def.Text).At(def.path, def.line()))
		p.report(def, why, fmt.Sprintf("the kernel %s was never launched", def.Text))
	}
}

// function reports a function that was never called although the arena may call it,
// and follows the references in its body.
func (p *program) function(def code, why reason) {
	if def.isKernel() {
		p.kernel(def, why)
		return
	}
	if def.called() || p.followed[def.Node] >= why {
		return
	}
	p.followed[def.Node] = why
	for d := range def.Children(pyast.Decorators) {
		if name := def.at(d).library(); name == "torch.compile" || name == "torch.jit.script" {
			return
		}
	}
	body := def.block(pyast.Body)
	if why > otherCall && len(p.found) == 0 && slices.ContainsFunc(body, func(s code) bool { return p.works(s, why) }) {
		p.report(def, why, fmt.Sprintf("the function %s was never called", def.Text))
	}
	for _, s := range body {
		p.follow(s, why, false)
	}
}

// registered judges a function that a decorator gives to Torch as an operator's CUDA implementation.
func (p *program) registered(def code) {
	for d := range def.Children(pyast.Decorators) {
		pyast.Walk(d, func(n *pyast.Node) bool {
			if n.IsStr() && strings.EqualFold(n.Text, "cuda") && p.here.architecture == "" && p.opRan(def.at(d)) {
				p.function(def, otherMachine)
			}
			return true
		})
	}
}

// opRan reports whether a decorator such as op.register_kernel("cuda") may belong to an operator in use.
func (p *program) opRan(decorator code) bool {
	if decorator.Kind != pyast.Call || decorator.First.Kind != pyast.Attribute {
		return false
	}
	if decorator.First.Text == "impl" || decorator.library() == "torch.library.register_kernel" {
		return true
	}
	op := decorator.First.First.Text
	return slices.ContainsFunc(p.calls[op], code.ran) || slices.ContainsFunc(p.members[op], func(d definition) bool { return d.stmt.called() })
}
