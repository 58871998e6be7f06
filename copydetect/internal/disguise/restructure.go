package disguise

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/internal/text/cutoken"
	py "github.com/cacheon-go/cacheon/internal/text/pyast"
)

// Restructuring returns the disguises that move or add operations, and so change a function's own steps.
func Restructuring(cuda bool) []Disguise {
	if cuda {
		return []Disguise{
			{"new-helpers", extractCUDA("__device__ auto %s(%s) { return %s; }\n", "auto ")},
			{"macros", extractCUDA("#define %s(%s) (%s)\n", "")},
		}
	}
	alone := func(name string, change func(*tree)) Disguise {
		apply := onTree(name, change).apply
		return Disguise{name, func(src string, rng *rand.Rand) (string, string) { return apply(src, rng), "" }}
	}
	return []Disguise{alone("new-helpers", (*tree).extractHelpers), alone("identities", (*tree).addIdentities), {"re-exports", reexport}}
}

// computed visits the value of each assignment that is an operator or a call.
func (t *tree) computed(visit func(value *py.Node)) {
	t.assignments(func(n *py.Node, _ string) {
		if v := n.Child(py.Value); v.Is(py.BinOp) || v.Is(py.Call) {
			visit(v)
		}
	})
}

// extractHelpers moves every other computed value to a function of the variables that it reads.
func (t *tree) extractHelpers() {
	t.computed(func(value *py.Node) {
		var params []string
		py.Walk(value, func(n *py.Node) bool {
			if b := t.Names().Binding(n); b != nil && n.Is(py.Name) && b.Scope.Node.IsFunction() && !slices.Contains(params, n.Text) {
				params = append(params, n.Text)
			}
			return true
		})
		if call := fresh(t.rng) + "(" + strings.Join(params, ", ") + ")"; t.rng.IntN(2) == 0 {
			t.replace(value.Pos, value.End, call)
			t.insert(int32(len(t.Source)), "\ndef "+call+":\n    return ("+t.Text(value)+")\n")
		}
	})
}

func (t *tree) addIdentities() {
	forms := []string{"(%s) * 1", "0 + (%s)", "-(-(%s))", "(%s) ** 1", "(%s) * NEUTRAL"}
	t.computed(func(value *py.Node) {
		t.replace(value.Pos, value.End, fmt.Sprintf(forms[t.rng.IntN(len(forms))], t.Text(value)))
	})
	t.insert(int32(len(t.Source)), "\nNEUTRAL = 1\n")
}

// reexport calls each library function by a new name, which the second file gives it.
func reexport(src string, rng *rand.Rand) (main, part string) {
	t, names := parse(src, rng), renamer{}
	t.walk(t.Root, func(n *py.Node) {
		if !n.Is(py.Call) {
			return
		}
		source := t.Names().Qualified(n.First)
		if dot := strings.LastIndexByte(source, '.'); dot > 0 && source[0] != '.' {
			if names[source] == "" {
				names.add(source, rng)
				part += fmt.Sprintf("from %s import %s as %s\n", source[:dot], source[dot+1:], names[source])
				t.insert(int32(len(t.Source)), "\nfrom .part import "+names[source])
			}
			t.replace(n.First.Pos, n.First.End, names[source])
		}
	})
	return t.apply(t.Source), part
}

// extractCUDA moves each initial value to the second file, as a function or macro of the names in it.
func extractCUDA(format, paramType string) func(string, *rand.Rand) (main, part string) {
	return func(src string, rng *rand.Rand) (main, part string) {
		u := tokenize(src, rng)
		for _, d := range u.declarations() {
			value := span{d.name + 2, d.to - 1}
			if text := u.get(value); strings.Contains(text, ">(") || strings.Contains(text, "> ::") {
				continue // the names in a template's brackets are no values
			}
			var args, params []string
			for i := value.from; i < value.to; i++ {
				isType := u.is(i, "int", "float", "size_t", "unsigned", "const") || u.is(i+1, "(", "::")
				if name := u.at(i).Text; u.at(i).Kind == cutoken.Ident && !isType && !u.is(i-1, ".", "->", "::") && !slices.Contains(args, name) {
					args, params = append(args, name), append(params, paramType+name)
				}
			}
			name := fresh(rng)
			part += fmt.Sprintf(format, name, strings.Join(params, ", "), strings.ReplaceAll(u.get(value), "\n", " "))
			u.put(value, name+"("+strings.Join(args, ", ")+")")
		}
		return "#include \"part.cuh\"\n" + strings.Join(u.text, ""), part
	}
}
