package flow

import "slices"

// A recipe says how a node was made, so that it can be made again from other operands.
type recipe struct {
	name     string
	from, to int32 // operands
	detail   int32 // see form
	form     form
	class    class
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
)

// made notes the form of a new node.
func (g *graph) made(f form, v value) value {
	g.nodes[v].form = f
	return v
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
	head       Definition // without its steps
	definition int        // the index of the one that has its steps, or pooled
	words      vocabulary
	nodes      []recordedNode
	operands   []value
	params     []string
	sites      []site
	result     value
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
	head.Steps = nil
	r := routine{head: head, definition: definition, words: g.words, params: g.params, sites: g.sites}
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
			r.nodes = append(r.nodes, kept)
		}
	}
	r.result = renumbered[g.result]
	return r
}

// remake makes a node again from other operands.
func (g *graph) remake(r *recipe, operands []value) value {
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
	case callForm, invokeForm:
		return g.call(r.name, operands)
	}
	return g.leaf(r.name, r.class)
}
