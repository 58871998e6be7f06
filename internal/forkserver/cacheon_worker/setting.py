"""Makes the process around a kernel more like the engine's."""

import contextlib
from collections.abc import Iterator
from typing import NoReturn

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d

# The methods of a group that Torch's collectives end in.
COLLECTIVES = """allreduce allreduce_coalesced reduce broadcast barrier monitored_barrier gather scatter send recv
    recv_anysource allgather _allgather_base all_gather_single allgather_coalesced reduce_scatter _reduce_scatter_base
    reduce_scatter_single alltoall alltoall_base all_to_all_single""".split()


class WiderWorld(dist.ProcessGroup):
    """The default group of a world whose other ranks are busy elsewhere. Using it would hang."""

    def getBackendName(self) -> str:
        return "world"


def refuse(*_: object, **__: object) -> NoReturn:
    raise RuntimeError("a collective ran over the whole world, of which the kernel's group is a part: pass group=group")


for name in COLLECTIVES:
    setattr(WiderWorld, name, refuse)


def widen_world(first: int) -> None:
    """Make the default group the last part of a wider world, in which its ranks count from first."""
    state, group = distributed_c10d._world, distributed_c10d._get_default_group()
    size = first + group.size()
    world = WiderWorld(first + group.rank(), size)  # type: ignore[call-arg]
    state.pg_map[world], state.pg_backend_config[world] = state.pg_map[group], state.pg_backend_config[group]
    state.pg_group_ranks[world] = {rank: rank for rank in range(size)}
    state.pg_group_ranks[group] = {first + rank: rank for rank in range(group.size())}
    state.default_pg = world


@contextlib.contextmanager
def used_memory(wanted: bool) -> Iterator[None]:
    """Fill what torch.empty returns with NaN, as memory that an engine has used before may be."""
    if not wanted or torch.are_deterministic_algorithms_enabled():
        yield
        return
    # Torch fills new memory in this mode. The public switch would also import its compiler.
    torch._C._set_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch._C._set_deterministic_algorithms(False)
