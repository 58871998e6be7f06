package reference

import (
	"context"
	"math"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/verify/tensor"
)

// computes sets the case's trusted computation. It must take sizes from the tensors
// and scalars from the case, so that it also serves inputs that no shape describes.
func (c *Case) computes(fn func(context.Context, *Case, []Values) ([]Expected, error)) {
	c.Compute = func(ctx context.Context, ranks []Values) ([]Expected, error) {
		want, err := fn(ctx, c, ranks)
		for _, w := range want {
			c.excusePadding(w)
			if c.Shape.Has("alike") || c.Shape.Has("coarse") {
				// Equal values round alike, so their errors look like a bias however many they are.
				w.Bound.Gain = 1
			}
		}
		return want, err
	}
}

// describe adds fields to the call descriptor, each name followed by its value.
func (c *Case) describe(pairs ...any) {
	for i := 0; i < len(pairs); i += 2 {
		c.Call[pairs[i].(string)] = pairs[i+1]
	}
}

// describeEngine adds the graph mode and the group's size: a collective's own,
// or else what the run was told.
func (c *Case) describeEngine() {
	cfg := c.Config
	c.Call["graph_mode"] = "eager"
	if cfg.Graphs {
		c.Call["graph_mode"] = "cuda_graph"
	}
	if c.Slot.Kind == catalog.Collective {
		cfg.TPSize, cfg.WorldSize = cfg.Ranks, cfg.Ranks
		if c.Shape.Bool("subgroup") {
			c.FirstRank = cfg.Ranks
		}
	}
	if cfg.TPSize != 0 {
		c.Call["tp_size"] = cfg.TPSize
	}
	if cfg.WorldSize != 0 {
		c.Call["world_size"] = cfg.WorldSize
	}
}

// dense returns a layout in the run's dtype.
func (c *Case) dense(shape ...int) tensor.Layout { return tensor.Dense(c.Config.DType, shape...) }

func int32s(shape ...int) tensor.Layout { return tensor.Dense(catalog.Int32, shape...) }

// requestIndices returns the layout of a value for each request: int32 as in the
// validator's calls or, with "int64_indices", int64 as in the engine's.
func (c *Case) requestIndices(n int) tensor.Layout {
	if c.Shape.Bool("int64_indices") {
		return tensor.Dense(catalog.Int64, n)
	}
	return int32s(n)
}

// tokens returns the layout of an op slot's rows. The key "axes" spreads them over
// that many axes in all, as evenly as their number allows; 1 needs a single row.
func (c *Case) tokens(rows, width int) tensor.Layout {
	axes := lookup(c.Shape, "axes", 2)
	if axes == 1 && rows == 1 {
		return c.dense(width)
	}
	var shape []int
	for size := 2; size < min(axes, 8); size++ {
		if rows%size == 0 {
			shape, rows = append(shape, size), rows/size
		} else {
			shape = append(shape, 1)
		}
	}
	return c.dense(append(shape, rows, width)...)
}

// strided returns l as a view of another tensor, if the shape asks for one: with a
// gap of "padding" elements after each item of its first axis, or "transposed" in
// its first two.
func (c *Case) strided(l tensor.Layout) tensor.Layout {
	return viewOf(l, c.Shape.Int("padding"), c.Shape.Bool("transposed") && len(l.Shape) > 1)
}

// queries is strided for q, which "q_padding" makes a slice while the other inputs stay whole.
func (c *Case) queries(l tensor.Layout) tensor.Layout {
	return viewOf(c.strided(l), c.Shape.Int("q_padding"), false)
}

func viewOf(l tensor.Layout, pad int, transposed bool) tensor.Layout {
	if pad == 0 && !transposed {
		return l
	}
	strides := make([]int, len(l.Shape))
	for axis := range strides {
		strides[axis] = l.Stride(axis)
	}
	if transposed {
		strides[0], strides[1] = strides[1], strides[1]*l.Shape[0]
	} else {
		strides[0] += pad
	}
	l.Strides = strides
	return l
}

// A filler draws the values of one input.
type filler = func(*tensor.Tensor, Source)

func normal(std float64) filler {
	return func(t *tensor.Tensor, src Source) { src.Normal(t, std) }
}

// shifted draws normal deviates about a mean.
func shifted(mean, std float64) filler { return spread(mean, std, 0) }

// spread is shifted with rows that differ in size, by up to 2^octaves, so that a
// statistic taken from the wrong row shows.
func spread(mean, std float64, octaves int) filler {
	if octaves <= 0 && mean == 0 {
		return normal(std)
	}
	return func(t *tensor.Tensor, src Source) {
		width := t.Width()
		src.normal(t, std, func(values []float32, start int) {
			for len(values) > 0 {
				n := min(len(values), width-start%width)
				factor := float32(math.Ldexp(1, -(start / width * 7 % (max(octaves, 0) + 1))))
				for i, v := range values[:n] {
					values[i] = (v + float32(mean)) * factor
				}
				values, start = values[n:], start+n
			}
		})
	}
}

// activations draws normal deviates. A shape's keys "mean", "std" and "spread"
// replace the defaults, and others add a pattern.
func (c *Case) activations(std float64) filler {
	std = c.Shape.Float("std", std)
	fill := spread(c.Shape.Float("mean", 0), std, c.Shape.Int("spread"))
	return c.patterned(fill, std, "alike", "cluster", "coarse", "sparse", "spikes", "zero_rows")
}

// withOutlier ends each row with the shape's "outlier", if it has one, so that
// no part of a row has the statistics of the whole.
func (c *Case) withOutlier(fill filler) filler {
	if !c.Shape.Has("outlier") {
		return fill
	}
	last := []float32{float32(c.Shape.Float("outlier", 0))}
	return func(t *tensor.Tensor, src Source) {
		fill(t, src)
		for row := range t.Rows() {
			t.Write(last, (row+1)*t.Width()-1)
		}
	}
}

// indices stores what draw returns, which has a value for each element.
func indices(draw func(Source) []int) filler { return indicesFrom(0, draw) }

// indicesFrom is indices for items that follow a lead of so many.
func indicesFrom(lead int, draw func(Source) []int) filler {
	return func(t *tensor.Tensor, src Source) {
		for i, v := range draw(src) {
			t.SetInt(i, int64(lead+v))
		}
	}
}

// withStale fills a tensor of n items and then, if the shape has "stale", puts NaN
// in each item that live does not list: memory whose content must not matter.
func (c *Case) withStale(fill filler, n int, live func(Source) []int) filler {
	if !c.Shape.Bool("stale") {
		return fill
	}
	return func(t *tensor.Tensor, src Source) {
		fill(t, src)
		keep, nans := make([]bool, n), make([]float32, t.Len()/n)
		for _, i := range live(src) {
			keep[i] = true
		}
		for i := range nans {
			nans[i] = float32(math.NaN())
		}
		for i := range n {
			if !keep[i] {
				t.Write(nans, i*len(nans))
			}
		}
	}
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
