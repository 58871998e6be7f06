"""activation.silu_and_mul in CUDA. silu_cuda.cu is built into the module of that name."""

import silu_cuda
import torch


def silu_and_mul(x: torch.Tensor, out: torch.Tensor) -> None:
    """Fill out (..., d) with silu(gate) * up, the two halves of x (..., 2d)."""
    x, d = x.contiguous(), out.shape[-1]
    stream = torch.cuda.current_stream().cuda_stream  # a CUDA graph records only this stream
    silu_cuda.silu_and_mul(x.data_ptr(), out.data_ptr(), out.numel() // d, d, str(x.dtype), stream)
