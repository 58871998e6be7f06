package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cacheon-go/cacheon/internal/forkserver"
	"github.com/cacheon-go/cacheon/internal/worker"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify"
)

// maxRanks is the most that an arena's machine has GPUs for. Each rank takes two workers.
const maxRanks = 8

// ranksOf returns the number of tensor-parallel ranks that the options ask for.
func ranksOf(opts verify.Options) int { return max(1, opts.WorldSize, opts.TPSize) }

func checkRanks(opts verify.Options) error {
	switch n := ranksOf(opts); {
	case n > maxRanks:
		return fmt.Errorf("a world size of %d is past the limit of %d for nodes", n, maxRanks)
	case opts.WorldSize != 0 && opts.TPSize != 0 && opts.WorldSize != opts.TPSize:
		return fmt.Errorf("nodes need the tp size (%d) to equal the world size (%d)", opts.TPSize, opts.WorldSize)
	case n > 1 && opts.Device == verify.CUDA:
		return problem.List{problem.Errorf("environment_unavailable", "several ranks are served on the CPU alone").WithFix("Pass --device cpu.")}
	}
	return nil
}

// A world holds the workers of all ranks of one serving. The ranks of a role are
// forked together, so they can reach one another and no worker of the other role.
type world struct {
	mu     sync.Mutex
	byRole map[any][]*worker.Child
}

// child forks the worker for a setup, and tells it its rank there.
func (t *trial) child(ctx context.Context, req forkserver.Request, setup map[string]any) (*worker.Child, error) {
	role, w, rank := setup["role"], t.world, t.rank
	if w != nil && (role == "candidate" || role == "stock") {
		req.Ranks = ranksOf(t.opts)
	} else {
		w, rank = &world{byRole: map[any][]*worker.Child{}}, 0
	}
	setup["rank"], setup["ranks"] = rank, req.Ranks
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byRole[role] == nil {
		server, err := t.pool.Server()
		if err == nil {
			w.byRole[role], err = server.Fork(ctx, req)
		}
		if err != nil {
			return nil, err
		}
	}
	return w.byRole[role][rank], nil
}

func (w *world) stop() {
	for _, child := range slices.Concat(slices.Collect(maps.Values(w.byRole))...) {
		child.Stop()
	}
}

// runRanks is run, on every rank at once. Afterwards s and its trial hold what
// the rank that failed saw or, if none did, the worst figures of all.
func (s *serving) runRanks(ctx context.Context) error {
	n := ranksOf(s.opts)
	if n == 1 {
		return s.run(ctx)
	}
	w := &world{byRole: map[any][]*worker.Child{}}
	defer w.stop()
	running, cancel := context.WithCancel(ctx)
	defer cancel()
	ranks, errs := make([]serving, n), make([]error, n)
	var all sync.WaitGroup
	for rank := range ranks {
		ranks[rank] = *s
		ranks[rank].trial = s.trial.onRank(w, rank)
	}
	for rank := range ranks {
		all.Go(func() {
			// The others usually end at once, in a collective or on the same fault. One that
			// hangs is given its own time limit, since it may be the cause.
			if errs[rank] = ranks[rank].run(running); errs[rank] != nil {
				time.AfterFunc(s.limit+5*time.Second, cancel)
			}
		})
	}
	all.Wait()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return s.gather(ranks, errs)
}

// onRank returns a copy of the trial that shares nothing which a serving writes.
func (t *trial) onRank(w *world, rank int) *trial {
	own := *t
	own.world, own.rank, own.seen, own.tallies = w, rank, maps.Clone(t.seen), slices.Clone(t.tallies)
	for i := range own.tallies {
		own.tallies[i].cases = slices.Clone(own.tallies[i].cases)
	}
	if rank > 0 {
		own.opts.Progress = func(string) {}
	}
	return &own
}

// gather makes one result of the ranks'.
func (s *serving) gather(ranks []serving, errs []error) error {
	first := 0
	for rank := range ranks {
		if cmp.Or(cmp.Compare(remoteness(errs[rank]), remoteness(errs[first])), cmp.Compare(ranks[rank].calls(), ranks[first].calls())) < 0 {
			first = rank
		}
	}
	t, progress := s.trial, s.opts.Progress
	*t = *ranks[first].trial
	t.world, t.rank, t.opts.Progress = nil, 0, progress
	*s = ranks[first]
	s.trial = t
	for _, other := range ranks {
		s.ran.Add(other.ran)
		if errs[first] != nil {
			continue
		}
		for i := range t.tallies {
			t.tallies[i].WorstError = max(t.tallies[i].WorstError, other.tallies[i].WorstError)
		}
		for address, ours := range s.audit.addresses {
			windows, worst := other.audit.Windows(address)
			ours.windows, ours.worst = min(ours.windows, windows), min(ours.worst, worst)
		}
	}
	f, failed := errors.AsType[*failure](errs[first])
	if failed && f.Code != "address_unmatched" {
		f.Message = fmt.Sprintf("rank %d of %d, %s", first, len(ranks), f.Message)
		if f.Code == "node_wrong" && f.Fix == "" {
			f.Fix = "Each rank holds a share of the weights. Where stock sums the ranks' answers, the entry must too."
		}
	}
	return errs[first]
}

// remoteness orders the ways in which a rank can end, the likeliest cause of the others first.
func remoteness(err error) int {
	_, failed := errors.AsType[*failure](err)
	switch {
	case err == nil:
		return 5
	case errors.Is(err, context.Canceled):
		return 4
	}
	n := 0
	// Gloo names its transport's source file when a peer has gone.
	if strings.Contains(err.Error(), "gloo/transport") {
		n += 2
	}
	if !failed {
		n++
	}
	return n
}

// calls counts those that the bundle has answered on the trial's rank.
func (t *trial) calls() (n int) {
	for _, tally := range t.tallies {
		n += tally.Calls
	}
	return n
}
