"""Names the facilities that a failing call was using, and tries them with code of ours.

The text and the class of an exception are the bundle's to choose, so only where it
was raised is read. A name decides nothing either: the host has a fresh worker, which
loads no bundle, try it. If that works, the fault is the bundle's.
"""

import ast
import dis
import importlib
import linecache
import os
import runpy
import tempfile
import traceback
import types
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
import torch.distributed as dist

from . import arena

# The facility behind each module, and the modules below it. The first match holds.
MODULES = {
    "torch.distributed._symmetric_memory": "symmetric_memory",
    "torch._inductor": "inductor",
    **dict.fromkeys(("triton.backends", "triton.compiler", "triton.knobs", "triton.testing"), "triton"),
    **{f"triton.runtime.{name}": "triton" for name in ("autotuner", "build", "cache", "driver")},
    **dict.fromkeys(("torch.cuda", "torch.accelerator", "torch.utils.cpp_extension"), "gpu"),
    **dict.fromkeys(("cuda", "cutlass", "deep_gemm", "tvm_ffi"), "gpu"),
    **{library: f"library:{library}" for library in ("flashinfer", "sgl_kernel")},
}
# Torch's attributes and keywords that reach the GPU with no Python frame in between.
GPU_WORDS = frozenset("cuda pin_memory record_stream Stream Event CUDAGraph".split())
# About what compiling one kernel writes, with room to spare.
DISK_BYTES = 4 << 20

TRITON_KERNEL = """
import triton
import triton.language as tl

@triton.jit
def trial(p):
    tl.store(p + tl.arange(0, 16), 1.0)
"""


def used(error: BaseException, root: Path) -> list[str]:
    """Return the facilities in use where the error, and those that led to it, were raised."""
    names: list[str] = []
    for link in causes(error):
        stack = list(traceback.walk_tb(link.__traceback__))
        own = [i for i, (f, _) in enumerate(stack) if Path(f.f_code.co_filename).is_relative_to(root)]
        below = [f for f, _ in stack[own[-1] + 1 if own else 0 :]]
        for frame in below:
            names += in_library(frame)
        tb = link.__traceback__
        while tb:
            names += at_instruction(tb, last=bool(own) and tb.tb_frame is stack[own[-1]][0])
            tb = tb.tb_next
    return list(dict.fromkeys(names))


def causes(error: BaseException) -> Iterator[BaseException]:
    """Yield the error and what led to it, outermost first."""
    link: BaseException | None = error
    for _ in range(32):
        if link is None:
            return
        yield link
        link = link.__cause__ or link.__context__


def in_library(frame: types.FrameType) -> Iterator[str]:
    module, function = f"{frame.f_globals.get('__name__')}.", frame.f_code.co_name
    if module == "triton.runtime.jit." and function in ("run", "create_binder"):
        yield "triton"
    elif module == "torch.distributed.distributed_c10d." and function in COLLECTIVES:
        yield collective_name(function, frame.f_locals)
    elif module == "torch._ops." and function in ("__call__", "redispatch"):
        if name := getattr(frame.f_locals.get("self"), "_qualified_op_name", None) or frame.f_locals["self"].name():
            yield from operator(name)
    elif name := next((name for prefix, name in MODULES.items() if module.startswith(prefix + ".")), None):
        yield name


def at_instruction(tb: types.TracebackType, *, last: bool) -> Iterator[str]:
    """Yield what a failing import, or the bundle's last line, was using that has no Python frames."""
    code = tb.tb_frame.f_code
    instructions = [i for i in dis.get_instructions(code) if i.offset <= tb.tb_lasti]
    if not instructions:
        return
    failed = instructions[-1]
    if failed.opname == "IMPORT_NAME" and (library := failed.argval.partition(".")[0]) in arena.LIBRARIES:
        yield f"import:{library}"
    elif last and failed.opname in ("LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM") and failed.argval.startswith("_cuda_"):
        yield "gpu"
    elif last and "CALL" in failed.opname:
        for node in ast.walk(ast.parse("".join(linecache.getlines(code.co_filename)))):
            if isinstance(node, ast.Call) and node.lineno <= tb.tb_lineno <= (node.end_lineno or 0):
                yield from called(node)


def called(call: ast.Call) -> Iterator[str]:
    name = call.func.attr if isinstance(call.func, ast.Attribute) else ""
    if GPU_WORDS & {name, *(keyword.arg for keyword in call.keywords)}:
        yield "gpu"
    elif name == "import_module" and call.args and isinstance(first := call.args[0], ast.Constant):
        if (library := str(first.value).partition(".")[0]) in arena.LIBRARIES:
            yield f"import:{library}"
    elif name:
        yield from operator(f"aten::{name}")


def operator(name: str) -> Iterator[str]:
    """Yield the facility of an operator that has no kernel for the CPU."""
    namespace, _, rest = name.partition("::")
    if namespace == "symm_mem":
        yield "symmetric_memory"
    schemas = torch._C._jit_get_schemas_for_operator(f"{namespace}::{rest.partition('.')[0]}")
    overloads = [f"{s.name}.{s.overload_name}".rstrip(".") for s in schemas]
    dispatched = [overload for overload in overloads if torch._C._dispatch_has_kernel(overload)]
    if dispatched and not any(torch._C._dispatch_has_computed_kernel_for_dispatch_key(o, "CPU") for o in dispatched):
        yield "gpu"


def collective_name(function: str, arguments: dict[str, object]) -> str:
    """Name a collective with what backends differ in: the reduction, the dtype, and a leading axis of ranks."""
    tensors = [value for value in arguments.values() if isinstance(value, torch.Tensor)]
    op = next((n for n in ("AVG", "MAX", "MIN", "PRODUCT") if arguments.get("op") == getattr(dist.ReduceOp, n)), "SUM")
    dtype = str(tensors[0].dtype).removeprefix("torch.") if tensors else "float32"
    stacked = len(tensors) > 1 and tensors[0].dim() != tensors[1].dim()
    return f"collective:{function}:{op}:{dtype}:{'stacked' if stacked else 'flat'}"


def attempt(name: str, device: torch.device) -> None:
    """Use a facility, and raise whatever that raises. Every rank of a group must try the same one."""
    kind, *details = name.split(":")
    trial = TRIALS.get(kind)
    if trial and len(details) == trial.__code__.co_argcount - 1:
        trial(device, *details)
        if device.type == "cuda":
            torch.cuda.synchronize(device)


def try_basics(device: torch.device) -> None:
    """What any call may need: the device, the private folder and the group."""
    torch.ones(8, device=device).add_(1).sum().item()
    with tempfile.TemporaryFile() as file:
        file.write(os.urandom(DISK_BYTES))
        file.flush()
    if dist.is_initialized():
        try_collective(device, "all_reduce", "SUM", "float32", "flat")


def try_gpu(device: torch.device) -> None:
    if device.type != "cuda":
        raise RuntimeError("this run is on the CPU")
    stream = torch.cuda.Stream(device)
    with torch.cuda.stream(stream):
        x = torch.ones(8, 8).pin_memory().to(device)
        (x @ x).sum()
    stream.record_event(torch.cuda.Event()).synchronize()


def try_memory(device: torch.device, size: str) -> None:
    torch.empty(int(size), dtype=torch.uint8, device=device)


def try_import(_: torch.device, library: str) -> None:
    if library in arena.LIBRARIES:
        importlib.import_module(library)


def try_library(device: torch.device, library: str) -> None:
    """Launch a kernel that both libraries have, since a build may lack this GPU."""
    try_gpu(device)
    if library in arena.LIBRARIES:
        importlib.import_module(library).silu_and_mul(torch.ones(8, 256, dtype=torch.float16, device=device))


def try_triton(device: torch.device) -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TRITON_CACHE_DIR"] = folder  # so that the compiler is tried too
        source = Path(folder, "trial.py")
        source.write_text(TRITON_KERNEL)
        runpy.run_path(str(source))["trial"][(1,)](torch.zeros(16, device=device))


def try_inductor(device: torch.device) -> None:
    torch.compile(lambda x: x.sin() + 1)(torch.ones(8, device=device))


def try_symmetric_memory(device: torch.device) -> None:
    if device.type != "cuda":
        raise RuntimeError("this run is on the CPU")
    module = importlib.import_module("torch.distributed._symmetric_memory")
    module.rendezvous(module.empty(1024, device=device), dist.group.WORLD.group_name).barrier()  # type: ignore[union-attr]


def try_collective(device: torch.device, function: str, op: str, dtype: str, layout: str) -> None:
    if not dist.is_initialized() or function not in COLLECTIVES:
        return  # the slot has no group, in the arena either
    ranks = dist.get_world_size()
    one = torch.ones(ranks * 2, device=device).to(getattr(torch, dtype))
    every = torch.ones(ranks, ranks * 2, device=device).to(one.dtype)
    whole = every if layout == "stacked" else every.flatten()
    COLLECTIVES[function](getattr(dist, function), one, whole, list(every), getattr(dist.ReduceOp, op))


def ring(one: torch.Tensor) -> None:
    rank, ranks = dist.get_rank(), dist.get_world_size()
    send = dist.P2POp(dist.isend, one, (rank + 1) % ranks)
    for work in dist.batch_isend_irecv([send, dist.P2POp(dist.irecv, one.clone(), (rank - 1) % ranks)]):
        work.wait()


# Each gets the function, one rank's tensor, all ranks' in one tensor and in a list, and the reduction.
COLLECTIVES: dict[str, Callable[..., object]] = {
    "all_reduce": lambda f, one, whole, each, op: f(one, op),
    "all_reduce_coalesced": lambda f, one, whole, each, op: f(each, op),
    "reduce": lambda f, one, whole, each, op: f(one, 0, op),
    "broadcast": lambda f, one, whole, each, op: f(one, 0),
    "barrier": lambda f, one, whole, each, op: f(),
    "all_gather": lambda f, one, whole, each, op: f(each, one),
    "reduce_scatter": lambda f, one, whole, each, op: f(one, each, op),
    "all_to_all": lambda f, one, whole, each, op: f([t.clone() for t in each], each),
    "all_to_all_single": lambda f, one, whole, each, op: f(one.clone(), one),
    "gather": lambda f, one, whole, each, op: f(one, each if dist.get_rank() == 0 else None, 0),
    "scatter": lambda f, one, whole, each, op: f(one, each if dist.get_rank() == 0 else None, 0),
    **dict.fromkeys(("all_gather_into_tensor", "all_gather_single"), lambda f, one, whole, each, op: f(whole, one)),
    **dict.fromkeys(
        ("reduce_scatter_tensor", "reduce_scatter_single"), lambda f, one, whole, each, op: f(one, whole, op)
    ),
    **dict.fromkeys(("send", "recv", "isend", "irecv", "batch_isend_irecv"), lambda f, one, *_: ring(one)),
}

TRIALS: dict[str, Callable[..., None]] = {
    "basics": try_basics,
    "gpu": try_gpu,
    "memory": try_memory,
    "import": try_import,
    "library": try_library,
    "triton": try_triton,
    "inductor": try_inductor,
    "symmetric_memory": try_symmetric_memory,
    "collective": try_collective,
}
