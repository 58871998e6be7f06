package stats

import (
	"cmp"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/cacheon-go/cacheon/stats/internal/readfile"
)

// ParseBoots reads a file of boots, in the formats of [ParseReads]. Besides arm, a row
// has the columns boot and, if there are several, load. Without the column boot, arms
// such as B1 and B2 name them, or else each row is a boot of its own. Boots
// run in the order of their numbers, or else of the file.
//
// A row with a cost is a window. The cost is the column cost; or the inverse of rate;
// or seconds, over the column dollars if there is one. With Prices in the policy,
// prompt_tokens, cached_tokens and output_tokens give the dollars.
//
// A row with a value for a gate's metric is a turn. The column met counts the turns
// that met the service promise, among the row's turns, or 1 if that column is empty.
func (p BootPolicy) ParseBoots(r io.Reader, opts ParseOptions) ([]Boot, error) {
	return only(p.ParseGroups(r, nil, opts))
}

// ParseGroups is [BootPolicy.ParseBoots] for a file of several comparisons, as in [ParseGroups].
func (p BootPolicy) ParseGroups(r io.Reader, by []string, opts ParseOptions) ([]Group[Boot], error) {
	return parseGroups(r, by, opts, true, func(rows []readfile.Row, arms []Arm) ([]Boot, error) {
		boots, err := p.bootsOf(rows, arms, opts.Decimal)
		return boots, classify(BadFile, err)
	})
}

// A bootTable holds the numbers of a file by column and row. An empty cell is NaN.
type bootTable map[string][]float64

func (p BootPolicy) bootsOf(rows []readfile.Row, arms []Arm, decimal rune) ([]Boot, error) {
	columns, metrics := []string{"load", "max_concurrency", "dollars", "turns", "met"}, map[string]bool{}
	if p.Prices != (Prices{}) {
		columns = append(columns, "prompt_tokens", "cached_tokens", "output_tokens")
	}
	for _, g := range p.Gates {
		columns, metrics[g.Metric] = append(columns, g.Metric), true
	}
	table, err := readfile.Numbers(rows, columns, decimal)
	if err != nil {
		return nil, err
	}

	type key struct {
		arm  Arm
		name string
	}
	boots, order := map[key]*Boot{}, []key(nil)
	windows := map[int][]int{} // The rows that have a cost, by load.
	names := bootNames(rows)
	for i, row := range rows {
		k := key{arms[i], names[i]}
		if k.name == "" {
			return nil, errorf(BadFile, row.Line, "the row does not name its boot")
		}
		if boots[k] == nil {
			boots[k], order = &Boot{Arm: k.arm, Line: row.Line}, append(order, k)
		}
		load, err := bootTable(table).add(boots[k], row, i, p.Prices, metrics)
		if err != nil {
			return nil, err
		}
		if !row.Blank {
			windows[load] = append(windows[load], i)
		}
	}
	for _, load := range slices.Sorted(maps.Keys(windows)) {
		if err := checkWindows(rows, arms, windows[load], append(columns, "boot", "window")); err != nil {
			return nil, err
		}
	}

	// A sheet may have been sorted by cost, and which boot came first matters.
	number := func(k key) int { return parseLabel(k.name).number }
	stems := map[key]bool{} // Names such as a1 and f9 are not numbered.
	for _, k := range order {
		stems[key{k.arm, strings.TrimRight(k.name, "0123456789")}] = true
	}
	if len(stems) <= 2 && !slices.ContainsFunc(order, func(k key) bool { return number(k) < 0 }) {
		slices.SortStableFunc(order, func(a, b key) int { return cmp.Compare(number(a), number(b)) })
	}
	var all []Boot
	for _, k := range order {
		all = append(all, *boots[k])
	}
	return all, nil
}

// bootNames returns the name of each row's boot: that in the column boot, or else a
// label such as B2, or else the row's own number.
func bootNames(rows []readfile.Row) (names []string) {
	named := slices.ContainsFunc(rows, func(r readfile.Row) bool { return r.Cell("boot") != "" })
	numbered := !slices.ContainsFunc(rows, func(r readfile.Row) bool { l := parseLabel(r.Label); return l.arm == "" || l.number < 0 })
	for i, row := range rows {
		switch {
		case named:
			names = append(names, row.Cell("boot"))
		case numbered:
			names = append(names, strconv.Itoa(parseLabel(row.Label).number))
		default:
			names = append(names, strconv.Itoa(i))
		}
	}
	return names
}

// checkWindows refuses the rows at the indexes unless they are of one comparison, apart from the columns given.
func checkWindows(rows []readfile.Row, arms []Arm, indexes []int, columns []string) error {
	some, theirArms := make([]readfile.Row, len(indexes)), make([]Arm, len(indexes))
	for n, i := range indexes {
		some[n], theirArms[n] = rows[i].Without(columns), arms[i]
	}
	return readfile.CheckOneComparison(some, theirArms)
}

func (t bootTable) has(column string, i int) bool {
	return t[column] != nil && !math.IsNaN(t[column][i])
}

// or returns the number in a cell, or else the one given.
func (t bootTable) or(column string, i int, empty float64) float64 {
	if t.has(column, i) {
		return t[column][i]
	}
	return empty
}

// add puts row i into its boot, and returns its load.
func (t bootTable) add(b *Boot, row readfile.Row, i int, prices Prices, metrics map[string]bool) (sessions int, err error) {
	for _, column := range []string{"load", "max_concurrency", "turns", "met"} {
		if n := t.or(column, i, 0); n != math.Trunc(n) || n < 0 || n > 1e9 {
			return 0, errorf(BadFile, row.Line, "%s is %v; want a whole number from 0 to a billion", column, n)
		}
	}
	sessions = int(t.or("load", i, t.or("max_concurrency", i, 0)))
	at := slices.IndexFunc(b.Loads, func(l Load) bool { return l.Sessions == sessions })
	if at < 0 {
		if at = len(b.Loads); at == maxLoads {
			return 0, errorf(BadFile, row.Line, "a boot has more than the limit of %d loads", maxLoads)
		}
		b.Loads = append(b.Loads, Load{Sessions: sessions})
	}
	load, isTurn := &b.Loads[at], t.has("met", i)
	if isTurn {
		met, turns := int(t["met"][i]), int(t.or("turns", i, 1))
		if load.Met, load.Turns = load.Met+met, load.Turns+turns; met > turns {
			return 0, errorf(BadFile, row.Line, "met is %d, which is more than the row's %d turns", met, turns)
		}
	}
	for metric := range metrics {
		if !t.has(metric, i) {
			continue
		}
		if isTurn = true; load.Samples == nil {
			load.Samples = map[string][]float64{}
		}
		load.Samples[metric] = append(load.Samples[metric], t[metric][i])
	}
	if row.Blank && isTurn {
		return sessions, nil
	}
	costs, err := t.costs(row, i, prices)
	load.Costs = append(load.Costs, costs...)
	return sessions, err
}

const maxLoads = 1000

// costs returns the cost of row i, or of each of its windows.
func (t bootTable) costs(row readfile.Row, i int, prices Prices) (costs []float64, _ error) {
	for _, w := range row.Windows {
		costs = append(costs, w.Seconds/float64(w.Tokens))
	}
	switch {
	case row.Windows != nil:
		return costs, nil
	case row.Fault != "":
		return nil, errorf(BadRate, row.Line, "the window's cost or rate %s", row.Fault)
	case !positive(row.Rate):
		return nil, errorf(BadRate, row.Line, "the window's cost or rate is %v; it must be finite and above zero", row.Rate)
	case row.Measure == readfile.Rate:
		return []float64{1 / row.Rate}, nil
	case row.Measure == readfile.Cost || t["dollars"] == nil && t["output_tokens"] == nil:
		return []float64{row.Rate}, nil
	}
	prompt, cached := t.or("prompt_tokens", i, math.NaN()), t.or("cached_tokens", i, 0)
	cached = min(cached, prompt)
	dollars := t.or("dollars", i, ((prompt-cached)*prices.Input+cached*prices.CachedInput+t.or("output_tokens", i, math.NaN())*prices.Output)/1e6)
	if !positive(dollars) || cached < 0 {
		return nil, errorf(BadRate, row.Line, "the window needs dollars above zero, or prompt_tokens and output_tokens that are worth some")
	}
	return []float64{row.Rate / dollars}, nil
}
