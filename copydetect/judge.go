package copydetect

import (
	"cmp"
	"slices"

	"github.com/cacheon-go/cacheon/copydetect/internal/flow"
)

// docs/copies.md gives the reason for each threshold.
const (
	half      = 0.5
	most      = 0.6
	nearlyAll = 0.75
	// small is the number of steps below which a function is too plain to prove anything by
	// its steps alone.
	small = 10
)

// A standard is what proves a copy in one form.
type standard struct {
	// ownable is the least weight that an author can own. A third of it is worth a notice.
	ownable int
	// enough is how much of a definition's weight must be found for it to count as taken.
	enough float64
}

// The literal form has half as many steps again, and more of them are rare by chance.
var standards = [...]standard{literal: {8 * unit, nearlyAll}, normal: {6 * unit, half}}

// takes reports whether later holds enough of the very steps of d. Two versions of a textbook
// routine may share its few rare steps and differ in the rest, and a large kernel may hold a
// small one by chance, so the less the evidence, the more of the steps it asks for.
func (st standard) takes(d, later *definition, own, shared weights) bool {
	evidence, weight := shared.total(), own.total()
	switch {
	case !atLeast(evidence, st.enough, weight):
		return false
	case evidence >= 2*st.ownable:
		return true
	case d.Role == flow.Kernel && (!atLeast(evidence, nearlyAll, weight) || evidence < st.ownable && 3*len(d.Steps) < len(later.Steps)):
		return false
	}
	return atLeast(len(shared), most, len(own))
}

// A finding records how much of one earlier entry's work a suspect holds.
type finding struct {
	verdict Verdict
	share   float64
	found   int // weight
	matches []Match
}

// A tally weighs what a suspect has of an entry's work. It counts each step once, however
// many definitions repeat it.
type tally struct {
	standard
	owned, found weights
	similar      weights // in the definitions that are shown as matches
	taken        weights // in the definitions that are taken
	work         weights // the part of taken that is no glue, and that either bundle calls
	kernel       bool    // is among those taken
}

// judge measures how much of e's own work the suspect holds, and records e's
// claim to it against the entries that follow.
func (s *suspect) judge(e *Entry) (f finding) {
	in := bestForm(e.Fingerprint, s.Fingerprint)
	t, c := tally{standards[in], weights{}, weights{}, weights{}, weights{}, weights{}, false}, claim{by: e}
	v, defs := s.view(in), e.Fingerprint.readings[in].defs
	vendored := v.vendored(defs)
	for i := range defs {
		d := &defs[i]
		if vendored[d.path] {
			continue
		}
		own := v.weigh(d, s.unclaimed(d, e, in))
		if len(own) == 0 {
			continue
		}
		later, shared := v.find(d, own)
		evidence, weight := shared.total(), own.total()
		similar := later != nil && (atLeast(evidence, half/2, weight) || evidence >= t.ownable)
		if similar || !d.unused {
			t.owned.merge(own)
			t.found.merge(shared)
		}
		if !similar {
			continue
		}
		t.similar.merge(shared)
		f.matches = append(f.matches, Match{d.place(), later.place(), len(own), len(shared), float64(weight) / unit, float64(evidence) / unit})
		taken := t.takes(d, later, own, shared) || in == literal && atLeast(len(shared), nearlyAll, len(own)) || v.cutOut(later, evidence, in)
		if !taken || evidence < t.ownable {
			if moved, ok := v.edited(d, later, own, shared); ok {
				taken, shared, c.steps[in] = true, own, append(c.steps[in], moved...)
			}
		}
		if !taken {
			continue
		}
		c.steps[in], c.holders = append(append(c.steps[in], d.Steps...), d.Linked...), append(c.holders, later)
		if t.taken.merge(shared); d.idle() && later.idle() {
			continue
		}
		if d.Role != flow.Glue {
			t.work.merge(s.restated(shared, d, later, in))
			c.kept, c.dropped = c.kept+len(shared), c.dropped+min(len(own)-len(shared), len(shared))
		}
		t.kernel = t.kernel || d.Role == flow.Kernel && 3*evidence >= t.ownable
	}
	var repeated []Match
	if !t.provesCopy() {
		repeated = s.repeated(e, in)
	}
	for _, m := range repeated {
		if !slices.ContainsFunc(f.matches, func(o Match) bool { return o.Earlier == m.Earlier }) {
			f.matches = append(f.matches, m)
		}
	}
	switch f.verdict = Clean; {
	case t.provesCopy(), len(repeated) > 1 && (3*t.work.total() >= t.ownable && repeated[0].whole() && repeated[1].whole() || s.speltAlike(e, repeated)):
		f.verdict = Copy
	case 3*t.similar.total() >= t.ownable, len(repeated) > 0 && repeated[0].whole():
		f.verdict = Advisory
	default:
		f.matches = nil
	}
	s.stake(c, in)
	if f.found = t.found.total(); f.found > 0 {
		// A share of next to nothing is measured against the least that can be owned.
		f.share = float64(f.found) / float64(max(t.owned.total(), t.ownable/3))
	}
	if f.verdict == Copy && len(repeated) > 1 {
		f.share = max(f.share, shareOfSteps(f.matches, defs))
	}
	slices.SortStableFunc(f.matches, func(a, b Match) int { return cmp.Compare(b.Evidence, a.Evidence) })
	return f
}

func (m *Match) whole() bool { return m.Shared == m.Steps }

// shareOfSteps is the share for kernels that weigh little or nothing.
func shareOfSteps(matches []Match, defs []definition) float64 {
	shared, all := 0, 0
	for _, m := range matches {
		shared += m.Shared
	}
	for i := range defs {
		all += len(defs[i].Steps)
	}
	return float64(shared) / float64(all)
}

// provesCopy asks for more if no kernel is taken, and not half of a bundle either, because
// helpers are passed around freely.
func (t *tally) provesCopy() bool {
	work := t.work.total()
	return work >= 3*t.ownable || work >= t.ownable && (t.kernel || atLeast(t.taken.total(), half, t.owned.total()))
}

// cutOut reports whether a later definition is a large piece of a larger earlier one.
func (v *view) cutOut(later *definition, evidence int, in form) bool {
	return evidence >= 3*standards[in].ownable && atLeast(evidence, nearlyAll, v.weigh(later, later.Steps).total())
}

// restated corrects what a match in the literal form proves by what the later function weighs
// in the normal one, since plain code has rare literal steps for the many ways to spell it. A
// function that holds nothing but d proves just that much, and any other no more.
func (s *suspect) restated(shared weights, d, later *definition, in form) weights {
	twin, total := s.twin(later, in), int64(shared.total())
	if twin == nil {
		return shared
	}
	proof := int64(s.view(normal).weigh(twin, twin.Steps).total()) * int64(standards[literal].ownable) / int64(standards[normal].ownable)
	if later.heldBy(d.Steps) < len(later.Steps) {
		proof = min(proof, total)
	}
	scaled := make(weights, len(shared))
	for step, weight := range shared {
		scaled[step] = int((int64(weight)*proof + total - 1) / total)
	}
	return scaled
}

// repeated returns up to two different kernels of e's that the suspect has nearly step for step,
// common steps included. Two people may write one plain kernel alike, but hardly two.
func (s *suspect) repeated(e *Entry, in form) (matches []Match) {
	v, public := s.view(in), map[Place]bool{}
	for _, d := range e.Fingerprint.readings[literal].defs {
		if d.Role == flow.Kernel {
			public[d.place()] = v.knows(&d)
		}
	}
	var first *definition
	for i := range e.Fingerprint.readings[in].defs {
		d := &e.Fingerprint.readings[in].defs[i]
		if d.Role != flow.Kernel || len(d.Steps) < small || public[d.place()] || !atLeast(len(s.unclaimed(d, e, in)), nearlyAll, len(d.Steps)) {
			continue
		}
		for _, o := range slices.Concat(v.defs.overlaps(d, 1), v.wholes.overlaps(d, 1)) {
			if !atLeast(o.shared, nearlyAll, len(d.Steps)) || !atLeast(o.shared, half, len(o.def.Steps)) {
				continue
			}
			m := Match{Earlier: d.place(), Later: o.def.place(), Steps: len(d.Steps), Shared: o.shared}
			if first == nil {
				first, matches = d, append(matches, m)
			} else if m.Later != matches[0].Later && !atLeast(first.heldBy(d.Steps), nearlyAll, min(len(d.Steps), len(first.Steps))) {
				return append(matches, m)
			}
		}
	}
	return matches
}

// speltAlike reports whether some matched kernels share rare steps as they are written. Kernels
// that are plain in the normal form still differ in that between two authors.
func (s *suspect) speltAlike(e *Entry, matches []Match) bool {
	v, defs, all := s.view(literal), e.Fingerprint.readings[literal].defs, weights{}
	for i := range defs {
		if d := &defs[i]; slices.ContainsFunc(matches, func(m Match) bool { return m.Earlier == d.place() }) {
			_, shared := v.find(d, v.weigh(d, s.unclaimed(d, e, literal)))
			all.merge(shared)
		}
	}
	return 3*all.total() >= standards[normal].ownable
}

// judgeLibrary is judge for a file of the validator's library. The validator forbids holding
// any of it, so short and common code counts too, if it is held as it is written.
func (s *suspect) judgeLibrary(file *Entry) finding {
	f := s.judge(file)
	if f.verdict == Copy {
		return f
	}
	var matches []Match
	v, defs, net, found, all := s.view(literal), file.Fingerprint.readings[literal].defs, 0, 0, 0
	for i := range defs {
		d, own := &defs[i], weights{}
		for _, step := range v.named.remove(d) {
			own[step] = 1
		}
		later, shared := v.find(d, own)
		if all += len(own); later != nil && atLeast(len(shared), nearlyAll, len(own)) {
			net, found = net+2*len(shared)-len(own), found+len(shared)
			matches = append(matches, Match{d.place(), later.place(), len(own), len(shared), float64(len(own)), float64(len(shared))})
		}
	}
	if net < small {
		return f
	}
	slices.SortStableFunc(matches, func(a, b Match) int { return cmp.Compare(b.Shared, a.Shared) })
	return finding{Copy, float64(found) / float64(all), found * unit, matches}
}

func atLeast(part int, share float64, whole int) bool {
	return 1000*int64(part) >= int64(1000*share)*int64(whole)
}
