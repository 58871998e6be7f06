package flow

import (
	"strings"

	"github.com/cacheon-go/cacheon/internal/text/cutoken"
)

func (c *cuda) block(from, to int) {
	mark := len(c.shadowed)
	for from < to {
		from = c.statement(from, to)
	}
	c.leave(mark)
}

// statement reads the statement at i, which ends by to, and returns the index past it.
func (c *cuda) statement(i, to int) (next int) {
	if i >= to || !c.enter(i) {
		return to
	}
	defer func() { c.nesting-- }()
	if end, ok := c.functions[i]; ok && c.loose {
		return end + 1
	}
	c.line = c.tokens[i].Line
	head := i + 1
	if c.is(head, "constexpr") {
		head++
	}
	headed := head < to && c.opens(head, "(")
	switch word := c.tokens[i].Text; {
	case c.opens(i, "{"):
		c.block(i+1, c.after(i)-1)
		return c.after(i)
	case word == "if" && headed:
		return c.ifStatement(head, to)
	case word == "for" && headed:
		return c.forStatement(head, to)
	case headed && head == i+1 && c.isLoopMacro(i):
		return c.loopMacro(head, to)
	case word == "while" && headed && c.truth(head) == never:
		c.discard(func() { next = c.body(c.after(head), to) })
		return next
	case (word == "while" || word == "switch") && headed:
		c.loop(c.simple(head+1, c.after(head)-1), func() { next = c.body(c.after(head), to) })
		return next
	case word == "do" || word == "else" || word == "try" || word == ";" || word == ":" || word == "}":
		return i + 1
	case word == "case" || word == "default":
		for i < to && !c.is(i, ":") && !c.is(i, ";") {
			i = c.after(i)
		}
		return i
	case word == "return" || word == "break" || word == "continue":
		end := c.find(i, to, ";")
		c.leaveWith(c.expressions(i+1, end))
		return end
	case word == "using" || word == "namespace" || word == "typedef" || word == "goto" || word == "throw":
		return c.find(i, to, ";")
	case isAssembly(word):
		end := c.find(i, to, ";")
		if open := c.find(i, end, "("); c.opens(open, "(") && open < end {
			c.assembly(open+1, c.after(open)-1)
		}
		return end
	}
	end := c.statementEnd(i, to)
	c.simple(i, end)
	return end
}

// body reads the statement that an if or a loop governs, with its semicolon.
func (c *cuda) body(i, to int) int {
	next := c.statement(i, to)
	if next < to && c.is(next, ";") {
		next++
	}
	return next
}

// statementEnd finds the semicolon, or the block or keyword that follows a macro.
func (c *cuda) statementEnd(from, to int) int {
	for i := c.after(from); i < to; i = c.after(i) {
		if c.is(i, ";") || c.isIdent(i) && isControl(c.tokens[i].Text) {
			return i
		}
		if c.is(i, "{") && c.isIdent(from) && (c.is(from, "struct") || c.is(i-1, ")") && !c.is(int(c.tokens[i-1].Match)-1, "]")) {
			return i
		}
	}
	return to
}

func (c *cuda) ifStatement(head, to int) (next int) {
	body, mark := c.after(head), len(c.shadowed)
	then := func() { next = c.body(body, to) }
	otherwise := func() {
		if next < to && c.is(next, "else") {
			next = c.body(next+1, to)
		}
	}
	switch c.truth(head) {
	case never:
		c.discard(then)
		otherwise()
	case always:
		then()
		c.discard(otherwise)
	default:
		c.branch(c.simple(head+1, body-1), then, otherwise)
	}
	c.leave(mark)
	return next
}

// truth decides the test in the brackets at head, if it has only literals.
func (c *cuda) truth(head int) truth {
	switch test := c.tokens[head+1 : c.after(head)-1]; {
	case len(test) == 1 && (test[0].Text == "0" || test[0].Text == "false"):
		return never
	case len(test) == 1 && (test[0].Text == "1" || test[0].Text == "true"):
		return always
	case len(test) == 3 && test[0].Kind == cutoken.Number && test[2].Kind == cutoken.Number:
		return compareLiterals(test[0].Text, test[1].Text, test[2].Text)
	}
	return varies
}

// discard reads code that never runs.
func (c *cuda) discard(read func()) {
	roots := len(c.roots)
	c.try(read)
	c.roots = c.roots[:roots]
}

// forStatement gives each counter one value that holds its start, step and bound.
func (c *cuda) forStatement(head, to int) (next int) {
	end, mark := c.after(head)-1, len(c.shadowed)
	first := c.find(head+1, end, ";")
	second := c.find(min(first+1, end), end, ";")
	c.simple(head+1, first)
	test := c.expressions(first+1, second)
	for slot, v := range c.nest(func() { c.expressions(second+1, end) }) {
		counter := c.op("range", 2, v, test)
		// A loop that counts down to 0 is read as if it counted up.
		down := c.is(second-1, "0") && min(c.find(second, end, "--"), c.find(second, end, "-=")) < end
		if c.isZero(c.get(slot)) || down && c.is(second-2, ">=") {
			c.hinted(startsAtZero, counter)
		} else if c.nodes[c.get(slot)].hint == setToOne || down && c.is(second-2, ">") {
			c.hinted(startsAtOne, counter)
		}
		c.set(slot, counter)
	}
	c.loop(test, func() { next = c.body(end+1, to) })
	c.leave(mark)
	return next
}

// simple reads a declaration or an expression that fills [from, to).
func (c *cuda) simple(from, to int) value {
	name := c.declaredName(from, to)
	if name < 0 {
		v := c.expressions(from, to)
		if last := to - 1; c.loose || last > from && c.is(last, ")") && c.isIdent(from) && c.is(from+1, "(") && c.is(to, ";") && !c.isConstant(v) {
			c.keep(v)
		}
		return v
	}
	var v value
	for name < to {
		v, name = c.declarator(name, to)
		if c.loose {
			c.keep(v)
		}
		for name < to && !c.isIdent(name) {
			name = c.after(name)
		}
	}
	return v
}

// declaredName returns the first name that [from, to) declares, or -1 for an expression.
func (c *cuda) declaredName(from, to int) int {
	if from >= to || !c.isIdent(from) || c.slots[c.tokens[from].Text] != 0 {
		return -1
	}
	words, name := 0, -1
	for i := from; i < to; i = c.after(i) {
		switch text := c.tokens[i].Text; {
		case isAttribute(text) && i+1 < to:
			i++
		case c.isIdent(i):
			if name = -1; !c.is(i-1, "::") || i == from {
				if words++; words > 1 {
					name = i
				}
			}
		case text == "<" && c.templateEnd(i, to) > 0:
			i, name = c.templateEnd(i, to)-1, -1
		case text == "*" || text == "&" || text == "&&" || text == "::":
			name = -1
		case c.opens(i, "[") && (c.is(i-1, "auto") || c.is(i-1, "&")):
			return i
		case strings.Contains("=[({,:", text):
			return name
		default:
			return -1
		}
	}
	return name
}

// declarator reads one name with its initialiser, and returns the index past them.
func (c *cuda) declarator(name, to int) (v value, next int) {
	i := c.after(name)
	for i < to && c.opens(i, "[") {
		i = c.after(i)
	}
	switch {
	case i < to && (c.is(i, "=") || c.is(i, ":")):
		v, i = c.within(i+1, to, c.assignment)
	case i < to && (c.opens(i, "(") || c.opens(i, "{")):
		v, i = c.expressions(i+1, c.after(i)-1), c.after(i)
	case i > name+1:
		v = c.leaf("array", light)
	default:
		v = c.leaf("unset", light)
	}
	if c.isIdent(name) {
		c.declare(name, v)
	}
	for part := name + 1; part < c.after(name); part++ {
		if c.isIdent(part) {
			c.declare(part, c.item(v, (part-name-1)/2))
		}
	}
	return v, i
}

// assembly reads inline PTX: its opcodes name the operation, and "=" marks what it writes.
func (c *cuda) assembly(from, to int) {
	var text strings.Builder
	i := from
	for ; i < to && c.tokens[i].Kind == cutoken.String; i++ {
		text.WriteString(strings.Trim(c.tokens[i].Text, `"`))
	}
	name := "asm"
	for _, word := range strings.Fields(strings.NewReplacer(`\n`, " ", `\t`, " ", ";", " ", "{", " ").Replace(text.String())) {
		if strings.Index(word, ".") > 0 {
			name += " " + word
		}
	}
	var inputs []value
	var outputs []int
	for ; i < to; i = c.after(i) {
		if !c.opens(i, "(") {
			continue
		}
		constraint := c.tokens[i-1].Text
		if !strings.Contains(constraint, "=") {
			inputs = append(inputs, c.expressions(i+1, c.after(i)-1))
		}
		if strings.ContainsAny(constraint, "=+") && c.after(i) == i+3 {
			outputs = append(outputs, c.slots[c.tokens[i+1].Text])
		}
	}
	v := c.op(name, len(inputs), inputs...)
	c.keep(v)
	for _, slot := range outputs {
		if slot != 0 {
			c.set(slot, v)
		}
	}
}
