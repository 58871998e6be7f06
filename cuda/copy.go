package cuda

import (
	"encoding/binary"
	"runtime"
	"unsafe"
)

// Upload copies src to the start of dst, after the work already on s.
//
// If src lies in a [HostBuffer], Upload only queues the copy, and src must not
// change until s is synchronised. Otherwise it returns when the copy is done.
func (s *Stream) Upload(dst *Buffer, src []byte) error {
	return s.transfer("Upload", dst, src, func(c *Context) error {
		return c.call(cuMemcpyHtoDAsync, uintptr(dst.ptr), uintptr(unsafe.Pointer(&src[0])), uintptr(len(src)), s.handle)
	})
}

// Download fills dst from the start of src, after the work already on s.
//
// If dst lies in a [HostBuffer], Download only queues the copy, and dst is ready
// once s is synchronised. Otherwise it returns when the copy is done.
func (s *Stream) Download(dst []byte, src *Buffer) error {
	return s.transfer("Download", src, dst, func(c *Context) error {
		return c.call(cuMemcpyDtoHAsync, uintptr(unsafe.Pointer(&dst[0])), uintptr(src.ptr), uintptr(len(dst)), s.handle)
	})
}

func (s *Stream) transfer(op string, device *Buffer, host []byte, queue func(*Context) error) error {
	if !s.life.hold() {
		return closed("stream")
	}
	defer s.life.release()
	if err := s.holdBuffer(op, device); err != nil {
		return err
	}
	defer device.life.release()
	if len(host) > device.size {
		return invalid(op, "%d bytes of host memory, but the buffer has %d", len(host), device.size)
	}
	if len(host) == 0 {
		return nil
	}
	c := s.life.ctx
	if pinned := c.pinnedBy(host); pinned != nil {
		if err := s.use(op, "host buffer", pinned); err != nil {
			return err
		}
		defer pinned.release()
		return queue(c)
	}
	// The driver must be done with Go memory before the call returns.
	if s.Capturing() {
		return &Error{Op: op, Code: ErrCaptureUnsupported, Message: "only a copy with a HostBuffer can be captured"}
	}
	if err := queue(c); err != nil {
		return err
	}
	err := c.call(cuStreamSynchronize, s.handle)
	runtime.KeepAlive(host)
	return err
}

// Copy queues a copy of all of src to the start of dst.
func (s *Stream) Copy(dst, src *Buffer) error {
	if !s.life.hold() {
		return closed("stream")
	}
	defer s.life.release()
	if err := s.holdBuffer("Copy", dst); err != nil {
		return err
	}
	defer dst.life.release()
	if err := s.holdBuffer("Copy", src); err != nil {
		return err
	}
	defer src.life.release()
	if src.size > dst.size {
		return invalid("Copy", "%d bytes do not fit in a buffer of %d", src.size, dst.size)
	}
	if src.size == 0 {
		return nil
	}
	return s.life.ctx.issue(cuMemcpyDtoDAsync, uintptr(dst.ptr), uintptr(src.ptr), uintptr(src.size), s.handle)
}

// Fill queues the filling of dst with copies of an element of 1, 2, 4 or 8 bytes.
func (s *Stream) Fill(dst *Buffer, element []byte) error {
	if !s.life.hold() {
		return closed("stream")
	}
	defer s.life.release()
	if err := s.holdBuffer("Fill", dst); err != nil {
		return err
	}
	defer dst.life.release()
	width := len(element)
	if width != 1 && width != 2 && width != 4 && width != 8 {
		return invalid("Fill", "an element has 1, 2, 4 or 8 bytes, not %d", width)
	}
	if dst.size%width != 0 || dst.ptr%Ptr(width) != 0 {
		return invalid("Fill", "the buffer's address and length must be multiples of %d", width)
	}
	if dst.size == 0 {
		return nil
	}
	var padded [8]byte
	copy(padded[:], element)
	low, high := uintptr(binary.LittleEndian.Uint32(padded[:])), uintptr(binary.LittleEndian.Uint32(padded[4:]))
	c, p, n := s.life.ctx, uintptr(dst.ptr), uintptr(dst.size/width)
	switch {
	case width == 1:
		return c.issue(cuMemsetD8Async, p, low, n, s.handle)
	case width == 2:
		return c.issue(cuMemsetD16Async, p, low, n, s.handle)
	case width == 4:
		return c.issue(cuMemsetD32Async, p, low, n, s.handle)
	}
	// The driver has no 64-bit fill. So every 32-bit word gets one half, and then
	// every second word gets the other, as a 2D fill of a column one word wide.
	if err := c.issue(cuMemsetD32Async, p, low, 2*n, s.handle); err != nil || low == high {
		return err
	}
	return c.issue(cuMemsetD2D32Async, p+4, 8, high, 1, n, s.handle)
}

func (s *Stream) holdBuffer(op string, b *Buffer) error {
	if b == nil {
		return invalid(op, "the buffer is nil")
	}
	return s.use(op, "buffer", b.life)
}
