package ledger

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/cacheon-go/cacheon/intake"
	"github.com/cacheon-go/cacheon/internal/text/canonjson"
)

// A Lease is one worker's sole right to evaluate a submission.
type Lease struct {
	// Token names the lease in later calls.
	Token  string `json:"token"`
	Worker string `json:"worker"`
	// Until is when another worker may take the submission, by this host's clock.
	Until time.Time `json:"until"`
	// Parent holds the IDs of the arena's winners, on which to assemble the candidate.
	Parent     []string          `json:"parent"`
	Submission intake.Submission `json:"submission"`
}

// LeaseOptions say who takes a submission, and which.
type LeaseOptions struct {
	// Worker is a name for the record. It may be empty.
	Worker string
	// For is how long the lease lasts; 0 means 10 minutes.
	For time.Duration
	// Filter narrows the choice. A submission for an unknown arena is taken only if it sets Arena.
	Filter Filter
}

// until returns the end of a lease that starts now, in the precision that is stored.
func until(d time.Duration) (time.Time, error) {
	if d < 0 {
		return time.Time{}, badRequest("for", "a lease cannot last %v", d)
	}
	return time.UnixMilli(time.Now().Add(cmp.Or(d, 10*time.Minute)).UnixMilli()).UTC(), nil
}

// queued repeats the condition of the index submissions_waiting, so that SQLite uses it.
const queued = "status IN ('published', 'promoted', 'reproduction_pending')"

// Lease gives a worker the earliest waiting submission that no other holds, or
// [ErrNoWork]. The worker ends the lease with [Ledger.Finish] or [Ledger.Return].
// If it dies, the lease lapses and another takes the submission. One that
// Rules.RetryLimit workers have let lapse since its last result is held instead.
func (l *Ledger) Lease(ctx context.Context, rules intake.Rules, opts LeaseOptions) (Lease, error) {
	if len(opts.Worker) > 1024 || !utf8.ValidString(opts.Worker) {
		return Lease{}, badRequest("worker", "a worker's name must be UTF-8 text of at most 1024 bytes")
	}
	where, args, err := opts.Filter.condition()
	if err != nil {
		return Lease{}, err
	}
	if opts.Filter.Arena == "" {
		where, args = where+" AND reason != ?", append(args, intake.ArenaUnknown)
	}
	lease, err := under(ctx, l, rules, false, func(t *txn) (Lease, error) {
		end, err := until(opts.For)
		for err == nil {
			var found []intake.Submission
			found, err = t.loadFirst(1, queued+" AND seq NOT IN (SELECT seq FROM leases WHERE ended = '' AND until > ?) AND "+where,
				append([]any{time.Now().UnixMilli()}, args...)...)
			if err != nil || len(found) == 0 {
				break
			}
			var held bool
			if held, err = t.lapse(rules, found[0]); err == nil && !held {
				return t.grant(Lease{Token: rand.Text(), Worker: opts.Worker, Until: end, Submission: found[0]})
			}
		}
		return Lease{}, err // With no error, any holds are committed although nothing was taken.
	})
	if err == nil && lease.Token == "" {
		err = ErrNoWork
	}
	return lease, err
}

// lapse ends a lease on s that has run out, and holds s if too many have.
func (t *txn) lapse(rules intake.Rules, s intake.Submission) (held bool, err error) {
	if ended, err := t.endLease(s, "lapsed"); err != nil || !ended {
		return false, err
	}
	var workers int
	err = t.tx.QueryRowContext(t.ctx, `SELECT count(*) FROM leases JOIN submissions USING (seq) WHERE id = ? AND ended = 'lapsed' AND
		n > (SELECT coalesce(max(n), 0) FROM leases WHERE seq = submissions.seq AND ended IN ('finished', 'superseded'))`, s.ID).Scan(&workers)
	next := rules.Abandon(s, workers)
	if err != nil || next.Status != intake.Held {
		return false, err
	}
	return true, t.update(next, "lapse", map[string]int{"workers": workers})
}

// endLease ends the open lease on s, and reports whether there was one.
func (t *txn) endLease(s intake.Submission, how string) (bool, error) {
	res, err := t.tx.ExecContext(t.ctx, "UPDATE leases SET ended = ? WHERE ended = '' AND seq = (SELECT seq FROM submissions WHERE id = ?)", how, s.ID)
	if err != nil {
		return false, err
	}
	n, err := res.RowsAffected()
	return n > 0, err
}

func (t *txn) grant(lease Lease) (Lease, error) {
	crowned, err := t.crowned(lease.Submission)
	if err != nil {
		return lease, err
	}
	lease.Parent = []string{}
	for _, winner := range intake.Crowns(crowned) {
		lease.Parent = append(lease.Parent, winner.ID)
	}
	parent, _ := json.Marshal(lease.Parent)
	_, err = t.tx.ExecContext(t.ctx, "INSERT INTO leases (token, seq, worker, taken, until, parent, ended) SELECT ?, seq, ?, ?, ?, ?, '' FROM submissions WHERE id = ?",
		lease.Token, lease.Worker, time.Now().UnixMilli(), lease.Until.UnixMilli(), string(parent), lease.Submission.ID)
	return lease, err
}

// held returns the lease with the token, if its worker may still answer. It may
// after the time has run out, until another worker takes the submission.
func (t *txn) held(token string) (Lease, error) {
	lease := Lease{Token: token}
	var id, ended, parent string
	err := t.tx.QueryRowContext(t.ctx, "SELECT id, worker, parent, ended FROM leases JOIN submissions USING (seq) WHERE token = ?", token).
		Scan(&id, &lease.Worker, &parent, &ended)
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return lease, badRequest("token", "%w: none has the token %.40q", ErrLeaseLost, token)
	case err != nil:
		return lease, err
	case ended != "":
		return lease, badRequest("token", "%w: it has ended as %s", ErrLeaseLost, ended)
	}
	if err := json.Unmarshal([]byte(parent), &lease.Parent); err != nil {
		return lease, fmt.Errorf("the ledger holds a damaged lease on %s: %w", id, err)
	}
	if lease.Submission, err = t.get(id); err == nil && !lease.Submission.Status.Waiting() {
		err = badRequest("token", "%w: the submission has become %s", ErrLeaseLost, cmp.Or(lease.Submission.Reason, string(lease.Submission.Status)))
	}
	return lease, err
}

// Renew makes a lease last for d from now; 0 means 10 minutes. [ErrLeaseLost]
// tells the worker to stop, as when the submission has proved to be a copy.
func (l *Ledger) Renew(ctx context.Context, token string, d time.Duration) (Lease, error) {
	return within(ctx, l, nil, func(t *txn) (Lease, error) {
		lease, err := t.held(token)
		if err == nil {
			lease.Until, err = until(d)
		}
		if err == nil {
			_, err = t.tx.ExecContext(ctx, "UPDATE leases SET until = ? WHERE token = ?", lease.Until.UnixMilli(), token)
		}
		return lease, err
	})
}

// Return ends a lease without a result. Nothing is counted against the submission.
func (l *Ledger) Return(ctx context.Context, token string) error {
	return l.transact(ctx, nil, func(t *txn) error {
		lease, err := t.held(token)
		if err == nil {
			_, err = t.endLease(lease.Submission, "returned")
		}
		return err
	})
}

// Finish records a result as [Ledger.Record] does, and ends the lease, in one
// transaction. A result that names no Parent has the lease's. Repeating the call
// changes nothing, and a worker whose lease has gone to another gets [ErrLeaseLost].
func (l *Ledger) Finish(ctx context.Context, rules intake.Rules, token string, res intake.Result) (intake.Submission, error) {
	c := call{"lease:" + token, canonjson.MustDigest("finish", res)}
	return under(ctx, l, rules, false, func(t *txn) (intake.Submission, error) {
		return t.once(c, func() (string, error) {
			lease, err := t.held(token)
			if err == nil {
				_, err = t.endLease(lease.Submission, "finished")
			}
			if err != nil {
				return "", err
			}
			res := res // The transaction may run again.
			if res.Parent == nil && lease.Submission.Terms.Crowns {
				res.Parent = lease.Parent
			}
			return lease.Submission.ID, t.record(rules, lease.Submission, res)
		})
	})
}
