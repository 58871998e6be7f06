package intake_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/intake"
	"github.com/cacheon-go/cacheon/intake/internal/sample"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/google/go-cmp/cmp"
)

func queued() intake.Submission {
	d := intake.Disposition{Status: intake.Published, Charged: true}
	return intake.Submission{Author: "alice", Arena: "here", Disposition: d, Own: d}.Arrive(intake.Arrival{Block: 100})
}

func screen(d problem.Verdict, overran bool) intake.Result {
	return intake.Result{Stage: intake.Screen, Decision: d, Overran: overran}
}

// outcome sums up a disposition, or the code of a refusal.
func outcome(s intake.Submission, err error) string {
	if list, ok := errors.AsType[problem.List](err); ok {
		return "refused " + list[0].Code
	}
	return strings.Join(strings.Fields(fmt.Sprint(s.Status, " ", s.Decision, " ", s.Reason, " ", s.Speedup)), " ")
}

func recordAll(t *testing.T, rules intake.Rules, s intake.Submission, results ...intake.Result) intake.Submission {
	t.Helper()
	for _, res := range results {
		var err error
		if s, err = rules.Record(s, res); err != nil {
			t.Fatal(err)
		}
	}
	return s
}

func TestRecord(t *testing.T) {
	type results = []intake.Result
	pass, again, noise := sample.Pass(1, "1.138"), sample.Pass(2, "1.010"), sample.Undecided()
	unsure := screen(intake.NoDecision, false)
	elsewhere := again
	elsewhere.Arena = "elsewhere"
	for _, tt := range []struct {
		name         string
		results      results
		want, parity string // parity is given where it differs
	}{
		{"screen fails", results{screen(intake.Fail, false)}, "failed FAIL screen_rejected", ""},
		{"screen passes", results{screen(intake.Pass, false)}, "promoted screen_promoted", ""},
		{"screen fails late", results{screen(intake.Fail, true)}, "failed FAIL screen_rejected", "promoted screen_promoted"},
		{"screen undecided", results{unsure}, "published screen_retry", "promoted screen_promoted"},
		{"screened twice", results{screen(intake.Pass, false), screen(intake.Pass, false)}, "refused result_unexpected", ""},
		{"first run fails", results{sample.Fail("candidate_slower")}, "failed FAIL candidate_slower", ""},
		{"reproduction fails", results{pass, sample.Fail("graph_replay_failed")}, "failed FAIL graph_replay_failed", ""},
		{"undecided twice", results{noise, noise}, "published qualification_requeue", ""},
		{"bisected", results{{Decision: intake.NoDecision, Bisect: true}}, "published qualification_bisect", ""},
		{"undecided thrice", results{noise, noise, noise}, "held qualification_requeue", ""},
		{"result while held", results{noise, noise, noise, pass}, "refused result_unexpected", ""},
		{"first pass", results{pass}, "reproduction_pending reproduction_pending", ""},
		{"reproduction is screened", results{pass, screen(intake.Pass, false)}, "promoted screen_promoted", ""},
		{"reproduction undecided", results{pass, noise}, "reproduction_pending qualification_requeue", ""},
		{"a pass is an attempt", results{pass, noise, noise}, "held qualification_requeue", ""},
		{"pair settles at the smaller", results{pass, again}, "qualified PASS qualified 1.01", ""},
		{"smaller as a number", results{sample.Pass(1, "9.5"), sample.Pass(2, "10")}, "qualified PASS qualified 9.5", ""},
		{"same pass twice", results{pass, pass}, "refused pair_not_independent", ""},
		{"pair across arenas", results{pass, elsewhere}, "refused result_unexpected", ""},
		{"result after the end", results{pass, again, noise}, "refused result_unexpected", ""},
		{"no gain", results{sample.Pass(1, "1.0")}, "refused result_invalid", ""},
		{"exponent", results{sample.Pass(1, "1e1")}, "refused result_invalid", ""},
		{"decimal comma", results{sample.Pass(1, "1,02")}, "refused result_invalid", ""},
		{"unbound pass", results{{Decision: intake.Pass, Speedup: "1.1"}}, "refused result_invalid", ""},
		{"fail without a reason", results{{Decision: intake.Fail}}, "refused result_invalid", ""},
		{"no decision named", results{{}}, "refused result_invalid", ""},
	} {
		for _, parity := range []bool{false, true} {
			rules, last := intake.Rules{Parity: parity}, len(tt.results)-1
			before := recordAll(t, rules, queued(), tt.results[:last]...)
			after, err := rules.Record(before, tt.results[last])
			want := tt.want
			if parity && tt.parity != "" {
				want = tt.parity
			}
			if got := outcome(after, err); got != want || !after.Charged {
				t.Errorf("%s, parity %v: got %q, charged %v; want %q", tt.name, parity, got, after.Charged, want)
			}
			if diff := cmp.Diff(before, after); err != nil && diff != "" {
				t.Errorf("%s: a refused result changed the submission:\n%s", tt.name, diff)
			}
		}
	}
}

// Giving any field of the second binding the first's value where they differ,
// or another value where they agree, must break the pair.
func TestPairChecksEveryField(t *testing.T) {
	first, second := sample.Pass(1, "1.2"), sample.Pass(2, "1.1")
	first.Binding.Lanes = intake.Lanes{Baseline: "0-3", Candidate: "4-7", Thresholds: "t", Schedule: "v8", Workload: "w"}
	second.Binding.Lanes = intake.Lanes{Baseline: "4-7", Candidate: "0-3", Thresholds: "t", Schedule: "v8", Workload: "w"}
	pending := recordAll(t, intake.Rules{}, queued(), first)
	if s := recordAll(t, intake.Rules{}, pending, second); s.Detail != "the speedups 1.1 and 1.2 lie 9.09% apart" {
		t.Fatalf("the intact pair gave %+v", s.Disposition)
	}

	var spoil func(name string, a, b reflect.Value)
	spoil = func(name string, a, b reflect.Value) {
		old := reflect.ValueOf(b.Interface())
		switch {
		case b.Kind() == reflect.Struct:
			for i := range b.NumField() {
				spoil(name+"."+b.Type().Field(i).Name, a.Field(i), b.Field(i))
			}
			b.SetZero()
		case a.Equal(b):
			b.SetString("other")
		default:
			b.Set(a)
		}
		if s, err := (intake.Rules{}).Record(pending, second); err == nil {
			t.Errorf("with %s spoilt, the submission is %s", name, s.Status)
		}
		b.Set(old)
	}
	spoil("Binding", reflect.ValueOf(first.Binding), reflect.ValueOf(&second.Binding).Elem())

	first.Binding.Audit, second.Binding.Audit = intake.Audit{}, intake.Audit{}
	if s := recordAll(t, intake.Rules{}, queued(), first, second); s.Status != intake.Qualified {
		t.Errorf("a pair on lanes alone is %s", s.Status)
	}
	first.Binding.Lanes = intake.Lanes{}
	if got := outcome(intake.Rules{}.Record(queued(), first)); got != "refused result_invalid" {
		t.Errorf("with neither audit nor lanes: %s", got)
	}
}

func TestHoldAndRelease(t *testing.T) {
	var rules intake.Rules
	noise, unsure := sample.Undecided(), screen(intake.NoDecision, false)
	var got []string
	for _, results := range [][]intake.Result{{unsure, unsure, unsure}, {sample.Pass(1, "1.1"), noise, noise}, {noise}} {
		s := recordAll(t, rules, queued(), results...)
		got = append(got, outcome(s, nil)+" -> "+outcome(rules.Release(s, "lane repaired")))
	}
	want := []string{
		"held screen_held -> published hold_released",
		"held qualification_requeue -> reproduction_pending hold_released",
		"published qualification_requeue -> refused result_unexpected",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestExpire(t *testing.T) {
	var rules intake.Rules
	pass := sample.Pass(1, "1.1")
	pass.Block = 300
	const expired = "expired NO_DECISION finalized_block_sla_expired"
	for _, tt := range []struct {
		s     intake.Submission
		block int64
		want  string
	}{
		{queued(), 500_099, "published"},
		{queued(), 500_100, expired},
		{recordAll(t, rules, queued(), pass), 500_299, "reproduction_pending reproduction_pending"},
		{recordAll(t, rules, queued(), pass), 500_300, expired},
		{recordAll(t, rules, queued(), sample.Fail("candidate_slower")), 1e9, "failed FAIL candidate_slower"},
	} {
		if s := rules.Expire(tt.s, tt.block); outcome(s, nil) != tt.want || !s.Charged {
			t.Errorf("at block %d: %+v, want %s and charged", tt.block, s.Disposition, tt.want)
		}
	}
}

func TestWinner(t *testing.T) {
	var rivals []intake.Submission
	for i, pair := range [][2]string{{"1.5", "1.02"}, {"1.03", "1.04"}, {"1.030", "1.9"}} {
		s := queued().Arrive(intake.Arrival{Block: int64(10 - i)})
		rivals = append(rivals, recordAll(t, intake.Rules{}, s, sample.Pass(1, pair[0]), sample.Pass(2, pair[1])))
	}
	lone := recordAll(t, intake.Rules{}, queued(), sample.Pass(1, "3"))
	if s, ok := intake.Winner(append(rivals, lone)); !ok || s.Arrival.Block != 8 {
		t.Errorf("the winner arrived at block %d, want 8", s.Arrival.Block)
	}
	if _, ok := intake.Winner([]intake.Submission{lone}); ok {
		t.Error("a lone PASS won")
	}
}

func TestExplain(t *testing.T) {
	for reason, want := range map[string]string{
		"copy_of:validator_reference:library-a.py": "copy_of",
		"duplicate_of:0123:candidate_slower":       "duplicate_of",
		"graph_shape_coverage_incomplete":          "graph_shape_coverage_incomplete",
		"controller_restart_during_screen":         "controller_restart_during_screen",
		"arena_screen_capacity_hold":               "arena_screen_capacity_hold",
	} {
		if e, ok := intake.Explain(reason); !ok || e.Code != want || e.Cause == "" || e.Next == "" {
			t.Errorf("Explain(%q) = %+v, %v", reason, e, ok)
		}
	}
	if e, ok := intake.Explain("novel:x"); ok || e != (intake.Explanation{Code: "novel:x"}) {
		t.Errorf("an unknown reason gave %+v, %v", e, ok)
	}
}

func TestADamagedPassIsRefused(t *testing.T) {
	for _, speedup := range []string{"", "0", "1,2"} {
		s := intake.Submission{Passes: []intake.Result{sample.Pass(1, speedup)}}
		if _, err := (intake.Rules{}).Record(s, sample.Pass(2, "1.1")); err == nil {
			t.Errorf("a first PASS of %q made a pair", speedup)
		}
	}
}

func TestAPassMustReachItsBar(t *testing.T) {
	var rules intake.Rules
	pass := func(run int, speedup, required string) intake.Result {
		res := sample.Pass(run, speedup)
		res.Required = required
		return res
	}
	for required, want := range map[string]string{"1.05": "refused result_invalid", "0.005": "refused result_invalid", "1.010": "reproduction_pending reproduction_pending"} {
		if got := outcome(rules.Record(queued(), pass(1, "1.01", required))); got != want {
			t.Errorf("1.01 against %s: %s", required, got)
		}
	}

	// Stored data may hold such a PASS.
	s := recordAll(t, rules, queued(), pass(1, "1.01", ""))
	s.Passes[0].Required = "1.05"
	if s = recordAll(t, rules, s, pass(2, "1.06", "1.05")); s.Status != intake.ReproductionPending {
		t.Errorf("a stored miss and one PASS are %s", s.Status)
	}
	if s = recordAll(t, rules, s, pass(3, "1.07", "1.05")); s.Speedup != "1.06" {
		t.Errorf("the true pair settled at %q", s.Speedup)
	}
	s.Passes[0].Required = "1.1"
	if _, ok := intake.Winner([]intake.Submission{s}); ok {
		t.Error("a pair with a miss won")
	}
}

func admit(t *testing.T, b sample.Bundle, author string, block int64) intake.Submission {
	t.Helper()
	s, _, err := intake.Rules{}.Admit(t.Context(), b.Request(author, block))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestAReportServesOnlyItsOwnBundle(t *testing.T) {
	banned := sample.Bundle{Works: []int{2}, Extra: "import socket\n"} // It fails before any code runs.
	junk := filepath.Join(t.TempDir(), "b.tar.gz")
	if err := os.WriteFile(junk, []byte("404"), 0o644); err != nil {
		t.Fatal(err)
	}
	honest := admit(t, sample.Of(1), "alice", 1)
	for _, req := range []intake.Request{banned.Request("bob", 2), {Path: junk}} {
		report, err := intake.Check(t.Context(), req, intake.Options{})
		if err != nil {
			t.Fatal(err)
		}
		if got := outcome(intake.Rules{}.Record(honest, report.ScreenResult())); got != "refused result_unexpected" {
			t.Errorf("the report on %q made another bundle %s", report.Hash, got)
		}
		if report.Hash == "" {
			continue
		}
		own := honest
		own.Hash = report.Hash
		if got := outcome(intake.Rules{}.Record(own, report.ScreenResult())); got != "failed FAIL screen_rejected" {
			t.Errorf("the report made its own bundle %s", got)
		}
		own.Bound, own.Arena = true, "elsewhere"
		if got := outcome(intake.Rules{}.Record(own, report.ScreenResult())); got != "refused result_unexpected" {
			t.Errorf("the report made its bundle in another arena %s", got)
		}
	}
}

func TestNoArrivalGivesNoPriority(t *testing.T) {
	var rules intake.Rules
	decide := func(all ...intake.Submission) []intake.Submission {
		all, err := rules.Decide(all)
		if err != nil {
			t.Fatal(err)
		}
		return all
	}
	work := sample.Of(1)
	original, unplaced := admit(t, work, "zoe", 5), admit(t, work, "bob", 0)
	if all := decide(unplaced, original); all[0].ID != original.ID || all[0].Status != intake.Published || all[1].ID != unplaced.ID || all[1].CopyOf != original.ID {
		t.Errorf("%s is %s, and %s is %s", all[0].Author, all[0].Status, all[1].Author, all[1].Status)
	}
	if s, err := rules.Copy(original, []intake.Submission{unplaced}); err != nil || s.CopyOf != "" {
		t.Errorf("Copy made the original %s, %v", s.Reason, err)
	}

	// Once decided, a submission keeps its place ahead of those that follow.
	for _, block := range []int64{0, 5} {
		if all := decide(decide(unplaced)[0], admit(t, work, "amy", block)); all[0].Author != "bob" || all[1].CopyOf != unplaced.ID {
			t.Errorf("a copy at block %d is %s", block, all[1].Status)
		}
	}

	rival := admit(t, work, "amy", 0)
	_, decideErr := rules.Decide([]intake.Submission{unplaced, rival})
	_, copyErr := rules.Copy(unplaced, []intake.Submission{rival})
	for _, err := range []error{decideErr, copyErr} {
		if err == nil || !strings.Contains(err.Error(), "no arrival") {
			t.Errorf("two authors with no arrival gave %v", err)
		}
	}
}
