package scan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/internal/text/pyast"
	"github.com/cacheon-go/cacheon/problem"
)

// maxPerKernel bounds the findings reported for one kernel.
const maxPerKernel = 20

const replacedInArena = "plain Triton accepts it there, but the arena does not, because SGLang replaces it with a host-only function"

// A kernelChecker finds what Triton cannot compile.
type kernelChecker struct {
	*program
	kernels map[*pyast.Node]*kernel
	runtime map[*pyast.Binding]bool
	values  map[*pyast.Binding]constant
}

func (p *program) checkKernels(kernels []*kernel, byDef map[*pyast.Node]*kernel) (findings []Finding) {
	c := &kernelChecker{p, byDef, map[*pyast.Binding]bool{}, map[*pyast.Binding]constant{}}
	for _, k := range kernels {
		c.noteCalls(k)
	}
	var live *reach
	// Reachable and unreachable kernels have separate limits, so that unused ones cannot hide one that is launched.
	type class struct {
		module    *module
		reachable bool
	}
	listed := map[class]int{}
	for _, k := range kernels {
		list := c.check(k)
		if len(list) > 0 && live == nil {
			live = p.reachable()
		}
		for _, found := range list {
			reachable := live.entered[k.def] || p.unsure
			if listed[class{k.module, reachable}]++; listed[class{k.module, reachable}] > k.module.maxFindings {
				break
			} else if !reachable {
				found.Message += " (nothing launches this kernel)"
			}
			found.Extra = !reachable
			findings = append(findings, Finding{Problem: found, Kind: BrokenKernel, Reachable: reachable})
		}
	}
	return findings
}

// walk visits a kernel's parameters and body. Its decorators run on the host.
func (c *kernelChecker) walk(k *kernel, visit func(n *pyast.Node)) {
	for part := k.def.Child(pyast.Params); part != nil; part = part.Next {
		pyast.Walk(part, func(n *pyast.Node) bool {
			visit(n)
			return c.kernels[n] == nil
		})
	}
}

// noteCalls records on each kernel that k names how k uses it.
func (c *kernelChecker) noteCalls(k *kernel) {
	var call *pyast.Node
	c.walk(k, func(n *pyast.Node) {
		if n.Kind == pyast.Call {
			call = n
		} else if n.Kind == pyast.Attribute || n.Kind == pyast.Name && k.module.names.Binding(n).Scope.Node != k.def {
			for _, v := range c.variablesOf(k.module, n) {
				if callee := c.kernelIn(v); callee != nil {
					if callee.inlined = true; n.Field == pyast.Func && !k.folded && len(callee.callers) < maxHops {
						callee.callers = append(callee.callers, callSite{k, call})
					}
				}
			}
		}
	})
}

// kernelIn returns the kernel that a variable was last given, or nil.
func (c *kernelChecker) kernelIn(v variable) *kernel {
	defs := v.binding.Defs
	for _, d := range slices.Backward(defs[max(0, len(defs)-4):]) {
		if k := c.kernels[d.Node]; k != nil {
			return k
		}
		if d.Value.Is(pyast.Call) && wrappedFunction(d.Value).Is(pyast.Name) {
			if inner := v.module.names.Binding(wrappedFunction(d.Value)).Defs; len(inner) > 0 && c.kernels[inner[0].Node] != nil {
				return c.kernels[inner[0].Node]
			}
		}
	}
	return nil
}

func (c *kernelChecker) check(k *kernel) (list problem.List) {
	var guardEnd int32 // the end of the outermost "if" around the node in hand
	c.walk(k, func(n *pyast.Node) {
		if n.Kind == pyast.If || n.Kind == pyast.IfExp {
			guardEnd = max(guardEnd, n.End)
		}
		if n.Kind == pyast.Call && len(list) < maxPerKernel {
			if found, broken := c.checkCall(k, n, n.Pos < guardEnd); broken {
				list = append(list, k.module.at(n, found))
			}
		}
	})
	return list
}

func (c *kernelChecker) checkCall(k *kernel, call *pyast.Node, guarded bool) (found problem.Problem, broken bool) {
	m := k.module
	if k.folded {
		if broken = k.inlined && c.is(m, call.First, "triton.next_power_of_2"); broken {
			found = problem.Errorf("host-helper", "triton.next_power_of_2() is called in the constexpr function '%.80s', which a Triton kernel uses; %s", k.def.Text, replacedInArena).
				WithFix("write it out:\n    %s", m.rewrite(call, fmt.Sprintf("(1 << (%s - 1).bit_length())", m.operand(argument(call, 0, "n")))))
		}
		return found, broken
	}
	for _, name := range c.libraryNames(m, call.First) {
		switch {
		case name == "triton.next_power_of_2":
			why := replacedInArena
			if c.anyRuntime(k, call.First.Next, 0) {
				why = "plain Triton accepts it there only for a constexpr, and the arena does not at all"
			}
			return problem.Errorf("host-helper", "triton.next_power_of_2() is called inside the Triton kernel '%.80s'; %s", k.def.Text, why).
				WithFix("%s", k.passFromHost(call)), true
		case strings.HasPrefix(name, "triton.language.") && strings.HasSuffix(name, ".next_power_of_2"):
			return problem.Errorf("no-such-builtin", "triton.language has no next_power_of_2, which the Triton kernel '%.80s' calls", k.def.Text).
				WithFix("%s", k.passFromHost(call)), true
		case name == "triton.cdiv" && c.anyRuntime(k, call.First.Next, 0):
			return problem.Errorf("host-helper", "triton.cdiv() is given a run-time value inside the Triton kernel '%.80s'; it takes only constexprs there", k.def.Text).
				WithFix("use tl.cdiv:\n    %s", m.rewrite(call.First, "tl.cdiv")), true
		case name == "triton.language.arange":
			if found, broken = c.checkArange(k, call, guarded); broken {
				return found, true
			}
		}
	}
	if name := c.plainFunction(m, call.First); name != "" {
		return problem.Errorf("plain-function", "the Triton kernel '%.80s' calls '%.80s', which is an ordinary Python function", k.def.Text, name).
			WithFix("decorate '%.80s' with @triton.jit, or with @triton.constexpr_function if it takes only constexprs;\n"+
				"or call it at the launch site and pass the result as a tl.constexpr parameter", name), true
	}
	return found, false
}

// passFromHost gives the rewrite that moves a next_power_of_2 call to the launch site.
func (k *kernel) passFromHost(call *pyast.Node) string {
	arg, name := "n", "BLOCK"
	if value := argument(call, 0, "n"); value != nil {
		if arg = clip(k.module.file.Text(value)); value.Kind == pyast.Name {
			name = strings.ToUpper(arg) + "_POW2"
		}
	}
	for k.module.names.Scope(k.def).Lookup(name) != nil && len(name) < maxDottedName {
		name += "_"
	}
	return fmt.Sprintf("compute it at the launch site and pass it in as a constexpr:\n"+
		"    def %[1]s(..., %[2]s: tl.constexpr):\n        %[3]s\n    %[1]s[grid](..., %[2]s=triton.next_power_of_2(%[4]s))",
		clip(k.def.Text), name, k.module.rewrite(call, name), arg)
}

// rewrite returns the line that n is on, with n replaced.
func (m *module) rewrite(n *pyast.Node, with string) string {
	const context = 100
	src := m.file.Source
	before, after := src[max(0, n.Pos-context):n.Pos], src[n.End:min(len(src), int(n.End)+context)]
	before = before[strings.LastIndexByte(before, '\n')+1:]
	after, _, _ = strings.Cut(after, "\n")
	return strings.ToValidUTF8(strings.TrimSpace(before+with+after), "")
}

// operand returns the source of n, in brackets unless it is a name.
func (m *module) operand(n *pyast.Node) string {
	switch {
	case n == nil:
		return "n"
	case n.Kind == pyast.Name:
		return clip(n.Text)
	}
	return "(" + clip(m.file.Text(n)) + ")"
}

// clip puts a piece of source on one short line.
func clip(s string) string {
	const most = 100
	if len(s) > most {
		s = strings.ToValidUTF8(s[:most], "") + "..."
	}
	return strings.Join(strings.Fields(s), " ")
}

func (c *kernelChecker) checkArange(k *kernel, call *pyast.Node, guarded bool) (found problem.Problem, broken bool) {
	endArg := argument(call, 1, "end")
	start, end := c.evaluate(k.module, argument(call, 0, "start"), 0), c.evaluate(k.module, endArg, 0)
	// An "if" may exist to keep an unsuitable value of a named constant away from the call.
	if !start.known || !end.known || guarded && (start.named || end.named) {
		return found, false
	}
	length, rounded := end.value-start.value, int64(1)
	for rounded < length {
		rounded *= 2
	}
	if rounded == length {
		return found, false
	}
	return problem.Errorf("arange-length", "tl.arange has the length %d in the Triton kernel '%.80s'; it must be a power of two", length, k.def.Text).
		WithFix("round it up, and mask loads and stores to the lanes below %d:\n    %s",
			end.value, k.module.rewrite(endArg, fmt.Sprint(start.value+rounded))), true
}

// plainFunction returns the name of the function that n stands for, if that is surely not one that Triton can call.
func (c *kernelChecker) plainFunction(m *module, n *pyast.Node) (name string) {
	if len(c.meaningOf(m, n).external) > 0 {
		return ""
	}
	for _, v := range c.variablesOf(m, n) {
		if len(v.binding.Defs) > 4 || v.binding.Scope.Node.IsFunction() && c.kernels[v.binding.Scope.Node] != nil {
			return ""
		}
		for _, d := range v.binding.Defs {
			switch {
			case d.Node.Kind == pyast.Alias, d.Value.Is(pyast.Name):
			case d.Value.Is(pyast.Lambda), d.Node.IsFunction() && c.isUndecorated(v.module, d.Node):
				name = v.binding.Name
			default:
				return ""
			}
		}
	}
	// Triton lets a kernel reach any global that is named like one of its Python builtins.
	if n.Kind == pyast.Name && slices.Contains([]string{"min", "max", "len", "list", "range", "float", "int", "print", "isinstance", "getattr", "hasattr"}, n.Text) ||
		n.Kind == pyast.Attribute && n.Text != name {
		return ""
	}
	return name
}

func isCache(name string) bool { return name == "functools.cache" || name == "functools.lru_cache" }

// isUndecorated reports whether def has no decorator but a cache.
func (p *program) isUndecorated(m *module, def *pyast.Node) bool {
	first := def.First
	return first.Field != pyast.Decorators ||
		first.Next.Field != pyast.Decorators && slices.ContainsFunc(p.decoratorNames(m, first), isCache)
}

func (p *program) decoratorNames(m *module, decorator *pyast.Node) []string {
	if decorator.Kind == pyast.Call {
		decorator = decorator.First
	}
	if decorator.Kind == pyast.Name && len(m.names.Binding(decorator).Defs) == 0 {
		return append(p.libraryNames(m, decorator), "builtins."+decorator.Text)
	}
	return p.libraryNames(m, decorator)
}
