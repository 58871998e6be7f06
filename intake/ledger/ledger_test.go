package ledger_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cacheon-go/cacheon/intake"
	"github.com/cacheon-go/cacheon/intake/internal/sample"
	"github.com/cacheon-go/cacheon/intake/ledger"
	"github.com/google/go-cmp/cmp"
)

var rules intake.Rules

func (f *fixture) history(id string) string {
	var lines []string
	for _, e := range must(f.History(f.t.Context(), id))(f.t) {
		lines = append(lines, fmt.Sprint(e.Cause, ":", e.Status))
	}
	return strings.Join(lines, " ")
}

func TestRetriesChangeNothing(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	keyed, placed := sample.Of(1).Request("alice", 0), sample.Of(2).Request("bob", 7)
	keyed.Key = "k1"
	var id string
	for range 2 {
		id = f.submit(rules, keyed).ID
		f.submit(rules, placed)
		must(f.Record(ctx, rules, id, "", sample.Pass(1, "1.1")))(t)
		must(f.Record(ctx, rules, id[:8], "k2", sample.Undecided()))(t)
		must(f.Record(ctx, rules, id, "k3", sample.Undecided()))(t)
		must(f.Release(ctx, rules, id, "k4", "lane repaired"))(t)
		f.reopen()
	}
	want := "submit:published record:reproduction_pending record:reproduction_pending record:held release:reproduction_pending"
	if got := f.history(id); got != want || len(f.list()) != 2 {
		t.Errorf("%d submissions, and the history\n%s, want\n%s", len(f.list()), got, want)
	}

	keyed.Author = "carol"
	if _, err := f.Submit(ctx, rules, keyed); !errors.Is(err, ledger.ErrKeyReused) {
		t.Errorf("a reused key gave %v", err)
	}
	if _, err := f.Record(ctx, rules, id, "k2", sample.Fail("candidate_slower")); !errors.Is(err, ledger.ErrKeyReused) {
		t.Errorf("a reused key gave %v", err)
	}
	for _, id := range []string{"", "%", id[:5], "' OR 1=1 --", strings.Repeat("0", 64)} {
		if _, err := f.Get(ctx, id); !errors.Is(err, ledger.ErrNotFound) {
			t.Errorf("Get(%q) gave %v", id, err)
		}
	}
}

func TestTheLastBlockDoesNotWrapAround(t *testing.T) {
	f := newFixture(t)
	f.submit(rules, sample.Of(1).Request("alice", math.MaxInt64))
	if s, err := f.Submit(t.Context(), rules, sample.Of(1).Request("bob", 0)); err == nil || f.list()[0].Status != intake.Published {
		t.Errorf("the later submission arrived at %+v", s.Arrival)
	}
}

func TestHistoryKeepsEvidenceAndIsAppendOnly(t *testing.T) {
	f := newFixture(t)
	copied := f.submit(rules, sample.Of(1).Request("bob", 2))
	f.record(rules, copied.ID, sample.Pass(1, "1.1"))
	original := f.submit(rules, sample.Of(1).Request("alice", 1))

	entries := must(f.History(t.Context(), copied.ID))(t)
	if got := f.history(copied.ID); got != "submit:published record:reproduction_pending rejudge:failed" {
		t.Fatal(got)
	}
	var res intake.Result
	if err := json.Unmarshal(entries[1].Evidence, &res); err != nil || !cmp.Equal(res, sample.Pass(1, "1.1")) {
		t.Errorf("the result's evidence is %s", entries[1].Evidence)
	}
	if !strings.Contains(string(entries[2].Evidence), original.ID) {
		t.Errorf("the rejudgement's evidence is %s", entries[2].Evidence)
	}
	for _, statement := range []string{"DELETE FROM history", "UPDATE history SET reason = ''"} {
		if _, err := rawSQL(t, f.path).Exec(statement); err == nil || !strings.Contains(err.Error(), "append-only") {
			t.Errorf("%s gave %v", statement, err)
		}
	}
}

func readFolder(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	for _, e := range must(os.ReadDir(dir))(t) {
		if !strings.HasSuffix(e.Name(), "-shm") { // only an index into the log
			files[e.Name()] = string(must(os.ReadFile(filepath.Join(dir, e.Name())))(t))
		}
	}
	return files
}

func TestForeignFilesAreRefusedUntouched(t *testing.T) {
	database := func(statements string) func(*testing.T, string) {
		return func(t *testing.T, path string) {
			db := rawSQL(t, path)
			must(db.Exec(statements))(t)
			db.Close()
		}
	}
	text := func(s string) func(*testing.T, string) {
		return func(t *testing.T, path string) { os.WriteFile(path, []byte(s), 0o644) }
	}
	for name, tt := range map[string]struct {
		make func(t *testing.T, path string)
		want error
	}{
		"text":           {text(strings.Repeat("id,status\n", 100)), ledger.ErrNotLedger},
		"one byte":       {text("\n"), ledger.ErrNotLedger},
		"other database": {database("CREATE TABLE notes (x)"), ledger.ErrNotLedger},
		"logged database": {func(t *testing.T, path string) { // as a crash leaves it
			live := filepath.Join(t.TempDir(), filepath.Base(path))
			must(rawSQL(t, live).Exec("PRAGMA journal_mode = WAL; CREATE TABLE notes (x)"))(t)
			os.CopyFS(filepath.Dir(path), os.DirFS(filepath.Dir(live)))
		}, ledger.ErrNotLedger},
		"newer ledger": {func(t *testing.T, path string) {
			openFixture(t, path).Close()
			database("PRAGMA user_version = 1000")(t, path)
		}, ledger.ErrNewerFormat},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			path := filepath.Join(dir, "file")
			tt.make(t, path)
			before := readFolder(t, dir)
			for _, open := range []func(context.Context, string) (*ledger.Ledger, error){ledger.Open, ledger.OpenReadOnly} {
				if _, err := open(t.Context(), path); !errors.Is(err, tt.want) {
					t.Errorf("got %v, want %v", err, tt.want)
				}
			}
			if !cmp.Equal(before, readFolder(t, dir)) {
				t.Error("the files were changed")
			}
		})
	}
}

func TestReadOnly(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a b?mode=ro#%41.db")
	if _, err := ledger.OpenReadOnly(t.Context(), path); !errors.Is(err, os.ErrNotExist) {
		t.Fatalf("a missing file gave %v", err)
	}
	openFixture(t, path).submit(rules, sample.Of(1).Request("alice", 0))
	l := must(ledger.OpenReadOnly(t.Context(), path))(t)
	defer l.Close()
	if _, err := l.Submit(t.Context(), rules, sample.Of(2).Request("bob", 0)); err == nil || len(must(l.List(t.Context()))(t)) != 1 {
		t.Errorf("a write gave %v", err)
	}
}

func TestConcurrentWritersAgreeOnOneOwner(t *testing.T) {
	path := filepath.Join(t.TempDir(), "intake.db")
	var wg sync.WaitGroup
	for i := range 8 {
		wg.Go(func() {
			l, err := ledger.Open(t.Context(), path)
			if err == nil {
				defer l.Close()
				_, err = l.Submit(t.Context(), rules, sample.Of(1).Request(fmt.Sprint("miner", i), 0))
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	all := openFixture(t, path).list()
	if diff := cmp.Diff([]intake.Tally{{Code: "copy_of", Count: 7}}, intake.Failures(all)); diff != "" || all[0].Status != intake.Published {
		t.Errorf("the first is %s\n%s", all[0].Status, diff)
	}
}

func TestReadersPassAWriterAndWritersCanGiveUp(t *testing.T) {
	f := newFixture(t)
	f.submit(rules, sample.Of(1).Request("alice", 0))
	writer := must(rawSQL(t, f.path).Begin())(t)
	defer writer.Rollback()
	must(writer.Exec("DELETE FROM postings"))(t)

	if len(f.list()) != 1 {
		t.Error("the reader saw nothing")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := f.Submit(ctx, rules, sample.Of(2).Request("bob", 0)); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a blocked writer gave %v", err)
	}
}

func TestADamagedRowIsNamed(t *testing.T) {
	for _, state := range []string{"'{}'", "'null'", "'[1'", "json_set(state, '$.id', 'ab')", "json_set(state, '$.status', 'qualified')", "json_remove(state, '$.own')", "json_remove(state, '$.arrival')"} {
		f := newFixture(t)
		id := f.submit(rules, sample.Of(1).Request("alice", 0)).ID
		must(rawSQL(t, f.path).Exec("UPDATE submissions SET state = " + state))(t)
		if _, err := f.List(t.Context()); err == nil || !strings.Contains(err.Error(), `damaged submission, "`+id) {
			t.Errorf("a state of %s gave %v", state, err)
		}
	}
}

func TestASecondPaymentIsNotDropped(t *testing.T) {
	f, req := newFixture(t), sample.Of(1).Request("alice", 7)
	req.Payment = "tx-1"
	f.submit(rules, req)
	req.Payment = "tx-2"
	if _, err := f.Submit(t.Context(), rules, req); err == nil || !strings.Contains(err.Error(), `"tx-1"`) {
		t.Errorf("got %v", err)
	}
}

func TestRelatedToOneWithNoArrival(t *testing.T) {
	f := newFixture(t)
	original := f.submit(rules, sample.Of(1).Request("alice", 7))
	s, _, err := rules.Admit(t.Context(), sample.Of(1, 2).Request("bob", 0))
	if related := must(f.Related(t.Context(), s))(t); err != nil || len(related) != 1 || related[0].ID != original.ID {
		t.Errorf("%d are related; %v", len(related), err)
	}
}
