// Package tensor provides typed, strided tensors in host memory.
//
//	x := tensor.Of(catalog.BFloat16, []float32{1, 2, 3, 4}, 2, 2)
//	row := make([]float32, x.Width())
//	x.Read(row, 1*x.Width())
//
// A [Tensor] is a [Layout] over bytes that the caller may supply, so inputs can
// be generated straight into shared memory. Elements are numbered in row-major
// order whatever the strides, and move in bulk as float32.
//
// The package stores values and converts them; it does no arithmetic. Data is
// little-endian, and so must the host be. Goroutines may work on different
// elements of a tensor at once. Like a slice, a tensor panics on an index out
// of range.
package tensor

import (
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/vec"
)

// A Tensor is a layout over storage.
type Tensor struct {
	Layout
	// Data starts at the first element and holds [Layout.Bytes] bytes.
	Data []byte `json:"-"`
}

// New returns a dense tensor of zeros. Like make, it panics on a negative size.
func New(dtype catalog.DType, shape ...int) *Tensor { return Dense(dtype, shape...).New() }

// New returns a tensor of zeros with this layout.
func (l Layout) New() *Tensor {
	n := l.Bytes()
	words := make([]uint64, (n+7)/8) // aligned for every dtype
	return &Tensor{l, unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(words))), n)}
}

// Over returns a tensor that shares the start of data, which must be long
// enough and aligned to the element size.
func Over(data []byte, l Layout) (*Tensor, error) {
	t := &Tensor{l, data}
	if err := t.Validate(); err != nil {
		return nil, err
	}
	n := l.Bytes()
	t.Data = data[:n:n]
	return t, nil
}

// Validate reports a nil tensor, a faulty layout, and storage that is too short
// or misaligned. The other methods assume a valid tensor.
func (t *Tensor) Validate() error {
	if t == nil {
		return errors.New("no tensor")
	}
	if err := t.Layout.Validate(); err != nil {
		return err
	}
	n := t.Bytes()
	if len(t.Data) < n {
		return fmt.Errorf("%v needs %d bytes, got %d", t.Layout, n, len(t.Data))
	}
	if n > 0 && uintptr(unsafe.Pointer(&t.Data[0]))%uintptr(t.DType.Size()) != 0 {
		return fmt.Errorf("storage for %v is not aligned to %d bytes", t.Layout, t.DType.Size())
	}
	return nil
}

// Of returns a dense tensor of the values, rounded to dtype. With no shape it
// has one axis. It panics if the shape does not hold exactly the values.
func Of[T int | int32 | int64 | float32 | float64](dtype catalog.DType, values []T, shape ...int) *Tensor {
	if len(shape) == 0 {
		shape = []int{len(values)}
	}
	t := New(dtype, shape...)
	if t.Len() != len(values) {
		panic(fmt.Sprintf("tensor: %d values for shape %v", len(values), shape))
	}
	for i, v := range values {
		if dtype.IsFloat() {
			t.Set(i, float64(v))
		} else {
			t.SetInt(i, int64(v))
		}
	}
	return t
}

// Clone returns a dense copy.
func (t *Tensor) Clone() *Tensor {
	c := New(t.DType, t.Shape...)
	if t.Contiguous() {
		copy(c.Data, t.Data)
		return c
	}
	size := t.DType.Size()
	for i := range t.Len() {
		copy(c.Data[i*size:][:size], t.Data[t.Offset(i)*size:])
	}
	return c
}

// At returns element i.
func (t *Tensor) At(i int) float64 {
	off := t.Offset(i)
	switch t.DType {
	case catalog.Float32:
		return float64(as[float32](t)[off])
	case catalog.BFloat16:
		return float64(vec.FromBF16(as[uint16](t)[off]))
	case catalog.Float16:
		return float64(vec.FromF16(as[uint16](t)[off]))
	case catalog.Float8E4M3:
		return float64(vec.FromE4M3(t.Data[off]))
	}
	return float64(t.Int(i))
}

// Set stores v in element i, rounding first to float32 and then to the dtype,
// or truncating to an integer.
func (t *Tensor) Set(i int, v float64) {
	off := t.Offset(i)
	switch t.DType {
	case catalog.Float32:
		as[float32](t)[off] = float32(v)
	case catalog.BFloat16:
		as[uint16](t)[off] = vec.BF16(float32(v))
	case catalog.Float16:
		as[uint16](t)[off] = vec.F16(float32(v))
	case catalog.Float8E4M3:
		t.Data[off] = vec.E4M3(float32(v))
	default:
		t.SetInt(i, int64(v))
	}
}

// Int returns element i, truncated if it is a float.
func (t *Tensor) Int(i int) int64 {
	switch {
	case t.DType == catalog.Int32:
		return int64(as[int32](t)[t.Offset(i)])
	case t.DType == catalog.Int64:
		return as[int64](t)[t.Offset(i)]
	case t.DType.IsFloat():
		return int64(t.At(i))
	}
	return int64(t.Data[t.Offset(i)])
}

// SetInt stores v in element i.
func (t *Tensor) SetInt(i int, v int64) {
	switch {
	case t.DType == catalog.Int32:
		as[int32](t)[t.Offset(i)] = int32(v)
	case t.DType == catalog.Int64:
		as[int64](t)[t.Offset(i)] = v
	case t.DType.IsFloat():
		t.Set(i, float64(v))
	default:
		t.Data[t.Offset(i)] = uint8(v)
	}
}

// Read fills dst with the elements from start on.
func (t *Tensor) Read(dst []float32, start int) {
	for len(dst) > 0 {
		off, n := t.run(start, len(dst))
		switch t.DType {
		case catalog.Float32:
			copy(dst[:n], as[float32](t)[off:off+n])
		case catalog.BFloat16:
			vec.WidenBF16(dst[:n], as[uint16](t)[off:off+n])
		case catalog.Float16:
			vec.WidenF16(dst[:n], as[uint16](t)[off:off+n])
		default:
			for i := range n {
				dst[i] = float32(t.At(start + i))
			}
		}
		dst, start = dst[n:], start+n
	}
}

// Write stores src in the elements from start on, rounding to nearest, ties to even.
func (t *Tensor) Write(src []float32, start int) {
	for len(src) > 0 {
		off, n := t.run(start, len(src))
		switch t.DType {
		case catalog.Float32:
			copy(as[float32](t)[off:off+n], src[:n])
		case catalog.BFloat16:
			vec.NarrowBF16(as[uint16](t)[off:off+n], src[:n])
		case catalog.Float16:
			vec.NarrowF16(as[uint16](t)[off:off+n], src[:n])
		default:
			for i := range n {
				t.Set(start+i, float64(src[i]))
			}
		}
		src, start = src[n:], start+n
	}
}

// run returns the offset of element start, and how many of the n elements from
// there lie side by side.
func (t *Tensor) run(start, n int) (off, count int) {
	switch {
	case t.Contiguous():
		return start, n
	case start < 0 || start+n > t.Len():
		panic(fmt.Sprintf("tensor: elements [%d:%d] of %v", start, start+n, t.Layout))
	case t.Strides[len(t.Strides)-1] == 1:
		return t.Offset(start), min(n, t.Width()-start%t.Width())
	}
	return t.Offset(start), 1
}

// Float32s returns a copy of every element.
func (t *Tensor) Float32s() []float32 {
	values := make([]float32, t.Len())
	t.Read(values, 0)
	return values
}

// Ints returns a copy of every element, truncated if they are floats.
func (t *Tensor) Ints() []int {
	values := make([]int, t.Len())
	for i := range values {
		values[i] = int(t.Int(i))
	}
	return values
}

// Equal reports whether u has the same dtype, shape and element bits, whatever
// its strides. A NaN equals itself.
func (t *Tensor) Equal(u *Tensor) bool {
	if u == nil || t.DType != u.DType || !slices.Equal(t.Shape, u.Shape) {
		return false
	}
	if !t.Contiguous() || !u.Contiguous() {
		t, u = t.Clone(), u.Clone()
	}
	return string(t.Data) == string(u.Data)
}

// Round replaces each value with the nearest that a float dtype holds.
func Round(dtype catalog.DType, values []float32) {
	if dtype == catalog.Float32 {
		return
	}
	var words [256]uint64
	t := Tensor{Layout{DType: dtype}, unsafe.Slice((*byte)(unsafe.Pointer(&words)), 8*len(words))}
	for chunk := range slices.Chunk(values, 8*len(words)/max(dtype.Size(), 1)) {
		t.Write(chunk, 0)
		t.Read(chunk, 0)
	}
}

func as[T uint16 | int32 | int64 | float32](t *Tensor) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(t.Data))), len(t.Data)/int(unsafe.Sizeof(T(0))))
}
