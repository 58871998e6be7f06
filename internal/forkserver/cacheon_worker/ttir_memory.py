"""The loads, stores and atomics of an interpreted kernel, each checked against the bounds of its tensor.

A pointer is a real address with the number of its kernel argument in the top bits, so that a pointer
which runs from one tensor into the next is still outside its own.
"""

import ctypes
import gc
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from . import ttir_formats as formats
from . import ttir_ops
from .ttir import Op, Type, UnsupportedError
from .ttir_formats import Array

TAG = 52
ADDRESS = (1 << TAG) - 1
PAD_NAN = 2
# TMA copies between addresses that are multiples of this.
TMA_ALIGNMENT = 16
# The arithmetic of tt.atomic_rmw and of tt.descriptor_reduce, by their numbers in TTIR.
ATOMICS = dict(enumerate("andi ori xori addi addf maxsi minsi maxui minui exchange".split(), 1))
REDUCTIONS = {1: ("addi", "addf"), 2: ("minsi", "minnumf"), 3: ("maxsi", "maxnumf"), 6: ("andi",), 7: ("ori",)}


class DeviceError(Exception):
    """What would stop a GPU too."""


class Span:
    """The memory that a tensor's pointer may reach: all its storage, since a view may be given with strides."""

    def __init__(self, name: str, tensor: torch.Tensor) -> None:
        self.name, self.first = name, tensor.data_ptr()
        self.storage = tensor.untyped_storage()
        self.start = self.storage.data_ptr()
        self.end = self.start + getattr(self.storage, "before_guards", self.storage.nbytes())
        self.origin = self.start & -8
        length = self.end - self.origin + 7 & -8
        self.words = np.frombuffer((ctypes.c_char * length).from_address(self.origin), np.uint64)


class Memory:
    def __init__(self, stray: Callable[[Op, str], None]) -> None:
        self.stray = stray
        self.spans: list[Span] = []
        self.others: list[Span] = []  # of tensors that are no arguments
        self.handlers: dict[str, Callable[..., Any]] = {
            "tt.addptr": lambda op, at, by: at + by.astype(np.int64) * formats.size(op.result_types[0].element),
            "tt.ptr_to_int": lambda _, pointer: pointer & ADDRESS,
            "tt.int_to_ptr": lambda _, address: address & ADDRESS,
            "tt.load": lambda op, *values: self.load(op, op.result_types[0], *values),
            "tt.store": lambda op, *values: self.store(op, op.operand_types[1], *values),
            "tt.atomic_rmw": self.atomic_rmw,
            "tt.atomic_cas": self.atomic_cas,
            "tt.make_tensor_descriptor": self.make_descriptor,
            **dict.fromkeys(("tt.descriptor_load", "tt.descriptor_gather"), self.descriptor_load),
            **dict.fromkeys(("tt.descriptor_store", "tt.descriptor_reduce"), self.descriptor_store),
            "tt.descriptor_scatter": lambda op, tma, rows, at, value: self.descriptor_store(op, tma, value, rows, at),
        }
        self.programs = 1  # that take the current operation together

    def pointer(self, name: str, tensor: torch.Tensor) -> int:
        self.spans.append(Span(name, tensor))
        return len(self.spans) << TAG | tensor.data_ptr()

    def owner(self, pointer: int) -> Span | None:
        if tag := pointer >> TAG:
            return self.spans[tag - 1] if 0 < tag <= len(self.spans) else None
        # The kernel made this pointer from an integer, so it may point into any tensor.
        for searched in (False, True):
            if span := next((s for s in self.spans + self.others if s.start <= pointer < s.end), None):
                return span
            if not searched:
                with torch._C.DisableTorchFunction():
                    found = (t for t in gc.get_objects() if type(t) in (torch.Tensor, torch.nn.Parameter))
                    self.others = [Span("a tensor", t) for t in found if t.is_cpu and t.layout == torch.strided]
        return None

    def locate(self, op: Op, verb: str, pointers: Array, size: int) -> Iterator[tuple[Any, Array, Array]]:
        """Yield some of the pointers, their tensor's elements, and their indices in it. Report the other pointers."""
        if not pointers.size:
            return
        if np.bitwise_or.reduce(pointers, None) & size - 1:
            raise DeviceError(f"misaligned address: a {verb} of {size} bytes")
        shift = size.bit_length() - 1
        low, high = int(pointers.min()), int(pointers.max())
        span, tag = self.owner(low), low & ~ADDRESS
        if span and span.start <= low - tag and high - tag + size <= span.end:
            yield ..., span.words.view(f"u{size}"), pointers - (tag + span.origin) >> shift
            return
        left = np.ones(pointers.shape, np.bool_)
        while left.any():
            pointer = int(pointers[left][0])
            span, tag = self.owner(pointer), pointer & ~ADDRESS
            if span is None:
                self.stray(op, f"a {verb} at the address {pointer & ADDRESS:#x}, which is in no tensor")
                return
            inside = (pointers >= tag + span.start) & (pointers <= tag + span.end - size)
            yield inside, span.words.view(f"u{size}"), pointers[inside] - (tag + span.origin) >> shift
            outside = (pointers & ~ADDRESS == tag) & ~inside if tag else pointers == pointer
            left &= ~inside
            if (outside := outside & left).any():
                at, last = int(pointers[outside][0]) - tag - span.first >> shift, (span.end - span.first >> shift) - 1
                elements = f"whose memory holds elements {span.start - span.first >> shift} to {last}"
                self.stray(op, f"a {verb} of element {at} of {span.name}, {elements}")
            left &= ~outside

    def load(self, op: Op, kind: Type, pointers: Array, mask: Array | None = None, other: Array | None = None) -> Array:
        """What is masked and has no other value reads as zero, as on a GPU. So does what lies outside its tensor."""
        if kind.pointer:
            raise UnsupportedError("a load of pointers")
        size = formats.size(kind.element)
        if mask is not None and mask.all():
            mask = None
        elif mask is not None:
            pointers, mask = np.broadcast_arrays(pointers, mask)
            pointers = pointers[mask]
        bits = np.zeros(pointers.shape, f"u{size}")
        for where, elements, indices in self.locate(op, "load", pointers, size):
            bits[where] = elements.take(indices)
        if mask is None:
            return formats.from_bits(bits, kind.element)
        loaded = np.zeros(mask.shape, formats.dtype(kind.element))
        loaded[mask] = formats.from_bits(bits, kind.element)
        return loaded if other is None or not formats.unsigned(other).any() else np.where(mask, loaded, other)

    def store(self, op: Op, kind: Type, pointers: Array, value: Array, mask: Array | None = None) -> tuple[()]:
        if kind.pointer:
            raise UnsupportedError("a store of pointers")
        if mask is None or mask.all():
            pointers, value = np.broadcast_arrays(pointers, value)
        else:
            pointers, value, mask = np.broadcast_arrays(pointers, value, mask)
            pointers, value = pointers[mask], value[mask]
        bits = formats.to_bits(value, kind.element)
        for where, elements, indices in self.locate(op, "store", pointers, bits.itemsize):
            elements[indices] = bits[where]
        return ()

    def update(self, op: Op, kind: Type, change: Callable[..., Array], mask: Any, *operands: Array) -> Array:
        """Change memory atomically, and return what it held. The first operand holds the pointers."""
        shape = (self.programs, *kind.shape)
        mask = np.broadcast_to(mask, shape)
        pointers, *values = (np.broadcast_to(operand, shape)[mask] for operand in operands)
        # Lanes with the same address take turns, and all other lanes go at once.
        order = np.argsort(pointers, kind="stable")
        turn = np.arange(len(order)) - np.searchsorted(pointers[order], pointers[order])
        before = np.zeros(len(order), formats.dtype(kind.element))
        for lanes in np.split(order[np.argsort(turn, kind="stable")], np.cumsum(np.bincount(turn))[:-1]):
            before[lanes] = self.load(op, kind, pointers[lanes])
            self.store(op, kind, pointers[lanes], change(before[lanes], *(value[lanes] for value in values)))
        result = np.zeros(shape, before.dtype)
        result[mask] = before
        return result

    def atomic_rmw(self, op: Op, pointers: Array, value: Array, mask: Any = True) -> Array:
        kind = op.result_types[0]
        return self.update(op, kind, arithmetic(ATOMICS[op.number("atomic_rmw_op")], kind), mask, pointers, value)

    def atomic_cas(self, op: Op, *operands: Array) -> Array:
        def swap(old: Array, expected: Array, new: Array) -> Array:
            return np.where(formats.unsigned(old) == formats.unsigned(expected), new, old)

        return self.update(op, op.result_types[0], swap, True, *operands)

    def make_descriptor(self, op: Op, base: Array, *sizes: Array) -> Array:
        pad_nan = "padding" in op.attributes and op.number("padding") == PAD_NAN
        return descriptor(op.result_types[0], base, np.array([pad_nan]), *sizes)

    def descriptor_load(self, op: Op, tma: Array, *at: Array) -> Array:
        kind = op.result_types[0]
        pointers, mask = block(op, kind, tma, at)
        padding = None
        if tma[:, 1].any():
            padding = np.where(tma[:, 1], np.nan, 0).reshape(-1, *(1,) * len(kind.shape))
            padding = formats.rounded(padding, kind.element)
        return self.load(op, kind, pointers, mask, padding)

    def descriptor_store(self, op: Op, tma: Array, value: Array, *at: Array) -> tuple[()]:
        kind = op.operand_types[-1 if op.name == "tt.descriptor_scatter" else 1]
        pointers, mask = block(op, kind, tma, at)
        if op.name != "tt.descriptor_reduce":
            return self.store(op, kind, pointers, value, mask)
        if op.number("kind") not in REDUCTIONS:
            raise UnsupportedError("this reduction through a tensor descriptor")
        name = REDUCTIONS[op.number("kind")][0 if kind.element.startswith("i") else -1]
        self.update(op, kind, arithmetic(name, kind), mask, pointers, value)
        return ()


def arithmetic(name: str, kind: Type) -> Callable[[Array, Array], Array]:
    if name == "exchange":
        return lambda _, new: new
    op = Op(f"arith.{name}", [], [], [], {}, operand_types=[kind, kind], result_types=[kind])
    return lambda old, new: ttir_ops.COMPUTE[op.name](op, old, new)


def descriptor(kind: Type, base: Array, pad_nan: Array, *sizes: Array) -> Array:
    """Return a descriptor as a row for each program: its base, its padding, its shape and its strides."""
    rows = np.stack(np.broadcast_arrays(base, pad_nan, *sizes), 1).astype(np.int64)
    strides = rows[:, 2 + len(kind.shape) : -1] * formats.size(kind.element)
    if (rows[:, 0] % TMA_ALIGNMENT).any() or (strides % TMA_ALIGNMENT).any():
        raise DeviceError(f"a tensor descriptor's base and strides must be multiples of {TMA_ALIGNMENT} bytes")
    return rows


def block(op: Op, kind: Type, tma: Array, at: tuple[Array, ...]) -> tuple[Array, Array]:
    """Return the pointers of a descriptor's block, and which of them lie within its shape."""
    rank, size = len(at), formats.size(kind.element)
    if (at[-1].astype(np.int64) * size % TMA_ALIGNMENT).any():
        raise DeviceError(f"a tensor descriptor's block must start at a multiple of {TMA_ALIGNMENT} bytes")
    shape = kind.shape if at[0].ndim > 1 else op.operand_types[0].shape
    columns = tma.T.reshape(-1, len(tma), *(1,) * rank)
    pointers, mask = columns[0], np.ones((), np.bool_)
    for axis, (start, length) in enumerate(zip(at, shape, strict=True)):
        index = np.broadcast_to(start, (len(start), length)) if start.ndim > 1 else start[:, None] + np.arange(length)
        index = index.reshape(len(start), *(length if i == axis else 1 for i in range(rank)))
        pointers = pointers + index * columns[2 + rank + axis] * size
        mask = mask & (index >= 0) & (index < columns[2 + axis])
    return pointers.reshape(-1, *kind.shape), mask.reshape(-1, *kind.shape)
