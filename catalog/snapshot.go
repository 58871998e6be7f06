package catalog

import (
	_ "embed"
	"encoding/json"

	"github.com/cacheon-go/cacheon/internal/text/canonjson"
)

const (
	schemaVersion   = 1
	policyVersion   = "target-catalog.v1"
	firstApplicable = "first_applicable"
)

// providers describes the prebuilt-artifact providers. It is the same in every catalog.
//
//go:embed providers.json
var providers string

// The types below are the validator's snapshot format, key for key.

type snapshot struct {
	SchemaVersion   int             `json:"schema_version"`
	PolicyVersion   string          `json:"policy_version"`
	Providers       json.RawMessage `json:"artifact_provider_registry"`
	ProvidersDigest string          `json:"artifact_provider_registry_digest"`
	Targets         []targetEntry   `json:"targets"`
	Rules           []ruleEntry     `json:"composition_rules"`
}

type targetEntry struct {
	ID             string         `json:"target_id"`
	Mode           Mode           `json:"kind"`
	Members        []string       `json:"members"`
	Displaces      []string       `json:"displaces"`
	CompatibleWith []string       `json:"compatible_with"`
	Requires       []string       `json:"requires"`
	Features       []Feature      `json:"allowed_features"`
	ContractDigest string         `json:"contract_digest"`
	Contract       *contractEntry `json:"contract_ref,omitempty"`
	SemanticsID    string         `json:"atomic_semantics_id,omitempty"`
	MemberDigests  []string       `json:"member_contract_digests,omitempty"`
}

// contractEntry shadows the contract's optional fields, which are null when unset.
type contractEntry struct {
	Contract
	SchemaVersion int      `json:"schema_version"`
	Prepare       *string  `json:"prepare"`
	KLThreshold   *Decimal `json:"kl_threshold"`
}

type ruleEntry struct {
	SchemaVersion   int      `json:"schema_version"`
	ID              string   `json:"rule_id"`
	Targets         []string `json:"target_ids"`
	Precedence      []string `json:"precedence"`
	Mode            string   `json:"mode"`
	BindingFamilyID string   `json:"binding_family_id"`
	BindingDigest   string   `json:"binding_contract_digest"`
}

// Snapshot returns the catalog's snapshot in canonical form, byte for byte as
// the validator writes it. It holds the targets alone. [Parse] reads it back.
func (c *Catalog) Snapshot() ([]byte, error) { return canonjson.Marshal(c.snapshot()) }

func (c *Catalog) snapshot() any {
	if c.UsesAddresses() {
		return c.rootedSnapshot()
	}
	s := snapshot{
		SchemaVersion: schemaVersion, PolicyVersion: policyVersion,
		Providers: json.RawMessage(providers), ProvidersDigest: providersDigest(),
		Rules: []ruleEntry{},
	}
	for _, t := range c.spec.Targets {
		s.Targets = append(s.Targets, c.entry(t))
	}
	for _, r := range c.spec.Rules {
		pair := r.pair()
		s.Rules = append(s.Rules, ruleEntry{schemaVersion, r.ID, pair[:], r.Precedence[:], firstApplicable, r.BindingFamilyID, r.BindingDigest})
	}
	return s
}

const providersDomain = "cacheon.artifact-provider-registry"

func providersDigest() string {
	return canonjson.MustDigest(providersDomain, json.RawMessage(providers))
}

func (c *Catalog) entry(t Target) targetEntry {
	e := targetEntry{
		ID: t.ID, Mode: t.Mode, Members: t.Members, Features: t.Features,
		Displaces: orEmpty(t.Displaces), CompatibleWith: orEmpty(t.CompatibleWith), Requires: orEmpty(t.Requires),
		ContractDigest: c.digests[t.ID].contract(), MemberDigests: c.memberDigests(t), SemanticsID: t.SemanticsID,
	}
	if t.Contract != nil {
		e.Contract = t.Contract.entry()
	}
	return e
}

func (c Contract) entry() *contractEntry {
	c.DynamicInputs, c.Tolerances = orEmpty(c.DynamicInputs), orEmpty(c.Tolerances)
	e := &contractEntry{Contract: c, SchemaVersion: schemaVersion}
	if c.Prepare != "" {
		e.Prepare = &c.Prepare
	}
	if c.KLThreshold != "" {
		e.KLThreshold = &c.KLThreshold
	}
	return e
}

func orEmpty[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}
