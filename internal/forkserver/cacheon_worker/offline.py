"""A Triton driver with no GPU behind it. Each launch is checked as the real launcher would, and none runs."""

import importlib
import math
import operator
from collections.abc import Callable
from typing import Any

import torch

from .pretend import GPU, Properties, check_reachable

GRID_LIMITS = (2**31 - 1, 65535, 65535)
# What a launcher gets before the kernel's own arguments: the grid, the stream, the function, metadata and hooks.
PREAMBLE = 9


class LaunchError(RuntimeError):
    """CUDA would refuse the launch."""


class Driver:
    """What Triton asks of a driver. A subclass overrides `launch`."""

    def __init__(self, properties: Properties) -> None:
        capability = properties.major * 10 + properties.minor
        self.target = importlib.import_module("triton.backends.compiler").GPUTarget("cuda", capability, 32)
        self.limits = {
            "max_shared_mem": properties.shared_memory_per_block_optin,
            "multiprocessor_count": properties.multi_processor_count,
            "max_num_regs": properties.regs_per_multiprocessor,
            "warpSize": 32,
            "sm_clock_rate": 1_980_000,
            "mem_clock_rate": 2_619_000,
            "mem_bus_width": 5120,
        }
        self.utils = self

    def activate(self) -> None:
        importlib.import_module("triton.runtime").driver.set_active(self)

    def get_current_target(self) -> Any:
        return self.target

    def get_current_device(self) -> int:
        return 0

    def get_device_capability(self, _: object = None) -> tuple[int, int]:
        return self.target.arch // 10, self.target.arch % 10

    def get_current_stream(self, _: object = None) -> int:
        return 0

    def get_active_torch_device(self) -> torch.device:
        return GPU

    def get_device_properties(self, _: object) -> dict[str, int]:
        return self.limits

    def load_binary(self, *_: object) -> tuple[int, ...]:
        return 1, 1, 32, 0, 1024  # module, function, registers, spills, most threads

    def unload_module(self, _: object) -> None:
        pass

    def launcher_cls(self, source: Any, metadata: Any) -> Callable[..., None]:
        def launcher(*given: Any) -> None:
            try:
                grid = tuple(map(operator.index, given[:3]))
            except TypeError:
                raise LaunchError(f"the grid {given[:3]} of {metadata.name} must hold integers") from None
            if all(grid) and any(not 0 < size <= limit for size, limit in zip(grid, GRID_LIMITS, strict=True)):
                raise LaunchError(f"the grid {grid} of {metadata.name} is beyond CUDA's limits of {GRID_LIMITS}")
            for name, value in zip(source.fn.arg_names, given[PREAMBLE:], strict=False):
                check_reachable(f"{name} of {metadata.name}", value)
            if scratch := metadata.global_scratch_size:  # this raises unless the bundle has set an allocator
                allocator = importlib.import_module("triton.runtime._allocation")._allocator.get()
                allocator(scratch * math.prod(grid), metadata.global_scratch_align, 0)
            self.launch(source, metadata, grid, given[PREAMBLE:])

        return launcher

    def launch(self, source: Any, metadata: Any, grid: tuple[int, ...], args: tuple[object, ...]) -> None:
        """Stand for a launch that CUDA would accept."""

    def get_benchmarker(self) -> Callable[..., list[float]]:
        def bench(call: Callable[[], object], **_: object) -> list[float]:
            call()
            return [1.0, 1.0, 1.0]

        return bench
