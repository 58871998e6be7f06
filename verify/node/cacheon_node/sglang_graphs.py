"""Drives SGLang's own runner of decode graphs, which owns their static buffers and pads each batch.

Only what it does with a forward pass differs: on a GPU it captures a CUDA graph, on a CPU it records a
simulated one, and in stock's worker it runs the padded batch eagerly.
"""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any
from unittest import mock

import torch
from sglang.srt.distributed.parallel_state import GroupCoordinator
from sglang.srt.layers.layernorm import RMSNorm
from sglang.srt.layers.quantization.unquant import UnquantizedFusedMoEMethod
from sglang.srt.layers.rotary_embedding import RotaryEmbedding
from sglang.srt.model_executor.forward_context import ForwardContext, forward_context
from sglang.srt.model_executor.graph_shared_output import GraphSharedOutput
from sglang.srt.model_executor.runner import decode_cuda_graph_runner
from sglang.srt.model_executor.runner_utils.capture_mode import model_capture_mode

from .sglang_engine import Engine
from .sglang_import import importing
from .simulation import Simulation

Run = Callable[[], Any]


class Graphs(decode_cuda_graph_runner.DecodeCudaGraphRunner):  # type: ignore[misc]
    """Serves the engine's decode batches from CUDA graphs, once start has captured them."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.size = 0
        """That of the graph which is being captured, or was replayed last."""
        self.around_replay: Callable[[Run], object] = lambda replay: replay()
        self.after_capture: Callable[[], None] = lambda: None

    def start(self, sizes: Sequence[int]) -> None:
        runner = self.engine._runner
        runner.graph_shared_output = GraphSharedOutput(device=runner.device, max_rows=max(sizes))
        decode_cuda_graph_runner.get_batch_sizes_to_capture = lambda *_: (list(sizes), [])
        # With the pool's objects frozen, SGLang's collections around a capture would only cost seconds.
        decode_cuda_graph_runner.freeze_gc = contextlib.nullcontext
        decode_cuda_graph_runner.tqdm = _NoProgressBar
        with importing(), torch.no_grad():
            super().__init__(runner, attn_backend=self.attention(runner.attn_backend))
        replay = self.backend.replay
        self.backend.replay = lambda *args: self.around_replay(lambda: replay(*args))
        runner.decode_cuda_graph_runner = self.engine.graphs = self

    def intercept(self, serve: Callable[[], object]) -> tuple[torch.Tensor, Run, bool]:
        """Serve a batch. Return the tensor of its tokens, what runs the step again, and whether that is a graph."""
        model, attention = self.engine.model, self.engine._runner.attn_backend
        found: list[tuple[torch.Tensor, Run, bool]] = []
        forward = model.forward

        def eager(tokens: torch.Tensor, *args: object, **kwargs: object) -> object:
            def run() -> object:
                with forward_context(ForwardContext(attn_backend=attention)), torch.no_grad():
                    return forward(tokens, *args, **kwargs)

            found.append((tokens, run, False))
            return run()

        def replayed(run: Run) -> object:
            found.append((self.buffers.input_ids[: self.raw_bs], run, True))
            return run()

        with mock.patch.object(model, "forward", eager), mock.patch.object(self, "around_replay", replayed):
            serve()
        return found[0]

    def attention(self, backend: Any) -> Any:
        return backend

    def capture_prepare(self, size: int, *args: object, **kwargs: object) -> Any:
        prepared = super().capture_prepare(size, *args, **kwargs)
        self.size, self.batch = size, prepared[0]
        self.engine.serving(self.batch)
        return prepared

    def capture_one_shape(self, *args: object, **kwargs: object) -> None:
        super().capture_one_shape(*args, **kwargs)
        self.after_capture()

    def load_batch(self, *args: object, **kwargs: object) -> None:
        super().load_batch(*args, **kwargs)
        self.size = self.bs


class _NoProgressBar(list[int]):
    @classmethod
    def tqdm(cls, sizes: list[int]) -> "_NoProgressBar":
        return cls(sizes)

    def set_description(self, _: str) -> None:
        pass


class Eager(Graphs):
    """Pads each batch as for a graph, and runs it eagerly. It is its own backend."""

    def attention(self, backend: Any) -> Any:
        return _EagerAttention(backend)

    def capture(self) -> None:
        self.backend = self
        self.buffers.seq_lens.fill_(self.seq_len_fill_value)
        self.buffers.seq_lens_cpu.fill_(self.seq_len_fill_value)
        self.buffers.reset_index_buffers()

    def _record_in_graph_metadata_prep_done(self) -> None:
        pass

    def replay_session(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def capture_one(self, _: object, forward: Run, **__: object) -> None:
        self._result = forward()

    def replay(self, *_: object) -> Any:
        with model_capture_mode():
            self.capture_one_shape(self.size, self.model_runner.model.forward)
        return self._result


class Simulated(Eager):
    """Captures and replays on the CPU. Attention, experts and collectives are CPU code that stands for kernels."""

    def __init__(self, engine: Engine, simulation: Simulation) -> None:
        super().__init__(engine)
        self.simulation = simulation
        self._replays: dict[int, tuple[Any, Run]] = {}
        kernels = {UnquantizedFusedMoEMethod: ["apply"], GroupCoordinator: ["all_reduce", "all_gather"]}
        for owner, names in kernels.items():
            for name in names:
                setattr(owner, name, simulation.kernel(getattr(owner, name)))
        for fused in (RMSNorm, RotaryEmbedding):
            fused.forward = simulation.kernel_unless_watched(fused.forward)

    def attention(self, backend: Any) -> Any:
        eager = super().attention(backend)
        for name in ("forward", "forward_decode"):
            setattr(eager, name, self.simulation.kernel(getattr(backend, name)))
        return eager

    def capture(self) -> None:
        super().capture()
        for size in reversed(self.capture_bs):
            self.capture_one_shape(size, self.model_runner.model.forward)

    def capture_one(self, _: object, forward: Run, **__: object) -> None:
        self.simulation.host.add([value for name, value in vars(self.batch).items() if name.endswith("_cpu")])
        for _ in range(2):  # SGLang's warm-up
            forward()
        self._replays[self.size] = self.batch, self.simulation.capture(forward)

    def replay(self, *_: object) -> Any:
        batch, replay = self._replays[self.size]
        self.model_runner.attn_backend.init_forward_metadata(batch)
        return replay()


class _EagerAttention:
    """Lets the runner use an attention backend that has no support for graphs."""

    def __init__(self, backend: Any) -> None:
        self._backend = backend

    def __getattr__(self, name: str) -> Any:
        return getattr(self._backend, name)

    def get_cuda_graph_seq_len_fill_value(self) -> int:
        return 1  # as SGLang's backends for GPUs answer

    def init_forward_metadata_out_graph(self, batch: object, in_capture: bool = False) -> None:
        if in_capture:
            self._backend.init_forward_metadata(batch)

    def _nothing(self, *_: object) -> None:
        pass

    init_cuda_graph_state = init_forward_metadata_in_graph = _nothing
