// Package vec holds the float32 kernels under inputs and references: conversions,
// random numbers, exp and matrix products.
//
//	vec.WidenBF16(row, bits)
//	squares := vec.Dot(row, row)
//
// Each has an AVX2 form and a portable one. Conversions and random numbers give
// the same bits either way; the rest differ only by rounding.
package vec
