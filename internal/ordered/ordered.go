// Package ordered finds the distinct values and the median of a slice, by sorting it.
package ordered

import (
	"cmp"
	"slices"
)

// Set returns the distinct values in order, in a new slice.
func Set[T cmp.Ordered](values []T) []T {
	return slices.Compact(slices.Sorted(slices.Values(values)))
}

// Median sorts x, which must not be empty, and returns its median.
func Median(x []float64) float64 {
	slices.Sort(x)
	n := len(x)
	if n%2 == 0 {
		return (x[n/2-1] + x[n/2]) / 2
	}
	return x[n/2]
}
