// Package cell keeps text that is written to a CSV file from being read as anything else.
package cell

import (
	"strings"
	"unicode"

	"github.com/cacheon-go/cacheon/problem"
	"golang.org/x/text/unicode/norm"
)

// Text escapes control characters, and puts an apostrophe before what a
// spreadsheet would take for a formula, a number or a date.
func Text(s string) string {
	// Where the list separator is a semicolon, a spreadsheet starts a cell after one too.
	parts := strings.Split(problem.Escape(s), ";")
	for i, part := range parts {
		seen := strings.TrimLeftFunc(norm.NFKC.String(part), func(r rune) bool { return unicode.IsSpace(r) || r == '"' })
		formula := seen != "" && strings.ContainsAny(seen[:1], "=+-@")
		numeric := strings.ContainsAny(seen, "0123456789") && strings.Trim(seen, "0123456789 .,:/-+%eE") == ""
		if formula || numeric {
			parts[i] = "'" + part
		}
	}
	return strings.Join(parts, ";")
}
