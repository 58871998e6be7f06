"""One start of SGLang's model runner as it comes: it imports every model, and builds the dense miniature once.

It has the same placeholders as the worker, without which SGLang does not import on a CPU. They spare it
the HTTP server's modules, so a full installation starts more slowly than this.
"""

import json
import os
import shutil
import tempfile

from cacheon_node import sglang_import

sglang_import.start()
os.environ["SGLANG_DISABLED_MODEL_ARCHS"] = ""
with sglang_import.importing():
    from sglang.srt.models import registry

    registry.import_model_classes.cache_clear()
    registry.ModelRegistry.register("sglang.srt.models", overwrite=True)

from cacheon_node.sglang_engine import Engine

with tempfile.TemporaryDirectory() as folder:
    tempfile.tempdir = folder
    shutil.copy("miniatures/dense.json", os.path.join(folder, "config.json"))
    Engine(folder, {"dtype": "bfloat16", "weights": None, "context": 640, "tokens": 2048, "requests": 256})
print(json.dumps(len(registry.ModelRegistry.models)), flush=True)
os._exit(0)
