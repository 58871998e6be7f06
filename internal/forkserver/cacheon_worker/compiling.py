"""The steps of a worker that compiles for a GPU that is not there."""

import contextlib
import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

from . import extension, units
from .steps import Steps
from .tracing import Tracer
from .wire import Json


class Compiling(Steps):
    def __init__(self, root: Path, row: Json, device: torch.device) -> None:
        self.architecture = row["offline"]
        self.tracer = Tracer(self.architecture, root, triton=row["triton"])
        super().__init__(root, row, device)

    def attempt(self, step: Json) -> None:
        if not self.tracer.attempt(step["name"]):
            super().attempt(step)

    def load(self, step: Json) -> None:
        with self.traced():
            self.tracer.stand_in(self.row["cuda_sources"] or [], self.row["cache"])
            super().load(step)

    def prepare(self, step: Json) -> None:
        with self.traced():
            super().prepare(step)

    def call(self, step: Json) -> None:
        for self.tracer.capturing in (False, True):
            if not self.tracer.capturing or self.tracer.asked_if_capturing:
                with self.traced():
                    super().call(step)
        self.tracer.capturing = False

    @contextlib.contextmanager
    def traced(self) -> Iterator[None]:
        try:
            with self.tracer.tracing():
                yield
        finally:
            if self.tracer.certain:
                self.warnings = [{"code": "certain"}]

    def collect(self, step: Json) -> None:
        self.answer(step, self.tracer.take())

    def compile(self, step: Json) -> None:
        self.answer(
            step, extension.compile_all(self.root, json.loads(step["name"]), self.architecture, self.row["cache"])
        )

    def disassemble(self, step: Json) -> None:
        with ThreadPoolExecutor() as threads:
            self.answer(step, list(threads.map(units.disassemble, sorted(self.root.iterdir()))))

    def answer(self, step: Json, value: object) -> None:
        """Write JSON, and a NUL, to the step's buffer. Machine code would not fit in a frame."""
        text = torch.frombuffer(bytearray(json.dumps(value).encode() + b"\0"), dtype=torch.uint8)
        self.memory.buffers[step["regions"][0]["buffer"]].host[: len(text)] = text
