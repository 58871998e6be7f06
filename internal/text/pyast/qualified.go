package pyast

import (
	"slices"
	"strings"
)

// These bounds keep chains of aliases from costing more than linear time.
const (
	maxCandidates    = 8
	maxQualifiedName = 256
	maxAliasChain    = 64
	// Names longer than maxFreeName share an allowance in proportion to the file, or
	// each of its variables could keep several. Past that they are unresolved.
	maxFreeName = 64
)

// importedNames is what a binding or an expression may stand for.
type importedNames struct {
	names []string
	other bool // it may also be something else
	seen  bool
}

// Qualified returns the imported dotted name that a Name or a chain of
// attributes stands for, such as "triton.language.load" for tl.load, following
// plain assignments. A relative import keeps its dots. It returns "" unless
// every place that binds the name agrees.
func (ns *Names) Qualified(n *Node) string {
	if in := ns.imported(n, 0); len(in.names) == 1 && !in.other {
		return in.names[0]
	}
	return ""
}

// Candidates is like [Names.Qualified] but returns every imported name that n
// may stand for, star imports included. The caller must not change the result.
func (ns *Names) Candidates(n *Node) []string { return ns.imported(n, 0).names }

// CandidatesOf is [Names.Candidates] for a variable.
func (ns *Names) CandidatesOf(b *Binding) []string { return b.imported.names }

// ImportedName returns what an alias of an import statement binds: the first
// component for "import a.b", and otherwise the whole dotted name.
func ImportedName(stmt, alias *Node) string {
	switch {
	case stmt.Kind == ImportFrom && strings.HasSuffix(stmt.Text, "."):
		return stmt.Text + alias.Text
	case stmt.Kind == ImportFrom:
		return stmt.Text + "." + alias.Text
	case alias.First != nil:
		return alias.Text
	}
	root, _, _ := strings.Cut(alias.Text, ".")
	return root
}

func (ns *Names) imported(n *Node, chain int) importedNames {
	var buf [8]string
	attrs, length := buf[:0], 0
	for ; n.Is(Attribute) && length <= maxQualifiedName; n = n.First {
		attrs, length = append(attrs, n.Text), length+1+len(n.Text)
	}
	if !n.Is(Name) || chain > maxAliasChain {
		return importedNames{other: true}
	}
	base := ns.importsOf(ns.Binding(n), chain)
	if len(attrs) == 0 || len(base.names) == 0 {
		return base
	}
	slices.Reverse(attrs)
	out, suffix := importedNames{other: base.other}, strings.Join(attrs, ".")
	for _, name := range base.names {
		out.add(name + "." + suffix)
	}
	return out
}

// importsOf changes b only on the first call, which [resolve] makes.
func (ns *Names) importsOf(b *Binding, chain int) importedNames {
	if b.imported.seen {
		return b.imported
	}
	b.imported = importedNames{seen: true, other: true} // the answer within a cycle
	out := importedNames{seen: true, other: len(b.Defs) == 0}
	for _, d := range b.Defs {
		switch {
		case d.Node.Kind == Alias && len(d.Stmt.Text) <= maxQualifiedName:
			out.add(ImportedName(d.Stmt, d.Node))
		case d.Value != nil:
			in := ns.imported(d.Value, chain+1)
			out.other = out.other || in.other
			for _, name := range in.names {
				out.add(name)
			}
		default:
			out.other = true
		}
	}
	if len(b.Defs) == 0 {
		for _, star := range ns.Stars[:min(len(ns.Stars), maxCandidates)] {
			if len(star.Text) <= maxQualifiedName {
				out.add(ImportedName(star, &Node{Text: b.Name}))
			}
		}
	}
	tooLong := func(name string) bool {
		if len(name) > maxFreeName {
			ns.room -= len(name)
		}
		return len(name) > maxFreeName && ns.room < 0
	}
	known := len(out.names)
	out.names = slices.DeleteFunc(out.names, tooLong)
	out.other = out.other || len(out.names) < known
	b.imported = out
	return out
}

func (in *importedNames) add(name string) {
	switch {
	case slices.Contains(in.names, name):
	case len(name) > maxQualifiedName || len(in.names) == maxCandidates:
		in.other = true
	default:
		in.names = append(in.names, name)
	}
}
