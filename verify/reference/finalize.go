package reference

import (
	"context"
	"fmt"
	"math"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/verify/tensor"
)

func finalize() *Definition {
	return &Definition{
		DTypes: []catalog.DType{catalog.BFloat16},
		Shapes: shapes("num_tokens exp_tokens topk hidden", []int{8, 16, 5, 4096}, []int{64, 64, 5, 6144}, []int{224, 256, 5, 6144}),
		Build:  buildFinalize,
		Extra:  finalizeProbes,
		space:  finalizeSpace(),
		Axes:   append(collectiveAxes(), Axis{Field: "exp_tokens", Key: "exp_tokens"}, Axis{Field: "top_k", Key: "topk"}),
	}
}

func buildFinalize(c *Case) error {
	tokens, hidden, err := c.describeRows()
	if err != nil {
		return err
	}
	n, err := c.Shape.sizes("exp_tokens", "topk")
	if err != nil {
		return err
	}
	padded, topK := max(n[0], tokens), n[1]
	c.describe("ep_size", 1, "top_k", topK, "exp_tokens", n[0])
	rowMap := func(src Source) []int {
		rows := src.shared("row_map").Rand().Perm(padded * topK)
		for i := 0; c.Shape.Bool("repeats") && i < len(rows); i++ {
			rows[i] /= 2
		}
		return rows
	}
	live := func(src Source) (rows []int) {
		for i, row := range rowMap(src) {
			if i%padded < tokens {
				rows = append(rows, row)
			}
		}
		return rows
	}
	c.Inputs = []Input{
		{Name: "gemm_out", Layout: c.strided(c.dense(padded*topK, hidden)), PerRank: true, Fill: c.withStale(c.activations(0.1), padded*topK, live)},
		{Name: "row_map", Layout: int32s(padded * topK), Fill: indices(rowMap)},
		{Name: "scales", Layout: tensor.Dense(catalog.Float32, padded, topK), Fill: func(t *tensor.Tensor, src Source) {
			most := c.Shape.Float("max_scale", 1.1/float64(topK))
			src.Uniform(t, most/11, most)
			for i := tokens * topK; c.Shape.Bool("stale") && i < t.Len(); i++ {
				t.Set(i, math.NaN())
			}
		}},
	}
	c.addResidualNorm(tokens, hidden)
	c.computes(computeFinalize)
	return nil
}

func computeFinalize(ctx context.Context, c *Case, ranks []Values) ([]Expected, error) {
	padded, topK := ranks[0]["scales"].Shape[0], ranks[0]["scales"].Shape[1]
	rowMaps, scales := make([][]int, len(ranks)), make([][]float32, len(ranks))
	for r, in := range ranks {
		rowMaps[r], scales[r] = in["row_map"].Ints(), in["scales"].Float32s()
		for i, row := range rowMaps[r] {
			if i%padded < c.Outputs[0].Rows() && (row < 0 || row >= in["gemm_out"].Rows()) {
				return nil, fmt.Errorf("row_map[%d] = %d, but gemm_out has %d rows", i, row, in["gemm_out"].Rows())
			}
		}
	}
	return computeResidualNorm(ctx, c, ranks, func(s *rowSum, rank, token int) {
		for k := range topK {
			s.add(ranks[rank]["gemm_out"], rowMaps[rank][k*padded+token], scales[rank][token*topK+k])
		}
	})
}

func finalizeSpace() *space {
	sp := residualSpace(maybe("stale"), either("max_scale", 0.05, 4.0))
	sp.served = nil // Its rows of experts would be several times as large.
	sp.sizes = append(sp.sizes, size{"exp_tokens", 1, 300, 20000, 1}, size{"topk", 1, 8, 16, 1})
	sp.tidy = func(s Shape) Shape { return s.With("exp_tokens", max(s.Int("exp_tokens"), s.Int("num_tokens"))) }
	return sp
}

func finalizeProbes(cfg Config) []Probe {
	s := Shape{{"num_tokens", 5}, {"exp_tokens", 8}, {"topk", 3}, {"max_scale", 1.0}}
	probes := residualProbes(cfg, s)
	for i, p := range probes { // Each probe's call descriptor must agree with its tensors.
		probes[i].Shape = p.Shape.With("exp_tokens", (p.Shape.Int("num_tokens")+7)&^7)
	}
	s = probes[0].Shape
	return append(probes,
		s.probe("no-trim", "as many live tokens as padded ones", "exp_tokens", 5),
		s.probe("deep-trim", "two live tokens of 67", "num_tokens", 2, "exp_tokens", 67),
		s.probe("top-1", "one expert for each token, whose scale is not 1", "topk", 1),
		s.probe("top-9", "more than 8 experts for each token", "topk", 9),
		s.probe("large-scales", "scales up to 4", "max_scale", 4.0),
		s.probe("small-scales", "scales below 0.01", "max_scale", 0.01, "residual_std", 0.003),
		s.probe("many-rows", "row numbers past 65535", "num_tokens", 8190, "exp_tokens", 8200, "topk", 8, "hidden", 32),
		s.probe("repeated-rows", "a row of gemm_out that serves twice", "repeats", true).open(neverRepeatedRow),
		s.probe("stale-rows", "NaN in the rows and scales of trimmed tokens", "stale", true).sent(sendsTrimmed),
	)
}
