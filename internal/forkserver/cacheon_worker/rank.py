"""One rank: joins its group, then takes the steps that the host sends."""

import base64
import contextlib
import os
import sys
import tempfile
from pathlib import Path

import torch
import torch.distributed as dist

from . import faults
from .interpreter import Interpreting
from .steps import Steps
from .wire import Json, Wire


def serve(host: Wire, session: str) -> None:
    hello, _ = host.receive()
    row = hello["payload"]
    try:
        root = move_in(Path(session, f"rank{hello['rank']}"), row.pop("files"))
        device = join(hello["rank"], hello["setup"], row["machine"], session)
        keep_triton_kernels(row["cache"])
        if row["offline"]:
            from .compiling import Compiling  # slow to import, and seldom needed

            steps: Steps = Compiling(root, row, device)
        elif row["machine"].get("interpreted"):
            steps = Interpreting(root, row, device)
        else:
            steps = Steps(root, row, device)
        if row["unbuilt"] and not row["offline"]:
            from unittest.mock import MagicMock  # likewise

            for source in row["cuda_sources"] or []:
                sys.modules.setdefault(Path(source).stem, MagicMock(name=source))
    except Exception as error:
        host.send({"error": f"the Python worker cannot start: {faults.summary(error)}"})
        return
    host.send({"machine": row["machine"]})
    while True:
        request, descriptors = host.receive()
        if "map" in request:
            steps.memory.map(request["map"]["buffer"], request["map"]["size"], *descriptors)
        elif "unmap" in request:
            steps.memory.unmap(request["unmap"])
        else:
            host.send({"reply": take(host, steps, request["steps"])})


def take(host: Wire, steps: Steps, todo: list[Json]) -> Json:
    reply: Json = {"times": []}
    for index, step in enumerate(todo):
        host.send({"begin": index})
        try:
            if step["op"] in ("load", "prepare", "call", "warm", "capture"):
                steps.recorder.start()
            samples = getattr(steps, step["op"])(step)
        except BaseException as error:
            reply["fault"] = faults.describe(error, step["op"], steps.root, steps.device) | {"step": index}
            break
        finally:
            steps.recorder.stop()
        if samples is not None:
            reply["times"].append(samples)
    return reply | steps.noticed()


def move_in(home: Path, files: dict[str, str]) -> Path:
    """Make the rank's private folder, and return the bundle's copy in it."""
    root = home / "bundle"
    root.mkdir(parents=True)
    unpack(root, files)
    os.environ["HOME"] = os.environ["TMPDIR"] = tempfile.tempdir = str(home)
    os.chdir(home)
    return root


def unpack(root: Path, files: dict[str, str]) -> None:
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(base64.b64decode(content or ""))


def keep_triton_kernels(cache: str) -> None:
    folder = Path(cache, "triton")
    with contextlib.suppress(OSError):
        if cache:
            folder.mkdir(parents=True, exist_ok=True)
        if cache and os.access(folder, os.W_OK):
            os.environ["TRITON_CACHE_DIR"] = str(folder)


def join(rank: int, setup: Json, machine: Json, session: str) -> torch.device:
    ranks = setup["ranks"]
    if ranks > 1:
        torch.set_num_threads(max(1, torch.get_num_threads() // ranks))
    device = torch.device("cpu")
    if machine["device"] == "cuda":
        device = torch.device("cuda", rank % machine["gpus"])
        torch.cuda.set_device(device)
        torch.cuda.synchronize()
    if backend := machine.get("backend"):
        # The ranks meet through a file, and only ever listen on loopback.
        loopback = "lo0" if sys.platform == "darwin" else "lo"
        os.environ.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback, NCCL_IB_DISABLE="1")
        store = dist.FileStore(os.path.join(session, "rendezvous"), ranks)
        eager = device if backend == "nccl" else None
        dist.init_process_group(backend, store=store, rank=rank, world_size=ranks, device_id=eager)
        sys.excepthook = sys.__excepthook__
    return device
