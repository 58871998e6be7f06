package flow

import (
	"strings"
	"unicode"

	"github.com/cacheon-go/cacheon/internal/text/pyast"
)

// A Use says that the code behind the name By refers to Name. By is empty for code that runs
// without being named, such as the top level of a file.
//
// Names are bare, so uses overstate what a bundle can reach. That is the safe side: work that
// is out of reach earns its author no credit.
type Use struct{ By, Name string }

func (f *file) use(name string) {
	if u := (Use{f.user, name}); name != "" && (len(f.Uses) == 0 || f.Uses[len(f.Uses)-1] != u) {
		f.charge(32)
		f.Uses = append(f.Uses, u)
	}
}

// calledUnnamed reports whether a C++ function is called without its name: an operator, or a
// block of bindings such as PYBIND11_MODULE.
func calledUnnamed(name string) bool {
	return name == "operator" || strings.HasPrefix(name, "PYBIND11_") || strings.Contains(name, "TORCH_LIBRARY") || strings.HasPrefix(name, "TVM_FFI_")
}

// declared records who reaches a function or class without naming it. A class reaches its
// methods and its bases, and a decorator may register what it wraps.
func (p *python) declared(n *pyast.Node) {
	if p.class != nil {
		p.Uses = append(p.Uses, Use{p.class.Text, n.Text})
	}
	for c := n.First; c != nil; c = c.Next {
		if c.Field == pyast.Body {
			continue
		}
		pyast.Walk(c, func(e *pyast.Node) bool {
			if !e.Is(pyast.Name) && !e.Is(pyast.Attribute) {
				return true
			}
			p.Uses = append(p.Uses, Use{n.Text, e.Text})
			if c.Field == pyast.Decorators && (strings.Contains(e.Text, "register") || strings.HasSuffix(e.Text, "_op") || e.Text == "impl") {
				p.Uses = append(p.Uses, Use{Name: n.Text})
			}
			return true
		})
	}
}

// userOf returns the name that answers for what an assignment refers to. That is the variable
// if it is global or never read, unless a call might have other effects.
func (p *python) userOf(target, source *pyast.Node) string {
	b := p.names.Binding(target)
	if b == nil || source.Is(pyast.Call) || p.class != nil || b.Scope.Node.IsFunction() && b.Reads > 0 {
		return p.user
	}
	return target.Text
}

// useQuoted counts the words of a short string as names, since compiled kernels are looked up
// by name.
func (p *python) useQuoted(n *pyast.Node) {
	const longest = 200
	if n.IsStr() && len(n.Text) <= longest {
		for word := range strings.FieldsFuncSeq(n.Text, func(r rune) bool { return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) }) {
			p.use(word)
		}
	}
}
