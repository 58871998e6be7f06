"""RMSNorm in Triton, with or without the residual that a decoder layer adds first."""

from typing import Any

import torch
import triton
import triton.language as tl


@triton.jit
def norm_kernel(
    x: tl.tensor,
    residual: tl.tensor,
    weight: tl.tensor,
    normed: tl.tensor,
    summed: tl.tensor,
    width: tl.int32,
    eps: tl.float32,
    TILE: tl.constexpr,
) -> None:
    cols = tl.arange(0, TILE)
    live = cols < width
    at = tl.program_id(0).to(tl.int64) * width + cols  # offsets can pass 2**31
    total = tl.load(x + at, mask=live, other=0.0).to(tl.float32)
    if residual is not None:  # decided when the kernel is compiled
        total += tl.load(residual + at, mask=live, other=0.0).to(tl.float32)
        tl.store(summed + at, total.to(summed.dtype.element_ty), mask=live)
    scale = tl.rsqrt(tl.sum(total * total) / width + eps)
    factor = tl.load(weight + cols, mask=live).to(tl.float32)
    tl.store(normed + at, (total * scale * factor).to(normed.dtype.element_ty), mask=live)


def gain(norm: Any) -> torch.Tensor:
    """Return what the norm multiplies by. Gemma's norm, which the Qwen arenas use, stores that less one."""
    weight: torch.Tensor = norm.weight
    return 1 + weight.float() if type(norm).__name__.startswith("Gemma") else weight


def forward(norm: Any, x: torch.Tensor, residual: torch.Tensor | None = None, *more: Any, **named: Any) -> Any:
    """Return the norm of x or, given a residual, the norm of their sum and the sum."""
    if any(value is not None for value in (*more, *named.values())):
        return norm.forward(x, residual, *more, **named)  # inside an entry, forward is stock
    x, width = x.contiguous(), x.shape[-1]
    normed, summed = torch.empty_like(x), None
    if residual is not None:
        residual, summed = residual.contiguous(), torch.empty_like(x)
    norm_kernel[(x.numel() // width,)](
        x, residual, gain(norm), normed, summed, width, norm.variance_epsilon, TILE=triton.next_power_of_2(width)
    )
    return normed if summed is None else (normed, summed)
