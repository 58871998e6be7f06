package cuda

import (
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"
)

// maxParamBytes is the most that a kernel's parameters can take.
const maxParamBytes = 32764

// A Kernel is a __global__ function of a [Module].
type Kernel struct {
	life       *lifetime // the module's
	handle     uintptr   // CUfunction
	name       string
	params     []Param
	paramBytes int

	mu            sync.Mutex   // orders changes to the next field
	sharedAllowed atomic.Int64 // dynamic shared memory that the kernel is known to be allowed
}

// A Param is the place of one parameter in a kernel's parameter block, in bytes.
type Param struct{ Offset, Size int }

// Name returns the kernel's name as the compiler spelt it.
func (k *Kernel) Name() string { return k.name }

// Params returns the layout of the kernel's parameters.
func (k *Kernel) Params() []Param { return slices.Clone(k.params) }

// A KernelAttribute is a CUfunction_attribute. Values that have no name here may be used too.
type KernelAttribute int32

// Kernel attributes. The last three can be set.
const (
	KernelStaticSharedBytes      KernelAttribute = 1
	KernelLocalBytes             KernelAttribute = 3 // per thread; spills count here
	KernelRegisters              KernelAttribute = 4 // per thread
	KernelMaxDynamicSharedBytes  KernelAttribute = 8 // a launch raises it as needed
	KernelSharedMemoryCarveout   KernelAttribute = 9 // percent
	KernelNonPortableClusterSize KernelAttribute = 14
)

// Attribute returns a property of the kernel.
func (k *Kernel) Attribute(a KernelAttribute) (int, error) {
	if !k.life.hold() {
		return 0, closed("module")
	}
	defer k.life.release()
	var v int32
	err := k.life.ctx.call(cuFuncGetAttribute, uintptr(unsafe.Pointer(&v)), uintptr(a), k.handle)
	return int(v), err
}

// SetAttribute changes a property of the kernel.
func (k *Kernel) SetAttribute(a KernelAttribute, value int) error {
	if !k.life.hold() {
		return closed("module")
	}
	defer k.life.release()
	if int(int32(value)) != value {
		return invalid("SetAttribute", "%d does not fit in 32 bits", value)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.set(a, value)
}

func (k *Kernel) set(a KernelAttribute, value int) error {
	err := k.life.ctx.call(cuFuncSetAttribute, k.handle, uintptr(a), uintptr(value))
	if err == nil && a == KernelMaxDynamicSharedBytes {
		k.sharedAllowed.Store(int64(value))
	}
	return err
}

// allowShared opts in to that much dynamic shared memory. The limit only rises,
// so that concurrent launches cannot lower it under one another.
func (k *Kernel) allowShared(op string, size int) error {
	if size < 0 || size > math.MaxInt32 {
		return invalid(op, "%d bytes of shared memory is out of range", size)
	}
	if int64(size) <= k.sharedAllowed.Load() {
		return nil
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if int64(size) <= k.sharedAllowed.Load() {
		return nil
	}
	err := k.set(KernelMaxDynamicSharedBytes, size)
	if errors.Is(err, ErrInvalidValue) {
		return invalid(op, "the device cannot give %s %d bytes of dynamic shared memory", k.name, size)
	}
	return err
}

// MaxActiveBlocks returns how many blocks of that many threads, each with that
// much dynamic shared memory, can be resident on one multiprocessor.
func (k *Kernel) MaxActiveBlocks(threads, sharedBytes int) (int, error) {
	return k.occupancy("MaxActiveBlocks", sharedBytes, func(c *Context, n *int32) error {
		return c.call(cuOccupancyMaxActiveBlocksPerMultiprocessor, uintptr(unsafe.Pointer(n)), k.handle, uintptr(threads), uintptr(sharedBytes))
	})
}

// BestBlockSize returns the number of threads per block that gives the highest
// occupancy when each block has that much dynamic shared memory.
func (k *Kernel) BestBlockSize(sharedBytes int) (int, error) {
	return k.occupancy("BestBlockSize", sharedBytes, func(c *Context, n *int32) error {
		var grid int32
		return c.call(cuOccupancyMaxPotentialBlockSize, uintptr(unsafe.Pointer(&grid)), uintptr(unsafe.Pointer(n)), k.handle, 0, uintptr(sharedBytes), 0)
	})
}

// MaxActiveClusters returns how many clusters of such a launch can be resident on the device.
func (k *Kernel) MaxActiveClusters(config LaunchConfig) (int, error) {
	return k.occupancy("MaxActiveClusters", config.SharedBytes, func(c *Context, n *int32) error {
		f := new(launchFrame)
		if err := f.configure("MaxActiveClusters", &config, 0); err != nil {
			return err
		}
		return c.call(cuOccupancyMaxActiveClusters, uintptr(unsafe.Pointer(n)), k.handle, uintptr(unsafe.Pointer(&f.config)))
	})
}

func (k *Kernel) occupancy(op string, sharedBytes int, query func(*Context, *int32) error) (int, error) {
	if !k.life.hold() {
		return 0, closed("module")
	}
	defer k.life.release()
	if err := k.allowShared(op, sharedBytes); err != nil {
		return 0, err
	}
	var n int32
	err := query(k.life.ctx, &n)
	return int(n), err
}
