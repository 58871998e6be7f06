"""Acts out a CUDA graph on the CPU: records the operations of one run, and repeats them on the same memory.

As in a graph, no Python of the run is repeated. Every number, shape and branch stays as it was when
recorded, and only the contents of tensors change.
"""

import contextlib
import functools
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

aten = torch.ops.aten


class Place(NamedTuple):
    """The memory that a tensor viewed when it was recorded. The tensor itself may be pointed elsewhere later."""

    storage: torch.UntypedStorage
    offset: int
    shape: torch.Size
    stride: tuple[int, ...]
    dtype: torch.dtype

    @staticmethod
    def of(tensor: torch.Tensor) -> "Place":
        offset = int(tensor.storage_offset())
        return Place(tensor.untyped_storage(), offset, tensor.shape, tensor.stride(), tensor.dtype)

    def tensor(self) -> torch.Tensor:
        return torch.empty(0, dtype=self.dtype).set_(self.storage, self.offset, self.shape, self.stride)

    def has_owner(self) -> bool:
        """Report whether a tensor still holds the memory. All places in it together count as one user."""
        return bool(torch._C._storage_Use_Count(self.storage._cdata) > 1)


def each(value: Any, kind: type, change: Callable[[Any], object]) -> Any:
    """Return a copy of some arguments in which every value of a kind is changed."""
    if isinstance(value, kind):
        return change(value)
    if type(value) in (tuple, list):
        return type(value)([each(item, kind, change) for item in value])
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(each(item, kind, change) for item in value)
    if type(value) is dict:
        return {key: each(item, kind, change) for key, item in value.items()}
    return value


def tensors_in(value: object) -> list[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        return [value]
    found: list[torch.Tensor] = []
    each(value, torch.Tensor, found.append)
    return found


class Host:
    """Knows which tensors would be in the host's memory if the model were on a GPU."""

    def __init__(self) -> None:
        self._storages: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()

    def holds(self, tensor: torch.Tensor) -> bool:
        return tensor.untyped_storage() in self._storages

    def add(self, value: object) -> None:
        self._storages.update(tensor.untyped_storage() for tensor in tensors_in(value))

    def remove(self, tensor: torch.Tensor) -> None:
        self._storages.discard(tensor.untyped_storage())

    @contextlib.contextmanager
    def lending(self, tensors: list[torch.Tensor]) -> Iterator[None]:
        """Count some tensors as the device's for a while."""
        for tensor in tensors:
            self.remove(tensor)
        try:
            yield
        finally:
            self.add(tensors)


@contextlib.contextmanager
def unobserved() -> Iterator[None]:
    with torch._C.DisableTorchFunction(), _disable_current_modes():
        yield


@functools.cache
def written_by(op: Any) -> list[tuple[int, str]]:
    """Return the position and name of each argument that an operator writes."""
    return [(i, a.name) for i, a in enumerate(op._schema.arguments) if a.alias_info and a.alias_info.is_write]


class Step(NamedTuple):
    function: Callable[..., object]
    arguments: Any
    borrows: bool
    """Whether the arguments hold a Place. What the graph itself made is held as a tensor, since it is never freed."""
    made: list[torch.Tensor | None]


class Tape(TorchDispatchMode):
    """One graph. It records while it is entered, and inspect may refuse an operation before that runs."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # nothing is compiled during a capture, and the guard costs as much as an operation

    def __init__(self, host: Host, inspect: Callable[[Any, Any, Any], None]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._host, self._inspect = host, inspect
        self._steps: list[Step] = []
        self._made: dict[torch.UntypedStorage, torch.dtype] = {}
        self._borrowed: dict[torch.UntypedStorage, Place] = {}
        self._overwritten: list[tuple[torch.Tensor, torch.Tensor]] = []

    def __torch_dispatch__(self, op: Any, _: object, args: Any = (), kwargs: Any = None) -> object:
        kwargs = kwargs or {}
        with torch._C.DisableTorchFunction():
            if op is aten.lift_fresh.default:  # a Python number on its way into an operation
                self._host.add(args[0])
            if op.is_view or torch.Tag.inplace_view in op.tags:
                return op(*args, **kwargs)
            self._inspect(op, args, kwargs)
            written = [args[i] if i < len(args) else kwargs.get(name) for i, name in written_by(op)]
            return self.record(op, args, kwargs, tensors_in(written))

    def record(self, function: Callable[..., object], args: Any, kwargs: Any, written: list[torch.Tensor]) -> object:
        """Run a function that may write some tensors, and make it a step of the replay."""
        given: set[torch.UntypedStorage] = set()
        arguments = each((args, kwargs), torch.Tensor, functools.partial(self._freeze, given))
        for tensor in written:
            if tensor.untyped_storage() not in self._made and not isinstance(tensor, torch.nn.Parameter):
                self._overwritten.append((Place.of(tensor).tensor(), tensor.clone()))
        result = function(*args, **kwargs)
        made = [None if tensor.untyped_storage() in given else tensor.detach() for tensor in tensors_in(result)]
        fresh = {tensor.untyped_storage(): tensor.dtype for tensor in made if tensor is not None}
        if written or fresh:
            self._steps.append(Step(function, arguments, not given <= self._made.keys(), made))
        self._made.update(fresh)
        return result

    def _freeze(self, given: set[torch.UntypedStorage], tensor: torch.Tensor) -> object:
        given.add(storage := tensor.untyped_storage())
        if not tensor.dim() and self._host.holds(tensor):
            return tensor.clone()  # a kernel gets a host's scalar by value
        if storage in self._made:
            return tensor.detach()
        self._borrowed[storage] = Place.of(tensor)
        return self._borrowed[storage]

    def finish(self) -> None:
        """Undo the recorded run, since a capture runs no kernel."""
        while self._overwritten:
            tensor, before = self._overwritten.pop()
            if 0 not in tensor.stride() and not tensor.equal(before):
                tensor.copy_(before)
            del tensor
        # NaN, or an index that is in range.
        for storage, dtype in self._made.items():
            storage.fill_(0xFF if dtype.is_floating_point else 0)  # type: ignore[attr-defined]
        self._borrowed = {storage: place for storage, place in self._borrowed.items() if place.has_owner()}

    def freed(self, others: "list[Tape]") -> Place | None:
        """Find memory that the steps use and that has been freed since. What any capture made is never freed."""
        gone = (place for place in self._borrowed.values() if not place.has_owner())
        return next((place for place in gone if not any(place.storage in tape._made for tape in others)), None)

    def replay(self) -> None:
        for function, arguments, borrows, made in self._steps:
            args, kwargs = each(arguments, Place, Place.tensor) if borrows else arguments
            for tensor, fresh in zip(made, tensors_in(function(*args, **kwargs)), strict=True):
                if tensor is not None:
                    tensor.copy_(fresh)
