package stats

import (
	"encoding/csv"
	"errors"
	"io"
	"slices"
	"strings"
	"unicode"
)

// maxTitleRows is how many rows may stand above the header.
const maxTitleRows = 100

// A sheet is a CSV file read with one delimiter.
type sheet struct {
	reader    *csv.Reader
	delimiter rune
	header    []string // nil if the file has none
	arm, rate int      // columns; arm is -1 if there is none
	pending   []string // the first row of a file without a header
}

func newSheet(text string, delimiter rune) *sheet {
	r := csv.NewReader(strings.NewReader(text))
	r.Comma, r.FieldsPerRecord, r.LazyQuotes = delimiter, -1, true
	r.TrimLeadingSpace = delimiter != '\t'
	return &sheet{reader: r, delimiter: delimiter}
}

// next returns the next row that holds something and is no comment, or nil.
func (s *sheet) next() (cells []string, line int, err error) {
	for cells = s.pending; ; cells = nil {
		if s.pending = nil; cells == nil {
			cells, err = s.reader.Read()
		}
		if parse, ok := errors.AsType[*csv.ParseError](err); ok {
			return nil, 0, errorf(BadFile, parse.Line, "%v", parse.Err)
		} else if err == io.EOF {
			return nil, 0, nil
		}
		for i := range cells {
			cells[i] = strings.TrimSpace(cells[i])
		}
		line, _ = s.reader.FieldPos(0)
		// A first cell such as "#1" or "#N/A" is no comment.
		comment := strings.HasPrefix(cells[0], "# ") || strings.HasPrefix(cells[0], "#") && len(cells) == 1
		if !comment && slices.ContainsFunc(cells, func(c string) bool { return strings.Trim(c, "-:= ") != "" }) {
			return cells, line, nil
		}
	}
}

// heading reduces a column's title to lowercase words, without its unit.
func heading(cell string) string {
	if i := strings.IndexAny(cell, "(["); i > 0 {
		cell = cell[:i]
	}
	return strings.Join(strings.FieldsFunc(strings.ToLower(cell), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }), " ")
}

// column finds the one column with the first of the names that any has; -1 if none.
func column(header []string, line int, names ...string) (int, error) {
	for _, name := range names {
		named := func(cell string) bool { return heading(cell) == name }
		if i := slices.IndexFunc(header, named); i >= 0 && slices.ContainsFunc(header[i+1:], named) {
			return -1, errorf(BadFile, line, "two columns are named %s; keep one", name)
		} else if i >= 0 {
			return i, nil
		}
	}
	return -1, nil
}

// findHeader reports whether the delimiter yields a header, or a first read.
func (s *sheet) findHeader(needArm bool) (found bool, err error) {
	for range maxTitleRows {
		cells, line, err := s.next()
		if cells == nil {
			return false, err
		}
		if s.arm, err = column(cells, line, "arm", "tag", "role"); err != nil {
			return false, err
		}
		if s.rate, err = column(cells, line, "rate", "rate tok s", "rate tokens s", "output throughput", "throughput", "tokens per second", "tokens s", "tok s"); err != nil {
			return false, err
		}
		if s.rate >= 0 && (s.arm >= 0 || !needArm) {
			s.header = cells
			return true, nil
		}
		if arm, _ := parseArm(cells[0]); arm != "" && len(cells) > 1 && !readNumber(cells[1]).invalid() {
			s.arm, s.rate, s.pending = 0, 1, cells
			return true, nil
		}
	}
	return false, nil
}

func openSheet(text string, needArm bool) (*sheet, error) {
	if len(text) > maxCSVBytes {
		return nil, errorf(BadFile, 0, "the file is larger than the limit of %d MiB for CSV", maxCSVBytes>>20)
	}
	var bare *sheet
	for _, delimiter := range ";\t,| " {
		s := newSheet(text, delimiter)
		if found, err := s.findHeader(needArm); err != nil || found && s.header != nil {
			return s, err
		} else if found && bare == nil {
			bare = s
		}
	}
	if bare != nil && bare.startsFile(text) {
		return bare, nil
	}
	first, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	line := 1 + strings.Count(text[:strings.Index(text, first)], "\n")
	return nil, errorf(BadFile, line, "no header names the columns arm and rate (the file starts with %.60q); want one read a row, as in \"B,1480.5\"", first)
}

// startsFile reports whether nothing stands above a headerless sheet's first
// read. A row there could be a header that names something else, such as seconds.
func (s *sheet) startsFile(text string) bool {
	first, _, _ := newSheet(text, s.delimiter).next()
	return slices.Equal(first, s.pending)
}

func parseCSV(text string, opts ParseOptions) ([]row, error) {
	s, err := openSheet(text, opts.Arms == nil)
	if err != nil {
		return nil, err
	}
	var rows []row
	var numbers []number
	for {
		cells, line, err := s.next()
		switch {
		case err != nil:
			return nil, err
		case cells == nil:
			return rows, setRates(rows, numbers, s.delimiter, opts.Decimal)
		case s.header != nil && slices.EqualFunc(cells, s.header, strings.EqualFold):
			continue
		case len(rows) == maxReads:
			return nil, errTooManyReads(line)
		}
		if err := s.checkWidth(cells, line); err != nil {
			return nil, err
		}
		rows = append(rows, row{Read: Read{Line: line}, label: cell(cells, s.arm)})
		numbers = append(numbers, readNumber(cell(cells, s.rate)))
	}
}

func cell(cells []string, i int) string {
	if i < 0 || i >= len(cells) {
		return ""
	}
	return cells[i]
}

// checkWidth refuses a row whose rate the delimiter may have cut in two, or
// that has swallowed the rows after it.
func (s *sheet) checkWidth(cells []string, line int) error {
	for _, c := range cells {
		for _, rest := range strings.Split(c, "\n")[1:] {
			label, _, cut := strings.Cut(rest, string(s.delimiter))
			if arm, _ := parseArm(label); cut && arm != "" {
				return errorf(BadFile, line, "a quotation mark opens here and is not closed on this line")
			}
		}
	}
	width := max(len(s.header), 2)
	after := cell(cells, s.rate+1)
	unnamed := cell(s.header, s.rate+1) == ""
	if (s.delimiter == ',' || s.delimiter == ' ') && after != "" && '0' <= after[0] && after[0] <= '9' && (unnamed || len(cells) > width) {
		joined := cells[s.rate] + string(s.delimiter) + after
		return errorf(BadFile, line, "the row has more cells than columns, so %.40q may be one number cut at %q; put it in quotes, or write it as in 1480.5", joined, s.delimiter)
	}
	return nil
}
