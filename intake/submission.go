package intake

import (
	"cmp"
	"strings"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/copydetect"
	"github.com/cacheon-go/cacheon/internal/text/canonjson"
	"github.com/cacheon-go/cacheon/problem"
)

// An Arrival is a submission's position on the chain.
type Arrival struct {
	Block    int64 `json:"block"`
	Event    int64 `json:"event"`
	Subindex int64 `json:"subindex"`
}

// A Status says where a submission stands.
type Status string

// The statuses. Failed, Expired and Qualified end processing.
const (
	Published           Status = "published"            // waiting for its screens, or for qualification
	Promoted            Status = "promoted"             // screened, waiting for qualification
	ReproductionPending Status = "reproduction_pending" // holds one PASS
	Held                Status = "held"                 // waiting for an operator
	Failed              Status = "failed"
	Expired             Status = "expired"
	Qualified           Status = "qualified"
)

// Final reports whether the status ends processing.
func (s Status) Final() bool { return s == Failed || s == Expired || s == Qualified }

// Waiting reports whether a submission with the status can take a result.
func (s Status) Waiting() bool { return s == Published || s == Promoted || s == ReproductionPending }

// Statuses returns all statuses, in the order in which a submission meets them.
func Statuses() []Status {
	return []Status{Published, Promoted, ReproductionPending, Held, Failed, Expired, Qualified}
}

// ArenaUnknown is the reason of a published submission that names an arena which its rules do not list.
const ArenaUnknown = "arena_unknown"

// The decisions on a submission. Only [Fail] blames the bundle.
const (
	Pass       = problem.Pass
	Fail       = problem.Fail
	NoDecision = problem.NoDecision
)

// A Disposition is what the validator has made of a submission.
type Disposition struct {
	Status Status `json:"status"`
	// Decision is empty while there is none.
	Decision problem.Verdict `json:"decision"`
	// Reason is a code that [Explain] knows, perhaps followed by ":" and particulars.
	Reason string `json:"reason"`
	// Charged says that the payment is spent. Only a closed target gives it back.
	Charged bool `json:"charged"`
	// Detail gives the grounds in a sentence, where the reason does not.
	Detail string `json:"detail,omitempty"`
}

// A Submission is the whole state of one paid attempt. It is a plain value that
// survives a round trip through JSON, so it can be kept in any store.
type Submission struct {
	// ID is 64 hex digits that follow from the author, the hash and the arrival as first known.
	ID      string  `json:"id"`
	Author  string  `json:"author"`
	Arrival Arrival `json:"arrival"`
	// Hash is the bundle's content hash; empty if no bundle could be read.
	Hash string `json:"hash"`
	// Payment is the caller's reference to the payment. It is kept, not checked.
	Payment string `json:"payment,omitempty"`
	// Target and DeltaDigest are what the bundle resolved to.
	Target      string `json:"target,omitempty"`
	DeltaDigest string `json:"delta,omitempty"`
	// Arena is the digest of the arena. It is fixed once the submission is Bound.
	Arena string `json:"arena"`
	// ArenaName is the arena's name, which outlasts changes to its digest.
	ArenaName string `json:"arena_name,omitempty"`
	// Rules names the rule set that admitted the submission, and Terms are that set's.
	// Results are judged on these terms, whatever rules a later call brings. One
	// that was stored without them is under [catalog.Default].
	Rules string                `json:"rules,omitempty"`
	Terms catalog.Qualification `json:"terms,omitzero"`
	// Awaits lists targets of which one must have a winner in the arena. [Rules.Settle] clears it.
	Awaits []string `json:"awaits,omitempty"`

	// Disposition is the answer: a copy or a replayed FAIL if there is one, and otherwise Own.
	Disposition
	// Own is the disposition that the bundle and its results earn with no
	// regard to other submissions.
	Own Disposition `json:"own"`

	// CopyOf names the owner of the code, as in a reason after "copy_of:".
	CopyOf string `json:"copy_of,omitempty"`
	// Work credits those whom a derived submission builds on. It is nil for any other.
	Work *copydetect.Work `json:"work,omitempty"`
	// DuplicateOf is the ID of the submission whose FAIL was replayed.
	DuplicateOf string `json:"duplicate_of,omitempty"`
	// Bound says that a screen has begun, so a verdict is remembered for replay.
	Bound bool `json:"bound"`

	// Screens counts undecided screens in a row, and Attempts counts qualification runs.
	Screens  int `json:"undecided_screens,omitempty"`
	Attempts int `json:"attempts,omitempty"`
	// Passes holds the PASS results so far: none, one, or an independent pair.
	Passes []Result `json:"passes,omitempty"`
	// Speedup is the settled speedup, the smaller of a pair's. It is set only while Qualified.
	Speedup string `json:"speedup,omitempty"`
	// Crown numbers the winners of an arena from 1, in the order in which they won. It is 0 for others.
	Crown int `json:"crown,omitempty"`
	// DisclosedAt is the block from which the source is public; 0 while none is known.
	DisclosedAt int64 `json:"disclosed_at,omitempty"`

	// Fingerprint is the bundle's copydetect fingerprint in its binary form. It
	// is empty if the submission earns no copy priority.
	Fingerprint []byte `json:"fingerprint,omitempty"`
}

// terms returns the terms on which s is judged.
func (s Submission) terms() catalog.Qualification {
	if s.Terms.Passes == 0 {
		return catalog.Default().Qualification()
	}
	return s.Terms
}

// disclosedTo reports whether the source of s was public when later arrived.
func (s Submission) disclosedTo(later Submission) bool {
	return s.DisclosedAt != 0 && (!later.placed() || s.DisclosedAt <= later.Arrival.Block)
}

// placed reports whether s has an arrival position.
func (s Submission) placed() bool { return s.Arrival != Arrival{} }

// Compare orders submissions by arrival: block, event, subindex, author, hash.
// One with no arrival comes after all that have one.
func (s Submission) Compare(t Submission) int {
	switch {
	case s.placed() && !t.placed():
		return -1
	case !s.placed() && t.placed():
		return 1
	}
	return cmp.Or(
		cmp.Compare(s.Arrival.Block, t.Arrival.Block), cmp.Compare(s.Arrival.Event, t.Arrival.Event),
		cmp.Compare(s.Arrival.Subindex, t.Arrival.Subindex), strings.Compare(s.Author, t.Author), strings.Compare(s.Hash, t.Hash))
}

// Arrive returns s at an arrival position, with the ID that follows from it.
func (s Submission) Arrive(at Arrival) Submission {
	s.Arrival = at
	s.ID = canonjson.MustDigest("cacheon-go.submission", map[string]any{"author": s.Author, "arrival": at, "hash": s.Hash})
	return s
}

func waiting(status Status, reason string) Disposition {
	return Disposition{Status: status, Reason: reason, Charged: true}
}

func failed(reason, detail string) Disposition {
	return Disposition{Status: Failed, Decision: Fail, Reason: reason, Charged: true, Detail: detail}
}
