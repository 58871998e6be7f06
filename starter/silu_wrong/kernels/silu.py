"""activation.silu_and_mul with a fault, to show what a failure looks like."""

import torch


def silu_and_mul(x: torch.Tensor, out: torch.Tensor) -> None:
    """Wrong: rows go in pairs, so an odd last row is never written."""
    d = out.shape[-1]
    rows = x.reshape(-1, 2 * d)
    paired = rows.shape[0] // 2 * 2
    gate, up = rows[:paired, :d], rows[:paired, d:]
    torch.mul(torch.nn.functional.silu(gate), up, out=out.view(-1, d)[:paired])
