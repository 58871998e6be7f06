package intake

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Crowns returns the winners that stand, by arena and target: for each, the last
// submission to be crowned that is still [Qualified].
func Crowns(all []Submission) []Submission {
	type place struct{ arena, target string }
	last := map[place]Submission{}
	for _, s := range all {
		if at := (place{s.ArenaName, s.Target}); s.Status == Qualified && s.Crown > last[at].Crown {
			last[at] = s
		}
	}
	return slices.SortedFunc(maps.Values(last), func(a, b Submission) int {
		return cmp.Or(strings.Compare(a.ArenaName, b.ArenaName), strings.Compare(a.Target, b.Target))
	})
}

// Settle applies what depends on the winners of the arena of s. Call it once after
// [Rules.Admit] and once after a PASS. others must hold all that the arena has
// ever crowned, and may hold any more.
//
// A new submission whose target awaits another's winner is parked, uncharged, while
// there is none. A PASS is held as stale_incumbent if its [Result.Parent] is no longer
// the winners. Otherwise it is crowned, unless a winner was as fast against the same
// Binding.IncumbentStack. Under terms without crowns, [Winner] picks among rivals.
func (Rules) Settle(s Submission, others []Submission) Submission {
	others = slices.DeleteFunc(slices.Clone(others), func(t Submission) bool { return t.ArenaName != s.ArenaName || t.ID == s.ID })
	winners := Crowns(others)
	if awaits := s.Awaits; awaits != nil {
		if s.Awaits = nil; s.Own.Charged && !slices.ContainsFunc(winners, func(w Submission) bool { return slices.Contains(awaits, w.Target) }) {
			s.Own = unavailable(s.Target, "it is parked until the arena has crowned a bundle for "+strings.Join(awaits, " or "))
			return s.conclude(s.Own)
		}
	}
	speedup := decimal(s.Speedup)
	if !s.Terms.Crowns || s.Status != Qualified || s.Crown != 0 || speedup == nil || len(s.Passes) == 0 {
		return s
	}

	pass := s.Passes[len(s.Passes)-1]
	if pass.Parent != nil && !names(pass.Parent, winners) {
		s.Own = Disposition{Status: Held, Decision: Pass, Reason: "stale_incumbent", Charged: true,
			Detail: fmt.Sprintf("it passed at %s on winners that are no longer the arena's", s.Speedup)}
		return s.conclude(s.Own)
	}
	for _, w := range winners {
		record := decimal(w.Speedup)
		if record != nil && len(w.Passes) > 0 && w.Passes[0].Binding.IncumbentStack == pass.Binding.IncumbentStack && record.Cmp(speedup) >= 0 {
			s.Own.Detail = fmt.Sprintf("it is not crowned, since %.16s reached %s", w.ID, w.Speedup)
			return s.conclude(s.Own)
		}
	}
	s.Crown = 1
	for _, t := range others {
		s.Crown = max(s.Crown, t.Crown+1)
	}
	return s
}

// names reports whether the IDs are exactly those of the submissions.
func names(ids []string, all []Submission) bool {
	return len(slices.Compact(slices.Sorted(slices.Values(ids)))) == len(all) &&
		!slices.ContainsFunc(all, func(s Submission) bool { return !slices.Contains(ids, s.ID) })
}
