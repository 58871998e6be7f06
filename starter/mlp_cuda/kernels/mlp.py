"""A decoder layer's feed-forward block, dense or a mixture of experts, with its activation in mlp_cuda.cu."""

from collections.abc import Callable
from typing import Any

import mlp_cuda
import torch
import torch.nn.functional as F
from sglang.srt.distributed import tensor_model_parallel_all_reduce

Block = Callable[..., torch.Tensor]


def prepare(module: Any) -> Block:
    """Run once for each layer. Repack weights here, into copies: the module's own must stay as they are."""
    if hasattr(module, "gate_up_proj"):
        return lambda x, *args, **kwargs: dense(module, x)
    if is_plain_mixture(module):
        return lambda x, *args, **kwargs: mixture(module, x)
    return lambda *args, **kwargs: module.forward(*args, **kwargs)  # inside an entry, forward is stock


def is_plain_mixture(block: Any) -> bool:
    """Say whether the block routes as Qwen's do, to routed experts whose weights are not quantised."""
    qwen = type(block).__name__ in ("Qwen2MoeSparseMoeBlock", "Qwen3MoeSparseMoeBlock")
    return qwen and block.experts.w13_weight.element_size() > 1 and not getattr(block, "num_fused_shared_experts", 0)


def forward(block: Block, x: torch.Tensor, *args: Any, **kwargs: Any) -> torch.Tensor:
    """Take what prepare returned and then the stock call's arguments, and return what stock returns."""
    return block(x, *args, **kwargs)


def gated(both: torch.Tensor) -> torch.Tensor:
    """Return silu(gate) * up, the two halves of each row."""
    tokens, d = both.shape[0], both.shape[1] // 2
    both, out = both.contiguous(), both.new_empty(tokens, d)
    stream = torch.cuda.current_stream().cuda_stream  # a CUDA graph records only this stream
    mlp_cuda.silu_and_mul(both.data_ptr(), out.data_ptr(), tokens, d, str(both.dtype), stream)
    return out


def dense(mlp: Any, x: torch.Tensor) -> torch.Tensor:
    both, _ = mlp.gate_up_proj(x)
    if limit := getattr(mlp, "swiglu_limit", None):
        gate, up = both.chunk(2, dim=-1)
        both = torch.cat([gate.clamp(max=limit), up.clamp(-limit, limit)], dim=-1)
    out: torch.Tensor = mlp.down_proj(gated(both))[0]
    return out


def mixture(block: Any, x: torch.Tensor) -> torch.Tensor:
    """Give every token to every expert and mask the rest. That is slow, but reads nothing from the host."""
    logits, _ = block.gate(x)
    chosen = block.topk(x, logits)
    total = torch.zeros_like(x, dtype=torch.float32)
    for expert, (first, second) in enumerate(zip(block.experts.w13_weight, block.experts.w2_weight, strict=True)):
        share = (chosen.topk_weights * (chosen.topk_ids == expert)).sum(dim=1, keepdim=True)
        total += share * F.linear(gated(F.linear(x, first)), second)
    if getattr(block, "shared_expert", None) is not None:
        total += torch.sigmoid(F.linear(x, block.shared_expert_gate.weight)) * dense(block.shared_expert, x)
    out: torch.Tensor = tensor_model_parallel_all_reduce(total.to(x.dtype))
    return out
