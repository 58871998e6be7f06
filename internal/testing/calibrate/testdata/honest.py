# Appended to a starter, whose body is then edited to call these.


def truncate(wide, dtype):
    """Round toward zero, as a kernel that just drops the low half of a float does."""
    assert dtype == torch.bfloat16
    return (wide.contiguous().view(torch.int32) & -65536).view(torch.float32)


def fast_silu(gate):
    """Through a tanh with the 11 bits of the GPU's approximate instruction."""
    half = gate.float() / 2
    return half * half.tanh().half().float() + half


def narrow_mean_square(x):
    """From 32 partial sums that are added in the input's dtype."""
    total = torch.zeros_like(x[..., :1])
    for piece in x.chunk(32, dim=-1):
        total = total + (piece * piece).sum(dim=-1, keepdim=True)
    return total / x.shape[-1]


def flash(q, k, v, out, sm_scale, causal):
    """Online softmax with q scaled in its own dtype, and the accumulator kept there too."""
    tokens, keys, group = q.shape[0], k.shape[0], q.shape[1] // k.shape[1]
    q = (q * (sm_scale * 1.4426950409)).float().transpose(0, 1)
    k, v = (t.repeat_interleave(group, dim=1).transpose(0, 1) for t in (k, v))
    top = torch.full((*q.shape[:2], 1), -1e30, device=q.device)
    total, mixed = torch.zeros_like(top), torch.zeros_like(q, dtype=v.dtype)
    newest = torch.arange(tokens, device=q.device)[:, None] + (keys - tokens if causal else keys)
    for first in range(0, keys, 128):
        z = q @ k[:, first : first + 128].float().transpose(1, 2)
        z = z.masked_fill(first + torch.arange(z.shape[-1], device=q.device) > newest, -torch.inf)
        new_top = torch.maximum(top, z.amax(dim=-1, keepdim=True))
        p, decay = (z - new_top).exp2(), (top - new_top).exp2()
        total = total * decay + p.sum(dim=-1, keepdim=True)
        mixed = (mixed * decay + p.to(v.dtype).float() @ v[:, first : first + 128].float()).to(v.dtype)
        top = new_top
    out.copy_((mixed / total).transpose(0, 1))


def fused(q, k, v, out, sm_scale, causal):
    """Torch's fused attention; on a GPU, never its unfused fallback."""
    from torch.nn.attention import SDPBackend, sdpa_kernel

    tokens, keys, group = q.shape[0], k.shape[0], q.shape[1] // k.shape[1]
    k, v = (t.repeat_interleave(group, dim=1) for t in (k, v))
    mask = None
    if causal and keys != tokens:
        mask = torch.ones(tokens, keys, dtype=torch.bool, device=q.device).tril(keys - tokens)
    backends = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION]
    with sdpa_kernel(backends if q.is_cuda else [*backends, SDPBackend.MATH]):
        mixed = torch.nn.functional.scaled_dot_product_attention(
            *(t.transpose(0, 1)[None] for t in (q, k, v)),
            attn_mask=mask, is_causal=causal and mask is None, scale=sm_scale,
        )
    out.copy_(mixed[0].transpose(0, 1))


def to_fp4(wide):
    """Quantise to NVFP4 and back, with an outer scale from each token's largest value.

    One scale for the whole batch would let garbage in a padding row spoil the others.
    """
    blocks = wide.float().unflatten(-1, (-1, 16))
    outer = blocks.abs().amax(dim=(-2, -1), keepdim=True).clamp(min=1e-20) / (6 * 448)
    scale = (blocks.abs().amax(dim=-1, keepdim=True) / (6 * outer)).clamp(max=448)
    scale = (scale.to(torch.float8_e4m3fn).float() * outer).clamp(min=1e-30)
    size = (blocks / scale).abs().clamp(max=6)
    step = torch.where(size < 2, 0.5, torch.where(size < 4, 1.0, 2.0))
    return ((size / step).round() * step * blocks.sign() * scale).flatten(-2)
