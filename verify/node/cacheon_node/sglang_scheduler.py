"""Runs SGLang's own scheduler and event loop in this process, with the host in the tokenizer's place."""

import inspect
import types
from array import array
from collections.abc import Callable, Iterator
from typing import Any

import torch
from cacheon_worker.wire import Json
from sglang.srt import runtime_context
from sglang.srt.layers.logits_processor import LogitsProcessorOutput
from sglang.srt.managers import io_struct
from sglang.srt.managers import scheduler as scheduler_module
from sglang.srt.mem_cache.allocator import paged
from sglang.srt.mem_cache.base_prefix_cache import EvictParams
from sglang.srt.sampling.sampling_params import SamplingParams

from . import sglang_import, weights
from .served import model_folder
from .sglang_engine import server_args
from .tensors import Named

Tell = Callable[[Json, Named | None], None]


class Scheduler:
    """A scheduler whose requests get the replies that the host wrote for them, so that every run does the same work."""

    def __init__(self, setup: Json, tell: Tell) -> None:
        self._tell = tell
        self._replies: dict[str, list[int]] = {}
        self._compute = False
        self._orders: Iterator[Json] = iter(())
        with sglang_import.importing():
            self._inner = _build(setup, self._receive, self._deliver)
        if (room := self._inner.max_total_num_tokens) < setup["server"]["tokens"]:
            raise sglang_import.UnsupportedError(f"this machine has memory for a KV cache of only {room} tokens")
        if not setup["computes"]:
            self._inner.model_config.vocab_size = 1 << 31  # a trace's tokens may be any model's
        self.cache: Any = self._inner.tree_cache
        self.rows: torch.Tensor = self._inner.req_to_token_pool.req_to_token
        self._buffers = _buffers(self._inner)
        runner = self._inner.tp_worker.model_runner
        if setup["computes"] and not setup["weights"]:
            weights.fill(runner.model, setup["seed"], 0)
        self._model_forward = runner.model.forward
        runner.model.forward, runner.sample = self._forward, self._sample
        self._noise = weights.generator(setup["seed"], "noise")
        self._factors = [
            torch.randint(1 << 62, (buffer[0].nbytes // 4,), generator=self._noise) * 2 + 1 for buffer in self._buffers
        ]

    def run(self, orders: Iterator[Json]) -> None:
        """Turn the event loop once for each order."""
        self._orders = orders
        self._inner.run_event_loop()

    def holds_pools(self) -> bool:
        """Report whether the cache still refers to the engine's allocator and request pool."""
        names = ("token_to_kv_pool_allocator", "req_to_token_pool")
        return all(getattr(self.cache, name, None) is getattr(self._inner, name) for name in names)

    def digests(self, slots: torch.Tensor) -> torch.Tensor:
        """Hash the bytes that each slot holds, in every layer."""
        total = torch.zeros(len(slots), dtype=torch.int64)
        for buffer, factors in zip(self._buffers, self._factors, strict=True):
            total += (buffer.index_select(0, slots).flatten(1).view(torch.int32) * factors).sum(1)
        return total

    def _receive(self) -> list[object]:
        order = next(self._orders)
        self._compute = order["compute"]
        if order["evict"]:
            self.cache.evict(EvictParams(num_tokens=order["evict"]))
        inputs: list[object] = [io_struct.FlushCacheReqInput()] if order["flush"] else []
        for request in order["arrive"] or ():
            self._replies[_rid(request["id"])] = request["reply"]
            inputs.append(_request(request))
        return inputs + [io_struct.AbortReq(rid=_rid(number)) for number in order["abort"] or ()]

    def _deliver(self, output: Any, _: object = None) -> None:
        if isinstance(output, io_struct.FlushCacheReqOutput):
            self._tell({"flushed": output.success}, None)
        elif isinstance(output, io_struct.AbortReq):
            self._tell({"done": {"id": int(output.rid), "aborted": True}}, None)
        else:
            for rid, reason, count in zip(output.rids, output.finished_reasons, output.completion_tokens, strict=True):
                if reason is not None:
                    self._tell({"done": {"id": int(rid), "aborted": reason["type"] == "abort", "tokens": count}}, None)

    def _forward(self, input_ids: torch.Tensor, positions: torch.Tensor, forward_batch: Any, **more: object) -> object:
        """Run the model or, where only the cache's bookkeeping matters, write noise in place of its keys and values."""
        requests, written = self._inner.cur_batch_for_debug.reqs, forward_batch.out_cache_loc
        ends = forward_batch.seq_lens.tolist()
        prefill = forward_batch.forward_mode.is_extend()
        starts = list(forward_batch.extend_prefix_lens_cpu) if prefill else [end - 1 for end in ends]
        sent = {"tokens": input_ids.long().clone(), "slots": written.long().clone()}
        if prefill:
            rows = forward_batch.req_pool_indices.tolist()
            sent["read"] = self.digests(torch.cat([self.rows[i, :n] for i, n in zip(rows, starts, strict=True)]))
        if self._compute:
            output = self._model_forward(input_ids, positions, forward_batch, **more)
        else:
            output = LogitsProcessorOutput(next_token_logits=torch.zeros(len(requests), 1))
            for buffer in self._buffers:
                buffer[written] = torch.randn(len(written), *buffer.shape[1:], generator=self._noise).to(buffer.dtype)
        parts = [{"id": int(r.rid), "start": a, "end": b} for r, a, b in zip(requests, starts, ends, strict=True)]
        self._tell({"forward": {"prefill": prefill, "parts": parts}}, sent | {"wrote": self.digests(written)})
        return output

    def _sample(self, *_: object) -> torch.Tensor:
        replies = ((self._replies[r.rid], len(r.output_ids)) for r in self._inner.cur_batch_for_debug.reqs)
        return torch.tensor([reply[min(given, len(reply) - 1)] for reply, given in replies])


def _rid(number: int) -> str:
    return f"{number:09}"  # an abort names every request whose ID starts with its own


def _request(wanted: Json) -> object:
    sampling = SamplingParams(temperature=0, max_new_tokens=len(wanted["reply"]), ignore_eos=True)
    sampling.normalize(None)
    return io_struct.TokenizedGenerateReqInput(
        rid=_rid(wanted["id"]),
        input_text=None,
        input_ids=array("q", wanted["prompt"]),
        input_embeds=None,
        mm_inputs=None,
        token_type_ids=None,
        sampling_params=sampling,
        return_logprob=False,
        logprob_start_len=-1,
        top_logprobs_num=0,
        token_ids_logprob=None,
        stream=False,
        extra_key=wanted.get("extra_key"),
        cache_salt=wanted.get("salt"),
    )


def _buffers(inner: Any) -> list[torch.Tensor]:
    pool = inner.token_to_kv_pool_allocator.get_kvcache()
    found = [buffer for name in ("k_buffer", "v_buffer", "kv_buffer") for buffer in getattr(pool, name, None) or ()]
    if not found or inner.is_hybrid_ssm or inner.disable_radix_cache:
        raise sglang_import.UnsupportedError(f"a prefix cache over a {type(pool).__name__} cannot be checked")
    return found


def _allocate_extend(*arguments: Any) -> None:
    prefix_lens, seq_lens, last_loc, free_pages, out, _, page = arguments
    if int((-(-seq_lens // page) + -prefix_lens // page).sum()) <= len(free_pages):  # or else the caller gives up
        paged.alloc_extend_naive(prefix_lens, seq_lens, last_loc, free_pages, out, page, "cpu")


class _Launch:
    """Takes a Triton kernel's place, and ignores the grid."""

    def __init__(self, function: Callable[..., None]) -> None:
        self._function = function

    def __getitem__(self, _: object) -> Callable[..., None]:
        return self._function


def _build(setup: Json, receive: Callable[[], list[object]], deliver: Callable[..., None]) -> Any:
    # Pages are handed out by two Triton kernels. SGLang has the first in Torch too, and the second is a case of it.
    paged.alloc_extend_kernel = _Launch(_allocate_extend)
    paged.alloc_decode_kernel = _Launch(lambda seq_lens, *rest: _allocate_extend(seq_lens - 1, seq_lens, *rest))
    # The watchdog would signal the pool's server. The host has a time limit of its own.
    scheduler_module.create_scheduler_watchdog = lambda *_, **__: None

    class Driven(scheduler_module.Scheduler):  # type: ignore[misc]
        def init_ipc_channels(self, _: object) -> None:
            sender = types.SimpleNamespace(send_output=deliver)
            self.load_snapshot_writer = self.recv_from_tokenizer = None
            self.ipc_channels = types.SimpleNamespace(
                recv_from_tokenizer=None,
                recv_from_rpc=None,
                send_to_tokenizer=sender,
                send_to_detokenizer=sender,
                send_metrics_from_scheduler=None,
            )

        def ingest_requests(self) -> list[object]:
            inputs = receive()
            self.process_input_requests(inputs)
            return inputs

    server = setup["server"]
    args = server_args(
        model_folder(setup),
        setup,
        page_size=server["page"],
        schedule_policy=server["policy"],
        schedule_conservativeness=server["conservativeness"],
        chunked_prefill_size=server["chunk"],
        context_length=server["context"],
        max_total_tokens=server["tokens"],
        max_running_requests=server["requests"],
    )
    ports = types.SimpleNamespace(nccl_port=0)
    if "gpu_id" in inspect.signature(Driven).parameters:  # up to 0.5.20 the scheduler is told its ranks
        runtime_context.publish(args, role="scheduler")
        return Driven(args, ports, 0, 0, 0, 0, 0, 0, None)
    runtime_context.publish(args, role="scheduler", ranks=runtime_context.SpawnRanks(world_rank=0, gpu_id=0))
    return Driven(args, ports)
