"""activation.silu_and_mul in Torch."""

import torch


def silu_and_mul(x: torch.Tensor, out: torch.Tensor) -> None:
    """Fill out (..., d) with silu(gate) * up, the two halves of x (..., 2d)."""
    d = out.shape[-1]
    gate, up = x[..., :d], x[..., d:]
    torch.mul(torch.nn.functional.silu(gate), up, out=out)
