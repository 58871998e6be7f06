package ledger_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/copydetect"
	"github.com/cacheon-go/cacheon/intake"
	"github.com/cacheon-go/cacheon/intake/internal/sample"
	"github.com/cacheon-go/cacheon/intake/ledger"
	"github.com/google/go-cmp/cmp"
)

const glm, qwen = "glm53-b300-node-v1", "qwen36-35b-h100-bf16-tp1"

func newStory(t *testing.T) *story {
	return &story{fixture: newFixture(t), ids: map[int64]string{}}
}

// sendScheduler submits a bundle for the target that awaits another's winner.
func (s *story) sendScheduler(block int64, arena string) {
	s.sendFiles(block, fstest.MapFS{
		"manifest.toml": {Data: fmt.Appendf(nil, `bundle_id = "order"
abi_version = "cacheon-op-abi-v0"
competition = {target = "scheduler", mode = "slot", arena = %q}
ops = [{slot = "queue_order", source = "k.py", entry = "order"}]`, arena)},
		"k.py": {Data: []byte("def order(view):\n    return list(range(len(view)))\n")},
	}, "")
}

// on returns a PASS of a candidate that was assembled on the submissions at the blocks.
func (s *story) on(speedup string, blocks ...int64) intake.Result {
	res := sample.Audited(speedup, 0)
	res.Parent = []string{}
	for _, block := range blocks {
		res.Parent = append(res.Parent, s.ids[block][:8])
	}
	return res
}

func (s *story) refused(block int64, res intake.Result, want string) {
	s.t.Helper()
	_, err := s.Record(s.t.Context(), s.rules, s.ids[block], "", res)
	if _, ok := errors.AsType[*intake.RequestError](err); !ok || !strings.Contains(err.Error(), want) {
		s.t.Errorf("got %v, want a RequestError that says %q", err, want)
	}
}

func TestLaterRules(t *testing.T) {
	const qualified = "qualified PASS qualified"
	for _, c := range []struct {
		name   string
		tell   func(*story)
		want   string
		crowns []int64
	}{
		{"each is judged under its own rules, whatever a later call brings", func(s *story) {
			s.send(1, "alice", sample.Of(1))
			s.send(2, "bob", sample.Of(2).In(glm))
			s.rules.Catalog = catalog.Current()
			s.result(1, sample.Pass(1, "1.1"))
			s.rules.Catalog = catalog.Default()
			s.refused(2, intake.Result{Decision: intake.Pass, Speedup: "1.1"}, "only an audited PASS")
			s.result(2, sample.Audited("1.1", 0))
		}, "reproduction_pending reproduction_pending; " + qualified, []int64{2}},
		{"a rules file changes the terms", func(s *story) {
			spec := catalog.Current().Spec()
			spec.Name, spec.Qualification.Passes = "strict", 2
			s.rules.Catalog = must(catalog.New(spec))(s.t)
			s.send(1, "alice", sample.Of(1).In(glm))
			s.rules.Catalog = nil
			s.result(1, sample.Pass(1, "1.1"))
		}, "reproduction_pending reproduction_pending", nil},
		{"arenas have their own winners", func(s *story) {
			s.send(1, "alice", sample.Of(1).In(glm))
			s.send(2, "bob", sample.Of(2).In(qwen))
			s.result(1, s.on("1.2"))
			s.refused(2, s.on("1.1", 1), "never crowned in the arena")
			elsewhere := s.on("1.1")
			elsewhere.ArenaName = glm
			s.refused(2, elsewhere, "is for the arena")
			s.result(2, s.on("1.1"))
		}, qualified + "; " + qualified, []int64{1, 2}},
		{"a pass on winners that have changed is held, and does not expire", func(s *story) {
			s.send(1, "alice", sample.Of(1).In(glm))
			s.send(2, "bob", sample.Of(2).In(glm))
			s.result(1, s.on("1.1"))
			s.result(2, s.on("1.2"))
			must(s.Expire(s.t.Context(), s.rules, 1e9))(s.t)
		}, qualified + "; held PASS stale_incumbent", []int64{1}},
		{"released, it is measured again and replaces the winner", func(s *story) {
			s.send(1, "alice", sample.Of(1).In(glm))
			s.send(2, "bob", sample.Of(2).In(glm))
			s.result(1, s.on("1.1"))
			s.result(2, s.on("1.2"))
			must(s.Release(s.t.Context(), s.rules, s.ids[2], "", "again"))(s.t)
			s.result(2, s.on("1.15", 1))
		}, qualified + "; " + qualified, []int64{2}},
		{"a slower pass takes no crown", func(s *story) {
			s.send(1, "alice", sample.Of(1).In(glm))
			s.send(2, "bob", sample.Of(2).In(glm))
			s.result(1, s.on("1.2"))
			s.result(2, s.on("1.1", 1))
		}, qualified + "; " + qualified, []int64{1}},
		{"a winner that proves to be a copy gives the crown back", func(s *story) {
			s.send(1, "alice", sample.Of(1).In(glm))
			s.send(3, "thief", sample.Of(2).In(glm))
			s.result(1, s.on("1.1"))
			s.result(3, s.on("1.2", 1))
			s.send(2, "bob", sample.Of(2).In(glm))
		}, qualified + "; published; failed FAIL copy_of:#2", []int64{1}},
		{"a scheduler is parked until its own arena has a winner", func(s *story) {
			s.sendScheduler(1, glm)
			s.send(2, "bob", sample.Of(2).In(glm))
			s.result(2, s.on("1.1"))
			s.sendScheduler(3, glm)
			s.sendScheduler(4, qwen)
		}, "expired NO_DECISION target_unavailable:scheduler free; " + qualified + "; published; expired NO_DECISION target_unavailable:scheduler free", []int64{2}},
		{"an arena that states its winners is believed", func(s *story) {
			s.rules.Arena, _ = catalog.Current().Arena(glm)
			s.rules.Arena.Crowned = []string{"prefix_cache"}
			s.sendScheduler(1, glm)
		}, "published", nil},
		{"a review fails a bundle, and its failure is replayed", func(s *story) {
			s.send(1, "alice", sample.Of(1).In(glm))
			s.result(1, intake.Result{Stage: intake.Review, Decision: intake.Pass}, intake.Result{Stage: intake.Review, Decision: intake.Fail, Reason: "repackaged_upstream_pr"})
			s.send(2, "alice", sample.Of(1).In(glm))
		}, "failed FAIL repackaged_upstream_pr; failed FAIL duplicate_of:#1:repackaged_upstream_pr", nil},
		{"the validator has no screens", func(s *story) {
			s.rules.Parity = true
			s.send(1, "alice", sample.Of(1).In(glm))
			s.refused(1, intake.Result{Stage: intake.Screen, Decision: intake.Pass}, "no screens")
		}, "published", nil},
		{"an unknown arena waits until it expires", func(s *story) {
			s.send(1, "alice", sample.Of(1).In("nowhere"))
			if _, err := s.Lease(s.t.Context(), s.rules, ledger.LeaseOptions{}); err != ledger.ErrNoWork {
				s.t.Errorf("a worker for no arena in particular got %v", err)
			}
		}, "published arena_unknown", nil},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newStory(t)
			c.tell(s)
			if got := s.summary(); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
			var crowns []int64
			for _, w := range must(s.Crowns(t.Context()))(t) {
				crowns = append(crowns, w.Arrival.Block)
			}
			if !slices.Equal(crowns, c.crowns) {
				t.Errorf("the winners arrived at %v, want %v", crowns, c.crowns)
			}
		})
	}
}

func TestWhenSourceIsDisclosed(t *testing.T) {
	s := newStory(t)
	for block := range int64(6) {
		s.send(block+1, "alice", sample.Of(int(block)).In(glm))
	}
	s.send(7, "alice", sample.Of(7))
	s.result(1, sample.Audited("1.1", 100))
	s.result(2, intake.Result{Decision: intake.Fail, Reason: "candidate_slower", Block: 200})
	s.result(3, sample.Fail("candidate_slower"))
	s.result(4, intake.Result{Decision: intake.NoDecision, Block: 100})
	s.result(5, intake.Result{Stage: intake.Review, Decision: intake.Fail, Reason: "routed_expert_pruning", Block: 100})
	must(s.Disclose(t.Context(), s.rules, s.ids[6], 50))(t)
	s.result(7, intake.Result{Decision: intake.Fail, Reason: "candidate_slower", Block: 100})
	check := func(when string, want ...int64) {
		t.Helper()
		var got []int64
		for _, sub := range s.list()[:7] {
			got = append(got, sub.DisclosedAt)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s, they are public from %v, want %v", when, got, want)
		}
	}
	s.send(8, "bob", sample.Of(8))
	check("at once", 2500, 2600, 0, 0, 0, 50, 0)

	must(rawSQL(t, s.path).Exec("UPDATE disclosures SET due = due - 8*3600*1000"))(t)
	s.send(20, "bob", sample.Of(9))
	check("eight hours later", 2500, 2600, 9, 0, 0, 50, 0)
	s.send(0, "bob", sample.Of(10))
	check("for one that has no place on the chain", 21, 21, 9, 0, 0, 50, 0)
}

// Bob improves on alice's work, and carol adds to bob's before that is public.
func TestOnlyDisclosedWorkMayBeBuiltOn(t *testing.T) {
	alice, bob, carol := sample.Of(1).In(glm), sample.Of(1, 2).In(glm), sample.Of(1, 2, 3).In(glm)
	const qualified, asBuilt = "qualified PASS qualified", "qualified PASS qualified; published; failed FAIL copy_of:#2500"
	for _, c := range []struct {
		name, want string
		tell       func(*story)
	}{
		{"in time", asBuilt, func(s *story) {
			s.result(1, sample.Audited("1.1", 100))
			s.send(2500, "bob", bob)
			s.send(2600, "carol", carol)
		}},
		{"a block too soon", qualified + "; failed FAIL copy_of:#1", func(s *story) {
			s.result(1, sample.Audited("1.1", 100))
			s.send(2499, "bob", bob)
		}},
		{"the result is recorded last", asBuilt, func(s *story) {
			s.send(2500, "bob", bob)
			s.send(2600, "carol", carol)
			other := s.rules
			other.Copies.Library = []*copydetect.Code{must(copydetect.LoadCode(sample.Of(9).FS()))(s.t)}
			s.expect(errorOf(s.Record(s.t.Context(), other, s.ids[1], "", sample.Audited("1.1", 100))), ledger.ErrOtherRules)
			s.result(1, sample.Audited("1.1", 100))
		}},
		{"by the clock", qualified + "; published", func(s *story) {
			s.result(1, sample.Audited("1.1", 0))
			copyGate := func() intake.GateStatus {
				return must(intake.Check(s.t.Context(), bob.Request("bob", 0), intake.Options{Static: true, Related: s.Related}))(s.t).Gate("copy").Status
			}
			before := copyGate()
			must(rawSQL(s.t, s.path).Exec("UPDATE disclosures SET due = due - 8*3600*1000"))(s.t)
			if after := copyGate(); before != intake.GateFailed || after != intake.GatePassed {
				s.t.Errorf("check's copy gate was %s before the disclosure, and %s after it", before, after)
			}
			s.send(0, "bob", bob)
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newStory(t)
			s.send(1, "alice", alice)
			c.tell(s)
			if got := s.summary(); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
		})
	}
}

func TestALateArrivalIsCredited(t *testing.T) {
	s := newStory(t)
	s.send(1, "alice", sample.Of(1).In(glm))
	s.result(1, sample.Audited("1.1", 100))
	s.send(9000, "bob", sample.Of(1, 2, 3).In(glm))
	s.send(8000, "bob", sample.Of(1, 2).In(glm))
	s.send(2, "carol", sample.Of(2).In(glm))
	s.result(2, sample.Audited("1.2", 200))
	all := s.list()
	if diff := cmp.Diff(must(s.rules.Decide(all))(t), all); diff != "" || all[3].Work == nil || len(all[3].Work.From) != 2 {
		t.Error(diff, all[3].Work)
	}
}
