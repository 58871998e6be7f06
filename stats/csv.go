package stats

import (
	"encoding/csv"
	"errors"
	"io"
	"math"
	"strconv"
	"strings"

	"github.com/cacheon-go/cacheon/internal/text/cell"
)

// An Outcome is what became of one comparison: a verdict, or the error that prevented one.
type Outcome struct {
	// Key names the comparison, as in a [Group].
	Key     []string
	Verdict Verdict
	Err     error
}

// WriteCSV writes a header and one row for each outcome. The first columns, named
// by, hold its key. Text that a spreadsheet would take for a formula, a number or a
// date gets a leading apostrophe. A figure that does not apply, or is infinite, is empty.
func WriteCSV(w io.Writer, by []string, outcomes []Outcome) error {
	if w == nil {
		return errors.New("stats: no writer")
	}
	texts := func(all ...string) (cells []string) {
		for _, s := range all {
			cells = append(cells, cell.Text(s))
		}
		return cells
	}
	rows := [][]string{append(texts(by...), "schedule", "decision", "reason", "read_again", "speedup", "noise", "required", "low", "high", "bar", "warnings", "explanation", "error")}
	for _, o := range outcomes {
		if len(o.Key) != len(by) {
			return errorf(BadReads, 0, "the key %.40q does not have one value for each of the columns %.40q", o.Key, by)
		}
		row, v := texts(o.Key...), o.Verdict
		if o.Err != nil {
			row = append(row, make([]string, len(rows[0])-len(row)-1)...)
			rows = append(rows, append(row, cell.Text(o.Err.Error())))
			continue
		}
		low, high, bar := math.NaN(), math.NaN(), math.NaN()
		if b := v.Boots; b != nil {
			low, high, bar = b.Low, b.High, b.Bar
		} else if e := v.Estimate; e != nil {
			low, high = e.Low, e.High
		}
		row = append(append(row, texts(string(v.Schedule), string(v.Decision), string(v.Reason))...), strconv.FormatBool(v.ReadAgain))
		for _, x := range []float64{v.Speedup, float64(v.Noise), v.Required, low, high, bar} {
			if row = append(row, ""); x == 0 || positive(x) {
				row[len(row)-1] = strconv.FormatFloat(x, 'g', -1, 64)
			}
		}
		var codes []string
		for _, warning := range v.Warnings {
			codes = append(codes, warning.Code)
		}
		rows = append(rows, append(row, texts(strings.Join(codes, " "), v.Explanation, "")...))
	}
	return csv.NewWriter(w).WriteAll(rows)
}
