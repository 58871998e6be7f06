"""Shared buffers, their device copies, and the tensors that view them."""

import ctypes
import functools
import mmap
import os
from collections.abc import Callable

import torch

from .wire import Json

# Pinning costs more than it saves on a buffer smaller than this.
PIN_FROM = 1 << 20


@functools.cache
def driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


class Buffer:
    """The host's memory, and what the kernel works on: the same, or a device copy."""

    def __init__(self, mapping: mmap.mmap, device: torch.device) -> None:
        self.host = torch.frombuffer(mapping, dtype=torch.uint8)
        self.device = device
        self.pinned = False
        self.sparse = False

    @functools.cached_property
    def working(self) -> torch.Tensor:
        if self.device.type == "cpu":
            return self.host
        size = self.host.numel()
        if size >= PIN_FROM and not self.sparse:
            # Through the driver, a refusal leaves no error for Torch to trip over, and copies still work.
            address = ctypes.c_void_p(self.host.data_ptr())
            self.pinned = driver().cuMemHostRegister_v2(address, ctypes.c_size_t(size), 0) == 0
        return torch.empty(size, dtype=torch.uint8, device=self.device)

    def close(self) -> None:
        if self.pinned:
            driver().cuMemHostUnregister(ctypes.c_void_p(self.host.data_ptr()))


class Memory:
    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.buffers: dict[str, Buffer] = {}
        self.last: dict[str, tuple[str, torch.Tensor]] = {}  # the last step's tensors and their names, by view

    def map(self, name: str, size: int, descriptor: int) -> None:
        self.buffers[name] = Buffer(mmap.mmap(descriptor, size), self.device)
        os.close(descriptor)

    def unmap(self, name: str) -> None:
        self.buffers.pop(name).close()
        self.last = {view: kept for view, kept in self.last.items() if repr(name) not in view}

    def copy(self, regions: list[Json], *, to_device: bool) -> None:
        if self.device.type == "cpu":
            return
        for region in regions:
            buffer = self.buffers[region["buffer"]]
            part = slice(region.get("skip", 0), region["size"])
            buffer.sparse = part.start > 0
            host, working = buffer.host[part], buffer.working[part]
            target, source = (working, host) if to_device else (host, working)
            target.copy_(source, non_blocking=buffer.pinned)
        torch.cuda.synchronize(self.device)

    def copier(self, copies: list[Json], before: int) -> Callable[[], None]:
        """Return a function that makes the copies which come before a timed sample."""

        def span(copy: Json, end: str) -> torch.Tensor:
            return self.buffers[copy[end]].working.narrow(0, copy[end + "_offset"], copy["size"])

        pairs = [(span(copy, "to"), span(copy, "from")) for copy in copies if copy["before"] == before]

        def run() -> None:
            for target, source in pairs:
                target.copy_(source)

        return run

    def tensor(self, view: Json) -> torch.Tensor:
        """Return a new tensor whose storage runs from its first element to the buffer's end."""
        storage = self.buffers[view["buffer"]].working.untyped_storage()[view["offset"] :]
        blank = torch.empty(0, dtype=getattr(torch, view["dtype"]), device=self.device)
        last = sum((n - 1) * stride for n, stride in zip(view["shape"] or (), view["strides"] or (), strict=True))
        vars(storage)["before_guards"] = max(0, last + 1) * blank.element_size()  # for the Triton interpreter
        return blank.set_(storage, 0, view["shape"] or (), view["strides"] or ())


def binding(tensor: torch.Tensor) -> tuple[object, ...]:
    """Return what a kernel must leave as it found it."""
    storage = tensor.untyped_storage()
    place = (storage._cdata, tensor.data_ptr(), tensor.storage_offset())
    return (*place, tensor.shape, tensor.stride(), tensor.dtype, tensor.device)
