package stats

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxFileBytes = 256 << 20 // sglang's --output-details makes lines of many megabytes
	maxCSVBytes  = 16 << 20
	maxReads     = 100_000
)

// ParseOptions settle what a file leaves open. The zero value leaves it to the file.
type ParseOptions struct {
	// Arms gives the arm of each read in order, in place of the file's labels.
	Arms []Arm
	// Decimal is the decimal mark of a CSV file, '.' or ','.
	Decimal rune
}

// ParseReads reads a file of reads in measuring order, as CSV or as JSON lines.
//
// CSV has the columns arm and rate, among any others, and may be as a
// spreadsheet saves it in any locale. A JSON line is a [Read], or a result of
// sglang.bench_serving, whose tag names the arm and whose output_throughput is
// the rate. Where a file can be read in two ways the [*Error] names the line.
// Rates are checked by [Judge].
func ParseReads(r io.Reader, opts ParseOptions) ([]Read, error) {
	if r == nil {
		return nil, errors.New("stats: no reader")
	}
	if opts.Decimal != 0 && opts.Decimal != '.' && opts.Decimal != ',' {
		return nil, errorf(BadPolicy, 0, "the decimal mark is %q; want '.' or ','", opts.Decimal)
	}
	data, err := io.ReadAll(io.LimitReader(r, maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	text, err := decodeText(data)
	if err != nil {
		return nil, err
	}
	var rows []row
	switch start := strings.TrimSpace(text); {
	case start == "":
		return nil, errorf(BadFile, 0, "the file is empty")
	case start[0] == '{' || start[0] == '[' && strings.HasPrefix(strings.TrimSpace(start[1:]), "{"):
		rows, err = parseJSON(text)
	default:
		rows, err = parseCSV(text, opts)
	}
	if err != nil {
		return nil, err
	}
	return label(rows, opts.Arms)
}

// decodeText returns the file as UTF-8 with LF line ends, and with comments and
// the fences of a pasted Markdown block made blank.
func decodeText(data []byte) (string, error) {
	switch {
	case len(data) > maxFileBytes:
		return "", errorf(BadFile, 0, "the file is larger than the limit of %d MiB", maxFileBytes>>20)
	case bytes.HasPrefix(data, []byte("PK\x03\x04")), bytes.HasPrefix(data, []byte("\xd0\xcf\x11\xe0")):
		return "", errorf(BadFile, 0, "this is a workbook or an archive; save the sheet as CSV")
	case bytes.HasPrefix(data, []byte("\x1f\x8b")):
		return "", errorf(BadFile, 0, "this file is compressed; gunzip it first")
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	var fallback transform.Transformer = transform.Nop
	switch {
	case len(data) > 1 && data[1] == 0:
		fallback = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewDecoder()
	case len(data) > 1 && data[0] == 0:
		fallback = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder()
	case !utf8.Valid(data):
		fallback = charmap.Windows1252.NewDecoder()
	}
	data, _, err := transform.Bytes(unicode.BOMOverride(fallback), data)
	if err != nil || bytes.IndexByte(data, 0) >= 0 {
		return "", errorf(BadFile, 0, "this is not a text file; want CSV or JSON lines")
	}
	// Files joined with cat keep a byte order mark each.
	text := strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n", "\ufeff", "", "\u200b", "", "\x1a", "").Replace(string(data))
	var kept strings.Builder
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, "```") || strings.HasPrefix(line, "//") || strings.HasPrefix(line, "# ") && !strings.ContainsAny(line, ",;\t") {
			line = "\n"
		}
		kept.WriteString(line)
	}
	return strings.Map(narrow, kept.String()), nil
}

// narrow turns a full-width form into its ASCII character.
func narrow(r rune) rune {
	if '！' <= r && r <= '～' && r != '＂' {
		return r - '！' + '!'
	}
	return r
}

// A row is a read whose arm is still the file's label.
type row struct {
	Read
	label string
	// fault says why the row has no rate, as in "is missing".
	fault string
}

// ParseArm reads an arm's label in any letter case: B, C, baseline or
// candidate, perhaps with primes, quotes or a number after it, as in B′ or B2.
func ParseArm(label string) (Arm, error) {
	arm, _ := parseArm(label)
	if arm == "" {
		return "", errorf(BadReads, 0, "%.40q is not an arm; want B, C, B′, baseline or candidate", label)
	}
	return arm, nil
}

// parseArm returns "" for an unknown label. A primed arm is marked as read again.
func parseArm(label string) (arm Arm, primed bool) {
	const primes = "'′″‴’‘”“\"`´ʹʼ‛"
	name := strings.TrimRight(strings.TrimLeft(strings.ToLower(strings.TrimSpace(label)), "'"), "0123456789 \u00a0_-#.")
	bare := strings.TrimRight(name, primes)
	for _, suffix := range []string{"prime", "double", "again", "after", "before"} {
		bare = strings.TrimRight(strings.TrimSuffix(bare, suffix), " _-")
	}
	primed = bare != name && !strings.HasSuffix(name, "before")
	switch bare {
	case "b", "baseline", "base", "incumbent":
		return Baseline, primed
	case "c", "candidate", "cand":
		return Candidate, primed
	}
	return "", false
}

// label gives each row its arm, and reports the first row without a rate.
func label(rows []row, arms []Arm) ([]Read, error) {
	if len(rows) == 0 {
		return nil, errorf(BadFile, 0, "the file holds no reads")
	}
	if arms != nil && len(arms) != len(rows) {
		return nil, errorf(BadReads, 0, "%d arms were given for the file's %d reads", len(arms), len(rows))
	}
	reads := make([]Read, len(rows))
	count := map[Arm]int{}
	var first, again []int // the baseline's unprimed and primed rows
	for i, r := range rows {
		arm, primed := parseArm(r.label)
		if arms != nil {
			arm, primed = arms[i], false
		}
		const fix = "label each read B, C or B′ (sglang: --tag), or give the arms in order, as in --arms B,C,B"
		switch {
		case arms == nil && strings.TrimSpace(r.label) == "":
			return nil, errorf(BadFile, r.Line, "nothing says which arm this read measured; %s", fix)
		case arm != Baseline && arm != Candidate:
			return nil, errorf(BadFile, r.Line, "%.40q is not an arm; remove the row if it is no read, or else %s", r.label, fix)
		case r.fault != "":
			return nil, errorf(BadRate, r.Line, "the rate of %s %s", describeRead(arm, count[arm]), r.fault)
		case arm == Baseline && primed:
			again = append(again, i)
		case arm == Baseline:
			first = append(first, i)
		}
		r.Arm = arm
		reads[i] = r.Read
		count[arm]++
	}
	switch {
	case len(again) == 0 || len(first) > 0 && first[0] < again[0]:
	case len(first) == 0:
		return nil, errorf(BadReads, rows[again[0]].Line, "there is a B′, but %s is missing", describeRead(Baseline, 0))
	case len(first) == 1 && len(again) == 1:
		// Sorted by something else, but the labels say which came first.
		reads[first[0]], reads[again[0]] = reads[again[0]], reads[first[0]]
	default:
		return nil, errorf(BadReads, rows[again[0]].Line, "B′ comes before B; list the reads in the order in which they were measured")
	}
	return slices.Clip(reads), nil
}

func errTooManyReads(line int) error {
	return errorf(BadFile, line, "the file has more than the limit of %d reads", maxReads)
}
