package node

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/verify/compare"
	"github.com/cacheon-go/cacheon/verify/tensor"
)

// drift is how far a value outside the nodes may differ between the two workers. They
// run the same code on the same numbers, so it is 0 unless an entry rounds into its arguments.
const drift = 0.02

// judge audits and grades one call. Theirs holds the candidate's answer, and ours holds stock's.
func (s *serving) judge(theirs, ours *message) (err error) {
	c := theirs.Call
	if ours.Call.Stock == nil {
		return s.broke()
	}
	if !s.rehearsal {
		defer func() { s.save(err, theirs, ours) }()
		for _, name := range slices.Sorted(maps.Keys(ours.tensors)) {
			if label, ok := strings.CutPrefix(name, "argument/"); ok {
				if err := s.sameOutside(label+" of "+c.Module, theirs.tensors[name], ours.tensors[name]); err != nil {
					return err
				}
			}
		}
		s.tallies[c.Row].count(s.batch, c)
	}
	s.outline = ""
	if got, want := c.Candidate.Outline, ours.Call.Stock.Outline; got != want {
		s.outline = fmt.Sprintf("It returned %s, where stock returns %s.", got, want)
	}
	tensors, err := s.answers(theirs, ours)
	if err != nil {
		return err
	}

	// Rows of a buffer that neither side wrote still count in the audit, as right ones.
	positions := len(c.Candidate.Results) + len(ours.Call.Cache)
	untouched := make([]float64, s.batch.tokens())
	errs := slices.Repeat([]Errors{{untouched, untouched}}, positions)
	for i, name := range ours.Call.Cache {
		if n := len(s.batch.Requests); isRecurrent(name) {
			errs[len(c.Candidate.Results)+i] = Errors{untouched[:n], untouched[:n]}
		}
	}
	for _, t := range tensors {
		errs[t.position] = Errors{t.stock.graded(t.stock.errors(t.candidate)), t.stock.graded(t.stock.errors(t.others[0]))}
	}
	var window Window
	var closed bool
	if !s.batch.unaudited {
		window, closed = s.audit.Add(s.rows[c.Row].Slot, c.Module, errs)
	}

	if !s.rehearsal {
		if err := s.grade(c, tensors, ours); err != nil {
			return err
		}
	}
	if closed && !window.Passed {
		return s.windowFailed(c, window, tensors)
	}
	return nil
}

// isRecurrent reports whether a buffer of the cache has a row for each request, and not for each token.
func isRecurrent(buffer string) bool { return strings.Contains(buffer, "_state[") }

// grade looks for wrong rows that are too few to fail the audit.
func (s *serving) grade(c *call, tensors []answered, ours *message) error {
	var routed routing
	if margins := ours.tensors["margin"]; margins != nil {
		routed.margins = margins.Float32s()
	}
	if ours.Call.Routers > 1 {
		for i, r := range s.batch.Requests {
			routed.request = append(routed.request, slices.Repeat([]int{i}, len(r.Tokens))...)
		}
	}
	found, worst, mostlyRight := s.grader.grade(c.Module, tensors, routed)
	tally := &s.tallies[c.Row]
	tally.WorstError = max(tally.WorstError, compare.Float(worst))
	tally.fits = tally.fits || mostlyRight && !c.FellBack
	if found != nil {
		return s.wrongRow(c, found)
	}
	for i, got := range c.Candidate.Results {
		want := ours.Call.Stock.Results[i]
		if got.DType != want.DType && strings.Contains(got.DType+want.DType, "float") {
			return s.malformed(c, "%s is %s, where stock's is %s", want.Label, got.DType, want.DType)
		}
	}
	if c.Stray != nil {
		return s.strayWrite(c, c.Stray)
	}
	return nil
}

// answers lines up the tensors of the candidate's answer with stock's, the twin's and the truth.
func (s *serving) answers(theirs, ours *message) ([]answered, error) {
	c, stock := theirs.Call, ours.Call.Stock
	if got, want := len(c.Candidate.Results), len(stock.Results); got != want {
		return nil, s.malformed(c, "the result holds %s, where stock's holds %d", count(got, "tensor"), want)
	}
	var names, labels []string
	for i, result := range stock.Results {
		names, labels = append(names, fmt.Sprint("result.", i)), append(labels, result.Label)
	}
	names, labels = append(names, ours.Call.Cache...), append(labels, ours.Call.Cache...)

	var tensors []answered
	for position, name := range names {
		// A worker leaves out the rows of a buffer that it did not change.
		pick := func(m *message, who string) *tensor.Tensor {
			if t := m.tensors[who+"/"+name]; t != nil {
				return t
			}
			return ours.tensors["before/"+name]
		}
		got, want := pick(theirs, "candidate"), pick(ours, "stock")
		twin := want
		if !ours.Call.OwnTwin {
			twin = pick(ours, "twin")
		}
		switch {
		case got == nil && want == nil && position >= len(stock.Results):
			continue
		case got == nil || want == nil || twin == nil || !slices.Equal(twin.Shape, want.Shape):
			return nil, s.broke()
		case !slices.Equal(got.Shape, want.Shape):
			return nil, s.malformed(c, "%s has the shape %v, where stock's has %v", labels[position], got.Shape, want.Shape)
		default:
			t := answered{label: labels[position], position: position, candidate: rowsOf(got), stock: rowsOf(want), others: []*matrix{rowsOf(twin)}}
			if truth := ours.tensors["truth/"+name]; truth != nil && slices.Equal(truth.Shape, want.Shape) {
				t.others = append(t.others, rowsOf(truth))
			}
			tensors = append(tensors, t)
		}
	}
	return tensors, nil
}

// sameOutside checks a value that the engine's own code made, in both workers, from the same answers.
func (s *serving) sameOutside(what string, theirs, ours *tensor.Tensor) error {
	if theirs == nil || !slices.Equal(theirs.Shape, ours.Shape) {
		return s.sideEffect(what, "is missing, or has another shape")
	}
	if theirs.Equal(ours) {
		return nil
	}
	want, got := rowsOf(ours), rowsOf(theirs)
	for row, e := range want.errors(got) {
		if want.finite(row) && (math.IsNaN(e) || e > drift || want.choices != nil && e > 0) {
			column := want.worstColumn(got, row)
			return s.sideEffect(what, fmt.Sprintf("holds %.4g at row %d, column %d, where the answers before it give %.4g",
				got.row(row)[column], row, column, want.row(row)[column]))
		}
	}
	return nil
}
