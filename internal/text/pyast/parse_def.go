package pyast

// definition parses a function or class with its decorators.
func (p *parser) definition() *Node {
	b := p.begin(FunctionDef, 0)
	for p.accept(tAt) {
		b.add(Decorators, p.namedExpression())
		p.expect(tNewline, "the end of the line")
	}
	b.n.Pos = p.tok.pos
	if p.accept(tClass) {
		b.n.Kind, b.n.Text = ClassDef, p.identifier()
		if p.typeParams(&b); p.accept(tLParen) {
			p.arguments(&b)
		}
		p.suite(&b, Body)
		return p.finish(b)
	}
	if p.accept(tAsync) {
		b.n.Kind = AsyncFunctionDef
	}
	p.expect(tDef, "'def'")
	b.n.Text = p.identifier()
	p.typeParams(&b)
	p.expect(tLParen, "'('")
	b.add(Params, p.parameters(tRParen))
	p.closing(tRParen, "')'")
	if p.accept(tArrow) {
		b.add(Returns, p.expression())
	}
	p.expect(tColon, "':'")
	if typed := p.accept(tTypeComment); p.tok.kind == tNewline && p.peek() == tTypeComment {
		p.next()
		if p.next(); typed {
			p.next()
			p.expected("a block")
		}
	}
	p.block(&b, Body)
	return p.finish(b)
}

// parameters parses those of a def, which end at ")", or of a lambda, which end at ":".
func (p *parser) parameters(end tokenKind) *Node {
	b := p.begin(Arguments, p.tok.pos)
	field, isDef := Args, end == tRParen
	var sawDefault, sawSlash bool
	for more := true; more && p.tok.kind != end; {
		pos := p.tok.pos
		if b.last != nil && b.last.Field == KwArg {
			p.failAt(pos, "no parameter can follow a ** parameter")
		}
		switch {
		case p.accept(tSlash):
			if sawSlash || field != Args || b.last == nil {
				p.failAt(pos, "'/' must come once, after a parameter and before any '*'")
			}
			for c := b.n.First; c != nil; c = c.Next {
				c.Field = PosOnly
			}
			sawSlash, more = true, p.accept(tComma)
			continue
		case p.accept(tStar):
			if field != Args {
				p.failAt(pos, "'*' may appear only once among parameters")
			}
			field = KwOnly
			if p.tok.kind == tComma || p.tok.kind == end {
				if !p.accept(tComma) || p.tok.kind == end || p.tok.kind == tDoubleStar {
					p.failAt(pos, "named parameters must follow a bare '*'")
				}
				continue
			}
			b.add(VarArg, p.parameter(isDef, (*parser).starExpression))
		case p.accept(tDoubleStar):
			b.add(KwArg, p.parameter(isDef, (*parser).expression))
		default:
			b.add(field, p.parameter(isDef, (*parser).expression))
			if p.accept(tAssign) {
				p.enter(stackDefault)
				arg := builder{b.last, b.last.First}
				arg.add(Default, p.expression())
				p.stack -= stackDefault
				sawDefault = true
			} else if sawDefault && field == Args {
				p.failAt(pos, "parameter without a default follows parameter with a default")
			}
		}
		if more = p.accept(tComma); isDef {
			p.accept(tTypeComment)
		}
	}
	b.n.End = max(b.n.Pos, p.prevEnd)
	return b.n
}

func (p *parser) parameter(annotated bool, annotation func(*parser) *Node) *Node {
	b := builder{n: p.named(Arg)}
	if annotated && p.accept(tColon) {
		b.add(Annotation, annotation(p))
	}
	return p.finish(b)
}

func (p *parser) typeParams(parent *builder) {
	if !p.accept(tLBracket) {
		return
	}
	for more := true; more; more = p.accept(tComma) && p.tok.kind != tRBracket {
		b, value := p.begin(TypeVar, p.tok.pos), (*parser).expression
		if p.accept(tStar) {
			b.n.Kind, value = TypeVarTuple, (*parser).starExpression
		} else if p.accept(tDoubleStar) {
			b.n.Kind = ParamSpec
		}
		if b.n.Text = p.identifier(); b.n.Kind == TypeVar && p.accept(tColon) {
			b.add(Annotation, p.expression())
		}
		if p.accept(tAssign) {
			p.only313(b.n.Pos, "a default for a type parameter")
			b.add(Default, value(p))
		}
		parent.add(TypeParams, p.finish(b))
	}
	p.closing(tRBracket, "']'")
}

func (p *parser) only313(pos int32, what string) {
	p.beyond312 = append(p.beyond312, failure{pos: pos, message: what})
}
