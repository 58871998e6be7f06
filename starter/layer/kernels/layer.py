"""A whole decoder layer: its own two norms, around stock's attention and feed-forward blocks.

These are the arguments up to SGLang 0.5.20. Later releases keep the residual on the batch.
"""

from typing import Any

import torch

# The classes that this code is written for. Any other layer is left to stock.
KNOWN = ("LlamaDecoderLayer", "Qwen2DecoderLayer", "Qwen3DecoderLayer", "Qwen3MoeDecoderLayer")


def forward(layer: Any, *args: Any, **kwargs: Any) -> Any:
    if type(layer).__name__ not in KNOWN:
        return layer.forward(*args, **kwargs)  # inside an entry, forward is stock
    return own(layer, *args, **kwargs)


def own(
    layer: Any,
    positions: torch.Tensor,
    hidden_states: torch.Tensor,
    forward_batch: Any,
    residual: torch.Tensor | None,
    *args: Any,
    **kwargs: Any,
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the last block's output and the residual, which the next layer adds. The first layer gets None."""
    x, residual = add_and_norm(layer.input_layernorm, hidden_states, residual)
    x = layer.self_attn(positions=positions, hidden_states=x, forward_batch=forward_batch)
    x, residual = add_and_norm(layer.post_attention_layernorm, x, residual)
    return layer.mlp(x, forward_batch=forward_batch), residual


def add_and_norm(norm: Any, x: torch.Tensor, residual: torch.Tensor | None) -> tuple[torch.Tensor, torch.Tensor]:
    total = x.float() if residual is None else x.float() + residual.float()
    scale = torch.rsqrt(total.square().mean(dim=-1, keepdim=True) + norm.variance_epsilon)
    return (total * scale * norm.weight).to(x.dtype), total.to(x.dtype)
