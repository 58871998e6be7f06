package verify

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/verify/tensor"
)

// A Comparator scores an output exactly as the validator does, weak spots
// included. Only the fields that its mode reads matter.
type Comparator struct {
	Mode catalog.ComparatorMode `json:"mode"`
	// An element matches if its error is at most Atol + Rtol·|want|.
	Atol float64 `json:"atol,omitempty"`
	Rtol float64 `json:"rtol,omitempty"`

	MinRatio  float64 `json:"min_ratio,omitempty"`
	MinCosine float64 `json:"min_cosine,omitempty"`
	// MaxRelNormErr adds a test of the norm to the cosine's, unless it is 0.
	MaxRelNormErr float64 `json:"max_rel_norm_err,omitempty"`
	TopK          int     `json:"top_k,omitempty"`
	MinOverlap    float64 `json:"min_overlap,omitempty"`
}

// NewComparator returns the comparator for a slot's rule and one of its
// contract's tolerances.
func NewComparator(rule catalog.Correctness, tol catalog.Tolerance) Comparator {
	return Comparator{
		Mode: rule.Mode, Atol: tol.Atol.Float(), Rtol: tol.Rtol.Float(),
		MinRatio: rule.MinRatio.Float(), MinCosine: rule.MinCosine.Float(), MaxRelNormErr: rule.MaxRelNormErr.Float(),
		TopK: rule.TopK, MinOverlap: rule.MinOverlap.Float(),
	}
}

// A Reason says why a comparison failed.
type Reason string

// The reasons.
const (
	BelowThreshold Reason = "below_threshold"
	NonFinite      Reason = "non_finite"
	WrongShape     Reason = "shape"
	WrongPadding   Reason = "padding"
	EmptyReference Reason = "empty_reference"
	WrongNorm      Reason = "norm"
)

// A Comparison is a comparator's result.
type Comparison struct {
	Pass   bool   `json:"pass"`
	Reason Reason `json:"reason,omitempty"`
	// Metric names the score: "ratio", "cosine" or "overlap", and "allowance" for [CompareBound].
	Metric string `json:"metric"`
	Score  Float  `json:"score"`
	MaxAbs Float  `json:"max_abs"`
	MaxRel Float  `json:"max_rel"`
	// Detail states a failure with its threshold.
	Detail string `json:"detail,omitempty"`
	// Miss locates a failure, where single elements are to blame.
	Miss *Miss `json:"miss,omitempty"`
}

// Compare scores got against want, on all cores. The tensors may differ in
// dtype and strides.
func (c Comparator) Compare(got, want *tensor.Tensor) Comparison {
	if err := alike(got, want); err != nil {
		return unscored("ratio", WrongShape, err.Error())
	}
	switch c.Mode {
	case catalog.TopKOverlap:
		if got.DType.IsFloat() {
			return c.compareScores(got, want)
		}
		return c.compareIndices(got, want)
	case catalog.AllClose, catalog.MatchedRatio, catalog.Cosine:
		return c.compareValues(got, want)
	}
	return unscored("ratio", BelowThreshold, fmt.Sprintf("unknown comparator %q", c.Mode))
}

// alike reports why two tensors cannot be compared element by element.
func alike(got, want *tensor.Tensor) error {
	if err := cmp.Or(got.Validate(), want.Validate()); err != nil {
		return err
	}
	if !slices.Equal(got.Shape, want.Shape) {
		return fmt.Errorf("shape %v, want %v", got.Shape, want.Shape)
	}
	return nil
}

func unscored(metric string, reason Reason, detail string) Comparison {
	inf := Float(math.Inf(1))
	return Comparison{Metric: metric, Reason: reason, Detail: detail, MaxAbs: inf, MaxRel: inf}
}

// require records a float32 score, which is widened before it meets the threshold.
func (r *Comparison) require(score float32, threshold float64, format string) {
	r.Score = Float(score)
	if r.Pass = float64(score) >= threshold; !r.Pass {
		r.Reason, r.Detail = BelowThreshold, fmt.Sprintf(format, score, threshold)
	}
}

func (c Comparator) compareValues(got, want *tensor.Tensor) Comparison {
	t := c.tally(got, want)
	if t.nonFinite {
		r := unscored("ratio", NonFinite, "actual has non-finite values")
		r.Miss = locate(got, want, func(_ int, a, _ []float32, bad []bool) {
			for j, v := range a {
				bad[j] = !finite(v)
			}
		})
		return r
	}
	r := Comparison{Metric: "ratio", MaxAbs: Float(t.maxAbs), MaxRel: Float(t.maxRel)}
	ratio := float32(1)
	if n := got.Len(); n > 0 {
		ratio = float32(n-t.misses) / float32(n)
	}
	switch c.Mode {
	case catalog.AllClose:
		r.Score = Float(ratio)
		if r.Pass = t.misses == 0; !r.Pass {
			r.Reason = BelowThreshold
		}
	case catalog.MatchedRatio:
		r.require(ratio, c.MinRatio, "matched %.4f < min_ratio %v")
	case catalog.Cosine:
		r.Metric = "cosine"
		a, e := math.Sqrt(t.gotSquares), math.Sqrt(t.wantSquares)
		r.require(float32(t.dot/(max(a, 1e-8)*max(e, 1e-8))), c.MinCosine, "cosine %.5f < min_cosine %v")
		if off := math.Abs(a-e) / (e + 1e-12); r.Pass && c.MaxRelNormErr > 0 && off > c.MaxRelNormErr {
			r.Pass, r.Reason = false, WrongNorm
			r.Detail = fmt.Sprintf("the norm is off by %.4f > max_rel_norm_err %v", off, c.MaxRelNormErr)
		}
	}
	if !r.Pass {
		atol, rtol := float32(c.Atol), float32(c.Rtol)
		r.Miss = locate(got, want, func(_ int, a, e []float32, bad []bool) {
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

// tally sums fixed spans in order, so that the result is the same on any number of cores.
func (c Comparator) tally(got, want *tensor.Tensor) tally {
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
			t.add(a[:m], e[:m], float32(c.Atol), float32(c.Rtol))
			if c.Mode == catalog.Cosine {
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

func (c Comparator) compareScores(got, want *tensor.Tensor) Comparison {
	if miss := locate(got, want, func(_ int, a, _ []float32, bad []bool) {
		for j, v := range a {
			bad[j] = v != v || v > math.MaxFloat32
		}
	}); miss != nil {
		r := unscored("overlap", NonFinite, "actual has NaN or +inf block scores")
		r.Miss = miss
		return r
	}
	k := min(c.TopK, got.Width())
	unchosen := func(_ int, a, e []float32, bad []bool) {
		for _, j := range largest(e, k) {
			bad[j] = true
		}
		for _, j := range largest(a, k) {
			bad[j] = false
		}
	}
	r := Comparison{Metric: "overlap"}
	if k < 1 || got.Rows() == 0 {
		r.Reason, r.Detail = EmptyReference, "reference selected no blocks"
		return r
	}
	miss, all := locate(got, want, unchosen), k*got.Rows()
	kept := all
	if miss != nil {
		kept -= miss.Count
	}
	if r.require(float32(float64(kept)/float64(all)), c.MinOverlap, "topk_overlap %.4f < min_overlap %v"); !r.Pass {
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

func (c Comparator) compareIndices(got, want *tensor.Tensor) Comparison {
	r := Comparison{Metric: "overlap"}
	if r.Miss = locate(got, want, func(_ int, a, e []float32, bad []bool) {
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
	if r.require(float32(sum/float64(rows)), c.MinOverlap, "topk_overlap %.4f < min_overlap %v"); !r.Pass {
		r.Miss = locate(got, want, func(_ int, a, e []float32, bad []bool) {
			for j := range a {
				bad[j] = e[j] >= 0 && !slices.Contains(a, e[j])
			}
		})
	}
	return r
}

// merge keeps the first failure, the worse score and the larger errors.
func (r *Comparison) merge(next Comparison) {
	score := min(r.Score, next.Score)
	if r.Metric == "allowance" {
		score = max(r.Score, next.Score)
	}
	maxAbs, maxRel := max(r.MaxAbs, next.MaxAbs), max(r.MaxRel, next.MaxRel)
	if r.Pass && !next.Pass {
		*r = next
	}
	r.Score, r.MaxAbs, r.MaxRel = score, maxAbs, maxRel
}

func abs(v float32) float32 { return math.Float32frombits(math.Float32bits(v) &^ (1 << 31)) }

func finite(v float32) bool { return abs(v) <= math.MaxFloat32 }
