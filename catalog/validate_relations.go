package catalog

import (
	"slices"

	"github.com/cacheon-go/cacheon/internal/ordered"
	"github.com/cacheon-go/cacheon/internal/text/canonjson"
)

func (v *validator) checkRelations() {
	displaced := map[string][]string{}
	for _, t := range v.c.spec.Targets {
		displaced[t.ID] = v.c.reach(t.ID, displaces)
	}
	for i, t := range v.c.spec.Targets {
		for _, id := range t.CompatibleWith {
			v.require(slices.Contains(v.c.find(id).CompatibleWith, t.ID), "%s is compatible with %s, but not the other way round", t.ID, id)
			v.require(!slices.Contains(t.Displaces, id), "%s both displaces %s and is compatible with it", t.ID, id)
		}
		for _, u := range v.c.spec.Targets[:i] {
			if slices.ContainsFunc(t.Members, func(m string) bool { return slices.Contains(u.Members, m) }) {
				v.require(slices.Contains(t.Displaces, u.ID) || slices.Contains(u.Displaces, t.ID), "%s and %s share a member, so one must displace the other", u.ID, t.ID)
			}
		}
		required := v.c.reach(t.ID, requires)
		v.require(!slices.Contains(displaced[t.ID], t.ID), "%s lies on a cycle of displaces", t.ID)
		v.require(!slices.Contains(required, t.ID), "%s lies on a cycle of requires", t.ID)
		v.checkSatisfiable(t.ID, ordered.Set(append(required, t.ID)), displaced)
	}
}

// checkSatisfiable refuses a target that no active set can hold, because one of
// the targets that it needs displaces another.
func (v *validator) checkSatisfiable(id string, needed []string, displaced map[string][]string) {
	for _, a := range needed {
		for _, b := range displaced[a] {
			if _, clash := slices.BinarySearch(needed, b); clash && a != b {
				v.require(false, "%s can never be active: it needs both %s and %s, and the first displaces the second", id, a, b)
				return
			}
		}
	}
}

func (v *validator) checkRules() {
	covered := map[[2]string]int{}
	var ruled []string
	for i, r := range v.c.spec.Rules {
		owner := "rule " + r.ID
		v.requireID(r.ID, "a rule", "the ID")
		v.require(i == 0 || v.c.spec.Rules[i-1].ID != r.ID, "%s is listed twice", owner)
		v.requireID(r.BindingFamilyID, owner, "binding_family_id")
		v.require(r.BindingDigest == "" || canonjson.IsDigest(r.BindingDigest), "%s: binding_contract_digest must be 64 lower-case hex digits", owner)
		first := v.c.find(r.Precedence[0])
		if first == nil || !slices.Contains(first.CompatibleWith, r.Precedence[1]) {
			v.require(false, "%s: %q and %q are not a compatible pair", owner, r.Precedence[0], r.Precedence[1])
			continue
		}
		covered[r.pair()]++
		for _, id := range r.Precedence {
			c := v.c.find(id).Contract
			v.require(c == nil || c.BindingFamilyID == r.BindingFamilyID, "%s has another binding family than %s", owner, id)
			ruled = append(ruled, id)
		}
	}
	for _, t := range v.c.spec.Targets {
		for _, id := range t.CompatibleWith {
			n := covered[sortedPair(t.ID, id)]
			v.require(n == 1 || id < t.ID, "the compatible targets %s and %s have %d composition rules; want one", t.ID, id, n)
		}
	}
	v.require(len(v.c.order(ruled)) == len(ordered.Set(ruled)), "the rules' precedence has a cycle")
}
