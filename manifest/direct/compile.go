package direct

import (
	"fmt"
	"math"
)

// A reg is a register together with what is known of its value at compile time. The
// zero reg stands for a value whose fault has been reported. Anything computed from it
// is the zero reg too, so one fault gives one problem.
type reg struct {
	index    int32
	class    class
	constant bool
	view     int // for a tensor binding's address, its position in views plus 1
}

// A compiler builds an export's program.
type compiler struct {
	*program
	export    *Export
	constants map[int64]int32
	emitted   map[instruction]int32
}

func newCompiler(e *Export) *compiler {
	e.program.regs = []int64{0}
	return &compiler{program: &e.program, export: e, constants: map[int64]int32{0: 0}, emitted: map[instruction]int32{}}
}

// never records a fault that does not stop the validator from loading the plan, but
// makes every call fail.
func (c *compiler) never(at *node, format string, args ...any) reg {
	message := fmt.Sprintf(format, args...)
	at.warnf(codeNeverRuns, "%s, so this step fails on every call", message)
	if c.fault == nil {
		c.fault = fmt.Errorf("%v: %s", at, message)
	}
	return reg{}
}

func (c *compiler) constant(v Value) reg {
	i, ok := c.constants[v.bits]
	if !ok {
		i = int32(len(c.regs))
		c.regs, c.constants[v.bits] = append(c.regs, v.bits), i
	}
	return reg{index: i, class: v.class, constant: true}
}

func (c *compiler) int(i int64) reg { return c.constant(Int(i)) }

func (c *compiler) emit(in instruction, result class, n note) reg {
	i, ok := c.emitted[in]
	if !ok {
		i = int32(len(c.regs))
		c.emitted[in], in.dst = i, i
		c.regs, c.code, c.notes = append(c.regs, 0), append(c.code, in), append(c.notes, n)
	}
	return reg{index: i, class: result}
}

func (c *compiler) load(op opcode, source, b int, result class, at *node) reg {
	return c.emit(instruction{op: op, a: int32(source), b: int32(b)}, result, note{at: at})
}

// apply emits op on up to three operands. If they are all constants, it computes the
// result at once.
func (c *compiler) apply(op opcode, result class, n note, operands ...reg) reg {
	var index [3]int32
	constant := true
	for i, r := range operands {
		if r.class == noClass {
			return reg{}
		}
		index[i], constant = r.index, constant && r.constant
	}
	x, y, z := c.regs[index[0]], c.regs[index[1]], c.regs[index[2]]
	divides := op == opFloorDiv || op == opCeilDiv || op == opMod
	if !constant && !(divides && operands[1].constant && y <= 0) {
		return c.emit(instruction{op: op, a: index[0], b: index[1], c: index[2]}, result, n)
	}
	v, ok := compute(op, x, y, z)
	if !ok {
		return c.never(n.at, "%s", explain(op, n.what, x, y, z))
	}
	return c.constant(Value{result, v})
}

// within checks that r is an integer in a range, and returns it.
func (c *compiler) within(r reg, least, most int64, what string, at *node) reg {
	if r.class != intClass && r.class != noClass {
		return c.never(at, "%s is %v, not an integer", what, r.class)
	}
	if least == math.MinInt64 && most == math.MaxInt64 {
		return r
	}
	if c.apply(opWithin, intClass, note{at, what}, r, c.int(least), c.int(most)).class == noClass {
		return reg{}
	}
	return r
}

func (c *compiler) multipleOf(r, of reg, what string, at *node) {
	if !of.constant || c.regs[of.index] != 1 {
		c.apply(opMultipleOf, intClass, note{at, what}, r, of)
	}
}

// fits checks that r is of the type's class and, if an integer, in its range.
func (c *compiler) fits(r reg, t scalarType, at *node) reg {
	switch {
	case r.class == noClass || t.class == noClass:
		return reg{}
	case r.class != t.class:
		return c.never(at, "the value is %v, which is never converted to %s", r.class, t.name)
	case t.class == intClass:
		return c.within(r, t.min, t.max, "the "+t.name+" value", at)
	}
	return r
}
