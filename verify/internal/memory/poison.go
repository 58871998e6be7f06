package memory

import (
	"bytes"
	"encoding/binary"
	"iter"
	"math"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/verify/tensor"
)

// Poison fills a valid tensor with a value that no kernel computes: a NaN with a
// payload of its own, or the largest integer.
func Poison(t *tensor.Tensor) { fillElements(t, poisonOf(t.DType)) }

// Litter is [Poison] with a large finite value. It shows a kernel that reads its
// output through something that ignores NaN, such as a maximum.
func Litter(t *tensor.Tensor) { fillElements(t, litterOf(t.DType)) }

func fillElements(t *tensor.Tensor, element []byte) {
	for lo, hi := range Runs(t.Layout) {
		Fill(t.Data[lo:hi], element)
	}
}

func poisonOf(d catalog.DType) []byte {
	switch d {
	case catalog.BFloat16, catalog.Float16:
		return []byte{0xda, 0x7f}
	case catalog.Float32:
		return []byte{0xda, 0xda, 0xda, 0x7f}
	case catalog.Int32:
		return binary.LittleEndian.AppendUint32(nil, math.MaxInt32)
	case catalog.Int64:
		return binary.LittleEndian.AppendUint64(nil, math.MaxInt64)
	}
	return []byte{0xff}
}

func litterOf(d catalog.DType) []byte {
	element := poisonOf(d)
	element[len(element)-1] = 0x7a
	return element
}

// Poisoned returns a test of whether an element of t is as Poison or Litter left it.
func Poisoned(t *tensor.Tensor) func(i int) bool {
	poison, litter := poisonOf(t.DType), litterOf(t.DType)
	return func(i int) bool {
		element := t.Data[t.Offset(i)*len(poison):][:len(poison)]
		return bytes.Equal(element, poison) || bytes.Equal(element, litter)
	}
}

// Runs yields the ranges of bytes that a layout's elements fill.
func Runs(l tensor.Layout) iter.Seq2[int, int] {
	n, size := 1, l.DType.Size()
	for axis := len(l.Shape) - 1; axis >= 0 && (l.Stride(axis) == n || l.Shape[axis] == 1); axis-- {
		n *= l.Shape[axis]
	}
	return func(yield func(lo, hi int) bool) {
		for i, total := 0, l.Len(); i < total; i += n {
			if lo := l.Offset(i) * size; !yield(lo, lo+n*size) {
				return
			}
		}
	}
}
