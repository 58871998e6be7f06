package ledger

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/cacheon-go/cacheon/copydetect"
	"github.com/cacheon-go/cacheon/intake"
	"github.com/cacheon-go/cacheon/internal/text/canonjson"
)

type querier interface {
	QueryRowContext(context.Context, string, ...any) *sql.Row
}

// A txn reads and writes submissions within one transaction.
type txn struct {
	ctx      context.Context
	tx       *sql.Tx
	postings *sql.Stmt // prepared on first use; the transaction closes it
}

var readOnly = &sql.TxOptions{ReadOnly: true}

// transact runs f in a transaction, from the start again if the file was locked.
func (l *Ledger) transact(ctx context.Context, opts *sql.TxOptions, f func(*txn) error) error {
	if l == nil || l.db == nil {
		return errNotOpen
	}
	run := func(db *sql.DB) error {
		tx, err := db.BeginTx(ctx, opts)
		if err != nil {
			return err
		}
		defer tx.Rollback()
		if err := f(&txn{ctx: ctx, tx: tx}); err != nil {
			return err
		}
		return tx.Commit()
	}
	return retryBusy(ctx, func() error {
		if l.detached != "" {
			return readDetached(l.detached, run)
		}
		return run(l.db)
	})
}

// within returns what f gives in a transaction, once that has been committed.
func within[T any](ctx context.Context, l *Ledger, opts *sql.TxOptions, f func(*txn) (T, error)) (v T, err error) {
	err = l.transact(ctx, opts, func(t *txn) error {
		v, err = f(t)
		return err
	})
	if err != nil {
		var zero T
		return zero, err
	}
	return v, nil
}

const arrivalOrder = "block, event, subindex, author, hash"

// load returns, in arrival order, the submissions that meet an SQL condition.
func (t *txn) load(where string, args ...any) ([]intake.Submission, error) {
	return t.loadFirst(noLimit, where, args...)
}

// noLimit is the LIMIT at which SQLite returns all rows.
const noLimit = -1

func (t *txn) loadFirst(limit int, where string, args ...any) ([]intake.Submission, error) {
	rows, err := t.tx.QueryContext(t.ctx, "SELECT id, author, block, event, subindex, hash, status, state, data FROM submissions LEFT JOIN fingerprints USING (seq) WHERE "+where+" ORDER BY "+arrivalOrder+" LIMIT "+strconv.Itoa(limit), args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var found []intake.Submission
	for rows.Next() {
		var state []byte
		var s, row intake.Submission
		at := &row.Arrival
		if err := rows.Scan(&row.ID, &row.Author, &at.Block, &at.Event, &at.Subindex, &row.Hash, &row.Status, &state, &s.Fingerprint); err != nil {
			return nil, err
		}
		err := json.Unmarshal(state, &s)
		if err == nil && (s.ID != row.ID || !canonjson.IsDigest(s.ID) || s.Compare(row) != 0 || s.Status != row.Status || s.Own.Status == "") {
			err = errors.New("its state does not agree with its columns")
		}
		if err != nil {
			return nil, fmt.Errorf("the ledger holds a damaged submission, %.64q: %w", row.ID, err)
		}
		found = append(found, s)
	}
	return found, rows.Err()
}

// minPrefix is the shortest start of an ID that may stand for it.
const minPrefix = 6

func (t *txn) get(id string) (intake.Submission, error) {
	var found []intake.Submission
	var err error
	if len(id) >= minPrefix {
		found, err = t.load("id >= lower(?1) AND id < lower(?1) || 'g'", id)
	}
	switch {
	case err != nil:
		return intake.Submission{}, err
	case len(found) == 0:
		return intake.Submission{}, badRequest("id", "%w: %.80q; give its ID, or at least the first %d digits", ErrNotFound, id, minPrefix)
	case len(found) > 1:
		return intake.Submission{}, badRequest("id", "%d submissions have an ID that starts with %q; give more digits", len(found), id)
	}
	return found[0], nil
}

func (t *txn) twins(hash string) ([]intake.Submission, error) {
	if hash == "" {
		return nil, nil
	}
	return t.load("hash = ?", hash)
}

// rivals returns the few earlier submissions that s may have copied.
func (t *txn) rivals(s intake.Submission) ([]intake.Submission, error) {
	if s.Fingerprint == nil {
		return nil, nil
	}
	var print copydetect.Fingerprint
	err := print.UnmarshalBinary(s.Fingerprint)
	if err == nil && t.postings == nil {
		t.postings, err = t.tx.PrepareContext(t.ctx, `SELECT seq FROM postings WHERE key = ? AND (block, event, subindex) <= (?, ?, ?)
			ORDER BY block, event, subindex, seq LIMIT ?`)
	}
	if err != nil {
		return nil, err
	}
	// Without a context to watch, the driver starts no goroutine for each of these tiny queries.
	ctx := context.WithoutCancel(t.ctx)
	seqs, err := print.Candidates(func(key int64, limit int) ([]int64, error) {
		return integers(t.postings.QueryContext(ctx, key, s.Arrival.Block, s.Arrival.Event, s.Arrival.Subindex, limit))
	})
	if err != nil || len(seqs) == 0 {
		return nil, err
	}
	list, _ := json.Marshal(seqs)
	found, err := t.load("seq IN (SELECT value FROM json_each(?))", string(list))
	return slices.DeleteFunc(found, func(r intake.Submission) bool { return r.Compare(s) >= 0 }), err
}

func integers(rows *sql.Rows, err error) ([]int64, error) {
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var all []int64
	for rows.Next() {
		var n int64
		if err := rows.Scan(&n); err != nil {
			return nil, err
		}
		all = append(all, n)
	}
	return all, rows.Err()
}

// put stores s, new or changed, and returns its row.
func (t *txn) put(s intake.Submission) (seq int64, err error) {
	s.Fingerprint = nil
	state, err := json.Marshal(s)
	if err != nil {
		return 0, err
	}
	err = t.tx.QueryRowContext(t.ctx, `INSERT INTO submissions
		(id, author, block, event, subindex, hash, payment, target, arena, status, decision, reason, charged, speedup, state)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
		ON CONFLICT (id) DO UPDATE SET arena = excluded.arena, status = excluded.status, decision = excluded.decision,
			reason = excluded.reason, charged = excluded.charged, speedup = excluded.speedup, state = excluded.state
		RETURNING seq`,
		s.ID, s.Author, s.Arrival.Block, s.Arrival.Event, s.Arrival.Subindex, s.Hash, s.Payment, s.Target, s.Arena,
		string(s.Status), string(s.Decision), s.Reason, s.Charged, s.Speedup, string(state)).Scan(&seq)
	return seq, err
}

// post stores the fingerprint of a new submission and indexes its keys.
func (t *txn) post(seq int64, s intake.Submission) error {
	if s.Fingerprint == nil {
		return nil
	}
	var print copydetect.Fingerprint
	if err := print.UnmarshalBinary(s.Fingerprint); err != nil {
		return err
	}
	if _, err := t.tx.ExecContext(t.ctx, "INSERT INTO fingerprints VALUES (?, ?)", seq, s.Fingerprint); err != nil {
		return err
	}
	keys, _ := json.Marshal(append([]int64{}, print.Keys()...))
	_, err := t.tx.ExecContext(t.ctx, "INSERT OR IGNORE INTO postings SELECT value, ?, ?, ?, ? FROM json_each(?)",
		s.Arrival.Block, s.Arrival.Event, s.Arrival.Subindex, seq, string(keys))
	return err
}

// log appends the disposition of s to its history.
func (t *txn) log(s intake.Submission, cause string, evidence any) error {
	text, err := json.Marshal(evidence)
	if err != nil {
		return err
	}
	_, err = t.tx.ExecContext(t.ctx, `INSERT INTO history (seq, time, cause, status, decision, reason, charged, detail, evidence)
		SELECT seq, ?, ?, status, decision, reason, charged, ?, ? FROM submissions WHERE id = ?`,
		now(), cause, s.Detail, string(text), s.ID)
	return err
}

func now() string { return time.Now().UTC().Format(time.RFC3339) }

// update stores a changed submission and logs it.
func (t *txn) update(s intake.Submission, cause string, evidence any) error {
	if _, err := t.put(s); err != nil {
		return err
	}
	return t.log(s, cause, evidence)
}

// A call identifies an operation by its key and a digest of its arguments, so that a repeat
// can be recognised. One with no key is never remembered.
type call struct{ key, request string }

// once runs f unless the call has been made before, and returns its submission as it now stands.
func (t *txn) once(c call, f func() (id string, err error)) (intake.Submission, error) {
	var id, request string
	err := t.tx.QueryRowContext(t.ctx, "SELECT id, request FROM calls JOIN submissions USING (seq) WHERE key = ?", c.key).Scan(&id, &request)
	switch {
	case errors.Is(err, sql.ErrNoRows):
		if id, err = f(); err == nil && c.key != "" {
			_, err = t.tx.ExecContext(t.ctx, "INSERT INTO calls SELECT ?, ?, seq FROM submissions WHERE id = ?", c.key, c.request, id)
		}
	case err == nil && request != c.request:
		err = badRequest("key", "%w: %.80q", ErrKeyReused, c.key)
	}
	if err != nil {
		return intake.Submission{}, err
	}
	return t.get(id)
}
