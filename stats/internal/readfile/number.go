package readfile

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// FarApart is a ratio that two rates of one comparison are unlikely to reach.
const FarApart = 30

// A number is a cell as it reads with each decimal mark, where it reads at all.
type number struct {
	text, unit       string
	point, comma     float64
	pointOK, commaOK bool
}

// withUnit splits a cell such as "1480 tok/s". An exponent is part of the number.
var withUnit = pattern(`^([^\pL]*\d(?:e[-+]?\d+)?)[\s\p{Zs}]*([/\pL][^\d]*)$`)

func readNumber(text string) number {
	// Spreadsheets keep a number as text with a leading apostrophe, or as ="1".
	n, digits := number{text: text}, strings.Trim(strings.ToLower(text), "='\" ")
	if m := withUnit().FindStringSubmatch(digits); m != nil {
		digits, n.unit = m[1], m[2]
	}
	// Only a unit that scales nothing may stand in a cell, so "1.5k/s" is no number.
	if n.unit == "" || tokensPerSecond().MatchString(n.unit) {
		n.point, n.pointOK = parseDecimal(digits, ".", ',')
		n.comma, n.commaOK = parseDecimal(digits, ",", '.')
	}
	return n
}

var tokensPerSecond = pattern(`^tok(ens?)?/s(ec)?$`)

func (n number) valid() bool { return n.pointOK || n.commaOK }

func (n number) ambiguous() bool { return n.pointOK && n.commaOK && strings.ContainsAny(n.text, ".,") }

// value reads the number with the mark if it can, and else with the other.
func (n number) value(mark rune) float64 {
	if n.commaOK && (mark == ',' || !n.pointOK) {
		return n.comma
	}
	return n.point
}

// fault says why the cell is no rate, or is "".
func (n number) fault() string {
	switch {
	case n.text == "":
		return "is missing"
	case timeUnit().MatchString(words(n.unit)):
		return fmt.Sprintf("is %.40q, which %s", n.text, unitFault(n.unit))
	case !n.valid():
		return fmt.Sprintf("is %.40q, which is not a number", n.text)
	}
	return ""
}

// parseDecimal reads s with a decimal mark, and digits grouped by the other
// mark, a space, an apostrophe or an underscore. A code page's no-break space or
// apostrophe reads as U+FFFD.
func parseDecimal(s, mark string, other rune) (float64, bool) {
	whole, fraction, hasMark := strings.Cut(s, mark)
	separates := func(r rune) bool { return r == other || unicode.IsSpace(r) || strings.ContainsRune("'’_\ufffd", r) }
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
func setRates(rows []Row, numbers []number, delimiter, mark rune) error {
	if i := slices.IndexFunc(numbers, number.ambiguous); i >= 0 && mark == 0 {
		if mark = decimalMark(numbers, delimiter); mark == 0 {
			n := numbers[i]
			return errorf(rows[i].Line, "%.40q may be %v or %v, and the other rates do not say which; name the decimal mark with --decimal, or leave out digit grouping", n.text, n.point, n.comma)
		}
	}
	for i, n := range numbers {
		rows[i].Rate, rows[i].Fault = n.value(mark), n.fault()
		if rows[i].number, rows[i].Blank = n, n.text == ""; rows[i].Measure != Rate && !rows[i].Blank && !n.valid() {
			rows[i].Fault = fmt.Sprintf("is %.40q, which is not a plain number", n.text)
		}
	}
	return nil
}

// decimalMark settles numbers such as 1,480 from the others. It returns 0 where
// the verdict would rest on a guess.
func decimalMark(numbers []number, delimiter rune) rune {
	var points, commas, anyComma bool
	for _, n := range numbers {
		points, commas = points || n.pointOK && !n.commaOK, commas || n.commaOK && !n.pointOK
		anyComma = anyComma || strings.Contains(n.text, ",")
	}
	// A mark is plausible if it leaves the rates close to one another.
	near := func(mark rune) bool {
		var rates []float64
		for _, n := range numbers {
			if n.value(mark) > 0 {
				rates = append(rates, n.value(mark))
			}
		}
		return len(rates) == 0 || slices.Max(rates) <= FarApart*slices.Min(rates)
	}
	point, comma := near('.'), near(',')
	switch {
	case commas: // Some number reads only with a decimal comma, so all must agree with that.
		if !points && comma {
			return ','
		}
	case !points && delimiter == ';': // If every rate scales alike, the verdict is the same either way.
		if point && comma {
			return ','
		}
	case point, !comma && !anyComma:
		return '.'
	}
	return 0
}

// ReadList reads rates as typed on a command line: "100,100.4" or "100 100.4".
// With semicolons between them they may have decimal commas: "100;100,4".
func ReadList(list string) ([]Row, error) {
	delimiter, cells := ',', strings.Split(list, ",")
	if strings.Contains(list, ";") {
		delimiter, cells = ';', strings.Split(strings.TrimSuffix(strings.TrimSpace(list), ";"), ";")
	} else if len(cells) == 1 && !withUnit().MatchString(strings.TrimSpace(list)) {
		delimiter, cells = ' ', strings.Fields(list)
	}
	rows, numbers := make([]Row, len(cells)), make([]number, len(cells))
	for i, c := range cells {
		numbers[i] = readNumber(strings.TrimSpace(c))
		if i == 0 || delimiter == ';' {
			continue
		}
		a, b := numbers[i-1].value('.'), numbers[i].value('.')
		if joined := cells[i-1] + string(delimiter) + c; min(a, b) > 0 && max(a, b) > FarApart*min(a, b) && readNumber(joined).valid() {
			return nil, errorf(0, "%.40q may be one number, or the two rates %v and %v; write each rate with a decimal point and no grouping, as in 1480.0", joined, a, b)
		}
	}
	return rows, setRates(rows, numbers, delimiter, 0)
}
