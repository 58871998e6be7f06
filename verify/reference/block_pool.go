package reference

import (
	"context"
	"slices"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/parallel"
	"github.com/cacheon-go/cacheon/internal/vec"
	"github.com/cacheon-go/cacheon/verify/tensor"
)

// A blockPool draws quantised weights without quantising each one. It quantises a
// pool of normal blocks, and each row is a run of the pool from a random place.
// The blocks keep the validator's distribution, and drawing is as fast as copying.
type blockPool struct {
	name        string
	dtype       catalog.DType
	std         float64
	uneven      bool // blocks differ in size, so that a misplaced scale shows
	rows, width int  // the rows of all experts together, and the blocks in a row
}

const poolBlocks = 1 << 15

// draw returns the pool, and where in it a row starts.
func (p blockPool) draw(src Source) (codes, scales []byte, start func(row int) int) {
	src = src.Named(p.name)
	blocks, key := p.rows*p.width, src.key(-3)
	start = func(row int) int { return row * p.width }
	if blocks > poolBlocks+p.width {
		blocks = poolBlocks + p.width
		start = func(row int) int { return int(vec.Bits(key, uint32(row)) % poolBlocks) }
	}
	dense := tensor.New(p.dtype, blocks, tensor.NVFP4Block)
	if p.uneven {
		spread(0, p.std*1.5, 2)(dense, src)
	} else {
		src.Normal(dense, p.std)
	}
	codes, scales = make([]byte, blocks*tensor.NVFP4Block/2), make([]byte, blocks)
	_ = eachRow(context.Background(), blocks, tensor.NVFP4Block, func(i int, block []float32) {
		dense.Read(block, i*len(block))
		scales[i] = vec.E4M3(min(vec.NarrowFP4(codes[i*len(block)/2:], block), 448))
	})
	return codes, scales, start
}

func (p blockPool) fillCodes(t *tensor.Tensor, src Source) {
	codes, _, start := p.draw(src)
	size := t.Width()
	_ = parallel.For(context.Background(), p.rows, 1<<20/size, func(lo, hi int) {
		for row := lo; row < hi; row++ {
			copy(t.Data[row*size:][:size], codes[start(row)*tensor.NVFP4Block/2:])
		}
	})
}

func (p blockPool) fillScales(t *tensor.Tensor, src Source) {
	_, scales, start := p.draw(src)
	experts := t.Shape[0]
	rows, size := p.rows/experts, len(t.Data)/experts
	_ = parallel.For(context.Background(), experts, 1, func(e, _ int) {
		clear(t.Data[e*size:][:size])
		for row := range rows {
			from, at := scales[start(e*rows+row):][:p.width], tensor.NVFP4ScaleOffset(t.Layout, e, row, 0)
			for ; len(from) >= 4; from, at = from[4:], at+512 {
				*(*[4]byte)(t.Data[at:]) = [4]byte(from)
			}
			if len(from) > 0 {
				copy(t.Data[at:], from)
			}
		}
	})
}

// reader returns what [tensor.NVFP4.ReadRow] is for the weights of a source, but reads only the pool.
func (p blockPool) reader(src Source, experts int) func(dst []float32, expert, row int, outer float32) {
	codes, narrow, start := p.draw(src)
	scales := make([]float32, len(narrow))
	vec.GatherE4M3(scales, narrow, 4, 1)
	return func(dst []float32, expert, row int, outer float32) {
		at := start(expert*(p.rows/experts) + row)
		own := scales[at:][:p.width]
		if outer != 1 {
			own = slices.Clone(own)
			vec.Scale(own, outer)
		}
		vec.WidenFP4(dst, codes[at*tensor.NVFP4Block/2:], own)
	}
}
