package flow

import (
	"regexp"
	"strings"
	"sync"

	"github.com/cacheon-go/cacheon/internal/text/pyast"
)

// A cudaString is the code in a string of a Python file.
type cudaString struct {
	first    int // line
	routines []routine
}

func holdsCUDA(text string) bool {
	return strings.Contains(text, "__global__") || strings.Contains(text, "__device__")
}

// findEmbedded finds the expressions that spell out CUDA, and that are no part of a larger one.
func (p *python) findEmbedded() {
	if !holdsCUDA(string(p.src.Source)) {
		return
	}
	s := speller{names: p.names, allowance: growth*len(p.src.Source) + slack, additions: map[*pyast.Binding][]*pyast.Node{}}
	pyast.Walk(p.src.Root, s.noteAddition)
	p.texts = map[*pyast.Node]string{}
	whole := map[*pyast.Node]bool{} // the parts of texts found so far
	pyast.Walk(p.src.Root, func(n *pyast.Node) bool {
		// A variable is read only where it adds something: text that was built up in steps.
		if b := p.names.Binding(n); n.Is(pyast.Name) && (len(s.additions[b]) == 0 || n.Field == pyast.Target) {
			return true
		}
		s.parts = s.parts[:0]
		text, ok := s.spell(n, 0)
		if !ok || !holdsCUDA(text) {
			return true
		}
		p.texts[n] = text
		for _, part := range s.parts[1:] {
			whole[part] = true
		}
		return false
	})
	for part := range whole {
		delete(p.texts, part)
	}
}

// embedded reads CUDA that an expression spells out for compilation at run time.
func (p *python) embedded(n *pyast.Node, text string) {
	first, last := p.spanOf(n)
	code := fragment([]byte(text))
	var budget Budget
	Link([]*File{&code}, &budget)
	ExpandMacros([]*File{&code}, [][]byte{[]byte(text)}, &budget)
	require(!budget.Spent())
	place := func(d Definition) Definition {
		d.First, d.Last = min(first+d.First-1, last), min(first+d.Last-1, last)
		p.charge(256 + len(d.Name) + 16*len(d.Steps))
		p.Mentions = append(p.Mentions, d.Name)
		return d
	}
	for _, d := range code.Definitions {
		p.Definitions = append(p.Definitions, place(d))
	}
	for _, d := range code.Wholes {
		p.Wholes = append(p.Wholes, place(d))
	}
	p.charge(code.weight)
	p.Uses, p.strings = append(p.Uses, code.Uses...), append(p.strings, cudaString{first, code.routines})
}

// spanOf returns the lines on which the text of an expression stands: those of its template,
// or of the lines that it joins.
func (p *python) spanOf(n *pyast.Node) (first, last int) {
	for range maxSpelling {
		switch b := p.names.Binding(n); {
		case n.Is(pyast.Name) && b != nil && len(b.Defs) == 1 && b.Defs[0].Value != nil:
			n = b.Defs[0].Value
		case n.Is(pyast.BinOp) && n.Op == pyast.Mod:
			n = n.First
		case n.Is(pyast.Call) && n.First.Is(pyast.Attribute) && n.First.Text == "format":
			n = n.First.First
		case n.Is(pyast.Call) && n.First.Text == "join" && n.First.Next != nil:
			n = n.First.Next
		case (n.Is(pyast.List) || n.Is(pyast.Tuple)) && n.First != nil:
			return p.src.Line(n.First.Pos), p.src.Line(n.End)
		}
	}
	return p.src.Line(n.Pos), p.src.Line(n.End)
}

// A speller works out the text of string expressions, without running anything.
type speller struct {
	names     *pyast.Names
	additions map[*pyast.Binding][]*pyast.Node // by +=, append or extend
	parts     []*pyast.Node                    // the expressions that the last text came from
	allowance int                              // bytes
}

const (
	maxSpelling = 64 // levels of expressions and variables
	// hole stands for a value that is known only at run time. It reads as a constant or a type.
	hole = "hole"
)

func (s *speller) noteAddition(n *pyast.Node) bool {
	var to, added *pyast.Node
	switch {
	case n.Is(pyast.AugAssign) && n.Op == pyast.Add:
		to, added = n.Child(pyast.Target), n.Child(pyast.Value)
	case n.Is(pyast.Call) && n.First.Is(pyast.Attribute) && (n.First.Text == "append" || n.First.Text == "extend"):
		to, added = n.First.First, n.First.Next
	}
	if added != nil && to.Is(pyast.Name) && s.names.Binding(to) != nil {
		b := s.names.Binding(to)
		s.additions[b] = append(s.additions[b], added)
	}
	return true
}

// spell returns the text of a string expression.
func (s *speller) spell(n *pyast.Node, depth int) (text string, ok bool) {
	if s.allowance--; n == nil || depth > maxSpelling || s.allowance < 0 && !n.IsStr() {
		return "", false
	}
	mark := len(s.parts)
	s.parts = append(s.parts, n)
	switch n.Kind {
	case pyast.Constant:
		text, ok = n.Text, n.IsStr()
	case pyast.JoinedStr:
		var b strings.Builder
		for c := n.First; c != nil; c = c.Next {
			if c.IsStr() {
				b.WriteString(c.Text)
			} else {
				b.WriteString(s.fill(c.First, depth))
			}
		}
		text, ok = b.String(), true
	case pyast.Name:
		text, ok = s.joined(n, "", depth, false)
	case pyast.BinOp:
		if n.Op == pyast.Add {
			text, ok = s.joined(n, "", depth, false)
		} else if text, ok = s.spell(n.First, depth+1); ok && n.Op == pyast.Mod {
			args := n.First.Next
			if args.Is(pyast.Tuple) {
				args = args.First
			}
			text = s.format(text, placeholders().percent, args, depth)
		}
	case pyast.Call:
		text, ok = s.call(n.First, depth)
	}
	if !ok {
		s.parts = s.parts[:mark]
	} else if !n.IsStr() {
		s.allowance -= len(text) / 4
	}
	return text, ok
}

// fill returns the text that an expression puts in a template.
func (s *speller) fill(n *pyast.Node, depth int) string {
	if text, ok := s.spell(n, depth+1); ok {
		return text
	}
	return hole
}

// joined returns the text of a sum of strings, or of a sequence of them with a separator.
func (s *speller) joined(n *pyast.Node, separator string, depth int, sequence bool) (string, bool) {
	var texts []string
	known := false
	active := map[*pyast.Binding]bool{}
	for work := []*pyast.Node{n}; len(work) > 0 && s.allowance > 0; s.allowance-- {
		e, b := work[len(work)-1], s.names.Binding(work[len(work)-1])
		work = work[:len(work)-1]
		var next []*pyast.Node
		switch {
		case e.Is(pyast.BinOp) && e.Op == pyast.Add && (!sequence || e.First.Is(pyast.List) || e.First.Next.Is(pyast.List)):
			next = []*pyast.Node{e.First, e.First.Next}
		case sequence && (e.Is(pyast.List) || e.Is(pyast.Tuple) || e.Is(pyast.Starred)):
			for c := e.First; c != nil; c = c.Next {
				next = append(next, c)
			}
		case e.Is(pyast.Name) && b != nil && len(b.Defs) > 0 && b.Defs[0].Value != nil && !active[b]:
			active[b], next = true, append([]*pyast.Node{b.Defs[0].Value}, s.additions[b]...)
		case e.Is(pyast.Name):
			texts = append(texts, hole)
		default:
			text, ok := s.spell(e, depth+1)
			if known = known || ok; !ok {
				text = hole
			}
			texts = append(texts, text)
		}
		for i := len(next) - 1; i >= 0; i-- {
			work = append(work, next[i])
		}
	}
	if s.allowance -= len(texts) * len(separator); s.allowance < 0 {
		return "", false
	}
	return strings.Join(texts, separator), known
}

// call returns the text that a method of str, dedent or a Template gives.
func (s *speller) call(callee *pyast.Node, depth int) (string, bool) {
	args := callee.Next
	if callee.Text == "dedent" || callee.Text == "Template" {
		return s.spell(args, depth+1)
	}
	if !callee.Is(pyast.Attribute) {
		return "", false
	}
	switch callee.Text {
	case "join", "format", "substitute", "safe_substitute", "replace", "strip", "lstrip", "rstrip":
	default:
		return "", false
	}
	text, ok := s.spell(callee.First, depth+1)
	switch {
	case !ok:
	case callee.Text == "join" && args != nil:
		return s.joined(args, text, depth, true)
	case callee.Text == "format":
		text = s.format(text, placeholders().braces, args, depth)
	case strings.HasSuffix(callee.Text, "substitute"):
		text = s.format(text, placeholders().dollar, args, depth)
	case callee.Text == "replace" && args.IsStr() && args.Text != "":
		with := s.fill(args.Next, depth)
		if s.allowance -= strings.Count(text, args.Text) * len(with); s.allowance >= 0 {
			text = strings.ReplaceAll(text, args.Text, with)
		}
	}
	return text, ok
}

// placeholders match an escaped character, or else a field with its name, if any, as group 1.
var placeholders = sync.OnceValue(func() (p struct{ braces, percent, dollar *regexp.Regexp }) {
	p.braces = regexp.MustCompile(`\{\{|\}\}|\{(\w*)[^{}]*\}`)
	p.percent = regexp.MustCompile(`%%|%(?:\((\w+)\))?[-#0+]*[\d.]*[a-zA-Z]`)
	p.dollar = regexp.MustCompile(`\$\$|\$\{?(\w+)\}?`)
	return p
})

// format fills in a template from the arguments that start at args.
func (s *speller) format(template string, placeholder *regexp.Regexp, args *pyast.Node, depth int) string {
	named := map[string]*pyast.Node{}
	for a := args; a != nil; a = a.Next {
		if a.Is(pyast.Keyword) {
			named[a.Text] = a.First
		}
	}
	return placeholder.ReplaceAllStringFunc(template, func(field string) string {
		if len(field) == 2 && field[0] == field[1] {
			return field[:1]
		}
		arg := args
		if name := placeholder.FindStringSubmatch(field)[1]; name != "" {
			arg = named[name]
		} else if args != nil {
			args = args.Next
		}
		text := s.fill(arg, depth)
		if s.allowance -= len(text); s.allowance < 0 {
			return hole
		}
		return text
	})
}
