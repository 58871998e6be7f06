package cuda

import (
	"encoding/binary"
	"math"
	"reflect"
	"slices"
	"unsafe"

	"github.com/cacheon-go/cacheon/cuda/internal/dl"
)

// A Dim is the extent of a grid, block or cluster. A Y or Z of zero means 1.
type Dim struct{ X, Y, Z int }

// A LaunchConfig says how to run a kernel. Only Grid and Block are needed.
type LaunchConfig struct {
	Grid  Dim // in blocks
	Block Dim // in threads
	// SharedBytes is each block's dynamic shared memory. The launch opts in to
	// amounts above the default limit.
	SharedBytes int
	// Cluster, in blocks, must divide Grid. Zero means no clusters.
	Cluster Dim
	// ClusterScheduling is where a cluster's blocks should run: 1 spreads them and
	// 2 balances the load. Zero is the driver's default.
	ClusterScheduling uint32
	// Cooperative makes all blocks resident at once, so that they can synchronise.
	Cooperative bool
	// Programmatic lets the kernel start before the previous one on the stream
	// has finished (programmatic dependent launch).
	Programmatic bool
	// Priority replaces the stream's if it is not zero.
	Priority int32
	// ClusterPortability and SharedPortability say whether cluster and shared
	// memory sizes may exceed what every device supports: 1 forbids it, 2 allows it,
	// and zero leaves it to the kernel. Drivers that predate them accept only zero.
	ClusterPortability, SharedPortability uint32
}

// Linear returns the configuration that covers n elements with a thread each,
// in blocks of that many threads.
func Linear(n, threads int) LaunchConfig {
	config := LaunchConfig{Block: Dim{X: threads}}
	if n > 0 && threads > 0 {
		config.Grid.X = (n-1)/threads + 1
	}
	return config
}

// A launchFrame is the memory that the driver reads during a launch. It lives on
// the heap, in its stream, so that it can point into itself and be reused.
type launchFrame struct {
	call   dl.Frame
	config launchConfig
	attrs  [7]launchAttribute
	extra  [5]uintptr
	size   uintptr
	params []byte
}

// Launch queues a run of k. It allocates nothing.
//
// The number of arguments and the width of each must be those of the kernel's
// parameters. An argument is one of:
//   - a *[Buffer] or a [Ptr], for a pointer;
//   - a bool, integer or float, of any named type (an int has 8 bytes, so C's
//     int takes an int32; a half-precision value is its bits in a uint16);
//   - a *[TensorMap];
//   - a []byte, for a struct passed by value.
func (s *Stream) Launch(k *Kernel, config LaunchConfig, args ...any) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.beginLaunch(k); err != nil {
		return err
	}
	if len(args) != len(k.params) {
		return invalid("Launch", "%s takes %d arguments, not %d", k.name, len(k.params), len(args))
	}
	block := s.launch.params
	clear(block)
	for i, arg := range args {
		// The commonest arguments are written here; pack handles the other types, and reports every error.
		p := k.params[i]
		switch a := arg.(type) {
		case *Buffer:
			if a != nil && p.Size == 8 && s.borrow("buffer", a.life) == nil {
				binary.LittleEndian.PutUint64(block[p.Offset:], uint64(a.ptr))
				continue
			}
		case int32:
			if p.Size == 4 {
				binary.LittleEndian.PutUint32(block[p.Offset:], uint32(a))
				continue
			}
		case float32:
			if p.Size == 4 {
				binary.LittleEndian.PutUint32(block[p.Offset:], math.Float32bits(a))
				continue
			}
		}
		if err := s.pack(k, i, arg); err != nil {
			return err
		}
	}
	return s.start(k, &config)
}

// LaunchPacked is like [Stream.Launch], for arguments already laid out as
// [Kernel.Params] says. The block must end with the last parameter. Addresses in
// it are not checked.
func (s *Stream) LaunchPacked(k *Kernel, config LaunchConfig, block []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.beginLaunch(k); err != nil {
		return err
	}
	if len(block) != k.paramBytes {
		return invalid("Launch", "the parameters of %s take %d bytes, not %d", k.name, k.paramBytes, len(block))
	}
	copy(s.launch.params, block)
	return s.start(k, &config)
}

// beginLaunch readies the frame for k. The caller holds s.mu.
func (s *Stream) beginLaunch(k *Kernel) error {
	if k == nil {
		return invalid("Launch", "the kernel is nil")
	}
	if !s.life.open() {
		return closed("stream")
	}
	s.launch.params = slices.Grow(s.launch.params[:0], k.paramBytes)[:k.paramBytes]
	return s.borrow("module", k.life)
}

// borrow is [Stream.use] for a launch: l stays valid while the caller holds s.mu.
func (s *Stream) borrow(kind string, l *lifetime) error {
	if !l.open() {
		return closed(kind)
	}
	if l.ctx != s.life.ctx {
		return foreign("Launch", kind)
	}
	if c := s.capturing(); c != nil {
		c.add(l)
	}
	return nil
}

// pack writes argument i. It must not let arg escape, or callers would allocate.
func (s *Stream) pack(k *Kernel, i int, arg any) error {
	var word [8]byte
	var bits uint64
	value := word[:]
	switch a := arg.(type) {
	case *Buffer:
		if a == nil {
			return invalid("Launch", "argument %d of %s is a nil buffer; a null pointer is Ptr(0)", i, k.name)
		}
		if err := s.borrow("buffer", a.life); err != nil {
			return err
		}
		bits = uint64(a.ptr)
	case *TensorMap:
		if a == nil {
			return invalid("Launch", "argument %d of %s is a nil tensor map", i, k.name)
		}
		value = a[:]
	case []byte:
		value = a
	case int64:
		bits = uint64(a)
	default:
		v := reflect.ValueOf(arg)
		switch {
		case v.CanInt():
			bits = uint64(v.Int())
		case v.CanUint():
			bits = v.Uint()
		case v.Kind() == reflect.Float32:
			bits = uint64(math.Float32bits(float32(v.Float())))
		case v.Kind() == reflect.Float64:
			bits = math.Float64bits(v.Float())
		case v.Kind() == reflect.Bool:
			if v.Bool() {
				bits = 1
			}
		default:
			return invalid("Launch", "argument %d of %s has type %v, which a kernel cannot take", i, k.name, reflect.TypeOf(arg))
		}
		value = word[:reflect.TypeOf(arg).Size()]
	}
	binary.LittleEndian.PutUint64(word[:], bits)
	p := k.params[i]
	if len(value) != p.Size {
		return invalid("Launch", "argument %d of %s is a %v of %d bytes, but the parameter has %d", i, k.name, reflect.TypeOf(arg), len(value), p.Size)
	}
	copy(s.launch.params[p.Offset:], value)
	return nil
}

func (s *Stream) start(k *Kernel, config *LaunchConfig) error {
	f := &s.launch
	if err := f.configure("Launch", config, s.handle); err != nil {
		return err
	}
	if config.SharedBytes != 0 {
		if err := k.allowShared("Launch", config.SharedBytes); err != nil {
			return err
		}
	}
	var extra uintptr
	if len(f.params) > 0 {
		f.extra[1], f.size = uintptr(unsafe.Pointer(&f.params[0])), uintptr(len(f.params))
		extra = uintptr(unsafe.Pointer(&f.extra))
	}
	f.call.Args[1], f.call.Args[3] = k.handle, extra
	if f.call.Func == 0 {
		return s.life.ctx.device.driver.lacks(cuLaunchKernelEx)
	}
	if code := Code(f.call.Call()); code != 0 {
		return s.life.ctx.device.driver.describe(cuLaunchKernelEx, code)
	}
	return nil
}

// init writes what is the same in every launch from f.
func (f *launchFrame) init(c *Context) {
	f.call = dl.Frame{Binding: c.current, Func: c.device.driver.funcs[cuLaunchKernelEx]}
	f.call.Args[0] = uintptr(unsafe.Pointer(&f.config))
	f.extra = [5]uintptr{launchParamBufferPointer, 0, launchParamBufferSize, uintptr(unsafe.Pointer(&f.size)), launchParamEnd}
}

func (f *launchFrame) configure(op string, c *LaunchConfig, stream uintptr) error {
	grid := &f.config.grid
	if !c.Grid.store(grid) || !c.Block.store(&f.config.block) {
		return invalid(op, "grid %v and block %v must have extents from 1 to 2^32-1", c.Grid, c.Block)
	}
	f.config.sharedBytes, f.config.stream = uint32(c.SharedBytes), stream
	f.config.attrs, f.config.numAttrs = 0, 0
	if c.Cluster != (Dim{}) {
		var cluster [3]uint32
		if !c.Cluster.store(&cluster) || grid[0]%cluster[0] != 0 || grid[1]%cluster[1] != 0 || grid[2]%cluster[2] != 0 {
			return invalid(op, "cluster %v does not divide grid %v", c.Cluster, c.Grid)
		}
		f.add(attrClusterDimension, cluster[:]...)
	}
	if c.ClusterScheduling != 0 {
		f.add(attrClusterScheduling, uint32(c.ClusterScheduling))
	}
	if c.Cooperative {
		f.add(attrCooperative, 1)
	}
	if c.Programmatic {
		f.add(attrProgrammaticStream, 1)
	}
	if c.Priority != 0 {
		f.add(attrPriority, uint32(c.Priority))
	}
	if c.ClusterPortability != 0 {
		f.add(attrPortableClusterMode, uint32(c.ClusterPortability))
	}
	if c.SharedPortability != 0 {
		f.add(attrSharedMemoryMode, uint32(c.SharedPortability))
	}
	return nil
}

func (f *launchFrame) add(id uint32, value ...uint32) {
	a := &f.attrs[f.config.numAttrs]
	*a = launchAttribute{id: id}
	copy(a.value[:], value)
	f.config.attrs = uintptr(unsafe.Pointer(&f.attrs))
	f.config.numAttrs++
}

// store writes d's extents, and reports whether they are in range.
func (d Dim) store(e *[3]uint32) bool {
	e[0], e[1], e[2] = uint32(d.X), max(uint32(d.Y), 1), max(uint32(d.Z), 1)
	return d.X > 0 && (uint64(d.X)|uint64(d.Y)|uint64(d.Z))>>32 == 0
}
