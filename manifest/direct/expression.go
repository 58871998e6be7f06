package direct

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

const expressionSchema = "cacheon.cuda-expression-dag.v1"

var operations = []string{
	"const", "binding_scalar", "tensor_dim", "tensor_stride", "tensor_numel", "tensor_storage_offset", "tensor_element_size",
	"neg", "add", "sub", "mul", "floor_div", "ceil_div", "mod", "min", "max", "eq", "ne", "lt", "le", "gt", "ge", "not", "and", "or", "select",
}

// expression compiles an expression. It includes unused nodes, since the validator evaluates those too.
func (c *compiler) expression(n *node) reg {
	if !n.table("schema", "nodes", "result") {
		return reg{}
	}
	n.get("schema").oneOf(expressionSchema)
	nodes := n.get("nodes").list(1, 128)
	if len(nodes) == 0 {
		return reg{}
	}
	values := make([]reg, 0, len(nodes))
	for _, item := range nodes {
		values = append(values, c.node(item, values))
	}
	return values[n.get("result").int(0, len(nodes)-1)]
}

func (c *compiler) node(n *node, earlier []reg) reg {
	op := n.variant("op", operations...)
	if op == "" {
		return reg{}
	}
	if op == "const" || op == "binding_scalar" || strings.HasPrefix(op, "tensor_") {
		n.get("operands").list(0, 0)
		return c.leaf(op, n)
	}
	n.table("op", "operands")
	least, most := 2, 2
	switch op {
	case "neg", "not":
		least, most = 1, 1
	case "min", "max":
		least, most = 1, 8
	case "select":
		least, most = 3, 3
	}
	var operands []reg
	sound := true
	for _, item := range n.get("operands").list(least, most) {
		if i, ok := item.value.(int64); ok && 0 <= i && i < int64(len(earlier)) {
			operands, sound = append(operands, earlier[i]), sound && earlier[i].class != noClass
		} else {
			item.want("the index of an earlier node")
			sound = false
		}
	}
	if !sound || len(operands) == 0 {
		return reg{}
	}
	if !wellTyped(op, operands) {
		classes := make([]string, len(operands))
		for i, r := range operands {
			classes[i] = r.class.String()
		}
		return c.never(n, "%s cannot take %s", op, strings.Join(classes, " and "))
	}
	return c.operation(op, note{n, op}, operands)
}

func (c *compiler) leaf(op string, n *node) reg {
	switch op {
	case "const":
		n.table("op", "value", "operands?")
		return c.constant(n.get("value").constant())
	case "tensor_dim", "tensor_stride":
		n.table("op", "binding", "axis", "operands?")
	default:
		n.table("op", "binding", "operands?")
	}
	if op == "binding_scalar" {
		if b := c.binding(n.get("binding"), "scalar"); b != nil {
			return b.value
		}
		return reg{}
	}
	b := c.binding(n.get("binding"), "tensor")
	if b == nil {
		return reg{}
	}
	switch op {
	case "tensor_dim":
		return c.measure(opDim, b, n.get("axis").int(0, maxRank-1), n)
	case "tensor_stride":
		return c.measure(opStride, b, n.get("axis").int(0, maxRank-1), n)
	case "tensor_numel":
		return c.measure(opNumel, b, 0, n)
	case "tensor_storage_offset":
		return c.measure(opStorageOffset, b, 0, n)
	}
	return c.measure(opElementSize, b, 0, n)
}

func (n *node) constant() Value {
	switch v := n.value.(type) {
	case bool, int64:
		return scalarValue(v)
	case float64:
		if finite(v) {
			n.errorf(codeValue, "a float constant is written {f64_hex = %q}", hexFloat(v))
			return Value{}
		}
	case map[string]any:
		n.table("f64_hex")
		spelled := n.get("f64_hex")
		text, _ := spelled.value.(string)
		if f, err := strconv.ParseFloat(text, 64); err != nil || !finite(f) {
			spelled.want(`a finite float spelled like "0x1.8000000000000p+0"`)
		} else if text != hexFloat(f) {
			spelled.want("this value's one spelling, %q", hexFloat(f))
		} else {
			return Float(f)
		}
		return Value{}
	}
	n.want("a bool, a 64-bit integer or {f64_hex = ...}")
	return Value{}
}

// hexFloat spells a finite float as Python's float.hex does.
func hexFloat(f float64) string {
	sign := ""
	if math.Signbit(f) {
		sign = "-"
	}
	b := math.Float64bits(f)
	exponent, fraction := int(b>>52&0x7ff), b&(1<<52-1)
	switch {
	case f == 0:
		return sign + "0x0.0p+0"
	case exponent == 0:
		return fmt.Sprintf("%s0x0.%013xp-1022", sign, fraction)
	}
	return fmt.Sprintf("%s0x1.%013xp%+d", sign, fraction, exponent-1023)
}

func wellTyped(op string, operands []reg) bool {
	if op == "select" {
		return operands[0].class == boolClass && operands[1].class == operands[2].class
	}
	t := operands[0].class
	for _, r := range operands {
		if r.class != t {
			return false
		}
	}
	switch op {
	case "not", "and", "or":
		return t == boolClass
	case "floor_div", "ceil_div", "mod":
		return t == intClass
	case "neg", "add", "sub", "mul", "min", "max":
		return t != boolClass
	}
	return true
}

// operation compiles a well-typed node that has operands.
func (c *compiler) operation(op string, n note, operands []reg) reg {
	x, y := operands[0], operands[len(operands)-1]
	typed := func(integer, float opcode) opcode {
		if x.class == floatClass {
			return float
		}
		return integer
	}
	less := func(a, b reg) reg { return c.apply(typed(opLess, opLessFloat), boolClass, n, a, b) }
	equal := func() reg { return c.apply(typed(opEq, opEqFloat), boolClass, n, x, y) }
	not := func(a reg) reg { return c.apply(opNot, boolClass, n, a) }
	switch op {
	case "neg":
		if x.class == floatClass {
			return c.apply(opNegFloat, floatClass, n, x)
		}
		return c.apply(opSub, intClass, note{n.at, "the difference"}, c.int(0), x)
	case "add":
		return c.apply(typed(opAdd, opAddFloat), x.class, n, x, y)
	case "sub":
		return c.apply(typed(opSub, opSubFloat), x.class, n, x, y)
	case "mul":
		return c.apply(typed(opMul, opMulFloat), x.class, n, x, y)
	case "floor_div":
		return c.apply(opFloorDiv, intClass, n, x, y)
	case "ceil_div":
		return c.apply(opCeilDiv, intClass, n, x, y)
	case "mod":
		return c.apply(opMod, intClass, n, x, y)
	case "eq":
		return equal()
	case "ne":
		return not(equal())
	case "lt":
		return less(x, y)
	case "le":
		return not(less(y, x))
	case "gt":
		return less(y, x)
	case "ge":
		return not(less(x, y))
	case "not":
		return not(x)
	case "and":
		return c.apply(opAnd, boolClass, n, x, y)
	case "or":
		return c.apply(opOr, boolClass, n, x, y)
	case "select":
		return c.apply(opSelect, y.class, n, operands...)
	}
	// min and max. The first wins a tie, which matters for the two zeros of a float.
	best := x
	for _, r := range operands[1:] {
		if op == "min" {
			best = c.apply(opSelect, x.class, n, less(r, best), r, best)
		} else {
			best = c.apply(opSelect, x.class, n, less(best, r), r, best)
		}
	}
	return best
}
