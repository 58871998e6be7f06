"""collective.moe_finalize_ar_rmsnorm in Torch."""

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


def moe_finalize_ar_rmsnorm(
    gemm_out: torch.Tensor,
    row_map: torch.Tensor,
    scales: torch.Tensor,
    residual: torch.Tensor,
    weight: torch.Tensor,
    eps: float,
    out_norm: torch.Tensor,
    out_residual: torch.Tensor,
    group: dist.ProcessGroup,
) -> None:
    """Gather and weigh the expert rows of the first T tokens, then reduce and normalise."""
    tokens = residual.shape[0]
    padded, top_k = scales.shape  # padded may exceed tokens
    rows = row_map.view(top_k, padded).T[:tokens].long()
    partial = (gemm_out[rows].float() * scales[:tokens, :, None]).sum(dim=1).contiguous()
    reduce_and_norm(partial, residual, weight, eps, out_norm, out_residual, group)
