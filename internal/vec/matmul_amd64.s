//go:build !purego

#include "textflag.h"
#include "splat_amd64.h"

// Both kernels keep two rows of c in Y0-Y3 and Y4-Y7.

#define ROW_ARGS \
	MOVQ c0_base+0(FP), DI; \
	MOVQ c0_len+8(FP), R13; \
	MOVQ c1_base+24(FP), SI; \
	MOVQ a0_base+48(FP), R8; \
	MOVQ a0_len+56(FP), CX; \
	MOVQ a1_base+72(FP), R9; \
	MOVQ b_base+96(FP), BX; \
	MOVQ stride+120(FP), R10; \
	SHLQ $2, R10

// Adds the vector at address, times Y8 and times Y9, to two sums.
#define BOTH(address, first, second) \
	VMOVUPS     address, Y10; \
	VFMADD231PS Y10, Y8, first; \
	VFMADD231PS Y10, Y9, second

// Stores the sums of the lanes of a, b, c and d side by side. x is a's low half.
#define STORE_SUMS(a, b, c, d, x, address) \
	VHADDPS      b, a, a; \
	VHADDPS      d, c, c; \
	VHADDPS      c, a, a; \
	VEXTRACTF128 $1, a, X10; \
	VADDPS       X10, x, x; \
	VMOVUPS      x, address

// dotRowsAVX2 sets c0[j] and c1[j] to the products of a0 and a1 with row j of b,
// four rows at a time.
//
// func dotRowsAVX2(c0, c1, a0, a1, b []float32, stride int)
TEXT ·dotRowsAVX2(SB), NOSPLIT, $0-128
	ROW_ARGS
rows:
	LEAQ   (BX)(R10*1), DX
	LEAQ   (BX)(R10*2), R11
	LEAQ   (DX)(R10*2), R12
	XORQ   AX, AX
	VXORPS Y0, Y0, Y0
	VXORPS Y1, Y1, Y1
	VXORPS Y2, Y2, Y2
	VXORPS Y3, Y3, Y3
	VXORPS Y4, Y4, Y4
	VXORPS Y5, Y5, Y5
	VXORPS Y6, Y6, Y6
	VXORPS Y7, Y7, Y7
along:
	VMOVUPS (R8)(AX*4), Y8
	VMOVUPS (R9)(AX*4), Y9
	BOTH((BX)(AX*4), Y0, Y4)
	BOTH((DX)(AX*4), Y1, Y5)
	BOTH((R11)(AX*4), Y2, Y6)
	BOTH((R12)(AX*4), Y3, Y7)
	NEXT(8, along)
	STORE_SUMS(Y0, Y1, Y2, Y3, X0, (DI))
	STORE_SUMS(Y4, Y5, Y6, Y7, X4, (SI))
	ADDQ    $16, DI
	ADDQ    $16, SI
	LEAQ    (BX)(R10*4), BX
	SUBQ    $4, R13
	JGT     rows
	VZEROUPPER
	RET

// mixRowsAVX2 adds a0[i] and a1[i] times row i of b to c0 and c1, for each i,
// 32 columns at a time.
//
// func mixRowsAVX2(c0, c1, a0, a1, b []float32, stride int)
TEXT ·mixRowsAVX2(SB), NOSPLIT, $0-128
	ROW_ARGS
columns:
	MOVQ    BX, DX
	XORQ    AX, AX
	VMOVUPS (DI), Y0
	VMOVUPS 32(DI), Y1
	VMOVUPS 64(DI), Y2
	VMOVUPS 96(DI), Y3
	VMOVUPS (SI), Y4
	VMOVUPS 32(SI), Y5
	VMOVUPS 64(SI), Y6
	VMOVUPS 96(SI), Y7
down:
	VBROADCASTSS (R8)(AX*4), Y8
	VBROADCASTSS (R9)(AX*4), Y9
	BOTH((DX), Y0, Y4)
	BOTH(32(DX), Y1, Y5)
	BOTH(64(DX), Y2, Y6)
	BOTH(96(DX), Y3, Y7)
	ADDQ         R10, DX
	NEXT(1, down)
	VMOVUPS      Y0, (DI)
	VMOVUPS      Y1, 32(DI)
	VMOVUPS      Y2, 64(DI)
	VMOVUPS      Y3, 96(DI)
	VMOVUPS      Y4, (SI)
	VMOVUPS      Y5, 32(SI)
	VMOVUPS      Y6, 64(SI)
	VMOVUPS      Y7, 96(SI)
	ADDQ         $128, DI
	ADDQ         $128, SI
	ADDQ         $128, BX
	SUBQ         $32, R13
	JGT          columns
	VZEROUPPER
	RET
