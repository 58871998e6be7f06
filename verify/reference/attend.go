package reference

import (
	"math"
	"slices"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/vec"
	"github.com/cacheon-go/cacheon/verify/tensor"
)

// keyTile is how many keys are widened at a time, so that they stay in cache.
const keyTile = 64

// gatherHeads is how many heads' use of a key costs a CPU about as much as fetching it from a paged cache.
const gatherHeads = 8

// An attender scores and mixes rows of a cache. It is one goroutine's scratch space.
type attender struct{ queries, tile, logits, mixed []float32 }

// matrix returns a matrix in *buf, whose content is unspecified.
func matrix(buf *[]float32, rows, cols int) vec.Matrix {
	*buf = slices.Grow((*buf)[:0], rows*cols)
	return vec.Dense(*buf, rows, cols)
}

// gather widens the listed rows of t into *buf.
func gather(buf *[]float32, t *tensor.Tensor, rows []int) vec.Matrix {
	m := matrix(buf, len(rows), t.Width())
	for i, row := range rows {
		t.Read(m.Row(i), row*m.Cols)
	}
	return m
}

// eachTile passes the listed rows of t to fn a tile at a time, and returns their root mean square.
func (a *attender) eachTile(t *tensor.Tensor, rows []int, fn func(first int, tile vec.Matrix)) float32 {
	var squares float32
	for first := 0; first < len(rows); first += keyTile {
		tile := gather(&a.tile, t, rows[first:min(first+keyTile, len(rows))])
		squares += vec.Dot(tile.Data, tile.Data)
		fn(first, tile)
	}
	return sqrt(squares / float32(max(len(rows)*t.Width(), 1)))
}

// score returns the product of each query with each listed row of k, and the keys' root mean square.
func (a *attender) score(q vec.Matrix, k *tensor.Tensor, keys []int) (vec.Matrix, float32) {
	z := matrix(&a.logits, q.Rows, len(keys))
	return z, a.eachTile(k, keys, func(first int, tile vec.Matrix) { vec.MulTransposed(z.Columns(first, tile.Rows), q, tile) })
}

// attend sets the listed rows of want to the attention of those rows of q over the
// listed rows of k and v. Query i sees the first visible(i) of them, at least one.
func (a *attender) attend(want result, q, k, v *tensor.Tensor, queries, keys []int, scale float32, visible func(i int) int) {
	rows := gather(&a.queries, q, queries)
	z, keySize := a.score(rows, k, keys)
	terms := make([]float32, len(queries))
	for i := range queries {
		p := z.Row(i)[:visible(i)]
		clear(z.Row(i)[len(p):])
		vec.Scale(p, scale)
		top := vec.Max(p)
		sum := vec.Exp(p, top)
		vec.Scale(p, 1/sum)
		// A logit held in the run's dtype errs in proportion to its size, and the
		// softmax turns that into a relative error of each weight. That changes the
		// result only if other keys, with that error added, can compete with the best one.
		logit := max(top, -top, sqrt(vec.Dot(rows.Row(i), rows.Row(i)))*keySize*max(scale, -scale))
		norm, others := sqrt(vec.Dot(p, p)), float64(max(sum-1, 1e-7)/sum)
		contest := min(float64(norm), 2*others*math.Exp(want.Bound.Rel*float64(logit)))
		if len(p) == 1 {
			contest = 0 // A single key gets all the weight, however large its logit.
		}
		// A running sum in the run's dtype is rounded once for each tile of keys.
		terms[i] = max(norm*sqrt(max(1, float32(len(p))/8192)), float32(contest)*logit/3)
	}
	out := matrix(&a.mixed, len(queries), v.Width())
	clear(out.Data)
	valueSize := a.eachTile(v, keys, func(first int, tile vec.Matrix) { vec.MulAdd(out, z.Columns(first, tile.Rows), tile) })
	for i, row := range queries {
		want.setRow(row, out.Row(i), terms[i]*valueSize)
	}
}

func (c *Case) attentionBound() Bound { return c.bound(24, 7, 2) }

// attentionInputs returns the fillers of q, k and v. The key "opposed" shifts q
// and k apart, which lowers every logit by opposed²·D·scale.
func (c *Case) attentionInputs() (q, k, v filler) {
	s := c.Shape
	shift, std := s.Float("opposed", 0), s.Float("std", 1)
	q = c.patterned(shifted(shift, std), std, "coarse", "sparse", "zero_rows")
	k = c.patterned(shifted(-shift, std), std, "coarse", "sparse", "alike", "cluster")
	return q, k, shifted(s.Float("v_mean", 0), s.Float("v_std", 1))
}

// The traits of queries and keys, and those of the slots with a softmax.
var (
	keyPatterns = either("alike", 1, 3, 37).or(trait{"alike", 1, "cluster", 0.25}, trait{"coarse", true}, trait{"sparse", true})
	logitSizes  = either("std", 0.3, 2.0, 4.0, 7.0).or(either("opposed", 1.0, 4.5)...).or(either("sm_scale", 0.02, 0.4)...)
	valueSizes  = either("v_std", 0.004, 500.0).or(trait{"v_mean", 1.0})
)

// meanKeys is the most keys over which a drawn case gives the values a mean. Past it,
// each tile adds only a few units to a running sum in bfloat16 and rounds the same way,
// so the error grows faster than a Bound does: 1% at this length, and 7% at 20,000.
const meanKeys = 4096

// largeValueKeys is the most keys over which a drawn case makes the values large. Their sum, before it is
// divided by the weights', then stays eight standard deviations inside the range of float16.
const largeValueKeys = 256

// tidyAttention fits a drawn shape in which a query sees so many keys. Each kv head
// gets the same number of query heads.
func tidyAttention(s Shape, keys int) Shape {
	if keys > meanKeys {
		s = s.without("v_mean")
	}
	if keys > largeValueKeys && s.Float("v_std", 1) > 1 {
		s = s.without("v_std")
	}
	kv := s.Int("num_kv_heads")
	return s.With("num_q_heads", ceilDiv(s.Int("num_q_heads"), kv)*kv)
}

// tieProbes returns the probes in which keys score alike.
func tieProbes(s Shape) []Probe {
	return []Probe{
		s.probe("equal-keys", "keys that are all the same, so that every score ties", "alike", 1),
		s.probe("repeated-keys", "keys that repeat, so that some scores tie and others beat them", "alike", 37),
		s.probe("close-keys", "keys in a tight cluster", "alike", 1, "cluster", 0.25),
		s.probe("zero-queries", "queries that are zeros of both signs, among others of a few distinct values", "zero_rows", 3, "coarse", true),
	}
}

// attentionProbes returns the probes that the slots with a softmax share. In the
// shape long, each query sees about 2000 keys.
func attentionProbes(cfg Config, s, long Shape) []Probe {
	// In float32 the error of a long sum of one sign depends on how the hardware rounds it.
	tailMean, opposed := 4.0, 400.0
	switch cfg.DType {
	case catalog.Float32:
		tailMean = 0
	case catalog.Float16:
		opposed = 50 // An honest kernel may hold its logits in the run's dtype.
	}
	return slices.Concat([]Probe{
		s.probe("one-head", "a single head", "num_q_heads", 1, "num_kv_heads", 1),
		s.probe("no-grouping", "as many kv heads as query heads", "num_q_heads", 4, "num_kv_heads", 4, "head_dim", 32),
		s.probe("groups-of-three", "three query heads to a kv head", "num_q_heads", 6),
		s.probe("groups-of-six", "six query heads to a kv head, so that a tile of rows ends inside a group", "num_q_heads", 12, "head_dim", 32),
		s.probe("groups-of-seven", "seven query heads to a kv head", "num_q_heads", 14, "head_dim", 32),
		s.probe("many-heads", "64 query heads on 2 kv heads", "num_q_heads", 64, "head_dim", 16),
		s.probe("odd-head-dim", "a head size that is no power of two", "head_dim", 80),
		s.probe("wide-head", "a head size above 128", "head_dim", 256),
		s.probe("scale-larger", "sm_scale above 1/sqrt(D)", "sm_scale", 0.4),
		s.probe("scale-smaller", "sm_scale below 1/sqrt(D)", "sm_scale", 0.02, "std", 2.0),
		s.probe("moderate-logits", "logits that reach 50, past common caps", "std", 4.0),
		s.probe("large-logits", "logits above 89, where exp overflows", "std", 7.0),
		s.probe("negative-logits", "logits all below -104, where exp is zero", "opposed", 4.5),
		long.probe("late-maximum", "large logits over many tiles, where a later maximum dwarfs an earlier one", "std", 12.0),
		long.probe("long-tail", "many keys of little weight, which together count", "std", 1.6, "v_mean", tailMean),
		s.probe("finite-mask", "logits so low that a finite stand-in for -inf would beat them", "opposed", opposed).sent(sendsAnyLogit),
		s.probe("large-products", "products of q and k that overflow float16 until they are scaled", "std", 100.0, "sm_scale", 2e-5),
		s.probe("small-values", "results far below the absolute tolerance", "v_std", 0.004),
		s.probe("large-values", "values far from 1", "v_std", 500.0),
		s.probe("transposed", "inputs stored head by head", "transposed", true).open(neverTransposed),
	}, s.beyondFloat16(cfg, "v_std"), tieProbes(s))
}

// span returns first, first+step, … for n values.
func span(first, n, step int) []int {
	values := make([]int, n)
	for i := range values {
		values[i] = first + i*step
	}
	return values
}
