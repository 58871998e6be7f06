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
	// Type is a CUtensorMapDataType of cuda.h, such as 7 for float32 or 9 for bfloat16.
	Type    uint32
	Address Ptr      // a multiple of 16
	Dims    []uint64 // in elements; 1 to 5 of them
	Strides []uint64 // in bytes, for each axis but the innermost
	Box     []uint32 // the tile that one copy moves, in elements
	// ElementStrides is the step along each axis of the box; nil means ones.
	ElementStrides []uint32
	// These are a CUtensorMapInterleave, a CUtensorMapSwizzle and a CUtensorMapL2promotion.
	Interleave, Swizzle, L2Promotion uint32
	// FillNaN reads elements out of bounds as a NaN that FMA takes for zero, not as zero.
	FillNaN bool
}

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
