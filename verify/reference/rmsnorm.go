package reference

import (
	"context"
	"slices"

	"github.com/cacheon-go/cacheon/internal/vec"
)

const defaultEps = 1e-6

func rmsnorm() *Definition {
	sp := rowSpace("hidden", normSizes, normEps, normWeights, either("axes", 3, 4).or(either("padding", 8, 64, 1000)...))
	sp.served = servedRows
	return &Definition{
		Shapes: shapes("num_tokens hidden", []int{1, 2880}, []int{8, 2880}, []int{128, 2880}, []int{64, 6144}, []int{4096, 4096}, []int{333, 1536}),
		Build:  buildRMSNorm,
		Extra:  rmsnormProbes,
		space:  sp,
		Axes:   []Axis{{Field: "num_tokens", Key: "num_tokens"}, {Field: "last_dim", Key: "hidden"}},
	}
}

func buildRMSNorm(c *Case) error {
	n, err := c.Shape.sizes("num_tokens", "hidden")
	if err != nil {
		return err
	}
	tokens, hidden := n[0], n[1]
	c.describe("last_dim", hidden)
	c.Scalars["eps"] = c.Shape.Float("eps", defaultEps)
	c.Inputs = []Input{
		{Name: "x", Layout: c.strided(c.tokens(tokens, hidden)), Fill: c.withPadding(c.withOutlier(c.activations(1)), tokens)},
		{Name: "weight", Layout: c.dense(hidden), Fill: normal(c.Shape.Float("weight_std", 1))},
	}
	c.Outputs = []Output{{"out", c.tokens(tokens, hidden)}}
	c.computes(computeRMSNorm)
	return nil
}

func computeRMSNorm(ctx context.Context, c *Case, ranks []Values) ([]Expected, error) {
	x, weight, eps := ranks[0]["x"], ranks[0]["weight"].Float32s(), c.Scalars["eps"].(float64)
	want := c.result(0, x.DType, c.normBound(c.bound(3, 6, 2)))
	return []Expected{want.Expected}, eachRow(ctx, x.Rows(), x.Width(), func(row int, buf []float32) {
		x.Read(buf, row*len(buf))
		normalize(buf, weight, eps)
		want.setRow(row, buf, 0)
	})
}

// normalize applies RMS normalisation to a row in place, and returns its factor.
func normalize(row, weight []float32, eps float64) float32 {
	factor := 1 / sqrt(meanSquare(row)+float32(eps))
	vec.Mul(row, weight, factor)
	return factor
}

func rmsnormProbes(cfg Config) []Probe {
	s := Shape{{"num_tokens", 5}, {"hidden", 256}}
	strided := s.probe("strided", "an input that is a slice of a wider tensor", "padding", 24).sent(sendsSlicedRows)
	return slices.Concat(rowProbes(cfg, s, "hidden"), normProbes(s), []Probe{strided}, rowPatternProbes(s))
}

// The traits of a slot that ends in RMS normalisation.
var (
	normSizes   = either("std", 2e-3, 0.05, 30.0).or(trait{"mean", 3.0})
	normEps     = either("eps", 1e-5, 1e-8, 1e-3, 0.25)
	normWeights = either("weight_std", 0.02, 8.0)
)

// normProbes returns the probes of a slot that ends in RMS normalisation.
func normProbes(s Shape) []Probe {
	return []Probe{
		s.probe("eps-default", "inputs so small that eps = 1e-6 matters", "std", 1e-3),
		s.probe("eps-larger", "eps = 1e-5 on small inputs", "std", 2e-3, "eps", 1e-5),
		s.probe("eps-huge", "eps = 0.25", "std", 0.5, "eps", 0.25),
		s.probe("eps-smaller", "eps = 1e-9 on small inputs", "std", 3e-4, "eps", 1e-9),
		s.probe("large-values", "values whose squares overflow float16", "std", 300.0),
		s.probe("offset", "rows whose mean is far from zero", "mean", 3.0),
		s.probe("outlier", "a long row of odd width, whose last element holds much of its energy", "num_tokens", 2, "hidden", 16417, "outlier", 200.0),
		s.probe("small-weight", "results far below the absolute tolerance", "weight_std", 0.004),
		s.probe("large-weight", "weights far from 1", "weight_std", 50.0),
	}
}
