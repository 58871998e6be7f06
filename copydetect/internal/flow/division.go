package flow

import "slices"

// A division is a quotient or a remainder that has been read. Knowing what a value was made
// from brings the ways to split an index into digits to one, (a % m) / d.
type division struct {
	of, by    polynomial
	remainder bool
}

// A join says that a high digit times the radix, plus a low digit, is a whole.
type join struct {
	low   term
	whole polynomial
}

// A radix remembers the divisions of one function.
type radix struct {
	// divisions are listed by the identity of their result, and multiples by that of the result
	// times the divisor.
	divisions, multiples map[uint64]division
	// joins are listed by the id of the high digit times the radix, less that of the low digit.
	// A factor that both have does not change that.
	joins map[uint64]join
}

func (r *radix) forget() {
	if r.joins == nil || len(r.divisions)+len(r.multiples) > 0 {
		*r = radix{map[uint64]division{}, map[uint64]division{}, map[uint64]join{}}
	}
}

// id is the same each time that one value is divided by another.
func (d division) id() uint64 {
	if d.remainder {
		return mix(d.of.identity(), ^d.by.identity())
	}
	return mix(d.of.identity(), d.by.identity())
}

// divide records a division as a step.
func (n *normaliser) divide(op string, d division) polynomial {
	result := n.op(op, 2, n.seal(n.at, d.of), n.seal(n.at, d.by))
	result.terms[0].id = d.id()
	n.divisions[result.identity()] = d
	return result
}

// flattened returns p / q as one division, even if p is a quotient.
func (n *normaliser) flattened(p, q polynomial) division {
	if d, ok := n.divisions[p.identity()]; ok && !d.remainder {
		return division{d.of, n.product(d.by, q), false}
	}
	return division{p, q, false}
}

// quotient returns p / q, rounded.
func (n *normaliser) quotient(p, q polynomial) polynomial {
	of := n.less(p, q)
	result := n.divide("//", n.flattened(of, q))
	if of.offset == -unity { // (a - 1) / d + 1 is a / d, rounded up
		result.offset = -unity
	}
	return n.withMultiple(result, p, q)
}

// ratio returns p / q as a product, so that it agrees with multiplying by a reciprocal.
func (n *normaliser) ratio(p, q polynomial, divisor value) polynomial {
	if q.isConstant() {
		return n.withMultiple(n.times(p, polynomial{offset: someNumber}), p, q)
	}
	return n.withMultiple(n.product(p, n.reciprocal(divisor)), p, q)
}

func (n *normaliser) reciprocal(v value) polynomial {
	if x := &n.g.nodes[v]; x.form == callForm && normalNames()[x.name] == "sqrt" {
		return n.apply("rsqrt", 1, n.g.operands[x.from:x.to])
	}
	return n.op("reciprocal", 1, n.use(v))
}

// withMultiple returns the result of p / q, and notes what that times q is, for [normaliser.difference].
func (n *normaliser) withMultiple(result, p, q polynomial) polynomial {
	if result.size() == 1 || q.size() == 1 {
		n.multiples[n.times(result, q).identity()] = division{p, q, false}
	}
	return result
}

func (n *normaliser) remainder(p, q polynomial) (result polynomial) {
	p = n.less(p, q)
	switch d, ok := n.divisions[p.identity()]; {
	case !ok:
		result = n.divide("%", division{p, q, true})
	case d.remainder:
		result = n.divide("%", division{d.of, q, true})
	default:
		result = n.quotient(n.remainder(d.of, n.product(d.by, q)), d.by)
	}
	// Constants cannot be told apart, and a / 4 * 8 + a % 4 is no join.
	if len(q.terms) == 1 && q.offset == nought {
		n.joins[n.flattened(p, q).id()+q.terms[0].id-result.terms[0].id] = join{result.terms[0], p}
	}
	return result
}

// joined returns p with two digits of an index, if it has such, replaced by what they make up.
func (n *normaliser) joined(p polynomial) polynomial {
	for i := 0; i < len(p.terms) && len(n.joins) > 0; i++ {
		high := &p.terms[i]
		if high.factors < 2 || high.height == 0 {
			continue
		}
		for j, low := range p.terms {
			found, ok := n.joins[high.id-low.id]
			if !ok || high.negative != low.negative {
				continue
			}
			rest := slices.DeleteFunc(slices.Clone(p.terms), func(t term) bool { return t.id == high.id || t.id == p.terms[j].id })
			return n.sum(polynomial{rest, p.offset}, n.times(found.whole, n.without(low, found.low)), false)
		}
	}
	return p
}

// without returns the other factors of a term, which are taken to be sizes.
func (a *algebra) without(t, factor term) polynomial {
	if t.factors <= factor.factors {
		by := unity
		if t.scaled {
			by = someNumber
		}
		if t.negative {
			by = -by
		}
		return polynomial{offset: by}
	}
	for d := range t.hash {
		t.hash[d] -= factor.hash[d]
	}
	t.id, t.factors, t.height = t.id-factor.id, t.factors-factor.factors, 0
	a.terms = append(a.terms, t)
	return a.since(len(a.terms)-1, nought)
}

// difference returns p - q, which is a remainder if q is p / d * d, and the other way round.
func (n *normaliser) difference(p, q polynomial) polynomial {
	if d, ok := n.multiples[q.identity()]; ok && !p.isConstant() && d.of.like(p) {
		return n.remainder(p, d.by)
	}
	if d, ok := n.divisions[q.identity()]; ok && d.remainder && !p.isConstant() && d.of.like(p) {
		return n.product(n.quotient(p, d.by), d.by)
	}
	return n.sum(p, q, true)
}

// less returns n for the numerator n + divisor - 1, or n + divisor, so that a quotient or a
// remainder reads the same whichever way it is rounded or kept positive.
func (a *algebra) less(p, divisor polynomial) polynomial {
	if rest := len(p.terms) - len(divisor.terms); rest > 0 && !divisor.isConstant() {
		if d := a.plus(p, divisor, true); len(d.terms) == rest {
			return polynomial{terms: d.terms}
		}
	}
	return p
}
