package intake

import (
	"fmt"
	"slices"
)

// Replay gives each submission the FAIL that its bytes have already earned in
// its arena, if there is one, and returns them all in arrival order. With any
// submission, pass every other that has its hash. A PASS is never replayed, and
// a submission that holds one is exempt.
//
// Replay also makes a failed static scan the answer, which a copy or a replayed
// FAIL outranks. So it is the last step for a new submission, after [Rules.Copy].
func (r Rules) Replay(submissions []Submission) []Submission {
	type key struct{ hash, arena string }
	all := slices.SortedFunc(slices.Values(submissions), Submission.Compare)

	first := map[key]Submission{} // the verdict that speaks for those bytes
	standing := map[string]bool{} // the IDs of all remembered verdicts
	remember := func(s Submission) {
		standing[s.ID] = true
		if _, ok := first[key{s.Hash, s.Arena}]; !ok {
			first[key{s.Hash, s.Arena}] = s
		}
	}
	for _, s := range all {
		if r.remembered(s) {
			remember(s)
		}
	}
	for i, s := range all {
		open := len(s.Passes) == 0 && (s.Own.Status == Published || s.rejectedUnscreened())
		if !open || s.CopyOf != "" || standing[s.DuplicateOf] || r.Parity && s.Status.Final() {
			continue
		}
		if twin := first[key{s.Hash, s.Arena}]; twin.Decision == Fail {
			s.DuplicateOf = twin.ID
			all[i] = s.conclude(failed(fmt.Sprintf("duplicate_of:%.16s:%s", twin.ID, twin.Reason), twin.Detail))
			continue
		}
		s.DuplicateOf = ""
		if all[i] = s.conclude(s.Own); s.rejectedUnscreened() {
			remember(all[i])
		}
	}
	return all
}

// remembered reports whether s has a verdict that also applies to other submissions of the
// same bytes.
func (r Rules) remembered(s Submission) bool {
	if s.Decision != Pass && s.Decision != Fail || s.DuplicateOf != "" {
		return false
	}
	if r.Parity {
		return s.Bound || s.Reason == screenRejected
	}
	// A copy verdict is about the sender and not the bytes, so it is not replayed. A failed static
	// scan is remembered later, as Replay walks in arrival order, so that it falls on the first to
	// arrive whichever was downloaded first.
	return s.Bound && s.CopyOf == ""
}

// rejectedUnscreened reports whether s failed the static scan at admission.
func (s Submission) rejectedUnscreened() bool { return !s.Bound && s.Own.Reason == screenRejected }
