package flow

import (
	"slices"
	"strings"
)

// A recipe says how a node was made, so that it can be made again from other operands.
type recipe struct {
	name     string
	from, to int32 // operands
	detail   int32 // see form
	line     int32
	form     form
	class    class
	hint     hint
	kept     uint8 // a bit for each of a call's first arguments that is among the operands
}

// A hint is a fact about a node that only its normal form depends on.
type hint uint8

const (
	startsAtZero   hint = iota + 1 // a constant or a counter that is 0, at least on a loop's first turn
	hasStart                       // a range whose first argument is its start
	addressOnly                    // an element after "&"
	startsAtOne                    // a counter that is 1 on a loop's first turn, or the number 1.0
	countsFromOne                  // a range that does
	setToOne                       // a variable's value, until a loop shows that it is a counter
	minusOne                       // the number -1
	negativeNumber                 // any other constant after "-" or "~"
	wholeNumber                    // a literal in C++ with no point
	fraction                       // one with a point
)

func (g *graph) hinted(h hint, v value) value {
	g.nodes[v].hint = h
	return v
}

func (g *graph) isZero(v value) bool {
	return v != 0 && (g.nodes[v].class == zero || g.nodes[v].hint == startsAtZero)
}

// rangeStart returns the hint for a call, if it is to range. One that counts down to a constant
// is read as if it counted up.
func (g *graph) rangeStart(name string, args []value) hint {
	if len(args) < 2 || !strings.HasSuffix(name, "range") {
		return 0
	}
	last := &g.nodes[args[len(args)-1]]
	if len(args) > 2 && g.isConstant(args[1]) && (last.hint == minusOne || last.hint == negativeNumber || last.name == "unary-") {
		if g.isZero(args[1]) {
			return countsFromOne
		}
		return 0
	} else if g.nodes[args[0]].class == one {
		return countsFromOne
	}
	return hasStart
}

// A form names the method of graph that made a node.
type form uint8

const (
	leafForm      form = iota
	parameterForm      // detail is its place
	neutralForm        // detail is its class
	opForm             // detail is how many operands are ordered
	itemForm           // detail is its place
	invokeForm         // detail indexes the sites
	viewForm
	groupForm
	unaryForm
	binaryForm
	indexForm
	chooseForm
	callForm
	fetchForm
)

// made notes the form of a new node.
func (g *graph) made(f form, v value) value {
	g.nodes[v].form = f
	return v
}

// fetch returns what an intrinsic such as __ldg loads. Only the normal form tells that from the address.
func (g *graph) fetch(address value) value {
	if g.isConstant(address) {
		return address
	}
	from, a := int32(len(g.operands)), &g.nodes[address]
	g.operands = append(g.operands, address)
	return g.add(node{recipe: recipe{name: a.name, form: fetchForm, from: from, to: from + 1}, hash: a.hash, height: a.height})
}

// A site is a call that may be to one of the bundle's own functions.
type site struct {
	callee   string
	keywords []string // by argument, as far as the last that has one; "*" unpacks
	receiver bool     // the first argument is the object
}

// parameter returns the function's next input.
func (g *graph) parameter(name string) value {
	v := g.made(parameterForm, g.input())
	g.nodes[v].detail, g.params = int32(len(g.params)), append(g.params, name)
	return v
}

// leaveWith records a return, break or continue. The last value returned stands for all.
func (g *graph) leaveWith(v value) {
	if g.keep(v); !g.isConstant(v) {
		g.result = v
	}
	g.returnsZero = g.isZero(v)
}

// invoke returns the result of a call. Unless name is a library's, it also records the site
// and all the arguments, so that the callee can be inlined later.
func (g *graph) invoke(name string, s site, args []value) value {
	if g.words[name] != unknown || s.callee == "" {
		return g.call(name, args)
	}
	from := len(g.operands)
	g.operands = append(g.operands, args...)
	v := g.made(invokeForm, g.call(name, args))
	n := &g.nodes[v]
	n.from, n.to, n.detail = int32(from), int32(from+len(args)), int32(len(g.sites))
	g.sites = append(g.sites, s)
	return v
}

// A routine is the live part of a function's graph, kept for linking. As in a
// graph, a node follows its operands, and node 0 is no value.
type routine struct {
	head        Definition // without its steps
	definition  int        // the index of the one that has its steps, or pooled
	words       vocabulary
	nodes       []recordedNode
	operands    []value
	params      []string
	sites       []site
	result      value
	returnsZero bool
	roots       []value
	normal      []placedStep
	fetches     int // Only the normal form has these nodes, so they do not count against inlining.
}

type recordedNode struct {
	recipe
	step uint32
}

// pooled marks a routine whose steps belong to the rest of the file, which has no index until
// the file is closed.
const pooled = -1

// record copies the nodes that liveSteps marked.
func (g *graph) record(head Definition, definition int) routine {
	head.Steps, head.Normal, head.Outlines = nil, nil, nil
	r := routine{head: head, definition: definition, words: g.words, params: g.params, sites: g.sites, returnsZero: g.returnsZero}
	renumbered, nodes, operands := make([]value, max(len(g.nodes), 1)), 1, 0
	for v := range g.nodes {
		if n := &g.nodes[v]; n.live {
			renumbered[v], nodes, operands = value(nodes), nodes+1, operands+int(n.to-n.from)
		}
	}
	r.nodes, r.operands = make([]recordedNode, 1, nodes), slices.Grow(r.operands, operands)
	for v := range g.nodes {
		if n := &g.nodes[v]; n.live {
			kept := recordedNode{n.recipe, n.step()}
			kept.from = int32(len(r.operands))
			for _, o := range g.operands[n.from:n.to] {
				r.operands = append(r.operands, renumbered[o])
			}
			kept.to = int32(len(r.operands))
			if r.nodes = append(r.nodes, kept); n.form == fetchForm {
				r.fetches++
			}
		}
	}
	r.result, r.roots, r.normal = renumbered[g.result], make([]value, len(g.roots)), slices.Clone(g.normal.steps)
	for i, v := range g.roots {
		r.roots[i] = renumbered[v]
	}
	for i, s := range r.normal {
		r.normal[i].node = renumbered[s.node]
	}
	return r
}

// remake makes a node again from other operands.
func (g *graph) remake(r *recipe, operands []value) value {
	first := value(len(g.nodes))
	v := g.follow(r, operands)
	if n := &g.nodes[v]; v >= first && n.form == r.form && (n.form == leafForm) == (r.to == r.from) {
		if n.hint = r.hint; r.form == callForm {
			n.kept = keptOf(r.kept, n.kept)
		}
	}
	return v
}

// keptOf returns those of the bits of all that some picks, by their rank.
func keptOf(all, some uint8) (kept uint8) {
	for ; all != 0; all, some = all&(all-1), some>>1 {
		if some&1 != 0 {
			kept |= all & -all
		}
	}
	return kept
}

func (g *graph) follow(r *recipe, operands []value) value {
	switch r.form {
	case neutralForm:
		return g.leaf(r.name, class(r.detail))
	case opForm:
		return g.op(r.name, int(r.detail), operands...)
	case itemForm:
		return g.item(operands[0], int(r.detail))
	case viewForm:
		return g.view(r.name, operands[0], operands[1:]...)
	case groupForm:
		return g.group(r.name, operands...)
	case unaryForm:
		return g.unary(r.name[len("unary"):], operands[0])
	case binaryForm:
		return g.binary(r.name, operands[0], operands[1])
	case indexForm:
		return g.index(operands[0], operands[1])
	case chooseForm:
		return g.choose(operands[0], operands[1], operands[2])
	case fetchForm:
		return g.fetch(operands[0])
	case callForm, invokeForm:
		return g.call(r.name, operands)
	}
	return g.leaf(r.name, r.class)
}
