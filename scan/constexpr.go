package scan

import (
	"strconv"

	"github.com/cacheon-go/cacheon/internal/text/pyast"
)

// A constant is the value of an integer expression, where the source gives it.
type constant struct {
	value int64
	known bool
	named bool // it comes from a variable
}

func (c *kernelChecker) evaluate(m *module, n *pyast.Node, hops int) constant {
	switch {
	case n == nil || hops > maxHops:
	case n.Kind == pyast.Constant && n.Op == pyast.Int:
		v, err := strconv.ParseInt(n.Text, 10, 32)
		return constant{value: v, known: err == nil}
	case n.Kind == pyast.BinOp:
		if a, b := c.evaluate(m, n.First, hops+1), c.evaluate(m, n.First.Next, hops+1); a.known && b.known {
			v, ok := arithmetic(n.Op, a.value, b.value)
			return constant{v, ok && v == int64(int32(v)), a.named || b.named}
		}
	case n.Kind == pyast.Call && c.is(m, n.First, "triton.language.constexpr"):
		return c.evaluate(m, positional(n, 0), hops+1)
	case n.Kind == pyast.Name:
		b := m.names.Binding(n)
		v, seen := c.values[b]
		if !seen && len(b.Defs) == 1 {
			c.values[b] = v
			v = c.evaluate(m, b.Defs[0].Value, hops+1)
			v.named = true
			c.values[b] = v
		}
		return v
	}
	return constant{}
}

// arithmetic takes operands that fit 32 bits.
func arithmetic(op pyast.Op, a, b int64) (v int64, ok bool) {
	switch {
	case op == pyast.Add:
		return a + b, true
	case op == pyast.Sub:
		return a - b, true
	case op == pyast.Mult:
		return a * b, true
	case op == pyast.FloorDiv && a >= 0 && b > 0:
		return a / b, true
	case op == pyast.LShift && 0 <= b && b < 32:
		return a << b, true
	case op == pyast.Pow && a == 2 && 0 <= b && b < 32:
		return 1 << b, true
	}
	return 0, false
}

// anyRuntime reports whether first or a later sibling is surely a run-time value in k.
func (c *kernelChecker) anyRuntime(k *kernel, first *pyast.Node, hops int) bool {
	for n := first; n != nil; n = n.Next {
		if c.isRuntime(k, n, hops) {
			return true
		}
	}
	return false
}

// isRuntime reports whether n is surely no constexpr in k.
func (c *kernelChecker) isRuntime(k *kernel, n *pyast.Node, hops int) bool {
	if n == nil || hops > maxHops {
		return false
	}
	switch n.Kind {
	case pyast.BinOp, pyast.UnaryOp, pyast.Keyword:
		return c.anyRuntime(k, n.First, hops+1)
	case pyast.Call:
		const tl = "triton.language."
		if n.First.Kind == pyast.Attribute && n.First.Text == "to" {
			return c.isRuntime(k, n.First.First, hops+1)
		} else if c.is(k.module, n.First, tl+"cdiv", tl+"minimum", tl+"maximum") {
			return c.anyRuntime(k, n.First.Next, hops+1)
		}
		return c.is(k.module, n.First, tl+"program_id", tl+"num_programs", tl+"load", tl+"arange")
	case pyast.Name:
		b := k.module.names.Binding(n)
		runtime, seen := c.runtime[b]
		if !seen && b.Scope.Node == k.def {
			c.runtime[b] = false
			runtime = c.holdsRuntime(k, b, hops+1)
			c.runtime[b] = runtime
		}
		return runtime
	}
	return false
}

func (c *kernelChecker) holdsRuntime(k *kernel, b *pyast.Binding, hops int) bool {
	for _, d := range b.Defs {
		switch {
		case d.Stmt.Kind == pyast.AugAssign:
		case d.Node.Kind == pyast.Arg && c.isRuntimeParameter(k, d.Node, hops):
		case d.Stmt.Kind == pyast.Assign && c.isRuntime(k, d.Value, hops):
		default:
			return false
		}
	}
	return true
}

// isRuntimeParameter reports whether a parameter of a launched kernel is not declared
// constexpr. In a kernel that other kernels call, it depends on what they pass.
func (c *kernelChecker) isRuntimeParameter(k *kernel, param *pyast.Node, hops int) bool {
	if a := param.Child(pyast.Annotation); a != nil && !a.IsName("int") &&
		!c.is(k.module, a, "triton.language.int32", "triton.language.int64", "triton.language.tensor") {
		return false
	}
	if !k.inlined {
		return param.Field != pyast.VarArg
	}
	position := 0
	for arg := k.def.Child(pyast.Params).First; arg != param && position <= maxHops; arg = arg.Next {
		position++
	}
	for _, site := range k.callers {
		if position <= maxHops && c.isRuntime(site.in, argument(site.call, position, param.Text), hops) {
			return true
		}
	}
	return false
}
