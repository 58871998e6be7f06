"""Drives SGLang's model runner without a scheduler, and knows where it keeps its state.

The files named sglang_*.py, with quicken.py, are the adapter: no other file knows SGLang's insides.
"""

import contextlib
import functools
import inspect
import os
import sys
import types
from array import array
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from cacheon_worker.wire import Json
from sglang.srt import runtime_context
from sglang.srt.configs.model_config import ModelConfig
from sglang.srt.distributed import bootstrap
from sglang.srt.layers import moe
from sglang.srt.layers.layernorm import RMSNorm
from sglang.srt.layers.moe.topk import TopK
from sglang.srt.managers.schedule_batch import Req, ScheduleBatch
from sglang.srt.model_executor.forward_batch_info import ForwardBatch
from sglang.srt.model_executor.model_runner import ModelRunner
from sglang.srt.sampling.sampling_params import SamplingParams
from sglang.srt.server_args import ServerArgs
from sglang.srt.speculative.spec_info import SpeculativeAlgorithm

from .sglang_import import importing
from .sglang_state import State, is_recurrent


class Engine:
    """A model in SGLang's runner, served one batch at a time."""

    def __init__(self, folder: str, setup: Json) -> None:
        with importing():
            self._runner = _build(folder, setup)
        self.model: torch.nn.Module = self._runner.model
        self._state = State(self._runner)
        self._requests: list[Any] = []  # since the last clear, in the order of arrival
        self._running: Any = None
        self.graphs: object = None
        """The runner of decode graphs, once they have been captured."""
        self.written = self._slots = torch.empty(0, dtype=torch.long)
        """The rows of the cache that the batch being served may write."""

    def cache(self) -> dict[str, torch.Tensor]:
        """Return the buffers of the KV cache and of recurrent state, by name."""
        return self._state.buffers()

    def rows(self, buffer: str) -> torch.Tensor:
        """Return the rows of a buffer that the batch being served may write."""
        return self._slots if is_recurrent(buffer) else self.written

    def clear(self, generator: torch.Generator) -> None:
        """Forget every request. Later ones get scattered rows of the cache, as on a busy server."""
        allocator = self._runner.token_to_kv_pool_allocator
        self._runner.req_to_token_pool.clear()
        allocator.clear()
        allocator.free_pages = allocator.free_pages[torch.randperm(len(allocator.free_pages), generator=generator)]
        self._state.scatter(generator)
        self._requests.clear()

    @contextlib.contextmanager
    def leaving_no_trace(self) -> Iterator[None]:
        """Undo what batches leave outside the cache. SGLang sets some attributes of a module at its first call."""
        modules: Any = self.model.modules()
        tables = [table for m in modules for table in (vars(m), m._parameters, m._buffers, m._modules)]
        saved = [(table, dict(table)) for table in tables]
        yield
        for table, before in saved:
            table.clear()
            table.update(before)
        self._runner.req_to_token_pool.req_to_token.zero_()

    def prefill(self, requests: Sequence[Json]) -> object:
        """Serve new requests. One may continue the first `cached` tokens of the earlier request `after`.

        If it is `stale`, it continues as many free rows of the cache instead, whatever they hold.
        """
        runner = self._runner
        fresh: list[Any] = []
        for wanted in requests:
            cached = wanted.get("cached", 0)
            earlier = self._requests[wanted["after"]] if cached else None
            shared = None if wanted.get("stale") else earlier
            prefix = shared.origin_input_ids[:cached] if shared else array("q", [0] * cached)
            tokens = prefix + array("q", wanted["tokens"])
            request = Req(str(len(self._requests) + len(fresh)), "", tokens, SamplingParams(temperature=0))
            request.full_untruncated_fill_ids, request.logprob_start_len = tokens, -1
            if shared:
                request.prefix_indices = runner.req_to_token_pool.req_to_token[shared.kv.req_pool_idx, :cached].long()
            elif cached:
                request.prefix_indices = runner.token_to_kv_pool_allocator.alloc(cached).long()
            if earlier:
                self._state.resume(request, earlier)
            request.set_extend_range(cached, len(tokens))
            fresh.append(request)
        self._requests += fresh
        batch = self._running = ScheduleBatch.init_new(
            reqs=fresh,
            req_to_token_pool=runner.req_to_token_pool,
            token_to_kv_pool_allocator=runner.token_to_kv_pool_allocator,
            tree_cache=_NoTreeCache(runner),
            model_config=runner.model_config,
            enable_overlap=False,
            spec_algorithm=SpeculativeAlgorithm.NONE,
        )
        batch.prepare_for_extend()
        if batch.input_ids is None:
            batch.input_ids, batch.prefill_input_ids_cpu = batch.prefill_input_ids_cpu.to(batch.device), None
        return self._forward()

    def decode(self, tokens: Sequence[int]) -> object:
        """Give one more token to each of the last requests of the running batch. The others have finished."""
        batch = self._running
        batch.filter_batch(keep_indices=list(range(len(batch.reqs) - len(tokens), len(batch.reqs))))
        batch.input_ids = torch.tensor(tokens, device=batch.device)
        batch.prepare_for_decode()
        return self._forward()

    def _forward(self) -> object:
        batch = ForwardBatch.init_new(self._running, self._runner, return_hidden_states_before_norm=False)
        self.serving(batch)
        with torch.no_grad():
            return self._runner.forward(batch).logits_output.next_token_logits

    def serving(self, batch: Any) -> None:
        """Note the rows of the cache that a batch owns."""
        self.written, self._slots = batch.out_cache_loc.long().clone(), self._state.slots(batch)


class _NoTreeCache(types.SimpleNamespace):
    """As much of a prefix cache as a batch needs in order to allocate."""

    def __init__(self, runner: Any) -> None:
        super().__init__(
            page_size=1, device=runner.device, token_to_kv_pool_allocator=runner.token_to_kv_pool_allocator
        )
        self.supports_swa = self.supports_mamba = self.is_chunk_cache = lambda: False
        self.is_tree_cache = lambda: True
        self.evict = lambda _: None


def _build(folder: str, setup: Json) -> Any:
    runner = load(folder, setup)
    runner.alloc_memory_pool()
    runner.init_attention_backends()
    runner.init_cuda_graphs()
    return runner


def server_args(folder: str, setup: Json, **more: object) -> Any:
    """Return the arguments of a server with no tokenizer, graphs or compiled kernels, and have it stay on loopback."""
    # The ranks meet through a file.
    os.environ["SGLANG_DISTRIBUTED_INIT_METHOD_OVERRIDE"] = "file://" + os.path.join(setup["session"], "rendezvous")
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    args = ServerArgs(
        model_path=folder,
        device=setup["device"],
        dtype=setup["dtype"],
        load_format="auto" if setup["weights"] else "dummy",
        attention_backend="triton" if setup["device"] == "cuda" else "torch_native",
        sampling_backend="pytorch",
        grammar_backend="none",
        skip_tokenizer_init=True,
        disable_cuda_graph=True,
        disable_overlap_schedule=True,
        disable_hybrid_swa_memory=True,
        mem_fraction_static=0.9,
        host="127.0.0.1",
        random_seed=0,
        **more,
    )
    args.resolve_once()
    return args


def load(folder: str, setup: Json) -> Any:
    """Return a model runner that has joined the other ranks and holds the model, but no cache yet."""
    rank, ranks, device = setup["rank"], setup["ranks"], setup["device"]
    args = server_args(
        folder,
        setup,
        disable_radix_cache=True,
        tp_size=ranks,
        max_mamba_cache_size=setup["requests"],
        page_size=1,
        context_length=setup["context"],
        max_total_tokens=setup["tokens"],
        max_running_requests=setup["requests"],
    )
    runner_args: Json = {}
    if "ps" in inspect.signature(ModelRunner).parameters:  # up to 0.5.20 the runner sets up its own ranks
        from sglang.srt.distributed.parallel_state_wrapper import ParallelState

        runtime_context.publish(args, role="scheduler")
        runner_args["ps"] = ParallelState.trivial(tp_rank=rank, tp_size=ranks, attn_tp_rank=rank, attn_tp_size=ranks)
        config = ModelConfig.from_server_args(args)
    else:
        runtime_context.publish(args, role="scheduler", ranks=runtime_context.SpawnRanks(world_rank=rank, gpu_id=0))
        config = ModelConfig.from_server_args(args)
        bootstrap.init_parallel_runtime(server_args=args, device=device, dist_port=0)
        bootstrap.init_layer_runtime(model_config=config)
    # A model that was imported for the CPU reads these, which SGLang sets only when it runs there.
    for name in ("linear_num_key_heads", "linear_num_value_heads"):
        if device == "cuda" and hasattr(text := config.hf_text_config, name):
            setattr(text, name + "_cpu", getattr(text, name))
    moe.initialize_moe_config()
    return ModelRunner(
        model_config=config, mem_fraction_static=0.9, gpu_id=0, nccl_port=0, server_args=args, **runner_args
    )


def batch_among(arguments: Sequence[object]) -> Any:
    """Return the engine's batch, if a call is given it. Only such a call is meant to write the cache."""
    return next((value for value in arguments if isinstance(value, ForwardBatch)), None)


class Stream:
    """The residual that a decoder layer leaves on the batch. Up to SGLang 0.5.20 it is an argument instead."""

    def __init__(self, batch: object) -> None:
        self._stream = stream = getattr(batch, "residual_stream", None)
        if stream is not None:
            self._found = stream.residual, stream.pending
            self._pending = stream.pending and (stream.pending.value, stream.pending.owed)

    def held(self) -> object:
        if self._stream is None:
            return None
        return {"residual": self._stream.residual, "pending": getattr(self._stream.pending, "value", None)}

    def moved(self) -> bool:
        stream = self._stream
        return stream is not None and (stream.residual is not self._found[0] or stream.pending is not self._found[1])

    def put_back(self) -> None:
        if (stream := self._stream) is not None:
            stream.residual, stream.pending = self._found
            if stream.pending is not None:
                stream.pending.value, stream.pending.owed = self._pending


@contextlib.contextmanager
def plain_paths(module: torch.nn.Module) -> Iterator[None]:
    """Make a module the audit's twin: its fused operations run as plain Torch."""
    fused = {child: vars(child)["_forward_method"] for child in module.modules() if "_forward_method" in vars(child)}
    for child in fused:
        vars(child)["_forward_method"] = (
            functools.partial(_norm_of_rounded_sum, child) if isinstance(child, RMSNorm) else child.forward_native
        )
    try:
        yield
    finally:
        for child, method in fused.items():
            vars(child)["_forward_method"] = method


def is_own_twin(module: torch.nn.Module) -> bool:
    """Report whether plain_paths would change nothing."""
    fused = [child for child in module.modules() if "_forward_method" in vars(child)]
    return all(not isinstance(op, RMSNorm) and op._forward_method == op.forward_native for op in fused)


def _norm_of_rounded_sum(norm: Any, x: torch.Tensor, residual: Any = None, *more: object, **named: object) -> object:
    special = norm.fp32_residual or any(
        value is not None for value in (norm.override_orig_dtype, *more, *named.values())
    )
    if special or residual is None or residual.dtype != x.dtype:
        return norm.forward_native(x, residual, *more, **named)
    residual = x + residual
    return norm.forward_native(residual), residual


def is_router(module: torch.nn.Module) -> bool:
    return isinstance(module, TopK)


def choices(router: Any, hidden: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
    """Return the experts that a router gives each row of logits."""
    ids: torch.Tensor = router.forward_native(hidden, logits).topk_ids
    return ids.long()


def router_call(
    hidden_states: torch.Tensor, router_logits: torch.Tensor, **_: object
) -> tuple[torch.Tensor, torch.Tensor]:
    """Pick the hidden states and the logits out of a router's arguments."""
    return hidden_states, router_logits


def is_conventional(module: torch.nn.Module) -> bool:
    """Report whether models agree on what a module computes: it holds only projections and activations."""
    plain = ("sglang.srt.layers.linear", "sglang.srt.layers.activation", "sglang.srt.layers.logits_processor")
    return all(type(child).__module__ in plain for child in module.modules() if not any(child.children()))
