package copydetect

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"

	"github.com/cacheon-go/cacheon/copydetect/internal/parity"
	"github.com/cacheon-go/cacheon/internal/parallel"
)

// Relations says which bundles of a collection are alike.
type Relations struct {
	// Pairs holds each two bundles that our rule finds alike, or that the validator's would pair.
	Pairs []Pair `json:"pairs"`
	// Families are the groups that copy verdicts join, largest first, as IDs in the order given.
	Families [][]string `json:"families"`
}

// A Pair is the result that the bundle Later would get if Earlier were the only bundle before
// it.
type Pair struct {
	Earlier string `json:"earlier"`
	Later   string `json:"later"`
	Report
}

// Survey finds all related pairs and families among entries of different authors.
// It does not ask who came first: each pair is tried both ways round, and is
// reported the way that gives the stronger verdict, or else in the order given.
// An entry whose DisclosedAt is set is disclosed to all the others.
// Options.Library and the validator's verdict on Options.References play no part.
func Survey(ctx context.Context, entries []Entry, opts Options) (*Relations, error) {
	ix := NewIndex(opts)
	var work postings
	for i, e := range entries {
		if e.Order = int64(i + 1); e.DisclosedAt != 0 {
			e.DisclosedAt = 1
		}
		if err := ix.Add(e); err != nil {
			return nil, err
		}
		for _, key := range e.Fingerprint.workKeys() {
			work.add(key, int32(i), math.MaxInt, cmp.Compare[int32])
		}
	}
	found := make([]map[int32]Report, len(entries))
	err := parallel.For(ctx, len(entries), 1, func(i, _ int) { found[i] = ix.relatives(int32(i), &work) })
	if err != nil {
		return nil, err
	}

	rel := &Relations{Pairs: []Pair{}}
	family := newPartition(len(entries))
	for later, results := range found {
		for _, earlier := range slices.Sorted(maps.Keys(results)) {
			r := results[earlier]
			if other, ok := found[earlier][int32(later)]; ok && cmp.Or(cmp.Compare(r.Verdict.rank(), other.Verdict.rank()), later-int(earlier)) < 0 {
				continue
			}
			rel.Pairs = append(rel.Pairs, Pair{entries[earlier].ID, entries[later].ID, r})
			if r.Verdict == Copy {
				family.join(int(earlier), later)
			}
		}
	}
	slices.SortStableFunc(rel.Pairs, func(a, b Pair) int {
		return cmp.Or(cmp.Compare(b.Verdict.rank(), a.Verdict.rank()), cmp.Compare(b.Share, a.Share))
	})
	groups := make([][]string, len(entries))
	for i, e := range entries {
		groups[family.root(i)] = append(groups[family.root(i)], e.ID)
	}
	rel.Families = slices.DeleteFunc(groups, func(g []string) bool { return len(g) < 2 })
	slices.SortStableFunc(rel.Families, func(a, b []string) int { return cmp.Compare(len(b), len(a)) })
	return rel, nil
}

// relatives judges entry n against each other entry that it could match.
func (ix *Index) relatives(n int32, work *postings) map[int32]Report {
	e := &ix.entries[n].Entry
	in := bestForm(e.Fingerprint, e.Fingerprint)
	public := ix.commons[in]().named
	own := slices.DeleteFunc(e.Fingerprint.definitions(literal, normal), func(d definition) bool { return public.byHash[d.hash] != nil })
	others := countHits(own, work.get)
	for _, list := range ix.validatorLists(e.Fingerprint) {
		for _, m := range list {
			others[m]++
		}
	}
	s, results := ix.newSuspect(e), map[int32]Report{}
	for m := range others {
		other := &ix.entries[m].Entry
		if m == n || sameAuthor(other, e) {
			continue
		}
		s.claims = nil
		f := s.judge(other)
		r := Report{Verdict: f.verdict, Share: f.share, Matches: f.matches, ParityVerdict: Clean}
		if f.verdict != Clean {
			r.Owner = other.ID
		}
		if f.verdict == Copy && other.disclosedTo(e) && s.addsEnough() {
			r.Verdict, r.Reason = Advisory, Derived
		}
		switch rule, copied := parity.Compare(&other.Fingerprint.parity, &e.Fingerprint.parity); {
		case copied:
			r.ParityVerdict, r.ParityOwner, r.ParityRule = Copy, other.ID, rule
		case f.verdict == Clean || ix.opts.Parity:
			continue
		case rule == parity.NoMatch && parity.Overlap(&other.Fingerprint.parity, &e.Fingerprint.parity):
			r.ParityVerdict, r.ParityOwner = Advisory, other.ID
		}
		r.Similarity, r.Work = ix.similarity(other.Fingerprint, e.Fingerprint), s.work()
		r.explain(&ix.opts)
		results[m] = r
	}
	return results
}

// A partition is a union-find forest whose roots are the least members.
type partition []int

func newPartition(n int) partition {
	p := make(partition, n)
	for i := range p {
		p[i] = i
	}
	return p
}

func (p partition) root(i int) int {
	for p[i] != i {
		p[i] = p[p[i]]
		i = p[i]
	}
	return i
}

func (p partition) join(a, b int) {
	a, b = p.root(a), p.root(b)
	p[max(a, b)] = min(a, b)
}
