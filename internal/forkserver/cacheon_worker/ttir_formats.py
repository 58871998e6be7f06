"""How NumPy holds and rounds each of Triton's number formats.

An integer is held signed, a bfloat16 as the float32 of the same value, and an 8-bit float as its bits.
"""

import functools
from typing import Any

import numpy as np

from .ttir import Type, UnsupportedError

Array = np.ndarray[Any, Any]

# Each format's NumPy type, and its bytes in memory.
FORMATS = {
    "i1": (np.bool_, 1),
    "i8": (np.int8, 1),
    "i16": (np.int16, 2),
    "i32": (np.int32, 4),
    "i64": (np.int64, 8),
    "f8E4M3FN": (np.uint8, 1),
    "f8E5M2": (np.uint8, 1),
    "f16": (np.float16, 2),
    "bf16": (np.float32, 2),
    "f32": (np.float32, 4),
    "f64": (np.float64, 8),
}
# The small floats: bits of the exponent and of the mantissa, and the code of the largest finite value.
SMALL = {"f8E4M3FN": (4, 3, 0x7E), "f8E5M2": (5, 2, 0x7B), "f4E2M1": (2, 1, 0x7)}


def dtype(element: str) -> np.dtype[Any]:
    if element not in FORMATS:
        raise UnsupportedError(f"the number format {element}")
    return np.dtype(FORMATS[element][0])


def held_as(kind: Type) -> np.dtype[Any]:
    return dtype("i64" if kind.pointer else kind.element)


def size(element: str) -> int:
    return 2 if element == "bf16" else dtype(element).itemsize


def unsigned(value: Array) -> Array:
    return value.view(f"u{value.itemsize}")


def to_bits(value: Array, element: str) -> Array:
    return (unsigned(value) >> 16).astype(np.uint16) if element == "bf16" else unsigned(value)


def from_bits(bits: Array, element: str) -> Array:
    return (bits.astype(np.uint32) << 16 if element == "bf16" else bits).view(dtype(element))


@functools.cache
def table(element: str) -> Array:
    """Return the value of each code of a small float."""
    exponent_bits, mantissa_bits, largest = SMALL[element]
    exponent, mantissa = np.divmod(np.arange(1 << exponent_bits + mantissa_bits), 1 << mantissa_bits)
    bias = (1 << exponent_bits - 1) - 1
    values = ((exponent > 0) + mantissa / (1 << mantissa_bits)) * 2.0 ** (np.maximum(exponent, 1) - bias)
    values[largest + 1 :] = np.nan
    if element == "f8E5M2":
        values[largest + 1] = np.inf
    return np.concatenate([values, -values]).astype(np.float32)


def real(value: Array, element: str) -> Array:
    """Return the numbers that a float of any format stands for, in float32 or float64."""
    if element in SMALL:
        return table(element).take(value)
    return value.astype(np.float32) if element == "f16" else value


def rounded(value: Array, element: str, *, toward_zero: bool = False) -> Array:
    """Round floats to a format as a GPU does: ties go to even, and an 8-bit float saturates."""
    if element in SMALL:
        return small(value, element, toward_zero)
    near = value.astype(dtype(element), copy=False)
    if element == "bf16":
        bits = unsigned(near)
        bits = (bits if toward_zero else bits + (0x7FFF + (bits >> 16 & 1))) & 0xFFFF0000
        return np.where(np.isnan(near), np.float32("nan"), bits.view(np.float32))
    if toward_zero:
        return np.where(abs(near) > abs(value), np.nextafter(near, near.dtype.type(0)), near)
    return near


def small(value: Array, element: str, toward_zero: bool) -> Array:
    steps, magnitude = table(element)[: SMALL[element][2] + 1], abs(value)
    if toward_zero:
        code = np.searchsorted(steps, magnitude, "right") - 1
    else:
        halves = (steps[:-1] + steps[1:]) / 2
        low, high = np.searchsorted(halves, magnitude, "left"), np.searchsorted(halves, magnitude, "right")
        code = np.where(low & 1, high, low)  # they differ only at a tie
    return np.where(np.isnan(value), 0x7F, code | np.signbit(value) << 7).astype(np.uint8)


def truncated(value: Array, to: np.dtype[Any]) -> Array:
    """Convert floats to integers as a GPU does: towards zero, saturating, and NaN as 0."""
    if to == np.bool_:
        return np.asarray(value != 0)
    limits, wide = np.iinfo(to), np.nan_to_num(value.astype(np.float64))
    return np.where(wide >= limits.max, to.type(limits.max), np.maximum(wide, limits.min).astype(to))
