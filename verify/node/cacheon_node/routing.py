"""Measures how near each token came to being routed to other experts."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from . import sglang_engine

# The gaps that are tried, as shares of the size of a token's logits.
GAPS = torch.tensor([0.01, 0.02, 0.03, 0.045, 0.07, 0.1, 0.15, 0.22, 0.33, 0.5, 0.75])


@contextlib.contextmanager
def watching(module: torch.nn.Module) -> Iterator[list[torch.Tensor]]:
    """Collect the margins of every router beneath a module that is called."""
    found: list[torch.Tensor] = []

    def hook(router: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        found.append(margins(router, *sglang_engine.router_call(*args, **kwargs)))

    routers = [child for child in module.modules() if child is not module and sglang_engine.is_router(child)]
    hooks = [router.register_forward_pre_hook(hook, with_kwargs=True) for router in routers]
    try:
        yield found
    finally:
        for handle in hooks:
            handle.remove()


def margins(router: torch.nn.Module, hidden: torch.Tensor, logits: torch.Tensor, ordered: bool = False) -> torch.Tensor:
    """Return for each token the smallest of GAPS that changes its experts, or infinity.

    The router itself is asked, with the chosen experts' logits lowered and the others' raised, so that
    this holds for biased and grouped routers too. With ordered, a change in the experts' order counts.
    """
    logits = logits.float()
    ids = sglang_engine.choices(router, hidden, logits)
    # An id past the last logit is a shared expert, which every token has.
    chosen = (ids[:, :, None] == torch.arange(logits.shape[1], device=ids.device)).any(dim=1)
    # Rounding moves a logit by a share of its own size, and noise in the input by a share of the usual size.
    spread = logits.square().mean(dim=1).sqrt()
    size = torch.maximum(spread.clamp(min=spread.median()), logits.masked_fill(~chosen, torch.inf).amin(dim=1).abs())
    gaps = GAPS.to(logits.device)
    nudged = logits + gaps[:, None, None] * size[:, None] * (0.5 - chosen.float())
    again = sglang_engine.choices(router, hidden.repeat(len(gaps), 1), nudged.flatten(0, 1))
    changed = (again.sort().values.unflatten(0, (len(gaps), -1)) != ids.sort().values).any(dim=2)
    margin = torch.where(changed, gaps[:, None], torch.inf).amin(dim=0)
    if ordered and ids.shape[1] > 1:
        ranked = logits.masked_fill(~chosen, -torch.inf).topk(ids.shape[1]).values
        margin = torch.minimum(margin, (-ranked.diff()).amin(dim=1) / size)
    return margin
