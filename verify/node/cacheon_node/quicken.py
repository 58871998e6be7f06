"""Quicker forms of the operations in which a CPU spends most of a verdict. Only the order of their sums differs."""

import warnings
from typing import Any

import torch
from sglang.srt.layers.attention.torch_native_backend import TorchNativeAttnBackend
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

_aten = torch.library.Library("aten", "IMPL")
extend_as_it_comes = TorchNativeAttnBackend._run_sdpa_forward_extend
decode_one_by_one = TorchNativeAttnBackend._run_sdpa_forward_decode


def install() -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that an operator is overridden
        _aten.impl("mm", product, "CPU")
    TorchNativeAttnBackend._run_sdpa_forward_extend = extend_gathered
    TorchNativeAttnBackend._run_sdpa_forward_decode = decode_together


def product(a: Tensor, b: Tensor) -> Tensor:
    """Multiply 16-bit matrices in float32 and round once, as a GPU does. Most CPUs have no fast kernel for them."""
    # The form with out is an operator of its own, and stays Torch's.
    if a.dtype == b.dtype and a.dtype in (torch.bfloat16, torch.float16) and a.shape[:1].numel() >= 3:
        return torch.mm(a.float(), b.float(), out=a.new_empty(0, dtype=torch.float32)).to(a.dtype)
    return torch.mm(a, b, out=a.new_empty(0))


def _is_plain(special: list[Tensor], how: dict[str, Any], causal: bool) -> bool:
    """Report whether attention has no further option, such as a sliding window."""
    options = [*special, *(value for name, value in how.items() if name not in ("scaling", "enable_gqa", "causal"))]
    return how.get("causal", False) == causal and all(option is None or option is False for option in options)


def extend_gathered(backend: Any, *args: Tensor, **how: Any) -> Tensor:
    """Gather the keys and values of a whole prefill at once, where SGLang does it for each request."""
    query, output, keys, values, table, requests, lengths, _, added, *special = args
    if not _is_plain(special, how, causal=True):
        return extend_as_it_comes(backend, *args, **how)  # type: ignore[no-any-return]
    counts, new = lengths.tolist(), added.tolist()
    rows = table[requests, : max(counts)][torch.arange(max(counts)) < lengths[:, None]]

    def by_request(tensor: Tensor, sizes: list[int]) -> list[Tensor]:
        return tensor.float().transpose(0, 1)[None].split_with_sizes(sizes, dim=2)  # type: ignore[return-value]

    ks, vs = (by_request(cache.index_select(0, rows), counts) for cache in (keys, values))
    attended = []
    for q, k, v in zip(by_request(query[: sum(new)], new), ks, vs, strict=True):
        cached = k.shape[2] - q.shape[2]
        mask = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool).tril(cached) if cached else None
        attended.append(
            scaled_dot_product_attention(q, k, v, mask, is_causal=not cached, scale=how["scaling"], enable_gqa=True)
        )
    output[: sum(new)] = torch.cat(attended, dim=2)[0].transpose(0, 1)
    return output


def decode_together(backend: Any, *args: Tensor, **how: Any) -> Tensor:
    """Attend for all requests of a decode step in one call, where SGLang makes a call for each."""
    query, output, keys, values, table, requests, lengths, *special = args
    if not _is_plain(special, how, causal=False):
        return decode_one_by_one(backend, *args, **how)  # type: ignore[no-any-return]
    own = torch.arange(int(lengths.max())) < lengths[:, None]
    rows = table[requests, : own.shape[1]]
    # A masked row must still be finite, so it repeats the request's first.
    rows = torch.where(own, rows, rows[:, :1]).flatten()
    k, v = (cache.index_select(0, rows).float().unflatten(0, own.shape).transpose(1, 2) for cache in (keys, values))
    grouped = query.float().unflatten(1, (k.shape[1], -1))  # the heads that share a key stand as its queries
    attended = scaled_dot_product_attention(grouped, k, v, attn_mask=own[:, None, None], scale=how["scaling"])
    return output.copy_(attended.flatten(1, 2))
