"""What the pool imports once, and where each of its forks begins."""

import contextlib
import importlib
import logging
import types
from pathlib import Path

import torch
from cacheon_worker import facility, faults, interpreter, rank
from cacheon_worker.wire import Wire

from . import sglang_gpu, sglang_import, tensors

try:
    with sglang_gpu.hidden():
        sglang_import.start()
        from . import candidate, quicken, stock, survey
except Exception as error:
    raise sglang_import.unsupported(error) from error


def warm(wanted: str) -> None:
    """Do once what every fork of a role would. If that fails, each fork meets and reports the error."""
    architecture, role, *families = wanted.split()
    with contextlib.suppress(Exception), sglang_gpu.hidden():
        sglang_import.register(architecture)
        if families:
            sglang_import.names_in(tuple(families))
        if role == "scheduler":
            scheduling()
        elif role == "captured":
            importlib.import_module(".graphs", __package__)


def scheduling() -> types.ModuleType:
    """Import SGLang's scheduler, which no node needs."""
    try:
        with sglang_import.importing():
            return importlib.import_module(".scheduling", __package__)
    except Exception as error:
        raise sglang_import.unsupported(error) from error


def serve(host: Wire, session: str) -> None:
    setup, _ = tensors.receive(host)
    setup["session"] = session
    root = rank.move_in(Path(session, f"rank{setup['rank']}"), setup.pop("files", {}))
    logging.disable(logging.WARNING)
    torch.set_num_threads(setup["threads"])
    try:
        rank.keep_triton_kernels(setup["cache"])
        if setup["device"] == "cuda":
            sglang_gpu.enter()
            sglang_gpu.share_kernels(setup["stock_cache"])
        else:
            quicken.install()
        if setup["role"] == "candidate":
            candidate.serve(host, setup, root)
        elif setup["role"] == "stock":
            stock.serve(host, setup)
        elif setup["role"] == "survey":
            survey.serve(host, setup)
        elif setup["role"] == "scheduler":
            scheduling().serve(host, setup, root)
        else:
            interpreter.Interpreter(setup["interpret"], root)
            facility.attempt(setup["facility"], torch.device(setup["device"]))
            tensors.send(host, {"end": {}})
    except (EOFError, ConnectionError):
        return
    except sglang_import.UnsupportedError as error:
        tensors.send(host, {"error": str(error)})
    except Exception as error:
        tensors.send(host, {"error": faults.summary(error)})
        raise
