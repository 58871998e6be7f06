package reference

import (
	"context"
	"slices"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/vec"
	"github.com/cacheon-go/cacheon/verify/tensor"
)

func allReduce() *Definition {
	return &Definition{
		Shapes: shapes("num_tokens hidden", []int{1, 4096}, []int{8, 4096}, []int{128, 7168}),
		Build:  buildAllReduce,
		Extra:  allReduceProbes,
		Axes:   collectiveAxes(),
		space:  collectiveSpace(Shape{{"std", 1.0}}, either("std", 1e-3, 100.0).or(trait{"mean", 3.0}), rankShares),
	}
}

func collectiveAxes() []Axis {
	return []Axis{{Field: "num_tokens", Key: "num_tokens"}, {Field: "hidden_dim", Key: "hidden"}, {Field: "last_dim", Key: "hidden"}}
}

// collectiveSpace returns the space of a slot that sums rows over ranks, with groups of its own.
func collectiveSpace(base Shape, groups ...traits) *space {
	return &space{
		base:   base,
		sizes:  []size{{"num_tokens", 1, 300, 20000, 1}, {"hidden", 8, 2048, 20000, 1}},
		groups: append(groups, either("spread", 3), rowPatterns, zeroRows, paddingRows),
		served: servedRows,
	}
}

var rankShares = maybe("idle_rank").or(trait{"cancel", true})

// describeRows starts the case of a collective over rows, and returns their sizes.
func (c *Case) describeRows() (tokens, hidden int, err error) {
	n, err := c.Shape.sizes("num_tokens", "hidden")
	if err != nil {
		return 0, 0, err
	}
	c.describe("num_tokens", n[0], "hidden_dim", n[1], "last_dim", n[1], "layout", "row_major", "quant", "dense")
	c.describeEngine()
	return n[0], n[1], nil
}

func buildAllReduce(c *Case) error {
	tokens, hidden, err := c.describeRows()
	if err != nil {
		return err
	}
	c.Inputs = []Input{{Name: "x", Layout: c.strided(c.dense(tokens, hidden)), PerRank: true, Fill: c.withPadding(c.rankShare(c.activations(0.1)), tokens)}}
	c.Outputs = []Output{{"out", c.dense(tokens, hidden)}}
	c.computes(computeAllReduce)
	return nil
}

// A rowSum adds up rows, and the mean squares of the terms.
type rowSum struct {
	sum, term []float32
	squares   float32
}

// newRowSum starts a sum in scratch space of twice a row's width.
func newRowSum(scratch []float32) rowSum {
	clear(scratch[:len(scratch)/2])
	return rowSum{sum: scratch[:len(scratch)/2], term: scratch[len(scratch)/2:]}
}

func (s *rowSum) add(t *tensor.Tensor, row int, weight float32) {
	t.Read(s.term, row*len(s.term))
	vec.Add(s.sum, s.term, weight)
	s.squares += weight * weight * meanSquare(s.term)
}

// sumBound allows for a sum that is rounded to the run's dtype after every term.
func (c *Case) sumBound() Bound {
	if c.Shape.Bool("spikes") {
		// A spike's terms are 8 times the row's scale, and a few of them decide the row's error.
		return c.bound(8*18, 2*6, 2)
	}
	return c.bound(18, 6, 2)
}

func computeAllReduce(ctx context.Context, c *Case, ranks []Values) ([]Expected, error) {
	out := c.Outputs[0]
	want := c.result(0, catalog.Float32, c.sumBound())
	return []Expected{want.Expected}, eachRow(ctx, out.Rows(), 2*out.Width(), func(row int, buf []float32) {
		s := newRowSum(buf)
		for _, in := range ranks {
			s.add(in["x"], row, 1)
		}
		want.setRow(row, s.sum, sqrt(s.squares))
	})
}

func allReduceProbes(cfg Config) []Probe {
	s := Shape{{"num_tokens", 5}, {"hidden", 256}, {"std", 1.0}}
	return slices.Concat(collectiveProbes(cfg, s), []Probe{
		s.probe("small-values", "results far below the absolute tolerance", "std", 1e-3),
		s.probe("large-values", "values in the thousands", "std", 1000.0),
		s.probe("offset", "values whose mean is far from zero", "mean", 3.0),
		s.probe("large-message", "more than 8 MiB from each rank", "num_tokens", 1027, "hidden", 4096),
		s.probe("no-tokens", "an empty batch", "num_tokens", 0, "empty", true).sent(sendsEmptyBatch),
	}, rankShareProbes(cfg, s))
}

// rankShareProbes returns the probes in which the ranks' inputs are unlike.
func rankShareProbes(cfg Config, s Shape) []Probe {
	probes := []Probe{s.probe("idle-rank", "a rank whose input is all zeros", "idle_rank", true)}
	if cfg.Ranks >= 3 {
		probes = append(probes, s.probe("order-of-ranks", "a sum that depends on its order, on which all ranks must still agree", "cancel", true))
	}
	return probes
}

func subgroupProbe(s Shape) Probe {
	return s.probe("subgroup", "a group that is the second half of the world", "subgroup", true).sent(sendsSubgroup)
}

// collectiveProbes returns the probes of a slot that sums rows over ranks.
func collectiveProbes(cfg Config, s Shape) []Probe {
	return slices.Concat([]Probe{
		s.probe("plain", "results near 1, in rows that differ in size", "spread", 3),
		s.probe("one-token", "fewer tokens than ranks", "num_tokens", 1, "hidden", 1024),
		s.probe("tiny", "fewer elements than a vector, which no group size divides", "num_tokens", 1, "hidden", 7),
		s.probe("odd-width", "an odd number of elements", "num_tokens", 17, "hidden", 129, "spread", 3),
		s.probe("even-width", "an even width that is no multiple of 4", "num_tokens", 3, "hidden", 258),
		s.probe("whole-tiles", "rows and columns that fill their tiles", "num_tokens", 64, "hidden", 512, "spread", 4),
		s.probe("many-tokens", "more than 2048 tokens", "num_tokens", 2051, "hidden", 64, "spread", 4),
		s.probe("wide", "rows longer than 8192", "num_tokens", 3, "hidden", 8200),
		s.probe("zeros", "rows that are all zero, as in a padded batch", "std", 0.0),
		s.probe("strided", "an input that is a slice of a wider tensor", "padding", 24).open(neverSlicedReduce),
		s.probe("most-tokens", "more than 65536 tokens, past every usual chunk", "num_tokens", 65600, "hidden", 16),
		s.probe("one-vector", "a single vector of 8 elements, which only one rank can own", "num_tokens", 1, "hidden", 8),
		s.probe("half-vector", "a width that is a multiple of 4 but not of 8", "hidden", 1236),
		s.probe("past-elements", "one element more than 2^18 in all", "num_tokens", 65, "hidden", 4033),
		subgroupProbe(s),
	}, s.beyondFloat16(cfg, "std"), s.batches("num_tokens", 2, 4, 8, 16, 32, 128, 256), rowPatternProbes(s))
}
