package ledger_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/intake"
	"github.com/cacheon-go/cacheon/intake/internal/sample"
	"github.com/cacheon-go/cacheon/internal/testing/sweep"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/google/go-cmp/cmp"
)

// A world drives two ledgers with the same arrivals and results. The first sees
// each download at once; the second sees them shuffled, and some only at the end.
type world struct {
	*testing.T
	rng          *rand.Rand
	prompt, slow *fixture
	rules        intake.Rules
	block        int64
	runs         int
	delayed      []func()
	works        map[string][]int // by submission
	passes       map[string]int   // independent PASS results taken, by submission
	seen         map[string]bool  // the reason codes met, over all worlds
}

func TestModel(t *testing.T) {
	seeds := uint64(8)
	if sweep.Long() {
		seeds = 300
	}
	seen := map[string]bool{}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			w := &world{
				T: t, rng: rand.New(rand.NewPCG(seed, 1)), prompt: newFixture(t), slow: newFixture(t),
				works: map[string][]int{}, passes: map[string]int{}, seen: seen,
			}
			w.run()
		})
	}
	for _, code := range strings.Fields("copy_of duplicate_of target_unavailable screen_rejected qualified reproduction_pending qualification_requeue") {
		if !seen[code] {
			t.Errorf("no sequence reached %s", code)
		}
	}
}

func (w *world) run() {
	for range 8 {
		switch w.rng.IntN(4) {
		case 0:
			w.changeArena()
		case 1:
			w.prompt.reopen()
			w.slow.reopen()
		}
		w.arrive(1 + w.rng.IntN(4))
		for range w.rng.IntN(8) {
			w.evaluate()
		}
		w.checkInvariants(w.prompt.list())
	}
	w.rng.Shuffle(len(w.delayed), func(i, j int) { w.delayed[i], w.delayed[j] = w.delayed[j], w.delayed[i] })
	for _, finish := range w.delayed {
		finish()
	}
	w.checkInvariants(w.slow.list())
	if diff := cmp.Diff(w.prompt.list(), w.slow.list()); diff != "" {
		w.Errorf("the order of downloads changed the outcome (-prompt +slow):\n%s", diff)
	}
	scratch, err := w.rules.Decide(w.slow.list())
	if diff := cmp.Diff(scratch, w.slow.list()); err != nil || diff != "" {
		w.Errorf("the ledger differs from the rules applied in memory: %v\n%s", err, diff)
	}
}

func (w *world) changeArena() {
	arena := catalog.DefaultArena()
	if w.rng.IntN(2) == 0 {
		arena.Closed = nil
	}
	w.rules.Arena = arena
}

func (w *world) arrive(n int) {
	var downloads []func()
	for range n {
		b := sample.Of(w.rng.IntN(5))
		switch w.rng.IntN(10) {
		case 0, 1:
			b.Works = append(b.Works, 5+w.rng.IntN(2))
		case 2:
			b.Works = []int{5 + w.rng.IntN(2)}
		case 3:
			b.Slot = "norm.rmsnorm"
		case 4, 5:
			b.Extra = "import socket\n"
		}
		// Most work is sent by its usual author, so that there are twins as well as copies.
		author := b.Works[0] % 3
		if w.rng.IntN(4) == 0 {
			author = w.rng.IntN(3)
		}
		w.block++
		req, rules := b.Request(fmt.Sprint("miner", author), w.block), w.rules
		w.works[w.prompt.submit(rules, req).ID] = b.Works
		download := func() { w.slow.submit(rules, req) }
		if w.rng.IntN(5) == 0 {
			w.delayed = append(w.delayed, download)
		} else {
			downloads = append(downloads, download)
		}
	}
	for _, i := range w.rng.Perm(len(downloads)) {
		downloads[i]()
	}
}

// evaluate records one result in both ledgers, for a submission that awaits one in both.
func (w *world) evaluate() {
	var open []string
	for _, s := range w.slow.list() {
		if !s.Status.Final() && !w.prompt.get(s.ID).Status.Final() {
			open = append(open, s.ID)
		}
	}
	if len(open) == 0 {
		return
	}
	id := open[w.rng.IntN(len(open))]
	w.runs++
	dependent := sample.Pass(w.runs, "1.5")
	dependent.Binding.Plan = "plan"
	res := []intake.Result{
		sample.Pass(w.runs, "1.02"), sample.Pass(w.runs, "1.1"), dependent, dependent,
		sample.Undecided(), sample.Undecided(), sample.Fail("candidate_slower"), {Stage: intake.Screen, Decision: intake.Pass},
	}[w.rng.IntN(8)]
	for _, f := range []*fixture{w.prompt, w.slow} {
		_, err := f.Record(w.Context(), w.rules, id, "", res)
		if _, refused := errors.AsType[problem.List](err); err != nil && !refused {
			w.Fatal(err)
		}
		if err == nil && f == w.prompt && res.Speedup != "" {
			w.passes[id]++
		}
	}
}

func (w *world) checkInvariants(all []intake.Submission) {
	for i, s := range all {
		code, _, _ := strings.Cut(s.Reason, ":")
		w.seen[code] = true
		if settled := s.Status == intake.Qualified || s.Decision == intake.Pass || s.Speedup != ""; settled &&
			(w.passes[s.ID] != 2 || s.Passes[0].Binding.Plan == s.Passes[1].Binding.Plan) {
			w.Errorf("settled without an independent pair: %+v", s)
		}
		if s.Charged != (code != "target_unavailable") {
			w.Errorf("%s has charged = %v", s.Reason, s.Charged)
		}
		// A submission can only be a copy if another author was first with one of its works.
		preceded := slices.ContainsFunc(w.works[s.ID], func(work int) bool {
			return slices.ContainsFunc(all[:i], func(t intake.Submission) bool {
				return t.Author != s.Author && slices.Contains(w.works[t.ID], work)
			})
		})
		first := !slices.ContainsFunc(w.works[s.ID], func(work int) bool {
			return all[slices.IndexFunc(all, func(t intake.Submission) bool { return slices.Contains(w.works[t.ID], work) })].Author != s.Author
		})
		if strings.Contains(s.Reason, "copy_of") && (!preceded || first && len(w.works[s.ID]) == 1) {
			w.Errorf("the first author of %v is failed as %s", w.works[s.ID], s.Reason)
		}
	}
}
