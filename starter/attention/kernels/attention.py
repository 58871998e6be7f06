"""A layer's attention block: its own head norms and rotary embedding, around stock's projections and cache."""

from typing import Any

import torch

# The classes that this code is written for. Any other block is left to stock.
KNOWN = ("LlamaAttention", "Qwen2Attention", "Qwen3Attention", "Qwen3MoeAttention")


def forward(block: Any, *args: Any, **kwargs: Any) -> Any:
    if type(block).__name__ not in KNOWN:
        return block.forward(*args, **kwargs)  # inside an entry, forward is stock
    return own(block, *args, **kwargs)


def own(block: Any, positions: torch.Tensor, hidden_states: torch.Tensor, forward_batch: Any) -> torch.Tensor:
    """SGLang passes these arguments by name, so keep the names."""
    qkv, _ = block.qkv_proj(hidden_states)
    q, k, v = qkv.split([block.q_size, block.kv_size, block.kv_size], dim=-1)
    cos, sin = block.rotary_emb.cos_sin_cache[positions, None].float().chunk(2, dim=-1)
    q = rotated(heads(q, block.head_dim, getattr(block, "q_norm", None)), cos, sin).to(v.dtype)
    k = rotated(heads(k, block.head_dim, getattr(block, "k_norm", None)), cos, sin).to(v.dtype)
    # This child also writes k and v to the cache. If you replace it, you must write them yourself.
    out: torch.Tensor = block.o_proj(block.attn(q, k, v, forward_batch))[0]
    return out


def heads(x: torch.Tensor, size: int, norm: Any) -> torch.Tensor:
    """Split each token into heads, and normalise them if the model does."""
    x = x.reshape(len(x), -1, size).float()
    if norm is not None:
        x = x * torch.rsqrt(x.square().mean(dim=-1, keepdim=True) + norm.variance_epsilon) * norm.weight
    return x


def rotated(x: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor) -> torch.Tensor:
    low, high = x.chunk(2, dim=-1)
    return torch.cat([low * cos - high * sin, high * cos + low * sin], dim=-1).flatten(1)
