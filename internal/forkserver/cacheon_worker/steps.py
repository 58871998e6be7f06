"""The operations of the protocol, one method each."""

import contextlib
import functools
import types
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
import torch.distributed as dist

from . import bundle, extension, facility, override, setting
from .faults import Fault, OursError
from .memory import Memory, binding
from .record import Recorder
from .timer import Timer
from .wire import Json


class Steps:
    def __init__(self, root: Path, row: Json, device: torch.device) -> None:
        self.root = root
        self.row = row
        self.device = device
        self.memory = Memory(device)
        self.functions: dict[str, Callable[..., object]] = {}
        self.prepared: dict[str, object] = {}
        self.graphs: dict[str, torch.cuda.CUDAGraph] = {}
        self.warnings: list[Json] = []
        self.extensions: dict[str, Path] = {}
        self.recorder = Recorder(root)
        self.group = dist.group.WORLD

    def noticed(self) -> Json:
        """Return the fields of a reply that tell what happened since the last one."""
        warnings, self.warnings = self.warnings, []
        return {"warnings": warnings, "ran": self.recorder.take()}

    def attempt(self, step: Json) -> None:
        facility.attempt(step["name"], self.device)

    def build(self, _: Json) -> None:
        row = self.row
        if sources := row.get("cuda_sources"):
            self.extensions = extension.build_all(self.root, sources, row["machine"].get("architecture"), row["cache"])

    def load(self, step: Json) -> None:
        row = self.row
        if first := step.get("first_rank"):
            setting.widen_world(first)
        self.timer = Timer(self.device)
        extension.load_all(self.extensions)
        module = bundle.load(self.root, row["source"])
        if row.get("override"):
            activation = bundle.function(module, row["entry"] + "_ref", row["source"])
            experts = override.Experts(activation, has_device_code=hasattr(module, row["entry"]))
            self.functions = {"entry": experts, "prepare": override.prepare}
        else:
            roles = [role for role in ("entry", "prepare") if row.get(role)]
            self.functions = {role: bundle.function(module, row[role], row["source"]) for role in roles}

    def stage(self, step: Json) -> None:
        self.memory.copy(step.get("regions", []), to_device=True)

    def fetch(self, step: Json) -> None:
        self.wait()
        self.memory.copy(step.get("regions", []), to_device=False)

    def prepare(self, step: Json) -> None:
        if "prepare" not in self.functions:
            fix = 'add prepare = "<function>" to the row in manifest.toml'
            raise Fault("kernel_entry_missing", "the slot calls prepare, but the row names none", fix=fix)
        self.release(step)
        with self.arguments(step) as args:
            self.prepared[step.get("name", "")] = self.functions["prepare"](*args)

    def call(self, step: Json) -> None:
        with self.arguments(step) as args, setting.used_memory(step.get("again", False) and self.device.type == "cpu"):
            self.functions["entry"](*args)

    def warm(self, step: Json) -> None:
        with self.arguments(step) as args, self.on_side_stream():
            self.functions["entry"](*args)

    def capture(self, step: Json) -> None:
        # Kept even if the capture fails, since destroying a broken graph can abort the process.
        graph = self.graphs[step.get("name", "")] = torch.cuda.CUDAGraph()
        with self.arguments(step) as args, self.on_side_stream():
            # NCCL's watchdog thread polls events, which a global capture would refuse.
            graph.capture_begin(capture_error_mode="thread_local" if dist.is_initialized() else "global")
            try:
                for _ in range(step.get("count", 1)):
                    self.functions["entry"](*args)
            except BaseException:
                with contextlib.suppress(Exception):
                    graph.capture_end()
                raise
            graph.capture_end()

    def replay(self, step: Json) -> None:
        self.graph(step).replay()
        self.wait()

    def time(self, step: Json) -> list[float]:
        between = [self.memory.copier(step.get("copies", []), before) for before in range(step.get("count", 0) + 1)]
        with self.arguments(step) as args:
            work = self.graph(step).replay if "name" in step else functools.partial(self.functions["entry"], *args)
            return self.timer.sample(work, between, flush=step.get("flush_l2", False), eager="name" not in step)

    def release(self, step: Json) -> None:
        self.prepared.pop(step.get("name", ""), None)
        self.graphs.pop(step.get("name", ""), None)

    def graph(self, step: Json) -> torch.cuda.CUDAGraph:
        if step.get("name", "") not in self.graphs:
            raise OursError(f"no graph is named {step.get('name')!r}")
        return self.graphs[step.get("name", "")]

    def wait(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)

    @functools.cached_property
    def side_stream(self) -> torch.cuda.Stream:
        return torch.cuda.Stream(self.device)

    @contextlib.contextmanager
    def on_side_stream(self) -> Iterator[None]:
        self.wait()
        with torch.cuda.stream(self.side_stream) if self.device.type == "cuda" else contextlib.nullcontext():
            yield
        self.wait()

    @contextlib.contextmanager
    def arguments(self, step: Json) -> Iterator[list[object]]:
        """Yield the step's arguments, and afterwards check that each tensor is still bound."""
        tensors = self.memory.last = self.memory.last if step.get("again") else {}
        try:
            args = [self.value(arg, tensors) for arg in step.get("args", [])]
        except Exception as error:
            raise OursError(f"cannot make the arguments: {error!r}") from error
        before = [(name, tensor, binding(tensor)) for name, tensor in tensors.values()]
        yield args
        for name, tensor, bound in before:
            if binding(tensor) != bound:
                raise Fault("binding_changed", f"{name} no longer has the storage and layout it was given", arg=name)

    def value(self, arg: Json, tensors: dict[str, tuple[str, torch.Tensor]]) -> object:
        match arg["kind"]:
            case "tensor":
                key = repr(arg["view"])
                if key not in tensors:
                    tensors[key] = (arg["name"], self.memory.tensor(arg["view"]))
                return tensors[key][1]
            case "float":
                return float(arg.get("float", 0))
            case "int":
                return int(arg.get("int", 0))
            case "bool":
                return bool(arg.get("bool"))
            case "string":
                return str(arg.get("text", ""))
            case "object":
                fields = {field["name"]: self.value(field, tensors) for field in arg.get("fields", [])}
                return types.SimpleNamespace(**fields)
            case "prepared":
                return self.prepared[arg.get("text", "")]
            case "group":
                return self.group
        raise ValueError(f"unknown kind {arg['kind']}")
