"""Records which of a bundle's lines ran, and which of its Triton kernels were launched.

From Python 3.12 each line costs one callback, ever. Before that a trace function
slows the bundle's own Python, so stop the recorder around anything that is timed.
"""

import functools
import sys
import threading
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

# What a launch goes through: a compiled kernel is loaded for its first one.
LAUNCHERS = {"triton.compiler.compiler": ("CompiledKernel", "_init_handles")}
# One of the ids of sys.monitoring that no debugger, profiler or coverage tool claims.
TOOL = 4


class Recorder:
    """Watches the files under a folder, from start() on. A process has at most one."""

    def __init__(self, root: Path) -> None:
        self.prefix = f"{root}/"
        self.seen: set[tuple[str, str, int]] = set()
        self.fresh: list[tuple[str, str, int]] = []
        self.unwatched = dict(LAUNCHERS)
        self.monitoring: Any = getattr(sys, "monitoring", None)
        if self.monitoring:
            self.monitoring.use_tool_id(TOOL, "cacheon")
            self.monitoring.register_callback(TOOL, self.monitoring.events.PY_START, self.on_start)
            self.monitoring.register_callback(TOOL, self.monitoring.events.LINE, self.on_line)

    def start(self) -> None:
        if self.monitoring:
            self.monitoring.set_events(TOOL, self.monitoring.events.PY_START)
        else:
            threading.settrace(self.trace)
            sys.settrace(self.trace)

    def stop(self) -> None:
        if not self.monitoring:
            sys.settrace(None)

    def take(self) -> dict[str, dict[str, list[int]]]:
        """Return what is new since the last call, as the JSON of the host's record."""
        record: dict[str, dict[str, list[int]]] = {}
        fresh, self.fresh = self.fresh, []
        for kind, file, line in fresh:
            record.setdefault(kind, {}).setdefault(file.removeprefix(self.prefix), []).append(line)
        return record

    def note(self, kind: str, code: types.CodeType, line: int) -> None:
        event = (kind, code.co_filename, line)
        if event not in self.seen and code.co_filename.startswith(self.prefix):
            self.seen.add(event)
            self.fresh.append(event)
            self.watch_launches()

    def enter(self, code: types.CodeType) -> bool:
        """Record that a code object has started, and return whether it is the bundle's."""
        if not code.co_filename.startswith(self.prefix):
            return False
        if code.co_name != "<module>":
            self.note("entered", code, code.co_firstlineno)
        return True

    def on_start(self, code: types.CodeType, _: int) -> object:
        if self.enter(code):
            self.monitoring.set_local_events(TOOL, code, self.monitoring.events.LINE)
        return self.monitoring.DISABLE

    def on_line(self, code: types.CodeType, line: int) -> object:
        self.note("lines", code, line)
        return self.monitoring.DISABLE

    def trace(self, frame: types.FrameType, event: str, _: object) -> Any:
        if event == "call" and not self.enter(frame.f_code):
            return None
        if event == "line":
            self.note("lines", frame.f_code, frame.f_lineno)
        return self.trace

    def watch_launches(self) -> None:
        """Wrap Triton's launchers once it has been imported, which is before any line that uses them."""
        for module, (name, method) in list(self.unwatched.items()):
            if launcher := getattr(sys.modules.get(module), name, None):
                self.unwatched.pop(module, None)
                setattr(launcher, method, self.noting(getattr(launcher, method)))

    def noting(self, launch: Callable[..., object]) -> Callable[..., object]:
        @functools.wraps(launch)
        def noted(kernel: Any, /, *args: object, **kwargs: object) -> object:
            if getattr(kernel, "module", None) is not None:  # loaded before
                return launch(kernel, *args, **kwargs)
            result = launch(kernel, *args, **kwargs)
            function = getattr(kernel, "src", kernel)
            while hasattr(function, "fn"):
                function = function.fn
            if (code := getattr(function, "__code__", None)) and not kwargs.get("warmup"):
                self.note("launched", code, code.co_firstlineno)
            return result

        return noted
