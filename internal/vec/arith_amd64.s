//go:build !purego

#include "textflag.h"
#include "splat_amd64.h"

#define X_ARG \
	MOVQ x_base+0(FP), DI; \
	MOVQ x_len+8(FP), CX; \
	XORQ AX, AX

// Folds the lanes of Y0 into its lowest.
#define FOLD(op) \
	VEXTRACTF128 $1, Y0, X1; \
	op           X1, X0, X0; \
	VPERMILPS    $0x4e, X0, X1; \
	op           X1, X0, X0; \
	VPERMILPS    $0xb1, X0, X1; \
	op           X1, X0, X0

#define DOT(offset, sum) \
	VMOVUPS     offset(DI)(AX*4), Y4; \
	VFMADD231PS offset(SI)(AX*4), Y4, sum

// func dotAVX2(x, y []float32) float32
TEXT ·dotAVX2(SB), NOSPLIT, $0-52
	X_ARG
	MOVQ   y_base+24(FP), SI
	VXORPS Y0, Y0, Y0
	VXORPS Y1, Y1, Y1
	VXORPS Y2, Y2, Y2
	VXORPS Y3, Y3, Y3
	MOVQ   CX, BX
	ANDQ   $-32, CX
	JZ     rest
wide:
	DOT(0, Y0)
	DOT(32, Y1)
	DOT(64, Y2)
	DOT(96, Y3)
	NEXT(32, wide)
rest:
	MOVQ BX, CX
	CMPQ AX, CX
	JGE  done
narrow:
	DOT(0, Y0)
	NEXT(8, narrow)
done:
	VADDPS Y1, Y0, Y0
	VADDPS Y3, Y2, Y2
	VADDPS Y2, Y0, Y0
	FOLD(VADDPS)
	VMOVSS X0, ret+48(FP)
	VZEROUPPER
	RET

// func mulAVX2(x, y []float32, a float32)
TEXT ·mulAVX2(SB), NOSPLIT, $0-52
	X_ARG
	MOVQ         y_base+24(FP), SI
	VBROADCASTSS a+48(FP), Y1
loop:
	VMULPS  (DI)(AX*4), Y1, Y0
	VMULPS  (SI)(AX*4), Y0, Y0
	VMOVUPS Y0, (DI)(AX*4)
	NEXT(8, loop)
	VZEROUPPER
	RET

// func addAVX2(x, y []float32, a float32)
TEXT ·addAVX2(SB), NOSPLIT, $0-52
	X_ARG
	MOVQ         y_base+24(FP), SI
	VBROADCASTSS a+48(FP), Y1
loop:
	VMOVUPS     (DI)(AX*4), Y0
	VFMADD231PS (SI)(AX*4), Y1, Y0
	VMOVUPS     Y0, (DI)(AX*4)
	NEXT(8, loop)
	VZEROUPPER
	RET

// func scaleAVX2(x []float32, a float32)
TEXT ·scaleAVX2(SB), NOSPLIT, $0-28
	X_ARG
	VBROADCASTSS a+24(FP), Y1
loop:
	VMULPS  (DI)(AX*4), Y1, Y0
	VMOVUPS Y0, (DI)(AX*4)
	NEXT(8, loop)
	VZEROUPPER
	RET

// func maxAVX2(x []float32) float32
TEXT ·maxAVX2(SB), NOSPLIT, $0-28
	X_ARG
	VMOVUPS (DI), Y0
loop:
	VMAXPS (DI)(AX*4), Y0, Y0
	NEXT(8, loop)
	FOLD(VMAXPS)
	VMOVSS X0, ret+24(FP)
	VZEROUPPER
	RET

#define EXP_CONSTANTS \
	SPLAT($0xc2b00000, X7, Y7);   /* -88, which gives 0 */ \
	SPLAT($0x42b20000, X8, Y8);   /* 89, which gives +Inf */ \
	SPLAT($0x3fb8aa3b, X9, Y9);   /* log2(e) */ \
	SPLAT($0x3f318000, X10, Y10); /* ln 2, high part */ \
	SPLAT($0xb95e8083, X11, Y11); /* ln 2, low part */ \
	SPLAT($0x3f800000, X12, Y12)  /* 1 */

// The Taylor series of exp, from 1/7! down to 1/2!.
DATA taylor<>+0(SB)/4, $0x39500d01
DATA taylor<>+4(SB)/4, $0x3ab60b61
DATA taylor<>+8(SB)/4, $0x3c088889
DATA taylor<>+12(SB)/4, $0x3d2aaaab
DATA taylor<>+16(SB)/4, $0x3e2aaaab
DATA taylor<>+20(SB)/4, $0x3f000000
GLOBL taylor<>(SB), RODATA|NOPTR, $24

#define TERM(offset) \
	VBROADCASTSS taylor<>+offset(SB), Y4; \
	VFMADD213PS  Y4, Y1, Y3

// Y1 = exp(Y1), as 2^n·exp(r) with |r| ≤ ln(2)/2. A NaN stays a NaN.
#define EXP \
	VMAXPS       Y1, Y7, Y1; \
	VMINPS       Y1, Y8, Y1; \
	VMULPS       Y9, Y1, Y2; \
	VROUNDPS     $0, Y2, Y2; \
	VFNMADD231PS Y10, Y2, Y1; \
	VFNMADD231PS Y11, Y2, Y1; \
	VBROADCASTSS taylor<>+0(SB), Y3; \
	TERM(4); TERM(8); TERM(12); TERM(16); TERM(20); \
	VFMADD213PS  Y12, Y1, Y3; \
	VFMADD213PS  Y12, Y1, Y3; \
	VCVTPS2DQ    Y2, Y2; \
	VPSLLD       $23, Y2, Y2; \
	VPADDD       Y12, Y2, Y2; \
	VMULPS       Y2, Y3, Y1

// func swishAVX2(x []float32, a float32)
TEXT ·swishAVX2(SB), NOSPLIT, $0-28
	X_ARG
	EXP_CONSTANTS
	VBROADCASTSS a+24(FP), Y0
	VXORPS       Y6, Y6, Y6
	VSUBPS       Y0, Y6, Y6
loop:
	VMOVUPS (DI)(AX*4), Y0
	VMULPS  Y6, Y0, Y1
	EXP
	VADDPS  Y12, Y1, Y1
	VDIVPS  Y1, Y0, Y0
	VMOVUPS Y0, (DI)(AX*4)
	NEXT(8, loop)
	VZEROUPPER
	RET

// func expAVX2(x []float32, shift float32) float32
TEXT ·expAVX2(SB), NOSPLIT, $0-36
	X_ARG
	EXP_CONSTANTS
	VBROADCASTSS shift+24(FP), Y6
	VXORPS       Y0, Y0, Y0
loop:
	VMOVUPS (DI)(AX*4), Y1
	VSUBPS  Y6, Y1, Y1
	EXP
	VMOVUPS Y1, (DI)(AX*4)
	VADDPS  Y1, Y0, Y0
	NEXT(8, loop)
	FOLD(VADDPS)
	VMOVSS  X0, ret+32(FP)
	VZEROUPPER
	RET
