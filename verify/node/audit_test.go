package node_test

import (
	"math"
	"slices"
	"testing"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/node"
	"github.com/cacheon-go/cacheon/verify/tensor"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

func TestRowErrors(t *testing.T) {
	floats := func(values []float64, shape ...int) *tensor.Tensor {
		return tensor.Of(catalog.Float32, values, shape...)
	}
	nan, inf := math.NaN(), math.Inf(1)
	for name, c := range map[string]struct {
		answer, stock *tensor.Tensor
		want          []float64
	}{
		"rows":                     {floats([]float64{3, 5, 6, 8}, 2, 2), floats([]float64{3, 4, 6, 8}, 2, 2), []float64{0.2, 0}},
		"later axes are one row":   {floats([]float64{3, 5}, 1, 2, 1), floats([]float64{3, 4}, 1, 2, 1), []float64{0.2}},
		"a row for each element":   {floats([]float64{3, 5}, 2), floats([]float64{2, 4}, 2), []float64{0.5, 0.25}},
		"a row of zeros":           {floats([]float64{0, 0, 0, 1}, 2, 2), floats([]float64{0, 0, 0, 0}, 2, 2), []float64{0, 1e12}},
		"stock is not finite":      {floats([]float64{1, 1, 1}, 3), floats([]float64{nan, inf, 2}, 3), []float64{0.5}},
		"the answer is not finite": {floats([]float64{nan}, 1), floats([]float64{1}, 1), []float64{nan}},
		"integers past float32":    {tensor.Of(catalog.Int64, []int{1<<40 + 1, 2, 3, 4}, 1, 4), tensor.Of(catalog.Int64, []int{1 << 40, 2, 3, 4}, 1, 4), []float64{0.25}},
	} {
		got, err := node.RowErrors(c.answer, c.stock)
		if diff := cmp.Diff(c.want, got, cmpopts.EquateApprox(1e-6, 0), cmpopts.EquateNaNs()); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
	if _, err := node.RowErrors(floats([]float64{1, 2}, 2, 1), floats([]float64{1, 2}, 1, 2)); err == nil {
		t.Error("two shapes were compared")
	}
}

// call returns one tensor's errors: of n rows the first few err by e, and the twin errs by noise in all.
func call(n, few int, e, noise float64) []node.Errors {
	candidate := append(slices.Repeat([]float64{e}, few), make([]float64, n-few)...)
	return []node.Errors{{Candidate: candidate, Twin: slices.Repeat([]float64{noise}, n)}}
}

func TestAuditTolerance(t *testing.T) {
	for name, c := range map[string]struct {
		earlier []float64 // the twin's noise on earlier calls of one row
		noise   float64
		want    float64
	}{
		"the floor":                       {nil, 0.001, 0.02},
		"three times the twin":            {nil, 0.05, 0.15},
		"the cap":                         {nil, 0.5, 0.4},
		"a noisy past":                    {[]float64{0.1, 0.1}, 0, 0.3},
		"one noisy call among two":        {[]float64{0.1}, 0, 0.02},
		"a quiet past does not hide this": {make([]float64, 63), 0.05, 0.15},
		"the past is 64 calls long":       {append(slices.Repeat([]float64{0.1}, 30), make([]float64, 60)...), 0, 0.02},
	} {
		audit := node.NewAudit(catalog.Current().Audit(nil))
		for _, noise := range c.earlier {
			audit.Add("a", "m", call(1, 0, 0, noise))
		}
		if w, closed := audit.Add("a", "m", call(256, 0, 0, c.noise)); !closed || math.Abs(w.Tolerance-c.want) > 1e-9 {
			t.Errorf("%s: the window is %+v (closed: %v), want a tolerance of %v", name, w, closed, c.want)
		}
	}
}

func TestAuditVerdict(t *testing.T) {
	good := call(256, 64, 1, 0)
	for name, c := range map[string]struct {
		calls   [][]node.Errors
		want    verify.Outcome
		windows int
	}{
		"a quarter of the rows may be wrong": {slices.Repeat([][]node.Errors{good}, 4), verify.Pass, 4},
		"three windows are too few":          {slices.Repeat([][]node.Errors{good}, 3), verify.NoDecision, 3},
		"failure comes before coverage":      {[][]node.Errors{call(256, 65, 1, 0)}, verify.Fail, 1},
		"NaN is not within":                  {[][]node.Errors{call(256, 65, math.NaN(), 0)}, verify.Fail, 1},
		"an open window decides nothing":     {[][]node.Errors{call(255, 255, 1, 0)}, verify.NoDecision, 0},
		"rows pool across calls":             {[][]node.Errors{call(100, 100, 1, 0), call(200, 0, 0, 0)}, verify.Fail, 1},
		"a long call is one window":          {[][]node.Errors{call(2048, 0, 0, 0)}, verify.NoDecision, 1},
		"a call records its worst window":    {[][]node.Errors{slices.Concat(good, call(256, 256, 1, 0))}, verify.Fail, 1},
	} {
		audit := node.NewAudit(catalog.Current().Audit(nil))
		for _, errs := range c.calls {
			audit.Add("a", "m", errs)
		}
		if windows, _ := audit.Windows("a"); audit.Verdict("a") != c.want || windows != c.windows {
			t.Errorf("%s: %s after %d windows, want %s after %d", name, audit.Verdict("a"), windows, c.want, c.windows)
		}
	}
}
