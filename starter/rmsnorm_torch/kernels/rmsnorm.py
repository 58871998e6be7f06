"""norm.rmsnorm in Torch."""

import torch


def rmsnorm(x: torch.Tensor, weight: torch.Tensor, out: torch.Tensor, eps: float) -> None:
    """Fill out (..., H) with each row of x over its root mean square, times weight."""
    wide = x.float()  # squares overflow float16
    mean_square = wide.square().mean(dim=-1, keepdim=True)
    out.copy_(wide * torch.rsqrt(mean_square + eps) * weight.float())
