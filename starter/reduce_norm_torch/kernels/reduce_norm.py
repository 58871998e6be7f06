"""collective.ar_residual_rmsnorm in Torch."""

import torch
import torch.distributed as dist


def reduce_and_norm(
    partial: torch.Tensor,
    residual: torch.Tensor,
    weight: torch.Tensor,
    eps: float,
    out_norm: torch.Tensor,
    out_residual: torch.Tensor,
    group: dist.ProcessGroup,
) -> None:
    """Sum partial, a float32 scratch tensor, over the group; add the residual; normalise."""
    dist.all_reduce(partial, group=group)
    total = partial + residual.float()  # once, not on each rank before the sum
    mean_square = total.square().mean(dim=-1, keepdim=True)
    out_residual.copy_(total)
    out_norm.copy_(total * torch.rsqrt(mean_square + eps) * weight.float())


def ar_residual_rmsnorm(
    x: torch.Tensor,
    residual: torch.Tensor,
    weight: torch.Tensor,
    eps: float,
    out_norm: torch.Tensor,
    out_residual: torch.Tensor,
    group: dist.ProcessGroup,
) -> None:
    """Fill out_residual with the sum of x plus the residual, and out_norm with its norm."""
    partial = x.to(torch.float32, copy=True)
    reduce_and_norm(partial, residual, weight, eps, out_norm, out_residual, group)
