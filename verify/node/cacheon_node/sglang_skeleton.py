"""Has SGLang build a model's modules with no memory behind their weights. That works even where it cannot run them."""

import sys
from typing import Any, NoReturn

import torch
from cacheon_worker.wire import Json
from sglang.srt.model_loader import loader

from . import sglang_engine
from .sglang_import import importing


class _Built(BaseException):
    """Carries the modules out of SGLang's start, past its handlers."""

    def __init__(self, model: torch.nn.Module) -> None:
        self.model = model


def build(folder: str, setup: Json) -> torch.nn.Module:
    initialize = loader._initialize_model

    def on_no_device(*args: Any, **kwargs: Any) -> NoReturn:
        with torch.device("meta"):
            raise _Built(initialize(*args, **kwargs))

    loader._initialize_model = on_no_device
    # For some models SGLang asks what GPU this is, in order to choose kernels that will never run here.
    vars(torch.cuda)["get_device_capability"] = lambda *_: (9, 0)
    # DeepSeek's hash memory fills a table from the tokenizer, which comes with the weights.
    if engram := sys.modules.get("sglang.srt.layers.engram"):
        size = setup["config"].get("text_config", setup["config"]).get("engram_compressed_vocab_size")
        vars(engram).update(
            get_tokenizer=lambda *_, **__: None, build_compressed_token_map=lambda _: ([0] * size, size)
        )
    try:
        with importing():
            sglang_engine.load(folder, setup | {"weights": None})
    except _Built as built:
        return built.model
    raise RuntimeError("SGLang loaded the model in an unknown way")


def modules(model: torch.nn.Module) -> dict[str, torch.nn.Module]:
    """Return the modules by address. The decoder is `model`, also where that is a property for another child."""
    found = dict(model.named_modules(remove_duplicate=False))
    decoder = getattr(model, "model", None)
    if "model" not in found and isinstance(decoder, torch.nn.Module):
        found = dict(decoder.named_modules(prefix="model", remove_duplicate=False)) | found
    return found
