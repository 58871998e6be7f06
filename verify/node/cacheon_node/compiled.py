"""The candidate's worker under `compile`: each entry is traced on a pretended GPU, and then stock answers."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path

import torch
from cacheon_worker import faults, rank
from cacheon_worker.tracing import Tracer
from cacheon_worker.wire import Json, Wire

from . import tensors
from .call import Call
from .candidate import Candidate
from .served import Served


class Doubt(Exception):
    """The trace of one call ended for what may be a gap in the pretence."""


class Compiled(Candidate):
    def __init__(self, host: Wire, served: Served, order: Json, root: Path) -> None:
        super().__init__(host, served, order, root)
        torch.use_deterministic_algorithms(False)
        rank.keep_triton_kernels(order["compile"]["cache"])
        self.order = order["compile"]
        self.doubts: list[Json] = []
        self.row = 0
        self.capturing = lambda: self.tracer.capturing

    @contextlib.contextmanager
    def bundle_code(self) -> Iterator[None]:
        try:
            with self.tracer.tracing():
                yield
        except Exception as error:
            fault = faults.describe(error, self.step, self.root, self.served.device)
            if self.tracer.certain or fault["kind"] == "candidate_kernel_does_not_compile":
                if not fault.get("uses"):
                    raise
                # The host would try a real launch, whereas the compilers were tried before the bundle was loaded.
                fault["uses"] = []
                raise faults.Fault(**fault) from error
            self.doubts.append({"row": self.row, "fault": fault})
            raise Doubt from error

    def load(self) -> None:
        try:
            self.tracer = Tracer(self.order["architecture"], self.root, triton="triton" in self.order["compilers"])
            for compiler in self.order["compilers"]:  # so that a later refusal is the bundle's fault
                self.tracer.attempt(compiler)
            self.tracer.take()
        except Exception as error:
            self.doubts.append({"row": 0, "fault": faults.OursError(faults.summary(error)).fields})
        else:
            with contextlib.suppress(Doubt):
                with self.bundle_code():
                    self.tracer.stand_in(self.order["cuda_sources"] or [], self.order["cache"])
                super().load()
                return
        tensors.send(self.host, {"end": {"ran": self.recorder.take()}})

    def serve(self, request: Json) -> None:
        self.step = "engine"
        found: Json = {"doubts": self.doubts, "more": bool(self.entries)}
        if self.entries:
            try:
                self.served.serve(request["batch"])
            except Exception as error:
                if self.step != "engine":
                    raise
                # Only stock has answered, so the cause may lie in the pretence.
                self.doubts.append({"row": max(self.row, 0), "fault": faults.OursError(faults.summary(error)).fields})
                found["more"] = False
            found["units"] = self.tracer.take()
        text = torch.frombuffer(bytearray(json.dumps(found).encode()), dtype=torch.uint8)
        self.doubts = []
        tensors.send(self.host, {"end": {"ran": self.recorder.take()}}, {"found": text})

    def answer(self, name: str, call: Call) -> object:
        traced = -1
        for self.tracer.capturing in (False, True):
            self.row = self.route(name, call)
            if self.row >= 0 and (self.row != traced or self.tracer.asked_if_capturing):
                traced = self.row
                tensors.send(self.host, {"begin": {"module": name, "row": self.row}})
                with contextlib.suppress(Doubt):
                    call.trial(lambda *_, **__: self.trace(name, call))
        self.step, self.attempted, self.tracer.capturing = "engine", None, False
        return self.stock[name](*call.args, **call.kwargs)

    def trace(self, name: str, call: Call) -> None:
        module, prepare, entry = self.served.modules[name], self.prepares[self.row], self.entries[self.row]
        with self.bundle_code():
            if (name, self.row) not in self.prepared:
                self.step = "prepare"
                self.prepared[name, self.row] = prepare(module) if prepare else module
            self.step, self.attempted = "call", (entry, call)
            entry(self.prepared[name, self.row], *call.args, **call.kwargs)
