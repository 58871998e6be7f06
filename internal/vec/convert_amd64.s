//go:build !purego

#include "textflag.h"
#include "splat_amd64.h"

#define DST_SRC \
	MOVQ dst_base+0(FP), DI; \
	MOVQ dst_len+8(FP), CX; \
	MOVQ src_base+24(FP), SI; \
	XORQ AX, AX

// func widenBF16AVX2(dst []float32, src []uint16)
TEXT ·widenBF16AVX2(SB), NOSPLIT, $0-48
	DST_SRC
loop:
	VPMOVZXWD (SI)(AX*2), Y0
	VPSLLD    $16, Y0, Y0
	VMOVDQU   Y0, (DI)(AX*4)
	NEXT(8, loop)
	VZEROUPPER
	RET

// func narrowBF16AVX2(dst []uint16, src []float32)
TEXT ·narrowBF16AVX2(SB), NOSPLIT, $0-48
	DST_SRC
	SPLAT($1, X4, Y4)
	SPLAT($0x7fff, X5, Y5)
	SPLAT($0x7fc0, X6, Y6)
loop:
	VMOVDQU      (SI)(AX*4), Y0
	VCMPPS       $3, Y0, Y0, Y2 // NaN
	VPSRLD       $16, Y0, Y1
	VPAND        Y4, Y1, Y1
	VPADDD       Y5, Y0, Y0
	VPADDD       Y1, Y0, Y0
	VPSRLD       $16, Y0, Y0
	VBLENDVPS    Y2, Y6, Y0, Y0
	VEXTRACTI128 $1, Y0, X1
	VPACKUSDW    X1, X0, X0
	VMOVDQU      X0, (DI)(AX*2)
	NEXT(8, loop)
	VZEROUPPER
	RET

// func widenF16AVX2(dst []float32, src []uint16)
TEXT ·widenF16AVX2(SB), NOSPLIT, $0-48
	DST_SRC
loop:
	VCVTPH2PS (SI)(AX*2), Y0
	VMOVUPS   Y0, (DI)(AX*4)
	NEXT(8, loop)
	VZEROUPPER
	RET

// func narrowF16AVX2(dst []uint16, src []float32)
TEXT ·narrowF16AVX2(SB), NOSPLIT, $0-48
	DST_SRC
loop:
	VMOVUPS   (SI)(AX*4), Y0
	VCVTPS2PH $0, Y0, (DI)(AX*2)
	NEXT(8, loop)
	VZEROUPPER
	RET

DATA nibbles<>+0(SB)/8, $0x0000000400000000
DATA nibbles<>+8(SB)/8, $0x0000000c00000008
DATA nibbles<>+16(SB)/8, $0x0000001400000010
DATA nibbles<>+24(SB)/8, $0x0000001c00000018
GLOBL nibbles<>(SB), RODATA|NOPTR, $32

// Widens the 8 codes at byte src of SI, with the scaled magnitudes in Y3.
#define FP4(src, dst) \
	VPBROADCASTD src(SI), Y0; \
	VPSRLVD      Y5, Y0, Y0; \
	VPERMPS      Y3, Y0, Y1; \
	VPSLLD       $28, Y0, Y0; \
	VPAND        Y6, Y0, Y0; \
	VPXOR        Y0, Y1, Y1; \
	VMOVUPS      Y1, dst(DI)

// func widenFP4AVX2(dst []float32, codes []byte, scales []float32)
TEXT ·widenFP4AVX2(SB), NOSPLIT, $0-72
	MOVQ    dst_base+0(FP), DI
	MOVQ    codes_base+24(FP), SI
	MOVQ    scales_base+48(FP), BX
	MOVQ    scales_len+56(FP), CX
	XORQ    AX, AX
	VMOVUPS ·e2m1(SB), Y4
	VMOVDQU nibbles<>(SB), Y5
	SPLAT($0x80000000, X6, Y6)
loop:
	VBROADCASTSS (BX)(AX*4), Y3
	VMULPS       Y4, Y3, Y3
	FP4(0, 0)
	FP4(4, 32)
	ADDQ         $8, SI
	ADDQ         $64, DI
	NEXT(1, loop)
	VZEROUPPER
	RET
