package cuda

import (
	"cmp"
	"unsafe"
)

// A Ptr is a device address. Unlike a [Buffer] it is never checked.
type Ptr uint64

// A Buffer is a range of device memory.
type Buffer struct {
	life *lifetime
	ptr  Ptr
	size int
}

// Alloc returns size bytes of uninitialised device memory, aligned to at least
// 256 bytes. An empty buffer has a null address.
func (c *Context) Alloc(size int) (*Buffer, error) {
	if !c.life.hold() {
		return nil, closed("context")
	}
	defer c.life.release()
	if size < 0 {
		return nil, invalid("Alloc", "negative size %d", size)
	}
	if size == 0 {
		return &Buffer{life: c.own("buffer", func() error { return nil })}, nil
	}
	b := &Buffer{size: size}
	if err := c.call(cuMemAlloc, uintptr(unsafe.Pointer(&b.ptr)), uintptr(size)); err != nil {
		return nil, err
	}
	b.life = c.own("buffer", func() error {
		c.drain()
		return c.call(cuMemFree, uintptr(b.ptr))
	})
	return b, nil
}

// AllocFenced returns at least size bytes of device memory with unmapped
// addresses on both sides, so that a kernel which strays over either end faults.
// The length is rounded up to whole pages, commonly of 2 MiB: use [Buffer.Slice]
// to put data against the end that matters.
func (c *Context) AllocFenced(size int) (*Buffer, error) {
	if !c.life.hold() {
		return nil, closed("context")
	}
	defer c.life.release()
	if size < 0 {
		return nil, invalid("AllocFenced", "negative size %d", size)
	}
	here := memLocation{kind: memLocationDevice, id: c.device.handle}
	prop := memAllocationProp{kind: memAllocationPinned, location: here}
	var page, base, physical uintptr
	if err := c.call(cuMemGetAllocationGranularity, uintptr(unsafe.Pointer(&page)), uintptr(unsafe.Pointer(&prop)), granularityMinimum); err != nil {
		return nil, err
	}
	mapped := (uintptr(max(size, 1)) + page - 1) / page * page
	if err := c.call(cuMemCreate, uintptr(unsafe.Pointer(&physical)), mapped, uintptr(unsafe.Pointer(&prop)), 0); err != nil {
		return nil, err
	}
	defer c.call(cuMemRelease, physical) // the mapping keeps the memory
	if err := c.call(cuMemAddressReserve, uintptr(unsafe.Pointer(&base)), mapped+2*page, page, 0, 0); err != nil {
		return nil, err
	}
	unreserve := func() error { return c.call(cuMemAddressFree, base, mapped+2*page) }
	if err := c.call(cuMemMap, base+page, mapped, 0, physical, 0); err != nil {
		return nil, cmp.Or(err, unreserve())
	}
	free := func() error { return cmp.Or(c.call(cuMemUnmap, base+page, mapped), unreserve()) }
	access := memAccessDesc{location: here, flags: memAccessReadWrite}
	if err := c.call(cuMemSetAccess, base+page, mapped, uintptr(unsafe.Pointer(&access)), 1); err != nil {
		return nil, cmp.Or(err, free())
	}
	life := c.own("buffer", func() error {
		c.drain()
		return free()
	})
	return &Buffer{life: life, ptr: Ptr(base + page), size: int(mapped)}, nil
}

// Ptr returns the address of the first byte, or 0 after Close.
func (b *Buffer) Ptr() Ptr {
	if !b.life.hold() {
		return 0
	}
	defer b.life.release()
	return b.ptr
}

// Len returns the size in bytes.
func (b *Buffer) Len() int { return b.size }

// Slice returns the size bytes of b that start at offset. The two share one
// allocation: closing either closes both.
func (b *Buffer) Slice(offset, size int) (*Buffer, error) {
	if !b.life.hold() {
		return nil, closed("buffer")
	}
	defer b.life.release()
	if offset < 0 || size < 0 || offset > b.size || size > b.size-offset {
		return nil, invalid("Slice", "%d bytes at offset %d do not fit in a buffer of %d", size, offset, b.size)
	}
	return &Buffer{life: b.life, ptr: b.ptr + Ptr(offset), size: size}, nil
}

// Close waits for the work queued on the context's streams and frees the memory.
func (b *Buffer) Close() error { return b.life.close("buffer") }

// A HostBuffer is page-locked host memory. Copies to and from any part of it
// are asynchronous, several times faster than others, and may be captured.
type HostBuffer struct {
	life *lifetime
	data []byte
}

// AllocHost returns size bytes of page-locked host memory.
func (c *Context) AllocHost(size int) (*HostBuffer, error) {
	if !c.life.hold() {
		return nil, closed("context")
	}
	defer c.life.release()
	if size <= 0 {
		return nil, invalid("AllocHost", "size %d is not positive", size)
	}
	var p *byte
	if err := c.call(cuMemHostAlloc, uintptr(unsafe.Pointer(&p)), uintptr(size), 0); err != nil {
		return nil, err
	}
	return c.ownHost(unsafe.Slice(p, size), cuMemFreeHost), nil
}

// Register page-locks memory that the caller already has, such as a Go slice or
// a mapped file. The memory must stay mapped until the result is closed.
func (c *Context) Register(data []byte) (*HostBuffer, error) {
	if !c.life.hold() {
		return nil, closed("context")
	}
	defer c.life.release()
	if len(data) == 0 {
		return nil, invalid("Register", "no memory to register")
	}
	if err := c.call(cuMemHostRegister, uintptr(unsafe.Pointer(&data[0])), uintptr(len(data)), 0); err != nil {
		return nil, err
	}
	return c.ownHost(data, cuMemHostUnregister), nil
}

func (c *Context) ownHost(data []byte, free *symbol) *HostBuffer {
	h := &HostBuffer{data: data}
	h.life = c.own("host buffer", func() error {
		c.drain()
		c.mu.Lock()
		delete(c.pinned, h)
		c.mu.Unlock()
		return c.call(free, uintptr(unsafe.Pointer(&data[0])))
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pinned[h] = struct{}{}
	return h
}

// pinnedBy returns the lifetime of the host buffer that holds all of data, or nil.
func (c *Context) pinnedBy(data []byte) *lifetime {
	p := uintptr(unsafe.Pointer(&data[0]))
	c.mu.Lock()
	defer c.mu.Unlock()
	for h := range c.pinned {
		if start := uintptr(unsafe.Pointer(&h.data[0])); p >= start && p+uintptr(len(data)) <= start+uintptr(len(h.data)) {
			return h.life
		}
	}
	return nil
}

// Bytes returns the memory, or nil after Close. A slice from [Context.AllocHost]
// is not Go memory, and must not be touched after Close.
func (h *HostBuffer) Bytes() []byte {
	if !h.life.hold() {
		return nil
	}
	defer h.life.release()
	return h.data
}

// Close waits for the work queued on the context's streams, then frees or unregisters the memory.
func (h *HostBuffer) Close() error { return h.life.close("host buffer") }

// Bytes returns the memory of s, without copying it.
func Bytes[T ~int8 | ~int16 | ~int32 | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~float32 | ~float64 | ~complex64 | ~complex128](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*int(unsafe.Sizeof(s[0])))
}
