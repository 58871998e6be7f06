package direct

import (
	"math"
	"slices"
)

const tensorMapBytes = 128

// A TensorMap holds checked arguments for cuTensorMapEncodeTiled, whose 128
// bytes belong at Offset in the launch's parameters. The enums are the driver's.
type TensorMap struct {
	Offset      int    `json:"offset"`
	Address     uint64 `json:"address"`
	ElementType int    `json:"element_type"`
	Interleave  int    `json:"interleave"`
	Swizzle     int    `json:"swizzle"`
	L2Promotion int    `json:"l2_promotion"`
	OOBFill     int    `json:"oob_fill"`
	// The lists run from the innermost axis out. GlobalStrides is in bytes, and
	// leaves out the innermost axis.
	GlobalDims     []uint64 `json:"global_dims"`
	GlobalStrides  []uint64 `json:"global_strides"`
	BoxDims        []uint32 `json:"box_dims"`
	ElementStrides []uint32 `json:"element_strides"`
}

// A tensorMap is the compiled form: the enums in place, the rest in registers.
type tensorMap struct {
	enums                              TensorMap
	address                            reg
	dims, strides, box, elementStrides []reg
}

// The element types, with the driver's number and the size of each. Both
// 8-bit floats go to the driver as bytes.
var (
	mapElements     = []string{"u8", "u16", "u32", "i32", "i64", "f16", "f32", "f64", "bf16", "tf32", "tf32_32b", "f8e4m3", "f8e5m2"}
	mapElementEnums = []int{0, 1, 2, 3, 5, 6, 7, 8, 9, 11, 12, 0, 0}
	mapElementSizes = []int64{1, 2, 4, 4, 8, 2, 4, 8, 2, 4, 4, 1, 1}
)

const (
	firstFloatElement = 6
	interleave32      = 2
	swizzle32         = 1
)

func (c *compiler) tensorMap(n *node) *tensorMap {
	if !n.table("binding", "element_type", "interleave", "swizzle", "l2_promotion", "oob_fill", "global_dims", "global_strides", "box_dims", "element_strides") {
		return nil
	}
	before := n.report.errors
	element := n.get("element_type").enum(mapElements...)
	m := &tensorMap{address: c.address(n.get("binding"), "tensor"), enums: TensorMap{
		ElementType: mapElementEnums[element],
		Interleave:  n.get("interleave").enum("none", "interleave_16b", "interleave_32b"),
		Swizzle:     n.get("swizzle").enum("none", "swizzle_32b", "swizzle_64b", "swizzle_128b", "swizzle_128b_atom_32b"),
		L2Promotion: n.get("l2_promotion").enum("none", "l2_64b", "l2_128b", "l2_256b"),
		OOBFill:     n.get("oob_fill").enum("none", "zero", "nan_request_zero_fma") / 2, // the driver's "none" fills with zeros
	}}
	list := func(key string, least, most int, limit int64) (values []reg) {
		for _, item := range n.get(key).list(least, most) {
			values = append(values, c.within(c.expression(item), 1, limit, "the value", item))
		}
		return values
	}
	m.dims = list("global_dims", 1, 5, 1<<32)
	rank := len(m.dims)
	if rank == 0 {
		return m
	}
	m.strides = list("global_strides", rank-1, rank-1, 1<<40-1)
	m.box = list("box_dims", rank, rank, 256)
	m.elementStrides = list("element_strides", rank, rank, 8)
	if n.report.errors == before && len(m.box) > 0 {
		c.checkTensorMap(m, c.int(mapElementSizes[element]), n)
	}
	return m
}

// checkTensorMap emits the rules under which the driver encodes a map.
func (c *compiler) checkTensorMap(m *tensorMap, elementSize reg, n *node) {
	product := func(a, b reg) reg { return c.apply(opMul, intClass, note{n, "the product"}, a, b) }
	align := c.int(16)
	if m.enums.Interleave == interleave32 {
		align = c.int(32)
	}
	c.multipleOf(m.address, align, "the address", n)
	inner := elementSize
	for i, stride := range m.strides {
		c.multipleOf(stride, align, "a stride in bytes", n)
		gap := c.apply(opSub, intClass, note{n, "the difference"}, stride, product(inner, m.dims[i]))
		c.within(gap, 0, math.MaxInt64, "a stride less the bytes that the axis inside it spans", n)
		inner = stride
	}

	switch {
	case m.enums.Interleave == 0:
		row := product(m.box[0], elementSize)
		c.multipleOf(row, c.int(16), "the box's innermost size in bytes", n)
		if m.enums.Swizzle > 0 {
			c.within(row, 16, min(int64(16)<<m.enums.Swizzle, 128), "the swizzled box's innermost size in bytes", n)
		}
	case len(m.dims) < 3:
		c.never(n, "an interleaved map needs at least 3 axes")
	case m.enums.Interleave == interleave32 && m.enums.Swizzle != swizzle32:
		c.never(n, "interleave_32b needs swizzle_32b")
	}
	if m.enums.OOBFill != 0 && m.enums.ElementType < firstFloatElement {
		c.never(n, "NaN fill needs a float type of 16 bits or more")
	}
}

// blank returns a TensorMap with room for m's values.
func (m *tensorMap) blank(offset int) TensorMap {
	t := m.enums
	t.Offset = offset
	t.GlobalDims, t.GlobalStrides = make([]uint64, len(m.dims)), make([]uint64, len(m.strides))
	t.BoxDims = make([]uint32, len(m.box))
	t.ElementStrides = slices.Clone(t.BoxDims)
	return t
}

func (m *tensorMap) fill(t *TensorMap, regs []int64) {
	t.Address = uint64(regs[m.address.index])
	gather(t.GlobalDims, m.dims, regs)
	gather(t.GlobalStrides, m.strides, regs)
	gather(t.BoxDims, m.box, regs)
	gather(t.ElementStrides, m.elementStrides, regs)
}

func gather[T uint32 | uint64](dst []T, from []reg, regs []int64) {
	for i, r := range from {
		dst[i] = T(regs[r.index])
	}
}
