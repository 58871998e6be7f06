"""collective.all_reduce in Torch."""

import torch
import torch.distributed as dist


def all_reduce(x: torch.Tensor, out: torch.Tensor, group: dist.ProcessGroup) -> None:
    """Fill out (M, H) with the sum of x over the group."""
    total = x.to(torch.float32, copy=True)  # the reduce works in place, and x must not change
    dist.all_reduce(total, group=group)
    out.copy_(total)
