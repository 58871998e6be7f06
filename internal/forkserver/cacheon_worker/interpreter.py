"""Runs a bundle's Triton kernels with no GPU, for the slot worker and the node worker alike.

Triton's own front end turns each kernel into TTIR, exactly as it does for the GPU that is pretended, and
the ttir modules carry that out in NumPy. Nothing here imports Triton or NumPy unless it is needed.
"""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

from .faults import Fault
from .steps import Steps
from .wire import Json

Run = Callable[[list[torch.Tensor]], None]


def at_once(run: Run, tensors: list[torch.Tensor]) -> None:
    run(tensors)


# Gets each launch, with the tensors that it points to. Whatever records a graph replaces it, and keeps run.
intercept: Callable[[Run, list[torch.Tensor]], object] = at_once


class Interpreter:
    """Stands in for a GPU of an architecture, such as "sm103". Given none, it does nothing."""

    def __init__(self, architecture: str, root: Path) -> None:
        self.root = root
        self.stray: Json | None = None
        self.tuned: dict[str, str] = {}
        self.unsupported: Fault | None = None
        self.pretence: Callable[[], Any] = contextlib.nullcontext
        if architecture:
            from . import ttir_driver

            self.pretence = ttir_driver.install(architecture, self)

    @contextlib.contextmanager
    def on_gpu(self) -> Iterator[None]:
        """Let the bundle's code see the GPU. A kernel that could not be interpreted raises even if that code hid it."""
        self.unsupported = None
        try:
            with self.pretence():
                yield
        finally:
            if self.unsupported:
                raise self.unsupported

    def refuse_stray(self) -> None:
        """Raise the first load or store outside a tensor, if there was one."""
        if self.stray:
            raise Fault(**self.stray)

    def take(self) -> Json:
        """Return what was noticed since the last call, as fields of a reply."""
        stray, self.stray = self.stray, None
        return {"stray": stray, "tuned": self.take_tuned()}

    def take_tuned(self) -> str:
        """Name the autotuned configurations that ran since the last call."""
        tuned, self.tuned = self.tuned, {}
        return "; ".join(f"{name} with {how}" for name, how in tuned.items())[:1000]


class Interpreting(Steps):
    """The slot worker's steps, with the bundle's code on a pretended GPU."""

    def __init__(self, root: Path, row: Json, device: torch.device) -> None:
        super().__init__(root, row, device)
        self.interpreter = Interpreter(row["machine"]["interpreted"], root)

    def load(self, step: Json) -> None:
        with self.interpreter.on_gpu():
            super().load(step)
        self.functions = {role: self.interpreter.on_gpu()(function) for role, function in self.functions.items()}

    def noticed(self) -> Json:
        return super().noticed() | self.interpreter.take()
