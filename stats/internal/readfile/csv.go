package readfile

import (
	"encoding/csv"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
)

// maxTitleRows is how many rows are searched for the header.
const maxTitleRows = 100

// A sheet is a CSV file read with one delimiter.
type sheet struct {
	reader    *csv.Reader
	names     []string // The simplified headings.
	arm, rate int      // The columns; arm is -1 if there is none.
	section   int
}

func newSheet(text string, delimiter rune) *sheet {
	r := csv.NewReader(strings.NewReader(text))
	r.Comma, r.FieldsPerRecord, r.LazyQuotes = delimiter, -1, true
	r.TrimLeadingSpace = delimiter != '\t'
	return &sheet{reader: r}
}

// next returns the next row that holds something and is no comment, or nil at the end.
func (s *sheet) next() (cells []string, line int, err error) {
	for {
		cells, err = s.reader.Read()
		if parse, ok := errors.AsType[*csv.ParseError](err); ok {
			return nil, 0, errorf(parse.Line, "%v", parse.Err)
		} else if err == io.EOF {
			return nil, 0, nil
		}
		for i := range cells {
			cells[i] = strings.TrimSpace(cells[i])
		}
		line, _ = s.reader.FieldPos(0)
		switch {
		case strings.HasPrefix(cells[0], "#") && len(cells) == 1:
			s.section++
		case strings.HasPrefix(cells[0], "# "): // A first cell such as "#1" or "#N/A" is no comment.
		case slices.ContainsFunc(cells, func(c string) bool { return strings.Trim(c, "-:=` ") != "" }):
			return cells, line, nil
		}
	}
}

func simplify(cells []string) []string {
	names := make([]string, len(cells))
	for i, c := range cells {
		names[i] = words(c)
	}
	return names
}

const delimiters = ";\t,|"

// findHeader returns a sheet that stands after its header, or nil. The delimiter
// is the first under which a row names the columns.
func findHeader(text string, opts Options, needArm bool) (*sheet, error) {
	for _, delimiter := range delimiters {
		s := newSheet(text, delimiter)
		for range maxTitleRows {
			cells, line, err := s.next()
			if err != nil {
				return nil, err
			} else if cells == nil {
				break
			}
			s.names = simplify(cells)
			if s.arm, s.rate, err = opts.columns(s.names, line); err != nil {
				return nil, err
			}
			if s.rate >= 0 && (s.arm >= 0 || !needArm && !strings.ContainsAny(cells[s.rate], delimiters)) {
				return s, checkRateHeading(cells[s.rate], line)
			}
		}
	}
	return nil, nil
}

// openSheet returns a sheet that stands before its first read.
func openSheet(text string, opts Options) (*sheet, error) {
	s, err := findHeader(text, opts, true)
	if s == nil && err == nil && !opts.Labelled {
		s, err = findHeader(text, opts, false)
	}
	if s != nil || err != nil {
		return s, err
	}
	if opts.Costs { // With no header, a number could be a cost or a rate.
		return nil, errorf(0, "no header names the column arm, and one of cost, seconds and rate; want one window a row, under a header such as \"arm,boot,load,seconds\"")
	}
	// With no header, a file must be pairs of an arm and a rate from its first row on.
	for _, delimiter := range delimiters {
		if cells, _, _ := newSheet(text, delimiter).next(); len(cells) > 1 && readNumber(cells[1]).valid() {
			s := newSheet(text, delimiter)
			s.names, s.arm, s.rate = []string{"arm", "rate"}, 0, 1
			return s, nil
		}
	}
	first, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	return nil, errorf(1+strings.Count(text[:strings.Index(text, first)], "\n"),
		"no header names the columns arm and rate (the file starts with %.60q); want one read a row, as in \"B,1480.5\", with a rate in work per second and not a time", first)
}

func readCSV(text string, opts Options) ([]Row, error) {
	if len(text) > maxCSVBytes {
		return nil, errorf(0, "the file is larger than the limit of %d MiB for CSV", maxCSVBytes>>20)
	}
	s, err := openSheet(text, opts)
	if err != nil {
		return nil, err
	}
	var rows []Row
	var table [][]string
	var numbers []number
	for {
		cells, line, err := s.next()
		switch {
		case err != nil:
			return nil, err
		case cells == nil:
			if err := s.checkCutRates(rows, table, opts.Costs); err != nil {
				return nil, err
			}
			return rows, setRates(rows, numbers, s.reader.Comma, opts.Decimal)
		case len(cells) == len(s.names) && words(cells[s.rate]) == s.names[s.rate] && slices.Equal(simplify(cells), s.names):
			s.section++
			continue
		case len(rows) == maxRows:
			return nil, errTooManyRows(line)
		case opts.Costs && len(cells) > len(s.names):
			return nil, errorf(line, "the row has more cells than the header; write numbers with a decimal point and no grouping, as in 1480.0")
		case s.swallowsRows(cells):
			return nil, errorf(line, "a quotation mark opens here and is not closed on this line")
		}
		row := Row{Line: line, Label: cell(cells, s.arm), Measure: measureOf(s.names[s.rate]), section: s.section, plain: s.reader.Comma == ','}
		for i, c := range cells {
			if i != s.arm && i != s.rate && c != "" {
				row.fields = append(row.fields, field{s.name(i), c})
			}
		}
		rows, table, numbers = append(rows, row), append(table, cells), append(numbers, readNumber(cell(cells, s.rate)))
	}
}

func cell(cells []string, i int) string {
	if i < 0 || i >= len(cells) {
		return ""
	}
	return cells[i]
}

// name returns a column's heading, or its number if it has none.
func (s *sheet) name(i int) string {
	if name := cell(s.names, i); name != "" {
		return name
	}
	return "column " + strconv.Itoa(i+1)
}

// swallowsRows reports whether a quoted cell runs on over lines that look like reads.
func (s *sheet) swallowsRows(cells []string) bool {
	for _, c := range cells {
		for _, line := range strings.Split(c, "\n")[1:] {
			if readNumber(cell(strings.Split(line, string(s.reader.Comma)), s.rate)).valid() {
				return true
			}
		}
	}
	return false
}
