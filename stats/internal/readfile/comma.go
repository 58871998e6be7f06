package readfile

import (
	"math"
	"strings"
)

var (
	proseHeading = pattern(`^$|\b(notes?|comments?|remarks?|description|info|label|name|units?)\b`)
	thousands    = pattern(`^[1-9]\d{0,2},\d{3}(\.\d+)?$`)
)

// checkCutRates refuses a rate that an unquoted comma may have cut in two, as in
// "B,1,480.2". The digits after the comma count as a cell of their own only if
// their column is one of numbers throughout, or in a sparse file wherever it is filled.
func (s *sheet) checkCutRates(rows []Row, table [][]string, sparse bool) error {
	if s.reader.Comma != ',' {
		return nil
	}
	prose := proseHeading().MatchString(cell(s.names, s.rate+1))
	numeric, constant := !prose, true
	least := math.Inf(1) // The least rate that is surely not the thousands of another.
	for _, cells := range table {
		rate, after := cell(cells, s.rate), cell(cells, s.rate+1)
		if sparse && rate == "" {
			continue
		}
		numeric = numeric && (sparse && after == "" || readNumber(after).valid() && len(cells) == len(s.names))
		constant = constant && after == cell(table[0], s.rate+1)
		if n := readNumber(rate); n.valid() && !thousands().MatchString(rate+","+after) {
			least = min(least, n.value('.'))
		}
	}
	for i, cells := range table {
		rate, after := cell(cells, s.rate), cell(cells, s.rate+1)
		joined := rate + "," + after
		if rate == "" || after == "" || after[0] < '0' || after[0] > '9' || !readNumber(joined).valid() {
			continue
		}
		// A rate with a point, such as 100.125, is whole if the next cell has a column to fill.
		if strings.Contains(rate, ".") && len(cells) <= len(s.names) && !prose {
			continue
		}
		if !numeric || !constant && thousands().MatchString(joined) && readNumber(rate).value('.')*FarApart < least {
			return errorf(rows[i].Line, "%.40q may be one number cut in two at its comma, or the rate %s and another cell; write the rate with a decimal point and no grouping, as in 1480.0", joined, rate)
		}
	}
	return nil
}
