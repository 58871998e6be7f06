package ledger

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/cacheon-go/cacheon/intake"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// Errors that callers may test for with [errors.Is]. ErrNotFound, ErrKeyReused and
// ErrLeaseLost come within an [intake.RequestError].
var (
	ErrNotLedger   = errors.New("the file is not a ledger")
	ErrNewerFormat = errors.New("the ledger was written by a newer release")
	ErrNotFound    = errors.New("no such submission")
	ErrKeyReused   = errors.New("the key was already used for a different call")
	ErrOtherRules  = errors.New("the ledger is kept under other rules")
	ErrNoWork      = errors.New("no submission is waiting for a worker")
	ErrLeaseLost   = errors.New("the lease is not held")
)

func badRequest(field, format string, args ...any) error {
	return &intake.RequestError{Field: field, Err: fmt.Errorf(format, args...)}
}

// A Ledger is an open ledger file. It is safe for concurrent use.
type Ledger struct {
	db *sql.DB
	// detached is the file's path if SQLite cannot share it; see [readDetached].
	detached string
}

// Open opens a ledger, and creates it if the file is absent or empty. A file
// that is no ledger, or is from a newer release, is refused untouched. One
// in an older format is migrated.
func Open(ctx context.Context, path string) (*Ledger, error) { return open(ctx, path, true) }

// OpenReadOnly opens an existing ledger for calls that record nothing. It
// needs no right to write to the file or its folder, and migrates nothing.
func OpenReadOnly(ctx context.Context, path string) (*Ledger, error) { return open(ctx, path, false) }

// Close closes the file.
func (l *Ledger) Close() error {
	if l == nil || l.db == nil {
		return errNotOpen
	}
	return l.db.Close()
}

var errNotOpen = errors.New("the ledger is not open; use Open or OpenReadOnly")

func open(ctx context.Context, path string, write bool) (_ *Ledger, err error) {
	defer func() {
		if code := sqliteCode(err); code == sqlite3.SQLITE_NOTADB {
			err = ErrNotLedger
		}
		if err != nil {
			err = fmt.Errorf("ledger %s: %w", path, err)
		}
	}()
	if err := checkPath(path, write); err != nil {
		return nil, err
	}
	// When the last writable connection closes, SQLite merges a leftover log into the database. A
	// file that has a log is therefore identified read-only, so that a foreign one is never
	// changed.
	if _, err := os.Stat(path + "-wal"); err == nil {
		if err := probe(ctx, path); errors.Is(err, ErrNotLedger) || errors.Is(err, ErrNewerFormat) {
			return nil, err
		}
	}

	options := "mode=rw&_pragma=query_only(1)"
	if write {
		options = "mode=rwc&_txlock=immediate&_pragma=synchronous(full)&_pragma=foreign_keys(1)"
	}
	db, err := connect(path, options)
	if err != nil {
		return nil, err
	}
	l := &Ledger{db: db}
	err = retryBusy(ctx, func() error { return l.prepare(ctx, write) })
	if code := sqliteCode(err); !write && (code == sqlite3.SQLITE_READONLY || code == sqlite3.SQLITE_CANTOPEN) {
		if l.detached, err = absolute(path); err == nil {
			err = l.prepare(ctx, write)
		}
	}
	if err != nil {
		db.Close()
		return nil, err
	}
	return l, nil
}

func checkPath(path string, write bool) error {
	info, err := os.Stat(path)
	switch {
	case path == "":
		return errors.New("no file was named")
	case err == nil && !info.Mode().IsRegular():
		return ErrNotLedger
	case err == nil && info.Size() == 1: // SQLite would take it for empty and overwrite it
		return ErrNotLedger
	case write && errors.Is(err, os.ErrNotExist):
		_, err = os.Stat(filepath.Dir(path))
	}
	return err
}

func connect(path, options string) (*sql.DB, error) {
	abs, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	// SQLite's own wait ignores contexts, so it is short and retryBusy does the rest.
	uri := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(abs), "/"), RawQuery: options + "&_pragma=busy_timeout(200)"}
	return sql.Open("sqlite", uri.String())
}

func probe(ctx context.Context, path string) error {
	db, err := connect(path, "mode=ro")
	if err != nil {
		return err
	}
	defer db.Close()
	_, err = identify(ctx, db)
	return err
}

// lockTimeout bounds the wait for another writer, if the context does not.
const lockTimeout = 5 * time.Minute

// retryBusy calls f again for as long as another connection holds the lock that it
// needs, or writes while it reads without one.
func retryBusy(ctx context.Context, f func() error) error {
	for start := time.Now(); ; {
		err := f()
		if sqliteCode(err) != sqlite3.SQLITE_BUSY && err != errChanged || time.Since(start) > lockTimeout {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Millisecond):
		}
	}
}

// sqliteCode returns the primary result code in err, or 0.
func sqliteCode(err error) int {
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		return e.Code() & 0xff
	}
	return 0
}
