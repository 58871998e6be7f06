package flow

import (
	"cmp"

	"github.com/cacheon-go/cacheon/internal/text/pyast"
)

// Python returns the definitions of a file: each function at any depth, the
// CUDA in its strings, and the rest. The origin may be nil.
func Python(src *pyast.File, origin Origin) (f File) {
	defer bounded(&f)
	p := python{src: src, names: src.Names(), origin: origin, fields: map[field]bool{}, objects: map[value]bool{}}
	p.words = pythonWords()
	p.findEmbedded()
	// The top level is read first. Its steps are kept in p.rest until the functions have been
	// read.
	p.block(src.Root, pyast.Body)
	p.rest = p.liveSteps()
	p.normalRest, _ = p.normalSteps(false)
	p.reset()
	for i := 0; i < len(p.pending); i++ {
		p.function(p.pending[i])
	}
	for _, n := range src.Imports {
		for a := n.First; a != nil; a = a.Next {
			p.user = cmp.Or(a.AsName(), a.Text)
			p.mention(a.Text)
		}
	}
	return p.close(src.Line(int32(max(len(src.Source)-1, 0))))
}

type python struct {
	file
	src     *pyast.File
	names   *pyast.Names
	origin  Origin
	class   *pyast.Node // whose body is being read
	pending []function
	current function
	fields  map[field]bool         // those that hold data
	texts   map[*pyast.Node]string // the CUDA that expressions spell out
	objects map[value]bool         // instances of the file's classes, in the current function
}

type function struct{ node, class *pyast.Node }

type field struct {
	class *pyast.Node
	name  string
}

// findFields notes the fields that a class's methods compute from their variables.
// Those are data, where any other field is a constant moved into the class.
func (p *python) findFields(class *pyast.Node) {
	pyast.Walk(class, func(n *pyast.Node) bool {
		if (n.Is(pyast.Assign) || n.Is(pyast.AnnAssign)) && n.First.Is(pyast.Attribute) && p.readsLocal(n.Child(pyast.Value)) {
			p.fields[field{class, n.First.Text}] = true
		}
		return n == class || !n.Is(pyast.ClassDef)
	})
}

func (p *python) readsLocal(expr *pyast.Node) (found bool) {
	pyast.Walk(expr, func(n *pyast.Node) bool {
		b := p.names.Binding(n)
		found = found || b != nil && b.Scope.Node.IsFunction()
		return !found
	})
	return found
}

func (p *python) function(f function) {
	name, first, bound := f.node.Text, f.node.Pos, f.class != nil
	if bound {
		name = f.class.Text + "." + name
	}
	for d := range f.node.Children(pyast.Decorators) {
		first = min(first, d.Pos)
		bound = bound && !d.IsName("staticmethod")
	}
	p.current, p.user, p.line = f, f.node.Text, int32(p.src.Line(f.node.Pos))
	clear(p.objects)
	// A method's self is only a namespace, like the module that the function would otherwise live in.
	a := f.node.Child(pyast.Params).First
	if a != nil && bound && p.takesSelf(f.node) {
		a = a.Next
	}
	for ; a != nil; a = a.Next {
		p.bind(a, p.parameter(a.Text))
	}
	p.block(f.node, pyast.Body)
	p.define(name, p.src.Line(first), p.src.Line(f.node.End))
}

// takesSelf reports whether a function in a class uses its first parameter as an
// object, whatever it is called, and not as data.
func (p *python) takesSelf(f *pyast.Node) bool {
	first := f.Child(pyast.Params).First
	if first == nil || first.Text == "self" || first.Text == "cls" {
		return true
	}
	b, members := p.names.Binding(first), 0
	pyast.Walk(f, func(n *pyast.Node) bool {
		if n.Is(pyast.Attribute) && p.names.Binding(n.First) == b && p.words[n.Text] == unknown {
			members++
		}
		return true
	})
	return b != nil && members > 0 && 2*members >= b.Reads
}

func (p *python) bind(name *pyast.Node, v value) {
	if b := p.names.Binding(name); b != nil {
		p.set(b.ID, v)
	}
}

func (p *python) block(n *pyast.Node, field pyast.Field) {
	for c := n.First; c != nil; c = c.Next {
		if c.Field == field {
			p.statement(c)
		}
	}
}

func (p *python) statement(n *pyast.Node) {
	body := func() { p.block(n, pyast.Body) }
	orElse := func() { p.block(n, pyast.OrElse) }
	p.line = int32(p.src.Line(n.Pos))
	user := p.user
	defer func() { p.user = user }()
	switch n.Kind {
	case pyast.FunctionDef, pyast.AsyncFunctionDef:
		p.declared(n)
		p.pending = append(p.pending, function{n, p.class})
	case pyast.ClassDef:
		outer := p.class
		p.declared(n)
		p.class, p.user = n, n.Text
		p.findFields(n)
		body()
		p.class = outer
	case pyast.Assign, pyast.AnnAssign:
		if source := n.Child(pyast.Value); source != nil {
			p.user = p.userOf(n.First, source)
			p.assignAll(n, source)
		}
	case pyast.AugAssign:
		target := n.Child(pyast.Target)
		p.assign(target, p.binary(pythonOperators[n.Op], p.expr(target), p.expr(n.Child(pyast.Value))))
	case pyast.Return, pyast.Break, pyast.Continue:
		p.leaveWith(p.expr(n.First))
	case pyast.Expr:
		if n.First.IsStr() {
			break // documentation, even if it quotes CUDA
		}
		if v := p.expr(n.First); n.First.Is(pyast.Call) && !p.isConstant(v) {
			p.keep(v)
		}
	case pyast.If:
		switch test := n.Child(pyast.Test); p.truth(test) {
		case varies:
			p.branch(p.expr(test), body, orElse)
		case never:
			orElse()
		default:
			body()
		}
	case pyast.For, pyast.AsyncFor:
		if p.truth(n.Child(pyast.Iter)) != never {
			p.loop(p.iterate(n), body)
		}
		orElse()
	case pyast.While:
		if test := n.Child(pyast.Test); p.truth(test) != never {
			p.loop(p.expr(test), body)
		}
		orElse()
	case pyast.With, pyast.AsyncWith:
		for item := range n.Children(pyast.Items) {
			p.assign(item.Child(pyast.Target), p.expr(item.Child(pyast.Value)))
		}
		body()
	case pyast.Try, pyast.TryStar:
		body()
		orElse()
		for h := range n.Children(pyast.Handlers) {
			p.try(func() { p.block(h, pyast.Body) })
		}
		p.block(n, pyast.FinalBody)
	case pyast.Match:
		subject := p.expr(n.Child(pyast.Value))
		for c := range n.Children(pyast.Items) {
			p.branch(subject, func() { p.block(c, pyast.Body) }, func() {})
		}
	}
}

// iterate binds the target of a for statement or clause.
func (p *python) iterate(n *pyast.Node) value {
	v := p.expr(n.Child(pyast.Iter))
	if p.isConstant(v) {
		v = p.op("range", 1, v)
	}
	p.assign(n.Child(pyast.Target), v)
	return v
}

// assignAll treats "a, b = x, y" as the two assignments that it stands for.
func (p *python) assignAll(n, source *pyast.Node) {
	if t := n.First; t.Is(pyast.Tuple) && source.Is(pyast.Tuple) && t.Next == source && t.Count(pyast.Elts) == source.Count(pyast.Elts) {
		t = t.First
		for _, v := range p.operandsOf(source) {
			p.assign(t, v)
			t = t.Next
		}
		return
	}
	v := p.expr(source)
	for t := n.First; t.Field == pyast.Target; t = t.Next {
		p.assign(t, v)
	}
}

func (p *python) assign(target *pyast.Node, v value) {
	switch {
	case target == nil:
	case target.Kind == pyast.Name:
		p.bind(target, v)
	case target.Kind == pyast.Attribute:
		p.keep(v)
	case target.Kind == pyast.Subscript:
		p.keep(p.op("=", 2, p.expr(target), v))
	default:
		for i, c := 0, target.First; c != nil; i, c = i+1, c.Next {
			p.assign(c, p.item(v, i))
		}
	}
}

func (p *python) operandsOf(n *pyast.Node) []value {
	var values []value
	for c := n.First; c != nil; c = c.Next {
		values = append(values, p.expr(c))
	}
	return values
}

func (p *python) expr(n *pyast.Node) value {
	if n == nil {
		return 0
	}
	if text, ok := p.texts[n]; ok {
		p.embedded(n, text)
	}
	switch n.Kind {
	case pyast.Name:
		if b := p.names.Binding(n); b != nil {
			if literal := fixedNumber(b); literal == "0" || literal == "1" {
				return p.namedNeutral(literal)
			}
			if p.get(b.ID) != 0 {
				if !b.Scope.Node.IsFunction() {
					p.use(n.Text)
				}
				return p.get(b.ID)
			}
		}
		p.mention(n.Text)
		return p.constant()
	case pyast.Constant:
		if n.Op == pyast.Int || n.Op == pyast.Float {
			return p.number(n.Text)
		}
		p.useQuoted(n)
		return p.constant()
	case pyast.JoinedStr:
		for c := n.First; c != nil; c = c.Next {
			p.useQuoted(c)
		}
		return p.constant()
	case pyast.Attribute:
		if p.mention(n.Text); p.fields[field{p.current.class, n.Text}] && p.isOwn(n.First) {
			return p.input()
		}
		v := p.expr(n.First)
		if n.Text == "T" && !p.isConstant(v) && !p.objects[v] {
			return p.call("trans", []value{v})
		}
		return p.member(v, n.Text)
	case pyast.Subscript:
		if at := n.First.Next; at.Is(pyast.Constant) && at.Op == pyast.Int && len(at.Text) == 1 {
			return p.item(p.expr(n.First), int(at.Text[0]-'0'))
		}
		return p.index(p.expr(n.First), p.expr(n.First.Next))
	case pyast.BinOp, pyast.BoolOp:
		v := p.expr(n.First)
		for c := n.First.Next; c != nil; c = c.Next {
			v = p.binary(pythonOperators[n.Op], v, p.expr(c))
		}
		return v
	case pyast.Compare:
		v := p.expr(n.First)
		for c := n.First.Next; c != nil; c = c.Next.Next {
			v = p.binary(pythonOperators[c.Op], v, p.expr(c.Next))
		}
		return v
	case pyast.UnaryOp:
		return p.unary(pythonOperators[n.Op], p.expr(n.First))
	case pyast.IfExp:
		switch p.truth(n.Child(pyast.Test)) {
		case never:
			return p.expr(n.Child(pyast.OrElse))
		case always:
			return p.expr(n.First)
		}
		return p.choose(p.expr(n.Child(pyast.Test)), p.expr(n.Child(pyast.Body)), p.expr(n.Child(pyast.OrElse)))
	case pyast.Call:
		return p.callExpr(n)
	case pyast.NamedExpr:
		v := p.expr(n.Child(pyast.Value))
		p.assign(n.First, v)
		return v
	case pyast.Lambda:
		for a := n.Child(pyast.Params).First; a != nil; a = a.Next {
			p.bind(a, p.input())
		}
		return p.expr(n.Child(pyast.Body))
	case pyast.ListComp, pyast.SetComp, pyast.DictComp, pyast.GeneratorExp:
		var parts []value
		for clause := range n.Children(pyast.Generators) {
			parts = append(parts, p.iterate(clause))
			for test := range clause.Children(pyast.Test) {
				parts = append(parts, p.expr(test))
			}
		}
		return p.op("each", 0, append(parts, p.expr(n.Child(pyast.Key)), p.expr(n.Child(pyast.Value)))...)
	case pyast.Yield, pyast.YieldFrom:
		p.keep(p.expr(n.First))
		return p.input()
	case pyast.Starred, pyast.Await, pyast.Keyword:
		return p.expr(n.First)
	case pyast.Slice:
		return p.group(":", p.expr(n.Child(pyast.Lower)), p.expr(n.Child(pyast.Upper)), p.expr(n.Child(pyast.Step)))
	}
	return p.group(",", p.operandsOf(n)...)
}

// fixedNumber returns the number that a variable holds if it never holds anything else, and
// otherwise "".
func fixedNumber(b *pyast.Binding) string {
	if len(b.Defs) != 1 {
		return ""
	}
	v := b.Defs[0].Value
	if v.Is(pyast.Call) && v.First.Text == "constexpr" {
		v = v.First.Next
	}
	if v.Is(pyast.Constant) && (v.Op == pyast.Int || v.Op == pyast.Float) {
		return v.Text
	}
	return ""
}

var pythonOperators = [...]string{
	pyast.And: "&&", pyast.Or: "||", pyast.Add: "+", pyast.Sub: "-", pyast.Mult: "*", pyast.MatMult: "matmul",
	pyast.Div: "/", pyast.Mod: "%", pyast.Pow: "pow", pyast.LShift: "<<", pyast.RShift: ">>", pyast.BitOr: "|",
	pyast.BitXor: "^", pyast.BitAnd: "&", pyast.FloorDiv: "//", pyast.Invert: "~", pyast.Not: "!", pyast.UAdd: "+",
	pyast.USub: "-", pyast.Eq: "==", pyast.NotEq: "!=", pyast.Lt: "<", pyast.LtE: "<=", pyast.Gt: ">", pyast.GtE: ">=",
	pyast.Is: "==", pyast.IsNot: "!=", pyast.In: "in", pyast.NotIn: "in",
}
