package scan

import (
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/internal/text/pyast"
)

// libraryNames returns the names outside the bundle that n may stand for, with
// Triton's in one spelling however they were imported.
func (p *program) libraryNames(m *module, n *pyast.Node) []string {
	if !n.Is(pyast.Name) && !n.Is(pyast.Attribute) {
		return nil
	}
	names := slices.Clone(p.meaningOf(m, n).external)
	// A name that no import defines is judged by its spelling.
	if root := n.First; len(names) == 0 && root.IsName("triton") && len(m.names.Candidates(root)) == 0 {
		return []string{"triton." + n.Text}
	}
	for i, name := range names {
		// Engines re-export Triton, as in "from vllm.triton_utils import tl, triton".
		if _, rest, ok := strings.Cut(name, ".triton."); ok {
			names[i] = "triton." + rest
		} else if _, rest, ok := strings.Cut(name, ".tl."); ok {
			names[i] = "triton.language." + rest
		}
		if strings.HasPrefix(names[i], "triton.runtime.") || strings.HasPrefix(names[i], "triton.experimental.gluon.") && strings.HasSuffix(name, ".jit") {
			_, last := cutLast(name)
			names[i] = "triton." + last
		}
		names[i] = strings.Replace(names[i], "triton.language.core.", "triton.language.", 1)
	}
	return names
}

// is reports whether n may stand for one of the library names.
func (p *program) is(m *module, n *pyast.Node, names ...string) bool {
	return slices.ContainsFunc(p.libraryNames(m, n), func(name string) bool { return slices.Contains(names, name) })
}

// isJIT reports whether n, applied to a function, makes a Triton kernel of it.
func (p *program) isJIT(m *module, n *pyast.Node, hops int) bool {
	const maxWrappings = 4
	if hops > maxWrappings {
		return false
	}
	if n.Is(pyast.Call) {
		if first := positional(n, 0); first != nil {
			return p.is(m, n.First, "functools.partial") && p.isJIT(m, first, hops+1)
		}
		return p.isJIT(m, n.First, hops+1)
	}
	if p.is(m, n, "triton.jit", "triton.JITFunction") {
		return true
	}
	// A variable may hold a configured decorator: jit = triton.jit(debug=True).
	for _, v := range p.meaningOf(m, n).vars {
		if defs := v.binding.Defs; len(defs) == 1 && defs[0].Value.Is(pyast.Call) {
			return p.isJIT(v.module, defs[0].Value, hops+1)
		}
	}
	return false
}

// A kernel is a function that Triton compiles.
type kernel struct {
	module *module
	def    *pyast.Node
	// callers are the calls of it in other kernels; inlined means that some kernel names it.
	callers []callSite
	inlined bool
	// folded marks a constexpr function: plain Python that Triton runs while it compiles a kernel.
	folded bool
}

type callSite struct {
	in   *kernel
	call *pyast.Node
}

// findKernels returns the functions that are decorated with triton.jit or passed to it.
func (p *program) findKernels() (kernels []*kernel, byDef map[*pyast.Node]*kernel) {
	byDef = map[*pyast.Node]*kernel{}
	add := func(m *module, def *pyast.Node) {
		if def.IsFunction() && byDef[def] == nil {
			byDef[def] = &kernel{module: m, def: def}
			kernels = append(kernels, byDef[def])
		}
	}
	wrapped := map[*pyast.Binding]bool{}
	for _, m := range p.modules {
		if m.file == nil {
			continue
		}
		pyast.Walk(m.file.Root, func(n *pyast.Node) bool {
			if n.IsFunction() {
				for decorator := range n.Children(pyast.Decorators) {
					if p.isJIT(m, decorator, 0) {
						add(m, n)
					} else if p.is(m, decorator, "triton.constexpr_function", "triton.language.constexpr_function") {
						add(m, n)
						byDef[n].folded = true
					}
				}
			} else if fn := wrappedFunction(n); fn != nil && p.isJIT(m, n.First, 0) {
				for _, v := range p.variablesOf(m, fn) {
					if !wrapped[v.binding] {
						wrapped[v.binding] = true
						for _, d := range v.binding.Defs {
							add(v.module, d.Node)
						}
					}
				}
			}
			return true
		})
	}
	return kernels, byDef
}

// wrappedFunction returns f if n has the form g(f, ...) or g(fn=f), for a name f.
func wrappedFunction(n *pyast.Node) *pyast.Node {
	if n.Kind != pyast.Call || n.First.Next == nil {
		return nil
	}
	if fn := argument(n, 0, "fn"); fn.Is(pyast.Name) || fn.Is(pyast.Attribute) {
		return fn
	}
	return nil
}

// argument returns what a call passes for a parameter, or nil if that is not plain to see.
func argument(call *pyast.Node, position int, name string) *pyast.Node {
	for arg := call.First.Next; arg != nil; arg = arg.Next {
		switch {
		case arg.Kind == pyast.Starred:
			position = -1
		case arg.Kind == pyast.Keyword && arg.Text == name:
			return arg.First
		case arg.Kind != pyast.Keyword && position == 0:
			return arg
		default:
			position--
		}
	}
	return nil
}

// variablesOf returns the variables that n names, directly or through plain aliases such as "g = f".
func (p *program) variablesOf(m *module, n *pyast.Node) []variable {
	vars := p.meaningOf(m, n).vars
	for i := 0; i < len(vars); i++ {
		if v := vars[i]; len(v.binding.Defs) == 1 && v.binding.Defs[0].Value.Is(pyast.Name) {
			vars = union(vars, p.meaningOf(v.module, v.binding.Defs[0].Value).vars)
		}
	}
	return vars
}
