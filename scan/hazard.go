package scan

import (
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/text/pyast"
	"github.com/cacheon-go/cacheon/problem"
)

// A hazardFinder looks, in what a call of an entry runs, for code that makes
// the host wait for the GPU. A CUDA graph cannot capture that.
type hazardFinder struct {
	*reach
	capture *captureView
	kernels map[*pyast.Node]*kernel
	entries map[*pyast.Node]bool
	// A member of a class in use is followed once an attribute of its name has been seen.
	attributes map[string]bool
	members    map[string][]variable

	findings []Finding
	reported map[*module]map[int32]bool
}

// graphHazards warns of code that waits for the GPU on a path from a row's entry.
func (p *program) graphHazards(kernels map[*pyast.Node]*kernel) []Finding {
	h := &hazardFinder{
		reach: p.newReach(), capture: p.newCaptureView(), kernels: kernels, entries: map[*pyast.Node]bool{},
		attributes: map[string]bool{"__call__": true, "forward": true},
		members:    map[string][]variable{}, reported: map[*module]map[int32]bool{},
	}
	h.enter = h.enterDef
	for _, row := range p.bundle.Rows() {
		if kind := p.bundle.Rules().KindOf(catalog.Address(row.Slot)); kind != "" && kind != catalog.Node {
			continue // the cache and the scheduler are never captured
		}
		// The entry of a row with a launch plan never runs, and that of an override is device code.
		if m := p.byPath[row.Source]; m != nil && row.Artifact == nil && row.OverridePoint == "" && row.Entry != "" {
			entry := p.member(m, row.Entry, 0)
			h.add(meaning{vars: entry.vars})
			for _, v := range entry.vars {
				if defs := v.binding.Defs; len(defs) > 0 {
					h.entries[defs[len(defs)-1].Node] = true
				}
			}
		}
	}
	h.run()
	return h.findings
}

// enterDef inspects a definition that the entry leads to. Kernels and cached functions
// are skipped, since their Python does not run during capture.
func (h *hazardFinder) enterDef(m *module, d pyast.Def) {
	switch {
	case d.Node.IsFunction():
		if h.kernels[d.Node] == nil && h.once(d.Node) && !h.isCached(m, d.Node) {
			for stmt := range d.Node.Children(pyast.Body) {
				h.inspect(m, stmt)
			}
		}
	case d.Node.Kind == pyast.ClassDef:
		for _, b := range m.names.Scope(d.Node).Bindings {
			if v := (variable{m, b}); h.attributes[b.Name] {
				h.add(meaning{vars: []variable{v}})
			} else {
				h.members[b.Name] = append(h.members[b.Name], v)
			}
		}
	case d.Value != nil && h.once(d.Value):
		h.stored(m, d.Value)
	}
}

// isCached reports whether def runs only on its first call, which is not captured.
func (h *hazardFinder) isCached(m *module, def *pyast.Node) bool {
	for decorator := range def.Children(pyast.Decorators) {
		if slices.ContainsFunc(h.decoratorNames(m, decorator), isCache) {
			return true
		}
	}
	return false
}

// stored follows the callables in a value that was computed before the entry ran. The
// calls that computed it are not captured, but the lambdas, classes and returned
// functions in it may be called later.
func (h *hazardFinder) stored(m *module, value *pyast.Node) {
	pyast.Walk(value, func(n *pyast.Node) bool {
		switch {
		case n.Kind == pyast.Lambda:
			h.inspect(m, n)
		case n.Kind != pyast.Name && n.Kind != pyast.Attribute:
			return true
		case n.Field != pyast.Func:
			h.stored(m, h.refer(m, n))
		default:
			for _, v := range h.meaningOf(m, n).vars {
				if defs := v.binding.Defs; len(defs) == 1 && defs[0].Node.Kind == pyast.ClassDef {
					h.add(meaning{vars: []variable{v}})
				} else if len(defs) == 1 && defs[0].Node.IsFunction() {
					h.returned(v.module, defs[0].Node)
				}
			}
		}
		return false
	})
}

// returned follows the callables that a factory returns.
func (h *hazardFinder) returned(m *module, factory *pyast.Node) {
	if !h.once(factory.Child(pyast.Params)) {
		return
	}
	for stmt := range factory.Children(pyast.Body) {
		if stmt.Kind == pyast.Return && (stmt.First.Is(pyast.Name) || stmt.First.Is(pyast.Lambda)) {
			h.stored(m, stmt.First)
		}
	}
}

// asksIfCapturing reports whether a test mentions graph capture. Its author has then
// thought about capture, so the branch is not inspected.
func asksIfCapturing(test *pyast.Node) (asks bool) {
	pyast.Walk(test, func(n *pyast.Node) bool {
		asks = asks || namesCapturing(n)
		return !asks && n.Kind != pyast.IfExp
	})
	return asks
}

// inspect warns of the hazards in code, and queues the definitions that it refers to.
func (h *hazardFinder) inspect(m *module, code *pyast.Node) {
	h.capture.walk(m, code, 0, func(n *pyast.Node) bool {
		switch n.Kind {
		case pyast.FunctionDef, pyast.AsyncFunctionDef, pyast.ClassDef, pyast.Raise:
			return false
		case pyast.Lambda:
			return h.once(n.First)
		case pyast.If, pyast.IfExp, pyast.While, pyast.Assert:
			test := n.Child(pyast.Test)
			if asksIfCapturing(test) {
				return false
			}
			if h.condition(m, test); n.Kind == pyast.Assert {
				h.inspect(m, test)
				return false
			}
		case pyast.Call:
			h.call(m, n)
		case pyast.Name, pyast.Attribute:
			for a := n; a.Kind == pyast.Attribute; a = a.First {
				if !h.attributes[a.Text] {
					h.attributes[a.Text] = true
					h.add(meaning{vars: h.members[a.Text]})
				}
			}
			h.inspect(m, h.refer(m, n))
			return false
		}
		return true
	})
}

const keepOnDevice = "keep the value on the GPU: pass the tensor to the kernel, or mask with torch.where; take sizes from .shape"

// call warns if a call makes the host wait for the GPU.
func (h *hazardFinder) call(m *module, call *pyast.Node) {
	fn, arg := call.First, positional(call, 0)
	method := ""
	if fn.Kind == pyast.Attribute && len(m.names.Candidates(fn)) == 0 && !h.onHost(m, fn.First, 0) {
		method = fn.Text
	}
	switch {
	case (method == "item" || method == "tolist" || method == "cpu" || method == "numpy") && arg == nil:
		h.warn(m, call, "."+method+"() copies a tensor to the host", keepOnDevice)
	case method == "to" && isCPU(argument(call, 0, "device")) && argument(call, -1, "non_blocking") == nil:
		h.warn(m, call, ".to(\"cpu\") copies a tensor to the host", keepOnDevice)
	case method == "synchronize" || h.is(m, fn, "torch.cuda.synchronize", "torch.accelerator.synchronize"):
		h.warn(m, call, "synchronize() waits for the GPU", "remove it; work on one stream already runs in order")
	case slices.Contains([]string{"nonzero", "argwhere", "unique", "unique_consecutive", "masked_select"}, fn.Text) &&
		(method != "" || h.is(m, fn, "torch."+fn.Text)), arg != nil && arg.Next == nil && arg.Kind != pyast.Starred && h.is(m, fn, "torch.where"):
		h.warn(m, call, fn.Text+"() has a result whose size the host must read from the GPU", "keep shapes fixed and use a mask")
	case h.is(m, fn, "torch.equal", "torch.allclose"):
		h.warn(m, call, "torch."+fn.Text+"() reads its answer from the GPU", keepOnDevice)
	case (fn.IsName("int") || fn.IsName("float") || fn.IsName("bool")) && arg != nil && h.isTensor(m, arg):
		h.warn(m, call, fn.Text+"() of a tensor copies it to the host", keepOnDevice)
	}
}

func isCPU(device *pyast.Node) bool { return device.IsStr() && device.Text == "cpu" }

// condition warns if a test reads a reduction of a tensor, as "if x.any():" does.
func (h *hazardFinder) condition(m *module, test *pyast.Node) {
	switch {
	case test.Kind == pyast.BoolOp, test.Kind == pyast.UnaryOp, test.Kind == pyast.Compare:
		for part := test.First; part != nil; part = part.Next {
			h.condition(m, part)
		}
	case test.Kind == pyast.Call && h.isTensor(m, test):
		h.warn(m, test, "a branch on ."+test.First.Text+"() of a tensor reads it from the GPU", keepOnDevice)
	}
}

// isTensor recognises a reduction, and an element of one of the entry's arguments.
func (h *hazardFinder) isTensor(m *module, n *pyast.Node) bool {
	if n.Kind == pyast.Subscript && n.First.Kind == pyast.Name && !n.First.Next.IsStr() {
		b := m.names.Binding(n.First)
		return h.entries[b.Scope.Node] && len(b.Defs) == 1 && b.Defs[0].Node.Field == pyast.Args && !h.onHost(m, n, 0)
	}
	if n.Kind != pyast.Call || n.First.Kind != pyast.Attribute {
		return false
	}
	fn := n.First
	return slices.Contains([]string{"any", "all", "max", "min", "amax", "amin", "sum", "mean", "argmax", "argmin"}, fn.Text) &&
		(len(m.names.Candidates(fn)) == 0 && !h.onHost(m, fn.First, 0) || h.is(m, fn, "torch."+fn.Text))
}

// onHost reports whether the source shows n to be on the host, as a NumPy array or seq_lens_cpu is.
func (h *hazardFinder) onHost(m *module, n *pyast.Node, hops int) bool {
	for ; n != nil && hops < maxHops; hops++ {
		if strings.HasSuffix(n.Text, "_cpu") || strings.HasSuffix(n.Text, "_host") {
			return true
		}
		switch n.Kind {
		case pyast.Call:
			if fn := n.First; isCPU(argument(n, -1, "device")) || fn.Kind == pyast.Attribute && (fn.Text == "cpu" || fn.Text == "numpy") {
				return true
			}
			n = n.First
		case pyast.Attribute, pyast.Subscript, pyast.BinOp:
			n = n.First
		case pyast.Name:
			b := m.names.Binding(n)
			if root, _, _ := strings.Cut(m.names.Qualified(n), "."); root == "numpy" || root == "array" {
				return true
			} else if len(b.Defs) != 1 {
				return false
			}
			n = b.Defs[0].Value
		default:
			return false
		}
	}
	return false
}

// warn records a hazard once for each place.
func (h *hazardFinder) warn(m *module, n *pyast.Node, what, fix string) {
	if h.reported[m] == nil {
		h.reported[m] = map[int32]bool{}
	}
	if seen := h.reported[m]; !seen[n.Pos] && len(seen) < m.maxFindings {
		seen[n.Pos] = true
		h.findings = append(h.findings, warning(m.at(n,
			problem.Warnf("graph-hazard", "%s, which fails while a CUDA graph is captured; the entry leads here", what).WithFix("%s", fix))))
	}
}
