"""Makes Triton stop compiling at TTIR, and hand each launch to the interpreter."""

import contextlib
import importlib
import os
import re
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from . import faults, interpreter, offline, pretend, ttir, ttir_formats, ttir_memory, ttir_run
from .faults import Fault
from .ttir_formats import Array
from .wire import Json

# How many configurations of an autotuned kernel take turns.
MAX_CONFIGS = 6
# The scratch memory that a descriptor made in a kernel needs, for each program.
DESCRIPTOR_BYTES = 128
# Part of a cached kernel's key. Raise it when the metadata changes.
CACHE_FORMAT = 1
TENSOR = object()
# Errors that show only that Torch has no CUDA here, or that Triton stopped before the later stages.
NEEDS_CUDA = re.compile(
    r"from the 'CPU' backend|^NotImplementedError: \".*\" not implemented for|ATen_cuda|not compiled with CUDA"
    r"|has no attribute '_cuda_|Unknown key: '(ttgir|llir|ptx|sass)'"
)


def install(architecture: str, owner: interpreter.Interpreter) -> Callable[[], Any]:
    """Put the interpreter in the place of Triton's driver. Return what makes Torch pretend too."""
    os.environ["TORCHDYNAMO_DISABLE"] = "1"  # torch.compile would generate code for the pretended GPU
    gpu = pretend.OnGPU(architecture)
    driver = Driver(gpu.properties, owner)
    driver.activate()
    stop_at_ttir(owner.root)
    take_turns(driver)

    @contextlib.contextmanager
    def pretence() -> Iterator[None]:
        try:
            with gpu.active():
                yield
        except Exception as error:
            unknown = isinstance(error, AttributeError) and any(error.obj is part for part in (gpu.properties, driver))
            if isinstance(error, Fault) or not (unknown or NEEDS_CUDA.search(faults.summary(error))):
                raise
            message = f"the host code needs a real GPU ({faults.summary(error).partition('. ')[0]})"
            raise Fault("not_interpreted", message, trace=faults.bundle_frames(error, owner.root)) from None

    return pretence


def stop_at_ttir(root: Path) -> None:
    backend = importlib.import_module("triton.backends.nvidia.compiler").CUDABackend
    add_stages = backend.add_stages

    def only_ttir(self: Any, stages: dict[str, Any], *args: object) -> None:
        usual: dict[str, Any] = {}
        add_stages(self, usual, *args)
        stages.update(ttir=usual.get("ttir", lambda module, _: module), cubin=as_binary)

    def as_binary(module: Any, metadata: Json) -> bytes:
        # A cached kernel outlives this copy of the bundle, so it says where that lay.
        metadata.update(name=module.get_entry_func_name(), root=str(root), generic=generic_syntax(module))
        metadata.update(shared=16)  # unknown, and not 0 since launchers divide by it
        descriptors = metadata["generic"].count('"tt.make_tensor_descriptor"') if metadata["target"].arch >= 90 else 0
        metadata.update(global_scratch_size=DESCRIPTOR_BYTES * descriptors, global_scratch_align=DESCRIPTOR_BYTES)
        return b""

    backend.add_stages, backend.hash = only_ttir, lambda self: f"interpreted-{CACHE_FORMAT}-{self.target.arch}"


def generic_syntax(module: Any) -> str:
    """MLIR prints its generic syntax for a module that does not verify, and Triton has no other way to ask for it."""
    builder = importlib.import_module("triton._C.libtriton").ir.builder(module.context)
    unfinished = builder.get_or_insert_function(module, "<>", builder.get_function_ty([], []), "private", False)
    module.push_back(unfinished)
    unfinished.add_entry_block()
    return str(module)


class Driver(offline.Driver):
    def __init__(self, properties: pretend.Properties, owner: interpreter.Interpreter) -> None:
        super().__init__(properties)
        self.owner = owner
        self.only_compile = False
        self.kernels: dict[str, Kernel] = {}

    def launch(self, source: Any, metadata: Any, grid: tuple[int, ...], args: tuple[object, ...]) -> None:
        if self.only_compile:
            return
        kernel = self.kernels.setdefault(metadata.hash, Kernel(self.owner, metadata))
        given = zip(source.signature.items(), args, strict=False)
        arguments = [flat for (name, kind), value in given for flat in flatten(name, kind, value)]
        tensors = [value for _, value, _ in arguments if isinstance(value, torch.Tensor)]
        # A recorded launch must not keep its tensors alive, since a graph does not.
        arguments = [(name, TENSOR if isinstance(v, torch.Tensor) else v, sizes) for name, v, sizes in arguments]

        def run(tensors: list[torch.Tensor]) -> None:
            with torch._C.DisableTorchFunction():
                kernel.run(grid, arguments, iter(tensors))

        interpreter.intercept(run, tensors)


class Kernel:
    """One specialisation of a kernel."""

    def __init__(self, owner: interpreter.Interpreter, metadata: Any) -> None:
        self.owner, self.metadata = owner, metadata
        self.module: ttir.Module | None = None

    def run(self, grid: tuple[int, ...], arguments: list[Any], tensors: Iterator[torch.Tensor]) -> None:
        memory, launch = ttir_memory.Memory(self.strayed), None
        try:
            self.module = self.module or ttir.Module(self.metadata.generic)
            launch = ttir_run.Launch(self.module, grid, memory)
            values = []
            for (name, value, sizes), kind in zip(arguments, ttir.entry(launch.op.regions[0]).types, strict=True):
                first = scalar(memory.pointer(name, next(tensors)) if value is TENSOR else value, kind)
                values.append(ttir_memory.descriptor(kind, first, *np.array(sizes)[:, None]) if sizes else first)
            launch.run(values)
        except ttir_memory.DeviceError as error:
            raise Fault("device_fault", str(error), trace=self.trace(launch.op if launch else None)) from None
        except Exception as error:  # an error of the interpreter's own says nothing of the kernel either
            what = error if isinstance(error, ttir.UnsupportedError) else f"this kernel ({faults.summary(error)})"
            message = f"{what} cannot be interpreted"
            trace = self.trace(launch.op if launch else None)
            self.owner.unsupported = Fault("not_interpreted", message, trace=trace)
            raise self.owner.unsupported from None

    def strayed(self, op: ttir.Op, what: str) -> None:
        if not self.owner.stray:
            kind = "out_of_bounds_load" if what.startswith("a load") else "out_of_bounds_store"
            self.owner.stray = {"kind": kind, "message": f"{self.metadata.name} makes {what}", "trace": self.trace(op)}

    def trace(self, op: ttir.Op | None) -> list[Json]:
        """Return the bundle's lines that led to an operation: the host's, and then the kernel's."""
        root, then = self.owner.root, self.metadata.root
        places = [(f.f_code.co_filename, line, f.f_code.co_name) for f, line in traceback.walk_stack(None)]
        if op and self.module:
            inside = dict.fromkeys(self.module.places(op.location))
            places[:0] = [(file.replace(then, str(root), 1), line, self.metadata.name) for file, line in inside]
        return [faults.frame(root, *place) for place in reversed(places) if Path(place[0]).is_relative_to(root)]


def flatten(name: str, kind: Any, value: Any) -> Iterator[tuple[str, Any, list[int]]]:
    """Yield the arguments of the TTIR that a Python argument makes: a name, a value, and a descriptor's fields."""
    if isinstance(kind, tuple):
        for index, pair in enumerate(zip(kind, value, strict=True)):
            yield from flatten(f"{name}[{index}]", *pair)
    elif kind.startswith("tensordesc"):
        sizes = [*value.shape, *value.strides]
        yield name, value.base, [getattr(value, "padding", "zero") == "nan", *sizes]
        yield from ((name, size, []) for size in sizes)
    elif kind != "constexpr":
        # triton.reinterpret wraps a tensor.
        yield name, value if isinstance(value, torch.Tensor) else getattr(value, "base", value), []


def scalar(value: Any, kind: ttir.Type) -> Array:
    if kind.pointer or kind.element.startswith("i"):
        return np.array([int(value or 0) % 2**64], np.uint64).astype(ttir_formats.held_as(kind))
    with np.errstate(over="ignore"):
        return ttir_formats.rounded(np.array([float(value)]), kind.element)


class Turns(dict[Any, Any]):
    """An autotuner's choices. Any configuration may be fastest on a GPU, so each launch gets the next."""

    def __init__(self, tuner: Any, tuned: Callable[[str, str], None]) -> None:
        self.tuner, self.tuned, self.turn = tuner, tuned, 0
        self.usable: list[Any] = []  # those of the tuning under way that compiled

    def __setitem__(self, key: Any, best: Any) -> None:
        super().__setitem__(key, self.usable or [best])
        self.usable = []

    def __getitem__(self, key: Any) -> Any:
        configs = super().__getitem__(key)
        config = configs[self.turn % len(configs)]
        self.tuned(self.tuner.base_fn.__name__, ", ".join(f"{name}={value}" for name, value in config.kwargs.items()))
        return config


def take_turns(driver: Driver) -> None:
    tuner = importlib.import_module("triton.runtime.autotuner").Autotuner
    run, prune, bench = tuner.run, tuner.prune_configs, tuner._bench

    def run_next(self: Any, *args: object, **kwargs: object) -> Any:
        if not isinstance(self.cache, Turns):
            self.cache = Turns(self, lambda name, how: driver.owner.tuned.update({name: how}))
            self.cache_results, self.do_bench = False, driver.get_benchmarker()
        self.cache.turn += 1
        return run(self, *args, **kwargs)

    def prune_to_few(self: Any, kwargs: Json) -> list[Any]:
        """Keep configurations from all over the list. Warps and stages do not change what a kernel computes."""
        configs: list[Any] = prune(self, kwargs)
        distinct = list({repr(config.kwargs): config for config in configs}.values())
        if len(distinct) == 1:
            return configs[:2]  # tuning then still runs the kernel more than once
        return [distinct[i] for i in np.unique(np.linspace(0, len(distinct) - 1, MAX_CONFIGS).round().astype(int))]

    def bench_first(self: Any, *args: object, config: Any, **kwargs: object) -> Any:
        """Run one configuration, since a kernel must bear the extra launches of tuning, and compile the rest."""
        driver.only_compile = bool(self.cache.usable)
        try:
            times = bench(self, *args, config=config, **kwargs)
        finally:
            driver.only_compile = False
        if times[0] != float("inf"):
            self.cache.usable.append(config)
        return times

    tuner.run, tuner.prune_configs, tuner._bench = run_next, prune_to_few, bench_first
