package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify"
)

const (
	samplesPerRead = 4
	// checkedColumns is how many of each row's logits come back from a timed sample.
	checkedColumns = 256
)

// TimeOptions says what [Engine.Time] is to time. Package bench fills it in, and makes a verdict of the result.
type TimeOptions struct {
	// Verify gives the model, device, dtype, seed, arena and time limit.
	Verify verify.Options
	// Lanes holds what each worker of a round binds: a bundle that has passed verification, or nil for stock.
	Lanes []*manifest.Bundle
	// Rounds holds, for each round, the lanes in the order of their reads. All must read equally often.
	Rounds [][]int
	// Subject, if set, is the bundle whose nodes' share of each step is wanted.
	Subject *manifest.Bundle
	// Rounding is the relative error that the bundles' accepted answers may add to the logits.
	Rounding float64
	// Warm leaves the L2 cache alone between samples, and Eager times no graphs.
	Warm, Eager bool
}

// Times holds what [Engine.Time] measured.
type Times struct {
	Model, SGLang string
	Machine       verify.Machine
	Steps         []Step
	// Problems, if it is not empty, is why the lane numbered Failed ended the timing.
	Problems problem.List
	Failed   int
}

// A Step is one forward pass of the whole model.
type Step struct {
	// Phase is "prefill" or "decode". Length is each request's, with the cached tokens of a decode step.
	Phase    string `json:"phase"`
	Requests int    `json:"requests"`
	Length   int    `json:"length"`
	// Graph says that the step was timed as a CUDA graph.
	Graph bool `json:"graph"`
	// Seconds is stock's time.
	Seconds float64 `json:"seconds"`
	// Shares lists the addresses that the step calls, each before those beneath it.
	Shares []Share `json:"shares"`
	// Bundle is the share of all nodes of [TimeOptions.Subject].
	Bundle float64 `json:"bundle_share,omitempty"`
	// Rounds holds each round's reads, in order.
	Rounds [][]Read `json:"-"`
}

// Name describes the step, as in "decode 8×512".
func (s Step) Name() string { return fmt.Sprintf("%s %d×%d", s.Phase, s.Requests, s.Length) }

// A Read is a run of samples of one lane, each on new tokens.
type Read struct {
	Lane int
	// Seconds holds the worker's times. Elapsed is that of the whole read, by the judge's clock.
	Seconds []float64
	Elapsed time.Duration
}

// A timing is one call of Time. Its trial has no bundle.
type timing struct {
	*trial
	TimeOptions
	Times
	// tolerance is the error within which a row of a timed sample's logits is right.
	tolerance float64
}

// Time measures where stock spends each kind of step, and then times whole steps on each lane.
// It verifies nothing but the logits of its samples, and does not scan the bundles that it runs.
// A model, an SGLang or a GPU that cannot be had is a [problem.List].
func (e *Engine) Time(ctx context.Context, opts TimeOptions) (*Times, error) {
	if err := opts.validate(); err != nil {
		return nil, err
	}
	o := completed(opts.Verify)
	var rows []manifest.Row // the miniature keeps the layers that they name
	for _, b := range opts.Lanes {
		if b != nil {
			rows = append(rows, b.Rows()...)
		}
	}
	name := Dense
	if shippedFor(o.Arena) != nil {
		name = o.Arena.Name
	}
	m, err := e.findModel(ctx, cmp.Or(o.Model, name), rows, o)
	if err != nil {
		return nil, err
	}
	pool, err := e.pool(ctx, m)
	if err != nil {
		return nil, err
	}
	t := &timing{TimeOptions: opts, trial: &trial{arena: o.Arena, policy: o.Catalog.Audit(o.Arena), opts: o, model: m, pool: pool, limit: cmp.Or(o.Timeout, defaultLimit)}}
	if err := t.place(ctx); err != nil {
		return nil, err
	}
	// Verification asks only decode steps to be capturable. If a prefill is not, prefills are timed eagerly.
	graphs := t.machine.Device == verify.CUDA && !opts.Eager
	if err = t.run(ctx, graphs, graphs); errors.Is(err, errPrefillGraph) {
		err = t.run(ctx, graphs, false)
	}
	if lane, ok := errors.AsType[*laneError](err); ok && ctx.Err() == nil {
		if f, ok := errors.AsType[*failure](err); ok && f.outcome != verify.Fail {
			err = problem.List{f.Problem} // the machine is the cause
		} else if ok {
			t.Failed, t.Problems, err = lane.lane, problem.List{f.Problem}, nil
		}
	}
	if err != nil {
		return nil, err
	}
	return &t.Times, nil
}

func (o TimeOptions) validate() error {
	switch {
	case o.Verify.Catalog == nil || !o.Verify.Catalog.UsesAddresses():
		return errors.New("node: timing needs a rule set that has nodes")
	case ranksOf(o.Verify) > 1:
		return errors.New("nodes are timed on one rank")
	}
	for _, order := range o.Rounds {
		reads := make([]int, len(o.Lanes))
		for _, lane := range order {
			if lane < 0 || lane >= len(reads) {
				return fmt.Errorf("node: there is no lane %d", lane)
			}
			reads[lane]++
		}
		if len(order) == 0 || slices.Min(reads) != slices.Max(reads) {
			return errors.New("node: every lane of a round must read equally often")
		}
	}
	return o.Verify.Validate()
}

var errPrefillGraph = errors.New("a prefill cannot be captured")

// A laneError is the error of one lane's worker.
type laneError struct {
	lane int
	error
}

func (e *laneError) Unwrap() error { return e.error }

func (t *timing) run(ctx context.Context, decodeGraphs, prefillGraphs bool) error {
	t.Times = Times{Model: t.model.String(), Machine: t.machine}
	// Each decode step continues the requests of the one before, so the largest comes first.
	t.Steps = []Step{{Requests: 4, Length: 128}, {Requests: 4, Length: 512}, {Requests: 64, Length: 512}, {Requests: 8, Length: 512}, {Requests: 1, Length: 512}}
	prefills := 2
	if t.machine.Device != verify.CUDA {
		t.Steps, prefills = []Step{{Requests: 2, Length: 32}, {Requests: 4, Length: 32}}, 1
	}
	for i := range t.Steps {
		step := &t.Steps[i]
		if step.Phase, step.Graph = string(decode), decodeGraphs; i < prefills {
			step.Phase, step.Graph = string(prefill), prefillGraphs
		}
		t.cacheRows = max(t.cacheRows, cacheRows+step.Requests*step.Length)
	}
	if err := t.profile(ctx); err != nil {
		return err
	}
	for n, order := range t.TimeOptions.Rounds {
		if err := t.round(ctx, n, order); err != nil {
			return err
		}
	}
	return nil
}

// lane starts a worker that binds a bundle, which may be nil. The caller must load it, and stop it.
func (t *timing) lane(ctx context.Context, b *manifest.Bundle) (*serving, error) {
	own := *t.trial
	own.seen = map[string]string{}
	if b != nil {
		own.bundle, own.rows = b, b.Rows()
	}
	own.tallies = make([]rowTally, len(own.rows))
	s := &serving{trial: &own, unloaded: b == nil}
	s.setting = own.settings(t.machine.Device == verify.CUDA)[0]
	return s, s.forkCandidate(ctx, map[string]any{"kind": "timed", "flush": !t.Warm})
}

// warmUp loads a lane, and has SGLang capture the graphs of the decode steps.
func (t *timing) warmUp(ctx context.Context, s *serving) error {
	var sizes []int
	for _, step := range t.Steps {
		if step.Graph && step.Phase == string(decode) {
			sizes = append([]int{step.Requests}, sizes...)
		}
	}
	err := s.load(ctx)
	if err == nil && sizes != nil {
		_, err = s.ask(ctx, map[string]any{"graphs": sizes})
	}
	return err
}

// readRequest asks a lane for one read of the step that it has set up, on new tokens.
func (t *timing) readRequest(s *serving) map[string]any {
	// The tokens must not follow from the seed, which a bundle can learn.
	w := drawing(rand.Int64(), rand.Uint64(), int(t.model.Vocabulary))
	var samples [][]int
	for _, r := range w.fresh(slices.Repeat([]int{s.batch.tokens()}, samplesPerRead)...) {
		samples = append(samples, r.Tokens)
	}
	return map[string]any{"samples": samples, "columns": w.fresh(checkedColumns)[0].Tokens}
}

// ask sends a lane a request, and waits until it is done.
func (s *serving) ask(ctx context.Context, request map[string]any) (*message, error) {
	s.candidate.send(request, nil, s.limit)
	return s.await(ctx)
}

// setUp has a lane serve the step with the given index, so that it can run that again.
// All lanes of a round draw the same tokens.
func (t *timing) setUp(ctx context.Context, s *serving, round, index int, graph bool) error {
	step := t.Steps[index]
	w := drawing(t.opts.Seed, uint64(round<<8|index), int(t.model.Vocabulary))
	if step.Phase == string(prefill) || t.Steps[index-1].Phase == string(prefill) {
		w.prefill("timed", true, w.fresh(slices.Repeat([]int{step.Length}, step.Requests)...))
	}
	if step.Phase == string(decode) {
		w.decode("timed", step.Requests)
	}
	for i, b := range w.batches {
		s.batch = b
		if _, err := s.ask(ctx, map[string]any{"batch": b, "graph": graph && i == len(w.batches)-1}); err != nil {
			return err
		}
	}
	return nil
}

// round times every step in fresh workers, with one of them on the device at a time.
func (t *timing) round(ctx context.Context, n int, order []int) error {
	progress := func(text string) {
		t.opts.Progress(fmt.Sprintf("round %d of %d: %s", n+1, len(t.TimeOptions.Rounds), text))
	}
	progress("starting")
	bundles := t.Lanes
	if !slices.Contains(bundles, nil) {
		bundles = append(slices.Clone(bundles), nil) // stock's logits are needed all the same
	}
	lanes := make([]*serving, len(bundles))
	for i := range lanes {
		i = (i + n) % len(lanes) // no lane always gets the first allocations
		s, err := t.lane(ctx, bundles[i])
		if err != nil {
			return err
		}
		defer s.stop()
		lanes[i] = s
	}
	err := together(lanes, func(s *serving) error { return t.warmUp(ctx, s) })
	for i := 0; err == nil && i < len(t.Steps); i++ {
		step := &t.Steps[i]
		progress("timing " + step.Name())
		if err = together(lanes, func(s *serving) error { return t.setUp(ctx, s, n, i, step.Graph) }); err == nil {
			err = t.race(ctx, lanes, order, step)
		}
		if err != nil && step.Graph && step.Phase == string(prefill) {
			return errors.Join(errPrefillGraph, ctx.Err())
		}
	}
	if err != nil {
		return err
	}
	return together(lanes, func(s *serving) error {
		_, err := s.ask(ctx, map[string]any{})
		return err
	})
}

// together runs untimed work on all lanes at once. A failure of stock's comes first, since then the machine is at fault.
func together(lanes []*serving, work func(*serving) error) (first error) {
	errs := make([]chan error, len(lanes))
	for i, s := range lanes {
		errs[i] = make(chan error, 1)
		go func() { errs[i] <- work(s) }()
	}
	for i, s := range lanes {
		if err := <-errs[i]; err != nil && (first == nil || s.unloaded) {
			first = &laneError{i, err}
		}
	}
	return first
}

// race takes one round's reads of a step, after one of each lane to warm up, and checks every sample's logits.
func (t *timing) race(ctx context.Context, lanes []*serving, order []int, step *Step) error {
	requests := make([]map[string]any, 1+len(order)/len(t.Lanes))
	for i := range requests {
		requests[i] = t.readRequest(lanes[0])
	}
	logits := make([][]*matrix, len(lanes))
	read := func(lane int) (Read, error) {
		s, start := lanes[lane], time.Now()
		m, err := s.ask(ctx, requests[len(logits[lane])])
		if err != nil {
			return Read{}, &laneError{lane, err}
		}
		r, got := Read{Lane: lane, Elapsed: time.Since(start)}, m.tensors["logits"]
		for _, ns := range m.End.Nanoseconds {
			if ns >= 1 && ns <= float64(r.Elapsed) {
				r.Seconds = append(r.Seconds, ns/1e9)
			}
		}
		if len(r.Seconds) != samplesPerRead || got == nil || !slices.Equal(got.Shape, []int{samplesPerRead * step.Requests, checkedColumns}) {
			return Read{}, &laneError{lane, s.broke()}
		}
		logits[lane] = append(logits[lane], rowsOf(got))
		return r, nil
	}

	var reads []Read
	for lane := range lanes {
		if _, err := read(lane); err != nil {
			return err
		}
	}
	for _, lane := range order {
		r, err := read(lane)
		if err != nil {
			return err
		}
		reads = append(reads, r)
	}
	stock := slices.IndexFunc(lanes, func(s *serving) bool { return s.unloaded })
	for len(logits[stock]) < len(requests) {
		if _, err := read(stock); err != nil {
			return err
		}
	}
	for lane, s := range lanes {
		if err := t.checkLogits(s, logits[lane], logits[stock]); err != nil {
			return &laneError{lane, err}
		}
	}
	step.Rounds = append(step.Rounds, reads)
	return nil
}

// checkLogits holds a lane's timed samples to the audit's rule: a flip between experts may move some rows, and the rest must be stock's.
func (t *timing) checkLogits(s *serving, got, want []*matrix) error {
	var errs []float64
	for i := range want {
		errs = append(errs, want[i].graded(want[i].errors(got[i]))...)
	}
	wrong := len(slices.DeleteFunc(slices.Clone(errs), func(e float64) bool { return e <= t.tolerance }))
	switch {
	case len(errs) == 0:
		return s.unserved(context.Background(), errors.New("stock's logits are not finite"))
	case float64(wrong) <= math.Floor((1-t.policy.Share)*float64(len(errs))) || s.unloaded:
		return nil
	}
	return s.fail(nil, problem.Errorf("node_wrong", "in timed samples, on tokens that it had not seen, %d of %d rows of the logits differ from stock's by more than %.3g", wrong, len(errs), t.tolerance))
}
