package reference

import (
	"context"
	"slices"

	"github.com/cacheon-go/cacheon/internal/vec"
	"github.com/cacheon-go/cacheon/verify/tensor"
)

func silu() *Definition {
	return &Definition{
		Shapes: shapes("num_tokens d", []int{1, 1024}, []int{8, 1024}, []int{128, 4096}, []int{4096, 4096}, []int{333, 2880}),
		Build:  buildSiLU,
		Extra:  siluProbes,
		space:  rowSpace("d", either("std", 0.06, 4.0).or(trait{"mean", -3.0}), either("axes", 3, 4)),
		Axes:   []Axis{{Field: "num_tokens", Key: "num_tokens"}, {Field: "last_dim", Key: "d"}},
	}
}

func buildSiLU(c *Case) error {
	n, err := c.Shape.sizes("num_tokens", "d")
	if err != nil {
		return err
	}
	tokens, d := n[0], n[1]
	c.describe("last_dim", 2*d)
	c.Inputs = []Input{{Name: "x", Layout: c.strided(c.tokens(tokens, 2*d)), Fill: c.withPadding(c.activations(1), tokens)}}
	c.Outputs = []Output{{"out", c.tokens(tokens, d)}}
	c.computes(computeSiLU)
	return nil
}

func computeSiLU(ctx context.Context, c *Case, ranks []Values) ([]Expected, error) {
	x := ranks[0]["x"]
	d := x.Width() / 2
	want := c.result(0, x.DType, c.bound(3, 6, 2))
	return []Expected{want.Expected}, eachRow(ctx, x.Rows(), 2*d, func(row int, buf []float32) {
		x.Read(buf, row*2*d)
		gate, up := buf[:d], buf[d:]
		// A fast sigmoid's error does not shrink with its value, so the scale must not either.
		terms := rms(gate) * rms(up) / 2
		vec.Swish(gate, 1)
		tensor.Round(x.DType, gate)
		vec.Mul(gate, up, 1)
		want.setRow(row, gate, terms)
	})
}

func siluProbes(cfg Config) []Probe {
	s := Shape{{"num_tokens", 5}, {"d", 256}}
	return slices.Concat(rowProbes(cfg, s, "d"), []Probe{
		s.probe("large-values", "gates beyond ±89, where exp overflows", "num_tokens", 16, "std", 40.0),
		s.probe("moderate-values", "gates that reach ±15, past common clamps", "num_tokens", 16, "std", 4.0),
		s.probe("small-values", "results far below the absolute tolerance", "std", 0.06),
		s.probe("negative-gates", "gates about -3, where the sigmoid's tail decides", "mean", -3.0),
		s.probe("strided", "an input that is a slice of a wider tensor", "padding", 24).open(neverSlicedGates),
	}, rowPatternProbes(s))
}

// rowProbes returns the probes of a slot that works row by row, whose width has the given key.
func rowProbes(cfg Config, s Shape, width string) []Probe {
	return slices.Concat([]Probe{
		s.probe("plain", "a small call whose rows differ in size", "spread", 3),
		s.probe("one-token", "a single token", "num_tokens", 1, width, 1024),
		s.probe("two-tokens", "two tokens, one column short of a tile", "num_tokens", 2, width, 1023),
		s.probe("one-column", "rows of a single element", "num_tokens", 33, width, 1),
		s.probe("narrow", "rows shorter than a vector", "num_tokens", 31, width, 7),
		s.probe("odd-width", "an odd width, one past a tile", "num_tokens", 17, width, 129, "spread", 3),
		s.probe("even-width", "an even width that is no multiple of 4", "num_tokens", 6, width, 258),
		s.probe("whole-tiles", "rows and columns that fill their tiles", "num_tokens", 64, width, 512, "spread", 4),
		s.probe("past-tiles", "one row and one column past whole tiles", "num_tokens", 129, width, 1025, "spread", 4),
		s.probe("wide", "rows longer than 8192", "num_tokens", 3, width, 8200),
		s.probe("very-wide", "rows longer than 16384", "num_tokens", 4, width, 16416),
		s.probe("many-tokens", "more rows than the second axis of a CUDA grid holds", "num_tokens", 1<<16+1, width, 16),
		s.probe("leading-axes", "an input with three axes", "num_tokens", 14, "axes", 3, "spread", 3),
		s.probe("four-axes", "an input with four axes", "num_tokens", 30, "axes", 4, "spread", 3),
		s.probe("no-tokens", "an empty batch", "num_tokens", 0, "empty", true).sent(sendsEmptyRows),
		s.probe("one-axis", "an input with a single axis", "num_tokens", 1, "axes", 1).open(neverOneAxis),
		s.probe("zeros", "rows that are all zero, as in a padded batch", "std", 0.0),
		s.probe("transposed", "an input whose columns do not lie side by side", "transposed", true).open(neverTransposed),
		s.probe("huge", "more than 2^31 elements", "num_tokens", 1<<31/4096+3, width, 4096).large().open(neverHuge),
		s.probe("spikes", "a few columns far above the rest, in rows of very different sizes", "num_tokens", 13, "spikes", true, "spread", 9),
		s.probe("longest-rows", "rows longer than 65536", "num_tokens", 3, width, 1<<16+4104),
		s.probe("half-vector", "a width that is a multiple of 4 but not of 8", width, 1236),
		s.probe("model-width", "a width that is a multiple of 128 and no power of two", width, 1408),
		s.probe("past-elements", "one element more than 2^18 in all", "num_tokens", 4033, width, 65),
	}, s.beyondFloat16(cfg, "std"), s.batches("num_tokens", 4, 8, 16, 32, 128, 256, 1024))
}

// rowSpace returns the space of a slot that works row by row, with groups of its own.
func rowSpace(width string, groups ...traits) *space {
	return &space{
		sizes:  []size{{"num_tokens", 1, 300, 140000, 1}, {width, 1, 2048, 140000, 1}},
		groups: append(groups, either("spread", 3, 9), rowPatterns, zeroRows, paddingRows),
	}
}
