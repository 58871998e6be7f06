package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify/compare"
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
	// phase is where a failure is recorded, and stage how its message starts.
	phase *Phase
	stage string
	// unlisted marks steps of a [Harness], which have no name to run again by.
	unlisted bool
}

// try runs a trial and fills in its result. An error means that the run cannot go on.
func (j *judge) try(ctx context.Context, t *trial, bd *binding) error {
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
			if err := a.call(ctx, c.renew(&c.fresh[i], memory.Litter), Step{Op: OpCall}); err != nil {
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

// call stages what has changed (with nil, all but the weights), takes the step
// for each call, and checks the outcome.
func (a *attempt) call(ctx context.Context, changed [][]*placed, step Step) error {
	if err := a.issue(ctx, changed, step); err != nil {
		return err
	}
	if step.Op == OpReplay {
		a.result.Replays++
	}
	return a.grade()
}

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
	if f == nil || err != nil {
		return err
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
	// The validator holds a case that it could not observe, whoever is to blame.
	if f.Kind == FaultTimeout || f.Kind == FaultDied || f.op == OpReplay {
		*a.phase = PhaseInfrastructureFailed
	}
	return errStop
}

// inspect checks that inputs are unchanged and guards intact.
func (a *attempt) inspect(tensors func(c *boundCall, rank int) []*placed) error {
	for _, c := range a.calls {
		for rank := range c.ranks {
			for _, p := range tensors(c, rank) {
				if p.input != nil {
					if miss := p.mutation(rank); miss != nil {
						a.failCall(c, rank, true, problem.Errorf("input_mutated", "input '%s' was mutated: %v", p.name, miss).
							WithFix("Inputs are read-only. Keep scratch values in a tensor of your own."))
						return errStop
					}
				}
				if a.opts.Parity {
					continue
				}
				if err := p.Check(); err != nil {
					a.failCall(c, rank, false, problem.Errorf("out_of_bounds_store", "'%s': the kernel %v", p.name, err).
						WithFix("Mask every store, above all in the last tile of a row and of the grid."))
					if a.trial.kind == KindProbe {
						return errStop
					}
				}
			}
		}
	}
	return nil
}

// grade compares every output of every rank.
func (a *attempt) grade() error {
	var stop error
	for _, c := range a.calls {
		for rank := range c.ranks {
			for i, got := range c.ranks[rank].outputs {
				want, probe := c.want[i], a.trial.kind == KindProbe
				if !probe || want.Bound == nil {
					r := a.comparator.Compare(got.Tensor, want.Value)
					if !a.record(&a.result.Comparison, r, got.name) {
						if stop == nil {
							a.failCall(c, rank, true, wrongOutput("output_wrong", got.name, r))
						}
						stop = errStop
						continue
					}
				}
				if want.Bound != nil && !a.opts.Parity {
					if r := CompareBound(got.Tensor, want.Value, want.Bound); !a.record(&a.result.Bound, r, got.name) {
						code := "output_imprecise"
						if probe && !a.comparator.Compare(got.Tensor, want.Value).Pass {
							code = "output_wrong"
						}
						a.failCall(c, rank, false, wrongOutput(code, got.name, r))
						if probe {
							return errStop
						}
					}
				}
			}
		}
	}
	return stop
}

func (a *attempt) record(into **compare.Result, r compare.Result, output string) bool {
	if r.Miss != nil {
		r.Miss.Tensor = output
	}
	if *into == nil {
		*into = &r
	} else {
		merge(*into, r)
	}
	return r.Pass
}

// merge leaves in r the first failure, the worse score and the larger errors of the two.
func merge(r *compare.Result, next compare.Result) {
	score := min(r.Score, next.Score)
	if r.Metric == "allowance" {
		score = max(r.Score, next.Score)
	}
	maxAbs, maxRel := max(r.MaxAbs, next.MaxAbs), max(r.MaxRel, next.MaxRel)
	if r.Pass && !next.Pass {
		*r = next
	}
	r.Score, r.MaxAbs, r.MaxRel = score, maxAbs, maxRel
}

func wrongOutput(code, output string, r compare.Result) problem.Problem {
	var parts []string
	if r.Miss != nil {
		parts = append(parts, r.Miss.String())
	} else {
		r.Detail = output + ": " + r.Detail
	}
	if r.Detail != "" {
		parts = append(parts, r.Detail)
	}
	p := problem.Errorf(code, "%s", strings.Join(parts, "; "))
	if r.Miss != nil && r.Miss.Unwritten {
		p.Fix = "Write every element of '" + output + "' in place, without reading it first. The entry's return value is ignored."
	}
	return p
}

// failCall records a finding about one rank's side of one call.
func (a *attempt) failCall(c *boundCall, rank int, parity bool, p problem.Problem) {
	if a.result.Problems.Has(p.Code) {
		return
	}
	where := ""
	if len(c.ranks) > 1 {
		where = fmt.Sprintf("rank %d: ", rank)
	}
	if a.result.Sequence != "" {
		where += fmt.Sprintf("shape %v: ", c.Shape)
	}
	p.Message = where + a.stage + p.Message
	a.save(c)
	a.fail(p, parity)
}

// fail records the candidate's failure. parity says whether the validator would see it too.
func (a *attempt) fail(p problem.Problem, parity bool) {
	r := a.result
	if parity || a.trial.kind == KindProbe {
		*a.phase = PhaseCandidateFailed
	}
	if parity && a.trial.kind != KindProbe {
		r.ParityOutcome, r.Detail = Fail, ""
	}
	if r.Open {
		p.Severity = problem.Warning
	}
	r.Outcome = Fail
	a.note(p)
}

func (a *attempt) undecided(p problem.Problem) {
	r := a.result
	if r.Open && r.Outcome != Fail {
		*a.phase, r.Outcome, r.Detail = PhaseInfrastructureFailed, NotRun, p.Message
		return
	}
	*a.phase, r.Outcome, r.Detail = PhaseInfrastructureFailed, worse(r.Outcome, NoDecision), ""
	if a.trial.kind != KindProbe {
		r.ParityOutcome = NoDecision
	}
	a.note(p)
}

// note adds a problem that names its case and says how to run it again.
func (a *attempt) note(p problem.Problem) {
	r := a.result
	if r.Detail == "" {
		r.Detail = p.Message
	}
	if p.Path == "" {
		p.Path = a.source
	}
	if a.unlisted {
		r.Problems = append(r.Problems, p)
		return
	}
	subject := "case " + r.Name
	if r.Kind == KindProbe {
		subject = fmt.Sprintf("probe %s (%s)", r.Name, r.Why)
	}
	p.Message = fmt.Sprintf("%s [%s, %s]", p.Message, a.label(), subject)
	again := fmt.Sprintf("Run this case alone with --case %s --seed %d; --save DIR keeps its tensors.", r.Name, a.opts.Seed)
	if r.Saved != "" {
		again = "The call's tensors are in " + r.Saved + "."
	}
	p.Fix = strings.TrimLeft(p.Fix+"\n"+again, "\n")
	r.Problems = append(r.Problems, p)
}
