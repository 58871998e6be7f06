package compare

import (
	"fmt"
	"math"

	"github.com/cacheon-go/cacheon/verify/tensor"
)

// A Tolerance lets an element match if its error is at most Atol + Rtol·|want|.
type Tolerance struct{ Atol, Rtol float64 }

// AllClose passes got if every element matches. The score is the share that do.
func AllClose(got, want *tensor.Tensor, tol Tolerance) Result {
	return byElement(got, want, tol, false, func(r *Result, t tally) {
		r.Score = Float(t.ratio(got.Len()))
		if r.Pass = t.misses == 0; !r.Pass {
			r.Reason = BelowThreshold
		}
	})
}

// MatchedRatio passes got if at least the share minRatio of its elements match.
func MatchedRatio(got, want *tensor.Tensor, tol Tolerance, minRatio float64) Result {
	return byElement(got, want, tol, false, func(r *Result, t tally) {
		r.require(t.ratio(got.Len()), minRatio, "matched %.4f < min_ratio %v")
	})
}

// Cosine passes got if its cosine with want is at least minCosine and, unless
// maxNormErr is 0, its norm is off by no more than that share. The tolerance
// only chooses the elements that a failure's [Miss] describes.
func Cosine(got, want *tensor.Tensor, tol Tolerance, minCosine, maxNormErr float64) Result {
	return byElement(got, want, tol, true, func(r *Result, t tally) {
		r.Metric = "cosine"
		a, e := math.Sqrt(t.gotSquares), math.Sqrt(t.wantSquares)
		r.require(float32(t.dot/(max(a, 1e-8)*max(e, 1e-8))), minCosine, "cosine %.5f < min_cosine %v")
		if off := math.Abs(a-e) / (e + 1e-12); r.Pass && maxNormErr > 0 && off > maxNormErr {
			r.Pass, r.Reason = false, WrongNorm
			r.Detail = fmt.Sprintf("the norm is off by %.4f > max_rel_norm_err %v", off, maxNormErr)
		}
	})
}

// byElement tallies the tensors, lets score decide, and locates a failure. A
// value that is not finite fails before any score. With products, the tally
// includes the sums that a cosine needs.
func byElement(got, want *tensor.Tensor, tol Tolerance, products bool, score func(*Result, tally)) Result {
	if err := alike(got, want); err != nil {
		return unscored("ratio", WrongShape, err.Error())
	}
	atol, rtol := float32(tol.Atol), float32(tol.Rtol)
	t := tallyOf(got, want, atol, rtol, products)
	if t.nonFinite {
		r := unscored("ratio", NonFinite, "actual has non-finite values")
		r.Miss = Locate(got, want, func(_ int, a, _ []float32, bad []bool) {
			for j, v := range a {
				bad[j] = !finite(v)
			}
		})
		return r
	}
	r := Result{Metric: "ratio", MaxAbs: Float(t.maxAbs), MaxRel: Float(t.maxRel)}
	if score(&r, t); !r.Pass {
		r.Miss = Locate(got, want, func(_ int, a, e []float32, bad []bool) {
			for j := range a {
				bad[j] = !(abs(a[j]-e[j]) <= atol+float32(rtol*abs(e[j])))
			}
		})
	}
	return r
}

// A tally is what one pass over a pair of float tensors learns.
type tally struct {
	misses                       int
	nonFinite                    bool
	maxAbs, maxRel               float32
	dot, gotSquares, wantSquares float64
}

// ratio returns the share of n elements that matched.
func (t tally) ratio(n int) float32 {
	if n == 0 {
		return 1
	}
	return float32(n-t.misses) / float32(n)
}

// tallyOf sums fixed spans in order, so that the result is the same on any number of cores.
func tallyOf(got, want *tensor.Tensor, atol, rtol float32, products bool) tally {
	const span, block = 1 << 17, 1 << 11
	n := got.Len()
	parts := make([]tally, (n+span-1)/span)
	spread(n, span, func(lo, hi int) {
		var a, e [block]float32
		var t tally
		for i := lo; i < hi && !t.nonFinite; i += block {
			m := min(block, hi-i)
			got.Read(a[:m], i)
			want.Read(e[:m], i)
			t.add(a[:m], e[:m], atol, rtol)
			if products {
				t.addProducts(a[:m], e[:m])
			}
		}
		parts[lo/span] = t
	})
	var sum tally
	for _, t := range parts {
		sum.misses += t.misses
		sum.nonFinite = sum.nonFinite || t.nonFinite
		sum.maxAbs, sum.maxRel = max(sum.maxAbs, t.maxAbs), max(sum.maxRel, t.maxRel)
		sum.dot, sum.gotSquares, sum.wantSquares = sum.dot+t.dot, sum.gotSquares+t.gotSquares, sum.wantSquares+t.wantSquares
	}
	return sum
}

func (t *tally) add(a, e []float32, atol, rtol float32) {
	maxAbs, maxRel, n := matchFast(a, e, atol, rtol, 1e-12, 1)
	t.maxAbs, t.maxRel = max(t.maxAbs, maxAbs), max(t.maxRel, maxRel)
	t.addEach(a[n:], e[n:], atol, rtol)
}

// addEach is add without vector instructions. The conversions forbid a fused
// multiply-add, which would move the bound by an ulp.
func (t *tally) addEach(a, e []float32, atol, rtol float32) {
	e = e[:len(a)]
	for i, v := range a {
		size := abs(e[i])
		d := abs(v - e[i])
		if !(d <= atol+float32(rtol*size)) {
			t.misses++
		}
		if !finite(v) {
			t.nonFinite = true
		}
		if !(d <= t.maxAbs) {
			t.maxAbs = max(t.maxAbs, d)
		}
		if rel := d / (size + 1e-12); !(rel <= t.maxRel) {
			t.maxRel = max(t.maxRel, rel)
		}
	}
}

func (t *tally) addProducts(a, e []float32) {
	for i := range a {
		x, y := float64(a[i]), float64(e[i])
		t.dot += x * y
		t.gotSquares += x * x
		t.wantSquares += y * y
	}
}

func abs(v float32) float32 { return math.Float32frombits(math.Float32bits(v) &^ (1 << 31)) }

func finite(v float32) bool { return abs(v) <= math.MaxFloat32 }
