package flow

import "slices"

// A normaliser reads a graph a second time, in a form that rewriting changes less:
//
//   - Sums and products are multiplied out. Each product is a step, and so is the whole sum.
//   - A constant that is added counts for nothing, since loops may count from any number.
//   - Equal terms cancel, and an index that is split into digits has one form; see [division].
//   - What both arms of a choice add is added outside it.
//   - A loop is read as its first turn, when a counter and an advancing pointer agree. One
//     that counts down is read as if it counted up.
//   - A block pointer is the addresses that it stands for, and a load ignores its mask.
//   - A vector such as float4 is read as one lane, and a sum that repeats a product has it once.
//   - Operations that have several spellings have one; see [normaliser.call].
type normaliser struct {
	algebra
	g      *graph
	native bool // C++, where indexing is a load and "/" may round
	at     value
	values []normalValue
	steps  []placedStep
	radix
}

// A normalValue is what a node of the graph has become.
type normalValue struct {
	polynomial
	step   uint32 // or 0 if the node is only a part of other steps
	used   bool   // digest is set
	digest digest
}

type placedStep struct {
	node    value
	step    uint32
	outline uint32
}

// read returns the steps of g in normal form: those of its live nodes, or of all.
func (n *normaliser) read(g *graph, all bool) (steps, outlines []uint32) {
	n.g, n.native, n.terms, n.steps = g, g.words["__syncthreads"] != unknown, n.terms[:0], n.steps[:0]
	n.values = slices.Grow(n.values[:0], len(g.nodes)+1)[:len(g.nodes)+1]
	clear(n.values)
	n.forget()
	for v := 1; v < len(g.nodes); v++ {
		if all || g.nodes[v].live {
			require(len(n.terms) <= maxNodes)
			n.at = value(v)
			n.values[v].polynomial = n.node(&g.nodes[v])
		}
	}
	for _, v := range g.roots {
		n.use(v)
	}
	both := make([]uint64, len(n.steps))
	for i, s := range n.steps {
		both[i] = uint64(s.step)<<32 | uint64(s.outline)
	}
	slices.Sort(both)
	both = slices.CompactFunc(both, func(a, b uint64) bool { return a>>32 == b>>32 })
	steps, outlines = make([]uint32, len(both)), make([]uint32, len(both))
	for i, s := range both {
		steps[i], outlines[i] = uint32(s>>32), uint32(s)
	}
	return steps, outlines
}

func (n *normaliser) of(v value) polynomial { return n.values[v].polynomial }

func (n *normaliser) emit(at value, d digest) uint32 {
	s := uint32(d.hash[normalDepth] >> 33)
	if d.height < normalDepth {
		s |= Shallow
	}
	n.steps = append(n.steps, placedStep{at, s, uint32(d.hash[1]>>48<<16 | d.hash[2]>>48)})
	return s
}

// use returns the digest of a value that feeds something other than a sum or a product.
func (n *normaliser) use(v value) digest {
	x := &n.values[v]
	if !x.used {
		x.digest, x.used = n.seal(v, x.polynomial), true
	}
	return x.digest
}

// seal returns the digest of p, and records its steps as those of a node.
func (n *normaliser) seal(at value, p polynomial) digest {
	switch p.offset = nought; {
	case p.isConstant():
		return constantDigest
	case p.isAtom():
		return p.terms[0].digest
	}
	if p.size() > 1 {
		n.emitTerms(at, p)
	}
	d := p.digest(true)
	n.values[at].step = n.emit(at, d)
	return d
}

func (n *normaliser) emitTerms(at value, p polynomial) {
	for i := range p.terms {
		if t := p.terms[i]; t.factors > 1 || t.scaled {
			t.negative = false
			d := polynomial{terms: []term{t}}.digest(true)
			n.emit(at, d)
		}
	}
}

// op records a step, as [graph.op] does, and returns it as an atom.
func (n *normaliser) op(name string, ordered int, operands ...digest) polynomial {
	d := leafDigest(name)
	var rest [normalDepth]uint64
	for i := range operands {
		o := &operands[i]
		if i >= ordered && *o == constantDigest {
			continue
		}
		if d.height = max(d.height, o.height); o.kind == data && (i > 0 || name != "where") {
			d.kind = data
		}
		for level := range normalDepth {
			if i < ordered {
				d.hash[level+1] = mix(d.hash[level+1], o.hash[level])
			} else {
				rest[level] += mix(1, o.hash[level])
			}
		}
	}
	for level := range normalDepth {
		d.hash[level+1] = mix(d.hash[level+1], rest[level])
	}
	if d.height = min(d.height+1, normalDepth); name == "load" || name == "call" {
		d.kind = data
	}
	n.values[n.at].step = n.emit(n.at, d)
	return n.atom(d)
}

// apply is op on values of the graph.
func (n *normaliser) apply(name string, ordered int, operands []value) polynomial {
	digests := make([]digest, 0, 8)
	for _, v := range operands {
		digests = append(digests, n.use(v))
	}
	return n.op(name, ordered, digests...)
}

// compact returns p as one term.
func (n *normaliser) compact(p polynomial) polynomial {
	if p.size() <= 1 {
		return p
	}
	return n.atom(n.seal(n.at, p))
}

func (n *normaliser) sum(p, q polynomial, subtract bool) polynomial {
	if len(p.terms)+len(q.terms) > maxTerms {
		p, q = n.compact(p), n.compact(q)
	}
	return n.joined(n.plus(p, q, subtract))
}

func (n *normaliser) product(p, q polynomial) polynomial {
	// A square or a large product would become many steps.
	if p.size() > 1 && q.size() > 1 && (p.size()*q.size() > maxTerms/2 || p.like(q)) {
		p, q = n.compact(p), n.compact(q)
	}
	return n.times(p, q)
}

func (n *normaliser) node(x *node) polynomial {
	operands := n.g.operands[x.from:x.to]
	switch {
	case x.class == zero || x.hint == startsAtZero:
		return polynomial{}
	case x.class == one || x.hint == startsAtOne || x.form == neutralForm && class(x.detail) == one:
		return polynomial{offset: unity}
	case x.form == neutralForm:
		return polynomial{}
	case x.hint == minusOne:
		return polynomial{offset: -unity}
	case x.hint == negativeNumber:
		return polynomial{offset: -someNumber}
	case x.class == constant:
		return polynomial{offset: someNumber}
	}
	switch x.form {
	case leafForm, parameterForm:
		return n.atom(leafDigest(x.name))
	case viewForm, itemForm:
		return n.view(x, operands[0])
	case unaryForm:
		if x.name == "unary-" {
			return n.plus(polynomial{}, n.of(operands[0]), true)
		}
		return n.of(operands[0]) // a negated mask
	case binaryForm:
		return n.binary(x.name, operands[0], operands[1])
	case indexForm:
		if n.native {
			return n.element(x, n.sum(n.of(operands[0]), n.of(operands[1]), false))
		}
		if n.of(operands[1]).isConstant() {
			return n.another(n.of(operands[0]))
		}
		return n.apply("[]", 2, operands)
	case fetchForm:
		return n.element(x, n.of(operands[0]))
	case groupForm:
		return n.group(x.name, operands)
	case chooseForm:
		return n.choice(operands[0], n.of(operands[1]), n.of(operands[2]))
	case callForm:
		return n.call(x, operands)
	case invokeForm:
		return n.apply("call", 0, operands)
	}
	if x.name == "range" {
		return n.counter(operands[0])
	}
	return n.apply(x.name, int(x.detail), operands)
}

// choice returns p or q, as a test decides. The arms are in no order, since tests lose their negations.
func (n *normaliser) choice(test value, p, q polynomial) polynomial {
	if t := &n.g.nodes[test]; t.form == binaryForm && t.name == "<" {
		a, b := n.of(n.g.operands[t.from]), n.of(n.g.operands[t.from+1])
		tested, chosen := n.plus(a, b, true).identity(), n.plus(p, q, true).identity()
		if a.like(p) && b.like(q) || a.like(q) && b.like(p) || tested != 0 && (tested == chosen || tested == -chosen) {
			return n.extreme(p, q)
		}
	}
	// To choose between a load and a constant is to mask the load.
	if loaded := n.plus(p, q, false); !n.native && p.isConstant() != q.isConstant() && len(loaded.terms) == 1 && loaded.terms[0].at(0) == loadLabel {
		n.use(test)
		return polynomial{terms: loaded.terms}
	}
	both, p, q := n.factor(p, q)
	if p.isConstant() && q.isConstant() && (!both.isConstant() || n.of(test).isConstant()) {
		n.use(test)
		return polynomial{both.terms, someNumber}
	}
	return n.sum(both, n.op("where", 1, n.use(test), n.seal(n.at, p), n.seal(n.at, q)), false)
}

// extreme returns the larger or the smaller of two values. A choice does not show which it takes.
func (n *normaliser) extreme(p, q polynomial) polynomial {
	if p.isConstant() && q.isConstant() {
		return polynomial{offset: someNumber}
	}
	if len(p.terms) > 0 && p.identity() == -q.identity() {
		if p.terms[0].negative {
			p = q
		}
		return n.op("abs", 1, n.seal(n.at, p))
	}
	return n.op("max", 0, n.seal(n.at, p), n.seal(n.at, q))
}

// exponential returns a power of e or of 2, which differ by a constant factor in the exponent.
func (n *normaliser) exponential(p polynomial) polynomial {
	p = n.plus(p, polynomial{}, false)
	for i := range p.terms {
		p.terms[i].scaled = false
	}
	return n.op("exp", 1, n.seal(n.at, p))
}

// counter returns the first value of a C++ loop's counter, given its second.
func (n *normaliser) counter(second value) polynomial {
	if x := &n.g.nodes[second]; x.form == binaryForm {
		return n.of(n.g.operands[x.from])
	} else if x.class >= constant {
		return polynomial{offset: someNumber}
	}
	return n.of(second)
}

func (n *normaliser) element(x *node, address polynomial) polynomial {
	if x.hint == addressOnly {
		return address
	}
	return n.op("load", 1, n.seal(n.at, address))
}

func (n *normaliser) view(x *node, of value) polynomial {
	switch {
	case x.name == "[]" && n.native && x.form == viewForm:
		return n.element(x, n.of(of))
	case x.name == "[]" || x.name == "loop" || n.of(of).isConstant() || n.native && len(x.name) == 1 && !isCoordinate(n.g.nodes[of].name):
		n.values[n.at].step = n.values[of].step
		return n.another(n.of(of))
	}
	d, h := n.use(of), label(x.name)
	for i := range d.hash {
		d.hash[i] = mix(h, d.hash[i])
	}
	p := n.atom(d)
	if isCoordinate(n.g.nodes[of].name) {
		p.terms[0].id = d.hash[0] // each mention is the same value
	}
	return p
}

// alike reports whether values are the same but for constants, as the lanes of a vector are.
func (n *normaliser) alike(values []value) bool {
	for _, v := range values {
		if !n.of(v).like(n.of(values[0])) {
			return false
		}
	}
	return len(values) > 0
}

// group returns a tuple or a slice, which is no step.
func (n *normaliser) group(name string, items []value) polynomial {
	if n.native && n.alike(items) {
		return n.of(items[0])
	}
	p := n.apply(name, len(items), items)
	n.steps, n.values[n.at].step = n.steps[:len(n.steps)-1], 0
	return p
}

func (n *normaliser) binary(op string, a, b value) polynomial {
	p, q := n.of(a), n.of(b)
	if p.isConstant() && q.isConstant() && isZero(op, p.offset == nought, q.offset == nought) {
		return polynomial{}
	} else if p.isConstant() && q.isConstant() && op != "+" && op != "-" {
		return polynomial{offset: someNumber}
	}
	switch op {
	case "+":
		return n.sum(p, q, false)
	case "-":
		return n.difference(p, q)
	case "*":
		return n.product(p, q)
	case "<<":
		return n.product(p, n.powerOfTwo(q))
	case "/":
		// C++ may round, and is taken to unless it divides data by something other than a whole number.
		divisor := &n.g.nodes[b]
		if !n.native || p.isConstant() && n.g.nodes[a].hint != wholeNumber || divisor.hint == fraction ||
			max(p.kind(), q.kind()) == data && divisor.hint != wholeNumber {
			return n.ratio(p, q, b)
		}
		return n.quotient(p, q)
	case "//":
		return n.quotient(p, q)
	case ">>":
		return n.quotient(p, n.powerOfTwo(q))
	case "%":
		return n.remainder(p, q)
	case "&", "&&", "|", "||":
		// Tests lose their negations, so "and" cannot be told from "or".
		if len(op) == 2 || p.kind() == verdict || q.kind() == verdict {
			return n.times(n.atomic(a), n.atomic(b))
		} else if op == "|" {
			return n.sum(n.atomic(a), n.atomic(b), false)
		}
		// A mask of low bits is a constant, or some size less one.
		if q.isConstant() && q.offset < 0 { // and this one clears them
			return n.product(n.quotient(p, q.above()), q.above())
		} else if q.offset != nought || q.isConstant() {
			return n.remainder(p, q.above())
		} else if p.offset != nought {
			return n.remainder(q, p.above())
		}
		return n.times(n.atomic(a), n.atomic(b))
	case "<", "==":
		if op == "==" && n.g.nodes[a].class == zero {
			a, b = b, a
		}
		if op == "==" && n.g.nodes[b].class == zero { // as the value is when it is a test itself
			test := n.atom(n.use(a))
			test.terms[0].kind = verdict
			return test
		}
		return n.comparison(op, n.sum(p, q, true))
	case "^":
		return n.apply(op, 0, []value{a, b})
	case "pow":
		if q.isConstant() {
			return n.product(p, p)
		}
	}
	return n.apply(op, 1, []value{a, b})
}

func (n *normaliser) powerOfTwo(exponent polynomial) polynomial {
	if exponent.isConstant() {
		return polynomial{offset: someNumber}
	}
	power := n.exponential(exponent)
	if exponent.offset != nought {
		return n.times(power, polynomial{offset: someNumber})
	}
	return power
}

// atomic returns a value as at most one term.
func (n *normaliser) atomic(v value) polynomial {
	if p := n.of(v); p.isConstant() {
		return polynomial{offset: unity}
	} else if p.size() == 1 {
		return p
	}
	return n.atom(n.use(v))
}

// comparison tests a difference, so that terms may move from one side to the other.
func (n *normaliser) comparison(op string, difference polynomial) polynomial {
	if difference.offset = nought; difference.isConstant() {
		return polynomial{offset: someNumber}
	}
	n.emitTerms(n.at, difference)
	d, h := difference.digest(false), label(op)
	for i := range d.hash {
		d.hash[i] = mix(h, d.hash[i])
	}
	n.values[n.at].step, d.kind = n.emit(n.at, d), verdict
	return n.atom(d)
}
