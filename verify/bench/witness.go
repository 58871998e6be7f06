package bench

import (
	"slices"

	"github.com/cacheon-go/cacheon/internal/ordered"
	"github.com/cacheon-go/cacheon/problem"
)

// A read lasts longer on the judge's clock than its samples add up to: the worker
// also refills inputs, flushes the cache and answers. That rest is the same work in
// every lane, so a candidate whose rest is longer has time that its samples hide.
//
// These say by what share the rest may differ for honest reasons. A graph's is all
// on the device; a call's depends on what the kernel leaves the host doing.
const graphSlack, callSlack = 0.04, 0.5

// hiddenTime returns an error if the judge's clock takes back more than half of
// the gain that the candidate's worker reports on a shape.
func (m *match) hiddenTime(h *heat) error {
	var claimed []float64
	for _, o := range h.rounds {
		claimed = append(claimed, o.baseline-o.candidate)
	}
	gain := ordered.Median(claimed)
	own, others := slices.Sorted(slices.Values(h.rest[candidateLane])), slices.Concat(h.rest[baselineLane], h.rest[controlLane])
	slices.Sort(others)
	// A busy machine stretches some reads, so the candidate's quick ones meet the baseline's slow ones.
	usual := others[len(others)*3/4]
	hidden, slack := own[len(own)/4]-usual, callSlack
	if m.graphs {
		slack = graphSlack
	}
	if gain <= 0 || hidden <= max(gain/2, slack*usual) {
		return nil
	}
	return problem.List{problem.Errorf(codeTimeHidden,
		"on %s the candidate's worker reports a gain of %.1f µs a call, but by the judge's clock each call takes %.1f µs more than it reports",
		shapeText(h.shape), 1e6*gain, 1e6*hidden).
		WithFix("Finish all work before the call ends, and leave the worker's timer alone.")}
}
