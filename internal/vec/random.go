package vec

import "math"

// Bits returns the i'th random word of the stream named by key. Each word
// depends on key and i alone, so a stream may be drawn in any order. A stream
// has 2³² words.
func Bits(key uint64, i uint32) uint32 {
	x := i*0x9e3779b9 + uint32(key)
	x = (x ^ x>>16) * 0x21f0aaad
	x ^= uint32(key >> 32)
	x = (x ^ x>>15) * 0x735a2d97
	x = (x ^ x>>15) * 0x846ca68b
	return x ^ x>>16
}

// Normal fills dst with the first words of a stream, each turned into a normal
// deviate of the given standard deviation. The quantiles are right to 0.15%, out
// to 6.2 deviations.
func Normal(dst []float32, key uint64, std float32) {
	n := whole(len(dst), 16)
	if n > 0 {
		normalAVX2(dst[:n], key, std)
	}
	for i := n; i < len(dst); i++ {
		dst[i] = quantile(Bits(key, uint32(i))) * std
	}
}

// quantile maps a word to a deviate: the low bit is the sign, and the rest the
// probability u of lying further out. With w = -log2(u), the deviate is w·Q(√w).
// Every product is converted, which keeps the compiler from fusing it with a sum:
// the bits must be the same everywhere.
func quantile(word uint32) float32 {
	bits := math.Float32bits(float32(int32(word>>1 | 1)))
	t := math.Float32frombits(bits&0x7fffff|0x3f800000) - 2
	w := max(float32(157-int32(bits>>23))-float32(t*horner(logPoly[:], t)), 0)
	z := float32(w * horner(quantilePoly[:], float32(math.Sqrt(float64(w)))))
	return math.Float32frombits(math.Float32bits(z) ^ word<<31)
}

func horner(coefficients []float32, x float32) float32 {
	p := coefficients[0]
	for _, c := range coefficients[1:] {
		p = float32(p*x) + c
	}
	return p
}

// Least-squares fits at Chebyshev nodes, highest power first: (log2(t+2) - 1)/t
// on [-1, 0], and Q on [0, √31].
var (
	logPoly      = [6]float32{-0.0186619628, -0.0129995374, -0.0354916081, 0.0568719208, -0.180623055, 0.721343517}
	quantilePoly = [8]float32{8.4099418e-05, -0.00202051224, 0.0199933741, -0.10431879, 0.300429255, -0.422155499, 0.0147295296, 0.868639529}
)
