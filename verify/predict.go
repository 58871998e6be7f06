package verify

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
)

// PredictGraphs returns, from metadata alone, the reasons why the validator
// could never give the bundle graph proof in the arena, however right its
// kernels are. It runs nothing. Of the options it reads Catalog, Arena and
// Definitions; a slot with no reference is passed over.
//
// The problems are errors with the validator's codes:
// graph_member_not_applicable, graph_domain_coverage_failed and
// graph_evidence_incomplete.
func PredictGraphs(b *manifest.Bundle, opts Options) problem.List {
	if b == nil || b.Tree == nil {
		return nil
	}
	opts, _ = Options{Catalog: opts.Catalog, Arena: opts.Arena, Definitions: opts.Definitions}.forBundle(b).complete()
	arena := opts.Arena
	opts.Device, opts.DType, opts.Model, opts.RequireGraphs = CUDA, arena.DType, arena.Profile(), true
	opts.WorldSize, opts.TPSize = arena.WorldSize, arena.WorldSize
	machine := Machine{Device: CUDA, Architecture: arena.Architecture, Graphs: true}

	var (
		found   problem.List
		slots   []string
		applies = map[string]bool{}
		nearest = map[string]problem.Problem{}
	)
	for _, row := range b.Rows() {
		slot, ok := opts.Catalog.Slot(row.Slot)
		if opts.Row = &row; !ok {
			continue
		}
		s, err := newSubject(slot, opts)
		if err != nil {
			continue
		}
		calls, out, uncovered, err := s.certain(machine)
		switch {
		case err != nil:
			continue
		case len(calls) == 0:
			if _, seen := nearest[row.Slot]; !seen {
				slots, nearest[row.Slot] = append(slots, row.Slot), s.notApplicable(out, row)
			}
			continue
		case uncovered != "":
			found = append(found, problem.Errorf("graph_domain_coverage_failed", "the validator cannot cover the domain of %s: %s", s.label(), uncovered).
				At(s.metadata, 0).WithFix("Give each range a maximum, and declare fewer or smaller sizes."))
		case slot.Kind == catalog.Collective && tokenCounts(calls) < 2:
			found = append(found, problem.Errorf("graph_evidence_incomplete",
				"the validator would hold the submission: the domain of %s admits only one of its token counts (%d), and the burst and the graph sequence need two", s.label(), tokens(calls[0])).
				At(s.metadata, 0).WithFix("Widen the domain to take in a second of the slot's shapes."))
		}
		applies[row.Slot] = true
	}
	for _, slot := range slots {
		if !applies[slot] {
			found = append(found, nearest[slot])
		}
	}
	return found
}

// certain returns the calls that apply whatever the seed, which are those of
// the shapes before jitter, and the slightest misfit among the others.
func (s *subject) certain(m Machine) (calls []call, slightest misfit, uncovered string, err error) {
	cfg := s.configOn(m)
	extra, uncovered := s.def.ForDomain(cfg, s.domain)
	for _, shape := range slices.Concat(s.def.Shapes, extra) {
		c, err := s.def.Case(cfg, shape)
		if err != nil {
			return nil, misfit{}, "", err
		}
		if out := s.misfit(c); out.fits() {
			calls = append(calls, call{Case: c})
		} else if slightest.fits() || len(out.reasons) < len(slightest.reasons) {
			slightest = out
		}
	}
	return calls, slightest, uncovered, nil
}

// notApplicable explains that no shape of a row applies in the arena, and how to mend that.
func (s *subject) notApplicable(out misfit, row manifest.Row) problem.Problem {
	var fixes []string
	for _, m := range out.reasons {
		fix := fmt.Sprintf("Let the domain admit %s %v.", m.Field, m.Got)
		switch {
		case m.Got == nil:
			fix = out.absentField(m.Field)
		case m.Field == "graph_mode" && !row.Metadata.GraphSafe:
			fix = `Declare "graph_safe": true in the metadata, and make the kernel safe to capture.`
		case m.Field == "quant":
			fix = fmt.Sprintf(`Serve %v weights, and list them in the metadata: "quant": ["%[1]v"].`, m.Got)
		}
		if !slices.Contains(fixes, fix) {
			fixes = append(fixes, fix)
		}
	}
	a := s.opts.Arena
	return problem.Errorf("graph_member_not_applicable", "the validator would find no case to run for %s in arena %s (%s, %s, graphs on): %s",
		row.Slot, a.Name, a.Architecture, a.DType, out.why).At(s.metadata, 0).WithFix("%s", strings.Join(fixes, "\n"))
}
