package cuda

import (
	"errors"
	"fmt"
	"strings"
)

var (
	// ErrUnavailable means that there is no usable driver or GPU, or that the
	// program was built without cgo or for a system other than Linux.
	ErrUnavailable = errors.New("CUDA is unavailable")
	// ErrOldDriver means that the driver lacks a function that the call needs.
	ErrOldDriver = errors.New("the NVIDIA driver is too old")
	// ErrClosed means that something was used after its Close or its context's.
	ErrClosed = errors.New("use after close")
	// ErrContextLost matches the errors after which every CUDA call in the
	// process fails, such as [ErrIllegalAddress].
	ErrContextLost = errors.New("the context is lost: CUDA cannot be used again in this process")
)

// A Code is a driver status (CUresult). Any can be a target of [errors.Is];
// those that programs commonly handle have names.
type Code int32

// Driver statuses. ErrInvalidValue also matches arguments that this package
// refuses before they reach the driver.
const (
	ErrInvalidValue          Code = 1
	ErrOutOfMemory           Code = 2
	ErrInvalidImage          Code = 200
	ErrNoBinaryForGPU        Code = 209
	ErrECCUncorrectable      Code = 214
	ErrInvalidPTX            Code = 218
	ErrNVLinkUncorrectable   Code = 220
	ErrUnsupportedPTXVersion Code = 222
	ErrNotFound              Code = 500
	ErrIllegalAddress        Code = 700
	ErrCaptureUnsupported    Code = 900
	ErrCaptureInvalidated    Code = 901

	errNotReady Code = 600
)

func (c Code) Error() string { return fmt.Sprintf("CUDA error %d", int32(c)) }

// fatal reports whether cuda.h says that the process must be restarted after c.
// Uncorrectable ECC and NVLink errors end the context as well.
func (c Code) fatal() bool {
	switch c {
	case ErrECCUncorrectable, ErrNVLinkUncorrectable, 226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911:
		return true
	}
	return false
}

// An Error is a failed call. Kernels run asynchronously, so a fault is reported
// by whichever call follows it.
type Error struct {
	Op      string // the driver function, or the method that refused its arguments
	Code    Code
	Name    string // the driver's name for Code; empty if the driver was not called
	Message string
	Log     string // the JIT compiler's messages, when a load failed
}

func (e *Error) Error() string {
	var b strings.Builder
	fmt.Fprintf(&b, "cuda: %s: %s", e.Op, e.Message)
	if e.Name != "" {
		fmt.Fprintf(&b, " (%s)", e.Name)
	}
	if e.Code.fatal() {
		fmt.Fprintf(&b, "; %v", ErrContextLost)
	}
	if e.Log != "" {
		fmt.Fprintf(&b, "\n%s", e.Log)
	}
	return b.String()
}

// Unwrap returns the code and, if it is fatal, [ErrContextLost].
func (e *Error) Unwrap() []error {
	if e.Code.fatal() {
		return []error{e.Code, ErrContextLost}
	}
	return []error{e.Code}
}

func invalid(op, format string, args ...any) error {
	return &Error{Op: op, Code: ErrInvalidValue, Message: fmt.Sprintf(format, args...)}
}

func closed(kind string) error { return fmt.Errorf("cuda: %s: %w", kind, ErrClosed) }
