package intake

import (
	"encoding/csv"
	"errors"
	"io"
	"strconv"
	"strings"
	"unicode"

	"github.com/cacheon-go/cacheon/problem"
	"golang.org/x/text/unicode/norm"
)

// WriteCSV writes a header and one row for each submission. Text that a
// spreadsheet would take for a formula, a number or a date gets a leading
// apostrophe, and control characters are escaped.
func WriteCSV(w io.Writer, submissions []Submission) error {
	if w == nil {
		return errors.New("intake: no writer")
	}
	rows := [][]string{{"id", "author", "block", "event", "subindex", "hash", "payment", "target", "arena", "status", "decision", "reason", "charged", "speedup", "detail"}}
	number := func(n int64) string { return strconv.FormatInt(n, 10) }
	for _, s := range submissions {
		rows = append(rows, []string{
			s.ID, textCell(s.Author), number(s.Arrival.Block), number(s.Arrival.Event), number(s.Arrival.Subindex), s.Hash,
			textCell(s.Payment), textCell(s.Target), textCell(s.Arena), string(s.Status), string(s.Decision), textCell(s.Reason),
			strconv.FormatBool(s.Charged), s.Speedup, textCell(s.Detail),
		})
	}
	return csv.NewWriter(w).WriteAll(rows)
}

func textCell(s string) string {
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
