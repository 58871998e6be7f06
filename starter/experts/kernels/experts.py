"""The experts of a mixture-of-experts block, after its router has chosen."""

from typing import Any

import torch
import torch.nn.functional as F


def forward(experts: Any, hidden_states: torch.Tensor, topk_output: Any) -> torch.Tensor:
    """Give every token to every expert and mask the rest. That is slow, but reads nothing from the host."""
    total = torch.zeros_like(hidden_states, dtype=torch.float32)
    for expert, (first, second) in enumerate(zip(experts.w13_weight, experts.w2_weight, strict=True)):
        share = (topk_output.topk_weights * (topk_output.topk_ids == expert)).sum(dim=1, keepdim=True)
        gate, up = F.linear(hidden_states, first).chunk(2, dim=-1)
        total += share * F.linear(F.silu(gate) * up, second)
    return total.to(hidden_states.dtype)
