package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/forkserver"
	"github.com/cacheon-go/cacheon/internal/unrun"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify"
)

// defaultLimit bounds the bundle's import, and each of its calls.
const defaultLimit = 2 * time.Minute

// A trial is the judgement of one bundle on one model.
type trial struct {
	bundle *manifest.Bundle
	source *source
	rows   []manifest.Row
	arena  *catalog.Arena
	policy catalog.Audit
	opts   verify.Options
	limit  time.Duration
	model  *model
	pool   *forkserver.Pool
	// standby, if set, may hold workers for the trial that have started already.
	standby *standby
	// world is set while several ranks serve, each with its own copy of the trial.
	world *world
	rank  int
	// machine is where the workers run. Its zero value stands for the CPU.
	machine verify.Machine
	extent  extent
	// cacheRows, if set, replaces the workload's size of the KV cache.
	cacheRows int

	served  *served
	tallies []rowTally
	seen    map[string]string // for each address, what routing saw of its latest call
	// captured means that the bundle got through the run under graphs. If stock did not, noGraphs says why.
	captured bool
	noGraphs error
}

// A rowTally collects the calls and verdicts of one row of the manifest.
type rowTally struct {
	verify.NodeRun
	cases []verify.Case
	// fits means that the bundle's own code has given a right answer.
	fits bool
	// audit is the validator's verdict. It is unset if the audit never met the row.
	audit verify.Outcome
}

func (t *rowTally) count(b batch, c *call) {
	if t.Calls++; !c.FellBack {
		t.OwnCalls++
	}
	if len(t.cases) == 0 || t.cases[len(t.cases)-1].Name != b.Name {
		t.cases = append(t.cases, verify.Case{
			Name: b.Name, Kind: verify.KindBatch, Sequence: b.String(), Outcome: verify.Pass,
			Eager: verify.PhasePassed, Capture: verify.PhaseNotRun, Replay: verify.PhaseNotRun,
		})
	}
}

// run judges the bundle on the GPU or the CPU. If no device was named, a model that the GPU cannot serve goes to the CPU.
func (t *trial) run(ctx context.Context) (rows []verify.Row, fits bool, err error) {
	if err := t.place(ctx); err != nil {
		return nil, false, err
	}
	rows, fits, err = t.runPlaced(ctx)
	if why, unserved := errors.AsType[unservedError](err); unserved && t.opts.Device == "" && t.machine.Device == verify.CUDA {
		t.machine = verify.Machine{Device: verify.CPU}
		t.interpret()
		if rows, fits, err = t.runPlaced(ctx); err == nil {
			rows[0].Problems = append(rows[0].Problems, extra(problem.Warnf("graphs_not_verified", "the bundle ran on the CPU, since %.500s", why.List[0].Message), true))
		}
	}
	return rows, fits, err
}

// runPlaced serves the workload eagerly, and rehearses the validator's audit if the bundle fails. If not, it goes on to graphs.
func (t *trial) runPlaced(ctx context.Context) (rows []verify.Row, fits bool, err error) {
	t.tallies, t.extent = make([]rowTally, len(t.rows)), extentFor(t.source, t.model)
	if t.machine.Device == verify.CUDA || ranksOf(t.opts) > 1 || !t.model.isSmall() {
		t.standby = nil
	}
	graphs, stop := t.startGraphs(ctx)
	defer stop()
	var ran unrun.Record
	var failed, refused *failure // by us, and by the validator
	for _, setting := range t.settings(false) {
		s := &serving{trial: t, setting: setting}
		if failed, err = outcomeOf(s.runRanks(ctx)); err != nil {
			return nil, false, err
		}
		ran.Add(s.ran)
		if failed != nil {
			stop()
			t.excuse(failed)
			refused = failed
		}
		// The validator may miss this failure, because it runs stock first, in the bundle's own
		// process. A rehearsal of its audit gives its verdict.
		if failed != nil && failed.outcome == verify.Fail && !failed.certain {
			s = &serving{trial: t, setting: setting, rehearsal: true}
			if refused, err = outcomeOf(s.runRanks(ctx)); err != nil {
				return nil, false, err
			}
		}
		if t.record(s); failed != nil {
			break
		}
	}
	if failed == nil {
		t.opts.Progress("serving from graphs")
		if failed = t.addGraphs(graphs(), &ran); ctx.Err() != nil {
			return nil, false, context.Cause(ctx)
		}
	}
	rows = t.report(failed, refused, ran)
	return rows, !slices.ContainsFunc(rows, func(row verify.Row) bool { return row.Problems.Has("model_mismatch") }), nil
}

// draws is how many drawn workloads follow the fixed ones.
func (t *trial) draws() int {
	if t.opts.Parity {
		return 0
	}
	return max(0, t.opts.Search)
}

// outcomeOf separates a serving's failure, which is a result, from an error of ours.
func outcomeOf(err error) (*failure, error) {
	if f, ok := errors.AsType[*failure](err); ok {
		return f, nil
	}
	return nil, err
}

// settings returns as few settings as reach every row that the arena could choose.
// Where no arena is named, its GPU may be any that a row names. A real GPU runs only what is meant for it.
func (t *trial) settings(capturing bool) []setting {
	architectures := []string{cmp.Or(t.machine.Architecture, t.arena.Architecture)}
	if architectures[0] == "" {
		named := map[string]bool{}
		for _, row := range t.rows {
			for _, name := range row.Domain.Set("architecture").Texts() {
				named[name] = true
			}
		}
		if len(named) > 0 {
			architectures = slices.Sorted(maps.Keys(named))
		}
	}
	var chosen []setting
	reached := make([]bool, len(t.rows))
	for _, architecture := range architectures {
		s, adds := setting{architecture, capturing}, false
		for i, row := range t.rows {
			if !reached[i] && s.admits(row) {
				reached[i], adds = true, true
			}
		}
		if adds || chosen == nil {
			chosen = append(chosen, s)
		}
	}
	return chosen
}

// admits reports whether a row could be chosen in the setting, given the right tensors.
func (s setting) admits(row manifest.Row) bool {
	mode := "eager"
	if s.capturing {
		mode = "cuda_graph"
	}
	return row.Domain.Set("graph_mode").Contains(mode) && (s.architecture == "" || row.Domain.Set("architecture").Contains(s.architecture))
}

// record keeps a serving's audit verdicts for the rows that its setting could choose.
func (t *trial) record(s *serving) {
	for i, row := range t.rows {
		if tally := &t.tallies[i]; s.admits(row) && tally.audit == "" {
			var share float64
			tally.Windows, share = s.audit.Windows(row.Slot)
			tally.WorstShare, tally.audit = share, s.audit.Verdict(row.Slot)
		}
	}
}

// fork starts a worker and sends it its setup. The worker may use the cache of b, which is nil if it loads no bundle.
func (t *trial) fork(ctx context.Context, b *manifest.Bundle, setup map[string]any) (*link, error) {
	architecture := t.model.Architectures[0]
	req, source := forkserver.Request{Ranks: 1, Group: true}, new(manifest.Tree)
	kind, _ := setup["kind"].(string)
	named, _ := setup["families"].([]string)
	req.Warm = fmt.Sprintf("%s %s %s", architecture, cmp.Or(kind, setup["role"].(string)), strings.Join(named, " "))
	if b != nil {
		req.Cache, source = t.pool.Cache(b.Tree.Hash()), b.Tree
	}
	t.onDevice(b, &req, setup)
	requests := t.model.requests()
	if setup["kind"] == "timed" {
		requests = maxRequests
	}
	maps.Copy(setup, map[string]any{
		"architecture": architecture, "config": t.model.config, "weights": t.model.weights, "dtype": t.opts.DType, "seed": t.opts.Seed,
		"context": t.extent.context(), "tokens": cmp.Or(t.cacheRows, t.extent.rows()), "requests": requests, "threads": max(1, threads(t.model)/ranksOf(t.opts)),
	})
	if l := t.standby.take(t.pool, req, setup); l != nil {
		l.source = source
		return l, nil
	}
	child, err := t.child(ctx, req, setup)
	if err != nil {
		if ctx.Err() != nil {
			return nil, err
		}
		return nil, problem.List{problem.Errorf("environment_unavailable", "%v", err)}
	}
	l := newLink(child, source)
	l.send(setup, nil, startLimit)
	return l, nil
}
