package unrun

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/closure"
	"github.com/cacheon-go/cacheon/internal/text/pyast"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
)

// A program is a bundle's Python with what is known of one run. It follows a name
// from one file to another, and an attribute to its assignments, by spelling alone.
type program struct {
	here, arena machine
	files       []*file
	rows        []manifest.Row
	// members holds what binds each name in a module, a class or an attribute.
	members map[string][]definition
	// calls holds the calls of each name.
	calls map[string][]code
	// modules are the names that the bundle's files and folders can be imported by,
	// extensions those of its CUDA sources, and exports the functions that these bind.
	modules, extensions, exports map[string]bool

	// why holds the reason for each skipped statement and failed import. A missing key means settled.
	why    map[*pyast.Node]reason
	turns  map[question]reason
	values map[valueKey]any
	asks   map[*pyast.Node]bool
	exits  map[*pyast.Node][]code
	depth  int

	followed map[*pyast.Node]reason
	// used holds the functions of CUDA extensions that are named on a line that ran.
	used  map[string]bool
	found map[string]problem.Problem
	// unlaunched holds the kernels among what was found, by name.
	unlaunched problem.List
}

type file struct {
	*pyast.File
	path                     string
	names                    *pyast.Names
	lines, entered, launched []int // sorted
	// owner maps an Arg to its function.
	owner map[*pyast.Node]*pyast.Node
}

// A code is a syntax node together with the file that it is in.
type code struct {
	*file
	*pyast.Node
}

func (c code) at(n *pyast.Node) code    { return code{c.file, n} }
func (c code) child(f pyast.Field) code { return c.at(c.Child(f)) }

// A definition is a statement that binds a name, and the value that it gives if that is plain to see.
type definition struct {
	stmt code
	// target is the Name, Attribute, Arg, Alias or definition that is bound.
	target, value *pyast.Node
}

var exported = regexp.MustCompile(`\.def\(\s*"(\w+)`)

func newProgram(b *manifest.Bundle, arena *catalog.Arena, run Run) *program {
	p := &program{
		here: machine{run.Architecture, run.Captured}, arena: machine{cmp.Or(arena.Architecture, run.Architecture, someGPU), true},
		rows: run.Rows, members: map[string][]definition{}, calls: map[string][]code{},
		modules: map[string]bool{}, extensions: map[string]bool{}, exports: map[string]bool{},
		why: map[*pyast.Node]reason{}, asks: map[*pyast.Node]bool{}, exits: map[*pyast.Node][]code{},
		followed: map[*pyast.Node]reason{}, used: map[string]bool{}, found: map[string]problem.Problem{},
	}
	var record Record
	record.Add(run.Record)
	for _, f := range b.Files() {
		switch ext := path.Ext(f.Path); ext {
		case ".py":
			top, _, _ := strings.Cut(strings.TrimSuffix(f.Path, ext), "/")
			p.modules[top] = true
		case ".cu":
			p.extensions[strings.TrimSuffix(path.Base(f.Path), ext)] = true
			for _, match := range exported.FindAllStringSubmatch(f.Data, -1) {
				p.exports[match[1]] = true
			}
		}
	}
	paths := slices.AppendSeq(slices.Clone(closure.Of(b).Python), maps.Keys(record.Lines))
	slices.Sort(paths)
	for _, name := range slices.Compact(paths) {
		if _, ok := b.File(name); !ok {
			continue
		}
		if parsed, err := closure.Parse(b.Tree, name); err == nil {
			p.add(&file{parsed, name, parsed.Names(), record.Lines[name], record.Entered[name], record.Launched[name], map[*pyast.Node]*pyast.Node{}})
		}
	}
	p.settle()
	return p
}

func (p *program) add(f *file) {
	p.files = append(p.files, f)
	for _, b := range f.names.Bindings {
		if b.Scope == f.names.Module || b.Scope.Node.Kind == pyast.ClassDef {
			for _, d := range b.Defs {
				p.members[b.Name] = append(p.members[b.Name], definition{code{f, d.Stmt}, d.Node, d.Value})
			}
		}
	}
	pyast.Walk(f.Root, func(n *pyast.Node) bool {
		switch n.Kind {
		case pyast.Assign, pyast.AnnAssign:
			for target := range n.Children(pyast.Target) {
				if target.Kind == pyast.Attribute {
					p.members[target.Text] = append(p.members[target.Text], definition{code{f, n}, target, n.Child(pyast.Value)})
				}
			}
		case pyast.AugAssign:
			if n.First.Kind == pyast.Attribute {
				p.members[n.First.Text] = append(p.members[n.First.Text], definition{code{f, n}, n.First, nil})
			}
		case pyast.Call:
			p.calls[n.First.Text] = append(p.calls[n.First.Text], code{f, n})
		case pyast.FunctionDef:
			for arg := n.Child(pyast.Params).First; arg != nil; arg = arg.Next {
				f.owner[arg] = n
			}
		}
		return true
	})
}

// maxDefinitions bounds the work on a name that is bound all over a bundle.
const maxDefinitions = 64

// definitions returns what may bind a name or an attribute.
func (p *program) definitions(c code) (defs []definition) {
	switch c.Kind {
	case pyast.Attribute:
		if !p.isLibrary(c.names.Qualified(c.Node)) {
			defs = p.members[c.Text]
		}
	case pyast.Name:
		b := c.names.Binding(c.Node)
		if b == nil {
			return nil
		}
		if len(b.Defs) == 0 && len(c.names.Stars) > 0 {
			defs = p.members[c.Text]
		}
		for _, d := range b.Defs[:min(len(b.Defs), maxDefinitions)] {
			own := definition{c.at(d.Stmt), d.Node, d.Value}
			if d.Stmt.Kind != pyast.ImportFrom || p.isLibrary(d.Stmt.Text) {
				defs = append(defs, own)
				continue
			}
			if p.why[d.Stmt] > settled {
				defs = append(defs, own)
			}
			for _, m := range p.members[d.Node.Text] {
				if m.target.Kind != pyast.Attribute && m.stmt.Node != d.Stmt && len(defs) < maxDefinitions {
					defs = append(defs, m)
				}
			}
		}
	}
	return defs[:min(len(defs), maxDefinitions)]
}

func top(dotted string) string {
	name, _, _ := strings.Cut(dotted, ".")
	return name
}

// isLibrary reports whether an imported name lies outside the bundle's Python.
func (p *program) isLibrary(dotted string) bool { return top(dotted) != "" && !p.modules[top(dotted)] }

// inArena reports whether the arena can import a module that may be missing here.
// The libraries are those of the worker's arena.py.
func (p *program) inArena(dotted string) bool {
	switch top(dotted) {
	case "triton", "numpy", "einops", "cuda", "cutlass", "tvm_ffi", "flashinfer", "deep_gemm", "sglang", "sgl_kernel", "cacheon", "cacheon_kernels":
		return true
	}
	return !p.isLibrary(dotted) || p.extensions[top(dotted)]
}

// arguments returns what the calls of its function pass for a parameter.
func (p *program) arguments(f *file, param *pyast.Node) (args []code) {
	def := f.owner[param]
	if def == nil {
		return nil
	}
	position := 0
	for arg := def.Child(pyast.Params).First; arg != param; arg = arg.Next {
		if arg.Text != "self" && arg.Text != "cls" {
			position++
		}
	}
	calls := p.calls[def.Text]
	for _, call := range calls[:min(len(calls), maxDefinitions)] {
		for i, arg := 0, call.First.Next; arg != nil; i, arg = i+1, arg.Next {
			if arg.Kind == pyast.Keyword && arg.Text == param.Text {
				args = append(args, call.at(arg.First))
			} else if arg.Kind != pyast.Keyword && i == position {
				args = append(args, call.at(arg))
			}
		}
	}
	return args
}

func (c code) line() int { return c.Line(c.Pos) }

// within reports whether one of the sorted lines lies in c, decorators included, up to the offset end.
func (c code) within(lines []int, end int32) bool {
	start := c.Pos
	if d := c.Child(pyast.Decorators); d != nil {
		start = d.Pos
	}
	i, _ := slices.BinarySearch(lines, c.Line(start))
	return i < len(lines) && lines[i] <= c.Line(end)
}

// ran reports whether any line of c ran.
func (c code) ran() bool { return c.within(c.lines, c.End) }

// called reports whether a function was called or, if it is a kernel, launched.
func (c code) called() bool { return c.within(c.entered, c.Pos) || c.within(c.launched, c.Pos) }

// block returns the statements in a field, less those that compile to nothing.
func (c code) block(field pyast.Field) (block []code) {
	for s := range c.Children(field) {
		switch {
		case s.Kind == pyast.Global, s.Kind == pyast.Nonlocal:
		case s.Kind == pyast.Expr && s.First.Kind == pyast.Constant:
		case s.Kind == pyast.AnnAssign && s.Child(pyast.Value) == nil:
		default:
			block = append(block, c.at(s))
		}
	}
	return block
}

// library returns the imported name that an expression, or the call of one, stands for.
func (c code) library() string {
	n := c.Node
	for n.Is(pyast.Call) {
		n = n.First
	}
	return c.names.Qualified(n)
}

// isKernel reports whether a function is device code, by its decorators.
func (c code) isKernel() bool {
	for d := range c.Children(pyast.Decorators) {
		if c.at(d).makesKernel() {
			return true
		}
	}
	return false
}

func (c code) makesKernel() bool {
	name := c.library()
	return top(name) != "torch" && (strings.HasSuffix(name, ".jit") || strings.HasSuffix(name, "cute.kernel"))
}
