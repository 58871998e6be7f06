"""Runs as ``python -c``: reads the rest of the worker from the host, and starts it.

Nothing is read from the disk, so a sandbox need not show the host's temporary folder.
"""

import sys

sys.path[:] = [entry for entry in sys.path if entry]

import importlib  # noqa: E402
import importlib.machinery  # noqa: E402
import json  # noqa: E402
import os  # noqa: E402
import types  # noqa: E402


def read(size: int) -> bytes:
    data = b""
    while len(data) < size:
        more = os.read(3, size - len(data))
        if not more:
            sys.exit("descriptor 3 is closed")
        data += more
    return data


class Embedded:
    """Finds and loads the modules that the host sent."""

    def __init__(self, sources: dict[str, str]) -> None:
        self.sources = sources

    def find_spec(self, name: str, *_: object) -> importlib.machinery.ModuleSpec | None:
        if name not in self.sources:
            return None
        return importlib.machinery.ModuleSpec(name, self, is_package="." not in name)  # type: ignore[arg-type]

    def create_module(self, _: object) -> None:
        return None

    def exec_module(self, module: types.ModuleType) -> None:
        exec(compile(self.sources[module.__name__], f"<{module.__name__}>", "exec"), vars(module))


try:
    order = json.loads(read(int.from_bytes(read(4), "little")))
except OSError:
    sys.exit("descriptor 3 is not open: the launcher must pass it on")
sys.meta_path.insert(0, Embedded(order["sources"]))
importlib.import_module(order["main"]).main(order["settings"])
