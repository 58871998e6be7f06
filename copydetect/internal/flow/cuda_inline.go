package flow

import "strings"

// The reading of a function as it is written cannot change, and it does not see through a call
// to a lambda or the head of a loop that is a macro. A function with either is read a second
// time for its normal form.
type inliner struct {
	lambdas   map[value]int // the first token of each
	called    map[int]bool  // by that token
	wanted    bool
	second    bool
	allowance int // of tokens to read in place
	depth     int
}

// readAgain replaces the normal form of the last definition. The first one stays as a whole.
func (c *cuda) readAgain(tokens int, read func()) {
	c.second, c.allowance = true, growth*tokens
	clear(c.lambdas)
	read()
	c.liveSteps()
	d := &c.Definitions[len(c.Definitions)-1]
	first := *d
	first.Steps = nil
	c.Wholes = append(c.Wholes, first)
	d.Normal, d.Outlines = c.normalSteps(false)
	c.charge(8 * len(d.Normal))
	c.reset()
	c.forgetVariables()
}

// lambda reads a lambda's body as part of the function around it, unless it will be read where
// it is called.
func (c *cuda) lambda() (v value) {
	start := c.at
	if c.second && c.called[start] {
		c.discard(func() { v = c.lambdaBody(nil) })
	} else {
		v = c.lambdaBody(nil)
	}
	if v != 0 && c.is(c.at-1, "}") {
		if c.lambdas == nil {
			c.lambdas, c.called = map[value]int{}, map[int]bool{}
		}
		c.lambdas[v] = start
	}
	return v
}

// lambdaBody reads the lambda at c.at. Given arguments it returns the result, and otherwise a constant.
func (c *cuda) lambdaBody(args []value) value {
	v := c.expressions(c.bracketed())
	mark, result, next := len(c.shadowed), c.result, 0
	if c.ahead("(") {
		from, to := c.bracketed()
		c.parameters(from, to, func(string) value {
			if next++; next <= len(args) {
				return args[next-1]
			}
			return c.input()
		})
	}
	for c.at < c.limit && (c.isIdent(c.at) || c.peek(0) == "->") {
		c.at++
	}
	if c.ahead("{") {
		c.result = 0
		c.block(c.bracketed())
		if v = c.result; args == nil || v == 0 {
			v = c.constant()
		} else if last := len(c.roots) - 1; last >= 0 && c.roots[last] == v {
			c.roots = c.roots[:last]
		}
	}
	c.leave(mark)
	c.result = result
	return v
}

// callValue returns the result of calling f, which may be a lambda.
func (c *cuda) callValue(f value, args []value) value {
	start, ok := c.lambdas[f]
	if ok && !c.second {
		c.called[start], c.wanted = true, true
	} else if ok && c.allowance > 0 && c.depth < maxCallDepth {
		c.depth++
		v, end := c.within(start, len(c.tokens), func() value { return c.lambdaBody(append([]value{}, args...)) })
		c.depth, c.allowance = c.depth-1, c.allowance-(end-start)
		return v
	}
	return c.call("", append(args, f))
}

// isLoopMacro reports whether a statement starts as CUDA_KERNEL_LOOP(i, n) does, and is to be
// read as a loop.
func (c *cuda) isLoopMacro(i int) bool {
	is := strings.Contains(c.tokens[i].Text, "LOOP") && c.isIdent(i+2) && c.is(i+3, ",") && c.slots[c.tokens[i+2].Text] == 0
	c.wanted = c.wanted || is
	return is && c.second
}

// loopMacro reads such a statement as a loop over the threads of the grid, as nearly all are.
func (c *cuda) loopMacro(head, to int) (next int) {
	x := func(name string) value { return c.member(c.leaf(name, light), "x") }
	counter, mark := c.binary("+", c.binary("*", x("blockIdx"), x("blockDim")), x("threadIdx")), len(c.shadowed)
	bound := c.expressions(head+3, c.find(head+3, c.after(head)-1, ","))
	c.declare(head+1, counter)
	c.loop(c.binary("<", counter, bound), func() { next = c.body(c.after(head), to) })
	c.leave(mark)
	return next
}
