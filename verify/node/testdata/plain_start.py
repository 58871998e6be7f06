"""One start of SGLang as it comes, on the dense miniature: its whole engine, or its model runner alone.

It has the same placeholders as the worker, without which SGLang does not import on a CPU. They spare it
the modules for text and HTTP, so a full installation starts more slowly than this.
"""

import asyncio
import os
import shutil
import sys
import tempfile
import types
from unittest import mock

from cacheon_node import sglang_import

# The engine's other processes run this part too.
sys.modules["uvloop"] = types.SimpleNamespace(EventLoopPolicy=asyncio.DefaultEventLoopPolicy)
sglang_import.start()
os.environ["SGLANG_DISABLED_MODEL_ARCHS"] = ""
importing = sglang_import.importing()
importing.__enter__()


def register_every_model():
    from sglang.srt.models import registry

    registry.import_model_classes.cache_clear()
    registry.ModelRegistry.register("sglang.srt.models", overwrite=True)


def scheduler(*args, **kwargs):
    from sglang.srt.managers.scheduler import run_scheduler_process

    register_every_model()
    run_scheduler_process(*args, **kwargs)


def runner(folder):
    from cacheon_node.sglang_engine import Engine

    register_every_model()
    sizes = {"context": 640, "tokens": 2048, "requests": 256, "rank": 0, "ranks": 1}
    Engine(folder, {"device": "cpu", "dtype": "bfloat16", "weights": None, "session": folder, **sizes})
    print("up", flush=True)


def engine(folder):
    from sglang.srt.entrypoints import engine as module

    Engine, module.TemplateManager = module.Engine, mock.MagicMock  # chat templates are among the placeholders
    os.environ.update(SGLANG_DISTRIBUTED_INIT_METHOD_OVERRIDE=f"file://{folder}/rendezvous", GLOO_SOCKET_IFNAME="lo")
    Engine.run_scheduler_process_func = staticmethod(scheduler)
    started = Engine(
        model_path=folder, device="cpu", load_format="dummy", attention_backend="torch_native",
        sampling_backend="pytorch", grammar_backend="none", skip_tokenizer_init=True, disable_cuda_graph=True,
        disable_overlap_schedule=True, context_length=640, max_total_tokens=2048, mem_fraction_static=0.9,
        host="127.0.0.1", nccl_port=0,  # or it would bind every interface to find a free port
    )  # fmt: skip
    print("up", flush=True)
    started.shutdown()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        tempfile.tempdir = folder
        shutil.copy("miniatures/dense.json", os.path.join(folder, "config.json"))
        {"runner": runner, "engine": engine}[sys.argv[1]](folder)
    os._exit(0)
