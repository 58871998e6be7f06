package flow

// undone returns the operand that an operation leaves unchanged, as x + 0 leaves x. It returns
// 0 for any other operation.
func (g *graph) undone(op string, a, b value) value {
	left, right := g.nodes[a].class, g.nodes[b].class
	switch op {
	case "+", "|", "^":
		if left == zero {
			return b
		}
	case "*":
		if left == one || right == zero {
			return b
		} else if left == zero {
			return a
		}
	}
	switch op {
	case "+", "-", "|", "^", "<<", ">>":
		if right == zero {
			return a
		}
	case "*", "/", "//", "pow":
		if right == one {
			return a
		}
	}
	switch {
	case a == b && (op == "-" || op == "^"):
		return g.number("0")
	case a == b && (op == "&" || op == "|"):
		return a
	}
	if n := &g.nodes[a]; op == "-" && n.form == binaryForm && n.name == "+" { // x + y - y
		if x, y := g.operands[n.from], g.operands[n.from+1]; y == b {
			return x
		} else if x == b {
			return y
		}
	}
	return 0
}

// picksOne reports whether a call chooses between a value and itself.
func picksOne(name string, args []value) bool {
	switch name {
	case "where":
		return len(args) == 3 && args[1] == args[2]
	case "max", "min", "maximum", "minimum", "fmaxf", "fminf":
		return len(args) == 2 && args[0] == args[1]
	}
	return false
}

// namedNeutral returns the value of a variable that is always 0 or 1. Such a variable may be a
// tuning setting, so it counts as an ordinary constant until linking treats it as the literal.
func (g *graph) namedNeutral(literal string) value {
	number := g.number(literal)
	v := g.made(neutralForm, g.constant())
	g.nodes[v].detail = int32(g.nodes[number].class)
	return v
}

// isZero reports whether an operation on two constants gives 0, given which of them are 0.
func isZero(op string, left, right bool) bool {
	switch op {
	case "*", "&":
		return left || right
	case "/", "//", "%", "<<", ">>":
		return left
	case "+", "-", "|", "^":
		return left && right
	}
	return false
}
