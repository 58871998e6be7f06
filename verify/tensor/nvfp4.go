package tensor

import (
	"fmt"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/vec"
)

// NVFP4Block is the number of values along the last axis that share a scale.
const NVFP4Block = 16

// An NVFP4 is a stack of matrices (E, rows, cols) in NVIDIA's 4-bit format. Both
// of its tensors are dense, with the layouts that [NVFP4Layouts] gives.
type NVFP4 struct {
	// Codes holds E2M1 values, two to a byte, the first in the low bits.
	Codes *Tensor
	// Scales holds an E4M3 scale for each block, swizzled in tiles of 128 rows by
	// 4 blocks and padded with zeros.
	Scales *Tensor
}

// NVFP4Layouts returns the layouts of the codes and scales of n matrices. cols
// must be a multiple of [NVFP4Block].
func NVFP4Layouts(n, rows, cols int) (codes, scales Layout) {
	return Dense(catalog.Uint8, n, rows, cols/2), Dense(catalog.Float8E4M3, n, (rows+127)&^127, (cols/NVFP4Block+3)&^3)
}

// NVFP4ScaleOffset returns where the scale of a block lies in scales, a layout
// from [NVFP4Layouts]. The four blocks from a multiple of 4 lie side by side.
func NVFP4ScaleOffset(scales Layout, matrix, row, block int) int {
	rows, blocks := scales.Shape[1], scales.Shape[2]
	return (matrix*rows+row&^127)*blocks + block>>2*512 + row&31*16 + row&127>>5*4 + block&3
}

// Quantize converts a tensor (E, rows, cols) block by block, as the validator
// does: codes come from a block's scale before it is rounded.
func Quantize(t *Tensor) (NVFP4, error) {
	if err := t.Validate(); err != nil {
		return NVFP4{}, err
	}
	if len(t.Shape) != 3 || t.Width()%NVFP4Block != 0 {
		return NVFP4{}, fmt.Errorf("NVFP4 needs three axes, the last a multiple of %d; got %v", NVFP4Block, t.Layout)
	}
	rows, cols := t.Shape[1], t.Shape[2]
	codes, scales := NVFP4Layouts(t.Shape[0], rows, cols)
	q, values := NVFP4{codes.New(), scales.New()}, make([]float32, cols)
	for r := range t.Rows() {
		t.Read(values, r*cols)
		for at := 0; at < cols; at += NVFP4Block {
			scale := vec.NarrowFP4(q.Codes.Data[(r*cols+at)/2:], values[at:])
			q.Scales.Data[NVFP4ScaleOffset(scales, r/rows, r%rows, at/NVFP4Block)] = vec.E4M3(scale)
		}
	}
	return q, nil
}

// ReadRow fills dst with a row of a matrix, dequantised and multiplied by outer.
func (q NVFP4) ReadRow(dst []float32, matrix, row int, outer float32) {
	width := q.Codes.Width()
	codes := q.Codes.Data[(matrix*q.Codes.Shape[1]+row)*width:][:width]
	tiles := q.Scales.Data[NVFP4ScaleOffset(q.Scales.Layout, matrix, row, 0):]
	var scales [64]float32
	for first, blocks := 0, width*2/NVFP4Block; first < blocks; first += len(scales) {
		n := min(len(scales), blocks-first)
		vec.GatherE4M3(scales[:n], tiles[first/4*512:], 512, outer)
		vec.WidenFP4(dst[first*NVFP4Block:], codes[first*NVFP4Block/2:], scales[:n])
	}
}
