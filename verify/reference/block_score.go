package reference

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/parallel"
	"github.com/cacheon-go/cacheon/internal/vec"
)

func blockScore() *Definition {
	return &Definition{
		Shapes: shapes("batch num_q_heads head_dim ctx block_size",
			[]int{4, 4, 128, 1536, 128}, []int{2, 4, 128, 2048, 128}, []int{8, 8, 64, 1536, 128}, []int{3, 4, 128, 4096, 128}),
		Build: buildBlockScore,
		Extra: blockScoreProbes,
		space: &space{
			base: Shape{{"min_blocks", 1}},
			sizes: []size{
				{"batch", 1, 24, 1100, 1}, {"ctx", 1, 2048, 70000, 1}, {"num_q_heads", 1, 8, 32, 1}, {"head_dim", 16, 128, 256, 8}, {"block_size", 8, 128, 256, 8},
			},
			groups: []traits{maybe("ragged"), scoreSizes, keyPatterns, zeroRows, maybe("stale"), paddingRows},
		},
		Axes: []Axis{
			{Field: "batch_size", Key: "batch"}, {Field: "last_dim", Key: "head_dim"}, {Field: "head_dim", Key: "head_dim"},
			{Field: "num_q_heads", Key: "num_q_heads"}, {Field: "block_size", Key: "block_size"},
		},
	}
}

func buildBlockScore(c *Case) error {
	n, err := c.Shape.sizes("batch", "num_q_heads", "head_dim", "ctx", "block_size")
	if err != nil {
		return err
	}
	batch, heads, dim, block := n[0], n[1], n[2], n[4]
	keys := max(lookup(c.Shape, "min_blocks", 12), n[3]/block, 1) * block
	lengths := func(src Source) []int {
		rng := src.shared("seq_lens").Rand()
		if c.Shape.Bool("ragged") {
			return raggedLengths(rng, batch, keys, block)
		}
		lengths := []int{keys}
		for len(lengths) < batch {
			lengths = append(lengths, between(rng, min(8*block, keys), keys))
		}
		return lengths
	}
	live := func(src Source) (rows []int) {
		for b, length := range lengths(src) {
			rows = append(rows, span(b*keys, length, 1)...)
		}
		return rows
	}
	c.describe("last_dim", dim)
	c.Scalars["block_size"] = block
	q, k, _ := c.attentionInputs()
	c.Inputs = []Input{
		{Name: "q", Layout: c.strided(c.dense(batch, heads, dim)), Fill: c.withPadding(q, batch)},
		{Name: "index_k", Layout: c.strided(c.dense(batch, keys, 1, dim)), Fill: c.withStale(k, batch*keys, live)},
		{Name: "seq_lens", Layout: int32s(batch), Fill: indices(lengths)},
	}
	c.Outputs = []Output{{"out", c.dense(batch, keys/block)}}
	c.work = 4 * float64(batch) * math.Pow(float64(keys/block), 2) // Grading compares each pair of blocks.
	c.computes(computeBlockScore)
	return nil
}

func computeBlockScore(ctx context.Context, c *Case, ranks []Values) ([]Expected, error) {
	q, k, lengths := ranks[0]["q"], ranks[0]["index_k"], ranks[0]["seq_lens"].Ints()
	heads, keys, block := q.Shape[1], k.Shape[1], c.Scalars["block_size"].(int)
	for b, length := range lengths {
		if length < 0 || length > keys {
			return nil, fmt.Errorf("seq_lens[%d] = %d, but there are %d keys", b, length, keys)
		}
	}
	// The validator only selects by these scores, so their order is the contract.
	bound := c.bound(6, 3, 2)
	bound.Ranked = !c.Shape.Bool("exact")
	want := c.result(0, catalog.Float32, bound)
	return []Expected{want.Expected}, parallel.With(ctx, len(lengths), 1, func() func(b, _ int) {
		var a attender
		return func(b, _ int) {
			rows := gather(&a.queries, q, span(b*heads, heads, 1))
			norm := sqrt(vec.Dot(rows.Data, rows.Data))
			for h := 1; h < heads; h++ {
				vec.Add(rows.Row(0), rows.Row(h), 1)
			}
			z, keySize := a.score(vec.Dense(rows.Data, 1, rows.Cols), k, span(b*keys, lengths[b], 1))
			scores := make([]float32, keys/block)
			size := norm * keySize
			for _, s := range scores[:blockMaxima(scores, z.Row(0), block)] {
				size = max(size, s, -s)
			}
			want.Value.Write(scores, b*len(scores))
			want.Bound.Scale[b] = max(size, want.least)
		}
	})
}

// blockMaxima sets each score to the largest of its block of z, or to -Inf past
// the end of z, and returns the number of blocks in z.
func blockMaxima(scores, z []float32, block int) int {
	for i := range scores {
		scores[i] = float32(math.Inf(-1))
		if i*block < len(z) {
			scores[i] = vec.Max(z[i*block : min((i+1)*block, len(z))])
		}
	}
	return ceilDiv(len(z), block)
}

// scoreSizes are the traits of the slots that only rank their scores.
var scoreSizes = either("std", 0.03, 4.0).or(trait{"opposed", 0.7})

func blockScoreProbes(cfg Config) []Probe {
	s := Shape{{"batch", 9}, {"num_q_heads", 4}, {"head_dim", 64}, {"ctx", 384}, {"block_size", 16}, {"ragged", true}}
	return slices.Concat([]Probe{
		s.probe("plain", "sequences of every length, some shorter than a block"),
		s.probe("one-request", "a single request", "batch", 1),
		s.probe("one-head", "a single head", "num_q_heads", 1),
		s.probe("odd-heads", "three heads", "num_q_heads", 3),
		s.probe("many-heads", "more than 16 heads", "num_q_heads", 20, "head_dim", 32),
		s.probe("odd-head-dim", "a head size that is no power of two", "head_dim", 80),
		s.probe("wide-head", "a head size above 128", "head_dim", 256),
		s.probe("tiny-blocks", "blocks of 2 tokens, where each key decides a score", "block_size", 2, "ctx", 66, "batch", 40),
		s.probe("odd-blocks", "a block size that is no power of two", "block_size", 24),
		s.probe("served-blocks", "blocks of 128 tokens on short sequences", "block_size", 128, "head_dim", 128, "batch", 24),
		s.probe("large-blocks", "blocks of 256 tokens", "block_size", 256, "head_dim", 32),
		s.probe("few-blocks", "fewer blocks than the validator selects", "min_blocks", 3, "ctx", 48, "batch", 24),
		s.probe("many-blocks", "more than 256 blocks and 8192 keys", "batch", 3, "ctx", 8224, "block_size", 32, "head_dim", 32),
		s.probe("many-requests", "more than 256 requests", "batch", 259, "ctx", 48, "block_size", 4, "head_dim", 16),
		s.probe("negative-scores", "scores that are all negative", "opposed", 0.7),
		s.probe("large-scores", "scores in the thousands", "std", 6.0),
		s.probe("small-scores", "scores far below the absolute tolerance", "std", 0.01),
		s.probe("exact-scores", "the scores themselves, unscaled and -inf where masked, and not only their order", "exact", true).open(neverExactScores),
		s.probe("stale-cache", "NaN in keys past seq_lens", "stale", true).sent(sendsStale),
		s.probe("strided", "inputs that are slices of wider tensors", "padding", 64).open(neverCalled),
		s.probe("padding-rows", "NaN and infinities in the queries that pad a batch", "pad_rows", 3).sent(sendsPadding),
		s.probe("long-context", "more than 65536 keys", "batch", 1, "ctx", 72000, "block_size", 128, "head_dim", 16),
	}, s.beyondFloat16(cfg, "std"), tieProbes(s))
}
