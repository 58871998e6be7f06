"""Plain Torch in place of the compiled operations that SGLang has no Torch path for, so that hybrid models run.

Each function takes the arguments of the one that it replaces. Only the name in the calling module is
replaced, so a bundle that imports SGLang's own kernel still gets that.
"""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from . import placeholders, recurrent


def _normed(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    x = x.float()
    return x * torch.rsqrt(x.square().mean(dim=-1, keepdim=True) + eps) * weight


def _gated_norm(x: Tensor, gate: Tensor, weight: Tensor, bias: None, activation: str, eps: float, **_: Any) -> Tensor:
    gate = gate.float().reshape(x.shape)
    return (_normed(x, weight, eps) * (gate.sigmoid() if activation == "sigmoid" else F.silu(gate))).to(x.dtype)


def _layernorm_fn(x: Tensor, weight: Tensor, bias: None, *, z: Tensor, eps: float, activation: str, **how: Any) -> Any:
    if bias is not None or how != {"group_size": None, "norm_before_gate": True, "is_rms_norm": True}:
        raise NotImplementedError("this kind of gated norm runs on a GPU alone")
    return _gated_norm(x, z, weight, bias, activation, eps)


def _qk_norm(q: Tensor, k: Tensor, q_weight: Tensor, k_weight: Tensor, eps: float, size: int) -> tuple[Tensor, ...]:
    pairs = (q, q_weight), (k, k_weight)
    return tuple(_normed(x.reshape(-1, size), 1 + weight.float(), eps).to(x.dtype) for x, weight in pairs)


def _qk_norm_with_gate(
    both: Tensor, k: Tensor, q_weight: Tensor, k_weight: Tensor, eps: float, size: int, _: int
) -> Any:
    q, gate = both.reshape(-1, 2, size).unbind(1)
    return *_qk_norm(q, k, q_weight, k_weight, eps, size), gate.contiguous()


def _sigmoid_mul(x: Tensor, gate: Tensor, inplace: bool = True) -> Tensor:
    return (x.float() * gate.float().sigmoid().reshape(x.shape)).to(x.dtype)


def _add_shared_expert(x: Tensor, gate: Tensor, shared: Tensor, total: Tensor) -> None:
    total.copy_(total.float() + (x.float() * gate.float()).sum(dim=-1, keepdim=True).sigmoid() * shared.float())


def _split_projections(qkvz: Tensor, ba: Tensor, _: int, heads: int, __: int, size: int) -> tuple[Tensor, ...]:
    parts = qkvz[:, : -heads * size], qkvz[:, -heads * size :].unflatten(1, (heads, size)), *ba.chunk(2, dim=1)
    return tuple(part.contiguous() for part in parts)


def _gdn_gating(rate: Tensor, a: Tensor, b: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    return recurrent.log_decay(a, rate, bias)[None, :, :, 0], b.float().sigmoid()[None]


def _delta_prefill(*, q: Tensor, k: Tensor, v: Tensor, g: Tensor, beta: Tensor, **more: Any) -> Tensor:
    places = more["initial_state"], more["initial_state_indices"], more["cu_seqlens"]
    return recurrent.delta_prefill(q, k, v, g, beta, *places)


def _gdn_prefill(*, g: Tensor, **more: Any) -> tuple[Tensor, None, None]:
    return _delta_prefill(g=g[0, :, :, None], **more), None, None


def _kda_prefill(*, g: Tensor, beta: Tensor, **more: Any) -> Tensor:
    g = recurrent.log_decay(g, more["A_log"], more["dt_bias"], more["lower_bound"])
    return _delta_prefill(g=g, beta=beta.float().sigmoid() if more["beta_is_raw"] else beta, **more)


def _delta_decode(*, q: Tensor, k: Tensor, v: Tensor, a: Tensor, b: Tensor, **more: Any) -> Tensor:
    g = recurrent.log_decay(a, more["A_log"], more["dt_bias"], more.get("lower_bound"))
    places = more["initial_state_source"], more["initial_state_indices"]
    return recurrent.delta_decode(q, k, v, g, b.float().sigmoid(), *places)


def _clamped_swiglu(both: Tensor, out: Tensor, limit: float) -> None:
    gate, up = both.float().chunk(2, dim=-1)
    out.copy_(F.silu(gate.clamp(max=limit)) * up.clamp(-limit, limit))


def _any_rope(*args: Any) -> Any:
    """On a CPU SGLang would allow DeepSeek's own rotary embedding alone. The last argument is the device."""
    return sys.modules["sglang.srt.layers.rotary_embedding.factory"].get_rope(*args[:-1])


_CONV = {"causal_conv1d_fn": recurrent.conv_prefill, "causal_conv1d_update": recurrent.conv_decode}
_DECODE = {"fused_sigmoid_gating_delta_rule_update": _delta_decode}

# For each of SGLang's modules, the names that are replaced there.
_REPLACED: dict[str, dict[str, Any]] = {
    "kernels.ops.attention.fla.fused_norm_gate": {"rms_norm_gated": _gated_norm},
    "kernels.ops.attention.fla.layernorm_gated": {"layernorm_fn": _layernorm_fn},
    "srt.layers.attention.linear.gdn_backend": {**_CONV, "fused_gdn_gating": _gdn_gating},
    "srt.layers.attention.linear.kda_backend": _CONV,
    "srt.layers.attention.linear.kernels.gdn_triton": {**_DECODE, "chunk_gated_delta_rule": _gdn_prefill},
    "srt.layers.attention.linear.kernels.kda_triton": {**_DECODE, "chunk_kda": _kda_prefill},
    "srt.layers.rotary_embedding.factory": {"get_rope_cpu": _any_rope},
    "srt.models.deepseek_v2": {"silu_and_mul_clamp": _clamped_swiglu},
    "srt.models.qwen2_moe": {"fused_gate_sigmoid_mul_add": _add_shared_expert},
    "srt.models.qwen3_5": {
        "fused_qk_gemma_rmsnorm": _qk_norm,
        "fused_qk_gemma_rmsnorm_with_gate": _qk_norm_with_gate,
        "fused_qkvzba_split_reshape_cat_contiguous": _split_projections,
        "fused_sigmoid_mul": _sigmoid_mul,
    },
}


@contextlib.contextmanager
def in_torch() -> Iterator[None]:
    """Let SGLang's modules name its compiled CPU operations while they are imported, and then replace those we have."""
    if os.environ.get("SGLANG_USE_CPU_ENGINE") != "1":
        yield
        return
    os.environ.update(SGLANG_OPT_USE_TILELANG_MHC_PRE="0", SGLANG_OPT_USE_TILELANG_MHC_POST="0")
    operations = torch.ops.sgl_kernel
    vars(torch.ops)["sgl_kernel"] = placeholders.Operations(operations, "_cpu")
    try:
        yield
    finally:
        vars(torch.ops)["sgl_kernel"] = operations
        for name, replacements in _REPLACED.items():
            if module := sys.modules.get("sglang." + name):
                vars(module).update(replacements)
        if mla := sys.modules.get("sglang.srt.models.deepseek_common.attention_backend_handler"):
            # Torch attention reads its keys from the cache, which holds latents. So a prefill must use those too.
            mla.AttentionBackendRegistry.register("torch_native", mla._dispatch_mla_subtype)
