package copydetect

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// An Entry is a submission.
type Entry struct {
	ID string `json:"id"`
	// Author is who submitted the entry. An entry is never a copy of one with the same author.
	// Entries with no author count as different people's.
	Author string `json:"author,omitempty"`
	// Order is the place in arrival order; IDs break ties. Zero means after all
	// that the index holds.
	Order       int64        `json:"order,omitempty"`
	Fingerprint *Fingerprint `json:"fingerprint"`
	// Copy marks an entry already judged a copy, which owns nothing. An index works
	// this out from the entries that it holds; set it when it holds only some.
	Copy bool `json:"copy,omitempty"`
	// DisclosedAt is the first Order at which the entry's source is public, so that others may
	// build on it. Zero means that it is not.
	DisclosedAt int64 `json:"disclosed_at,omitempty"`
}

func (e *Entry) disclosedTo(later *Entry) bool {
	return e.DisclosedAt != 0 && e.DisclosedAt <= later.Order
}

func arrival(a, b *Entry) int {
	if a.Order != b.Order {
		return cmp.Compare(a.Order, b.Order)
	}
	return strings.Compare(a.ID, b.ID)
}

// Options name the code that is public and the code that is the validator's. In the zero value
// only the built-in [Table] says what is public.
type Options struct {
	// Public code, such as starters and vendored headers, belongs to nobody.
	// The validator's rule makes no such allowance.
	Public []*Code
	// Tables add to the built-in one, by which a step that is common in public kernels counts
	// for little.
	Tables []*Table
	// Library is the validator's reference library, which no bundle may hold.
	Library []*Code
	// References are the bundles that the validator publishes, in its order, each
	// with its folder's name as ID. They are public, but its rule fails copies of them.
	References []Entry
	// Parity makes the validator's verdict the only one.
	Parity bool
	// Strict makes warnings errors.
	Strict bool
}

// An Index holds submissions and checks others against them. Its answers do not
// depend on the order in which entries were added. It is safe for concurrent use.
type Index struct {
	opts    Options
	commons [2]func() *commons
	library []Entry

	mu      sync.RWMutex
	entries []*record
	ids     map[string]int32
	last    *Entry
	// epoch grows whenever an entry arrives out of order, which may change who is a copy.
	epoch uint64
	work  postings
	// These serve the validator's rule. holders lists each entry under all its keys. anchors lists
	// it under one fragment, the rarest at the time it was added.
	holders, anchors postings
}

type record struct {
	Entry
	// judged caches the entry's verdict in one number: twice the epoch in which it was last
	// checked, plus 1 if it was a copy.
	judged atomic.Uint64
}

// NewIndex returns an empty index.
func NewIndex(opts Options) *Index {
	absent := func(c *Code) bool { return c == nil }
	opts.Public, opts.Library = slices.DeleteFunc(slices.Clone(opts.Public), absent), slices.DeleteFunc(slices.Clone(opts.Library), absent)
	opts.References = slices.DeleteFunc(slices.Clone(opts.References), func(e Entry) bool { return e.Fingerprint == nil })
	ix := &Index{opts: opts, library: opts.libraryEntries(), ids: map[string]int32{}, epoch: 1}
	for f := range ix.commons {
		ix.commons[f] = sync.OnceValue(func() *commons { return opts.commons(form(f)) })
	}
	return ix
}

func (o *Options) commons(in form) *commons {
	var groups [][]definition
	for _, code := range o.Public {
		for _, f := range code.files {
			groups = append(groups, f.readings[in].defs, f.readings[in].wholes)
		}
	}
	for _, e := range o.References {
		groups = append(groups, e.Fingerprint.definitions(in))
	}
	return &commons{append([]*Table{builtinTable()}, o.Tables...), newFinder(groups...)}
}

// Len returns the number of entries.
func (ix *Index) Len() int {
	ix.mu.RLock()
	defer ix.mu.RUnlock()
	return len(ix.entries)
}

// Add records an entry, which needs a fingerprint and an ID of its own. An entry
// that arrived before others may make copies of them: check those again.
func (ix *Index) Add(e Entry) error {
	if e.ID == "" || e.Fingerprint == nil {
		return errors.New("copydetect: an entry needs an ID and a fingerprint")
	}
	ix.mu.Lock()
	defer ix.mu.Unlock()
	if _, ok := ix.ids[e.ID]; ok {
		return fmt.Errorf("copydetect: the index already holds %q", e.ID)
	}
	if e.Order == 0 {
		e.Order = ix.nextOrder()
	}
	r, n := &record{Entry: e}, int32(len(ix.entries))
	ix.entries, ix.ids[e.ID] = append(ix.entries, r), n
	if ix.last == nil || arrival(ix.last, &r.Entry) < 0 {
		ix.last = &r.Entry
	} else {
		ix.epoch++
	}
	for _, key := range e.Fingerprint.workKeys() {
		ix.work.add(key, n, holdersPerKey, ix.arrival)
	}
	ix.postForValidator(e.Fingerprint, n)
	return nil
}

func (ix *Index) nextOrder() int64 {
	if ix.last == nil {
		return 1
	}
	return max(min(ix.last.Order, math.MaxInt64-1)+1, 1)
}

func (ix *Index) arrival(a, b int32) int { return arrival(&ix.entries[a].Entry, &ix.entries[b].Entry) }

// Check judges e against the library and the entries that arrived before it. It
// does not add e. If the index holds e's ID, a zero Order means that entry's place.
func (ix *Index) Check(e Entry) Report {
	if e.Fingerprint == nil {
		return unchecked()
	}
	ix.mu.RLock()
	defer ix.mu.RUnlock()
	if n, held := ix.ids[e.ID]; held && e.Order == 0 {
		e.Order = ix.entries[n].Order
	} else if e.Order == 0 {
		e.Order = ix.nextOrder()
	}
	return ix.result(&e, ix.candidates(&e))
}

// Compare judges one bundle against an earlier one, whatever their Orders. The earlier one is
// disclosed if its DisclosedAt is set.
func Compare(earlier, later Entry, opts Options) Report {
	earlier.ID = cmp.Or(earlier.ID, "earlier")
	if earlier.Order, later.Order = 1, 2; earlier.DisclosedAt != 0 {
		earlier.DisclosedAt = 1
	}
	ix := NewIndex(opts)
	if later.Fingerprint == nil || ix.Add(earlier) != nil {
		return unchecked()
	}
	r := ix.result(&later, []int32{0})
	r.Similarity = ix.similarity(earlier.Fingerprint, later.Fingerprint)
	return r
}

func (ix *Index) result(e *Entry, candidates []int32) Report {
	r := ix.judge(e, candidates)
	if n, ok := ix.ids[r.Owner]; ok {
		r.Similarity = ix.similarity(ix.entries[n].Fingerprint, e.Fingerprint)
	}
	r.ParityVerdict, r.ParityOwner, r.ParityRule = ix.validatorVerdict(e)
	r.explain(&ix.opts)
	return r
}

func (ix *Index) candidates(e *Entry) []int32 {
	hits := countHits(e.Fingerprint.definitions(literal, normal), ix.work.get)
	for n := range hits {
		if arrival(&ix.entries[n].Entry, e) >= 0 {
			delete(hits, n)
		}
	}
	return leaders(hits, ix.arrival)
}

func (ix *Index) isCopy(r *record) bool {
	if r.Copy {
		return true
	}
	judged := r.judged.Load()
	if judged>>1 != ix.epoch {
		if judged = ix.epoch << 1; ix.judge(&r.Entry, ix.candidates(&r.Entry)).Verdict == Copy {
			judged++
		}
		r.judged.Store(judged)
	}
	return judged&1 == 1
}
