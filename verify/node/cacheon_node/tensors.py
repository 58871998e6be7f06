"""Finds the tensors in a call's arguments and results, and carries them to and from the host."""

import ctypes
import json
from collections.abc import Iterator, Mapping

import torch
from cacheon_worker.wire import Json, Wire

Named = dict[str, torch.Tensor]

# The host reads these types. Every other one travels in a type that it fits.
CARRIED = {
    torch.float32: "F32",
    torch.bfloat16: "BF16",
    torch.float16: "F16",
    torch.int32: "I32",
    torch.int64: "I64",
    torch.uint8: "U8",
}
_DTYPES = {name: dtype for dtype, name in CARRIED.items()}

_memcmp = ctypes.PyDLL(None).memcmp
_memcmp.argtypes = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)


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
    if a.dtype != b.dtype or a.shape != b.shape:
        return False
    if a.is_cpu and b.is_cpu and a.is_contiguous() and b.is_contiguous():  # many times faster than Torch
        return not _memcmp(a.data_ptr(), b.data_ptr(), a.nbytes)
    return torch.equal(bits(a), bits(b))


def bits(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.view({1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}[tensor.element_size()])


def send(host: Wire, message: Json, tensors: Named | None = None) -> None:
    """Send a frame, followed by snapshots as a safetensors file. The library takes longer than a small node's call."""
    if not tensors:
        host.send(message | {"size": 0})
        return
    header, parts, end = {}, [], 0
    tensors = {name: tensor.contiguous() for name, tensor in tensors.items()}
    for name, tensor in sorted(tensors.items(), key=lambda item: -item[1].element_size()):  # so that each is aligned
        start, end = end, end + tensor.nbytes
        header[name] = {"dtype": CARRIED[tensor.dtype], "shape": tensor.shape, "data_offsets": (start, end)}
        parts.append(ctypes.string_at(tensor.data_ptr(), tensor.nbytes))
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    host.send(message | {"size": 8 + len(text) + end})
    host.socket.sendall(b"".join([len(text).to_bytes(8, "little"), text, *parts]))


def receive(host: Wire) -> tuple[Json, Named]:
    """Return a frame and its tensors. The host passes on only a file that it has parsed."""
    message, _ = host.receive()
    if not message.get("size"):
        return message, {}
    data = host.read(message["size"])
    body = 8 + int.from_bytes(data[:8], "little")
    found = {}
    for name, entry in json.loads(data[8:body]).items():
        if name != "__metadata__" and (dtype := _DTYPES.get(entry["dtype"])):
            start, end = entry["data_offsets"]
            flat = data[body + start : body + end]
            found[name] = (torch.frombuffer(flat, dtype=dtype) if flat else torch.empty(0, dtype=dtype)).view(
                entry["shape"]
            )
    return message, found
