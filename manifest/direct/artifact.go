package direct

import "errors"

// provider is the one artifact provider that the validator knows.
const provider = "cutlass.cute.cubin.v1"

// An Artifact is the decoded form of one row. Treat it as read-only; it is then
// safe for concurrent use.
type Artifact struct {
	// Sources lists what plans can name: the slot's arguments in call order, the
	// stream and the group's scalars, then the resources.
	Sources   []Source   `json:"sources"`
	Resources []Resource `json:"resources"`
	// Plans are ordered from the most specialised to the least.
	Plans []Plan `json:"plans"`
}

// A SourceKind says what a source holds.
type SourceKind string

// The kinds of source.
const (
	TensorSource SourceKind = "tensor"
	ScalarSource SourceKind = "scalar"
	StreamSource SourceKind = "stream"
	GroupSource  SourceKind = "group"
)

// A Source is something that a plan can name, such as input.x or state.ticket.
type Source struct {
	Name string     `json:"name"`
	Kind SourceKind `json:"kind"`
	// Arg is the source's position among the slot's arguments, or -1.
	Arg int `json:"arg"`
	// AssumedAlign is the largest assumed_align with which the tensor is bound, or 0.
	AssumedAlign int `json:"assumed_align,omitempty"`

	scalar   scalarType
	field    string // capability field of a scalar
	writable bool
}

// An Arg is the live value of one source. A call is a []Arg indexed like
// [Artifact.Sources]. A group's rank and size are read from the Value of the
// sources group.rank and group.size; streams and groups need no value.
type Arg struct {
	// Address is that of a tensor's first element, the storage offset included.
	Address uint64
	// Shape and Stride have equal length. Strides and StorageOffset count elements.
	Shape, Stride []int64
	ElementSize   int64
	StorageOffset int64
	// Value is a scalar's value.
	Value Value
}

// A Plan is the sequence of exports that serves a call.
type Plan struct {
	Name string `json:"name"`
	// Steps are in step order, and so in the order of their roles.
	Steps []*Export `json:"steps"`

	specializes []specialization
}

// A Role says when an export runs.
type Role string

// The roles, in the order in which they follow one another in a plan.
const (
	Init    Role = "init"    // once per set of buffers
	Prepare Role = "prepare" // once per identity of the arguments that size prepared resources
	Reset   Role = "reset"   // on each call
	Run     Role = "run"     // on each call
	Destroy Role = "destroy" // on close
)

// An Export is one step of a plan: fills, then launches from one CUBIN.
type Export struct {
	Name    string `json:"name"`
	Factory string `json:"factory"`
	Role    Role   `json:"role"`
	Step    int    `json:"step"`
	// Uses lists the sources that the export names, in ascending order.
	Uses  []int  `json:"uses"`
	Fills []Fill `json:"fills,omitempty"`
	// Kernels are sorted by name, and match the CUBIN's kernels by position.
	Kernels []Kernel `json:"kernels"`
	// NeedsGroup reports a binding or parameter that is a group's native handle
	// or peer table. The stock validator has neither, and does not admit the plan.
	NeedsGroup bool `json:"needs_group,omitempty"`

	plan        string
	specializes []specialization
	sources     []Source
	bindings    []binding
	launches    []launch
	program     program
	at          *node
}

// A Fill sets every element of a tensor before an export's launches.
type Fill struct {
	Source int   `json:"source"`
	Value  Value `json:"value"`
}

// A Kernel is a logical kernel with the width of each parameter in bytes.
type Kernel struct {
	Name           string `json:"name"`
	ParameterSizes []int  `json:"parameter_sizes"`
}

var (
	errArgCount = errors.New("direct: a call needs one argument for each source")
	errNoPlan   = errors.New("direct: the call's scalars match the specialisation of no plan")
)

// Select returns the most specialised plan that matches the call.
func (a *Artifact) Select(args []Arg) (*Plan, error) {
	if len(args) != len(a.Sources) {
		return nil, errArgCount
	}
plans:
	for i := range a.Plans {
		for _, s := range a.Plans[i].specializes {
			if !s.value.equal(args[s.source].Value) {
				continue plans
			}
		}
		return &a.Plans[i], nil
	}
	return nil, errNoPlan
}
