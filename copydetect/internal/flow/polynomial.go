package flow

import "slices"

// A digest identifies a value in normal form. digest.hash[d] sees d levels of operands.
type digest struct {
	hash   [normalDepth + 1]uint64
	height uint8
}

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
	factors  uint16
	negative bool
	scaled   bool // by a constant
}

// A polynomial is a sum of terms, multiplied out. The zero value is the number 0.
type polynomial struct {
	terms  []term
	offset number // the constant term
}

// A number is as much as is known of a constant.
type number uint8

const (
	nought number = iota
	unity
	someNumber
)

// maxTerms bounds a polynomial. A larger one is read as a sum or product of its two parts.
const maxTerms = 12

func (p polynomial) isConstant() bool { return len(p.terms) == 0 }

// size counts the terms, with the constant one.
func (p polynomial) size() int { return len(p.terms) + int(min(p.offset, 1)) }

// isAtom reports whether p is one value, and no sum or product.
func (p polynomial) isAtom() bool {
	return len(p.terms) == 1 && p.offset == nought && p.terms[0].factors == 1 && !p.terms[0].scaled && !p.terms[0].negative
}

// An algebra makes polynomials, and keeps their terms in one block of memory.
type algebra struct{ terms []term }

func (a *algebra) since(mark int, offset number) polynomial {
	return polynomial{a.terms[mark:len(a.terms):len(a.terms)], offset}
}

func (a *algebra) atom(d digest) polynomial {
	a.terms = append(a.terms, term{digest: d, factors: 1})
	return a.since(len(a.terms)-1, nought)
}

// plus returns p + q, or p - q.
func (a *algebra) plus(p, q polynomial, subtract bool) polynomial {
	mark := len(a.terms)
	a.terms = append(a.terms, p.terms...)
	for _, t := range q.terms {
		// Terms with operations behind them are equal only if they repeat the same work.
		if t.negative = t.negative != subtract; t.height == 0 || !slices.Contains(p.terms, t) {
			a.terms = append(a.terms, t)
		}
	}
	if p.offset == nought && !subtract || q.offset == nought {
		return a.since(mark, max(p.offset, q.offset))
	}
	return a.since(mark, someNumber)
}

func (a *algebra) times(p, q polynomial) polynomial {
	mark := len(a.terms)
	for _, s := range p.terms {
		for _, t := range q.terms {
			for d := range t.hash {
				t.hash[d] += s.hash[d]
			}
			t.height, t.factors = max(s.height, t.height), min(s.factors+t.factors, 1<<14)
			t.negative, t.scaled = s.negative != t.negative, s.scaled || t.scaled
			a.terms = append(a.terms, t)
		}
	}
	a.scale(p.terms, q.offset)
	a.scale(q.terms, p.offset)
	if p.offset == nought || q.offset == nought {
		return a.since(mark, nought)
	}
	return a.since(mark, max(p.offset, q.offset))
}

func (a *algebra) scale(terms []term, by number) {
	if by == nought {
		return
	}
	for _, t := range terms {
		t.scaled = t.scaled || by == someNumber
		a.terms = append(a.terms, t)
	}
}

// less returns n for the numerator n + divisor - 1, or n + divisor, so that a quotient or a
// remainder reads the same whichever way it is rounded or kept positive.
func (a *algebra) less(p, divisor polynomial) polynomial {
	if p.isConstant() {
		return p
	}
	if len(p.terms) > 1 && len(divisor.terms) == 1 {
		if i := slices.Index(p.terms, divisor.terms[0]); i >= 0 {
			return a.plus(polynomial{terms: p.terms[:i]}, polynomial{terms: p.terms[i+1:]}, false)
		}
	}
	if divisor.isConstant() {
		p.offset = nought
	}
	return p
}

// factor returns the terms that p and q have in common, and what is left of each.
func (a *algebra) factor(p, q polynomial) (both, restOfP, restOfQ polynomial) {
	pick := func(from, other polynomial, common bool) polynomial {
		mark := len(a.terms)
		for _, t := range from.terms {
			if slices.Contains(other.terms, t) == common {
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
	sum.hash[0] = sumLabel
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
