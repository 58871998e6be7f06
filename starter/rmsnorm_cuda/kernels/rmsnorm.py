"""norm.rmsnorm in CUDA. rmsnorm_cuda.cu is built into the module of that name."""

import rmsnorm_cuda
import torch


def rmsnorm(x: torch.Tensor, weight: torch.Tensor, out: torch.Tensor, eps: float) -> None:
    """Fill out (..., H) with each row of x over its root mean square, times weight."""
    x, weight, width = x.contiguous(), weight.contiguous(), x.shape[-1]
    addresses = (tensor.data_ptr() for tensor in (x, weight, out))
    stream = torch.cuda.current_stream().cuda_stream  # a CUDA graph records only this stream
    rmsnorm_cuda.rmsnorm(*addresses, x.numel() // width, width, eps, str(x.dtype), stream)
