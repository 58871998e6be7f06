package scan

import (
	"path"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/internal/text/pyast"
)

// A reach finds the variables that a set of starting points refers to, directly or
// not. Its user sets enter to say what happens at each definition that is reached.
type reach struct {
	*program
	// enter is called once for each place that binds a variable that was reached.
	enter   func(m *module, d pyast.Def)
	entered map[*pyast.Node]bool
	reached map[*pyast.Binding]bool
	escaped map[*module]bool
	pending []variable
	// watchesSubclasses means that some base class in the bundle may be told of its subclasses.
	watchesSubclasses bool
}

func (p *program) newReach() *reach {
	return &reach{program: p, entered: map[*pyast.Node]bool{}, reached: map[*pyast.Binding]bool{}, escaped: map[*module]bool{}}
}

// run calls enter until no reached variable is left in the queue.
func (r *reach) run() {
	for len(r.pending) > 0 {
		v := r.pending[len(r.pending)-1]
		r.pending = r.pending[:len(r.pending)-1]
		for _, d := range v.binding.Defs {
			r.enter(v.module, d)
		}
	}
}

// once reports whether n is entered for the first time.
func (r *reach) once(n *pyast.Node) bool {
	first := !r.entered[n]
	r.entered[n] = true
	return first
}

// add queues the variables and modules that have not been reached before.
func (r *reach) add(found meaning) {
	for _, v := range found.vars {
		if v.binding != nil && !r.reached[v.binding] {
			r.reached[v.binding] = true
			r.pending = append(r.pending, v)
		}
	}
	for _, m := range found.modules {
		r.escape(m)
	}
}

// escape marks everything in a module as reached. It is used when the module is passed
// around as a value, so that any of its names may be read.
func (r *reach) escape(m *module) {
	if r.escaped[m] {
		return
	}
	r.escaped[m] = true
	r.add(meaning{modules: m.children})
	if m.file == nil {
		return
	}
	for _, b := range m.names.Module.Bindings {
		r.add(meaning{vars: []variable{{m, b}}})
		for _, dotted := range m.names.CandidatesOf(b) {
			r.add(r.follow(m, dotted, 0))
		}
	}
	for _, star := range m.names.Stars {
		r.add(r.follow(m, star.Text, 0))
	}
}

// refer follows n if it is a name or a chain of attributes on one. Otherwise it
// returns the expression that the chain starts with.
func (r *reach) refer(m *module, n *pyast.Node) (rest *pyast.Node) {
	root := n
	for root.Kind == pyast.Attribute {
		root = root.First
	}
	if root.Kind != pyast.Name {
		return root
	}
	if root == n && n.Op != pyast.Load {
		return nil
	}
	b := m.names.Binding(root)
	r.add(meaning{vars: []variable{{m, b}}})
	r.add(r.meaningOf(m, n))
	// A class body reads the global until it binds the name, and a star import may bind any global.
	if b.Scope.Node.Kind == pyast.ClassDef || b.Scope == m.names.Module && len(m.names.Stars) > 0 {
		if global := r.member(m, b.Name, 0); root == n || len(b.Defs) == 0 {
			r.add(global)
		} else {
			r.add(meaning{vars: global.vars})
		}
	}
	return nil
}

// reachable finds the definitions that the manifest's callables or the
// top-level code of the import closure lead to. When unsure, it includes them.
func (p *program) reachable() *reach {
	r := p.newReach()
	if p.bundle == nil { // no entry is known
		p.unsure = true
		return r
	}
	r.watchesSubclasses = slices.ContainsFunc(p.modules, func(m *module) bool {
		return m.file != nil && (strings.Contains(m.file.Source, "__init_subclass__") || strings.Contains(m.file.Source, "metaclass"))
	})
	r.enter = func(m *module, d pyast.Def) {
		if d.Node == d.Stmt {
			r.enterDefinition(m, d.Node)
		} else if r.definesKernel(m, d.Stmt) && r.once(d.Stmt) {
			r.execute(m, d.Value)
		}
	}
	for _, row := range p.bundle.Rows() {
		m := p.byPath[row.Source]
		if m == nil {
			continue
		}
		callables := []string{row.Entry, row.Prepare, row.Setup}
		if row.OverridePoint != "" {
			callables = append(callables, row.Entry+"_ref")
		}
		if row.Artifact != nil {
			for _, plan := range row.Artifact.Plans {
				for _, export := range plan.Steps {
					callables = append(callables, export.Factory)
				}
			}
		}
		for _, name := range callables {
			if name != "" {
				r.add(p.member(m, name, 0))
			}
		}
		if len(p.member(m, row.Entry, 0).vars) == 0 && row.Artifact == nil {
			r.escape(m)
		}
	}
	for _, m := range p.modules {
		if m.imported && m.file != nil {
			r.execute(m, m.file.Root)
		}
	}
	r.run()
	return r
}

// execute follows the references in code that runs. A definition in it is
// entered only if something else refers to it.
func (r *reach) execute(m *module, code *pyast.Node) {
	pyast.Walk(code, func(n *pyast.Node) bool {
		switch n.Kind {
		case pyast.FunctionDef, pyast.AsyncFunctionDef, pyast.ClassDef:
			r.define(m, n)
		case pyast.Assign:
			return !r.definesKernel(m, n)
		case pyast.Import, pyast.ImportFrom:
			r.importSibling(m, n)
		case pyast.Name, pyast.Attribute:
			if r.opensNamespace(m, n) {
				r.escape(m)
			}
			r.execute(m, r.refer(m, n))
		default:
			return true
		}
		return false
	})
}

// define follows the parts of a def or class statement that run when it is executed:
// decorators, defaults, bases and a class's body.
func (r *reach) define(m *module, def *pyast.Node) {
	for part := def.First; part != nil; part = part.Next {
		if part.Field != pyast.Body || def.Kind == pyast.ClassDef {
			r.execute(m, part)
		}
	}
	// A decorator, a base or a metaclass may register what it is given.
	registered := def.Child(pyast.Keywords) != nil || r.watchesSubclasses && def.Child(pyast.Args) != nil
	for decorator := range def.Children(pyast.Decorators) {
		registered = registered || !r.isJIT(m, decorator, 0) && !slices.ContainsFunc(r.decoratorNames(m, decorator), keepsNoRecord)
	}
	if registered {
		r.enterDefinition(m, def)
	}
}

// keepsNoRecord reports whether a decorator is known not to register its function
// anywhere.
func keepsNoRecord(decorator string) bool {
	switch root, _, _ := strings.Cut(decorator, "."); root {
	case "triton", "functools", "dataclasses", "typing", "contextlib":
		return true
	}
	switch decorator {
	case "builtins.staticmethod", "builtins.classmethod", "builtins.property", "torch.no_grad", "torch.inference_mode", "torch.compile":
		return true
	}
	return false
}

// enterDefinition follows the body of a function, or all the members of a class.
func (r *reach) enterDefinition(m *module, def *pyast.Node) {
	if !r.once(def) {
		return
	}
	if def.Kind == pyast.ClassDef {
		for _, b := range m.names.Scope(def).Bindings {
			r.add(meaning{vars: []variable{{m, b}}})
		}
		return
	}
	for stmt := range def.Children(pyast.Body) {
		r.execute(m, stmt)
	}
}

// definesKernel recognises "k = triton.jit(f)", which like a def runs nothing until k is used.
func (r *reach) definesKernel(m *module, stmt *pyast.Node) bool {
	if stmt.Kind != pyast.Assign || stmt.First.Kind != pyast.Name || stmt.First.Next.Kind != pyast.Call {
		return false
	}
	call := stmt.First.Next
	if call.First.Kind == pyast.Call && r.is(m, call.First.First, "triton.autotune", "triton.heuristics") {
		return true
	}
	return wrappedFunction(call) != nil && r.isJIT(m, call.First, 0)
}

// opensNamespace reports whether n gives access to a module's variables by strings.
func (r *reach) opensNamespace(m *module, n *pyast.Node) bool {
	if n.Kind == pyast.Name && (n.Text == "globals" || n.Text == "vars" || n.Text == "locals" || n.Text == "eval" || n.Text == "exec") {
		return true
	}
	for _, name := range m.names.Candidates(n) {
		if strings.HasPrefix(name+".", "sys.modules.") || name == "sys._getframe" || strings.HasPrefix(name, "inspect.") {
			return true
		}
	}
	return false
}

// importSibling marks a file in the same folder as reached when an import has its
// name. The importing file may have put its own folder on sys.path.
func (r *reach) importSibling(m *module, stmt *pyast.Node) {
	for alias := range stmt.Children(pyast.Items) {
		name := alias.Text
		if stmt.Kind == pyast.ImportFrom {
			name = stmt.Text
		}
		if len(name) > maxDottedName || r.isLocal(m, name) {
			continue
		}
		if sibling := r.byPath[path.Join(path.Dir(m.path), name+".py")]; sibling != nil && sibling != m {
			r.escape(sibling)
		}
	}
}
