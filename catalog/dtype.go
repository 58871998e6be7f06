package catalog

import (
	"fmt"
	"strings"
)

// A DType is an element type, named as in Torch.
type DType string

// The element types of slot arguments. A run's dtype is one of the first three.
const (
	BFloat16   DType = "bfloat16"
	Float16    DType = "float16"
	Float32    DType = "float32"
	Float8E4M3 DType = "float8_e4m3fn"
	Int32      DType = "int32"
	Int64      DType = "int64"
	Uint8      DType = "uint8"
)

// Size returns the bytes in one element, or 0 for an unknown type.
func (d DType) Size() int {
	switch d {
	case Float8E4M3, Uint8:
		return 1
	case BFloat16, Float16:
		return 2
	case Float32, Int32:
		return 4
	case Int64:
		return 8
	}
	return 0
}

// IsFloat reports whether d is a floating-point type.
func (d DType) IsFloat() bool {
	return d == BFloat16 || d == Float16 || d == Float32 || d == Float8E4M3
}

// ParseDType reads the dtype of a run, in any letter case: bfloat16, float16 or
// float32, also as bf16, fp16, fp32 or with Torch's prefix.
func ParseDType(s string) (DType, error) {
	switch strings.TrimPrefix(strings.ToLower(strings.TrimSpace(s)), "torch.") {
	case "bfloat16", "bf16":
		return BFloat16, nil
	case "float16", "fp16":
		return Float16, nil
	case "float32", "fp32":
		return Float32, nil
	}
	return "", fmt.Errorf("unknown dtype %q; want bfloat16, float16 or float32", s)
}
