// Package sweep tells a test how much to do. The usual run takes one seed, and
// CACHEON_LONG=1 asks for the long one.
package sweep

import (
	"cmp"
	"os"
	"strconv"
	"testing"
)

// Long reports whether the long run was asked for.
func Long() bool { return os.Getenv("CACHEON_LONG") == "1" }

// OnlyLong skips the test unless the long run was asked for.
func OnlyLong(t testing.TB) {
	if !Long() {
		t.Skip("set CACHEON_LONG=1 to run the sweep")
	}
}

// Seeds returns consecutive seeds from CACHEON_SEED on: one, or in a long run
// CACHEON_SEEDS of them, which defaults to usual.
func Seeds(t testing.TB, usual int) []int64 {
	number := func(name string, unset int) int {
		n, err := strconv.Atoi(cmp.Or(os.Getenv(name), strconv.Itoa(unset)))
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		return n
	}
	seeds := []int64{int64(number("CACHEON_SEED", 0))}
	for Long() && len(seeds) < number("CACHEON_SEEDS", usual) {
		seeds = append(seeds, seeds[len(seeds)-1]+1)
	}
	return seeds
}
