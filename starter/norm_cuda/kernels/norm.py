"""RMSNorm in CUDA, with or without a residual. norm_cuda.cu is built into the module of that name."""

from typing import Any

import norm_cuda
import torch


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
    tensors = (x, residual, gain(norm).to(x.dtype), normed, summed)
    addresses = (0 if tensor is None else tensor.data_ptr() for tensor in tensors)
    stream = torch.cuda.current_stream().cuda_stream  # a CUDA graph records only this stream
    norm_cuda.add_and_norm(*addresses, x.numel() // width, width, norm.variance_epsilon, str(x.dtype), stream)
    return normed if summed is None else (normed, summed)
