"""The worker that times whole steps of the model, with a bundle bound or without.

Each sample runs on tokens that the host has just drawn, and some of its logits go back with its time.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from cacheon_worker.timer import Timer
from cacheon_worker.wire import Json, Wire

from . import sglang_engine, sglang_graphs, survey, tensors
from .call import Call
from .candidate import Candidate, Stop
from .served import Served
from .tape import each, tensors_in

Run = Callable[[], Any]

# Each time behind a share is the least of this many samples, by device. Other work only ever adds time.
SHARE_SAMPLES = {"cuda": 8, "cpu": 2}


class Timed(Candidate):
    def __init__(self, host: Wire, served: Served, order: Json, root: Path) -> None:
        super().__init__(host, served, order, root)
        self.graphs = sglang_graphs.Graphs(served.engine)
        self.timer, self.flush = Timer(served.device), order["flush"]
        self.run: Run = lambda: None
        self.in_graph = False
        self.tokens = torch.empty(0)  # where the step reads its input

    def call_of(self, args: tuple[object, ...], kwargs: dict[str, object]) -> Call:
        return Call(self.served.engine, args, kwargs, state=False)

    def answer(self, name: str, call: Call) -> object:
        row = self.route(name, call)
        return self.invoke(name, row, call) if row >= 0 else self.stock[name](*call.args, **call.kwargs)

    def serve(self, request: Json) -> None:
        self.step, end, sent = "engine", {}, {}
        self.recorder.stop()
        if "graphs" in request:
            self.graphs.start(request["graphs"])
        elif "samples" in request:
            end["nanoseconds"], sent["logits"] = self.time(request["samples"], request["columns"])
        elif "describe" in request:
            tensors.send(self.host, {"model": survey.describe(self.served.engine.model, ())})
            return
        elif "groups" in request:
            end["nanoseconds"], sent = self.profile(request["groups"], request["columns"], request["graph"])
        elif "batch" in request:
            self.set_up(request["batch"], request["graph"])
        elif name := self.weights.changed():
            raise Stop("node_weights_changed", name)
        tensors.send(self.host, {"end": end}, sent)

    def set_up(self, batch: Json, graph: bool) -> None:
        """Serve a batch, and keep the means to run it again on other tokens."""
        self.tokens, self.run, self.in_graph = self.graphs.intercept(lambda: self.served.serve(batch))
        if graph and not self.in_graph:
            self.run, self.in_graph = Graph(self.run), True

    def time(self, samples: list[list[int]], columns: list[int]) -> tuple[list[float], torch.Tensor]:
        chosen, waiting = (torch.tensor(values, device=self.served.device) for values in (columns, samples))
        results: list[Any] = []
        logits: list[torch.Tensor] = []

        def between() -> None:
            if results:
                logits.append(results.pop().next_token_logits[:, chosen])
            if len(logits) < len(samples):
                self.tokens.copy_(waiting[len(logits)])

        jobs: list[Run] = [between] * (len(samples) + 1)
        times = self.timer.sample(lambda: results.append(self.run()), jobs, flush=self.flush, eager=not self.in_graph)
        return times, tensors.snapshot(torch.cat(logits))

    def profile(self, groups: list[list[str]], columns: list[int], graph: bool) -> tuple[list[float], tensors.Named]:
        """Give two times for each group of modules: the step's, and the step's if the group cost nothing.

        The two are taken one right after the other, since a GPU's clock can change by more than a share between
        one group and the next. Both are 0 for a group that the step does not call.
        """
        with sglang_engine.plain_paths(self.served.engine.model):
            sent = {"twin": tensors.snapshot(self.run().next_token_logits[:, columns])}
        sent["logits"] = tensors.snapshot(self.run().next_token_logits[:, columns])
        whole, times = Graph(self.run) if graph else self.run, []
        for group in groups:
            with skipping([self.served.modules[name] for name in group], self.run) as (run, restore, calls):
                if calls:
                    times += [self.least(step, restore, graph) for step in (whole, Graph(run) if graph else run)]
                else:
                    times += [0.0, 0.0]
        return times, sent

    def least(self, step: Run, between: Run, graph: bool) -> float:
        """Sample one step several times in a row, since the first launch of a graph is slow."""
        jobs = [between] * (SHARE_SAMPLES[self.served.device.type] + 1)
        return min(self.timer.sample(step, jobs, flush=self.flush, eager=not graph))


class Graph:
    """A step as a CUDA graph."""

    def __init__(self, run: Run) -> None:
        self.run = run  # it holds the batch, whose tensors the graph reads and does not own
        run()
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph):
            self.result = run()

    def __call__(self) -> object:
        self.graph.replay()
        return self.result


@contextlib.contextmanager
def skipping(modules: list[torch.nn.Module], run: Run) -> Iterator[tuple[Run, Callable[[], None], int]]:
    """Yield a step in which modules answer at no cost with what they answered in one run. Other runs are as before.

    With it come what undoes the step's writes to those answers, and the number of calls.
    """
    answers: list[object] = []
    left: list[object] = []
    remembering = True

    def answer(forward: Callable[..., object], *args: object, **kwargs: object) -> object:
        if left:
            return left.pop()
        result = forward(*args, **kwargs)
        if remembering:
            answers.append(each(result, torch.Tensor, torch.clone))
        return result

    def step() -> object:
        left[:] = reversed(answers)
        return run()

    def restore() -> None:
        for tensor, value in saved:
            tensor.copy_(value)

    for module in modules:
        module.forward = functools.partial(answer, module.forward)
    try:
        run()
        remembering, saved = False, [(tensor, tensor.clone()) for tensor in tensors_in(answers)]
        yield step, restore, len(answers)
    finally:
        for module in modules:
            del module.forward
