package catalog

import (
	"fmt"
	"slices"
	"strings"
)

// An Address names what a row replaces under the rules that have no slots:
// dotted segments, of which a whole one may be a star, as in "model.layers.*.mlp".
type Address string

const maxAddress = 128

// An AddressKind says what an address names, and so how its entry is called.
type AddressKind string

// The kinds of address.
const (
	Node       AddressKind = "node"        // modules of the served model
	Cache      AddressKind = "cache"       // the scheduler's prefix cache
	QueueOrder AddressKind = "queue_order" // the order of the waiting queue
	Object     AddressKind = "object"      // a class or function of the scheduler, by its Python path
)

// Signature formats the call of a row of the kind. It is empty for an unknown kind.
func (k AddressKind) Signature() string {
	switch k {
	case Node:
		return "prepare(module); entry(prepared, *args, **kwargs)"
	case Cache:
		return "entry(cache)"
	case QueueOrder:
		return "entry(view)"
	case Object:
		return "entry(stock)"
	}
	return ""
}

// Check says how a departs from the grammar: 1 to 128 characters, in segments
// that are a star or letters, digits, '_' and '-'.
func (a Address) Check() error {
	for segment := range strings.SplitSeq(string(a), ".") {
		switch {
		case segment == "":
			return fmt.Errorf("the address %.140q has an empty segment", a)
		case segment == "*", isID(segment):
		case strings.Contains(segment, "*"):
			return fmt.Errorf("the address %.140q has the segment %.60q, and a star must be a whole segment", a, segment)
		default:
			return fmt.Errorf("the address %.140q has the segment %.60q, which is not letters, digits, '_' and '-'", a, segment)
		}
	}
	if len(a) > maxAddress {
		return fmt.Errorf("the address %.60q... has %d characters; the limit is %d", a, len(a), maxAddress)
	}
	return nil
}

// Matches reports whether a names the module at a dotted path. A star matches exactly one segment.
func (a Address) Matches(path string) bool {
	return slices.EqualFunc(strings.Split(string(a), "."), strings.Split(path, "."), func(want, got string) bool {
		return want == got || want == "*" && got != ""
	})
}

// Overlaps reports whether, in some model, a and b could name one module, or
// one inside the other. No bundle may hold two such addresses.
func (a Address) Overlaps(b Address) bool {
	for x, y := string(a), string(b); ; {
		s, restX, moreX := strings.Cut(x, ".")
		t, restY, moreY := strings.Cut(y, ".")
		if s != t && s != "*" && t != "*" {
			return false
		}
		if !moreX || !moreY {
			return true
		}
		x, y = restX, restY
	}
}

// under reports whether a is the root or lies below it.
func (a Address) under(root string) bool {
	rest, ok := strings.CutPrefix(string(a), root)
	return ok && (rest == "" || rest[0] == '.')
}

// Holds reports whether the address is one of t's roots or lies below one.
func (t Target) Holds(a Address) bool { return slices.ContainsFunc(t.Roots, a.under) }

// UsesAddresses reports whether rows name addresses under c, and not slots.
func (c *Catalog) UsesAddresses() bool {
	return len(c.spec.Targets) > 0 && len(c.spec.Targets[0].Roots) > 0
}

// KindOf returns the kind of an address, or "" if no target's roots hold it.
func (c *Catalog) KindOf(a Address) AddressKind {
	if !slices.ContainsFunc(c.spec.Targets, func(t Target) bool { return t.Holds(a) }) {
		return ""
	}
	first, _, _ := strings.Cut(string(a), ".")
	if kind, ok := c.spec.AddressKinds[first]; ok {
		return kind
	}
	return Node
}

// sharesRoot reports whether a slot starts with the same segment as some root.
func (c *Catalog) sharesRoot(slot string) bool {
	first, _, _ := strings.Cut(slot, ".")
	return slices.ContainsFunc(c.spec.Targets, func(t Target) bool {
		return slices.ContainsFunc(t.Roots, func(root string) bool { return Address(root).under(first) })
	})
}

// narrowest returns the target with the fewest roots among those that hold
// every address, or nil if there is none or a tie.
func (c *Catalog) narrowest(addresses []string) *Target {
	var best *Target
	tied := false
	for i, t := range c.spec.Targets {
		switch {
		case len(addresses) == 0 || slices.ContainsFunc(addresses, func(a string) bool { return !t.Holds(Address(a)) }):
		case best == nil || len(t.Roots) < len(best.Roots):
			best, tied = &c.spec.Targets[i], false
		case len(t.Roots) == len(best.Roots):
			tied = true
		}
	}
	if tied {
		return nil
	}
	return best
}
