"""Binds a bundle to SGLang's prefix cache, waiting queue and scheduler objects, and tells the host what they do."""

import collections
import functools
import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch
from cacheon_worker.faults import Fault
from cacheon_worker.wire import Json
from sglang.srt.managers.schedule_policy import SchedulePolicy
from sglang.srt.mem_cache.base_prefix_cache import MatchResult

from . import sglang_import
from .sglang_scheduler import Scheduler, Tell

Entry = Callable[..., Any]

# The methods through which requests reach the cache. The validator checks inside them, so they must stay in place.
HANDOFFS = ("match_prefix", "cache_unfinished_req", "cache_finished_req", "insert_req", "reset")


def _invalid(message: str) -> Fault:
    return Fault("replacement_invalid", message)


def _described(value: object) -> str:
    return f"the class {value.__name__}" if inspect.isclass(value) else f"a value of type {type(value).__name__}"


class Calls(collections.Counter[str]):
    """Counts the calls of one row's functions, by name."""

    def counting(self, name: str, function: Entry) -> Entry:
        self[name] += 0

        @functools.wraps(function)
        def counted(*args: object, **kwargs: object) -> object:
            self[name] += 1
            return function(*args, **kwargs)

        return counted

    def count_overrides(self, subclass: type, stock: type) -> None:
        for owner in subclass.__mro__:
            if owner not in stock.__mro__:
                for name, value in list(vars(owner).items()):
                    if inspect.isfunction(value) and hasattr(stock, name):
                        setattr(owner, name, self.counting(name, value))


def cache_class(cache: object, entry: Entry, calls: Calls) -> type | None:
    """Return the class that a tree_cache entry gives the cache, or None if it declines."""
    stock = type(cache)
    chosen: type | None = entry(cache)
    if chosen is None:
        return None
    if not inspect.isclass(chosen) or not issubclass(chosen, stock):
        raise _invalid(f"the entry returned {_described(chosen)}, and not {stock.__name__} or a subclass of it")
    if inspect.isabstract(chosen):
        raise _invalid(f"{chosen.__name__} leaves {', '.join(sorted(vars(chosen)['__abstractmethods__']))} abstract")
    calls.count_overrides(chosen, stock)
    return chosen


def watch_cache(scheduler: Scheduler, chosen: Any, tell: Tell) -> Callable[[], None]:
    """Give the cache a class's methods, and report each handoff. The result checks that this is still in place."""
    reported: set[tuple[object, ...]] = set()

    def hand_over(req: Any, length: int) -> None:
        if req.kv.req_pool_idx is not None:
            slots = scheduler.rows[req.kv.req_pool_idx, :length].long()
            tell({"handoff": {"id": int(req.rid)}}, {"slots": slots, "read": scheduler.digests(slots)})

    class Watched(chosen):  # type: ignore[misc]
        def match_prefix(self, params: Any) -> object:
            key, result = len(params.key), super().match_prefix(params)
            if not isinstance(result, MatchResult) or not isinstance(result.device_indices, torch.Tensor):
                raise _invalid(f"match_prefix returned {_described(result)}, and not a MatchResult of slots")
            facts = {"key": key, "device": len(result.device_indices), "host": int(result.host_hit_length)}
            if (seen := tuple(facts.values())) not in reported:
                reported.add(seen)
                tell({"match": facts}, None)
            return result

        def cache_unfinished_req(self, req: Any, *args: object, **kwargs: object) -> None:
            hand_over(req, length := len(req.get_fill_ids()))
            super().cache_unfinished_req(req, *args, **kwargs)
            if not isinstance(req.prefix_indices, torch.Tensor):
                raise _invalid(f"cache_unfinished_req left {_described(req.prefix_indices)} as a request's prefix")
            left = {"slots": scheduler.rows[req.kv.req_pool_idx, :length], "prefix": req.prefix_indices}
            facts = {"id": int(req.rid), "protected": int(req.kv.cache_protected_len)}
            tell({"left": facts}, {name: slots.flatten().long().clone() for name, slots in left.items()})

        def cache_finished_req(self, req: Any, *args: object, **kwargs: Any) -> None:
            hand_over(req, kwargs["kv_len_to_handle"])
            super().cache_finished_req(req, *args, **kwargs)

        def insert_req(self, req: Any, **kwargs: Any) -> object:  # from 0.5.21, in place of the one above
            hand_over(req, kwargs["up_to"])
            return super().insert_req(req, **kwargs)

        def reset(self) -> None:
            super().reset()

    cache, pinned = scheduler.cache, {name: vars(Watched)[name] for name in HANDOFFS}
    try:
        cache.__class__ = Watched
    except TypeError as error:
        raise _invalid(f"the cache cannot take the methods of {chosen.__name__}: {error}") from None

    def check() -> None:
        for name, method in pinned.items():
            if getattr(getattr(cache, name), "__func__", None) is not method:
                raise _invalid(f"the bundle replaced {name} on the cache or on its class; override it in the subclass")
        if not scheduler.holds_pools():
            raise _invalid("the cache no longer holds the engine's KV allocator and request pool")

    check()
    return check


def answer(order: object, size: int) -> Json:
    """Describe what a queue_order entry returned. A position that is no plain int is given by its type."""
    if not isinstance(order, list | tuple):
        return {"returned": _described(order)}
    for position in order:
        if type(position) is not int:
            return {"returned": f"a {type(order).__name__} that holds {_described(position)}"}
    return {"positions": [max(-1 << 31, min(position, 1 << 31)) for position in order[: 2 * size + 1]]}


def order_queue(entry: Entry, tell: Tell) -> None:
    """Let an entry reorder the waiting queue, after stock has ordered it."""
    stock = SchedulePolicy.calc_priority

    def calc_priority(policy: object, waiting: list[Any], *args: object, processed_tokens: int = 0) -> object:
        result = stock(policy, waiting, *args, processed_tokens=processed_tokens)
        if queue := result if isinstance(result, list) else waiting:
            view = tuple(_triple(request, processed_tokens) for request in queue)
            order: Sequence[int] = entry(view)
            tell({"order": {"view": view} | answer(order, len(view))}, None)
            queue[:] = [queue[position] for position in order]
        return result

    SchedulePolicy.calc_priority = calc_priority


def _triple(request: Any, processed: int) -> tuple[int, int, int]:
    cached = int(request.num_matched_prefix_tokens)
    left = len(request.origin_input_ids) + len(request.output_ids) - cached
    return max(0, left), cached, max(0, processed - request.arrival_processed_tokens)


def locate(address: str) -> tuple[Any, str] | None:
    """Return the module or class that defines the class or function at a path, and its name there."""
    owner: Any = importlib.import_module("sglang")
    *path, name = address.split(".")[1:]
    for segment in path:
        if hasattr(owner, "__path__") and importlib.util.find_spec(module := f"{owner.__name__}.{segment}"):
            with sglang_import.importing():
                importlib.import_module(module)
        owner = vars(owner).get(segment)
        if not (inspect.ismodule(owner) or inspect.isclass(owner)):
            return None
    found = vars(owner).get(name)
    found = found.__func__ if isinstance(found, staticmethod | classmethod) else found
    return (owner, name) if inspect.isclass(found) or inspect.isfunction(found) else None


def replace(owner: Any, name: str, entry: Entry, calls: Calls) -> bool:
    """Put what an entry returns in the place of a class or a method, and report whether it returned anything."""
    held = vars(owner)[name]
    decorated = isinstance(held, staticmethod | classmethod)
    stock = held.__func__ if decorated else held
    new = entry(stock)
    if new is None:
        return False
    if inspect.isclass(stock):
        if not inspect.isclass(new) or new is stock or not issubclass(new, stock):
            raise _invalid(f"the entry returned {_described(new)}, and not a proper subclass of {name}")
        calls.count_overrides(new, stock)
        new.__init__ = calls.counting("__init__", new.__init__)  # type: ignore[method-assign]
        for module in [module for path, module in sys.modules.items() if path.startswith("sglang.")]:
            if vars(module).get(name) is stock:
                setattr(module, name, new)
    elif callable(new):
        new = calls.counting(name, new)
        setattr(owner, name, type(held)(new) if decorated else new)
    else:
        raise _invalid(f"the entry returned {_described(new)}, which cannot be called in place of {name}")
    return True
