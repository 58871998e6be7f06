"""One call of a node: its arguments, the state that it may write, and trial runs that leave no trace."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import torch
from cacheon_worker.wire import Json

from . import sglang_engine, tensors
from .sglang_engine import Engine
from .tensors import Named

Forward = Callable[..., object]


@dataclass
class Answer:
    """What one implementation made of a call."""

    facts: Json
    values: Named
    """Results as `result.N`, and the rows of each cache buffer that changed, under the buffer's name."""

    def under(self, who: str) -> Named:
        return {f"{who}/{name}": value for name, value in self.values.items()}


class Call:
    def __init__(self, engine: Engine, args: tuple[object, ...], kwargs: dict[str, object], state: bool = True) -> None:
        """Without state, the cache is left out, and so the device is given no work."""
        self.args, self.kwargs = args, kwargs
        batch = sglang_engine.batch_among([*args, *kwargs.values()])
        self._stream = sglang_engine.Stream(batch)
        self.handed = dict([*tensors.find(args, "args"), *tensors.find(kwargs, "kwargs")])
        self.inputs = self.handed | dict(tensors.find(self._stream.held(), "stream"))
        self._rows = engine.rows
        self.cache = engine.cache() if state and batch is not None else {}
        self.before = self._own_rows()

    def _own_rows(self) -> Named:
        return {name: buffer.index_select(0, self._rows(name)) for name, buffer in self.cache.items()}

    def activations(self) -> Named:
        """Return the arguments that are not weights. Those are checked on their own."""
        return {label: value for label, value in self.inputs.items() if not isinstance(value, torch.nn.Parameter)}

    def arguments(self, who: str) -> Named:
        return {f"{who}/{label}": tensors.snapshot(value) for label, value in self.activations().items()}

    def results(self, result: object) -> list[tuple[str, torch.Tensor]]:
        found = list(tensors.find(result, "result", fields=True))
        return found + list(tensors.find(self._stream.held(), "stream")) if self._stream.moved() else found

    def answer(self, result: object) -> Answer:
        return self.keep(result, lambda value: value)()

    def keep(self, result: object, copy: Callable[[torch.Tensor], torch.Tensor] = torch.clone) -> Callable[[], Answer]:
        """Copy an answer on its device, as a graph can. What is returned reads the copies as they are by then."""
        found = self.results(result)
        results = [{"label": label, "dtype": tensors.dtype_name(t.dtype), "stride": t.stride()} for label, t in found]
        facts = {"outline": tensors.outline(result), "results": results}
        kept = {f"result.{index}": copy(value) for index, (_, value) in enumerate(found)}
        after = self._own_rows()

        def read() -> Answer:
            changed = {name: rows for name, rows in after.items() if not tensors.same(rows, self.before[name])}
            return Answer(facts, {name: tensors.snapshot(value) for name, value in (kept | changed).items()})

        return read

    def write_cache(self, rows: Named, changed: Named) -> None:
        """Set the call's rows of each buffer to those given. Any other that has changed gets its earlier rows back."""
        for name, buffer in self.cache.items():
            if name in rows or name in changed:
                buffer[self._rows(name)] = rows.get(name, self.before[name]).to(buffer)

    def trial(self, forward: Forward, convert: Callable[[torch.Tensor], torch.Tensor] = torch.clone) -> Answer:
        """Run forward on copies of the arguments, and put the engine's state back."""
        changed = self.cache
        try:
            with holding((value, convert(value)) for value in self.activations().values()):
                answer = self.answer(forward(*self.args, **self.kwargs))
            changed = answer.values
            return answer
        finally:
            self._stream.put_back()
            self.write_cache({}, changed)

    def unchanged(self, *answers: Named) -> Named:
        """Snapshot the earlier rows of each buffer that some of the answers changed and others did not."""
        return {
            f"before/{name}": tensors.snapshot(rows)
            for name, rows in self.before.items()
            if len({name in answer for answer in answers}) > 1
        }


@contextlib.contextmanager
def holding(pairs: Iterable[tuple[torch.Tensor, torch.Tensor]]) -> Iterator[None]:
    """Make each tensor hold other data for a while. It stays the same object, which SGLang checks."""
    saved = [(tensor, tensor.data, data) for tensor, data in pairs]
    for tensor, _, data in saved:
        tensor.data = data
    try:
        yield
    finally:
        for tensor, data, _ in saved:
            tensor.data = data
