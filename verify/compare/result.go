package compare

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/cacheon-go/cacheon/verify/tensor"
)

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

// A Result says whether one tensor is close enough to another.
type Result struct {
	Pass   bool   `json:"pass"`
	Reason Reason `json:"reason,omitempty"`
	// Metric names the score: "ratio", "cosine" or "overlap", and "allowance" for a comparison with [Limits].
	Metric string `json:"metric"`
	Score  Float  `json:"score"`
	MaxAbs Float  `json:"max_abs"`
	MaxRel Float  `json:"max_rel"`
	// Detail states a failure with its threshold.
	Detail string `json:"detail,omitempty"`
	// Miss locates a failure, where single elements are to blame.
	Miss *Miss `json:"miss,omitempty"`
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

// unscored returns a failure that came before any score could be computed.
func unscored(metric string, reason Reason, detail string) Result {
	inf := Float(math.Inf(1))
	return Result{Metric: metric, Reason: reason, Detail: detail, MaxAbs: inf, MaxRel: inf}
}

// require records a score and fails r if it is below the threshold. Like the
// validator, it computes the score in float32 and compares in float64.
func (r *Result) require(score float32, threshold float64, format string) {
	r.Score = Float(score)
	if r.Pass = float64(score) >= threshold; !r.Pass {
		r.Reason, r.Detail = BelowThreshold, fmt.Sprintf(format, score, threshold)
	}
}
