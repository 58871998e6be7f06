package reference

import (
	"context"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/verify/tensor"
)

func reduceNorm() *Definition {
	return &Definition{
		Shapes: shapes("num_tokens hidden", []int{4, 4096}, []int{8, 6144}, []int{32, 6144}, []int{64, 6144}, []int{256, 6144}),
		Build:  buildReduceNorm,
		Extra: func(cfg Config) []Probe {
			probes := residualProbes(cfg, Shape{{"num_tokens", 5}})
			return append(probes, rankShareProbes(cfg, probes[0].Shape)...)
		},
		space: residualSpace(rankShares),
		Axes:  collectiveAxes(),
	}
}

func buildReduceNorm(c *Case) error {
	tokens, hidden, err := c.describeRows()
	if err != nil {
		return err
	}
	c.Inputs = []Input{{Name: "x", Layout: c.strided(c.dense(tokens, hidden)), PerRank: true, Fill: c.withPadding(c.rankShare(c.activations(0.1)), tokens)}}
	c.addResidualNorm(tokens, hidden)
	c.computes(func(ctx context.Context, c *Case, ranks []Values) ([]Expected, error) {
		return computeResidualNorm(ctx, c, ranks, func(s *rowSum, rank, row int) { s.add(ranks[rank]["x"], row, 1) })
	})
	return nil
}

// addResidualNorm adds the arguments that follow the sum over ranks. The residual
// is drawn as the other activations are, unless the shape has "residual_std".
func (c *Case) addResidualNorm(tokens, hidden int) {
	residual, weight := c.activations(0.1), func(t *tensor.Tensor, src Source) { src.Uniform(t, 0.75, 1.25) }
	if c.Shape.Has("residual_std") {
		residual = normal(c.Shape.Float("residual_std", 1))
	}
	if c.Shape.Has("weight_std") {
		weight = normal(c.Shape.Float("weight_std", 1))
	}
	c.Scalars["eps"] = c.Shape.Float("eps", defaultEps)
	c.Inputs = append(c.Inputs,
		Input{Name: "residual", Layout: c.strided(c.dense(tokens, hidden)), Fill: c.withPadding(c.withOutlier(residual), tokens)},
		Input{Name: "weight", Layout: c.dense(hidden), Fill: weight},
	)
	c.Outputs = []Output{{"out_norm", c.dense(tokens, hidden)}, {"out_residual", c.dense(tokens, hidden)}}
}

// computeResidualNorm sums what add contributes for each rank, adds the residual
// and normalises.
func computeResidualNorm(ctx context.Context, c *Case, ranks []Values, add func(s *rowSum, rank, row int)) ([]Expected, error) {
	residual, weight, eps := ranks[0]["residual"], ranks[0]["weight"].Float32s(), c.Scalars["eps"].(float64)
	var heaviest float32
	for _, w := range weight {
		heaviest = max(heaviest, w, -w)
	}
	// The sum's error is the same in every column, and the weight then scales it.
	normBound, weightSize := c.normBound(c.sumBound()), rms(weight)
	normBound.Worst *= float64(max(heaviest, 1e-30) / max(weightSize, 1e-30))
	norm, sum := c.result(0, catalog.Float32, normBound), c.result(1, catalog.Float32, c.sumBound())
	return []Expected{norm.Expected, sum.Expected}, eachRow(ctx, residual.Rows(), 2*len(weight), func(row int, buf []float32) {
		s := newRowSum(buf)
		for rank := range ranks {
			add(&s, rank, row)
		}
		s.add(residual, row, 1)
		sum.setRow(row, s.sum, sqrt(s.squares))
		factor := normalize(s.sum, weight, eps)
		norm.setRow(row, s.sum, sqrt(s.squares)*factor*weightSize)
	})
}

func residualSpace(groups ...traits) *space {
	return collectiveSpace(Shape{{"std", 1.0}, {"weight_std", 1.0}}, append(groups, normSizes, normEps, normWeights, either("residual_std", 0.1, 10.0))...)
}

func residualProbes(cfg Config, s Shape) []Probe {
	s = s.and("hidden", 256, "std", 1.0, "weight_std", 1.0)
	return append(append(collectiveProbes(cfg, s), normProbes(s)...),
		s.probe("small-residual", "a residual far below the sum", "residual_std", 0.1),
		s.probe("large-residual", "a residual far above the sum", "residual_std", 10.0),
	)
}
