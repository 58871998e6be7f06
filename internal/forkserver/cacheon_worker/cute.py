"""Has CuTe DSL compile for the pretended GPU, and launch nothing."""

import importlib.machinery
import os
import re
import sys
import tempfile
import traceback
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import extension, facility, faults, units

if TYPE_CHECKING:
    from .tracing import Tracer

# The DSL's modules that define compiled functions, each with the methods that would reach the driver.
EXECUTORS = (
    "cutlass.base_dsl.jit_executor",
    "cutlass.cutlass_dsl.cuda_jit_executor",
    "cutlass.cutlass_dsl.tvm_ffi_provider",
)
# The address of dynamicSmemBytes in a cudaLaunchConfig_t.
SHARED_FIELD = re.compile(r"(%\w+) = llvm.getelementptr .*\[0, 2\] .*struct<\(array<3 x i32>, array<3 x i32>, i64,")
COLOUR = re.compile(r"\x1b\[[\d;]*m")

TRIAL = """
import cutlass.cute as cute

@cute.kernel
def trial():
    cute.arch.barrier()

@cute.jit
def launch():
    trial().launch(grid=(1, 1, 1), block=(32, 1, 1))
"""


def attempt(_: object) -> None:
    """Compile a kernel of ours."""
    folder = tempfile.mkdtemp()
    Path(folder, "cacheon_trial.py").write_text(TRIAL)
    sys.path.append(folder)
    importlib.import_module("cacheon_trial").launch()


def trace(tracer: "Tracer", architecture: str) -> None:
    """Arrange for the DSL to be adapted if the bundle imports it."""
    os.environ.update(
        CUTE_DSL_ARCH=extension.target(architecture), CUTE_DSL_KEEP="ptx,cubin", CUTE_DSL_DUMP_DIR=tempfile.mkdtemp()
    )
    warnings.filterwarnings("ignore", "Cache is disabled")

    class Finder:
        def find_spec(self, name: str, path: Any = None, _: object = None) -> Any:
            spec: Any = importlib.machinery.PathFinder.find_spec(name, path) if name in EXECUTORS else None
            if spec:
                execute = spec.loader.exec_module

                def execute_and_adapt(module: Any) -> None:
                    execute(module)
                    adapt(module, tracer)

                spec.loader.exec_module = execute_and_adapt
            return spec

    sys.meta_path.insert(0, Finder())


def adapt(module: Any, tracer: "Tracer") -> None:
    def launch(compiled: Any, *_: object, **__: object) -> int:
        tracer.launched = True
        if (cubin := compiled.__cubin__) and not vars(compiled).get("_cacheon_reported"):
            vars(compiled)["_cacheon_reported"] = True
            cubin = cubin if isinstance(cubin, bytes) else Path(cubin).read_bytes()
            ptx = compiled.__ptx__ or ""
            ptx = ptx if "\n" in ptx or not ptx else Path(ptx).read_text()
            tracer.units.append(unit := units.unit("cute", cubin, ptx) | {"asked": asked(str(compiled.ir_module))})
            if units.has_stack(cubin) and (ptxas := units.tools("ptxas")):
                unit["log"] = units.assemble(ptx, ptxas[0])
        return 0

    for cls in vars(module).values():
        if isinstance(cls, type) and cls.__module__ == module.__name__ and hasattr(cls, "__cubin__"):
            adapted: Any = cls
            adapted.run_compiled_program, adapted.to = launch, lambda compiled, *_, **__: compiled
            if "TVMFFI" in cls.__name__:  # these check their arguments in compiled code
                adapted.__call__ = launch


def asked(module: str) -> dict[str, int]:
    """Read the dynamic shared memory of each kernel from the host's LLVM code, where it is a constant."""
    sizes: dict[str, int] = {}
    for function in module.split("llvm.func ")[1:]:
        constants = dict(re.findall(r"(%\w+) = llvm.mlir.constant\((\d+) : i64\)", function))
        fields, size = SHARED_FIELD.findall(function), 0
        for value, field, kernel in re.findall(r"llvm.store (%\w+), (%\w+)|addressof @kernels_(\w+)", function):
            if field in fields:
                size = int(constants.get(value, 0))
            elif kernel:
                sizes[kernel] = max(sizes.get(kernel, 0), size)
    return sizes


def refusal(error: BaseException, root: Path) -> faults.Fault | None:
    """Return the fault for an error that the DSL raised while it compiled the bundle's code or bound a call."""
    links = list(facility.causes(error))
    frames = [frame for link in links for frame, _ in traceback.walk_tb(link.__traceback__)]
    compiling = any(
        str(frame.f_globals.get("__name__")).startswith("cutlass.") and frame.f_code.co_name in ("_func", "_compile")
        for frame in frames
    )
    text = COLOUR.sub("", str(error)).replace(f"{root}/", "")
    miscalled = type(error).__module__.startswith("cutlass.") and "error[CALL_" in text
    if not (compiling or miscalled) or any(isinstance(e, ImportError) or "Cuda" in type(e).__name__ for e in links):
        return None
    trace = max((faults.bundle_frames(link, root) for link in links), key=len)
    if (named := re.search(r"--> (\S+\.py):(\d+)", text)) and (root / named[1]).is_file() and named[1][0] != "/":
        trace.append(faults.frame(root, str(root / named[1]), int(named[2])))
    reasons = re.findall(r"^\s*error\S*: (.*)", text, re.MULTILINE)
    message = f"CuTe DSL: {reasons[-1] if reasons else faults.summary(links[-1])}"
    return faults.Fault(extension.REFUSED, COLOUR.sub("", message), trace=trace, uses=["cute"])
