package reference

import (
	"context"
	"hash/fnv"
	"math/rand/v2"

	"github.com/cacheon-go/cacheon/internal/parallel"
	"github.com/cacheon-go/cacheon/internal/vec"
	"github.com/cacheon-go/cacheon/verify/tensor"
)

// A Source is the randomness of one input: a function of the seed, the rank and
// the input's name. It has no state, so each use starts from the beginning.
type Source struct {
	seed int64
	rank int
	name string
}

// Named returns the source of another name, for the same seed and rank. An input
// that depends on another draws that one's values again through it.
func (s Source) Named(name string) Source {
	s.name = name
	return s
}

// shared is Named for an input that all ranks share.
func (s Source) shared(name string) Source { return Source{seed: s.seed, name: name} }

// Rand returns a new generator, for indices and other small draws.
func (s Source) Rand() *rand.Rand { return rand.New(rand.NewPCG(s.key(-1), s.key(-2))) }

// Normal fills t with normal deviates of mean 0, on every core.
func (s Source) Normal(t *tensor.Tensor, std float64) {
	s.normal(t, std, nil)
}

// Uniform fills t with values drawn evenly from [lo, hi), before rounding.
func (s Source) Uniform(t *tensor.Tensor, lo, hi float64) {
	s.fill(t, func(dst []float32, key uint64, _ int) {
		for i := range dst {
			u := float64(vec.Bits(key, uint32(i))>>8) * 0x1p-24
			dst[i] = float32(lo + float64(u*(hi-lo))) // the conversion forbids a fused multiply-add
		}
	})
}

// normal is Normal, but lets edit change each run of values before it is rounded.
// The run begins at element start.
func (s Source) normal(t *tensor.Tensor, std float64, edit func(values []float32, start int)) {
	s.fill(t, func(dst []float32, key uint64, start int) {
		vec.Normal(dst, key, float32(std))
		if edit != nil {
			edit(dst, start)
		}
	})
}

// fill gives each run of t a stream of its own, so that the values do not depend
// on which core draws them, or when.
func (s Source) fill(t *tensor.Tensor, draw func(dst []float32, key uint64, start int)) {
	const run = 1 << 13 // part of the streams' definition
	n := t.Len()
	_ = parallel.With(context.Background(), n, 8*run, func() func(lo, hi int) {
		buf := make([]float32, min(run, n))
		return func(lo, hi int) {
			for ; lo < hi; lo += run {
				dst := buf[:min(run, hi-lo)]
				draw(dst, s.key(lo/run), lo)
				t.Write(dst, lo)
			}
		}
	})
}

func (s Source) key(stream int) uint64 {
	h := fnv.New64a()
	h.Write([]byte(s.name))
	key := h.Sum64()
	for _, word := range [...]uint64{uint64(s.seed), uint64(s.rank), uint64(stream)} {
		key += word + 0x9e3779b97f4a7c15 // SplitMix64
		key = (key ^ key>>30) * 0xbf58476d1ce4e5b9
		key = (key ^ key>>27) * 0x94d049bb133111eb
		key ^= key >> 31
	}
	return key
}
