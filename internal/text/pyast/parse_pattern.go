package pyast

// atMatch reports whether a match statement starts here. The word is an
// ordinary name in any simple statement, and none of those ends in a colon.
func (p *parser) atMatch() bool {
	if p.tok.kind != tName || p.text() != "match" || !p.peek().startsExpr() {
		return false
	}
	end := p.at
	for p.tokens[end].kind > tTypeComment {
		end++
	}
	return p.tokens[end-1].kind == tColon
}

func (p *parser) matchStatement() *Node {
	b := p.keyword(Match)
	pos := p.tok.pos
	subject := p.starNamedExpression()
	if p.tok.kind == tComma {
		subject = p.finish(p.elements(Tuple, pos, subject, (*parser).starNamedExpression))
	} else if subject.Kind == Starred {
		p.expected("','")
	}
	b.add(Value, subject)
	p.expect(tColon, "':'")
	p.expect(tNewline, "the end of the line")
	p.expect(tIndent, "an indented block")
	for more := true; more; more = !p.accept(tDedent) {
		if p.tok.kind != tName || p.text() != "case" {
			p.expected("'case'")
		}
		c := p.keyword(MatchCase)
		if c.add(Pattern, p.openPattern()); p.accept(tIf) {
			c.add(Test, p.namedExpression())
		}
		p.suite(&c, Body)
		b.add(Items, p.finish(c))
	}
	return p.finish(b)
}

// openPattern parses a pattern or a sequence of them without brackets.
func (p *parser) openPattern() *Node {
	pos := p.tok.pos
	first := p.starPattern()
	if p.tok.kind == tComma {
		return p.finish(p.sequencePattern(pos, first))
	}
	if first.Kind == MatchStar {
		p.expected("','")
	}
	return first
}

func (p *parser) sequencePattern(pos int32, first *Node) builder {
	b := p.begin(MatchSequence, pos)
	for b.add(Pattern, first); p.accept(tComma) && p.tok.kind.startsExpr(); {
		b.add(Pattern, p.starPattern())
	}
	return b
}

func (p *parser) starPattern() *Node {
	if p.tok.kind != tStar {
		return p.pattern()
	}
	b := p.keyword(MatchStar)
	if !p.wildcard() {
		b.n.Text = p.identifier()
	}
	return p.finish(b)
}

func (p *parser) wildcard() bool { return p.text() == "_" && p.accept(tName) }

func (p *parser) capture() string {
	if p.text() == "_" {
		p.failAt(p.tok.pos, "cannot use '_' as a target")
	}
	return p.identifier()
}

func (p *parser) pattern() *Node {
	pos := p.tok.pos
	n := p.closedPattern()
	if p.tok.kind == tPipe {
		b := p.begin(MatchOr, pos)
		for b.add(Pattern, n); p.accept(tPipe); {
			b.add(Pattern, p.closedPattern())
		}
		n = p.finish(b)
	}
	if p.accept(tAs) {
		b := p.begin(MatchAs, pos)
		b.add(Pattern, n)
		b.n.Text = p.capture()
		n = p.finish(b)
	}
	return n
}

func (p *parser) closedPattern() *Node {
	pos := p.tok.pos
	switch p.tok.kind {
	case tNone, tTrue, tFalse:
		n := p.atom()
		n.Kind = MatchSingleton
		return n
	case tName:
		if p.wildcard() {
			return p.finish(p.begin(MatchAs, pos))
		}
		n := p.dottedValue()
		if p.tok.kind == tLParen {
			return p.classPattern(n)
		} else if n.Kind == Attribute {
			return p.wrap(MatchValue, pos, n)
		}
		n.Kind = MatchAs
		return n
	case tLParen, tLBracket:
		return p.bracketedPattern()
	case tLBrace:
		return p.mappingPattern()
	}
	return p.wrap(MatchValue, pos, p.literalValue())
}

func (p *parser) bracketedPattern() *Node {
	pos, end, what := p.tok.pos, tRParen, "',' or ')'"
	if p.tok.kind == tLBracket {
		end, what = tRBracket, "',' or ']'"
	}
	if p.next(); p.accept(end) {
		return p.finish(p.begin(MatchSequence, pos))
	}
	first := p.starPattern()
	if end == tRParen && p.tok.kind != tComma {
		if first.Kind == MatchStar {
			p.expected("','")
		}
		p.expect(end, what)
		return first
	}
	b := p.sequencePattern(pos, first)
	p.expect(end, what)
	return p.finish(b)
}

func (p *parser) dottedValue() *Node {
	n := p.named(Name)
	for p.accept(tDot) {
		name := p.identifier()
		n = p.wrap(Attribute, n.Pos, n)
		n.Text = name
	}
	return n
}

// literalValue parses a string, a signed number, or a complex number such as 1+2j.
func (p *parser) literalValue() *Node {
	var n, number *Node
	switch p.tok.kind {
	case tString, tFStart, tNone, tTrue, tFalse:
		return p.atom()
	case tMinus:
		n = p.unary(USub, (*parser).numberConstant)
		number = n.First
	case tNumber:
		n = p.numberConstant()
		number = n
	default:
		p.expected("a pattern")
	}
	if p.tok.kind != tPlus && p.tok.kind != tMinus {
		return n
	}
	op := binaryOps[p.tok.kind].op
	p.next()
	imaginary := p.numberConstant()
	if number.Op == Complex || imaginary.Op != Complex {
		p.failAt(n.Pos, "a complex literal is a real number and then an imaginary one")
	}
	n = p.pair(BinOp, n.Pos, Left, n, Right, imaginary)
	n.Op = op
	return n
}

func (p *parser) mappingPattern() *Node {
	b := p.keyword(MatchMapping)
	for more := true; more && p.tok.kind != tRBrace; more = p.accept(tComma) && b.n.Text == "" {
		switch {
		case p.accept(tDoubleStar):
			b.n.Text = p.capture()
			continue
		case p.tok.kind == tName && p.peek() == tDot:
			b.add(Key, p.dottedValue())
		default:
			b.add(Key, p.literalValue())
		}
		p.expect(tColon, "':'")
		b.add(Pattern, p.pattern())
	}
	p.expect(tRBrace, "'}'")
	return p.finish(b)
}

func (p *parser) classPattern(class *Node) *Node {
	b := p.begin(MatchClass, class.Pos)
	b.add(Func, class)
	p.next()
	for more := true; more && p.tok.kind != tRParen; more = p.accept(tComma) {
		pos := p.tok.pos
		if p.tok.kind == tName && p.peek() == tAssign {
			name := p.identifier()
			p.next()
			b.add(Keywords, p.wrap(Keyword, pos, p.pattern()))
			b.last.Text = name
		} else if b.last.Field == Keywords {
			p.failAt(pos, "positional patterns follow keyword patterns")
		} else {
			b.add(Pattern, p.pattern())
		}
	}
	p.expect(tRParen, "',' or ')'")
	return p.finish(b)
}
