"""Knows where SGLang keeps what a model remembers: rows for each token, and recurrent state for each request."""

from typing import Any

import torch

from .sglang_import import UnsupportedError

# The pools in which everything that a batch writes is known. Their subclasses hold more, such as an indexer's keys.
TOKEN_POOLS = {
    "MHATokenToKVPool": {"k_cache": "k_buffer", "v_cache": "v_buffer"},
    "MLATokenToKVPool": {"kv_cache": "kv_buffer"},
}


class State:
    def __init__(self, runner: Any) -> None:
        self._requests = runner.req_to_token_pool
        pool = runner.token_to_kv_pool
        self._tokens = pool = getattr(pool, "full_kv_pool", pool)
        self._recurrent = getattr(self._requests, "mamba_pool", None)
        others = [getattr(self._requests, name, None) for name in ("short_conv_pool", "ngram_pool")]
        unknown = [other for other in others if other is not None and other.enabled]
        if unknown := unknown + [pool] * (type(pool).__name__ not in TOKEN_POOLS):
            raise UnsupportedError(f"the model keeps state in a {type(unknown[0]).__name__}, which cannot be graded")

    def buffers(self) -> dict[str, torch.Tensor]:
        """Return the buffers by name. One called `..._state[N]` has a row for a request, any other for a token."""
        kinds = {name: getattr(self._tokens, held) for name, held in TOKEN_POOLS[type(self._tokens).__name__].items()}
        if self._recurrent is not None:
            cache = self._recurrent.mamba_cache
            kinds["conv_state"] = [layer for conv in cache.conv for layer in conv]
            kinds["recurrent_state"] = cache.temporal
        return {
            f"{name}[{layer}]": buffer
            for name, layers in kinds.items()
            for layer, buffer in enumerate(layers)
            if buffer.numel()
        }

    def slots(self, batch: Any) -> torch.Tensor:
        """Return the rows of recurrent state that a batch owns."""
        indices: torch.Tensor = batch.req_pool_indices
        return indices[:0] if self._recurrent is None else self._requests.get_mamba_indices(indices).long()

    def scatter(self, generator: torch.Generator) -> None:
        """Shuffle the free rows of recurrent state."""
        if self._recurrent is not None:
            allocator = self._requests.mamba_allocator
            allocator.free_slots = allocator.free_slots[torch.randperm(len(allocator.free_slots), generator=generator)]

    def resume(self, request: Any, earlier: Any) -> None:
        """Start a request from a copy of another's recurrent state, as a hit in the prefix cache does."""
        if self._recurrent is not None:
            request.kv.mamba_pool_idx = self._requests.mamba_allocator.alloc(1)[0]
            request.kv.mamba_cow_src_index = earlier.kv.mamba_pool_idx.unsqueeze(0)


def is_recurrent(buffer: str) -> bool:
    return "_state[" in buffer
