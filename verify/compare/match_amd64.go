//go:build !purego

package compare

import "golang.org/x/sys/cpu"

// matchFast looks at the first n elements. If each error is finite and at most
// atol + rtol·|e|, it returns the largest, and the largest over floor + slope·|e|.
// Otherwise, or without vector instructions, n is 0.
func matchFast(a, e []float32, atol, rtol, floor, slope float32) (maxAbs, maxRel float32, n int) {
	if n = len(a) &^ 7; n > 0 && cpu.X86.HasAVX2 {
		if maxAbs, maxRel, ok := matchAVX2(&a[0], &e[:n][0], n, atol, rtol, floor, slope); ok {
			return maxAbs, maxRel, n
		}
	}
	return 0, 0, 0
}

//go:noescape
func matchAVX2(a, e *float32, n int, atol, rtol, floor, slope float32) (maxAbs, maxRel float32, ok bool)
