package remote

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/verify"
)

// Basics is the facility that any call may need: the device, the disk and the group.
const Basics = "basics"

// maxUses bounds the experiments that one fault can ask for.
const maxUses = 8

// Blame decides by experiment who caused a fault in a worker that has run a bundle's code.
// It calls try for each facility that the fault names, for [Basics] and for those in more.
// Try must use the facility in a fresh worker that loads no bundle, and return how
// that fails, or "". The bundle is to blame only if they all work.
func Blame(f *verify.Fault, try func(facility string) string, more ...string) {
	if f.Blame = verify.BlameCandidate; f.Kind == verify.FaultUnavailable {
		f.Kind = verify.FaultRaised
	}
	switch f.Kind {
	case verify.FaultMissing, verify.FaultRebound, verify.FaultTimer, verify.FaultTimeout, verify.FaultAborted:
		return
	}
	if f.Kind == verify.FaultUninterpreted {
		if f.Blame = verify.BlameInfrastructure; try("gpu") != "" {
			return
		}
		f.Kind, f.Blame = verify.FaultRaised, verify.BlameCandidate // nothing is interpreted on a GPU
	}
	// A worker's claim to have needed memory is ignored: a bundle could escape blame by naming more than any machine has.
	uses := slices.DeleteFunc(slices.Clone(f.Uses[:min(len(f.Uses), maxUses)]), func(name string) bool { return strings.HasPrefix(name, "memory:") })
	for _, name := range slices.Concat(uses, []string{Basics}, more) {
		if failure := try(name); failure != "" {
			what, fix := describeFacility(name)
			f.Kind, f.Blame, f.Fix = verify.FaultUnavailable, verify.BlameInfrastructure, fix
			f.Message = fmt.Sprintf("the kernel needs %s, which fails here with code of ours too (%s)", what, failure)
			return
		}
	}
}

func describeFacility(name string) (what, fix string) {
	const onGPU = "Verify it on a GPU. Without one, `cacheon compile` checks that its Triton kernels compile."
	kind, rest, _ := strings.Cut(name, ":")
	detail, _, _ := strings.Cut(rest, ":")
	switch kind {
	case "gpu":
		return "a GPU", onGPU
	case "triton":
		return "a Triton launch", onGPU + " Triton needs a C compiler, Python's headers and a ptxas that knows the GPU."
	case "cute":
		return "CuTe DSL", "Run `cacheon setup`, or name a Python whose nvidia-cutlass-dsl knows this GPU."
	case "import":
		if detail == "triton" {
			return "the module triton", "Run `cacheon setup --triton`."
		} else if detail == "cutlass" {
			return "CuTe DSL", "Run `cacheon setup`."
		}
		return "the module " + detail, "Install it beside Torch, or name another Python."
	case "library":
		return "the kernels of " + detail, "Verify it on a GPU that this build of the library supports."
	case "collective":
		return "this form of " + detail, "Verify it with a GPU for each rank, so that the group uses NCCL."
	case "symmetric_memory":
		return "symmetric memory", "Verify it with a GPU for each rank, joined by NVLink."
	case "inductor":
		return "torch.compile", "Install a C++ compiler."
	case "memory":
		return detail + " bytes of device memory", "Stop the other programs that use the GPU."
	}
	return "a working device, temporary folder and group", ""
}
