package verify

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/cacheon-go/cacheon/verify/compare"
	"github.com/cacheon-go/cacheon/verify/internal/memory"
	"github.com/cacheon-go/cacheon/verify/tensor"
)

// Poison fills t with a value that no kernel computes: a NaN with a payload of
// its own, or the largest integer. A [compare.Miss] then knows an element that was
// never written.
func Poison(t *tensor.Tensor) {
	if t.Validate() == nil {
		memory.Poison(t)
	}
}

// Mutation compares an input with the copy made before the call, by value, and
// returns nil if nothing changed. A Miss for another dtype or shape has no Index.
func Mutation(after, before *tensor.Tensor) *compare.Miss {
	if after.Validate() != nil || before.Validate() != nil || after.DType != before.DType || !slices.Equal(after.Shape, before.Shape) {
		return &compare.Miss{Pattern: "the dtype or the shape differs"}
	}
	if n := before.Bytes(); slices.Equal(after.Strides, before.Strides) && bytes.Equal(after.Data[:n], before.Data[:n]) {
		return nil
	}
	float, w := before.DType.IsFloat(), before.Width()
	return compare.Locate(after, before, func(row int, a, e []float32, bad []bool) {
		for j := range a {
			if float {
				bad[j] = a[j] != e[j] && (a[j] == a[j] || e[j] == e[j])
			} else {
				bad[j] = after.Int(row*w+j) != before.Int(row*w+j)
			}
		}
	})
}

// These many guard bytes lie on each side of a tensor. Those before it fill one
// page, so that the tensor stays page-aligned.
const (
	guardBefore = 4 << 10
	guardAfter  = 12 << 10
)

// A guardWord is repeated to fill guard bytes. Inputs and outputs differ, so
// that a kernel which copies past the end of both is seen.
type guardWord [2]byte

var (
	outputGuard = guardWord{0xa5, 0xff}
	// loudGuard is a NaN in every float type: a read past an input spoils the result.
	loudGuard = guardWord{0xc3, 0xff}
	// quietGuard is all but zero, so that it cannot change the validator's verdict.
	quietGuard = guardWord{0x01, 0x00}
	// indexGuard is a valid index, for the same reason.
	indexGuard = guardWord{}
)

// A Guarded tensor lies between guard bytes, which show a store outside it.
type Guarded struct {
	*tensor.Tensor
	buf  []byte
	word guardWord
}

// GuardedSize returns the bytes that [Guard] needs for a layout.
func GuardedSize(l tensor.Layout) int { return guardBefore + l.Bytes() + guardAfter }

// Guard places a tensor in buf, and writes guard bytes around it and in the
// gaps that its strides leave. The elements' values are unspecified.
func Guard(buf []byte, l tensor.Layout) (*Guarded, error) { return guardWith(buf, l, outputGuard) }

func guardWith(buf []byte, l tensor.Layout, word guardWord) (*Guarded, error) {
	if err := l.Validate(); err != nil {
		return nil, err
	}
	size := GuardedSize(l)
	if len(buf) < size {
		return nil, fmt.Errorf("verify: %v and its guards need %d bytes, not %d", l, size, len(buf))
	}
	t, err := tensor.Over(buf[guardBefore:], l)
	if err != nil {
		return nil, err
	}
	t.Data = buf[guardBefore : guardBefore+l.Bytes() : size]
	g := &Guarded{t, buf[:size], word}
	g.arm()
	return g, nil
}

// arm writes the guard bytes. Their pattern follows the offset in the buffer, so
// it is turned round after a tensor with an odd number of bytes.
func (g *Guarded) arm() {
	if !g.Contiguous() {
		memory.Fill(g.buf, g.word[:])
		return
	}
	memory.Fill(g.buf[:guardBefore], g.word[:])
	end := guardBefore + g.Bytes()
	memory.Fill(g.buf[end:], []byte{g.word[end%2], g.word[(end+1)%2]})
}

// Check returns an error that says where guard bytes have changed, or nil.
func (g *Guarded) Check() error {
	size, end := g.DType.Size(), guardBefore+g.Bytes()
	if first, last, ok := g.changed(end, len(g.buf)); ok {
		return fmt.Errorf("stored past the end, in elements %d to %d of a storage of %d",
			(first-guardBefore)/size, (last-guardBefore)/size, g.Bytes()/size)
	}
	if first, _, ok := g.changed(0, guardBefore); ok {
		return fmt.Errorf("stored before the start, from element %d", -((guardBefore - first + size - 1) / size))
	}
	var filled [][2]int
	for lo, hi := range memory.Runs(g.Layout) {
		filled = append(filled, [2]int{guardBefore + lo, guardBefore + hi})
	}
	slices.SortFunc(filled, func(a, b [2]int) int { return a[0] - b[0] })
	for i := 1; i < len(filled); i++ {
		if first, _, ok := g.changed(min(filled[i-1][1], filled[i][0]), filled[i][0]); ok {
			return fmt.Errorf("stored between the rows, in element %d of a storage with strides %v", (first-guardBefore)/size, g.Strides)
		}
	}
	return nil
}

// changed returns the first and last byte in buf[lo:hi] that is not the guard's.
func (g *Guarded) changed(lo, hi int) (first, last int, ok bool) {
	if part := g.buf[lo:hi]; len(part) > 2 && part[0] == g.word[lo%2] && part[1] == g.word[(lo+1)%2] && bytes.Equal(part[2:], part[:len(part)-2]) {
		return 0, 0, false
	}
	for i := lo; i < hi; i++ {
		if g.buf[i] != g.word[i%2] {
			if !ok {
				first, ok = i, true
			}
			last = i
		}
	}
	return first, last, ok
}
