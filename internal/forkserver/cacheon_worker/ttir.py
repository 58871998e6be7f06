"""Parses Triton's intermediate form, TTIR, from MLIR's generic syntax.

In that syntax every operation reads `%r = "name"(%a, %b) <{attributes}> (regions) : (types) -> types`,
so the parser knows no operation by name.
"""

import functools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

STRING = r'"(?:[^"\\]|\\.)*"'
VALUE = re.compile(r"%[\w$.#-]+")
HEAD = re.compile(r'(?:(%[\w$.-]+)(?::(\d+))? = )?"([\w.]+)"\(([^)]*)\)(?:\[([^\]]*)\])?(.*)')
ATTRIBUTE = re.compile(rf"([\w.]+) = (@?{STRING}|(?:array|dense)<[^>]*>|[^\s,}}]+)")
TYPE = re.compile(r"(!tt\.tensordesc<)?(?:tensor<)?((?:\d+x)*)(!tt\.ptr<)?([A-Za-z]\w*)[^\s]*")
ALIAS = re.compile(r"^(#loc\d*) = loc\((.*)\)$", re.MULTILINE)
PLACE = re.compile(rf"({STRING}):(\d+):|#loc\d*")


class UnsupportedError(Exception):
    """The kernel may be right, but it cannot be interpreted. The message names what it uses."""


@dataclass(frozen=True)
class Type:
    shape: tuple[int, ...]
    # A scalar such as "bf16" or "i32". It is what a pointer or a descriptor points to.
    element: str
    pointer: bool = False


@dataclass(eq=False)
class Op:
    name: str
    results: list[str]
    operands: list[str]
    successors: list[str]
    attributes: dict[str, str]
    regions: list["Region"] = field(default_factory=list)
    operand_types: list[Type] = field(default_factory=list)
    result_types: list[Type] = field(default_factory=list)
    location: str = ""

    def number(self, attribute: str) -> int:
        return int(self.attributes[attribute])

    def numbers(self, attribute: str) -> list[int]:
        return [int(n) for n in re.findall(r"-?\d+", self.attributes[attribute].partition(":")[2])]

    def text(self, attribute: str) -> str:
        return unquote(self.attributes[attribute].removeprefix("@"))

    def walk(self) -> Iterator["Op"]:
        yield self
        for region in self.regions:
            for block in region.values():
                for op in block.ops:
                    yield from op.walk()


@dataclass
class Block:
    arguments: list[str] = field(default_factory=list)
    types: list[Type] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)


# A region's blocks by label. The first is its entry.
Region = dict[str, Block]


def entry(region: Region) -> Block:
    return next(iter(region.values()))


class Module:
    def __init__(self, text: str) -> None:
        self.aliases = dict(ALIAS.findall(text))
        lines = (line.strip() for line in text.splitlines() if line and not line.startswith("#"))
        top = parse_op(next(lines), lines)
        self.functions = {op.text("sym_name"): op for op in entry(top.regions[0]).ops}
        self.kernel = next(op for op in self.functions.values() if op.text("sym_visibility") == "public")
        self.largest = max((math.prod(t.shape) for op in top.walk() for t in op.result_types), default=1)
        # Whether programs may wait for one another, as they do at a lock.
        self.waits = any(op.name == "scf.while" and any(map(communicates, op.walk())) for op in top.walk())

    def places(self, location: str) -> Iterator[tuple[str, int]]:
        """Yield the files and lines of a location: the operation's own, and then those of its callers."""
        for found in PLACE.finditer(location):
            yield from [(unquote(found[1]), int(found[2]))] if found[1] else self.places(self.aliases[found[0]])


def communicates(op: Op) -> bool:
    return op.name.startswith("tt.atomic") or op.attributes.get("isVolatile") == "true"


def parse_op(line: str, lines: Iterator[str]) -> Op:
    head = HEAD.fullmatch(line)
    if not head:
        raise UnsupportedError(f"TTIR that reads {line[:80]!r}")
    result, count, name, operands, successors, rest = head.groups()
    results = [f"{result}#{i}" for i in range(int(count))] if count else [result] if result else []
    attributes = dict(ATTRIBUTE.findall(rest))
    op = Op(name, results, VALUE.findall(operands), successors.split(", ") if successors else [], attributes)
    while rest.endswith("{"):
        region, rest = parse_region(lines)
        op.regions.append(region)
    signature, _, op.location = rest.rpartition(" : (")[2].partition(" loc(")
    op.operand_types, op.result_types = (parse_types(part) for part in signature.split(") -> "))
    return op


def parse_region(lines: Iterator[str]) -> tuple[Region, str]:
    """Return a region, and the line that closes it."""
    region: Region = {}
    label = ""
    while not (line := next(lines)).startswith("}"):
        if line.startswith("^"):
            label = re.split(r"[(:]", line)[0]
            arguments = re.findall(r"(%[\w$.-]+): (\S+)", line)
            region[label] = Block([name for name, _ in arguments], [parse_type(text) for _, text in arguments])
        else:
            region.setdefault(label, Block()).ops.append(parse_op(line, lines))
    return region, line


def parse_types(text: str) -> list[Type]:
    return [parse_type(part) for part in text.strip("()").split(", ") if part]


@functools.cache
def parse_type(text: str) -> Type:
    found = TYPE.fullmatch(text)
    if not found:
        raise UnsupportedError(f"values of the type {text}")
    shape = tuple(int(n) for n in found[2].split("x")[:-1])
    # A descriptor's integers have a sign, and no other value's have.
    return Type(shape, re.sub(r"^[su]i", "i", found[4]), bool(found[1] or found[3]))


def unquote(text: str) -> str:
    """Undo MLIR's escapes, which write a byte as a backslash and two hexadecimal digits."""
    escape = rb"\\([0-9A-F]{2}|\\)"
    data = re.sub(escape, lambda m: b"\\" if m[1] == b"\\" else bytes([int(m[1], 16)]), text.strip('"').encode())
    return data.decode(errors="replace")
