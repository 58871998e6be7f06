package pyast

import (
	"math/big"
	"strconv"
	"strings"
)

func (p *parser) numberConstant() *Node {
	if p.tok.kind != tNumber {
		p.expected("a number")
	}
	text := p.text()
	n := p.leaf(Constant, Int)
	if isCanonicalInt(text) {
		n.Text = text
		return n
	}
	text = strings.ReplaceAll(text, "_", "")
	last := len(text) - 1
	switch {
	case last > 0 && text[0] == '0' && strings.IndexByte("xXoObB", text[1]) >= 0:
		n.Text = intText(text[2:], [...]int{'x': 16, 'o': 8, 'b': 2}[text[1]|0x20])
	case text[last]|0x20 == 'j':
		n.Op, n.Text = Complex, floatText(text[:last])
	case strings.ContainsAny(text, ".eE") || hasLeadingZero(text): // CPython reads the 07 of "07else" as 7.0
		n.Op, n.Text = Float, floatText(text)
	case len(text) > maxIntDigits && text[0] != '0':
		p.failAt(n.Pos, "integer of %d digits (the limit is %d); write it in hexadecimal", len(text), maxIntDigits)
	default:
		n.Text = intText(text, 10)
	}
	return n
}

func isCanonicalInt(text string) bool {
	for i := range len(text) {
		if !isDigit(text[i]) {
			return false
		}
	}
	return len(text) == 1 || len(text) < 20 && text[0] != '0'
}

func floatText(text string) string {
	v, _ := strconv.ParseFloat(text, 64) // out of range gives infinity, as in Python
	var buf [32]byte
	if canonical := strconv.AppendFloat(buf[:0], v, 'g', -1, 64); string(canonical) != text {
		return string(canonical)
	}
	return text
}

func intText(digits string, base int) string {
	if v, err := strconv.ParseUint(digits, base, 64); err == nil {
		return strconv.FormatUint(v, 10)
	}
	if base == 8 {
		// math/big reads octal in quadratic time, and binary in linear.
		bits := make([]byte, 0, 3*len(digits))
		for _, d := range []byte(digits) {
			bits = append(bits, '0'+d>>2&1, '0'+d>>1&1, '0'+d&1)
		}
		digits, base = string(bits), 2
	}
	v, _ := new(big.Int).SetString(digits, base)
	return "0x" + v.Text(16)
}
