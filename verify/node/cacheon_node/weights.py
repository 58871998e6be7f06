"""Seeded values for a model that has no weights, and a check that nobody changed them."""

import torch
import xxhash


def generator(seed: int, name: str) -> torch.Generator:
    return torch.Generator().manual_seed(xxhash.xxh64_intdigest(f"{seed} {name}".encode()))


def fill(model: torch.nn.Module, seed: int) -> None:
    """Give every weight values that keep activations near 1, and make each norm differ from the others."""
    for name, weight in model.named_parameters():
        if not weight.is_floating_point():
            continue
        values = torch.randn(weight.shape, generator=generator(seed, name))
        if name.endswith("bias"):
            values *= 0.1
        elif weight.dim() < 2:
            values.mul_(0.2).add_(1)
        elif "embed" not in name:
            values *= weight.shape[-1] ** -0.5
        weight.data.copy_(values)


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
