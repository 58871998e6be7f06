package node

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/cacheon-go/cacheon/verify/tensor"
)

// RowErrors returns the audit's error for each row of an answer. A row is one
// index of the first dimension, or one element of a tensor with fewer than two.
// Its error is ‖answer − stock‖ / ‖stock‖ or, for integers, the share of its
// positions that differ. Rows in which stock is not finite are left out.
// The two tensors must have one shape.
func RowErrors(answer, stock *tensor.Tensor) ([]float64, error) {
	if answer == nil || stock == nil {
		return nil, errors.New("node: a tensor is missing")
	}
	if err := errors.Join(answer.Validate(), stock.Validate()); err != nil {
		return nil, err
	}
	if !slices.Equal(answer.Shape, stock.Shape) {
		return nil, fmt.Errorf("the shape %v is not stock's %v", answer.Shape, stock.Shape)
	}
	s := rowsOf(stock)
	return s.graded(s.errors(rowsOf(answer))), nil
}

// A matrix is a tensor as the audit sees it: rows of float32 or, for choices, of integers.
type matrix struct {
	rows, width int
	values      []float32
	choices     []int     // set if the tensor holds integers
	norms       []float64 // made on demand
}

func rowsOf(t *tensor.Tensor) *matrix {
	m := &matrix{rows: t.Len(), width: 1, values: t.Float32s()}
	if len(t.Shape) > 1 {
		m.rows, m.width = t.Shape[0], t.Len()/max(1, t.Shape[0])
	}
	if !t.DType.IsFloat() {
		m.choices = t.Ints()
	}
	return m
}

func (m *matrix) row(i int) []float32 { return m.values[i*m.width : (i+1)*m.width] }

func (m *matrix) norm(i int) float64 {
	if m.norms == nil {
		m.norms = make([]float64, m.rows)
		for r := range m.norms {
			for _, v := range m.row(r) {
				m.norms[r] += float64(v) * float64(v)
			}
			m.norms[r] = math.Sqrt(m.norms[r])
		}
	}
	return m.norms[i]
}

func (m *matrix) finite(i int) bool { return !math.IsNaN(m.norm(i)) && !math.IsInf(m.norm(i), 0) }

// errors returns the audit's error of each row of another matrix against m, which is stock.
func (m *matrix) errors(other *matrix) []float64 {
	errs := make([]float64, m.rows)
	for i := range errs {
		var sum float64
		if m.choices != nil {
			for j := i * m.width; j < (i+1)*m.width; j++ {
				if other.choices != nil && other.choices[j] != m.choices[j] || other.values[j] != m.values[j] {
					sum++
				}
			}
			errs[i] = sum / float64(max(1, m.width))
			continue
		}
		theirs := other.row(i)
		for j, v := range m.row(i) {
			d := float64(theirs[j] - v)
			sum += d * d
		}
		errs[i] = math.Sqrt(sum) / max(m.norm(i), 1e-12)
	}
	return errs
}

// graded leaves out the errors of the rows in which m is not finite.
func (m *matrix) graded(errs []float64) []float64 {
	kept := make([]float64, 0, len(errs))
	for i, e := range errs {
		if m.finite(i) {
			kept = append(kept, e)
		}
	}
	return kept
}

// worstColumn returns where a row of another matrix is furthest from m's.
func (m *matrix) worstColumn(other *matrix, i int) int {
	column, worst := 0, float32(0)
	for j, v := range other.row(i) {
		want := m.row(i)[j]
		if d := max(v-want, want-v); v != want && (d > worst || d != d && worst == worst) {
			column, worst = j, d
		}
	}
	return column
}
