package ledger_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/cacheon-go/cacheon/copydetect"
	"github.com/cacheon-go/cacheon/intake"
	"github.com/cacheon-go/cacheon/intake/internal/sample"
	"github.com/cacheon-go/cacheon/intake/ledger"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/google/go-cmp/cmp"
)

func codeOf(t *testing.T, work int) []*copydetect.Code {
	return []*copydetect.Code{must(copydetect.LoadCode(fstest.MapFS{"k.py": sample.Of(work).FS()["k.py"]}))(t)}
}

func TestOtherRulesAreRefused(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	pinned := intake.Rules{Copies: copydetect.Options{Library: codeOf(t, 8)}}
	id := f.submit(pinned, sample.Of(1).Request("alice", 5)).ID
	f.submit(pinned, sample.Of(1).Request("bob", 6))
	f.reopen()
	before := f.list()

	reference := must(copydetect.Take(must(manifest.Load(sample.Of(1).FS()))(t)))(t)
	for name, change := range map[string]func(*intake.Rules){
		"parity":      func(r *intake.Rules) { r.Parity = true },
		"retry_limit": func(r *intake.Rules) { r.RetryLimit = 1 },
		"age_limit":   func(r *intake.Rules) { r.AgeLimit = 1 },
		"public":      func(r *intake.Rules) { r.Copies.Public = codeOf(t, 1) },
		"library":     func(r *intake.Rules) { r.Copies.Library = codeOf(t, 1) },
		"references":  func(r *intake.Rules) { r.Copies.References = []copydetect.Entry{{ID: "r", Fingerprint: reference}} },
	} {
		other := pinned
		change(&other)
		_, err := f.Submit(ctx, other, sample.Of(1, 2).Request("carol", 1))
		errs := []error{err}
		if name == "parity" || strings.HasSuffix(name, "_limit") {
			_, recordErr := f.Record(ctx, other, id, "", sample.Undecided())
			_, releaseErr := f.Release(ctx, other, id, "", "")
			_, expireErr := f.Expire(ctx, other, 100)
			errs = append(errs, recordErr, releaseErr, expireErr)
		}
		for _, err := range errs {
			if !errors.Is(err, ledger.ErrOtherRules) || !strings.Contains(err.Error(), "setting "+name) {
				t.Errorf("another %s gave %v", name, err)
			}
		}
	}
	if diff := cmp.Diff(before, f.list()); diff != "" {
		t.Error(diff)
	}

	// The same settings may be spelt otherwise, and a result needs no library.
	f.submit(intake.Rules{RetryLimit: 3, Copies: copydetect.Options{Library: append(codeOf(t, 8), nil)}}, sample.Of(3).Request("dan", 0))
	f.record(intake.Rules{}, id, sample.Undecided())
}

func TestPinJudgesNobodyAgain(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	winner := f.submit(rules, sample.Of(1).Request("alice", 5))
	grown := intake.Rules{Copies: copydetect.Options{Library: codeOf(t, 1)}}
	if changed := must(f.Pin(ctx, grown))(t); !slices.Equal(changed, []string{"library"}) {
		t.Errorf("%v changed", changed)
	}
	if _, err := f.Submit(ctx, rules, sample.Of(2).Request("bob", 0)); !errors.Is(err, ledger.ErrOtherRules) {
		t.Errorf("the former rules gave %v", err)
	}
	if _, err := f.Pin(ctx, intake.Rules{Parity: true}); !errors.Is(err, ledger.ErrOtherRules) {
		t.Errorf("a change of parity gave %v", err)
	}

	// This late arrival shares code with the winner, so the winner is looked at again.
	late := f.submit(grown, sample.Of(1, 2).Request("alice", 1))
	if got := f.history(winner.ID); got != "submit:published" || !strings.HasPrefix(late.CopyOf, "validator_reference:") {
		t.Errorf("the winner's history is %s, and the late arrival is %s", got, late.Reason)
	}
}
