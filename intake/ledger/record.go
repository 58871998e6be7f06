package ledger

import (
	"context"

	"github.com/cacheon-go/cacheon/intake"
	"github.com/cacheon-go/cacheon/internal/text/canonjson"
)

// Record applies a screen or qualification result to a submission, as
// [intake.Rules.Record] does, and replays a FAIL onto its waiting twins.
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
			next, err := rules.Record(s, res)
			if err != nil {
				return "", err
			}
			return s.ID, t.advance(rules, next, Recorded, res)
		})
	})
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
			return s.ID, t.advance(rules, next, Released, map[string]string{"cause": cause})
		})
	})
}

// advance stores the next state of a submission, and replays any FAIL onto the others that
// have its hash.
func (t *txn) advance(rules intake.Rules, s intake.Submission, cause Cause, evidence any) error {
	if err := t.update(s, cause, evidence); err != nil {
		return err
	}
	return t.replay(rules, s.Hash, s.ID, "")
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
				if err := t.update(s, AgedOut, map[string]int64{"block": block}); err != nil {
					return nil, err
				}
			}
		}
		return expired, nil
	})
}
