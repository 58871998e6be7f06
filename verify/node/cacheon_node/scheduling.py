"""The worker for a cache or scheduler bundle. It reports what happens, and the host holds that against the rules."""

from collections.abc import Iterator
from pathlib import Path

import torch
from cacheon_worker import bundle, faults, record
from cacheon_worker.wire import Json, Wire

from . import placeholders, sglang_import, sglang_policy, tensors
from .sglang_policy import Calls, Entry
from .sglang_scheduler import Scheduler
from .tensors import Named


def serve(host: Wire, setup: Json, root: Path) -> None:
    worker = Worker(host, setup, root)
    tensors.send(host, {"model": {"sglang": sglang_import.version()}})
    try:
        worker.load()
        if setup["server"]:
            worker.schedule()
        else:
            worker.answer_views()
    except EOFError:
        return
    except BaseException as error:
        if not worker.rows:
            raise
        fault = faults.describe(error, worker.step, root, torch.device("cpu")) | placeholders.uses(error)
        tensors.send(host, {"fault": fault | {"during": worker.step, "ran": worker.recorder.take()}})


class Worker:
    def __init__(self, host: Wire, setup: Json, root: Path) -> None:
        self.host, self.setup, self.root = host, setup, root
        self.rows: list[Json] = setup["rows"] or []
        self.entries: list[Entry] = []
        self.calls = [Calls() for _ in self.rows]
        self.recorder = record.Recorder(root)
        self.step = "load"

    def tell(self, event: Json, sent: Named | None = None) -> None:
        tensors.send(self.host, {"event": event}, sent)

    def end(self) -> Json:
        """Close the host's order, and return its next."""
        tensors.send(self.host, {"end": {"ran": self.recorder.take()}})
        return tensors.receive(self.host)[0]

    def load(self) -> None:
        self.recorder.start()
        with sglang_import.importing():
            modules = {source: bundle.load(self.root, source) for source in {row["source"]: 0 for row in self.rows}}
        self.entries = [bundle.function(modules[row["source"]], row["entry"], row["source"]) for row in self.rows]
        self.step = "call"

    def answer_views(self) -> None:
        """Order queues with no engine, as another rank would."""
        while True:
            for view in self.end()["views"]:
                order = self.entries[0](tuple(map(tuple, view)))
                self.tell({"order": sglang_policy.answer(order, len(view))})

    def schedule(self) -> None:
        # An object is replaced before SGLang builds the scheduler, and the cache afterwards.
        for index, (row, entry, calls) in enumerate(zip(self.rows, self.entries, self.calls, strict=True)):
            self.tell({"binding": index})
            if row["kind"] == "queue_order":
                sglang_policy.order_queue(calls.counting("entry", entry), self.tell)
            elif row["kind"] == "object":
                if not (found := sglang_policy.locate(row["address"])):
                    owner = sglang_policy.locate(row["address"].rpartition(".")[0])
                    self.tell({"missing": "name" if owner else "owner"})
                elif not sglang_policy.replace(*found, entry, calls):
                    self.tell({"declined": True})
        self.tell({"binding": -1})
        scheduler = Scheduler(self.setup, self.tell)
        chosen: type | None = None
        for index, row in enumerate(self.rows):
            if row["kind"] == "cache":
                self.tell({"binding": index})
                if not (chosen := sglang_policy.cache_class(scheduler.cache, self.entries[index], self.calls[index])):
                    self.tell({"declined": True})
        check = sglang_policy.watch_cache(scheduler, chosen or type(scheduler.cache), self.tell)

        def orders() -> Iterator[Json]:
            while True:
                check()
                if (order := self.end()).get("count"):
                    self.tell({"calls": self.calls})
                else:
                    yield order

        scheduler.run(orders())
