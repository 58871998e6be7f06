package compare

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestVectorTallyEqualsScalar(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	inf := float32(math.Inf(1))
	odd := []float32{0, inf, -inf, float32(math.NaN()), math.MaxFloat32, -math.MaxFloat32, 1e-42, 5}
	for range 3000 {
		a, e := make([]float32, rng.IntN(40)), make([]float32, 40)
		for i := range a {
			e[i] = float32(rng.NormFloat64())
			a[i] = e[i] + float32(rng.NormFloat64()*0.008)
		}
		for _, side := range [][]float32{a, e} {
			if len(a) > 0 && rng.IntN(3) == 0 {
				side[rng.IntN(min(len(a), 2))] = odd[rng.IntN(len(odd))]
			}
		}
		var fast, slow tally
		fast.add(a, e, 0.02, 0.02)
		slow.addEach(a, e, 0.02, 0.02)
		same := func(x, y float32) bool { return x == y || x != x && y != y }
		if fast.misses != slow.misses || fast.nonFinite != slow.nonFinite || !same(fast.maxAbs, slow.maxAbs) || !same(fast.maxRel, slow.maxRel) {
			t.Fatalf("got %v, want %v:\n%+v\n%+v", a, e, fast, slow)
		}
	}
}
