//go:build !amd64 || purego

package vec

// whole is 0, so none of the functions below is called.
func whole(n, step int) int { return 0 }

func widenBF16AVX2(dst []float32, src []uint16)                  { panic("unreachable") }
func narrowBF16AVX2(dst []uint16, src []float32)                 { panic("unreachable") }
func widenF16AVX2(dst []float32, src []uint16)                   { panic("unreachable") }
func narrowF16AVX2(dst []uint16, src []float32)                  { panic("unreachable") }
func widenFP4AVX2(dst []float32, codes []byte, scales []float32) { panic("unreachable") }
func normalAVX2(dst []float32, key uint64, std float32)          { panic("unreachable") }
func dotAVX2(x, y []float32) float32                             { panic("unreachable") }
func mulAVX2(x, y []float32, a float32)                          { panic("unreachable") }
func addAVX2(x, y []float32, a float32)                          { panic("unreachable") }
func scaleAVX2(x []float32, a float32)                           { panic("unreachable") }
func maxAVX2(x []float32) float32                                { panic("unreachable") }
func swishAVX2(x []float32, a float32)                           { panic("unreachable") }
func expAVX2(x []float32, shift float32) float32                 { panic("unreachable") }
func dotRowsAVX2(c0, c1, a0, a1, b []float32, stride int)        { panic("unreachable") }
func mixRowsAVX2(c0, c1, a0, a1, b []float32, stride int)        { panic("unreachable") }
