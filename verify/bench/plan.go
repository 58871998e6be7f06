package bench

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/reference"
)

// A contender is a kernel that passed verification.
type contender struct {
	kernel   verify.Kernel
	row      *manifest.Row // nil for a kernel that serves every call
	verified verify.Row
}

func (c contender) domain() manifest.Domain {
	if c.row == nil {
		return manifest.Domain{}
	}
	return c.row.Domain
}

// graphSafe reports whether verification has replayed the kernel as a graph.
func (c contender) graphSafe() bool {
	return c.verified.Machine.Graphs && c.verified.Graph != verify.GraphsNotRequired
}

func (c contender) config(opts Options) reference.Config {
	v := c.verified
	return reference.Config{
		DType: v.DType, Ranks: v.Ranks, TPSize: opts.Verify.TPSize, WorldSize: opts.Verify.WorldSize, Architecture: v.Machine.Architecture,
		Graphs: v.Machine.Device == verify.CUDA && v.Graph != verify.GraphsNotRequired,
	}
}

// A match is two kernels, and the shapes that both serve.
type match struct {
	slot                catalog.Slot
	baseline, candidate contender
	graphs              bool
	heats               []*heat
}

// A heat is one shape, and what each round found of it.
type heat struct {
	shape  reference.Shape
	bytes  int
	rounds []outcome
	// rest holds, for each lane's reads, the seconds a sample that the judge's clock saw and the worker did not report.
	rest [laneCount][]float64
}

func definition(slot catalog.Slot, profile string, opts Options) (*reference.Definition, error) {
	if i := slices.IndexFunc(opts.Verify.Definitions, func(d *reference.Definition) bool { return d != nil && d.Slot.ID == slot.ID }); i >= 0 {
		return opts.Verify.Definitions[i], nil
	}
	return reference.For(slot, profile)
}

// plan pairs each candidate with the baselines, shape by shape.
func (r *Report) plan(slot catalog.Slot, baselines, candidates []contender, opts Options) (matches []*match, err error) {
	served := make([]bool, len(opts.Shapes))
	for _, c := range candidates {
		def, err := definition(slot, c.verified.Profile, opts)
		if err != nil {
			return nil, err
		}
		shapes, err := shapesOf(def, c, opts)
		if err != nil {
			return nil, err
		}
		own := make([]*match, len(baselines))
		for n, shape := range shapes {
			call, err := def.Case(c.config(opts), shape)
			if err != nil {
				return nil, err
			}
			if !c.domain().Contains(call.Call) {
				continue
			}
			if n < len(served) {
				served[n] = true
			}
			i := slices.IndexFunc(baselines, func(b contender) bool {
				return b.verified.Profile == c.verified.Profile && b.domain().Contains(call.Call)
			})
			if i < 0 {
				r.warnf(codeNotTimed, "%s %s is not timed: no row of the baseline serves that call under the same model profile", slot.ID, shapeText(shape))
				continue
			}
			if own[i] == nil {
				own[i] = r.newMatch(slot, baselines[i], c, opts)
				matches = append(matches, own[i])
			}
			own[i].heats = append(own[i].heats, &heat{shape: call.Shape, bytes: call.Traffic()})
		}
	}
	for n, shape := range opts.Shapes {
		if !served[n] {
			r.warnf(codeNotTimed, "%s %s is not timed: it lies outside the candidate's declared domain", slot.ID, shapeText(shape))
		}
	}
	return matches, nil
}

func (r *Report) newMatch(slot catalog.Slot, b, c contender, opts Options) *match {
	m := &match{slot: slot, baseline: b, candidate: c, graphs: !opts.Eager && b.graphSafe() && c.graphSafe()}
	machine := c.verified.Machine
	switch r.Machine = machine; {
	case machine.Device != verify.CUDA:
		r.Cache = ""
		r.warnf(codeNotComparable, "these are wall times on the CPU, which say nothing of speed on a GPU")
	case machine.GPUs < c.verified.Ranks:
		r.warnf(codeNotComparable, "the %d ranks of %s share a GPU, so their times say little of a real group's", c.verified.Ranks, slot.ID)
	case !m.graphs && !opts.Eager:
		r.add(problem.Warnf(codeEager, "%s is timed as eager calls, since one of the kernels was not proved under graphs, as the arena runs it", slot.ID).
			WithFix("Declare graph_safe in both kernels' metadata, or pass --require-graphs."))
	}
	return m
}

// shapesOf returns the shapes to try: those of the options, or else the slot's
// and any that the kernel's domain calls for.
func shapesOf(def *reference.Definition, c contender, opts Options) (shapes []reference.Shape, err error) {
	if len(opts.Shapes) == 0 {
		extra, _ := def.ForDomain(c.config(opts), c.domain())
		return slices.Concat(def.Shapes, extra), nil
	}
	for _, given := range opts.Shapes {
		shape, err := def.Complete(given)
		if err != nil {
			return nil, err
		}
		shapes = append(shapes, shape)
	}
	return shapes, nil
}

// shapeText spells a shape as the command's --shape takes it.
func shapeText(s reference.Shape) string {
	items := make([]string, len(s))
	for i, p := range s {
		items[i] = fmt.Sprintf("%s=%v", p.Key, p.Value)
	}
	return strings.Join(items, ",")
}
