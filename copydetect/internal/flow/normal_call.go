package flow

import (
	"math/bits"
	"strings"
	"sync"
)

// normalNames maps the spellings of a library's operation to one. "same" marks an operation
// that changes only a value's type or axes.
var normalNames = sync.OnceValue(func() map[string]string {
	names := map[string]string{}
	for name, spellings := range map[string]string{
		"same": `expand_dims unsqueeze squeeze broadcast_to trans __float2half __float2half_rn __half2float __float2bfloat16
			__float2bfloat16_rn __bfloat162float __half22float2 __float22half2_rn __bfloat1622float2 __float22bfloat162_rn
			__low2float __high2float`,
		"+": "add __fadd_rn __hadd __hadd2", "-": "sub __hsub __hsub2", "*": "mul __fmul_rn __hmul __hmul2",
		"/": "div fdiv div_rn __fdividef __hdiv", "//": "cdiv", "%": "remainder", "&&": "logical_and", "||": "logical_or",
		"fma": "fmaf __fmaf_rn __hfma __hfma2", "reciprocal": "__frcp_rn", "sqrt": "sqrt sqrtf sqrt_rn",
		"rsqrt": "rsqrtf __frsqrt_rn", "exp": "expf __expf hexp h2exp exp2 exp2f", "log": "logf __logf log2 log2f __log2f",
		"tanh": "tanhf __tanhf", "sin": "sinf __sinf", "cos": "cosf __cosf",
		"abs": "fabs fabsf __habs __habs2", "pow": "powf __powf", "floor": "floorf", "ceil": "ceilf", "round": "roundf rintf",
		"max":   "maximum amax fmax fmaxf __hmax __hmax2 clamp_min relu min minimum amin fmin fminf __hmin clamp_max",
		"clamp": "clip",
		"vector": `make_float2 make_float4 make_int2 make_int4 make_uint2 make_uint4 make_half2 __floats2half2_rn
			__floats2bfloat162_rn __halves2half2 __halves2bfloat162`,
		"range": "static_range", "matmul": "mm bmm", "zeros": "zeros_like new_zeros",
	} {
		for spelling := range strings.FieldsSeq(spellings) {
			names[spelling] = name
		}
	}
	return names
})

// argument returns the argument at a place in a call, or no value if that was a constant.
func (x *node) argument(operands []value, place int) value {
	at := bits.OnesCount8(x.kept & (1<<place - 1))
	if x.kept>>place&1 == 0 || at >= len(operands) {
		return 0
	}
	return operands[at]
}

// given is [normaliser.of] for an argument, which is a constant if it is no value.
func (n *normaliser) given(v value) polynomial {
	if v == 0 {
		return polynomial{offset: someNumber}
	}
	return n.of(v)
}

// call returns the result of a call to a library.
func (n *normaliser) call(x *node, operands []value) polynomial {
	name, arg := x.name, func(place int) value { return x.argument(operands, place) }
	if normal, ok := normalNames()[name]; ok {
		name = normal
	}
	first := arg(0)
	if strings.HasPrefix(name, "__shfl") {
		// An unrolled reduction is read as its first turn, as its loop would be.
		for _, t := range n.of(arg(1)).terms {
			if t.factors == 1 && t.hash[0] == label(name) {
				return n.atom(t.digest)
			}
		}
	}
	switch name {
	case "same":
		return n.another(n.given(first))
	case "+", "-", "*", "/", "//", "%", "&&", "||":
		n.values[0].offset = someNumber // stands for a constant argument
		defer func() { n.values[0] = normalValue{} }()
		return n.binary(name, first, arg(1))
	case "vector":
		if n.alike(operands) {
			return n.of(operands[0])
		}
		return n.apply(name, 0, operands)
	case "fma":
		return n.sum(n.product(n.given(first), n.given(arg(1))), n.given(arg(2)), false)
	case "square":
		return n.product(n.given(first), n.given(first))
	case "neg":
		return n.plus(polynomial{}, n.given(first), true)
	case "reciprocal":
		return n.reciprocal(first)
	case "exp":
		return n.exponential(n.given(first))
	case "sigmoid", "silu":
		share := n.op("reciprocal", 1, n.seal(n.at, n.exponential(n.plus(polynomial{}, n.given(first), true))))
		if name == "silu" {
			return n.product(n.given(first), share)
		}
		return share
	case "clamp":
		return n.extreme(n.extreme(n.given(first), n.given(arg(1))), n.given(arg(2)))
	case "zeros", "full":
		return polynomial{offset: someNumber}
	case "range":
		for _, v := range operands {
			n.use(v)
		}
		if x.hint == hasStart {
			return n.of(first)
		} else if x.hint == countsFromOne {
			return polynomial{offset: unity}
		}
		return polynomial{}
	case "arange":
		return n.atom(leafDigest(name))
	case "make_block_ptr":
		return n.blockPointer(first, arg(2), arg(3), arg(1))
	case "advance":
		return n.given(first)
	case "load", "store":
		for _, v := range operands {
			n.use(v) // a mask has steps of its own
		}
		if name == "load" {
			return n.op(name, 1, n.use(first))
		}
		return n.op(name, 2, n.use(first), n.use(arg(1)))
	case "where":
		if arg(1) != 0 || arg(2) != 0 {
			return n.choice(first, n.given(arg(1)), n.given(arg(2)))
		}
	case "dot":
		return n.sum(n.op(name, 2, n.use(first), n.use(arg(1))), n.of(arg(2)), false)
	case "max", "call":
		if name == "max" && len(operands) == 2 {
			return n.extreme(n.of(operands[0]), n.of(operands[1]))
		}
		return n.apply(name, 0, operands)
	}
	return n.apply(name, 1, operands)
}

// blockPointer returns the addresses in a Triton block pointer, and records the steps of its mask.
func (n *normaliser) blockPointer(base, strides, offsets, shape value) polynomial {
	items := func(v value) []value {
		if x := &n.g.nodes[v]; x.form == groupForm {
			return n.g.operands[x.from:x.to]
		}
		return nil
	}
	address, steps, starts, sizes := n.of(base), items(strides), items(offsets), items(shape)
	inside := polynomial{offset: unity}
	for axis := range max(len(steps), len(starts), len(sizes), 1) {
		along := n.atom(leafDigest("arange"))
		if axis < len(starts) {
			along = n.sum(n.of(starts[axis]), along, false)
		}
		if axis < len(sizes) {
			inside = n.times(inside, n.comparison("<", n.sum(along, n.of(sizes[axis]), true)))
		}
		if axis < len(steps) {
			along = n.product(along, n.of(steps[axis]))
		}
		address = n.sum(address, along, false)
	}
	n.seal(n.at, inside)
	return address
}
