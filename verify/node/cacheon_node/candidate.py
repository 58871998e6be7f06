"""The worker that serves the model with the bundle's nodes bound, and tells the host of every call.

Ordinarily no stock call runs between the bundle's own, since that is how it is served. In a rehearsal
stock and the twin answer first, in this process, as they do in the validator's audit.
"""

import contextlib
import importlib
import inspect
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from cacheon_worker import bundle, extension, faults, interpreter, rank, record
from cacheon_worker.wire import Json, Wire

from . import placeholders, sglang_engine, sglang_import, tensors
from .call import Call
from .methods import Methods
from .served import Served
from .tensors import Named
from .weights import Weights


class Stop(BaseException):
    """Ends a run for what the worker itself noticed. The bundle's own handlers do not catch it."""

    def __init__(self, kind: str, name: str) -> None:
        self.fields = {"kind": kind, "message": name}


# The module and the class of each other kind of this worker. They need parts of SGLang that a release may lack.
KINDS = {"captured": ("graphs", "Captured"), "timed": ("timing", "Timed"), "compiled": ("compiled", "Compiled")}


def serve(host: Wire, setup: Json, root: Path) -> None:
    served, kind = Served(setup), Candidate
    if named := KINDS.get(setup.get("kind", "")):
        kind = getattr(importlib.import_module(f".{named[0]}", __package__), named[1])
    setup["interpreter"] = interpreter.Interpreter(setup["interpret"], root)
    # Nothing so far depends on the bundle, so the host may start a worker before it has one.
    rank.unpack(root, tensors.receive(host)[0]["files"])
    built = build(setup, root)
    tensors.send(host, {"end": {}})
    order, _ = tensors.receive(host)
    candidate = kind(host, served, setup | order, root)
    try:
        if isinstance(built, faults.Fault):
            raise built
        extension.load_all(built)
        candidate.load()
        while True:
            candidate.serve(tensors.receive(host)[0])
    except EOFError:
        return
    except Stop as stop:
        tensors.send(host, {"fault": stop.fields})
    except BaseException as last:
        # A broken capture raises errors of its own on the way out.
        error = candidate.raised or last
        fault = faults.describe(error, "capture" if candidate.raised else candidate.step, root, served.device)
        more = {"during": candidate.step, "lacks": candidate.lacks(error), "ran": candidate.recorder.take()}
        tensors.send(host, {"fault": fault | placeholders.uses(error) | more})


def build(setup: Json, root: Path) -> dict[str, Path] | faults.Fault:
    """Build the bundle's CUDA extensions. A fault of the bundle's is returned, to be reported when it is loaded."""
    try:
        sources = setup.get("cuda_sources")
        return extension.build_all(root, sources, setup["gpu"], setup["cache"]) if sources else {}
    except faults.OursError:
        raise
    except faults.Fault as fault:
        return fault


class Candidate:
    def __init__(self, host: Wire, served: Served, order: Json, root: Path) -> None:
        self.host, self.served, self.root = host, served, root
        self.rows: list[Json] = order["rows"]
        self.rehearsal: bool = order["rehearsal"]
        self.stock = {name: served.bind(name, self.dispatch) for name in order["bind"]}
        self.methods = {name: Methods(served.modules[name], name) for name in order["bind"]}
        self.all_methods = Methods(served.engine.model, "")
        self.weights = Weights(served.engine.model)
        self.cache = {name: buffer.clone() for name, buffer in served.engine.cache().items()}
        self.recorder = record.Recorder(root)
        self.interpreter: interpreter.Interpreter = order["interpreter"]

        self.entries: list[Callable[..., object]] = []
        self.prepares: list[Callable[..., object] | None] = []
        self.prepared: dict[tuple[str, int], object] = {}
        self.routes: dict[tuple[object, ...], int] = {}
        self.step = "load"
        self.running = ""  # the node whose call is under way
        self.fell_back = False
        self.attempted: tuple[Callable[..., object], Call] | None = None
        self.raised: BaseException | None = None  # by an entry that was being captured
        self.capturing = torch.cuda.is_current_stream_capturing

    @contextlib.contextmanager
    def bundle_code(self) -> Iterator[None]:
        """Surround the bundle's import, and each call of its prepare and entry."""
        capturing = self.capturing()
        try:
            with self.interpreter.on_gpu():
                yield
        except BaseException as error:
            self.raised = error if capturing else None
            raise
        self.check_bounds()

    def check_bounds(self) -> None:
        if not self.rehearsal:  # the validator does not see what an interpreted kernel reads or writes in passing
            self.interpreter.refuse_stray()

    def load(self) -> None:
        self.recorder.start()
        sources = dict.fromkeys(row["source"] for row in self.rows)
        with sglang_import.importing(), self.bundle_code():
            modules = {source: bundle.load(self.root, source) for source in sources}
        for row in self.rows:
            module, source = modules[row["source"]], row["source"]
            self.entries.append(bundle.function(module, row["entry"], source))
            self.prepares.append(bundle.function(module, row["prepare"], source) if row["prepare"] else None)
        tensors.send(self.host, {"end": {"ran": self.recorder.take()}})

    def serve(self, request: Json) -> None:
        """Serve a batch or, given none, check that the model is as it was."""
        self.step, sent = "engine", {}
        if "batch" in request:
            logits = self.served.serve(request["batch"])
            self.check_bounds()
            sent["logits"] = tensors.snapshot(logits)
        elif name := self.all_methods.replaced():
            raise Stop("node_method_replaced", name)
        elif name := self.weights.changed():
            raise Stop("node_weights_changed", name)
        tensors.send(self.host, {"end": {"ran": self.recorder.take(), "stray": self.stray_write()}}, sent)

    def dispatch(self, name: str, args: tuple[object, ...], kwargs: dict[str, object]) -> object:
        if self.running:
            self.fell_back |= name == self.running
            return self.stock[name](*args, **kwargs)
        self.running = name
        try:
            return self.answer(name, self.call_of(args, kwargs))
        finally:
            self.running = ""

    def call_of(self, args: tuple[object, ...], kwargs: dict[str, object]) -> Call:
        return Call(self.served.engine, args, kwargs)

    def invoke(self, name: str, row: int, call: Call) -> object:
        """Have a row of the bundle answer a call."""
        with self.bundle_code():
            if (name, row) not in self.prepared:
                self.step, prepare, module = "prepare", self.prepares[row], self.served.modules[name]
                self.prepared[name, row] = prepare(module) if prepare else module
            self.step, self.fell_back, self.attempted = "call", False, (self.entries[row], call)
            result = self.entries[row](self.prepared[name, row], *call.args, **call.kwargs)
        self.step, self.attempted = "engine", None
        return result

    def answer(self, name: str, call: Call) -> object:
        module, stock = self.served.modules[name], self.stock[name]
        if replaced := self.methods[name].replaced():
            raise Stop("node_method_replaced", replaced)
        row = self.route(name, call)
        if row < 0:
            tensors.send(self.host, {"call": {"module": name}})
            return stock(*call.args, **call.kwargs)

        tensors.send(self.host, {"begin": {"module": name, "row": row}})
        sent, facts, others = call.arguments("argument"), {"module": name, "row": row}, {}
        if self.rehearsal:
            others["stock"] = call.trial(stock)
            with sglang_engine.plain_paths(module):
                others["twin"] = call.trial(stock)
            facts |= {"stock": others["stock"].facts, "cache": list(call.cache)}
        first = (name, row) not in self.prepared
        result = self.invoke(name, row, call)
        answer = call.answer(result)

        if not self.rehearsal:
            if first and (replaced := self.methods[name].replaced()):
                raise Stop("node_method_replaced", replaced)
            if first and (weight := self.weights.changed(name)):
                raise Stop("node_weights_changed", weight)
            facts["stray"] = self.stray_write() if call.cache and self.cache_is_small() else None
        else:
            sent |= call.unchanged(answer.values, *(other.values for other in others.values()))
        for who, given in (others | {"candidate": answer}).items():
            sent |= given.under(who)
        facts["tuned"] = self.interpreter.take_tuned()
        tensors.send(self.host, {"call": facts | {"candidate": answer.facts, "fell_back": self.fell_back}}, sent)
        return result

    def route(self, name: str, call: Call) -> int:
        """Ask the host which row serves a call. It is -1 for stock."""
        handed = list(call.handed.values())
        if not handed or not handed[0].dim():
            return -1
        floating = next((value for value in handed if value.is_floating_point()), None)
        typed = floating if floating is not None else next(self.served.modules[name].parameters(), handed[0])
        sized = floating if floating is not None else handed[0]
        question = {"module": name, "dtype": tensors.dtype_name(typed.dtype), "last_dim": (1, *sized.shape)[-1]}
        question["capturing"] = self.capturing()
        key = tuple(question.values())
        if key not in self.routes:
            tensors.send(self.host, {"route": question})
            self.routes[key] = tensors.receive(self.host)[0]["row"]
        return self.routes[key]

    def cache_is_small(self) -> bool:
        """Report whether the whole cache can be compared after every call, and not only after every batch."""
        return sum(buffer.nbytes for buffer in self.cache.values()) <= 16 << 20

    def stray_write(self) -> Json | None:
        """Find a changed row of the cache that the batch does not own."""
        engine = self.served.engine
        now: Named = engine.cache()
        for name, known in self.cache.items():
            if tensors.same(known, now[name]):
                continue
            # SGLang writes padding to row 0, so a change there harms no request.
            own = torch.nn.functional.pad(engine.rows(name), (0, 1))
            known[own] = now[name].index_select(0, own)
            if not tensors.same(known, now[name]):
                row, column = (tensors.bits(known) != tensors.bits(now[name])).flatten(1).nonzero()[0].tolist()
                return {"buffer": name, "row": row, "column": column}
        return None

    def lacks(self, error: BaseException) -> list[str]:
        """Name what the bundle expected of the model and did not find: an attribute, or arguments."""
        if isinstance(error, AttributeError) and self.step != "engine":
            owner, name = error.obj, error.name
            innermost = [frame for frame, _ in traceback.walk_tb(error.__traceback__)][-1]
            if innermost.f_code is torch.nn.Module.__getattr__.__code__:  # which may set neither
                owner, name = innermost.f_locals["self"], innermost.f_locals["name"]
            return [name] if name and isinstance(owner, torch.nn.Module | torch.nn.Parameter) else []
        if isinstance(error, TypeError) and self.attempted and inspect.isfunction(self.attempted[0]):
            entry, call = self.attempted
            wanted = list(inspect.signature(entry).parameters.values())[1 + len(call.args) :]
            named = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
            return [p.name for p in wanted if p.kind in named and p.default is p.empty and p.name not in call.kwargs]
        return []
