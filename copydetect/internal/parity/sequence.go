package parity

import "math/bits"

// A run is the hash and printed width of some top-level statements in order.
// Joining runs is associative, so a set of statements has one run however it was built.
type run struct {
	hash, power uint64 // a polynomial in base, and base to the number of its terms
	width       int
	first, last *item
}

// An item is a top-level statement, or one name of an import statement.
type item struct {
	statement int
	hash      uint64
	width     int
	// lead is the width of the white space, and of an import's keywords, before a statement's first item.
	lead, blank int
}

const (
	prime = 1<<61 - 1
	base  = 0x1b873593cc9e2d51
)

func mulMod(a, b uint64) uint64 {
	hi, lo := bits.Mul64(a, b)
	return ((hi<<3 | lo>>61) + lo&prime) % prime
}

func (it *item) run() run { return run{it.hash % prime, base, it.width, it, it} }

func (a run) then(b run) run {
	if a.first == nil {
		return b
	}
	if b.first == nil {
		return a
	}
	joint, gap := uint64(1), b.first.lead
	if a.last.statement == b.first.statement {
		joint, gap = 2, len(", ")
	}
	hash := mulMod(mulMod(a.hash, base)+joint, b.power) + b.hash
	return run{hash % prime, mulMod(mulMod(a.power, base), b.power), a.width + gap + b.width, a.first, b.last}
}

// chars is the printed length, which starts at the first visible character.
func (a run) chars() int {
	if a.first == nil {
		return 0
	}
	return a.first.lead - a.first.blank + a.width
}

// A set is an immutable set of items: a binary trie over their places, whose
// every node knows its run. Sets share structure, so that the dependencies of
// all the functions in a chain cost n log n, not n squared.
type set struct {
	run
	left, right *set
}

// only returns the set of the item at a place, in a trie with that many levels.
func (j *joiner) only(it *item, place, levels int) *set {
	if j.sets += levels + 1; j.full() {
		return nil
	}
	s := &set{run: it.run()}
	for ; levels > 0; levels, place = levels-1, place>>1 {
		if place&1 == 0 {
			s = &set{run: s.run, left: s}
		} else {
			s = &set{run: s.run, right: s}
		}
	}
	return s
}

func (s *set) all() run {
	if s == nil {
		return run{}
	}
	return s.run
}

// A joiner unites sets, and remembers each pair of subtries that it has united.
type joiner struct {
	joined map[[2]*set]*set
	sets   int // how many it has made
}

// maxJoins bounds the sets and the remembered pairs of one file, and so its memory.
const maxJoins = 1 << 21

func (j *joiner) full() bool { return j.sets+len(j.joined) >= maxJoins }

func (j *joiner) union(s, t *set) *set {
	if s == nil {
		return t
	}
	if t == nil || s.hash == t.hash && s.first == t.first && s.last == t.last || j.full() {
		return s
	}
	// Uniting with one item is as quick as remembering it.
	small := s.first == s.last || t.first == t.last
	if !small && j.joined[[2]*set{s, t}] != nil {
		return j.joined[[2]*set{s, t}]
	}
	u := s
	switch left, right := j.union(s.left, t.left), j.union(s.right, t.right); {
	case left == t.left && right == t.right:
		u = t
	case left != s.left || right != s.right:
		u, j.sets = &set{left.all().then(right.all()), left, right}, j.sets+1
	}
	if !small {
		j.joined[[2]*set{s, t}] = u
	}
	return u
}
