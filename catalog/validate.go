package catalog

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"github.com/cacheon-go/cacheon/internal/ordered"
	"github.com/cacheon-go/cacheon/problem"
)

// maxTargets bounds the checks of relations, which compare targets in pairs.
const maxTargets = 256

// A validator normalises a catalog under construction and collects its faults.
type validator struct {
	c      *Catalog
	faults problem.List
}

func (v *validator) require(ok bool, format string, args ...any) {
	if !ok {
		v.faults = append(v.faults, problem.Errorf("catalog_invalid", format, args...))
	}
}

func (v *validator) requireID(id, owner, field string) {
	v.require(isID(id), "%s: %s %q must be letters, digits, '.', '_' or '-'", owner, field, id)
}

func (v *validator) checkTargets() {
	v.require(len(v.c.spec.Targets) > 0, "the catalog has no targets")
	if len(v.c.spec.Targets) > maxTargets {
		v.require(false, "the catalog has %d targets; the limit is %d", len(v.c.spec.Targets), maxTargets)
		return
	}
	owners := map[string]string{}
	for i := range v.c.spec.Targets {
		t := &v.c.spec.Targets[i]
		v.requireID(t.ID, "a target", "the ID")
		v.require(i == 0 || v.c.spec.Targets[i-1].ID != t.ID, "target %s is listed twice", t.ID)
		v.require(len(t.Roots) > 0 == v.c.UsesAddresses(), "of %s and %s, one has roots and the other has none; a rule set has addresses or slots, not both", v.c.spec.Targets[0].ID, t.ID)
		if t.Roots = ordered.Set(t.Roots); t.Roots != nil {
			v.checkRoots(t)
		} else {
			v.checkMembers(t)
		}
		set := strings.Join(ordered.Set(t.Members), " ")
		v.require(owners[set] == "" || owners[set] == t.ID, "targets %s and %s have the same members", owners[set], t.ID)
		owners[set] = t.ID

		if t.Features = ordered.Set(t.Features); t.Features == nil {
			t.Features = []Feature{FeatureEntry}
		}
		for _, f := range t.Features {
			v.require(f.known(), "target %s allows the unknown feature %q", t.ID, f)
		}
		v.require(t.Allows(FeatureEntry), "target %s must allow the feature entry", t.ID)
		v.require(!t.Allows(FeatureSetup), "target %s allows setup, which no target may", t.ID)

		t.Displaces, t.CompatibleWith, t.Requires = ordered.Set(t.Displaces), ordered.Set(t.CompatibleWith), ordered.Set(t.Requires)
		for _, other := range slices.Concat(t.Displaces, t.CompatibleWith, t.Requires, t.Awaits) {
			v.require(other != t.ID && v.c.find(other) != nil, "target %s is related to %q, which is not another target of the catalog", t.ID, other)
		}
	}
}

func (v *validator) checkMembers(t *Target) {
	switch t.Mode {
	case ModeSlot:
		v.require(slices.Equal(t.Members, []string{t.ID}), "slot target %s must be its own only member", t.ID)
		v.require(t.SemanticsID == "", "slot target %s must have no atomic_semantics_id", t.ID)
		v.require(t.Contract != nil, "slot target %s has no contract", t.ID)
		if t.Contract != nil {
			v.require(t.Contract.SlotID == t.ID, "slot target %s has the contract of %q", t.ID, t.Contract.SlotID)
			v.checkContract(t.Contract)
		}
	case ModeAtomic:
		v.require(len(t.Members) >= 2 && distinct(t.Members), "atomic target %s needs two or more distinct members", t.ID)
		v.requireID(t.SemanticsID, "atomic target "+t.ID, "atomic_semantics_id")
		v.require(t.Contract == nil, "atomic target %s must have no contract of its own", t.ID)
		for _, id := range t.Members {
			m := v.c.find(id)
			v.require(m != nil && m.Mode == ModeSlot, "member %q of %s is not a slot target", id, t.ID)
			v.require(slices.Contains(t.Displaces, id), "atomic target %s must displace its member %q", t.ID, id)
		}
	default:
		v.require(false, "target %s has the mode %q; want slot or atomic", t.ID, t.Mode)
	}
}

func (v *validator) checkContract(c *Contract) {
	owner := "contract " + c.SlotID
	v.require(c.Kind == Op || c.Kind == Block || c.Kind == Collective, "%s has the kind %q; want op, block or collective", owner, c.Kind)
	names := append([]string{c.Entry}, c.DynamicInputs...)
	if c.Prepare != "" {
		names = append(names, c.Prepare)
	}
	for _, name := range names {
		v.require(isIdentifier(name), "%s: %q is not a Python identifier", owner, name)
	}
	v.require(distinct(c.DynamicInputs), "%s repeats a dynamic input", owner)
	v.requireID(c.InputABIID, owner, "input_abi_id")
	v.requireID(c.OutputABIID, owner, "output_abi_id")
	v.requireID(c.ReferenceID, owner, "reference_id")
	v.requireID(c.VerificationProfileID, owner, "verification_profile_id")
	v.requireID(c.BindingFamilyID, owner, "binding_family_id")
	v.checkCorrectness(&c.Correctness, owner)
	for i := range c.Tolerances {
		t := &c.Tolerances[i]
		v.requireID(string(t.DType), owner, "the dtype")
		v.require(i == 0 || c.Tolerances[i-1].DType < t.DType, "%s: tolerances must be sorted by dtype, without repeats", owner)
		v.respell(&t.Atol, owner, "atol")
		v.respell(&t.Rtol, owner, "rtol")
	}
	if c.KLThreshold != "" {
		v.respell(&c.KLThreshold, owner, "kl_threshold")
	}
}

func (v *validator) checkCorrectness(c *Correctness, owner string) {
	v.require(slices.Contains([]ComparatorMode{AllClose, MatchedRatio, Cosine, TopKOverlap}, c.Mode),
		"%s has the comparator %q; want allclose, matched_ratio, cosine or topk_overlap", owner, c.Mode)
	v.require(c.TopK >= 0, "%s: top_k is negative", owner)
	*c = c.withDefaults()
	v.respell(&c.MinRatio, owner, "min_ratio")
	v.respell(&c.MinCosine, owner, "min_cosine")
	v.respell(&c.MaxRelNormErr, owner, "max_rel_norm_err")
	v.respell(&c.MinOverlap, owner, "min_overlap")
}

func (c Correctness) withDefaults() Correctness {
	c.MinRatio, c.MinCosine = cmp.Or(c.MinRatio, "1"), cmp.Or(c.MinCosine, "0")
	c.MaxRelNormErr, c.MinOverlap = cmp.Or(c.MaxRelNormErr, "0"), cmp.Or(c.MinOverlap, "0")
	return c
}

func (v *validator) respell(d *Decimal, owner, field string) {
	var err error
	*d, err = d.canonical()
	v.require(err == nil, "%s: %s: %v", owner, field, err)
}

// bindSlots returns a slot for each slot target, with its signature if given.
func (v *validator) bindSlots(given []Slot) []Slot {
	byID := map[string]Slot{}
	for _, s := range given {
		t := v.c.find(s.ID)
		_, repeated := byID[s.ID]
		v.require(t != nil && t.Mode == ModeSlot && t.Roots == nil, "slot %q has no slot target", s.ID)
		v.require(!repeated, "slot %s is listed twice", s.ID)
		byID[s.ID] = s
	}
	var slots []Slot
	for _, t := range v.c.spec.Targets {
		if t.Mode != ModeSlot || t.Roots != nil {
			continue
		}
		s := byID[t.ID]
		v.require(s.Kind == "" || s.Kind == t.Contract.Kind, "slot %s has the kind %s, but its contract has %s", t.ID, s.Kind, t.Contract.Kind)
		s.ID, s.Kind, s.Contract = t.ID, t.Contract.Kind, *t.Contract
		if s.Correctness.Mode == "" {
			s.Correctness = t.Contract.Correctness
		}
		v.checkCorrectness(&s.Correctness, "slot "+s.ID)
		v.checkSignature(s)
		slots = append(slots, s)
	}
	return slots
}

func (v *validator) checkSignature(s Slot) {
	if len(s.Args) == 0 {
		return
	}
	kinds := map[string]ArgKind{}
	for _, a := range slices.Concat(s.Args, s.PrepareArgs) {
		v.require(isIdentifier(a.Name) && kinds[a.Name] == "", "slot %s: the argument %q needs an identifier of its own", s.ID, a.Name)
		kinds[a.Name] = a.Kind
		switch a.Kind {
		case Input, Output:
			v.require(a.DType == "" || a.DType.Size() > 0, "slot %s: %s has the unknown dtype %q", s.ID, a.Name, a.DType)
		case Scalar:
			v.require(slices.Contains([]ScalarType{Bool, I32, I64, F64}, a.Type), "slot %s: %s has the type %q; want bool, i32, i64 or f64", s.ID, a.Name, a.Type)
		default:
			v.require(a.Kind == Prepared || a.Kind == Group, "slot %s: %s has the unknown kind %q", s.ID, a.Name, a.Kind)
		}
	}
	v.require(slices.ContainsFunc(s.Args, func(a Arg) bool { return a.Kind == Output }), "slot %s has no output", s.ID)
	for _, name := range s.Contract.DynamicInputs {
		v.require(kinds[name] == Input, "slot %s: the dynamic input %q is not one of its input tensors", s.ID, name)
	}
}

func distinct(items []string) bool { return len(ordered.Set(items)) == len(items) }

func isID(s string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '.' && r != '_' && r != '-'
	})
}

func isIdentifier(s string) bool {
	for i, r := range s {
		start := r == '_' || unicode.In(r, unicode.L, unicode.Nl, unicode.Other_ID_Start)
		if !start && (i == 0 || !unicode.In(r, unicode.Mn, unicode.Mc, unicode.Nd, unicode.Pc, unicode.Other_ID_Continue)) {
			return false
		}
	}
	return s != ""
}
