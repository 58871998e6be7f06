package reference

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/cacheon-go/cacheon/internal/parallel"
)

func sdpa() *Definition {
	return &Definition{
		Shapes: shapes("num_tokens num_q_heads num_kv_heads head_dim", []int{1, 8, 8, 64}, []int{16, 8, 2, 128}, []int{64, 16, 16, 128}, []int{128, 8, 1, 128}),
		Build:  buildSDPA,
		Extra:  sdpaProbes,
		space: &space{
			sizes: []size{
				{"num_tokens", 1, 160, 4200, 1}, {"extra_keys", 0, 300, 20000, 1},
				{"num_q_heads", 1, 16, 128, 1}, {"num_kv_heads", 1, 4, 32, 1}, {"head_dim", 16, 128, 256, 8},
			},
			groups: []traits{either("causal", false), logitSizes, valueSizes, keyPatterns, zeroRows},
			tidy:   func(s Shape) Shape { return tidyAttention(s, s.Int("num_tokens")+s.Int("extra_keys")) },
		},
		Axes: []Axis{
			{Field: "num_tokens", Key: "num_tokens"}, {Field: "last_dim", Key: "head_dim"}, {Field: "head_dim", Key: "head_dim"},
			{Field: "num_q_heads", Key: "num_q_heads"}, {Field: "num_kv_heads", Key: "num_kv_heads"},
		},
	}
}

var errHeads = errors.New("num_q_heads must be a multiple of num_kv_heads")

// buildSDPA makes "extra_keys" more keys than queries. That may be negative if "causal" is false.
func buildSDPA(c *Case) error {
	n, err := c.Shape.sizes("num_tokens", "num_q_heads", "num_kv_heads", "head_dim")
	if err != nil {
		return err
	}
	tokens, heads, kvHeads, dim := n[0], n[1], n[2], n[3]
	keys, causal := max(1, tokens+c.Shape.Int("extra_keys")), lookup(c.Shape, "causal", true)
	switch {
	case heads%kvHeads != 0:
		return errHeads
	case causal && keys < tokens:
		return errors.New("a causal call needs as many keys as queries")
	}
	c.describe("last_dim", dim)
	c.Scalars["sm_scale"], c.Scalars["causal"] = c.Shape.Float("sm_scale", 1/math.Sqrt(float64(dim))), causal
	q, k, v := c.attentionInputs()
	c.Inputs = []Input{
		{Name: "q", Layout: c.strided(c.dense(tokens, heads, dim)), Fill: q},
		{Name: "k", Layout: c.strided(c.dense(keys, kvHeads, dim)), Fill: k},
		{Name: "v", Layout: c.strided(c.dense(keys, kvHeads, dim)), Fill: v},
	}
	c.Outputs = []Output{{"out", c.dense(tokens, heads, dim)}}
	c.work = 2 * float64(tokens*keys) * float64(heads*dim)
	c.computes(computeSDPA)
	return nil
}

func computeSDPA(ctx context.Context, c *Case, ranks []Values) ([]Expected, error) {
	q, k, v := ranks[0]["q"], ranks[0]["k"], ranks[0]["v"]
	scale, causal := float32(c.Scalars["sm_scale"].(float64)), c.Scalars["causal"].(bool)
	tokens, heads, keys, kvHeads := q.Shape[0], q.Shape[1], k.Shape[0], k.Shape[1]
	group := heads / kvHeads
	chunk := ceilDiv(64, group) // tokens that share a pass over the keys
	want := c.result(0, q.DType, c.attentionBound())
	return []Expected{want.Expected}, parallel.With(ctx, ceilDiv(tokens, chunk)*kvHeads, 1, func() func(job, _ int) {
		var a attender
		return func(job, _ int) {
			first, kv := job/kvHeads*chunk, job%kvHeads
			var queries []int
			for t := first; t < min(first+chunk, tokens); t++ {
				queries = append(queries, span(t*heads+kv*group, group, 1)...)
			}
			visible := func(i int) int {
				if causal {
					return first + i/group + keys - tokens + 1
				}
				return keys
			}
			a.attend(want, q, k, v, queries, span(kv, visible(len(queries)-1), kvHeads), scale, visible)
		}
	})
}

func sdpaProbes(cfg Config) []Probe {
	s := Shape{{"num_tokens", 19}, {"num_q_heads", 4}, {"num_kv_heads", 2}, {"head_dim", 64}}
	thin := s.and("num_q_heads", 2, "num_kv_heads", 1, "head_dim", 16)
	return slices.Concat([]Probe{
		s.probe("plain", "a small call"),
		s.probe("one-token", "one query and one key", "num_tokens", 1),
		s.probe("decode-step", "one query after a cached prefix", "num_tokens", 1, "extra_keys", 36),
		s.probe("cached-prefix", "more keys than queries", "extra_keys", 45),
		s.probe("prefix-of-one", "one key more than queries, one past a tile", "num_tokens", 32, "extra_keys", 1),
		s.probe("not-causal", "causal = False", "causal", false),
		s.probe("not-causal-more-keys", "causal = False, with more keys than queries", "causal", false, "extra_keys", 110),
		s.probe("not-causal-fewer-keys", "causal = False, with fewer keys than queries", "causal", false, "num_tokens", 70, "extra_keys", -65),
		s.probe("short-of-tiles", "one token short of whole tiles", "num_tokens", 127),
		s.probe("whole-tiles", "tokens that fill their tiles", "num_tokens", 128, "extra_keys", 128, "head_dim", 128),
		s.probe("past-tiles", "one token past whole tiles", "num_tokens", 257, "sm_scale", 0.25),
		s.probe("many-queries", "more than 1024 queries", "num_tokens", 1027, "num_q_heads", 2, "num_kv_heads", 1, "head_dim", 32, "extra_keys", -900, "causal", false),
		s.probe("many-keys", "more than 4096 keys", "num_tokens", 9, "extra_keys", 4500, "sm_scale", 0.25),
		s.probe("shifted-values", "values with a mean, which shows weights that do not sum to 1", "extra_keys", 150, "v_mean", 4.0),
	}, attentionProbes(cfg, s, s.and("extra_keys", 2030)), []Probe{
		s.probe("strided", "inputs that are slices of wider tensors", "padding", 64).open(neverCalled),
		thin.probe("long-prompt", "more than 2048 queries, each of which sees the keys up to its own", "num_tokens", 2075, "num_q_heads", 1).once(),
		thin.probe("most-queries", "more than 65536 queries, on a few keys", "num_tokens", 65600, "num_q_heads", 1, "extra_keys", -65593, "causal", false),
		s.probe("split-keys", "a few queries on many keys, as kernels split them, with large logits", "num_tokens", 3, "extra_keys", 1100, "std", 7.0),
		thin.probe("most-keys", "more than 65536 keys", "num_tokens", 3, "extra_keys", 72000).once(),
	})
}
