package pyast

// assignedValue parses what may stand to the right of "=".
func (p *parser) assignedValue() *Node {
	if p.tok.kind != tYield {
		return p.starExpressions()
	}
	b := p.keyword(Yield)
	p.enter(stackClause)
	if p.accept(tFrom) {
		b.n.Kind = YieldFrom
		b.add(Value, p.expression())
	} else if p.tok.kind.startsExpr() {
		b.add(Value, p.starExpressions())
	}
	p.stack -= stackClause
	return p.finish(b)
}

// starExpressions parses an expression or a tuple without brackets.
func (p *parser) starExpressions() *Node {
	pos := p.tok.pos
	n := p.starExpression()
	if p.tok.kind != tComma {
		return n
	}
	return p.finish(p.elements(Tuple, pos, n, (*parser).starExpression))
}

// elements parses the rest of a list that may end in a comma.
func (p *parser) elements(kind Kind, pos int32, first *Node, element func(*parser) *Node) builder {
	b := p.begin(kind, pos)
	p.enter(stackElement)
	for b.add(Elts, first); p.accept(tComma) && p.tok.kind.startsExpr(); {
		b.add(Elts, element(p))
	}
	p.stack -= stackElement
	return b
}

func (p *parser) starExpression() *Node {
	if pos := p.tok.pos; p.accept(tStar) {
		return p.wrap(Starred, pos, p.binary(0))
	}
	return p.expression()
}

func (p *parser) starNamedExpression() *Node {
	if p.tok.kind == tStar {
		return p.starExpression()
	}
	return p.namedExpression()
}

func (p *parser) atWalrus() bool { return p.tok.kind == tName && p.peek() == tWalrus }

func (p *parser) namedExpression() *Node {
	if !p.atWalrus() {
		return p.expression()
	}
	target := p.asTarget(p.named(Name), Store)
	p.next()
	p.enter(stackChain)
	value := p.expression()
	p.stack -= stackChain
	return p.pair(NamedExpr, target.Pos, Target, target, Value, value)
}

func (p *parser) expression() *Node {
	pos := p.tok.pos
	if p.tok.kind == tLambda {
		b := p.keyword(Lambda)
		p.enter(stackLambda)
		b.add(Params, p.parameters(tColon))
		p.expect(tColon, "':'")
		b.add(Body, p.expression())
		p.stack -= stackLambda
		return p.finish(b)
	}
	var n *Node
	if p.tok.kind <= tString && endsExpression[p.peek()] {
		n = p.atom() // most expressions are one token
	} else {
		n = p.disjunction()
	}
	if p.tok.kind != tIf {
		p.lastExpr.pos, p.lastExpr.end = pos, p.prevEnd
		return n
	}
	b := p.begin(IfExp, pos)
	p.next()
	b.add(Body, n)
	b.add(Test, p.disjunction())
	if !p.accept(tElse) {
		if p.tok.kind == tColon {
			p.expected("'else'")
		}
		p.failAt(n.Pos, "expected 'else' after 'if' expression")
	}
	p.enter(stackChain)
	b.add(OrElse, p.expression())
	p.stack -= stackChain
	return p.finish(b)
}

var endsExpression = [256]bool{tNewline: true, tComma: true, tColon: true, tAssign: true, tRParen: true, tRBracket: true, tRBrace: true}

func (p *parser) disjunction() *Node {
	pos := p.tok.pos
	n := p.inversion()
	if p.tok.kind == tAnd {
		n = p.boolOp(pos, n, tAnd, And, (*parser).inversion)
	}
	if p.tok.kind == tOr {
		n = p.boolOp(pos, n, tOr, Or, (*parser).conjunction)
	}
	return n
}

func (p *parser) conjunction() *Node {
	pos := p.tok.pos
	n := p.inversion()
	if p.tok.kind == tAnd {
		n = p.boolOp(pos, n, tAnd, And, (*parser).inversion)
	}
	return n
}

func (p *parser) boolOp(pos int32, first *Node, word tokenKind, op Op, operand func(*parser) *Node) *Node {
	b := p.begin(BoolOp, pos)
	b.n.Op = op
	p.enter(stackBoolOp)
	for b.add(Elts, first); p.accept(word); {
		b.add(Elts, operand(p))
	}
	p.stack -= stackBoolOp
	return p.finish(b)
}

// inversion parses "not" and comparisons.
func (p *parser) inversion() *Node {
	if p.tok.kind == tNot {
		return p.unary(Not, (*parser).inversion)
	}
	pos := p.tok.pos
	n := p.binary(0)
	if comparisons[p.tok.kind] == 0 {
		return n
	}
	b := p.begin(Compare, pos)
	p.enter(stackCompare)
	for b.add(Left, n); comparisons[p.tok.kind] != 0; {
		b.add(Ops, p.comparisonOp())
		b.add(Right, p.binary(0))
	}
	p.stack -= stackCompare
	return p.finish(b)
}

var comparisons = [256]Op{
	tEq: Eq, tNotEq: NotEq, tLess: Lt, tLessEq: LtE, tGreater: Gt, tGreaterEq: GtE, tIs: Is, tIn: In, tNot: NotIn,
}

func (p *parser) comparisonOp() *Node {
	if p.tok.kind == tNotEq {
		if old := p.text() == "<>"; old != p.barry {
			p.expected("another way to write 'not equal'")
		} else if old {
			p.only313(p.tok.pos, "the operator <>")
		}
	}
	n := p.leaf(CmpOp, comparisons[p.tok.kind])
	if n.Op == NotIn {
		p.expect(tIn, "'in'")
	} else if n.Op == Is && p.accept(tNot) {
		n.Op = IsNot
	}
	n.End = p.prevEnd
	return n
}

var binaryOps = [256]struct {
	op         Op
	precedence uint8
}{
	tPipe: {BitOr, 1}, tCaret: {BitXor, 2}, tAmp: {BitAnd, 3}, tLShift: {LShift, 4}, tRShift: {RShift, 4},
	tPlus: {Add, 5}, tMinus: {Sub, 5},
	tStar: {Mult, 6}, tSlash: {Div, 6}, tDoubleSlash: {FloorDiv, 6}, tPercent: {Mod, 6}, tAt: {MatMult, 6},
}

// binary parses operators that bind tighter than above.
func (p *parser) binary(above uint8) *Node {
	pos := p.tok.pos
	n := p.factor()
	for {
		o := binaryOps[p.tok.kind]
		if o.precedence <= above {
			return n
		}
		p.next()
		n = p.pair(BinOp, pos, Left, n, Right, p.binary(o.precedence))
		n.Op = o.op
	}
}

func (p *parser) unary(op Op, operand func(*parser) *Node) *Node {
	pos := p.tok.pos
	p.next()
	p.enter(stackChain)
	n := p.wrap(UnaryOp, pos, operand(p))
	p.stack -= stackChain
	n.Op = op
	return n
}

func (p *parser) factor() *Node {
	pos := p.tok.pos
	var n *Node
	switch p.tok.kind {
	case tMinus:
		return p.unary(USub, (*parser).factor)
	case tPlus:
		return p.unary(UAdd, (*parser).factor)
	case tTilde:
		return p.unary(Invert, (*parser).factor)
	case tAwait:
		p.next()
		n = p.wrap(Await, pos, p.primary())
	default:
		n = p.primary()
	}
	if p.tok.kind == tDoubleStar {
		p.next()
		p.enter(stackPower)
		n = p.pair(BinOp, pos, Left, n, Right, p.factor())
		p.stack -= stackPower
		n.Op = Pow
	}
	return n
}

func (p *parser) primary() *Node {
	pos := p.tok.pos
	n := p.atom()
	for {
		switch p.tok.kind {
		case tDot:
			p.next()
			name := p.identifier()
			n = p.wrap(Attribute, pos, n)
			n.Text = name
		case tLParen:
			b := p.begin(Call, pos)
			b.add(Func, n)
			p.next()
			p.arguments(&b)
			n = p.finish(b)
		case tLBracket:
			p.next()
			n = p.pair(Subscript, pos, Value, n, Index, p.index())
		default:
			return n
		}
	}
}

// arguments parses those of a call or class, and the closing bracket.
func (p *parser) arguments(b *builder) {
	open, stack := p.tokens[p.at-1].pos, p.stack
	var head Node
	keywords, sawDoubleStar := builder{n: &head}, false
	for first := true; p.tok.kind != tRParen; first = false {
		pos := p.tok.pos
		plain := p.tok.kind != tStar && p.tok.kind != tDoubleStar && (p.tok.kind != tName || p.peek() != tAssign)
		if p.stack = stack + stackArgument; first && plain {
			p.stack = stack
		}
		p.enter(stackTrailer)
		switch {
		case plain:
			n := p.namedExpression()
			if p.atComprehension() {
				n = p.soleGenerator(open, n, first && b.n.Kind == Call)
			} else if p.tok.kind == tAssign {
				p.failAt(n.Pos, "expression cannot contain assignment; perhaps you meant \"==\"")
			} else if keywords.last != nil && (p.tok.kind == tComma || p.tok.kind == tRParen) {
				p.failAt(p.closerOfList(), "positional argument follows keyword argument")
			}
			b.add(Args, n)
		case p.accept(tStar):
			if sawDoubleStar {
				p.failAt(pos, "iterable argument unpacking follows keyword argument unpacking")
			}
			b.add(Args, p.wrap(Starred, pos, p.expression()))
		case p.accept(tDoubleStar):
			keywords.add(Keywords, p.wrap(Keyword, pos, p.expression()))
			sawDoubleStar = true
		default:
			name := p.identifier()
			p.next()
			if p.tok.kind == tComma || p.tok.kind == tRParen {
				p.failAt(pos, "expected a value for the argument %s", name)
			}
			keywords.add(Keywords, p.wrap(Keyword, pos, p.expression()))
			keywords.last.Text = name
		}
		if !p.accept(tComma) {
			break
		}
	}
	p.stack = stack
	p.closing(tRParen, "',' or ')'")
	if keywords.last != nil {
		b.add(Keywords, head.First)
		b.last = keywords.last
	}
}

// closerOfList moves to the bracket that closes the current list, where
// CPython reports a misplaced positional argument.
func (p *parser) closerOfList() int32 {
	for depth := 0; p.tok.kind > tError; p.next() {
		switch p.tok.kind {
		case tLParen, tLBracket, tLBrace:
			depth++
		case tRParen, tRBracket, tRBrace:
			if depth--; depth < 0 {
				return p.tok.pos
			}
		}
	}
	return p.tok.pos
}

// soleGenerator parses a generator expression that borrows the brackets of its call.
func (p *parser) soleGenerator(open int32, element *Node, allowed bool) *Node {
	b := p.comprehension(GeneratorExp, open, element)
	if !allowed || p.tok.kind == tComma {
		p.failAt(element.Pos, "generator expression must be parenthesized")
	}
	b.n.End = p.tok.end
	return b.n
}

// index parses what stands in the brackets of a subscript, and the closing one.
func (p *parser) index() *Node {
	pos := p.tok.pos
	p.enter(stackTrailer)
	n := p.slice()
	if p.tok.kind == tComma || n.Kind == Starred {
		b := p.begin(Tuple, pos)
		p.enter(stackArgument)
		for b.add(Elts, n); p.accept(tComma) && p.tok.kind != tRBracket; {
			b.add(Elts, p.slice())
		}
		p.stack -= stackArgument
		n = p.finish(b)
	}
	p.stack -= stackTrailer
	p.closing(tRBracket, "',' or ']'")
	return n
}

func (p *parser) slice() *Node {
	pos := p.tok.pos
	var lower *Node
	switch {
	case p.accept(tStar):
		p.enter(stackArgument)
		n := p.wrap(Starred, pos, p.expression())
		p.stack -= stackArgument
		return n
	case p.atWalrus():
		return p.namedExpression()
	case p.tok.kind != tColon:
		if lower = p.expression(); p.tok.kind != tColon {
			return lower
		}
	}
	b := p.begin(Slice, pos)
	if lower != nil {
		b.add(Lower, lower)
	}
	if p.next(); p.tok.kind.startsExpr() {
		b.add(Upper, p.expression())
	}
	if p.accept(tColon) && p.tok.kind.startsExpr() {
		p.enter(stackChain)
		b.add(Step, p.expression())
		p.stack -= stackChain
	}
	return p.finish(b)
}
