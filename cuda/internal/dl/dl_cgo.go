//go:build cgo && linux && (amd64 || arm64)

package dl

/*
#cgo LDFLAGS: -ldl
#cgo noescape dl_invoke
#cgo nocallback dl_invoke

#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>

typedef uintptr_t W;
typedef struct { W get, set, value, fn, a[12]; } frame;

static int dl_invoke(frame *f) {
	int (*set)(W) = (int (*)(W))f->set;
	W previous = 0, *a = f->a;
	int rc;
	if (f->value) {
		((int (*)(W *))f->get)(&previous);
		if (previous != f->value && (rc = set(f->value)) != 0) return rc;
	}
	rc = ((int (*)(W, W, W, W, W, W, W, W, W, W, W, W))f->fn)(
		a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11]);
	// Another library may rely on what it had set on this thread.
	if (previous && previous != f->value) set(previous);
	return rc;
}

// dlerror is thread-local, so it is read in the same call.
static void *dl_open(const char *path, char *why, size_t size) {
	void *h = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	if (!h) snprintf(why, size, "%s", dlerror());
	return h;
}
*/
import "C"

import (
	"errors"
	"unsafe"
)

// Open loads the library at path, or by the system's search if path has no slash.
func Open(path string) (Library, error) {
	var why [1024]C.char
	h := C.dl_open(cString(path), &why[0], C.size_t(len(why)))
	if h == nil {
		return Library{}, errors.New(C.GoString(&why[0]))
	}
	return Library{h}, nil
}

// Lookup returns the function of that name, or zero.
func (l Library) Lookup(name string) Func { return Func(C.dlsym(l.handle, cString(name))) }

// Call is [Binding.Call] for a frame.
func (f *Frame) Call() int32 { return int32(C.dl_invoke((*C.frame)(unsafe.Pointer(f)))) }

func cString(s string) *C.char { return (*C.char)(unsafe.Pointer(CString(s))) }
