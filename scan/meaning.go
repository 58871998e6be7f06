package scan

import (
	"path"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/internal/text/pyast"
)

// A variable is a binding with the file that it is in.
type variable struct {
	module  *module
	binding *pyast.Binding
}

// A meaning is everything that an expression may stand for, once imports and aliases are followed.
type meaning struct {
	external []string   // dotted names outside the bundle
	modules  []*module  // whole modules of the bundle
	vars     []variable // every variable passed through, the first included
}

func (m *meaning) merge(other meaning) {
	m.external, m.modules, m.vars = union(m.external, other.external), union(m.modules, other.modules), union(m.vars, other.vars)
}

func union[T comparable](a, b []T) []T {
	if len(a) == 0 {
		return slices.Clip(b)
	}
	for _, v := range b {
		if len(a) < maxHops && !slices.Contains(a, v) {
			a = append(a, v)
		}
	}
	return a
}

// meaningOf follows a name or a chain of attributes.
func (p *program) meaningOf(m *module, n *pyast.Node) meaning {
	var out meaning
	if n.Is(pyast.Name) {
		out.vars = []variable{{m, m.names.Binding(n)}}
	}
	for _, dotted := range m.names.Candidates(n) {
		out.merge(p.follow(m, dotted, 0))
	}
	return out
}

// local splits an imported name into the bundle's module where it starts, or nil, and the rest.
func (p *program) local(from *module, dotted string) (start *module, rest string) {
	rest = strings.TrimLeft(dotted, ".")
	first, _, _ := strings.Cut(rest, ".")
	if len(rest) == len(dotted) {
		if p.byName[first] == nil || first == "" {
			return nil, rest
		}
		return p.byName[""], rest
	}
	dir := from.path
	for range len(dotted) - len(rest) {
		dir = path.Dir(dir)
	}
	if dir == "." {
		dir = ""
	}
	return p.byName[moduleName(dir)], rest
}

func (p *program) isLocal(from *module, dotted string) bool {
	start, _ := p.local(from, dotted)
	return start != nil || dotted == "" || dotted[0] == '.'
}

// follow resolves an imported name through the bundle's own modules.
func (p *program) follow(from *module, dotted string, hops int) meaning {
	if len(dotted) > maxDottedName {
		return meaning{}
	}
	start, rest := p.local(from, dotted)
	if start == nil {
		return meaning{external: []string{dotted}}
	}
	out := meaning{modules: []*module{start}}
	for name := range strings.SplitSeq(rest, ".") {
		if name != "" {
			vars := out.vars
			out = p.attribute(out, name, hops)
			out.vars = union(out.vars, vars)
		}
	}
	return out
}

// attribute returns what one name means in the modules that of may stand for.
func (p *program) attribute(of meaning, name string, hops int) (out meaning) {
	for _, external := range of.external {
		if len(external)+len(name) < maxDottedName {
			out.external = append(out.external, external+"."+name)
		}
	}
	for _, m := range of.modules {
		out.merge(p.member(m, name, hops))
	}
	return out
}

type memberKey struct {
	in   *module
	name string
}

// member resolves one name inside one of the bundle's modules.
func (p *program) member(m *module, name string, hops int) meaning {
	key := memberKey{m, name}
	out, known := p.members[key]
	if known {
		return out
	}
	if !p.spend(hops) {
		return out
	}
	if sub := p.byName[strings.TrimPrefix(m.name+"."+name, ".")]; sub != nil {
		out.modules = []*module{sub}
	}
	if m.file != nil {
		b := m.names.Module.Lookup(name)
		bound := b != nil && len(b.Defs) > 0
		if bound {
			out.vars = []variable{{m, b}}
		} else if hook := m.names.Module.Lookup("__getattr__"); hook != nil {
			out.vars = []variable{{m, hook}}
		}
		p.members[key] = out // the answer within a cycle
		if bound {
			for _, imported := range m.names.CandidatesOf(b) {
				out.merge(p.follow(m, imported, hops+1))
			}
		}
		for i := 0; i < len(m.names.Stars) && p.spend(hops); i++ {
			source := p.follow(m, m.names.Stars[i].Text, hops+1)
			if bound {
				source.external = nil // a library is unlikely to replace the module's own name
			}
			out.merge(p.attribute(source, name, hops+1))
		}
	}
	p.members[key] = out
	return out
}

// spend reports whether the limits allow one more step.
func (p *program) spend(hops int) bool {
	p.budget--
	ok := p.budget > 0 && hops <= maxHops
	p.unsure = p.unsure || !ok
	return ok
}
