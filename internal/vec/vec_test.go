package vec

import (
	"math"
	"slices"
	"testing"
)

func sample(n int, key uint64) []float32 {
	x := make([]float32, n)
	Normal(x, key*0x9e3779b97f4a7c15, 1)
	return x
}

func TestNormalIsNormal(t *testing.T) {
	const n = 1 << 17
	x, y := sample(n, 1), sample(n, 2)
	for name, other := range map[string][]float32{"the next value": x[1:], "the value 128 on": x[128:], "another stream": y} {
		if r := float64(Dot(other, x)) / n; math.Abs(r) > 4/math.Sqrt(n) {
			t.Errorf("correlation with %s = %g", name, r)
		}
	}
	slices.Sort(x)
	for i, v := range x {
		if gap := math.Abs(0.5*math.Erfc(-float64(v)/math.Sqrt2) - float64(i)/n); gap > 2/math.Sqrt(n) {
			t.Fatalf("the distribution function is off by %g at %g", gap, v)
		}
	}
}

func TestQuantile(t *testing.T) {
	for word := 2.0; word < 0x1p32*0.999; word *= 1.01 {
		w := uint32(word)&^1 | 2
		want := math.Sqrt2 * math.Erfcinv(float64(w)*0x1p-32)
		if got := float64(quantile(w)); math.Abs(got/want-1) > 0.0015 || quantile(w|1) != -quantile(w) {
			t.Fatalf("quantile(%#x) = %g, want %g", w, got, want)
		}
	}
}

func TestE4M3(t *testing.T) {
	for c := range uint8(0x7e) {
		lo, hi := FromE4M3(c), FromE4M3(c+1)
		mid := (lo + hi) / 2
		got := []uint8{E4M3(lo), E4M3(math.Nextafter32(mid, 0)), E4M3(mid), E4M3(math.Nextafter32(mid, hi)), E4M3(-hi)}
		if want := []uint8{c, c, c + c&1, c + 1, c + 1 | 0x80}; !slices.Equal(got, want) {
			t.Errorf("around %g: codes %x, want %x", mid, got, want)
		}
	}
	if got := []float32{FromE4M3(1), FromE4M3(0x38), FromE4M3(E4M3(464))}; !slices.Equal(got, []float32{0x1p-9, 1, 448}) {
		t.Errorf("least, one, most = %v", got)
	}
	if v := FromE4M3(E4M3(465)); v == v {
		t.Errorf("465 became %g, want NaN", v)
	}
}

func TestProducts(t *testing.T) {
	strided := func(rows, cols int, key uint64) Matrix {
		return Dense(sample(rows*(cols+3), key), rows, cols+3).Columns(2, cols)
	}
	for _, size := range [][3]int{{1, 1, 1}, {2, 4, 8}, {3, 32, 16}, {5, 71, 43}, {1, 64, 7}, {4, 3, 64}} {
		m, n, k := size[0], size[1], size[2]
		a, bt, b := strided(m, k, 1), strided(n, k, 2), strided(k, n, 3)
		c := strided(m, n, 4)
		want := slices.Clone(c.Data)
		for i := range m {
			for j := range n {
				var sum float64
				for p := range k {
					sum += float64(a.Row(i)[p]) * (float64(bt.Row(j)[p]) + float64(b.Row(p)[j]))
				}
				want[i*c.Stride+j] = float32(sum)
			}
		}
		MulTransposed(c, a, bt)
		MulAdd(c, a, b)
		for i := range want {
			if math.Abs(float64(c.Data[i]-want[i])) > 2e-5 {
				t.Fatalf("size %v: element %d = %g, want %g", size, i, c.Data[i], want[i])
			}
		}
	}
}

func BenchmarkKernels(b *testing.B) {
	const n = 4096
	x, y, h := sample(n, 1), make([]float32, n), make([]uint16, n)
	for _, k := range []struct {
		name string
		run  func()
	}{
		{"Normal", func() { Normal(y, 1, 1) }},
		{"NarrowBF16", func() { NarrowBF16(h, x) }},
		{"Swish", func() { copy(y, x); Swish(y, 1) }},
		{"MulTransposed", func() { MulTransposed(Dense(y, 16, 32), Dense(x, 16, 128), Dense(x, 32, 128)) }},
	} {
		b.Run(k.name, func(b *testing.B) {
			for b.Loop() {
				k.run()
			}
		})
	}
}
