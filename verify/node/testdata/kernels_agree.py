"""Compares the Torch that stands in for SGLang's compiled operations with SGLang's Triton kernels."""

import contextlib

import torch
from cacheon_node import recurrent, sglang_import
from cacheon_node import sglang_kernels as ours

sglang_import.start()
with sglang_import.importing():
    from sglang.kernels.ops.attention import triton_gdn_fused_proj
    from sglang.kernels.ops.attention.fla import fused_norm_gate, layernorm_gated
    from sglang.kernels.ops.attention.fla.fused_sigmoid_gating_recurrent import fused_sigmoid_gating_delta_rule_update
    from sglang.kernels.ops.elementwise import elementwise
    from sglang.kernels.ops.mamba import causal_conv1d_triton

torch.manual_seed(0)
r, close = torch.randn, lambda a, b: torch.testing.assert_close(a, b, rtol=1e-4, atol=1e-4)
rows, starts = torch.tensor([3, 1], dtype=torch.int32), torch.tensor([0, 5, 7], dtype=torch.int32)

# Keys and values differ in size and in their number of heads, so that no other layout fits.
for kda in False, True:
    for tokens, spans in (2, torch.arange(3, dtype=torch.int32)), (7, starts):
        gates = 4 * 16 if kda else 4
        qkv = {"q": r(1, tokens, 2, 16), "k": r(1, tokens, 2, 16), "v": r(1, tokens, 4, 32)}
        decay = {"A_log": r(4), "dt_bias": r(gates), "lower_bound": -5.0 if kda else None}
        a, b, state = r(tokens, gates), r(tokens, 4), r(4, 4, 32, 16)
        theirs, places = state.clone(), {"initial_state_indices": rows, "cu_seqlens": spans}
        want = fused_sigmoid_gating_delta_rule_update(
            **qkv, **decay, **places, a=a, b=b, initial_state_source=theirs,
            use_qk_l2norm_in_kernel=True, softplus_beta=1.0, softplus_threshold=20.0, is_kda=kda,
        )  # fmt: skip
        if tokens == 2:
            got = ours._delta_decode(**qkv, **decay, **places, a=a, b=b, initial_state_source=state)
        elif kda:
            got = ours._kda_prefill(**qkv, **decay, **places, g=a, beta=b, beta_is_raw=True, initial_state=state)
        else:
            g, beta = ours._gdn_gating(decay["A_log"], a, b, decay["dt_bias"])
            got = ours._gdn_prefill(**qkv, **places, g=g, beta=beta, initial_state=state)[0]
        close((got, state), (want, theirs))

x, weight, state = r(7, 32), r(32, 4), r(4, 32, 3)
theirs = state.clone()
how = {"activation": "silu", "cache_indices": rows, "query_start_loc": starts, "seq_lens_cpu": [5, 2]}
how["has_initial_state"] = torch.tensor([False, True])
want = causal_conv1d_triton.causal_conv1d_fn(x.T, weight, None, conv_states=theirs, **how)
close((recurrent.conv_prefill(x.T, weight, None, conv_states=state, **how), state), (want, theirs))
want = causal_conv1d_triton.causal_conv1d_update(x[:2].clone(), theirs, weight, None, "silu", conv_state_indices=rows)
close((recurrent.conv_decode(x[:2], state, weight, None, "silu", rows), state), (want, theirs))

split = r(3, 2 * 2 * 16 + 2 * 4 * 32), r(3, 8), 2, 4, 16, 32
close(ours._split_projections(*split), triton_gdn_fused_proj.fused_qkvzba_split_reshape_cat_contiguous(*split))

gate, shared, total = r(32), r(7, 32), r(7, 32)
theirs = total.clone()
elementwise.fused_gate_sigmoid_mul_add(x, gate, shared, theirs)
ours._add_shared_expert(x, gate, shared, total)
close(total, theirs)

vars(layernorm_gated).update(device_context=lambda _: contextlib.nullcontext(), calc_rows_per_block=lambda *_: 1)
want = layernorm_gated.rms_norm_gated(x=x, weight=gate, bias=None, z=shared, eps=1e-6, is_rms_norm=True)
close(ours._gated_norm(x, shared, gate, None, "swish", 1e-6), want)
want = fused_norm_gate.layer_norm_gated_fwd(x.clone(), shared, gate, None, "sigmoid", 1e-6, is_rms_norm=True)[0]
close(ours._gated_norm(x, shared, gate, None, "sigmoid", 1e-6), want)

# The quicker forms against Torch's and SGLang's own. Rows that no request owns hold NaN.
with sglang_import.importing():
    from cacheon_node import quicken

lengths, table = torch.tensor([1, 7, 3]), torch.randperm(40).view(5, 8)
requests = torch.tensor([4, 0, 2])
keys, values = torch.full((40, 2, 16), torch.nan), torch.full((40, 2, 8), torch.nan)
for request, length in zip(requests, lengths, strict=True):
    keys[table[request, :length]], values[table[request, :length]] = r(length, 2, 16), r(length, 2, 8)
query, how = r(3, 4, 16), {"scaling": 0.3, "enable_gqa": True, "causal": False, "sliding_window_size": None}
close(*(
    attend(None, query, torch.empty(3, 4, 8), keys, values, table, requests, lengths, None, **how)
    for attend in (quicken.decode_together, quicken.decode_one_by_one)
))  # fmt: skip
added, query = torch.tensor([1, 4, 3]), r(8, 4, 16)
places = keys, values, table, requests, lengths, lengths - added, added, None
close(*(
    attend(None, query, torch.empty(8, 4, 8), *places, **how | {"causal": True})
    for attend in (quicken.extend_gathered, quicken.extend_as_it_comes)
))  # fmt: skip
a, b = r(9, 64).bfloat16(), r(64, 5).bfloat16()
torch.testing.assert_close(quicken.product(a, b), a @ b)
