package reference

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sort"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/parallel"
	"github.com/cacheon-go/cacheon/internal/vec"
	"github.com/cacheon-go/cacheon/verify/tensor"
)

func prefill(model string) *Definition {
	const keys = "q_len prefix_blocks head_dim block_size"
	s := shapes(keys, []int{7, 5, 16, 4}, []int{3, 1, 8, 4}, []int{17, 7, 32, 8}, []int{8, 20, 128, 128})
	return &Definition{
		Shapes: []Shape{
			s[0].and("batch_size", 2, "num_q_heads", 3, "topk", 5),
			s[1].and("batch_size", 3, "num_q_heads", 2, "topk", 6),
			s[2].and("block_size_q", 4, "batch_size", 2, "num_q_heads", 4, "topk", 6, "causal_probe", true),
			s[3].and("batch_size", 1, "num_q_heads", 1, "topk", 16, "ragged", false),
		},
		Build: func(c *Case) error { return buildPrefill(c, model) },
		Extra: prefillProbes,
		space: prefillSpace,
		Axes: []Axis{
			{Field: "q_len", Key: "q_len"}, {Field: "batch_size", Key: "batch_size"}, {Field: "num_tokens", Key: "q_len"},
			{Field: "num_q_heads", Key: "num_q_heads"}, {Field: "head_dim", Key: "head_dim"}, {Field: "last_dim", Key: "head_dim"},
			{Field: "block_size", Key: "block_size"}, {Field: "page_size", Key: "block_size"}, {Field: "q_block_size", Key: "block_size_q"},
			{Field: "top_k", Key: "topk"}, {Field: "init_blocks", Key: "init_blocks"}, {Field: "local_blocks", Key: "local_blocks"},
			{Field: "kv_len", Key: "prefix_len_override"},
		},
		synthesize: synthesizePrefill,
		stretch:    stretchPrefill,
	}
}

func stretchPrefill(was, now Shape) Shape {
	fromK, toK, fromQ, toQ := was.Int("block_size"), now.Int("block_size"), was.Int("block_size_q"), now.Int("block_size_q")
	if toQ == fromQ {
		toQ = reblock(fromQ, fromK, toK)
	}
	prefix := reblock(was.Int("prefix_len_override"), fromK, toK)
	if prefix > 0 {
		prefix += max(0, now.Int("topk")-was.Int("topk")) * toK
	}
	return now.and("prefix_len_override", prefix, "block_size_q", toQ,
		"q_len", reblock(was.Int("q_len"), fromQ, toQ), "stagger", reblock(was.Int("stagger"), fromQ, toQ))
}

// A prefillBatch is the index structure of a prefill call.
type prefillBatch struct {
	Shape
	dim, blockQ, blockK      int
	rows, pages              int   // the size of the page table
	lead, base               int   // unused slots at the start of the cache: see cacheStart
	prefixes, lengths        []int // of each request
	queryStarts, blockStarts []int // running sums from 0
	mostQueries, mostKeys    int
}

// maxPrefillBatch bounds the work of describing a call.
const maxPrefillBatch = 1 << 16

// newPrefillBatch makes each request of a ragged batch "stagger" tokens shorter
// than the last, in its queries and in its prefix.
func newPrefillBatch(s Shape) (*prefillBatch, error) {
	n, err := s.sizes("q_len", "head_dim", "block_size")
	if err != nil {
		return nil, err
	}
	p := &prefillBatch{Shape: s, dim: n[1], blockK: n[2], blockQ: lookup(s, "block_size_q", n[2]), queryStarts: []int{0}, blockStarts: []int{0}}
	batch, prefix, stagger := lookup(s, "batch_size", 2), lookup(s, "prefix_len_override", s.Int("prefix_blocks")*p.blockK+1), 0
	if batch < 1 || batch > maxPrefillBatch || p.blockQ < 1 || prefix < 0 {
		return nil, errors.New("batch_size, block_size_q or the prefix is out of range")
	}
	if lookup(s, "ragged", true) {
		stagger = lookup(s, "stagger", 1)
	}
	for b := range batch {
		step := b
		if s.Bool("shuffled") {
			step = (b + batch/2) % batch // The first request must not be the longest.
		}
		queries, before := max(1, n[0]-step*stagger), max(0, prefix-b*stagger)
		p.add(before, queries)
	}
	p.rows, p.pages = batch, ceilDiv(p.mostKeys, p.blockK)+max(0, s.Int("spare_pages"))
	if s.Bool("shuffled") {
		p.rows += 2
	}
	return p, nil
}

func (p *prefillBatch) add(prefix, queries int) {
	b := len(p.lengths)
	p.prefixes, p.lengths = append(p.prefixes, prefix), append(p.lengths, prefix+queries)
	p.queryStarts, p.blockStarts = append(p.queryStarts, p.queryStarts[b]+queries), append(p.blockStarts, p.blockStarts[b]+ceilDiv(queries, p.blockQ))
	p.mostQueries, p.mostKeys = max(p.mostQueries, queries), max(p.mostKeys, prefix+queries)
}

// varies reports whether the requests depend on the seed: "reorder" puts them in any
// order, and "new_prefixes" gives all but the longest any prefix.
func (p *prefillBatch) varies() bool { return p.Bool("reorder") || p.Bool("new_prefixes") }

// drawn returns the batch of a seed. Its totals and maxima are those of p.
func (p *prefillBatch) drawn(src Source) *prefillBatch {
	if !p.varies() {
		return p
	}
	rng, order, longest := src.shared("requests").Rand(), span(0, len(p.lengths), 1), slices.Index(p.lengths, p.mostKeys)
	if p.Bool("reorder") {
		order = rng.Perm(len(order))
	}
	q := *p
	q.prefixes, q.lengths, q.queryStarts, q.blockStarts = nil, nil, []int{0}, []int{0}
	for _, b := range order {
		prefix, queries := p.prefixes[b], p.lengths[b]-p.prefixes[b]
		if p.Bool("new_prefixes") && b != longest {
			prefix = between(rng, 0, p.mostKeys-queries)
		}
		q.add(prefix, queries)
	}
	return &q
}

func buildPrefill(c *Case, model string) error {
	p, err := newPrefillBatch(c.Shape)
	if err != nil {
		return err
	}
	s, batch := c.Shape, len(p.lengths)
	heads, topK, first, local := lookup(s, "num_q_heads", 3), lookup(s, "topk", 8), s.Int("init_blocks"), lookup(s, "local_blocks", 1)
	if heads < 1 || topK < 1 || first < 0 || local < 0 || first+local > topK {
		return errors.New("num_q_heads and topk must be positive, and init_blocks + local_blocks at most topk")
	}
	tokens, blocks := p.queryStarts[batch], p.blockStarts[batch]
	c.describeEngine()
	c.describe("batch_size", batch, "num_tokens", tokens, "q_len", p.mostQueries, "kv_len", p.mostKeys, "num_q_heads", heads, "num_kv_heads", 1,
		"head_dim", p.dim, "last_dim", p.dim, "block_size", p.blockK, "page_size", p.blockK, "q_block_size", p.blockQ, "top_k", topK,
		"init_blocks", first, "local_blocks", local, "layout", "paged", "phase", "prefill", "quant", "dense", "model", model, "graph_mode", "eager")
	c.Scalars = map[string]any{
		"max_seqlen_q": p.mostQueries, "max_seqlen_k": p.mostKeys, "block_size_q": p.blockQ, "block_size_k": p.blockK,
		"topk": topK, "init_blocks": first, "local_blocks": local, "scale": s.Float("scale", 1.4426950409/math.Sqrt(float64(p.dim))),
		"max_seqblock_q": ceilDiv(p.mostQueries, p.blockQ), "all_seqblock_q": blocks,
	}
	q, k, _ := c.attentionInputs()
	if s.Bool("causal_probe") {
		q, k = p.lure(q, k)
	}
	offsets := tensor.Dense(catalog.Int64, batch+1)
	if s.Bool("int32_offsets") {
		offsets = int32s(batch + 1)
	}
	p.lead, p.base = c.cacheStart(p.dim, p.blockK)
	slots := p.base + p.rows*p.pages*p.blockK
	firstRow := c.tableStart(p.pages * p.blockK)
	c.Inputs = []Input{
		{Name: "q", Layout: c.queries(c.dense(tokens, heads, p.dim)), Fill: q},
		{Name: "index_k_cache", Layout: c.strided(c.dense(slots, 1, p.dim)), Lead: p.lead, Fill: c.withStale(k, slots, p.liveSlots)},
		{Name: "req_to_token", Layout: int32s(p.rows, p.pages*p.blockK), Lead: firstRow, Fill: indices(p.table)},
		{Name: "slot_ids", Layout: c.requestIndices(batch), Fill: indicesFrom(firstRow, p.slotIDs)},
		{Name: "cu_seqlens", Layout: offsets, Fill: indices(func(src Source) []int { return p.drawn(src).queryStarts })},
		{Name: "seq_lens", Layout: int32s(batch), Fill: indices(func(src Source) []int { return p.drawn(src).lengths })},
		{Name: "prefix_lens", Layout: int32s(batch), Fill: indices(func(src Source) []int { return p.drawn(src).prefixes })},
		{Name: "cu_seqblocks_q", Layout: offsets, Fill: indices(func(src Source) []int { return p.drawn(src).blockStarts })},
	}
	for i := range c.Inputs {
		c.Inputs[i].Dynamic = p.varies()
	}
	c.Outputs = []Output{{"out_topk", int32s(heads, blocks, topK)}}
	c.work = float64(blocks*(heads+gatherHeads)) * float64(p.mostKeys*p.dim)
	c.computes(computePrefill)
	return nil
}

// paging returns the source of the page table. A replay keeps the table and draws
// the cache again. A probe that edits the cache by position therefore needs a table
// that is the same for every seed.
func (p *prefillBatch) paging(src Source) Source {
	if p.Bool("causal_probe") || p.Bool("stale") {
		return Source{}
	}
	return src
}

func (p *prefillBatch) table(src Source) []int {
	rng, page, length := p.paging(src).shared("req_to_token").Rand(), p.blockK, p.pages*p.blockK
	if p.Bool("scattered") {
		page = 1
	}
	var table []int
	for r := range p.rows {
		table = appendPages(table, rng, p.lead+p.base+r*length, length/page, page)
	}
	return p.sharePrefix(table, length, p.blockK)
}

func (p *prefillBatch) slotIDs(src Source) []int {
	if p.Bool("shuffled") {
		return p.paging(src).shared("slot_ids").Rand().Perm(p.rows)[:len(p.lengths)]
	}
	return span(p.rows-1, p.rows, -1)
}

// requests returns the cache slots of each request's tokens.
func (p *prefillBatch) requests(src Source) [][]int {
	table, lengths := p.table(src), p.drawn(src).lengths
	for i := range table {
		table[i] -= p.lead
	}
	var slots [][]int
	for b, row := range p.slotIDs(src) {
		slots = append(slots, table[row*p.pages*p.blockK:][:lengths[b]])
	}
	return slots
}

func (p *prefillBatch) liveSlots(src Source) []int { return slices.Concat(p.requests(src)...) }

// lure makes the first hidden block of each query block the best by far, so that
// a kernel that looks ahead picks it.
func (p *prefillBatch) lure(q, k filler) (luredQ, luredK filler) {
	each := func(fn func(b, j int)) {
		for b := range p.lengths {
			for j := range p.blockStarts[b+1] - p.blockStarts[b] {
				fn(b, j)
			}
		}
	}
	luredQ = func(t *tensor.Tensor, src Source) {
		q(t, src)
		heads := t.Shape[1]
		each(func(b, j int) {
			for h := range heads {
				t.Set(((p.queryStarts[b]+j*p.blockQ)*heads+h)*p.dim+j%p.dim, 1)
			}
		})
	}
	luredK = func(t *tensor.Tensor, src Source) {
		k(t, src)
		slots := p.requests(src)
		each(func(b, j int) {
			if hidden := ceilDiv(p.prefixes[b]+j*p.blockQ+1, p.blockK) * p.blockK; hidden < p.lengths[b] {
				t.Set(slots[b][hidden]*p.dim+j%p.dim, 100)
			}
		})
	}
	return luredQ, luredK
}

func computePrefill(ctx context.Context, c *Case, ranks []Values) ([]Expected, error) {
	in, scalar := ranks[0], func(name string) int { return c.Scalars[name].(int) }
	q, cache := in["q"], in["index_k_cache"]
	queryStarts, blockStarts, prefixes := in["cu_seqlens"].Ints(), in["cu_seqblocks_q"].Ints(), in["prefix_lens"].Ints()
	heads, blocks, blockQ, blockK := q.Shape[1], scalar("all_seqblock_q"), scalar("block_size_q"), scalar("block_size_k")
	scale := float32(c.Scalars["scale"].(float64))
	if blockStarts[0] != 0 || !slices.IsSorted(blockStarts) || blockStarts[len(prefixes)] != blocks {
		return nil, fmt.Errorf("cu_seqblocks_q must rise from 0 to %d", blocks)
	}
	slots, columns := make([][]int, len(prefixes)), 1
	for b := range slots {
		var err error
		if slots[b], err = appendSlots(nil, in["req_to_token"], int(in["slot_ids"].Int(b))-c.lead("req_to_token"), 0, int(in["seq_lens"].Int(b)), c.lead("index_k_cache"), cache.Shape[0]); err != nil {
			return nil, err
		}
		if last := queryStarts[b] + (blockStarts[b+1]-blockStarts[b]-1)*blockQ; prefixes[b] < 0 || queryStarts[b] < 0 || last >= q.Shape[0] {
			return nil, fmt.Errorf("request %d has a negative prefix, or queries outside q", b)
		}
		columns = max(columns, ceilDiv(len(slots[b]), blockK))
	}
	bound := c.bound(5, 0, 0)
	bound.Scores = tensor.New(catalog.Float32, heads, blocks, columns)
	want := c.result(0, catalog.Int32, bound)
	return []Expected{want.Expected}, parallel.With(ctx, blocks, 1, func() func(job, _ int) {
		var a attender
		scores := make([]float32, columns)
		return func(job, _ int) {
			b := sort.SearchInts(blockStarts, job+1) - 1
			offset := (job - blockStarts[b]) * blockQ
			rows := gather(&a.queries, q, span((queryStarts[b]+offset)*heads, heads, 1))
			z, keySize := a.score(rows, cache, slots[b][:min(len(slots[b]), prefixes[b]+offset+1)])
			for h := range heads {
				visible := scores[:blockMaxima(scores, z.Row(h), blockK)]
				vec.Scale(visible, scale)
				row := h*blocks + job
				cut := selectBlocks(want.Value, row, visible, scalar("init_blocks"), scalar("local_blocks"))
				bound.Scores.Write(scores, row*columns)
				want.Bound.Scale[row] = max(cut, -cut, sqrt(vec.Dot(rows.Row(h), rows.Row(h)))*keySize*scale)
			}
		}
	})
}

// selectBlocks fills a row of out with the best blocks and then -1, and raises the
// scores of the forced ones to +Inf. It returns the lowest score that was chosen
// on merit, or 0.
func selectBlocks(out *tensor.Tensor, row int, scores []float32, first, local int) (cut float32) {
	n, forced := len(scores), float32(math.Inf(1))
	for i := range scores {
		if i < first || i >= n-local {
			scores[i] = forced
		}
	}
	order := span(0, n, 1)
	slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(scores[j], scores[i]) })
	for i := range out.Width() {
		id := -1
		if i < n {
			if id = order[i]; scores[id] != forced {
				cut = scores[id]
			}
		}
		out.SetInt(row*out.Width()+i, int64(id))
	}
	return cut
}
