package cuda

import (
	"sync"
	"unsafe"
)

// A TensorMap describes a tensor to the Tensor Memory Accelerator of sm_90 and
// later. A kernel takes one as a const __grid_constant__ CUtensorMap.
type TensorMap [128]byte

// A TensorMapConfig describes a tiled tensor map. Its lists run from the
// innermost axis outwards. The zero value of each mode means none.
type TensorMapConfig struct {
	Type    ElementType
	Address Ptr      // a multiple of 16
	Dims    []uint64 // in elements; 1 to 5 of them
	Strides []uint64 // in bytes, for each axis but the innermost
	Box     []uint32 // the tile that one copy moves, in elements
	// ElementStrides is the step along each axis of the box; nil means ones.
	ElementStrides []uint32
	Interleave     Interleave
	Swizzle        Swizzle
	L2Promotion    L2Promotion
	// FillNaN reads elements out of bounds as a NaN that FMA takes for zero, not as zero.
	FillNaN bool
}

// An ElementType is a CUtensorMapDataType.
type ElementType uint32

// Element types. Eight-bit floats are Uint8.
const (
	Uint8 ElementType = iota
	Uint16
	Uint32
	Int32
	Uint64
	Int64
	Float16
	Float32
	Float64
	BFloat16
	Float32FTZ
	TFloat32
	TFloat32FTZ
)

// An Interleave is a CUtensorMapInterleave.
type Interleave uint32

// Interleaved layouts.
const (
	Interleave16B Interleave = iota + 1
	Interleave32B
)

// A Swizzle is a CUtensorMapSwizzle.
type Swizzle uint32

// Shared-memory swizzles.
const (
	Swizzle32B Swizzle = iota + 1
	Swizzle64B
	Swizzle128B
	Swizzle128BAtom32B
)

// An L2Promotion is a CUtensorMapL2promotion.
type L2Promotion uint32

// Sizes of the requests that fill L2.
const (
	L2Promotion64B L2Promotion = iota + 1
	L2Promotion128B
	L2Promotion256B
)

const maxTensorRank = 5

// A tensorMapFrame is the heap memory that the driver reads and writes while encoding.
type tensorMapFrame struct {
	mu            sync.Mutex
	room          [unsafe.Sizeof(TensorMap{}) + tensorMapAlignment]byte
	dims, strides [maxTensorRank]uint64
	box, steps    [maxTensorRank]uint32
}

// EncodeTensorMap returns the tensor map that config describes. It allocates nothing.
func (c *Context) EncodeTensorMap(config TensorMapConfig) (TensorMap, error) {
	if !c.life.hold() {
		return TensorMap{}, closed("context")
	}
	defer c.life.release()
	rank := len(config.Dims)
	if rank < 1 || rank > maxTensorRank || len(config.Strides) != rank-1 || len(config.Box) != rank ||
		config.ElementStrides != nil && len(config.ElementStrides) != rank {
		return TensorMap{}, invalid("EncodeTensorMap", "want 1 to %d dims, as many box dims and element strides, and one stride fewer; got %d, %d, %d and %d",
			maxTensorRank, rank, len(config.Box), len(config.ElementStrides), len(config.Strides))
	}
	f := &c.tensorMap
	f.mu.Lock()
	defer f.mu.Unlock()
	f.steps = [maxTensorRank]uint32{1, 1, 1, 1, 1}
	copy(f.dims[:], config.Dims)
	copy(f.strides[:], config.Strides)
	copy(f.box[:], config.Box)
	copy(f.steps[:], config.ElementStrides)
	var fill uintptr
	if config.FillNaN {
		fill = 1
	}
	m := (*TensorMap)(f.room[-uintptr(unsafe.Pointer(&f.room))%tensorMapAlignment:])
	*m = TensorMap{}
	err := c.issue(cuTensorMapEncodeTiled, uintptr(unsafe.Pointer(m)), uintptr(config.Type), uintptr(rank), uintptr(config.Address),
		uintptr(unsafe.Pointer(&f.dims)), uintptr(unsafe.Pointer(&f.strides)), uintptr(unsafe.Pointer(&f.box)), uintptr(unsafe.Pointer(&f.steps)),
		uintptr(config.Interleave), uintptr(config.Swizzle), uintptr(config.L2Promotion), fill)
	return *m, err
}
