package python

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/cacheon-go/cacheon/internal/worker"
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
	// tryLimit allows for a first compilation on a busy machine.
	tryLimit = 5 * time.Minute
)

// preflight takes the steps that come before any of the bundle's code, so a worker
// is still believed about whose fault their failure is. It returns nil if all went well.
func (s *session) preflight(ctx context.Context, load verify.Step) ([]verify.Reply, error) {
	var steps []verify.Step
	if s.setup.Group {
		steps = append(steps, verify.Step{Op: opTry, Name: worker.Basics, Timeout: tryLimit})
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
		if s.kernel.offline != "" { // the GPU is only pretended
			f.Uses = slices.DeleteFunc(f.Uses, func(name string) bool { return name == "gpu" })
		}
		var more []string
		if f.Step < len(steps[rank]) && steps[rank][f.Step].Op == verify.OpStage {
			size := 0
			for _, region := range steps[rank][f.Step].Regions {
				size += region.Size
			}
			more = append(more, fmt.Sprint("memory:", size))
		}
		worker.Blame(f, func(name string) string { return s.try(ctx, name) }, more...)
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
