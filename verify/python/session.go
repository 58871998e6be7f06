package python

import (
	"context"
	"slices"

	"github.com/cacheon-go/cacheon/internal/forkserver"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/internal/remote"
)

// A session adds what the host knows of the bundle to the steps and their replies.
type session struct {
	verify.Session
	kernel *kernel
	server *forkserver.Server
	setup  verify.Setup
	// exposed means that the workers may have run the bundle's code.
	exposed bool
	// tried holds how each facility failed in an experiment, or "" if it worked.
	tried map[string]string
}

func (s *session) Do(ctx context.Context, steps [][]verify.Step) (replies []verify.Reply, err error) {
	all := slices.Concat(steps...)
	load := slices.IndexFunc(all, func(step verify.Step) bool { return step.Op == verify.OpLoad })
	if load >= 0 && !s.exposed {
		replies, err = s.preflight(ctx, all[load])
		s.exposed = replies == nil
	}
	if replies == nil && err == nil {
		replies, err = s.Session.Do(ctx, steps)
	}
	for _, reply := range replies {
		reply.Ran.Limit(s.kernel.bundle.Tree)
	}
	if err == nil && firstFault(replies) == nil {
		if load >= 0 {
			replies[0].Warnings = append(replies[0].Warnings, s.kernel.unexercised()...)
		}
		return replies, nil
	}
	if s.exposed {
		s.blame(ctx, steps, replies)
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	// Workers die with their pool, through no fault of their own.
	if failure := s.server.Err(); failure != nil {
		return nil, failure
	}
	return replies, err
}

// preflight tries the group and builds the CUDA sources. No code of the bundle has run
// yet, so the worker's own account of a failure can be trusted. It returns nil if all went well.
func (s *session) preflight(ctx context.Context, load verify.Step) ([]verify.Reply, error) {
	var steps []verify.Step
	if s.setup.Group {
		steps = append(steps, verify.Step{Op: opTry, Name: remote.Basics, Timeout: tryLimit})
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
