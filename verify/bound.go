package verify

import (
	"fmt"
	"math"
	"slices"

	"github.com/cacheon-go/cacheon/internal/vec"
	"github.com/cacheon-go/cacheon/verify/reference"
	"github.com/cacheon-go/cacheon/verify/tensor"
)

// CompareBound holds got to the limits of a [reference.Bound]: row by row
// against the reference's own scale, with no miss forgiven. The score is the
// largest share of any allowance that got uses, so up to 1 passes.
func CompareBound(got, want *tensor.Tensor, b *reference.Bound) Comparison {
	switch err := alike(got, want); {
	case err != nil:
		return unscored("allowance", WrongShape, err.Error())
	case got.Len() == 0:
		return Comparison{Pass: true, Metric: "allowance"}
	case b == nil || len(b.Scale) != want.Rows() || !got.DType.IsFloat() && (b.Scores == nil || b.Scores.Rows() != want.Rows()):
		return unscored("allowance", WrongShape, "the bound does not cover every row")
	case got.DType.IsFloat() && b.Ranked:
		return boundRanking(got, want, b)
	case got.DType.IsFloat():
		return boundValues(got, want, b)
	}
	return boundIndices(got, want, b)
}

// A rowError sums up one row. The first two are shares of their allowances.
type rowError struct {
	worst, typical float64
	maxAbs         float32
	// bias is Σ want·(got-want)/s², and weight is Σ (want/s)².
	bias, weight float64
}

func boundValues(got, want *tensor.Tensor, b *reference.Bound) Comparison {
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
	r := Comparison{Metric: "allowance", Score: Float(max(all.worst, all.typical, gain)), MaxAbs: Float(all.maxAbs)}
	switch {
	case all.worst > 1:
		r.Miss = locate(got, want, func(row int, a, e []float32, bad []bool) {
			for j := range a {
				bad[j] = elementShare(a[j], e[j], b.Worst*float64(b.Scale[row]), b.Rel) > 1
			}
		})
	case all.typical > 1:
		r.Detail = fmt.Sprintf("the error of row %d is %.3g of its scale, and rounding explains %.3g", roughest, all.typical*b.Typical, b.Typical)
		r.Miss = locate(got, want, func(row int, a, e []float32, bad []bool) {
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

// measureRow overwrites a and e.
func measureRow(a, e []float32, scale float64, b *reference.Bound) rowError {
	var (
		row     rowError
		squares float64
		done    int
		floor   = b.Worst * scale
	)
	// Elements well inside their allowance go in float32, in units of the scale.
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

func boundIndices(got, want *tensor.Tensor, b *reference.Bound) Comparison {
	columns := b.Scores.Width()
	scoresOf := func(row int) []float32 {
		scores := make([]float32, columns)
		b.Scores.Read(scores, row*columns)
		return scores
	}
	return firstBroken(got, want, []rule{
		{WrongPadding, "-1 must stand exactly where no index is left to choose", func(_ int, a, e []float32, bad []bool) {
			for j := range a {
				bad[j] = (e[j] < 0) != (a[j] == -1)
			}
		}},
		{BelowThreshold, "an index is out of range or hidden", func(row int, a, e []float32, bad []bool) {
			scores := scoresOf(row)
			for j, id := range a {
				bad[j] = e[j] >= 0 && (id < 0 || id >= float32(columns) || scores[int(id)] < -math.MaxFloat32)
			}
		}},
		{BelowThreshold, "an index is repeated in its row", func(_ int, a, _ []float32, bad []bool) {
			for j, id := range a {
				bad[j] = id >= 0 && slices.Contains(a[:j], id)
			}
		}},
		{BelowThreshold, "an index was chosen over a clearly better one", func(row int, a, _ []float32, bad []bool) {
			scores := scoresOf(row)
			rest := slices.Clone(scores)
			for _, id := range a {
				if id >= 0 {
					rest[int(id)] = float32(math.Inf(-1))
				}
			}
			best := float64(slices.Max(append(rest, float32(math.Inf(-1)))))
			for j, id := range a {
				bad[j] = id >= 0 && best > float64(scores[int(id)])+b.Worst*float64(b.Scale[row])
			}
		}},
	})
}

// boundRanking judges scores by their order alone.
func boundRanking(got, want *tensor.Tensor, b *reference.Bound) Comparison {
	return firstBroken(got, want, []rule{
		{NonFinite, "a score is NaN or +inf", func(_ int, a, _ []float32, bad []bool) {
			for j, v := range a {
				bad[j] = !(v <= math.MaxFloat32)
			}
		}},
		{BelowThreshold, "a score is out of order with a clearly different one in its row", func(row int, a, e []float32, bad []bool) {
			margin := b.Worst * float64(b.Scale[row])
			off := func(j int) float64 { return elementShare(a[j], e[j], 1, 0) }
			for i := range a {
				for j := range a {
					if float64(e[i]) > float64(e[j])+margin && a[i] <= a[j] {
						if off(i) >= off(j) {
							bad[i] = true
						} else {
							bad[j] = true
						}
					}
				}
			}
		}},
	})
}

// A rule is one thing that must hold of every row.
type rule struct {
	reason Reason
	detail string
	marks  rowRule
}

// firstBroken applies rules in order, so each may rely on those before it.
func firstBroken(got, want *tensor.Tensor, rules []rule) Comparison {
	for _, rule := range rules {
		if miss := locate(got, want, rule.marks); miss != nil {
			return Comparison{Metric: "allowance", Score: Float(math.Inf(1)), Reason: rule.reason, Detail: rule.detail, Miss: miss}
		}
	}
	return Comparison{Pass: true, Metric: "allowance"}
}
