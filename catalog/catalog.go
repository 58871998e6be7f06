package catalog

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/internal/ordered"
)

// A Spec is the material of a rule set, and its JSON is a rules file. To extend
// a set, start from [Catalog.Spec]. A Format, Arenas, AddressKinds, Audit or
// Qualification that is left out is that of [Current] if the targets have roots,
// and otherwise that of [Default].
type Spec struct {
	// Name is how results refer to the set; "custom" if empty.
	Name string `json:"name"`
	// Either every target has roots, or none has.
	Targets []Target          `json:"targets"`
	Rules   []CompositionRule `json:"composition_rules,omitempty"`
	// Slots gives the signatures of slot targets. A slot target with no entry
	// here can be resolved to, but not verified.
	Slots []Slot `json:"slots,omitempty"`
	// AddressKinds gives the kind of an address by its first segment. One that is not listed is a [Node].
	AddressKinds  map[string]AddressKind `json:"address_kinds,omitempty"`
	Format        *Format                `json:"format,omitempty"`
	Audit         *Audit                 `json:"audit,omitempty"`
	Qualification *Qualification         `json:"qualification,omitempty"`
	// Arenas are the published ones. The first is that of a bundle that names none.
	Arenas []Arena `json:"arenas,omitempty"`
}

// A Catalog is a valid, immutable rule set: targets with their slots or address
// roots, the format of bundles, and arenas.
type Catalog struct {
	spec     Spec          // with targets, slots and rules sorted by ID, and without the targets' digests
	profiles []Profile     // of a built-in set
	digest   func() string // computed on first use, since most commands never need it
	digests  map[string]targetDigests
}

// New builds a catalog from a copy of spec. If spec breaks any rule, the error
// is a problem.List that names each fault, with the code catalog_invalid.
// The rules are these:
//
//   - The targets' IDs and sets of members are unique. Either every target has roots,
//     which are addresses with no star, or none has.
//   - A slot target is its own only member, and has a contract. An atomic target has two or
//     more slot targets as members, displaces each, and has a SemanticsID.
//   - A target's features are known ones, with entry among them and without setup.
//   - Displaces, Requires and CompatibleWith name other targets. The first two have no
//     cycle, and the third is symmetric. Of two targets that share a member, one displaces
//     the other. No target needs two that cannot be active together.
//   - Each compatible pair has one composition rule, in its targets' binding family, and
//     precedence has no cycle.
//   - In a contract, the names of functions and inputs are Python identifiers, tolerances
//     are sorted by dtype, and thresholds are finite decimals.
func New(spec Spec) (*Catalog, error) {
	c := &Catalog{spec: spec.clone()}
	slices.SortStableFunc(c.spec.Targets, func(a, b Target) int { return cmp.Compare(a.ID, b.ID) })
	slices.SortStableFunc(c.spec.Rules, func(a, b CompositionRule) int { return cmp.Compare(a.ID, b.ID) })
	c.inherit()

	v := validator{c: c}
	v.checkTargets()
	if v.faults == nil { // the later rules take the targets' form for granted
		v.checkRelations()
		v.checkRules()
		v.checkPolicy()
		c.spec.Slots = v.bindSlots(c.spec.Slots)
	}
	if v.faults != nil {
		return nil, v.faults
	}
	c.seal()
	return c, nil
}

// inherit fills in the parts that the spec leaves out. A built-in set leaves out none.
func (c *Catalog) inherit() {
	s, base := &c.spec, Default
	s.Name = cmp.Or(s.Name, "custom")
	if c.UsesAddresses() {
		base = Current
		if s.AddressKinds == nil {
			s.AddressKinds = base().spec.clone().AddressKinds
		}
		if s.Audit == nil {
			s.Audit = base().spec.clone().Audit
		}
	}
	if s.Format == nil {
		s.Format = base().spec.clone().Format
	}
	if s.Qualification == nil {
		s.Qualification = new(base().Qualification())
	}
	if len(s.Arenas) == 0 {
		s.Arenas = base().spec.clone().Arenas
	}
}

func (s Spec) clone() Spec {
	s.Targets, s.Rules, s.Slots = cloneAll(s.Targets, Target.clone), slices.Clone(s.Rules), cloneAll(s.Slots, Slot.clone)
	s.AddressKinds, s.Arenas = maps.Clone(s.AddressKinds), cloneAll(s.Arenas, Arena.clone)
	if s.Format != nil {
		s.Format = new(s.Format.clone())
	}
	if s.Audit != nil {
		s.Audit = new(*s.Audit)
	}
	if s.Qualification != nil {
		s.Qualification = new(*s.Qualification)
	}
	return s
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
	s := c.spec.clone()
	s.Targets = c.Targets()
	return s
}

// Name returns the name of the rule set, such as "2026-11".
func (c *Catalog) Name() string { return c.spec.Name }

// Digest returns the digest of the catalog's snapshot. Signatures are no part of it.
// The zero Catalog has none.
func (c *Catalog) Digest() string {
	if c.digest == nil {
		return ""
	}
	return c.digest()
}

// Targets returns all targets, sorted by ID.
func (c *Catalog) Targets() []Target { return cloneAll(c.spec.Targets, c.withDigests) }

// Target returns the target with the ID.
func (c *Catalog) Target(id string) (Target, bool) {
	if t := c.find(id); t != nil {
		return c.withDigests(*t), true
	}
	return Target{}, false
}

// TargetOf returns the target whose members are exactly the given slots, in
// any order and with any repeats. Under rules of addresses it is the target with
// the fewest roots among those that hold them all, and none if two tie.
func (c *Catalog) TargetOf(slots ...string) (Target, bool) {
	if c.UsesAddresses() {
		if t := c.narrowest(slots); t != nil {
			return c.withDigests(*t), true
		}
		return Target{}, false
	}
	want := ordered.Set(slots)
	for _, t := range c.spec.Targets {
		if len(t.Members) == len(want) && slices.Equal(ordered.Set(t.Members), want) {
			return c.withDigests(t), true
		}
	}
	return Target{}, false
}

// Slots returns all slots, sorted by ID. Rules of addresses have none.
func (c *Catalog) Slots() []Slot { return cloneAll(c.spec.Slots, Slot.clone) }

// Slot returns the slot with the ID.
func (c *Catalog) Slot(id string) (Slot, bool) {
	i, ok := slices.BinarySearchFunc(c.spec.Slots, id, func(s Slot, id string) int { return strings.Compare(s.ID, id) })
	if !ok {
		return Slot{}, false
	}
	return c.spec.Slots[i].clone(), true
}

func (c *Catalog) find(id string) *Target {
	i, ok := slices.BinarySearchFunc(c.spec.Targets, id, func(t Target, id string) int { return strings.Compare(t.ID, id) })
	if !ok {
		return nil
	}
	return &c.spec.Targets[i]
}
