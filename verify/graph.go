package verify

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
)

// A GraphVerdict is the validator's decision on the evidence that a bundle
// works under CUDA graphs.
type GraphVerdict struct {
	// Decision is [Pass], [Fail] or [NoDecision].
	Decision Outcome `json:"decision"`
	// Code is the validator's, such as "graph_capture_failed".
	Code   string `json:"code"`
	Detail string `json:"detail,omitempty"`
}

// judgeGraphs grades rows as the validator does: slot by slot, variant by
// variant and case by case, stopping at the first fault. Like the validator, it
// grades nothing unless every observation is complete. So it needs rows that ran
// on CUDA with graphs required: see [Options.RequireGraphs].
func judgeGraphs(rows []Row) GraphVerdict {
	if len(rows) == 0 {
		return GraphVerdict{NoDecision, "graph_evidence_missing", "no row was verified"}
	}
	rows = slices.SortedStableFunc(slices.Values(rows), func(a, b Row) int {
		return cmp.Or(cmp.Compare(a.Slot, b.Slot), cmp.Compare(a.Variant, b.Variant))
	})
	for _, row := range rows {
		if why := row.incomplete(); why != "" {
			return GraphVerdict{NoDecision, "graph_evidence_incomplete", fmt.Sprintf("%s variant '%s': %s", row.Slot, row.Variant, why)}
		}
	}
	applies := false
	for i, row := range rows {
		cases := row.applicable()
		applies = applies || len(cases) > 0
		if code, why := row.graphFault(cases); code != "" {
			decision := Fail
			if code == "graph_replay_count_mismatch" {
				decision = NoDecision
			}
			return GraphVerdict{decision, code, fmt.Sprintf("%s variant '%s': %s", row.Slot, row.Variant, why)}
		}
		if i+1 == len(rows) || rows[i+1].Slot != row.Slot {
			if !applies {
				return GraphVerdict{Fail, "graph_member_not_applicable", "no variant of " + row.Slot + " has an applicable case"}
			}
			applies = false
		}
	}
	return GraphVerdict{Decision: Pass, Code: "graph_verification_pass"}
}

// applicable returns the cases that apply, in the order in which the validator visits them.
func (r Row) applicable() []Case {
	cases := slices.DeleteFunc(slices.Clone(r.Cases), func(c Case) bool { return c.Outcome == NotApplicable })
	slices.SortStableFunc(cases, func(a, b Case) int { return cmp.Compare(a.Digest, b.Digest) })
	return cases
}

// incomplete says why a row is no whole observation, or is empty.
func (r Row) incomplete() string {
	switch {
	case len(r.Cases) == 0:
		return "nothing was observed"
	case !r.Machine.Graphs:
		return "this machine cannot run graphs"
	case r.Graph == GraphsNotRequired:
		return "it was run without graphs"
	}
	kinds, failed, missing := map[CaseKind]bool{}, false, ""
	for _, c := range r.applicable() {
		phases := []Phase{c.Eager, c.Capture, c.Replay}
		if slices.Contains(phases, PhaseInfrastructureFailed) {
			return "case " + c.Name + " could not be observed"
		}
		if c.Eager == PhaseNotRun {
			missing = c.Name
		}
		kinds[c.Kind], failed = true, failed || slices.Contains(phases, PhaseCandidateFailed)
	}
	switch {
	case missing != "" && !failed:
		return "case " + missing + " was not run"
	case kinds[KindCollectiveSingle] && !(kinds[KindBurst] && kinds[KindGraphSequence]):
		return "its domain admits too few token counts for the burst and the graph sequence"
	}
	return ""
}

func (r Row) graphFault(cases []Case) (code, why string) {
	if len(cases) > 0 && r.Uncovered != "" {
		return "graph_domain_coverage_failed", r.Uncovered
	}
	for _, c := range cases {
		why = fmt.Sprintf("case %s: %s", c.Name, c.Detail)
		switch {
		case c.Eager == PhaseCandidateFailed:
			return "graph_eager_failed", why
		case c.Capture == PhaseCandidateFailed:
			return "graph_capture_failed", why
		case c.Replay == PhaseCandidateFailed:
			return "graph_replay_failed", why
		case c.Eager == PhaseNotRun || c.Kind == KindBurst:
		case c.Capture == PhaseNotRun:
			return "graph_graph_not_required_failed", "case " + c.Name + " was run without graphs"
		case c.Replays != graphReplays:
			return "graph_replay_count_mismatch", fmt.Sprintf("case %s has %d replays", c.Name, c.Replays)
		}
	}
	return "", ""
}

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
		if out := s.misfit(c); out.detail == "" {
			calls = append(calls, call{Case: c})
		} else if slightest.detail == "" || len(out.reasons) < len(slightest.reasons) {
			slightest = out
		}
	}
	return calls, slightest, uncovered, nil
}

func (s *subject) notApplicable(out misfit, row manifest.Row) problem.Problem {
	var fixes []string
	for _, m := range out.reasons {
		fix := fmt.Sprintf("Let the domain admit %s %v.", m.Field, m.Got)
		switch {
		case m.Got == nil:
			fix = fmt.Sprintf("Remove the limit on %s, which this slot's calls do not carry.", m.Field)
		case m.Field == "graph_mode" && !row.Metadata.GraphSafe:
			fix = `Declare "graph_safe": true in the metadata, and make the kernel safe to capture.`
		case m.Field == "quant":
			fix = fmt.Sprintf(`Serve %v weights, and list them in the metadata: "quant": ["%[1]v"].`, m.Got)
		}
		if !slices.Contains(fixes, fix) {
			fixes = append(fixes, fix)
		}
	}
	_, reason, _ := strings.Cut(out.detail, "): ")
	a := s.opts.Arena
	return problem.Errorf("graph_member_not_applicable", "the validator would find no case to run for %s in arena %s (%s, %s, graphs on): %s",
		row.Slot, a.Name, a.Architecture, a.DType, reason).At(s.metadata, 0).WithFix("%s", strings.Join(fixes, "\n"))
}
