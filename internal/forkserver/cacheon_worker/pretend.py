"""Makes Torch look as if it had a GPU, so that a bundle takes the path that it takes in the arena.

Tensors stay on the CPU, with real values. All say that they are on the GPU, except
those that the bundle itself made on the host.
"""

import contextlib
import functools
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any
from unittest.mock import MagicMock

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from .bundle import PACKAGE

GPU, CPU = torch.device("cuda", 0), torch.device("cpu")
# Kibibytes of shared memory that one block may ask for. Other architectures have 99.
SHARED_MEMORY = {70: 96, 75: 64, 80: 163, 87: 163, 90: 227, 100: 227, 101: 227, 103: 227, 110: 227}
CUDA_VERSION = "13.0"
ANSWERS = {"device": GPU, "is_cuda": True, "is_cpu": False, "get_device": 0}
# Operations that refuse to mix the host's tensors, other than scalars, with the GPU's.
ONE_DEVICE = frozenset("add sub mul div matmul mm bmm addmm linear cat stack where maximum minimum".split())
# Set on the storage of a host tensor: True if it is pinned, so that a kernel can reach it.
PINNED = "_cacheon_pinned"


class HostMemoryError(RuntimeError):
    """A real GPU would refuse a tensor, because it is on the host."""


class Properties(types.SimpleNamespace):
    """The commonly read part of Torch's description of a GPU."""


def properties(architecture: str) -> Properties:
    capability = int(architecture.removeprefix("sm"))
    shared = SHARED_MEMORY.get(capability, 99)
    return Properties(
        name=f"NVIDIA {architecture}",
        major=capability // 10,
        minor=capability % 10,
        multi_processor_count=148 if capability >= 100 else 132,
        total_memory=80 << 30,
        L2_cache_size=50 << 20,
        warp_size=32,
        regs_per_multiprocessor=65536,
        max_threads_per_multi_processor=2048,
        shared_memory_per_block=48 << 10,
        shared_memory_per_block_optin=shared << 10,
        shared_memory_per_multiprocessor=shared + 1 << 10,
    )


class StandIn(type):
    """The type of what replaces a part of torch.cuda. It has that part's attributes."""

    def __getattr__(cls, name: str) -> Any:
        return getattr(vars(cls)["real"].__func__, name)


class OnGPU(TorchFunctionMode):
    """The pretence, which holds inside `with gpu.active()`. SGLang's own code is told the truth.

    A process has at most one. A subclass may override `run`, which carries out each operation.
    """

    def __init__(self, architecture: str) -> None:
        super().__init__()
        self.properties = described = properties(architecture)
        self.default = CPU
        stream = MagicMock(cuda_stream=0, elapsed_time=lambda _: 1.0)
        answers = {
            "is_available": True,
            "is_bf16_supported": True,
            "is_current_stream_capturing": False,
            "mem_get_info": (described.total_memory // 2, described.total_memory),
            "device_count": 1,
            "current_device": 0,
            "get_device_name": described.name,
            "get_device_capability": (described.major, described.minor),
            "get_device_properties": described,
            **dict.fromkeys(("synchronize", "set_device", "set_stream", "empty_cache", "init")),
            **dict.fromkeys(("stream", "device", "device_of"), contextlib.nullcontext()),
            **dict.fromkeys(("current_stream", "default_stream", "Stream", "Event"), stream),
        }
        self.depth = 0
        for name, answer in answers.items():
            setattr(torch.cuda, name, self.answering(answer, getattr(torch.cuda, name)))
        for name in ("range_push", "range_pop", "mark"):
            setattr(torch.cuda.nvtx, name, self.answering(0, getattr(torch.cuda.nvtx, name)))
        module = torch.get_device_module
        vars(torch)["get_device_module"] = lambda device=None: module(
            GPU if device is None and self.depth and not called_by_sglang() else device
        )
        torch.set_default_device = lambda device: setattr(self, "default", torch.device(device or CPU))
        self.adopt_operators()
        self.adopt_autocast()

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        self.depth += 1
        version, torch.version.cuda = torch.version.cuda, torch.version.cuda or CUDA_VERSION
        try:
            with self:
                yield
        finally:
            self.depth -= 1
            torch.version.cuda = version

    def answering(self, answer: object, real: Any) -> type:
        """Return a callable that gives the answer. It is a class, so that it also serves in annotations."""

        def new(_: type, *args: object, **kwargs: object) -> object:
            caller = str(sys._getframe(1).f_globals.get("__name__"))
            truth = not self.depth or (caller.startswith(("sglang.", "torch.")) and real.__name__ == "is_available")
            return real(*args, **kwargs) if truth else answer

        return StandIn(real.__name__, (), {"__new__": new, "real": staticmethod(real)})

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = func.__self__.__name__ if func.__name__ == "__get__" else func.__name__
        kwargs = dict(kwargs or {})
        if called_by_sglang() and (name in ANSWERS or "cuda" not in str(kwargs.get("device"))):
            return func(*args, **kwargs)
        if name in ANSWERS and args and isinstance(args[0], torch.Tensor) and not on_host(args[0]):
            return ANSWERS[name]
        if name == "record_stream":
            return None
        if name == "is_pinned":
            return getattr(storage(args[0]), PINNED, False)

        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        hosts = [on_host(tensor) for tensor in tensors]
        if name.strip("_") in ONE_DEVICE and not all(hosts):
            if any(host and tensor.dim() for host, tensor in zip(hosts, tensors, strict=True)):
                raise HostMemoryError(f"{name} was given tensors on both the host and the GPU")
        host, pinned = all(hosts) if tensors else self.default.type == "cpu", kwargs.pop("pin_memory", False)
        if kwargs.get("device") is not None:
            host, kwargs["device"] = is_host(kwargs["device"]), CPU
        if name in ("cuda", "cpu", "pin_memory"):
            func, args, kwargs, host, pinned = same, args[:1], {}, name != "cuda", name == "pin_memory"
        elif name in ("to", "type_as") and len(args) > 1:
            if isinstance(args[1], torch.Tensor):
                host = hosts[1]
            elif isinstance(args[1], str | int | torch.device):
                host, args = is_host(args[1]), (args[0], CPU, *args[2:])

        if name in ("mm", "bmm", "addmm", "baddbmm") and (wide := kwargs.pop("out_dtype", None)):  # only CUDA has it
            args = [arg.to(wide) if isinstance(arg, torch.Tensor) else arg for arg in args]

        result = self.run(name, func, args, kwargs)
        if (
            name in ("to", "type_as", "cuda", "cpu", "pin_memory")
            and result is args[0]
            and (host != hosts[0] or pinned)
        ):
            result = result.clone()
        if host and name != "frombuffer":
            for made in tree_leaves(result):
                if isinstance(made, torch.Tensor) and all(storage(made) is not storage(given) for given in tensors):
                    setattr(storage(made), PINNED, pinned)
        return result

    def run(self, name: str, func: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        return func(*args, **kwargs)

    def adopt_autocast(self) -> None:
        """Have the CPU's autocast stand for CUDA's, which Torch would turn off."""
        real = torch.autocast.__init__

        @functools.wraps(real)
        def init(autocast: Any, device_type: str, dtype: Any = None, *args: Any, **kwargs: Any) -> None:
            if self.depth and device_type == "cuda" and not called_by_sglang():
                device_type, dtype = "cpu", dtype or torch.float16
            real(autocast, device_type, dtype, *args, **kwargs)

        torch.autocast.__init__ = init  # type: ignore[method-assign,assignment]

    def adopt_operators(self) -> None:
        """Have the CPU's dispatch run what a bundle registers for CUDA with torch.library."""
        register: Any = torch.library.Library.impl
        kernels: dict[tuple[str, str], dict[str, Callable[..., object]]] = {}

        @functools.wraps(register)
        def impl(library: Any, op_name: Any, fn: Any, dispatch_key: str = "", **options: Any) -> None:
            key = dispatch_key or library.dispatch_key
            if not called_by_bundle() or key == "Meta" or key.startswith("Auto") or not callable(fn):
                register(library, op_name, fn, dispatch_key, **options)
                return
            own = kernels.setdefault((library.ns, str(op_name)), {}) if key in ("CPU", "CUDA") else {}
            own[key] = fn

            def kernel(*args: object, **kwargs: object) -> object:
                with self.active():  # Torch leaves a mode while that mode carries out an operation
                    return own.get("CUDA", fn)(*args, **kwargs)

            if len(own) == 1:
                register(library, op_name, kernel, "CPU" if key == "CUDA" else key, **options)

        torch.library.Library.impl = impl  # type: ignore[method-assign,assignment]


def same(tensor: torch.Tensor) -> torch.Tensor:
    return tensor


def is_host(device: str | int | torch.device) -> bool:
    return not isinstance(device, int) and torch.device(device).type != "cuda"


def storage(tensor: torch.Tensor) -> object:
    with torch._C.DisableTorchFunction():
        return tensor.untyped_storage() if tensor.layout == torch.strided else tensor


def on_host(tensor: torch.Tensor) -> bool:
    return hasattr(storage(tensor), PINNED)


def check_reachable(name: str, value: object) -> None:
    """Refuse a kernel's argument that a GPU could not read, as Triton's launcher does."""
    for leaf in tree_leaves(value):
        tensor = getattr(leaf, "base", leaf)  # a descriptor, or a reinterpreted tensor
        if isinstance(tensor, torch.Tensor) and getattr(storage(tensor), PINNED, None) is False and tensor.numel():
            raise HostMemoryError(f"the argument {name} is a tensor on the host: make it with device=")


def callers() -> Iterator[tuple[str, str]]:
    """Yield the module and function of each frame outside the worker, innermost first."""
    frame: types.FrameType | None = sys._getframe(1)
    while frame:
        if not (module := str(frame.f_globals.get("__name__"))).startswith(("cacheon_worker.", "cacheon_node.")):
            yield module, frame.f_code.co_name
        frame = frame.f_back


def called_by_sglang() -> bool:
    return next((module for module, _ in callers() if not module.startswith("torch.")), "").startswith("sglang.")


def called_by_bundle() -> bool:
    """Report whether the bundle is behind this call, and not a library that is being imported."""
    for module, function in callers():
        if module.startswith(PACKAGE) or function == "<module>":
            return module.startswith(PACKAGE)
    return False
