package copydetect

import (
	"cmp"
	"slices"

	"github.com/cacheon-go/cacheon/copydetect/internal/flow"
	"github.com/cacheon-go/cacheon/internal/ordered"
)

// Thresholds. Sizes are in steps; docs/copies.md gives the reason for each.
const (
	takenShare   = 0.75 // A definition counts as taken if this much of it is found.
	linkedShare  = 0.95 // This much is needed if it is found only after inlining helpers or macros.
	similarShare = 0.5  // This much makes it evidence.

	noticeFloor = 10 // This many steps are advisory, or a copy if they are from the validator's library.
	novelFloor  = 13 // Any copy needs this many steps that are in no textbook routine.
	kernelFloor = 20 // This many make a copy of one kernel, or of all of a small bundle.
	bundleFloor = 24 // This many make a copy of a kernel with its helpers, or of most of a bundle.
	partFloor   = 36 // This many make a copy of any code but launch glue.
	largeFloor  = 60 // This many count even as a piece of a larger definition.
)

// A finding records how much of one earlier entry's work a suspect holds.
type finding struct {
	verdict Verdict
	share   float64
	found   int // steps
	matches []Match
}

// A suspect is a bundle being checked against earlier entries, in their order.
type suspect struct {
	defs, wholes *finder
	public       *finder
	// claims lists, for each definition of the suspect, the entries that had its code first. A
	// function with its helpers inlined may hold any definition, so claims to those are kept under
	// nil and are checked against every claim.
	claims map[*definition][]claim
	all    []claim // one for each entry
}

type claim struct {
	by    *Entry
	steps []uint32
}

func newSuspect(p *Fingerprint, public *finder) *suspect {
	return &suspect{defs: newFinder(p.defs), wholes: newFinder(p.wholes), public: public, claims: map[*definition][]claim{}}
}

// A pair is an earlier definition and the one of the suspect that holds most of it.
type pair struct {
	earlier, later *definition
	claimKey       *definition // later, or nil if that is a whole
}

// find looks for d in one of the suspect's functions, or else spread over its helpers.
func (s *suspect) find(d *definition) (p pair, ok bool) {
	evidence := func(o []overlap) bool {
		return len(o) > 0 && (atLeast(o[0].shared, similarShare, len(d.Steps)) || o[0].shared >= largeFloor)
	}
	one := s.defs.overlaps(d, 1)
	if ok = evidence(one); ok {
		if p = (pair{d, one[0].def, one[0].def}); one[0].shared == len(d.Steps) {
			return p, true
		}
	}
	whole := s.wholes.overlaps(d, 1)
	if !evidence(whole) || ok && whole[0].shared <= one[0].shared {
		return p, ok
	}
	if _, _, all := d.nearlyAll(d.Steps, whole[0].def); all || !ok {
		return pair{d, whole[0].def, nil}, true
	}
	return p, true
}

// own returns the steps of p.earlier that belong to e: those that are not public, and that no
// earlier entry had.
func (s *suspect) own(p pair, e *Entry) []uint32 {
	own := s.public.remove(p.earlier)
	claims := s.all
	if p.claimKey != nil {
		claims = slices.Concat(s.claims[p.claimKey], s.claims[nil])
	}
	for _, c := range claims {
		if !sameAuthor(c.by, e) {
			own = p.earlier.lacking(own, c.steps)
		}
	}
	return own
}

// taken divides the earlier definition's own steps into those found in the later one and those
// missing, and reports whether enough are found to call it taken.
func (p pair) taken(own []uint32) (found, missing []uint32, ok bool) {
	if found, missing, ok = p.earlier.nearlyAll(own, p.later); ok || p.claimKey == nil {
		return found, missing, ok
	}
	missing = subtract(own, p.later.Steps)
	if found = subtract(own, missing); len(found) >= largeFloor && atLeast(len(found), takenShare, len(p.later.Steps)) {
		return found, nil, true // the later definition is a large piece cut out of the earlier
	}
	return found, missing, atLeast(len(found), takenShare, len(own))
}

// nearlyAll is the test for code found only with helpers read in place. It is strict
// because two honest versions of a routine often differ in little but their helpers.
func (d *definition) nearlyAll(steps []uint32, in *definition) (found, missing []uint32, ok bool) {
	missing = d.lacking(steps, in.Steps)
	found = subtract(steps, missing)
	missing = slices.DeleteFunc(missing, func(s uint32) bool { return d.linked(s) == flow.Gone })
	return found, missing, atLeast(len(found), linkedShare, len(found)+len(missing))
}

// stake records which of the suspect's code e had first, so that later entries get no credit
// for it.
func (s *suspect) stake(e *Entry, claimed map[*definition][]uint32) {
	var all []uint32
	for d, steps := range claimed {
		all = append(all, steps...)
		s.claims[d] = append(s.claims[d], claim{e, ordered.Set(steps)})
	}
	if len(all) > 0 {
		s.all = append(s.all, claim{e, ordered.Set(all)})
	}
}

func (s *suspect) forgetClaims() {
	clear(s.claims)
	s.all = nil
}

// A tally counts each step once, however many definitions repeat it.
type tally struct {
	owned, similar []uint32
	novel          []uint32 // taken, in use, and not from a textbook
	taken, work    weight   // work leaves out glue, and helpers that neither bundle calls
	kernel         int      // the greatest weight of one kernel
}

// A weight is the number of steps found in the taken definitions, less the number missing from
// them. Missing steps count against a copy because independent code often comes close by
// chance, but seldom matches in full.
type weight struct{ found, missing []uint32 }

func (w *weight) add(found, missing []uint32) {
	w.found, w.missing = append(w.found, found...), append(w.missing, missing...)
}

func (w *weight) net(penalty int) int {
	return len(ordered.Set(w.found)) - penalty*len(ordered.Set(w.missing))
}

// partPenalty is what a missing step costs when only part of a bundle matches.
// A small kernel can be mostly a prologue that its whole family shares.
const partPenalty = 2

// judge measures how much of e's own work the suspect holds, and records e's
// claim to it against the entries that follow.
func (s *suspect) judge(e *Entry, library bool) finding {
	var pairs []pair
	var unmatched []*definition
	for i := range e.Fingerprint.defs {
		d := &e.Fingerprint.defs[i]
		if p, ok := s.find(d); ok {
			pairs = append(pairs, p)
		} else if !d.unused {
			unmatched = append(unmatched, d)
		}
	}
	f := finding{verdict: Advisory}
	var t tally
	claimed := map[*definition][]uint32{}
	for _, p := range pairs {
		own := s.own(p, e)
		shared := subtract(own, p.earlier.lacking(own, p.later.Steps))
		similar := len(shared) > 0 && atLeast(len(shared), similarShare, len(own)) || len(shared) >= largeFloor
		if similar || !p.earlier.unused {
			t.owned = append(t.owned, own...)
		}
		if !similar {
			continue
		}
		t.similar = append(t.similar, shared...)
		f.matches = append(f.matches, Match{p.earlier.place(), p.later.place(), len(own), len(shared)})
		shared, missing, ok := p.taken(own)
		if !ok {
			continue
		}
		for _, step := range shared {
			claimed[p.claimKey] = append(claimed[p.claimKey], step)
			if linked := p.earlier.linked(step); linked != flow.Gone {
				claimed[p.claimKey] = append(claimed[p.claimKey], linked)
			}
		}
		if t.taken.add(shared, missing); p.earlier.idle() && p.later.idle() {
			continue
		}
		if t.novel = append(t.novel, p.earlier.beyondTextbook(shared)...); p.earlier.Role != flow.Glue {
			t.work.add(shared, missing)
		}
		if p.earlier.Role == flow.Kernel {
			t.kernel = max(t.kernel, len(shared)-partPenalty*len(missing))
		}
	}
	s.stake(e, claimed)
	if f.found = len(ordered.Set(t.similar)); f.found < noticeFloor {
		return finding{verdict: Clean}
	}
	for _, d := range unmatched {
		t.owned = append(t.owned, s.public.remove(d)...)
	}
	owned := len(ordered.Set(t.owned))
	if f.share = float64(f.found) / float64(owned); t.provesCopy(owned, library) {
		f.verdict = Copy
	}
	slices.SortStableFunc(f.matches, func(a, b Match) int { return cmp.Compare(b.Shared, a.Shared) })
	return f
}

func (t *tally) provesCopy(owned int, library bool) bool {
	part, work, taken := t.work.net(partPenalty), t.work.net(1), t.taken.net(1)
	if library && taken >= noticeFloor {
		return true
	}
	if len(ordered.Set(t.novel)) < novelFloor {
		return false
	}
	return t.kernel >= kernelFloor ||
		work >= kernelFloor && taken == owned ||
		part >= partFloor ||
		part >= bundleFloor && t.kernel >= noticeFloor ||
		work >= bundleFloor && atLeast(taken, similarShare, owned) ||
		taken >= bundleFloor && atLeast(taken, takenShare, owned) && (work >= noticeFloor || taken == owned)
}

func atLeast(part int, share float64, whole int) bool {
	return 100*part >= int(100*share+0.5)*whole
}

// sameAuthor reports whether two entries are known to be one person's.
func sameAuthor(a, b *Entry) bool { return a.Author != "" && a.Author == b.Author }
