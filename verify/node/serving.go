package node

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/unrun"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/resolve"
)

// startLimit bounds the time in which SGLang builds a model. None of the bundle runs meanwhile.
const startLimit = 10 * time.Minute

// A setting is the GPU and graph mode under which a variant is chosen, as it would be in the arena.
type setting struct {
	architecture string
	// capturing means that decode batches are served from graphs.
	capturing bool
}

// A serving is one run of the workload with the bundle bound. It ends at the first failure.
type serving struct {
	*trial
	setting
	// rehearsal means that stock and the twin answer in the candidate's own process,
	// before each of its calls, as in the validator. Only the audit is kept.
	rehearsal bool
	// unloaded means that the bundle is not loaded, and stock serves its nodes in both workers.
	unloaded bool

	candidate, stock *link
	bound            map[string]string // the address of each bound module
	audit            *Audit
	grader           grader
	ran              unrun.Record

	batch    batch
	current  *call // the call whose entry is running
	previous *call // the latest that the bundle answered
	outline  string
}

// run serves the workload. A *failure is the bundle's; any other error is ours.
func (s *serving) run(ctx context.Context) error {
	s.audit, s.grader = NewAudit(s.policy), grader{policy: s.policy}
	defer s.stop()
	if err := s.start(ctx); err != nil {
		return err
	}
	if s.capturing {
		return s.serveGraphs(ctx)
	}
	work := newWorkload(s.opts.Seed, int(s.model.Vocabulary), s.extent)
	for _, b := range work.batches {
		if err := s.serve(ctx, b); err != nil {
			return err
		}
	}
	for b := range drawn(s.opts.Seed, s.draws(), s.model) {
		if err := s.serve(ctx, b); err != nil {
			return err
		}
	}
	for range s.policy.MinWindows * maxRequests / s.model.requests() {
		if !s.short() {
			break
		}
		wide := work.more()
		wide.Requests = wide.Requests[:s.model.requests()]
		if err := s.serve(ctx, wide); err != nil {
			return err
		}
	}
	if s.rehearsal {
		return nil
	}
	return s.finish(ctx)
}

// finish has the candidate's worker check that the whole model is unchanged. A request with no batch asks for that.
func (s *serving) finish(ctx context.Context) error {
	s.batch = batch{}
	s.candidate.send(map[string]any{}, nil, s.limit)
	_, err := s.await(ctx)
	return err
}

// short reports whether an address that the bundle serves has closed too few windows.
func (s *serving) short() bool {
	for i, row := range s.rows {
		if count, _ := s.audit.Windows(row.Slot); s.tallies[i].Calls > 0 && count < s.policy.MinWindows {
			return true
		}
	}
	return false
}

func (s *serving) start(ctx context.Context) (err error) {
	s.opts.Progress("starting SGLang with " + s.model.String())
	kind := map[bool]string{true: "captured"}[s.capturing]
	if err = s.forkCandidate(ctx, map[string]any{"kind": kind}); err != nil {
		return err
	}
	if !s.rehearsal {
		if s.stock, err = s.fork(ctx, nil, map[string]any{"role": "stock", "kind": kind, "families": families(s.bundle.Rules())}); err != nil {
			return err
		}
		m, err := s.stock.trusted(ctx, startLimit)
		if err != nil {
			return s.unserved(ctx, err)
		}
		s.served = m.Model
	}
	return s.load(ctx)
}

func (s *serving) forkCandidate(ctx context.Context, setup map[string]any) (err error) {
	b := s.bundle
	if s.unloaded {
		b = nil
	}
	maps.Copy(setup, map[string]any{"role": "candidate", "rehearsal": s.rehearsal})
	s.candidate, err = s.fork(ctx, b, setup)
	return err
}

// filesOf returns a bundle's files as a worker takes them.
func filesOf(b *manifest.Bundle) map[string][]byte {
	files := map[string][]byte{}
	for _, f := range b.Files() {
		files[f.Path] = []byte(f.Data)
	}
	return files
}

// load waits for the candidate's worker to build the model, and has it bind the bundle.
func (s *serving) load(ctx context.Context) (err error) {
	files := map[string][]byte{}
	if !s.unloaded {
		files = filesOf(s.bundle)
	}
	s.candidate.send(map[string]any{"files": files}, nil, startLimit)
	if _, err := s.candidate.trusted(ctx, startLimit); err != nil {
		return s.unserved(ctx, err)
	}
	if s.bound, err = s.bind(); err != nil {
		return err
	}
	names := slices.AppendSeq([]string{}, maps.Keys(s.bound))
	if slices.Sort(names); s.stock != nil {
		s.stock.send(map[string]any{"bind": names}, nil, s.limit)
	}
	rows := []map[string]string{}
	for _, row := range s.rows {
		if !s.unloaded {
			rows = append(rows, map[string]string{"source": row.Source, "entry": row.Entry, "prepare": row.Prepare})
		}
	}
	s.candidate.send(map[string]any{"bind": names, "rows": rows}, nil, s.limit)
	_, err = s.await(ctx)
	return err
}

func (s *serving) stop() {
	var all sync.WaitGroup
	for _, l := range []*link{s.candidate, s.stock} {
		if l != nil {
			all.Go(l.close)
		}
	}
	all.Wait()
}

func (s *serving) serve(ctx context.Context, b batch) error {
	s.batch = b
	s.opts.Progress(b.String())
	s.candidate.send(map[string]any{"batch": b}, nil, s.limit)
	if !s.rehearsal {
		s.stock.send(map[string]any{"batch": b}, nil, s.limit)
	}
	end, err := s.await(ctx)
	if err != nil || s.rehearsal {
		return err
	}
	if end.End.Stray != nil {
		return s.strayWrite(s.previous, end.End.Stray)
	}
	// A candidate that called fewer nodes than stock's engine does would leave stock waiting.
	s.stock.send(map[string]any{"end": true}, nil, s.limit)
	ours, err := s.stock.trusted(ctx, s.limit)
	if err != nil {
		return s.unserved(ctx, err)
	}
	if ours.End == nil {
		return s.diverged()
	}
	return s.sameOutside("the logits", end.tensors["logits"], ours.tensors["logits"])
}

// await takes the candidate's messages until it has finished the latest request.
func (s *serving) await(ctx context.Context) (*message, error) {
	// An engine calls each module once or twice in a batch. The bound keeps a worker from talking for ever.
	for range 64 * (1 + len(s.bound)) {
		m, err := s.candidate.receive(ctx, s.limit)
		switch {
		case err != nil:
			return nil, err
		case m.End != nil:
			s.ran.Add(m.End.Ran)
			return m, nil
		case m.Fault != nil:
			return nil, s.blame(ctx, m.Fault)
		case m.Route != nil:
			s.candidate.send(map[string]any{"row": s.route(m.Route.Module, m.Route.DType, m.Route.LastDim, m.Route.Capturing)}, nil, s.limit)
		case m.Begin != nil && s.isBound(m.Begin):
			s.current = m.Begin
		case m.Call != nil && s.isBound(m.Call):
			if err := s.called(ctx, m); err != nil {
				return nil, err
			}
		default:
			return nil, s.broke()
		}
	}
	return nil, s.broke()
}

// isBound reports whether a call names a bound module and, if the bundle served it, one of that module's rows.
func (s *serving) isBound(c *call) bool {
	address, ok := s.bound[c.Module]
	return ok && c.Row >= 0 && c.Row < len(s.rows) && (c.Candidate == nil || s.rows[c.Row].Slot == address)
}

// route returns the index of the row that serves a call, or -1 for stock.
func (s *serving) route(module string, dtype catalog.DType, lastDim int, capturing bool) int {
	chosen, _ := resolve.Route(s.rows, s.bound[module], resolve.NodeCall(dtype, lastDim, s.architecture, capturing))
	s.seen[s.bound[module]] = fmt.Sprintf("dtype %s and last dimension %d", dtype, lastDim)
	if s.machine.Architecture != "" {
		s.seen[s.bound[module]] += " on " + s.machine.Architecture
	}
	if chosen == nil || s.unloaded {
		return -1
	}
	return slices.IndexFunc(s.rows, func(row manifest.Row) bool { return row.Slot == chosen.Slot && row.Variant == chosen.Variant })
}

// called has stock's worker answer the call that the candidate has just answered, and judges the two.
func (s *serving) called(ctx context.Context, theirs *message) error {
	s.current = nil
	ours := theirs
	if !s.rehearsal {
		s.stock.send(map[string]any{"call": theirs.Call}, theirs.data, s.limit)
		var err error
		if ours, err = s.stock.trusted(ctx, s.limit); err != nil {
			return s.unserved(ctx, err)
		}
		if ours.Call == nil || ours.Call.Module != theirs.Call.Module {
			return s.diverged()
		}
	}
	if theirs.Call.Candidate == nil {
		return nil
	}
	defer func() { s.previous = theirs.Call }()
	s.dropPadding(theirs, ours)
	return s.judge(theirs, ours)
}
