"""RMSNorm, with or without the residual that a decoder layer adds first."""

from typing import Any

import torch


def gain(norm: Any) -> torch.Tensor:
    """Return what the norm multiplies by. Gemma's norm, which the Qwen arenas use, stores that less one."""
    weight: torch.Tensor = norm.weight
    return 1 + weight.float() if type(norm).__name__.startswith("Gemma") else weight


def forward(norm: Any, x: torch.Tensor, residual: torch.Tensor | None = None, *more: Any, **named: Any) -> Any:
    """Return the norm of x or, given a residual, the norm of their sum and the sum."""
    if any(value is not None for value in (*more, *named.values())):
        return norm.forward(x, residual, *more, **named)  # inside an entry, forward is stock
    total = x.float() if residual is None else x.float() + residual.float()
    scale = torch.rsqrt(total.square().mean(dim=-1, keepdim=True) + norm.variance_epsilon)
    normed = (total * scale * gain(norm)).to(x.dtype)
    # A single tensor is returned only when none was added: the layer then still needs x, so leave x alone.
    return normed if residual is None else (normed, total.to(x.dtype))
