package tensor

import (
	"fmt"
	"math"
	"slices"

	"github.com/cacheon-go/cacheon/catalog"
)

// A Layout says how a tensor's elements lie in memory.
type Layout struct {
	DType catalog.DType `json:"dtype"`
	Shape []int         `json:"shape"`
	// Strides are in elements, one for each axis. Nil means dense and row-major.
	Strides []int `json:"strides,omitempty"`
}

// Dense returns the dense row-major layout of a shape.
func Dense(dtype catalog.DType, shape ...int) Layout {
	return Layout{DType: dtype, Shape: slices.Clone(shape)}
}

// Validate reports an unknown dtype, a negative size or stride, and a size that
// overflows. The other methods assume a valid layout.
func (l Layout) Validate() error {
	if l.DType.Size() == 0 {
		return fmt.Errorf("unknown dtype %q", l.DType)
	}
	if l.Strides != nil && len(l.Strides) != len(l.Shape) {
		return fmt.Errorf("shape %v has strides %v", l.Shape, l.Strides)
	}
	count, span := 1.0, 1.0
	for i, n := range l.Shape {
		if n < 0 || l.Strides != nil && l.Strides[i] < 0 {
			return fmt.Errorf("%v has a negative size or stride", l)
		}
		count *= float64(max(n, 1))
		if l.Strides != nil {
			span += float64(n) * float64(l.Strides[i])
		}
	}
	if max(count, span)*float64(l.DType.Size()) > math.MaxInt/2 {
		return fmt.Errorf("%v is too large", l)
	}
	return nil
}

// Len returns the number of elements.
func (l Layout) Len() int {
	n := 1
	for _, d := range l.Shape {
		n *= d
	}
	return n
}

// Width returns the size of the last axis; 1 if there is none.
func (l Layout) Width() int {
	if len(l.Shape) == 0 {
		return 1
	}
	return l.Shape[len(l.Shape)-1]
}

// Rows returns the product of every axis but the last.
func (l Layout) Rows() int {
	return Layout{Shape: l.Shape[:max(len(l.Shape)-1, 0)]}.Len()
}

// Stride returns the step along an axis, in elements, also when Strides is nil.
func (l Layout) Stride(axis int) int {
	if l.Strides != nil {
		return l.Strides[axis]
	}
	return Layout{Shape: l.Shape[axis+1:]}.Len()
}

// Contiguous reports whether the elements lie in row-major order with no gaps.
func (l Layout) Contiguous() bool {
	step := 1
	for i := len(l.Strides) - 1; i >= 0; i-- {
		if l.Shape[i] > 1 && l.Strides[i] != step {
			return false
		}
		step *= l.Shape[i]
	}
	return true
}

// Bytes returns the storage that the layout needs: from the first element to
// the end of the last, gaps included.
func (l Layout) Bytes() int {
	n := l.Len()
	if n == 0 {
		return 0
	}
	return (l.Offset(n-1) + 1) * l.DType.Size()
}

// Offset returns where element i, counted in row-major order, lies in storage,
// in elements.
func (l Layout) Offset(i int) int {
	if l.Strides == nil {
		return i
	}
	off := 0
	for a := len(l.Shape) - 1; a >= 0; a-- {
		off += i % l.Shape[a] * l.Strides[a]
		i /= l.Shape[a]
	}
	return off
}

// Index returns the coordinates of element i, counted in row-major order.
func (l Layout) Index(i int) []int {
	index := make([]int, len(l.Shape))
	for a := len(l.Shape) - 1; a >= 0; a-- {
		index[a] = i % l.Shape[a]
		i /= l.Shape[a]
	}
	return index
}

// String formats l as in "bfloat16[3 2048]".
func (l Layout) String() string {
	if l.Strides != nil {
		return fmt.Sprintf("%s%v strides %v", l.DType, l.Shape, l.Strides)
	}
	return fmt.Sprintf("%s%v", l.DType, l.Shape)
}
