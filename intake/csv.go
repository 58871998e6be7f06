package intake

import (
	"encoding/csv"
	"errors"
	"io"
	"strconv"

	"github.com/cacheon-go/cacheon/internal/text/cell"
)

// WriteCSV writes a header and one row for each submission. Text that a
// spreadsheet would take for a formula, a number or a date gets a leading
// apostrophe, and control characters are escaped.
func WriteCSV(w io.Writer, submissions []Submission) error {
	if w == nil {
		return errors.New("intake: no writer")
	}
	rows := [][]string{{"id", "author", "block", "event", "subindex", "hash", "payment", "target", "arena", "status", "decision", "reason", "charged", "speedup", "detail", "rules", "arena_name"}}
	number := func(n int64) string { return strconv.FormatInt(n, 10) }
	for _, s := range submissions {
		rows = append(rows, []string{
			s.ID, cell.Text(s.Author), number(s.Arrival.Block), number(s.Arrival.Event), number(s.Arrival.Subindex), s.Hash,
			cell.Text(s.Payment), cell.Text(s.Target), cell.Text(s.Arena), string(s.Status), string(s.Decision), cell.Text(s.Reason),
			strconv.FormatBool(s.Charged), s.Speedup, cell.Text(s.Detail), cell.Text(s.Rules), cell.Text(s.ArenaName),
		})
	}
	return csv.NewWriter(w).WriteAll(rows)
}
