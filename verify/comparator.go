package verify

import (
	"fmt"
	"math"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/verify/compare"
	"github.com/cacheon-go/cacheon/verify/reference"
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

// newComparator returns the comparator for a slot's rule and one of its
// contract's tolerances.
func newComparator(rule catalog.Correctness, tol catalog.Tolerance) Comparator {
	return Comparator{
		Mode: rule.Mode, Atol: tol.Atol.Float(), Rtol: tol.Rtol.Float(),
		MinRatio: rule.MinRatio.Float(), MinCosine: rule.MinCosine.Float(), MaxRelNormErr: rule.MaxRelNormErr.Float(),
		TopK: rule.TopK, MinOverlap: rule.MinOverlap.Float(),
	}
}

// Compare scores got against want by the comparison that the mode names.
func (c Comparator) Compare(got, want *tensor.Tensor) compare.Result {
	tol := compare.Tolerance{Atol: c.Atol, Rtol: c.Rtol}
	switch c.Mode {
	case catalog.AllClose:
		return compare.AllClose(got, want, tol)
	case catalog.MatchedRatio:
		return compare.MatchedRatio(got, want, tol, c.MinRatio)
	case catalog.Cosine:
		return compare.Cosine(got, want, tol, c.MinCosine, c.MaxRelNormErr)
	case catalog.TopKOverlap:
		return compare.Overlap(got, want, c.TopK, c.MinOverlap)
	}
	inf := compare.Float(math.Inf(1))
	return compare.Result{Metric: "ratio", Reason: compare.BelowThreshold, Detail: fmt.Sprintf("unknown comparator %q", c.Mode), MaxAbs: inf, MaxRel: inf}
}

// CompareBound holds got to a reference's [reference.Bound], as a selection if it
// holds integers, as a ranking if the bound says so, and otherwise value by value.
// The score is the largest share of any allowance that got uses, so up to 1 passes.
func CompareBound(got, want *tensor.Tensor, b *reference.Bound) compare.Result {
	if b == nil {
		b = new(reference.Bound)
	}
	got = withRowsOf(got, want, b.Padding)
	limits := compare.Limits{Scale: b.Scale, Rel: b.Rel, Worst: b.Worst, Typical: b.Typical, Gain: b.Gain}
	switch {
	case got != nil && !got.DType.IsFloat():
		return compare.Selection(got, want, b.Scores, limits)
	case b.Ranked:
		return compare.Ranking(got, want, limits)
	}
	return compare.Within(got, want, limits)
}
