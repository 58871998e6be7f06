"""The candidate's worker when decode batches are served from graphs, as in the arena's timed run.

The graphs are captured before any request, on SGLang's dummy batches. Each holds copies of what its nodes
were given and what they answered. After a replay those go to the host as the calls of that batch.
"""

import contextlib
import ctypes
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from cacheon_worker import interpreter, memory
from cacheon_worker.wire import Json, Wire

from . import sglang_graphs, tensors
from .call import Call
from .candidate import Candidate
from .served import Served
from .simulation import Refused, Simulation
from .tensors import Named

Tap = Callable[[], tuple[Json, Named]]


class Captured(Candidate):
    def __init__(self, host: Wire, served: Served, order: Json, root: Path) -> None:
        self.simulation = Simulation() if served.device.type == "cpu" else None
        if simulation := self.simulation:
            interpreter.intercept = lambda run, tensors: simulation.kernel(run)(tensors)
            self.graphs: sglang_graphs.Graphs = sglang_graphs.Simulated(served.engine, simulation)
        else:
            self.graphs = sglang_graphs.Graphs(served.engine)
        super().__init__(host, served, order, root)
        self.taps: dict[int, list[Tap]] = {}  # by the size of the graph
        self.freed = FreedMemory()

    @contextlib.contextmanager
    def bundle_code(self) -> Iterator[None]:
        with super().bundle_code(), contextlib.ExitStack() as stack:
            if self.simulation and self.served.engine.graphs is None:
                stack.enter_context(self.simulation.watching())
            yield

    def serve(self, request: Json) -> None:
        if "graphs" not in request:
            super().serve(request)
            return
        self.step = "engine"
        if not self.simulation:
            self.graphs.after_capture = self.freed.note
        self.graphs.around_replay = self.replay
        self.graphs.start(request["graphs"])
        tensors.send(self.host, {"end": {"ran": self.recorder.take()}})

    def call_of(self, args: tuple[object, ...], kwargs: dict[str, object]) -> Call:
        if self.served.engine.graphs is None:  # the graph itself must look up the rows that it copies
            self.served.engine.serving(self.graphs.batch)
        return super().call_of(args, kwargs)

    def answer(self, name: str, call: Call) -> object:
        if self.served.engine.graphs is not None:  # a prefill
            return super().answer(name, call)
        taps = self.taps.setdefault(self.graphs.size, []) if self.capturing() else []
        row = self.route(name, call)
        if row < 0:
            taps.append(lambda: ({"module": name}, {}))
            with self.bundle_code():  # so that a rule which stock itself breaks is not held against a bundle
                return self.stock[name](*call.args, **call.kwargs)

        tensors.send(self.host, {"begin": {"module": name, "row": row}})
        given = {label: value.clone() for label, value in call.activations().items()}
        result = self.invoke(name, row, call)
        answered, facts = call.keep(result), {"module": name, "row": row, "fell_back": self.fell_back}

        def tap() -> tuple[Json, Named]:
            answer = answered()
            sent = {f"argument/{label}": tensors.snapshot(value) for label, value in given.items()}
            return facts | {"candidate": answer.facts}, sent | answer.under("candidate")

        taps.append(tap)
        return result

    def replay(self, replay: Callable[[], object]) -> object:
        with contextlib.nullcontext() if self.simulation else self.freed.guarded():
            result = replay()
        for tap in self.taps.get(self.graphs.size, ()):
            facts, sent = tap()
            tensors.send(self.host, {"call": facts}, sent)
        return result


class FreedMemory:
    """Finds a CUDA graph that uses memory which was a tensor's during its capture, and has been freed since."""

    def __init__(self) -> None:
        self._once_live: set[tuple[int, int]] = set()

    @staticmethod
    def _blocks(live: bool) -> Iterator[tuple[int, int]]:
        for segment in torch.cuda.memory_snapshot():
            if not any(segment["segment_pool_id"]):  # the graphs' own pool is never given to anything else
                for block in segment["blocks"]:
                    if (block["state"] != "inactive") == live:
                        yield block["address"], block["address"] + block["size"]

    def note(self) -> None:
        self._once_live.update(self._blocks(live=True))

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        """Fill such memory with NaN for a replay, and raise if the replay writes it."""
        torch.cuda.synchronize()
        freed = {
            (start, size)
            for low, high in self._blocks(live=False)
            for once_low, once_high in self._once_live
            if (size := min(high, once_high) - (start := max(low, once_low))) > 0
        }
        driver = memory.driver()
        for start, size in freed:
            driver.cuMemsetD8_v2(ctypes.c_uint64(start), 0xFF, ctypes.c_size_t(size))
        torch.cuda.synchronize()
        yield
        torch.cuda.synchronize()
        for start, size in freed:
            found = ctypes.create_string_buffer(size)
            if driver.cuMemcpyDtoH_v2(found, ctypes.c_uint64(start), ctypes.c_size_t(size)) == 0:
                if found.raw.count(0xFF) != size:
                    raise Refused("the graph writes a tensor that was freed after its capture")
