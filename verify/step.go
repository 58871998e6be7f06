package verify

import (
	"time"

	"github.com/cacheon-go/cacheon/catalog"
)

// An Op is what a [Step] does. On CUDA all work goes to one stream, in order.
type Op string

// The operations.
const (
	// OpLoad builds and imports the kernel. It comes once, before any other
	// step that runs the kernel's code. For an override point it also supplies
	// the base kernel's prepare and entry.
	OpLoad Op = "load"
	// OpStage copies Regions from the host to the device, and waits. On the CPU
	// the kernel works on the host buffers, so it does nothing.
	OpStage Op = "stage"
	// OpPrepare calls prepare(Args...), checks bindings, and keeps the result
	// under Name, in place of any value of that name.
	OpPrepare Op = "prepare"
	// OpCall calls entry(Args...) and checks bindings. It does not wait for the
	// device or for other ranks, so consecutive calls form a burst.
	OpCall Op = "call"
	// OpWarm is OpCall on a side stream, followed by a wait for the device: the
	// call that precedes a capture.
	OpWarm Op = "warm"
	// OpCapture records Count calls (at least one) of entry(Args...) as the
	// graph Name, checks bindings, and waits for the device. A capture that the
	// kernel invalidated is the candidate's fault.
	OpCapture Op = "capture"
	// OpReplay launches the graph Name and waits for the device.
	OpReplay Op = "replay"
	// OpTime takes Count samples, each the time between two events around one
	// launch of the graph Name or, with no Name, one call of entry(Args...).
	// It covers the work of every stream. On the CPU a sample is a call's wall time.
	OpTime Op = "time"
	// OpFetch waits for the whole device, then copies Regions to the host.
	OpFetch Op = "fetch"
	// OpRelease drops the prepared value or graph Name, if there is one.
	OpRelease Op = "release"
)

// A Step is one instruction to a rank. In JSON a zero field is left out.
type Step struct {
	Op      Op       `json:"op"`
	Name    string   `json:"name,omitempty"`
	Args    []Arg    `json:"args,omitempty"`
	Regions []Region `json:"regions,omitempty"`
	Count   int      `json:"count,omitempty"`
	// FlushL2 evicts the L2 cache before each sample of an OpTime, untimed.
	FlushL2 bool `json:"flush_l2,omitempty"`
	// Copies are made between the samples of an OpTime, untimed and in order.
	Copies []Copy `json:"copies,omitempty"`
	// Fence makes an OpCall run on copies of its tensors, each ending against
	// unmapped device memory; the copies are then written back to the device
	// buffers. It is sent only if [Machine.Fences] is set.
	Fence bool `json:"fence,omitempty"`
	// Again marks an OpCall that repeats the last one, with new values. The kernel gets
	// the same tensor objects and, on the CPU, NaN in the memory that it allocates.
	Again bool `json:"again,omitempty"`
	// FirstRank makes an OpLoad place the session's group in a wider world, at this
	// rank. The other ranks of that world take no part.
	FirstRank int `json:"first_rank,omitempty"`
	// Timeout limits the step, in nanoseconds in JSON. Zero means no limit.
	Timeout time.Duration `json:"timeout,omitempty"`
}

// A Region is the first Size bytes of a buffer: a tensor and its guard bytes.
type Region struct {
	Buffer string `json:"buffer"`
	Size   int    `json:"size"`
	// Skip is a number of bytes at the start that need not be copied.
	Skip int `json:"skip,omitempty"`
}

// A Copy moves Size bytes from one buffer to another: on CUDA, between their device copies.
type Copy struct {
	// Before is the number of the sample that follows, or [Step.Count] after the last.
	Before     int    `json:"before"`
	From       string `json:"from"`
	FromOffset int    `json:"from_offset"`
	To         string `json:"to"`
	ToOffset   int    `json:"to_offset"`
	Size       int    `json:"size"`
}

// An ArgKind says which field of an [Arg] holds its value.
type ArgKind string

// The kinds of argument.
const (
	ArgTensor   ArgKind = "tensor"   // View
	ArgFloat    ArgKind = "float"    // Float, which is finite
	ArgInt      ArgKind = "int"      // Int
	ArgBool     ArgKind = "bool"     // Bool
	ArgString   ArgKind = "string"   // Text
	ArgObject   ArgKind = "object"   // Fields, as the attributes of a plain object
	ArgPrepared ArgKind = "prepared" // the result of the OpPrepare named by Text
	ArgGroup    ArgKind = "group"    // the session's process group
)

// An Arg is a positional argument of the kernel, or an attribute of an object.
type Arg struct {
	// Name is the name in the slot's signature, or the attribute's.
	Name string  `json:"name"`
	Kind ArgKind `json:"kind"`
	// Output marks a tensor that the kernel must fill.
	Output bool    `json:"output,omitempty"`
	View   *View   `json:"view,omitempty"`
	Float  float64 `json:"float,omitempty"`
	Int    int64   `json:"int,omitempty"`
	Bool   bool    `json:"bool,omitempty"`
	Text   string  `json:"text,omitempty"`
	Fields []Arg   `json:"fields,omitempty"`
}

// A View is a strided tensor in a buffer, or in its device copy on CUDA.
//
// The kernel sees a storage that starts at Offset and runs to the end of the
// buffer, so a store past the last element lands in the guard bytes. Equal views
// within one step are the same tensor.
type View struct {
	Buffer string `json:"buffer"`
	// Offset is the first element's, in bytes: a multiple of 256.
	Offset int           `json:"offset"`
	DType  catalog.DType `json:"dtype"`
	Shape  []int         `json:"shape"`
	// Strides count elements, and are never negative.
	Strides []int `json:"strides"`
}
