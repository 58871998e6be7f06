"""Finds the tensors in a call's arguments and results, and carries them to and from the host."""

from collections.abc import Iterator, Mapping

import numpy
import safetensors.torch
import torch
from cacheon_worker.wire import Json, Wire

Named = dict[str, torch.Tensor]

# The host reads these types. Every other one travels in a type that it fits.
CARRIED = {torch.float32, torch.bfloat16, torch.float16, torch.int32, torch.int64, torch.uint8}


def find(value: object, label: str, fields: bool = False) -> Iterator[tuple[str, torch.Tensor]]:
    """Yield each tensor in a value, with the expression that reaches it. With fields, look inside objects too."""
    if isinstance(value, torch.Tensor):
        yield label, value
    elif isinstance(value, tuple | list):
        for index, item in enumerate(value):
            yield from find(item, f"{label}[{index}]", fields)
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from find(item, f"{label}.{key}", fields)
    elif fields and hasattr(value, "__dict__") and not callable(value):
        yield from find(vars(value), label, fields)


def outline(value: object) -> str:
    """Write the form of a result, such as (tensor, None)."""
    if isinstance(value, tuple | list):
        return "(" + ", ".join(map(outline, value[:16])) + ")"
    return "tensor" if isinstance(value, torch.Tensor) else "None" if value is None else type(value).__name__


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def snapshot(tensor: torch.Tensor) -> torch.Tensor:
    """Return a dense copy on the CPU, in a type that the host reads."""
    dtype = tensor.dtype if tensor.dtype in CARRIED else torch.float32 if tensor.is_floating_point() else torch.int64
    return tensor.detach().to("cpu", dtype, copy=True, memory_format=torch.contiguous_format)


def same(a: torch.Tensor, b: torch.Tensor) -> bool:
    """Compare bits, so that a NaN equals itself."""
    bits = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}[a.element_size()]
    if a.dtype != b.dtype:
        return False
    a, b = a.view(bits), b.view(bits)
    # NumPy compares a whole KV cache several times faster than Torch does on a CPU.
    return numpy.array_equal(a.numpy(), b.numpy()) if a.is_cpu and b.is_cpu else torch.equal(a, b)


def send(host: Wire, message: Json, tensors: Named | None = None) -> None:
    """Send a frame, followed by snapshots as a safetensors file."""
    data = safetensors.torch.save(tensors) if tensors else b""
    host.send(message | {"size": len(data)})
    host.socket.sendall(data)


def receive(host: Wire) -> tuple[Json, Named]:
    message, _ = host.receive()
    return message, safetensors.torch.load(bytes(host.read(message["size"]))) if message.get("size") else {}
