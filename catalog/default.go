package catalog

import (
	"slices"
	"sync"
)

// Default returns the catalog of Cacheon at its commit f3796c1: eleven slot
// targets and one atomic target.
func Default() *Catalog { return defaultCatalog() }

var defaultCatalog = sync.OnceValue(func() *Catalog {
	c, err := New(defaultSpec())
	if err != nil {
		panic(err)
	}
	return c
})

const (
	moeSlot       = "moe.fused_experts"
	moeReduceSlot = "moe.fused_experts_reduce"
	arNormSlot    = "collective.ar_residual_rmsnorm"
	finalizeSlot  = "collective.moe_finalize_ar_rmsnorm"
	moeFamily     = "sglang.moe.fused-experts.dispatch.v1"
)

func defaultSpec() Spec {
	base := []Feature{FeatureEntry, FeatureVariants, FeaturePrepare, FeatureOverride, FeatureCUDASources, FeatureBuildCUDAExt}
	cubin := slices.Concat(base, []Feature{FeatureCuteCubin, FeatureBuildCuteCubin})
	patch := slices.Concat(cubin, []Feature{FeatureFlashInferPatch, FeatureApplyDepPatch})
	epilogue := []string{arNormSlot, finalizeSlot}

	spec := Spec{
		Slots: defaultSlots(),
		Targets: []Target{{
			ID: "collective.moe_epilogue.v1", Mode: ModeAtomic, Members: epilogue, Displaces: epilogue,
			Features: patch, SemanticsID: "collective.moe_epilogue.v1.atomic-semantics.v1",
		}},
		Rules: []CompositionRule{{ID: "sglang.moe.reduce-first.v1", Precedence: [2]string{moeReduceSlot, moeSlot}, BindingFamilyID: moeFamily}},
	}
	for _, s := range spec.Slots {
		t := Target{ID: s.ID, Mode: ModeSlot, Members: []string{s.ID}, Features: cubin, Contract: &s.Contract}
		switch s.ID {
		case finalizeSlot:
			t.Features = patch
		case moeSlot:
			t.Features, t.CompatibleWith = base, []string{moeReduceSlot}
		case moeReduceSlot:
			t.Features, t.CompatibleWith = base, []string{moeSlot}
		}
		spec.Targets = append(spec.Targets, t)
	}
	return spec
}
