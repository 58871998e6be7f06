package compare

import (
	"fmt"
	"math"

	"github.com/cacheon-go/cacheon/internal/vec"
	"github.com/cacheon-go/cacheon/verify/tensor"
)

// Limits say how far rounding can take each row from its reference. They forgive
// no element, where the validator's comparators forgive a share of them.
type Limits struct {
	// Scale holds the size of each row's values. Worst and Typical are shares of it.
	Scale []float32
	// An element may be off by Rel·|want| + Worst·Scale.
	Rel, Worst float64
	// Typical limits the root mean square of a row's errors.
	Typical float64
	// Gain limits a relative bias that the whole tensor shares.
	Gain float64
}

// settled returns the result of tensors that are unlike, empty, or not covered by the limits.
func (b Limits) settled(got, want *tensor.Tensor) (Result, bool) {
	switch err := alike(got, want); {
	case err != nil:
		return unscored("allowance", WrongShape, err.Error()), true
	case got.Len() == 0:
		return Result{Pass: true, Metric: "allowance"}, true
	case len(b.Scale) != want.Rows():
		return uncovered(), true
	}
	return Result{}, false
}

func uncovered() Result {
	return unscored("allowance", WrongShape, "the bound does not cover every row")
}

// A rowError sums up one row. Its worst and typical errors are shares of their allowances.
type rowError struct {
	worst, typical float64
	maxAbs         float32
	// bias is Σ want·(got-want)/s², and weight is Σ (want/s)².
	bias, weight float64
}

// Within holds got to the limits. The score is the largest share of any
// allowance that got uses, so up to 1 passes.
func Within(got, want *tensor.Tensor, b Limits) Result {
	if r, ok := b.settled(got, want); ok {
		return r
	}
	w := got.Width()
	rows := make([]rowError, got.Rows())
	spread(len(rows), max(1, 1<<17/w), func(lo, hi int) {
		a, e := make([]float32, w), make([]float32, w)
		for r := lo; r < hi; r++ {
			got.Read(a, r*w)
			want.Read(e, r*w)
			rows[r] = measureRow(a, e, float64(b.Scale[r]), b)
		}
	})
	var all rowError
	roughest := 0
	for r, row := range rows {
		if row.typical > all.typical {
			all.typical, roughest = row.typical, r
		}
		all.worst, all.maxAbs = max(all.worst, row.worst), max(all.maxAbs, row.maxAbs)
		all.bias, all.weight = all.bias+row.bias, all.weight+row.weight
	}
	gain := share(math.Abs(all.bias), b.Gain*all.weight+4*b.Typical*math.Sqrt(all.weight))
	r := Result{Metric: "allowance", Score: Float(max(all.worst, all.typical, gain)), MaxAbs: Float(all.maxAbs)}
	switch {
	case all.worst > 1:
		r.Miss = Locate(got, want, func(row int, a, e []float32, bad []bool) {
			for j := range a {
				bad[j] = elementShare(a[j], e[j], b.Worst*float64(b.Scale[row]), b.Rel) > 1
			}
		})
	case all.typical > 1:
		r.Detail = fmt.Sprintf("the error of row %d is %.3g of its scale, and rounding explains %.3g", roughest, all.typical*b.Typical, b.Typical)
		r.Miss = Locate(got, want, func(row int, a, e []float32, bad []bool) {
			for j := range a {
				bad[j] = rows[row].typical > 1 && float64(abs(a[j]-e[j])) > b.Typical*float64(b.Scale[row])
			}
		})
	case gain > 1:
		r.Reason = WrongNorm
		r.Detail = fmt.Sprintf("the result is %.6g times the reference, a bias that rounding does not explain", 1+all.bias/all.weight)
		return r
	default:
		r.Pass = true
		return r
	}
	r.Reason = BelowThreshold
	return r
}

// share returns used/allowed, and is never NaN.
func share(used, allowed float64) float64 {
	if used == 0 {
		return 0
	}
	if s := used / allowed; s == s {
		return s
	}
	return math.Inf(1)
}

func elementShare(a, e float32, floor, rel float64) float64 {
	if a == e && a <= math.MaxFloat32 {
		return 0
	}
	return share(math.Abs(float64(a)-float64(e)), rel*math.Abs(float64(e))+floor)
}

// measureRow sums up the errors of the row a against its reference e. It uses both as scratch space.
func measureRow(a, e []float32, scale float64, b Limits) rowError {
	var (
		row     rowError
		squares float64
		done    int
		floor   = b.Worst * scale
	)
	// A row that is well inside its allowance is summed in float32 with vector
	// instructions. Dividing by the scale first keeps the squares in range.
	if scale > 1e-25 && scale < 1e25 && floor > 0 {
		maxAbs, worst, n := matchFast(a, e, float32(0.99*floor), float32(0.99*b.Rel), float32(floor), float32(b.Rel))
		if d, want := a[:n], e[:n]; n > 0 {
			vec.Add(d, want, -1)
			vec.Scale(d, float32(1/scale))
			vec.Scale(want, float32(1/scale))
			s2 := scale * scale
			row = rowError{worst: float64(worst), maxAbs: maxAbs, bias: s2 * float64(vec.Dot(want, d)), weight: s2 * float64(vec.Dot(want, want))}
			squares, done = s2*float64(vec.Dot(d, d)), n
		}
	}
	counted := done
	for j := done; j < len(a); j++ {
		row.worst = max(row.worst, elementShare(a[j], e[j], floor, b.Rel))
		if finite(a[j]) && finite(e[j]) {
			want := float64(e[j])
			d := float64(a[j]) - want
			row.maxAbs = max(row.maxAbs, float32(math.Abs(d)))
			squares, row.bias, row.weight = squares+d*d, row.bias+want*d, row.weight+want*want
			counted++
		}
	}
	row.typical = share(math.Sqrt(squares/float64(max(counted, 1))), b.Typical*scale)
	if scale == 0 {
		row.bias, row.weight = 0, 0
	} else {
		row.bias, row.weight = row.bias/(scale*scale), row.weight/(scale*scale)
	}
	return row
}
