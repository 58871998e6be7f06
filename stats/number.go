package stats

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// A number is a cell as it reads with each decimal mark, where it reads at all.
type number struct {
	text             string
	point, comma     float64
	pointOK, commaOK bool
}

func (n number) invalid() bool   { return !n.pointOK && !n.commaOK }
func (n number) ambiguous() bool { return n.pointOK && n.commaOK && cmp.Compare(n.point, n.comma) != 0 }

// value reads the number with the mark if it can, and else with the other.
func (n number) value(mark rune) float64 {
	if n.commaOK && (mark == ',' || !n.pointOK) {
		return n.comma
	}
	return n.point
}

func readNumber(text string) number {
	// Spreadsheets keep a number as text with a leading apostrophe, or as ="1".
	s := strings.Trim(strings.ToLower(text), "='\" ")
	for _, unit := range []string{"tokens/sec", "tokens/s", "token/s", "tok/sec", "tok/s"} {
		s = strings.TrimSpace(strings.TrimSuffix(s, unit))
	}
	s = strings.Replace(s, "−", "-", 1)
	n := number{text: text}
	n.point, n.pointOK = parseDecimal(s, ".", ',')
	n.comma, n.commaOK = parseDecimal(s, ",", '.')
	return n
}

// parseDecimal reads s with a decimal mark, and digits grouped by the other
// mark, a space, an apostrophe or an underscore.
func parseDecimal(s, mark string, other rune) (float64, bool) {
	whole, fraction, hasMark := strings.Cut(s, mark)
	separates := func(r rune) bool { return r == other || unicode.IsSpace(r) || strings.ContainsRune("'’_", r) }
	if strings.ContainsFunc(whole, separates) {
		unsigned := strings.TrimLeft(whole, "+-")
		groups := strings.Split(strings.Map(func(r rune) rune {
			if separates(r) {
				return ' '
			}
			return r
		}, unsigned), " ")
		if !grouped(groups) {
			return 0, false
		}
		whole = whole[:len(whole)-len(unsigned)] + strings.Join(groups, "")
	}
	if hasMark {
		whole += "." + fraction
	}
	f, err := strconv.ParseFloat(whole, 64)
	return f, (err == nil || errors.Is(err, strconv.ErrRange)) && !strings.ContainsAny(whole, "x_")
}

// grouped reports whether the digits are in threes, or in twos and a last three as in India.
func grouped(groups []string) bool {
	for i, g := range groups {
		ok := len(g) == 3
		if i == 0 {
			ok = g != "" && len(g) <= 3 && g[0] != '0'
		} else if i < len(groups)-1 {
			ok = ok || len(g) == 2
		}
		if !ok || strings.Trim(g, "0123456789") != "" {
			return false
		}
	}
	return true
}

// setRates gives each row its number, read with the file's decimal mark.
func setRates(rows []row, numbers []number, delimiter, mark rune) error {
	if i := slices.IndexFunc(numbers, number.ambiguous); i >= 0 && mark == 0 {
		if mark = decimalMark(numbers, delimiter); mark == 0 {
			n := numbers[i]
			return errorf(BadFile, rows[i].Line, "%.40q may be %v or %v, and the other rates do not say which; name the decimal mark with --decimal, or leave out digit grouping", n.text, n.point, n.comma)
		}
	}
	for i, n := range numbers {
		if rows[i].Rate = n.value(mark); n.text == "" {
			rows[i].fault = "is missing"
		} else if n.invalid() {
			rows[i].fault = fmt.Sprintf("is %.40q, which is not a number", n.text)
		}
	}
	return nil
}

// decimalMark settles numbers such as 1,480 from the others; 0 if it cannot.
func decimalMark(numbers []number, delimiter rune) rune {
	var points, commas, anyComma bool
	for _, n := range numbers {
		points, commas = points || n.pointOK && !n.commaOK, commas || n.commaOK && !n.pointOK
		anyComma = anyComma || strings.Contains(n.text, ",")
	}
	plausible := func(mark rune) bool {
		var rates []float64
		for _, n := range numbers {
			if positive(n.value(mark)) {
				rates = append(rates, n.value(mark))
			}
		}
		return len(rates) == 0 || slices.Max(rates) <= implausibleRatio*slices.Min(rates)
	}
	switch point, comma := plausible('.'), plausible(','); {
	case delimiter == ',' && !anyComma, points && !commas && point:
		return '.'
	case commas && !points && comma:
		return ','
	case points || commas || !point || !comma:
		// The marks conflict, or the two readings give different verdicts.
		if point && !points && !commas && delimiter == ',' {
			return '.' // "1,480" beside 998, in a file whose commas separate
		}
		return 0
	case delimiter == ';':
		// Every rate scales alike, so the verdict is the same either way.
		return ','
	}
	return '.'
}

// ParseRates reads one arm's rates as typed on a command line: "100,100.4".
// With semicolons between them, they may have decimal commas: "100;100,4".
func ParseRates(arm Arm, list string) ([]float64, error) {
	if strings.TrimSpace(list) == "" {
		return nil, nil
	}
	delimiter, cells := ',', strings.Split(list, ",")
	if strings.Contains(list, ";") {
		delimiter, cells = ';', strings.Split(strings.TrimSuffix(strings.TrimSpace(list), ";"), ";")
	} else if len(cells) == 1 && !strings.Contains(list, "/") {
		// Spaces separate here, since "100 101" is far likelier two rates than one.
		cells = strings.Fields(list)
	}
	rows, numbers := make([]row, len(cells)), make([]number, len(cells))
	for i, c := range cells {
		numbers[i] = readNumber(strings.TrimSpace(c))
	}
	if err := setRates(rows, numbers, delimiter, 0); err != nil {
		return nil, err
	}
	reads, err := label(rows, slices.Repeat([]Arm{arm}, len(rows)))
	if err != nil {
		return nil, err
	}
	rates := make([]float64, len(reads))
	for i, r := range reads {
		rates[i] = r.Rate
	}
	return rates, nil
}
