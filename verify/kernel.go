package verify

import (
	"context"
	"fmt"

	"github.com/cacheon-go/cacheon/problem"
)

// A Kernel is an implementation of one slot that the judge can run: a Go
// function ([Func]), a row of a bundle in a Python worker, or a native kernel.
// It only carries out steps. It is never shown an expected value, and all that
// it returns is treated as untrusted.
type Kernel interface {
	// Start begins a session and returns without waiting for its processes, so
	// that inputs and references are computed while they start. It runs none of
	// the kernel's code. The session ends with ctx at the latest.
	Start(ctx context.Context, setup Setup) (Session, error)
}

// A Device is where a kernel runs. The zero value asks for CUDA if there is a
// GPU for each rank, and otherwise the CPU.
type Device string

// The devices.
const (
	CPU  Device = "cpu"
	CUDA Device = "cuda"
)

// A Setup says what a session must provide.
type Setup struct {
	Slot   string `json:"slot"`
	Device Device `json:"device,omitempty"`
	// Ranks is the number of copies of the kernel, at least 1.
	Ranks int `json:"ranks"`
	// Group joins the ranks, even a single one, in the process group that an
	// [ArgGroup] argument stands for.
	Group bool `json:"group,omitempty"`
	// Interpret names the GPU, such as "sm103", as which a CPU may run Triton kernels.
	Interpret string `json:"interpret,omitempty"`
}

// A Machine describes where a session's ranks run.
type Machine struct {
	Device Device `json:"device"`
	// Architecture is "sm90" and the like, and empty on the CPU.
	Architecture string `json:"architecture,omitempty"`
	// Interpreted, if set, is the architecture of the GPU that the CPU stands in for.
	// The bundle takes that GPU's paths, and its Triton kernels are interpreted.
	Interpreted string `json:"interpreted,omitempty"`
	// Name is the GPU's product name.
	Name string `json:"name,omitempty"`
	GPUs int    `json:"gpus,omitempty"`
	// Memory is the free device memory of one rank in bytes, or 0 if unknown.
	Memory int64 `json:"memory,omitempty"`
	// Backend names the group's transport, such as "gloo" or "nccl".
	Backend string `json:"backend,omitempty"`
	// Graphs reports that [OpCapture] and [OpReplay] work. They do not on the
	// CPU, or when ranks share a GPU over gloo.
	Graphs bool `json:"graphs,omitempty"`
	// Fences reports that a call honours [Step.Fence].
	Fences bool `json:"fences,omitempty"`
}

// A Session is a started kernel: its ranks, and the buffers that they share
// with the judge. One Do runs at a time; Machine, Alloc and Free may be called
// from other goroutines meanwhile.
type Session interface {
	// Machine waits only as long as it must to learn where the ranks run. An
	// error, such as a missing interpreter or GPU, is never the kernel's fault.
	Machine(ctx context.Context) (Machine, error)

	// Alloc makes a page-aligned host buffer that every rank can name, without
	// waiting for the ranks. Its contents are unspecified, and a name is never
	// used twice. On CUDA, a rank that names the buffer also has a device copy,
	// aligned to 256 bytes, whose address holds until Free.
	Alloc(name string, size int) ([]byte, error)

	// Free ends a buffer that no running request, prepared value or graph uses.
	Free(name string) error

	// Do sends steps[r] to rank r, all at once, and returns a reply for each
	// rank. A rank takes its steps in order and stops at its first fault. What
	// the kernel does wrong, hanging and dying included, is a [Fault]; an error
	// means that ctx ended or that the session itself failed.
	Do(ctx context.Context, steps [][]Step) ([]Reply, error)

	// Close stops the ranks and ends all buffers, which stay readable until
	// then, even after a fatal fault. It leaves no process or file behind.
	Close() error
}

// A Reply is one rank's answer to a list of steps.
type Reply struct {
	// Fault is nil if every step was done.
	Fault *Fault `json:"fault,omitempty"`
	// Times holds, for each [OpTime] step in order, its samples in nanoseconds.
	Times [][]float64 `json:"times,omitempty"`
	// Warnings go into the report, such as a part of the bundle left unexercised.
	Warnings problem.List `json:"warnings,omitempty"`
	// Ran is the bundle's code that these steps ran for the first time.
	Ran Coverage `json:"ran,omitzero"`
	// Stray is an interpreted kernel's first load or store outside its tensor. The
	// kernel went on, as it usually does on a GPU.
	Stray *Fault `json:"stray,omitempty"`
	// Tuned names the configurations with which autotuned kernels were interpreted.
	Tuned string `json:"tuned,omitempty"`
}

// Blame says whose fault a failure is.
type Blame string

// A candidate's fault is a FAIL; the infrastructure's is NO_DECISION.
const (
	BlameCandidate      Blame = "candidate"
	BlameInfrastructure Blame = "infrastructure"
)

// A FaultKind says how a step failed. It is also the problem's code in a report.
type FaultKind string

// The kinds of fault.
const (
	// FaultLoad: the kernel's module failed to import, or its image to load.
	FaultLoad FaultKind = "kernel_load_failed"
	// FaultMissing: the entry or prepare function is absent or not callable.
	FaultMissing FaultKind = "kernel_entry_missing"
	// FaultCompile: Triton, nvcc or NVRTC refused the kernel.
	FaultCompile FaultKind = "candidate_kernel_does_not_compile"
	// FaultRaised: the kernel raised, panicked or returned an error.
	FaultRaised FaultKind = "kernel_raised"
	// FaultRebound: the tensor [Fault.Arg] lost its storage, address, shape,
	// strides, dtype or device.
	FaultRebound FaultKind = "binding_changed"
	// FaultTimer: the kernel replaced a function with which it is timed.
	FaultTimer FaultKind = "bench_timer_replaced"
	// FaultDevice: the device reported an error, such as an illegal address.
	FaultDevice FaultKind = "device_fault"
	// FaultTimeout: the step outlasted [Step.Timeout].
	FaultTimeout FaultKind = "kernel_timeout"
	// FaultDied: the rank's process exited, was killed, or broke the protocol.
	FaultDied FaultKind = "kernel_died"
	// FaultMemory: the sandbox or the system killed the rank's process to free memory.
	FaultMemory FaultKind = "out_of_host_memory"
	// FaultAborted: the rank was stopped only because another rank failed.
	FaultAborted FaultKind = "rank_aborted"
	// FaultStrayLoad and FaultStrayStore: an interpreted kernel reached outside its tensor.
	FaultStrayLoad  FaultKind = "out_of_bounds_load"
	FaultStrayStore FaultKind = "out_of_bounds_store"
	// FaultUninterpreted: a Triton kernel needs what only a GPU can do.
	FaultUninterpreted FaultKind = "not_interpreted"
	// FaultUnavailable: a toolchain, library or device feature is missing.
	FaultUnavailable FaultKind = "environment_unavailable"
)

// A Fault is why a rank stopped. Its text may come from the kernel.
type Fault struct {
	// Step is the index of the step that failed.
	Step  int       `json:"step"`
	Kind  FaultKind `json:"kind"`
	Blame Blame     `json:"blame"`
	// Message reads like "ValueError: bad shape" or "exited with status 3".
	Message string `json:"message"`
	// Arg names the argument of a [FaultRebound].
	Arg string `json:"arg,omitempty"`
	// Trace holds the frames that lie in the bundle, outermost first.
	Trace []Frame `json:"trace,omitempty"`
	// Uses names the facilities, such as "triton", that the failing call was using.
	// A Python session tries them with code of ours before it sets Blame.
	Uses []string `json:"uses,omitempty"`
	// Output is the end of what the rank printed.
	Output string `json:"output,omitempty"`
	// Fix says what to do next, if the session knows.
	Fix string `json:"fix,omitempty"`
	// Fatal means that the session takes no further request.
	Fatal bool `json:"fatal,omitempty"`
}

// Error returns the kind and the message.
func (f *Fault) Error() string { return fmt.Sprintf("%s: %s", f.Kind, f.Message) }

// A Frame is one line of a traceback.
type Frame struct {
	// Path is slash-separated and relative to the bundle.
	Path     string `json:"path"`
	Line     int    `json:"line"`
	Function string `json:"function,omitempty"`
	Text     string `json:"text,omitempty"`
}
