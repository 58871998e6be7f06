package manifest

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/cacheon-go/cacheon/internal/text/pytext"
)

// A Domain is the set of calls that a variant can serve: a [Set] of values for
// each field, and the fields that a call must carry. The zero Domain holds
// every call. A Domain is immutable.
type Domain struct {
	constraints []*constraint // in the validator's order
	sets        []fieldSet    // their intersection, sorted by field
}

// A Constraint is one declaration that narrows a domain.
type Constraint struct {
	Field string `json:"field"`
	// Key is where it is declared: "dtypes", "architectures", "max_last_dim",
	// "num_tokens" (min_num_tokens and max_num_tokens together), "quant",
	// "graph_safe" or "capabilities".
	Key string `json:"key"`
	// Implied marks the two rules that hold when nothing is declared: dense
	// calls only, and no CUDA graphs. A call need not carry their fields.
	Implied   bool      `json:"implied,omitempty"`
	Predicate Predicate `json:"predicate"`
}

type constraint struct {
	Constraint
	set Set
}

type fieldSet struct {
	field    string
	set      *Set
	required bool
}

// NewDomain returns the domain of a manifest row with its metadata. Only the
// op's dtypes and architectures matter. Names and values may have any of their
// spellings. Unlike the zero Domain, that of zero arguments holds neither
// quantised calls nor calls in a CUDA graph.
func NewDomain(op Op, m Metadata) Domain { return m.domain().narrow(op) }

func (m Metadata) domain() Domain {
	list := make([]*constraint, 0, 8)
	add := func(field, key string, p Predicate) {
		if len(p.Texts)+len(p.Counts) == 0 && p.Min == nil && p.Max == nil {
			return
		}
		p = p.clone()
		p.Texts = normalTexts(field, p.Texts)
		if key != "capabilities" {
			slices.Sort(p.Texts)
		}
		list = append(list, &constraint{Constraint{Field: field, Key: key, Predicate: p}, p.set()})
	}
	add("dtype", "dtypes", Predicate{Texts: m.DTypes})
	add("architecture", "architectures", Predicate{Texts: m.Architectures})
	add("last_dim", "max_last_dim", Predicate{Max: m.MaxLastDim})
	add("num_tokens", "num_tokens", Predicate{Min: m.MinNumTokens, Max: m.MaxNumTokens})
	if add("quant", "quant", Predicate{Texts: m.Quant}); len(m.Quant) == 0 {
		dense := Predicate{Texts: []string{"dense"}}
		list = append(list, &constraint{Constraint{"quant", "quant", true, dense}, dense.set()})
	}
	if !m.GraphSafe {
		list = append(list, &constraint{Constraint{Field: "graph_mode", Key: "graph_safe", Implied: true}, Set{noGraph: true}})
	}
	names := slices.SortedFunc(maps.Keys(m.Capabilities), func(a, b string) int { return strings.Compare(normalField(a), normalField(b)) })
	for _, name := range names {
		add(normalField(name), "capabilities", m.Capabilities[name])
	}
	return Domain{}.with(list...)
}

// narrow applies a row's lists. The validator merges each with the metadata's
// list of the same name, and reports the two as one.
func (d Domain) narrow(op Op) Domain {
	for _, c := range []Constraint{
		{Field: "architecture", Key: "architectures", Predicate: Predicate{Texts: op.Architectures}},
		{Field: "dtype", Key: "dtypes", Predicate: Predicate{Texts: op.DTypes}},
	} {
		if len(c.Predicate.Texts) == 0 {
			continue
		}
		set := Predicate{Texts: normalTexts(c.Field, c.Predicate.Texts)}.set()
		list := slices.Clone(d.constraints)
		if i := slices.IndexFunc(list, func(o *constraint) bool { return o.Key == c.Key }); i >= 0 {
			set = set.intersect(list[i].set)
			list = slices.Delete(list, i, i+1)
		}
		c.Predicate.Texts = set.texts
		at := 0
		if len(list) > 0 && list[0].Key == "dtypes" {
			at = 1
		}
		merged := &constraint{c, set}
		d = Domain{slices.Insert(list, at, merged), d.with(merged).sets}
	}
	return d
}

func (d Domain) with(more ...*constraint) Domain {
	sets := append(make([]fieldSet, 0, len(d.sets)+len(more)), d.sets...)
	for _, c := range more {
		i, found := slices.BinarySearchFunc(sets, c.Field, func(s fieldSet, field string) int { return strings.Compare(s.field, field) })
		if found && sets[i].set == &c.set {
			continue // rows that share a metadata file share its sets
		} else if found {
			sets[i] = fieldSet{c.Field, new(sets[i].set.intersect(c.set)), sets[i].required || !c.Implied}
		} else {
			sets = slices.Insert(sets, i, fieldSet{c.Field, &c.set, !c.Implied})
		}
	}
	return Domain{slices.Concat(d.constraints, more), sets}
}

// Constraints returns the declarations behind d, with normalised names and
// values, in the order in which the validator tests them.
func (d Domain) Constraints() []Constraint {
	list := make([]Constraint, len(d.constraints))
	for i, c := range d.constraints {
		list[i] = c.Constraint
		list[i].Predicate = c.Predicate.clone()
	}
	return list
}

// Set returns the values that d allows in a field, all constraints taken together.
func (d Domain) Set(field string) Set {
	for _, s := range d.sets {
		if s.field == field {
			return *s.set
		}
	}
	return Set{}
}

// Intersect returns the domain of the calls that both d and e hold.
func (d Domain) Intersect(e Domain) Domain { return d.with(e.constraints...) }

// Empty reports whether d holds no call.
func (d Domain) Empty() bool {
	return slices.ContainsFunc(d.sets, func(s fieldSet) bool { return s.set.Empty() })
}

// Disjoint reports whether no call lies in both d and e.
func (d Domain) Disjoint(e Domain) bool {
	for a, b := d.sets, e.sets; len(a) > 0 && len(b) > 0; {
		switch order := strings.Compare(a[0].field, b[0].field); {
		case order < 0:
			a = a[1:]
		case order > 0:
			b = b[1:]
		case !a[0].set.meets(*b[0].set):
			return true
		default:
			a, b = a[1:], b[1:]
		}
	}
	return d.Empty() || e.Empty()
}

// Example returns a small call that d holds, with only the fields that d
// requires. It reports false if d is empty.
func (d Domain) Example() (Call, bool) {
	if d.Empty() {
		return nil, false
	}
	call := Call{}
	for _, s := range d.sets {
		switch lo, _ := s.set.Bounds(); {
		case !s.required:
		case len(s.set.texts) > 0:
			call[s.field] = s.set.texts[0]
		case lo == 0 && s.set.Contains(1):
			call[s.field] = 1
		default:
			call[s.field] = lo
		}
	}
	return call, true
}

// Contains reports whether a normalised call carries every field that d
// requires, with values that d allows.
func (d Domain) Contains(call Call) bool {
	for _, s := range d.sets {
		if v := call[s.field]; v == nil && s.required || v != nil && !s.set.Contains(v) {
			return false
		}
	}
	return true
}

// A Mismatch is one reason why a call lies outside a domain.
type Mismatch struct {
	Field    string `json:"field"`
	Expected string `json:"expected"`
	// Got is the call's value, or nil if it lacks the field.
	Got any `json:"got"`
}

// String words m as the validator does.
func (m Mismatch) String() string {
	if m.Got == nil {
		return fmt.Sprintf("%s missing: expected %s", m.Field, m.Expected)
	}
	return fmt.Sprintf("%s outside_domain: expected %s, got %s", m.Field, m.Expected, pytext.Repr(m.Got))
}

// Mismatches returns why a normalised call lies outside d, in the validator's
// order. It is empty exactly when d contains the call.
func (d Domain) Mismatches(call Call) []Mismatch {
	var list []Mismatch
	for _, c := range d.constraints {
		v := basicValue(call[c.Field])
		if v == nil && c.Implied || c.set.Contains(v) {
			continue
		}
		m := Mismatch{c.Field, c.String(), v}
		if !slices.ContainsFunc(list, func(o Mismatch) bool { return o.Field == m.Field && o.Expected == m.Expected }) {
			list = append(list, m)
		}
	}
	return list
}

// String says what c expects, in the validator's words: "exactly 8",
// "one of ['sm90']", "in [1, 4096]".
func (c Constraint) String() string {
	p := c.Predicate
	bound := func(n *int, open string) string {
		if n == nil {
			return open
		}
		return strconv.Itoa(*n)
	}
	switch values := p.values(); {
	case c.Key == "graph_safe":
		return "eager (graph_safe is false)"
	case c.Implied:
		return "dense"
	case c.Key == "max_last_dim":
		return "at most " + bound(p.Max, "+inf")
	case p.Min != nil || p.Max != nil:
		return "in [" + bound(p.Min, "-inf") + ", " + bound(p.Max, "+inf") + "]"
	case c.Key == "capabilities" && len(values) == 1:
		return "exactly " + pytext.Repr(values[0])
	default:
		return "one of " + pytext.Repr(values)
	}
}
