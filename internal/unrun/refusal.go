package unrun

import (
	"slices"

	"github.com/cacheon-go/cacheon/internal/text/pyast"
)

// namesMissing reports whether code reads a name that only a failed import left unbound, or bound to None.
func (p *program) namesMissing(c code) (missing bool) {
	pyast.Walk(c.Node, func(n *pyast.Node) bool {
		if n.Kind == pyast.Name && n.Op == pyast.Load {
			missing = missing || slices.ContainsFunc(p.definitions(c.at(n)), func(d definition) bool {
				return d.target.Kind == pyast.Alias && p.why[d.stmt.Node] >= failedImport
			})
		}
		return !missing
	})
	return missing
}

// refusesMachine reports whether a line fails only because this is not the arena.
func (p *program) refusesMachine(path string, line int) (refuses bool) {
	for _, f := range p.files {
		if f.path != path {
			continue
		}
		holds := func(n *pyast.Node) bool { return code{f, n}.within([]int{line}, n.End) }
		guarded := false
		pyast.Walk(f.Root, func(n *pyast.Node) bool {
			if n != f.Root && (n.Kind.IsExpr() || !holds(n)) {
				return false
			}
			switch c := (code{f, n}); n.Kind {
			case pyast.Assert:
				refuses = guarded || p.turn(c.child(pyast.Test), true) >= failedImport
			case pyast.Raise:
				refuses = guarded
			case pyast.Expr, pyast.Assign, pyast.AnnAssign, pyast.Return:
				refuses = p.namesMissing(c)
			case pyast.FunctionDef:
				for d := range n.Children(pyast.Decorators) {
					refuses = refuses || holds(d) && p.namesMissing(c.at(d))
				}
			case pyast.If:
				otherwise := n.Child(pyast.OrElse)
				guarded = guarded || p.turn(c.child(pyast.Test), otherwise != nil && line >= f.Line(otherwise.Pos)) >= failedImport
			case pyast.Try:
				_, why := p.swallowed(c)
				guarded = guarded || why >= failedImport
			}
			// "if x.is_cuda: return ..." leaves what follows to other machines.
			for s := n.First; s != nil && f.Line(s.End) < line; s = s.Next {
				if c := (code{f, s}); s.Kind == pyast.If && fallsThrough(c.block(pyast.Body)) == 0 && c.ran() {
					guarded = guarded || s.Child(pyast.Body).Kind != pyast.Raise && p.turn(c.child(pyast.Test), true) >= failedImport
				}
			}
			return true
		})
	}
	return refuses
}
