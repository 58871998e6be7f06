package copydetect

import (
	"maps"
	"slices"

	"github.com/cacheon-go/cacheon/copydetect/internal/flow"
	"github.com/cacheon-go/cacheon/internal/ordered"
)

// A suspect is a bundle being checked against earlier entries, in their order.
type suspect struct {
	*Entry
	index  *Index
	views  [2]*view
	claims []claim
	twins  map[*definition]*definition
}

// A view is a suspect in one form.
type view struct {
	*commons
	defs, wholes *finder
}

// A claim records the definitions that a suspect has taken from an entry, so that later
// entries get no credit for them.
type claim struct {
	by    *Entry
	steps [2][]uint32 // by form
	// holders are the suspect's definitions that hold them. Kept and dropped count the steps
	// that those have and lack.
	holders       []*definition
	kept, dropped int
}

func (ix *Index) newSuspect(e *Entry) *suspect { return &suspect{Entry: e, index: ix} }

func (s *suspect) view(in form) *view {
	if s.views[in] == nil {
		r := &s.Fingerprint.readings[in]
		s.views[in] = &view{s.index.commons[in](), newFinder(r.defs), newFinder(r.wholes)}
	}
	return s.views[in]
}

// twin returns the normal reading of one of the suspect's functions in the literal form, or nil.
func (s *suspect) twin(d *definition, in form) *definition {
	if in == normal {
		return nil
	}
	if s.twins == nil {
		s.twins = map[*definition]*definition{}
		r, byPlace := &s.Fingerprint.readings, map[Place]*definition{}
		for _, lists := range [][2][]definition{{r[literal].defs, r[normal].defs}, {r[literal].wholes, r[normal].wholes}} {
			for i := range lists[1] {
				byPlace[lists[1][i].place()] = &lists[1][i]
			}
			for i := range lists[0] {
				s.twins[&lists[0][i]] = byPlace[lists[0][i].place()]
			}
		}
	}
	return s.twins[d]
}

// unclaimed returns the steps of d that belong to e: they are not named as public, and no
// earlier entry had them. Those of e's own author count only if they are disclosed.
func (s *suspect) unclaimed(d *definition, e *Entry, in form) []uint32 {
	steps := s.view(in).named.remove(d)
	for _, c := range s.claims {
		if !sameAuthor(c.by, e) || c.by.disclosedTo(s.Entry) {
			steps = d.lacking(steps, c.steps[in])
		}
	}
	return steps
}

// find returns the suspect's function that holds most of d's weight, alone or with its helpers,
// and the steps that it holds. If that has d's helpers inlined, the steps that inlining does away
// with are removed from own.
func (v *view) find(d *definition, own weights) (best *definition, shared weights) {
	const tries = 3
	most := 0
	for _, o := range slices.Concat(v.defs.overlaps(d, tries), v.wholes.overlaps(d, tries)) {
		total := 0
		for step, weight := range own {
			if d.stepIn(step, o.def.Steps) {
				total += weight
			}
		}
		if total > most {
			best, most = o.def, total
		}
	}
	if best == nil {
		return nil, nil
	}
	shared, inlined := make(weights, len(own)), false
	for step, weight := range own {
		if d.stepIn(step, best.Steps) {
			_, asWritten := slices.BinarySearch(best.Steps, step)
			shared[step], inlined = weight, inlined || !asWritten
		}
	}
	if inlined {
		maps.DeleteFunc(own, func(step uint32, _ int) bool { _, held := shared[step]; return !held && d.linked(step) == flow.Gone })
	}
	return best, shared
}

// stake records a claim. One that was made in the literal form covers the same functions of
// the suspect in the normal form.
func (s *suspect) stake(c claim, in form) {
	if len(c.holders) == 0 {
		return
	}
	for _, d := range c.holders {
		if twin := s.twin(d, in); twin != nil {
			c.steps[normal] = append(c.steps[normal], twin.Steps...)
		}
	}
	c.steps = [...][]uint32{ordered.Set(c.steps[literal]), ordered.Set(c.steps[normal])}
	s.claims = append(s.claims, c)
}

// sameAuthor reports whether two entries are known to be one person's.
func sameAuthor(a, b *Entry) bool { return a.Author != "" && a.Author == b.Author }
