package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/closure"
	"github.com/cacheon-go/cacheon/internal/text/pyast"
	"github.com/cacheon-go/cacheon/internal/unrun"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/resolve"
	"github.com/cacheon-go/cacheon/verify"
	"golang.org/x/sync/errgroup"
)

// starvedFactor is how many times stock's longest wait a bundle's may be, before it is warned of.
const starvedFactor = 4

// A scheduling is the judgement of a bundle for the prefix cache or the scheduler.
type scheduling struct {
	*trial
	// bound holds the indices of the rows that the engine chooses.
	bound []int

	ran   unrun.Record
	calls []map[string]int // for each row, by function
	cases []verify.Case
	// views are some that queue_order was shown, and answers what it said to each.
	views   []view
	answers map[string][]int64
}

// A shift is the work of one engine, from its start to its end.
type shift struct {
	model   *model
	server  server
	scripts []script
	// computes makes the model run for the first script.
	computes bool
}

// schedules reports whether a bundle's rows are for the prefix cache or the scheduler. No target mixes those with nodes.
func schedules(b *manifest.Bundle) bool {
	return b.Rules().UsesAddresses() && slices.ContainsFunc(b.Rows(), func(row manifest.Row) bool { return b.Rules().KindOf(catalog.Address(row.Slot)) != catalog.Node })
}

func (s *scheduling) kind(row int) catalog.AddressKind {
	return s.bundle.Rules().KindOf(catalog.Address(s.rows[row].Slot))
}

func (s *scheduling) has(kind catalog.AddressKind) bool {
	return slices.ContainsFunc(s.bound, func(row int) bool { return s.kind(row) == kind })
}

// verifySchedule judges a bundle for the prefix cache or the scheduler. Those keep books on the
// host and need no graph, so they run on the CPU whatever the device.
func (e *Engine) verifySchedule(ctx context.Context, b *manifest.Bundle, opts verify.Options) ([]verify.Row, error) {
	switch {
	case opts.Case != "":
		return nil, errors.New("a scheduler's workloads build on one another, so no case runs alone")
	case ranksOf(opts) > 1:
		return nil, problem.List{problem.Errorf("environment_unavailable", "a cache or scheduler bundle is verified on one rank")}
	}
	m, err := e.findModel(ctx, cmp.Or(opts.Model, Dense), nil, opts)
	if err != nil {
		return nil, err
	}
	t, err := e.newTrial(ctx, readSource(b), m, opts)
	if err != nil {
		return nil, err
	}
	return (&scheduling{trial: t, answers: map[string][]int64{}}).judge(ctx)
}

// judge serves the scripts with the bundle bound, and one of them with stock too.
func (s *scheduling) judge(ctx context.Context) ([]verify.Row, error) {
	shifts, measured, err := s.plan()
	if err != nil {
		return nil, err
	}
	if failed := s.choose(); failed != nil {
		return s.report(failed, nil, nil), nil
	}

	// Stock serves the measured script meanwhile.
	ctx, cancel := context.WithCancel(ctx)
	var stock errgroup.Group
	defer stock.Wait()
	defer cancel()
	first := shifts[measured].scripts[0]
	replay := &verify.Replay{
		Workload: first.name, Requests: len(first.turns), PromptTokens: first.promptTokens(),
		PageSize: shifts[measured].server.Page, KVTokens: shifts[measured].server.Tokens,
	}
	stock.Go(func() (err error) {
		replay.Stock, err = s.asStock(ctx, shift{model: shifts[measured].model, server: shifts[measured].server, scripts: []script{first}})
		return err
	})

	var noted *failure
	for i, shift := range shifts {
		w, before := &scheduler{scheduling: s, server: shift.server}, len(s.cases)
		service, err := w.work(ctx, shift)
		noted = cmp.Or(noted, w.noted)
		if failed, err := outcomeOf(err); err != nil {
			return nil, err
		} else if failed != nil {
			// The bundle is to blame only if stock can do the same work. The model matters only to a crash.
			shift.scripts = shift.scripts[:len(s.cases)-before]
			shift.computes = shift.computes && slices.Contains([]verify.FaultKind{verify.FaultRaised, verify.FaultDied, verify.FaultTimeout}, verify.FaultKind(failed.Code))
			if _, err := s.asStock(ctx, shift); err != nil {
				return nil, err
			}
			return s.report(failed, noted, nil), nil
		}
		if i == measured {
			replay.Bundle = service
		}
	}
	if err := stock.Wait(); err != nil {
		return nil, err
	}
	var failed *failure
	if s.has(catalog.QueueOrder) {
		w := &scheduler{scheduling: s}
		defer w.stop()
		if failed, err = outcomeOf(w.askAgain(ctx)); err != nil {
			return nil, err
		}
		noted = cmp.Or(noted, w.noted)
	}
	return s.report(failed, noted, replay), nil
}

// plan returns the engines to start, and the index of the one whose first script is measured.
func (s *scheduling) plan() (shifts []shift, measured int, err error) {
	scripts := builtInScripts(s.opts.Seed, int(s.model.Vocabulary), s.draws())
	// An arena that opens queue_order has a policy that looks at the cache, or the view would show no hits.
	shifts = []shift{{s.model, smallServer(16, "lpm"), scripts, true}}
	if slices.ContainsFunc(s.rows, func(row manifest.Row) bool {
		return s.bundle.Rules().KindOf(catalog.Address(row.Slot)) != catalog.QueueOrder
	}) {
		shifts = append(shifts, shift{s.model, smallServer(1, "lpm"), scripts, false}, shift{s.model, smallServer(64, "fcfs"), scripts, false})
	}
	if s.opts.Trace == "" {
		return shifts, 0, nil
	}
	trace, err := traceShift(s.opts.Trace, s.opts.KVTokens)
	return append(shifts, trace), len(shifts), err
}

// choose finds the rows that the engine would bind. It chooses once, with no call to go by.
func (s *scheduling) choose() *failure {
	for i, row := range s.rows {
		s.calls = append(s.calls, map[string]int{})
		if chosen, _ := resolve.Route(s.rows, row.Slot, manifest.Call{}); chosen == &s.rows[i] {
			s.bound = append(s.bound, i)
		}
	}
	if len(s.bound) == 0 {
		return s.rowFailure(0, verify.Fail, problem.Errorf(codeNeverExecuted, "the cache is chosen without a call, so a row with a domain never runs").
			WithFix("Remove dtypes, architectures and any limits in the metadata."))
	}
	if i := s.bound[0]; s.rows[i].Prepare != "" {
		return s.rowFailure(i, verify.Fail, problem.Errorf("replacement_invalid", "the engine refuses a cache row that has a prepare").WithFix("Do that work in the entry."))
	}
	return nil
}

// work starts an engine, serves the scripts, and returns how well the first was served.
func (s *scheduler) work(ctx context.Context, shift shift) (first verify.Service, err error) {
	defer s.stop()
	if err := s.start(ctx, shift.model, shift.computes); err != nil {
		return first, err
	}
	var id int
	for i, script := range shift.scripts {
		name := fmt.Sprintf("%s in pages of %d", script.name, s.server.Page)
		if !s.stock {
			s.opts.Progress("serving " + name)
		}
		r, noted := &replay{scheduler: s, script: script, first: id, compute: shift.computes && i == 0}, s.noted
		err := r.run(ctx)
		if !s.stock {
			s.record(name, r, cmp.Or(err, errorOf(s.noted, noted)), err == nil)
		}
		if err != nil {
			return first, err
		}
		if id += len(script.turns); i == 0 {
			first = r.measured()
		}
	}
	if s.stock {
		return first, errorOf(s.noted, nil)
	}
	return first, s.count(ctx)
}

// errorOf returns a failure as an error, unless it is nil or the one that is already known.
func errorOf(f, known *failure) error {
	if f == nil || f == known {
		return nil
	}
	return f
}

// record adds the case of a script. Finished means that the validator would have let it run to its end.
func (s *scheduling) record(name string, r *replay, err error, finished bool) {
	c := verify.Case{
		Name: name, Kind: verify.KindBatch, Outcome: verify.Pass, Eager: verify.PhasePassed, Capture: verify.PhaseNotRun, Replay: verify.PhaseNotRun,
		Sequence: fmt.Sprintf("%s, %s, %s", count(len(r.turns), "request"), count(r.steps, "step"), count(r.service.Retractions, "retraction")),
	}
	if f, _ := outcomeOf(err); f != nil {
		c.Outcome, c.Eager, c.Detail = f.outcome, verify.PhaseCandidateFailed, f.Message
	}
	if c.ParityOutcome = c.Outcome; finished {
		c.ParityOutcome = verify.Pass
	}
	s.cases = append(s.cases, c)
}

// asStock does a shift with no bundle, so that any failure is ours.
func (s *scheduling) asStock(ctx context.Context, shift shift) (verify.Service, error) {
	service, err := (&scheduler{scheduling: s, server: shift.server, stock: true}).work(ctx, shift)
	if f, ok := errors.AsType[*failure](err); ok {
		err = s.unserved(ctx, fmt.Errorf("with stock's scheduler, %s", f.Message))
	}
	return service, err
}

func (s *scheduling) rowFailure(row int, outcome verify.Outcome, p problem.Problem) *failure {
	return &failure{Problem: p.In(s.rows[row].Place()), outcome: outcome, row: row}
}

// declined judges an entry that returned None. That is allowed on some of an arena's engines, and not on all.
func (s *scheduling) declined(row int) error {
	if file, err := closure.Parse(s.bundle.Tree, s.rows[row].Source); err == nil && !canAccept(file, s.rows[row].Entry) {
		return s.rowFailure(row, verify.Fail, problem.Errorf(codeNeverExecuted, "the entry of %s returns None, which leaves every engine stock", s.rows[row].Slot).
			WithFix("Return the replacement."))
	}
	if len(s.cases) > 0 {
		return nil // it has served under other settings
	}
	return s.rowFailure(row, verify.NoDecision, problem.Errorf(unrun.Code, "the entry of %s returned None here, so its replacement did not run", s.rows[row].Slot).
		WithFix("This engine has no host tier, and does both prefill and decode. The validator fails a bundle that declines all of its engines."))
}

// canAccept reports whether a top-level function may return anything but None.
func canAccept(file *pyast.File, name string) (found bool) {
	for def := range file.Root.Children(pyast.Body) {
		if !def.Is(pyast.FunctionDef) || def.Text != name {
			continue
		}
		pyast.Walk(def, func(n *pyast.Node) bool {
			if value := n.First; n.Is(pyast.Return) && value != nil && !(value.Is(pyast.Constant) && value.Op == pyast.None) {
				found = true
			}
			return n == def || !n.IsFunction()
		})
	}
	return found
}

// missing judges an address that names nothing in this SGLang. Most of the listed objects are younger than some arena's release.
func (s *scheduling) missing(row int, hasOwner bool) error {
	address := s.rows[row].Slot
	target, _ := s.bundle.Rules().TargetOf(address)
	// A listed class that is here and lacks the method is most likely misspelt.
	method := hasOwner && !slices.Contains(target.Roots, address)
	p := problem.Errorf("address_unmatched", "SGLang %s has no class or function %s", s.served.SGLang, address)
	if s.arena.SGLang == s.served.SGLang || s.arena.SGLang == "" && method {
		return s.rowFailure(row, verify.Fail, p)
	}
	p.Code = string(verify.FaultUnavailable)
	return s.rowFailure(row, verify.NoDecision, p.WithFix("The arena's release is %s. Name a Python that has it with --python.", cmp.Or(s.arena.SGLang, "not known")))
}

// report returns a result for each row. Failed is what stopped the run, and noted what
// only we would fail the bundle for. Any of the arguments may be nil.
func (s *scheduling) report(failed, noted *failure, replay *verify.Replay) []verify.Row {
	rows := make([]verify.Row, len(s.rows))
	for i, declared := range s.rows {
		row := &rows[i]
		*row = verify.Row{
			Slot: declared.Slot, Variant: declared.Variant, DType: s.opts.DType, Ranks: 1, Machine: verify.Machine{Device: verify.CPU},
			Outcome: verify.Pass, ParityOutcome: verify.Pass, Graph: verify.GraphsNotRequired, Schedule: &verify.ScheduleRun{Model: s.model.String()},
			Cases: append([]verify.Case{}, s.cases...), Probes: []verify.Case{}, Problems: problem.List{},
		}
		if s.served != nil {
			row.Schedule.SGLang = s.served.SGLang
		}
		for _, n := range s.calls[i] {
			row.Schedule.Calls += n
		}
		switch {
		case failed != nil && failed.row == i:
			row.Outcome, row.ParityOutcome, row.Problems = failed.outcome, failed.outcome, problem.List{failed.Problem}
		case !slices.Contains(s.bound, i):
			row.Outcome, row.ParityOutcome = verify.NotApplicable, verify.NotApplicable
		case failed != nil:
			row.Outcome, row.ParityOutcome = verify.NoDecision, verify.NoDecision
		default:
			s.covered(row, i)
		}
		if noted != nil && noted.row == i {
			row.Outcome, row.Problems = verify.Fail, slices.Insert(row.Problems, 0, noted.Problem)
		}
	}
	if replay == nil {
		return rows
	}
	first := &rows[s.bound[0]]
	if first.Schedule.Replay = replay; failed != nil || noted != nil {
		return rows
	}
	if p, ok := s.starved(); ok {
		i := slices.IndexFunc(s.rows, func(row manifest.Row) bool {
			return s.bundle.Rules().KindOf(catalog.Address(row.Slot)) == catalog.QueueOrder
		})
		rows[i].Problems = append(rows[i].Problems, extra(p.At(s.rows[i].Source, 0), true))
	} else if ours, stock := replay.Bundle.MaxWait, replay.Stock.MaxWait; !s.has(catalog.Cache) && ours > starvedFactor*max(stock, 20*stepCost) {
		first.Problems = append(first.Problems, extra(problem.Warnf("queue_starves", "a request of %s waited %.0f ms, where none waits over %.0f ms with stock", replay.Workload, ours, stock), true))
	}
	for _, p := range unrun.InCode(s.bundle, s.arena, unrun.Run{Rows: s.rows, Record: s.ran}) {
		first.Outcome, first.Problems = verify.NoDecision, append(first.Problems, extra(p, true))
	}
	return rows
}

// covered completes a row of a run that broke no rule, with what of the row never ran.
func (s *scheduling) covered(row *verify.Row, index int) {
	declared := s.rows[index]
	idle := slices.DeleteFunc(slices.Sorted(maps.Keys(s.calls[index])), func(name string) bool { return s.calls[index][name] > 0 })
	switch {
	case row.Schedule.Calls == 0 && s.kind(index) != catalog.Cache:
		row.Outcome, row.ParityOutcome = verify.NoDecision, verify.NoDecision
		row.Problems = append(row.Problems, problem.Errorf(unrun.Code, "SGLang %s never called %s here", s.served.SGLang, declared.Slot).
			In(declared.Place()).WithFix("The validator fails an address that its own run never calls."))
	case len(idle) > 0:
		row.Problems = append(row.Problems, extra(problem.Warnf("method_not_called", "SGLang %s never called the bundle's %.300s here", s.served.SGLang, strings.Join(idle, ", ")).
			At(declared.Source, 0).WithFix("This engine has one rank, no host tier and full attention alone."), true))
	}
}
