package document

import "strings"

// screenTOML looks at the tokens of a document before it is parsed. It returns
// the limit that the document passes, and the first use of TOML 1.1, which
// go-toml reads and Python does not. The second means nothing in invalid TOML.
func screenTOML(text string) (limit, newer *SyntaxError) {
	found := func(offset int, what, fix string) {
		if newer == nil {
			newer = &SyntaxError{Line: lineAt(text, offset), Message: what + " in TOML 1.0, which the validator reads", Fix: fix}
		}
	}
	var open []byte // the unclosed brackets
	var last byte   // the last byte that is not blank
	values, dots := 0, 0
	for i := 0; i < len(text); i++ {
		c := text[i]
		inline := len(open) > 0 && open[len(open)-1] == '{'
		switch c {
		case ' ', '\t', '\r':
			continue
		case '#':
			for i+1 < len(text) && text[i+1] != '\n' {
				i++
			}
		case '"', '\'':
			i = skipTOMLString(text, i, func(offset int) {
				found(offset, `the escape \`+text[offset:offset+1]+" does not exist", `write \u and four hex digits`)
			})
		case '\n':
			if dots = 0; inline {
				found(i, "an inline table may not span lines", "put it on one line, or write it as a [table]")
			}
		case '[', '{':
			open, values = append(open, c), values+1
		case ']', '}':
			if inline && last == ',' {
				found(i, "an inline table may not end in a comma", "remove the comma")
			}
			open = open[:max(len(open)-1, 0)]
		case '=', ',':
			values, dots = values+1, 0
		case '.':
			values, dots = values+1, dots+1
		case ':':
			// The first colon of a time; that of an offset follows a sign and two digits.
			if i >= 3 && !strings.ContainsRune(":+-", rune(text[i-3])) && (i+3 >= len(text) || text[i+3] != ':') {
				found(i, "a time must have seconds", "add :00")
			}
		}
		if last = c; len(open) > MaxDepth || dots > MaxDepth {
			return tooDeep(lineAt(text, i)), nil
		}
		if values > maxValues {
			return tooManyValues(lineAt(text, i)), nil
		}
	}
	return nil, newer
}

// skipTOMLString returns the offset of the last byte of the string that starts
// at i, and reports the offset of each escape that is new in TOML 1.1.
func skipTOMLString(text string, i int, newEscape func(offset int)) int {
	quote := text[i]
	closer := text[i : i+1]
	if triple := strings.Repeat(closer, 3); strings.HasPrefix(text[i:], triple) {
		closer = triple
	}
	for i += len(closer); i < len(text); i++ {
		switch {
		case text[i] == '\\' && quote == '"' && i+1 < len(text):
			if i++; text[i] == 'e' || text[i] == 'x' {
				newEscape(i)
			}
		case strings.HasPrefix(text[i:], closer):
			i += len(closer) - 1
			for len(closer) == 3 && i+1 < len(text) && text[i+1] == quote {
				i++
			}
			return i
		}
	}
	return len(text) - 1
}
