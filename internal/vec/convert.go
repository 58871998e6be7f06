package vec

import (
	"encoding/binary"
	"math"
	"sync"

	"github.com/x448/float16"
)

// BF16 rounds v to bfloat16, ties to even. A NaN stays a NaN.
func BF16(v float32) uint16 {
	b := math.Float32bits(v)
	if v != v {
		return 0x7fc0
	}
	return uint16((b + 0x7fff + b>>16&1) >> 16)
}

// FromBF16 widens a bfloat16.
func FromBF16(h uint16) float32 { return math.Float32frombits(uint32(h) << 16) }

// F16 rounds v to float16, ties to even.
func F16(v float32) uint16 { return float16.Fromfloat32(v).Bits() }

// FromF16 widens a float16.
func FromF16(h uint16) float32 { return float16.Frombits(h).Float32() }

// E4M3 rounds v to float8_e4m3fn, ties to even. The type has no infinity, so
// what rounds past 448 becomes NaN, as in Torch.
func E4M3(v float32) uint8 {
	b := math.Float32bits(v)
	sign := uint8(b >> 24 & 0x80)
	b &= 0x7fffffff
	switch {
	case b >= math.Float32bits(480):
		return sign | 0x7f
	case b < math.Float32bits(0x1p-6):
		return sign | uint8(math.RoundToEven(float64(math.Float32frombits(b))*0x1p9))
	}
	return sign | uint8((b+0x7ffff+b>>20&1)>>20-(127-7)<<3)
}

// FromE4M3 widens a float8_e4m3fn.
func FromE4M3(c uint8) float32 {
	var v float32
	switch m := c & 0x7f; {
	case m == 0x7f:
		return float32(math.NaN())
	case m < 8:
		v = float32(m) * 0x1p-9
	default:
		v = math.Float32frombits((uint32(m) + (127-7)<<3) << 20)
	}
	if c&0x80 != 0 {
		return -v
	}
	return v
}

// WidenBF16 sets dst[i] to src[i] for each element of dst.
func WidenBF16(dst []float32, src []uint16) {
	n := whole(len(dst), 8)
	if n > 0 {
		widenBF16AVX2(dst[:n], src[:n])
	}
	for i := n; i < len(dst); i++ {
		dst[i] = FromBF16(src[i])
	}
}

// NarrowBF16 sets dst[i] to src[i], rounded, for each element of src.
func NarrowBF16(dst []uint16, src []float32) {
	n := whole(len(src), 8)
	if n > 0 {
		narrowBF16AVX2(dst[:n], src[:n])
	}
	for i := n; i < len(src); i++ {
		dst[i] = BF16(src[i])
	}
}

// WidenF16 sets dst[i] to src[i] for each element of dst.
func WidenF16(dst []float32, src []uint16) {
	n := whole(len(dst), 8)
	if n > 0 {
		widenF16AVX2(dst[:n], src[:n])
	}
	for i := n; i < len(dst); i++ {
		dst[i] = FromF16(src[i])
	}
}

// NarrowF16 sets dst[i] to src[i], rounded, for each element of src.
func NarrowF16(dst []uint16, src []float32) {
	n := whole(len(src), 8)
	if n > 0 {
		narrowF16AVX2(dst[:n], src[:n])
	}
	for i := n; i < len(src); i++ {
		dst[i] = F16(src[i])
	}
}

// E2M1 returns the value of the 4-bit float in the low bits of code.
func E2M1(code uint8) float32 {
	return math.Float32frombits(math.Float32bits(e2m1[code&7]) | uint32(code&8)<<28)
}

var e2m1 = [8]float32{0, 0.5, 1, 1.5, 2, 3, 4, 6}

// WidenFP4 unpacks blocks of 16 E2M1 codes, two to a byte with the first in the
// low bits, and multiplies each block by its scale. There is a block for each scale.
func WidenFP4(dst []float32, codes []byte, scales []float32) {
	dst, codes = dst[:16*len(scales)], codes[:8*len(scales)]
	if whole(len(scales), 1) > 0 {
		widenFP4AVX2(dst, codes, scales)
		return
	}
	for i, b := range codes {
		dst[2*i], dst[2*i+1] = E2M1(b)*scales[i/8], E2M1(b>>4)*scales[i/8]
	}
}

// NarrowFP4 packs one block of 16 values into 8 bytes of codes and returns its
// scale, which maps the largest magnitude to 6. Ties go to the smaller magnitude.
func NarrowFP4(codes []byte, block []float32) (scale float32) {
	// No branch depends on a value, since random weights would mispredict each one.
	const magnitude = 1<<31 - 1
	top := math.Float32bits(1e-12)
	for _, v := range block[:16] {
		top = max(top, math.Float32bits(v)&magnitude)
	}
	scale = math.Float32frombits(top) / 6
	var packed uint64
	for i, v := range block[:16] {
		q := v / scale
		m := math.Float32frombits(math.Float32bits(q) & magnitude)
		code := one(m > 0.25) + one(m > 0.75) + one(m > 1.25) + one(m > 1.75) + one(m > 2.5) + one(m > 3.5) + one(m > 5)
		packed |= (code | one(q < 0)<<3) << (4 * i)
	}
	binary.LittleEndian.PutUint64(codes, packed)
	return scale
}

func one(yes bool) uint64 {
	if yes {
		return 1
	}
	return 0
}

// GatherE4M3 fills dst with float8_e4m3fn values times a. They lie in src in
// groups of four, stride bytes apart.
func GatherE4M3(dst []float32, src []byte, stride int, a float32) {
	table := e4m3Table()
	i, at := 0, 0
	for ; i+4 <= len(dst); i, at = i+4, at+stride {
		d, s := dst[i:i+4], src[at:at+4]
		d[0], d[1], d[2], d[3] = table[s[0]]*a, table[s[1]]*a, table[s[2]]*a, table[s[3]]*a
	}
	for ; i < len(dst); i, at = i+1, at+1 {
		dst[i] = table[src[at]] * a
	}
}

var e4m3Table = sync.OnceValue(func() *[256]float32 {
	var table [256]float32
	for c := range table {
		table[c] = FromE4M3(uint8(c))
	}
	return &table
})
