package stats

import (
	"errors"
	"io"
	"slices"

	"github.com/cacheon-go/cacheon/stats/internal/readfile"
)

// ParseOptions settle what a file leaves open. The zero value leaves it to the file.
type ParseOptions struct {
	// Arms gives the arm of each read in order, within each group. It may not contradict the file's labels.
	Arms []Arm
	// Decimal is the decimal mark of a CSV file, '.' or ','.
	Decimal rune
}

// ParseReads reads a file of reads in measuring order, as CSV or as JSON lines.
//
// CSV has the columns arm and rate, among any others, and may be as a
// spreadsheet saves it in any locale. A JSON line is a [Read], or a result of
// sglang.bench_serving, whose tag names the arm and whose output_throughput is
// the rate. A file that can be read in two ways, holds times, or mixes kernels or
// workloads gives an [*Error] that names the line. Rates are checked by [Judge].
func ParseReads(r io.Reader, opts ParseOptions) ([]Read, error) {
	return only(ParseGroups(r, nil, opts))
}

// A Group is one of the comparisons in a file. Its items are reads or boots.
type Group[T any] struct {
	// Key holds its text in the columns by which the file was grouped.
	Key   []string
	Items []T
	// Err is the [*Error] that says why this group has no items.
	Err error
}

// ParseGroups is [ParseReads] for a file of several comparisons, which the columns
// named by tell apart. They come in the order of their first rows. An error is about the whole file.
func ParseGroups(r io.Reader, by []string, opts ParseOptions) ([]Group[Read], error) {
	return parseGroups(r, by, opts, false, func(rows []readfile.Row, arms []Arm) ([]Read, error) {
		reads, err := readsOf(rows, arms)
		if err != nil {
			return nil, err
		}
		if err := readfile.CheckOneComparison(rows, arms); err != nil {
			return nil, classify(BadFile, err)
		}
		if err := putInOrder(reads, rows); err != nil {
			return nil, err
		}
		return reads, nil
	})
}

func parseGroups[T any](r io.Reader, by []string, opts ParseOptions, costs bool, items func([]readfile.Row, []Arm) ([]T, error)) ([]Group[T], error) {
	if r == nil {
		return nil, errors.New("stats: no reader")
	}
	if opts.Decimal != 0 && opts.Decimal != '.' && opts.Decimal != ',' {
		return nil, errorf(BadPolicy, 0, "the decimal mark is %q; want '.' or ','", opts.Decimal)
	}
	rows, err := readfile.Read(r, readfile.Options{Decimal: opts.Decimal, Labelled: opts.Arms == nil, Costs: costs})
	if err != nil {
		return nil, classify(BadFile, err)
	}
	parts, err := readfile.Split(rows, by)
	if err != nil {
		return nil, classify(BadFile, err)
	}
	groups := make([]Group[T], len(parts))
	for i, part := range parts {
		g := &groups[i]
		var arms []Arm
		if arms, g.Err = armsOf(part.Rows, opts.Arms); g.Err == nil {
			g.Items, g.Err = items(part.Rows, arms)
		}
		g.Key = part.Key
	}
	return groups, nil
}

// only returns the items of a file that was not grouped.
func only[T any](groups []Group[T], err error) ([]T, error) {
	if err != nil {
		return nil, err
	}
	return groups[0].Items, groups[0].Err
}

// ParseRates reads one arm's rates as typed on a command line: "100,100.4".
// With semicolons between them, they may have decimal commas: "100;100,4".
func ParseRates(arm Arm, list string) ([]float64, error) {
	if arm != Baseline && arm != Candidate {
		return nil, errorf(BadReads, 0, "the arm is %.40q; want baseline or candidate", string(arm))
	}
	rows, err := readfile.ReadList(list)
	if err != nil {
		return nil, classify(BadRate, err)
	}
	reads, err := readsOf(rows, slices.Repeat([]Arm{arm}, len(rows)))
	var rates []float64
	for _, r := range reads {
		rates = append(rates, r.Rate)
	}
	return rates, err
}

// classify makes a refusal of the reader an [*Error], and leaves a failure to read as it is.
func classify(class ErrorClass, err error) error {
	if e, ok := errors.AsType[*readfile.Error](err); ok {
		return &Error{class, e.Line, e.Message}
	}
	return err
}

// readsOf returns the rows as reads of their arms, or names the first without a rate.
func readsOf(rows []readfile.Row, arms []Arm) ([]Read, error) {
	reads := make([]Read, len(rows))
	count := map[Arm]int{}
	for i, r := range rows {
		if r.Fault != "" {
			return nil, errorf(BadRate, r.Line, "the rate of %s %s", describeRead(arms[i], count[arms[i]]), r.Fault)
		}
		count[arms[i]]++
		reads[i] = Read{Arm: arms[i], Rate: r.Rate, Seconds: r.Seconds, Conditioning: Window(r.Conditioning), Line: r.Line}
		if r.Windows != nil {
			reads[i].Windows = make([]Window, len(r.Windows))
		}
		for j, w := range r.Windows {
			reads[i].Windows[j] = Window(w)
		}
	}
	return reads, nil
}
