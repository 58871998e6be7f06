"""Seeded values for a model that has no weights, and a check that nobody changed them."""

import torch
import xxhash

from . import sglang_weights


def generator(seed: int, name: str) -> torch.Generator:
    return torch.Generator().manual_seed(xxhash.xxh64_intdigest(f"{seed} {name}".encode()))


def fill(model: torch.nn.Module, seed: int, rank: int = 0) -> None:
    """Give every weight values that keep activations near 1, and make each norm differ from the others."""
    for name, weight in model.named_parameters():
        if not weight.is_floating_point():
            continue
        path, _, own = name.rpartition(".")
        owner = model.get_submodule(path)
        # With equal parts on every rank, a bundle that never sums the ranks' answers could still pass.
        part = f" {rank}" if rank and sglang_weights.is_split(owner, own) else ""
        values = torch.randn(weight.shape, generator=generator(seed, name + part))
        if name.endswith("bias"):
            values *= 0.1
        elif own == "A_log":  # recurrent state should fade over tens of tokens, so that losing it shows
            values.mul_(0.7).sub_(3)
        elif weight.dim() < 2:
            values.mul_(0.2).add_(0 if sglang_weights.adds_one(owner) else 1)
        elif "embed" not in name:
            values *= weight.shape[-1] ** -0.5
        weight.data.copy_(values)
    sglang_weights.derive(model)


def digest(weight: torch.Tensor) -> object:
    data = weight.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy()
    return weight.dtype, weight.shape, xxhash.xxh3_128_digest(data)


class Weights:
    """Remembers a model's weights as they were before any of a bundle ran."""

    def __init__(self, model: torch.nn.Module) -> None:
        self._model = model
        self._digests = {name: digest(weight) for name, weight in model.named_parameters()}

    def changed(self, module: str = "") -> str:
        """Name a weight that differs or is gone, among those of one module or of all."""
        now = dict(self._model.named_parameters(remove_duplicate=False))
        prefix = module and module + "."
        for name, before in self._digests.items():
            if name.startswith(prefix) and (name not in now or digest(now[name]) != before):
                return name
        return ""
