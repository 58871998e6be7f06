"""attention.msa_block_score in Torch."""

import torch


def msa_block_score(
    q: torch.Tensor,
    index_k: torch.Tensor,
    seq_lens: torch.Tensor,
    block_size: int,
    out: torch.Tensor,
) -> None:
    """Fill out (B, S/block_size) with each block's best score, or -inf past the end."""
    query = q.float().sum(dim=1)
    scores = torch.einsum("bd,bsd->bs", query, index_k[:, :, 0].float())
    hidden = torch.arange(scores.shape[1], device=q.device) >= seq_lens[:, None]
    scores = scores.masked_fill(hidden, -torch.inf)
    out.copy_(scores.unflatten(1, (-1, block_size)).amax(dim=-1))
