"""Builds a bundle's CUDA sources into Torch extensions, with the validator's command."""

import contextlib
import fcntl
import hashlib
import importlib.util
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

from .faults import Fault, OursError, frame
from .triton_cache import digest, intact

REFUSED = "candidate_kernel_does_not_compile"
FEATURE_SPECIFIC = ("90", "100", "101", "103", "120", "121")
DIAGNOSTIC = re.compile(r"^(\S[^(:\n]*)(?:\((\d+)\)|:(\d+)(?::\d+)?): (?:\w+ )?error\b.*", re.MULTILINE)
TOOLCHAIN_HEADERS = ("cuda_runtime.h", "stddef.h", "stdlib.h", "cstdlib")
TORCH_HEADER = re.compile(rb"#\s*include\s*.(torch|ATen|c10)/")
TORCH = Path(torch.__file__).parent


def build_all(root: Path, sources: list[str], architecture: str | None, cache: str) -> dict[str, Path]:
    """Return the library of each .cu file. None of the bundle's code runs."""
    units = [source for source in sources if source.endswith(".cu")]
    for unit in units:
        if Path(unit).stem in sys.modules:
            raise Fault("kernel_load_failed", f"{unit} has the name of a module that is already imported")
    if not architecture:
        raise OursError("the bundle's CUDA sources were not built, as this run has no GPU", "verify it on a GPU")
    builder = Builder(root, sources, architecture, cache)
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        return dict(zip(units, threads.map(builder.library, units), strict=True))


def load_all(libraries: dict[str, Path]) -> None:
    """Make each library importable by the stem of its source."""
    for unit, library in libraries.items():
        spec = importlib.util.spec_from_file_location(library.stem, library)
        assert spec and spec.loader
        try:
            module = importlib.util.module_from_spec(spec)
        except ImportError as error:
            fix = "define PYBIND11_MODULE(TORCH_EXTENSION_NAME, m), and use only Torch's and CUDA's symbols"
            raise Fault("kernel_load_failed", f"{unit} was built but does not load: {error}", fix=fix) from error
        spec.loader.exec_module(module)
        sys.modules[Path(unit).stem] = module


def find_tool(name: str) -> Path:
    home = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    if path := shutil.which(name) or shutil.which(name, path=os.path.join(home, "bin")):
        return Path(path)
    fix = "install the CUDA toolkit, and put it on PATH or name it in CUDA_HOME"
    raise OursError(f"the bundle's CUDA sources were not built, as {name} is missing", fix)


class Builder:
    def __init__(self, root: Path, sources: list[str], architecture: str, cache: str) -> None:
        self.root = root
        self.sources = sources
        self.nvcc = find_tool("nvcc")
        find_tool("ptxas")
        self.python_include = Path(sysconfig.get_path("include"))
        if not (self.python_include / "Python.h").exists():
            raise OursError(f"Python.h is not in {self.python_include}", "install Python's development headers")
        number = architecture.removeprefix("sm")
        self.flags = [
            *("-O3", "--use_fast_math", "--std=c++17", "-Xcompiler=-fPIC", "-shared"),
            f"-arch=sm_{number}{'a' if number in FEATURE_SPECIFIC else ''}",
            f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}",
            *(f"-I{TORCH}/include", f"-I{TORCH}/include/torch/csrc/api/include", f"-I{self.python_include}"),
        ]
        version = subprocess.run([self.nvcc, "--version"], capture_output=True, text=True, check=False).stdout
        contents = [(source, (root / source).read_bytes()) for source in sorted(sources)]
        self.identity = repr((version, torch.__version__, sys.version, self.flags, contents))
        self.folder = Path(cache, "extensions") if cache else Path.home().parent
        with contextlib.suppress(OSError):
            self.folder.mkdir(parents=True, exist_ok=True)
        if not os.access(self.folder, os.W_OK):
            self.folder = Path.home().parent  # the session's, which its ranks share

    def library(self, unit: str) -> Path:
        name = "cacheon_cuda_" + hashlib.sha256(f"{unit}\0{self.identity}".encode()).hexdigest()
        library = self.folder / f"{name}.so"
        with open(self.folder / f"{name}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not intact(str(library)):
                with tempfile.TemporaryDirectory() as work:
                    shutil.copy(self.build(unit, name, Path(work)), library.with_suffix(".part"))
                library.with_suffix(".part").rename(library)
                Path(f"{library}.sha256").write_text(digest(str(library)))
        return library

    def build(self, unit: str, name: str, work: Path) -> Path:
        log = self.run_nvcc(os.path.join(".", unit), name, work)
        if log is None:
            self.check_includes(unit, (work / "out.d").read_text())
            return work / "out.so"
        # The bundle is blamed only if the same command can build a file of ours, with Torch's headers if it has them.
        uses_torch = any(TORCH_HEADER.search((self.root / source).read_bytes()) for source in self.sources)
        (work / "control.cu").write_text("#include <torch/extension.h>\n" if uses_torch else "")
        if (control := self.run_nvcc(str(work / "control.cu"), name, work)) is not None:
            raise OursError(f"nvcc cannot build a Torch extension here: {first_error(control)}")
        print(log[:2000], file=sys.stderr)
        for found in DIAGNOSTIC.finditer(log):
            if (path := os.path.normpath(found[1])) in self.sources:
                place = frame(self.root, str(self.root / path), int(found[2] or found[3]))
                raise Fault(REFUSED, f"nvcc: {found[0].partition(': ')[2]}", trace=[place])
        raise Fault(REFUSED, f"nvcc: {first_error(log)}", trace=[frame(self.root, str(self.root / unit), 0)])

    def run_nvcc(self, source: str, name: str, work: Path) -> str | None:
        """Build out.so and out.d in the folder. Return the log if that fails."""
        command = [str(self.nvcc), *self.flags, "-MD", "-MF", str(work / "out.d"), "-MT", name]
        command += [f"-DTORCH_EXTENSION_NAME={name}", source, f"-L{TORCH}/lib"]
        command += ["-ltorch", "-ltorch_python", "-lc10", "-lc10_cuda", "-ltorch_cuda", "-o", str(work / "out.so")]
        environment = {"PATH": os.environ.get("PATH", os.defpath), "HOME": "/nonexistent", "TZ": "UTC"}
        environment |= {"LANG": "C", "LC_ALL": "C", "SOURCE_DATE_EPOCH": "0"}
        environment |= dict.fromkeys(("TEMP", "TMP", "TMPDIR"), str(work))
        done = subprocess.run(command, cwd=self.root, env=environment, capture_output=True, check=False)
        if done.returncode in (-signal.SIGKILL, 128 + signal.SIGKILL, signal.SIGKILL):  # nvcc passes a tool's status on
            raise OursError("nvcc was killed, most likely for want of memory")
        return (done.stderr + done.stdout).decode(errors="replace") if done.returncode else None

    def check_includes(self, unit: str, rule: str) -> None:
        words = re.findall(r"(?:\\ |[^\s\\])+", rule.partition(":")[2])
        included = {word: (self.root / word.replace("\\ ", " ")).resolve() for word in words}
        # The toolkit's and the host compiler's folders are known by headers that every unit gets.
        system = [path.parent for path in included.values() if path.name in TOOLCHAIN_HEADERS]
        allowed = [TORCH, self.python_include, Path(sys.prefix), Path("/usr/include"), Path("/usr/lib")]
        allowed += [folder for folder in system if not folder.is_relative_to(self.root.resolve())]
        allowed = [path.resolve() for path in [*allowed, *(self.root / source for source in self.sources)]]
        for word, path in included.items():
            if not any(path.is_relative_to(folder) for folder in allowed):
                message = f"{unit} includes {word}, which is neither a declared CUDA source nor a system header"
                raise Fault(REFUSED, message)


def first_error(log: str) -> str:
    return next((line for line in log.splitlines() if re.search("error|fatal|cannot find", line)), log.strip()[-200:])
