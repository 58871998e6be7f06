package reference

import (
	"context"
	"math"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/parallel"
	"github.com/cacheon-go/cacheon/internal/vec"
	"github.com/cacheon-go/cacheon/verify/tensor"
)

// bound returns a Bound whose limits are counted in fifths of the contract's
// relative tolerance. In bfloat16 that unit is the most that one rounding costs.
// Rel is the tolerance itself.
func (c *Case) bound(worst, typical, gain float64) Bound {
	tolerance, _ := c.Slot.Contract.Tolerance(c.Config.DType)
	u := max(tolerance.Rtol.Float()/5, roundoff(c.Config.DType))
	return Bound{Rel: 5 * u, Worst: worst * u, Typical: typical * u, Gain: gain * u}
}

// withRowFactor widens b for a slot in which one rounded factor scales a whole row. Its
// error does not average out along the row, but only over the rows.
func (c *Case) withRowFactor(b Bound) Bound {
	b.Gain *= 1 + 1/math.Sqrt(float64(max(c.Outputs[0].Rows(), 1)))
	return b
}

// normBound is withRowFactor for RMS normalisation. With "spikes" or "coarse", a running sum
// of squares in the run's dtype can round the same way each time. It then loses up to a unit
// to each of a warp's 32 terms, and its root half of that.
func (c *Case) normBound(b Bound) Bound {
	if b = c.withRowFactor(b); c.Shape.Bool("spikes") || c.Shape.Bool("coarse") {
		lost := 16 * b.Rel / 5
		b.Rel, b.Typical, b.Gain = b.Rel+lost, b.Typical+lost, b.Gain+lost
	}
	return b
}

// roundoff returns the error of one rounding in a dtype. A Bound's unit is never
// smaller, even if the contract's tolerance is.
func roundoff(d catalog.DType) float64 {
	switch d {
	case catalog.BFloat16:
		return 0x1p-8
	case catalog.Float16:
		return 0x1p-11
	}
	return 0x1p-19 // This leaves room for long sums, and a GPU's approximate exp and rsqrt.
}

// A result is an Expected under construction. Goroutines may set different rows.
type result struct {
	Expected
	least float32 // the scale below which the output's dtype loses precision
}

// result returns zeros for an output, stored as dtype.
func (c *Case) result(output int, dtype catalog.DType, b Bound) result {
	out := c.Outputs[output]
	b.Scale = make([]float32, out.Rows())
	r := result{Expected{Value: tensor.New(dtype, out.Shape...), Bound: &b}, 1e-18}
	if out.DType == catalog.Float16 {
		r.least = 0x1p-14
	}
	return r
}

// setRow stores a row. Its scale is the larger of its root mean square and the size
// of the terms behind it: when terms cancel, their rounding errors remain.
func (r result) setRow(row int, values []float32, terms float32) {
	r.Value.Write(values, row*len(values))
	r.Bound.Scale[row] = max(rms(values), terms, r.least)
}

func meanSquare(values []float32) float32 { return vec.Dot(values, values) / float32(len(values)) }

func rms(values []float32) float32 { return sqrt(meanSquare(values)) }

func sqrt(v float32) float32 { return float32(math.Sqrt(float64(v))) }

// eachRow calls fn for each of n rows on every core, with scratch space of the
// given size. That size also decides how many rows a core takes at once.
func eachRow(ctx context.Context, n, scratch int, fn func(row int, scratch []float32)) error {
	return parallel.With(ctx, n, 1<<16/max(scratch, 1), func() func(lo, hi int) {
		buf := make([]float32, scratch)
		return func(lo, hi int) {
			for row := lo; row < hi; row++ {
				fn(row, buf)
			}
		}
	})
}
