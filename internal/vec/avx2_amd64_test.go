//go:build !purego

package vec

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

func portably[T any](f func() T) T {
	defer func(was bool) { useAVX2 = was }(useAVX2)
	useAVX2 = false
	return f()
}

// anyBits returns floats of every kind: NaNs, infinities, subnormals and ties.
func anyBits(n int) []float32 {
	rng := rand.New(rand.NewPCG(1, uint64(n)))
	x := make([]float32, n)
	for i := range x {
		x[i] = math.Float32frombits(rng.Uint32() & []uint32{^uint32(0), 0xffff8000, 0xfffff000, 0xff800000}[i%4])
	}
	return x
}

func TestAssemblyMatchesPortable(t *testing.T) {
	if !useAVX2 {
		t.Skip("no AVX2")
	}
	narrow := func(f func([]uint16, []float32), widen func(uint16) float32) func(int) []float32 {
		return func(n int) []float32 {
			x, h := anyBits(n), make([]uint16, n)
			f(h, x)
			for i := range x {
				x[i] = widen(h[i])
			}
			return x
		}
	}
	widen := func(f func([]float32, []uint16)) func(int) []float32 {
		return func(n int) []float32 {
			x, h := make([]float32, n), make([]uint16, n)
			for i := range h {
				h[i] = uint16(i * 40503)
			}
			f(x, h)
			return x
		}
	}
	inPlace := func(f func(x, y []float32)) func(int) []float32 {
		return func(n int) []float32 {
			x := sample(n, 1)
			f(x, sample(n, 2))
			return x
		}
	}
	tests := []struct {
		name     string
		rel, abs float64 // both zero for the same values exactly
		run      func(n int) []float32
	}{
		{"WidenBF16", 0, 0, widen(WidenBF16)},
		{"WidenF16", 0, 0, widen(WidenF16)},
		{"NarrowBF16", 0, 0, narrow(NarrowBF16, FromBF16)},
		{"NarrowF16", 0, 0, narrow(NarrowF16, FromF16)},
		{"WidenFP4", 0, 0, func(n int) []float32 {
			x, codes := make([]float32, n/16*16), make([]byte, n/2)
			for i := range codes {
				codes[i] = byte(i * 37)
			}
			WidenFP4(x, codes, sample(n/16, 3))
			return x
		}},
		{"Normal", 0, 0, func(n int) []float32 { return sample(n, 0x123456789abcdef) }},
		{"Mul", 0, 0, inPlace(func(x, y []float32) { Mul(x, y, 0.3) })},
		{"Scale", 0, 0, inPlace(func(x, _ []float32) { Scale(x, 0.3) })},
		{"Max", 0, 0, func(n int) []float32 { return []float32{Max(sample(n, 1))} }},
		{"Add", 3e-7, 3e-7, inPlace(func(x, y []float32) { Add(x, y, 0.3) })},
		{"Swish", 4e-7, 1e-35, inPlace(func(x, _ []float32) { Scale(x, 30); Swish(x, 1.702) })},
		{"Exp", 2e-7, 1e-37, inPlace(func(x, _ []float32) { Scale(x, 20); Exp(x, 50) })},
		{"Exp sum", 2e-5, 0, func(n int) []float32 { return []float32{Exp(sample(n, 1), 2)} }},
		{"Dot", 1e-5, 1e-4, func(n int) []float32 { return []float32{Dot(sample(n, 1), sample(n, 2))} }},
	}
	for _, tt := range tests {
		for _, n := range []int{0, 1, 7, 8, 16, 33, 47, 1<<16 + 3} {
			got, want := tt.run(n), portably(func() []float32 { return tt.run(n) })
			same := cmp.Options{cmpopts.EquateNaNs(), cmpopts.EquateApprox(tt.rel, tt.abs)}
			for i := range want {
				if got[i] != want[i] && !cmp.Equal(got[i], want[i], same) {
					t.Errorf("%s of %d elements: [%d] = %v, portably %v", tt.name, n, i, got[i], want[i])
					break
				}
			}
		}
	}
}

func TestPortableProducts(t *testing.T) {
	portably(func() bool { TestProducts(t); return true })
}
