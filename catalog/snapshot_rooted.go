package catalog

import (
	"slices"

	"github.com/cacheon-go/cacheon/internal/ordered"
)

const (
	rootedSchemaVersion = 2
	rootedPolicyVersion = "target-catalog.v2"
)

// The types below are the validator's snapshot of targets with roots, key for key.

type rootedSnapshot struct {
	SchemaVersion int           `json:"schema_version"`
	PolicyVersion string        `json:"policy_version"`
	Targets       []rootedEntry `json:"targets"`
}

type rootedEntry struct {
	ID             string         `json:"target_id"`
	Mode           Mode           `json:"kind"`
	Members        []string       `json:"members"`
	Displaces      []string       `json:"displaces"`
	ConflictsWith  []string       `json:"conflicts_with"`
	Requires       []string       `json:"requires"`
	Features       []Feature      `json:"allowed_features"`
	Roots          []string       `json:"node_roots"`
	Contract       *contractEntry `json:"contract_ref,omitempty"`
	ContractDigest string         `json:"contract_digest,omitempty"`
}

func (c *Catalog) rootedSnapshot() rootedSnapshot {
	s := rootedSnapshot{SchemaVersion: rootedSchemaVersion, PolicyVersion: rootedPolicyVersion}
	for _, t := range c.spec.Targets {
		s.Targets = append(s.Targets, c.rootedEntry(t))
	}
	return s
}

func (c *Catalog) rootedEntry(t Target) rootedEntry {
	e := rootedEntry{
		ID: t.ID, Mode: t.Mode, Members: t.Members, Roots: t.Roots, ContractDigest: c.digests[t.ID].contract(),
		Displaces: []string{}, ConflictsWith: []string{}, Requires: []string{},
		Features: ordered.Set(slices.Concat(t.Features, c.spec.Format.RetiredFeatures)),
	}
	if t.Contract != nil {
		e.Contract = t.Contract.entry()
	}
	return e
}

// readRooted turns a snapshot into a spec. What a snapshot does not record is taken from [Current].
func (v *validator) readRooted(s rootedSnapshot) Spec {
	var spec Spec
	listed := func(id string) bool {
		return slices.ContainsFunc(s.Targets, func(e rootedEntry) bool { return e.ID == id })
	}
	for _, e := range s.Targets {
		v.require(len(e.Roots) > 0 && len(e.ConflictsWith) == 0, "target %s must have node_roots and no conflicts_with", e.ID)
		t := Target{ID: e.ID, Mode: e.Mode, Roots: e.Roots, Displaces: e.Displaces, Requires: e.Requires}
		t.Features = slices.DeleteFunc(e.Features, func(f Feature) bool { return slices.Contains(Current().spec.Format.RetiredFeatures, f) })
		if known, ok := Current().Target(e.ID); ok {
			t.Awaits = slices.DeleteFunc(known.Awaits, func(id string) bool { return !listed(id) })
		}
		if e.Contract != nil {
			t.Contract = v.readContract(e.Contract)
		}
		spec.Targets = append(spec.Targets, t)
	}
	return spec
}
