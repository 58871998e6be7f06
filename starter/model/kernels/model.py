"""The whole decoder stack: its own loop over stock's layers, and its own final norm.

Layers take these arguments up to SGLang 0.5.20. Later releases keep the residual on the batch.
"""

from typing import Any

import torch

# The classes that this code is written for. Any other stack is left to stock.
KNOWN = ("LlamaModel", "Qwen2Model", "Qwen3Model", "Qwen3MoeModel")


def forward(model: Any, *args: Any, **kwargs: Any) -> Any:
    if type(model).__name__ not in KNOWN:
        return model.forward(*args, **kwargs)  # inside an entry, forward is stock
    return own(model, *args, **kwargs)


def own(
    model: Any,
    input_ids: torch.Tensor,
    positions: torch.Tensor,
    forward_batch: Any,
    input_embeds: torch.Tensor | None = None,
    **kwargs: Any,
) -> torch.Tensor:
    """Return each token's hidden state after the final norm. The logits are another node's."""
    x = model.embed_tokens(input_ids) if input_embeds is None else input_embeds
    residual: Any = None
    for layer in model.layers:
        x, residual = layer(positions, x, forward_batch, residual)
    total = x.float() + residual.float()
    scale = torch.rsqrt(total.square().mean(dim=-1, keepdim=True) + model.norm.variance_epsilon)
    normed: torch.Tensor = total * scale * model.norm.weight
    return normed.to(x.dtype)
