package pyast

func isSingleTarget(n *Node) bool {
	return n.Kind == Name || n.Kind == Attribute || n.Kind == Subscript
}

// startsWithBracketedTarget recognises "(a).b", which CPython cannot annotate:
// its grammar takes "(a)" for the whole target and does not go back.
func startsWithBracketedTarget(n *Node, pos int32) bool {
	for n.Pos == pos && (n.Kind == Attribute || n.Kind == Subscript || n.Kind == Call) {
		if n = n.First; n.Pos != pos {
			return isSingleTarget(n)
		}
	}
	return false
}

// asTarget turns an expression into something to store to or delete.
func (p *parser) asTarget(n *Node, context Op) *Node {
	switch {
	case isSingleTarget(n):
	case n.Kind == Tuple, n.Kind == List, n.Kind == Starred && context == Store:
		for c := n.First; c != nil; c = c.Next {
			p.asTarget(c, context)
		}
	case context == Del:
		p.failAt(n.Pos, "cannot delete %s", describe(n))
	default:
		p.failAt(n.Pos, "cannot assign to %s", describe(n))
	}
	n.Op = context
	return n
}

func describe(n *Node) string {
	switch n.Kind {
	case Call:
		return "a function call"
	case Constant, JoinedStr:
		return "a literal"
	case Compare:
		return "a comparison"
	case Tuple:
		return "a tuple"
	case List:
		return "a list"
	case Starred:
		return "a starred expression"
	}
	return "an expression"
}

// starTarget parses one target, stopping short of "in".
func (p *parser) starTarget() *Node {
	if p.tok.kind == tStar {
		return p.starExpression()
	}
	return p.binary(0)
}

// loopTarget parses what stands between "for" and "in", and the "in".
func (p *parser) loopTarget() *Node {
	pos := p.tok.pos
	n := p.starTarget()
	if p.tok.kind == tComma {
		n = p.finish(p.elements(Tuple, pos, n, (*parser).starTarget))
	}
	p.asTarget(n, Store)
	p.expect(tIn, "'in'")
	return n
}
