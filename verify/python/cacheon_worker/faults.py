"""Turns an exception into a fault: its kind, and the bundle's lines that led to it."""

import linecache
import re
import traceback
from collections.abc import Iterator
from pathlib import Path

import torch

from . import arena
from .wire import Json

NEEDS_A_GPU = re.compile(
    r"0 active drivers|not compiled with CUDA|Found no NVIDIA driver|No CUDA GPUs|cpu tensor\?|libcuda\.so"
)
NEEDS_A_TOOL = re.compile(r"Failed to find C compiler|Cannot find (ptxas|cuobjdump|nvdisasm)|include/python\d")
PEER_WENT = re.compile(r"gloo.*Connection (closed|reset) by peer|gloo.*Broken pipe", re.DOTALL)


class Fault(Exception):
    """A fault whose kind is known where it is raised."""

    def __init__(self, kind: str, message: str, **fields: object) -> None:
        super().__init__(message)
        self.fields: Json = {"kind": kind, "message": message, **fields}


class OursError(Fault):
    """The machine or the worker is at fault, not the bundle."""

    def __init__(self, message: str, fix: str = "") -> None:
        super().__init__("environment_unavailable", message, blame="infrastructure", fix=fix)


def describe(error: BaseException, op: str, root: Path, device: torch.device) -> Json:
    fault: Json = {"kind": "kernel_raised", "message": summary(error), "trace": bundle_frames(error, root)}
    if isinstance(error, Fault):
        fault |= error.fields
    elif unmet := unmet_need(error, device):
        fault |= unmet.fields
    elif refused_by_triton(error):
        fault |= triton_fault(error, root, fault["trace"])
    elif PEER_WENT.search(fault["message"]):
        fault |= {"kind": "rank_aborted", "message": "lost its connection to another rank", "fatal": True}
    elif op == "load":
        fault |= {"kind": "kernel_load_failed", "fix": import_advice(error, root)}
    elif op in ("stage", "fetch", "replay"):
        fault |= OursError(fault["message"]).fields
    if op == "capture":
        fault["fatal"] = True  # Torch's allocator and generators do not recover from a broken capture
    elif device.type == "cuda":
        try:
            torch.cuda.synchronize(device)
        except RuntimeError as sticky:
            fault |= {"kind": "device_fault", "blame": "candidate", "message": summary(sticky), "fatal": True}
    return fault


def summary(error: BaseException) -> str:
    try:
        text = (error.msg if isinstance(error, SyntaxError) else str(error)) or ""
    except Exception:
        text = ""
    if text.startswith("CUDA error"):
        text = text.partition("\n")[0]  # the rest is the same advice every time
    text = text.strip()[:4000].replace("cacheon_bundle.", "")
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def causes(error: BaseException) -> Iterator[BaseException]:
    """Yield the error and what led to it, outermost first."""
    link: BaseException | None = error
    for _ in range(32):
        if link is None:
            return
        yield link
        link = link.__cause__ or link.__context__


def frame(root: Path, file: str, line: int, function: str = "") -> Json:
    path = Path(file).relative_to(root).as_posix()
    return {"path": path, "line": line, "function": function, "text": linecache.getline(file, line).strip()}


def bundle_frames(error: BaseException, root: Path) -> list[Json]:
    places = [(f.f_code.co_filename, line or 0, f.f_code.co_name) for f, line in traceback.walk_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.filename:
        places.append((error.filename, error.lineno or 0, ""))
    return [frame(root, *place) for place in places[-200:] if Path(place[0]).is_relative_to(root)]


def unmet_need(error: BaseException, device: torch.device) -> OursError | None:
    text = summary(error)
    if isinstance(error, ModuleNotFoundError) and error.name in arena.LIBRARIES:
        fix = (
            "run `cacheon setup --triton`"
            if error.name == "triton"
            else "install it beside Torch, or name another Python"
        )
        return OursError(f"the bundle imports {error.name}, which is not installed here", fix)
    if device.type == "cpu" and NEEDS_A_GPU.search(text):
        fix = "verify it on a GPU; without one, `cacheon compile` checks that its Triton kernels compile"
        return OursError(f"the kernel needs a GPU ({text})", fix)
    if NEEDS_A_TOOL.search(text):
        return OursError(f"Triton lacks a tool ({text})", "install ptxas, a C compiler and Python's headers")
    return None


def import_advice(error: BaseException, root: Path) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name and error.name.isidentifier():
        for path in sorted(root.rglob(error.name + ".py")):
            dotted = ".".join(path.relative_to(root).with_suffix("").parts)
            return f"import {dotted}, as imports start at the bundle's root, or use a relative import"
    return ""


def refused_by_triton(error: BaseException) -> bool:
    if type(error).__module__.startswith("triton.") and type(error).__name__ != "InterpreterError":
        return True
    return any(
        str(f.f_globals.get("__name__")).startswith("triton.")
        and f.f_code.co_name in ("compile", "cache_key", "_do_compile")
        for f, _ in traceback.walk_tb(error.__traceback__)
    )


def triton_fault(error: BaseException, root: Path, trace: list[Json]) -> Json:
    """Follow the error into the kernels' bodies, which Triton walks but Python never runs."""
    nodes: dict[str, int] = {}  # a kernel's source -> the line in it, outermost kernel first
    message = summary(error)
    for link in causes(error):
        nodes |= kernel_lines(link)
        if hasattr(link, "error_message"):
            message = f"{type(link).__name__}: {link.error_message}" if link.error_message else message
        elif not isinstance(link, KeyError):
            message = summary(link)
    trace = trace + [found for source, line in nodes.items() if (found := locate(root, source, line))]
    fault: Json = {"kind": "candidate_kernel_does_not_compile", "message": re.sub(r" at 0x\w+", "", message)}
    # A kernel that failed while it was hashed keeps a placeholder hash, and would compile the next time.
    fault["fatal"] = any(f.f_code.co_name == "cache_key" for f, _ in traceback.walk_tb(error.__traceback__))
    if "next_power_of_2" in message or "bit_length" in message:
        fault["fix"] = (
            "call triton.next_power_of_2 on the host, and pass the result as a tl.constexpr: in the arena "
            "SGLang replaces it with a plain function, so this fails there even if plain Triton accepts it"
        )
    return fault | {"trace": trace}


def kernel_lines(error: BaseException) -> dict[str, int]:
    """Return the source and line that the error names or, failing that, that Triton was visiting."""
    places = [(error, getattr(error, "node", None))]
    for f, _ in traceback.walk_tb(error.__traceback__):
        if f.f_globals.get("__name__") == "triton.runtime.jit":
            places.append((f.f_locals.get("self", error), f.f_locals.get("node")))
    lines: dict[str, int] = {}
    source = None
    for owner, node in places:
        source = getattr(owner, "src", source)
        if isinstance(source, str) and isinstance(line := getattr(node, "lineno", None), int):
            lines[source] = line
    return lines


def locate(root: Path, source: str, line: int) -> Json | None:
    """Find a line of a kernel's source, which starts at its def, in the bundle."""
    wanted = [text.strip() for text in source.rstrip().split("\n")]
    name = re.match(r"def (\w+)", source)
    for path in sorted(root.rglob("*.py")):
        lines = [text.strip() for text in linecache.getlines(str(path))]
        for start, text in enumerate(lines):
            if text == wanted[0] and lines[start : start + len(wanted)] == wanted:
                return frame(root, str(path), start + line, name[1] if name else "")
    return None
