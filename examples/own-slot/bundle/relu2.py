"""activation.relu2 in Torch."""

import torch


def relu2(x: torch.Tensor, out: torch.Tensor) -> None:
    """Fill out with max(x, 0) squared."""
    torch.square(x.relu(), out=out)
