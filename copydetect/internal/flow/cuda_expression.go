package flow

import (
	"strings"

	"github.com/cacheon-go/cacheon/internal/text/cutoken"
)

// within runs read on the tokens [from, to) and returns where it stopped.
func (c *cuda) within(from, to int, read func() value) (v value, next int) {
	at, limit := c.at, c.limit
	c.at, c.limit = from, to
	v = read()
	next = c.at
	c.at, c.limit = at, limit
	return v, next
}

// list reads all the expressions in [from, to), whatever separates them.
func (c *cuda) list(from, to int) []value {
	var values []value
	for from < to {
		v, next := c.within(from, to, c.assignment)
		if v != 0 {
			values = append(values, v)
		}
		if from = max(next, from+1); from < to && c.is(from, ",") {
			from++
		}
	}
	return values
}

func (c *cuda) expressions(from, to int) value {
	values := c.list(from, to)
	if len(values) == 1 {
		return values[0]
	}
	return c.group(",", values...)
}

// peek returns the text of the token n places ahead, or "" past the limit.
func (c *cuda) peek(n int) string {
	if c.at+n >= c.limit {
		return ""
	}
	return c.tokens[c.at+n].Text
}

// bracketed steps over the group at c.at and returns the range inside it.
func (c *cuda) bracketed() (from, to int) {
	from, c.at = c.at+1, c.after(c.at)
	return from, c.at - 1
}

func (c *cuda) ahead(bracket string) bool { return c.at < c.limit && c.opens(c.at, bracket) }

func (c *cuda) assignment() value {
	if c.at >= c.limit || !c.enter(c.at) {
		c.at = c.limit
		return 0
	}
	defer func() { c.nesting-- }()
	start := c.at
	v := c.infix(1)
	end := c.at
	op, width := c.operator()
	switch op {
	case "?":
		c.at++
		a := c.assignment()
		if c.peek(0) == ":" {
			c.at++
		}
		return c.choose(v, a, c.assignment())
	case "=":
		c.at++
		return c.store(start, end, v, c.assignment())
	case "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>=":
		c.at += width
		return c.store(start, end, v, c.binary(op[:len(op)-1], v, c.assignment()))
	}
	return v
}

// store assigns v to the target in [from, to), whose value so far is old.
func (c *cuda) store(from, to int, old, v value) value {
	if to != from+1 || !c.isIdent(from) {
		c.keep(c.op("=", 2, old, v))
		return v
	}
	slot := c.slots[c.tokens[from].Text]
	if slot == 0 {
		c.declare(from, v)
	} else {
		c.set(slot, v)
	}
	if slot == 0 || c.escapes[slot] {
		c.keep(v)
	}
	return v
}

// operator returns the operator at c.at and its length in tokens: each ">" is one.
func (c *cuda) operator() (op string, width int) {
	op = c.peek(0)
	if next := c.peek(1); op == ">" && (next == ">" || next == ">=") {
		return op + next, 2
	}
	return op, 1
}

func precedence(op string) int {
	switch op {
	case "||":
		return 1
	case "&&":
		return 2
	case "|":
		return 3
	case "^":
		return 4
	case "&":
		return 5
	case "==", "!=":
		return 6
	case "<", ">", "<=", ">=":
		return 7
	case "<<", ">>":
		return 8
	case "+", "-":
		return 9
	case "*", "/", "%":
		return 10
	}
	return 0
}

func (c *cuda) infix(least int) value {
	v := c.prefix()
	for v != 0 {
		op, width := c.operator()
		level := precedence(op)
		if level < least {
			break
		}
		c.at += width
		v = c.binary(op, v, c.infix(level+1))
	}
	return v
}

func (c *cuda) prefix() value {
	if c.at >= c.limit || !c.enter(c.at) {
		c.at = c.limit
		return 0
	}
	defer func() { c.nesting-- }()
	switch op := c.peek(0); op {
	case "-", "+", "!", "~":
		c.at++
		return c.unary(op, c.prefix())
	case "*":
		c.at++
		return c.view("[]", c.prefix())
	case "&":
		c.at++
		first := value(len(c.nodes))
		v := c.prefix()
		if v != 0 && v >= first && c.nodes[v].name == "[]" {
			c.hinted(addressOnly, v)
		}
		return v
	case "::":
		c.at++
		return c.prefix()
	case "++", "--":
		c.at++
		start := c.at
		v := c.prefix()
		return c.store(start, c.at, v, c.binary(op[:1], v, c.constant()))
	}
	if c.ahead("(") && c.isCast() {
		c.bracketed()
		return c.prefix()
	}
	return c.postfix()
}

// isCast reports whether the brackets at c.at hold a type.
func (c *cuda) isCast() bool {
	from, to := c.at+1, c.after(c.at)-1
	if to+1 >= c.limit || !c.isIdent(from) || c.slots[c.tokens[from].Text] != 0 {
		return false
	}
	for i := from; i < to; i++ {
		if c.is(i, "<") && c.templateEnd(i, to) > 0 {
			i = c.templateEnd(i, to) - 1
		} else if !c.isIdent(i) && !c.is(i, "::") && !c.is(i, "*") && !c.is(i, "&") {
			return false
		}
	}
	if next := c.tokens[to+1]; next.Kind != cutoken.Punct || next.Text == "(" {
		return true
	}
	return c.is(to-1, "*") || c.is(to-1, "&") || c.words[c.tokens[to-1].Text] == conversion
}

// templateEnd returns the index past the ">" that closes the "<" at i, or 0 if
// it reads better as a comparison.
func (c *cuda) templateEnd(i, to int) int {
	const longest = 200
	level := 0
	for n := 0; i < to && n < longest; i, n = c.after(i), n+1 {
		switch c.tokens[i].Text {
		case "<":
			level++
		case ">":
			if level--; level == 0 {
				return i + 1
			}
		case ";", "&&", "||", "?", "{":
			return 0
		}
	}
	return 0
}

// name reads an identifier with its qualifiers and template arguments, and returns its last word.
func (c *cuda) name() string {
	word := ""
	for c.at < c.limit && c.isIdent(c.at) {
		word = c.peek(0)
		if c.at++; word == "template" {
			continue
		}
		if c.peek(0) == "<" {
			end := c.templateEnd(c.at, c.limit)
			if end == c.limit || end > 0 && c.tokens[end].Kind == cutoken.Punct && !c.is(end, ">") {
				c.at = end
			}
		}
		if c.peek(0) != "::" {
			break
		}
		c.at++
	}
	c.mention(word)
	return word
}

func (c *cuda) postfix() value {
	start := c.at
	v := c.primary()
	for v != 0 {
		switch op := c.peek(0); {
		case c.ahead("["):
			v = c.index(v, c.expressions(c.bracketed()))
		case c.ahead("("):
			v = c.callValue(v, c.list(c.bracketed()))
		case op == "." || op == "->":
			c.at++
			if name := c.name(); c.ahead("(") {
				v = c.method(v, name, c.list(c.bracketed()))
			} else {
				v = c.member(v, name)
			}
		case op == "++" || op == "--":
			c.store(start, c.at, v, c.binary(op[:1], v, c.constant()))
			c.at++
		default:
			return v
		}
	}
	return v
}

func (c *cuda) method(receiver value, name string, args []value) value {
	if c.isConstant(receiver) {
		return c.invoke(name, site{callee: name}, args)
	}
	return c.invoke(name, site{callee: name, receiver: true}, append([]value{receiver}, args...))
}

// primary returns 0, having read nothing, if no operand starts at c.at.
func (c *cuda) primary() value {
	switch t := c.tokens[c.at]; {
	case c.ahead("(") || c.ahead("{"):
		if from, to := c.bracketed(); c.find(from, to, ";") < to {
			c.block(from, to)
			return c.constant()
		} else {
			return c.expressions(from, to)
		}
	case c.ahead("["):
		return c.lambda()
	case t.Kind == cutoken.Punct:
		return 0
	case t.Kind != cutoken.Ident:
		c.at++
		v := c.number(plainNumber(t.Text))
		if strings.Contains(t.Text, ".") {
			return c.hinted(fraction, v)
		}
		return c.hinted(wholeNumber, v)
	case c.get(c.slots[t.Text]) != 0 && c.peek(1) != "::":
		c.at++
		return c.get(c.slots[t.Text])
	}
	switch name := c.name(); {
	case c.peek(0) == "<<<":
		return c.kernelLaunch()
	case c.ahead("(") || c.ahead("{"):
		roots := len(c.roots)
		args := c.list(c.bracketed())
		if c.words[name] == check {
			c.roots = c.roots[:roots]
		}
		return c.invoke(name, site{callee: name}, args)
	case isCoordinate(name):
		return c.leaf(name, light)
	case strings.Contains(name, "."): // a macro for threadIdx.x or the like
		coordinate, axis, _ := strings.Cut(name, ".")
		return c.member(c.leaf(coordinate, light), axis)
	case c.loose:
		return c.input()
	}
	return c.constant()
}

// plainNumber drops a number's suffix and a fraction of zero.
func plainNumber(text string) string {
	return strings.TrimSuffix(strings.TrimSuffix(strings.TrimRight(text, "fFuUlL"), ".0"), ".")
}

func isCoordinate(name string) bool {
	return name == "threadIdx" || name == "blockIdx" || name == "blockDim" || name == "gridDim"
}

func (c *cuda) kernelLaunch() value {
	from := c.at + 1
	for c.at < c.limit && !(c.peek(0) == ">" && c.peek(1) == ">" && c.peek(2) == ">") {
		c.at = c.after(c.at)
	}
	args := []value{c.expressions(from, c.at)}
	if c.at = min(c.at+3, c.limit); c.ahead("(") {
		args = append(args, c.list(c.bracketed())...)
	}
	return c.launch(args)
}
