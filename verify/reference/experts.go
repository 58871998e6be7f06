package reference

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/parallel"
	"github.com/cacheon-go/cacheon/internal/vec"
	"github.com/cacheon-go/cacheon/verify/tensor"
)

// experts defines both mixture-of-experts slots. With a profile the weights are
// NVFP4 and the activation is swigluoai.
func experts(profile *catalog.Profile, reduce bool) *Definition {
	const keys = "num_tokens num_experts hidden inter topk"
	d := &Definition{
		Shapes: shapes(keys, []int{4, 8, 256, 128, 2}, []int{16, 32, 512, 256, 4}, []int{8, 4, 384, 192, 1}, []int{33, 16, 320, 192, 4}),
		Build:  func(c *Case) error { return buildExperts(c, profile, reduce) },
		Extra:  func(cfg Config) []Probe { return expertsProbes(cfg, reduce) },
		space:  expertsSpace(),
	}
	if reduce {
		d.Shapes = d.Shapes[:3]
	}
	step := 1
	if p := profile; p != nil {
		row := func(tokens int) []int { return []int{tokens, p.Experts, p.Hidden, p.Intermediate, p.TopK} }
		d.Shapes, d.space, step = shapes(keys, row(1), row(8), row(32)), quantizedSpace(), tensor.NVFP4Block
		d.Extra = func(Config) []Probe { return quantizedProbes(reduce) }
	}
	d.Axes = []Axis{
		{Field: "num_tokens", Key: "num_tokens"}, {Field: "num_experts", Key: "num_experts"}, {Field: "top_k", Key: "topk"},
		{"hidden_dim", "hidden", step}, {"last_dim", "hidden", step}, {"intermediate_dim", "inter", step},
	}
	return d
}

// A mixture holds the sizes of a call and the spread of its values.
type mixture struct {
	Shape
	tokens, experts, hidden, inter, topK int
	lead                                 int // experts before the others, which no token picks and which take no memory
	xStd, w13Std, w2Std                  float64
}

// buildExperts draws the validator's magnitudes, unless the shape has "gate_std":
// then gates have that spread, and the other values are near 1.
func buildExperts(c *Case, profile *catalog.Profile, reduce bool) error {
	n, err := c.Shape.sizes("num_tokens", "num_experts", "hidden", "inter", "topk")
	if err != nil {
		return err
	}
	m := mixture{c.Shape, n[0], n[1], n[2], n[3], n[4], 0, 0.1, 0.05, 0.05}
	if profile == nil {
		m.lead = ceilDiv(max(0, m.Int("lead_elements")), max(1, 2*m.inter*m.hidden))
	}
	if m.Has("gate_std") {
		m.xStd, m.w13Std, m.w2Std = 1, m.Float("gate_std", 1)/math.Sqrt(float64(m.hidden)), 1/math.Sqrt(float64(m.inter))
	}
	if (profile != nil || m.Bool("distinct")) && m.topK > m.experts {
		return errors.New("topk exceeds num_experts")
	}
	c.describe("num_tokens", m.tokens, "hidden_dim", m.hidden, "last_dim", m.hidden, "intermediate_dim", m.inter,
		"num_experts", m.lead+m.experts, "top_k", m.topK, "layout", "routed_moe", "quant", "dense")
	c.describeEngine()
	if reduce {
		c.describe("layout", "row_major", "ep_size", 1)
	}
	c.Inputs = []Input{
		{Name: "x", Layout: c.strided(c.dense(m.tokens, m.hidden)), Fill: c.activations(m.xStd)},
		{Name: "topk_ids", Layout: c.strided(int32s(m.tokens, m.topK)), Fill: indicesFrom(m.lead, m.route)},
		{Name: "topk_weights", Layout: c.strided(tensor.Dense(catalog.Float32, m.tokens, m.topK)), Fill: func(t *tensor.Tensor, src Source) {
			src.Uniform(t, m.Float("min_weight", 0.25), m.Float("max_weight", 0.75))
			for i := 0; m.Bool("zero_weights") && i < t.Len(); i += 3 {
				t.Set(i, 0)
			}
		}},
	}
	c.Outputs = []Output{{"out", c.dense(m.tokens, m.hidden)}}
	c.work = 3 * float64(m.tokens*m.topK) * float64(m.hidden*m.inter)
	if profile != nil {
		err = m.buildQuantized(c, profile, reduce)
	} else {
		c.Inputs = append(c.Inputs,
			Input{Name: "w13", Layout: c.dense(m.experts, 2*m.inter, m.hidden), Lead: m.lead, PerRank: reduce, Fill: normal(m.w13Std)},
			Input{Name: "w2", Layout: c.dense(m.experts, m.hidden, m.inter), Lead: m.lead, PerRank: reduce, Fill: normal(m.w2Std)},
		)
		c.computes(computeDenseExperts)
	}
	for i, in := range c.Inputs {
		if m.Bool("pruned") && len(in.Shape) == 3 {
			c.Inputs[i].Fill = withoutFirstExpert(in.Fill)
		}
	}
	x, ids, weights := &c.Inputs[0], &c.Inputs[1], &c.Inputs[2]
	x.Fill, ids.Fill, weights.Fill = c.withPadding(x.Fill, m.tokens), m.withPaddingIDs(ids.Fill), c.withPadding(weights.Fill, m.tokens)
	return err
}

// withoutFirstExpert clears the first of the matrices, or of their scales, that fill draws.
func withoutFirstExpert(fill filler) filler {
	return func(t *tensor.Tensor, src Source) {
		fill(t, src)
		clear(t.Data[:t.Bytes()/t.Shape[0]])
	}
}

// withPaddingIDs routes padding tokens to expert -1, if the shape has "pad_ids".
func (m mixture) withPaddingIDs(fill filler) filler {
	return func(t *tensor.Tensor, src Source) {
		fill(t, src)
		for i := 0; m.Bool("pad_ids") && i < t.Len(); i++ {
			if m.padded(i/m.topK, m.tokens) {
				t.SetInt(i, -1)
			}
		}
	}
}

// route draws each token's experts: independently, or all "distinct". With
// "crowded", every token goes to the same experts, the last ones. With "skewed",
// a few experts get most tokens, and many get none.
func (m mixture) route(src Source) []int {
	rng := src.Rand()
	var ids []int
	for range m.tokens {
		switch {
		case m.Bool("crowded"):
			for _, k := range rng.Perm(m.topK) {
				ids = append(ids, m.experts-1-k%m.experts)
			}
		case m.Bool("skewed"):
			popular := min(m.experts, m.topK+rng.IntN(1+rng.IntN(1+rng.IntN(m.experts))))
			for _, e := range rng.Perm(max(popular, m.topK))[:m.topK] {
				ids = append(ids, (e+m.experts/2)%m.experts)
			}
		case m.Bool("distinct"):
			ids = append(ids, rng.Perm(m.experts)[:m.topK]...)
		default:
			for range m.topK {
				ids = append(ids, rng.IntN(m.experts))
			}
		}
	}
	return ids
}

// A layer is one rank's experts.
type layer struct {
	experts, inter int
	// w13 and w2 widen a row of an expert's matrix.
	w13, w2 func(dst []float32, expert, row int)
	// activate leaves its result in gate, and may overwrite up.
	activate func(gate, up []float32)
}

func computeDenseExperts(ctx context.Context, c *Case, ranks []Values) ([]Expected, error) {
	rows := func(w *tensor.Tensor) func([]float32, int, int) {
		return func(dst []float32, expert, row int) { w.Read(dst, (expert*w.Shape[1]+row)*len(dst)) }
	}
	return computeExperts(ctx, c, ranks, c.withRowFactor(c.bound(24, 7, 2)), func(in Values) layer {
		return layer{in["w2"].Shape[0], in["w2"].Width(), rows(in["w13"]), rows(in["w2"]), func(gate, up []float32) {
			vec.Swish(gate, 1)
			vec.Mul(gate, up, 1)
		}}
	})
}

func computeExperts(ctx context.Context, c *Case, ranks []Values, bound Bound, layerOf func(Values) layer) ([]Expected, error) {
	tokens, hidden := c.Outputs[0].Rows(), c.Outputs[0].Width()
	topK := ranks[0]["topk_ids"].Width()
	sum, squares := vec.Dense(make([]float32, tokens*hidden), tokens, hidden), make([]float32, tokens)
	picks := vec.Dense(make([]float32, tokens*topK*hidden), tokens*topK, hidden)
	for _, in := range ranks {
		ids := in["topk_ids"].Ints()
		for i := range ids {
			ids[i] -= c.lead("w13")
		}
		if err := layerOf(in).run(ctx, picks, in["x"], ids); err != nil {
			return nil, err
		}
		for pick, weight := range in["topk_weights"].Float32s() {
			vec.Add(sum.Row(pick/topK), picks.Row(pick), weight)
			squares[pick/topK] += weight * weight * meanSquare(picks.Row(pick))
		}
	}
	want := c.result(0, catalog.Float32, bound)
	for t := range tokens {
		want.setRow(t, sum.Row(t), sqrt(squares[t]))
	}
	return []Expected{want.Expected}, nil
}

// run sets row i of picks to what expert ids[i] makes of its token. Only the
// experts in use are read, a few rows at a time.
func (l layer) run(ctx context.Context, picks vec.Matrix, x *tensor.Tensor, ids []int) error {
	routed := make([][]int, l.experts)
	for pick, e := range ids {
		if e == -1 { // a padding token, whose result is not graded
			continue
		} else if e < 0 || e >= l.experts {
			return fmt.Errorf("topk_ids holds %d, but there are %d experts", e, l.experts)
		}
		routed[e] = append(routed[e], pick)
	}
	var jobs [][]int
	for _, list := range slices.Backward(routed) { // A shared expert comes last and takes longest, so start there.
		jobs = slices.AppendSeq(jobs, slices.Chunk(list, 64))
	}
	topK := len(ids) / max(x.Rows(), 1)
	return parallel.With(ctx, len(jobs), 1, func() func(job, _ int) {
		var inBuf, tileBuf, midBuf, outBuf []float32
		project := func(buf *[]float32, in vec.Matrix, w func([]float32, int, int), expert, rows int) vec.Matrix {
			out, step := matrix(buf, in.Rows, rows), max(4, 4096/in.Cols&^3)
			for first := 0; first < rows; first += step {
				tile := matrix(&tileBuf, min(step, rows-first), in.Cols)
				for i := range tile.Rows {
					w(tile.Row(i), expert, first+i)
				}
				vec.MulTransposed(out.Columns(first, tile.Rows), in, tile)
			}
			return out
		}
		return func(job, _ int) {
			list, tokens := jobs[job], make([]int, len(jobs[job]))
			for i, pick := range list {
				tokens[i] = pick / topK
			}
			mid := project(&midBuf, gather(&inBuf, x, tokens), l.w13, ids[list[0]], 2*l.inter)
			for i := range list {
				l.activate(mid.Row(i)[:l.inter], mid.Row(i)[l.inter:])
			}
			out := project(&outBuf, mid.Columns(0, l.inter), l.w2, ids[list[0]], picks.Cols)
			for i, pick := range list {
				copy(picks.Row(pick), out.Row(i))
			}
		}
	})
}

func enoughExperts(s Shape) Shape {
	return s.With("num_experts", max(s.Int("num_experts"), s.Int("topk")))
}

func expertsSpace() *space {
	return &space{
		base: Shape{{"gate_std", 1.0}},
		sizes: []size{
			{"num_tokens", 1, 200, 70000, 1}, {"num_experts", 1, 16, 1100, 1}, {"topk", 1, 8, 16, 1}, {"hidden", 32, 256, 4200, 1}, {"inter", 32, 128, 2100, 1},
		},
		groups: []traits{
			maybe("distinct").or(trait{"crowded", true}, trait{"skewed", true}), either("gate_std", 0.3, 3.0),
			maybe("zero_weights").or(trait{"min_weight", 0.5, "max_weight", 0.5}, trait{"min_weight", 0.0, "max_weight", 2.5}),
			either("alike", 1, 2, 7).or(trait{"sparse", true}, trait{"spread", 2}), maybe("pruned"), zeroRows, paddingRows,
		},
		tidy: enoughExperts,
	}
}

// commonProbes returns the probes that dense and quantised experts share.
func commonProbes(s Shape, reduce bool) []Probe {
	probes := []Probe{
		s.probe("no-tokens", "an empty batch", "num_tokens", 0, "empty", true).sent(sendsEmptyBatch),
		s.probe("pruned-expert", "an expert whose weights are all zero", "pruned", true, "num_tokens", 40),
		s.probe("padding-ids", "padding tokens whose expert ids are -1", "num_tokens", 16, "pad_rows", 3, "pad_ids", true).open(neverNegativeID),
	}
	if reduce {
		probes = append(probes, subgroupProbe(s))
	}
	return probes
}

func expertsProbes(cfg Config, reduce bool) []Probe {
	s := Shape{{"num_tokens", 12}, {"num_experts", 6}, {"hidden", 64}, {"inter", 32}, {"topk", 2}, {"gate_std", 1.0}}
	far := s.and("num_tokens", 2, "num_experts", 1, "topk", 1)
	return slices.Concat([]Probe{
		s.probe("plain", "results near 1, far above the absolute tolerance", "distinct", true, "spread", 1),
		s.probe("new-weights", "other weights of the same shapes", "num_tokens", 13, "distinct", true),
		s.probe("one-token", "a single token", "num_tokens", 1),
		s.probe("top-1", "one expert for each token, whose weight is not 1", "topk", 1),
		s.probe("top-9", "more than 8 experts for each token", "topk", 9, "num_experts", 12, "distinct", true),
		s.probe("repeated-experts", "an expert that a token picks more than once", "topk", 5, "num_experts", 3),
		s.probe("one-expert", "a single expert", "num_experts", 1, "topk", 1),
		s.probe("many-experts", "more than 256 experts, some of them idle", "num_experts", 259, "num_tokens", 130, "topk", 4, "hidden", 32, "inter", 16).once(),
		s.probe("crowded", "every token on the same experts", "num_tokens", 257, "num_experts", 16, "crowded", true),
		s.probe("whole-tiles", "sizes that fill their tiles", "num_tokens", 64, "hidden", 128, "inter", 128, "num_experts", 4),
		s.probe("many-tokens", "more than 4096 tokens, and more than 1024 for each expert", "num_tokens", 4099, "hidden", 32, "inter", 16, "num_experts", 4),
		s.probe("odd-widths", "widths that are no multiple of a vector", "hidden", 131, "inter", 37),
		s.probe("wide", "a hidden size above 1024", "hidden", 1056, "num_experts", 3),
		s.probe("wide-inter", "an intermediate size above 1024, and above the hidden size", "inter", 1056, "num_experts", 3),
		s.probe("large-weights", "routing weights up to 4", "min_weight", 0.5, "max_weight", 4.0, "topk", 3),
		s.probe("small-weights", "routing weights below 0.01", "min_weight", 0.002, "max_weight", 0.01),
		s.probe("moderate-gates", "gates that reach ±20, past common clamps", "gate_std", 6.0),
		s.probe("large-gates", "gates beyond ±89, where exp overflows", "gate_std", 32.0, "num_tokens", 48, "min_weight", 0.1, "max_weight", 0.3),
		s.probe("zeros", "tokens that are all zero, as in a padded batch", "std", 0.0),
		s.probe("strided", "inputs that are slices of wider tensors", "padding", 24).open(neverSlicedTokens),
		s.probe("most-tokens", "more than 32768 tokens and 65536 picks, past the usual chunks", "num_tokens", 33100, "hidden", 32, "inter", 16, "num_experts", 6),
		s.probe("skewed", "a few experts with most of the tokens, and many with none", "num_tokens", 150, "num_experts", 40, "skewed", true),
		s.probe("zero-weights", "routing weights that are equal, or exactly 0", "min_weight", 0.5, "max_weight", 0.5, "zero_weights", true),
		far.probe("far-experts", "the last of more than 512 experts", "lead_elements", 1<<21).large(),
		far.probe("huge", "a w13 of more than 2^31 elements", "lead_elements", 1<<31, "hidden", 4096, "inter", 512).large().sent(sendsLargeLayer),
	}, s.beyondFloat16(cfg, "std"), s.batches("num_tokens", 4, 8, 32, 256), rowPatternProbes(s), commonProbes(s, reduce))
}
