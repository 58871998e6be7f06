package copydetect

import (
	"cmp"
	"maps"
	"slices"

	"github.com/cacheon-go/cacheon/copydetect/internal/flow"
	"github.com/cacheon-go/cacheon/internal/ordered"
	"github.com/zeebo/xxh3"
)

// Each definition is indexed under its hash and a sample of its steps, and a search looks up
// every step. A definition is therefore found however much was added to it. If half of it
// survives, the chance that fewer than two of twelve samples do is about 1 in 300.
const (
	samples = 12
	minHits = 2
	// Only the earliest holders of a key can own it, so a search reads no more than this many,
	// even for boilerplate that everyone holds.
	holdersPerKey = 8
	maxCandidates = 128
	// The validator's rule has no notion of who owns a key, so it needs more holders.
	holdersPerFragment = 32
)

// Keys returns the keys under which a database should post this fingerprint, so
// that [Fingerprint.Candidates] can find it. An ordinary bundle has about 60.
func (p *Fingerprint) Keys() []int64 { return ordered.Set(append(p.workKeys(), p.validatorKeys()...)) }

// Candidates searches a database for the earlier entries that p could copy, under
// either rule. Put them in an [Index], with [Entry.Copy] set, and check p there.
//
// The function earliest returns the first rows posted under a key, at most limit
// of them, among those that arrived before p. Rows are numbered in order of
// arrival. It must not leave any out for its author or its fate. It is called
// about once for each step of p, whatever the size of the database.
func (p *Fingerprint) Candidates(earliest func(key int64, limit int) ([]int64, error)) ([]int64, error) {
	var err error
	lookup := func(key int64, limit int) (rows []int64) {
		if err == nil {
			rows, err = earliest(key, limit)
		}
		return rows
	}
	hits := countHits(p.definitions(literal, normal), func(key int64) []int64 { return lookup(key, holdersPerKey) })
	rows := leaders(hits, cmp.Compare[int64])
	for _, key := range p.validatorKeys() {
		rows = append(rows, lookup(key, holdersPerFragment)...)
	}
	if err != nil {
		return nil, err
	}
	return ordered.Set(rows), nil
}

func (p *Fingerprint) workKeys() []int64 {
	var keys []int64
	for _, d := range p.readings[literal].defs {
		keys = append(keys, int64(d.hash))
	}
	defs, table := p.readings[bestForm(p, p)].defs, builtinTable()
	for i := range defs {
		keys = append(keys, int64(defs[i].hash))
		for _, deep := range defs[i].deepSteps() {
			// Public steps are not posted, since they prove little and everyone holds them.
			left := samples
			for _, s := range deep {
				if left > 0 && table.holders(s) == 0 {
					keys, left = append(keys, int64(s)), left-1
				}
			}
		}
	}
	return ordered.Set(keys)
}

// definitions returns the definitions and wholes of p in some forms.
func (p *Fingerprint) definitions(forms ...form) (all []definition) {
	for _, f := range forms {
		all = append(append(all, p.readings[f].defs...), p.readings[f].wholes...)
	}
	return all
}

// deepSteps returns the steps of each reading that are particular enough to search by.
func (d *definition) deepSteps() (deep [2][]uint32) {
	for i, steps := range [2][]uint32{d.Steps, ordered.Set(d.Linked)} {
		n, _ := slices.BinarySearch(steps, flow.Shallow)
		deep[i] = steps[:n]
	}
	return deep
}

// validatorKeys returns, for each slot, the keys of the whole bundle, its skeletons and its fragments.
func (p *Fingerprint) validatorKeys() []int64 {
	var keys []int64
	for _, slot := range p.parity.Slots {
		keys = append(keys, slotKeys(slot, p.parity.Normalized)...)
		keys = append(keys, slotKeys(slot, p.parity.Skeletons...)...)
		keys = append(keys, slotKeys(slot, p.parity.Fragments...)...)
	}
	return keys
}

func slotKeys(slot string, hashes ...uint64) []int64 {
	keys, salt := make([]int64, len(hashes)), xxh3.HashString(slot)
	for i, h := range hashes {
		keys[i] = int64(h ^ salt)
	}
	return keys
}

// countHits looks up each key of defs once, and scores the rows that could be matches.
func countHits[R comparable](defs []definition, holders func(key int64) []R) map[R]int {
	weights := map[int64]int{}
	for _, d := range defs {
		weights[int64(d.hash)] = minHits
		for _, deep := range d.deepSteps() {
			for _, s := range deep {
				weights[int64(s)] = 1
			}
		}
	}
	hits := map[R]int{}
	for key, weight := range weights {
		for _, row := range holders(key) {
			hits[row] += weight
		}
	}
	maps.DeleteFunc(hits, func(_ R, n int) bool { return n < minHits })
	return hits
}

// leaders returns the rows with most hits, in order of arrival.
func leaders[R comparable](hits map[R]int, arrival func(a, b R) int) []R {
	rows := slices.Collect(maps.Keys(hits))
	if len(rows) > maxCandidates {
		slices.SortFunc(rows, func(a, b R) int { return cmp.Or(cmp.Compare(hits[b], hits[a]), arrival(a, b)) })
		rows = rows[:maxCandidates]
	}
	slices.SortFunc(rows, arrival)
	return rows
}
