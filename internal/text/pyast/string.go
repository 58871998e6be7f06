package pyast

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// A joiner collects the parts of adjacent literals, merging neighbouring text.
type joiner struct {
	builder
	text *Node  // the constant being extended, if any
	more []byte // its value, once it has a second piece
}

func (j *joiner) addText(p *parser, value string, pos, end int32, unicodePrefix bool) {
	if j.text == nil {
		j.text = p.node(Constant, pos)
		j.text.Op, j.text.Text, j.text.Flag = Str, value, unicodePrefix
	} else {
		if j.more == nil {
			j.more = append(make([]byte, 0, 2*(len(j.text.Text)+len(value))), j.text.Text...)
		}
		j.more = append(j.more, value...)
	}
	j.text.End = end
}

// takeText ends the constant being extended and returns it, or nil.
func (j *joiner) takeText() *Node {
	n := j.text
	if j.more != nil {
		n.Text = string(j.more)
	}
	j.text, j.more = nil, nil
	return n
}

func (j *joiner) flush() {
	if n := j.takeText(); n != nil && n.Text != "" {
		j.add(Elts, n)
	}
}

// strings parses a run of adjacent string literals.
func (p *parser) strings() *Node {
	var j joiner
	var sawBytes, sawStr bool
	for pos := p.tok.pos; p.tok.kind == tString || p.tok.kind == tFStart; {
		text := p.text()
		prefix := 0
		var raw, isBytes bool
		for ; text[prefix] != '"' && text[prefix] != '\''; prefix++ {
			raw, isBytes = raw || text[prefix]|0x20 == 'r', isBytes || text[prefix]|0x20 == 'b'
		}
		sawBytes, sawStr = sawBytes || isBytes, sawStr || !isBytes
		if p.tok.kind == tFStart {
			if j.n == nil {
				j.n = p.node(JoinedStr, pos)
			}
			p.next()
			p.enter(stackFString)
			p.fstringParts(&j, raw)
			p.stack -= stackFString
			p.expect(tFEnd, "the end of the f-string")
			continue
		}
		quote := len(quoteAt(text[prefix:]))
		value := text[prefix+quote : len(text)-quote]
		if isBytes && strings.ContainsFunc(value, func(r rune) bool { return r >= utf8.RuneSelf }) {
			p.failAt(p.tok.pos, "bytes can only contain ASCII literal characters")
		}
		if !raw {
			value = p.unescape(value, isBytes)
		}
		j.addText(p, value, p.tok.pos, p.tok.end, text[0] == 'u')
		p.next()
	}
	if sawBytes && sawStr {
		p.failAt(p.tok.pos, "cannot mix bytes and nonbytes literals")
	}
	if j.n != nil {
		j.flush()
		return p.finish(j.builder)
	}
	n := j.takeText()
	if sawBytes {
		n.Op = Bytes
	}
	return n
}

// fstringParts parses the text and fields of an f-string or a format spec.
func (p *parser) fstringParts(j *joiner, raw bool) {
	for {
		switch p.tok.kind {
		case tFMiddle:
			value := p.text()
			if strings.HasSuffix(value, "{{") || strings.HasSuffix(value, "}}") {
				value = value[:len(value)-1]
			}
			if !raw {
				value = p.unescape(value, false)
			}
			if value != "" {
				j.addText(p, value, p.tok.pos, p.tok.end, false)
			}
			p.next()
		case tLBrace:
			p.enter(stackField)
			p.field(j, raw)
			p.stack -= stackField
		default:
			return
		}
	}
}

// field parses a replacement field.
func (p *parser) field(j *joiner, raw bool) {
	open := p.at
	b := p.keyword(FormattedValue)
	b.add(Value, p.assignedValue())
	echoed := p.accept(tAssign)
	if echoed {
		j.addText(p, p.withoutComments(open, p.at), b.n.Pos+1, p.tok.pos, false)
	}
	j.flush()
	if p.accept(tBang) {
		pos, touches := p.tok.pos, p.tok.pos == p.prevEnd
		if b.n.Text = p.identifier(); !touches || b.n.Text != "s" && b.n.Text != "r" && b.n.Text != "a" {
			p.failAt(pos, "f-string: '!' must be followed at once by 's', 'r' or 'a'")
		}
	}
	if p.tok.kind == tColon {
		spec := joiner{builder: p.keyword(JoinedStr)}
		p.fstringParts(&spec, raw)
		spec.flush()
		b.add(FormatSpec, p.finish(spec.builder))
	} else if echoed && b.n.Text == "" {
		b.n.Text = "r"
	}
	p.closing(tRBrace, "'}' in the f-string")
	j.add(Elts, p.finish(b))
}

// withoutComments returns the source between two tokens, less its comments.
func (p *parser) withoutComments(from, to int) string {
	text := p.src[p.tokens[from].end:p.tokens[to].pos]
	if !strings.Contains(text, "#") {
		return text
	}
	var b strings.Builder
	for i := from; i < to; i++ {
		if i > from {
			b.WriteString(p.src[p.tokens[i].pos:p.tokens[i].end])
		}
		for line := range strings.Lines(p.src[p.tokens[i].end:p.tokens[i+1].pos]) {
			code, _, cut := strings.Cut(line, "#")
			if b.WriteString(code); cut {
				b.WriteByte('\n')
			}
		}
	}
	return b.String()
}

// unescape replaces the backslash escapes in the current token's text s.
func (p *parser) unescape(s string, isBytes bool) string {
	i := strings.IndexByte(s, '\\')
	if i < 0 {
		return s
	}
	buf := p.stringBuf[:0]
	for ; i >= 0 && i+1 < len(s); i = strings.IndexByte(s, '\\') {
		buf = append(buf, s[:i]...)
		r, n := p.escape(s[i+1:], isBytes)
		switch s = s[i+1+n:]; {
		case r < 0:
		case isBytes:
			buf = append(buf, byte(r))
		case 0xD800 <= r && r <= 0xDFFF:
			buf = append(buf, 0xE0|byte(r>>12), 0x80|byte(r>>6)&0x3F, 0x80|byte(r)&0x3F)
		default:
			buf = utf8.AppendRune(buf, r)
		}
	}
	p.stringBuf = append(buf, s...)
	return string(p.stringBuf)
}

// escape reads what follows a backslash, and returns its value (-1 for none) and length.
func (p *parser) escape(s string, isBytes bool) (r rune, n int) {
	c := s[0]
	if i := strings.IndexByte(`\'"abfnrtv`, c); i >= 0 {
		return rune("\\'\"\a\b\f\n\r\t\v"[i]), 1
	}
	switch {
	case c == '\n':
		return -1, 1
	case digitValue(c) < 8:
		for ; n < min(3, len(s)) && digitValue(s[n]) < 8; n++ {
			r = r<<3 | rune(s[n]-'0')
		}
		return r, n
	case c == 'x':
		return p.hexEscape(s, 2), 3
	case isBytes:
	case c == 'u':
		return p.hexEscape(s, 4), 5
	case c == 'U':
		return p.hexEscape(s, 8), 9
	case c == 'N':
		end := strings.IndexByte(s, '}')
		if end < 0 || s[1] != '{' {
			p.failAt(p.tok.pos, `malformed \N character escape`)
		}
		r, ok := runeNamed(s[2:end])
		if !ok {
			p.failAt(p.tok.pos, "unknown Unicode character name '%.100s'", s[2:end])
		}
		return r, end + 1
	}
	return '\\', 0
}

func (p *parser) hexEscape(s string, digits int) rune {
	var v uint32
	for i := 1; i <= digits; i++ {
		if i == len(s) || digitValue(s[i]) > 15 {
			p.failAt(p.tok.pos, `truncated \%c escape: it needs %d hexadecimal digits`, s[0], digits)
		}
		v = v<<4 | uint32(digitValue(s[i]))
	}
	if v > unicode.MaxRune {
		p.failAt(p.tok.pos, `\U escape beyond the last Unicode character`)
	}
	return rune(v)
}
