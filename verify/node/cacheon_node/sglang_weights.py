"""Knows which of SGLang's weights are split between ranks, and what it derives from them while it loads a model."""

from typing import Any

import torch


def is_split(module: torch.nn.Module, name: str) -> bool:
    """Report whether each rank holds another part of one of a module's own weights."""
    ranks = getattr(module, "moe_tp_size", None) or getattr(module, "tp_size", None) or 1
    return ranks > 1 and vars(module)["_parameters"][name].dim() > 1


def adds_one(module: torch.nn.Module) -> bool:
    """Report whether a module is a norm that scales by 1 + weight."""
    return type(module).__name__.startswith("Gemma") and type(module).__name__.endswith("RMSNorm")


def derive(model: Any) -> None:
    """Redo what loading derives from the weights, after they were set by hand."""
    for module in model.modules():
        if hasattr(module, "gemma_weight"):
            module.gemma_weight.copy_(module.weight.data + 1)
    if hasattr(model, "post_load_weights"):
        model.post_load_weights()
