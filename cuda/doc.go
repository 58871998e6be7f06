// Package cuda drives NVIDIA GPUs through the CUDA driver API.
//
//	gpu, err := cuda.Open(0)
//	defer gpu.Close()
//	mod, err := gpu.LoadModule(ptx) // or a CUBIN or fatbin; see package nvrtc
//	saxpy, err := mod.Kernel("saxpy")
//	x, err := gpu.Alloc(4 * n)
//	s, err := gpu.NewStream(0)
//	err = s.Upload(x, cuda.Bytes(values))
//	err = s.Launch(saxpy, cuda.Linear(n, 256), float32(2), x, y, int32(n))
//	err = s.Download(cuda.Bytes(result), y)
//
// The driver is opened at run time, so building needs no toolkit, header or
// build tag. Without cgo, off Linux, or with no driver or GPU, [Open] and [Load]
// return an error that matches [ErrUnavailable].
//
// # Goroutines
//
// Any goroutine may call anything. Each call makes its context current for its
// own duration, so there is no need for [runtime.LockOSThread].
//
// # Lifetimes
//
// Whatever a [Context] makes has a Close method, and closing the context closes
// it all. Nothing is freed by the garbage collector. Close waits for calls in
// progress; any later use, a second Close included, returns [ErrClosed]. That
// extends to a closed buffer passed to a launch or used by a captured [Graph].
//
// # Errors
//
// A failure in the driver is an [*Error] and matches its [Code] under
// [errors.Is]. A kernel that faults ends CUDA for the whole process, and such
// errors also match [ErrContextLost]. A running kernel cannot be cancelled
// either, so run kernels that you do not trust in a child process.
//
// The package is not a binding of the runtime API, cuBLAS or NCCL.
package cuda
