package ledger_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/intake"
	"github.com/cacheon-go/cacheon/intake/internal/sample"
	"github.com/cacheon-go/cacheon/intake/ledger"
	"github.com/google/go-cmp/cmp"
)

func writeFile(t *testing.T, path string, data []byte) string {
	if err := os.WriteFile(path, data, 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

// version1 returns the path of a copy of the first release's ledger.
func version1(t *testing.T) string {
	return writeFile(t, filepath.Join(t.TempDir(), "v1.db"), must(os.ReadFile("testdata/v1.db"))(t))
}

func (f *fixture) checkHoldsVersion1() (want []intake.Submission) {
	f.t.Helper()
	if err := json.Unmarshal(must(os.ReadFile("testdata/v1.json"))(f.t), &want); err != nil {
		f.t.Fatal(err)
	}
	if diff := cmp.Diff(want, f.list()); diff != "" {
		f.t.Fatal(diff)
	}
	return want
}

// testdata/v1.db was written by the first release, and must open whole in every
// later one. Never regenerate it: add a file for each new format version.
func TestVersion1StillOpens(t *testing.T) {
	f := openFixture(t, version1(t))
	all := f.checkHoldsVersion1()
	if _, err := f.Submit(t.Context(), intake.Rules{Parity: true}, sample.Of(1).Request("bob", 1)); !errors.Is(err, ledger.ErrOtherRules) {
		t.Errorf("parity, which the file was not written under, gave %v", err)
	}
	if got := f.history(all[0].ID); got != "submit:published record:reproduction_pending record:qualified" {
		t.Error(got)
	}

	// What it holds still bears on new calls: priority, replay, keys and a first PASS.
	keyed := sample.Of(1).Request("alice", 0)
	keyed.Key, keyed.Payment = "first", "tx-1"
	got := []string{
		f.submit(rules, sample.Of(1, 9).Request("newcomer", 0)).Reason,
		f.submit(rules, sample.Of(2).Request("carol", 0)).Reason,
		f.submit(rules, keyed).ID,
		f.record(rules, all[4].ID, sample.Pass(2, "1.05")).Speedup,
	}
	if diff := cmp.Diff([]string{"copy_of:" + all[0].ID, fmt.Sprintf("duplicate_of:%.16s:candidate_slower", all[2].ID), all[0].ID, "1.03"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestReadingMigratesNothing(t *testing.T) {
	path := version1(t)
	f := &fixture{Ledger: must(ledger.OpenReadOnly(t.Context(), path))(t), t: t}
	all := f.checkHoldsVersion1()
	page := must(f.Select(t.Context(), ledger.Query{Filter: ledger.Filter{Rules: "2026-08", Arena: catalog.DefaultArena().Name}}))(t)
	if winners := must(f.Crowns(t.Context()))(t); len(page.Submissions) != len(all) || winners != nil {
		t.Errorf("%d of %d submissions are under August's rules and arena, with the winners %v", len(page.Submissions), len(all), winners)
	}
	f.Close()
	if !bytes.Equal(must(os.ReadFile(path))(t), must(os.ReadFile("testdata/v1.db"))(t)) {
		t.Error("the file was changed")
	}
}

// A process that is killed while it migrates leaves the old file and some start
// of the write-ahead log.
func TestAKilledMigrationLosesNothing(t *testing.T) {
	live := openFixture(t, version1(t))
	log := must(os.ReadFile(live.path + "-wal"))(t)
	const state = `SELECT user_version || ' ' || (SELECT count(*) FROM sqlite_schema WHERE tbl_name IN ('settings', 'leases', 'crowns', 'disclosures')) || ' ' ||
		(SELECT count(*) FROM history) || ' ' || (SELECT count(*) FROM calls) || ' ' || (SELECT count(*) FROM postings) FROM pragma_user_version`
	describe := func(path string) (text string) {
		db := rawSQL(t, path)
		defer db.Close()
		if err := db.QueryRow(state).Scan(&text); err != nil {
			t.Fatal(err)
		}
		return text
	}
	before, after := describe(version1(t)), describe(live.path)
	const cuts = 16
	for i := range cuts + 1 {
		path := version1(t)
		writeFile(t, path+"-wal", log[:len(log)*i/cuts])
		want := before
		if i == cuts {
			want = after
		}
		if got := describe(path); got != want || !slices.Equal(strings.Fields(before)[2:], strings.Fields(after)[2:]) || before == after {
			t.Errorf("with %d/%d of the log the file is %q; it was %q and becomes %q", i, cuts, got, before, after)
		}
		f := openFixture(t, path)
		if f.checkHoldsVersion1(); describe(path) != after {
			t.Errorf("with %d/%d of the log the migration was not finished", i, cuts)
		}
	}
}
