package catalog

import (
	"fmt"
	"slices"
	"strings"
)

// DefaultModel is the model key that a call carries when none is named.
const DefaultModel = "MiniMax-M3"

// A Profile says how a served model specialises the mixture-of-experts slots.
type Profile struct {
	// Models are the keys that select the profile. Case matters.
	Models []string `json:"models"`
	// Slots are those that the profile changes.
	Slots []string `json:"slots"`
	// Activation names the gate. "swigluoai" is g·sigmoid(Alpha·g)·(u+1), with
	// g capped at Limit and u clamped to ±Limit.
	Activation string  `json:"activation"`
	Alpha      float64 `json:"alpha"`
	Limit      float64 `json:"limit"`
	// Quant is the weights' format, as calls spell it.
	Quant       string      `json:"quant"`
	Correctness Correctness `json:"correctness"`
	// Experts counts the shared expert, and so does TopK.
	Experts      int `json:"num_experts"`
	Hidden       int `json:"hidden"`
	Intermediate int `json:"inter"`
	TopK         int `json:"topk"`
}

// Changes reports whether the profile applies to the slot.
func (p Profile) Changes(slot string) bool { return slices.Contains(p.Slots, slot) }

// ProfileOf returns the profile of a model key, or an error that lists the known keys.
func ProfileOf(model string) (Profile, error) {
	for _, p := range Default().profiles {
		if slices.Contains(p.Models, model) {
			p.Models, p.Slots = slices.Clone(p.Models), slices.Clone(p.Slots)
			return p, nil
		}
	}
	return Profile{}, fmt.Errorf("unknown model %q; the known keys are %s (case matters)", model, strings.Join(profileKeys(), " and "))
}

func profileKeys() (keys []string) {
	for _, p := range Default().profiles {
		keys = append(keys, p.Models...)
	}
	return keys
}
