package reference

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/cacheon-go/cacheon/manifest"
)

// A space holds the calls that a slot's contract allows and the engine can send.
type space struct {
	// base has the keys that every shape of the space shares.
	base  Shape
	sizes []size
	// A shape takes at most one trait of each group. Traits that would together leave
	// the range of float16, or the reach of the slot's Bound, belong in one group.
	groups []traits
	// served, if set, holds sizes of real models, which are too large together for a
	// quick draw. One draw in every QuickDraws takes one of them.
	served traits
	// tidy, if set, raises sizes until they agree with each other.
	tidy func(Shape) Shape
}

// A size is a key whose values are the multiples of step from least on. A shape has
// one size that may reach most, while the others stay at or below usual.
type size struct {
	key                      string
	least, usual, most, step int
}

// A trait is keys of a shape, each followed by its value.
type trait []any

// Traits exclude each other.
type traits []trait

// either returns a trait for each value of a key.
func either(key string, values ...any) (group traits) {
	for _, v := range values {
		group = append(group, trait{key, v})
	}
	return group
}

func (g traits) or(more ...trait) traits { return slices.Concat(g, more) }

func maybe(key string) traits { return either(key, true) }

// draw returns a value up to limit, with every order of magnitude as likely as
// any other. Many lie on or beside a power of two, where tiles and chunks end, or are
// a small multiple of one, as the widths of models are.
func (z size) draw(rng *rand.Rand, limit int) int {
	lo, hi := z.least/z.step, limit/z.step
	var powers []int
	for p := 1; p <= hi; p *= 2 {
		if 2*p > lo {
			powers = append(powers, p)
		}
	}
	n := powers[rng.IntN(len(powers))]
	switch rng.IntN(8) {
	case 0:
		n--
	case 1, 2:
		n++
	case 3, 4:
		n += rng.IntN(n)
	case 5, 6:
		n += n * (1 + rng.IntN(7)) / 8
	}
	return min(max(n, lo), hi) * z.step
}

// The first QuickDraws shapes of a seed are small enough for every run to afford.
const QuickDraws = 32

// These limit the memory and the arithmetic of the quick draws, and of later ones.
const (
	quickBytes, quickWork = 1 << 20, 1e7
	longBytes, longWork   = 16 << 20, 4e8
)

// Generate returns shape number n of a seed: sizes, values and structure drawn at
// random from what the slot's contract allows and the engine can send, inside the
// domain. Build and grade it as a [Probe]. It reports false if the draw cannot be
// brought into the domain, and always for a definition that is not built in.
func (d *Definition) Generate(cfg Config, domain manifest.Domain, seed int64, n int) (Shape, bool) {
	bytes, work := quickBytes, quickWork
	if n >= QuickDraws {
		bytes, work = longBytes, longWork
	}
	if d.space.serves(n) {
		bytes = probeBytes
	}
	f, ok := d.searchFitter(cfg, domain, bytes, work)
	if !ok {
		return nil, false
	}
	rng := Source{seed: seed, rank: n, name: "shape"}.Rand()
	for range 20 {
		if c, ok := f.generate(rng, d.space, n); ok {
			return c.Shape, true
		}
	}
	return nil, false
}

func (sp *space) serves(n int) bool {
	return sp != nil && len(sp.served) > 0 && n%QuickDraws == QuickDraws-1
}

// searchFitter returns a fitter whose budget admits the domain's smallest call.
func (d *Definition) searchFitter(cfg Config, domain manifest.Domain, bytes int, work float64) (fitter, bool) {
	cfg, err := d.complete(cfg)
	if err != nil || d.space == nil || d.Extra == nil {
		return fitter{}, false
	}
	f := newFitter(d, cfg, domain, bytes, work)
	least, ok := f.fit(d.Extra(cfg)[0].Shape)
	if ok {
		f.admit(least)
	}
	return f, ok
}

// generate draws a shape. The sizes take turns at being the long one.
func (f fitter) generate(rng *rand.Rand, sp *space, n int) (*Case, bool) {
	s, long := sp.base, n%len(sp.sizes)
	for i, z := range sp.sizes {
		v := z.draw(rng, z.usual)
		if i == long {
			v = max(z.draw(rng, z.most), z.draw(rng, z.most))
		}
		s = s.With(z.key, v)
	}
	if sp.serves(n) {
		s = s.and(sp.served[rng.IntN(len(sp.served))]...)
	}
	for _, group := range sp.groups {
		if rng.IntN(5) < 2 {
			s = s.and(group[rng.IntN(len(group))]...)
		}
	}
	// Over the budget, the other sizes give way first.
	for try := range 16 * len(sp.sizes) {
		c, ok := f.fit(sp.tidied(s))
		if !ok {
			return nil, false
		}
		if f.affords(c) {
			return f.stretch(s, c), true
		}
		if i := rng.IntN(len(sp.sizes)); i != long || try >= 6*len(sp.sizes) {
			z := sp.sizes[i]
			s = s.With(z.key, max(z.least, s.Int(z.key)/z.step/2*z.step))
		}
	}
	return nil, false
}

func (sp *space) tidied(s Shape) Shape {
	if sp.tidy == nil {
		return s
	}
	return sp.tidy(s)
}

// wholeGroups gives each kv head the same number of query heads.
func wholeGroups(s Shape) Shape {
	kv := s.Int("num_kv_heads")
	return s.With("num_q_heads", ceilDiv(s.Int("num_q_heads"), kv)*kv)
}

// Shrink takes a shape from [Definition.Generate] on which a kernel fails, and
// returns a simpler one in the domain for which fails is still true. It drops the
// traits that the failure does not need, and then lowers each size by bisection.
func (d *Definition) Shrink(cfg Config, domain manifest.Domain, s Shape, fails func(*Case) bool) Shape {
	f, ok := d.searchFitter(cfg, domain, math.MaxInt32, math.MaxFloat32)
	if !ok {
		return s
	}
	sp, tried := d.space, map[string]bool{s.String(): true}
	accept := func(simpler Shape) bool {
		c, ok := f.fit(sp.tidied(simpler))
		if !ok || tried[c.Shape.String()] {
			return false
		}
		if tried[c.Shape.String()] = true; !fails(c) {
			return false
		}
		s = c.Shape
		return true
	}
	for range 2 { // a lower size can make a trait or another size needless
		for _, p := range s {
			if !sp.base.Has(p.Key) && !slices.ContainsFunc(sp.sizes, func(z size) bool { return z.key == p.Key }) {
				accept(slices.DeleteFunc(slices.Clone(s), func(q Param) bool { return q.Key == p.Key }))
			}
		}
		for _, z := range sp.sizes {
			lo, hi := z.least/z.step, ceilDiv(s.Int(z.key), z.step)
			for mid := lo; lo < hi; mid = (lo + hi) / 2 {
				if accept(s.With(z.key, mid*z.step)) {
					hi = mid
				} else {
					lo = mid + 1
				}
			}
		}
	}
	return s
}
