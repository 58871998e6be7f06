"""attention.sdpa in Torch."""

import torch


def attention(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    out: torch.Tensor,
    sm_scale: float,
    causal: bool,
) -> None:
    """Fill out (T, Hq, D) with the attention of q (T, Hq, D) over k and v (S, Hkv, D)."""
    tokens, heads, dim = q.shape
    keys, kv_heads, _ = k.shape
    # Consecutive query heads share a kv head.
    grouped = q.float().reshape(tokens, kv_heads, heads // kv_heads, dim)
    logits = torch.einsum("tcgd,scd->cgts", grouped, k.float()) * sm_scale
    if causal:
        # The queries are the last T of the S positions.
        newest = torch.arange(tokens, device=q.device) + (keys - tokens)
        future = torch.arange(keys, device=q.device) > newest[:, None]
        logits = logits.masked_fill(future, -torch.inf)
    mixed = torch.einsum("cgts,scd->tcgd", logits.softmax(dim=-1), v.float())
    out.copy_(mixed.reshape(tokens, heads, dim))
