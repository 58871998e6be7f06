package ledger

import (
	"context"
	"errors"
	"maps"
	"math"
	"reflect"
	"slices"

	"github.com/cacheon-go/cacheon/intake"
	"github.com/cacheon-go/cacheon/internal/text/canonjson"
	"github.com/cacheon-go/cacheon/problem"
)

// Submit takes a bundle through the gates that run none of its code, and
// records the disposition. A refused bundle is a disposition, not an error.
//
// A request with no arrival position comes after all that are recorded. If it
// comes before some, those are judged again in the same transaction.
//
// Repeating a request that has a key or an arrival position changes nothing, and
// returns the submission as it now stands.
//
// The first call pins the rules' [intake.Rules.Settings]. A later one that brings
// others gives [ErrOtherRules] and changes nothing; see [Ledger.Pin].
func (l *Ledger) Submit(ctx context.Context, rules intake.Rules, req intake.Request) (intake.Submission, error) {
	s, problems, err := rules.Admit(ctx, req)
	if err != nil {
		return intake.Submission{}, err
	}
	c := call{req.Key, canonjson.MustDigest("submit", []any{s.ID, s.Payment})}
	return under(ctx, l, rules, true, func(t *txn) (intake.Submission, error) {
		return t.once(c, func() (string, error) { return t.submit(rules, s, problems) })
	})
}

// last returns s placed after every recorded submission, if it has no position of its own.
func (t *txn) last(s intake.Submission) (intake.Submission, error) {
	if s.Arrival != (intake.Arrival{}) {
		return s, nil
	}
	var block int64
	err := t.tx.QueryRowContext(t.ctx, "SELECT coalesce(max(block), 0) FROM submissions").Scan(&block)
	if block == math.MaxInt64 { // one more would wrap around, and come before all others
		return s, badRequest("arrival", "no block comes after the last one recorded; give the submission an arrival position")
	}
	return s.Arrive(intake.Arrival{Block: block + 1}), err
}

func (t *txn) submit(rules intake.Rules, s intake.Submission, problems problem.List) (id string, err error) {
	onChain := s.Arrival != intake.Arrival{}
	if s, err = t.last(s); err != nil {
		return "", err
	}
	if old, err := t.get(s.ID); err == nil && s.Payment != "" && old.Payment != s.Payment {
		return "", badRequest("payment", "the submission %.16s is already recorded at this arrival with the payment %q; a second payment needs an arrival of its own", s.ID, old.Payment)
	} else if !errors.Is(err, ErrNotFound) {
		return s.ID, err
	}
	if err := t.discloseDue(rules, onChain); err != nil {
		return "", err
	}
	if s, err = t.settle(rules, s); err != nil {
		return "", err
	}
	rivals, err := t.rivals(s)
	if err != nil {
		return "", err
	}
	if s, err = rules.Copy(s, rivals); err != nil {
		return "", err
	}
	seq, err := t.put(s)
	if err != nil {
		return "", err
	}
	if err := t.post(seq, s); err != nil {
		return "", err
	}
	changed, err := t.judgeLater(rules, s, nil)
	if err != nil {
		return "", err
	}
	for _, hash := range changed {
		if err := t.replay(rules, hash, s.ID, s.ID); err != nil {
			return "", err
		}
	}
	// Only now is the new submission's disposition known.
	if s, err = t.get(s.ID); err != nil {
		return "", err
	}
	return s.ID, t.log(s, "submit", map[string]any{"problems": problems, "parity": rules.Parity})
}

// judgeLater applies copy priority again to the submissions that arrived after
// late, which is new, or else has changed from was. It returns the hashes of late
// and of those whose standing has changed.
func (t *txn) judgeLater(rules intake.Rules, late intake.Submission, was *intake.Submission) ([]string, error) {
	hashes := map[string]string{late.ID: late.Hash}
	if late.Fingerprint == nil {
		return []string{late.Hash}, nil
	}
	later, err := t.load(arrivesAfter, place(late)...)
	if err != nil {
		return nil, err
	}
	before := map[string]intake.Submission{} // The changed submissions, as they were.
	if was != nil {
		before[late.ID] = *was
	}
	for _, s := range later {
		rivals, err := t.rivals(s)
		if err != nil {
			return nil, err
		}
		if hashes[s.CopyOf] == "" && !slices.ContainsFunc(rivals, func(r intake.Submission) bool { return hashes[r.ID] != "" }) {
			continue
		}
		next, err := rules.Copy(s, rivals)
		if err != nil {
			return nil, err
		}
		if next.CopyOf == s.CopyOf {
			if !reflect.DeepEqual(next.Work, s.Work) { // The disposition stands, but others are due credit.
				if _, err := t.put(next); err != nil {
					return nil, err
				}
			}
			continue
		}
		// s may have been judged under other settings, or by another release. It
		// changes only if it would not have fared the same without the late arrival.
		rivals = slices.DeleteFunc(rivals, func(r intake.Submission) bool { return r.ID == late.ID && was == nil })
		for i, r := range rivals {
			if old, ok := before[r.ID]; ok {
				rivals[i] = old
			}
		}
		without, err := rules.Copy(s, rivals)
		if err != nil {
			return nil, err
		}
		if next.CopyOf != without.CopyOf || hashes[s.CopyOf] != "" {
			hashes[s.ID], before[s.ID] = s.Hash, s
			if err := t.update(next, "rejudge", map[string]string{"after": late.ID}); err != nil {
				return nil, err
			}
		}
	}
	return slices.Compact(slices.Sorted(maps.Values(hashes))), nil
}

// replay applies [intake.Rules.Replay] to the submissions with the hash. cause is the ID of
// the submission whose change led to this. unlogged is the ID of one whose history the caller
// writes itself.
func (t *txn) replay(rules intake.Rules, hash, cause, unlogged string) error {
	twins, err := t.twins(hash)
	if err != nil {
		return err
	}
	for i, next := range rules.Replay(twins) {
		switch s := twins[i]; {
		case next.Disposition == s.Disposition && next.DuplicateOf == s.DuplicateOf:
		case s.ID == unlogged:
			_, err = t.put(next)
		default:
			err = t.update(next, "rejudge", map[string]string{"after": cause})
		}
		if err != nil {
			return err
		}
	}
	return nil
}
