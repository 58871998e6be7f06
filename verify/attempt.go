package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify/internal/memory"
)

// errStop ends a trial whose failure has been recorded.
var errStop = errors.New("the case has failed")

// An attempt is a trial in progress.
type attempt struct {
	*judge
	trial  *trial
	result *Case
	// calls are those being issued together.
	calls []*boundCall
	// phase is the field of the result that a failure sets, and stage is the text
	// that its message starts with.
	phase *Phase
	stage string
	// unlisted marks steps of a [Harness], which have no name to run again by.
	unlisted bool
}

// try runs a trial and fills in its result. An error means that the run cannot go on.
func (j *judge) try(ctx context.Context, t *trial, bd *binding) error {
	if why := j.spares(t); why != "" {
		t.result.Detail = why
		return nil
	}
	a := &attempt{judge: j, trial: t, result: t.result, phase: &t.result.Eager}
	a.result.Outcome = Pass
	if t.kind != KindProbe {
		a.result.ParityOutcome = Pass
	}
	if errors.Is(bd.err, errNoFreshInputs) {
		a.undecided(problem.Errorf("graph_inputs_unavailable", "%v", bd.err))
		return nil
	} else if bd.err != nil {
		return fmt.Errorf("case %s: %w", t.result.Name, bd.err)
	}

	err := a.run(ctx, bd.calls)
	if err != nil && err != errStop {
		return err
	}
	j.failed = j.failed || a.result.Outcome == Fail && !a.result.Open
	if j.row.Machine.Device == CPU {
		j.readWhole = append(j.readWhole, bd.leadsRead()...)
	}
	// The next trial may reuse the buffers that these values point into.
	var release []Step
	for i, c := range bd.calls {
		if t.replays > 0 {
			release = append(release, Step{Op: OpRelease, Name: graphName(i)})
		}
		if c.ranks[0].prepareArgs != nil {
			release = append(release, Step{Op: OpRelease, Name: c.prepared})
		}
	}
	if release == nil || j.ended {
		return nil
	}
	a.stage = "after the case: "
	if err := a.do(ctx, func(int) []Step { return release }); err != errStop {
		return err
	}
	return nil
}

func graphName(call int) string { return fmt.Sprintf("graph%d", call) }

func (a *attempt) run(ctx context.Context, calls []*boundCall) error {
	if a.trial.replays == 0 {
		return a.runEager(ctx, calls)
	}
	for i, c := range calls {
		a.result.Capture, a.result.Replay = PhaseNotRun, PhaseNotRun
		if err := a.runEager(ctx, calls[i:i+1]); err != nil {
			return err
		}
		if err := a.runGraph(ctx, c, graphName(i)); err != nil {
			return err
		}
	}
	return nil
}

// runEager issues the calls back to back, and only then looks at what they did.
func (a *attempt) runEager(ctx context.Context, calls []*boundCall) error {
	a.calls, a.phase, a.stage = calls, &a.result.Eager, ""
	if err := a.prepare(ctx); err != nil {
		return err
	}
	if err := a.call(ctx, nil, Step{Op: OpCall}); err != nil {
		return err
	}
	for _, c := range calls {
		for i := range a.trial.recalls {
			a.stage = "called again with new values at the same addresses: "
			if err := a.call(ctx, c.renew(&c.fresh[i], memory.Litter), Step{Op: OpCall, Again: true}); err != nil {
				return err
			}
		}
		if a.trial.fence {
			a.stage = "with unmapped memory beside each tensor: "
			if err := a.call(ctx, c.renew(nil, Poison), Step{Op: OpCall, Fence: true}); err != nil {
				return err
			}
		}
	}
	a.result.Eager = PhasePassed
	if a.trial.graphsMissing {
		a.result.Capture = PhaseInfrastructureFailed
	}
	return nil
}

// prepare stages the calls' weights, and runs and checks their prepare steps.
func (a *attempt) prepare(ctx context.Context) error {
	if !slices.ContainsFunc(a.calls, func(c *boundCall) bool { return c.ranks[0].prepareArgs != nil }) {
		return nil
	}
	weightsOf := func(c *boundCall, rank int) []*placed {
		if c.ranks[rank].prepareArgs == nil {
			return nil
		}
		return slices.DeleteFunc(slices.Clone(c.ranks[rank].inputs), func(p *placed) bool { return !p.input.Prepared })
	}
	a.stage = "prepare "
	err := a.do(ctx, func(rank int) (steps []Step) {
		for _, c := range a.calls {
			if args := c.ranks[rank].prepareArgs; args != nil {
				list := regions(weightsOf(c, rank))
				steps = append(steps, Step{Op: OpStage, Regions: list}, Step{Op: OpPrepare, Name: c.prepared, Args: args}, Step{Op: OpFetch, Regions: list})
			}
		}
		return steps
	})
	if err == nil {
		err = a.inspect(weightsOf)
	}
	a.stage = ""
	return err
}

// call issues a step for each call, and grades the outputs.
func (a *attempt) call(ctx context.Context, changed [][]*placed, step Step) error {
	if err := a.issue(ctx, changed, step); err != nil {
		return err
	}
	if step.Op == OpReplay {
		a.result.Replays++
	}
	return a.grade()
}

// issue stages each rank's changed tensors, takes the steps for each call, fetches
// every tensor and inspects it. If changed is nil, it stages all but the prepared weights.
func (a *attempt) issue(ctx context.Context, changed [][]*placed, steps ...Step) error {
	err := a.do(ctx, func(rank int) []Step {
		all := a.tensors(rank)
		staged := slices.DeleteFunc(slices.Clone(all), func(p *placed) bool { return p.input != nil && p.input.Prepared })
		if changed != nil {
			staged = changed[rank]
		}
		list := []Step{{Op: OpStage, Regions: regions(staged)}}
		for _, c := range a.calls {
			for _, step := range steps {
				if step.Op != OpReplay {
					step.Args = c.ranks[rank].args
				}
				list = append(list, step)
			}
		}
		return append(list, Step{Op: OpFetch, Regions: regions(all)})
	})
	if err != nil {
		return err
	}
	seen := map[*placed]bool{}
	return a.inspect(func(c *boundCall, rank int) []*placed {
		return slices.DeleteFunc(c.ranks[rank].tensors(), func(p *placed) bool {
			defer func() { seen[p] = true }()
			return seen[p]
		})
	})
}

// tensors lists a rank's tensors in the calls being issued, each once.
func (a *attempt) tensors(rank int) (all []*placed) {
	for _, c := range a.calls {
		for _, p := range c.ranks[rank].tensors() {
			if !slices.Contains(all, p) {
				all = append(all, p)
			}
		}
	}
	return all
}

// runGraph captures a call, and replays it on new values at the same addresses.
func (a *attempt) runGraph(ctx context.Context, c *boundCall, name string) error {
	a.phase, a.stage = &a.result.Capture, "cuda graph capture: "
	a.result.Replays = 0
	if err := a.issue(ctx, make([][]*placed, len(c.ranks)), Step{Op: OpWarm}, Step{Op: OpCapture, Name: name}); err != nil {
		return err
	}
	a.result.Capture, a.phase = PhasePassed, &a.result.Replay
	for r := range a.trial.replays {
		a.stage = fmt.Sprintf("cuda graph replay[%d]: ", r)
		if err := a.call(ctx, c.renew(&c.fresh[a.trial.recalls+r], Poison), Step{Op: OpReplay, Name: name}); err != nil {
			return err
		}
	}
	a.result.Replay = PhasePassed
	return nil
}

// do sends a request, and records a fault.
func (a *attempt) do(ctx context.Context, steps func(rank int) []Step) error {
	f, err := a.request(ctx, steps)
	if err != nil {
		return err
	}
	if f == nil {
		return a.checkBounds()
	}
	p := a.describe(f, a.stage)
	if f.Blame == BlameInfrastructure {
		a.undecided(p)
		return errStop
	}
	if len(a.calls) > 0 {
		a.save(a.calls[0])
	}
	a.fail(p, true)
	// After a hang, a death or a fault in a replay, the validator has no observation.
	// It then records the phase as its own failure, whoever is to blame.
	if f.Kind == FaultTimeout || f.Kind == FaultDied || f.Kind == FaultMemory || f.op == OpReplay {
		*a.phase = PhaseInfrastructureFailed
	}
	return errStop
}
