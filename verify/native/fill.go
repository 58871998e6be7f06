package native

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/cuda"
	"github.com/cacheon-go/cacheon/manifest/direct"
)

// A target is the memory of a tensor that a plan may fill.
type target struct {
	buffer *cuda.Buffer
	dtype  string // as plans spell it
	size   int
	gaps   bool
}

func (t *target) fill(s *cuda.Stream, v direct.Value) error {
	if t.gaps {
		return errors.New("the tensor is not contiguous")
	}
	bits, width, ok := encodeElement(t.dtype, v)
	if !ok {
		return fmt.Errorf("%v cannot be converted to %s without overflow", v, t.dtype)
	}
	b := t.buffer
	if b.Len() > t.size {
		var err error
		if b, err = b.Slice(0, t.size); err != nil {
			return err
		}
	}
	var element [8]byte
	binary.LittleEndian.PutUint64(element[:], bits)
	return s.Fill(b, element[:width])
}

func planDType(d catalog.DType) string {
	switch d {
	case catalog.BFloat16:
		return "bf16"
	case catalog.Float16:
		return "f16"
	case catalog.Float32:
		return "f32"
	case catalog.Float8E4M3:
		return "f8e4m3fn"
	case catalog.Int32:
		return "i32"
	case catalog.Int64:
		return "i64"
	case catalog.Uint8:
		return "u8"
	}
	return string(d)
}

// encodeElement converts v as Torch's fill_ does, which the validator uses.
func encodeElement(dtype string, v direct.Value) (bits uint64, width int, ok bool) {
	var n number
	switch v := v.Any().(type) {
	case bool:
		if v {
			n = number{real: 1, magnitude: 1}
		}
	case int64:
		n = number{real: float64(v), magnitude: uint64(v)}
		if v < 0 {
			n.magnitude = -n.magnitude
		}
	case uint64:
		n = number{real: float64(v), magnitude: v}
	case float64:
		n = number{real: v, isFloat: true}
	}
	switch dtype {
	case "bool":
		if n.real != 0 {
			bits = 1
		}
		return bits, 1, true
	case "i8", "u8":
		return n.integer(1, dtype[0] == 'i')
	case "i16", "u16":
		return n.integer(2, dtype[0] == 'i')
	case "i32", "u32":
		return n.integer(4, dtype[0] == 'i')
	case "i64", "u64":
		return n.integer(8, dtype[0] == 'i')
	case "f64":
		if math.IsNaN(n.real) {
			return 0x7ff8 << 48, 8, true // Go's NaN has a payload
		}
		return math.Float64bits(n.real), 8, true
	case "f32":
		return floatFormat{width: 4, mantissa: 23, bias: 127, max: math.MaxFloat32, nan: 0x7fc00000, inf: 0x7f800000}.encode(n.real)
	case "bf16":
		return floatFormat{width: 2, mantissa: 7, bias: 127, max: 0x1.fep127, nan: 0x7fc0, inf: 0x7f80}.encode(n.real)
	case "f16":
		return floatFormat{width: 2, mantissa: 10, bias: 15, max: 65504, nan: 0x7e00, inf: 0x7c00}.encode(n.real)
	case "f8e4m3fn":
		return floatFormat{width: 1, mantissa: 3, bias: 7, max: 448, nan: 0x7f}.encode(n.real)
	case "f8e4m3fnuz":
		return floatFormat{width: 1, mantissa: 3, bias: 8, max: 240, nan: 0x80}.encode(n.real)
	case "f8e5m2":
		return floatFormat{width: 1, mantissa: 2, bias: 15, max: 57344, nan: 0x7f, inf: 0x7c}.encode(n.real)
	case "f8e5m2fnuz":
		return floatFormat{width: 1, mantissa: 2, bias: 16, max: 57344, nan: 0x80}.encode(n.real)
	}
	return 0, 0, false
}

// A number is a fill's value. An integer's magnitude is exact.
type number struct {
	real      float64
	magnitude uint64
	isFloat   bool
}

// integer truncates a float, and wraps a negative integer into an unsigned type.
func (n number) integer(width int, signed bool) (bits uint64, _ int, ok bool) {
	most := ^uint64(0) >> (64 - 8*width)
	least := most
	if signed {
		most, least = most>>1, most>>1+1
	} else if n.isFloat {
		least = 0
	}
	if n.isFloat {
		if !(n.real >= -float64(least) && n.real <= float64(most) && math.Abs(n.real) < 0x1p64) {
			return 0, width, false
		}
		n.magnitude = uint64(math.Abs(n.real))
	}
	if n.real < 0 {
		return -n.magnitude, width, n.magnitude <= least
	}
	return n.magnitude, width, n.magnitude <= most
}

// A floatFormat is a binary float of at most 32 bits. With an inf of 0 it has no infinity.
type floatFormat struct {
	width, mantissa, bias int
	max                   float64
	nan, inf              uint64
}

func (f floatFormat) encode(v float64) (bits uint64, width int, ok bool) {
	var sign uint64
	if math.Signbit(v) {
		sign = 1 << (8*f.width - 1)
	}
	switch {
	case math.IsNaN(v):
		return f.nan, f.width, true
	case math.IsInf(v, 0):
		return sign | f.inf, f.width, f.inf != 0
	case math.Abs(v) > f.max:
		return 0, f.width, false
	}
	v = math.Abs(float64(float32(v))) // Torch rounds to float32 first
	exponent := 1 - f.bias
	if v != 0 {
		exponent = max(exponent, math.Ilogb(v))
	}
	bits = uint64(exponent+f.bias-1)<<f.mantissa + uint64(math.RoundToEven(math.Ldexp(v, f.mantissa-exponent)))
	if sign|bits == f.nan { // the formats with no negative zero
		return 0, f.width, true
	}
	return sign | bits, f.width, true
}
