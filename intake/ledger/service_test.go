package ledger_test

import (
	"bytes"
	"errors"
	"io"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"github.com/cacheon-go/cacheon/intake"
	"github.com/cacheon-go/cacheon/intake/internal/sample"
	"github.com/cacheon-go/cacheon/intake/ledger"
	"github.com/cacheon-go/cacheon/manifest"
)

func (s *story) lease() ledger.Lease {
	s.t.Helper()
	return must(s.Lease(s.t.Context(), s.rules, ledger.LeaseOptions{For: time.Hour}))(s.t)
}

// wait lets every lease run out.
func (s *story) wait() { must(rawSQL(s.t, s.path).Exec("UPDATE leases SET until = 0"))(s.t) }

func (s *story) expect(err, want error) {
	s.t.Helper()
	if !errors.Is(err, want) {
		s.t.Errorf("got %v, want %v", err, want)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func TestADeadWorkersSubmissionIsTakenAgain(t *testing.T) {
	s, ctx := newStory(t), t.Context()
	s.send(1, "alice", sample.Of(1).In(glm))
	first := s.lease()
	s.wait()
	must(s.Renew(ctx, first.Token, time.Hour))(t) // Nobody has taken it yet.
	s.expect(errorOf(s.Lease(ctx, s.rules, ledger.LeaseOptions{})), ledger.ErrNoWork)

	s.wait()
	second := s.lease()
	s.expect(errorOf(s.Renew(ctx, first.Token, 0)), ledger.ErrLeaseLost)
	s.expect(errorOf(s.Finish(ctx, s.rules, first.Token, sample.Fail("candidate_slower"))), ledger.ErrLeaseLost)
	if _, err := s.Finish(ctx, s.rules, second.Token, intake.Result{}); err == nil {
		t.Error("an empty result was taken")
	}
	for range 2 {
		must(s.Finish(ctx, s.rules, second.Token, sample.Audited("1.1", 0)))(t)
	}
	s.expect(errorOf(s.Finish(ctx, s.rules, second.Token, sample.Audited("1.2", 0))), ledger.ErrKeyReused)
	if got := s.history(s.ids[1]); got != "submit:published record:qualified" {
		t.Error(got)
	}
}

func TestABundleThatStopsItsWorkersIsHeld(t *testing.T) {
	s := newStory(t)
	s.send(1, "alice", sample.Of(1))
	for range 4 {
		s.expect(s.Return(t.Context(), s.lease().Token), nil)
	}
	for range 3 {
		s.lease()
		s.wait()
	}
	s.expect(errorOf(s.Lease(t.Context(), s.rules, ledger.LeaseOptions{})), ledger.ErrNoWork)
	if got := s.summary(); got != "held lease_lapsed" {
		t.Error(got)
	}
	must(s.Release(t.Context(), s.rules, s.ids[1], "", "more memory"))(t)
	s.lease()
}

func TestALeaseEndsWhenOthersDecide(t *testing.T) {
	s := newStory(t)
	s.send(2, "thief", sample.Of(1))
	s.send(3, "bob", sample.Of(2))
	copied, answered := s.lease(), s.lease()
	s.send(1, "alice", sample.Of(1))
	s.result(3, sample.Undecided())
	s.expect(errorOf(s.Renew(t.Context(), copied.Token, 0)), ledger.ErrLeaseLost)
	s.expect(errorOf(s.Finish(t.Context(), s.rules, answered.Token, sample.Undecided())), ledger.ErrLeaseLost)
}

func TestALeaseKeepsItsParent(t *testing.T) {
	s := newStory(t)
	for block := range int64(3) {
		s.send(block+1, "alice", sample.Of(int(block)).In(glm))
	}
	a, b := s.lease(), s.lease()
	must(s.Finish(t.Context(), s.rules, a.Token, sample.Audited("1.1", 0)))(t)
	c := s.lease()
	must(s.Finish(t.Context(), s.rules, b.Token, sample.Audited("1.3", 0)))(t)
	must(s.Finish(t.Context(), s.rules, c.Token, sample.Audited("1.2", 0)))(t)
	if got := s.summary(); got != "qualified PASS qualified; held PASS stale_incumbent; qualified PASS qualified" || !slices.Equal(c.Parent, []string{s.ids[1]}) {
		t.Error(got, c.Parent)
	}
}

func TestWorkersNeverShareASubmission(t *testing.T) {
	const n = 12
	s := newStory(t)
	for block := range int64(n) {
		s.send(block+1, "alice", sample.Of(int(block)))
	}
	taken := make([][]string, 4)
	var wg sync.WaitGroup
	for w := range taken {
		l := openFixture(t, s.path)
		wg.Go(func() {
			for {
				lease, err := l.Lease(t.Context(), s.rules, ledger.LeaseOptions{For: time.Hour})
				if err != nil {
					s.expect(err, ledger.ErrNoWork)
					return
				}
				taken[w] = append(taken[w], lease.Submission.ID)
			}
		})
	}
	wg.Wait()
	if all := slices.Sorted(slices.Values(slices.Concat(taken...))); len(all) != n || len(slices.Compact(all)) != n {
		t.Errorf("the workers took %v", taken)
	}
}

func TestSelect(t *testing.T) {
	s := newStory(t)
	s.send(5, "alice", sample.Of(1).In(glm))
	s.send(4, "bob", sample.Of(2).In(qwen))
	s.send(3, "o'hara", sample.Of(3))
	s.send(6, "bob", sample.Of(3))
	s.send(1, "alice", sample.Of(4).In(glm))
	for _, c := range []struct {
		filter ledger.Filter
		want   []int64
	}{
		{ledger.Filter{}, []int64{1, 3, 4, 5, 6}},
		{ledger.Filter{Author: "o'hara"}, []int64{3}},
		{ledger.Filter{Author: "' OR 1 --"}, nil},
		{ledger.Filter{Arena: glm}, []int64{1, 5}},
		{ledger.Filter{Arena: s.get(s.ids[4]).Arena}, []int64{4}},
		{ledger.Filter{Rules: "2026-08", Author: "bob"}, []int64{6}},
		{ledger.Filter{Target: "forward_pass"}, []int64{1, 4, 5}},
		{ledger.Filter{Hash: strings.ToUpper(s.get(s.ids[3]).Hash)}, []int64{3, 6}},
		{ledger.Filter{Reason: "copy_of"}, []int64{6}},
		{ledger.Filter{Reason: "copy"}, nil},
		{ledger.Filter{Statuses: []intake.Status{intake.Failed, intake.Held}}, []int64{6}},
	} {
		for _, limit := range []int{0, 1, 2, 5, math.MaxInt} {
			var got []int64
			for q := (ledger.Query{Filter: c.filter, Limit: limit}); ; {
				page := must(s.Select(t.Context(), q))(t)
				if n := len(page.Submissions); limit > 0 && n > limit || q.After != "" && n == 0 {
					t.Fatalf("%+v gave a page of %d", q, n)
				}
				for _, sub := range page.Submissions {
					got = append(got, sub.Arrival.Block)
				}
				if q.After = page.Next; q.After == "" {
					break
				}
			}
			if !slices.Equal(got, c.want) {
				t.Errorf("%+v in pages of %d gave %v, want %v", c.filter, limit, got, c.want)
			}
		}
	}
}

func TestSubmitFromAReader(t *testing.T) {
	s := newStory(t)
	tree, key := sample.Of(1).Request("", 0).Bundle.Tree, &manifest.Key{1, 2, 3}
	var plain, sealed bytes.Buffer
	if err := errors.Join(tree.Pack(&plain), tree.PackSealed(&sealed, key.Public())); err != nil {
		t.Fatal(err)
	}
	for _, private := range []*manifest.Key{nil, key} {
		broken := io.MultiReader(bytes.NewReader(plain.Bytes()[:plain.Len()/2]), iotest.ErrReader(io.ErrUnexpectedEOF))
		_, err := s.Submit(t.Context(), s.rules, intake.Request{Body: broken, Author: "alice", Unseal: private})
		if e, ok := errors.AsType[*intake.RequestError](err); !ok || e.Field != "body" {
			t.Errorf("an upload that breaks off gave %v", err)
		}
	}
	for _, body := range []io.Reader{&plain, &sealed, strings.NewReader("<html>")} {
		s.submit(s.rules, intake.Request{Body: body, Author: "alice", Hash: tree.Hash(), Unseal: key})
	}
	if got := s.summary(); got != "published; published; failed FAIL fetch:archive_invalid" {
		t.Error(got)
	}
}

func TestErrorsSayWhoseFaultItIs(t *testing.T) {
	s, ctx := newStory(t), t.Context()
	keyed := sample.Of(1).Request("alice", 1)
	keyed.Key = "k"
	id := s.submit(s.rules, keyed).ID
	keyed.Author = "bob"
	paid := sample.Of(1).Request("alice", 1)
	paid.Payment = "second"
	closed := newFixture(t)
	closed.Close()
	for i, c := range []struct {
		err   error
		field string // It is empty if the fault is ours.
	}{
		{errorOf(s.Submit(ctx, s.rules, sample.Of(1).Request("", 1))), "author"},
		{errorOf(s.Submit(ctx, s.rules, sample.Of(1).Request("bob", -1))), "arrival"},
		{errorOf(s.Submit(ctx, s.rules, intake.Request{Path: "nowhere", Author: "bob"})), "path"},
		{errorOf(s.Submit(ctx, s.rules, keyed)), "key"},
		{errorOf(s.Submit(ctx, s.rules, paid)), "payment"},
		{errorOf(s.Get(ctx, "abcdefabcdef")), "id"},
		{errorOf(s.Release(ctx, s.rules, id, "", "")), "id"},
		{errorOf(s.Record(ctx, s.rules, id, "", intake.Result{})), "result"},
		{errorOf(s.Select(ctx, ledger.Query{Limit: -1})), "limit"},
		{errorOf(s.Select(ctx, ledger.Query{Filter: ledger.Filter{Statuses: []intake.Status{"faild"}}})), "status"},
		{errorOf(s.Lease(ctx, s.rules, ledger.LeaseOptions{For: -1})), "for"},
		{s.Return(ctx, "none"), "token"},
		{errorOf(s.Submit(ctx, intake.Rules{Parity: true}, sample.Of(2).Request("bob", 2))), ""},
		{errorOf(closed.List(ctx)), ""},
	} {
		var field string
		if e, ok := errors.AsType[*intake.RequestError](c.err); ok {
			field = e.Field
		}
		if c.err == nil || field != c.field {
			t.Errorf("call %d: %v is about %q, want %q", i, c.err, field, c.field)
		}
	}
}
