package copydetect

import (
	"slices"

	"github.com/cacheon-go/cacheon/copydetect/internal/flow"
)

// judge gives our verdict. A bundle is a copy of the earliest entry whose undisclosed work it
// holds. If all that it holds is disclosed, it is derived work, or else a copy of the last such
// entry for adding too little. Any other report names the entry most resembled.
func (ix *Index) judge(e *Entry, candidates []int32) Report {
	s := ix.newSuspect(e)
	var owner, parent *Entry
	var best, inherited finding
	note := func(of *Entry, f finding) {
		if f.verdict == Copy || f.verdict == Advisory && (f.found > best.found || owner == nil) {
			owner, best = of, f
		} else if owner == nil && f.share > best.share {
			best = finding{share: f.share}
		}
	}
	for i := 0; i < len(ix.library) && best.verdict != Copy; i++ {
		note(&ix.library[i], s.judgeLibrary(&ix.library[i]))
	}
	for _, earlier := range ix.disclosedFirst(candidates, e) {
		// The author's own earlier entries are judged too, because they show which code the author had
		// first. So are those after a copy has been found, for the shares.
		f := s.judge(&earlier.Entry)
		if sameAuthor(&earlier.Entry, e) || best.verdict == Copy {
			continue
		}
		if f.verdict == Copy && ix.isCopy(earlier) {
			f.verdict = Advisory
		}
		if f.verdict == Copy && earlier.disclosedTo(e) {
			parent, inherited = &earlier.Entry, f
		} else {
			note(&earlier.Entry, f)
		}
	}
	r := Report{Verdict: Clean, Work: s.work()}
	if parent != nil && best.verdict != Copy {
		if owner, best = parent, inherited; s.addsEnough() {
			best.verdict, r.Reason = Advisory, Derived
		}
	}
	if r.Share = best.share; owner != nil {
		r.Verdict, r.Owner, r.Matches = best.verdict, owner.ID, best.matches
	}
	return r
}

// disclosedFirst returns the candidates in order of arrival, except that an author's disclosed
// entries come before that author's others. Code is disclosed if any of them holds it.
func (ix *Index) disclosedFirst(candidates []int32, to *Entry) (records []*record) {
	for _, n := range candidates {
		r, at := ix.entries[n], -1
		if r.disclosedTo(to) {
			at = slices.IndexFunc(records, func(o *record) bool { return sameAuthor(&o.Entry, &r.Entry) && !o.disclosedTo(to) })
		}
		if at < 0 {
			at = len(records)
		}
		records = slices.Insert(records, at, r)
	}
	return records
}

// holder returns the first claim that covers a step of d, or nil.
func (s *suspect) holder(d *definition, step uint32, in form) *claim {
	for i := range s.claims {
		if d.stepIn(step, s.claims[i].steps[in]) {
			return &s.claims[i]
		}
	}
	return nil
}

// addsEnough reports whether the suspect adds real work to what it has from others. Only code
// that its entries reach counts, and no launcher or public function.
//
// A rewrite adds as many steps as it drops, so those count against it, unless the new ones are
// more than light rewriting makes.
func (s *suspect) addsEnough() bool {
	in := bestForm(s.Fingerprint, s.Fingerprint)
	v, defs, added := s.view(in), s.Fingerprint.readings[in].defs, map[uint32]bool{}
	vendored := v.vendored(defs)
	for i := range defs {
		d := &defs[i]
		if d.padding(in) || d.Role == flow.Glue || vendored[d.path] {
			continue
		}
		for _, step := range v.private(d) {
			if c := s.holder(d, step, in); c == nil || sameAuthor(c.by, s.Entry) {
				added[step] = true
			}
		}
	}
	kept, dropped := 0, 0
	for _, c := range s.claims {
		if !sameAuthor(c.by, s.Entry) {
			kept, dropped = kept+c.kept, dropped+c.dropped
		}
	}
	return len(added)-dropped >= small || len(added) >= 2*small && atLeast(len(added), half, kept)
}

// work divides the steps that the suspect's entries reach by where they come from. Any code
// has common steps, so those are public only in a function that has hardly any others.
func (s *suspect) work() (w Work) {
	in := bestForm(s.Fingerprint, s.Fingerprint)
	c, defs := s.index.commons[in](), s.Fingerprint.readings[in].defs
	total, public, from, vendored := 0, 0, map[*claim]int{}, c.vendored(defs)
	for i := range defs {
		d := &defs[i]
		if d.padding(in) {
			continue
		}
		var steps []uint32
		if !vendored[d.path] {
			steps = c.private(d)
		}
		total, public = total+len(d.Steps), public+len(d.Steps)-len(steps)
		for _, step := range steps {
			from[s.holder(d, step, in)]++
		}
	}
	if total == 0 {
		return w
	}
	share := func(steps int) float64 { return float64(steps) / float64(total) }
	inherited := 0
	for i := range s.claims {
		if c := &s.claims[i]; from[c] > 0 && !sameAuthor(c.by, s.Entry) {
			w.From = append(w.From, Source{c.by.ID, c.by.Author, share(from[c]), c.by.disclosedTo(s.Entry)})
			inherited += from[c]
		}
	}
	w.New, w.Inherited, w.Public = share(total-public-inherited), share(inherited), share(public)
	return w
}
