package cuda

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"unsafe"

	"github.com/cacheon-go/cacheon/cuda/internal/dl"
)

// A Driver is a loaded and initialised driver library. It stays loaded for the
// life of the process.
type Driver struct {
	funcs   map[*symbol]dl.Func
	version int32
}

// Load opens the driver library at path. An empty path means $CACHEON_LIBCUDA
// or, if that is unset, the system's libcuda.so.1. Loading again is cheap.
// Every error matches [ErrUnavailable].
func Load(path string) (*Driver, error) {
	path = cmp.Or(path, os.Getenv("CACHEON_LIBCUDA"), "libcuda.so.1")
	lib, err := dl.Open(path)
	if err != nil {
		return nil, fmt.Errorf("%w: no NVIDIA driver: %w", ErrUnavailable, err)
	}
	d := &Driver{funcs: map[*symbol]dl.Func{}}
	for _, s := range symbols {
		d.funcs[s] = lib.Lookup(s.name)
	}
	if d.funcs[cuEventElapsedTime] == 0 {
		// Drivers before CUDA 12.8 lack this function's _v2, and its earlier version has the same signature.
		d.funcs[cuEventElapsedTime] = lib.Lookup("cuEventElapsedTime")
	}
	for _, s := range []*symbol{cuInit, cuDriverGetVersion, cuGetErrorName, cuGetErrorString, cuCtxGetCurrent, cuCtxSetCurrent} {
		if d.funcs[s] == 0 {
			return nil, fmt.Errorf("%w: %s is not a CUDA driver: it has no %s", ErrUnavailable, path, s.name)
		}
	}
	if err := d.call(cuInit, 0); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	if err := d.call(cuDriverGetVersion, uintptr(unsafe.Pointer(&d.version))); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return d, nil
}

// Version returns the newest CUDA release that the driver supports.
func (d *Driver) Version() (major, minor int) {
	return int(d.version / 1000), int(d.version % 1000 / 10)
}

// call calls a function that needs no context. A pointer must be converted to
// uintptr in the argument list itself, which keeps it alive and in place.
//
//go:uintptrescapes
func (d *Driver) call(s *symbol, args ...uintptr) error { return d.invoke(dl.Binding{}, s, args) }

func (d *Driver) invoke(in dl.Binding, s *symbol, args []uintptr) error {
	f := d.funcs[s]
	if f == 0 {
		return d.lacks(s)
	}
	if len(args) != s.args {
		return invalid(s.name, "called with %d arguments, not %d", len(args), s.args)
	}
	if code := Code(in.Call(f, args)); code != 0 {
		return d.describe(s, code)
	}
	return nil
}

func (d *Driver) lacks(s *symbol) error {
	major, minor := d.Version()
	return fmt.Errorf("cuda: %w: it supports CUDA %d.%d, and %s needs %s", ErrOldDriver, major, minor, s.name, s.since)
}

func (d *Driver) describe(s *symbol, code Code) *Error {
	var name, message *byte
	d.funcs[cuGetErrorName].Call(uintptr(code), uintptr(unsafe.Pointer(&name)))
	d.funcs[cuGetErrorString].Call(uintptr(code), uintptr(unsafe.Pointer(&message)))
	return &Error{
		Op:      strings.TrimSuffix(s.name, "_v2"),
		Code:    code,
		Name:    cmp.Or(dl.GoString(name), code.Error()),
		Message: cmp.Or(dl.GoString(message), "unknown error"),
	}
}
