"""The libdevice functions and the inline PTX that the interpreter knows."""

import re
from collections.abc import Callable

import numpy as np
import torch

from . import ttir_formats as formats
from .ttir import Op, UnsupportedError
from .ttir_formats import Array


def special(name: str) -> Callable[[Array], Array]:
    """Return one of Torch's special functions, which NumPy lacks, hidden from whatever records Torch's work."""

    def call(x: Array) -> Array:
        with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
            result: Array = getattr(torch.special, name)(torch.from_numpy(x.astype(np.float64))).numpy()
        return result

    return call


def rsqrt(x: Array) -> Array:
    return np.asarray(1 / np.sqrt(x))


def fma(x: Array, y: Array, z: Array) -> Array:
    return np.asarray(x.astype(np.float64) * y + z)


def bits(x: Array) -> Array:
    """Return the bits of integers along a new last axis, lowest first."""
    return np.asarray(formats.unsigned(x)[..., None] >> np.arange(8 * x.itemsize, dtype=np.uint8) & 1)


def reversed_bits(x: Array) -> Array:
    return np.asarray((bits(x)[..., ::-1] << np.arange(8 * x.itemsize, dtype=np.uint8)).sum(-1))


def byte_perm(low: Array, high: Array, selectors: Array) -> Array:
    both = formats.unsigned(high).astype(np.uint64) << 32 | formats.unsigned(low)
    return np.asarray(sum((both >> 8 * (formats.unsigned(selectors) >> 4 * i & 7) & 255) << 8 * i for i in range(4)))


SAME_NAME = """ceil cbrt copysign cos cosh exp exp2 expm1 fabs floor fmax fmin fmod hypot isinf isnan ldexp log log10
    log1p log2 nextafter rint signbit sin sinh sqrt tan tanh trunc abs"""
# By libdevice's name, without its prefixes and suffixes for speed and type.
FUNCTIONS: dict[str, Callable[..., Array]] = {
    **{name: getattr(np, name) for name in SAME_NAME.split()},
    **{f"a{name}": getattr(np, f"arc{name}") for name in "sin cos tan tan2 sinh cosh tanh".split()},
    **{name: special(name) for name in ("erf", "erfc", "erfcx", "erfinv")},
    **dict.fromkeys(("nearbyint", "llrint", "float2int_rn", "float2ll_rn", "float2uint_rn"), np.rint),
    **dict.fromkeys(("round", "llround"), lambda x: np.trunc(x.astype(np.float64) + np.copysign(0.5, x))),
    **dict.fromkeys(("fdivide", "div_rn", "fdiv_rn", "ddiv_rn"), np.divide),
    **dict.fromkeys(("rsqrt", "frsqrt_rn"), rsqrt),
    **dict.fromkeys(("fma", "fma_rn", "fmaf_rn"), fma),
    **dict.fromkeys(("finite", "isfinited"), np.isfinite),
    **dict.fromkeys(("pow", "powi"), np.power),
    **dict.fromkeys(("popc", "popcll"), lambda x: bits(x).sum(-1)),
    **dict.fromkeys(("clz", "clzll"), lambda x: (bits(x)[..., ::-1].cumsum(-1) == 0).sum(-1)),
    **dict.fromkeys(("brev", "brevll"), reversed_bits),
    **dict.fromkeys(("int2float_rn", "ll2float_rn", "double2float_rn"), lambda x: x.astype(np.float32)),
    **dict.fromkeys(("ffs", "ffsll"), lambda x: np.where(x == 0, 0, bits(x).argmax(-1) + 1)),
    **dict.fromkeys(("float_as_int", "float_as_uint"), lambda x: x.view(np.int32)),
    **dict.fromkeys(("int_as_float", "uint_as_float"), lambda x: x.view(np.float32)),
    "byte_perm": byte_perm,
    "llabs": np.abs,
    "scalbn": np.ldexp,
    "sinpi": lambda x: np.sin(np.pi * x.astype(np.float64)),
    "cospi": lambda x: np.cos(np.pi * x.astype(np.float64)),
    "normcdfinv": special("ndtri"),
    "normcdf": special("ndtr"),
    "lgamma": special("gammaln"),
    "exp10": lambda x: 10.0 ** x.astype(np.float64),
    "saturate": lambda x: np.fmin(np.fmax(x, 0), 1),
    "float2int_rz": np.trunc,
    "float2int_rd": np.floor,
    "float2int_ru": np.ceil,
    "fadd_rn": np.add,
    "fsub_rn": np.subtract,
    "fmul_rn": np.multiply,
    "frcp_rn": np.reciprocal,
    "fsqrt_rn": np.sqrt,
    "isinfd": np.isinf,
    "isnand": np.isnan,
}
# PTX instructions on float32 whose operands are the call's, in order.
INSTRUCTIONS: dict[str, Callable[..., Array]] = {
    **{name: FUNCTIONS[name] for name in ("tanh", "sin", "cos", "sqrt", "rsqrt", "fma", "abs")},
    "ex2": np.exp2,
    "lg2": np.log2,
    "rcp": np.reciprocal,
    "div": np.divide,
}


def libdevice(op: Op, *operands: Array) -> Array:
    symbol = op.text("symbol")
    name = symbol.removeprefix("__nv_").removeprefix("fast_")
    function = FUNCTIONS.get(name) or FUNCTIONS.get(name.removesuffix("f"))
    if not function or not symbol.startswith("__nv_"):
        raise UnsupportedError(f"the function {symbol}")
    result, element = function(*operands), op.result_types[0].element
    if element.startswith("i") and result.dtype.kind == "f":
        return formats.truncated(result, formats.dtype(element))
    return result.astype(formats.dtype(element))


def inline_asm(op: Op, *operands: Array) -> Array:
    text = " ".join(re.sub(r"//.*", "", op.text("asm_string")).split()).strip("{} ")
    kind = op.result_types[0]
    if re.fullmatch(r"griddepcontrol\.\w+;", text):  # it orders launches, which run one at a time here
        return np.zeros((1,) * (1 + len(kind.shape)), formats.held_as(kind))
    registers = ", ?".join(rf"\${i}" for i in range(1 + len(operands)))
    found = re.fullmatch(rf"(\w+)(?:\.approx|\.full|\.rn|\.ftz)*\.f32 {registers} ?;", text)
    if not found or found[1] not in INSTRUCTIONS or any(t.element != "f32" for t in (kind, *op.operand_types)):
        raise UnsupportedError(f"the inline PTX {text[:60]!r}")
    return INSTRUCTIONS[found[1]](*operands).astype(np.float32)
