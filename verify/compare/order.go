package compare

import (
	"math"
	"slices"

	"github.com/cacheon-go/cacheon/verify/tensor"
)

// Selection judges rows of indices, padded with -1, by the scores that they were
// chosen from. Of two scores within the limits of each other, either may be chosen.
func Selection(got, want, scores *tensor.Tensor, b Limits) Result {
	if r, ok := b.settled(got, want); ok {
		return r
	}
	if scores.Validate() != nil || scores.Rows() != want.Rows() {
		return uncovered()
	}
	columns := scores.Width()
	scoresOf := func(row int) []float32 {
		values := make([]float32, columns)
		scores.Read(values, row*columns)
		return values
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

// Ranking judges rows of scores by their order alone. Scores within the limits
// of each other may change places.
func Ranking(got, want *tensor.Tensor, b Limits) Result {
	if r, ok := b.settled(got, want); ok {
		return r
	}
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
	marks  func(row int, got, want []float32, bad []bool)
}

// firstBroken applies rules in order, so each may rely on those before it.
func firstBroken(got, want *tensor.Tensor, rules []rule) Result {
	for _, rule := range rules {
		if miss := Locate(got, want, rule.marks); miss != nil {
			return Result{Metric: "allowance", Score: Float(math.Inf(1)), Reason: rule.reason, Detail: rule.detail, Miss: miss}
		}
	}
	return Result{Pass: true, Metric: "allowance"}
}
