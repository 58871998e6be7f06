package native

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cacheon-go/cacheon/cuda"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/tensor"
)

// pinFrom is the size from which page-locking a buffer repays its cost.
const pinFrom = 1 << 20

// A mirror is one of the session's host buffers and its copy on the device.
type mirror struct {
	host   []byte
	pinned *cuda.HostBuffer // nil if host is pageable
	device *cuda.Buffer
}

func (r *runner) Attach(name string, host []byte) error {
	device, err := r.gpu.Alloc(len(host))
	if err != nil {
		return err
	}
	m := &mirror{host: host, device: device}
	if len(host) >= pinFrom {
		m.pinned, _ = r.gpu.Register(host) // copies work without it, only slower
	}
	r.buffers[name] = m
	return nil
}

func (r *runner) Detach(name string) error {
	m := r.buffers[name]
	if m == nil {
		return nil
	}
	delete(r.buffers, name)
	err := m.device.Close()
	if m.pinned != nil {
		err = errors.Join(err, m.pinned.Close())
	}
	return err
}

func (m *mirror) upload(s *cuda.Stream, size int) error   { return s.Upload(m.device, m.host[:size]) }
func (m *mirror) download(s *cuda.Stream, size int) error { return s.Download(m.host[:size], m.device) }

// transfer copies each region once the device is idle, and waits for the copies.
func (r *runner) transfer(regions []verify.Region, move func(*mirror, *cuda.Stream, int) error) error {
	if err := r.gpu.Synchronize(); err != nil {
		return err
	}
	for _, region := range regions {
		m := r.buffers[region.Buffer]
		if m == nil || region.Size < 0 || region.Size > len(m.host) {
			return fmt.Errorf("no buffer %q of %d bytes", region.Buffer, region.Size)
		}
		if err := move(m, r.main, region.Size); err != nil {
			return err
		}
	}
	return r.main.Synchronize()
}

// copy queues the copies that come before a timed sample.
func (r *runner) copy(copies []verify.Copy, before int) error {
	for _, c := range copies {
		if c.Before != before {
			continue
		}
		from, to := r.buffers[c.From], r.buffers[c.To]
		if from == nil || to == nil {
			return fmt.Errorf("no buffers %q and %q", c.From, c.To)
		}
		src, errFrom := from.device.Slice(c.FromOffset, c.Size)
		dst, errTo := to.device.Slice(c.ToOffset, c.Size)
		if err := errors.Join(errFrom, errTo); err != nil {
			return err
		}
		if err := r.main.Copy(dst, src); err != nil {
			return err
		}
	}
	return nil
}

// tensor returns the device memory that a view refers to.
func (r *runner) tensor(v *verify.View) (Tensor, error) {
	if v == nil || r.buffers[v.Buffer] == nil || len(v.Shape) != len(v.Strides) {
		return Tensor{}, errors.New("not a view of any buffer")
	}
	layout := tensor.Layout{DType: v.DType, Shape: slices.Clone(v.Shape), Strides: slices.Clone(v.Strides)}
	buffer, err := r.buffers[v.Buffer].device.Slice(v.Offset, layout.Bytes())
	return Tensor{Layout: layout, Buffer: buffer}, err
}
