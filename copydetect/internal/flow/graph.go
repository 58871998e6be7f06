// Package flow reduces Python, CUDA and patches to what they compute.
//
// Each function becomes a graph of values. A variable is only a label on a
// value, so names, temporaries and the order of independent statements leave no
// trace, and all constants are alike. A step is an operation that contributes
// to an effect, hashed with the operations that feed it to a fixed depth.
//
// Each function is read twice: as written, and in a normal form that loops, index algebra and
// block pointers do not change.
//
// Steps are stored. Any change to them needs a new fingerprint format version.
package flow

import (
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/internal/ordered"
	"github.com/zeebo/xxh3"
)

// A Role says what a definition is for.
type Role uint8

// The roles.
const (
	Helper Role = iota // any other function
	Kernel             // runs on a grid of threads or programs
	Glue               // launches a kernel, or is the top level of a file
)

// A Definition is one function, or the rest of a file.
type Definition struct {
	Name        string
	First, Last int // lines
	Role        Role
	// Steps is sorted and has no repeats.
	Steps []uint32
	// Linked holds what each of Steps becomes when the bundle's helpers are read in
	// place of the calls to them, or [Gone]. It is nil if none changes.
	Linked []uint32
	// Normal and NormalLinked are the same for the function in normal form; see [normaliser].
	Normal, NormalLinked []uint32
	// Outlines holds, for each step in normal form, a hash that sees one level of operands in its
	// high half, and one that sees two in its low half. An edit changes fewer of these than of
	// the steps. The rest of a file has none.
	Outlines []uint32
}

// Normalised returns d with the steps of its normal form as its only ones.
func (d Definition) Normalised() Definition {
	d.Steps, d.Linked, d.Normal, d.NormalLinked = d.Normal, d.NormalLinked, nil, nil
	return d
}

// A File is what one source file defines, and the names that it uses from outside its functions.
type File struct {
	Definitions []Definition
	Mentions    []string
	// Uses says which names the code behind each name refers to.
	Uses []Use
	// Wholes repeat the outermost functions with their helpers and macros inlined. They are
	// searched for others' work, but give their author no claim to anything.
	Wholes []Definition
	// TooLarge says that the file passes a limit, and that nothing of it is here.
	TooLarge bool

	weight   int
	routines []routine
	macros   []macro
	strings  []cudaString
}

// Shallow is set in a step that has fewer levels of operations behind it than
// are hashed. Such steps are common to much code, and sort last.
const Shallow = 1 << 31

// Gone replaces a step that stops being an operation once helpers are inlined, as when all its
// operands turn out to be constants.
const Gone = 1<<32 - 1

// depth is how many levels of operations a step's hash covers.
const depth = 3

// A value indexes graph.nodes. The zero value is no value.
type value int32

type node struct {
	recipe
	hash   [depth + 1]uint64 // hash[d] sees d levels of operands
	feeds  int32             // head of a list in graph.carried
	height uint8
	live   bool
}

// step returns the hash that is stored for a node.
func (n *node) step() uint32 {
	s := uint32(n.hash[depth] >> 33)
	if n.height < depth {
		s |= Shallow
	}
	return s
}

type class uint8

const (
	light class = iota // an input, or a view of a value: no work
	step
	constant
	zero // the literals that make an operation do nothing
	one
)

// A carry records that one iteration of a loop hands a value to the next.
type carry struct {
	to   value
	next int32
}

// A write is one change of a variable, kept so that a branch can be undone.
type write struct {
	slot int
	old  value
}

// A graph builds one definition at a time.
type graph struct {
	words       vocabulary
	nodes       []node
	operands    []value
	roots       []value
	carried     []carry
	vars        []value
	writes      []write
	role        Role
	nested      int // branches and loops
	params      []string
	sites       []site
	result      value
	returnsZero bool  // if there is no result
	line        int32 // of the statement being read
	normal      *normaliser
}

func label(name string) uint64 { return xxh3.HashString(name) }

func mix(a, b uint64) uint64 {
	x := (a ^ b>>29 ^ b<<35) * 0x9e3779b97f4a7c15
	x = (x ^ x>>32 + b) * 0xbf58476d1ce4e5b9
	return x ^ x>>29
}

func (g *graph) leaf(name string, c class) value {
	n, h := node{recipe: recipe{name: name, class: c}}, label(name)
	for d := range n.hash {
		n.hash[d] = h
	}
	return g.add(n)
}

func (g *graph) add(n node) value {
	if len(g.nodes) == 0 {
		g.nodes, g.carried = append(slices.Grow(g.nodes, 128), node{recipe: recipe{class: constant}}), append(g.carried, carry{})
		g.operands = slices.Grow(g.operands, 256)
	}
	require(len(g.nodes) <= maxNodes && len(g.operands) <= 4*maxNodes)
	n.line = g.line
	g.nodes = append(g.nodes, n)
	return value(len(g.nodes) - 1)
}

func (g *graph) input() value    { return g.leaf("input", light) }
func (g *graph) constant() value { return g.leaf("constant", constant) }

func (g *graph) number(text string) value {
	switch text {
	case "0":
		return g.leaf("constant", zero)
	case "1":
		return g.leaf("constant", one)
	case "1.0", "1.":
		return g.hinted(startsAtOne, g.constant())
	}
	return g.constant()
}

func (g *graph) isConstant(v value) bool { return v == 0 || g.nodes[v].class >= constant }

// op returns a new step. The first ordered operands keep their places, and the
// rest may come in any order.
func (g *graph) op(name string, ordered int, operands ...value) value {
	n, h := node{recipe: recipe{name: name, form: opForm, detail: int32(ordered), class: step, from: int32(len(g.operands))}}, label(name)
	var rest [depth]uint64
	for d := range n.hash {
		n.hash[d] = h
	}
	for i, v := range operands {
		if v == 0 {
			continue
		}
		o := &g.nodes[v]
		n.height = max(n.height, o.height)
		for d := range depth {
			if i < ordered {
				n.hash[d+1] = mix(n.hash[d+1], o.hash[d])
			} else {
				rest[d] += mix(1, o.hash[d])
			}
		}
	}
	g.operands = append(g.operands, operands...)
	for d := range depth {
		n.hash[d+1] = mix(n.hash[d+1], rest[d])
	}
	n.to, n.height = int32(len(g.operands)), min(n.height+1, depth)
	return g.add(n)
}

// view returns a part or property of v. It keeps the values in needs alive.
func (g *graph) view(name string, v value, needs ...value) value {
	if g.isConstant(v) {
		return g.constant()
	}
	n, h := node{recipe: recipe{name: name, form: viewForm, from: int32(len(g.operands))}, hash: g.nodes[v].hash, height: g.nodes[v].height}, label(name)
	for d := range n.hash {
		n.hash[d] = mix(h, n.hash[d])
	}
	g.operands = append(append(g.operands, v), needs...)
	n.to = int32(len(g.operands))
	return g.add(n)
}

// member returns a field of v.
func (g *graph) member(v value, name string) value {
	if g.words[name] != property {
		name = "."
	}
	return g.view(name, v)
}

// item returns the value at a place in v, which may be a tuple.
func (g *graph) item(v value, place int) value {
	if g.isConstant(v) {
		return g.constant()
	}
	if n := &g.nodes[v]; n.form == groupForm && n.name == "," && place < int(n.to-n.from) {
		return g.operands[int(n.from)+place]
	}
	v = g.made(itemForm, g.view("[]", v))
	g.nodes[v].detail = int32(place)
	return v
}

// group returns a tuple of values. Building a tuple does not count as a step.
func (g *graph) group(name string, items ...value) value {
	if !slices.ContainsFunc(items, func(v value) bool { return !g.isConstant(v) }) {
		return g.constant()
	}
	v := g.op(name, len(items), items...)
	g.nodes[v].class = light
	return g.made(groupForm, v)
}

func (g *graph) unary(op string, v value) value {
	switch {
	case op == "-" && v != 0 && (g.nodes[v].class == one || g.nodes[v].hint == startsAtOne && g.isConstant(v)):
		return g.hinted(minusOne, g.constant())
	case g.isConstant(v) && (op == "-" || op == "~"):
		return g.hinted(negativeNumber, g.constant())
	case g.isConstant(v):
		return g.constant()
	case op == "+" || op == "!": // a negated test with its branches swapped is the same code
		return v
	case g.nodes[v].form == unaryForm && g.nodes[v].name == "unary"+op: // each undoes itself
		return g.operands[g.nodes[v].from]
	}
	return g.made(unaryForm, g.op("unary"+op, 1, v))
}

func (g *graph) binary(op string, a, b value) value {
	if g.isConstant(a) && g.isConstant(b) {
		if isZero(op, g.isZero(a), g.isZero(b)) {
			return g.hinted(startsAtZero, g.constant())
		}
		return g.constant()
	}
	if v := g.undone(op, a, b); v != 0 {
		return v
	}
	ordered := 1 // as a call has them, so that a @ b is matmul(a, b)
	switch op {
	case "+", "*", "&", "|", "^", "&&", "||", "==":
		ordered = 0
	case "!=":
		op, ordered = "==", 0
	case ">", "<=": // a <= b is the negation of b < a
		op, a, b = "<", b, a
	case ">=":
		op = "<"
	}
	return g.made(binaryForm, g.op(op, ordered, a, b))
}

func (g *graph) index(base, at value) value {
	if g.isConstant(at) {
		return g.view("[]", base)
	}
	return g.made(indexForm, g.op("[]", 2, base, at))
}

// call returns the result of a call. The function's name is hashed only if it is in the
// vocabulary, since the author can change any other. Constant arguments are ignored as tuning.
func (g *graph) call(name string, args []value) value {
	word := g.words[name]
	switch {
	case word == check:
		return g.constant()
	case word == conversion && len(args) > 0:
		if strings.HasPrefix(name, "__ld") {
			return g.fetch(args[0])
		}
		return args[0]
	case word == property && len(args) > 0:
		return g.view(name, args[0])
	case picksOne(name, args):
		return args[len(args)-1]
	case word == position:
		g.role = Kernel
	}
	ordered := 1
	if word == unknown {
		name, ordered = "call", 0
	} else if name == "range" || name == "arange" { // the start may be left out
		ordered = 0
	}
	kept, places, start := args[:0], uint8(0), g.rangeStart(name, args)
	for i, a := range args {
		if i < ordered || !g.isConstant(a) {
			kept, places = append(kept, a), places|1<<i
		}
	}
	v := g.made(callForm, g.op(name, ordered, kept...))
	g.nodes[v].kept, g.nodes[v].hint = places, start
	if word == unknown || word == effect {
		g.keep(v)
	}
	return v
}

// launch records a kernel launch.
func (g *graph) launch(args []value) value {
	if g.role != Kernel {
		g.role = Glue
	}
	return g.call("", args)
}

// keep marks v as having an effect.
func (g *graph) keep(v value) { g.roots = append(g.roots, v) }

func (g *graph) get(slot int) value {
	if slot < len(g.vars) {
		return g.vars[slot]
	}
	return 0
}

func (g *graph) set(slot int, v value) {
	for slot >= len(g.vars) {
		g.vars = append(g.vars, 0)
	}
	if v != 0 && g.nodes[v].class == zero {
		v = g.hinted(startsAtZero, g.constant()) // a sum that starts at 0 is not 0 on its loop's next turn
	} else if v != 0 && g.nodes[v].class == one {
		v = g.hinted(setToOne, g.constant())
	}
	g.writes = append(g.writes, write{slot, g.vars[slot]})
	g.vars[slot] = v
}

// try runs body, undoes its writes, and returns the variables as it left them.
func (g *graph) try(body func()) map[int]value {
	mark := len(g.writes)
	body()
	if mark == len(g.writes) {
		return nil
	}
	final := make(map[int]value)
	for _, w := range slices.Backward(g.writes[mark:]) {
		if _, seen := final[w.slot]; !seen {
			final[w.slot] = g.vars[w.slot]
		}
		g.vars[w.slot] = w.old
	}
	g.writes = g.writes[:mark]
	return final
}

func (g *graph) choose(test, a, b value) value {
	switch {
	case a == 0 || b == 0 || a == b:
		return max(a, b)
	case g.isConstant(test) && g.isConstant(a) && g.isConstant(b):
		return g.constant()
	}
	return g.made(chooseForm, g.op("choose", 1, test, a, b))
}

// maxJoined is the depth of nesting up to which the assignments in branches and loops are
// merged. Deeper ones are read as straight-line code, because merging costs the depth times
// the number of variables.
const maxJoined = 12

// nest runs the body of a branch or loop as try does. Deeper than maxJoined it does not undo
// the writes.
func (g *graph) nest(body func()) map[int]value {
	if g.nested == maxJoined {
		body()
		return nil
	}
	g.nested++
	defer func() { g.nested-- }()
	return g.try(body)
}

// branch runs both arms and joins what they assign.
func (g *graph) branch(test value, then, otherwise func()) {
	roots := len(g.roots)
	a, b := g.nest(then), g.nest(otherwise)
	if len(g.roots) > roots {
		g.keep(test)
	}
	for slot, v := range a {
		other, both := b[slot]
		if !both {
			other = g.get(slot)
		}
		g.set(slot, g.choose(test, v, other))
	}
	for slot, v := range b {
		if _, both := a[slot]; !both {
			g.set(slot, g.choose(test, v, g.get(slot)))
		}
	}
}

// loop runs body once. What it assigns is live if the loop reads it on its next turn.
func (g *graph) loop(control value, body func()) {
	roots := len(g.roots)
	for slot, v := range g.nest(body) {
		if before := g.get(slot); before != 0 && before != v {
			if g.nodes[before].hint == setToOne {
				g.hinted(startsAtOne, before)
			}
			g.carried = append(g.carried, carry{v, g.nodes[before].feeds})
			g.nodes[before].feeds = int32(len(g.carried) - 1)
			v = g.view("loop", v, control)
		}
		g.set(slot, v)
	}
	if len(g.roots) > roots {
		g.keep(control)
	}
}

// liveSteps marks the nodes that contribute to an effect, and returns their steps.
func (g *graph) liveSteps() (steps []uint32) {
	for work := slices.Clone(g.roots); len(work) > 0; {
		v := work[len(work)-1]
		work = work[:len(work)-1]
		if v == 0 || g.nodes[v].live {
			continue
		}
		n := &g.nodes[v]
		n.live = true
		work = append(work, g.operands[n.from:n.to]...)
		for c := n.feeds; c != 0; c = g.carried[c].next {
			work = append(work, g.carried[c].to)
		}
		if n.class == step {
			steps = append(steps, n.step())
		}
	}
	return ordered.Set(steps)
}

// normalSteps returns the steps in normal form: of the nodes that liveSteps marked, or of all.
func (g *graph) normalSteps(all bool) (steps, outlines []uint32) {
	if g.normal == nil {
		g.normal = new(normaliser)
	}
	return g.normal.read(g, all)
}

// reset empties g for the next definition.
func (g *graph) reset() {
	for _, w := range g.writes {
		g.vars[w.slot] = 0
	}
	*g = graph{words: g.words, nodes: g.nodes[:0], operands: g.operands[:0], roots: g.roots[:0], carried: g.carried[:0], vars: g.vars, writes: g.writes[:0], normal: g.normal}
}
