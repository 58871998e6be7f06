package cuda

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unsafe"

	"github.com/cacheon-go/cacheon/cuda/internal/dl"
)

// A Module is device code loaded into a context.
type Module struct {
	life    *lifetime
	handle  uintptr // CUmodule
	kernels []*Kernel
	// The driver may refer to these until the code is unloaded.
	image []byte
	jit   *jitOptions
}

// jitOptions asks the JIT compiler for its error log.
type jitOptions struct {
	keys   [2]int32
	values [2]uintptr
	log    [16 << 10]byte
}

// reset undoes the driver's change to the values, into which it writes the log's length.
func (j *jitOptions) reset() {
	j.values = [2]uintptr{uintptr(unsafe.Pointer(&j.log)), uintptr(len(j.log) - 1)}
}

// LoadModule loads PTX, a CUBIN or a fatbin through the driver's module API.
// If PTX does not compile, the [*Error] holds the compiler's log.
func (c *Context) LoadModule(image []byte) (*Module, error) { return c.load(image, false) }

// LoadLibrary is like [Context.LoadModule], but goes through the driver's
// library API, as the CUDA runtime and most launchers now do.
func (c *Context) LoadLibrary(image []byte) (*Module, error) { return c.load(image, true) }

func (c *Context) load(image []byte, library bool) (*Module, error) {
	if !c.life.hold() {
		return nil, closed("context")
	}
	defer c.life.release()
	if err := checkImage(image); err != nil {
		return nil, &Error{Op: "load", Code: ErrInvalidImage, Message: err.Error()}
	}
	m := &Module{image: append(bytes.Clone(image), 0), jit: &jitOptions{keys: [2]int32{jitErrorLogBuffer, jitErrorLogBufferSize}}}
	m.jit.reset()
	load := m.loadModule
	if library {
		load = m.loadLibrary
	}
	unload, err := load(c)
	if err != nil {
		if e, ok := errors.AsType[*Error](err); ok {
			if library && e.Code == ErrInvalidPTX && m.jit.log[0] == 0 {
				m.askForLog(c)
			}
			e.Log = strings.TrimSpace(dl.GoString(&m.jit.log[0]))
		}
		if unload != nil {
			_ = unload()
		}
		return nil, err
	}
	slices.SortFunc(m.kernels, func(a, b *Kernel) int { return cmp.Compare(a.name, b.name) })
	m.life = c.own("module", func() error {
		c.drain()
		return unload()
	})
	for _, k := range m.kernels {
		k.life = m.life
	}
	return m, nil
}

// askForLog compiles again as a module, for a library whose lazy compilation left no log.
func (m *Module) askForLog(c *Context) {
	m.jit.reset()
	if unload, _ := m.loadModule(c); unload != nil {
		_ = unload()
	}
}

func (m *Module) loadModule(c *Context) (unload func() error, err error) {
	if err := c.call(cuModuleLoadDataEx, uintptr(unsafe.Pointer(&m.handle)), uintptr(unsafe.Pointer(&m.image[0])),
		uintptr(len(m.jit.keys)), uintptr(unsafe.Pointer(&m.jit.keys)), uintptr(unsafe.Pointer(&m.jit.values))); err != nil {
		return nil, err
	}
	unload = func() error { return c.call(cuModuleUnload, m.handle) }
	return unload, c.enumerate(m.handle, cuModuleGetFunctionCount, cuModuleEnumerateFunctions, func(function uintptr) error {
		// Enumeration leaves functions unloaded, and loading one later could break a capture.
		if err := c.call(cuFuncLoad, function); err != nil {
			return err
		}
		return m.addKernel(c, function, function, cuFuncGetName, cuFuncGetParamInfo)
	})
}

func (m *Module) loadLibrary(c *Context) (unload func() error, err error) {
	var library uintptr
	if err := c.call(cuLibraryLoadData, uintptr(unsafe.Pointer(&library)), uintptr(unsafe.Pointer(&m.image[0])),
		uintptr(unsafe.Pointer(&m.jit.keys)), uintptr(unsafe.Pointer(&m.jit.values)), uintptr(len(m.jit.keys)), 0, 0, 0); err != nil {
		return nil, err
	}
	unload = func() error { return c.call(cuLibraryUnload, library) }
	// A library loads lazily: this is where a bad image shows.
	if err := c.call(cuLibraryGetModule, uintptr(unsafe.Pointer(&m.handle)), library); err != nil {
		return unload, err
	}
	return unload, c.enumerate(library, cuLibraryGetKernelCount, cuLibraryEnumerateKernels, func(kernel uintptr) error {
		var function uintptr
		if err := c.call(cuKernelGetFunction, uintptr(unsafe.Pointer(&function)), kernel); err != nil {
			return err
		}
		return m.addKernel(c, function, kernel, cuKernelGetName, cuKernelGetParamInfo)
	})
}

func (c *Context) enumerate(owner uintptr, count, list *symbol, visit func(uintptr) error) error {
	var n uint32
	if err := c.call(count, uintptr(unsafe.Pointer(&n)), owner); err != nil || n == 0 {
		return err
	}
	handles := make([]uintptr, n)
	if err := c.call(list, uintptr(unsafe.Pointer(&handles[0])), uintptr(n), owner); err != nil {
		return err
	}
	for _, h := range handles {
		if err := visit(h); err != nil {
			return err
		}
	}
	return nil
}

func (m *Module) addKernel(c *Context, function, described uintptr, getName, getParam *symbol) error {
	var name *byte
	if err := c.call(getName, uintptr(unsafe.Pointer(&name)), described); err != nil {
		return err
	}
	k := &Kernel{handle: function, name: dl.GoString(name)}
	for {
		var p Param
		err := c.call(getParam, described, uintptr(len(k.params)), uintptr(unsafe.Pointer(&p.Offset)), uintptr(unsafe.Pointer(&p.Size)))
		if errors.Is(err, ErrInvalidValue) { // past the last
			break
		}
		if err != nil {
			return err
		}
		if p.Offset < k.paramBytes || p.Size <= 0 || p.Size > maxParamBytes || p.Offset > maxParamBytes-p.Size {
			return &Error{Op: "load", Code: ErrInvalidImage, Message: fmt.Sprintf("parameter %d of %s overlaps another or lies past byte %d", len(k.params), k.name, maxParamBytes)}
		}
		k.params, k.paramBytes = append(k.params, p), p.Offset+p.Size
	}
	m.kernels = append(m.kernels, k)
	return nil
}

// Kernels returns the module's kernels, sorted by the bytes of their names.
func (m *Module) Kernels() []*Kernel { return slices.Clone(m.kernels) }

// Kernel returns the kernel with that name, as the compiler spelt it: C++ mangles
// a name unless it is declared extern "C". If there is none, the error matches
// [ErrNotFound] and lists those that there are.
func (m *Module) Kernel(name string) (*Kernel, error) {
	if !m.life.hold() {
		return nil, closed("module")
	}
	defer m.life.release()
	if i, ok := slices.BinarySearchFunc(m.kernels, name, func(k *Kernel, name string) int { return cmp.Compare(k.name, name) }); ok {
		return m.kernels[i], nil
	}
	var names []string
	for _, k := range m.kernels[:min(len(m.kernels), 16)] {
		names = append(names, k.name)
	}
	return nil, &Error{Op: "Kernel", Code: ErrNotFound, Message: fmt.Sprintf("no kernel %q among the module's %d: %q", name, len(m.kernels), names)}
}

// Global returns the memory of a __device__ or __constant__ variable. It is part
// of the module: closing either closes both.
func (m *Module) Global(name string) (*Buffer, error) {
	if !m.life.hold() {
		return nil, closed("module")
	}
	defer m.life.release()
	b := &Buffer{life: m.life}
	if err := m.life.ctx.call(cuModuleGetGlobal, uintptr(unsafe.Pointer(&b.ptr)), uintptr(unsafe.Pointer(&b.size)), m.handle, uintptr(unsafe.Pointer(dl.CString(name)))); err != nil {
		return nil, err
	}
	return b, nil
}

// Close waits for the work queued on the context's streams and unloads the code.
func (m *Module) Close() error { return m.life.close("module") }
