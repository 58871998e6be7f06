package reference

import (
	"fmt"
	"math"
	"slices"
	"sort"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/manifest"
)

// A Probe is a small case beyond the validator's shapes, designed from the
// slot's contract. Build it with [Definition.Case], and grade it by each
// output's [Bound].
type Probe struct {
	// Name is stable and unique within a slot, such as "odd-width".
	Name string `json:"name"`
	// Why says what the probe varies, in a phrase that can follow a failure.
	Why string `json:"why"`
	// Shape also holds the scalars and magnitudes that the probe sets. Its dynamic
	// inputs need not all differ from seed to seed.
	Shape Shape `json:"shape"`
	// Open marks an input that the engine cannot send. It is tried only on request.
	Open bool `json:"open,omitempty"`
	// Reason gives the evidence that the engine can or cannot send the input,
	// where the contract does not say.
	Reason string `json:"reason,omitempty"`
	// Large marks a probe whose tensors span gigabytes, or have an [Input.Lead].
	Large bool `json:"large,omitempty"`
	// Once marks a probe that costs too much to be called again with new values.
	Once bool `json:"once,omitempty"`

	// roomy allows four times the usual memory, where fewer tokens would not need less.
	roomy bool
}

// probe returns a probe of the stated contract, whose shape is s with the pairs set.
func (s Shape) probe(name, why string, pairs ...any) Probe {
	return Probe{Name: name, Why: why, Shape: s.and(pairs...)}
}

func (p Probe) large() Probe {
	p.Large = true
	return p
}

func (p Probe) once() Probe {
	p.Once = true
	return p
}

func (p Probe) withRoom() Probe {
	p.roomy = true
	return p
}

// beyondFloat16 returns a probe in which key is far past the range of float16,
// unless that is the run's dtype. It shows a kernel that narrows to it on the way.
func (s Shape) beyondFloat16(cfg Config, key string) []Probe {
	if cfg.DType == catalog.Float16 {
		return nil
	}
	return []Probe{s.probe("beyond-float16", "values that float16 cannot hold", key, 1e5)}
}

// batches returns a probe for each count of tokens. Engines pad batches to
// powers of two, which jitter never gives, and kernels pick their tiles by them.
func (s Shape) batches(key string, counts ...int) (probes []Probe) {
	for _, n := range counts {
		probes = append(probes, s.probe(fmt.Sprint("batch-of-", n), fmt.Sprintf("a batch of exactly %d", n), key, n))
	}
	return probes
}

// These limit the memory and the arithmetic of a probe. A probe may pass them
// only if the domain admits nothing so small.
const (
	probeBytes = 32 << 20
	probeWork  = 2e9
	largeBytes = 16 << 30
)

// Probes returns the slot's probes, each moved to the nearest shape inside the
// domain, and then further probes on the domain's edges. It leaves out one that
// no small shape in the domain can express, and one that became equal to another.
// A constraint on a field that no [Axis] sets and the descriptor lacks is ignored.
func (d *Definition) Probes(cfg Config, domain manifest.Domain) []Probe {
	if d.Extra == nil {
		return nil
	}
	cfg, err := d.complete(cfg)
	if err != nil {
		return nil
	}
	list := d.Extra(cfg)
	if len(list) == 0 {
		return nil
	}
	f := newFitter(d, cfg, domain, probeBytes, probeWork)
	if least, ok := f.fit(list[0].Shape); ok {
		f.admit(least)
		list = slices.Concat(list, f.edges(f.stretch(list[0].Shape, least).Shape, least.Shape))
	}
	var probes []Probe
	seen := map[string]bool{}
	for _, p := range list {
		c, ok := f.fit(p.Shape)
		switch {
		case !ok:
		case p.Large:
			sparse := slices.ContainsFunc(c.Inputs, func(in Input) bool { return in.Lead > 0 })
			ok = cfg.MaxBytes == 0 && (sparse && c.Bytes() <= 4*f.bytes || !sparse && c.Bytes() > 1<<31 && c.Bytes() < largeBytes)
		case p.roomy:
			ok = c.Bytes() <= 4*f.bytes
		default:
			c, ok = f.shrink(c)
		}
		if ok && !seen[c.Shape.String()] {
			seen[c.Shape.String()] = true
			p.Shape = f.stretch(p.Shape, c).Shape
			probes = append(probes, p)
		}
	}
	return probes
}

// A fitter steers shapes into a domain and a budget.
type fitter struct {
	def    *Definition
	cfg    Config
	domain manifest.Domain
	bytes  int
	work   float64
}

// newFitter returns a fitter with a budget, or with the config's if that is smaller.
func newFitter(d *Definition, cfg Config, domain manifest.Domain, bytes int, work float64) fitter {
	if cfg.MaxBytes > 0 {
		bytes, work = min(bytes, cfg.MaxBytes), min(work, probeWork*float64(cfg.MaxBytes)/probeBytes)
	}
	return fitter{d, cfg, domain, bytes, work}
}

// admit raises the budget to a little more than the smallest call in the domain needs.
func (f *fitter) admit(least *Case) {
	f.bytes, f.work = max(f.bytes, least.Bytes()*3/2), max(f.work, least.work*4)
}

// fit returns the case of a shape near s that lies in the domain.
func (f fitter) fit(s Shape) (*Case, bool) {
	c, err := f.def.Case(f.cfg, s)
	for range 2 { // one key may set several fields
		for _, a := range f.def.Axes {
			if set, v := f.domain.Set(a.Field), a.valueIn(s, c, err); !set.Contains(v) {
				s = f.steer(s, a, nearest(set, v))
				c, err = f.def.Case(f.cfg, s)
			}
		}
	}
	if err != nil {
		return nil, false
	}
	for _, m := range f.domain.Mismatches(c.Call) {
		if m.Got != nil {
			return nil, false
		}
	}
	for _, a := range f.def.Axes {
		if !f.domain.Set(a.Field).Contains(a.valueIn(s, c, nil)) {
			return nil, false
		}
	}
	return c, true
}

// Admits reports whether a case lies in the domain, by the rule that probes follow.
func (d *Definition) Admits(domain manifest.Domain, c *Case) bool {
	fitted, ok := fitter{def: d, cfg: c.Config, domain: domain}.fit(c.Shape)
	return ok && fitted.Shape.String() == c.Shape.String()
}

// field returns the value that a shape gives to an axis's field, and whether
// the shape is valid.
func (f fitter) field(s Shape, a Axis) (int, bool) {
	c, err := f.def.Case(f.cfg, s)
	return a.valueIn(s, c, err), err == nil
}

// valueIn returns the axis's field in c, the case of s. If the case could not be
// built or lacks the field, the shape's key stands for it.
func (a Axis) valueIn(s Shape, c *Case, err error) int {
	if err == nil {
		if v, ok := c.Call[a.Field].(int); ok {
			return v
		}
	}
	return s.Int(a.Key)
}

// steer sets an axis's key so that its field is at target or, failing that,
// beside it and inside the domain.
func (f fitter) steer(s Shape, a Axis, target int) Shape {
	step := max(a.Step, 1)
	at := func(key int) (int, bool) { return f.field(s.With(a.Key, key), a) }
	if v, _ := at(target); v == target && target%step == 0 {
		return s.With(a.Key, target)
	}
	key := step * sort.Search(min(target, maxSize)/step+1, func(n int) bool {
		v, ok := at(n * step)
		return ok && v >= target
	})
	if v, _ := at(key); !f.domain.Set(a.Field).Contains(v) {
		key -= step
	}
	return s.With(a.Key, key)
}

// nearest returns the value closest to v that the set allows.
func nearest(set manifest.Set, v int) int {
	lo, hi := set.Bounds()
	best := max(min(v, hi), lo, 1)
	if counts := set.Counts(); len(counts) > 0 {
		best = slices.MinFunc(counts, func(a, b int) int { return max(a-v, v-a) - max(b-v, v-b) })
	}
	return best
}

func (f fitter) affords(c *Case) bool { return c.Bytes() <= f.bytes && c.work <= f.work }

// stretch lengthens the sequences of c, which was fitted from the shape was, as far
// as the budget allows. Short ones in large blocks would leave no block to choose.
func (f fitter) stretch(was Shape, c *Case) *Case {
	if f.def.stretch == nil {
		return c
	}
	s := slices.Clone(f.def.stretch(was, c.Shape))
	for range 4 {
		if longer, ok := f.fit(s); ok && f.affords(longer) {
			return longer
		}
		for i, p := range s {
			if n, ok := p.Value.(int); ok {
				s[i].Value = (n + c.Shape.Int(p.Key)) / 2
			}
		}
	}
	return c
}

// reblock scales the length n when blocks grow from one size to another, so that it
// spans as many blocks as before. A length on or beside a block's edge stays there.
func reblock(n, from, to int) int {
	if to <= from {
		return n
	}
	rest := n % from
	if rest > 1 && rest == from-1 {
		rest = to - 1
	} else if rest > 1 {
		rest = rest * to / from
	}
	return n/from*to + rest
}

// shrink halves the first axis, which counts tokens, until c is within the budget.
func (f fitter) shrink(c *Case) (*Case, bool) {
	for !f.affords(c) {
		if len(f.def.Axes) == 0 {
			return nil, false
		}
		key := f.def.Axes[0].Key
		n := c.Shape.Int(key)
		smaller, ok := f.fit(c.Shape.With(key, n/2|1))
		if !ok || smaller.Shape.Int(key) >= n {
			return nil, false
		}
		c = smaller
	}
	return c, true
}

// edges returns probes at the ends of each declared range and just inside them,
// and at the listed values of each declared list. They vary the shape model or,
// where that would cost too much, the shape short.
func (f fitter) edges(model, short Shape) []Probe {
	var probes []Probe
	for i, a := range f.def.Axes {
		set := f.domain.Set(a.Field)
		values := set.Counts()
		if lo, hi := set.Bounds(); len(values) == 0 {
			if lo > 0 {
				values = append(values, lo, lo+1)
			}
			if hi < math.MaxInt {
				values = append(values, hi-1, hi)
			}
		}
		if len(values) > 8 {
			values = slices.Concat(values[:4], values[len(values)-4:])
		}
		for _, v := range values {
			if v < 1 || v > maxSize || !set.Contains(v) {
				continue
			}
			s := f.steer(model, a, v)
			if c, ok := f.fit(s); !ok || !f.affords(c) {
				s = f.steer(short, a, v)
			}
			got, _ := f.field(s, a)
			// Shrinking the first axis would move it off the edge.
			if c, ok := f.fit(s); ok && (i > 0 || f.affords(c)) {
				probes = append(probes, Probe{
					Name: fmt.Sprintf("edge-%s-%d", a.Field, got), Shape: s,
					Why: fmt.Sprintf("%s = %d, on an edge of the declared domain", a.Field, got),
				})
			}
		}
	}
	return probes
}

// ForDomain returns the shapes that the validator adds to the slot's own for a
// declared domain; only the prefill slot has any. If it cannot cover the domain,
// incomplete says why, in its words, and the variant fails.
func (d *Definition) ForDomain(cfg Config, domain manifest.Domain) (shapes []Shape, incomplete string) {
	if d.synthesize == nil {
		return nil, ""
	}
	return d.synthesize(d, cfg, domain)
}
