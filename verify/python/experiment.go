package python

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/internal/remote"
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
		remote.Blame(f, func(name string) string { return s.try(ctx, name) }, more...)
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
