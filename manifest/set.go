package manifest

import (
	"cmp"
	"math"
	"slices"
)

// A Set is the values that a [Domain] allows in one field. The zero Set holds
// every value. A Set is immutable.
type Set struct {
	// listed limits the set to counts or texts, which are sorted.
	listed bool
	counts []int
	texts  []string
	// An unlisted numeric set is min..max, where max counts only if capped.
	min, max int
	capped   bool
	// noGraph takes cuda_graph out of an unlisted text set.
	noGraph bool
}

// Contains reports whether the set holds a count or a normalised text.
func (s Set) Contains(value any) bool {
	switch v := basicValue(value).(type) {
	case int:
		if s.listed {
			return contains(s.counts, v)
		}
		return s.min <= v && (!s.capped || v <= s.max)
	case string:
		if s.listed {
			return contains(s.texts, v)
		}
		return s.min == 0 && !s.capped && !(s.noGraph && v == "cuda_graph")
	}
	return false
}

// Empty reports whether the set holds nothing.
func (s Set) Empty() bool {
	if s.listed {
		return len(s.counts)+len(s.texts) == 0
	}
	return s.capped && s.min > s.max
}

// Counts returns the values of a numeric set that lists them, in order. It is
// nil for a range.
func (s Set) Counts() []int { return slices.Clone(s.counts) }

// Texts returns the values of a text set that lists them, in order. It is nil
// for a set of all values, or of all but one.
func (s Set) Texts() []string { return slices.Clone(s.texts) }

// Bounds returns the least and greatest value of a numeric set that is not
// empty. Without an upper limit, hi is [math.MaxInt].
func (s Set) Bounds() (lo, hi int) {
	switch {
	case len(s.counts) > 0:
		return s.counts[0], s.counts[len(s.counts)-1]
	case s.capped:
		return s.min, s.max
	}
	return s.min, math.MaxInt
}

func (s Set) intersect(t Set) Set {
	if s.size() > t.size() {
		s, t = t, s
	}
	if s.listed {
		return Set{listed: true, counts: keep(s.counts, t), texts: keep(s.texts, t)}
	}
	_, sMax := s.Bounds()
	_, tMax := t.Bounds()
	return Set{min: max(s.min, t.min), max: min(sMax, tMax), capped: s.capped || t.capped, noGraph: s.noGraph || t.noGraph}
}

// meets reports whether two sets have a value in common, without building their
// intersection.
func (s Set) meets(t Set) bool {
	switch {
	case s.listed && t.listed:
		return share(s.counts, t.counts) || share(s.texts, t.texts)
	case t.listed:
		return t.meets(s)
	case s.listed:
		i, _ := slices.BinarySearch(s.counts, t.min)
		return i < len(s.counts) && t.Contains(s.counts[i]) || slices.ContainsFunc(s.texts, func(v string) bool { return t.Contains(v) })
	}
	return !s.intersect(t).Empty()
}

func (s Set) size() int {
	if s.listed {
		return len(s.counts) + len(s.texts)
	}
	return math.MaxInt
}

func contains[T cmp.Ordered](sorted []T, v T) bool {
	_, ok := slices.BinarySearch(sorted, v)
	return ok
}

// keep returns the values that s holds: the same slice, if that is all of them.
func keep[T cmp.Ordered](values []T, s Set) []T {
	drop := func(v T) bool { return !s.Contains(v) }
	if !slices.ContainsFunc(values, drop) {
		return values
	}
	return slices.DeleteFunc(slices.Clone(values), drop)
}

// share reports whether two sorted lists have a value in common.
func share[T cmp.Ordered](a, b []T) bool {
	for len(a) > 0 && len(b) > 0 {
		i, found := slices.BinarySearch(a, b[0])
		if found {
			return true
		}
		a, b = b, a[i:]
	}
	return false
}
