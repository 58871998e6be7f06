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

	// bundle is set if the kernel runs a bundle's Python, and ran is the code of it that has run.
	bundle *manifest.Bundle
	ran    Coverage
	// interpretable means that a CPU may stand in for the arena's GPU, which only a session can say.
	interpretable bool

	kernel  Kernel
	session Session
	binder  binder
	// replies are those to the last request.
	replies []Reply
	// loaded means that the kernel's first code has run, ended that the session
	// takes no more requests, and saved that a failing call has been written.
	loaded, ended, saved bool
	// failed means that a trial has failed the row.
	failed bool
	// readWhole names the inputs of which the kernel has read most, though it needed little.
	readWhole []string
	// firstRank is where the session's group lies in the world: see [Step.FirstRank].
	firstRank int
	// firstMisfit is why the first of the validator's shapes does not apply, if it does not.
	firstMisfit misfit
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

// resetRow starts a row in which nothing has run.
func (j *judge) resetRow() {
	j.failed = false
	j.row = &Row{
		Slot: j.def.Slot.ID, Variant: j.variant, DType: j.opts.DType, Profile: j.def.Profile, Ranks: j.config.Ranks,
		Outcome: NotRun, ParityOutcome: NotRun, Graph: GraphsNotRequired,
		Cases: []Case{}, Probes: []Case{}, Problems: slices.Clone(j.problems),
	}
	if j.needsGraphs {
		j.row.Graph = GraphsNotVerified
	}
}

// start opens a session. A harness, which may time the kernel, names no architecture to interpret it as.
func (j *judge) start(ctx context.Context, k Kernel, interpret string) (err error) {
	slot := j.def.Slot
	j.session, err = k.Start(ctx, Setup{Slot: slot.ID, Device: j.opts.Device, Ranks: j.config.Ranks, Group: slot.Kind == catalog.Collective, Interpret: interpret})
	j.kernel, j.binder.shared.Shared, j.bundle = k, j.session, bundleOf(k)
	return err
}

// verifyNew verifies the kernel that open gives, in a session of its own. It
// does not ask for a kernel that it knows not to apply.
func (j *judge) verifyNew(ctx context.Context, open func() (Kernel, error)) (err error) {
	if j.opts.Device == CPU && !j.interpretable {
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
		err = j.start(ctx, k, j.opts.Arena.Architecture)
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

// verify plans the trials for the machine that the session reports, runs them
// and decides the row.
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
			budget *= 8 // Each case also holds the values of its replays.
		}
		f = startFeed(ctx, &j.binder, budget)
		f.batches <- trials
	}

	// A session that cannot name its machine at once is usually waking a GPU. To use
	// that time, start binding the trials of a GPU, and keep them if the guess was right.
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
	here := slices.DeleteFunc(j.runnable(probes), (*trial).inWiderWorld)
	f.batches <- here
	searching := j.thorough && !p.outOfContext
	var drawn []*trial
	if searching {
		drawn = j.searchRound(m, 0) // The worker is still starting, so this costs no time.
	}
	if err := j.tryAll(ctx, f, slices.Concat(trials, here)); err != nil {
		return err
	}
	stop()
	if err := j.tryInWiderWorld(ctx, probes); err != nil {
		return err
	}
	if searching {
		if drawn, err = j.search(ctx, m, drawn, slices.Concat(p.trials, probes)); err != nil {
			return err
		}
	}
	j.conclude(p, append(probes, drawn...))
	return nil
}

// tryAll loads the kernel and runs the trials in order, until the session ends.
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

// load imports or builds the kernel, once. A failure decides the whole row.
func (j *judge) load(ctx context.Context) error {
	if j.loaded || j.ended {
		return nil
	}
	j.opts.Progress(j.label() + ": loading")
	f, err := j.request(ctx, func(int) []Step { return []Step{{Op: OpLoad, FirstRank: j.firstRank}} })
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
