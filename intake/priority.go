package intake

import (
	"fmt"
	"math"
	"slices"
	"sort"
	"strings"
	"sync"

	"github.com/cacheon-go/cacheon/copydetect"
	"github.com/cacheon-go/cacheon/starter"
)

// Copy decides whether s copies an earlier submission or the validator's own
// code. others must hold every earlier submission that shares code with s, and
// may hold any more. One that builds on work disclosed before it arrived is no
// copy; its Work says what it has from whom.
//
// When a submission turns up after later ones, call Copy again on each of those
// in arrival order. That can fail one that had qualified. It can also clear one
// that had been failed as a copy of work that now proves to be a copy itself.
func (r Rules) Copy(s Submission, others []Submission) (Submission, error) {
	if s.Fingerprint == nil {
		return s, nil
	}
	if err := checkOrdered(append(slices.Clip(others), s)); err != nil {
		return s, err
	}
	found, err := r.findCopy(s, others)
	if err != nil {
		return s, err
	}
	return r.applyCopy(s, found), nil
}

// findCopy checks s against those of the others that came before it.
func (r Rules) findCopy(s Submission, others []Submission) (copydetect.Report, error) {
	earlier := slices.DeleteFunc(slices.Clone(others), func(t Submission) bool { return t.Compare(s) >= 0 || !r.hasPriority(t) })
	slices.SortFunc(earlier, Submission.Compare)
	earlier = slices.CompactFunc(earlier, func(a, b Submission) bool { return a.ID == b.ID })
	index := copydetect.NewIndex(r.CopyOptions())
	for i, t := range earlier {
		entry, err := t.entry(i)
		if t.disclosedTo(s) {
			entry.DisclosedAt = 1
		}
		if err == nil {
			err = index.Add(entry)
		}
		if err != nil {
			return copydetect.Report{}, err
		}
	}
	entry, err := s.entry(len(earlier))
	if err != nil {
		return copydetect.Report{}, err
	}
	return index.Check(entry), nil
}

// Decide applies [Rules.Copy] and [Rules.Replay] to all submissions, and returns
// them in arrival order. It serves a caller that keeps everything in memory.
//
// A submission with no arrival is given the block after the last, and keeps its
// ID. It is an error if two authors lack one, since nothing says who was first.
func (r Rules) Decide(all []Submission) ([]Submission, error) {
	if err := checkOrdered(all); err != nil {
		return nil, err
	}
	all = slices.SortedFunc(slices.Values(all), Submission.Compare)
	var last int64
	for i, s := range all {
		if !s.placed() && last < math.MaxInt64 {
			all[i].Arrival.Block = last + 1
		}
		last = max(last, all[i].Arrival.Block)
	}
	index := copydetect.NewIndex(r.CopyOptions())
	for i, s := range all {
		if !r.hasPriority(s) {
			continue
		}
		entry, err := s.entry(i)
		if err != nil {
			return nil, err
		}
		all[i] = r.applyCopy(s, index.Check(entry))
		entry.Copy = all[i].CopyOf != ""
		if first := sort.Search(len(all), func(j int) bool { return s.disclosedTo(all[j]) }); first < len(all) {
			entry.DisclosedAt = int64(first + 1)
		}
		if err := index.Add(entry); err != nil {
			return nil, err
		}
	}
	return r.Replay(all), nil
}

// checkOrdered refuses submissions whose priority would follow from their authors' names alone.
func checkOrdered(all []Submission) error {
	var first *Submission
	for i := range all {
		switch s := &all[i]; {
		case s.placed():
		case first == nil:
			first = s
		case s.Author != first.Author:
			return fmt.Errorf("the submissions of %q and %q both have no arrival, so nothing says which came first; set Request.Arrival", first.Author, s.Author)
		}
	}
	return nil
}

// starters holds the bundles that `cacheon init` writes.
var starters = sync.OnceValue(func() *copydetect.Code {
	code, err := copydetect.LoadCode(starter.Public())
	if err != nil {
		panic(err) // The files are embedded, and a test loads them.
	}
	return code
})

// CopyOptions returns the options under which the rules look for copies: Copies,
// with the built-in starters as public code. With them [copydetect.Compare] and
// [copydetect.Survey] judge as the rules do.
func (r Rules) CopyOptions() copydetect.Options {
	opts := r.Copies
	opts.Public, opts.Parity, opts.Strict = append(slices.Clip(opts.Public), starters()), r.Parity, false
	return opts
}

// hasPriority reports whether later submissions can be copies of s.
func (r Rules) hasPriority(s Submission) bool {
	return s.Fingerprint != nil && !(r.Parity && s.parked())
}

// parked reports whether s claimed a closed target, and so was neither judged nor charged.
func (s Submission) parked() bool { return !s.Own.Charged }

// entry returns s as the i-th entry of an index.
func (s Submission) entry(i int) (copydetect.Entry, error) {
	var print copydetect.Fingerprint
	if err := print.UnmarshalBinary(s.Fingerprint); err != nil {
		return copydetect.Entry{}, fmt.Errorf("submission %s: %w", s.ID, err)
	}
	return copydetect.Entry{ID: s.ID, Author: s.Author, Order: int64(i + 1), Fingerprint: &print, Copy: s.CopyOf != ""}, nil
}

// applyCopy returns s with the disposition that a report on copying gives it.
func (r Rules) applyCopy(s Submission, found copydetect.Report) Submission {
	owner, detail := "", fmt.Sprintf("it holds %.0f%% of the owner's work", 100*found.Share)
	if found.Verdict == copydetect.Copy {
		owner = found.Owner
	}
	if slices.ContainsFunc(found.Work.From, func(from copydetect.Source) bool { return from.ID == owner && from.Disclosed }) {
		detail += ", which is disclosed, and adds too little"
	}
	if s.Work = nil; found.Reason == copydetect.Derived {
		s.Work = &found.Work
	}
	if r.Parity {
		detail = found.ParityRule
	}
	switch {
	case owner == s.CopyOf:
		return s
	case r.Parity && (s.Status == Failed || s.Status == Expired):
		return s // The validator never reopens a submission that has ended.
	case owner == "" && strings.HasPrefix(s.CopyOf, "validator_reference:"):
		return s // No submission can clear a copy of the validator's code, so these rules only lack its library.
	}
	s.CopyOf, s.DuplicateOf = owner, ""
	if owner == "" || s.parked() {
		return s.conclude(s.Own)
	}
	return s.conclude(failed(found.Reason, detail))
}
