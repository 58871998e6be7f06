"""Where the arena's Python differs from a plain installation."""

import sys

# What the arena has besides Torch. If one is missing here, that is not the bundle's fault.
LIBRARIES = frozenset(
    "triton numpy einops cuda cutlass tvm_ffi flashinfer deep_gemm sglang sgl_kernel cacheon cacheon_kernels".split()
)


def next_power_of_2(n: int) -> int:
    return 1 << (n - 1).bit_length() if n > 0 else 1


def patch_triton() -> None:
    """Replace the helper with a plain function, as SGLang does, which no kernel body can call."""
    vars(sys.modules["triton"])["next_power_of_2"] = next_power_of_2
