package catalog

import (
	"encoding/json"
	"reflect"
	"slices"
	"strconv"

	"github.com/cacheon-go/cacheon/internal/ordered"
	"github.com/cacheon-go/cacheon/internal/text/canonjson"
	"github.com/cacheon-go/cacheon/internal/text/jsonfile"
)

// Parse builds a catalog from JSON: a rules file, which is a [Spec], or the
// validator's snapshot, alone or under the key "snapshot" beside its
// "catalog_digest". Digests that are present in a snapshot must be right; an
// author may leave them out.
//
// A snapshot has no signatures. A slot gets the built-in one if its contract
// names the same input and output ABIs as the built-in contract.
func Parse(data []byte) (*Catalog, error) {
	var keys map[string]json.RawMessage
	if err := jsonfile.Decode(data, &keys, "catalog_invalid"); err != nil {
		return nil, err
	}
	wrapped := keys["snapshot"] != nil
	if wrapped {
		_ = json.Unmarshal(keys["snapshot"], &keys) // what is no object is refused below
	}
	var policy string
	_ = json.Unmarshal(keys["policy_version"], &policy) // likewise
	switch {
	case !wrapped && keys["schema_version"] == nil && keys["policy_version"] == nil:
		var spec Spec
		if err := jsonfile.Decode(data, &spec, "catalog_invalid"); err != nil {
			return nil, err
		}
		return New(spec)
	case policy == rootedPolicyVersion && string(keys["schema_version"]) == strconv.Itoa(rootedSchemaVersion):
		return parseSnapshot(data, wrapped, (*validator).readRooted, func(v *validator, s rootedSnapshot) {
			for _, e := range s.Targets {
				v.requireDigest(e.ContractDigest, v.c.digests[e.ID].contract(), "the contract_digest of "+e.ID)
			}
		})
	}
	return parseSnapshot(data, wrapped, (*validator).readSnapshot, func(v *validator, s snapshot) {
		for _, e := range s.Targets {
			v.requireDigest(e.ContractDigest, v.c.digests[e.ID].contract(), "the contract_digest of "+e.ID)
			v.require(e.MemberDigests == nil || slices.Equal(e.MemberDigests, v.c.memberDigests(*v.c.find(e.ID))),
				"the member_contract_digests of %s are not those of its members", e.ID)
		}
	})
}

// parseSnapshot reads a snapshot of the form S, and holds it to the digests that it states.
func parseSnapshot[S any](data []byte, wrapped bool, read func(*validator, S) Spec, checkDigests func(*validator, S)) (*Catalog, error) {
	var file struct {
		Snapshot    S                 `json:"snapshot"`
		Digest      string            `json:"catalog_digest"`
		SpecDigests map[string]string `json:"target_spec_digests"`
		Vectors     json.RawMessage   `json:"digest_vectors"`
	}
	var into any = &file.Snapshot
	if wrapped {
		into = &file
	}
	err := jsonfile.Decode(data, into, "catalog_invalid")
	if err != nil {
		return nil, err
	}
	var v validator
	spec := read(&v, file.Snapshot)
	if v.faults != nil {
		return nil, v.faults
	}
	if v.c, err = New(spec); err != nil {
		return nil, err
	}
	checkDigests(&v, file.Snapshot)
	for _, t := range v.c.spec.Targets {
		v.requireDigest(file.SpecDigests[t.ID], v.c.digests[t.ID].spec(), "the spec digest of "+t.ID)
	}
	v.requireDigest(file.Digest, v.c.Digest(), "catalog_digest")
	if v.faults != nil {
		return nil, v.faults
	}
	for _, b := range slices.Backward(builtins) {
		if b.load().Digest() == v.c.Digest() {
			return b.load(), nil
		}
	}
	return v.c, nil
}

// MarshalJSON writes what [Parse] reads back whole: the validator's snapshot
// for a built-in set, and for any other the rules file, since a snapshot would
// lose its signatures and arenas.
func (c *Catalog) MarshalJSON() ([]byte, error) {
	if data, err := c.Snapshot(); err == nil {
		if again, err := Parse(data); err == nil && reflect.DeepEqual(again.spec, c.spec) {
			return data, nil
		}
	}
	return c.Encode()
}

// UnmarshalJSON sets c as [Parse] would.
func (c *Catalog) UnmarshalJSON(data []byte) error {
	parsed, err := Parse(data)
	if err == nil {
		*c = *parsed
	}
	return err
}

// Encode returns the catalog as a rules file to edit, without what [New] computes.
func (c *Catalog) Encode() ([]byte, error) {
	spec := c.spec.clone()
	for i := range spec.Targets {
		if t := &spec.Targets[i]; t.Roots != nil {
			t.Members = nil
		}
	}
	for i := range spec.Slots {
		s := &spec.Slots[i]
		if s.Correctness == s.Contract.Correctness {
			s.Correctness = Correctness{} // so that it follows an edited contract
		}
		s.Contract = Contract{}
	}
	return json.MarshalIndent(spec, "", "  ")
}

func (v *validator) requireDigest(stated, computed, name string) {
	v.require(stated == "" || stated == computed, "%s is %s, but the content gives %s; correct it or leave it out", name, stated, computed)
}

func (v *validator) readSnapshot(s snapshot) Spec {
	v.require(s.SchemaVersion == schemaVersion && s.PolicyVersion == policyVersion,
		"the snapshot has schema_version %d and policy_version %q; this release reads %d and %q, or %d and %q",
		s.SchemaVersion, s.PolicyVersion, schemaVersion, policyVersion, rootedSchemaVersion, rootedPolicyVersion)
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
	i := slices.IndexFunc(Default().spec.Slots, func(s Slot) bool {
		return s.Kind == c.Kind && s.Contract.InputABIID == c.InputABIID && s.Contract.OutputABIID == c.OutputABIID
	})
	if i < 0 {
		return Slot{}, false
	}
	s := Default().spec.Slots[i].clone()
	s.ID = c.SlotID
	if s.Correctness == s.Contract.Correctness {
		s.Correctness = Correctness{} // follow the snapshot's thresholds
	}
	return s, true
}
