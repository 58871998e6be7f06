"""Stands in for packages that a library imports but does not call on the paths that we run."""

import contextlib
import importlib.machinery
import sys
import traceback
import types
from collections.abc import Iterable, Iterator
from typing import Any, NoReturn


class _Missing(type):
    """The type of every name in a placeholder. It can be subclassed and written in an annotation, but not called."""

    def __getattr__(cls, name: str) -> "_Missing":
        if name.startswith("_"):
            raise AttributeError(name)
        return _missing(cls.__module__, name)

    def __getitem__(cls, _: object) -> "_Missing":
        return cls

    def __call__(cls, *_: object, **__: object) -> NoReturn:
        package = cls.__module__.partition(".")[0]
        raise ModuleNotFoundError(f"{cls.__module__}.{cls.__name__} is not installed", name=package)


def _missing(module: str, name: str) -> _Missing:
    namespace = {"__module__": module, "__init_subclass__": classmethod(lambda cls, **_: None)}
    return _Missing(name, (), namespace)


class _Module(types.ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return _missing(self.__name__, name)


class Operations:
    """Stands in for a namespace of torch.ops. To a module's top level, the operations with the suffix seem to exist.

    A function that asks gets the truth, since it would go on to call the operation.
    """

    def __init__(self, namespace: Any, suffix: str) -> None:
        self._namespace, self._suffix = namespace, suffix

    def __getattr__(self, name: str) -> Any:
        if name.endswith(self._suffix) and sys._getframe(1).f_code.co_name == "<module>":
            return _missing(self._namespace.name, name)
        return getattr(self._namespace, name)


class _Finder:
    def __init__(self, importer: str, names: Iterable[str], failing: Iterable[str]) -> None:
        self.importer = importer + "."
        self.prefixes = tuple(name + "." for name in names)
        self.failing = set(failing)

    def find_spec(self, name: str, *_: object) -> importlib.machinery.ModuleSpec | None:
        if not f"{name}.".startswith(self.prefixes) or name in self.failing:
            return None
        frame = sys._getframe(1)
        while frame.f_back and frame.f_code.co_filename.startswith("<frozen importlib._bootstrap"):
            frame = frame.f_back
        if not f"{frame.f_globals.get('__name__')}.".startswith(self.importer):
            return None
        return importlib.machinery.ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> types.ModuleType:
        return _Module(spec.name)

    def exec_module(self, _: types.ModuleType) -> None:
        pass


@contextlib.contextmanager
def standing_in(importer: str, names: Iterable[str], failing: Iterable[str] = ()) -> Iterator[None]:
    """Give one package placeholders for the named modules, except for those in failing.

    The placeholders are withdrawn afterwards, so that a bundle which imports one learns that it is missing.
    """
    finder = _Finder(importer, names, failing)
    sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
        for name in [name for name, module in sys.modules.items() if type(module) is _Module]:
            del sys.modules[name]


def uses(error: BaseException) -> dict[str, list[str]]:
    """Return the field of a fault that names a missing package, if a call of its placeholder raised the error."""
    innermost = [frame for frame, _ in traceback.walk_tb(error.__traceback__)][-1]
    called = innermost.f_code is _Missing.__call__.__code__
    return {"uses": [f"import:{innermost.f_locals['package']}"]} if called else {}
