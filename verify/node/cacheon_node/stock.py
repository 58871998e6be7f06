"""The worker that never loads a bundle.

It serves the same batches as the candidate's worker, and follows it: at each node it answers as stock, as
the twin and in float32, and then goes on with the candidate's answer. So every call is judged on the
arguments that it really got, and what else differs between the two workers is a side effect of the bundle.
"""

import functools

import torch
from cacheon_worker.wire import Json, Wire

from . import routing, sglang_engine, survey, tensors
from .call import Answer, Call, Forward, holding
from .served import Served
from .tensors import Named


def serve(host: Wire, setup: Json) -> None:
    follower = Follower(host, Served(setup))
    tensors.send(host, {"model": survey.describe(follower.served.engine.model, tuple(setup["families"]))})
    while True:
        request, _ = tensors.receive(host)
        if "bind" in request:
            follower.stock = {name: follower.served.bind(name, follower.dispatch) for name in request["bind"]}
        elif "graphs" in request:
            from .sglang_graphs import Eager  # a release may lack what this needs

            Eager(follower.served.engine).start(request["graphs"])
        elif "batch" in request:
            logits = follower.served.serve(request["batch"])
            tensors.send(host, {"end": {}}, {"logits": tensors.snapshot(logits)})


@functools.cache
def widened(weight: torch.Tensor) -> torch.Tensor:
    return widen(weight.data)


def widen(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.float() if tensor.dtype in (torch.bfloat16, torch.float16) else tensor.clone()


class Follower:
    def __init__(self, host: Wire, served: Served) -> None:
        self.host, self.served = host, served
        self.stock: dict[str, Forward] = {}
        self.inside = False
        self.narrow: set[torch.nn.Module] = set()  # those that have no path in float32

    def dispatch(self, name: str, args: tuple[object, ...], kwargs: dict[str, object]) -> object:
        if self.inside:
            return self.stock[name](*args, **kwargs)
        message, theirs = tensors.receive(self.host)
        lead = message.get("call", {})
        self.inside = True
        try:
            if lead.get("module") == name and "candidate" in lead:
                return self.follow(name, Call(self.served.engine, args, kwargs), lead["candidate"], theirs)
            tensors.send(self.host, {"call": {"module": name}})
            return self.stock[name](*args, **kwargs)
        finally:
            self.inside = False

    def follow(self, name: str, call: Call, facts: Json, theirs: Named) -> object:
        module, stock = self.served.modules[name], self.stock[name]
        sent = call.arguments("argument")
        for label, value in call.inputs.items():
            adopt(value, theirs.get(f"argument/{label}"), value.stride())
        answers = {}
        # Two runs of the same code can differ on a GPU, and that is noise which the twin should show.
        if self.served.device.type != "cpu" or not sglang_engine.is_own_twin(module):
            with sglang_engine.plain_paths(module):
                answers["twin"] = call.trial(stock)
        if truth := self.truth(call, module, stock):
            answers["truth"] = truth
        with routing.watching(module) as margins:
            if sglang_engine.is_router(module):
                hidden, logits = sglang_engine.router_call(*call.args, **call.kwargs)  # type: ignore[arg-type]
                margins.append(routing.margins(module, hidden, logits, ordered=True))
            result = stock(*call.args, **call.kwargs)
        answers["stock"] = call.answer(result)

        candidate = {key.removeprefix("candidate/"): value for key, value in theirs.items()}
        sent |= call.unchanged(candidate, *(answer.values for answer in answers.values()))
        for who, answer in answers.items():
            sent |= answer.under(who)
        if margins:
            sent["margin"] = torch.stack(margins).amin(dim=0).cpu()
        reply = {"module": name, "stock": answers["stock"].facts, "cache": list(call.cache), "routers": len(margins)}
        tensors.send(self.host, {"call": reply | {"own_twin": "twin" not in answers}}, sent)

        for index, ((_, value), fact) in enumerate(zip(call.results(result), facts["results"] or (), strict=False)):
            adopt(value, candidate.get(f"result.{index}"), fact["stride"])
        call.write_cache(candidate, answers["stock"].values)
        return result

    def truth(self, call: Call, module: torch.nn.Module, stock: Forward) -> Answer | None:
        """Answer with stock in float32, or with None if the module has no such path."""
        if module in self.narrow:
            return None
        handed = [value for value in (*call.args, *call.kwargs.values()) if isinstance(value, torch.nn.Module)]
        weights = [weight for owner in (module, *handed) for weight in owner.parameters() if weight.is_floating_point()]
        try:
            with holding((weight, widened(weight)) for weight in dict.fromkeys(weights)):
                return call.trial(stock, widen)
        except Exception:  # on a GPU, also Triton's refusal to mix float32 with the cache's type
            if self.served.device.type == "cuda":  # each attempt would compile the kernel again
                self.narrow.add(module)
            return None


def adopt(ours: torch.Tensor, theirs: torch.Tensor | None, stride: tuple[int, ...]) -> None:
    """Make a tensor hold the candidate's values. It gets their layout too, on which rounding can depend."""
    if theirs is None or theirs.shape != ours.shape:
        return
    theirs = theirs.to(ours)
    if not tensors.same(ours, theirs) or tuple(stride) != ours.stride():
        order = sorted(range(ours.dim()), key=lambda axis: -stride[axis])
        ours.data = torch.empty_permuted(ours.shape, order, dtype=ours.dtype, device=ours.device).copy_(theirs)
