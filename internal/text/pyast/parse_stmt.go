package pyast

import "strings"

// statement adds one compound statement, or a line of simple ones, to parent.
func (p *parser) statement(parent *builder, f Field) {
	var n *Node
	switch p.tok.kind {
	case tDef, tClass, tAt:
		n = p.definition()
	case tIf:
		n = p.ifStatement()
	case tWhile:
		b := p.keyword(While)
		b.add(Test, p.namedExpression())
		p.suite(&b, Body)
		n = p.orElse(b)
	case tFor:
		n = p.forStatement(p.begin(For, p.tok.pos))
	case tWith:
		n = p.withStatement(p.begin(With, p.tok.pos))
	case tTry:
		n = p.tryStatement()
	case tAsync:
		switch p.peek() {
		case tFor:
			n = p.forStatement(p.keyword(AsyncFor))
		case tWith:
			n = p.withStatement(p.keyword(AsyncWith))
		default:
			n = p.definition()
		}
	default:
		if !p.atMatch() {
			p.simpleStatements(parent, f)
			return
		}
		n = p.matchStatement()
	}
	parent.add(f, n)
}

func (p *parser) suite(parent *builder, f Field) {
	p.expect(tColon, "':'")
	p.block(parent, f)
}

// block parses what follows the colon of a compound statement.
func (p *parser) block(parent *builder, f Field) {
	p.enter(stackBlock)
	if p.accept(tNewline) {
		p.expect(tIndent, "an indented block")
		for p.statement(parent, f); !p.accept(tDedent); {
			p.statement(parent, f)
		}
	} else {
		p.simpleStatements(parent, f)
	}
	p.stack -= stackBlock
}

func (p *parser) orElse(b builder) *Node {
	if p.accept(tElse) {
		p.suite(&b, OrElse)
	}
	return p.finish(b)
}

func (p *parser) ifStatement() *Node {
	b := p.keyword(If)
	b.add(Test, p.namedExpression())
	p.suite(&b, Body)
	if p.tok.kind != tElif {
		return p.orElse(b)
	}
	p.elifs++
	p.enter(stackChain)
	b.add(OrElse, p.ifStatement())
	p.stack -= stackChain
	return p.finish(b)
}

func (p *parser) forStatement(b builder) *Node {
	p.next()
	b.add(Target, p.loopTarget())
	b.add(Iter, p.starExpressions())
	p.expect(tColon, "':'")
	p.accept(tTypeComment)
	p.block(&b, Body)
	return p.orElse(b)
}

func (p *parser) withStatement(b builder) *Node {
	p.next()
	if !p.bracketedItems(&b) {
		for b.add(Items, p.withItem()); p.accept(tComma); {
			b.add(Items, p.withItem())
		}
	} else if p.peek() == tTypeComment && bindsName(b.n) {
		// Without "as" the brackets also read as a tuple, which may have a type comment.
		if b.n.Kind == AsyncWith {
			p.next()
			p.expected("a block")
		}
		p.only313(p.tokens[p.at+1].pos, "a type comment after a bracketed 'with'")
	}
	p.expect(tColon, "':'")
	p.accept(tTypeComment)
	p.block(&b, Body)
	return p.finish(b)
}

func bindsName(with *Node) bool {
	for item := range with.Children(Items) {
		if item.Child(Target) != nil {
			return true
		}
	}
	return false
}

// bracketedItems parses "(a as b, c)" before the colon of a with statement. If
// the bracket opens an ordinary expression it consumes nothing and returns false.
func (p *parser) bracketedItems(b *builder) bool {
	if p.tok.kind != tLParen {
		return false
	}
	at, stack, sawAs := p.at, p.stack, false
	failed := catch(func() {
		p.next()
		for b.add(Items, p.withItem()); p.accept(tComma) && p.tok.kind != tRParen; {
			b.add(Items, p.withItem())
		}
		p.closing(tRParen, "')'")
	})
	if failed == nil && p.tok.kind == tColon {
		return true
	}
	for _, t := range p.tokens[at:p.at] {
		sawAs = sawAs || t.kind == tAs
	}
	if sawAs && failed != nil {
		panic(failed)
	} else if sawAs {
		p.expected("':'")
	}
	p.at, p.tok, p.stack = at, p.tokens[at], stack
	b.n.First, b.last = nil, nil
	return false
}

func (p *parser) withItem() *Node {
	b := p.begin(WithItem, p.tok.pos)
	b.add(Value, p.expression())
	if p.accept(tAs) {
		b.add(Target, p.asTarget(p.starTarget(), Store))
	}
	return p.finish(b)
}

func (p *parser) tryStatement() *Node {
	b := p.keyword(Try)
	p.suite(&b, Body)
	if p.tok.kind != tExcept && p.tok.kind != tFinally {
		p.expected("an 'except' or 'finally' block")
	}
	if p.tok.kind == tExcept && p.peek() == tStar {
		b.n.Kind = TryStar
	}
	for p.tok.kind == tExcept {
		h := p.keyword(ExceptHandler)
		star := p.accept(tStar)
		if star != (b.n.Kind == TryStar) {
			p.failAt(h.n.Pos, "cannot have both 'except' and 'except*' on the same 'try'")
		}
		if star || p.tok.kind != tColon {
			h.add(Test, p.expression())
			if p.tok.kind == tComma {
				p.failAt(h.last.Pos, "multiple exception types must be parenthesized")
			}
			if p.accept(tAs) {
				h.n.Text = p.identifier()
			}
		}
		p.suite(&h, Body)
		b.add(Handlers, p.finish(h))
	}
	if p.accept(tElse) {
		p.suite(&b, OrElse)
	}
	if p.accept(tFinally) {
		p.suite(&b, FinalBody)
	}
	return p.finish(b)
}

func (p *parser) simpleStatements(parent *builder, f Field) {
	for parent.add(f, p.simpleStatement()); p.accept(tSemi) && p.tok.kind != tNewline; {
		parent.add(f, p.simpleStatement())
	}
	if p.tok.kind != tNewline {
		if last := parent.last; last.Kind == Expr && p.tok.kind.startsExpr() && (last.First.IsName("print") || last.First.IsName("exec")) {
			p.failAt(last.Pos, "missing parentheses in call to '%s': this is Python 2", last.First.Text)
		}
		p.expected("the end of the statement")
	}
	p.next()
}

func (p *parser) simpleStatement() *Node {
	var b builder
	switch p.tok.kind {
	case tPass:
		b = p.keyword(Pass)
	case tBreak:
		b = p.keyword(Break)
	case tContinue:
		b = p.keyword(Continue)
	case tReturn:
		if b = p.keyword(Return); p.tok.kind.startsExpr() {
			b.add(Value, p.starExpressions())
		}
	case tRaise:
		if b = p.keyword(Raise); p.tok.kind.startsExpr() {
			if b.add(Value, p.expression()); p.accept(tFrom) {
				b.add(Cause, p.expression())
			}
		}
	case tAssert:
		b = p.keyword(Assert)
		if b.add(Test, p.expression()); p.accept(tComma) {
			b.add(Value, p.expression())
		}
	case tDel:
		b = p.keyword(Delete)
		for more := true; more; more = p.accept(tComma) && p.tok.kind.startsExpr() {
			b.add(Target, p.asTarget(p.starExpression(), Del))
		}
	case tGlobal:
		b = p.declaration(Global)
	case tNonlocal:
		b = p.declaration(Nonlocal)
	case tImport:
		b = p.keyword(Import)
		for more := true; more; more = p.accept(tComma) {
			pos := p.tok.pos
			b.add(Items, p.alias(pos, p.dottedName()))
		}
		p.imports = append(p.imports, b.n)
	case tFrom:
		b = p.importFrom()
		p.imports = append(p.imports, b.n)
	default:
		if p.tok.kind != tName || p.peek() != tName || p.text() != "type" {
			return p.expressionStatement()
		}
		b = p.keyword(TypeAlias)
		b.add(Target, p.asTarget(p.named(Name), Store))
		p.typeParams(&b)
		p.expect(tAssign, "'='")
		b.add(Value, p.expression())
	}
	return p.finish(b)
}

func (p *parser) declaration(kind Kind) builder {
	b := p.keyword(kind)
	for more := true; more; more = p.accept(tComma) {
		b.add(Items, p.named(Ident))
	}
	return b
}

func (p *parser) dottedName() string {
	name := p.identifier()
	if p.tok.kind != tDot {
		return name
	}
	buf := append(p.stringBuf[:0], name...)
	for p.accept(tDot) {
		buf = append(append(buf, '.'), p.identifier()...)
	}
	p.stringBuf = buf
	return string(buf)
}

func (p *parser) alias(pos int32, name string) *Node {
	b := p.begin(Alias, pos)
	b.n.Text = name
	if p.accept(tAs) {
		b.add(Target, p.named(Ident))
	}
	return p.finish(b)
}

func (p *parser) importFrom() builder {
	b, dots := p.keyword(ImportFrom), 0
	for ; p.tok.kind == tDot || p.tok.kind == tEllipsis; p.next() {
		dots += len(p.text())
	}
	b.n.Text = strings.Repeat(".", dots)
	if dots == 0 || p.tok.kind != tImport {
		b.n.Text += p.dottedName()
	}
	p.expect(tImport, "'import'")
	if p.tok.kind == tStar {
		b.add(Items, p.leaf(Alias, 0))
		b.last.Text = "*"
		return b
	}
	bracketed := p.accept(tLParen)
	for more := true; more; more = p.accept(tComma) && !(bracketed && p.tok.kind == tRParen) {
		pos := p.tok.pos
		b.add(Items, p.alias(pos, p.identifier()))
		p.barry = p.barry || b.n.Text == "__future__" && b.last.Text == "barry_as_FLUFL"
	}
	if bracketed {
		p.expect(tRParen, "')'")
	}
	return b
}

// expressionStatement parses an expression, or any kind of assignment.
func (p *parser) expressionStatement() *Node {
	pos := p.tok.pos
	if !p.tok.kind.startsExpr() && p.tok.kind != tYield {
		p.expected("a statement")
	}
	first := p.assignedValue()
	var b builder
	switch p.tok.kind {
	case tAssign:
		b = p.begin(Assign, pos)
		for p.tok.kind == tAssign {
			b.add(Target, p.asTarget(first, Store))
			p.next()
			first = p.assignedValue()
		}
		b.add(Value, first)
		p.accept(tTypeComment)
	case tAugAssign:
		b = p.begin(AugAssign, pos)
		if !isSingleTarget(first) {
			p.failAt(first.Pos, "%s is an illegal target for augmented assignment", describe(first))
		}
		b.n.Op = augmentedOp(p.text())
		b.add(Target, p.asTarget(first, Store))
		p.next()
		b.add(Value, p.assignedValue())
	case tColon:
		b = p.begin(AnnAssign, pos)
		p.next()
		annotation := p.expression()
		if !isSingleTarget(first) || startsWithBracketedTarget(first, pos) {
			p.failAt(first.Pos, "illegal target for annotation")
		}
		b.n.Flag = first.Kind == Name && first.Pos == pos
		b.add(Target, p.asTarget(first, Store))
		if b.add(Annotation, annotation); p.accept(tAssign) {
			b.add(Value, p.assignedValue())
		}
	default:
		return p.wrap(Expr, pos, first)
	}
	return p.finish(b)
}

func augmentedOp(text string) Op {
	switch text {
	case "**=":
		return Pow
	case "//=":
		return FloorDiv
	}
	return [...]Op{Add, Sub, Mult, MatMult, Div, Mod, LShift, RShift, BitOr, BitXor, BitAnd}[strings.IndexByte("+-*@/%<>|^&", text[0])]
}
