package unrun

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/cacheon-go/cacheon/internal/text/pyast"
)

// A machine is what a bundle can learn about where it runs.
type machine struct {
	architecture string // empty on the CPU
	captures     bool
}

// someGPU stands for the architecture of an arena whose GPU is not known.
const someGPU = "NVIDIA"

func (m machine) String() string {
	if m.architecture == "" {
		return "the CPU"
	}
	return "an " + m.architecture + " GPU"
}

// A value is a bool, int, string, none or []any, or nil if it is unknown.
type (
	none     struct{}
	valueKey struct {
		node *pyast.Node
		on   machine
	}
)

// maxDepth bounds a chain of definitions, and maxItems a literal whose value is kept.
const maxDepth, maxItems = 200, 64

// value evaluates an expression on a machine, as far as it depends on nothing else.
func (p *program) value(c code, on machine) any {
	key := valueKey{c.Node, on}
	v, ok := p.values[key]
	if ok || c.Node == nil || p.depth > maxDepth {
		return v
	}
	p.values[key] = nil // the answer within a cycle
	p.depth++
	v = p.evaluate(c, on)
	p.depth--
	p.values[key] = v
	return v
}

func (p *program) evaluate(c code, on machine) any {
	if v, asks := p.askMachine(c, on); asks {
		return v
	}
	operand := func(n *pyast.Node) any { return p.value(c.at(n), on) }
	switch c.Kind {
	case pyast.Constant:
		return constant(c.Node)
	case pyast.Tuple, pyast.List, pyast.Set, pyast.Dict:
		items := []any{}
		for n := c.First; n != nil; n = n.Next {
			if c.Kind != pyast.Dict || n.Field == pyast.Key {
				items = append(items, operand(n))
			}
		}
		if len(items) > 0 && len(items) <= maxItems { // an empty one is there to be filled
			return items
		}
	case pyast.Subscript:
		items, _ := operand(c.First).([]any)
		if i, ok := operand(c.First.Next).(int); ok && i >= 0 && i < len(items) && p.asksMachine(c.at(c.First)) {
			return items[i]
		}
	case pyast.UnaryOp:
		if t, known := truth(operand(c.First)); known && c.Op == pyast.Not {
			return !t
		}
	case pyast.BinOp:
		a, okA := operand(c.First).(int)
		b, okB := operand(c.First.Next).(int)
		if okA && okB && c.Op == pyast.Add {
			return a + b
		} else if okA && okB && c.Op == pyast.Mult {
			return a * b
		}
	case pyast.BoolOp:
		var last any
		unknown := false
		for n := c.First; n != nil; n = n.Next {
			last = operand(n)
			t, known := truth(last)
			if known && t == (c.Op == pyast.Or) {
				if unknown {
					return t
				}
				return last
			}
			unknown = unknown || !known
		}
		if !unknown {
			return last
		}
	case pyast.IfExp:
		if t, known := truth(operand(c.Child(pyast.Test))); known && t {
			return operand(c.Child(pyast.Body))
		} else if known {
			return operand(c.Child(pyast.OrElse))
		}
	case pyast.Compare:
		if op := c.First.Next; op.Next.Next == nil {
			return compare(op.Op, operand(c.First), operand(op.Next))
		}
	case pyast.Name, pyast.Attribute:
		if defs := p.definitions(c); len(defs) == 1 {
			return p.valueOf(defs[0], on)
		}
	case pyast.Call:
		if defs := p.definitions(c.at(c.First)); len(defs) == 1 && defs[0].target.IsFunction() {
			if all := p.returns(defs[0].stmt); len(all) == 1 && all[0].Next == nil && all[0].Field == pyast.Body && all[0].End == defs[0].stmt.End {
				return p.value(all[0].child(pyast.Value), on)
			}
		}
	}
	return nil
}

// valueOf evaluates a definition, including one that unpacks a tuple, as in "major, minor = ...".
func (p *program) valueOf(d definition, on machine) any {
	if d.value != nil || d.stmt.Kind != pyast.Assign || d.stmt.First.Kind != pyast.Tuple {
		return p.value(d.stmt.at(d.value), on)
	}
	items, _ := p.value(d.stmt.child(pyast.Value), on).([]any)
	for i, n := 0, d.stmt.First.First; n != nil && i < len(items); i, n = i+1, n.Next {
		if n == d.target {
			return items[i]
		}
	}
	return nil
}

// askMachine answers an expression that itself asks about the device. The answer may be unknown.
func (p *program) askMachine(c code, on machine) (answer any, asks bool) {
	if c.Kind != pyast.Attribute && c.Kind != pyast.Call {
		return nil, false
	}
	gpu := on.architecture != ""
	var major, minor any
	if n, err := strconv.Atoi(strings.TrimPrefix(on.architecture, "sm")); err == nil {
		major, minor = n/10, n%10
	}
	if c.Kind == pyast.Attribute {
		switch {
		case c.Text == "is_cuda":
			return gpu, true
		case c.Text == "is_cpu":
			return !gpu, true
		case c.Text == "device", c.Text == "type" && (strings.Contains(strings.ToLower(c.First.Text), "dev") || p.asksMachine(c.at(c.First))):
			return map[bool]string{true: "cuda", false: "cpu"}[gpu], !p.isLibrary(c.library())
		case c.Text == "major" && p.asksMachine(c.at(c.First)):
			return major, true
		case c.Text == "minor" && p.asksMachine(c.at(c.First)):
			return minor, true
		case c.library() == "torch.version.cuda" && !gpu:
			return none{}, true
		case c.library() == "torch.version.cuda":
			return true, true
		}
		return nil, false
	}
	name := c.library()
	last := name[strings.LastIndexByte(name, '.')+1:]
	switch {
	case c.First.IsName("str") && c.First.Next != nil, name == "torch.device" && c.First.Next != nil:
		device, ok := p.value(c.at(c.First.Next), on).(string)
		device, _, _ = strings.Cut(device, ":")
		return device, ok && (device == "cuda" || device == "cpu")
	case c.First.IsName("getattr") && c.First.Next != nil && c.First.Next.Next.IsStr() && c.First.Next.Next.Text == "is_cuda":
		return gpu, true
	case !p.isLibrary(name):
		return nil, c.First.Text == "get_device"
	case name == "torch.cuda.is_available", name == "torch.accelerator.is_available", name == "torch.cuda.is_bf16_supported", last == "is_cuda":
		return gpu, true
	case last == "is_current_stream_capturing":
		return on.captures, true
	case last == "get_device_capability":
		return []any{major, minor}, true
	case name == "torch.cuda.device_count" && !gpu:
		return 0, true
	case name == "torch.distributed.get_backend":
		return map[bool]string{true: "nccl", false: "gloo"}[gpu], true
	}
	return nil, slices.Contains([]string{"get_device_properties", "get_device_name", "get_device_sm", "get_current_target", "device_count"}, last) ||
		strings.HasPrefix(last, "is_sm") || strings.HasPrefix(last, "is_blackwell") || strings.HasPrefix(last, "is_hopper")
}

// asksMachine reports whether an expression, or the one value of a variable, asks about the device.
func (p *program) asksMachine(c code) (asks bool) {
	if asks, ok := p.asks[c.Node]; ok {
		return asks
	}
	p.asks[c.Node] = false // the answer within a cycle
	defer func(n *pyast.Node) { p.asks[n] = asks }(c.Node)
	for range 8 {
		if _, asks := p.askMachine(c, p.arena); asks {
			return true
		}
		callee := c
		if c.Kind == pyast.Call {
			callee = c.at(c.First)
		}
		defs := p.definitions(callee)
		if len(defs) != 1 {
			break
		}
		if c = defs[0].stmt.at(defs[0].value); defs[0].target.IsFunction() && len(p.returns(defs[0].stmt)) > 0 {
			c = p.returns(defs[0].stmt)[0].child(pyast.Value)
		}
		if c.Node == nil {
			break
		}
	}
	return false
}

// returns lists a function's own return statements.
func (p *program) returns(def code) []code {
	all, ok := p.exits[def.Node]
	if ok {
		return all
	}
	pyast.Walk(def.Node, func(n *pyast.Node) bool {
		if n.Kind == pyast.Return {
			all = append(all, def.at(n))
		}
		return n == def.Node || !n.IsFunction() && !n.Kind.IsExpr()
	})
	p.exits[def.Node] = all
	return all
}

func constant(n *pyast.Node) any {
	switch n.Op {
	case pyast.None:
		return none{}
	case pyast.True, pyast.False:
		return n.Op == pyast.True
	case pyast.Str:
		return n.Text
	case pyast.Int:
		if i, err := strconv.Atoi(n.Text); err == nil {
			return i
		}
	}
	return nil
}

func truth(v any) (t, known bool) {
	switch v := v.(type) {
	case bool:
		return v, true
	case int:
		return v != 0, true
	case string:
		return v != "", true
	case none:
		return false, true
	}
	return false, false
}

func compare(op pyast.Op, a, b any) any {
	if op == pyast.In || op == pyast.NotIn {
		if text, ok := b.(string); ok {
			if part, ok := a.(string); ok {
				return strings.Contains(text, part) == (op == pyast.In)
			}
		}
		items, known := b.([]any)
		for _, item := range items {
			sign, ok := order(a, item, 0)
			if known = known && ok; ok && sign == 0 {
				return op == pyast.In
			}
		}
		if known {
			return op == pyast.NotIn
		}
		return nil
	}
	sign, ok := order(a, b, 0)
	if !ok {
		return nil
	}
	return map[pyast.Op]bool{
		pyast.Eq: sign == 0, pyast.Is: sign == 0, pyast.NotEq: sign != 0, pyast.IsNot: sign != 0,
		pyast.Lt: sign < 0, pyast.LtE: sign <= 0, pyast.Gt: sign > 0, pyast.GtE: sign >= 0,
	}[op]
}

// order compares two values. Those of different types are only unequal.
func order(a, b any, depth int) (sign int, known bool) {
	if a == nil || b == nil {
		return 0, false
	}
	switch a := a.(type) {
	case int:
		if b, ok := b.(int); ok {
			return cmp.Compare(a, b), true
		}
	case []any:
		b, ok := b.([]any)
		if !ok || depth > 0 {
			return 0, false
		}
		for i := range min(len(a), len(b)) {
			if sign, known = order(a[i], b[i], depth+1); !known || sign != 0 {
				return sign, known
			}
		}
		return cmp.Compare(len(a), len(b)), true
	default:
		if a == b {
			return 0, true
		}
	}
	return 1, true
}
