package flow

import (
	"slices"

	"github.com/cacheon-go/cacheon/internal/text/cutoken"
)

// A macro is one #define.
type macro struct {
	name   string
	params map[string]int // nil unless it takes arguments
	body   []cutoken.Token
}

const (
	variadic      = "__VA_ARGS__"
	maxMacroDepth = 64
)

// newMacro builds a macro from the tokens after its name. Tokens do not record spacing, so any
// brackets that could be a parameter list are read as one.
func newMacro(name string, rest []cutoken.Token) macro {
	params := map[string]int{}
	for i := 1; i < len(rest) && rest[0].Text == "("; i++ {
		switch t := rest[i]; {
		case t.Text == ")":
			return macro{name, params, slices.Clone(rest[i+1:])}
		case t.Text == "...":
			params[variadic] = len(params)
		case t.Kind == cutoken.Ident:
			params[t.Text] = len(params)
		case t.Text != ",":
			i = len(rest)
		}
	}
	return macro{name: name, body: slices.Clone(rest)}
}

// matters reports whether expanding m can change a step. A macro for a number cannot, since
// all constants are alike, unless the number is 0 or 1.
func (m *macro) matters() bool {
	if m.params != nil || len(m.body) != 1 || m.body[0].Kind != cutoken.Number {
		return true
	}
	n := plainNumber(m.body[0].Text)
	return n == "0" || n == "1"
}

// ExpandMacros reads CUDA files again from their texts, with the macros of them
// all expanded, and adds the outermost functions of those that change to their Wholes.
func ExpandMacros(files []*File, texts [][]byte, budget *Budget) {
	shared := macrosOf(files...)
	if len(shared) == 0 {
		return
	}
	expanded, changed := make([]*File, len(files)), make([]bool, len(files))
	budget.Each(len(files), func(i int) int { return len(texts[i]) + slack }, func(i int) *File {
		expanded[i], changed[i] = expandFile(files[i], texts[i], shared)
		return expanded[i]
	})
	if budget.Spent() || !slices.Contains(changed, true) {
		return
	}
	link(expanded, true, budget)
	for i, f := range files {
		f.Wholes = append(f.Wholes, expanded[i].Wholes...)
	}
}

// expandFile returns a file with the routines of f as its macros leave them.
func expandFile(f *File, text []byte, shared map[string]*macro) (out *File, changed bool) {
	out = new(File)
	defer bounded(out)
	p := preprocessor{keepUneven: true}
	p.run(tokenize(text))
	e := expander{own: macrosOf(f), shared: shared, active: map[*macro]bool{}, allowance: growth*len(p.tokens) + slack}
	if p.tokens, p.bodies = e.expand(make([]cutoken.Token, 0, len(p.tokens)), p.tokens), nil; !e.changed {
		out.routines = withoutDefinitions(f.routines)
		return out, false
	}
	c, _ := newCUDA(&p)
	c.scope(0, len(c.tokens))
	out.routines, out.weight = withoutDefinitions(c.routines), c.weight
	return out, true
}

// withoutDefinitions returns routines that no longer point to their file's definitions, so
// that linking them does not change those.
func withoutDefinitions(routines []routine) []routine {
	routines = slices.Clone(routines)
	for i := range routines {
		routines[i].definition = pooled
	}
	return routines
}

// macrosOf returns the first macro of each name.
func macrosOf(files ...*File) map[string]*macro {
	table := map[string]*macro{}
	for _, f := range files {
		for i := range f.macros {
			if m := &f.macros[i]; table[m.name] == nil && m.matters() {
				table[m.name] = m
			}
		}
	}
	return table
}

// An expander stops expanding when it has handled its allowance of tokens.
type expander struct {
	own, shared map[string]*macro
	active      map[*macro]bool
	allowance   int
	depth       int
	changed     bool
}

// expand appends tokens to out with their macros replaced.
func (e *expander) expand(out, tokens []cutoken.Token) []cutoken.Token {
	e.depth++
	defer func() { e.depth-- }()
	for i := 0; i < len(tokens); i++ {
		var args [][]cutoken.Token
		m, length := e.lookUp(tokens[i]), 0
		if m != nil && m.params != nil {
			args, length = e.arguments(m, tokens[i+1:])
		}
		if m == nil || m.params != nil && length == 0 {
			require(len(out) < maxTokens)
			out = append(out, tokens[i])
			continue
		}
		body := e.substitute(m, args, tokens[i].Line)
		e.active[m], e.changed = true, true
		out = e.expand(out, body)
		e.active[m], i = false, i+length
	}
	return out
}

func (e *expander) lookUp(t cutoken.Token) *macro {
	if t.Kind != cutoken.Ident || e.allowance <= 0 || e.depth > maxMacroDepth {
		return nil
	}
	m := e.own[t.Text]
	if m == nil {
		m = e.shared[t.Text]
	}
	if m == nil || e.active[m] {
		return nil
	}
	return m
}

// arguments splits the bracketed list that starts tokens, and returns its length, or 0 if there is none.
func (e *expander) arguments(m *macro, tokens []cutoken.Token) (args [][]cutoken.Token, length int) {
	if len(tokens) == 0 || tokens[0].Text != "(" {
		return nil, 0
	}
	last, gathers := m.params[variadic]
	start, open := 1, 0
	for i, t := range tokens {
		switch e.allowance--; {
		case t.Text == "(":
			open++
		case t.Text == ")":
			if open--; open == 0 {
				return append(args, tokens[start:i]), i + 1
			}
		case t.Text == "," && open == 1 && !(gathers && len(args) >= last):
			args, start = append(args, tokens[start:i]), i+1
		}
	}
	return nil, 0
}

// substitute returns m's body with the arguments in it, placed at a line.
func (e *expander) substitute(m *macro, args [][]cutoken.Token, line int32) (body []cutoken.Token) {
	for i, t := range m.body {
		require(len(body) < maxTokens)
		mark, pasted := len(body), i > 0 && m.body[i-1].Text == "##"
		switch at, isParam := m.params[t.Text]; {
		case e.allowance <= 0:
			return body
		case t.Text == "##" || t.Text == "#":
		case !isParam:
			body = append(body, t)
		case at >= len(args):
		case i > 0 && m.body[i-1].Text == "#":
			body = append(body, cutoken.Token{Text: `""`, Kind: cutoken.String})
		default:
			body = e.expand(body, args[at])
		}
		e.allowance -= 1 + len(body) - mark
		for j := mark; j < len(body); j++ {
			body[j].Line = line
		}
		if pasted && mark > 0 && mark < len(body) && body[mark-1].Kind == cutoken.Ident {
			body[mark-1].Text += body[mark].Text
			e.allowance -= len(body[mark-1].Text)
			body = slices.Delete(body, mark, mark+1)
		}
	}
	return body
}
