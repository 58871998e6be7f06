package resolve

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/closure"
	"github.com/cacheon-go/cacheon/internal/text/pyast"
	"github.com/cacheon-go/cacheon/internal/text/spell"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
)

// checkFunctions warns where a function that a row names is not defined, or
// cannot take the slot's arguments. It stays silent when the source does not show.
func checkFunctions(slots map[string]*catalog.Slot, b *manifest.Bundle, rows []manifest.Row) problem.List {
	var list problem.List
	checked := map[[4]string]bool{}
	for _, row := range rows {
		slot := cmp.Or(slots[row.Slot], &catalog.Slot{})
		check := func(key, name string, args []catalog.Arg) {
			id := [4]string{row.Slot, row.Source, key, name}
			if checked[id] || len(list) >= maxListed {
				return
			}
			checked[id] = true
			if p, ok := checkFunction(b.Tree, row, key, name, args); ok {
				list = append(list, p)
			}
		}
		switch {
		case b.Rules().UsesAddresses(): // checkAddressRows knows these calls
		case len(row.AOTExports) > 0: // the validator launches these itself
		case row.OverridePoint != "": // it calls the override's reference in place of the entry
			check("entry", row.Entry+"_ref", nil)
		default:
			check("entry", row.Entry, slot.Args)
			if row.Prepare != "" {
				check("prepare", row.Prepare, slot.PrepareArgs)
			}
		}
	}
	return list
}

func checkFunction(t *manifest.Tree, row manifest.Row, key, name string, args []catalog.Arg) (problem.Problem, bool) {
	if plainlyFits(t, row.Source, name, len(args)) {
		return problem.Problem{}, false
	}
	found := findDefinition(t, row.Source, name, map[[2]string]bool{})
	if found.absent {
		fix := "define it at the top level of the file, or name another function"
		if file, err := closure.Parse(t, found.path); err == nil {
			var defined []string
			for _, b := range file.Names().Module.Bindings {
				if len(b.Defs) > 0 {
					defined = append(defined, b.Name)
				}
			}
			if near := spell.Nearest(found.name, defined); near != "" {
				fix = "the file defines " + near + "; use one spelling in both places"
			}
		}
		return problem.Warnf("entry_undefined", "%s does not define %s", found.path, found.name).In(row.Place(key)).WithFix("%s", fix), true
	}
	if found.def == nil || len(args) == 0 {
		return problem.Problem{}, false
	}
	why := callFault(found.file, found.def, len(args))
	if why == "" {
		return problem.Problem{}, false
	}
	names := make([]string, len(args))
	for i, arg := range args {
		names[i] = arg.Name
	}
	return problem.Warnf("entry_signature", "%s cannot be the %s of %s: %s", name, key, row.Slot, why).
		In(closure.Place(found.path, found.file, found.def)).WithFix("write def %s(%s):", name, strings.Join(names, ", ")), true
}

// plainlyFits recognises the usual case, a top-level def that takes n arguments, so
// that the file's names need not be resolved.
func plainlyFits(t *manifest.Tree, path, name string, n int) bool {
	file, err := closure.Parse(t, path)
	if err != nil {
		return false
	}
	for stmt := range file.Root.Children(pyast.Body) {
		if stmt.IsFunction() && stmt.Text == name {
			return callFault(file, stmt, n) == ""
		}
	}
	return false
}

// A definition is what the sources show of a module's attribute.
type definition struct {
	path, name string
	absent     bool // certainly not defined
	file       *pyast.File
	def        *pyast.Node // its def or lambda, if it has exactly one
}

// maxHops bounds a chain of imports and assignments.
const maxHops = 64

// findDefinition follows imports within the bundle and plain assignments.
func findDefinition(t *manifest.Tree, path, name string, seen map[[2]string]bool) definition {
	found := definition{path: path, name: name}
	key := [2]string{path, name}
	file, err := closure.Parse(t, path)
	if err != nil || seen[key] || len(seen) > maxHops {
		return found
	}
	seen[key], found.file = true, file
	names := file.Names()
	binding := names.Module.Lookup(name)
	if binding == nil || len(binding.Defs) == 0 {
		hook := names.Module.Lookup("__getattr__")
		found.absent = hook == nil || len(hook.Defs) == 0
		for _, star := range names.Stars {
			from, ok := closure.Module(t, path, star.Text)
			if !ok {
				return definition{}
			}
			if d := findDefinition(t, from, name, seen); !d.absent {
				return d
			}
		}
		return found
	}
	switch d := binding.Defs[0]; {
	case len(binding.Defs) > 1:
	case d.Node.IsFunction():
		found.def = d.Node
	case d.Value.Is(pyast.Lambda):
		found.def = d.Value
	case d.Value.Is(pyast.Name):
		if target := findDefinition(t, path, d.Value.Text, seen); !target.absent { // else perhaps a builtin
			return target
		}
	case d.Stmt.Is(pyast.ImportFrom) && len(closure.Imports(t, path, d.Stmt)) == 1:
		if from, ok := closure.Module(t, path, d.Stmt.Text); ok {
			return findDefinition(t, from, d.Node.Text, seen)
		}
	}
	return found
}

// callFault says why a function cannot be called with n positional arguments.
func callFault(file *pyast.File, def *pyast.Node, n int) string {
	if why, plain := definitionFault(file, def); why != "" || !plain {
		return why
	}
	return parameterFault(def, n)
}

// definitionFault says why a function cannot be an entry at all, and reports
// whether its parameters are those that a caller sees.
func definitionFault(file *pyast.File, def *pyast.Node) (why string, plain bool) {
	if decorator := def.Child(pyast.Decorators); decorator != nil {
		if decorator.Is(pyast.Call) {
			decorator = decorator.Child(pyast.Func)
		}
		switch file.Names().Qualified(decorator) {
		case "triton.jit", "triton.autotune", "triton.heuristics":
			return "it is a Triton kernel, which a plain function must launch on a grid", false
		case "torch.no_grad", "torch.inference_mode", "torch.compile":
			if def.Count(pyast.Decorators) > 1 {
				return "", false
			}
		default:
			return "", false // the decorator may change the signature
		}
	}
	if def.Is(pyast.AsyncFunctionDef) {
		return "it is async, so calling it runs nothing", false
	}
	return "", true
}

// parameterFault says why a function's parameters do not take n positional arguments.
func parameterFault(def *pyast.Node, n int) string {
	least, most, params := 0, 0, def.Child(pyast.Params)
	for p := params.First; p != nil; p = p.Next {
		required := p.Child(pyast.Default) == nil
		if p.Field == pyast.KwOnly && required {
			return "its parameter " + p.Text + " must be passed by keyword, and the slot passes none"
		}
		if p.Field == pyast.PosOnly || p.Field == pyast.Args {
			if most++; required {
				least++
			}
		}
	}
	switch {
	case n < least:
		return fmt.Sprintf("it needs %d arguments, and the slot passes %d", least, n)
	case n > most && params.Child(pyast.VarArg) == nil:
		return fmt.Sprintf("the slot passes %d arguments, and it takes at most %d", n, most)
	}
	return ""
}
