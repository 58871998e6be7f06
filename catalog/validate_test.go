package catalog_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/google/go-cmp/cmp"
)

// toy is a catalog of the unrelated slot targets a, b, c and d, to be edited.
type toy struct{ catalog.Spec }

func newToy() *toy {
	s := &toy{}
	for _, id := range []string{"a", "b", "c", "d"} {
		s.Targets = append(s.Targets, catalog.Target{ID: id, Mode: catalog.ModeSlot, Members: []string{id}, Contract: &catalog.Contract{
			SlotID: id, Kind: catalog.Op, Entry: "run", InputABIID: "i", OutputABIID: "o", ReferenceID: "r",
			VerificationProfileID: "v", BindingFamilyID: "f", Correctness: catalog.Correctness{Mode: catalog.AllClose},
		}})
	}
	return s
}

func (s *toy) at(id string) *catalog.Target {
	return &s.Targets[slices.IndexFunc(s.Targets, func(t catalog.Target) bool { return t.ID == id })]
}

func (s *toy) atomic(id string, members ...string) *catalog.Target {
	s.Targets = append(s.Targets, catalog.Target{ID: id, Mode: catalog.ModeAtomic, Members: members, Displaces: members, SemanticsID: "s"})
	return s.at(id)
}

func (s *toy) compose(first, second string) *catalog.CompositionRule {
	s.at(first).CompatibleWith = append(s.at(first).CompatibleWith, second)
	s.at(second).CompatibleWith = append(s.at(second).CompatibleWith, first)
	s.Rules = append(s.Rules, catalog.CompositionRule{ID: first + second, Precedence: [2]string{first, second}, BindingFamilyID: "f"})
	return &s.Rules[len(s.Rules)-1]
}

func ids(s string) []string { return strings.Fields(s) }

func TestNewRefuses(t *testing.T) {
	for want, edit := range map[string]func(*toy){
		"has no targets":               func(s *toy) { s.Targets = nil },
		"the limit is 256":             func(s *toy) { s.Targets = slices.Repeat(s.Targets, 65) },
		"target a is listed twice":     func(s *toy) { s.Targets = append(s.Targets, s.Targets[0]) },
		`the ID "a b"`:                 func(s *toy) { s.atomic("a b", "a", "b") },
		"have the same members":        func(s *toy) { s.atomic("x", "a", "b"); s.atomic("y", "b", "a") },
		"its own only member":          func(s *toy) { s.at("a").Members = ids("a b") },
		"has no contract":              func(s *toy) { s.at("a").Contract = nil },
		`has the contract of "b"`:      func(s *toy) { s.at("a").Contract.SlotID = "b" },
		"no atomic_semantics_id":       func(s *toy) { s.at("a").SemanticsID = "s" },
		`has the mode "system"`:        func(s *toy) { s.at("a").Mode = "system" },
		"two or more distinct":         func(s *toy) { s.atomic("x", "a", "a") },
		`atomic_semantics_id ""`:       func(s *toy) { s.atomic("x", "a", "b").SemanticsID = "" },
		"no contract of its own":       func(s *toy) { s.atomic("x", "a", "b").Contract = s.at("a").Contract },
		"is not a slot target":         func(s *toy) { s.atomic("x", "a", "b"); s.atomic("y", "x", "c") },
		`must displace its member "b"`: func(s *toy) { s.atomic("x", "a", "b").Displaces = ids("a") },
		"unknown feature":              func(s *toy) { s.at("a").Features = []catalog.Feature{"entry", "magic"} },
		"must allow the feature entry": func(s *toy) { s.at("a").Features = []catalog.Feature{"variants"} },
		"allows setup":                 func(s *toy) { s.at("a").Features = []catalog.Feature{"entry", "setup"} },
		`related to "a"`:               func(s *toy) { s.at("a").Requires = ids("a") },
		`related to "z"`:               func(s *toy) { s.at("a").Displaces = ids("z") },
		"not the other way round":      func(s *toy) { s.at("a").CompatibleWith = ids("b") },
		"both displaces b":             func(s *toy) { s.compose("a", "b"); s.at("a").Displaces = ids("b") },
		"x and y share a member":       func(s *toy) { s.atomic("x", "a", "b"); s.atomic("y", "b", "c") },
		"cycle of displaces":           func(s *toy) { s.at("a").Displaces, s.at("b").Displaces = ids("b"), ids("a") },
		"cycle of requires":            func(s *toy) { s.at("a").Requires, s.at("b").Requires = ids("b"), ids("a") },
		"it needs both a and c": func(s *toy) {
			s.at("a").Requires, s.at("a").Displaces, s.at("b").Displaces = ids("c"), ids("b"), ids("c")
		},
		"it needs both b and a":           func(s *toy) { s.at("a").Requires, s.at("b").Displaces = ids("b"), ids("a") },
		"it needs both b and c":           func(s *toy) { s.at("a").Requires, s.at("b").Displaces = ids("b c"), ids("c") },
		"have 0 composition rules":        func(s *toy) { s.compose("a", "b"); s.Rules = nil },
		"have 2 composition rules":        func(s *toy) { s.compose("a", "b"); s.compose("b", "a") },
		"rule ab is listed twice":         func(s *toy) { s.compose("a", "b"); s.compose("c", "d").ID = "ab" },
		"not a compatible pair":           func(s *toy) { s.compose("a", "b").Precedence[1] = "c" },
		"another binding family":          func(s *toy) { s.compose("a", "b").BindingFamilyID = "g" },
		"64 lower-case hex digits":        func(s *toy) { s.compose("a", "b").BindingDigest = "ABC" },
		"precedence has a cycle":          func(s *toy) { s.compose("a", "b"); s.compose("b", "c"); s.compose("c", "a") },
		`has the kind "layer"`:            func(s *toy) { s.at("a").Contract.Kind = "layer" },
		`"1st" is not a Python`:           func(s *toy) { s.at("a").Contract.Prepare = "1st" },
		"repeats a dynamic input":         func(s *toy) { s.at("a").Contract.DynamicInputs = ids("x x") },
		`reference_id ""`:                 func(s *toy) { s.at("a").Contract.ReferenceID = "" },
		`has the comparator "exact"`:      func(s *toy) { s.at("a").Contract.Correctness.Mode = "exact" },
		"top_k is negative":               func(s *toy) { s.at("a").Contract.Correctness.TopK = -1 },
		`"NaN" is not a finite`:           func(s *toy) { s.at("a").Contract.KLThreshold = "NaN" },
		`"1e999999999999" is not a finit`: func(s *toy) { s.at("a").Contract.KLThreshold = "1e999999999999" },
		"sorted by dtype": func(s *toy) {
			s.at("a").Contract.Tolerances = []catalog.Tolerance{{DType: "float32", Atol: "0", Rtol: "0"}, {DType: "float16", Atol: "0", Rtol: "0"}}
		},
		`slot "z" has no slot target`: func(s *toy) { s.Slots = []catalog.Slot{{ID: "z"}} },
		"slot a has no output": func(s *toy) {
			s.Slots = []catalog.Slot{{ID: "a", Args: []catalog.Arg{{Name: "x", Kind: catalog.Input}}}}
		},
	} {
		s := newToy()
		edit(s)
		_, err := catalog.New(s.Spec)
		if list, _ := errors.AsType[problem.List](err); !list.Has("catalog_invalid") || !strings.Contains(list.Error(), want) {
			t.Errorf("got %v\nwant %q", err, want)
		}
	}
}

func TestDecimalsAreRespelt(t *testing.T) {
	for in, want := range map[catalog.Decimal]catalog.Decimal{"1e-5": "0.00001", "0.990": "0.99", "1.0": "1", "1E2": "100", "-0.0": "0", ".5": "0.5", "010": "10"} {
		s := newToy()
		s.at("a").Contract.KLThreshold = in
		cat, err := catalog.New(s.Spec)
		if err != nil {
			t.Fatal(err)
		}
		if got := cat.Targets()[0].Contract.KLThreshold; got != want {
			t.Errorf("%s became %s, want %s", in, got, want)
		}
	}
}

func TestActivate(t *testing.T) {
	s := newToy()
	s.compose("c", "a")
	s.at("d").Requires = ids("b")
	s.atomic("x", "a", "b")
	s.atomic("y", "c", "d").Displaces = ids("c d x")
	cat, err := catalog.New(s.Spec)
	if err != nil {
		t.Fatal(err)
	}
	for set, want := range map[string]string{
		"": "", "b a": "a b", "a b c d": "b c a d", "x c": "c x",
		"a a": `error: target "a" is listed twice [active_set_invalid]`,
		"z":   `error: target "z" is not registered [active_set_invalid]`,
		"d":   `error: target "d" requires "b" [active_set_invalid]`,
		"a y": `error: target "y" displaces "a" [active_set_invalid]`,
	} {
		order, err := cat.Activate(ids(set)...)
		got := strings.Join(order, " ")
		if err != nil {
			got = err.Error()
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%q: %s", set, diff)
		}
	}
}
