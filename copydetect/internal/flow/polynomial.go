package flow

import "slices"

// A digest identifies a value in normal form. digest.hash[d] sees d levels of operands.
type digest struct {
	hash   [normalDepth + 1]uint64
	height uint8
	kind   kind
}

// A kind is a guess at a value's type, from where the value comes.
type kind uint8

const (
	place   kind = iota // made of coordinates and sizes
	verdict             // of comparisons
	data                // of what is loaded
)

// normalDepth is how many levels a step in normal form covers. A sum of products is one level.
const normalDepth = 3

func leafDigest(name string) (d digest) {
	h := label(name)
	for i := range d.hash {
		d.hash[i] = h
	}
	return d
}

// A term is a product. Its digest is the sum of its factors', so their order and grouping
// leave no trace.
type term struct {
	digest
	id       uint64 // tells apart values that are made alike, such as two parameters
	factors  uint16
	negative bool
	scaled   bool // by a constant
}

// like reports whether two terms are made in the same way.
func (t term) like(u term) bool {
	return t.hash == u.hash && t.height == u.height && t.negative == u.negative && t.scaled == u.scaled
}

// A polynomial is a sum of terms, multiplied out. The zero value is the number 0.
type polynomial struct {
	terms  []term
	offset number // the constant term
}

// A number is as much as is known of a constant. Its sign is the constant's.
type number int8

const (
	nought number = iota
	unity
	someNumber
)

func (a number) plus(b number) number {
	switch sum := a + b; {
	case a == nought || b == nought || sum == nought && a*a == unity:
		return sum
	case sum < 0:
		return -someNumber
	}
	return someNumber
}

// maxTerms bounds a polynomial. A larger one is read as a sum or product of its two parts.
const maxTerms = 12

func (p polynomial) isConstant() bool { return len(p.terms) == 0 }

// size counts the terms, with the constant one.
func (p polynomial) size() int { return len(p.terms) + int(min(p.offset*p.offset, 1)) }

// like reports whether p and q are made in the same way, but for a constant that is added.
func (p polynomial) like(q polynomial) bool { return slices.EqualFunc(p.terms, q.terms, term.like) }

// identity is the same for two sums of the very same values.
func (p polynomial) identity() (id uint64) {
	for i := range p.terms {
		if t := &p.terms[i]; t.negative {
			id -= mix(t.id, t.at(0))
		} else {
			id += mix(t.id, t.at(0))
		}
	}
	return id
}

// above returns the size whose low bits the mask p has.
func (p polynomial) above() polynomial {
	if p.isConstant() {
		return polynomial{offset: someNumber}
	}
	return polynomial{terms: p.terms}
}

func (p polynomial) kind() (k kind) {
	for i := range p.terms {
		k = max(k, p.terms[i].kind)
	}
	return k
}

// isAtom reports whether p is one value, and no sum or product.
func (p polynomial) isAtom() bool {
	return len(p.terms) == 1 && p.offset == nought && p.terms[0].factors == 1 && !p.terms[0].scaled && !p.terms[0].negative
}

// An algebra makes polynomials, and keeps their terms in one block of memory.
type algebra struct {
	terms []term
	ids   uint64
}

func (a *algebra) newID() uint64 {
	a.ids++
	return mix(a.ids, 1)
}

func (a *algebra) since(mark int, offset number) polynomial {
	return polynomial{a.terms[mark:len(a.terms):len(a.terms)], offset}
}

func (a *algebra) atom(d digest) polynomial {
	a.terms = append(a.terms, term{digest: d, id: a.newID(), factors: 1})
	return a.since(len(a.terms)-1, nought)
}

// another returns a value that is made as p is but does not cancel it, as its transpose or one
// of its lanes.
func (a *algebra) another(p polynomial) polynomial {
	mark, shift := len(a.terms), a.newID()
	for _, t := range p.terms {
		t.id += shift
		a.terms = append(a.terms, t)
	}
	return a.since(mark, p.offset)
}

// plus returns p + q, or p - q.
func (a *algebra) plus(p, q polynomial, subtract bool) polynomial {
	mark, left := len(a.terms), len(p.terms)
	a.terms = append(a.terms, p.terms...)
	for _, t := range q.terms {
		t.negative = t.negative != subtract
		if i := mark + slices.IndexFunc(a.terms[mark:mark+left], func(u term) bool { return u.id == t.id }); i >= mark {
			// A value and a multiple of it make a multiple, unless they cancel.
			if u := &a.terms[i]; u.scaled == t.scaled && u.negative != t.negative {
				a.terms, left = slices.Delete(a.terms, i, i+1), left-1
			} else if !u.scaled {
				u.scaled, u.negative = true, t.negative
			}
		} else if t.height == 0 || !slices.ContainsFunc(p.terms, t.like) {
			// Terms with operations behind them are alike only if they repeat the same work.
			a.terms = append(a.terms, t)
		}
	}
	if subtract {
		q.offset = -q.offset
	}
	return a.since(mark, p.offset.plus(q.offset))
}

func (a *algebra) times(p, q polynomial) polynomial {
	mark := len(a.terms)
	for _, s := range p.terms {
		for _, t := range q.terms {
			for d := range t.hash {
				t.hash[d] += s.hash[d]
			}
			t.id, t.kind = s.id+t.id, max(s.kind, t.kind)
			t.height, t.factors = max(s.height, t.height), min(s.factors+t.factors, 1<<14)
			t.negative, t.scaled = s.negative != t.negative, s.scaled || t.scaled
			a.terms = append(a.terms, t)
		}
	}
	a.scale(p.terms, q.offset)
	a.scale(q.terms, p.offset)
	return a.since(mark, min(max(p.offset*q.offset, -someNumber), someNumber))
}

func (a *algebra) scale(terms []term, by number) {
	if by == nought {
		return
	}
	for _, t := range terms {
		t.scaled, t.negative = t.scaled || by*by != unity, t.negative != (by < 0)
		a.terms = append(a.terms, t)
	}
}

// factor returns the terms that p and q have in common, and what is left of each.
func (a *algebra) factor(p, q polynomial) (both, restOfP, restOfQ polynomial) {
	pick := func(from, other polynomial, common bool) polynomial {
		mark := len(a.terms)
		for _, t := range from.terms {
			if slices.ContainsFunc(other.terms, t.like) == common {
				a.terms = append(a.terms, t)
			}
		}
		return a.since(mark, nought)
	}
	return pick(p, q, true), pick(p, q, false), pick(q, p, false)
}

var (
	inputDigest    = leafDigest("input")
	constantDigest = leafDigest("constant")
	sumLabel       = label("sum")
	loadLabel      = label("load")
)

// at returns the hash of a term without its sign. A constant factor counts as an input does,
// since a size may be either.
func (t *term) at(d int) uint64 {
	if t.scaled {
		return t.hash[d] + inputDigest.hash[0]
	}
	return t.hash[d]
}

// digest returns the digest of a polynomial that is neither a constant nor an atom. Unless
// signed is set, p and -p have the same.
func (p polynomial) digest(signed bool) (sum digest) {
	sum.hash[0], sum.kind = sumLabel, p.kind()
	for d := range normalDepth {
		var sides [2]uint64
		for i := range p.terms {
			t, side := &p.terms[i], 0
			if t.negative {
				side = 1
			}
			sides[side] += mix(1, t.at(d))
			sum.height = max(sum.height, min(t.height+1, normalDepth))
		}
		if !signed && sides[0] > sides[1] {
			sides[0], sides[1] = sides[1], sides[0]
		}
		sum.hash[d+1] = mix(mix(sumLabel, sides[0]), sides[1])
	}
	return sum
}
