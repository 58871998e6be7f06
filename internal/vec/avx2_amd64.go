//go:build !purego

package vec

import "golang.org/x/sys/cpu"

// useAVX2 is changed only by tests. Every processor with AVX2 and FMA has F16C.
var useAVX2 = cpu.X86.HasAVX2 && cpu.X86.HasFMA

// whole returns how many of n elements the assembly takes, in groups of step.
func whole(n, step int) int {
	if !useAVX2 {
		return 0
	}
	return n - n%step
}

// Each of these takes a positive length that whole returned.

//go:noescape
func widenBF16AVX2(dst []float32, src []uint16)

//go:noescape
func narrowBF16AVX2(dst []uint16, src []float32)

//go:noescape
func widenF16AVX2(dst []float32, src []uint16)

//go:noescape
func narrowF16AVX2(dst []uint16, src []float32)

//go:noescape
func widenFP4AVX2(dst []float32, codes []byte, scales []float32)

//go:noescape
func normalAVX2(dst []float32, key uint64, std float32)

//go:noescape
func dotAVX2(x, y []float32) float32

//go:noescape
func mulAVX2(x, y []float32, a float32)

//go:noescape
func addAVX2(x, y []float32, a float32)

//go:noescape
func scaleAVX2(x []float32, a float32)

//go:noescape
func maxAVX2(x []float32) float32

//go:noescape
func swishAVX2(x []float32, a float32)

//go:noescape
func expAVX2(x []float32, shift float32) float32

//go:noescape
func dotRowsAVX2(c0, c1, a0, a1, b []float32, stride int)

//go:noescape
func mixRowsAVX2(c0, c1, a0, a1, b []float32, stride int)
