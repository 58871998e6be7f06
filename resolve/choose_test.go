package resolve_test

import (
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/resolve"
)

func TestChoose(t *testing.T) {
	const shallow, deep = "collective.ar_residual_rmsnorm", "collective.moe_finalize_ar_rmsnorm"
	for _, c := range []struct {
		idea, slots, outside string
		feature              catalog.Feature
		want, hint           string // a target, or the codes of the reasons
	}{
		// The guide's five worked choices; the second has two outcomes, and the fifth two ideas.
		{idea: "fuse SiLU and multiply for a token range", slots: "activation.silu_and_mul", feature: "variants", want: "activation.silu_and_mul"},
		{idea: "add a residual to pure RMSNorm", slots: "norm.rmsnorm", outside: "residual addition", want: "outside_slots target_closed"},
		{idea: "the same where a collective's semantics apply", slots: shallow, want: shallow},
		{idea: "experts and their reduction as one", slots: "moe.fused_experts_reduce", feature: "prepare", want: "moe.fused_experts_reduce"},
		{idea: "both MoE epilogues", slots: deep + " " + shallow, want: "collective.moe_epilogue.v1"},
		{idea: "patch scheduler batching", outside: "scheduler batching", want: "outside_slots"},
		{idea: "invent an attention seam", slots: "attention.new_seam", want: "target_unregistered"},

		{idea: "fuse two slots", slots: "moe.fused_experts collective.all_reduce", want: "target_unregistered", hint: "moe.fused_experts_reduce fits if"},
		{idea: "compatible is no target", slots: "moe.fused_experts moe.fused_experts_reduce", want: "target_unregistered"},
		{idea: "closed target", slots: "attention.msa_block_score", want: "target_closed"},
		{idea: "engine-wide setup", slots: "attention.sdpa", feature: "setup", want: "setup_forbidden"},
		{idea: "an input implies its step", slots: "attention.sdpa", feature: "cuda_sources", want: "attention.sdpa"},
		{idea: "a step implies its input", slots: deep, feature: "rebuild:apply_dep_patch", want: deep},
		{idea: "never the closest target", slots: shallow, feature: "dep_patch:flashinfer", want: "feature_not_allowed feature_not_allowed", hint: "collective.moe_epilogue.v1 fits if"},
		{idea: "nothing", want: "target_unregistered"},
	} {
		change := resolve.Change{Slots: strings.Fields(c.slots)}
		if c.outside != "" {
			change.Outside = []string{c.outside}
		}
		if c.feature != "" {
			change.Features = []catalog.Feature{c.feature}
		}
		choice := resolve.Choose(change, resolve.ChooseOptions{})
		got, fixes := choice.Target, ""
		for _, p := range choice.Problems {
			got, fixes = strings.TrimSpace(got+" "+p.Code), fixes+p.Fix
		}
		if got != c.want || choice.Submittable != (choice.Target != "") || !strings.Contains(fixes, c.hint) {
			t.Errorf("%s: got %+v, want %s", c.idea, choice, c.want)
		}
	}
	if c := resolve.Choose(resolve.Change{Slots: []string{"norm.rmsnorm"}}, resolve.ChooseOptions{Arena: &catalog.Arena{Name: "lab"}}); !c.Submittable {
		t.Errorf("in an arena that closes nothing: %+v", c)
	}
}
