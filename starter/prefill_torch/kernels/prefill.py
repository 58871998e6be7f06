"""attention.msa_prefill_block_score in Torch. Nothing is read back to the host."""

import torch

GATHERED = 1 << 22  # elements of keys at a time


def msa_prefill_block_score(
    q: torch.Tensor,
    index_k_cache: torch.Tensor,
    req_to_token: torch.Tensor,
    slot_ids: torch.Tensor,
    cu_seqlens: torch.Tensor,
    seq_lens: torch.Tensor,
    prefix_lens: torch.Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    block_size_q: int,
    block_size_k: int,
    topk: int,
    init_blocks: int,
    local_blocks: int,
    scale: float,
    cu_seqblocks_q: torch.Tensor,
    max_seqblock_q: int,
    all_seqblock_q: int,
    out_topk: torch.Tensor,
) -> None:
    """Fill out_topk (H, all_seqblock_q, topk) with each query block's best key blocks, then -1."""
    # A query block is scored by its first query, which sees the keys up to itself.
    query_block = torch.arange(all_seqblock_q, device=q.device)
    request = torch.searchsorted(cu_seqblocks_q.long(), query_block, right=True) - 1
    offset = (query_block - cu_seqblocks_q[request]) * block_size_q
    queries = q[cu_seqlens[request] + offset].float()
    visible = (prefix_lens[request] + offset + 1)[:, None]
    table_row = slot_ids[request].long()[:, None]

    columns = (max_seqlen_k + block_size_k - 1) // block_size_k
    position = torch.arange(columns * block_size_k, device=q.device)
    block = torch.arange(columns, device=q.device)
    count = (visible + block_size_k - 1) // block_size_k
    forced = (block < count) & ((block < init_blocks) | (block >= count - local_blocks))

    kept = min(topk, columns)
    out_topk.fill_(-1)
    step = max(1, GATHERED // (position.numel() * q.shape[-1]))
    for first in range(0, all_seqblock_q, step):
        part = slice(first, first + step)
        live = position < visible[part]
        keys = index_k_cache[req_to_token[table_row[part], position * live].long(), 0].float()
        scores = torch.einsum("nhd,nsd->hns", queries[part], keys) * scale
        scores = scores.masked_fill(~live, -torch.inf)
        scores = scores.unflatten(-1, (columns, block_size_k)).amax(dim=-1)
        best = scores.masked_fill(forced[part], torch.inf).topk(kept, dim=-1).indices
        out_topk[:, part, :kept] = best.masked_fill(best >= count[part], -1)
