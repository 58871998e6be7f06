//go:build !purego

#include "textflag.h"
#include "splat_amd64.h"

// Bits and quantile, operation for operation. Each macro works on two vectors,
// since one alone leaves the units waiting on a long chain of results.

DATA lanes<>+0(SB)/8, $0x0000000100000000
DATA lanes<>+8(SB)/8, $0x0000000300000002
DATA lanes<>+16(SB)/8, $0x0000000500000004
DATA lanes<>+24(SB)/8, $0x0000000700000006
GLOBL lanes<>(SB), RODATA|NOPTR, $32

DATA words<>+0(SB)/4, $0x21f0aaad
DATA words<>+4(SB)/4, $0x735a2d97
DATA words<>+8(SB)/4, $0x846ca68b
DATA words<>+12(SB)/4, $1
DATA words<>+16(SB)/4, $0x7fffff
DATA words<>+20(SB)/4, $0x3f800000
DATA words<>+24(SB)/4, $0x40000000 // 2.0
DATA words<>+28(SB)/4, $157
GLOBL words<>(SB), RODATA|NOPTR, $32

// (a, b) = (a, b) op the constant at address.
#define WITH(op, address, a, b) \
	VPBROADCASTD address, Y10; \
	op           Y10, a, a; \
	op           Y10, b, b

#define XORSHIFT(n) \
	VPSRLD $n, Y0, Y2; \
	VPSRLD $n, Y1, Y3; \
	VPXOR  Y2, Y0, Y0; \
	VPXOR  Y3, Y1, Y1

// (Y6, Y7) = (Y6, Y7)·(Y4, Y5) + the constant at address.
#define HORNER(address) \
	VMULPS Y4, Y6, Y6; \
	VMULPS Y5, Y7, Y7; \
	WITH(VADDPS, address, Y6, Y7)

// func normalAVX2(dst []float32, key uint64, std float32)
TEXT ·normalAVX2(SB), NOSPLIT, $0-36
	MOVQ         dst_base+0(FP), DI
	MOVQ         dst_len+8(FP), CX
	MOVQ         key+24(FP), BX
	XORQ         AX, AX
	VBROADCASTSS std+32(FP), Y11
	SPLAT($0x9e3779b9, X13, Y13)
	VPMULLD      lanes<>(SB), Y13, Y12
	VPSLLD       $3, Y13, Y13 // the counter's step for 8 words
	SPLAT(BX, X0, Y0)
	VPADDD       Y0, Y12, Y12
	SHRQ         $32, BX
	SPLAT(BX, X14, Y14)
	VPXOR        Y9, Y9, Y9

loop:
	// The words, in Y0 and Y1.
	VMOVDQA Y12, Y0
	VPADDD  Y13, Y12, Y1
	VPADDD  Y13, Y1, Y12
	XORSHIFT(16)
	WITH(VPMULLD, words<>+0(SB), Y0, Y1)
	VPXOR   Y14, Y0, Y0
	VPXOR   Y14, Y1, Y1
	XORSHIFT(15)
	WITH(VPMULLD, words<>+4(SB), Y0, Y1)
	XORSHIFT(15)
	WITH(VPMULLD, words<>+8(SB), Y0, Y1)
	XORSHIFT(16)

	// t in Y4 and Y5; the exponent in Y2 and Y3.
	VPSRLD       $1, Y0, Y4
	VPSRLD       $1, Y1, Y5
	WITH(VPOR, words<>+12(SB), Y4, Y5)
	VCVTDQ2PS    Y4, Y4
	VCVTDQ2PS    Y5, Y5
	VPSRLD       $23, Y4, Y2
	VPSRLD       $23, Y5, Y3
	WITH(VPAND, words<>+16(SB), Y4, Y5)
	WITH(VPOR, words<>+20(SB), Y4, Y5)
	WITH(VSUBPS, words<>+24(SB), Y4, Y5)
	VPBROADCASTD words<>+28(SB), Y10
	VPSUBD       Y2, Y10, Y2
	VPSUBD       Y3, Y10, Y3
	VCVTDQ2PS    Y2, Y2
	VCVTDQ2PS    Y3, Y3

	// w, in Y2 and Y3.
	VBROADCASTSS ·logPoly+0(SB), Y6
	VMOVAPS      Y6, Y7
	HORNER(·logPoly+4(SB))
	HORNER(·logPoly+8(SB))
	HORNER(·logPoly+12(SB))
	HORNER(·logPoly+16(SB))
	HORNER(·logPoly+20(SB))
	VMULPS       Y4, Y6, Y6
	VMULPS       Y5, Y7, Y7
	VSUBPS       Y6, Y2, Y2
	VSUBPS       Y7, Y3, Y3
	VMAXPS       Y9, Y2, Y2
	VMAXPS       Y9, Y3, Y3

	VSQRTPS      Y2, Y4
	VSQRTPS      Y3, Y5
	VBROADCASTSS ·quantilePoly+0(SB), Y6
	VMOVAPS      Y6, Y7
	HORNER(·quantilePoly+4(SB))
	HORNER(·quantilePoly+8(SB))
	HORNER(·quantilePoly+12(SB))
	HORNER(·quantilePoly+16(SB))
	HORNER(·quantilePoly+20(SB))
	HORNER(·quantilePoly+24(SB))
	HORNER(·quantilePoly+28(SB))
	VMULPS       Y2, Y6, Y6
	VMULPS       Y3, Y7, Y7
	VPSLLD       $31, Y0, Y0
	VPSLLD       $31, Y1, Y1
	VPXOR        Y0, Y6, Y6
	VPXOR        Y1, Y7, Y7
	VMULPS       Y11, Y6, Y6
	VMULPS       Y11, Y7, Y7
	VMOVUPS      Y6, (DI)(AX*4)
	VMOVUPS      Y7, 32(DI)(AX*4)
	NEXT(16, loop)
	VZEROUPPER
	RET
