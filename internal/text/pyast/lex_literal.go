package pyast

import "strings"

func (l *lexer) number(start int) int {
	src, i := l.src, start
	if src[i] == '0' {
		switch src[i+1] | 0x20 {
		case 'x':
			return l.prefixed(start, 16, "hexadecimal")
		case 'o':
			return l.prefixed(start, 8, "octal")
		case 'b':
			return l.prefixed(start, 2, "binary")
		}
	}
	i = l.digits(i, 10, "decimal")
	whole := i
	if src[i] == '.' {
		i = l.digits(i+1, 10, "decimal")
	}
	if src[i]|0x20 == 'e' {
		j := i + 1
		if src[j] == '+' || src[j] == '-' {
			j++
		}
		if !isDigit(src[j]) {
			return l.endNumber(start, i, "decimal") // "1else" is two tokens
		}
		i = l.digits(j, 10, "decimal")
	}
	if src[i]|0x20 == 'j' {
		return l.endNumber(start, i+1, "imaginary")
	}
	if i == whole && hasLeadingZero(src[start:i]) {
		l.fail(start, "leading zeros in decimal integer literals are not permitted; use an 0o prefix for octal integers")
	}
	return l.endNumber(start, i, "decimal")
}

func hasLeadingZero(digits string) bool {
	return digits[0] == '0' && len(digits) > 1 && strings.Trim(digits, "0_") != ""
}

// digitValue returns 16 or more for what is no hexadecimal digit.
func digitValue(c byte) int {
	switch {
	case isDigit(c):
		return int(c - '0')
	case (c|0x20)-'a' < 6:
		return int(c|0x20) - 'a' + 10
	}
	return 16
}

// digits skips digits, if any, with single underscores between them.
func (l *lexer) digits(i, base int, name string) int {
	for digitValue(l.src[i]) < base {
		if i++; l.src[i] == '_' {
			if i++; digitValue(l.src[i]) >= base {
				l.fail(i-1, "invalid %s literal", name)
			}
		}
	}
	return i
}

func (l *lexer) prefixed(start, base int, name string) int {
	first := start + 2
	if l.src[first] == '_' {
		first++
	}
	end := l.digits(first, base, name)
	if end == first {
		l.fail(start, "invalid %s literal", name)
	}
	return l.endNumber(start, end, name)
}

// endNumber refuses a word that touches a number, but for the few keywords that CPython lets pass.
func (l *lexer) endNumber(start, end int, name string) int {
	i := end
	for isWord(l.src[i]) {
		i++
	}
	switch word := l.src[end:i]; word {
	case "", "and", "else", "for", "if", "in", "is", "not", "or":
	default:
		if word[0] < 0x80 {
			l.fail(end, "invalid %s literal", name)
		}
	}
	l.emit(tNumber, start, end)
	return end
}

// quoteAt returns the one or three quotes at the start of s.
func quoteAt(s string) string {
	if len(s) >= 3 && s[1] == s[0] && s[2] == s[0] {
		return s[:3]
	}
	return s[:1]
}

// str reads a literal that is not an f-string, whose quote is at i.
func (l *lexer) str(start, i int) int {
	src := l.src
	quote := quoteAt(src[i:])
	body := i + len(quote)
	for i = body; ; i++ {
		n := strings.IndexByte(src[i:], quote[0])
		if n < 0 {
			l.unterminated(start, quote, "string")
		}
		if i += n; strings.HasPrefix(src[i:], quote) && !escaped(src, i) {
			break
		}
	}
	for j := body; len(quote) == 1; j++ {
		n := strings.IndexByte(src[j:i], '\n')
		if n < 0 {
			break
		}
		if j += n; !escaped(src, j) {
			l.unterminated(start, quote, "string")
		}
	}
	l.emit(tString, start, i+len(quote))
	return i + len(quote)
}

// escaped reports whether an odd number of backslashes comes before s[i], which is inside a literal.
func escaped(s string, i int) bool {
	j := i
	for s[j-1] == '\\' {
		j--
	}
	return (i-j)%2 == 1
}

func (l *lexer) unterminated(start int, quote, what string) {
	if len(quote) == 3 {
		what = "triple-quoted " + what
	}
	l.fail(start, "unterminated %s literal", what)
}

type fstringState struct {
	start    int
	quote    string
	raw      bool
	brackets int // how many were open where it starts
	fields   int // replacement fields now open, each in the format spec of the one before
}

func (l *lexer) fstringStart(start, i int, raw bool) int {
	if len(l.fstrings) == maxFStrings {
		l.fail(start, "too many nested f-strings (the limit is %d)", maxFStrings)
	}
	quote := quoteAt(l.src[i:])
	l.fstrings = append(l.fstrings, fstringState{start: start, quote: quote, raw: raw, brackets: len(l.brackets)})
	l.emit(tFStart, start, i+len(quote))
	return l.fstringText(i+len(quote), false)
}

// atFieldTop reports whether the innermost open bracket is that of a replacement field.
func (l *lexer) atFieldTop() bool {
	if len(l.fstrings) == 0 {
		return false
	}
	f := &l.fstrings[len(l.fstrings)-1]
	return len(l.brackets) == f.brackets+f.fields
}

func (l *lexer) closeBrace(i int) int {
	endsField := l.atFieldTop()
	i = l.close(tRBrace, '{', i)
	if !endsField {
		return i
	}
	l.fstrings[len(l.fstrings)-1].fields--
	return l.fstringText(i, false)
}

// fstringText reads the literal text of an f-string, up to a brace of a field or
// the closing quote. specStart is set just after the colon of a format spec: as in
// CPython, "{{" is an escape in a spec only once a nested field has ended.
// A tFMiddle ends after each doubled brace, which it includes whole.
func (l *lexer) fstringText(i int, specStart bool) int {
	src, f := l.src, &l.fstrings[len(l.fstrings)-1]
	start, inName := i, false
	flush := func() {
		if i > start {
			l.emit(tFMiddle, start, i)
		}
		start = i
	}
	for i < len(src) {
		switch c := src[i]; {
		case c == '\n' && len(f.quote) == 1:
			if specStart {
				l.fail(i, "f-string: newlines are not allowed in format specifiers for single quoted f-strings")
			}
			l.unterminated(f.start, f.quote, "f-string")
		case c == f.quote[0] && strings.HasPrefix(src[i:], f.quote):
			if f.fields > 0 {
				l.fail(i, "f-string: expecting '}'")
			}
			flush()
			end := i + len(f.quote)
			l.emit(tFEnd, i, end)
			l.fstrings = l.fstrings[:len(l.fstrings)-1]
			return end
		case c == '}' && inName:
			i, inName = i+1, false
			flush()
		case c == '{' && src[i+1] == c && !specStart, c == '}' && src[i+1] == c && f.fields == 0:
			i, inName = i+2, false
			flush()
		case c == '{':
			if f.fields == maxFieldNesting {
				l.fail(i, "f-string: expressions nested too deeply")
			}
			flush()
			f.fields++
			return l.open(tLBrace, i)
		case c == '}':
			if f.fields == 0 {
				l.fail(i, "f-string: single '}' is not allowed")
			}
			// Even when empty, this token keeps f"{lambda x:{1}}" from parsing.
			l.emit(tFMiddle, start, i)
			return i
		case c != '\\' || src[i+1] == '{' || src[i+1] == '}':
			i++
		case !f.raw && src[i+1] == 'N' && src[i+2] == '{':
			i, inName = i+3, true
		default:
			i += 2
		}
	}
	l.unterminated(f.start, f.quote, "f-string")
	return i
}
