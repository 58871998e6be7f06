package verify

import (
	"fmt"
	"slices"

	"github.com/cacheon-go/cacheon/verify/reference"
	"github.com/cacheon-go/cacheon/verify/tensor"
)

// A buffer is memory that a pool lends.
type buffer struct {
	name string
	data []byte
}

// A pool reuses buffers, since the first touch of a page costs more than
// filling it. It is not safe for concurrent use.
type pool struct {
	// session backs the buffers; with none, they are private to the judge.
	session Session
	idle    []*buffer
	made    int
}

// get lends the smallest idle buffer that is not wastefully large, or a new
// one. A new one displaces as many idle bytes, so the pool stays near its peak use.
func (p *pool) get(size int) (*buffer, error) {
	const granule = 64 << 10
	slices.SortStableFunc(p.idle, func(a, b *buffer) int { return len(a.data) - len(b.data) })
	fit := slices.IndexFunc(p.idle, func(b *buffer) bool { return len(b.data) >= size })
	if fit >= 0 && (p.session == nil || len(p.idle[fit].data) <= 4*size+byteSpan) {
		b := p.idle[fit]
		p.idle = slices.Delete(p.idle, fit, fit+1)
		return b, nil
	}
	for freed := 0; size > byteSpan && freed < size && len(p.idle) > 0; {
		last := len(p.idle) - 1
		b := p.idle[last]
		if len(b.data) <= byteSpan {
			break
		}
		p.idle = slices.Delete(p.idle, last, last+1)
		freed += len(b.data)
		if p.session != nil {
			if err := p.session.Free(b.name); err != nil {
				return nil, err
			}
		}
	}
	size = (size + granule - 1) / granule * granule
	if p.session == nil {
		return &buffer{data: make([]byte, size)}, nil
	}
	p.made++
	name := fmt.Sprintf("b%d", p.made)
	data, err := p.session.Alloc(name, size)
	return &buffer{name, data}, err
}

func (p *pool) put(buffers ...*buffer) { p.idle = append(p.idle, buffers...) }

// A placed tensor is one rank's argument, in a buffer of the session.
type placed struct {
	*Guarded
	name   string
	buffer string
	// input is nil for an output. Otherwise its values are those of seed, and hash to digest.
	input  *reference.Input
	seed   int64
	digest uint64
}

// set copies in values that have the tensor's layout.
func (p *placed) set(values *tensor.Tensor, seed int64) {
	p.seed = seed
	data := p.Data[:p.Bytes()]
	if p.Contiguous() {
		p.digest = digest(values.Data[:len(data)], data)
		return
	}
	for lo, hi := range runs(p.Layout) {
		copy(data[lo:hi], values.Data[lo:hi])
	}
	p.digest = digest(data, nil)
}

// original draws an input's values again, which spares the judge a copy.
func (p *placed) original(rank int) *tensor.Tensor {
	t := p.input.New()
	p.input.Draw(t, p.seed, rank)
	return t
}

func (p *placed) mutation(rank int) *Miss {
	if digest(p.Data[:p.Bytes()], nil) == p.digest {
		return nil
	}
	miss := Mutation(p.Tensor, p.original(rank))
	if miss != nil {
		miss.Tensor = p.name
	}
	return miss
}

func (p *placed) region() Region { return Region{p.buffer, len(p.buf)} }

func (p *placed) arg(name string) Arg {
	strides := make([]int, len(p.Shape))
	for axis := range strides {
		strides[axis] = p.Stride(axis)
	}
	view := &View{Buffer: p.buffer, Offset: guardBefore, DType: p.DType, Shape: append([]int{}, p.Shape...), Strides: strides}
	return Arg{Name: name, Kind: ArgTensor, Output: p.input == nil, View: view}
}

func regions(tensors []*placed) []Region {
	list := make([]Region, len(tensors))
	for i, p := range tensors {
		list[i] = p.region()
	}
	return list
}
