package compare

import (
	"cmp"
	"math"
	"slices"

	"github.com/cacheon-go/cacheon/verify/tensor"
)

// Overlap passes got if it selects at least the share minOverlap of what want
// selects. A row of floats selects its topK largest scores. A row of integers
// lists its selection, padded with -1.
func Overlap(got, want *tensor.Tensor, topK int, minOverlap float64) Result {
	if err := alike(got, want); err != nil {
		return unscored("ratio", WrongShape, err.Error())
	}
	if got.DType.IsFloat() {
		return overlapOfScores(got, want, topK, minOverlap)
	}
	return overlapOfIndices(got, want, minOverlap)
}

func overlapOfScores(got, want *tensor.Tensor, topK int, minOverlap float64) Result {
	if miss := Locate(got, want, func(_ int, a, _ []float32, bad []bool) {
		for j, v := range a {
			bad[j] = v != v || v > math.MaxFloat32
		}
	}); miss != nil {
		r := unscored("overlap", NonFinite, "actual has NaN or +inf block scores")
		r.Miss = miss
		return r
	}
	k := min(topK, got.Width())
	unchosen := func(_ int, a, e []float32, bad []bool) {
		for _, j := range largest(e, k) {
			bad[j] = true
		}
		for _, j := range largest(a, k) {
			bad[j] = false
		}
	}
	r := Result{Metric: "overlap"}
	if k < 1 || got.Rows() == 0 {
		r.Reason, r.Detail = EmptyReference, "reference selected no blocks"
		return r
	}
	miss, all := Locate(got, want, unchosen), k*got.Rows()
	kept := all
	if miss != nil {
		kept -= miss.Count
	}
	if r.require(float32(float64(kept)/float64(all)), minOverlap, "topk_overlap %.4f < min_overlap %v"); !r.Pass {
		r.Miss = miss
	}
	return r
}

// largest returns the positions of the k largest values. Of equals, the first wins.
func largest(values []float32, k int) []int {
	order := make([]int, len(values))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(values[j], values[i]) })
	return order[:k]
}

// overlapOfIndices averages the overlap over the rows that select anything.
func overlapOfIndices(got, want *tensor.Tensor, minOverlap float64) Result {
	r := Result{Metric: "overlap"}
	if r.Miss = Locate(got, want, func(_ int, a, e []float32, bad []bool) {
		for j := range a {
			bad[j] = e[j] < 0 && a[j] != -1
		}
	}); r.Miss != nil {
		r.Reason, r.Detail = WrongPadding, "selection padding was not rewritten to -1"
		return r
	}
	var (
		a, e, w = got.Ints(), want.Ints(), got.Width()
		sum     float64
		rows    int
	)
	for lo := 0; lo < len(a); lo += w {
		wanted, found := 0, 0
		for _, id := range e[lo : lo+w] {
			if id >= 0 {
				wanted++
				if slices.Contains(a[lo:lo+w], id) {
					found++
				}
			}
		}
		if wanted > 0 {
			sum += float64(float32(found) / float32(wanted))
			rows++
		}
	}
	if rows == 0 {
		r.Reason, r.Detail = EmptyReference, "reference selected no blocks"
		return r
	}
	if r.require(float32(sum/float64(rows)), minOverlap, "topk_overlap %.4f < min_overlap %v"); !r.Pass {
		r.Miss = Locate(got, want, func(_ int, a, e []float32, bad []bool) {
			for j := range a {
				bad[j] = e[j] >= 0 && !slices.Contains(a, e[j])
			}
		})
	}
	return r
}
