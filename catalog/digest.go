package catalog

import (
	"sync"

	"github.com/cacheon-go/cacheon/internal/text/canonjson"
)

// targetDigests are one target's. Each is computed on first use, since a command seldom needs more than one target.
type targetDigests struct{ contract, spec func() string }

// seal provides the digests of a valid catalog.
func (c *Catalog) seal() {
	c.digests = map[string]targetDigests{}
	for i := range c.spec.Targets {
		t := &c.spec.Targets[i]
		t.ContractDigest, t.SpecDigest = "", ""
		c.digests[t.ID] = targetDigests{
			contract: sync.OnceValue(func() string { return c.contractDigest(*t) }),
			spec:     sync.OnceValue(func() string { return c.specDigest(*t) }),
		}
	}
	for i, r := range c.spec.Rules {
		if r.BindingDigest == "" {
			c.spec.Rules[i].BindingDigest = canonjson.MustDigest("cacheon.binding-contract", map[string]any{
				"schema_version": schemaVersion, "binding_family_id": r.BindingFamilyID,
				"precedence": r.Precedence, "mode": firstApplicable,
			})
		}
	}
	c.digest = sync.OnceValue(func() string { return canonjson.MustDigest("cacheon.target-catalog", c.snapshot()) })
}

func (c *Catalog) contractDigest(t Target) string {
	switch {
	case t.Contract != nil:
		return canonjson.MustDigest("cacheon.target-contract", t.Contract.entry())
	case t.Roots != nil:
		return ""
	}
	return canonjson.MustDigest("cacheon.atomic-target-contract", map[string]any{
		"schema_version": schemaVersion, "target_id": t.ID,
		"atomic_semantics_id": t.SemanticsID, "member_contract_digests": c.memberDigests(t),
	})
}

func (c *Catalog) specDigest(t Target) string {
	if t.Roots != nil {
		return canonjson.MustDigest("cacheon.target-spec", c.rootedEntry(t))
	}
	return canonjson.MustDigest("cacheon.target-spec", c.entry(t))
}

// memberDigests returns the contract digests of an atomic target's members, and nil for a slot target.
func (c *Catalog) memberDigests(t Target) (digests []string) {
	if t.Contract == nil {
		for _, id := range t.Members {
			digests = append(digests, c.digests[id].contract())
		}
	}
	return digests
}

// withDigests returns a copy of one of c's targets, as callers see it.
func (c *Catalog) withDigests(t Target) Target {
	t = t.clone()
	t.ContractDigest, t.SpecDigest = c.digests[t.ID].contract(), c.digests[t.ID].spec()
	return t
}
