//go:build !purego

#include "textflag.h"

#define SPLAT(bits, x, y) MOVL $bits, AX; VMOVD AX, x; VPBROADCASTD x, y

#define REDUCE_MAX(y, x) \
	VEXTRACTF128 $1, y, X0; VMAXPS X0, x, x; \
	VPSHUFD $0x4e, x, X0; VMAXPS X0, x, x; \
	VPSHUFD $0xb1, x, X0; VMAXPS X0, x, x

// func matchAVX2(a, e *float32, n int, atol, rtol, floor, slope float32) (maxAbs, maxRel float32, ok bool)
TEXT ·matchAVX2(SB), NOSPLIT, $0-49
	MOVQ a+0(FP), SI
	MOVQ e+8(FP), DI
	MOVQ n+16(FP), CX
	VBROADCASTSS atol+24(FP), Y8
	VBROADCASTSS rtol+28(FP), Y9
	VBROADCASTSS floor+32(FP), Y11
	VBROADCASTSS slope+36(FP), Y13
	SPLAT(0x7fffffff, X10, Y10) // all but the sign
	SPLAT(0x7f7fffff, X12, Y12) // the largest finite value
	VXORPS   Y5, Y5, Y5         // largest error
	VXORPS   Y6, Y6, Y6         // largest relative error
	VPCMPEQD Y7, Y7, Y7         // all matched

loop:
	VMOVUPS (SI), Y0
	VMOVUPS (DI), Y1
	VSUBPS  Y1, Y0, Y0
	VANDPS  Y10, Y0, Y0
	VANDPS  Y10, Y1, Y1
	VMULPS  Y9, Y1, Y2
	VADDPS  Y8, Y2, Y2
	VMINPS  Y2, Y12, Y2   // a NaN bound stays NaN; an infinite error never matches
	VCMPPS  $2, Y2, Y0, Y2
	VANDPS  Y2, Y7, Y7
	VMAXPS  Y0, Y5, Y5
	VMULPS  Y13, Y1, Y1
	VADDPS  Y11, Y1, Y1
	VDIVPS  Y1, Y0, Y0
	VMAXPS  Y0, Y6, Y6
	ADDQ    $32, SI
	ADDQ    $32, DI
	SUBQ    $8, CX
	JNZ     loop

	VMOVMSKPS Y7, AX
	REDUCE_MAX(Y5, X5)
	REDUCE_MAX(Y6, X6)
	VMOVSS    X5, maxAbs+40(FP)
	VMOVSS    X6, maxRel+44(FP)
	CMPL      AX, $0xff
	SETEQ     ok+48(FP)
	VZEROUPPER
	RET
