"""The worker that says what modules a model has, and how they are called. It loads no bundle."""

import inspect
from collections import defaultdict
from typing import Any

import torch
from cacheon_worker.wire import Json, Wire

from . import sglang_engine, sglang_import, sglang_skeleton, tensors
from .served import Served, model_folder


def serve(host: Wire, setup: Json) -> None:
    calls: dict[str, list[str]] = {}
    if setup["batches"]:
        served = Served(setup)
        model, calls = served.engine.model, watch(served, setup["batches"])
    else:
        model = sglang_skeleton.build(model_folder(setup), setup)
    facts = describe(model, tuple(setup["families"]))
    modules = sglang_skeleton.modules(model)
    for module in facts["modules"]:
        module |= {"signature": signature(modules[module["name"]]), "calls": calls.get(module["first"], [])}
    tensors.send(host, {"model": facts})


def describe(model: torch.nn.Module, families: tuple[str, ...]) -> Json:
    first: dict[torch.nn.Module, str] = {}  # a module that several paths reach is bound once
    modules = [
        {
            "name": name,
            "class": type(module).__name__,
            "first": first.setdefault(module, name),
            "container": type(module).forward is torch.nn.Module.forward,
            "conventional": sglang_engine.is_conventional(module),
        }
        for name, module in sglang_skeleton.modules(model).items()
        if name
    ]
    return {
        "sglang": sglang_import.version(),
        "modules": modules,
        "sizes": sorted({size for weight in model.parameters() for size in weight.shape}),
        "known_names": sorted(sglang_import.names_in(families)),
    }


def parameters(module: torch.nn.Module) -> list[inspect.Parameter]:
    # The forward of one of SGLang's fused operations takes anything, and passes it on.
    forward: Any = getattr(module, "forward_native", module.forward)
    return list(inspect.signature(forward).parameters.values())


def signature(module: torch.nn.Module) -> str:
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters(module)]))


def watch(served: Served, batches: list[Json]) -> dict[str, list[str]]:
    """Serve the batches, and return each module's calls in words."""
    calls: dict[str, list[str]] = defaultdict(list)
    counts: dict[int, str] = {}
    first = {module: name for name, module in reversed(served.modules.items()) if name}
    names = {name: [p.name for p in parameters(module)] for module, name in first.items()}

    def dispatch(name: str, args: tuple[object, ...], kwargs: dict[str, object]) -> object:
        labels = names[name] + ["_"] * len(args)
        given = [f"{label}: {spell(value, counts)}" for label, value in zip(labels, args, strict=False)]
        given += [f"{label}={spell(value, counts)}" for label, value in kwargs.items()]
        result = stock[name](*args, **kwargs)
        calls[name].append(f"({', '.join(given)}) -> {spell(result, counts, fields=True)}")
        return result

    stock = {name: served.bind(name, dispatch) for name in names}
    for batch in batches:
        counts.clear()
        counts.update({len(batch["requests"]): "B", sum(len(request["tokens"]) for request in batch["requests"]): "T"})
        served.serve(batch)
    return calls


def spell(value: object, counts: dict[int, str], fields: bool = False) -> str:
    """Write a value's type and shape, with a letter for each size that is a count of tokens or of requests."""
    if isinstance(value, torch.Tensor):
        return f"{tensors.dtype_name(value.dtype)}[{', '.join(size(n, counts) for n in value.shape)}]"
    if value is None or isinstance(value, bool):
        return str(value)
    if type(value) in (tuple, list):
        assert isinstance(value, tuple | list)
        return f"({', '.join(spell(item, counts, fields) for item in value)})"
    held = getattr(value, "_asdict", dict)() or (getattr(value, "__dict__", {}) if fields else {})
    inner = [f"{name}={spell(item, counts)}" for name, item in held.items() if isinstance(item, torch.Tensor)]
    return type(value).__name__ + (f"({', '.join(inner)})" if inner else "")


def size(n: int, counts: dict[int, str]) -> str:
    if n in counts:
        return counts[n]
    tokens = max(counts)
    return f"{n // tokens}T" if n and n % tokens == 0 and n // tokens <= 256 and n % 128 else str(n)
