"""Turns an exception into a fault: its kind, and the bundle's lines that led to it."""

import contextlib
import linecache
import re
import traceback
from pathlib import Path

import torch

from . import facility
from .wire import Json


class Fault(Exception):
    """A fault whose kind is known where it is raised."""

    def __init__(self, kind: str, message: str, **fields: object) -> None:
        super().__init__(message)
        self.fields: Json = {"kind": kind, "message": message, **fields}


class OursError(Fault):
    """The machine or the worker is at fault. The host believes this only until the bundle's code has run."""

    def __init__(self, message: str, fix: str = "") -> None:
        super().__init__("environment_unavailable", message, blame="infrastructure", fix=fix)


def describe(error: BaseException, op: str, root: Path, device: torch.device) -> Json:
    """Say what happened. Whose fault it is, the host finds out by trying the facilities in "uses"."""
    fault: Json = {"kind": "kernel_raised", "message": summary(error), "trace": bundle_frames(error, root)}
    with contextlib.suppress(Exception):  # the bundle may have broken what this relies on
        fault["uses"] = facility.used(error, root)
    if isinstance(error, Fault):
        fault |= error.fields
    elif refused_by_triton(error):
        fault |= triton_fault(error, root, fault["trace"])
    elif op == "load":
        fault |= {"kind": "kernel_load_failed", "fix": import_advice(error, root)}
    elif op == "build":
        fault |= OursError(fault["message"]).fields
    if op == "capture":
        fault["fatal"] = True  # Torch's allocator and generators do not recover from a broken capture
    elif device.type == "cuda":
        try:
            torch.cuda.synchronize(device)
        except RuntimeError as sticky:
            fault |= {"kind": "device_fault", "message": summary(sticky), "fatal": True}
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


def frame(root: Path, file: str, line: int, function: str = "") -> Json:
    path = Path(file).relative_to(root).as_posix()
    return {"path": path, "line": line, "function": function, "text": linecache.getline(file, line).strip()}


def bundle_frames(error: BaseException, root: Path) -> list[Json]:
    places = [(f.f_code.co_filename, line or 0, f.f_code.co_name) for f, line in traceback.walk_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.filename:
        places.append((error.filename, error.lineno or 0, ""))
    return [frame(root, *place) for place in places[-200:] if Path(place[0]).is_relative_to(root)]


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
    for link in facility.causes(error):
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
