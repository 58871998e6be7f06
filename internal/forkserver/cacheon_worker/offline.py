"""A GPU that compiles each Triton launch and runs none.

Tensors stay on the CPU, with real values, but say that they are on the GPU, so
that a bundle takes the path that it takes in the arena.
"""

import contextlib
import importlib
import importlib.util
import os
import shutil
import subprocess
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

import torch
from torch.overrides import TorchFunctionMode

GPU, CPU = torch.device("cuda", 0), torch.device("cpu")
# Kibibytes of shared memory that one block may ask for. Other architectures have 99.
SHARED_MEMORY = {70: 96, 75: 64, 80: 163, 87: 163, 90: 227, 100: 227, 101: 227, 103: 227, 110: 227}


class OnGPU(TorchFunctionMode):
    ANSWERS = types.MappingProxyType({"device": GPU, "is_cuda": True, "is_cpu": False, "get_device": 0})

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = func.__self__.__name__ if func.__name__ == "__get__" else func.__name__
        if name in self.ANSWERS and args and isinstance(args[0], torch.Tensor):
            return self.ANSWERS[name]
        if name in ("cuda", "pin_memory", "record_stream"):
            return args[0]
        if name == "to":
            args = [CPU if isinstance(arg, str | torch.device) else arg for arg in args]
        kwargs = {key: CPU if key == "device" else value for key, value in (kwargs or {}).items()}
        kwargs.pop("pin_memory", None)
        # What a kernel would have written reads as zero, which is at least a valid index.
        result = func(*args, **kwargs)
        return result.zero_() if name in ("empty", "empty_like", "new_empty") and result.numel() < 1 << 20 else result


class Driver:
    """What Triton asks of a driver."""

    def __init__(self, capability: int, properties: Any) -> None:
        self.target = importlib.import_module("triton.backends.compiler").GPUTarget("cuda", capability, 32)
        self.limits = {
            "max_shared_mem": properties.shared_memory_per_block_optin,
            "multiprocessor_count": properties.multi_processor_count,
            "max_num_regs": properties.regs_per_multiprocessor,
            "warpSize": 32,
        }
        self.utils = self
        self.launches: list[str] = []

    def get_current_target(self) -> Any:
        return self.target

    def get_current_device(self) -> int:
        return 0

    def get_current_stream(self, _: object = None) -> int:
        return 0

    def get_active_torch_device(self) -> torch.device:
        return GPU

    def get_device_properties(self, _: object) -> dict[str, int]:
        return self.limits

    def load_binary(self, *_: object) -> tuple[int, ...]:
        return 1, 1, 32, 0, 1024  # module, function, registers, spills, most threads

    def launcher_cls(self, _: object, metadata: Any) -> Callable[..., None]:
        return lambda *_, **__: self.launches.append(metadata.name)

    def get_benchmarker(self) -> Callable[..., list[float]]:
        def bench(call: Callable[[], object], **_: object) -> list[float]:
            call()
            return [1.0, 1.0, 1.0]

        return bench


def pretend(architecture: str) -> list[str]:
    """Make this process look as if it had the GPU. Return a list to which each launch adds its kernel's name."""
    capability = int(architecture.removeprefix("sm"))
    properties = types.SimpleNamespace(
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
        shared_memory_per_block_optin=SHARED_MEMORY.get(capability, 99) << 10,
        shared_memory_per_multiprocessor=SHARED_MEMORY.get(capability, 99) + 1 << 10,
    )
    choose_assembler(capability)
    driver = Driver(capability, properties)
    importlib.import_module("triton.runtime").driver.set_active(driver)
    answers = {
        "is_available": True,
        "is_bf16_supported": True,
        "is_current_stream_capturing": False,
        "device_count": 1,
        "current_device": 0,
        "get_device_name": properties.name,
        "get_device_capability": (properties.major, properties.minor),
        "get_device_properties": properties,
        **dict.fromkeys(("synchronize", "set_device", "empty_cache")),
        **dict.fromkeys(("stream", "device"), contextlib.nullcontext()),
        **dict.fromkeys(("current_stream", "default_stream", "Stream", "Event"), MagicMock(cuda_stream=0)),
    }
    vars(torch.cuda).update({name: answering(answer) for name, answer in answers.items()})
    OnGPU().__enter__()  # type: ignore[no-untyped-call]
    return driver.launches


def answering(answer: object) -> type:
    """Return a callable that gives the answer. It is a class, so that it also serves in annotations."""
    return type("Pretended", (), {"__new__": lambda *_, **__: answer})


def choose_assembler(capability: int) -> None:
    """Find a ptxas that knows the architecture. Triton wants a second one for Blackwell, which conda's lacks."""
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
