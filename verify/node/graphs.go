package node

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/cacheon-go/cacheon/internal/unrun"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/tensor"
)

const (
	codeCapture       = "graph_capture_failed"
	codeReplay        = "graph_replay_failed"
	codeNeverExecuted = "candidate_never_executed"
)

// graphWorkload returns the batches that follow the capture. Graphs are replayed full and padded, on
// other tokens and lengths, and the replays fill a window of the audit. The first prefill is larger
// than any graph, so a workspace that grows has grown by then. The graph that was captured first
// is replayed late, so what only it computes is missing from the others, as on a quiet server.
func graphWorkload(seed int64, vocabulary int, e extent) []batch {
	w := drawing(seed, 0x6772617068, vocabulary)
	w.prefill("graphs-few", true, w.fresh(w.between(513, 540), 1))
	w.decode("graphs-few", 2, 2, 1)
	lengths := make([]int, 64)
	for i := range lengths {
		lengths[i] = w.between(1, 4)
	}
	lengths[60], lengths[63] = w.between(65, 90), w.between(17, 40)
	w.prefill("graphs-many", true, w.fresh(lengths...))
	w.decode("graphs-many", 64, 64, w.between(55, 63), w.between(17, 31), 16, w.between(9, 15), 8, w.between(5, 7), 4, 3, 2, 1)
	if len(e.moreGraphs) > 0 {
		var steps []int
		for _, size := range slices.Backward(e.moreGraphs) {
			steps = append(steps, size, size-w.between(1, 3))
		}
		lengths = make([]int, steps[0])
		for i := range lengths {
			lengths[i] = w.between(1, 2)
		}
		w.prefill("graphs-more", true, w.fresh(lengths...))
		w.decode("graphs-more", steps...)
	}
	if e.far > 0 {
		w.far("graphs-far", e.far)
	}
	return w.batches
}

// graphProof says how graphs are run on the trial's machine.
func (t *trial) graphProof() verify.GraphProof {
	if t.machine.Device == verify.CUDA {
		return verify.GraphsVerified
	}
	return verify.GraphsSimulated
}

// A graphRun is the part of a trial in which fresh workers serve decode batches from graphs. It has a copy of the trial to itself.
type graphRun struct {
	trial
	ran    unrun.Record
	failed *failure
}

// startGraphs returns a function that gives the run under graphs. Where there are cores and memory
// for four workers, or they wait already, the run starts at once, beside the eager one. Stop ends it, if it is under way.
func (t *trial) startGraphs(ctx context.Context) (await func() *graphRun, stop func()) {
	g := &graphRun{trial: *t}
	g.tallies, g.seen = make([]rowTally, len(t.rows)), map[string]string{}
	ctx, cancel := context.WithCancel(ctx)
	await = sync.OnceValue(func() *graphRun {
		g.serveAll(ctx)
		return g
	})
	if (t.standby.waiting() || runtime.GOMAXPROCS(0) >= 4*ranksOf(t.opts)) && t.model.isSmall() && cudaSources(t.bundle, t.machine.Architecture) == nil {
		g.opts.Progress = func(string) {}
		go await()
	}
	return await, func() {
		cancel()
		await()
	}
}

func (g *graphRun) serveAll(ctx context.Context) {
	// The validator audits no captured call, so its answer alone needs no such run.
	if g.opts.Parity && !g.opts.RequireGraphs || ctx.Err() != nil {
		return
	}
	for _, setting := range g.settings(true) {
		s := &serving{trial: &g.trial, setting: setting}
		if g.failed, g.noGraphs = outcomeOf(s.runRanks(ctx)); g.failed != nil {
			// The bundle is to blame only if stock gets through the same run.
			control := g.trial
			control.tallies = make([]rowTally, len(g.rows))
			g.noGraphs = (&serving{trial: &control, setting: setting, unloaded: true}).runRanks(ctx)
		}
		if g.ran.Add(s.ran); g.failed != nil || g.noGraphs != nil {
			return
		}
	}
	g.captured = true
}

// addGraphs adds the run under graphs to the eager one, and returns how the bundle fails there.
func (t *trial) addGraphs(g *graphRun, ran *unrun.Record) *failure {
	if t.captured, t.noGraphs = g.captured, g.noGraphs; g.noGraphs != nil {
		return nil
	}
	for i, more := range g.tallies {
		tally := &t.tallies[i]
		tally.Calls, tally.OwnCalls, tally.Replayed = tally.Calls+more.Calls, tally.OwnCalls+more.OwnCalls, more.Replayed
		tally.WorstError, tally.fits, tally.cases = max(tally.WorstError, more.WorstError), tally.fits || more.fits, append(tally.cases, more.cases...)
	}
	maps.Copy(t.seen, g.seen)
	if ran.Add(g.ran); g.failed != nil {
		t.excuse(g.failed)
	}
	return g.failed
}

// serveGraphs has the started workers capture their graphs, and serves batches from them.
func (s *serving) serveGraphs(ctx context.Context) error {
	for _, l := range []*link{s.candidate, s.stock} {
		l.send(map[string]any{"graphs": s.extent.graphs()}, nil, s.limit)
	}
	if _, err := s.await(ctx); err != nil {
		return s.underGraphs(err)
	}
	s.current = nil
	for _, b := range graphWorkload(s.opts.Seed, int(s.model.Vocabulary), s.extent) {
		if err := s.serveCaptured(ctx, b); err != nil {
			return err
		}
	}
	for b := range drawn(^s.opts.Seed, s.draws(), s.model) {
		b.Name = "graphs-" + b.Name
		if err := s.serveCaptured(ctx, b); err != nil {
			return err
		}
	}
	return s.finish(ctx)
}

// serveCaptured serves a batch once the graphs exist, and counts the calls that were replayed.
func (s *serving) serveCaptured(ctx context.Context, b batch) error {
	before := slices.Clone(s.tallies)
	err := s.serve(ctx, b)
	for i := range s.tallies {
		if tally := &s.tallies[i]; b.Phase == decode && tally.Calls > before[i].Calls {
			tally.Replayed += tally.Calls - before[i].Calls
			c := &tally.cases[len(tally.cases)-1]
			c.Eager, c.Capture, c.Replay, c.Replays = verify.PhaseNotRun, verify.PhasePassed, verify.PhasePassed, 1
		}
	}
	return s.underGraphs(err)
}

// underGraphs rewords a failure that did not show in the eager run.
func (s *serving) underGraphs(err error) error {
	f, ok := errors.AsType[*failure](err)
	if !ok {
		return err
	}
	how, code, advice := "in a run that captured graphs first", f.Code, ""
	switch {
	case s.batch.Name == "":
		how, code = "while graphs were captured", codeCapture
		advice = "SGLang captures the entry on a dummy batch, before any request. It may not wait for the device, copy to or from the host, or make a shape depend on a tensor's values."
	case s.batch.Phase == decode:
		how, code = fmt.Sprintf("in a replay of the graph for %s", count(s.extent.graphFor(len(s.batch.Requests)), "request")), codeReplay
		advice = "The eager calls were right. A replay runs no Python, so look at code that runs only under capture, at values taken on the host (seq_lens_cpu holds ones during the capture), at tensors that were replaced since, and at padding rows."
	}
	if s.machine.Device != verify.CUDA {
		how += " (simulated)"
	}
	if f.Code == codeCapture {
		f.Message = strings.Replace(f.Message, "kernel raised: ", "", 1)
	}
	if f.Message = how + ": " + f.Message; f.outcome == verify.Fail {
		f.Code, f.Fix = code, strings.TrimSpace(advice+"\n"+f.Fix)
	}
	return f
}

// dropPadding leaves out of a replayed call the rows that belong to no request, which may hold anything.
func (s *serving) dropPadding(messages ...*message) {
	if !s.capturing || s.batch.Phase != decode {
		return
	}
	used := len(s.batch.Requests)
	size := s.extent.graphFor(used)
	for _, m := range messages {
		for name, t := range m.tensors {
			// A request may have several rows, such as one for each head.
			if len(t.Shape) > 0 && t.Shape[0]%size == 0 {
				m.tensors[name] = firstRows(t, t.Shape[0]/size*used)
			} else if len(t.Shape) > 1 && t.Shape[1] == size {
				m.tensors[name] = firstOfEachRow(t, used) // linear attention has its tokens in the second dimension
			}
		}
	}
}

func firstRows(t *tensor.Tensor, rows int) *tensor.Tensor {
	view := *t
	view.Shape = slices.Concat([]int{rows}, t.Shape[1:])
	view.Data = t.Data[:view.Bytes()]
	return &view
}

func firstOfEachRow(t *tensor.Tensor, n int) *tensor.Tensor {
	kept := *t
	kept.Shape, kept.Data = slices.Concat(t.Shape[:1], []int{n}, t.Shape[2:]), nil
	for row := range slices.Chunk(t.Data, max(1, len(t.Data)/t.Shape[0])) {
		kept.Data = append(kept.Data, row[:len(row)/t.Shape[1]*n]...)
	}
	return &kept
}

// reportGraphs adds to the rows what the run under graphs showed, and what the validator's would.
func (t *trial) reportGraphs(rows []verify.Row) {
	for i, declared := range t.rows {
		row := &rows[i]
		for j := range row.Cases {
			if c := &row.Cases[j]; c.Replays > 0 && c.Eager == verify.PhaseCandidateFailed {
				c.Eager, c.Replay = verify.PhaseNotRun, verify.PhaseCandidateFailed
			}
		}
		if !row.Outcome.Passed() {
			continue
		}
		var capturable bool
		var replayed int
		for j, other := range t.rows {
			if other.Slot == declared.Slot {
				capturable, replayed = capturable || inGraphs(other), replayed+t.tallies[j].Replayed
			}
		}
		add := func(p problem.Problem) {
			row.Problems = append(row.Problems, extra(p.In(declared.Place()), true))
		}
		switch {
		case !capturable:
			row.Outcome = verify.Fail
			add(problem.Errorf(codeNeverExecuted, "no variant of %s serves calls in a CUDA graph, and the validator fails an address that never runs in a capture", declared.Slot).
				WithFix("Let a variant's graph_mode admit cuda_graph."))
		case t.noGraphs != nil:
			add(problem.Warnf("graphs_not_verified", "graphs were not checked, since stock does not get through them here either: %.500v", t.noGraphs))
		case !t.captured:
		case replayed > 0:
			if row.Graph = t.graphProof(); !inGraphs(declared) {
				row.Graph = verify.GraphsNotRequired
			}
			if t.machine.Device == verify.CUDA {
				row.Outcome = verify.Pass
			}
		case inGraphs(declared):
			row.Outcome = verify.NoDecision
			add(problem.Errorf(codeNeverExecuted, "%s ran in prefills, but in no decode graph of %s, and the validator fails an address that never runs in a capture", declared.Slot, t.model).
				WithFix("Name a module that a decode step calls, unless your arena captures prefills too."))
		}
	}
}

func inGraphs(row manifest.Row) bool { return setting{capturing: true}.admits(row) }
