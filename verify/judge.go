package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
)

// A judge takes one kernel through one subject's trials.
type judge struct {
	*subject
	comparator Comparator
	timeout    time.Duration
	row        *Row

	// bundle is the kernel's, if it reports what ran of it.
	bundle *manifest.Bundle
	ran    Coverage

	session Session
	binder  binder
	// replies are those to the last request.
	replies []Reply
	// ended means that the session takes no more requests.
	loaded, ended, saved bool
}

func newJudge(slot catalog.Slot, opts Options) (*judge, error) {
	s, err := newSubject(slot, opts)
	if err != nil {
		return nil, err
	}
	tolerance, ok := s.def.Slot.Contract.Tolerance(opts.DType)
	rule := s.def.Slot.Correctness
	if rule.Mode == "" {
		rule = s.def.Slot.Contract.Correctness
	}
	if !ok && (rule.Mode == catalog.AllClose || rule.Mode == catalog.MatchedRatio) {
		return nil, fmt.Errorf("the contract of %s has no tolerance for %s", slot.ID, opts.DType)
	}
	j := &judge{subject: s, comparator: newComparator(rule, tolerance), timeout: cmp.Or(opts.Timeout, 2*time.Minute)}
	if s.def.Profile != "" {
		j.timeout = cmp.Or(opts.Timeout, 10*time.Minute)
	}
	j.resetRow()
	return j, nil
}

func (j *judge) resetRow() {
	j.row = &Row{
		Slot: j.def.Slot.ID, Variant: j.variant, DType: j.opts.DType, Profile: j.def.Profile, Ranks: j.config.Ranks,
		Outcome: NotRun, ParityOutcome: NotRun, Graph: GraphsNotRequired,
		Cases: []Case{}, Probes: []Case{}, Problems: slices.Clone(j.problems),
	}
	if j.needsGraphs {
		j.row.Graph = GraphsNotVerified
	}
}

func (j *judge) start(ctx context.Context, k Kernel) (err error) {
	slot := j.def.Slot
	j.session, err = k.Start(ctx, Setup{Slot: slot.ID, Device: j.opts.Device, Ranks: j.config.Ranks, Group: slot.Kind == catalog.Collective})
	j.binder.shared.Shared, j.bundle = j.session, bundleOf(k)
	return err
}

// verifyNew verifies the kernel that open gives, in a session of its own. It
// does not ask for a kernel that it knows not to apply.
func (j *judge) verifyNew(ctx context.Context, open func() (Kernel, error)) (err error) {
	if j.opts.Device == CPU {
		j.row.Machine.Device = CPU
		p, err := j.plan(j.row.Machine)
		if err != nil {
			return err
		}
		if p.outOfContext {
			j.conclude(p, nil)
			return nil
		}
	}
	k, err := open()
	if list, ok := errors.AsType[problem.List](err); ok {
		j.row.Outcome, j.row.ParityOutcome, j.row.Problems = Fail, Fail, append(j.row.Problems, list...)
		return nil
	}
	if err == nil {
		err = j.start(ctx, k)
	}
	if err != nil {
		return j.unavailable(ctx, err)
	}
	defer func() { err = cmp.Or(err, j.session.Close()) }()
	return j.verify(ctx)
}

// unavailable records that the environment prevents a verdict.
func (j *judge) unavailable(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	message, fix, _ := strings.Cut(err.Error(), "\n")
	j.row.Problems = append(j.row.Problems, problem.Errorf(string(FaultUnavailable), "%s", message).WithFix("%s", fix))
	j.row.Outcome, j.row.ParityOutcome = NoDecision, NoDecision
	return nil
}

func (j *judge) verify(ctx context.Context) error {
	var (
		f     *feed
		early []*trial
	)
	stop := func() {
		if f != nil {
			f.stop()
			f = nil
		}
	}
	defer stop()
	begin := func(m Machine, trials []*trial) {
		budget := aheadBytes
		if m.Device == CUDA {
			budget *= 8 // each case holds its replays too
		}
		f = startFeed(ctx, &j.binder, budget)
		f.batches <- trials
	}

	// A session that cannot answer at once is waking a GPU. Meanwhile, work on that assumption.
	guessed := make(chan struct{})
	guess := time.AfterFunc(20*time.Millisecond, func() {
		defer close(guessed)
		m := Machine{Device: cmp.Or(j.opts.Device, CUDA), Graphs: j.opts.Device != CPU}
		if names := j.domain.Set("architecture").Texts(); len(names) > 0 && m.Device == CUDA {
			m.Architecture = names[0]
		}
		if p, err := j.plan(m); err == nil {
			early = j.runnable(p.trials)
			begin(m, early)
		}
	})
	j.opts.Progress(j.label() + ": starting")
	m, err := j.session.Machine(ctx)
	if !guess.Stop() {
		<-guessed
	}
	if err != nil {
		return j.unavailable(ctx, err)
	}
	j.row.Machine = m

	p, err := j.plan(m)
	if err != nil {
		return err
	}
	trials := j.runnable(p.trials)
	if f == nil || !slices.EqualFunc(early, trials, (*trial).sameWork) {
		stop()
		begin(m, trials)
	}
	probes, err := j.probes(m, p)
	if err != nil {
		return err
	}
	f.batches <- j.runnable(probes)
	if err := j.tryAll(ctx, f, slices.Concat(trials, j.runnable(probes))); err != nil {
		return err
	}
	j.conclude(p, probes)
	return nil
}

func (j *judge) tryAll(ctx context.Context, f *feed, trials []*trial) error {
	if len(trials) == 0 {
		return nil
	}
	if err := j.load(ctx); err != nil {
		return err
	}
	for i, t := range trials {
		if j.ended {
			t.result.Detail = "an earlier failure ended the kernel's process"
			if !j.loaded {
				t.result.Detail = "the kernel did not load"
			}
			continue
		}
		j.opts.Progress(fmt.Sprintf("%s: %d of %d, %s", j.label(), i+1, len(trials), t.result.Name))
		if err := f.next(ctx, func(bd *binding) error { return j.try(ctx, t, bd) }); err != nil {
			return err
		}
	}
	return nil
}

// load runs the kernel's first code, once. A failure is the row's.
func (j *judge) load(ctx context.Context) error {
	if j.loaded || j.ended {
		return nil
	}
	j.opts.Progress(j.label() + ": loading")
	f, err := j.request(ctx, func(int) []Step { return []Step{{Op: OpLoad}} })
	if j.loaded = f == nil && err == nil; f == nil {
		return err
	}
	j.ended = true
	p := j.describe(f, "")
	if j.row.Outcome = NoDecision; f.Blame != BlameInfrastructure {
		j.row.Outcome, p.Path = Fail, cmp.Or(p.Path, j.source)
	}
	j.row.ParityOutcome, j.row.Problems = j.row.Outcome, append(j.row.Problems, p)
	return nil
}

// conclude gathers the trials' results and decides the row.
func (j *judge) conclude(p *plan, probes []*trial) {
	row := j.row
	chosen := func(t *trial) bool { return j.opts.Case == "" || j.opts.Case == t.result.Name }
	ours, theirs := row.Outcome, row.ParityOutcome
	for _, t := range slices.Concat(p.trials, probes) {
		switch c := *t.result; {
		case !chosen(t):
		case t.kind != KindProbe:
			row.Cases = append(row.Cases, c)
			ours, theirs = worse(ours, c.Outcome), worse(theirs, c.ParityOutcome)
		case c.Open && c.Outcome == Fail && j.opts.Case == "":
			row.Probes = append(row.Probes, c)
		default:
			row.Probes = append(row.Probes, c)
			ours = worse(ours, c.Outcome)
		}
	}
	if p.outOfContext || j.opts.Case != "" && len(row.Cases)+len(row.Probes) == 0 {
		row.Outcome, row.ParityOutcome = NotApplicable, NotApplicable
		return
	}

	// With none of the validator's shapes to go by, the probes are the proof.
	proof := p.trials
	if len(p.singles) == 0 || len(row.Cases) == 0 {
		proof = probes
	}
	if j.needsGraphs && row.Machine.Graphs && ours != NotRun && !slices.ContainsFunc(j.runnable(proof), func(t *trial) bool {
		return t.replays > 0 && t.result.Replay != PhasePassed && !t.result.Open
	}) {
		row.Graph = GraphsVerified
	}
	if row.Graph == GraphsNotVerified {
		if ours == Pass {
			ours = NumericalPass
		}
		if theirs == Pass {
			theirs = NumericalPass
		}
	}
	if j.opts.Case == "" {
		if refusal, refused := j.coverage(p, ours); refused {
			row.Uncovered, row.Problems, theirs = p.uncovered, append(row.Problems, refusal), Fail
			if refusal.Severity == problem.Error {
				ours = Fail
			}
		}
	}
	if len(j.problems) > 0 {
		ours = Fail
	}
	if m := row.Machine; m.Device == CUDA && j.needsGraphs && !m.Graphs {
		row.Problems = append(row.Problems, problem.Warnf("graphs_not_verified", "%d ranks share %d GPU(s) over %s, so graphs were not verified", row.Ranks, m.GPUs, m.Backend).
			WithFix("Verify with a GPU for each rank."))
	}
	undecided := func(o Outcome) Outcome {
		if o == NotRun {
			return NoDecision
		}
		return o
	}
	row.Outcome, row.ParityOutcome = undecided(ours), undecided(theirs)
}

// coverage returns the problem of a domain that the validator's shapes cannot
// cover. It is only a warning if probes have tested the kernel instead.
func (j *judge) coverage(p *plan, ours Outcome) (problem.Problem, bool) {
	var refusal problem.Problem
	switch {
	case p.uncovered != "":
		refusal = problem.Errorf("domain_uncovered", "the validator fails %s: %s", j.label(), p.uncovered).
			WithFix("Give each range a maximum, and declare fewer or smaller sizes.")
	case len(p.singles) == 0:
		_, reason, _ := strings.Cut(p.trials[0].result.Detail, "): ")
		refusal = problem.Errorf("no_applicable_shape", "the validator fails %s, since none of its shapes lies in the declared domain (%s)", j.label(), reason).
			WithFix("Widen the domain until one of the slot's shapes fits. A field that the slot's calls lack can never match.")
	default:
		return refusal, false
	}
	if !j.opts.Parity && ours != NotRun && ours != NotApplicable {
		refusal.Severity, refusal.ValidatorRefuses = problem.Warning, true
	}
	return refusal.At(j.metadata, 0), true
}
