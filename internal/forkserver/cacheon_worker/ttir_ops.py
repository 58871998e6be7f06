"""The operations of TTIR that only compute a value.

A value is an array with one more axis than its type, in front, for the programs that run together.
Any axis may have length 1, which stands for the same value all along it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from . import ttir_formats as formats
from . import ttir_math
from .ttir import Op, Type, UnsupportedError
from .ttir_formats import Array, unsigned

Compute = Callable[..., Any]

TOWARD_ZERO, TF32 = 0, 0
# The formats of tl.dot_scaled's operands, by their number in TTIR.
SCALED = {0: "f8E4M3FN", 1: "f8E5M2", 4: "f4E2M1", 5: "bf16", 6: "f16"}


def whole(value: Array, kind: Type) -> Array:
    """Give a value all the elements of its type."""
    return value if value.shape[1:] == kind.shape else np.broadcast_to(value, (len(value), *kind.shape))


def together(op: Op, *values: Array) -> tuple[Array, ...]:
    """Give an operation's operands all their elements, for the same number of programs."""
    programs = max(map(len, values))
    return tuple(np.broadcast_to(v, (programs, *t.shape)) for v, t in zip(values, op.operand_types, strict=True))


def constant(op: Op) -> Array:
    kind, text = op.result_types[0], op.attributes.get("value", "0").removeprefix("dense<").removesuffix(">")
    if kind.element.startswith("i") or kind.pointer:
        value = np.array([int({"true": "1", "false": "0"}.get(text, text))]).astype(formats.held_as(kind))
    elif text.startswith("0x"):
        value = formats.from_bits(np.array([int(text, 16)], f"u{formats.size(kind.element)}"), kind.element)
    else:
        value = formats.rounded(np.array([float(text)]), kind.element)
    return value.reshape((1,) * (1 + len(kind.shape)))


def floats(function: Compute) -> Compute:
    def compute(op: Op, *values: Array) -> Array:
        element = op.operand_types[0].element
        return formats.rounded(function(*(formats.real(v, element) for v in values)), op.result_types[0].element)

    return compute


def signed(value: Array) -> Array:
    return -value.view(np.int8) if value.dtype == np.bool_ else value


def integers(function: Compute, view: Callable[[Array], Array] = signed) -> Compute:
    def compute(_: Op, *values: Array) -> Array:
        result: Array = function(*map(view, values))
        return (result & 1).astype(np.bool_) if values[0].dtype == np.bool_ else result.view(values[0].dtype)

    return compute


def high_half(a: Array, b: Array) -> Array:
    wide = np.uint64 if a.itemsize < 8 else object
    return np.asarray(a.astype(wide) * b.astype(wide) >> 8 * a.itemsize).astype(a.dtype)


ORDERS = (np.less, np.less_equal, np.greater, np.greater_equal)


def compare_integers(op: Op, a: Array, b: Array) -> Any:
    predicate = op.number("predicate")
    view = unsigned if predicate >= 6 else signed
    return (np.equal, np.not_equal, *ORDERS, *ORDERS)[predicate](view(a), view(b))


def compare_floats(op: Op, a: Array, b: Array) -> Any:
    """Predicates 1 to 7 are false if either side is NaN, and 8 to 14 are true."""
    a, b = (formats.real(value, op.operand_types[0].element) for value in (a, b))
    predicate, unordered = op.number("predicate"), np.isnan(a) | np.isnan(b)
    if predicate in (7, 14):
        return unordered if predicate == 14 else ~unordered
    tests = (np.equal, np.greater, np.greater_equal, np.less, np.less_equal, np.not_equal)
    result = tests[(predicate - 1) % 7](a, b)
    return result | unordered if predicate > 7 else result & ~unordered


def convert_float(op: Op, value: Array) -> Array:
    toward_zero = "rounding" in op.attributes and op.number("rounding") == TOWARD_ZERO
    value = formats.real(value, op.operand_types[0].element)
    return formats.rounded(value, op.result_types[0].element, toward_zero=toward_zero)


def to_integer(letter: str) -> Compute:
    def compute(op: Op, value: Array) -> Array:
        to = formats.held_as(op.result_types[0])
        value = formats.real(value, op.operand_types[0].element)
        return formats.truncated(value, to if to == np.bool_ else np.dtype(f"{letter}{to.itemsize}")).view(to)

    return compute


def resize(view: Callable[[Array], Array]) -> Compute:
    def compute(op: Op, value: Array) -> Array:
        to = formats.held_as(op.result_types[0])
        return (value & 1 if to == np.bool_ else view(value)).astype(to)

    return compute


def bitcast(op: Op, value: Array) -> Array:
    source, target = op.operand_types[0], op.result_types[0]
    return value if source.pointer else formats.from_bits(formats.to_bits(value, source.element), target.element)


def select(_: Op, condition: Array, a: Array, b: Array) -> Array:
    return np.where(condition.reshape(condition.shape + (1,) * (a.ndim - condition.ndim)), a, b)


def clamp(op: Op, *values: Array) -> Array:
    low, high = (np.maximum, np.minimum) if op.number("propagateNan") else (np.fmax, np.fmin)
    return np.asarray(high(low(values[0], values[1]), values[2]))


def split(op: Op, value: Array) -> tuple[Array, Array]:
    return value[..., 0], value[..., -1]


def gather(op: Op, *values: Array) -> Array:
    source, indices = together(op, *values)
    return np.take_along_axis(source, indices, 1 + op.number("axis"))


def histogram(op: Op, *values: Array) -> Array:
    source, *mask = together(op, *values)
    bins = op.result_types[0].shape[0]
    counted = (source >= 0) & (source < bins) & (mask[0] if mask else True)
    slots = source + bins * np.arange(len(source))[:, None]
    return np.bincount(slots[counted], minlength=bins * len(source)).reshape(-1, bins).astype(np.int32)


def product(a: Array, b: Array, addend: Array, element: str) -> Array:
    total = np.matmul(np.ascontiguousarray(a), np.ascontiguousarray(b))
    if element.startswith("i"):
        return np.asarray(total.astype(np.int64).astype(addend.dtype) + addend)
    return formats.rounded(total + addend, element)


def dot(op: Op, a: Array, b: Array, addend: Array) -> Array:
    def factor(value: Array, kind: Type) -> Array:
        if kind.element == "f32" and op.number("inputPrecision") == TF32:
            value = (unsigned(value) & 0xFFFFE000).view(np.float32)  # tensor cores ignore these bits
        exact = value.astype(np.float64) if kind.element.startswith("i") else formats.real(value, kind.element)
        return whole(exact, kind)

    return product(factor(a, op.operand_types[0]), factor(b, op.operand_types[1]), addend, op.result_types[0].element)


def dot_scaled(op: Op, a: Array, b: Array, addend: Array, *scales: Array) -> Array:
    if "false" in (op.attributes.get("lhs_k_pack"), op.attributes.get("rhs_k_pack")):
        raise UnsupportedError("tl.dot_scaled with values packed along another axis than K")
    given = iter(zip(scales, op.operand_types[3:], strict=True))

    def factor(value: Array, attribute: str, scaled: int) -> Array:
        """Decode and scale an operand whose last axis is K."""
        element = SCALED[op.number(attribute)]
        if element == "f4E2M1":
            value = np.stack([unsigned(value) & 15, unsigned(value) >> 4], -1).reshape(*value.shape[:-1], -1)
        value = formats.real(unsigned(value) if element in formats.SMALL else value, element)
        if not scaled:
            return value
        scale, kind = next(given)
        if kind.element == "i8":  # an exponent alone
            scale = np.where(scale == -1, np.nan, np.exp2(unsigned(scale) - 127.0)).astype(np.float32)
        scale = whole(formats.real(scale, kind.element), kind)
        return np.asarray(value * scale.repeat(value.shape[-1] // scale.shape[-1], -1))

    *_, a_scaled, b_scaled = op.numbers("operandSegmentSizes")
    a = factor(whole(a, op.operand_types[0]), "a_elem_type", a_scaled)
    b = factor(whole(b, op.operand_types[1]).swapaxes(-1, -2), "b_elem_type", b_scaled)
    return product(a, b.swapaxes(-1, -2), addend, op.result_types[0].element)


MATH = "ceil cos erf exp exp2 floor fma log log2 rsqrt sin sqrt tanh".split()
COMPUTE: dict[str, Compute] = {
    "arith.constant": constant,
    "ub.poison": constant,
    "arith.addf": floats(np.add),
    "arith.subf": floats(np.subtract),
    "arith.mulf": floats(np.multiply),
    "arith.divf": floats(np.divide),
    "arith.remf": floats(np.fmod),
    "arith.negf": floats(np.negative),
    "arith.maxnumf": floats(np.fmax),
    "arith.minnumf": floats(np.fmin),
    "arith.maximumf": floats(np.maximum),
    "arith.minimumf": floats(np.minimum),
    "math.absf": floats(np.abs),
    "tt.precise_divf": floats(np.divide),
    "tt.precise_sqrt": floats(np.sqrt),
    **{f"math.{name}": floats(ttir_math.FUNCTIONS[name]) for name in MATH},
    "tt.clampf": clamp,
    "tt.extern_elementwise": ttir_math.libdevice,
    "tt.elementwise_inline_asm": ttir_math.inline_asm,
    "arith.addi": integers(np.add),
    "arith.subi": integers(np.subtract),
    "arith.muli": integers(np.multiply),
    "arith.divsi": integers(lambda a, b: (a - np.fmod(a, b)) // b),  # towards zero
    "arith.remsi": integers(np.fmod),
    "arith.divui": integers(np.floor_divide, unsigned),
    "arith.remui": integers(np.remainder, unsigned),
    "arith.maxsi": integers(np.maximum),
    "arith.minsi": integers(np.minimum),
    "arith.maxui": integers(np.maximum, unsigned),
    "arith.minui": integers(np.minimum, unsigned),
    "arith.shli": integers(np.left_shift, unsigned),
    "arith.shrui": integers(np.right_shift, unsigned),
    "arith.shrsi": integers(np.right_shift),
    "math.absi": integers(np.abs),
    "tt.mulhiui": integers(high_half, unsigned),
    "arith.andi": lambda _, a, b: a & b,
    "arith.ori": lambda _, a, b: a | b,
    "arith.xori": lambda _, a, b: a ^ b,
    "arith.cmpi": compare_integers,
    "arith.cmpf": compare_floats,
    "arith.select": select,
    **dict.fromkeys(("arith.extf", "arith.truncf", "tt.fp_to_fp"), convert_float),
    **dict.fromkeys(("arith.extsi", "arith.trunci"), resize(signed)),
    "arith.extui": resize(unsigned),
    "arith.sitofp": lambda op, a: formats.rounded(signed(a).astype(np.float64), op.result_types[0].element),
    "arith.uitofp": lambda op, a: formats.rounded(unsigned(a).astype(np.float64), op.result_types[0].element),
    "arith.fptosi": to_integer("i"),
    "arith.fptoui": to_integer("u"),
    **dict.fromkeys(("arith.bitcast", "tt.bitcast"), bitcast),
    "tt.make_range": lambda op: np.arange(op.number("start"), op.number("end"), dtype=np.int32)[None],
    "tt.splat": lambda op, a: a.reshape(len(a), *(1,) * len(op.result_types[0].shape)),
    "tt.unsplat": lambda _, a: a.reshape(len(a)),
    "tt.broadcast": lambda _, a: a,
    "tt.expand_dims": lambda op, a: np.expand_dims(a, 1 + op.number("axis")),
    "tt.reshape": lambda op, a: whole(a, op.operand_types[0]).reshape(len(a), *op.result_types[0].shape),
    "tt.trans": lambda op, a: a.transpose(0, *(1 + axis for axis in op.numbers("order"))),
    "tt.cat": lambda op, a, b: np.concatenate(together(op, a, b), 1),
    "tt.join": lambda op, a, b: np.stack(together(op, a, b), -1),
    "tt.split": split,
    "tt.gather": gather,
    "tt.histogram": histogram,
    "tt.dot": dot,
    "tt.dot_scaled": dot_scaled,
    # Programs and their threads do not run ahead of one another here.
    **dict.fromkeys(("gpu.barrier", "ttg.barrier", "ttg.local_barrier"), lambda *_: ()),
    **dict.fromkeys(("llvm.intr.assume", "tt.print"), lambda *_: ()),
}
