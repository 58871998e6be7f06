package flow

import (
	"cmp"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/internal/ordered"
)

// Inlining helpers that call helpers can make code grow without bound. The first inlining of
// each is free, and later ones share an allowance in proportion to the bundle's size.
const (
	maxCallDepth = 16
	growth       = 4
	slack        = 1 << 13 // nodes, or tokens of macros
)

// Link reads the outermost functions of files in one language again, with the helpers
// that they call in place of the calls. It fills in Wholes and each definition's Linked.
func Link(files []*File, budget *Budget) { link(files, false, budget) }

// link makes a whole of each outermost function that it changes, or of every one.
func link(files []*File, every bool, budget *Budget) {
	l := linker{byName: map[callee]*unit{}, allowance: slack}
	var units []*unit
	for _, f := range files {
		for i := range f.routines {
			u := &unit{routine: &f.routines[i], file: f}
			units, l.allowance = append(units, u), l.allowance+growth*(len(u.nodes)-u.fetches)
			l.declare(u)
		}
	}
	for _, u := range units {
		u.callees = make([]*unit, len(u.sites))
		u.changes = slices.ContainsFunc(u.nodes, func(n recordedNode) bool { return n.form == neutralForm })
		for i, s := range u.sites {
			if c := l.resolve(u.file, s.callee); c != nil && c != u {
				u.callees[i], u.changes, c.called = c, true, true
			}
		}
	}
	for _, u := range units {
		if (!u.called || u.head.Role == Kernel) && (u.changes || every) && !budget.Spent() {
			budget.spend(l.readWhole(u))
		}
	}
}

type linker struct {
	graph
	byName    map[callee]*unit // nil if several have the name
	allowance int
	depth     int
	steps     []uint32
	firsts    []placement
}

// A placement says which value each node of a unit became when it was first read in place.
type placement struct {
	unit   *unit
	values []value
}

// A callee is a name in one file, or with no file in the whole bundle.
type callee struct {
	file *File
	name string
}

// A unit is a routine being linked.
type unit struct {
	*routine
	file          *File
	callees       []*unit // by site
	changes       bool    // when linked
	called        bool
	read, reading bool
}

func (l *linker) declare(u *unit) {
	name := u.head.Name[strings.LastIndexByte(u.head.Name, '.')+1:]
	for _, key := range []callee{{u.file, name}, {nil, name}} {
		if _, taken := l.byName[key]; taken {
			l.byName[key] = nil
		} else {
			l.byName[key] = u
		}
	}
}

// resolve finds the function that a call names. It uses the name alone, and finds nothing if
// several overloads have it.
func (l *linker) resolve(from *File, name string) *unit {
	if u, ok := l.byName[callee{from, name}]; ok {
		return u
	}
	return l.byName[callee{nil, name}]
}

// readWhole inlines the helpers of one function. The file that it returns is empty, and only
// records the memory that this took.
func (l *linker) readWhole(u *unit) (cost *File) {
	cost = new(File)
	defer bounded(cost)
	defer l.reset()
	l.words, l.steps, l.firsts = u.words, l.steps[:0], l.firsts[:0]
	l.readInPlace(u, nil, true)
	whole := u.head
	whole.Normal, whole.Outlines = l.normalSteps(true)
	for _, p := range l.firsts {
		for _, s := range p.unit.normal {
			if _, same := slices.BinarySearch(whole.Normal, s.step); !same && p.unit.definition != pooled {
				d := &p.unit.file.Definitions[p.unit.definition]
				relate(d.Normal, &d.NormalLinked, s.step, cmp.Or(l.normal.values[p.values[s.node]].step, Gone))
			}
		}
	}
	if whole.Steps = ordered.Set(l.steps); len(whole.Steps) >= minSteps {
		cost.charge(256 + len(whole.Name) + 8*len(whole.Steps))
		u.file.Wholes = append(u.file.Wholes, whole)
	}
	return cost
}

// readInPlace makes u's nodes again and returns its result. A parameter with no
// argument is an input if open, and otherwise has its default, a constant.
func (l *linker) readInPlace(u *unit, args []value, open bool) value {
	first := !u.read
	u.read, u.reading, l.depth = true, true, l.depth+1
	defer func() { u.reading, l.depth = false, l.depth-1 }()
	values := make([]value, len(u.nodes))
	var operands []value
	for i := 1; i < len(u.nodes); i++ {
		n, mark := &u.nodes[i], len(l.steps)
		operands = operands[:0]
		for _, o := range u.operands[n.from:n.to] {
			operands = append(operands, values[o])
		}
		switch {
		case n.form == parameterForm && int(n.detail) < len(args) && args[n.detail] != 0:
			values[i] = args[n.detail]
		case n.form == parameterForm && !open:
			values[i] = l.constant()
		case n.form == invokeForm && l.admit(u.callees[n.detail]):
			c := u.callees[n.detail]
			args, open := u.sites[n.detail].arguments(c.params, operands)
			values[i] = l.readInPlace(c, args, open)
		default:
			values[i] = l.remake(&n.recipe, operands)
		}
		if n.class != step {
			continue
		}
		linked, made := uint32(Gone), &l.nodes[values[i]]
		if made.form == fetchForm { // As it is written, a fetch is its address.
			made = &l.nodes[l.operands[made.from]]
		}
		if made.class == step {
			linked = made.step()
			l.steps = append(l.steps, linked)
		} else if len(l.steps) > mark { // a helper with no one result is known by any of its steps
			linked = slices.Min(l.steps[mark:])
		}
		if first && u.definition != pooled {
			d := &u.file.Definitions[u.definition]
			relate(d.Steps, &d.Linked, n.step, linked)
		}
	}
	if first {
		l.firsts = append(l.firsts, placement{u, values})
	}
	for _, v := range u.roots {
		if v != u.result || l.depth == 1 {
			l.keep(values[v])
		}
	}
	if values[u.result] == 0 && u.returnsZero {
		return l.hinted(startsAtZero, l.constant())
	} else if values[u.result] == 0 {
		return l.constant()
	}
	return values[u.result]
}

// admit reports whether a helper may be read in place here, and charges for it.
func (l *linker) admit(u *unit) bool {
	if u == nil || u.reading || l.depth > maxCallDepth {
		return false
	}
	if u.read {
		l.allowance -= len(u.nodes) + len(u.operands) + len(u.params) - 2*u.fetches
	}
	return !u.read || l.allowance >= 0
}

// arguments puts a call's operands in the order of the parameters, and reports whether some are unpacked.
func (s *site) arguments(params []string, operands []value) (args []value, open bool) {
	const maxNamed = 64 // keeps the search by name linear
	args, next := make([]value, len(params)), 0
	for i, v := range operands {
		switch named := i < len(s.keywords) && s.keywords[i] != ""; {
		case i == 0 && s.receiver:
		case named && s.keywords[i] == "*":
			open, next = true, len(args)
		case named:
			if at := slices.Index(params[:min(len(params), maxNamed)], s.keywords[i]); at >= 0 {
				args[at] = v
			}
		case next < len(args):
			args[next], next = v, next+1
		}
	}
	return args, open
}

// relate records in links what one of the steps has become after inlining. If several
// operations share the step, the smallest result is kept.
func relate(steps []uint32, links *[]uint32, step, linked uint32) {
	i, held := slices.BinarySearch(steps, step)
	if step == linked || !held {
		return
	}
	if *links == nil {
		*links = slices.Clone(steps)
	}
	if (*links)[i] == step || linked < (*links)[i] {
		(*links)[i] = linked
	}
}
