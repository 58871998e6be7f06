package reference

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/cacheon-go/cacheon/manifest"
)

// These are the validator's limits on the shapes that it builds from a domain.
const (
	maxPoints      = 64
	maxSynthesized = 32
	maxShapeWork   = 3e8
	maxTotalWork   = 6e8
)

// declaredValues returns the values that the constraints on some fields single
// out, in order, and whether they all lie from 1 to limit.
func declaredValues(domain manifest.Domain, limit int, fields ...string) (values []int, bounded bool) {
	for _, c := range domain.Constraints() {
		if !slices.Contains(fields, c.Field) {
			continue
		}
		p := c.Predicate
		switch {
		case len(p.Counts) > 0:
			values = append(values, p.Counts...)
		case p.Max == nil:
			return nil, false
		case c.Key == "capabilities":
			lo := *cmp.Or(p.Min, new(1))
			values = append(values, lo, *p.Max, lo+(*p.Max-lo)/2)
		default: // a bound at the top level of the metadata
			values = append(values, *cmp.Or(p.Min, p.Max), *p.Max)
		}
	}
	slices.Sort(values)
	values = slices.Compact(values)
	return values, len(values) == 0 || values[0] >= 1 && values[len(values)-1] <= limit
}

// synthesizePrefill walks the product of the declared head sizes, block sizes,
// query lengths and key lengths.
func synthesizePrefill(d *Definition, cfg Config, domain manifest.Domain) ([]Shape, string) {
	dims, ok1 := declaredValues(domain, 512, "head_dim", "last_dim")
	blocks, ok2 := declaredValues(domain, 4096, "block_size")
	queries, ok3 := declaredValues(domain, 1024, "q_len", "num_tokens")
	keys, ok4 := declaredValues(domain, 131072, "kv_len")
	if !ok1 || !ok2 || !ok3 || !ok4 {
		return nil, "declared MSA capability domain exceeds the bounded probe limits"
	}
	if len(dims)+len(blocks)+len(queries)+len(keys) == 0 {
		return nil, ""
	}
	w := synthesis{def: d, cfg: cfg, domain: domain}
	dims, blocks, queries = w.orLeast(dims, "head_dim"), w.orLeast(blocks, "block_size"), w.orLeast(queries, "q_len")
	if len(keys) == 0 {
		keys = []int{0}
	}
	if n := len(dims) * len(blocks) * len(queries) * len(keys); n > maxPoints {
		return nil, fmt.Sprintf("declared MSA capability cross-product has %d probe combinations; limit is %d", n, maxPoints)
	}
	for _, dim := range dims {
		for _, block := range blocks {
			for _, q := range queries {
				for _, kv := range keys {
					if why := w.add(dim, block, q, kv); why != "" {
						return nil, why
					}
				}
			}
		}
	}
	return w.shapes, ""
}

type synthesis struct {
	def    *Definition
	cfg    Config
	domain manifest.Domain
	shapes []Shape
	work   float64
}

func (w *synthesis) accepts(s Shape) bool {
	c, err := w.def.Case(w.cfg, s)
	return err == nil && w.domain.Contains(c.Call)
}

// orLeast gives an unconstrained axis its least value among the slot's shapes
// that the domain accepts or, if it accepts none, among them all.
func (w *synthesis) orLeast(values []int, key string) []int {
	if len(values) > 0 {
		return values
	}
	shapes := slices.DeleteFunc(slices.Clone(w.def.Shapes), func(s Shape) bool { return !w.accepts(s) })
	if len(shapes) == 0 {
		shapes = w.def.Shapes
	}
	for _, s := range shapes {
		values = append(values, s.Int(key))
	}
	slices.Sort(values)
	return values[:min(1, len(values))]
}

// add makes the shape for one combination of declared sizes, or says why it cannot.
// A kv of 0 means that the domain leaves the key length open.
func (w *synthesis) add(dim, block, q, kv int) (why string) {
	prefix, covered := 12*block+39, -1
	for _, s := range w.def.Shapes {
		if s.Int("q_len") == q && s.Int("head_dim") == dim && s.Int("block_size") == block {
			prefix = max(s.Int("prefix_blocks"), 12)*block + 1
			covered = prefix
		}
	}
	if kv != 0 {
		prefix = kv - q
	}
	const topK = 8
	if prefix < 0 || prefix/block+1 <= topK {
		return "an MSA capability combination cannot form a non-vacuous top-k probe"
	}
	if prefix == covered {
		return ""
	}
	s := Shape{}.and("q_len", q, "prefix_blocks", max(12, prefix/block), "prefix_len_override", prefix, "head_dim", dim, "block_size", block,
		"batch_size", 1, "num_q_heads", 1, "topk", topK, "init_blocks", 0, "local_blocks", 1, "ragged", false)
	if !w.accepts(s) {
		return "an MSA capability combination could not be represented by the canonical call descriptor"
	}
	work := float64(q) * float64(prefix+q) * float64(dim)
	if work > maxShapeWork {
		return "an MSA capability probe exceeds the per-shape work limit"
	}
	w.shapes, w.work = append(w.shapes, s), w.work+work
	if q > 1 {
		w.shapes, w.work = append(w.shapes, s.With("causal_probe", true)), w.work+work
	}
	if len(w.shapes) > maxSynthesized || w.work > maxTotalWork {
		return "declared MSA capability domain exceeds the total probe budget"
	}
	return ""
}
