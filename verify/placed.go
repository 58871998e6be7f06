package verify

import (
	"github.com/cacheon-go/cacheon/verify/compare"
	"github.com/cacheon-go/cacheon/verify/internal/memory"
	"github.com/cacheon-go/cacheon/verify/reference"
	"github.com/cacheon-go/cacheon/verify/tensor"
)

// A placed tensor is one rank's argument, in a buffer of the session.
type placed struct {
	*Guarded
	name   string
	buffer string
	// lead is the part of the buffer under an input's [reference.Input.Lead]. The guard before the tensor follows it.
	lead []byte
	// input is nil for an output. An input's values were drawn from seed, and
	// digest is their hash before the call.
	input  *reference.Input
	seed   int64
	digest uint64
}

// set copies in values that have the tensor's layout.
func (p *placed) set(values *tensor.Tensor, seed int64) {
	p.seed = seed
	data := p.Data[:p.Bytes()]
	if p.Contiguous() {
		p.digest = memory.Digest(values.Data[:len(data)], data)
		return
	}
	for lo, hi := range memory.Runs(p.Layout) {
		copy(data[lo:hi], values.Data[lo:hi])
	}
	p.digest = memory.Digest(data, nil)
}

// draw makes the values in place, for a dense input of which the judge holds only the recipe.
func (p *placed) draw(seed int64, rank int) {
	p.input.Draw(p.Tensor, seed, rank)
	p.seed, p.digest = seed, memory.Digest(p.Data[:p.Bytes()], nil)
}

// original draws an input's values again, so that the judge need not keep a copy.
func (p *placed) original(rank int) *tensor.Tensor {
	t := p.input.New()
	p.input.Draw(t, p.seed, rank)
	return t
}

// mutation says how the kernel changed an input, and is nil if it did not.
func (p *placed) mutation(rank int) *compare.Miss {
	if memory.Digest(p.Data[:p.Bytes()], nil) == p.digest {
		return nil
	}
	miss := Mutation(p.Tensor, p.original(rank))
	if miss != nil {
		miss.Tensor = p.name
	}
	return miss
}

func (p *placed) region() Region {
	return Region{Buffer: p.buffer, Size: len(p.lead) + len(p.buf), Skip: len(p.lead)}
}

func (p *placed) arg(name string) Arg {
	strides := make([]int, len(p.Shape))
	for axis := range strides {
		strides[axis] = p.Stride(axis)
	}
	view := &View{Buffer: p.buffer, Offset: guardBefore, DType: p.DType, Shape: append([]int{}, p.Shape...), Strides: strides}
	if len(p.lead) > 0 {
		view.Shape[0] += p.input.Lead
	}
	return Arg{Name: name, Kind: ArgTensor, Output: p.input == nil, View: view}
}

func regions(tensors []*placed) []Region {
	list := make([]Region, len(tensors))
	for i, p := range tensors {
		list[i] = p.region()
	}
	return list
}
