package direct

import (
	"fmt"
	"math"
	"math/bits"
)

// A program computes all that an export's launches need, and checks it. It runs
// on 64-bit registers that hold a bool, an integer or a float's bits; types are
// settled, constants folded and repeats merged when it is compiled.
type program struct {
	regs  []int64 // the constants, in place
	code  []instruction
	notes []note // one for each instruction
	views []view
	// fault, if set, is an error that every call would meet.
	fault error
}

type opcode uint8

const (
	// These read source a (view -a if negative), with the axis or class b.
	opScalar opcode = iota
	opAddress
	opDim
	opStride
	opNumel
	opRank
	opStorageOffset
	opElementSize

	// These read the registers a, b and c.
	opAdd
	opSub
	opMul
	opFloorDiv
	opCeilDiv
	opMod
	opEq
	opLess
	opNot
	opAnd
	opOr
	opSelect
	opNegFloat
	opAddFloat
	opSubFloat
	opMulFloat
	opEqFloat
	opLessFloat
	opToFloat32
	opToFloat16
	opCutlassMagic
	opCuteMagic
	opWithin
	opMultipleOf
)

type instruction struct {
	op           opcode
	dst, a, b, c int32
}

// A note says where an instruction comes from, for the error if it fails.
type note struct {
	at   *node
	what string
}

// A view is a source with axes of size 1 inserted.
type view struct {
	source    int
	unsqueeze []int
	at        *node
}

func (v *view) apply(dst, src *Arg) error {
	shape, stride := append(dst.Shape[:0], src.Shape...), append(dst.Stride[:0], src.Stride...)
	if len(shape) != len(stride) {
		return fmt.Errorf("%v: the tensor has %d extents but %d strides", v.at, len(shape), len(stride))
	}
	for _, axis := range v.unsqueeze {
		rank := len(shape)
		if axis < -rank-1 || axis > rank {
			return fmt.Errorf("%v: cannot unsqueeze axis %d of a tensor of rank %d", v.at, axis, rank)
		}
		if axis < 0 {
			axis += rank + 1
		}
		step := int64(1)
		if axis < rank {
			step = shape[axis] * stride[axis]
		}
		shape, stride = append(shape, 0), append(stride, 0)
		copy(shape[axis+1:], shape[axis:])
		copy(stride[axis+1:], stride[axis:])
		shape[axis], stride[axis] = 1, step
	}
	*dst = *src
	dst.Shape, dst.Stride = shape, stride
	return nil
}

// run fills regs. The views are scratch space, one for each of the program's.
func (p *program) run(regs []int64, args, views []Arg) error {
	if p.fault != nil {
		return p.fault
	}
	for i := range p.views {
		if err := p.views[i].apply(&views[i], &args[p.views[i].source]); err != nil {
			return err
		}
	}
	for i, in := range p.code {
		var ok bool
		if in.op >= opAdd {
			if regs[in.dst], ok = compute(in.op, regs[in.a], regs[in.b], regs[in.c]); !ok {
				n := p.notes[i]
				return fmt.Errorf("%v: %s", n.at, explain(in.op, n.what, regs[in.a], regs[in.b], regs[in.c]))
			}
			continue
		}
		var arg *Arg
		if in.a >= 0 {
			arg = &args[in.a]
		} else {
			arg = &views[-in.a-1]
		}
		if regs[in.dst], ok = read(in.op, arg, int(in.b)); !ok {
			return fmt.Errorf("%v: %s", p.notes[i].at, explainRead(in.op, arg, int(in.b)))
		}
	}
	return nil
}

func read(op opcode, arg *Arg, b int) (v int64, ok bool) {
	switch op {
	case opScalar:
		v := arg.Value
		return v.bits, v.class == class(b) && (v.class != floatClass || finite(asFloat(v.bits)))
	case opAddress:
		return int64(arg.Address), true
	case opDim:
		if b < len(arg.Shape) {
			return arg.Shape[b], true
		}
	case opStride:
		if b < len(arg.Stride) {
			return arg.Stride[b], true
		}
	case opNumel:
		v, ok = 1, true
		for _, extent := range arg.Shape {
			if extent == 0 {
				return 0, true
			} else if ok {
				v, ok = multiply(v, extent)
			}
		}
	case opRank:
		return int64(len(arg.Shape)), true
	case opStorageOffset:
		return arg.StorageOffset, true
	case opElementSize:
		return arg.ElementSize, true
	}
	return v, ok
}

func explainRead(op opcode, arg *Arg, b int) string {
	switch {
	case op == opNumel:
		return "the number of elements overflows 64 bits"
	case op != opScalar:
		return fmt.Sprintf("a tensor of shape %v and strides %v has no axis %d", arg.Shape, arg.Stride, b)
	case arg.Value.class == class(b):
		return fmt.Sprintf("the scalar is %v, which is not finite", arg.Value)
	}
	return fmt.Sprintf("the call gives %v for a scalar that is %v", arg.Value.class, class(b))
}

func compute(op opcode, a, b, c int64) (v int64, ok bool) {
	var f float64
	switch op {
	case opWithin:
		return a, b <= a && a <= c
	case opMultipleOf:
		return a, b > 0 && (b&(b-1) == 0 && a&(b-1) == 0 || b&(b-1) != 0 && a%b == 0)
	case opAdd:
		return a + b, (a+b > a) == (b > 0)
	case opSub:
		return a - b, (a-b < a) == (b > 0)
	case opMul:
		return multiply(a, b)
	case opFloorDiv, opCeilDiv, opMod:
		return divide(op, a, b)
	case opEq:
		return boolBits(a == b), true
	case opLess:
		return boolBits(a < b), true
	case opNot:
		return a ^ 1, true
	case opAnd:
		return a & b, true
	case opOr:
		return a | b, true
	case opSelect:
		if a != 0 {
			return b, true
		}
		return c, true
	case opEqFloat:
		return boolBits(asFloat(a) == asFloat(b)), true
	case opLessFloat:
		return boolBits(asFloat(a) < asFloat(b)), true
	case opToFloat32:
		// Go leaves the conversion of a float beyond the range undefined.
		const overflow = 0x1p128 - 0x1p103
		f = asFloat(a)
		return int64(math.Float32bits(float32(max(-math.MaxFloat32, min(f, math.MaxFloat32))))), math.Abs(f) < overflow
	case opToFloat16:
		return halfBits(asFloat(a))
	case opCutlassMagic, opCuteMagic:
		return magic(op, a)
	case opNegFloat:
		f = -asFloat(a)
	case opAddFloat:
		f = asFloat(a) + asFloat(b)
	case opSubFloat:
		f = asFloat(a) - asFloat(b)
	case opMulFloat:
		f = asFloat(a) * asFloat(b)
	}
	return floatBits(f), finite(f)
}

func explain(op opcode, what string, a, b, c int64) string {
	switch op {
	case opWithin:
		return fmt.Sprintf("%s is %d, outside %d to %d", what, a, b, c)
	case opMultipleOf:
		return fmt.Sprintf("%s is %d, not a multiple of %d", what, a, b)
	case opFloorDiv, opCeilDiv, opMod:
		return fmt.Sprintf("the divisor is %d, and must be positive", b)
	case opCutlassMagic, opCuteMagic:
		return fmt.Sprintf("the divisor is %d, outside 1 to %d", a, math.MaxInt32)
	case opAdd, opSub, opMul:
		return fmt.Sprintf("%s of %d and %d overflows 64 bits", what, a, b)
	case opToFloat16, opToFloat32:
		return fmt.Sprintf("%v overflows %s", asFloat(a), what)
	}
	return fmt.Sprintf("%s of %v and %v is not finite", what, asFloat(a), asFloat(b))
}

func multiply(a, b int64) (int64, bool) {
	hi, lo := bits.Mul64(uint64(a), uint64(b))
	signed := int64(hi) - a>>63&b - b>>63&a
	return int64(lo), signed == int64(lo)>>63
}

func divide(op opcode, a, b int64) (int64, bool) {
	if b <= 0 {
		return 0, false
	}
	q, r := a/b, a%b
	switch op {
	case opFloorDiv:
		return q - boolBits(r < 0), true
	case opCeilDiv:
		return q + boolBits(r > 0), true
	}
	return r + b*boolBits(r < 0), true
}

func ceilDiv(a, b int64) int64 {
	q, _ := divide(opCeilDiv, a, b)
	return q
}

// magic returns the last 8 bytes of a fast divisor: its multiplier, then its shifts.
func magic(op opcode, d int64) (int64, bool) {
	if d < 1 || d > math.MaxInt32 {
		return 0, false
	}
	log := int64(bits.Len64(uint64(d - 1)))
	switch {
	case op == opCuteMagic:
		return ((1<<log-d)<<32/d + 1) | min(log, 1)<<32 | max(log-1, 0)<<40, true
	case d == 1:
		return 0, true
	}
	return ceilDiv(1<<(31+log), d) | (log-1)<<32, true
}
