package reference

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/cacheon-go/cacheon/internal/parallel"
)

func decode(model string) *Definition {
	var list []Shape
	for _, s := range shapes("batch", []int{1}, []int{32}, []int{128}) {
		list = append(list, s.and("context", 9344, "num_q_heads", 16, "num_kv_heads", 1, "head_dim", 128, "block_size", 128, "top_k", 16))
	}
	return &Definition{
		Shapes: list,
		Build:  func(c *Case) error { return buildDecode(c, model) },
		Extra:  decodeProbes,
		space: &space{
			sizes: []size{
				{"batch", 1, 24, 600, 1}, {"context", 1, 1500, 40000, 1}, {"top_k", 1, 16, 130, 1}, {"block_size", 16, 128, 256, 8},
				{"num_q_heads", 1, 16, 64, 1}, {"num_kv_heads", 1, 2, 8, 1}, {"head_dim", 16, 128, 256, 8},
			},
			groups: []traits{
				maybe("ragged"), logitSizes, valueSizes, keyPatterns, zeroRows, paddingRows, maybe("stale"), maybe("int64_indices"),
				maybe("scattered"), either("shared_pages", 1, 3), either("q_padding", 64, 256), maybe("holes").or(trait{"beyond", true}, trait{"sorted", true}),
			},
			tidy: func(s Shape) Shape {
				return tidyAttention(s, min(s.Int("context"), s.Int("top_k")*s.Int("block_size")))
			},
		},
		Axes: []Axis{
			{Field: "batch_size", Key: "batch"}, {Field: "num_tokens", Key: "batch"},
			{Field: "num_q_heads", Key: "num_q_heads"}, {Field: "num_kv_heads", Key: "num_kv_heads"},
			{Field: "head_dim", Key: "head_dim"}, {Field: "last_dim", Key: "head_dim"}, {Field: "top_k", Key: "top_k"},
			{Field: "block_size", Key: "block_size"}, {Field: "page_size", Key: "block_size"}, {Field: "kv_len", Key: "context"},
		},
		stretch: stretchDecode,
	}
}

func stretchDecode(was, now Shape) Shape {
	block, context := now.Int("block_size"), reblock(was.Int("context"), was.Int("block_size"), now.Int("block_size"))
	if was.Int("context") >= was.Int("top_k")*was.Int("block_size") {
		context += max(0, now.Int("top_k")-was.Int("top_k")) * block
	}
	return now.With("context", context)
}

// A decodeBatch draws the index structure of a decode call.
type decodeBatch struct {
	Shape
	batch, context, kvHeads, block, topK int
	pages                                int // pages in a row of the table
	lead, base                           int // unused slots at the start of the cache: see cacheStart
	firstRow                             int // unused rows at the start of the table: see tableStart
	regions                              int // parts of the cache, each as long as a row; rows use them in turn
}

func buildDecode(c *Case, model string) error {
	n, err := c.Shape.sizes("batch", "context", "num_q_heads", "num_kv_heads", "head_dim", "block_size", "top_k")
	if err != nil {
		return err
	}
	heads, dim := n[2], n[4]
	d := decodeBatch{Shape: c.Shape, batch: n[0], context: n[1], kvHeads: n[3], block: n[5], topK: n[6], pages: ceilDiv(n[1], n[5])}
	d.regions = max(1, lookup(c.Shape, "regions", 2))
	if d.Bool("stale") {
		d.regions = d.batch + 2 // What lies past one request's end must not be another's.
	}
	if heads%d.kvHeads != 0 {
		return errHeads
	}
	d.lead, d.base = c.cacheStart(d.kvHeads*dim, d.block)
	length := d.pages * d.block
	d.firstRow = c.tableStart(length)
	c.describe("batch_size", d.batch, "num_tokens", d.batch, "q_len", 1, "kv_len", length, "num_q_heads", heads, "num_kv_heads", d.kvHeads,
		"head_dim", dim, "last_dim", dim, "block_size", d.block, "page_size", d.block, "top_k", d.topK,
		"layout", "paged_nhd", "phase", "decode", "quant", "dense", "model", model)
	c.describeEngine()
	c.Scalars["sm_scale"], c.Scalars["block_size"] = c.Shape.Float("sm_scale", 1/math.Sqrt(float64(dim))), d.block
	q, k, v := c.attentionInputs()
	slots := d.base + d.regions*length
	cache := c.strided(c.dense(slots, d.kvHeads, dim))
	c.Inputs = []Input{
		{Name: "q", Layout: c.queries(c.dense(d.batch, heads, dim)), Fill: c.withPadding(q, d.batch)},
		{Name: "k_cache", Layout: cache, Lead: d.lead, Fill: c.withStale(k, slots, d.liveSlots)},
		{Name: "v_cache", Layout: cache, Lead: d.lead, Fill: c.withStale(v, slots, d.liveSlots)},
		{Name: "req_to_token", Layout: c.strided(int32s(d.batch+2, length)), Lead: d.firstRow, Fill: indices(d.table)},
		{Name: "seq_lens", Layout: c.requestIndices(d.batch), Fill: indices(d.lengths)},
		{Name: "req_pool_indices", Layout: c.requestIndices(d.batch), Fill: indicesFrom(d.firstRow, d.pool)},
		{Name: "topk_idx", Layout: int32s(d.kvHeads, d.batch, d.topK), Fill: indices(d.selection)},
	}
	c.Outputs = []Output{{"out", c.dense(d.batch, heads, dim)}}
	c.work = 2 * float64(d.batch*(heads+gatherHeads*d.kvHeads)) * float64(dim) * float64(d.topK*d.block)
	picks := d.batch * min(d.topK, d.pages)
	c.unread = unselected(2*cache.Bytes(), slots/d.block, picks) + unselected(c.Inputs[3].Bytes(), (d.batch+2)*d.pages, picks*d.kvHeads)
	c.computes(computeDecode)
	return nil
}

func (d decodeBatch) table(src Source) []int {
	rng, length := src.shared("req_to_token").Rand(), d.pages*d.block
	page := d.block
	if d.Bool("scattered") {
		page = 1
	}
	table := make([]int, 0, (d.batch+2)*length)
	for r := range d.batch + 2 {
		table = appendPages(table, rng, d.lead+d.base+r%d.regions*length, length/page, page)
	}
	return d.sharePrefix(table, length, d.block)
}

// pool draws a row of the table for each request. Those that pad the batch share one.
func (d decodeBatch) pool(src Source) []int {
	rows := src.shared("req_pool_indices").Rand().Perm(d.batch + 2)
	for b := range d.batch {
		if d.padded(b, d.batch) {
			rows[b] = rows[d.batch]
		}
	}
	return rows[:d.batch]
}

// lengths draws seq_lens. As in the engine, a request that pads the batch has one token.
func (d decodeBatch) lengths(src Source) []int {
	lengths := d.liveLengths(src.shared("seq_lens").Rand())
	for b := range lengths {
		if d.padded(b, d.batch) {
			lengths[b] = 1
		}
	}
	return lengths
}

func (d decodeBatch) liveLengths(rng *rand.Rand) []int {
	if d.Bool("ragged") {
		return raggedLengths(rng, d.batch, d.context, d.block)
	}
	lengths := make([]int, d.batch)
	for b := range lengths {
		lengths[b] = between(rng, min(max(d.block+1, d.context-d.block), d.context), d.context)
	}
	return lengths
}

// raggedLengths returns n lengths of at most longest, in random order: first those
// that end on or beside a block's edge, then any.
func raggedLengths(rng *rand.Rand, n, longest, block int) []int {
	lengths := []int{longest, block + 1, 1, block, 2*block - 1, longest - 1, 2}
	for len(lengths) < n {
		lengths = append(lengths, between(rng, 1, longest))
	}
	lengths = lengths[:n]
	for i := range lengths {
		lengths[i] = max(1, min(lengths[i], longest))
	}
	rng.Shuffle(n, func(i, j int) { lengths[i], lengths[j] = lengths[j], lengths[i] })
	return lengths
}

// between draws from lo to hi, both included.
func between(rng *rand.Rand, lo, hi int) int { return lo + rng.IntN(hi-lo+1) }

// selection draws distinct blocks of each request and then -1. Keys of the shape
// vary that: "holes" keeps fewer blocks, "repeats" and "beyond" spend the spare
// cells on blocks already chosen or past the end, and all three shuffle the row.
// "sorted" puts the blocks in rising order.
func (d decodeBatch) selection(src Source) []int {
	rng, lengths := src.Rand(), d.lengths(src)
	var ids []int
	for i := range d.kvHeads * d.batch {
		blocks := ceilDiv(lengths[i%d.batch], d.block)
		kept := min(d.topK, blocks)
		irregular := d.Bool("holes") || d.Bool("repeats") || d.Bool("beyond")
		if irregular {
			kept = between(rng, 1, kept)
		}
		row := rng.Perm(blocks)[:kept]
		if d.Bool("ragged") && i%2 == 0 && !slices.Contains(row, blocks-1) {
			row[rng.IntN(kept)] = blocks - 1 // Always select the last block, which seq_lens cuts short.
		}
		if d.Bool("sorted") {
			slices.Sort(row)
		}
		for spare := blocks; len(row) < d.topK; spare++ {
			switch {
			case d.Bool("repeats"):
				row = append(row, row[0])
			case d.Bool("beyond") && spare < d.pages:
				row = append(row, spare)
			default:
				row = append(row, -1)
			}
		}
		if irregular {
			rng.Shuffle(len(row), func(i, j int) { row[i], row[j] = row[j], row[i] })
		}
		ids = append(ids, row...)
	}
	return ids
}

func (d decodeBatch) liveSlots(src Source) []int {
	table, lengths := d.table(src), d.lengths(src)
	var live []int
	for b, row := range d.pool(src) {
		if !d.padded(b, d.batch) {
			live = append(live, table[row*d.pages*d.block:][:lengths[b]]...)
		}
	}
	for i := range live {
		live[i] -= d.lead
	}
	return live
}

func computeDecode(ctx context.Context, c *Case, ranks []Values) ([]Expected, error) {
	in := ranks[0]
	q, k, v, table := in["q"], in["k_cache"], in["v_cache"], in["req_to_token"]
	lengths, pool, ids := in["seq_lens"].Ints(), in["req_pool_indices"].Ints(), in["topk_idx"].Ints()
	scale, block := float32(c.Scalars["sm_scale"].(float64)), c.Scalars["block_size"].(int)
	batch, heads, kvHeads, topK := q.Shape[0], q.Shape[1], k.Shape[1], in["topk_idx"].Width()
	if longest := slices.Max(lengths); longest > table.Width() {
		return nil, fmt.Errorf("seq_lens holds %d, but req_to_token has %d columns", longest, table.Width())
	}
	want := c.result(0, q.DType, c.attentionBound())
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	_ = parallel.With(ctx, kvHeads*batch, 1, func() func(job, _ int) {
		var a attender
		var keys []int
		return func(job, _ int) {
			kv, b := job/batch, job%batch
			keys = keys[:0]
			for _, id := range slices.Compact(slices.Sorted(slices.Values(ids[job*topK:][:topK]))) {
				var err error
				if id >= 0 {
					keys, err = appendSlots(keys, table, pool[b]-c.lead("req_to_token"), id*block, min((id+1)*block, lengths[b]), c.lead("k_cache"), k.Shape[0])
				}
				if err != nil {
					fail(err)
					return
				}
			}
			if len(keys) == 0 {
				fail(fmt.Errorf("request %d attends to no token", b))
				return
			}
			for i, slot := range keys {
				keys[i] = slot*kvHeads + kv
			}
			group := heads / kvHeads
			a.attend(want, q, k, v, span(b*heads+kv*group, group, 1), keys, scale, func(int) int { return len(keys) })
		}
	})
	return []Expected{want.Expected}, context.Cause(ctx)
}

func decodeProbes(cfg Config) []Probe {
	s := Shape{{"batch", 7}, {"context", 96}, {"num_q_heads", 4}, {"num_kv_heads", 2}, {"head_dim", 64}, {"block_size", 16}, {"top_k", 4}, {"ragged", true}}
	long := s.and("batch", 4, "context", 2100, "num_q_heads", 16, "num_kv_heads", 1, "block_size", 128, "top_k", 16, "ragged", false)
	return slices.Concat([]Probe{
		s.probe("plain", "short sequences, so that rows of topk_idx end in -1"),
		s.probe("one-request", "a single request", "batch", 1, "context", 90),
		s.probe("one-block", "sequences that end inside their first block", "context", 13),
		s.probe("padding-anywhere", "-1 before and between block ids", "batch", 12, "top_k", 8, "context", 160, "holes", true),
		s.probe("blocks-past-the-end", "selected blocks that lie wholly past seq_lens", "top_k", 6, "beyond", true),
		s.probe("top-1", "a single selected block", "top_k", 1),
		s.probe("odd-top-k", "a top-k that is no power of two", "top_k", 5, "context", 200),
		s.probe("large-top-k", "more than 32 selected blocks", "top_k", 35, "context", 700),
		s.probe("served-shape", "the served model's sizes on short sequences", "num_q_heads", 16, "num_kv_heads", 1, "head_dim", 128, "block_size", 128, "top_k", 16, "context", 640),
		s.probe("large-blocks", "blocks of 256 tokens", "block_size", 256, "top_k", 2, "context", 700),
		s.probe("odd-blocks", "a block size that is no power of two", "block_size", 24),
		s.probe("long-context", "positions past 32768", "batch", 1, "context", 50000, "regions", 1, "block_size", 128, "top_k", 16, "num_kv_heads", 1, "head_dim", 16),
		s.probe("longer-context", "positions past 65536, in more than 1024 blocks", "batch", 1, "context", 70000, "regions", 1, "block_size", 64, "num_kv_heads", 1, "head_dim", 16),
		long.probe("many-keys", "about 2000 keys, a few of which hold most of the weight", "std", 1.5),
		s.probe("many-requests", "more than 256 requests", "batch", 259, "num_q_heads", 2, "num_kv_heads", 1, "head_dim", 32, "top_k", 3).once(),
		s.probe("shifted-values", "values with a mean, which shows weights that do not sum to 1", "v_mean", 4.0),
		s.probe("repeated-blocks", "a block id that appears twice and counts once", "top_k", 6, "repeats", true).open(neverRepeatedBlock),
		s.probe("scattered-tokens", "pages whose tokens do not lie side by side", "scattered", true).sent(sendsScattered),
		s.probe("stale-cache", "NaN in cache slots that no request holds", "batch", 3, "context", 91, "top_k", 8, "stale", true).sent(sendsStale),
	}, attentionProbes(cfg, s, long), s.batches("batch", 8, 64), []Probe{
		s.probe("strided", "inputs that are slices of wider tensors", "padding", 64).open(neverSlicedCache),
		s.probe("strided-query", "a q that is a slice of a wider tensor", "q_padding", 256).sent(sendsSlicedQ),
		s.probe("int64-indices", "seq_lens and req_pool_indices as int64", "int64_indices", true).sent(sendsInt64),
		s.probe("padding-rows", "requests that pad a batch: one token each, one row of the table, and NaN for values", "batch", 8, "pad_rows", 3, "stale", true).sent(sendsPadding),
		s.probe("shared-prefix", "requests that share their first pages", "shared_pages", 3),
		s.probe("sorted-blocks", "block ids in rising order", "sorted", true, "context", 200),
		long.probe("split-keys", "two kv heads on ragged requests, as kernels split them, so that some parts are empty", "num_q_heads", 4, "num_kv_heads", 2, "head_dim", 16, "ragged", true, "std", 2.0),
		s.probe("wide-and-many", "heads of 256 in a batch that fills a GPU", "batch", 36, "head_dim", 256, "num_q_heads", 2).once(),
		long.probe("most-keys", "more than 16384 selected tokens", "batch", 1, "context", 18000, "regions", 1, "top_k", 140, "num_q_heads", 2, "head_dim", 16),
	}, farProbes(s.and("num_kv_heads", 1)))
}
