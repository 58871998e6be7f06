// SPLAT fills the lanes of y, whose low half is x, with 32 bits. It uses DX.
#define SPLAT(bits, x, y) \
	MOVL         bits, DX; \
	VMOVD        DX, x; \
	VPBROADCASTD x, y

// NEXT advances the index AX, and repeats until it reaches CX.
#define NEXT(step, label) \
	ADDQ $step, AX; \
	CMPQ AX, CX; \
	JLT  label
