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
	// quick draw. The last draw of each round takes one of them.
	served traits
	// tidy, if set, makes the sizes and traits of a shape agree with each other.
	tidy func(Shape) Shape
}

// A size is a key whose values are the multiples of step from least on. A shape has
// two sizes that may reach most, while the others stay at or below usual.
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

// band sorts a value into one of six ranges. The least value has one to itself.
func (z size) band(v int) int {
	if v <= z.least {
		return 0
	}
	least := float64(max(z.least, 1))
	return 1 + min(4, int(5*math.Log(float64(v)/least)/math.Log(float64(z.most)/least)))
}

// RoundDraws is the number of shapes in one round of [Definition.Generate].
const RoundDraws = 64

// These limit the memory and the arithmetic of a draw in the first round, and in later ones.
const (
	quickBytes, quickWork = 1 << 20, 6e6
	longBytes, longWork   = 16 << 20, 4e8
)

// Generate returns one round of a seed's shapes: sizes, values and structure drawn at
// random from what the slot's contract allows and the engine can send, inside the
// domain. Build and grade each as a [Probe]. Round 0 is small enough for every run to
// afford. A shape is nil if it cannot be brought into the domain, and a definition that
// is not built in has none.
//
// Most faults that probes miss need two things at once, such as few queries and many
// keys. So each shape is the one, of several drawn, that brings together the most
// pairs of sizes and traits that the round has not had.
func (d *Definition) Generate(cfg Config, domain manifest.Domain, seed int64, round int) []Shape {
	const candidates = 8
	bytes, work := quickBytes, quickWork
	if round > 0 {
		bytes, work = longBytes, longWork
	}
	f, ok := d.searchFitter(cfg, domain, bytes, work)
	if !ok {
		return nil
	}
	sp, shapes := d.space, make([]Shape, RoundDraws)
	rng, met := Source{seed: seed, rank: round, name: "shape"}.Rand(), map[[2]feature]bool{}
	for n := range shapes {
		served := len(sp.served) > 0 && n == RoundDraws-1
		if served {
			f, _ = d.searchFitter(cfg, domain, probeBytes, work)
		}
		var best [][2]feature
		for range candidates {
			c, ok := f.generate(rng, sp.draw(rng, n, served))
			if !ok {
				continue
			}
			fresh := slices.DeleteFunc(sp.pairs(c.Shape), func(p [2]feature) bool { return met[p] })
			if shapes[n] == nil || len(fresh) > len(best) {
				shapes[n], best = c.Shape, fresh
			}
		}
		for _, p := range best {
			met[p] = true
		}
	}
	return shapes
}

// A feature is the band of one of a space's sizes, or the trait taken from one of its
// groups. The place counts the sizes and then the groups.
type feature struct{ place, level int32 }

// pairs returns the pairs of features that a shape has, of which at least one is a size.
func (sp *space) pairs(s Shape) (pairs [][2]feature) {
	var features []feature
	for i, z := range sp.sizes {
		features = append(features, feature{int32(i), int32(z.band(s.Int(z.key)))})
	}
	for i, group := range sp.groups {
		level := -1 // Having no trait of a group counts too, since a trait can hide a fault.
		for j, t := range group {
			if s.shows(t) {
				level = j
			}
		}
		features = append(features, feature{int32(len(sp.sizes) + i), int32(level)})
	}
	for i := range sp.sizes {
		for _, other := range features[i+1:] {
			pairs = append(pairs, [2]feature{features[i], other})
		}
	}
	return pairs
}

func (s Shape) shows(t trait) bool {
	for i := 0; i < len(t); i += 2 {
		if !slices.Contains(s, Param{t[i].(string), t[i+1]}) {
			return false
		}
	}
	return true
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

// A sketch is a drawn shape that has yet to meet the domain and the budget.
type sketch struct {
	Shape
	// long holds the places of the sizes that may be large.
	long [2]int
}

// draw returns sketch number n. The sizes take turns at being the first long one.
func (sp *space) draw(rng *rand.Rand, n int, served bool) sketch {
	s, long := sp.base, [2]int{n % len(sp.sizes), rng.IntN(len(sp.sizes))}
	for i, z := range sp.sizes {
		v := z.draw(rng, z.usual)
		if i == long[0] || i == long[1] {
			v = max(z.draw(rng, z.most), z.draw(rng, z.most))
		}
		s = s.With(z.key, v)
	}
	if served {
		s = s.and(sp.served[rng.IntN(len(sp.served))]...)
	}
	for _, group := range sp.groups {
		if rng.IntN(5) < 2 {
			s = s.and(group[rng.IntN(len(group))]...)
		}
	}
	return sketch{s, long}
}

// generate brings a sketch into the domain and the budget. The short sizes give way first.
func (f fitter) generate(rng *rand.Rand, sk sketch) (*Case, bool) {
	sp, s := f.def.space, sk.Shape
	c, ok := f.fit(sp.tidied(s))
	for try := 0; ok && !f.affords(c); try++ {
		if try == 24*len(sp.sizes) {
			return nil, false
		}
		i, turn := rng.IntN(len(sp.sizes)), try/len(sp.sizes)
		z := sp.sizes[i]
		if s.Int(z.key) <= z.least || i == sk.long[0] && turn < 8 || i == sk.long[1] && turn < 4 {
			continue
		}
		s = s.With(z.key, max(z.least, s.Int(z.key)/z.step/2*z.step))
		c, ok = f.fit(sp.tidied(s))
	}
	if !ok {
		return nil, false
	}
	return f.stretch(s, c), true
}

func (sp *space) tidied(s Shape) Shape {
	if sp.tidy == nil {
		return s
	}
	return sp.tidy(s)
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
				accept(s.without(p.Key))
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
