package direct

import (
	"encoding/hex"
	"math"
	"slices"
	"strings"
)

const maxStructBytes = 4096

// A parameter is zeros overlaid with pieces, or a tensor map.
type parameter struct {
	size   int
	pieces []piece
	tma    *tensorMap
}

// A piece is literal bytes or, if those are nil, the low bytes of a register.
type piece struct {
	offset, size int
	literal      []byte
	value        reg
}

func (c *compiler) parameter(n *node) parameter {
	kind := n.variant("kind", "pointer", "scalar", "packed_struct", "cutlass_fast_divmod_i32_v1", "cute_fast_divmod_i32_v1", "tma_descriptor", "group_handle")
	var p parameter
	switch kind {
	case "":
		return p
	case "packed_struct":
		n.table("kind", "size", "fields")
		return c.packedStruct(n)
	case "pointer":
		n.table("kind", "size", "binding", "fields?")
		p.size, p.pieces = 8, []piece{{size: 8, value: c.address(n.get("binding"), "tensor", "pointer")}}
	case "scalar":
		n.table("kind", "size", "scalar_type", "expression", "fields?")
		p.pieces = []piece{c.scalar(n)}
		if p.size = p.pieces[0].size; p.size == 0 {
			return p
		}
	case "tma_descriptor":
		n.table("kind", "size", "tma", "fields?")
		p.size, p.tma = tensorMapBytes, c.tensorMap(n.get("tma"))
	case "group_handle":
		n.table("kind", "size", "binding", "group_projection", "fields?")
		c.binding(n.get("binding"), "group")
		n.get("group_projection").oneOf(projections("pointer", GroupSource)...)
		p.size, c.export.NeedsGroup = 8, true
	default:
		n.table("kind", "size", "expression", "fields?")
		op := opCutlassMagic
		if kind == "cute_fast_divmod_i32_v1" {
			op = opCuteMagic
		}
		d := c.within(c.expression(n.get("expression")), math.MinInt64, math.MaxInt64, "the divisor", n)
		p.size, p.pieces = 12, []piece{{size: 4, value: d}, {offset: 4, size: 8, value: c.apply(op, intClass, note{at: n}, d)}}
	}
	n.get("size").int(p.size, p.size)
	n.get("fields").list(0, 0)
	return p
}

// scalar compiles the scalar_type and expression of a parameter or a field.
func (c *compiler) scalar(n *node) piece {
	t := typeNamed(n.get("scalar_type").oneOf(packedTypes...))
	value := c.fits(c.expression(n.get("expression")), t, n)
	switch t.name {
	case "f16":
		value = c.apply(opToFloat16, intClass, note{n, t.name}, value)
	case "f32":
		value = c.apply(opToFloat32, intClass, note{n, t.name}, value)
	}
	return piece{size: t.size, value: value}
}

func (c *compiler) packedStruct(n *node) parameter {
	before := n.report.errors
	p := parameter{size: n.get("size").int(1, maxStructBytes)}
	fields := n.get("fields").list(1, 64)
	for _, item := range fields {
		p.pieces = append(p.pieces, c.field(item))
	}
	if n.report.errors > before || !n.has("size") {
		return p
	}
	for i, f := range p.pieces {
		end := f.offset + f.size
		if end > p.size {
			fields[i].errorf(codeLaunch, "the field ends at byte %d, past the size %d", end, p.size)
		} else if j := slices.IndexFunc(p.pieces[:i], func(g piece) bool { return g.offset < end && f.offset < g.offset+g.size }); j >= 0 {
			fields[i].errorf(codeLaunch, "bytes %d to %d overlap field %d", f.offset, end-1, j)
		}
	}
	return p
}

func (c *compiler) field(n *node) piece {
	var f piece
	switch {
	case n.has("data_hex"):
		n.table("offset", "data_hex")
		f = literal(n.get("data_hex"))
	case n.has("tensor_binding"):
		n.table("offset", "tensor_binding")
		f = piece{size: 8, value: c.address(n.get("tensor_binding"), "tensor")}
	case n.table("offset", "scalar_type", "expression"):
		f = c.scalar(n)
	}
	f.offset = n.get("offset").int(0, maxStructBytes-1)
	return f
}

// literal reads data_hex as the validator does: white space between bytes adds
// no byte, yet counts towards the field's size.
func literal(n *node) piece {
	text, _ := n.value.(string)
	f := piece{size: len(text) / 2, literal: []byte{}}
	ok := text != "" && len(text)%2 == 0 && f.size <= maxStructBytes && !strings.ContainsAny(text, upper)
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(" \t\n\v\f\r", r) }) {
		var err error
		if f.literal, err = hex.AppendDecode(f.literal, []byte(word)); err != nil {
			ok = false
			break
		}
	}
	if !ok {
		n.want("1 to %d bytes as pairs of lowercase hexadecimal digits", maxStructBytes)
	} else if len(f.literal) != f.size {
		n.warnf(codeHexSpaces, "spaces make this field %d bytes wide, though it holds %d; remove them", f.size, len(f.literal))
	}
	return f
}
