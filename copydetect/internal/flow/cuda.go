package flow

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/cacheon-go/cacheon/internal/text/cutoken"
)

// A SyntaxError says why CUDA source cannot be read.
type SyntaxError struct {
	Line    int
	Message string
}

// maxNesting bounds recursion. Compilers give up long before.
const maxNesting = 2000

// CUDA returns the functions and macros of a C++ file. It reads no headers, so it guesses
// where the grammar depends on them. A disguised copy with the same structure leads to the
// same guesses. Only unpaired brackets and excessive nesting are errors.
func CUDA(src []byte) (f File, err *SyntaxError) {
	defer bounded(&f)
	var even preprocessor
	f, err = readWhole(src, &even)
	if even.dropped == 0 {
		return f, err
	}
	// An #if holds half of a pair of brackets. It may be compiled or not, so both readings count.
	other, otherErr := readWhole(src, &preprocessor{keepUneven: true})
	switch {
	case otherErr != nil && err == nil && even.dropped < len(even.tokens)/4:
		return f, nil
	case otherErr != nil || err != nil:
		return other, otherErr
	}
	known := map[[2]int]bool{}
	for _, d := range other.Definitions {
		known[[2]int{d.First, d.Last}] = true
	}
	for _, d := range f.Definitions {
		if !known[[2]int{d.First, d.Last}] {
			other.Definitions = append(other.Definitions, d)
		}
	}
	return other, nil
}

func readWhole(src []byte, p *preprocessor) (File, *SyntaxError) {
	p.run(tokenize(src))
	c, unpaired := newCUDA(p)
	c.scope(0, len(c.tokens))
	f := c.end()
	return f, cmp.Or(unpaired, c.tooDeep)
}

// fragment reads source that may be cut off anywhere, such as the lines that a
// patch adds. Statements outside any function make one more definition.
func fragment(src []byte) File {
	p := preprocessor{keepUneven: true}
	p.run(tokenize(src))
	c, _ := newCUDA(&p)
	c.scope(0, len(c.tokens))
	if n := len(c.tokens); n > 0 {
		c.loose, c.user = true, ""
		c.block(0, n)
		c.define("(added lines)", int(c.tokens[0].Line), int(c.tokens[n-1].Line))
		c.loose = false
	}
	return c.end()
}

type cuda struct {
	file
	inliner
	tokens []cutoken.Token   // with directives removed and Match filled in anew
	bodies [][]cutoken.Token // of the macros, each after its name

	// at and limit delimit what the expression parser has still to read.
	at, limit int
	nesting   int
	tooDeep   *SyntaxError

	slots    map[string]int
	shadowed []shadow
	escapes  []bool // by slot: the variable is a reference
	// loose is set outside a function, where unknown names are inputs and every value may be used.
	loose bool
	// functions maps the first token of each to its last, so that a loose reading can skip them.
	functions map[int]int
}

// A shadow records the variable that a name meant before a declaration hid it. Slot 0 means
// that it had none.
type shadow struct {
	name string
	slot int
}

func newCUDA(p *preprocessor) (c *cuda, unpaired *SyntaxError) {
	c = &cuda{tokens: p.tokens, bodies: p.bodies, slots: map[string]int{}, functions: map[int]int{}, escapes: []bool{false}}
	c.words, c.macros = cudaWords(), p.macros
	unpaired = pairBrackets(c.tokens)
	// An unpaired bracket may have its partner in a macro such as NAMESPACE_BEGIN.
	if unpaired != nil && slices.ContainsFunc(p.bodies, func(m []cutoken.Token) bool { return pairBrackets(m) != nil }) {
		unpaired = nil
	}
	return c, unpaired
}

// end reads the macros, each as a function, and finishes the file.
func (c *cuda) end() File {
	for _, m := range c.macros {
		c.charge(128 + 32*len(m.body) + 64*len(m.params))
	}
	lines := 0
	if n := len(c.tokens); n > 0 {
		lines = int(c.tokens[n-1].Line)
	}
	for _, m := range c.bodies {
		c.tokens, lines = m, max(lines, int(m[len(m)-1].Line))
		pairBrackets(m)
		body := 1
		c.user, c.line = m[0].Text, m[0].Line
		if c.is(1, "(") && m[1].Match > 0 {
			body = int(m[1].Match) + 1
			c.parameters(2, body-1, c.parameter)
		}
		if body > 1 && c.isExpression(body, len(m)) {
			c.leaveWith(c.simple(body, len(m)))
		} else {
			c.block(body, len(m))
		}
		c.endFunction(m[0].Text, 0, len(m)-1)
	}
	return c.close(lines)
}

// isExpression reports whether the tokens [from, to) are an expression and not a statement. A
// macro with such a body has a value.
func (c *cuda) isExpression(from, to int) bool {
	return from < to && !isControl(c.tokens[from].Text) && !isAssembly(c.tokens[from].Text) && c.find(from, to, "{") == to && c.find(from, to, ";") == to
}

func isAssembly(word string) bool { return word == "asm" || word == "__asm__" || word == "__asm" }

func (c *cuda) is(i int, text string) bool {
	return i >= 0 && i < len(c.tokens) && c.tokens[i].Text == text
}

func (c *cuda) isIdent(i int) bool {
	return i >= 0 && i < len(c.tokens) && c.tokens[i].Kind == cutoken.Ident
}

// after returns the index past token i, or past the bracketed group that it opens.
func (c *cuda) after(i int) int { return max(i, int(c.tokens[i].Match)) + 1 }

// opens reports whether token i is the given opening bracket, and is closed.
func (c *cuda) opens(i int, bracket string) bool { return c.is(i, bracket) && c.tokens[i].Match > 0 }

// find returns the first token in [from, to) outside brackets that is text, or to.
func (c *cuda) find(from, to int, text string) int {
	for i := from; i < to; i = c.after(i) {
		if c.tokens[i].Text == text {
			return i
		}
	}
	return to
}

// enter guards a recursive call; the caller then decrements c.nesting.
func (c *cuda) enter(i int) bool {
	if c.nesting >= maxNesting {
		c.tooDeep = &SyntaxError{int(c.tokens[min(i, len(c.tokens)-1)].Line), fmt.Sprintf("code nests more than %d deep", maxNesting)}
		return false
	}
	c.nesting++
	return true
}

// scope finds the functions in a file, namespace or class.
func (c *cuda) scope(from, to int) {
	if from >= to || !c.enter(from) {
		return
	}
	start := from
	for i := from; i < to; i = c.after(i) {
		switch {
		case c.is(i, ";") || c.is(i, "}"):
			start = i + 1
		case c.opens(i, "{"):
			end := c.after(i)
			if c.is(end, ",") || c.opens(end, "{") && c.isIdent(i-1) {
				continue // a member's initialiser
			}
			if params := c.parameterList(start, i); params >= 0 {
				c.function(start, params, i)
			} else {
				c.scope(i+1, end-1)
			}
			start = end
		}
	}
	c.nesting--
}

// isAttribute reports whether the brackets after word belong to an attribute, and not to a
// call or a parameter list.
func isAttribute(word string) bool {
	switch word {
	case "__launch_bounds__", "__cluster_dims__", "__maxnreg__", "__attribute__", "__align__", "alignas", "__declspec",
		"decltype", "sizeof", "noexcept", "requires":
		return true
	}
	return false
}

func isControl(word string) bool {
	switch word {
	case "if", "else", "for", "while", "do", "switch", "return":
		return true
	}
	return false
}

// parameterList returns the "(" of the function that [from, to) declares, or -1.
func (c *cuda) parameterList(from, to int) int {
	params := -1
	for i := from; i < to; i = c.after(i) {
		switch text := c.tokens[i].Text; {
		case isControl(text):
			return -1
		case text == "namespace" || text == "struct" || text == "class":
			params = -1
		case text == ":" && params >= 0:
			return params
		case text == "<" && !c.is(i-1, "operator"):
			i = max(i, c.templateEnd(i, to)-1)
		case c.opens(i, "(") && i > from && !isAttribute(c.tokens[i-1].Text):
			params = i
		}
	}
	return params
}

func (c *cuda) function(start, params, open int) {
	end, name := int(c.tokens[open].Match), params-1
	for name > start && !c.isIdent(name) {
		name--
	}
	c.user, c.line = c.tokens[name].Text, c.tokens[start].Line
	if calledUnnamed(c.user) {
		c.Uses = append(c.Uses, Use{Name: c.user})
	}
	read := func() {
		c.parameters(params+1, int(c.tokens[params].Match), c.parameter)
		c.block(open+1, end)
	}
	read()
	if c.find(start, params, "__global__") < params {
		c.role = Kernel
	}
	c.functions[start] = end
	defined := len(c.Definitions)
	if c.endFunction(c.tokens[name].Text, start, end); c.wanted && len(c.Definitions) > defined {
		c.readAgain(end-open, read)
	}
	c.inliner = inliner{}
}

func (c *cuda) endFunction(name string, first, last int) {
	c.define(name, int(c.tokens[first].Line), int(c.tokens[last].Line))
	c.forgetVariables()
}

func (c *cuda) forgetVariables() {
	c.leave(0)
	c.escapes = c.escapes[:1]
}

// parameters declares the last name in each comma-separated part of [from, to).
func (c *cuda) parameters(from, to int, input func(name string) value) {
	for from < to {
		end := c.find(from, to, ",")
		last := c.find(from, c.find(from, end, "="), "[") - 1
		if last >= from && c.isIdent(last) {
			c.declare(last, input(c.tokens[last].Text))
		}
		from = end + 1
	}
}

// declare gives the name at token i a new variable.
func (c *cuda) declare(i int, v value) {
	name := c.tokens[i].Text
	c.shadowed = append(c.shadowed, shadow{name, c.slots[name]})
	c.slots[name] = len(c.escapes)
	c.set(len(c.escapes), v)
	c.escapes = append(c.escapes, c.is(i-1, "&"))
}

// leave ends the scope of the names declared since len(c.shadowed) was mark.
func (c *cuda) leave(mark int) {
	for _, s := range slices.Backward(c.shadowed[mark:]) {
		c.slots[s.name] = s.slot
	}
	c.shadowed = c.shadowed[:mark]
}
