"""Linear attention in plain Torch: a short causal convolution, and the gated delta rule.

Both keep a row of state for each request, laid out as SGLang's GPU kernels have it. The decode
steps read nothing from the host, so a graph can hold them. They send padding, whose row is -1, to row 0.
"""

import itertools
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor


def _requests(starts: Tensor, rows: Tensor) -> Iterator[tuple[slice, int]]:
    return zip(itertools.starmap(slice, itertools.pairwise(starts.tolist())), rows.tolist(), strict=True)


def _convolve(past: Tensor, x: Tensor, weight: Tensor, bias: Tensor | None, act: str | None) -> tuple[Tensor, Tensor]:
    """Take [..., channels, tokens], and return the result and the new past."""
    both = torch.cat([past.float(), x.float()], dim=-1)
    out = (both.unfold(-1, weight.shape[1], 1) * weight[:, None].float()).sum(dim=-1)
    if bias is not None:
        out = out + bias[:, None]
    return (F.silu(out) if act else out).to(x.dtype), both[..., x.shape[-1] :].to(past.dtype)


def conv_prefill(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    *,
    activation: str | None,
    conv_states: Tensor,
    has_initial_state: Tensor,
    cache_indices: Tensor,
    query_start_loc: Tensor,
    **_: object,
) -> Tensor:
    out = torch.empty_like(x)
    for (span, row), resumes in zip(_requests(query_start_loc, cache_indices), has_initial_state.tolist(), strict=True):
        past = conv_states[row] if resumes else torch.zeros_like(conv_states[row])
        out[:, span], conv_states[row] = _convolve(past, x[:, span], weight, bias, activation)
    return out


def conv_decode(
    x: Tensor, states: Tensor, weight: Tensor, bias: Tensor | None, activation: str | None, conv_state_indices: Tensor
) -> Tensor:
    rows = conv_state_indices.long().clamp(min=0)
    out, states[rows] = _convolve(states[rows], x[:, :, None], weight, bias, activation)
    return out[:, :, 0]


def log_decay(a: Tensor, rate: Tensor, bias: Tensor, floor: float | None = None) -> Tensor:
    """Return [tokens, heads, 1] or, where each channel of a key has its own decay, [tokens, heads, channels]."""
    speed = rate.float().exp().reshape(-1, 1)
    x = (a.float().reshape(-1, bias.numel()) + bias.float().flatten()).unflatten(1, (len(speed), -1))
    return -speed * F.softplus(x) if floor is None else floor * torch.sigmoid(speed * x)


def _operands(q: Tensor, k: Tensor, v: Tensor, g: Tensor, beta: Tensor) -> tuple[Tensor, ...]:
    """Bring each to [tokens, value heads, channels] in float32, with queries and keys of length 1."""
    heads = v.shape[2]
    q, k = (x[0].float().repeat_interleave(heads // x.shape[2], dim=1) for x in (q, k))
    q, k = (x * torch.rsqrt(x.square().sum(dim=-1, keepdim=True) + 1e-6) for x in (q, k))
    return q * q.shape[-1] ** -0.5, k, v[0].float(), g.exp(), beta.float().reshape(-1, heads, 1)


def _step(state: Tensor, q: Tensor, k: Tensor, v: Tensor, decay: Tensor, beta: Tensor) -> Tensor:
    """Advance a state of [rows, value channels, key channels] by one token, in place."""
    state.mul_(decay[:, None])
    surprise = beta[:, :, None] * (v[:, :, None] - state @ k[:, :, None])
    return (state.addcmul_(surprise, k[:, None]) @ q[:, :, None])[:, :, 0]


def delta_prefill(
    q: Tensor, k: Tensor, v: Tensor, g: Tensor, beta: Tensor, states: Tensor, rows: Tensor, starts: Tensor
) -> Tensor:
    tokens = list(zip(*_operands(q, k, v, g, beta), strict=True))
    out = []
    for span, row in _requests(starts, rows):
        state = states[row].to(torch.float32, copy=True)
        out += [_step(state, *token) for token in tokens[span]]
        states[row] = state
    return torch.stack(out)[None].to(v.dtype)


def delta_decode(q: Tensor, k: Tensor, v: Tensor, g: Tensor, beta: Tensor, states: Tensor, rows: Tensor) -> Tensor:
    rows = rows.long().clamp(min=0)
    state = states[rows].float()
    out = _step(state.flatten(0, 1), *(x.flatten(0, 1) for x in _operands(q, k, v, g, beta)))
    states[rows] = state.to(states.dtype)
    return out.reshape(v.shape).to(v.dtype)
