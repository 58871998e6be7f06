package catalog

import (
	"maps"
	"slices"
	"strings"
)

// checkRoots checks a target of addresses, which is its own only member.
func (v *validator) checkRoots(t *Target) {
	if t.Mode == "" {
		t.Mode = ModeSlot
	}
	t.Members = []string{t.ID}
	v.require(t.Mode == ModeSlot && t.SemanticsID == "", "target %s has roots, so its mode must be slot", t.ID)
	v.require(len(t.Displaces)+len(t.CompatibleWith)+len(t.Requires) == 0, "target %s has roots, so it cannot displace, require or be compatible with another", t.ID)
	for _, root := range t.Roots {
		err := Address(root).Check()
		v.require(err == nil, "target %s: %v", t.ID, err)
		v.require(!strings.Contains(root, "*"), "target %s: the root %q has a star", t.ID, root)
	}
	if t.Contract != nil {
		t.Contract.SlotID = t.ID
		v.checkContract(t.Contract)
	}
}

// checkPolicy checks all of a spec but its targets and slots.
func (v *validator) checkPolicy() {
	s := &v.c.spec
	v.requireID(s.Name, "the rule set", "the name")
	for _, first := range slices.Sorted(maps.Keys(s.AddressKinds)) {
		v.require(isID(first) && !strings.Contains(first, "."), "address_kinds: %q is not one segment of an address", first)
		v.require(s.AddressKinds[first].Signature() != "", "address_kinds: %s has the kind %q; want node, cache, queue_order or object", first, s.AddressKinds[first])
	}
	v.checkFormat(s.Format)
	v.checkQualification(*s.Qualification)
	if a := s.Audit; a != nil {
		v.require(0 < a.Floor && a.Floor <= a.Cap && a.Factor > 0, "audit: floor and factor must be above 0, and cap at least floor")
		v.require(0 < a.Quantile && a.Quantile <= 1 && 0 < a.Share && a.Share <= 1, "audit: quantile and share must be above 0 and at most 1")
		v.require(a.History > 0 && a.WindowRows > 0 && a.MinWindows > 0, "audit: history, window_rows and min_windows must be at least 1")
	}
	var names []string
	for i := range s.Arenas {
		for _, p := range s.Arenas[i].normalise() {
			v.require(false, "arena %q: %s", s.Arenas[i].Name, p.Message)
		}
		names = append(names, s.Arenas[i].Name)
	}
	v.require(distinct(names), "two arenas have the same name")
}

func (v *validator) checkFormat(f *Format) {
	known := []string{"dep_patches", "ops.aot_exports", "ops.artifact_resources", "metadata.graph_safe"}
	for _, key := range f.OptionalKeys {
		v.require(slices.Contains(known, key) || strings.HasPrefix(key, "competition."), "format: the optional key %q is not competition.NAME or one of %s", key, strings.Join(known, ", "))
	}
	for _, key := range f.UnsettledKeys {
		v.require(strings.HasPrefix(key, "competition."), "format: the unsettled key %q is not competition.NAME", key)
	}
	for _, step := range f.BuildSteps {
		v.require(step.Feature.known() && strings.HasPrefix(string(step.Feature), "rebuild:") && step.Path != "", "format: the build step %q needs a known rebuild feature and a path", step.Feature)
	}
}
