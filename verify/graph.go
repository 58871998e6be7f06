package verify

import (
	"cmp"
	"fmt"
	"slices"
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
// on CUDA with graphs required.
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

// judgeNodeGraphs is judgeGraphs for the rows of a node bundle. A simulated capture can fail one, but proves nothing.
func judgeNodeGraphs(rows []Row) GraphVerdict {
	proofs := map[GraphProof]bool{}
	for _, row := range rows {
		for _, p := range row.Problems {
			if row.Outcome == Fail && slices.Contains([]string{"graph_capture_failed", "graph_replay_failed", "candidate_never_executed"}, p.Code) {
				return GraphVerdict{Fail, p.Code, p.Message}
			}
		}
		proofs[row.Graph] = proofs[row.Graph] || row.Outcome != NotApplicable
	}
	switch {
	case proofs[GraphsNotVerified]:
	case proofs[GraphsSimulated]:
		return GraphVerdict{NoDecision, "graph_evidence_incomplete", "a simulated capture found no fault, but only a GPU gives proof"}
	case proofs[GraphsVerified]:
		return GraphVerdict{Decision: Pass, Code: "graph_verification_pass"}
	}
	return GraphVerdict{NoDecision, "graph_evidence_missing", "nothing was captured"}
}

// applicable returns the cases that apply, in the order in which the validator visits them.
func (r Row) applicable() []Case {
	cases := slices.DeleteFunc(slices.Clone(r.Cases), func(c Case) bool { return c.Outcome == NotApplicable })
	slices.SortStableFunc(cases, func(a, b Case) int { return cmp.Compare(a.Digest, b.Digest) })
	return cases
}

// incomplete says why the validator would not take the row as a complete
// observation, and is empty if it would.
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

// graphFault returns the validator's code for the row's first fault, or is empty.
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
