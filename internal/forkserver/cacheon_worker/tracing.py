"""Calls a bundle on a pretended GPU that compiles each launch and runs none, and collects what was compiled."""

import contextlib
import dis
import importlib
import importlib.util
import os
import shutil
import subprocess
import sys
import traceback
import types
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from unittest.mock import NonCallableMock

import torch
from torch.utils._pytree import tree_map_only

from . import arena, cute, extension, facility, faults, offline, pretend, units
from .wire import Json

# Operations through which a tensor's values can steer the host.
READS = frozenset(
    """item tolist numpy __array__ __bool__ __int__ __float__ __index__ __contains__ is_nonzero equal allclose
    nonzero argwhere unique unique_consecutive masked_select bincount repeat_interleave""".split()
)
EMPTY = ("empty", "empty_like", "new_empty", "empty_strided")
# The parts of Triton that bind a launch's arguments, grid and scratch memory, and the functions that check its options.
BINDERS = (
    "triton.runtime.jit",
    "triton.runtime.autotuner",
    "triton.runtime._allocation",
    "triton.tools.tensor_descriptor",
)
OPTION_CHECKS = ("__post_init__", "parse_options")


class Tracer(pretend.OnGPU):
    """A process has at most one."""

    def __init__(self, architecture: str, root: Path, *, triton: bool) -> None:
        super().__init__(architecture)
        self.architecture, self.root = architecture, root
        self.units: list[Json] = []
        self.launched = False  # during this call
        # Whether the host may have gone another way than on a GPU: it read a result, or missed a library.
        self.astray = self.lacking = False
        self.certain = False  # of the latest error
        self.refused: tuple[BaseException, Callable[..., Any], Any, Any] | None = None
        # A bundle may keep kernels for the capture of a graph. If it asks, its caller can trace it again.
        self.capturing = self.asked_if_capturing = False
        torch.cuda.is_current_stream_capturing = self.is_capturing
        sys.meta_path.append(self)
        cute.trace(self, architecture)
        if triton:
            choose_assembler(int(architecture.removeprefix("sm")))
            Compiler(self).activate()

    def take(self) -> list[Json]:
        """Return what was compiled since the last call."""
        taken, self.units = self.units, []
        return taken

    @contextlib.contextmanager
    def tracing(self) -> Iterator[None]:
        """Run the bundle's code, and note whether an error of it would happen on a GPU too."""
        self.launched = self.certain = self.asked_if_capturing = False
        try:
            with self.active():
                yield
        except Exception as error:
            if fault := cute.refusal(error, self.root):
                raise fault from error
            self.certain = self.is_certain(error)
            raise

    def attempt(self, name: str) -> bool:
        """Use a compiler with code of ours, as facility.attempt does. Return whether the name is a compiler's."""
        trial = {"triton": facility.try_triton, "cute": cute.attempt}.get(name)
        if trial:
            with self.active():
                trial(pretend.GPU)
        return trial is not None

    def stand_in(self, sources: list[str], cache: str) -> None:
        """Make the bundle's extensions importable, with functions that launch nothing."""

        def called(made_up: bool) -> None:
            self.launched, self.astray = True, self.astray or made_up

        extension.stand_in(self.root, sources, self.architecture, cache, called)

    def is_capturing(self) -> bool:
        if not self.depth or pretend.called_by_sglang():
            return False
        self.asked_if_capturing = True
        return self.capturing

    def find_spec(self, name: str, *_: object) -> None:
        """Note a library of the arena's that the bundle sought in vain. This finder is the last."""
        if name in arena.LIBRARIES and pretend.called_by_bundle():
            self.lacking = True

    def run(self, name: str, func: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        masked = name == "__getitem__" and getattr(args[1], "dtype", None) == torch.bool
        # Large inputs in floating point are left at zero.
        if (name in READS or masked) and args and (self.launched or torch.is_floating_point(args[0])):
            self.astray = True
        try:
            result = func(*args, **kwargs)
        except Exception as error:
            if not self.refused or self.refused[0] is not error:
                self.refused = error, func, args, kwargs
            raise
        # What a kernel would have written reads as zero, which is at least a valid index.
        if name in EMPTY and result.numel() < 1 << 20:
            result.untyped_storage().fill_(0)
        return result

    def is_certain(self, error: BaseException) -> bool:
        """Report whether an error is the bundle's own, and owes nothing to the pretence."""
        if self.lacking or isinstance(error, ImportError):
            return False
        if type(error) is NameError or isinstance(error, pretend.HostMemoryError):
            return True
        if self.astray or "gpu" in facility.used(error, self.root):
            return False
        if isinstance(error, offline.LaunchError | faults.Fault):
            return True
        frame, _ = list(traceback.walk_tb(error.__traceback__))[-1]
        module, function = frame.f_globals.get("__name__"), frame.f_code.co_name
        if module in BINDERS or function == "dynamic_func":
            return True
        if module == "triton.backends.nvidia.compiler" and function in OPTION_CHECKS:
            return True
        if not Path(frame.f_code.co_filename).is_relative_to(self.root):
            return self.refused is not None and self.refused[0] is error and fails_anywhere(*self.refused[1:])
        # A bundle's own raise or assert may be a test of the machine, and a module's contents vary with its build.
        pretended = pretend.Properties | NonCallableMock | types.ModuleType | type | None
        if isinstance(error, AttributeError) and isinstance(error.obj, pretended):
            return isinstance(error.obj, types.ModuleType) and not error.obj.__name__.startswith("torch.")
        return not raised_on_purpose(error)


def raised_on_purpose(error: BaseException) -> bool:
    tb = error.__traceback__
    while tb and tb.tb_next:
        tb = tb.tb_next
    return tb is None or dis.opname[tb.tb_frame.f_code.co_code[tb.tb_lasti]] in ("RAISE_VARARGS", "RERAISE")


def fails_anywhere(func: Callable[..., Any], args: Any, kwargs: Any) -> bool:
    """Report whether an operation also fails on tensors that have only shapes and dtypes."""
    if isinstance(func, torch._ops.OpOverloadPacket | torch._ops.OpOverload):
        return False
    try:
        args, kwargs = tree_map_only(torch.Tensor, lambda tensor: tensor.to("meta"), (args, kwargs))
        func(*args, **kwargs)
    except (RuntimeError, IndexError, ValueError, TypeError) as error:
        return not isinstance(error, NotImplementedError) and "meta" not in str(error).lower()
    return False


class Compiler(offline.Driver):
    """Hands each kernel that Triton loads to the tracer."""

    def __init__(self, tracer: Tracer) -> None:
        super().__init__(tracer.properties)
        self.tracer = tracer
        compiled = importlib.import_module("triton.compiler.compiler").CompiledKernel
        tuner = importlib.import_module("triton.runtime.autotuner").Autotuner
        load, prune = compiled._init_handles, tuner.prune_configs

        def loading(kernel: Any) -> None:
            if kernel.module is None:
                tracer.units.append(self.describe(kernel))
            load(kernel)

        def pruning(tuning: Any, kwargs: dict[str, object]) -> Any:
            configs = prune(tuning, kwargs)
            compile_together(tuning, configs, kwargs)
            return configs

        compiled._init_handles, tuner.prune_configs = loading, pruning

    def launch(self, source: Any, metadata: Any, grid: tuple[int, ...], args: tuple[object, ...]) -> None:
        self.tracer.launched = True

    def describe(self, kernel: Any) -> Json:
        jitted, metadata = kernel.src.fn, kernel.metadata
        given = {key[0] if isinstance(key, tuple) else key: value for key, value in kernel.src.constants.items()}
        settings = {p.name: given[p.num] for p in jitted.params if p.is_constexpr and p.num in given}
        settings |= {"num_warps": metadata.num_warps, "num_stages": metadata.num_stages}
        unit = units.unit("triton", kernel.asm["cubin"], kernel.asm["ptx"])
        if units.has_stack(kernel.asm["cubin"]):
            cache = importlib.import_module("triton.runtime.cache").get_cache_manager(kernel.hash)
            log = cache.get_file("ptxas.log")
            log = log or cache.put(units.assemble(kernel.asm["ptx"], os.environ["TRITON_PTXAS_PATH"]), "ptxas.log")
            unit["log"] = Path(log).read_text()
        return unit | {
            "config": " ".join(f"{name}={getattr(value, '__name__', value)}" for name, value in settings.items()),
            "shared": metadata.shared,
            **units.place(self.tracer.root, jitted.fn.__code__),
        }


def compile_together(tuning: Any, configs: list[Any], kwargs: dict[str, object]) -> None:
    """Compile a tuner's configurations on all cores. The tuner then meets each error itself."""
    jitted = tuning
    while not hasattr(jitted, "cache_key"):
        jitted = jitted.fn
    _ = jitted.cache_key  # an error in this is raised only once

    def warm(config: Any) -> None:
        with contextlib.suppress(Exception):
            tuning.fn.run(*tuning.nargs.values(), **{**kwargs, **config.all_kwargs(), "warmup": True})

    with ThreadPoolExecutor(os.cpu_count()) as threads:
        threads.map(warm, [config for config in configs if not config.pre_hook])


def choose_assembler(capability: int) -> None:
    """Find a ptxas that knows the architecture. Triton has a second one for Blackwell."""
    variable = "TRITON_PTXAS_BLACKWELL_PATH" if capability >= 100 else "TRITON_PTXAS_PATH"
    spec = importlib.util.find_spec("triton")
    shipped = Path(spec.origin if spec and spec.origin else "").parent / "backends/nvidia/bin"
    names = ["ptxas-blackwell", "ptxas"] if capability >= 100 else ["ptxas"]
    candidates = [os.environ.get(variable), *(shutil.which(n, path=p) for p in (shipped, None) for n in names)]
    for path in filter(None, candidates):
        if f"sm_{capability}".encode() in subprocess.run([path, "--help"], capture_output=True, check=False).stdout:
            os.environ.update({variable: path, "TRITON_PTXAS_PATH": path})
            return
    raise OSError(f"no ptxas here compiles for sm{capability}: name one in {variable}")
