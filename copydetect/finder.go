package copydetect

import (
	"cmp"
	"slices"
)

// A finder searches a fixed set of definitions for those that overlap a given one.
type finder struct {
	defs   []*definition
	byHash map[uint64]*definition
	// The definitions that hold a step form a list, from heads through links.
	heads map[uint32]head
	links []link
}

type head struct{ link, length int32 }
type link struct{ def, next int32 }

// maxHolders bounds how many definitions are listed for one step. A step that common does not
// tell definitions apart, and without the bound, comparing two large bundles would take time
// in proportion to the product of their sizes.
const maxHolders = 16

func newFinder(groups ...[]definition) *finder {
	steps := 0
	for _, defs := range groups {
		for i := range defs {
			steps += len(defs[i].Steps)
		}
	}
	f := &finder{byHash: map[uint64]*definition{}, heads: make(map[uint32]head, steps), links: make([]link, 1, steps+1)}
	for _, defs := range groups {
		for i := range defs {
			f.add(&defs[i])
		}
	}
	return f
}

func (f *finder) add(d *definition) {
	if f.byHash[d.hash] != nil {
		return
	}
	for _, s := range d.Steps {
		if h := f.heads[s]; h.length < maxHolders {
			f.heads[s] = head{int32(len(f.links)), h.length + 1}
			f.links = append(f.links, link{int32(len(f.defs)), h.link})
		}
	}
	f.byHash[d.hash], f.defs = d, append(f.defs, d)
}

type overlap struct {
	def    *definition
	shared int
}

// overlaps returns up to limit definitions that share steps with d, most first.
func (f *finder) overlaps(d *definition, limit int) []overlap {
	if same := f.byHash[d.hash]; same != nil {
		return []overlap{{same, countShared(d.Steps, same.Steps)}}
	}
	hits := make([]int32, 0, 128)
	lookUp := func(s uint32) {
		for l := f.heads[s].link; l != 0; l = f.links[l].next {
			hits = append(hits, f.links[l].def)
		}
	}
	for i, s := range d.Steps {
		if lookUp(s); d.Linked != nil && d.Linked[i] != s {
			lookUp(d.Linked[i])
		}
	}
	slices.Sort(hits)
	var found []overlap
	for i, def := range hits {
		if i == 0 || def != hits[i-1] {
			found = append(found, overlap{def: f.defs[def]})
		}
		found[len(found)-1].shared++
	}
	best := func(a, b overlap) int {
		return cmp.Or(cmp.Compare(b.shared, a.shared), cmp.Compare(len(a.def.Steps), len(b.def.Steps)), cmp.Compare(a.def.hash, b.def.hash))
	}
	// The lists may be cut short, so the leaders are counted again in full.
	slices.SortFunc(found, best)
	found = found[:min(len(found), limit+3)]
	for i, o := range found {
		found[i].shared = d.heldBy(o.def.Steps)
	}
	slices.SortFunc(found, best)
	return found[:min(len(found), limit)]
}

// remove returns d's steps less those of the definitions that d builds on. A definition that
// only shares a few common idioms with d does not count.
func (f *finder) remove(d *definition) []uint32 {
	const idioms, sources = 8, 8
	steps := d.Steps
	for _, o := range f.overlaps(d, sources) {
		if smaller := min(len(d.Steps), len(o.def.Steps)); o.shared >= min(smaller, idioms) && 2*o.shared >= smaller {
			steps = d.lacking(steps, o.def.Steps)
		}
	}
	return steps
}

// countShared and subtract take sorted sets. Their cost depends mainly on the length of the
// first.
func countShared(a, b []uint32) (n int) {
	for _, s := range a {
		i, ok := slices.BinarySearch(b, s)
		if b = b[i:]; ok {
			n++
		}
	}
	return n
}

func subtract(a, b []uint32) (rest []uint32) {
	for _, s := range a {
		i, ok := slices.BinarySearch(b, s)
		if b = b[i:]; !ok {
			rest = append(rest, s)
		}
	}
	return rest
}
