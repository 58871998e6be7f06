package verify

import (
	"bytes"
	"encoding/json"
	"math"
	"os"
	"testing"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/verify/compare"
	"github.com/cacheon-go/cacheon/verify/reference"
	"github.com/cacheon-go/cacheon/verify/tensor"
)

type jsonTensor struct {
	DType catalog.DType
	Shape []int
	Data  []compare.Float
}

func (j jsonTensor) tensor() *tensor.Tensor {
	t := tensor.New(j.DType, j.Shape...)
	for i, v := range j.Data {
		t.Set(i, float64(v))
	}
	return t
}

func near(a, b compare.Float) bool {
	return a == b || a != a && b != b || math.Abs(float64(a-b)) <= 1e-6*math.Abs(float64(b))
}

func TestComparatorConformance(t *testing.T) {
	data, err := os.ReadFile("testdata/comparators.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	for line := range bytes.Lines(data) {
		var c struct {
			Name             string
			Policy           Comparator
			Actual, Expected jsonTensor
			compare.Result
		}
		if err := json.Unmarshal(line, &c); err != nil {
			t.Fatal(err)
		}
		got, want := c.Policy.Compare(c.Actual.tensor(), c.Expected.tensor()), c.Result
		if got.Pass != want.Pass || got.Reason != want.Reason || got.Metric != want.Metric ||
			!near(got.Score, want.Score) || !near(got.MaxAbs, want.MaxAbs) || !near(got.MaxRel, want.MaxRel) {
			t.Errorf("%s:\n got %+v\nwant %+v", c.Name, got, want)
		}
	}
}

// ramp returns a rows by 16 tensor of 1, 2, 3 and so on.
func ramp(rows int) *tensor.Tensor {
	t := tensor.New(catalog.Float32, rows, 16)
	for i := range t.Len() {
		t.Set(i, float64(i+1))
	}
	return t
}

func TestMissPatterns(t *testing.T) {
	const skip = -1
	tests := []struct {
		want  string
		value func(row, column int, v float64) float64
	}{
		{"got[11, 0] = NaN (never written), want 177; 16 of 192 wrong: last row never written", func(r, _ int, v float64) float64 { return pick(r == 11, skip, v) }},
		{"got[0, 0] = NaN (never written), want 1; 192 of 192 wrong: every element never written", func(_, _ int, _ float64) float64 { return skip }},
		{"got[0, 13] = 0, want 14; 36 of 192 wrong: last 3 columns zero", func(_, c int, v float64) float64 { return pick(c > 12, 0, v) }},
		{"got[0, 0] = 0.5, want 1; 192 of 192 wrong: every element 0.5 times the reference", func(_, _ int, v float64) float64 { return v / 2 }},
		{"got[1, 0] = NaN, want 17; 48 of 192 wrong: one row in 4, from 1, NaN or infinite", func(r, _ int, v float64) float64 { return pick(r%4 == 1, math.NaN(), v) }},
		{"got[2, 3] = 36.01, want 36; 1 of 192 wrong", func(_, _ int, v float64) float64 { return pick(v == 36, 36.01, v) }},
		{"got[2, 5] = 7, want 38; 3 of 192 wrong: column 5 of rows 2 to 4 wrong", func(r, c int, v float64) float64 { return pick(c == 5 && r >= 2 && r <= 4, 7, v) }},
	}
	for _, test := range tests {
		want, got := ramp(12), ramp(12)
		Poison(got)
		for i := range got.Len() {
			if v := test.value(i/16, i%16, want.At(i)); v != skip {
				got.Set(i, v)
			}
		}
		r := Comparator{Mode: catalog.AllClose, Atol: 1e-3}.Compare(got, want)
		if r.Pass || r.Miss.String() != test.want {
			t.Errorf("got  %v\nwant %s", r.Miss, test.want)
		}
	}
}

func pick(when bool, a, b float64) float64 {
	if when {
		return a
	}
	return b
}

func TestCompareBound(t *testing.T) {
	const rows, w = 64, 64
	inf := math.Inf(1)
	want := tensor.New(catalog.Float32, rows, w)
	bound := &reference.Bound{Rel: 0.01, Worst: 0.05, Typical: 0.01, Gain: 0.001, Scale: make([]float32, rows)}
	for i := range want.Len() {
		bound.Scale[i/w] = float32(pick(i < w, 1e-3, 1)) // row 0 is tiny
		want.Set(i, float64(bound.Scale[i/w])*pick(i%2 == 0, 1, -1))
	}
	want.Set(100, -inf)
	noise := func(i int) float64 { return pick(i%4 < 2, 1, -1) }
	tests := []struct {
		name  string
		value func(i int, v float64) float64
		want  compare.Reason
	}{
		{"rounding", func(i int, v float64) float64 { return v * (1 + 0.005*noise(i)) }, ""},
		{"one outlier", func(i int, v float64) float64 { return pick(i == 999, v+0.07, v) }, compare.BelowThreshold},
		{"a tiny row zeroed", func(i int, v float64) float64 { return pick(i < w, 0, v) }, compare.BelowThreshold},
		{"a rough row", func(i int, v float64) float64 { return pick(i/w == 5, v+0.03*noise(i), v) }, compare.BelowThreshold},
		{"a small bias", func(_ int, v float64) float64 { return v * 1.005 }, compare.WrongNorm},
		{"NaN", func(i int, v float64) float64 { return pick(i == 7, math.NaN(), v) }, compare.BelowThreshold},
		{"-Inf missing", func(i int, v float64) float64 { return pick(i == 100, -1e30, v) }, compare.BelowThreshold},
		{"-Inf added", func(i int, v float64) float64 { return pick(i == 101, -inf, v) }, compare.BelowThreshold},
	}
	for _, test := range tests {
		got := want.Clone()
		for i := range got.Len() {
			got.Set(i, test.value(i, want.At(i)))
		}
		if r := CompareBound(got, want, bound); r.Reason != test.want || r.Pass != (test.want == "") || r.Pass != (r.Score <= 1) {
			t.Errorf("%s: got %+v, want reason %q", test.name, r, test.want)
		}
	}
}

func TestCompareBoundOnSelections(t *testing.T) {
	inf := math.Inf(1)
	scores := tensor.Of(catalog.Float32, []float64{inf, 5, 3, 2.99, 1, -inf}, 1, 6)
	bound := &reference.Bound{Scale: []float32{1}, Worst: 0.05, Scores: scores}
	want := tensor.Of(catalog.Int32, []int{0, 1, 2, -1}, 1, 4)
	for _, test := range []struct {
		got  []int
		pass bool
	}{
		{[]int{2, 0, 1, -1}, true}, {[]int{0, 1, 3, -1}, true},
		{[]int{0, 1, 4, -1}, false}, {[]int{3, 1, 2, -1}, false}, {[]int{0, 1, 1, -1}, false}, {[]int{0, 1, 5, -1}, false},
		{[]int{0, 1, 6, -1}, false}, {[]int{0, 1, -2, -1}, false}, {[]int{0, 1, 2, 3}, false}, {[]int{0, 1, -1, -1}, false},
	} {
		if r := CompareBound(tensor.Of(catalog.Int32, test.got, 1, 4), want, bound); r.Pass != test.pass {
			t.Errorf("indices %v: got %+v", test.got, r)
		}
	}

	ranked := &reference.Bound{Scale: []float32{1}, Worst: 0.05, Ranked: true}
	want = tensor.Of(catalog.Float32, []float64{3, 2.99, 1, -inf}, 1, 4)
	for _, test := range []struct {
		got  []float64
		pass bool
	}{
		{[]float64{29, 30, 10, -1e30}, true}, {[]float64{3, 1, 2, -inf}, false}, {[]float64{3, 3, 1, 1}, false}, {[]float64{inf, 3, 1, 0}, false},
	} {
		if r := CompareBound(tensor.Of(catalog.Float32, test.got, 1, 4), want, ranked); r.Pass != test.pass {
			t.Errorf("scores %v: got %+v", test.got, r)
		}
	}
}

func TestGuard(t *testing.T) {
	dense, strided := tensor.Dense(catalog.Float16, 2, 3), tensor.Layout{DType: catalog.Float16, Shape: []int{2, 3}, Strides: []int{5, 1}}
	for _, test := range []struct {
		layout tensor.Layout
		at     int // in bytes from the first element
		want   string
	}{
		{dense, 11, ""}, {strided, 10, ""},
		{dense, 12, "stored past the end, in elements 6 to 6 of a storage of 6"},
		{dense, 12 + guardAfter - 1, "stored past the end, in elements 6149 to 6149 of a storage of 6"},
		{dense, -1, "stored before the start, from element -1"},
		{strided, 6, "stored between the rows, in element 3 of a storage with strides [5 1]"},
		{tensor.Dense(catalog.Uint8, 3), 2, ""},
	} {
		buf := make([]byte, GuardedSize(test.layout))
		g, err := Guard(buf, test.layout)
		if err != nil {
			t.Fatal(err)
		}
		Poison(g.Tensor)
		buf[guardBefore+test.at] = 0
		got := ""
		if err := g.Check(); err != nil {
			got = err.Error()
		}
		if got != test.want {
			t.Errorf("%v, byte %d: got %q, want %q", test.layout, test.at, got, test.want)
		}
	}
	if _, err := Guard(make([]byte, 10), dense); err == nil {
		t.Error("a short buffer was accepted")
	}
}

func TestMutationIsByValue(t *testing.T) {
	before := tensor.Of(catalog.Float32, []float64{0, math.NaN(), 2})
	if m := Mutation(tensor.Of(catalog.Float32, []float64{math.Copysign(0, -1), math.NaN(), 2}), before); m != nil {
		t.Errorf("minus zero counts as a change: %v", m)
	}
	if m := Mutation(tensor.Of(catalog.Int64, []int{1<<40 + 1}), tensor.Of(catalog.Int64, []int{1 << 40})); m == nil {
		t.Error("a change below float32's precision was missed")
	}
}

func BenchmarkCompare(b *testing.B) {
	want := tensor.New(catalog.BFloat16, 4096, 4096)
	bound := &reference.Bound{Rel: 0.01, Worst: 0.05, Typical: 0.01, Gain: 0.001, Scale: make([]float32, 4096)}
	reference.Source{}.Normal(want, 1)
	for i := range bound.Scale {
		bound.Scale[i] = 1
	}
	got := want.Clone()
	for i := 0; i < got.Len(); i += 3 {
		got.Data[2*i] ^= 1
	}
	for name, f := range map[string]func() compare.Result{
		"allclose": func() compare.Result {
			return Comparator{Mode: catalog.AllClose, Atol: 0.02, Rtol: 0.02}.Compare(got, want)
		},
		"bound": func() compare.Result { return CompareBound(got, want, bound) },
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(2 * got.Bytes()))
			for b.Loop() {
				if r := f(); !r.Pass {
					b.Fatal(r)
				}
			}
		})
	}
}
