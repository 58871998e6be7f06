package disguise

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/cacheon-go/cacheon/internal/text/cutoken"
)

// CUDA returns the disguises for CUDA. Each also drops the comments and layout.
func CUDA() []Disguise {
	return table(splitCUDA,
		onTokens("reorder-statements", (*unit).swapStatements),
		onTokens("temporaries", (*unit).addTemporaries),
		onTokens("commute", (*unit).commute),
		onTokens("dead-statements", (*unit).addDeadStatements),
		onTokens("annotations", (*unit).annotate),
		onTokens("retune", (*unit).retune),
		onTokens("pad-functions", (*unit).pad),
		onTokens("reorder-definitions", (*unit).shuffleDefinitions),
		onTokens("rename", (*unit).rename),
		onTokens("wrap-in-class", (*unit).wrapInClass),
		onTokens("comments", (*unit).comment),
		onTokens("reformat", (*unit).reformat),
	)
}

// A unit is a file's tokens, and the text to print for each.
type unit struct {
	tokens []cutoken.Token
	text   []string
	rng    *rand.Rand
}

func tokenize(src string, rng *rand.Rand) *unit {
	u := &unit{tokens: cutoken.Tokenize([]byte(src)), rng: rng}
	for i, t := range u.tokens {
		text := t.Text
		if t.Directive != 0 && (i == 0 || u.tokens[i-1].Directive != t.Directive) {
			text = "\n" + text
		}
		switch next := u.at(i + 1); {
		case t.Directive != 0 && next.Directive != t.Directive, t.Directive == 0 && strings.Contains(";{}", t.Text):
			text += "\n"
		case next.Text != "(" && !(t.Text == ">" && strings.HasPrefix(next.Text, ">")):
			text += " "
		}
		u.text = append(u.text, text)
	}
	return u
}

func onTokens(name string, change func(*unit)) rewrite {
	return rewrite{name, func(src string, rng *rand.Rand) string {
		u := tokenize(src, rng)
		change(u)
		return strings.Join(u.text, "")
	}}
}

func (u *unit) at(i int) cutoken.Token {
	if i < 0 || i >= len(u.tokens) {
		return cutoken.Token{Kind: cutoken.Punct, Match: -1}
	}
	return u.tokens[i]
}

func (u *unit) is(i int, texts ...string) bool { return slices.Contains(texts, u.at(i).Text) }

// A span is the tokens [from, to).
type span struct{ from, to int }

func (u *unit) get(s span) string { return strings.Join(u.text[s.from:s.to], "") }

func (u *unit) put(s span, text string) {
	clear(u.text[s.from:s.to])
	u.text[s.from] = text
}

// A declaration is a statement "type name = value;" of a plain type.
type declaration struct {
	span
	name int
}

func (u *unit) declarations() (found []declaration) {
	for _, f := range u.functions() {
		for i := f.from; i < f.to; i++ {
			if u.is(i, "for") {
				i = max(i, int(u.at(i+1).Match))
			}
			name := i + 2
			if u.is(i+1, "const") {
				name++
			}
			if !u.is(i, ";", "{", "}") || !u.is(name-1, "int", "float", "size_t") || !u.is(name+1, "=") {
				continue
			}
			end := name
			for end < f.to && !u.is(end, ";", ",") && u.at(end).Directive == 0 {
				end = max(end, int(u.at(end).Match)) + 1
			}
			if u.is(end, ";") {
				found = append(found, declaration{span{i + 1, end + 1}, name})
			}
		}
	}
	return found
}

// functions returns the functions at the top level whose heads hold no directive.
func (u *unit) functions() (found []span) {
	start := 0
	for i := 0; i < len(u.tokens); i++ {
		t := u.tokens[i]
		if t.Directive != 0 || t.Text == ";" {
			start = i + 1
		} else if t.Text == "{" && int(t.Match) > i {
			if u.is(i-1, ")") {
				found = append(found, span{start, int(t.Match) + 1})
			}
			i = int(t.Match)
			start = i + 1
		}
	}
	return found
}

func (u *unit) swapStatements() {
	mentions := func(d, other declaration) bool {
		return slices.ContainsFunc(u.tokens[d.from:d.to], func(t cutoken.Token) bool { return t.Text == u.at(other.name).Text || t.Text == "++" })
	}
	all := u.declarations()
	for i := 1; i < len(all); i++ {
		if a, b := all[i-1], all[i]; a.to == b.from && !mentions(a, b) && !mentions(b, a) {
			u.put(span{a.from, b.to}, u.get(b.span)+u.get(a.span))
			i++
		}
	}
}

func (u *unit) addTemporaries() {
	for _, d := range u.declarations() {
		name := fresh(u.rng)
		u.put(d.span, "auto "+name+u.get(span{d.name + 1, d.to})+u.get(span{d.from, d.name + 2})+name+";\n")
	}
}

func (u *unit) commute() {
	for i, t := range u.tokens {
		if t.Text == "*" && u.is(i-2, "=", "[", "+") && u.is(i+2, ";", "]", "+") && u.at(i-1).Kind != cutoken.Punct && u.at(i+1).Kind != cutoken.Punct {
			u.text[i-1], u.text[i+1] = u.at(i+1).Text+" ", u.at(i-1).Text+" "
		}
	}
}

func (u *unit) addDeadStatements() {
	for _, d := range u.declarations() {
		u.text[d.to-1] += "int " + fresh(u.rng) + " = " + Arithmetic(u.rng, 2, "(int)"+u.at(d.name).Text, "7") + ";\n"
	}
}

// annotate adds casts and qualifiers.
func (u *unit) annotate() {
	for _, d := range u.declarations() {
		u.text[d.from] = "volatile " + u.text[d.from]
		u.text[d.name+1] += "static_cast<" + u.at(d.name-1).Text + ">("
		u.text[d.to-1] = ")" + u.text[d.to-1]
	}
}

func (u *unit) retune() {
	for i, t := range u.tokens {
		if v, err := strconv.Atoi(t.Text); err == nil && v > 1 {
			u.text[i] = strings.Replace(u.text[i], t.Text, strconv.Itoa(2*(v%1e9)), 1)
		}
	}
}

func (u *unit) pad() {
	for range 12 {
		u.text = append(u.text, fmt.Sprintf("\nstatic __device__ int %s(int a, int b) {\nfor (int i = 0; i < a; ++i) b += %s;\nreturn b;\n}\n",
			fresh(u.rng), Arithmetic(u.rng, 4, "a", "b", "i")))
	}
}

func (u *unit) shuffleDefinitions() {
	spans := u.functions()
	var texts []string
	for _, s := range spans {
		texts = append(texts, u.get(s))
	}
	for i, j := range u.rng.Perm(len(spans)) {
		u.put(spans[i], texts[j])
	}
}

// rename changes each name that follows a type or "#define", wherever it is not a member.
func (u *unit) rename() {
	names := renamer{}
	for i, t := range u.tokens {
		typed := u.at(i-1).Kind == cutoken.Ident && !u.is(i-1, "return", "else", "case", "if", "elif", "new", "pragma", "unroll", "__volatile__", "asm") ||
			u.is(i-1, "*", "&") && u.is(i-2, "float", "int", "floatX", "void", "float4", "T", "char")
		if t.Kind == cutoken.Ident && (u.is(i-1, "define") || typed && t.Directive == 0 && u.is(i+1, "=", ";", ",", ")", "[", "(")) &&
			!u.is(i, "if", "for", "while", "int", "float", "char", "short", "long", "operator", "constexpr", "main", "const", "sizeof") && !strings.HasPrefix(t.Text, "__") {
			names.add(t.Text, u.rng)
		}
	}
	for i, t := range u.tokens {
		if name := names[t.Text]; name != "" && !u.is(i-1, ".", "->", "::") && !u.is(i+1, "::") {
			u.text[i] = strings.Replace(u.text[i], t.Text, name, 1)
		}
	}
}

// wrapInClass puts each kernel in a namespace, and each other function in a struct.
func (u *unit) wrapInClass() {
	for _, s := range u.functions() {
		keyword, text := "struct ", u.get(s)
		if strings.Contains(text, "__global__") {
			keyword = "namespace "
		}
		u.put(s, keyword+fresh(u.rng)+" {\n"+text+"};\n")
	}
}

func (u *unit) comment() {
	for i, t := range u.tokens {
		if t.Text == ";" && t.Directive == 0 {
			u.text[i] += "/* " + fresh(u.rng) + " { */ // ( \n"
		}
	}
}

func (u *unit) reformat() {
	for i, t := range u.tokens {
		if t.Directive == 0 && t.Text != ">" && u.rng.IntN(4) == 0 {
			u.text[i] += "\n\t"
		}
	}
}

// splitCUDA moves the first half of the functions to a header.
func splitCUDA(src string, rng *rand.Rand) (main, part string) {
	u := tokenize(src, rng)
	spans := u.functions()
	for _, s := range spans[:(len(spans)+1)/2] {
		part += u.get(s)
		u.put(s, "")
	}
	return "#include \"part.cuh\"\n" + strings.Join(u.text, ""), part
}
