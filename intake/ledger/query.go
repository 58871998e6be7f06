package ledger

import (
	"context"
	"encoding/json"
	"math"
	"time"

	"github.com/cacheon-go/cacheon/intake"
)

// Get returns a submission by its ID, or by a unique start of at least six digits.
func (l *Ledger) Get(ctx context.Context, id string) (intake.Submission, error) {
	return within(ctx, l, readOnly, func(t *txn) (intake.Submission, error) { return t.get(id) })
}

// Related returns the recorded submissions that bear on s if it arrived now:
// those that may share its code, and those with its hash. It is what
// [intake.Options] takes as Related.
func (l *Ledger) Related(ctx context.Context, s intake.Submission) ([]intake.Submission, error) {
	return within(ctx, l, readOnly, func(t *txn) ([]intake.Submission, error) {
		now := s.Arrival == intake.Arrival{} || s.Arrival.Block == math.MaxInt64 // as Check places one with no arrival
		s, err := t.last(s)
		if err != nil {
			return nil, err
		}
		rivals, err := t.rivals(s)
		if err != nil {
			return nil, err
		}
		twins, err := t.twins(s.Hash)
		for _, r := range rivals {
			if r.Hash != s.Hash {
				twins = append(twins, r)
			}
		}
		for i := 0; now && err == nil && i < len(twins); i++ {
			twins[i], err = t.asOfNow(twins[i])
		}
		return twins, err
	})
}

// An Entry is one disposition that a submission has had.
type Entry struct {
	Time time.Time `json:"time"`
	// Cause says what led to the entry, and so what Evidence holds:
	//  - "submit": the problems that the gates found
	//  - "record": the intake.Result
	//  - "rejudge": the other submission whose arrival or verdict changed this one
	//  - "release": the operator's cause
	//  - "expire": the block
	//  - "disclose": the block from which the source is public
	//  - "lapse": the number of workers that never answered
	Cause string `json:"cause"`
	intake.Disposition
	Evidence json.RawMessage `json:"evidence"`
}

// History returns the dispositions of a submission, oldest first.
func (l *Ledger) History(ctx context.Context, id string) ([]Entry, error) {
	return within(ctx, l, readOnly, func(t *txn) (entries []Entry, _ error) {
		s, err := t.get(id)
		if err != nil {
			return nil, err
		}
		rows, err := t.tx.QueryContext(ctx, `SELECT time, cause, status, decision, reason, charged, detail, evidence FROM history
			WHERE seq = (SELECT seq FROM submissions WHERE id = ?) ORDER BY n`, s.ID)
		if err != nil {
			return nil, err
		}
		defer rows.Close()
		for rows.Next() {
			var e Entry
			var at string
			if err := rows.Scan(&at, &e.Cause, &e.Status, &e.Decision, &e.Reason, &e.Charged, &e.Detail, (*[]byte)(&e.Evidence)); err != nil {
				return nil, err
			}
			if e.Time, err = time.Parse(time.RFC3339, at); err != nil {
				return nil, err
			}
			entries = append(entries, e)
		}
		return entries, rows.Err()
	})
}
