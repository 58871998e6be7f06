"""Imports SGLang so that it runs on any CPU, without its compiled kernels or its HTTP server."""

import contextlib
import functools
import importlib
import importlib.metadata
import importlib.util
import os
import re
import sys
import types
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

from . import sglang_kernels
from .placeholders import standing_in

TESTED = "0.5.20 and 0.5.21"

# Packages that SGLang imports for images, text, HTTP, other weight formats and GPU kernels.
UNUSED_PACKAGES = "sgl_kernel torchvision IPython openai gguf compressed_tensors sentencepiece uvicorn".split()
# The parts of SGLang that handle text and HTTP. They take seconds to import, and a model needs none of them.
UNUSED_PARTS = "sglang.lang sglang.srt.entrypoints.openai sglang.srt.function_call sglang.srt.parser".split()


class UnsupportedError(Exception):
    """This SGLang cannot do what was asked. The message is a whole reason for the user."""


def version() -> str:
    return importlib.metadata.version("sglang")


def unsupported(error: Exception) -> UnsupportedError:
    """Explain a failure of the adapter itself by the release that it met."""
    reason = f"{type(error).__name__}: {error}"
    return UnsupportedError(f"SGLang {version()} cannot be driven here ({reason}); {TESTED} are known to work")


def _folder() -> Path:
    spec = importlib.util.find_spec("sglang")
    if spec is None or spec.origin is None:
        raise UnsupportedError("SGLang is not installed")
    return Path(spec.origin).parent / "srt"


@contextlib.contextmanager
def importing() -> Iterator[None]:
    """Let SGLang import its own modules, which it also does while it builds a model."""
    compiler: Callable[..., Any] = torch.compile

    def compile_unless_sglang(function: Callable[..., Any] | None = None, **options: object) -> Any:
        if not sys._getframe(1).f_globals["__name__"].startswith("sglang."):
            return compiler(function, **options)
        return function or (lambda function: function)

    # SGLang decorates small functions with torch.compile, which would need a C++ compiler and a minute.
    torch.compile = compile_unless_sglang  # type: ignore[assignment]
    try:
        # SGLang has a fallback of its own for scalar_type, and uses it only if the import fails.
        with (
            standing_in("sglang", UNUSED_PACKAGES + UNUSED_PARTS, ["sgl_kernel.scalar_type"]),
            sglang_kernels.in_torch(),
            warnings.catch_warnings(),
        ):
            warnings.simplefilter("ignore")
            yield
    finally:
        torch.compile = compiler


def _import_transformers() -> None:
    """Import Transformers as if it had none of its optional packages, an answer that it remembers.

    It must not take a placeholder for one that is installed, and the others only slow the import.
    """
    optional = "torchvision sentencepiece torchaudio timm accelerate peft sklearn scipy".split()
    absent: Any = dict.fromkeys(name for name in optional if name not in sys.modules)
    sys.modules.update(absent)
    try:
        for name in optional:
            getattr(importlib.import_module("transformers.utils"), f"is_{name}_available")()
    finally:
        for name in absent:
            del sys.modules[name]


def start() -> None:
    """Import SGLang's model runner, and none of its models."""
    os.environ.update(
        SGLANG_USE_CPU_ENGINE="1",
        SGLANG_DISABLED_MODEL_ARCHS=",".join(path.stem for path in (_folder() / "models").glob("*.py")),
        SGLANG_HOST_IP="127.0.0.1",
        # Only a scheduler broadcasts between ranks, and the sandbox shows no NUMA nodes to give each its own.
        SGLANG_USE_MESSAGE_QUEUE_BROADCASTER="0",
        SGLANG_CPU_OMP_THREADS_BIND="0",
        CUDA_VISIBLE_DEVICES="",
        HF_HUB_OFFLINE="1",
    )
    _import_transformers()
    registering = types.ModuleType("sglang.srt.configs.utils")
    vars(registering).update(register_image_processor=lambda *_: None, register_processor=lambda *_: None)
    sys.modules[registering.__name__] = registering
    with importing():
        importlib.import_module("sglang")
        for name in ("sglang.srt.utils.common", "sglang.srt.utils"):
            vars(importlib.import_module(name)).update(
                # On Arm, and with Intel's AMX, SGLang would call its compiled kernels in place of Torch.
                is_host_cpu_x86=lambda: True,
                is_host_cpu_arm64=lambda: False,
                cpu_has_amx_support=lambda: False,
                # It asks lscpu in order to bind those kernels' threads, and a sandbox does not show it.
                parse_lscpu_topology=lambda: [(0, 0, 0, 0)],
            )
        importlib.import_module("sglang.srt.model_executor.model_runner")
        importlib.import_module("sglang.srt.managers.schedule_batch")


def register(architecture: str) -> None:
    """Import the one model file that serves a Hugging Face architecture."""
    models = importlib.import_module("sglang.srt.models.registry").ModelRegistry.models
    # SGLang's config class for DeepSeek-V4.1 renames the architecture.
    if architecture == "DeepseekV41ForCausalLM" and (_folder() / "configs/deepseek_v41.py").exists():
        architecture = "DeepseekV4ForCausalLM"
    if architecture in models:
        return
    definition = f"class {architecture}(".encode()
    for path in sorted((_folder() / "models").glob("*.py")):
        if definition not in path.read_bytes():
            continue
        with importing():
            entry = getattr(importlib.import_module(f"sglang.srt.models.{path.stem}"), "EntryClass", [])
        models.update({cls.__name__: cls for cls in (entry if isinstance(entry, list) else [entry])})
        if architecture in models:
            return
    raise UnsupportedError(f"SGLang {version()} has no model of the architecture {architecture}")


@functools.cache
def names_in(families: tuple[str, ...]) -> frozenset[str]:
    """Return the attributes and parameters that SGLang gives to models of these families, quantised or not."""
    files = [path for family in families for path in (_folder() / "models").glob(f"{family}*.py")]
    files += (_folder() / "layers/quantization").glob("*.py")
    pattern = re.compile(r"""(?:self|layer)\.(\w+) =|register_\w+\(\s*"(\w+)|^ {8}(\w+): """, re.MULTILINE)
    return frozenset("".join(found) for path in files for found in pattern.findall(path.read_text(encoding="utf-8")))
