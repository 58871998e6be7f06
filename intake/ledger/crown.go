package ledger

import (
	"context"

	"github.com/cacheon-go/cacheon/intake"
)

// Crowns returns the winners that stand in each arena, as [intake.Crowns] does.
func (l *Ledger) Crowns(ctx context.Context) ([]intake.Submission, error) {
	return within(ctx, l, readOnly, func(t *txn) ([]intake.Submission, error) {
		if version, err := identify(ctx, t.tx); err != nil || version < 2 { // Format 1 has no winners, nor their table.
			return nil, err
		}
		all, err := t.load("seq IN (SELECT seq FROM crowns)")
		return intake.Crowns(all), err
	})
}

// crowned returns all that the arena of s has ever crowned.
func (t *txn) crowned(s intake.Submission) ([]intake.Submission, error) {
	return t.load("seq IN (SELECT seq FROM crowns WHERE arena = ?)", s.ArenaName)
}

// settle applies [intake.Rules.Settle] to s, and notes a new crown.
func (t *txn) settle(rules intake.Rules, s intake.Submission) (intake.Submission, error) {
	if s.Awaits == nil && !s.Terms.Crowns {
		return s, nil
	}
	crowned, err := t.crowned(s)
	if err != nil {
		return s, err
	}
	next := rules.Settle(s, crowned)
	if next.Crown != s.Crown {
		_, err = t.tx.ExecContext(t.ctx, "INSERT INTO crowns SELECT ?, ?, seq FROM submissions WHERE id = ?", s.ArenaName, next.Crown, s.ID)
	}
	return next, err
}
