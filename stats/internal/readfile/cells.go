package readfile

import (
	"cmp"
	"encoding/json"
	"math"
	"slices"
	"strings"
)

// Cell returns the row's text under a heading, in any spelling of it, or "".
func (r Row) Cell(heading string) string { return r.cell(words(heading)) }

func (r Row) cell(name string) string {
	if i := slices.IndexFunc(r.fields, func(f field) bool { return f.name == name }); i >= 0 && r.fields[i].value != "null" {
		return r.fields[i].value
	}
	return ""
}

// Without returns the row without the columns that have the headings.
func (r Row) Without(headings []string) Row {
	names := simplify(headings)
	r.fields = slices.DeleteFunc(slices.Clone(r.fields), func(f field) bool { return slices.Contains(names, f.name) })
	return r
}

// A Group holds the rows that have the same text in some columns.
type Group struct {
	Key  []string
	Rows []Row
}

// Split parts rows by the columns with the headings, in the order in which the groups first appear.
func Split(rows []Row, headings []string) ([]Group, error) {
	var groups []Group
	names, index := simplify(headings), map[string]int{}
	for _, row := range rows {
		var key []string
		for i, name := range names {
			if key = append(key, row.cell(name)); key[i] != "" {
				continue
			}
			if !slices.ContainsFunc(rows, func(r Row) bool { return r.cell(name) != "" }) {
				return nil, errorf(0, "there is no column %.40q to group by; besides the arm and the rate, the first row has %s", headings[i], rows[0].headings())
			}
			return nil, errorf(row.Line, "%.40q is empty, so the row is in no group", headings[i])
		}
		id, _ := json.Marshal(key)
		at, known := index[string(id)]
		if !known {
			at, index[string(id)], groups = len(groups), len(groups), append(groups, Group{Key: key})
		}
		groups[at].Rows = append(groups[at].Rows, row)
	}
	return groups, nil
}

// headings lists the first few of the row's other columns.
func (r Row) headings() string {
	names := []string{"none"}
	for i, f := range r.fields[:min(len(r.fields), 20)] {
		names = append(names[:i], asKey(f.name[:min(len(f.name), 40)]))
	}
	return strings.Join(names, ", ")
}

// Numbers reads the columns with the headings, by heading and row. An empty cell is
// NaN, and a column with no value is left out. True and false are 1 and 0. These
// numbers are not all ratios, so a decimal mark that nothing settles is refused.
func Numbers(rows []Row, headings []string, decimal rune) (map[string][]float64, error) {
	truths := map[string]string{"true": "1", "false": "0"}
	table := map[string][]float64{}
	var points, commas bool
	var doubtful []func(mark rune) error
	note := func(n number) { points, commas = points || n.pointOK && !n.commaOK, commas || n.commaOK && !n.pointOK }
	for _, row := range rows {
		note(row.number)
	}
	for _, heading := range headings {
		name := words(heading)
		for i, row := range rows {
			text := row.cell(name)
			if text == "" {
				continue
			}
			if table[heading] == nil {
				table[heading] = slices.Repeat([]float64{math.NaN()}, len(rows))
			}
			n := readNumber(cmp.Or(truths[strings.ToLower(text)], text))
			if !n.valid() || math.IsNaN(n.value('.')) {
				return nil, errorf(row.Line, "%s is %.40q, which is not a number", heading, text)
			}
			note(n)
			if table[heading][i] = n.value('.'); n.ambiguous() && !(row.plain && decimal == 0 && !strings.Contains(text, ",")) {
				doubtful = append(doubtful, func(mark rune) error {
					if table[heading][i] = n.value(mark); mark == 0 {
						return errorf(row.Line, "%.40q may be %v or %v, and the other numbers do not say which; name the decimal mark with --decimal", text, n.point, n.comma)
					}
					return nil
				})
			}
		}
	}
	if decimal == 0 && points != commas {
		decimal = map[bool]rune{true: '.', false: ','}[points]
	}
	for _, settle := range doubtful {
		if err := settle(decimal); err != nil {
			return nil, err
		}
	}
	return table, nil
}
