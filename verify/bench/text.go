package bench

import (
	"fmt"
	"slices"

	"github.com/cacheon-go/cacheon/stats"
)

// Summary puts the decision in a word or two: faster, slower, no gain, too noisy.
func (r Result) Summary() string {
	switch r.Reason {
	case "":
		return "faster"
	case stats.CandidateSlower:
		return "slower"
	case stats.ThresholdNotMet:
		return "no gain"
	case stats.SpeedNoise:
		return "too noisy"
	}
	return "not timed"
}

// Conditions says in a line what was compared with what, and how.
func (r *Report) Conditions() string {
	against := "the baseline"
	if r.Starter {
		against = "the starter (plain Torch, not the arena's kernel)"
	}
	if r.Stock {
		against = "stock (SGLang without its compiled kernels)"
	}
	if r.Profile != nil {
		against += ", in whole steps of " + r.Profile.Model + ","
	}
	if r.Cache == "" {
		return fmt.Sprintf("Against %s on the CPU, %d rounds", against, r.Rounds)
	}
	launch := "graph replay"
	if slices.ContainsFunc(r.Shapes, func(t Timing) bool { return !t.Graph }) {
		launch = "eager calls"
		if slices.ContainsFunc(r.Shapes, func(t Timing) bool { return t.Graph }) {
			launch += " and graph replay"
		}
	}
	return fmt.Sprintf("Against %s on %s, %s, %s L2, %d rounds", against, r.Machine.Name, launch, r.Cache, r.Rounds)
}
