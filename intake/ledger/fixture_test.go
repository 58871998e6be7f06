package ledger_test

import (
	"database/sql"
	"path/filepath"
	"testing"

	"github.com/cacheon-go/cacheon/intake"
	"github.com/cacheon-go/cacheon/intake/ledger"
)

// A fixture is an open ledger whose calls fail the test on an error.
type fixture struct {
	*ledger.Ledger
	t    testing.TB
	path string
}

func newFixture(t testing.TB) *fixture {
	return openFixture(t, filepath.Join(t.TempDir(), "intake.db"))
}

func openFixture(t testing.TB, path string) *fixture {
	t.Helper()
	f := &fixture{Ledger: must(ledger.Open(t.Context(), path))(t), t: t, path: path}
	t.Cleanup(func() { f.Close() })
	return f
}

func must[T any](v T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

func (f *fixture) reopen() {
	if err := f.Close(); err != nil {
		f.t.Fatal(err)
	}
	f.Ledger = must(ledger.Open(f.t.Context(), f.path))(f.t)
}

func (f *fixture) submit(rules intake.Rules, req intake.Request) intake.Submission {
	f.t.Helper()
	return must(f.Submit(f.t.Context(), rules, req))(f.t)
}

func (f *fixture) record(rules intake.Rules, id string, results ...intake.Result) (s intake.Submission) {
	f.t.Helper()
	for _, res := range results {
		s = must(f.Record(f.t.Context(), rules, id, "", res))(f.t)
	}
	return s
}

func (f *fixture) get(id string) intake.Submission { return must(f.Get(f.t.Context(), id))(f.t) }
func (f *fixture) list() []intake.Submission       { return must(f.List(f.t.Context()))(f.t) }

// rawSQL opens a file as a researcher would.
func rawSQL(t testing.TB, path string) *sql.DB {
	db := must(sql.Open("sqlite", path))(t)
	t.Cleanup(func() { db.Close() })
	return db
}
