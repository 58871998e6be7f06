package memory

import (
	"fmt"
	"slices"
)

// A Buffer is memory that a pool lends.
type Buffer struct {
	// Name is the name by which a session knows the buffer; empty for a private one.
	Name string
	Data []byte
}

// A Pool reuses buffers, since the first touch of a page costs more than
// filling it. It is not safe for concurrent use.
type Pool struct {
	// Shared makes buffers that a kernel can reach. If it is nil, they are private to this process.
	Shared interface {
		Alloc(name string, size int) ([]byte, error)
		Free(name string) error
	}
	idle []*Buffer
	made int
}

// Get lends the smallest idle buffer that is not wastefully large, or a new
// one. A new one displaces as many idle bytes, so the pool stays near its peak use.
func (p *Pool) Get(size int) (*Buffer, error) {
	slices.SortStableFunc(p.idle, func(a, b *Buffer) int { return len(a.Data) - len(b.Data) })
	fit := slices.IndexFunc(p.idle, func(b *Buffer) bool { return len(b.Data) >= size })
	if fit >= 0 && (p.Shared == nil || len(p.idle[fit].Data) <= 4*size+byteSpan) {
		b := p.idle[fit]
		p.idle = slices.Delete(p.idle, fit, fit+1)
		return b, nil
	}
	for freed := 0; size > byteSpan && freed < size && len(p.idle) > 0; {
		last := len(p.idle) - 1
		b := p.idle[last]
		if len(b.Data) <= byteSpan {
			break
		}
		p.idle = slices.Delete(p.idle, last, last+1)
		freed += len(b.Data)
		if p.Shared != nil {
			if err := p.Shared.Free(b.Name); err != nil {
				return nil, err
			}
		}
	}
	return p.New(size)
}

// New lends a buffer that nothing has touched.
func (p *Pool) New(size int) (*Buffer, error) {
	const granule = 64 << 10
	size = (size + granule - 1) / granule * granule
	if p.Shared == nil {
		return &Buffer{Data: make([]byte, size)}, nil
	}
	p.made++
	name := fmt.Sprintf("b%d", p.made)
	data, err := p.Shared.Alloc(name, size)
	return &Buffer{name, data}, err
}

// Put takes buffers back.
func (p *Pool) Put(buffers ...*Buffer) { p.idle = append(p.idle, buffers...) }

// Drop ends shared buffers. One that cannot be freed now ends with its session.
func (p *Pool) Drop(buffers ...*Buffer) {
	for _, b := range buffers {
		_ = p.Shared.Free(b.Name)
	}
}
