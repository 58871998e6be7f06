package node

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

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
	// faultRefused is the worker's fault for what breaks a rule of graphs.
	faultRefused = "graph_refused"
)

// graphSizes returns the numbers of requests for which a decode graph is captured.
func graphSizes() []int { return []int{1, 2, 4, 8, 16, 64} }

// graphSize returns the size of the graph that serves a number of requests. The other rows are padding.
func graphSize(requests int) int {
	i, _ := slices.BinarySearch(graphSizes(), requests)
	return graphSizes()[i]
}

// graphWorkload returns the batches that follow the capture. Each graph is replayed at least twice, on
// other tokens and lengths, and the replays fill a window of the audit. The first prefill is larger
// than any graph, so a workspace that grows has grown by then. The graph that was captured first
// is replayed late, so what only it computes is missing from the others, as on a quiet server.
func graphWorkload(seed int64, vocabulary int) []batch {
	w := &workload{Rand: rand.New(rand.NewPCG(uint64(seed), 0x6772617068)), vocabulary: vocabulary}
	w.prefill("graphs-few", true, w.fresh(w.between(513, 540), 1))
	w.decode("graphs-few", 2, 2, 1)
	lengths := make([]int, 64)
	for i := range lengths {
		lengths[i] = w.between(1, 4)
	}
	lengths[60], lengths[63] = w.between(65, 90), w.between(17, 40)
	w.prefill("graphs-many", true, w.fresh(lengths...))
	w.decode("graphs-many", 64, 64, w.between(55, 63), w.between(17, 31), 16, w.between(9, 15), 8, w.between(5, 7), 4, 3, 2, 1)
	return w.batches
}

// graphProof says how graphs are run on the trial's machine.
func (t *trial) graphProof() verify.GraphProof {
	if t.machine.Device == verify.CUDA {
		return verify.GraphsVerified
	}
	return verify.GraphsSimulated
}

// runGraphs serves decode batches from graphs, in fresh workers, and returns how the bundle fails there.
func (t *trial) runGraphs(ctx context.Context, ran *unrun.Record) (*failure, error) {
	// The validator audits no captured call, so its answer alone needs no such run.
	if t.opts.Parity && !t.opts.RequireGraphs {
		return nil, nil
	}
	for _, setting := range t.settings(true) {
		before := slices.Clone(t.tallies)
		s := &serving{trial: t, setting: setting}
		failed, err := outcomeOf(s.runRanks(ctx))
		if failed != nil {
			// The bundle is to blame only if stock gets through the same run.
			control := *t
			control.tallies = make([]rowTally, len(t.rows))
			err = (&serving{trial: &control, setting: setting, unloaded: true}).runRanks(ctx)
		}
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if err != nil {
			t.tallies, t.noGraphs = before, err
			return nil, nil
		}
		if ran.Add(s.ran); failed != nil {
			t.excuse(failed)
			return failed, nil
		}
	}
	t.captured = true
	return nil, nil
}

// serveGraphs has the started workers capture their graphs, and serves batches from them.
func (s *serving) serveGraphs(ctx context.Context) error {
	s.opts.Progress("capturing graphs")
	for _, l := range []*link{s.candidate, s.stock} {
		l.send(map[string]any{"graphs": graphSizes()}, nil, s.limit)
	}
	if _, err := s.await(ctx); err != nil {
		return s.underGraphs(err)
	}
	s.current = nil
	for _, b := range graphWorkload(s.opts.Seed, int(s.model.Vocabulary)) {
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
		how, code = fmt.Sprintf("in a replay of the graph for %s", count(graphSize(len(s.batch.Requests)), "request")), codeReplay
		advice = "The eager calls were right. A replay runs no Python, so look at code that runs only under capture, at values taken on the host (seq_lens_cpu holds ones during the capture), at tensors that were replaced since, and at padding rows."
	}
	if s.machine.Device != verify.CUDA {
		how += " (simulated)"
	}
	if f.Code == faultRefused {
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
	size := graphSize(used)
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
