package copydetect

import (
	"cmp"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/copydetect/internal/parity"
	"github.com/cacheon-go/cacheon/internal/ordered"
)

const referencePrefix = "validator_reference:"

// libraryEntries returns an entry for each file of the library, named as the validator names it.
func (o *Options) libraryEntries() []Entry {
	var entries []Entry
	for _, code := range o.Library {
		for i, f := range code.files {
			name := []rune("library-" + strings.ReplaceAll(code.paths[i], "/", "-"))
			p := fingerprintOf(code.files[i : i+1])
			if languageOf(code.paths[i]) != patchSource && path.Ext(code.paths[i]) != ".inl" {
				p.parity.Fragments = ordered.Set(f.Fragments)
			}
			entries = append(entries, Entry{ID: referencePrefix + string(name[:min(len(name), 80)]), Author: referencePrefix, Fingerprint: p})
		}
	}
	return entries
}

func (ix *Index) postForValidator(p *Fingerprint, n int32) {
	for _, slot := range p.parity.Slots {
		if keys := slotKeys(slot, p.parity.Fragments...); len(keys) > 0 {
			ix.anchors.add(ix.rarest(keys), n, math.MaxInt, ix.arrival)
		}
	}
	for _, key := range p.validatorKeys() {
		ix.holders.add(key, n, math.MaxInt, ix.arrival)
	}
}

func (ix *Index) rarest(keys []int64) int64 {
	return slices.MinFunc(keys, func(a, b int64) int { return cmp.Compare(len(ix.holders.get(a)), len(ix.holders.get(b))) })
}

// validatorLists returns lists that between them hold every entry that the
// validator would pair with p. An entry that contains p holds p's rarest
// fragment, and one that p contains is anchored at a fragment of p.
func (ix *Index) validatorLists(p *Fingerprint) (lists [][]int32) {
	for _, slot := range p.parity.Slots {
		lists = append(lists, ix.holders.get(slotKeys(slot, p.parity.Normalized)[0]))
		keys := slotKeys(slot, p.parity.Fragments...)
		if len(keys) > 0 {
			lists = append(lists, ix.holders.get(ix.rarest(keys)))
		}
		for _, key := range keys {
			lists = append(lists, ix.anchors.get(key))
		}
	}
	return lists
}

// validatorVerdict applies the validator's tests in its order: earlier
// submissions, its own bundles, and its library.
func (ix *Index) validatorVerdict(e *Entry) (v Verdict, owner, rule string) {
	p := &e.Fingerprint.parity
	if first := ix.earliest(e, ix.validatorLists(e.Fingerprint), func(q *parity.Print) bool {
		_, copied := parity.Compare(q, p)
		return copied
	}); first != nil {
		rule, _ = parity.Compare(&first.Fingerprint.parity, p)
		return Copy, first.ID, rule
	}
	for _, ref := range ix.opts.References {
		if rule, copied := parity.Compare(&ref.Fingerprint.parity, p); copied {
			return Copy, referencePrefix + ref.ID, rule
		}
	}
	for _, file := range ix.library {
		if parity.Overlap(&file.Fingerprint.parity, p) {
			return Copy, file.ID, libraryRule
		}
	}
	var lists [][]int32
	for _, key := range e.Fingerprint.validatorKeys() {
		lists = append(lists, ix.holders.get(key))
	}
	if first := ix.earliest(e, lists, func(*parity.Print) bool { return true }); first != nil {
		return Advisory, first.ID, ""
	}
	return Clean, "", ""
}

// earliest returns the first entry in the lists that came before e, from another author, and matches.
func (ix *Index) earliest(e *Entry, lists [][]int32, matches func(*parity.Print) bool) (first *Entry) {
	for _, list := range lists {
		for _, n := range list {
			c := &ix.entries[n].Entry
			if arrival(c, cmp.Or(first, e)) >= 0 {
				break
			}
			if !sameAuthor(c, e) && matches(&c.Fingerprint.parity) {
				first = c
			}
		}
	}
	return first
}
