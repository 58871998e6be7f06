package intake

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/copydetect"
	"github.com/cacheon-go/cacheon/problem"
)

// Rules decide dispositions. Their methods are pure: each takes submissions as
// values and returns new ones, and the caller stores them. With no Catalog or
// Arena, each bundle is judged under the rule set and the arena that it names.
type Rules struct {
	Catalog *catalog.Catalog
	Arena   *catalog.Arena
	// Parity gives the validator's own dispositions, faults included, for a
	// validator that must agree with others.
	Parity bool
	// Copies names the public code and the reference library. The built-in
	// starters are always public, and its Parity and Strict are ignored.
	Copies copydetect.Options
	// RetryLimit is the attempt on which an undecided submission is held; 0 means 3.
	RetryLimit int
	// AgeLimit is the number of blocks for which a submission may wait; 0 means 500,000.
	AgeLimit int64
}

func (r Rules) withDefaults() Rules {
	r.Catalog = cmp.Or(r.Catalog, catalog.Default())
	r.Arena = cmp.Or(r.Arena, catalog.DefaultArena())
	r.RetryLimit, r.AgeLimit = cmp.Or(r.RetryLimit, 3), cmp.Or(r.AgeLimit, 500_000)
	return r
}

const screenRejected = "screen_rejected"

// Record applies a result, on the terms of the rule set that admitted s. If that
// ends in a PASS, pass s through [Rules.Settle]. If it ends in a FAIL, pass the
// submissions with the same hash through [Rules.Replay].
//
// A result that cannot be taken changes nothing. It gives a [*RequestError] that
// wraps a problem.List: for one that is malformed (result_invalid), that is about another bundle or comes for a
// submission which awaits none (result_unexpected), or a second PASS that is not
// independent of the first (pair_not_independent).
func (r Rules) Record(s Submission, res Result) (Submission, error) {
	r = r.withDefaults()
	terms := s.terms()
	if err := res.check(terms.Passes); err != nil {
		return s, &RequestError{"result", err}
	}
	f := faults{code: "result_unexpected"}
	f.require(res.Hash == "" || strings.EqualFold(res.Hash, s.Hash), "the result is about another bundle: its hash is %.64s and the submission's is %s", res.Hash, s.Hash)
	f.require(!s.Status.Final() && !s.Own.Status.Final(), "the submission is already %s", cmp.Or(s.Reason, s.Own.Reason, string(s.Status)))
	f.require(s.Status != Held, "the submission is held; an operator must release it first")
	f.require(res.Stage != Screen || s.Status != Promoted, "the submission has passed its screens and awaits qualification")
	f.require(res.Stage != Screen || terms.Screens || !r.Parity, "under the rules %s the validator has no screens", s.Rules)
	f.require(res.ArenaName == "" || res.ArenaName == s.ArenaName || !terms.Crowns, "the submission is for the arena %s, not %s", s.ArenaName, res.ArenaName)
	f.require(!s.Bound || res.Arena == "" || res.Arena == s.Arena, "the submission is bound to the arena %s, not %s", s.Arena, res.Arena)
	f.require(!slices.ContainsFunc(s.Passes, invalidPass), "the submission is damaged: it holds a PASS with no speedup above 1")
	if f.list != nil {
		return s, &RequestError{"result", f.list}
	}
	if res.Stage == Review && res.Decision != Fail { // A review can only fail a bundle.
		return s, nil
	}

	next := s
	if slices.ContainsFunc(s.Passes, Result.missesBar) { // Stored data may hold one, and it is no half of a pair.
		next.Passes = nil
	}
	next.Bound, next.Arena = true, cmp.Or(res.Arena, s.Arena)
	switch res.Stage {
	case Screen:
		next.Own = r.screen(&next, res)
	case Review:
		next.Own = failed(res.Reason, "")
	default:
		if res.Decision == Pass && len(next.Passes) > 0 {
			if err := checkPair(s.Passes[0].Binding, res.Binding); err != nil {
				return s, &RequestError{"result", err}
			}
		}
		next.Own = r.qualify(&next, res)
		if next.Own.Status.Final() && terms.DisclosureSeconds > 0 && res.Block > 0 {
			wait := (terms.DisclosureSeconds-1)/max(1, terms.BlockSeconds) + 1
			next = r.Disclose(next, min(res.Block, math.MaxInt64-wait)+wait)
		}
	}
	return next.conclude(next.Own), nil
}

func (r Rules) screen(s *Submission, res Result) Disposition {
	decision := res.Decision
	if r.Parity && (res.Overran || decision == NoDecision) {
		decision = Pass
	}
	switch decision {
	case Pass:
		s.Screens = 0
		return waiting(Promoted, "screen_promoted")
	case Fail:
		return failed(screenRejected, res.Reason)
	}
	if s.Screens++; s.Screens >= r.RetryLimit {
		return waiting(Held, "screen_held")
	}
	return waiting(s.queue(), "screen_retry")
}

func (r Rules) qualify(s *Submission, res Result) Disposition {
	s.Attempts, s.Screens = s.Attempts+1, 0
	switch res.Decision {
	case Fail:
		return failed(res.Reason, res.nearMiss())
	case NoDecision:
		reason := "qualification_requeue"
		if res.Bisect {
			reason = "qualification_bisect"
		}
		if s.Attempts >= r.RetryLimit {
			return waiting(Held, reason)
		}
		return waiting(s.queue(), reason)
	}
	if s.Passes = append(slices.Clip(s.Passes), res); len(s.Passes) < s.terms().Passes {
		return waiting(ReproductionPending, "reproduction_pending")
	}
	d := Disposition{Status: Qualified, Decision: Pass, Reason: "qualified", Charged: true}
	if low, high := speedups(s.Passes); len(s.Passes) > 1 {
		d.Detail = "the speedups " + respell(low) + " and " + respell(high) + " lie " + percentAbove(high, low) + " apart"
	}
	return d
}

// queue is the status in which s waits for its next screen.
func (s Submission) queue() Status {
	if len(s.Passes) > 0 {
		return ReproductionPending
	}
	return Published
}

// conclude returns s with d as its answer.
func (s Submission) conclude(d Disposition) Submission {
	s.Disposition, s.Speedup = d, ""
	if d.Status == Qualified && len(s.Passes) == s.terms().Passes && !slices.ContainsFunc(s.Passes, invalidPass) {
		low, _ := speedups(s.Passes)
		s.Speedup = respell(low)
	}
	return s
}

// Disclose makes the source of s public from the block on, unless it was so
// earlier. [Rules.Record] does that for a result that states its block. Afterwards,
// call [Rules.Copy] again on the submissions that arrived from that block on.
func (Rules) Disclose(s Submission, block int64) Submission {
	if block > 0 && (s.DisclosedAt == 0 || block < s.DisclosedAt) {
		s.DisclosedAt = block
	}
	return s
}

// Abandon holds a waiting s if the number of workers that took it and never
// answered has reached the retry limit, since the bundle may be what stops them.
func (r Rules) Abandon(s Submission, workers int) Submission {
	if !s.Status.Waiting() || workers < r.withDefaults().RetryLimit {
		return s
	}
	s.Own = waiting(Held, "lease_lapsed")
	return s.conclude(s.Own)
}

// Release ends a hold, for the operator's stated cause. The submission resumes
// where it had got to, and one more undecided run holds it again. A PASS that was
// held as stale is dropped, so that the bundle is measured on the present winners.
func (Rules) Release(s Submission, cause string) (Submission, error) {
	if s.Status != Held {
		return s, &RequestError{"id", problem.List{problem.Errorf("result_unexpected", "the submission is %s, not held", s.Status)}}
	}
	if s.Decision == Pass {
		s.Passes, s.Attempts = nil, 0
	}
	s.Own = waiting(s.queue(), "hold_released")
	s.Own.Detail = cause
	return s.conclude(s.Own), nil
}

// Expire ends s without a verdict if, at the block, it has waited for the age
// limit since it arrived or since its first PASS.
func (r Rules) Expire(s Submission, block int64) Submission {
	since := s.Arrival.Block
	if len(s.Passes) > 0 {
		since = max(since, s.Passes[0].Block)
	}
	if s.Status.Final() || s.Decision == Pass || block-since < r.withDefaults().AgeLimit {
		return s
	}
	s.Own = Disposition{Status: Expired, Decision: NoDecision, Reason: "finalized_block_sla_expired", Charged: true}
	return s.conclude(s.Own)
}
