"""Imports a bundle as the validator's engine does.

Its modules live in a package of their own, and only their own absolute imports are
resolved from the bundle's root. So a bundle's ``utils.py`` neither hides an installed
module from Torch nor is hidden by one.
"""

import builtins
import importlib
import importlib.machinery
import importlib.util
import sys
import types
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path, PurePosixPath

from . import arena, triton_cache
from .faults import Fault

PACKAGE = "cacheon_bundle"


def load(root: Path, source: str) -> types.ModuleType:
    """Run the source once, after the ``__init__.py`` of each folder above it."""
    local = {path.stem if path.suffix == ".py" else path.name for path in root.iterdir() if is_module(path)}

    def local_import(
        name: str,
        globals: Mapping[str, object] | None = None,
        locals: Mapping[str, object] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> types.ModuleType:
        top = name.partition(".")[0]
        if level == 0 and top in local:
            module = builtins.__import__(f"{PACKAGE}.{name}", globals, locals, fromlist)
            return module if fromlist else sys.modules[f"{PACKAGE}.{top}"]
        module = builtins.__import__(name, globals, locals, fromlist, level)
        if top == "triton":
            arena.patch_triton()
            triton_cache.harden()
        return module

    class Loader(importlib.machinery.SourceFileLoader):
        def exec_module(self, module: types.ModuleType) -> None:
            vars(module)["__builtins__"] = vars(builtins) | {"__import__": local_import}
            exec(self.source_to_code(self.get_data(self.path), self.path), vars(module))

    def finder(folder: str) -> importlib.machinery.FileFinder:
        if not Path(folder).is_relative_to(root):
            raise ImportError(folder)
        return importlib.machinery.FileFinder(folder, (Loader, [".py"]))

    sys.path_hooks.insert(0, finder)
    package = importlib.machinery.ModuleSpec(PACKAGE, None, is_package=True)
    package.submodule_search_locations = [str(root)]
    sys.modules[PACKAGE] = importlib.util.module_from_spec(package)

    path = PurePosixPath(source)
    parts = [*path.parent.parts, path.stem]
    if path.stem == "__init__" and len(parts) > 1:
        parts.pop()
    if not any("." in part for part in parts):
        module = importlib.import_module(".".join([PACKAGE, *parts]))
        if getattr(module, "__file__", None) == str(root / source):
            return module
    # No import statement reaches this file, so none can run it a second time.
    name = f"{PACKAGE}.__source__"
    loader = Loader(name, str(root / source))
    sys.modules[name] = module = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(name, loader))
    loader.exec_module(module)
    return module


def is_module(path: Path) -> bool:
    return any(path.rglob("*.py")) if path.is_dir() else path.suffix == ".py"


def function(module: types.ModuleType, name: str, source: str) -> Callable[..., object]:
    value: object = getattr(module, name, None)
    if callable(value):
        return value
    if hasattr(module, name):
        raise Fault("kernel_entry_missing", f"{name} in {source} is a {type(value).__name__}, not a function")
    defined = [
        k for k, v in vars(module).items() if isinstance(v, types.FunctionType) and v.__globals__ is vars(module)
    ]
    fix = f"name one of its functions in manifest.toml: {', '.join(defined)}" if defined else ""
    raise Fault("kernel_entry_missing", f"{source} defines no {name}", fix=fix)
