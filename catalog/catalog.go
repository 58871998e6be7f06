package catalog

import (
	"cmp"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/internal/ordered"
)

// A Spec is the material of a catalog. To extend one, start from [Catalog.Spec].
type Spec struct {
	Targets []Target
	Rules   []CompositionRule
	// Slots gives the signatures of slot targets. A slot target with no entry
	// here can be resolved to, but not verified.
	Slots []Slot
}

// A Catalog is a valid, immutable set of targets and their slots.
type Catalog struct {
	targets []Target          // sorted by ID
	slots   []Slot            // sorted by ID
	rules   []CompositionRule // sorted by ID
	digest  func() string     // computed on first use, since most commands never need it
}

// New builds a catalog from a copy of spec. If spec breaks any rule, the error
// is a problem.List that names each fault, with the code catalog_invalid.
func New(spec Spec) (*Catalog, error) {
	spec = spec.clone()
	c := &Catalog{targets: spec.Targets, rules: spec.Rules}
	slices.SortStableFunc(c.targets, func(a, b Target) int { return cmp.Compare(a.ID, b.ID) })
	slices.SortStableFunc(c.rules, func(a, b CompositionRule) int { return cmp.Compare(a.ID, b.ID) })

	v := validator{c: c}
	v.checkTargets()
	if v.faults == nil { // the later rules take the targets' form for granted
		v.checkRelations()
		v.checkRules()
		c.slots = v.bindSlots(spec.Slots)
	}
	if v.faults != nil {
		return nil, v.faults
	}
	c.seal()
	return c, nil
}

func (s Spec) clone() Spec {
	return Spec{Targets: cloneAll(s.Targets, Target.clone), Rules: slices.Clone(s.Rules), Slots: cloneAll(s.Slots, Slot.clone)}
}

func cloneAll[T any](items []T, clone func(T) T) []T {
	out := make([]T, len(items))
	for i, item := range items {
		out[i] = clone(item)
	}
	return out
}

// Spec returns a copy of what c holds, from which [New] builds an equal catalog.
func (c *Catalog) Spec() Spec {
	return Spec{Targets: c.targets, Rules: c.rules, Slots: c.slots}.clone()
}

// Digest returns the digest of the catalog's snapshot. Signatures are no part of it.
// The zero Catalog has none.
func (c *Catalog) Digest() string {
	if c.digest == nil {
		return ""
	}
	return c.digest()
}

// Targets returns all targets, sorted by ID.
func (c *Catalog) Targets() []Target { return cloneAll(c.targets, Target.clone) }

// Target returns the target with the ID.
func (c *Catalog) Target(id string) (Target, bool) {
	if t := c.find(id); t != nil {
		return t.clone(), true
	}
	return Target{}, false
}

// TargetOf returns the target whose members are exactly the given slots, in
// any order and with any repeats.
func (c *Catalog) TargetOf(slots ...string) (Target, bool) {
	want := ordered.Set(slots)
	for _, t := range c.targets {
		if len(t.Members) == len(want) && slices.Equal(ordered.Set(t.Members), want) {
			return t.clone(), true
		}
	}
	return Target{}, false
}

// Slots returns all slots, sorted by ID.
func (c *Catalog) Slots() []Slot { return cloneAll(c.slots, Slot.clone) }

// Slot returns the slot with the ID.
func (c *Catalog) Slot(id string) (Slot, bool) {
	i, ok := slices.BinarySearchFunc(c.slots, id, func(s Slot, id string) int { return strings.Compare(s.ID, id) })
	if !ok {
		return Slot{}, false
	}
	return c.slots[i].clone(), true
}

func (c *Catalog) find(id string) *Target {
	i, ok := slices.BinarySearchFunc(c.targets, id, func(t Target, id string) int { return strings.Compare(t.ID, id) })
	if !ok {
		return nil
	}
	return &c.targets[i]
}
