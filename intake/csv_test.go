package intake_test

import (
	"bytes"
	"encoding/csv"
	"testing"

	"github.com/cacheon-go/cacheon/intake"
)

func TestCSVCellsStayText(t *testing.T) {
	for author, want := range map[string]string{
		"5Grwva, \"Alice\"": "5Grwva, \"Alice\"",
		"=SUM(A1)":          "'=SUM(A1)",
		" @cmd":             "' @cmd",
		"＋1":                "'＋1",
		"\t-2+3":            `\t-2+3`,
		"a;=1+1":            "a;'=1+1",
		"007":               "'007",
		"4711-2":            "'4711-2",
		"two\nlines":        `two\nlines`,
	} {
		var out bytes.Buffer
		if err := intake.WriteCSV(&out, []intake.Submission{{Author: author}}); err != nil {
			t.Fatal(err)
		}
		rows, err := csv.NewReader(&out).ReadAll()
		if err != nil || len(rows) != 2 || rows[1][1] != want {
			t.Errorf("%q became %q, %v; want %q", author, rows, err, want)
		}
	}
}
