"""The base kernel of the gemm1_epilogue override point: experts around a bundle's activation."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

E2M1 = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)
BLOCK = 16
# How many weights are widened to float32 at a time on a GPU.
GATHER_LIMIT = 1 << 26


@dataclass
class Weights:
    """A matrix for each expert, dense or NVFP4, which is widened only when it is used."""

    data: torch.Tensor
    scales: torch.Tensor | None = None  # one for each block
    pairs: torch.Tensor | None = None  # a byte's two values

    def widen(self, experts: torch.Tensor) -> torch.Tensor:
        data = self.data.index_select(0, experts)
        if self.scales is None or self.pairs is None:
            return data.float()
        values = self.pairs.index_select(0, data.flatten().int()).view(torch.float32)
        values = values.view(*data.shape[:2], -1, BLOCK)
        return values.mul_(self.scales.index_select(0, experts).unsqueeze(-1)).flatten(2)

    def apply(self, experts: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        """Multiply each row by the matrix of its expert."""
        result = rows.new_empty(len(rows), self.data.shape[1])
        if rows.device.type == "cpu":
            for expert in experts.unique():
                chosen = experts == expert
                result[chosen] = rows[chosen] @ self.widen(expert.view(1))[0].T
            return result
        # Grouping by expert would read the ids on the host, which a graph capture forbids.
        step = max(1, GATHER_LIMIT // (result.shape[1] * rows.shape[1]))
        for start in range(0, len(rows), step):
            part = slice(start, start + step)
            result[part] = torch.bmm(self.widen(experts[part]), rows[part].unsqueeze(-1)).squeeze(-1)
        return result


def nvfp4(codes: torch.Tensor, swizzled: torch.Tensor, factors: torch.Tensor) -> Weights:
    experts, rows, columns = swizzled.shape
    tiles = swizzled.float().view(experts, rows // 128, columns // 4, 32, 4, 4)
    scales = tiles.permute(0, 1, 4, 3, 2, 5).reshape(experts, rows, columns)
    scales = scales[:, : codes.shape[1], : codes.shape[2] * 2 // BLOCK] * factors.view(-1, 1, 1)
    values = [*E2M1, *(-value for value in E2M1)]
    pairs = torch.tensor([(values[byte & 15], values[byte >> 4]) for byte in range(256)], device=codes.device)
    return Weights(codes, scales, pairs.view(torch.int64).flatten())


def prepare(first: Any, second: Any) -> tuple[Weights, Weights]:
    """Take the two dense weights, or the tag "nvfp4_layer" and a layer."""
    if isinstance(first, torch.Tensor):
        return Weights(first), Weights(second)
    return (
        nvfp4(second.w13_weight, second.w13_weight_scale, second.g1_alphas * second.w13_input_scale_quant),
        nvfp4(second.w2_weight, second.w2_weight_scale, second.g2_alphas * second.w2_input_scale_quant),
    )


@dataclass
class Experts:
    activation: Callable[..., Any]
    has_device_code: bool

    def __call__(
        self,
        x: torch.Tensor,
        topk_ids: torch.Tensor,
        topk_weights: torch.Tensor,
        prepared: tuple[Weights, Weights],
        out: torch.Tensor,
    ) -> None:
        w13, w2 = prepared
        if self.has_device_code and x.is_cuda and w13.scales is not None:
            raise NotImplementedError("the validator has no GPU implementation of nvfp4_moe_megakernel")
        tokens, k = topk_ids.shape
        experts = topk_ids.T.flatten().long()
        gates, ups = w13.apply(experts, x.float().repeat(k, 1)).unflatten(0, (k, tokens)).chunk(2, dim=-1)
        hidden = torch.cat([self.activation(gate, up).float() for gate, up in zip(gates, ups, strict=True)])
        results = w2.apply(experts, hidden).unflatten(0, (k, tokens))
        out.copy_((results * topk_weights.T.unsqueeze(-1)).sum(0))
