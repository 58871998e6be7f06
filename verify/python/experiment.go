package python

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cacheon-go/cacheon/verify"
)

// Steps that only Python workers take. None runs a bundle's code.
const (
	// opTry uses the facility in Name with code of ours; see facility.py.
	opTry verify.Op = "attempt"
	// opBuild builds the CUDA sources, which OpLoad then imports.
	opBuild verify.Op = "build"
)

const (
	// basics is the facility that any call may need: the device, the disk and the group.
	basics = "basics"
	// tryLimit allows for a first compilation on a busy machine.
	tryLimit = 5 * time.Minute
	// maxUses bounds the experiments that one fault can ask for.
	maxUses = 8
)

// preflight takes the steps that come before any of the bundle's code, so a worker
// is still believed about whose fault their failure is. It returns nil if all went well.
func (s *session) preflight(ctx context.Context, load verify.Step) ([]verify.Reply, error) {
	var steps []verify.Step
	if s.setup.Group {
		steps = append(steps, verify.Step{Op: opTry, Name: basics, Timeout: tryLimit})
	}
	if len(s.kernel.cudaSources("")) > 0 && !s.kernel.unbuilt {
		build := verify.Step{Op: opBuild}
		if load.Timeout > 0 {
			build.Timeout = load.Timeout + buildLimit
		}
		steps = append(steps, build)
	}
	if steps == nil {
		return nil, nil
	}
	replies, err := s.Session.Do(ctx, slices.Repeat([][]verify.Step{steps}, s.setup.Ranks))
	if firstFault(replies) == nil {
		return nil, err
	}
	for _, reply := range replies {
		if f := reply.Fault; f != nil {
			if steps[f.Step].Op == opTry {
				f.Kind, f.Blame, f.Message = verify.FaultUnavailable, verify.BlameInfrastructure, "the group failed a trial before the bundle was loaded: "+f.Message
			}
			f.Step = 0
		}
	}
	return replies, err
}

// firstFault returns a fault that is not merely the effect of another rank's, if there is one.
func firstFault(replies []verify.Reply) (first *verify.Fault) {
	for _, reply := range replies {
		if f := reply.Fault; f != nil && (first == nil || first.Kind == verify.FaultAborted) {
			first = f
		}
	}
	return first
}

// blame decides by experiment whose fault each failure is. A worker that has run
// a bundle's code says only which facilities were in use.
func (s *session) blame(ctx context.Context, steps [][]verify.Step, replies []verify.Reply) {
	for rank, reply := range replies {
		f := reply.Fault
		if f == nil {
			continue
		}
		if f.Blame = verify.BlameCandidate; f.Kind == verify.FaultUnavailable {
			f.Kind = verify.FaultRaised
		}
		switch f.Kind {
		case verify.FaultMissing, verify.FaultRebound, verify.FaultTimeout, verify.FaultAborted:
			continue
		}
		names := slices.Concat(f.Uses[:min(len(f.Uses), maxUses)], []string{basics})
		// The host knows the memory that a step needs, and that a pretended GPU is none.
		names = slices.DeleteFunc(names, func(name string) bool {
			return strings.HasPrefix(name, "memory:") || name == "gpu" && s.kernel.offline != ""
		})
		if f.Step < len(steps[rank]) && steps[rank][f.Step].Op == verify.OpStage {
			size := 0
			for _, region := range steps[rank][f.Step].Regions {
				size += region.Size
			}
			names = append(names, fmt.Sprint("memory:", size))
		}
		for _, name := range names {
			if failure := s.try(ctx, name); failure != "" {
				what, fix := describeFacility(name)
				f.Kind, f.Blame, f.Fix = verify.FaultUnavailable, verify.BlameInfrastructure, fix
				f.Message = fmt.Sprintf("the kernel needs %s, which fails here with code of ours too (%s)", what, failure)
				break
			}
		}
	}
}

// try returns how a facility fails in a fresh worker that loads no bundle, or "" if it works.
func (s *session) try(ctx context.Context, name string) (failure string) {
	if failure, ok := s.tried[name]; ok {
		return failure
	}
	defer func() { s.tried[name] = failure }()
	control := *s.kernel
	control.cache = "experiments" // the bundle may have spoilt its own
	fresh, err := control.Start(ctx, s.setup)
	if err != nil {
		return err.Error()
	}
	defer fresh.Close()
	steps := slices.Repeat([][]verify.Step{{{Op: opTry, Name: name, Timeout: tryLimit}}}, s.setup.Ranks)
	replies, err := fresh.(*session).Session.Do(ctx, steps)
	if err != nil {
		return err.Error()
	}
	if f := firstFault(replies); f != nil {
		return f.Message
	}
	return ""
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
	case "import":
		if detail == "triton" {
			return "the module triton", "Run `cacheon setup --triton`."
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
