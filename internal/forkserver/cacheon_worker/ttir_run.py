"""Runs a launch of a kernel in TTIR.

Many programs take each operation together, as one NumPy call. Where their paths part, at a branch or
at the end of a loop, each group goes on by itself, and the groups' results are joined again.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import ttir, ttir_ops
from .ttir import Block, Op, Region, UnsupportedError
from .ttir_formats import Array
from .ttir_memory import DeviceError, Memory

Values = Sequence[Array]

# Programs run in batches of about this many elements in each value, which a core's cache holds.
BATCH_ELEMENTS = 1 << 16
# A loop that reads what other programs write is taken to be waiting for them after this many turns.
MAX_WAIT = 10_000
PROGRAM_IDS = ("x", "y", "z")
# Reductions that NumPy has, where its order of operations changes at most the rounding.
UFUNCS = {"arith.addf": np.add, "arith.addi": np.add, "arith.maxnumf": np.fmax, "arith.minnumf": np.fmin}


def take(value: Array, chosen: Array) -> Array:
    return value if len(value) == 1 else value[chosen]


class Group(dict[str, Array]):
    """The values of some programs. What they computed as part of a larger group is fetched from it."""

    def __init__(self, programs: int, parent: "Group | None" = None, chosen: Array | None = None) -> None:
        self.programs, self.parent, self.chosen = programs, parent, chosen

    def __missing__(self, name: str) -> Array:
        if self.parent is None or self.chosen is None:
            raise KeyError(name)
        self[name] = value = take(self.parent[name], self.chosen)
        return value

    def part(self, chosen: Array) -> "Group":
        return Group(len(chosen), self, chosen)

    def join(self, parts: list[tuple[Array, Values]]) -> Values:
        """Put together the results of parts of this group."""
        if len(parts) == 1:
            return parts[0][1]
        joined = []
        for pieces in zip(*(values for _, values in parts), strict=True):
            value = np.empty((self.programs, *np.broadcast_shapes(*(p.shape[1:] for p in pieces))), pieces[0].dtype)
            for (chosen, _), piece in zip(parts, pieces, strict=True):
                value[chosen] = piece
            joined.append(value)
        return joined

    def branch(self, condition: Array, then: Callable[["Group", bool], Values]) -> Values:
        if condition.all() or not condition.any():
            return then(self, bool(condition[0]))
        sides = {side: np.flatnonzero(condition == side) for side in (True, False)}
        return self.join([(chosen, then(self.part(chosen), side)) for side, chosen in sides.items()])

    def loop(
        self, state: Values, test: Callable[["Group", Values], Values], body: Callable[["Group", Values], Values]
    ) -> Values:
        """Repeat body for each program while test, which returns a condition and then the body's values, holds."""
        group, running = self, np.arange(self.programs)
        finished: list[tuple[Array, Values]] = []
        while True:
            more, *state = test(group, state)
            if not more.any():
                return self.join([*finished, (running, state)])
            if not more.all():
                finished.append((running[~more], [take(value, ~more) for value in state]))
                running, state = running[more], [take(value, more) for value in state]
                group = self.part(running)
            state = body(group, state)


class Launch:
    def __init__(self, module: ttir.Module, grid: tuple[int, ...], memory: Memory) -> None:
        self.module, self.grid, self.memory = module, grid, memory
        self.op = module.kernel  # the operation under way
        self.compute = ttir_ops.COMPUTE | memory.handlers | {"tt.assert": check}
        self.control: dict[str, Callable[..., Values]] = {
            "tt.get_program_id": lambda op, group: [group[PROGRAM_IDS[op.number("axis")]]],
            "tt.get_num_programs": lambda op, _: [np.array([grid[op.number("axis")]], np.int32)],
            "tt.call": self.call,
            "scf.if": self.conditional,
            "scf.for": self.counted_loop,
            "scf.while": self.open_loop,
            "tt.reduce": self.reduce,
            "tt.scan": self.scan,
            "tt.map_elementwise": self.map_elementwise,
        }

    def run(self, arguments: Values) -> None:
        # Programs that take a lock run one by one, since together they would wait for ever.
        batch = 1 if self.module.waits else max(1, BATCH_ELEMENTS // self.module.largest)
        total = math.prod(self.grid)
        with np.errstate(all="ignore"):
            for first in range(0, total, batch):
                ids = np.unravel_index(np.arange(first, min(first + batch, total)), self.grid, order="F")
                group = Group(len(ids[0]))
                for name, index in zip(PROGRAM_IDS, ids, strict=True):
                    group[name] = (index[:1] if (index == index[0]).all() else index).astype(np.int32)
                self.region(self.module.kernel.regions[0], group, arguments)

    def region(self, region: Region, group: Group, arguments: Values) -> Values:
        return self.block(region, ttir.entry(region), group, arguments) if region else ()

    def block(self, region: Region, block: Block, group: Group, arguments: Values) -> Values:
        """Run a block and those that it jumps to, and return what the last one yields."""
        group.update(zip(block.arguments, arguments, strict=True))
        *ops, last = block.ops
        for op in ops:
            self.op, self.memory.programs = op, group.programs
            operands = [group[name] for name in op.operands]
            if compute := self.compute.get(op.name):
                results = compute(op, *operands)
            elif control := self.control.get(op.name):
                results = control(op, group, *operands)
            else:
                raise UnsupportedError(f"the operation {op.name}")
            group.update(zip(op.results, [results] if isinstance(results, np.ndarray) else results, strict=True))

        def jump(group: Group, successor: int, names: list[str]) -> Values:
            return self.block(region, region[last.successors[successor]], group, [group[name] for name in names])

        if last.name == "cf.br":
            return jump(group, 0, last.operands)
        if last.name == "cf.cond_br":
            cut = 1 + last.numbers("operandSegmentSizes")[1]
            sides = {True: (0, last.operands[1:cut]), False: (1, last.operands[cut:])}
            return group.branch(group[last.operands[0]], lambda part, side: jump(part, *sides[side]))
        if last.successors:
            raise UnsupportedError(f"the operation {last.name}")
        return [group[name] for name in last.operands]

    def call(self, op: Op, group: Group, *arguments: Array) -> Values:
        callee = Group(group.programs)
        callee.update({name: group[name] for name in PROGRAM_IDS})
        return self.region(self.module.functions[op.text("callee")].regions[0], callee, arguments)

    def conditional(self, op: Op, group: Group, condition: Array) -> Values:
        return group.branch(condition, lambda part, side: self.region(op.regions[0 if side else 1], part, ()))

    def counted_loop(self, op: Op, group: Group, start: Array, _end: Array, _step: Array, *carried: Array) -> Values:
        _, end, step = op.operands[:3]

        def body(group: Group, state: Values) -> Values:
            return [state[0] + group[step], *self.region(op.regions[0], group, state)]

        return group.loop([start, *carried], lambda group, state: [state[0] < group[end], *state], body)[1:]

    def open_loop(self, op: Op, group: Group, *carried: Array) -> Values:
        turns = 0

        def body(group: Group, state: Values) -> Values:
            nonlocal turns
            if self.module.waits and (turns := turns + 1) > MAX_WAIT:
                self.op = op
                raise UnsupportedError("a loop that waits for a later program or another GPU")
            return self.region(op.regions[1], group, state)

        return group.loop(carried, lambda group, state: self.region(op.regions[0], group, state), body)

    def elementwise(self, op: Op, group: Group, values: Values) -> Values:
        """Apply an operation's region to arrays of one shape, with each element as a program of its own."""
        shape = values[0].shape
        lanes = group.part(np.arange(group.programs).repeat(values[0].size // group.programs))
        results = self.region(op.regions[0], lanes, [value.ravel() for value in values])
        return [np.broadcast_to(result, lanes.programs).reshape(shape) for result in results]

    def spread(self, op: Op, group: Group, values: Values) -> Values:
        return [np.broadcast_to(value, (group.programs, *op.operand_types[0].shape)) for value in values]

    def reduce(self, op: Op, group: Group, *values: Array) -> Values:
        axis = 1 + op.number("axis")
        if ufunc := simple(op):
            return [ufunc.reduce(ttir_ops.whole(values[0], op.operand_types[0]), axis, values[0].dtype)]
        state: Values = [np.moveaxis(value, axis, -1) for value in self.spread(op, group, values)]
        while state[0].shape[-1] > 1:  # every length is a power of two
            state = self.elementwise(op, group, [value[..., side::2] for side in (0, 1) for value in state])
        return [value[..., 0] for value in state]

    def scan(self, op: Op, group: Group, *values: Array) -> Values:
        axis, way = 1 + op.number("axis"), -1 if op.attributes["reverse"] == "true" else 1
        state = [np.moveaxis(value, axis, -1)[..., ::way].copy() for value in self.spread(op, group, values)]
        for reach in (1 << level for level in range(state[0].shape[-1].bit_length() - 1)):
            pairs = [value[..., :-reach].copy() for value in state] + [value[..., reach:].copy() for value in state]
            for value, combined in zip(state, self.elementwise(op, group, pairs), strict=True):
                value[..., reach:] = combined
        return [np.moveaxis(value[..., ::way], -1, axis) for value in state]

    def map_elementwise(self, op: Op, group: Group, *values: Array) -> Values:
        if op.number("pack") != 1:
            raise UnsupportedError("tl.map_elementwise with packs")
        return self.elementwise(op, group, self.spread(op, group, values))


def simple(reduction: Op) -> Any:
    """Return NumPy's function for a reduction that is one operation on its two arguments, if there is one."""
    block = ttir.entry(reduction.regions[0])
    first, last = block.ops[0], block.ops[-1]
    plain = len(block.ops) == 2 and sorted(first.operands) == sorted(block.arguments) and last.operands == first.results
    return UFUNCS.get(first.name) if plain and reduction.result_types[0].element in ("f32", "i32", "i64") else None


def check(op: Op, condition: Array) -> tuple[()]:
    if not condition.all():
        raise DeviceError(f"device-side assertion failed: {op.text('message')}")
    return ()
