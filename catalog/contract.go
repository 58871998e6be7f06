package catalog

import (
	"slices"
)

// A Contract fixes what a slot's kernels are held to. Its digest is part of
// every target that has the slot as a member.
type Contract struct {
	SlotID string   `json:"slot_id"`
	Kind   SlotKind `json:"kind"`
	// Entry and Prepare are the usual function names; a manifest may use others.
	Entry   string `json:"entry"`
	Prepare string `json:"prepare,omitempty"`
	// DynamicInputs get new values on each graph replay.
	DynamicInputs         []string    `json:"graph_dynamic_inputs"`
	InputABIID            string      `json:"input_abi_id"`
	OutputABIID           string      `json:"output_abi_id"`
	ReferenceID           string      `json:"reference_id"`
	VerificationProfileID string      `json:"verification_profile_id"`
	BindingFamilyID       string      `json:"binding_family_id"`
	Correctness           Correctness `json:"correctness"`
	Tolerances            []Tolerance `json:"tolerances"`
	// KLThreshold bounds the end-to-end divergence of the served model, if set.
	KLThreshold Decimal `json:"kl_threshold,omitempty"`
}

// Tolerance returns the contract's tolerance for a dtype.
func (c Contract) Tolerance(d DType) (Tolerance, bool) {
	i := slices.IndexFunc(c.Tolerances, func(t Tolerance) bool { return t.DType == d })
	if i < 0 {
		return Tolerance{}, false
	}
	return c.Tolerances[i], true
}

func (c Contract) clone() Contract {
	c.DynamicInputs, c.Tolerances = slices.Clone(c.DynamicInputs), slices.Clone(c.Tolerances)
	return c
}

// A ComparatorMode is a way to score an output against the reference.
type ComparatorMode string

// The comparators.
const (
	AllClose     ComparatorMode = "allclose"
	MatchedRatio ComparatorMode = "matched_ratio"
	Cosine       ComparatorMode = "cosine"
	TopKOverlap  ComparatorMode = "topk_overlap"
)

// Correctness is a comparator with its thresholds. In a catalog, an unset
// MinRatio is 1 and the other thresholds are 0.
type Correctness struct {
	Mode          ComparatorMode `json:"mode"`
	TopK          int            `json:"top_k"`
	MinRatio      Decimal        `json:"min_ratio"`
	MinCosine     Decimal        `json:"min_cosine"`
	MaxRelNormErr Decimal        `json:"max_rel_norm_err"`
	MinOverlap    Decimal        `json:"min_overlap"`
}

// A Tolerance bounds an element's error by Atol + Rtol·|expected|.
type Tolerance struct {
	DType DType   `json:"dtype"`
	Atol  Decimal `json:"atol"`
	Rtol  Decimal `json:"rtol"`
}
