package copydetect

import (
	"cmp"
	"slices"

	"github.com/cacheon-go/cacheon/copydetect/internal/flow"
	"github.com/cacheon-go/cacheon/internal/ordered"
)

// Thresholds. Sizes are in steps; docs/copies.md gives the reason for each.
const (
	takenShare   = 0.75 // of a definition, for it to count as taken
	similarShare = 0.5  // of a definition, for it to be evidence

	noticeFloor = 10 // is worth a person's attention; of the validator's library, is a copy
	novelFloor  = 13 // of any copy, outside textbook routines
	kernelFloor = 20 // one kernel, or all of a small bundle
	bundleFloor = 24 // a kernel with its helpers, or most of a bundle
	partFloor   = 36 // any code but glue
	largeFloor  = 60 // a piece of a larger definition
)

// A finding is what one earlier entry has in a suspect.
type finding struct {
	verdict Verdict
	share   float64
	found   int // steps
	matches []Match
}

// A suspect is a bundle being checked against earlier entries, in their order.
type suspect struct {
	defs   *finder
	public *finder
	// claims lists, by definition of the suspect, who had its code first.
	claims map[*definition][]claim
}

type claim struct {
	by    *Entry
	steps []uint32
}

func newSuspect(p *Fingerprint, public *finder) *suspect {
	return &suspect{newFinder(p.defs), public, map[*definition][]claim{}}
}

// A tally counts each step once, however many definitions repeat it.
type tally struct {
	owned, similar []uint32
	novel          []uint32 // taken, in use, and not from a textbook
	taken, work    weight   // work leaves out glue, and helpers that neither bundle calls
	kernel         int      // the greatest weight of one kernel
}

// A weight is the steps found in the definitions taken, less those missing from
// them. Independent code comes close by chance, but seldom all the way.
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
	type pair struct{ earlier, later *definition }
	var pairs []pair
	var unmatched []*definition
	for i := range e.Fingerprint.defs {
		d := &e.Fingerprint.defs[i]
		if o := s.defs.overlaps(d, 1); len(o) > 0 && (atLeast(o[0].shared, similarShare, len(d.Steps)) || o[0].shared >= largeFloor) {
			pairs = append(pairs, pair{d, o[0].def})
		} else if !d.unused {
			unmatched = append(unmatched, d)
		}
	}
	f := finding{verdict: Advisory}
	var t tally
	claimed := map[*definition][]uint32{}
	for _, p := range pairs {
		own := s.public.remove(p.earlier)
		for _, c := range s.claims[p.later] {
			if !sameAuthor(c.by, e) {
				own = subtract(own, c.steps)
			}
		}
		missing := subtract(own, p.later.Steps)
		shared := subtract(own, missing)
		similar := len(shared) > 0 && atLeast(len(shared), similarShare, len(own)) || len(shared) >= largeFloor
		if similar || !p.earlier.unused {
			t.owned = append(t.owned, own...)
		}
		if !similar {
			continue
		}
		t.similar = append(t.similar, shared...)
		f.matches = append(f.matches, Match{p.earlier.place(), p.later.place(), len(own), len(shared)})
		if len(shared) >= largeFloor && atLeast(len(shared), takenShare, len(p.later.Steps)) {
			missing = nil // the later definition is a large piece cut out of the earlier
		} else if !atLeast(len(shared), takenShare, len(own)) {
			continue
		}
		claimed[p.later] = append(claimed[p.later], shared...)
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
	for d, steps := range claimed {
		s.claims[d] = append(s.claims[d], claim{e, ordered.Set(steps)})
	}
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
