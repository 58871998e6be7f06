package flow

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/internal/text/cutoken"
)

// A preprocessor strips directives. It cannot know which arms of an #if are
// compiled, so it keeps all those whose brackets pair within them.
type preprocessor struct {
	// keepUneven keeps the first arm of an #if even when that arm leaves brackets unpaired.
	keepUneven bool

	tokens  []cutoken.Token
	bodies  [][]cutoken.Token // of the macros that are read as functions
	macros  []macro
	dropped int // tokens of uneven arms

	aliases  map[string]cutoken.Token
	brackets []byte // the closers awaited
	arms     []arm
	skipping int // how many of arms are skipped
}

// An arm is the current part of an open #if.
type arm struct {
	start, brackets int // lengths where it began
	uneven, skip    bool
}

// run removes the directives and the dropped arms from all, reusing its memory.
func (p *preprocessor) run(all []cutoken.Token) {
	p.tokens, p.aliases = all[:0], map[string]cutoken.Token{}
	for i := 0; i < len(all); {
		t, end := all[i], i+1
		if t.Directive != 0 {
			for end < len(all) && all[end].Directive == t.Directive {
				end++
			}
			p.directive(all[i+1 : end])
		} else if p.skipping == 0 {
			p.emit(t)
		}
		i = end
	}
}

func (p *preprocessor) expand(t cutoken.Token) cutoken.Token {
	if alias, ok := p.aliases[t.Text]; ok {
		t.Text, t.Kind = alias.Text, alias.Kind
	}
	return t
}

func (p *preprocessor) emit(t cutoken.Token) {
	t = p.expand(t)
	if p.tokens = append(p.tokens, t); len(p.arms) == 0 {
		return
	}
	top, last := &p.arms[len(p.arms)-1], len(p.brackets)-1
	switch closer := closerOf(t); {
	case closer != 0:
		p.brackets = append(p.brackets, closer)
	case !isCloser(t):
	case last >= top.brackets && p.brackets[last] == t.Text[0]:
		p.brackets = p.brackets[:last]
	default:
		top.uneven = true
	}
}

func (p *preprocessor) directive(d []cutoken.Token) {
	if len(d) == 0 {
		return
	}
	if d[0].Text == "define" && len(d) > 1 && p.skipping == 0 {
		p.macros = append(p.macros, newMacro(d[1].Text, d[2:]))
	}
	never := len(d) == 2 && d[1].Text == "0"
	switch word := d[0].Text; {
	case strings.HasPrefix(word, "if"):
		p.openArm(never)
	case len(p.arms) > 0 && word == "endif":
		p.closeArm()
	case len(p.arms) > 0 && strings.HasPrefix(word, "el"):
		uneven := p.closeArm()
		p.openArm(uneven || never)
		p.arms[len(p.arms)-1].uneven = uneven
	case word != "define" || p.skipping > 0 || len(d) < 3:
	case len(d) == 5 && isCoordinate(d[2].Text) && d[3].Text == ".":
		p.aliases[d[1].Text] = cutoken.Token{Text: d[2].Text + "." + d[4].Text, Kind: cutoken.Ident}
	case len(d) > 3:
		p.bodies = append(p.bodies, slices.Clone(d[1:]))
	case d[2].Kind != cutoken.Number:
		p.aliases[d[1].Text] = p.expand(d[2])
	}
}

func (p *preprocessor) openArm(skip bool) {
	if p.arms = append(p.arms, arm{start: len(p.tokens), brackets: len(p.brackets), skip: skip}); skip {
		p.skipping++
	}
}

// closeArm reports whether this arm or an earlier one of its #if was uneven and is kept.
func (p *preprocessor) closeArm() bool {
	a := p.arms[len(p.arms)-1]
	if p.arms = p.arms[:len(p.arms)-1]; a.skip {
		p.skipping--
	}
	uneven := a.uneven || len(p.brackets) > a.brackets
	if p.brackets = p.brackets[:a.brackets]; uneven && !p.keepUneven {
		p.dropped, p.tokens = p.dropped+len(p.tokens)-a.start, p.tokens[:a.start]
	}
	return uneven && p.keepUneven
}

// closerOf returns the bracket that closes t, or 0.
func closerOf(t cutoken.Token) byte {
	switch t.Text[0] {
	case '(':
		return ')'
	case '[':
		return ']'
	case '{':
		return '}'
	}
	return 0
}

func isCloser(t cutoken.Token) bool { return t.Text[0] == ')' || t.Text[0] == ']' || t.Text[0] == '}' }

// pairBrackets sets Match so that pairs nest properly, which the parser relies
// on. It reports a bracket that is left over.
func pairBrackets(tokens []cutoken.Token) *SyntaxError {
	var stack []int32
	var stray *cutoken.Token
	for i := range tokens {
		t, top := &tokens[i], len(stack)-1
		switch t.Match = -1; {
		case closerOf(*t) != 0:
			stack = append(stack, int32(i))
		case !isCloser(*t):
		case top >= 0 && closerOf(tokens[stack[top]]) == t.Text[0]:
			t.Match, tokens[stack[top]].Match, stack = stack[top], int32(i), stack[:top]
		case stray == nil:
			stray = t
		}
	}
	if stray == nil && len(stack) > 0 {
		stray = &tokens[stack[len(stack)-1]]
	}
	if stray == nil {
		return nil
	}
	return &SyntaxError{int(stray.Line), fmt.Sprintf("%q has no partner", stray.Text)}
}
