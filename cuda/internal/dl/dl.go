// Package dl opens shared libraries at run time and calls their functions.
// It is the module's only cgo, and needs no header but the C library's.
//
// Every function that it calls takes at most [MaxArgs] integers or pointers
// and returns one. The 64-bit Linux calling conventions give each such
// argument a register or a stack slot of its own and let the callee ignore the
// rest, so one trampoline serves them all.
package dl

import "unsafe"

// MaxArgs is the most arguments that a call can pass.
const MaxArgs = 12

// A Library is an open shared library. It is never unloaded: NVIDIA's
// libraries start threads and register exit handlers.
type Library struct{ handle unsafe.Pointer }

// A Func is the address of a C function. Zero means that there is none.
type Func uintptr

// A Binding is thread-local state that must hold during a call. A goroutine
// may change threads between any two calls, so the state is set in the same
// crossing into C as the call. The zero Binding sets nothing.
type Binding struct {
	Get   Func // int get(uintptr_t *value)
	Set   Func // int set(uintptr_t value)
	Value uintptr
}

// Call calls f and returns its int result. A pointer must be converted to
// uintptr in the argument list itself, which keeps it alive and in place.
//
//go:uintptrescapes
func (f Func) Call(args ...uintptr) int32 { return Binding{}.Call(f, args) }

// Call calls f with b in force, and returns its int result or that of a failed
// Set. The caller keeps whatever args point to alive and on the heap.
func (b Binding) Call(f Func, args []uintptr) int32 {
	fr := Frame{Binding: b, Func: f}
	copy(fr.Args[:], args)
	return fr.Call()
}

// A Frame is a call that can be kept and repeated. It mirrors the C struct of that name.
type Frame struct {
	Binding Binding
	Func    Func
	Args    [MaxArgs]uintptr
}

// CString returns s with a terminating NUL.
func CString(s string) *byte { return &append([]byte(s), 0)[0] }

// GoString copies the NUL-terminated string at p, which may be nil.
func GoString(p *byte) string {
	if p == nil {
		return ""
	}
	n := 0
	for *(*byte)(unsafe.Add(unsafe.Pointer(p), n)) != 0 {
		n++
	}
	return string(unsafe.Slice(p, n))
}
