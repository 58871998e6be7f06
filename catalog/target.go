package catalog

import "slices"

// A Mode says whether a target spans one slot or several.
type Mode string

// The modes of a target.
const (
	ModeSlot   Mode = "slot"   // one slot, whose ID is the target's
	ModeAtomic Mode = "atomic" // two or more slots, all of which a bundle must fill
)

// A Feature is a way of building a kernel that a target may allow.
type Feature string

// The known features. No target may allow [FeatureSetup].
const (
	FeatureEntry           Feature = "entry"
	FeatureVariants        Feature = "variants"
	FeaturePrepare         Feature = "prepare"
	FeatureSetup           Feature = "setup"
	FeatureOverride        Feature = "override"
	FeatureCUDASources     Feature = "cuda_sources"
	FeatureBuildCUDAExt    Feature = "rebuild:build_cuda_ext"
	FeatureCuteCubin       Feature = "aot:cutlass.cute.cubin.v1"
	FeatureBuildCuteCubin  Feature = "rebuild:build_cute_cubin"
	FeatureFlashInferPatch Feature = "dep_patch:flashinfer"
	FeatureApplyDepPatch   Feature = "rebuild:apply_dep_patch"
)

// known reports whether f is one of the features that the validator knows.
func (f Feature) known() bool {
	switch f {
	case FeatureEntry, FeatureVariants, FeaturePrepare, FeatureSetup, FeatureOverride, FeatureCUDASources, FeatureBuildCUDAExt,
		FeatureCuteCubin, FeatureBuildCuteCubin, FeatureFlashInferPatch, FeatureApplyDepPatch:
		return true
	}
	return false
}

// A Target is a reward unit: one or more slots, or the addresses under some roots.
type Target struct {
	ID   string `json:"id"`
	Mode Mode   `json:"mode"`
	// Members are slot IDs. Their order affects digests. A target with roots is
	// its own only member; a bundle's members are then the addresses that it names.
	Members []string `json:"members,omitempty"`
	// Roots are the addresses at or below which a bundle may replace things.
	Roots []string `json:"roots,omitempty"`
	// Awaits names targets of which an arena must have crowned one before it measures this one.
	Awaits []string `json:"awaits,omitempty"`
	// Features are those that a bundle may use; by default [FeatureEntry] alone.
	Features []Feature `json:"features"`
	// Displaces, CompatibleWith and Requires name other targets; see [Catalog.Activate].
	Displaces      []string `json:"displaces,omitempty"`
	CompatibleWith []string `json:"compatible_with,omitempty"`
	Requires       []string `json:"requires,omitempty"`
	// Contract is set for a slot target, and SemanticsID for an atomic one.
	// A target with roots has a contract where the validator's is known.
	Contract    *Contract `json:"contract,omitempty"`
	SemanticsID string    `json:"atomic_semantics_id,omitempty"`
	// The digests are computed by [New], which ignores any given here.
	ContractDigest string `json:"contract_digest,omitempty"`
	SpecDigest     string `json:"spec_digest,omitempty"`
}

// Allows reports whether a bundle for t may use the feature.
func (t Target) Allows(f Feature) bool { return slices.Contains(t.Features, f) }

func (t Target) clone() Target {
	t.Members, t.Features = slices.Clone(t.Members), slices.Clone(t.Features)
	t.Roots, t.Awaits = slices.Clone(t.Roots), slices.Clone(t.Awaits)
	t.Displaces, t.CompatibleWith, t.Requires = slices.Clone(t.Displaces), slices.Clone(t.CompatibleWith), slices.Clone(t.Requires)
	if t.Contract != nil {
		t.Contract = new(t.Contract.clone())
	}
	return t
}

// A CompositionRule orders two compatible targets that bind at the same place in the
// engine: the first that applies to a call takes it.
type CompositionRule struct {
	ID              string    `json:"id"`
	Precedence      [2]string `json:"precedence"`
	BindingFamilyID string    `json:"binding_family_id"`
	// BindingDigest is computed by [New] if it is empty.
	BindingDigest string `json:"binding_contract_digest"`
}

// pair returns the rule's targets, sorted.
func (r CompositionRule) pair() [2]string { return sortedPair(r.Precedence[0], r.Precedence[1]) }

func sortedPair(a, b string) [2]string { return [2]string{min(a, b), max(a, b)} }
