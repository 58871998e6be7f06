"""norm.rmsnorm in Triton, with one program for each row."""

import torch
import triton
import triton.language as tl


@triton.jit
def rmsnorm_kernel(
    x: tl.tensor, weight: tl.tensor, out: tl.tensor, width: tl.int32, eps: tl.float32, TILE: tl.constexpr
) -> None:
    start = tl.program_id(0).to(tl.int64) * width  # offsets can pass 2**31
    squares = tl.zeros([TILE], tl.float32)  # squares overflow float16
    for first in range(0, width, TILE):
        cols = first + tl.arange(0, TILE)
        values = tl.load(x + start + cols, mask=cols < width, other=0.0).to(tl.float32)
        squares += values * values
    scale = tl.rsqrt(tl.sum(squares) / width + eps)
    for first in range(0, width, TILE):
        cols = first + tl.arange(0, TILE)
        values = tl.load(x + start + cols, mask=cols < width).to(tl.float32)
        gain = tl.load(weight + cols, mask=cols < width).to(tl.float32)
        tl.store(out + start + cols, (values * scale * gain).to(out.dtype.element_ty), mask=cols < width)


def rmsnorm(x: torch.Tensor, weight: torch.Tensor, out: torch.Tensor, eps: float) -> None:
    """Fill out (..., H) with each row of x over its root mean square, times weight."""
    width = x.shape[-1]
    tile = min(triton.next_power_of_2(width), 2048)
    rmsnorm_kernel[(x.numel() // width,)](x.contiguous(), weight.contiguous(), out, width, eps, TILE=tile)
