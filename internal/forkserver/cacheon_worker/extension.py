"""Builds a bundle's CUDA sources into Torch extensions, with the validator's command."""

import ast
import contextlib
import fcntl
import hashlib
import importlib.util
import inspect
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
import types
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

from . import units
from .faults import Fault, OursError, frame
from .triton_cache import digest, intact
from .wire import Json

REFUSED = "candidate_kernel_does_not_compile"
FEATURE_SPECIFIC = ("90", "100", "101", "103", "120", "121")
DIAGNOSTIC = re.compile(r"^(\S[^(:\n]*)(?:\((\d+)\)|:(\d+)(?::\d+)?): (?:\w+ )?error\b.*", re.MULTILINE)
MISSING_HEADER = re.compile(r"^\S[^\n]*?:\d+:\d+: fatal error: (\S+): No such file", re.MULTILINE)
# Headers that the validator's toolkit and Torch have, and that a smaller installation may lack.
ARENA_HEADER = re.compile(r"(cu(da|blas|sparse|solver|rand|fft|dnn|b/)|nv|nccl|thrust/|cooperative_groups|c10/cuda/)")
TOOLCHAIN_HEADERS = ("cuda_runtime.h", "stddef.h", "stdlib.h", "cstdlib")
TORCH_HEADER = re.compile(rb"#\s*include\s*.(torch|ATen|c10)/")
# How nvcc and the host compiler say that the machine let one of their programs down.
STARVED = re.compile(r"Killed|signal 9|No space left|[Oo]ut of memory|memory exhausted")
BUILD_MEMORY = 6 << 30  # for one file that includes Torch's headers
TORCH = Path(torch.__file__).parent
TORCH_CUDA = torch.version.cuda  # read now, since a pretended GPU changes it
# Conda's Torch keeps its headers and libraries in the environment's own folders.
TORCH_HOME = TORCH if (TORCH / "include/ATen").is_dir() else Path(sys.prefix)
LIBRARIES = ("torch", "torch_python", "c10", *(("c10_cuda", "torch_cuda") if TORCH_CUDA else ()))


def target(architecture: str) -> str:
    number = architecture.removeprefix("sm")
    return f"sm_{number}{'a' if number in FEATURE_SPECIFIC else ''}"


def major(version: str) -> int:
    """Read the major release of CUDA from what `nvcc --version` printed."""
    return int(match[1]) if (match := re.search(r"release (\d+)", version)) else 0


def builds_at_once() -> int:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return max(1, min(os.cpu_count() or 1, memory // BUILD_MEMORY))


def build_all(root: Path, sources: list[str], architecture: str | None, cache: str) -> dict[str, Path]:
    """Return the library of each .cu file. None of the bundle's code runs."""
    files = [source for source in sources if source.endswith(".cu")]
    for file in files:
        if Path(file).stem in sys.modules:
            raise Fault("kernel_load_failed", f"{file} has the name of a module that is already imported")
    if not architecture:
        fix = "Verify it on a GPU. Without one, `cacheon compile` checks that they build."
        raise OursError("the bundle's CUDA sources were not built, as this run has no GPU", fix)
    builder = Builder(root, sources, architecture, cache)
    if TORCH_CUDA and major(builder.version) > (wanted := int(TORCH_CUDA.partition(".")[0])):
        # nvcc links its own CUDA runtime in, which the driver that serves this Torch may be too old for.
        fix = f"Put a toolkit for CUDA {wanted} on PATH or in CUDA_HOME."
        raise OursError(f"the bundle's CUDA sources were not built, as nvcc is newer than Torch's CUDA {wanted}", fix)
    with ThreadPoolExecutor(builds_at_once()) as threads:
        return dict(zip(files, threads.map(builder.library, files), strict=True))


def compile_all(root: Path, order: Json, architecture: str, cache: str) -> list[Json]:
    """Build each file of an order, and return its device code or its fault. None of the bundle's code runs."""
    builder = Builder(root, order["sources"], architecture, cache)

    def one(file: str) -> Json:
        try:
            library = builder.library(file, link=order["link"])
        except Fault as fault:
            return {"path": file, "fault": fault.fields}
        return {"path": file, "unit": json.loads(library.with_suffix(".json").read_text())}

    with ThreadPoolExecutor(builds_at_once()) as threads:
        return list(threads.map(one, order["files"]))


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


def stand_in(root: Path, sources: list[str], architecture: str, cache: str, called: Callable[[bool], None]) -> None:
    """Make each .cu file importable as a module whose functions check their arguments and launch nothing.

    Each call tells `called` whether it gave a made-up result.
    """
    from unittest.mock import MagicMock  # slow to import

    def call(name: str, signature: inspect.Signature | None) -> Callable[..., object]:
        def function(*args: object, **kwargs: object) -> object:
            try:
                _ = signature and signature.bind(*args, **kwargs)
            except TypeError as error:
                raise Fault("kernel_raised", f"TypeError: {name}(): {error}") from None
            gives = not signature or signature.return_annotation is not None
            called(gives)
            return MagicMock(name=name) if gives else None

        return function

    if not TORCH_CUDA:  # such a Torch lacks the functions that launch, and none is called
        sys.setdlopenflags(os.RTLD_LAZY)
    for file in (source for source in sources if source.endswith(".cu")):
        stem = Path(file).stem
        try:
            library = Builder(root, sources, architecture, cache).path(file)
            if not intact(str(library)):
                raise OursError("it was not built")
            load_all({file: library})
        except Fault as fault:
            if not isinstance(fault, OursError) and (TORCH_CUDA or "export function" in str(fault)):
                raise
            sys.modules[stem] = unknown = types.ModuleType(stem)
            vars(unknown)["__getattr__"] = lambda name: call(name, None)
            continue
        module = sys.modules[stem]
        module.__name__ = stem
        for name, value in list(vars(module).items()):
            if callable(value):
                setattr(module, name, call(f"{stem}.{name}", signature_of(value)))


def signature_of(function: object) -> inspect.Signature | None:
    """Read a signature from the line with which pybind11 begins a function's documentation."""
    line = re.sub(r"::|\bconst\b", "", str(function.__doc__).partition("\n")[0]).replace("<", "[")
    try:
        (head,) = ast.parse(f"def {re.sub(r'(?<!-)>', ']', line)}: pass").body
    except (SyntaxError, ValueError):
        return None
    if not isinstance(head, ast.FunctionDef) or head.args.vararg or head.args.kwarg or head.args.kwonlyargs:
        return None
    names, kind = [arg.arg for arg in head.args.posonlyargs + head.args.args], inspect.Parameter.POSITIONAL_OR_KEYWORD
    needed = len(names) - len(head.args.defaults)
    parameters = [
        inspect.Parameter(n, kind, default=inspect.Parameter.empty if i < needed else None) for i, n in enumerate(names)
    ]
    return inspect.Signature(parameters, return_annotation=None if line.endswith("-> None") else object)


def find_nvcc(architecture: str) -> Path:
    """Return the first nvcc that knows the architecture and, if any does, is of Torch's major release of CUDA."""

    def says(nvcc: Path, option: str) -> str:
        return subprocess.run([nvcc, option], capture_output=True, text=True, check=False).stdout

    code = target(architecture).removesuffix("a")
    able = [nvcc for nvcc in units.toolkits() if code in says(nvcc, "--list-gpu-code").split()]
    if not able:
        lack = f"no nvcc here knows {architecture}" if units.toolkits() else "nvcc is missing"
        fix = "Run `cacheon setup`, or put a CUDA toolkit on PATH or in CUDA_HOME."
        raise OursError(f"the bundle's CUDA sources were not built, as {lack}", fix)
    release = f"release {str(TORCH_CUDA).partition('.')[0]}."
    return next((nvcc for nvcc in able if release in says(nvcc, "--version")), able[0])


class SourceError(Fault):
    """An error at a line of the bundle's, which another build would meet too."""


def seal(*paths: Path) -> None:
    for path in paths:
        Path(f"{path}.sha256").write_text(digest(str(path)))


class Builder:
    def __init__(self, root: Path, sources: list[str], architecture: str, cache: str) -> None:
        self.root = root
        self.sources = sources
        self.nvcc = find_nvcc(architecture)
        self.python_include = Path(sysconfig.get_path("include"))
        # The validator asks for C++17, which the headers of later releases of Torch refuse.
        standard = 20 if "202002L" in (TORCH_HOME / "include/ATen/ATen.h").read_text() else 17
        self.flags = [
            *("-O3", "--use_fast_math", f"--std=c++{standard}", "-Xcompiler=-fPIC", f"-arch={target(architecture)}"),
            f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}",
            *(f"-I{TORCH_HOME}/include", f"-I{TORCH_HOME}/include/torch/csrc/api/include", f"-I{self.python_include}"),
        ]
        if not TORCH_CUDA:  # it has the headers for CUDA, except for one that its build would have written
            self.flags.append("-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE")
        self.version = subprocess.run([self.nvcc, "--version"], capture_output=True, text=True, check=False).stdout
        contents = [(source, (root / source).read_bytes()) for source in sorted(sources)]
        self.identity = repr((self.version, torch.__version__, sys.version, self.flags, contents))
        self.folder = Path(cache, "extensions") if cache else Path.home().parent
        with contextlib.suppress(OSError):
            self.folder.mkdir(parents=True, exist_ok=True)
        if not os.access(self.folder, os.W_OK):
            self.folder = Path.home().parent  # the session's, which its ranks share

    def path(self, file: str, *, link: bool = True) -> Path:
        name = "cacheon_cuda_" + hashlib.sha256(f"{file}\0{link}\0{self.identity}".encode()).hexdigest()
        return self.folder / f"{name}.{'so' if link else 'o'}"

    def library(self, file: str, *, link: bool = True) -> Path:
        """Return the built file. Its device code is described beside it, in a file that ends in .json."""
        library = self.path(file, link=link)
        described, refused = library.with_suffix(".json"), library.with_suffix(".refused")
        with open(library.with_suffix(".lock"), "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if intact(str(refused)):
                raise Fault(**json.loads(refused.read_text()))
            if not (intact(str(library)) and intact(str(described))):
                with tempfile.TemporaryDirectory() as work:
                    try:
                        described.write_text(json.dumps(self.build(file, library.stem, Path(work), link=link)))
                    except SourceError as error:
                        refused.write_text(json.dumps(error.fields))
                        seal(refused)
                        raise
                    shutil.copy(Path(work, "out"), library.with_suffix(".part"))
                library.with_suffix(".part").rename(library)
                seal(library, described)
        return library

    def build(self, file: str, name: str, work: Path, *, link: bool) -> Json:
        built, log = self.run_nvcc(os.path.join(".", file), name, work, link=link)
        if not built:
            raise self.blame(file, log, name, work, link=link)
        if link:
            self.check_includes(file, (work / "out.d").read_text())
        if file.endswith(".ptx"):
            return units.unit("nvcc", (work / "out").read_bytes(), (self.root / file).read_text()) | {"log": log}
        # The CUBIN of a link step, if one was kept, holds no kernel.
        cubin = max(work.glob("*.cubin"), key=lambda path: ("dlink" not in path.name, path.stat().st_size))
        ptx = max(work.glob("*.ptx"), key=lambda path: ("a.ptx" in path.name, path.stat().st_size))
        return units.unit("nvcc", cubin.read_bytes(), ptx.read_text(errors="replace")) | {"log": log}

    def blame(self, file: str, log: str, name: str, work: Path, *, link: bool) -> Fault:
        """Return the fault of a failed build. It is the bundle's only if the same command builds a file of ours."""
        if (missing := MISSING_HEADER.search(log)) and missing[1] == "Python.h":
            return OursError(f"Python.h is not in {self.python_include}", "Install Python's development headers.")
        if missing and (not link or ARENA_HEADER.match(missing[1])):
            return OursError(f"nvcc finds no {missing[1]} here, which the arena may have")
        found = [(os.path.normpath(d[1]), int(d[2] or d[3]), d[0]) for d in DIAGNOSTIC.finditer(log)]
        if not found and STARVED.search(log):
            return OursError(f"nvcc ran out of memory or disk: {first_error(log)}")
        own = [diagnostic for diagnostic in found if diagnostic[0] in self.sources]
        # Torch's headers take a minute, so they are tried only if the first error lies outside the bundle.
        in_headers = found and found[0] not in own
        uses_torch = any(TORCH_HEADER.search((self.root / source).read_bytes()) for source in self.sources)
        headers = "#include <torch/extension.h>\n" if in_headers and uses_torch else ""
        (work / "control.cu").write_text(headers)
        built, control = self.run_nvcc(str(work / "control.cu"), name, work, link=link)
        if not built:
            return OursError(f"nvcc cannot build a file of ours here either: {first_error(control)}")
        print(log[:2000], file=sys.stderr)
        path, line, text = own[0] if own else (file, 0, ": " + first_error(log))
        message = "nvcc: " + text.partition(": ")[2].removeprefix("error: ")
        kind = SourceError if own and not missing else Fault
        return kind(REFUSED, message, trace=[frame(self.root, str(self.root / path), line)])

    def run_nvcc(self, source: str, name: str, work: Path, *, link: bool) -> tuple[bool, str]:
        """Build out, out.d, and the PTX and CUBIN, in the folder. Return whether that worked, and the log."""
        command = [
            str(self.nvcc),
            *self.flags,
            "-Xptxas=-v",
            "--keep",
            "--keep-dir",
            str(work),
            "-o",
            str(work / "out"),
        ]
        command += ["--threads=2", f"-DTORCH_EXTENSION_NAME={name}"]  # a target such as sm_90a is compiled twice
        if link:
            command += ["-shared", "-MD", "-MF", str(work / "out.d"), "-MT", name, source]
            command += [f"-L{folder}/lib" for folder in (TORCH, TORCH_HOME, self.nvcc.parent.parent)]
            command += [f"-l{library}" for library in LIBRARIES]
        else:
            command += ["-cubin", source] if source.endswith(".ptx") else ["-c", "-x", "cu", source]
        environment = {"PATH": os.environ.get("PATH", os.defpath), "HOME": "/nonexistent", "TZ": "UTC"}
        environment |= {"LANG": "C", "LC_ALL": "C", "SOURCE_DATE_EPOCH": "0"}
        environment |= dict.fromkeys(("TEMP", "TMP", "TMPDIR"), str(work))
        done = subprocess.run(command, cwd=self.root, env=environment, capture_output=True, check=False)
        if done.returncode in (-signal.SIGKILL, 128 + signal.SIGKILL, signal.SIGKILL):  # nvcc passes a tool's status on
            raise OursError("nvcc was killed, most likely for want of memory")
        return done.returncode == 0, (done.stderr + done.stdout).decode(errors="replace")

    def check_includes(self, unit: str, rule: str) -> None:
        words = re.findall(r"(?:\\ |[^\s\\])+", rule.partition(":")[2])
        included = {word: (self.root / word.replace("\\ ", " ")).resolve() for word in words}
        # The toolkit's and the host compiler's folders are known by headers that every unit gets.
        system = [path.parent for path in included.values() if path.name in TOOLCHAIN_HEADERS]
        allowed = [TORCH, self.python_include, Path(sys.prefix), Path("/usr/include"), Path("/usr/lib")]
        allowed.append(self.nvcc.parent.parent / "include")
        allowed += [folder for folder in system if not folder.is_relative_to(self.root.resolve())]
        allowed = [path.resolve() for path in [*allowed, *(self.root / source for source in self.sources)]]
        for word, path in included.items():
            if not any(path.is_relative_to(folder) for folder in allowed):
                message = f"{unit} includes {word}, which is neither a declared CUDA source nor a system header"
                raise Fault(REFUSED, message)


def first_error(log: str) -> str:
    return next((line for line in log.splitlines() if re.search("error|fatal|cannot find", line)), log.strip()[-200:])
