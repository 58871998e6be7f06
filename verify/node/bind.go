package node

import (
	"maps"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/text/spell"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify"
)

// bind maps each matched module to the address that matches it. An address that matches no module is a failure.
func (t *trial) bind() (map[string]string, error) {
	bound := map[string]string{}
	for i, row := range t.rows {
		matched := map[string]bool{}
		for _, m := range t.served.Modules {
			if catalog.Address(row.Slot).Matches(m.Name) {
				bound[m.First], matched[m.First] = row.Slot, true
			}
		}
		if t.tallies[i].Modules = len(matched); len(matched) > 0 {
			continue
		}
		near, missing := nearest(row.Slot, t.served.Modules)
		p := problem.Errorf("address_unmatched", "%s matches no module of %s", row.Slot, t.model).
			In(row.Place()).WithFix("The nearest addresses there are %s.", strings.Join(near, ", "))
		return nil, &failure{Problem: p, outcome: verify.Fail, row: i, certain: true, misfit: otherInterface, lacks: missing}
	}
	return bound, nil
}

// nearest suggests existing addresses for one that matches nothing, the likeliest first. It also
// returns the segment that the model lacks, unless that segment is only misplaced or misspelt.
func nearest(address string, modules []module) (near, missing []string) {
	segments := strings.Split(address, ".")
	for depth := len(segments) - 1; depth >= 0; depth-- {
		parent := catalog.Address(strings.Join(append(segments[:depth:depth], "*"), "."))
		children := map[string]bool{}
		for _, m := range modules {
			if parent.Matches(m.Name) {
				children[m.Name[strings.LastIndexByte(m.Name, '.')+1:]] = true
			}
		}
		if len(children) == 0 {
			continue
		}
		names := slices.Sorted(maps.Keys(children))
		if i := slices.Index(names, spell.Nearest(segments[depth], names)); i > 0 {
			names = slices.Concat(names[i:i+1], names[:i], names[i+1:])
		}
		for _, name := range names[:min(len(names), 8)] {
			near = append(near, strings.TrimSuffix(string(parent), "*")+name)
		}
		if !slices.ContainsFunc(modules, func(m module) bool { return strings.HasSuffix(m.Name, "."+segments[depth]) }) {
			missing = segments[depth : depth+1]
		}
		break
	}
	return near, missing
}
