"""Moves an SGLang that was imported for the CPU to a GPU, where it runs its Torch and Triton paths."""

import contextlib
import copy
import importlib
import inspect
import os
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
from cacheon_worker import triton_cache

# As the user set it. The pool hides every GPU from the forks that do not ask for one.
VISIBLE = os.environ.get("CUDA_VISIBLE_DEVICES")


@contextlib.contextmanager
def hidden() -> Iterator[None]:
    """Keep an import from starting the CUDA driver, which no later fork could use."""
    count, lazy_init, hiding = torch.cuda.device_count, torch.cuda._lazy_init, True

    def devices() -> int:  # a module may keep this, and must get the truth later
        return 0 if hiding else count()

    def start() -> None:
        if hiding:
            raise RuntimeError("No CUDA GPUs are available")
        lazy_init()  # type: ignore[no-untyped-call]

    try:
        with (
            mock.patch.multiple(torch.cuda, is_available=lambda: devices() > 0, device_count=devices, _lazy_init=start),
            mock.patch.object(torch._C, "_get_accelerator", lambda *_: torch.device("cpu")),
            # Torch would remember that answer.
            mock.patch.object(torch, "get_device_module", inspect.unwrap(torch.get_device_module)),
        ):
            yield
    finally:
        hiding = False


def enter() -> None:
    """Take the first GPU."""
    del os.environ["CUDA_VISIBLE_DEVICES"]
    os.environ.update({} if VISIBLE is None else {"CUDA_VISIBLE_DEVICES": VISIBLE})
    torch.cuda.set_device(0)

    def module(name: str) -> Any:
        return importlib.import_module(f"sglang.srt.{name}")

    module("utils.common").get_device_module.cache_clear()
    # SGLang's is_cuda() goes on saying no, which keeps it from its compiled kernels.
    module("platforms").current_platform.__class__ = module("platforms.cuda").CudaSRTPlatform
    module("distributed.parallel_state").is_cuda_alike = lambda: True
    module("layers.rotary_embedding.rope_variant").get_device = lambda: "cuda"
    module("distributed.bootstrap").get_default_distributed_backend = lambda _: "gloo"  # one rank sums nothing
    fused = importlib.import_module("sglang.kernels.fused_op").BaseFusedOp
    fused._resolve_forward_method = lambda op: op.forward_native
    experts = module("layers.quantization.unquant").UnquantizedFusedMoEMethod
    experts.forward_native = experts.forward_cuda
    module("layers.moe.moe_runner.triton_utils.fused_moe").moe_align_block_size = _align


def share_kernels(cache: str) -> None:
    """Have Triton look for a compiled kernel in stock's cache, if the worker's own lacks it."""
    triton_cache.harden()
    plain: Any = importlib.import_module("triton.runtime.cache").FileCacheManager

    class Sharing(plain):  # type: ignore[misc]
        def stocks(self) -> "Sharing":
            other = copy.copy(self)
            other.cache_dir = os.path.join(cache, "triton", self.key)
            return other

        def get_file(self, name: str) -> Any:
            return plain.get_file(self, name) or plain.get_file(self.stocks(), name)

        def get_group(self, name: str) -> Any:
            return plain.get_group(self, name) or plain.get_group(self.stocks(), name)

    if cache:
        importlib.import_module("triton").knobs.cache.manager_class = Sharing


def _align(ids: torch.Tensor, block: int, experts: int, *_: object, **__: object) -> tuple[torch.Tensor, ...]:
    """Sort the choices of experts into whole blocks, for SGLang's Triton kernel. It has only compiled code for this.

    The results are each block's choices, filled up with one past the last; each block's expert; and the length in use.
    """
    chosen, order = ids.flatten().long().sort(stable=True)
    count, device = len(order), ids.device
    first = torch.searchsorted(chosen, torch.arange(experts + 1, device=device))
    lengths = (first.diff() + block - 1) // block * block
    ends = lengths.cumsum(0)
    blocks = count // block + min(count, experts)
    choices = torch.full((blocks * block,), count, dtype=torch.int32, device=device)
    choices[(ends - lengths - first[:-1])[chosen] + torch.arange(count, device=device)] = order.int()
    owners = torch.searchsorted(ends, torch.arange(0, blocks * block, block, device=device), right=True)
    return choices, owners.clamp(max=experts - 1).int(), ends[-1:].int()
