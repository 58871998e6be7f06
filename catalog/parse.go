package catalog

import (
	"encoding/json"
	"slices"

	"github.com/cacheon-go/cacheon/internal/canonjson"
	"github.com/cacheon-go/cacheon/internal/jsonfile"
	"github.com/cacheon-go/cacheon/internal/ordered"
)

// Parse builds a catalog from its JSON snapshot, as [Catalog.MarshalJSON] and
// the validator write it, alone or under the key "snapshot" beside its
// "catalog_digest". Digests that are present must be right; an author may leave
// them out.
//
// A snapshot has no signatures. A slot gets the built-in one if its contract
// names the same input and output ABIs as the built-in contract.
func Parse(data []byte) (*Catalog, error) {
	var keys map[string]json.RawMessage
	if err := jsonfile.Decode(data, &keys, "catalog_invalid"); err != nil {
		return nil, err
	}
	var file struct {
		Snapshot    snapshot          `json:"snapshot"`
		Digest      string            `json:"catalog_digest"`
		SpecDigests map[string]string `json:"target_spec_digests"`
		Vectors     json.RawMessage   `json:"digest_vectors"`
	}
	var into any = &file.Snapshot
	if keys["snapshot"] != nil {
		into = &file
	}
	if err := jsonfile.Decode(data, into, "catalog_invalid"); err != nil {
		return nil, err
	}

	var v validator
	spec := v.readSnapshot(file.Snapshot)
	if v.faults != nil {
		return nil, v.faults
	}
	c, err := New(spec)
	if err != nil {
		return nil, err
	}
	for _, e := range file.Snapshot.Targets {
		t := c.find(e.ID)
		v.requireDigest(e.ContractDigest, t.ContractDigest, "the contract_digest of "+e.ID)
		v.requireDigest(file.SpecDigests[e.ID], t.SpecDigest, "the spec digest of "+e.ID)
		v.require(e.MemberDigests == nil || slices.Equal(e.MemberDigests, c.entry(*t).MemberDigests),
			"the member_contract_digests of %s are not those of its members", e.ID)
	}
	v.requireDigest(file.Digest, c.Digest(), "catalog_digest")
	if v.faults != nil {
		return nil, v.faults
	}
	return c, nil
}

func (v *validator) requireDigest(stated, computed, name string) {
	v.require(stated == "" || stated == computed, "%s is %s, but the content gives %s; correct it or leave it out", name, stated, computed)
}

func (v *validator) readSnapshot(s snapshot) Spec {
	v.require(s.SchemaVersion == schemaVersion && s.PolicyVersion == policyVersion,
		"the snapshot has schema_version %d and policy_version %q; this release reads %d and %q", s.SchemaVersion, s.PolicyVersion, schemaVersion, policyVersion)
	if s.Providers != nil {
		digest, err := canonjson.Digest(providersDomain, s.Providers)
		v.require(err == nil && digest == providersDigest(), "the snapshot's artifact_provider_registry is not the one that this release knows")
	}
	v.requireDigest(s.ProvidersDigest, providersDigest(), "artifact_provider_registry_digest")

	var spec Spec
	for _, e := range s.Targets {
		t := Target{
			ID: e.ID, Mode: e.Mode, Members: e.Members, Features: e.Features, SemanticsID: e.SemanticsID,
			Displaces: e.Displaces, CompatibleWith: e.CompatibleWith, Requires: e.Requires,
		}
		v.require(e.Features == nil || len(e.Features) > 0, "target %s must allow the feature entry", e.ID)
		if e.Contract != nil {
			t.Contract = v.readContract(e.Contract)
			if slot, ok := builtinSlot(t.Contract); ok && t.Mode == ModeSlot {
				spec.Slots = append(spec.Slots, slot)
			}
		}
		spec.Targets = append(spec.Targets, t)
	}
	for _, e := range s.Rules {
		v.require(e.SchemaVersion == schemaVersion && e.Mode == firstApplicable, "rule %s must have schema_version 1 and the mode %s", e.ID, firstApplicable)
		if len(e.Precedence) != 2 || !slices.Equal(e.Targets, ordered.Set(e.Precedence)) {
			v.require(false, "rule %s: target_ids must be two targets, sorted, and precedence must order the same two", e.ID)
			continue
		}
		spec.Rules = append(spec.Rules, CompositionRule{e.ID, [2]string(e.Precedence), e.BindingFamilyID, e.BindingDigest})
	}
	return spec
}

func (v *validator) readContract(e *contractEntry) *Contract {
	c := e.Contract
	v.require(e.SchemaVersion == schemaVersion, "contract %s must have schema_version 1", c.SlotID)
	if e.Prepare != nil {
		c.Prepare = *e.Prepare
		v.require(c.Prepare != "", "contract %s: prepare must be an identifier or null", c.SlotID)
	}
	if e.KLThreshold != nil {
		c.KLThreshold = *e.KLThreshold
	}
	return &c
}

// builtinSlot returns the built-in slot that has the contract's ABI.
func builtinSlot(c *Contract) (Slot, bool) {
	s, ok := Default().Slot(c.SlotID)
	if !ok || s.Kind != c.Kind || s.Contract.InputABIID != c.InputABIID || s.Contract.OutputABIID != c.OutputABIID {
		return Slot{}, false
	}
	if s.Correctness == s.Contract.Correctness {
		s.Correctness = Correctness{} // follow the snapshot's thresholds
	}
	return s, true
}
