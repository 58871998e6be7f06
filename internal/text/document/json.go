package document

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// maxDigits is the length of the longest integer that Python converts.
const maxDigits = 4300

// A Number is a JSON number as written, or NaN, Infinity or -Infinity.
type Number string

// IsInteger reports whether n has neither a fraction nor an exponent.
func (n Number) IsInteger() bool { return !strings.ContainsAny(string(n), ".eEIN") }

// ParseJSON reads what Python's json module does, which is more than
// encoding/json: NaN and the infinities too. Of a repeated key the last wins.
// Scalars are string, bool, nil and [Number]. A string with a lone surrogate is not valid UTF-8.
func ParseJSON(text string) (*Document, *SyntaxError) {
	p := &jsonParser{text: UnixLines(text), line: 1}
	root := &place{}
	v := p.value(root, 0)
	if p.space(); p.err == nil && p.pos < len(p.text) {
		p.expected("the end of the file")
	}
	if p.err != nil {
		return nil, p.err
	}
	return &Document{Value: v, Values: p.values, root: root, repeats: p.repeats, source: newSource(p.text)}, nil
}

type jsonParser struct {
	text      string
	pos, line int
	values    int
	repeats   []repeat
	err       *SyntaxError
}

func (p *jsonParser) fail(message, fix string) {
	if p.err == nil {
		p.err = &SyntaxError{Line: p.line, Column: columnAt(p.text, p.pos), Message: "not JSON: " + message, Fix: fix}
	}
}

func (p *jsonParser) expected(what string) {
	rest, _, _ := strings.Cut(p.text[p.pos:], "\n")
	r, size := utf8.DecodeRuneInString(rest)
	fix := pastedCharacter(rest[:size])
	switch {
	case p.pos == len(p.text):
		p.fail("expected "+what+", but the file ends", "")
		return
	case r == '/' || r == '#':
		fix = "JSON has no comments; remove this one"
	case r == '\'':
		fix = "JSON strings take double quotes"
	case strings.ContainsRune("TFN", r):
		fix = "JSON writes true, false and null in lower case"
	}
	p.fail(fmt.Sprintf("expected %s, found %.12q", what, rest), fix)
}

func (p *jsonParser) space() {
	for ; p.pos < len(p.text); p.pos++ {
		if c := p.text[p.pos]; c == '\n' {
			p.line++
		} else if c != ' ' && c != '\t' {
			return
		}
	}
}

func (p *jsonParser) take(token string) bool {
	ok := strings.HasPrefix(p.text[p.pos:], token)
	if ok {
		p.pos += len(token)
	}
	return ok
}

func (p *jsonParser) value(at *place, depth int) any {
	p.space()
	at.value.start = int32(p.pos)
	defer func() { at.value.end = int32(p.pos) }()
	switch p.values++; {
	case p.values > maxValues:
		p.err = tooManyValues(p.line)
		return nil
	case depth > MaxDepth:
		p.err = tooDeep(p.line)
		return nil
	case p.take("{"):
		return p.object(at, depth+1)
	case p.take("["):
		return p.array(at, depth+1)
	case p.take(`"`):
		return p.string()
	case p.take("true"):
		return true
	case p.take("false"):
		return false
	case p.take("null"):
		return nil
	}
	return p.number()
}

// items calls item for each comma-separated item up to the closing bracket.
func (p *jsonParser) items(closer string, item func()) {
	if p.space(); p.take(closer) {
		return
	}
	for item(); p.err == nil; item() {
		if p.space(); p.take(closer) {
			return
		}
		line, comma := p.line, p.pos
		if !p.take(",") {
			p.expected(`"," or "` + closer + `"`)
			return
		}
		if p.space(); p.take(closer) {
			p.line, p.pos = line, comma
			p.fail(`a trailing comma comes before "`+closer+`"`, "remove the comma")
			p.err.Stray = true
			return
		}
	}
}

func (p *jsonParser) object(at *place, depth int) map[string]any {
	object := map[string]any{}
	p.items("}", func() {
		start := p.pos
		if !p.take(`"`) {
			p.expected("a key in double quotes")
			return
		}
		key := p.string()
		written := span{int32(start), int32(p.pos)}
		if _, ok := object[key]; ok {
			p.repeats = append(p.repeats, repeat{key, written})
			delete(at.parts, key)
		}
		part := at.part(key, written)
		if p.space(); p.err != nil || !p.take(":") {
			p.expected(`":"`)
			return
		}
		object[key] = p.value(part, depth)
	})
	return object
}

func (p *jsonParser) array(at *place, depth int) []any {
	array := []any{}
	p.items("]", func() {
		array = append(array, p.value(at.part(strconv.Itoa(len(array)), span{}), depth))
	})
	return array
}

// string reads from after the opening quote.
func (p *jsonParser) string() string {
	start, escaped := p.pos, false
	for ; p.pos < len(p.text) && p.text[p.pos] >= ' '; p.pos++ {
		switch p.text[p.pos] {
		case '\\':
			escaped = true
			p.pos = min(p.pos+1, len(p.text)-1)
		case '"':
			p.pos++
			s := p.text[start : p.pos-1]
			if escaped {
				var unquoted string
				if json.Unmarshal([]byte(p.text[start-1:p.pos]), &unquoted) != nil {
					p.fail("a string has an unknown escape", `write a backslash as \\`)
				}
				if strings.ContainsRune(unquoted, utf8.RuneError) && p.err == nil {
					return keepSurrogates(s)
				}
				return unquoted
			}
			return s
		}
	}
	p.fail("a string is not closed on its line, or holds a tab or another control character", "")
	return ""
}

// keepSurrogates decodes a valid string's escapes. Where encoding/json makes a
// lone surrogate U+FFFD, Python keeps it. Here it stays as three bytes that are not UTF-8.
func keepSurrogates(escaped string) string {
	var out []byte
	for rest := escaped; ; {
		plain, after, found := strings.Cut(rest, `\`)
		if out = append(out, plain...); !found {
			return string(out)
		}
		if after[0] != 'u' {
			out, rest = append(out, "\"\\/\b\f\n\r\t"[strings.IndexByte(`"\/bfnrt`, after[0])]), after[1:]
			continue
		}
		r := hexRune(after[1:5])
		if rest = after[5:]; strings.HasPrefix(rest, `\u`) {
			if pair := utf16.DecodeRune(r, hexRune(rest[2:6])); pair != utf8.RuneError {
				r, rest = pair, rest[6:]
			}
		}
		if utf16.IsSurrogate(r) {
			out = append(out, 0xed, 0x80|byte(r>>6&0x3f), 0x80|byte(r&0x3f))
		} else {
			out = utf8.AppendRune(out, r)
		}
	}
}

func hexRune(digits string) rune {
	n, _ := strconv.ParseUint(digits, 16, 16) // encoding/json has checked them
	return rune(n)
}

func (p *jsonParser) number() Number {
	start := p.pos
	if p.take("NaN") || p.take("Infinity") || p.take("-Infinity") {
		return Number(p.text[start:p.pos])
	}
	for p.pos < len(p.text) && strings.IndexByte("0123456789+-.eE", p.text[p.pos]) >= 0 {
		p.pos++
	}
	n := Number(p.text[start:p.pos])
	if !json.Valid([]byte(n)) {
		p.pos = start
		p.expected("a value")
	} else if n.IsInteger() && len(strings.TrimPrefix(string(n), "-")) > maxDigits {
		p.fail(fmt.Sprintf("an integer is longer than the limit of %d digits", maxDigits), "")
	}
	return n
}
