package ledger

import (
	"context"
	"slices"

	"github.com/cacheon-go/cacheon/intake"
	"github.com/cacheon-go/cacheon/internal/ordered"
	"github.com/cacheon-go/cacheon/internal/text/canonjson"
)

// Record applies a screen or qualification result to a submission, as
// [intake.Rules.Record] and [intake.Rules.Settle] do, and replays a FAIL onto its
// waiting twins. It ends any lease on the submission.
//
// If the result shows that submissions already recorded came after the source was
// public, they are judged again. Only then must the rules bring the pinned Copies.
//
// Repeating a call with the same key changes nothing. A result whose binding
// names its attempt needs no key.
func (l *Ledger) Record(ctx context.Context, rules intake.Rules, id, key string, res intake.Result) (intake.Submission, error) {
	return under(ctx, l, rules, false, func(t *txn) (intake.Submission, error) {
		s, err := t.get(id)
		if err != nil {
			return s, err
		}
		c := call{key, canonjson.MustDigest("record", []any{s.ID, res})}
		if key == "" && res.Binding.Attempt != "" {
			c.key = "result:" + c.request
		}
		return t.once(c, func() (string, error) {
			if _, err := t.endLease(s, "superseded"); err != nil {
				return "", err
			}
			return s.ID, t.record(rules, s, res)
		})
	})
}

func (t *txn) record(rules intake.Rules, s intake.Submission, res intake.Result) error {
	res.Parent = slices.Clone(res.Parent)
	for i, id := range res.Parent { // A mistyped ID must not pass for a winner that has gone.
		winner, err := t.get(id)
		if err != nil {
			return err
		}
		if winner.Crown == 0 || winner.ArenaName != s.ArenaName {
			return badRequest("result", "the parent %.16s was never crowned in the arena %s", winner.ID, s.ArenaName)
		}
		res.Parent[i] = winner.ID
	}
	next, err := rules.Record(s, res)
	if err == nil {
		next, err = t.settle(rules, next)
	}
	if err == nil {
		err = t.startClock(next, res)
	}
	if err != nil {
		return err
	}
	return t.advance(rules, s, next, "record", res)
}

// Release ends the hold on a submission, for the operator's stated cause.
func (l *Ledger) Release(ctx context.Context, rules intake.Rules, id, key, cause string) (intake.Submission, error) {
	return under(ctx, l, rules, false, func(t *txn) (intake.Submission, error) {
		s, err := t.get(id)
		if err != nil {
			return s, err
		}
		return t.once(call{key, canonjson.MustDigest("release", []any{s.ID, cause})}, func() (string, error) {
			next, err := rules.Release(s, cause)
			if err != nil {
				return "", err
			}
			return s.ID, t.advance(rules, s, next, "release", map[string]string{"cause": cause})
		})
	})
}

// advance stores the next state of a submission, and carries what follows from it to the others.
func (t *txn) advance(rules intake.Rules, was, s intake.Submission, cause string, evidence any) error {
	if err := t.update(s, cause, evidence); err != nil {
		return err
	}
	hashes, err := t.judgeHeirs(rules, was, s)
	if err != nil {
		return err
	}
	for _, hash := range ordered.Set(append(hashes, s.Hash)) {
		if err := t.replay(rules, hash, s.ID, ""); err != nil {
			return err
		}
	}
	return nil
}

// Expire ends every submission that has reached the age limit at the block, and returns them.
func (l *Ledger) Expire(ctx context.Context, rules intake.Rules, block int64) ([]intake.Submission, error) {
	return under(ctx, l, rules, false, func(t *txn) (expired []intake.Submission, _ error) {
		waiting, err := t.load("status NOT IN (?, ?, ?)", string(intake.Failed), string(intake.Expired), string(intake.Qualified))
		if err != nil {
			return nil, err
		}
		for _, s := range waiting {
			if s = rules.Expire(s, block); s.Status == intake.Expired {
				expired = append(expired, s)
				if err := t.update(s, "expire", map[string]int64{"block": block}); err != nil {
					return nil, err
				}
			}
		}
		return expired, nil
	})
}
