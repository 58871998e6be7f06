package ledger

import (
	"context"
	"math"
	"time"

	"github.com/cacheon-go/cacheon/intake"
)

// Disclose records that the source of a submission is public from a block on,
// sooner than its terms would make it so. Block 0 means from the next arrival on.
// Submissions that arrived since and were failed as its copies are judged again.
func (l *Ledger) Disclose(ctx context.Context, rules intake.Rules, id string, block int64) (intake.Submission, error) {
	if block < 0 {
		return intake.Submission{}, badRequest("block", "the block is negative")
	}
	return under(ctx, l, rules, false, func(t *txn) (intake.Submission, error) {
		s, err := t.get(id)
		from := block
		if err == nil && from == 0 {
			from, err = t.nextBlock()
		}
		if err == nil {
			err = t.disclose(rules, s, from)
		}
		if err != nil {
			return s, err
		}
		return t.get(s.ID)
	})
}

func (t *txn) disclose(rules intake.Rules, s intake.Submission, block int64) error {
	next := rules.Disclose(s, block)
	if next.DisclosedAt == s.DisclosedAt {
		return nil
	}
	return t.advance(rules, s, next, "disclose", map[string]int64{"block": block})
}

// nextBlock returns the first block after those of all recorded submissions, if there is one.
func (t *txn) nextBlock() (block int64, err error) {
	err = t.tx.QueryRowContext(t.ctx, "SELECT coalesce(max(block), 0) FROM submissions").Scan(&block)
	return min(block, math.MaxInt64-1) + 1, err
}

// startClock notes when the source of s becomes public, if the result has ended its qualification.
func (t *txn) startClock(s intake.Submission, res intake.Result) error {
	measured := res.Stage == "" || res.Stage == intake.Qualification
	if s.Terms.DisclosureSeconds == 0 || !measured || s.Own.Decision == "" {
		return nil
	}
	due := time.Now().Add(time.Duration(s.Terms.DisclosureSeconds) * time.Second)
	_, err := t.tx.ExecContext(t.ctx, "INSERT OR IGNORE INTO disclosures SELECT seq, ?, ? FROM submissions WHERE id = ?", res.Block > 0, due.UnixMilli(), s.ID)
	return err
}

// dueByClock selects the disclosures whose time has come. Its arguments are whether
// to include those that have a block, and the time.
const dueByClock = "FROM disclosures WHERE on_chain IN (0, ?) AND due <= ?"

// discloseDue makes public, for the next arrival, what the clock says is so. For an
// arrival on the chain, the clock speaks only for results that stated no block.
func (t *txn) discloseDue(rules intake.Rules, onChain bool) error {
	args := []any{!onChain, time.Now().UnixMilli()}
	due, err := t.load("seq IN (SELECT seq "+dueByClock+")", args...)
	if err != nil || len(due) == 0 {
		return err
	}
	block, err := t.nextBlock()
	if err != nil {
		return err
	}
	for _, s := range due {
		if s, err = t.get(s.ID); err == nil {
			err = t.disclose(rules, s, block)
		}
		if err != nil {
			return err
		}
	}
	_, err = t.tx.ExecContext(t.ctx, "DELETE "+dueByClock, args...)
	return err
}

// asOfNow returns s as an arrival that comes now and after all others would find
// it: disclosed only if that has been recorded for such an arrival, or is due.
func (t *txn) asOfNow(s intake.Submission) (intake.Submission, error) {
	if s.Terms.DisclosureSeconds == 0 {
		return s, nil
	}
	block, err := t.nextBlock()
	if err != nil || s.DisclosedAt != 0 && s.DisclosedAt <= block {
		return s, err
	}
	err = t.tx.QueryRowContext(t.ctx, "SELECT count(*) * ? "+dueByClock+" AND seq = (SELECT seq FROM submissions WHERE id = ?)",
		block, true, time.Now().UnixMilli(), s.ID).Scan(&s.DisclosedAt)
	return s, err
}

// judgeHeirs judges again the submissions that were failed as copies of s, although
// they arrived after what now proves to be its disclosure. was is s before that was known.
func (t *txn) judgeHeirs(rules intake.Rules, was, s intake.Submission) (hashes []string, err error) {
	if s.DisclosedAt == was.DisclosedAt {
		return nil, nil
	}
	heirs, err := t.loadFirst(1, "block >= ? AND state ->> 'copy_of' = ?", s.DisclosedAt, s.ID)
	if err != nil || len(heirs) == 0 {
		return nil, err
	}
	settings, err := settingsOf(rules, true)
	if err == nil {
		err = t.checkPins(settings)
	}
	if err != nil {
		return nil, err
	}
	return t.judgeLater(rules, s, &was)
}
