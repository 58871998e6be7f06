package pyast

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A failure is a syntax error on its way out of the lexer or the parser.
type failure struct {
	pos     int32
	message string
	// final means that no fault later in the file is reported in its place.
	final bool
}

// A lexer turns a whole file into tokens. It relies on src ending in a line
// break, so that looking one byte past any other needs no test.
type lexer struct {
	src          string
	tokens       []token
	typeComments bool

	indents  []indentation
	brackets []int32 // where each open one stands
	fstrings []fstringState

	sawTypeComment bool
	sawWideName    bool // some identifier is not ASCII
	longestLine    int  // the most tokens in a logical line
	beyond312      []failure
	// err is the fault at which the tokens end, with a tError.
	err *failure
	// errOverrides means that CPython reports err even after an earlier syntax error.
	errOverrides bool
}

// An indentation is measured with tabs of 8 and of 1; the two must agree on the blocks.
type indentation struct{ wide, narrow int }

func (l *lexer) emit(kind tokenKind, pos, end int) {
	l.tokens = append(l.tokens, token{kind, int32(pos), int32(end)})
}

// stop ends lexing with a fault in the layout of lines.
func (l *lexer) stop(pos int, message string) {
	panic(&failure{pos: int32(min(pos, len(l.src)-1)), message: message, final: true})
}

// fail ends lexing with a fault in a token.
func (l *lexer) fail(pos int, format string, args ...any) {
	l.errOverrides = len(l.fstrings) == 0
	l.stop(pos, fmt.Sprintf(format, args...))
}

// catch runs f and returns the failure that ended it, if any.
func catch(f func()) (failed *failure) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case *failure:
			failed = r
		default:
			panic(r)
		}
	}()
	f()
	return nil
}

func (l *lexer) run() {
	l.indents = append(l.indents, indentation{})
	l.err = catch(func() {
		for i := 0; i < len(l.src); {
			before := len(l.tokens)
			i = l.line(i)
			l.longestLine = max(l.longestLine, len(l.tokens)-before)
		}
	})
	last, kind := max(0, len(l.src)-1), tError
	if l.err == nil {
		kind = tEOF
		for range l.indents[1:] {
			l.emit(tDedent, last, last)
		}
	}
	// The parser looks up to two tokens ahead.
	for range 3 {
		l.emit(kind, last, last)
	}
}

// line reads one logical or blank line and returns where the next starts.
func (l *lexer) line(i int) int {
	src := l.src
	i, blank := l.indentation(i)
	for i < len(src) {
		if len(l.tokens) > MaxTokens {
			l.fail(i, "the file has more than the limit of %d tokens", MaxTokens)
		}
		switch c := src[i]; c {
		case ' ', '\t', '\f':
			i++
		case '\n':
			if len(l.brackets) == 0 {
				if !blank {
					l.emit(tNewline, i, i)
				}
				return i + 1
			}
			for i++; i < len(src) && src[i] == ' '; {
				i++
			}
		case '#':
			end := i + strings.IndexByte(src[i:], '\n')
			if isTypeComment(src[i+1 : end]) {
				l.sawTypeComment = true
				if l.typeComments {
					l.emit(tTypeComment, i, end)
					blank = false
				}
			}
			i = end
		case '\\':
			i = l.continuation(i)
		case ',':
			l.emit(tComma, i, i+1)
			i++
		case '(':
			i = l.open(tLParen, i)
		case '[':
			i = l.open(tLBracket, i)
		case '{':
			i = l.open(tLBrace, i)
		case ')':
			i = l.close(tRParen, '(', i)
		case ']':
			i = l.close(tRBracket, '[', i)
		case '}':
			i = l.closeBrace(i)
		case '.':
			switch {
			case isDigit(src[i+1]):
				i = l.number(i)
			case src[i+1] == '.' && src[i+2] == '.':
				l.emit(tEllipsis, i, i+3)
				i += 3
			default:
				l.emit(tDot, i, i+1)
				i++
			}
		case '"', '\'':
			i = l.str(i, i)
		case '0', '1', '2', '3', '4', '5', '6', '7', '8', '9':
			i = l.number(i)
		default:
			if isWord(c) {
				i = l.word(i)
			} else {
				i = l.operator(i)
			}
		}
	}
	l.unclosed()
	return i
}

func (l *lexer) unclosed() {
	pos := int(l.brackets[len(l.brackets)-1])
	l.stop(pos, fmt.Sprintf("'%c' was never closed", l.src[pos]))
}

func (l *lexer) operator(i int) int {
	c := l.src[i]
	if c == ':' && l.atFieldTop() {
		l.emit(tColon, i, i+1)
		return l.fstringText(i+1, true)
	}
	if c < ' ' || c == 0x7f {
		l.fail(i, "invalid non-printable character %U", c)
	}
	kind, n := operatorAt(l.src[i:])
	l.emit(kind, i, i+n)
	return i + n
}

// isTypeComment reports whether the text after a "#" is a type comment other than "type: ignore".
func isTypeComment(text string) bool {
	skipBlanks := func(s string) string {
		for s != "" && (s[0] == ' ' || s[0] == '\t') {
			s = s[1:]
		}
		return s
	}
	text, ok := strings.CutPrefix(skipBlanks(text), "type:")
	if !ok {
		return false
	}
	rest, ignore := strings.CutPrefix(skipBlanks(text), "ignore")
	return !ignore || rest != "" && rest[0] != '_' && isWord(rest[0])
}

func (l *lexer) continuation(i int) int {
	if l.src[i+1] != '\n' {
		l.stop(i, "unexpected character after line continuation character")
	}
	if i+2 == len(l.src) {
		if len(l.brackets) > 0 {
			l.unclosed()
		}
		l.stop(i, "unexpected end of file after a backslash")
	}
	return i + 2
}

// indentation reads the white space that starts a line and opens or closes blocks.
func (l *lexer) indentation(i int) (next int, blank bool) {
	start := i
	for l.src[i] == ' ' {
		i++
	}
	in := indentation{i - start, i - start}
	continued := 0 // the column of the first backslash, which then counts as the indentation
	for {
		switch l.src[i] {
		case ' ':
			in.wide++
			in.narrow++
		case '\t':
			in = indentation{in.wide/8*8 + 8, in.narrow + 1}
		case '\f':
			in = indentation{}
		case '\\':
			if continued == 0 {
				continued = in.wide
			}
			i = l.continuation(i) - 1
		case '#', '\n':
			return i, true
		default:
			if continued != 0 {
				in = indentation{continued, continued}
			}
			if in != l.indents[len(l.indents)-1] {
				l.changeBlock(in, i)
			}
			return i, false
		}
		i++
	}
}

func (l *lexer) changeBlock(in indentation, pos int) {
	const mixed = "inconsistent use of tabs and spaces in indentation"
	top := len(l.indents) - 1
	if in.wide > l.indents[top].wide {
		if top == maxIndents {
			l.stop(pos, fmt.Sprintf("too many levels of indentation (the limit is %d)", maxIndents))
		}
		if in.narrow <= l.indents[top].narrow {
			l.stop(pos, mixed)
		}
		l.indents = append(l.indents, in)
		l.emit(tIndent, pos, pos)
		return
	}
	for in.wide < l.indents[top].wide {
		top--
	}
	if in.wide != l.indents[top].wide {
		l.stop(pos, "unindent does not match any outer indentation level")
	}
	if in.narrow != l.indents[top].narrow {
		l.stop(pos, mixed)
	}
	for range l.indents[top+1:] {
		l.emit(tDedent, pos, pos)
	}
	l.indents = l.indents[:top+1]
}

func (l *lexer) open(kind tokenKind, i int) int {
	if len(l.brackets) == maxBrackets {
		l.fail(i, "too many nested brackets (the limit is %d)", maxBrackets)
	}
	l.brackets = append(l.brackets, int32(i))
	l.emit(kind, i, i+1)
	return i + 1
}

func (l *lexer) close(kind tokenKind, opener byte, i int) int {
	top := len(l.brackets) - 1
	if top < 0 {
		l.fail(i, "unmatched '%c'", l.src[i])
	}
	if c := l.src[l.brackets[top]]; c != opener {
		l.fail(i, "closing '%c' does not match opening '%c'", l.src[i], c)
	}
	l.brackets = l.brackets[:top]
	l.emit(kind, i, i+1)
	return i + 1
}

func isDigit(c byte) bool { return c-'0' < 10 }

// isWord reports whether c can be part of an identifier.
func isWord(c byte) bool { return wordBytes[c] == '1' }

// wordBytes marks letters, digits, "_" and every byte beyond ASCII.
const wordBytes = "" +
	"0000000000000000000000000000000000000000000000001111111111000000" +
	"0111111111111111111111111110000101111111111111111111111111100000" +
	"1111111111111111111111111111111111111111111111111111111111111111" +
	"1111111111111111111111111111111111111111111111111111111111111111"

// word reads a name, a keyword, or a string with a prefix.
func (l *lexer) word(start int) int {
	src, i := l.src, start
	var bits byte
	for isWord(src[i]) {
		bits |= src[i]
		i++
	}
	word := src[start:i]
	if bits >= utf8.RuneSelf {
		l.checkIdentifier(word, start)
	} else if (src[i] == '"' || src[i] == '\'') && len(word) <= 2 {
		switch prefix := strings.ToLower(word); prefix {
		case "r", "u", "b", "br", "rb":
			return l.str(start, i)
		case "f", "fr", "rf":
			return l.fstringStart(start, i, prefix != "f")
		}
	}
	l.emit(wordKind(word), start, i)
	return i
}

func (l *lexer) checkIdentifier(word string, pos int) {
	l.sawWideName = true
	noted := false
	for i, r := range word {
		ok, recent := identifierRune(r, i == 0)
		switch {
		case !ok && unicode.IsPrint(r):
			l.fail(pos+i, "invalid character '%c' (%U)", r, r)
		case !ok:
			l.fail(pos+i, "invalid non-printable character %U", r)
		case recent && !noted:
			noted = true
			l.beyond312 = append(l.beyond312, failure{pos: int32(pos + i), message: fmt.Sprintf("%U in an identifier", r)})
		}
	}
}
