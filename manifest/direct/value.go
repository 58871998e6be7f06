package direct

import (
	"encoding/json"
	"fmt"
	"math"

	"github.com/cacheon-go/cacheon/internal/text/jsonnum"
)

// A class is the type of a value. Classes never convert into one another.
type class uint8

const (
	noClass class = iota
	boolClass
	intClass
	floatClass
	uintClass // only a fill value above the int64 range
)

func (c class) String() string {
	return [...]string{"no value", "a bool", "an integer", "a float", "an integer"}[c]
}

// A Value is a bool, an integer or a float. The zero Value is none of them.
type Value struct {
	class class
	bits  int64
}

// Bool returns b as a Value.
func Bool(b bool) Value { return Value{boolClass, boolBits(b)} }

// Int returns i as a Value.
func Int(i int64) Value { return Value{intClass, i} }

// Float returns f as a Value.
func Float(f float64) Value { return Value{floatClass, floatBits(f)} }

// Any returns v as a bool, an int64 or a float64; nil for the zero Value. A
// fill value too large for an int64 is a uint64.
func (v Value) Any() any {
	switch v.class {
	case boolClass:
		return v.bits != 0
	case intClass:
		return v.bits
	case floatClass:
		return asFloat(v.bits)
	case uintClass:
		return uint64(v.bits)
	}
	return nil
}

// String formats v as Go would its [Value.Any].
func (v Value) String() string { return fmt.Sprint(v.Any()) }

// MarshalJSON writes v as a JSON bool or number; a non-finite float is a string.
func (v Value) MarshalJSON() ([]byte, error) {
	if v.class == floatClass {
		return json.Marshal(jsonnum.Float(asFloat(v.bits)))
	}
	return json.Marshal(v.Any())
}

// equal compares type and value; the two zeros of a float are equal.
func (v Value) equal(w Value) bool {
	if v.class == floatClass && w.class == floatClass {
		return asFloat(v.bits) == asFloat(w.bits)
	}
	return v == w
}

func boolBits(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

func floatBits(f float64) int64 { return int64(math.Float64bits(f)) }
func asFloat(b int64) float64   { return math.Float64frombits(uint64(b)) }
func finite(f float64) bool     { return f-f == 0 }

// A scalarType is a type that a scalar can be cast to or packed as.
type scalarType struct {
	name     string
	class    class
	size     int
	min, max int64 // of an integer type, within int64
}

var (
	integerTypes = []string{"i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64"}
	castTypes    = append([]string{"bool", "f16", "bf16", "f32", "tf32", "f64"}, integerTypes...)
	packedTypes  = append([]string{"bool", "f16", "f32", "f64"}, integerTypes...)
	storageTypes = append([]string{"bool", "f16", "bf16", "f32", "f64", "f8e4m3fn", "f8e4m3fnuz", "f8e5m2", "f8e5m2fnuz"}, integerTypes...)
)

// typeNamed returns the scalar type with a name, or the zero scalarType if there is
// none.
func typeNamed(name string) scalarType {
	signed := func(size int) scalarType {
		return scalarType{name, intClass, size, -1 << (8*size - 1), 1<<(8*size-1) - 1}
	}
	unsigned := func(size int) scalarType {
		return scalarType{name, intClass, size, 0, 1<<min(8*size, 63) - 1}
	}
	switch name {
	case "bool":
		return scalarType{name: name, class: boolClass, size: 1}
	case "i8":
		return signed(1)
	case "i16":
		return signed(2)
	case "i32":
		return signed(4)
	case "i64":
		return signed(8)
	case "u8":
		return unsigned(1)
	case "u16":
		return unsigned(2)
	case "u32":
		return unsigned(4)
	case "u64":
		return unsigned(8)
	case "f8e4m3fn", "f8e4m3fnuz", "f8e5m2", "f8e5m2fnuz":
		return scalarType{name: name, class: floatClass, size: 1}
	case "f16", "bf16":
		return scalarType{name: name, class: floatClass, size: 2}
	case "f32", "tf32":
		return scalarType{name: name, class: floatClass, size: 4}
	case "f64":
		return scalarType{name: name, class: floatClass, size: 8}
	}
	return scalarType{}
}

// halfBits rounds f once, to nearest even. Going through float32, as float16
// libraries do, would round twice.
func halfBits(f float64) (bits int64, ok bool) {
	sign := int64(math.Float64bits(f)>>63) << 15
	f = math.Abs(f)
	if f >= 65520 {
		return 0, false
	}
	if f < 0x1p-14 {
		return sign | int64(math.RoundToEven(f*0x1p24)), true
	}
	frac, exp := math.Frexp(f)
	// A mantissa that rounds up to 2048 carries into the exponent.
	return sign | (int64(exp+13)<<10 + int64(math.RoundToEven(frac*2048))), true
}
