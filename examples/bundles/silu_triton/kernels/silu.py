"""activation.silu_and_mul in Triton."""

import torch
import triton
import triton.language as tl

TILE = 1024


@triton.jit  # type: ignore[untyped-decorator]
def silu_kernel(x: tl.tensor, out: tl.tensor, d: tl.int32, TILE: tl.constexpr) -> None:
    row = tl.program_id(0).to(tl.int64)  # offsets can pass 2**31
    cols = tl.program_id(1) * TILE + tl.arange(0, TILE)
    live = cols < d
    gate = tl.load(x + row * 2 * d + cols, mask=live, other=0.0).to(tl.float32)
    up = tl.load(x + row * 2 * d + d + cols, mask=live, other=0.0).to(tl.float32)
    result = gate * tl.sigmoid(gate) * up
    tl.store(out + row * d + cols, result.to(out.dtype.element_ty), mask=live)


def silu_and_mul(x: torch.Tensor, out: torch.Tensor) -> None:
    """Fill out (..., d) with silu(gate) * up, the two halves of x (..., 2d)."""
    d = out.shape[-1]
    rows = x.reshape(-1, 2 * d).contiguous()
    grid = (rows.shape[0], triton.cdiv(d, TILE))
    silu_kernel[grid](rows, out, d, TILE=TILE)
