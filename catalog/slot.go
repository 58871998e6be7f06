package catalog

import (
	"slices"
	"strings"
)

// A SlotKind says how much of the engine a slot spans.
type SlotKind string

// The kinds of slot.
const (
	Op         SlotKind = "op"         // one operator; always needs graph proof
	Block      SlotKind = "block"      // several operators on one rank
	Collective SlotKind = "collective" // runs on every rank of a process group
)

// An ArgKind says what an argument is.
type ArgKind string

// The kinds of argument.
const (
	Input    ArgKind = "input"    // a tensor that the kernel must not change
	Output   ArgKind = "output"   // a tensor that the kernel must fill
	Scalar   ArgKind = "scalar"   // a number or a flag
	Prepared ArgKind = "prepared" // what the slot's prepare function returned
	Group    ArgKind = "group"    // the process group of a collective
)

// A ScalarType is the type of a scalar argument, named as in launch plans.
type ScalarType string

// The scalar types. Python receives a bool, an int or a float.
const (
	Bool ScalarType = "bool"
	I32  ScalarType = "i32"
	I64  ScalarType = "i64"
	F64  ScalarType = "f64"
)

// An Arg is one positional argument of a slot.
type Arg struct {
	Name string  `json:"name"`
	Kind ArgKind `json:"kind"`
	// DType is a tensor's element type; empty means the run's dtype.
	DType DType `json:"dtype,omitempty"`
	// Shape describes a tensor's axes for people, as in "(T, Hq, D)".
	Shape string `json:"shape,omitempty"`
	// Type is a scalar's type.
	Type ScalarType `json:"type,omitempty"`
	// Field is the capability field on which a launch plan may specialise a scalar.
	Field string `json:"field,omitempty"`
	// PlanName is the argument's name in launch plans, where that is not Name.
	PlanName string `json:"plan_name,omitempty"`
}

// A Slot is a call boundary with its typed signature.
type Slot struct {
	ID   string   `json:"id"`
	Kind SlotKind `json:"kind"`
	// Summary says in a phrase what the slot computes.
	Summary string `json:"summary,omitempty"`
	// Args are the entry's arguments in call order. They are empty for a slot
	// known only from a snapshot, which does not record signatures.
	Args []Arg `json:"args,omitempty"`
	// PrepareArgs are the arguments of prepare; empty if the slot has none.
	// A slot with a prepare step takes no launch plans.
	PrepareArgs []Arg `json:"prepare_args,omitempty"`
	// Correctness is the comparator when no model profile applies. [New] takes
	// it from the contract if its mode is empty.
	Correctness Correctness `json:"correctness,omitzero"`
	// LiveFields, if set, are the only capability fields that the engine's calls
	// carry; a variant that constrains any other is never chosen there.
	LiveFields []string `json:"live_fields,omitempty"`
	// Overrides lists the base kernels that a bundle may alter instead of
	// supplying a whole kernel.
	Overrides []Override `json:"overrides,omitempty"`
	// Contract is that of the slot's singleton target. [New] fills it in.
	Contract Contract `json:"contract,omitzero"`
}

// An Override is a point in one of the validator's kernels that a bundle may replace.
type Override struct {
	BaseKernel string `json:"base_kernel"`
	Point      string `json:"override_point"`
}

// Signature formats the call boundary, as in "entry(x, out)". It is empty if
// the arguments are unknown.
func (s Slot) Signature() string {
	if len(s.Args) == 0 {
		return ""
	}
	sig := "entry(" + argNames(s.Args) + ")"
	if len(s.PrepareArgs) > 0 {
		sig = "prepare(" + argNames(s.PrepareArgs) + "); " + sig
	}
	return sig
}

func argNames(args []Arg) string {
	names := make([]string, len(args))
	for i, a := range args {
		names[i] = a.Name
	}
	return strings.Join(names, ", ")
}

func (s Slot) clone() Slot {
	s.Args, s.PrepareArgs = slices.Clone(s.Args), slices.Clone(s.PrepareArgs)
	s.LiveFields, s.Overrides = slices.Clone(s.LiveFields), slices.Clone(s.Overrides)
	s.Contract = s.Contract.clone()
	return s
}
