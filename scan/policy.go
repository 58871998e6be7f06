package scan

import (
	"strings"

	"github.com/cacheon-go/cacheon/internal/text/pyast"
	"github.com/cacheon-go/cacheon/problem"
)

// checkPolicy applies the source policy to a file. The validator matches names by
// their spelling, so a violation that shows only after an import is resolved is marked
// Extra.
func (p *program) checkPolicy(m *module) {
	pyast.Walk(m.file.Root, func(n *pyast.Node) bool {
		switch n.Kind {
		case pyast.Import:
			m.checkImport(n)
		case pyast.ImportFrom:
			p.checkImportFrom(m, n)
		case pyast.Call:
			m.checkCall(n)
		case pyast.Attribute:
			m.checkAttribute(n)
		case pyast.Subscript:
			if v := n.First; v.IsName("__builtins__") || v.IsName("__globals__") || v.IsName("__dict__") {
				m.refuse(n, problem.Errorf("subscript", "banned subscript on '%s'", v.Text).WithFix("refer to the object by its name"))
			}
		case pyast.Name:
			if len(m.names.Stars) > 0 && len(m.names.Binding(n).Defs) == 0 {
				for _, name := range m.names.Candidates(n) {
					p.checkImportedName(m, n, name)
				}
			}
		}
		return !m.full()
	})
}

func (m *module) checkImport(n *pyast.Node) {
	for alias := range n.Children(pyast.Items) {
		fix, banned := bannedImport(alias.Text)
		if alias.Text == "cacheon" {
			fix, banned = "import the part that you need, as in `from cacheon import slots`", true
		}
		if banned {
			m.refuse(m.placeOf(alias, n), problem.Errorf("import", "banned import '%.200s'", alias.Text).WithFix("%s", fix))
		}
	}
}

// placeOf returns part if it is on the line where its statement starts, which is where the validator reports it.
func (m *module) placeOf(part, stmt *pyast.Node) *pyast.Node {
	if m.file.Line(part.Pos) == m.file.Line(stmt.Pos) {
		return part
	}
	return stmt
}

func (p *program) checkImportFrom(m *module, n *pyast.Node) {
	if len(n.Text) > maxDottedName {
		n = &pyast.Node{Kind: n.Kind, Pos: n.Pos, First: n.First, Text: clipModule(n)}
	}
	for alias := range n.Children(pyast.Items) {
		if fix, banned := bannedImport(n.Module() + "." + alias.Text); banned {
			if n.Level() > 0 {
				fix = "rename your module; the validator ignores the leading dots"
			}
			m.refuse(n, problem.Errorf("import", "banned import from '%s'", n.Text).WithFix("%s", fix))
			return
		}
	}
	for alias := range n.Children(pyast.Items) {
		p.checkImportedName(m, m.placeOf(alias, n), pyast.ImportedName(n, alias))
	}
}

// clipModule shortens an absurdly long module name to what the rules read of it.
func clipModule(n *pyast.Node) string {
	module := n.Module()
	return n.Text[:min(n.Level(), 1)] + module[:min(len(module), maxDottedName)]
}

// checkImportedName refuses a banned callable that was imported by name from outside the bundle.
func (p *program) checkImportedName(m *module, at *pyast.Node, dotted string) {
	module, name := cutLast(dotted)
	var found problem.Problem
	if fix, banned := bannedAttribute(name); banned && !p.isLocal(m, module) {
		found = problem.Errorf("attribute", "banned attribute '%s', imported from '%s'", name, module).WithFix("%s", fix)
	} else if isLoad(name) && isDeserializer(module) {
		found = deserialization(dotted)
	} else {
		return
	}
	m.addExtra(at, found)
}

func cutLast(dotted string) (before, last string) {
	i := strings.LastIndexByte(dotted, '.')
	return dotted[:max(i, 0)], dotted[i+1:]
}

func isLoad(name string) bool { return name == "load" || name == "loads" }

func deserialization(name string) problem.Problem {
	return problem.Errorf("deserialize", "banned deserialization %s", name).
		WithFix("take tensors from the entry's arguments, and write constants as Python literals")
}

func (m *module) checkCall(n *pyast.Node) {
	if n.First.Kind != pyast.Name {
		return
	}
	name := n.First.Text
	if fix, banned := bannedBuiltin(name); banned {
		m.refuse(n, problem.Errorf("builtin", "banned builtin call '%s'", name).WithFix("%s", fix))
	} else if name == "getattr" || name == "setattr" || name == "delattr" {
		if attr := positional(n, 1); attr != nil && !attr.IsStr() {
			m.refuse(n, problem.Errorf("dynamic-attr", "%s() with an attribute name that is not a string literal", name).
				WithFix("write the name as a literal, or look the value up in a dict"))
		}
	}
}

// positional returns a call's i'th positional argument, or nil.
func positional(call *pyast.Node, i int) *pyast.Node {
	for arg := range call.Children(pyast.Args) {
		if i--; i < 0 {
			return arg
		}
	}
	return nil
}

func (m *module) checkAttribute(n *pyast.Node) {
	if fix, banned := bannedAttribute(n.Text); banned {
		m.refuse(n, problem.Errorf("attribute", "banned attribute '%s'", n.Text).WithFix("%s", fix))
	}
	if !isLoad(n.Text) {
		return
	}
	if v := n.First; v.Kind == pyast.Name && isDeserializer(v.Text) {
		m.refuse(n, deserialization(v.Text+"."+n.Text))
		return
	}
	for _, module := range m.names.Candidates(n.First) {
		if isDeserializer(module) {
			m.addExtra(n, deserialization(module+"."+n.Text))
			return
		}
	}
}
