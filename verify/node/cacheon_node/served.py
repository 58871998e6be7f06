"""What both workers do: build the model, bind its nodes, and serve the batches that the host sends."""

import functools
import json
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
from cacheon_worker.wire import Json

from . import sglang_import, sglang_skeleton, weights
from .call import Forward
from .sglang_engine import Engine


def model_folder(setup: Json) -> str:
    """Lay the model out as SGLang expects it, and import its code."""
    folder = tempfile.mkdtemp()
    Path(folder, "config.json").write_text(json.dumps(setup["config"]))
    for path in map(Path, setup["weights"] or ()):
        Path(folder, path.name).symlink_to(path)
    sglang_import.register(setup["architecture"])
    return folder


class Served:
    def __init__(self, setup: Json) -> None:
        self.device = torch.device(setup["device"])
        if self.device.type == "cpu":
            # On a CPU Torch raises here, where the arena's eager engine answers no.
            torch.cuda.is_current_stream_capturing = lambda: False
        self.engine = Engine(model_folder(setup), setup)
        self.modules = sglang_skeleton.modules(self.engine.model)
        self._seed = setup["seed"]
        if not setup["weights"]:
            weights.fill(self.engine.model, self._seed, setup["rank"])
        self._scatter = torch.Generator()
        if batches := setup.get("warm_up"):  # they pay for the first use of code and memory
            with self.engine.leaving_no_trace():
                for batch in batches:
                    self.serve(batch)
        # On a server a free row of the cache holds what an earlier request left there.
        for name, buffer in self.engine.cache().items():
            seed = weights.generator(self._seed, name).initial_seed()
            buffer.normal_(generator=torch.Generator(self.device).manual_seed(seed))
        self._scatter = weights.generator(self._seed, "rows")
        # On a GPU the setting swaps in other kernels, which are not those that a graph or a timing is about.
        if not (setup.get("rehearsal") or setup.get("kind") == "timed" or (setup.get("kind") and setup.get("gpu"))):
            # This makes torch.empty give NaN, so that no answer can rest on what the memory held before.
            torch.use_deterministic_algorithms(True, warn_only=True)

    def bind(self, name: str, dispatch: Callable[..., object]) -> Forward:
        """Send a module's calls to dispatch(name, args, kwargs), and return its stock forward."""
        stock: Forward = self.modules[name].forward

        @functools.wraps(stock)  # SGLang reads a forward's signature
        def forward(*args: object, **kwargs: object) -> object:
            return dispatch(name, args, kwargs)

        self.modules[name].forward = forward
        return stock

    def serve(self, batch: Json) -> torch.Tensor:
        """Run a batch through the model, and return its logits."""
        if batch.get("clear"):
            self.engine.clear(self._scatter)
        requests = batch["requests"]
        if batch["phase"] == "decode":
            logits = self.engine.decode([request["tokens"][0] for request in requests])
        else:
            logits = self.engine.prefill(requests)
        if not isinstance(logits, torch.Tensor):
            raise TypeError(f"the model gave {type(logits).__name__} for its logits")
        return logits
