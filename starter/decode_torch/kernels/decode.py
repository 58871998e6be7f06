"""attention.decode in Torch. Nothing is read back to the host, so it can be captured."""

import torch

REQUESTS = 8  # at a time, to bound the gathered keys


def attention_decode(
    q: torch.Tensor,
    k_cache: torch.Tensor,
    v_cache: torch.Tensor,
    req_to_token: torch.Tensor,
    seq_lens: torch.Tensor,
    req_pool_indices: torch.Tensor,
    topk_idx: torch.Tensor,
    out: torch.Tensor,
    sm_scale: float,
    block_size: int,
) -> None:
    """Fill out (B, Hq, D) with the attention of q over the blocks in topk_idx (Hkv, B, K)."""
    batch, heads, dim = q.shape
    kv_heads = k_cache.shape[1]

    # The blocks are a set: -1 may stand anywhere, and a repeat counts once.
    blocks = topk_idx.transpose(0, 1).long().sort(dim=-1).values
    wanted = blocks >= 0
    wanted[..., 1:] &= blocks[..., 1:] != blocks[..., :-1]
    positions = blocks[..., None] * block_size + torch.arange(block_size, device=q.device)
    live = wanted[..., None] & (positions < seq_lens[:, None, None, None])
    live, positions = live.flatten(2), (positions * live).flatten(2)
    slots = req_to_token[req_pool_indices.long()[:, None, None], positions].long()

    kv_head = torch.arange(kv_heads, device=q.device)[:, None]
    grouped = q.float().reshape(batch, kv_heads, heads // kv_heads, dim)
    for first in range(0, batch, REQUESTS):
        part = slice(first, first + REQUESTS)
        keys = k_cache[slots[part], kv_head].float()
        values = v_cache[slots[part], kv_head].float()
        logits = grouped[part] @ keys.transpose(-1, -2) * sm_scale
        logits = logits.masked_fill(~live[part, :, None], -torch.inf)
        out[part] = (logits.softmax(dim=-1) @ values).flatten(1, 2)
