"""moe.fused_experts in Torch, for dense weights and for MiniMax-M3's NVFP4 ones."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

E2M1 = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)
BLOCK = 16  # NVFP4 values to a scale


class Dense:
    """One matrix for each expert."""

    def __init__(self, weight: torch.Tensor) -> None:
        self.weight = weight
        self.count = weight.shape[0]

    def of(self, expert: torch.Tensor) -> torch.Tensor:
        """Return in float32 the matrix of an expert, whose id stays on the device."""
        return self.weight.index_select(0, expert)[0].float()


class Packed:
    """One NVFP4 matrix for each expert, unpacked only when it is needed."""

    def __init__(self, codes: torch.Tensor, scales: torch.Tensor, outer: torch.Tensor) -> None:
        self.codes, self.scales, self.outer = codes, scales.view(torch.uint8), outer
        self.count, self.rows, width = codes.shape
        # A byte holds two values, the first in its low bits. Look both up at once.
        values = [*E2M1, *(-value for value in E2M1)]
        pairs = [(values[byte % 16], values[byte // 16]) for byte in range(256)]
        self.pairs = torch.tensor(pairs, device=codes.device).view(torch.int64).flatten()
        self.e4m3 = torch.arange(256, dtype=torch.uint8, device=codes.device).view(torch.float8_e4m3fn).float()
        # On a CPU, fresh memory for each expert would cost more than unpacking it.
        self.bytes = torch.empty_like(codes[:1])
        self.indices = torch.empty_like(self.bytes, dtype=torch.int32)
        self.blocks = torch.empty(self.rows, 2 * width // BLOCK, BLOCK, dtype=torch.float32, device=codes.device)

    def of(self, expert: torch.Tensor) -> torch.Tensor:
        """Return in float32 the matrix of an expert, which the next call overwrites."""
        self.indices.copy_(torch.index_select(self.codes, 0, expert, out=self.bytes))
        torch.index_select(self.pairs, 0, self.indices.flatten(), out=self.blocks.view(torch.int64).flatten())
        swizzled = self.scales.index_select(0, expert)[0]
        # Undo the swizzle, whose tiles are 128 rows by 4 scales. Those 4 move as one int32.
        tiles = swizzled.view(torch.int32).view(-1, swizzled.shape[1] // 4, 32, 4)
        plain = tiles.permute(0, 3, 2, 1).flatten().view(torch.uint8)
        scales = (self.e4m3 * self.outer.index_select(0, expert)).index_select(0, plain.int()).view(swizzled.shape)
        return self.blocks.mul_(scales[: self.rows, : self.blocks.shape[1], None]).flatten(1)


def swiglu(gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
    return gate * gate.sigmoid() * up


def swigluoai(gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
    gate = gate.clamp(max=7.0)
    return gate * (1.702 * gate).sigmoid() * (up.clamp(-7.0, 7.0) + 1.0)


def halves(both: torch.Tensor) -> Sequence[torch.Tensor]:
    """Return gate and up, for a w13 that has all the rows of gate first."""
    return both.chunk(2, dim=1)


def interleaved(both: torch.Tensor) -> Sequence[torch.Tensor]:
    """Return gate and up, for a w13 whose rows run up, gate, up, gate, 64 at a time."""
    up, gate = both.unflatten(1, (-1, 2, 64)).unbind(dim=2)
    return gate.flatten(1), up.flatten(1)


LAYOUTS = {"gate_up": halves, "up_gate_interleaved_64+sf_swizzled_128x4": interleaved}


class Experts(NamedTuple):
    w13: Dense | Packed
    w2: Dense | Packed
    split: Callable[[torch.Tensor], Sequence[torch.Tensor]]
    activation: Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


def prepare(w13: torch.Tensor | str, w2: Any) -> Experts:
    """Take dense weights, or the tag "nvfp4_layer" and a view of MiniMax-M3's layer."""
    if isinstance(w13, torch.Tensor):
        return Experts(Dense(w13), Dense(w2), halves, swiglu)
    view = w2
    return Experts(
        Packed(view.w13_weight, view.w13_weight_scale, view.g1_alphas * view.w13_input_scale_quant),
        Packed(view.w2_weight, view.w2_weight_scale, view.g2_alphas * view.w2_input_scale_quant),
        LAYOUTS[view.cacheon_w13_layout],
        swigluoai,
    )


def mix(x: torch.Tensor, topk_ids: torch.Tensor, topk_weights: torch.Tensor, experts: Experts) -> torch.Tensor:
    """Return this rank's weighted sum of experts, in float32.

    A graph replays the same launches for any routing, so the loop cannot depend on
    topk_ids' values. A small batch visits each pick, and a large one gives every token
    to every expert.
    """

    def through(expert: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
        gate, up = experts.split(tokens @ experts.w13.of(expert).T)
        return experts.activation(gate, up) @ experts.w2.of(expert).T

    tokens = x.float()
    total = torch.zeros_like(tokens)
    if topk_ids.numel() < 2 * experts.w2.count:
        for token, picks in enumerate(topk_ids.long()):
            for expert, weight in zip(picks[:, None], topk_weights[token], strict=True):
                total[token] += weight * through(expert, tokens[token, None])[0]
    else:
        for expert in torch.arange(experts.w2.count, device=x.device)[:, None]:
            total += (topk_weights * (topk_ids == expert)).sum(dim=1, keepdim=True) * through(expert, tokens)
    return total


def fused_experts(
    x: torch.Tensor,
    topk_ids: torch.Tensor,
    topk_weights: torch.Tensor,
    prepared: Experts,
    out: torch.Tensor,
) -> None:
    """Fill out (M, H) with the weighted sum of each token's experts."""
    out.copy_(mix(x, topk_ids, topk_weights, prepared))
