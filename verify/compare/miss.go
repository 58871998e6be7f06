package compare

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/cacheon-go/cacheon/internal/parallel"
	"github.com/cacheon-go/cacheon/verify/internal/memory"
	"github.com/cacheon-go/cacheon/verify/tensor"
)

// A Miss describes the wrong elements of a tensor by the first of them.
type Miss struct {
	// Tensor is the argument's name, where it is known.
	Tensor string `json:"tensor,omitempty"`
	Index  []int  `json:"index"`
	Got    Float  `json:"got"`
	Want   Float  `json:"want"`
	// Unwritten means that the element still holds its poison.
	Unwritten bool `json:"unwritten,omitempty"`
	// Count elements of Total are wrong.
	Count int `json:"count"`
	Total int `json:"total"`
	// Pattern says what the wrong elements share, as in "last row never written".
	Pattern string `json:"pattern,omitempty"`
}

// String formats m as in
// "out[172, 0] = NaN (never written), want 0.0312; 4096 of 708608 wrong: last row never written".
func (m *Miss) String() string {
	if m.Total == 0 {
		return m.Pattern
	}
	index := make([]string, len(m.Index))
	for i, v := range m.Index {
		index[i] = strconv.Itoa(v)
	}
	got, want := distinctly(float64(m.Got), float64(m.Want))
	if m.Unwritten {
		got += " (never written)"
	}
	text := fmt.Sprintf("%s[%s] = %s, want %s; %d of %d wrong", cmp.Or(m.Tensor, "got"), strings.Join(index, ", "), got, want, m.Count, m.Total)
	if m.Pattern != "" {
		text += ": " + m.Pattern
	}
	return text
}

// distinctly formats two numbers with the few digits that tell them apart.
func distinctly(a, b float64) (x, y string) {
	format := func(v float64, digits int) string {
		if v == math.Trunc(v) && math.Abs(v) <= math.MaxInt32 {
			return strconv.Itoa(int(v))
		}
		return strconv.FormatFloat(v, 'g', digits, 64)
	}
	for digits := 4; digits <= 9 && x == y; digits++ {
		x, y = format(a, digits), format(b, digits)
	}
	return x, y
}

// A census counts wrong elements.
type census struct {
	first                             int
	count, unwritten, zero, nonFinite int
	columns                           []bool
	dot, gotSquares, wantSquares      float64
}

// Locate describes the elements that a rule of your own finds wrong, and returns
// nil if there are none. The rule is called for each row, from several goroutines,
// and marks wrong elements in bad, which starts out false.
func Locate(got, want *tensor.Tensor, rule func(row int, got, want []float32, bad []bool)) *Miss {
	if err := alike(got, want); err != nil {
		return &Miss{Pattern: err.Error()}
	}
	w := got.Width()
	if got.Len() == 0 {
		return nil
	}
	var (
		mu   sync.Mutex
		rows = make([]bool, got.Rows())
		all  = census{first: got.Len(), columns: make([]bool, w)}
	)
	spread(len(rows), max(1, 1<<17/w), func(lo, hi int) {
		a, e, bad := make([]float32, w), make([]float32, w), make([]bool, w)
		part := census{first: got.Len(), columns: make([]bool, w)}
		for r := lo; r < hi; r++ {
			got.Read(a, r*w)
			want.Read(e, r*w)
			rule(r, a, e, bad)
			if rows[r] = slices.Contains(bad, true); rows[r] {
				part.addRow(got, r*w, a, e, bad)
				clear(bad)
			}
		}
		if part.count > 0 {
			mu.Lock()
			defer mu.Unlock()
			all.merge(part)
		}
	})
	if all.count == 0 {
		return nil
	}
	return &Miss{
		Index: got.Index(all.first), Got: Float(got.At(all.first)), Want: Float(want.At(all.first)),
		Unwritten: memory.Poisoned(got)(all.first), Count: all.count, Total: got.Len(), Pattern: all.pattern(rows, got),
	}
}

func (c *census) addRow(got *tensor.Tensor, start int, a, e []float32, bad []bool) {
	unwritten := memory.Poisoned(got)
	for j, wrong := range bad {
		if !wrong {
			continue
		}
		c.first, c.columns[j] = min(c.first, start+j), true
		c.count++
		switch v := a[j]; {
		case unwritten(start + j):
			c.unwritten++
		case !finite(v):
			c.nonFinite++
		case v == 0:
			c.zero++
		}
		x, y := float64(a[j]), float64(e[j])
		c.dot, c.gotSquares, c.wantSquares = c.dot+x*y, c.gotSquares+x*x, c.wantSquares+y*y
	}
}

func (c *census) merge(p census) {
	c.first = min(c.first, p.first)
	c.count, c.unwritten, c.zero, c.nonFinite = c.count+p.count, c.unwritten+p.unwritten, c.zero+p.zero, c.nonFinite+p.nonFinite
	c.dot, c.gotSquares, c.wantSquares = c.dot+p.dot, c.gotSquares+p.gotSquares, c.wantSquares+p.wantSquares
	for j, wrong := range p.columns {
		c.columns[j] = c.columns[j] || wrong
	}
}

// pattern says where the wrong elements lie and how they are wrong, given the rows that hold one.
func (c *census) pattern(rows []bool, got *tensor.Tensor) string {
	if c.count == 1 {
		return ""
	}
	how := "wrong"
	switch {
	case c.unwritten == c.count:
		how = "never written"
	case c.nonFinite == c.count:
		how = "NaN or infinite"
	case c.zero == c.count:
		how = "zero"
	case got.DType.IsFloat() && c.count >= 8 && c.dot*c.dot > 0.9995*c.gotSquares*c.wantSquares:
		how = fmt.Sprintf("%.3g times the reference", c.dot/c.wantSquares)
	}
	inRows, inColumns := describe(rows, "row"), describe(c.columns, "column")
	switch {
	case inRows != "" && inColumns != "":
		return fmt.Sprintf("%s of %s %s", inColumns, inRows, how)
	case inRows != "" || inColumns != "":
		return inRows + inColumns + " " + how
	case c.count == got.Len():
		return "every element " + how
	case how != "wrong":
		return "all of them " + how
	case 2*c.count > got.Len():
		return "throughout"
	}
	return "scattered"
}

// describe names the marked positions if they are few, a run or evenly spaced.
// It is empty if all are marked, or if they have no pattern.
func describe(marked []bool, noun string) string {
	var at []int
	for i, m := range marked {
		if m {
			at = append(at, i)
		}
	}
	n, first, last := len(at), at[0], at[len(at)-1]
	run := last-first+1 == n
	switch {
	case n == len(marked):
		return ""
	case n == 1 && last == len(marked)-1:
		return "last " + noun
	case n == 1:
		return fmt.Sprintf("%s %d", noun, first)
	case run && last == len(marked)-1:
		return fmt.Sprintf("last %d %ss", n, noun)
	case run:
		return fmt.Sprintf("%ss %d to %d", noun, first, last)
	case n == 2:
		return fmt.Sprintf("%ss %d and %d", noun, first, last)
	}
	step := at[1] - first
	for i, v := range at {
		if v != first+i*step {
			return ""
		}
	}
	return fmt.Sprintf("one %s in %d, from %d,", noun, step, first)
}

// spread runs a loop on all cores. A comparison is too short to need cancelling.
func spread(n, span int, f func(lo, hi int)) { _ = parallel.For(context.Background(), n, span, f) }
