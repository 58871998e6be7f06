package cuda

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"unsafe"

	"github.com/cacheon-go/cacheon/cuda/internal/dl"
)

// A Context is a share in a device's primary context, the one that the CUDA
// runtime and libraries built on it also use. It owns what it makes.
type Context struct {
	device  Device
	current dl.Binding
	life    *lifetime

	mu      sync.Mutex
	made    int
	owned   map[*lifetime]int // the value is the order of creation
	streams map[*Stream]struct{}
	pinned  map[*HostBuffer]struct{}

	tensorMap tensorMapFrame
}

// Open loads the default driver (see [Load]) and opens the device with that ordinal.
func Open(ordinal int) (*Context, error) {
	d, err := Load("")
	if err != nil {
		return nil, err
	}
	return d.Open(ordinal)
}

// Open returns a context on the device with that ordinal. Every error matches [ErrUnavailable].
func (d *Driver) Open(ordinal int) (*Context, error) {
	c := &Context{
		current: dl.Binding{Get: d.funcs[cuCtxGetCurrent], Set: d.funcs[cuCtxSetCurrent]},
		owned:   map[*lifetime]int{},
		streams: map[*Stream]struct{}{},
		pinned:  map[*HostBuffer]struct{}{},
	}
	var err error
	if c.device, err = d.Device(ordinal); err == nil {
		err = d.call(cuDevicePrimaryCtxRetain, uintptr(unsafe.Pointer(&c.current.Value)), uintptr(c.device.handle))
	}
	if err != nil {
		return nil, fmt.Errorf("%w: device %d: %w", ErrUnavailable, ordinal, err)
	}
	c.life = &lifetime{ctx: c, kind: "context", destroy: c.destroy}
	return c, nil
}

// Device returns the context's GPU.
func (c *Context) Device() Device { return c.device }

// Synchronize waits for the work queued on all the context's streams. If one is
// being captured it fails, and so does the capture.
func (c *Context) Synchronize() error {
	if !c.life.hold() {
		return closed("context")
	}
	defer c.life.release()
	// cuCtxSynchronize would also fail the captures of other contexts on the device.
	for _, s := range c.openStreams() {
		if err := s.Synchronize(); err != nil && !errors.Is(err, ErrClosed) {
			return err
		}
	}
	return nil
}

// FreeMemory returns the number of bytes of device memory not in use.
func (c *Context) FreeMemory() (int64, error) {
	if !c.life.hold() {
		return 0, closed("context")
	}
	defer c.life.release()
	var free, total int64
	err := c.call(cuMemGetInfo, uintptr(unsafe.Pointer(&free)), uintptr(unsafe.Pointer(&total)))
	return free, err
}

// Close closes everything that the context made, and gives up its share.
func (c *Context) Close() error { return c.life.close("context") }

func (c *Context) destroy() error {
	c.mu.Lock()
	newestFirst := slices.SortedFunc(maps.Keys(c.owned), func(a, b *lifetime) int { return c.owned[b] - c.owned[a] })
	c.mu.Unlock()
	var first error
	for _, l := range newestFirst {
		_, err := l.end()
		first = cmp.Or(first, err)
	}
	return cmp.Or(first, c.device.driver.call(cuDevicePrimaryCtxRelease, uintptr(c.device.handle)))
}

// call calls a function with c current. The caller holds c or something that it
// owns, and converts pointers to uintptr in the argument list itself.
//
//go:uintptrescapes
func (c *Context) call(s *symbol, args ...uintptr) error {
	return c.device.driver.invoke(c.current, s, args)
}

// issue is call without its allocation, for arguments that are handles, numbers,
// or addresses in heap memory that the caller keeps alive.
func (c *Context) issue(s *symbol, args ...uintptr) error {
	return c.device.driver.invoke(c.current, s, args)
}

// own starts the lifetime of something just made. The caller holds c.
func (c *Context) own(kind string, destroy func() error) *lifetime {
	l := &lifetime{ctx: c, kind: kind}
	l.destroy = func() error {
		err := destroy()
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.owned, l)
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.made++
	c.owned[l] = c.made
	return l
}

// drain waits for queued work before something that it may use is taken away.
// It leaves captures alone, and failures are not its to report.
func (c *Context) drain() {
	for _, s := range c.openStreams() {
		s.drain()
	}
}

// awaitLaunches returns once every launch call that had begun has returned.
func (c *Context) awaitLaunches() {
	for _, s := range c.openStreams() {
		s.mu.Lock()
		//lint:ignore SA2001 having had the lock is all that matters
		s.mu.Unlock()
	}
}

func (c *Context) openStreams() []*Stream {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Keys(c.streams))
}
