"""Holds a bundle on the CPU to the rules of a CUDA graph capture.

On a CPU every tensor is in one kind of memory, so this follows where each would be on a GPU. During a
capture it refuses what would wait for the device or copy between the two.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import torch
from cacheon_worker.faults import Fault
from cacheon_worker.pretend import PINNED
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import _disable_current_modes

from .tape import Host, Tape, aten, tensors_in, unobserved

# These reach a tensor's memory without an operator.
READS = frozenset("tolist numpy __array__ __dlpack__ __repr__ __str__ __format__".split())
# Each of these can move its data, which is the argument at this position, to another device.
MOVES = {"to": 0, "cpu": 0, "cuda": 0, "type_as": 0, "tensor": 0, "as_tensor": 0, "asarray": 0, "new_tensor": 1}
PUTS = (aten.index_put, aten.index_put_, aten._index_put_impl_)

READ = "reads a tensor on the host, which has to wait for the device"
SHAPE = "has a result whose shape depends on a tensor's values, which the host would have to wait for"
UPLOAD = "copies from the host to the device"


class Refused(Fault):
    """The bundle breaks a rule of graphs. As on a GPU, a capture stays broken even if the bundle catches the error."""

    def __init__(self, message: str) -> None:
        super().__init__("graph_capture_failed", message)


class Simulation(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.host = Host()
        self.tape: Tape | None = None
        """The graph that is being captured."""
        self._tapes: list[Tape] = []
        self._function = ""  # the Torch function that the watched code is in
        self._watched = False
        self._refused: Refused | None = None
        torch.cuda.is_current_stream_capturing = lambda: self.tape is not None
        for module in (torch.cuda, torch.accelerator):
            vars(module)["synchronize"] = self._refusing(module.synchronize)

    def capture(self, forward: Callable[[], object]) -> Callable[[], object]:
        """Record forward, and return what replays it. That returns the same result, with new contents."""
        tape = Tape(self.host, self._inspect)
        self._tapes.append(tape)
        self.tape = tape
        try:
            with tape:
                result = forward()
        finally:
            self.tape = None
        if self._refused:
            raise self._refused
        tape.finish()

        def replay() -> object:
            if place := tape.freed(self._tapes):
                raise Refused(f"the graph uses a tensor of shape {list(place.shape)} that was freed after its capture")
            tape.replay()
            return result

        return replay

    def kernel(self, function: Callable[..., object]) -> Callable[..., object]:
        """Wrap CPU code that stands for a GPU's kernel. It is recorded as one step, and may read what it likes."""

        @functools.wraps(function)
        def launch(*args: object, **kwargs: object) -> object:
            with unobserved():
                if self.tape is None:
                    return function(*args, **kwargs)
                return self.tape.record(function, args, kwargs, tensors_in((args, kwargs)))

        return launch

    def kernel_unless_watched(self, function: Callable[..., object]) -> Callable[..., object]:
        """Wrap stock code that is one kernel on a GPU. Only a bundle's use of it is recorded operation by operation."""
        whole = self.kernel(function)

        @functools.wraps(function)
        def launch(*args: object, **kwargs: object) -> object:
            return (function if self._watched or self.tape is None else whole)(*args, **kwargs)

        return launch

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Follow the tensors of the code that runs meanwhile, and hold it to the rules during a capture."""
        outer, self._watched = self._watched, True
        try:
            with self, torch.compiler.set_stance("force_eager"):
                yield
        finally:
            self._watched = outer

    def _refusing(self, synchronize: Callable[..., None]) -> Callable[..., None]:
        def refuse(*args: object, **kwargs: object) -> None:
            self._refuse("synchronize", "waits for the device")
            synchronize(*args, **kwargs)

        return refuse

    def _refuse(self, name: str, why: str) -> None:
        if self.tape is not None:
            self._raise(name, why)

    def _raise(self, name: str, why: str) -> NoReturn:
        plain = {"__getitem__": "indexing", "__setitem__": "assigning to an index", "__bool__": "testing a tensor"}
        self._refused = Refused(f"{plain.get(name, name.strip('_') + '()')} {why}")
        raise self._refused

    def __torch_function__(self, function: Any, _: object, args: Any = (), kwargs: Any = None) -> object:
        name, kwargs = function.__name__, kwargs or {}
        if name in ("__get__", "__set__"):
            return function(*args, **kwargs)
        given = tensors_in((args, kwargs))
        # A graph can copy to and from pinned memory, and uses what that holds at each replay.
        pinned = [tensor for tensor in given if getattr(tensor.untyped_storage(), PINNED, False)]
        if self.tape is not None and pinned and kwargs.get("non_blocking"):
            with self.host.lending(pinned):
                return function(*args, **kwargs)
        on_host = kwargs.get("device") is None and all(map(self.host.holds, given))
        if name in MOVES and len(args) > MOVES[name]:
            data = args[MOVES[name]]
            source = not isinstance(data, torch.Tensor) or self.host.holds(data)
            on_host = self._goes_to_host(name, args, kwargs, source)
            # A bundle may call its device "cpu" when there is no GPU, so only a read of such a copy is refused.
            if self.tape is not None and on_host and not source and name != "cpu":
                on_host = False
            elif on_host != source:
                self._refuse(name, READ if on_host else UPLOAD)
                moved = function(*args, **kwargs).clone()
                self.host.add(moved if on_host else None)
                return moved
        elif not on_host:
            self._check(name, args, given)
        if on_host:
            with _disable_current_modes():
                result = function(*args, **kwargs)
            self.host.add(result)
            return result
        if name == "one_hot" and kwargs.get("num_classes", args[1] if len(args) > 1 else -1) > 0:
            return self.kernel(function)(*args, **kwargs)  # only on a CPU does it check the values
        self._function = name
        try:
            return function(*args, **kwargs)
        finally:
            self._function = ""

    def _goes_to_host(self, name: str, args: Any, kwargs: dict[str, Any], source: bool) -> bool:
        if name in ("cpu", "cuda"):
            return name == "cpu"
        named = [kwargs.get("device"), *(args[:1] if name == "new_tensor" else args[1:])]
        for target in named:
            if isinstance(target, torch.Tensor):
                return self.host.holds(target)
            if isinstance(target, str | torch.device):
                return isinstance(target, str) and target == "cpu"
        return source

    def _check(self, name: str, args: Any, given: list[torch.Tensor]) -> None:
        """Apply the rules to a function that would run on the device."""
        hosted = [tensor for tensor in given if self.host.holds(tensor)]
        if name in READS:
            self._refuse(name, READ)
        elif name == "copy_" and hosted:
            self._refuse(name, READ if hosted[0] is args[0] else UPLOAD)
        elif name in ("__getitem__", "__setitem__") and not self.host.holds(args[0]):
            index = args[1] if isinstance(args[1], tuple) else (args[1],)
            if any(isinstance(part, list | tuple | range) for part in index) or any(t.dim() for t in hosted):
                self._refuse(name, f"with a list or a host's tensor {UPLOAD}")
        else:
            # A GPU would refuse to mix the two, so the bundle must mean these to be on the device.
            for tensor in (tensor for tensor in hosted if tensor.dim()):
                self.host.remove(tensor)
                if self.tape is not None:
                    self.kernel(functools.partial(torch.Tensor.copy_, other=self._now(tensor)))(tensor)

    @staticmethod
    def _now(tensor: torch.Tensor) -> torch.Tensor:
        with unobserved():
            return tensor.clone()

    def _inspect(self, op: Any, args: Any, kwargs: dict[str, Any]) -> None:
        """Apply the rules to an operator that a watched function is about to run."""
        if not (name := self._function):
            return
        packet = op.overloadpacket
        if packet is aten.index or packet in PUTS:
            indices = [index for index in args[1] if index is not None]
            masked = any(index.dtype in (torch.bool, torch.uint8) for index in indices)
            number = packet in PUTS and self.host.holds(args[2])
            if masked and not (number and len(indices) == 1):  # one mask and a number are a masked_fill_
                self._raise(name, f"with a mask {SHAPE}")
            if number and not masked:
                self._raise(name, f"with a Python number {UPLOAD}")
        elif packet is aten.copy_ and self.host.holds(args[1]):
            self._raise(name, f"with a Python number {UPLOAD}")
        elif torch.Tag.data_dependent_output in op.tags:
            if not all(map(self.host.holds, tensors_in(args))):
                self._raise(name, READ)
        elif torch.Tag.dynamic_output_shape in op.tags and kwargs.get("output_size") is None:
            self._raise(name, SHAPE)
        elif op in (aten.masked_fill.Tensor, aten.masked_fill_.Tensor) and not self.host.holds(args[2]):
            self._raise(name, READ)
