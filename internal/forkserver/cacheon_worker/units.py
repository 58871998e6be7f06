"""Describes compiled device code for the host, which reads its registers and memory from the CUBIN."""

import base64
import importlib.util
import os
import re
import shutil
import subprocess
import tempfile
import types
from pathlib import Path

from .faults import OursError
from .wire import Json


def unit(compiler: str, cubin: bytes, ptx: str) -> Json:
    return {"compiler": compiler, "cubin": base64.b64encode(cubin).decode(), "ptx": ptx}


def assemble(ptx: str, ptxas: str) -> str:
    """Return the assembler's log, which alone tells spills from the rest of a kernel's stack."""
    target = re.findall(r"^\.target (\w+)", ptx, re.MULTILINE)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "k.ptx").write_text(ptx.rstrip("\0"))
        command = [ptxas, "-v", "-lineinfo", *(f"--gpu-name={name}" for name in target[:1]), "k.ptx"]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False).stderr


def has_stack(cubin: bytes) -> bool:
    """Look for a record of a frame's size that is not zero. A chance match only costs time."""
    return re.search(rb"\x04\x11\x08\x00....(?!\0\0\0\0)", cubin, re.DOTALL) is not None


def place(root: Path, code: types.CodeType) -> Json:
    file = Path(code.co_filename)
    return {"path": file.relative_to(root).as_posix(), "line": code.co_firstlineno} if file.is_relative_to(root) else {}


def toolkits() -> list[Path]:
    """Return the nvcc of each whole CUDA toolkit that the host found, the user's own first."""
    return [Path(path) for path in os.environ.get("CACHEON_NVCC", "").split(os.pathsep) if path]


def tools(name: str) -> list[str]:
    """Return each copy of one of NVIDIA's programs: Triton's, the toolkits' and that on PATH."""
    spec = importlib.util.find_spec("triton")
    folders = [Path(spec.origin).parent / "backends/nvidia/bin"] if spec and spec.origin else []
    found = (shutil.which(name, path=folder) for folder in (*(nvcc.parent for nvcc in toolkits()), *folders, None))
    return [path for path in found if path]


def disassemble(cubin: Path) -> str:
    for tool in tools("nvdisasm"):  # one that is older than the CUBIN refuses it
        done = subprocess.run([tool, "--print-code", cubin], capture_output=True, check=False)
        if done.returncode == 0:
            return done.stdout.decode(errors="replace")
    raise OursError("no nvdisasm here reads this machine code", "Run `cacheon setup`, which installs one.")
