// Package readfile reads rates from CSV files and benchmark logs.
//
//	rows, err := readfile.Read(file, readfile.Options{Labelled: true})
//	err = readfile.CheckOneComparison(rows, arms)
//
// A misread rate becomes a wrong verdict, so a file that can be read in two ways
// is refused with an [*Error] that names the cause. The package knows formats
// only: which arm a label names is for package stats to say.
package readfile

import (
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/width"

	"github.com/cacheon-go/cacheon/internal/text/plain"
)

const (
	maxFileBytes = 256 << 20 // SGLang's --output-details makes lines of many megabytes.
	maxCSVBytes  = 16 << 20
	maxRows      = 100_000
)

// A Row is one measurement as the file gives it.
type Row struct {
	Line int
	// Label is the text that names the row's arm. It may be empty.
	Label string
	// Rate is the row's number, which with Options.Costs may be another Measure.
	Rate    float64
	Measure Measure
	// Fault says why the row has no rate, as in "is missing".
	Fault string
	// Blank says that the cell of the rate is empty.
	Blank bool

	// Only JSON gives these. Windows stand in place of a rate.
	Windows      []Window
	Seconds      float64
	Conditioning Window

	number  number  // The cell of the rate.
	plain   bool    // The format has decimal points unless it shows otherwise.
	fields  []field // The row's other columns.
	section int     // The number of headers and comments between the first row and this one.
}

// A Measure says what a row's number is.
type Measure int

// The measures. A Cost is final, whereas Seconds may have yet to be divided by the work done.
const (
	Rate Measure = iota
	Cost
	Seconds
)

// Options say what a file is to hold.
type Options struct {
	// Decimal is the decimal mark: '.', ',' or 0 to take it from the file.
	Decimal rune
	// Labelled requires a CSV file to have a column of arms.
	Labelled bool
	// Costs takes a column cost or seconds in place of the rate.
	Costs bool
}

// A field is a cell under its column's heading, which [words] has simplified.
type field struct{ name, value string }

// An Error says why a file is malformed or ambiguous.
type Error struct {
	Line    int // It is 0 if no single line is at fault.
	Message string
}

func (e *Error) Error() string { return e.Message }

func errorf(line int, format string, args ...any) error {
	return &Error{line, fmt.Sprintf(format, args...)}
}

// Read returns the rows of a CSV file or of JSON lines.
func Read(r io.Reader, opts Options) ([]Row, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxFileBytes+1))
	switch {
	case err != nil:
		return nil, err
	case len(data) > maxFileBytes:
		return nil, errorf(0, "the file is larger than the limit of %d MiB", maxFileBytes>>20)
	}
	text := plain.DecodeJoined(string(data))
	if strings.IndexByte(text, 0) >= 0 {
		return nil, errorf(0, "this is not UTF-8 text; unpack it if it is compressed, or save the sheet as CSV UTF-8")
	}
	// Python's csv module ends lines with \r\r\n on Windows.
	text = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(text)

	var rows []Row
	bare := withoutComments(text)
	switch start := strings.TrimSpace(bare); {
	case start == "":
		return nil, errorf(0, "the file is empty")
	case strings.HasPrefix(strings.TrimLeft(start, "[ \t\n"), "{"):
		rows, err = readJSON(bare, opts)
	default:
		rows, err = readCSV(width.Fold.String(text), opts)
	}
	if err == nil && len(rows) == 0 {
		err = errorf(0, "the file holds no reads")
	}
	return rows, err
}

// withoutComments empties the comment lines and Markdown fences around pasted JSON.
func withoutComments(text string) string {
	var kept strings.Builder
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, "```") || strings.HasPrefix(line, "//") || strings.HasPrefix(line, "#") {
			line = "\n"
		}
		kept.WriteString(line)
	}
	return kept.String()
}

func errTooManyRows(line int) error {
	return errorf(line, "the file has more than the limit of %d reads", maxRows)
}
