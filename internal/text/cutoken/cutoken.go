// Package cutoken splits CUDA and C++ source into tokens. It knows comments,
// literals, directives and brackets, expands nothing, and accepts any bytes.
//
//	tokens := cutoken.Tokenize(src)
package cutoken

import (
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/internal/text/plain"
)

// A Kind is a class of token.
type Kind uint8

// The kinds of token. Keywords are identifiers.
const (
	Ident  Kind = iota
	Number      // a preprocessing number, with its suffix
	String      // with its prefix and quotes; also the <name> of an #include
	Char
	Punct // an operator, a bracket, or a byte that is nothing else
)

// A Token is one token. Comments and white space yield none.
type Token struct {
	// Text has the lines that end in a backslash joined.
	Text string
	// Line is where the token starts in the source, counted from 1.
	Line int32
	// Match is the index of the partner of a bracket ()[]{}, or -1.
	// Brackets in a directive pair only within it.
	Match int32
	// Directive numbers the preprocessor directive that holds the token,
	// from 1 and starting at its "#". It is 0 in ordinary code.
	Directive int32
	Kind      Kind
}

// Tokenize returns the tokens of src. A literal left open ends with its line,
// and a comment or raw string left open ends with the file.
func Tokenize(src []byte) []Token { return Leading(src, len(src)) }

// Leading is [Tokenize] for the first limit tokens.
func Leading(src []byte, limit int) []Token {
	text, splices := join(plain.Unmarked(string(src)))
	tokens := make([]Token, 0, min(len(text)/5, limit))
	var directives, directive int32
	line, counted, lineStart := int32(1), 0, true
	for i := 0; i < len(text) && len(tokens) < limit; {
		switch rest := text[i:]; {
		case rest[0] == '\n':
			directive, lineStart = 0, true
			i++
		case rest[0] == ' ' || '\t' <= rest[0] && rest[0] <= '\f':
			i++
		case strings.HasPrefix(rest, "//"):
			i += lineLength(rest)
		case strings.HasPrefix(rest, "/*"):
			i += 2 + through(rest[2:], "*/")
		default:
			if lineStart && rest[0] == '#' {
				directives++
				directive = directives
			}
			line += int32(strings.Count(text[counted:i], "\n"))
			for counted = i; len(splices) > 0 && splices[0] <= i; splices = splices[1:] {
				line++
			}
			kind, n := next(rest)
			if rest[0] == '<' && directive != 0 && afterInclude(tokens) {
				if end := strings.IndexByte(rest[:lineLength(rest)], '>'); end > 0 {
					kind, n = String, end+1
				}
			}
			if len(tokens) == cap(tokens) { // append's small steps would leave several times as much garbage
				tokens = slices.Grow(tokens, min(len(tokens), len(rest), limit-len(tokens)))
			}
			tokens = append(tokens, Token{Text: rest[:n], Line: line, Match: -1, Directive: directive, Kind: kind})
			i, lineStart = i+n, false
		}
	}
	pair(tokens)
	return tokens
}

// join makes every line end "\n" and removes each one that follows a backslash.
// It returns the offsets in its result where it did so.
func join(s string) (text string, splices []int) {
	s = strings.ReplaceAll(strings.ReplaceAll(s, "\r\n", "\n"), "\r", "\n")
	var b strings.Builder
	for {
		before, after, found := strings.Cut(s, "\\\n")
		if !found && splices == nil {
			return s, nil
		}
		b.WriteString(before)
		if !found {
			return b.String(), splices
		}
		splices, s = append(splices, b.Len()), after
	}
}

func afterInclude(tokens []Token) bool {
	n := len(tokens)
	return n >= 2 && tokens[n-1].Text == "include" && tokens[n-2].Text == "#" &&
		(n == 2 || tokens[n-3].Directive != tokens[n-2].Directive)
}

func lineLength(s string) int {
	if i := strings.IndexByte(s, '\n'); i >= 0 {
		return i
	}
	return len(s)
}

// through returns the length of s up to and including end, or all of it.
func through(s, end string) int {
	if i := strings.Index(s, end); i >= 0 {
		return i + len(end)
	}
	return len(s)
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isWord(c byte) bool {
	return 'a' <= c|0x20 && c|0x20 <= 'z' || isDigit(c) || c == '_' || c == '$' || c >= 0x80
}

// next returns the kind and length of the token at the start of s.
func next(s string) (Kind, int) {
	switch c := s[0]; {
	case isDigit(c) || c == '.' && len(s) > 1 && isDigit(s[1]):
		return Number, number(s)
	case c == '"' || c == '\'':
		return quoted(s, 0)
	case isWord(c):
		n := 1
		for n < len(s) && isWord(s[n]) {
			n++
		}
		if n < len(s) && (s[n] == '"' || s[n] == '\'') {
			prefix, raw := strings.CutSuffix(s[:n], "R")
			switch {
			case !slices.Contains([]string{"", "L", "u", "U", "u8"}, prefix):
			case !raw:
				return quoted(s, n)
			case s[n] == '"':
				const maxDelimiter = 16
				if open := strings.IndexByte(s[:min(len(s), n+maxDelimiter+2)], '('); open > 0 {
					return String, open + through(s[open:], ")"+s[n+1:open]+`"`)
				}
			}
		}
		return Ident, n
	}
	return Punct, operator(s)
}

func number(s string) int {
	for n := 1; n < len(s); n++ {
		c, exponent := s[n], s[n-1]|0x20 == 'e' || s[n-1]|0x20 == 'p'
		separator := c == '\'' && n+1 < len(s) && isWord(s[n+1])
		if !isWord(c) && c != '.' && !separator && !(exponent && (c == '+' || c == '-')) {
			return n
		}
	}
	return len(s)
}

func quoted(s string, open int) (Kind, int) {
	kind := String
	if s[open] == '\'' {
		kind = Char
	}
	for n := open + 1; n < len(s); n++ {
		switch s[n] {
		case '\\':
			n++
		case '\n':
			return kind, n
		case s[open]:
			return kind, n + 1
		}
	}
	return kind, len(s)
}

// operator measures an operator. Each ">" is a token of its own, so that "A<B<C>>" and
// "A<B<C> >" read alike.
func operator(s string) int {
	switch s[:min(3, len(s))] {
	case "<<<", "<<=", "...", "->*", "<=>":
		return 3
	}
	switch s[:min(2, len(s))] {
	case "::", "->", "++", "--", "<<", "<=", ">=", "==", "!=", "&&", "||", "##", ".*",
		"+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=":
		return 2
	}
	return 1
}

// pair fills in Match. Each kind of bracket has its own stack, so that a stray
// one, as in the two arms of an #if, upsets no other kind.
func pair(tokens []Token) {
	var inCode, inDirective [3][]int32
	var directive int32
	for i := range tokens {
		t := &tokens[i]
		bracket := strings.IndexByte("([{)]}", t.Text[0])
		if bracket < 0 {
			continue
		}
		open := &inCode[bracket%3]
		if t.Directive != 0 {
			if t.Directive != directive {
				directive, inDirective = t.Directive, [3][]int32{}
			}
			open = &inDirective[bracket%3]
		}
		if last := len(*open) - 1; bracket < 3 {
			*open = append(*open, int32(i))
		} else if last >= 0 {
			t.Match, *open = (*open)[last], (*open)[:last]
			tokens[t.Match].Match = int32(i)
		}
	}
}
