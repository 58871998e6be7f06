package pyast

func (p *parser) atom() *Node {
	switch p.tok.kind {
	case tName:
		return p.named(Name)
	case tNumber:
		return p.numberConstant()
	case tString, tFStart:
		return p.strings()
	case tNone:
		return p.leaf(Constant, None)
	case tTrue:
		return p.leaf(Constant, True)
	case tFalse:
		return p.leaf(Constant, False)
	case tEllipsis:
		return p.leaf(Constant, Ellipsis)
	case tLParen:
		return p.bracketed((*parser).parenthesized, stackBracket)
	case tLBracket:
		return p.bracketed((*parser).list, stackBracket+1)
	case tLBrace:
		return p.bracketed((*parser).braces, stackBracket+1)
	}
	p.expected("an expression")
	return nil
}

func (p *parser) bracketed(contents func(p *parser, pos int32) *Node, rules int) *Node {
	pos := p.tok.pos
	p.next()
	p.enter(rules)
	n := contents(p, pos)
	p.stack -= rules
	return n
}

func (p *parser) parenthesized(pos int32) *Node {
	if p.accept(tRParen) {
		return p.finish(p.begin(Tuple, pos))
	}
	if p.tok.kind == tYield {
		n := p.assignedValue()
		p.closing(tRParen, "')'")
		return n
	}
	first := p.starNamedExpression()
	if p.atComprehension() {
		return p.display(Tuple, GeneratorExp, pos, first, tRParen, "')'")
	}
	if p.tok.kind == tComma {
		// The later elements of a tuple lie deeper in the grammar than its first.
		p.enter(stackClause)
		n := p.display(Tuple, GeneratorExp, pos, first, tRParen, "',' or ')'")
		p.stack -= stackClause
		return n
	}
	if p.closing(tRParen, "',' or ')'"); first.Kind == Starred {
		p.failAt(first.Pos, "cannot use starred expression here")
	}
	return first
}

func (p *parser) list(pos int32) *Node {
	if p.accept(tRBracket) {
		return p.finish(p.begin(List, pos))
	}
	return p.display(List, ListComp, pos, p.starNamedExpression(), tRBracket, "',' or ']'")
}

// display parses the rest of a tuple, list or set, or of its comprehension.
func (p *parser) display(plain, comprehension Kind, pos int32, first *Node, end tokenKind, what string) *Node {
	var b builder
	if p.atComprehension() {
		b = p.comprehension(comprehension, pos, first)
	} else {
		b = p.elements(plain, pos, first, (*parser).starNamedExpression)
	}
	p.closing(end, what)
	return p.finish(b)
}

func (p *parser) braces(pos int32) *Node {
	var key *Node
	if p.tok.kind != tRBrace && p.tok.kind != tDoubleStar {
		canBeKey := p.tok.kind != tStar && !p.atWalrus()
		if key = p.starNamedExpression(); !canBeKey || p.tok.kind != tColon {
			return p.display(Set, SetComp, pos, key, tRBrace, "',' or '}'")
		}
	}
	b := p.begin(Dict, pos)
	for first, stack := true, p.stack; key != nil || p.tok.kind != tRBrace; first, key = false, nil {
		if !first {
			p.stack = stack
			p.enter(stackElement)
		}
		if key == nil && p.accept(tDoubleStar) {
			b.add(Value, p.binary(0))
		} else if p.dictEntry(&b, key); first && p.atComprehension() {
			b.n.Kind = DictComp
			p.clauses(&b)
			break
		}
		if p.stack = stack; !p.accept(tComma) {
			break
		}
	}
	p.closing(tRBrace, "',' or '}'")
	return p.finish(b)
}

// dictEntry parses "key: value", but for the key if that is given.
func (p *parser) dictEntry(b *builder, key *Node) {
	if key == nil {
		key = p.expression()
	}
	if !p.accept(tColon) {
		p.failAt(key.Pos, "':' expected after dictionary key")
	}
	b.add(Key, key)
	b.add(Value, p.expression())
}

func (p *parser) atComprehension() bool {
	return p.tok.kind == tFor || p.tok.kind == tAsync && p.peek() == tFor
}

func (p *parser) comprehension(kind Kind, pos int32, element *Node) builder {
	if element.Kind == Starred {
		p.failAt(element.Pos, "iterable unpacking cannot be used in comprehension")
	}
	b := p.begin(kind, pos)
	b.add(Value, element)
	p.clauses(&b)
	return b
}

func (p *parser) clauses(parent *builder) {
	p.enter(stackClause)
	for p.atComprehension() {
		b := p.begin(Comprehension, p.tok.pos)
		b.n.Flag = p.accept(tAsync)
		p.next()
		b.add(Target, p.loopTarget())
		for b.add(Iter, p.disjunction()); p.accept(tIf); {
			b.add(Test, p.disjunction())
		}
		parent.add(Generators, p.finish(b))
	}
	p.stack -= stackClause
}
