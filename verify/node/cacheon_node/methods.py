"""Notices a method that was replaced on a module, on one beneath it, or on their classes."""

from collections.abc import Mapping

import torch


class Methods:
    """Remembers what can be called on some modules, as it was before any of a bundle ran."""

    def __init__(self, root: torch.nn.Module, name: str) -> None:
        modules = dict(root.named_modules(prefix=name))
        classes = {cls for module in modules.values() for cls in type(module).__mro__}
        owners: dict[str, object] = {cls.__name__: cls for cls in classes - set(torch.nn.Module.__mro__)}
        self._children = list(modules.values())
        self._owners = {label: (owner, dict(vars(owner))) for label, owner in (owners | modules).items()}

    def replaced(self) -> str:
        """Name an attribute that is or was callable, and has changed."""
        for label, (owner, before) in self._owners.items():
            now: Mapping[str, object] = vars(owner)
            for name in before.keys() | now.keys():
                old, new = before.get(name), now.get(name)
                if old is new or not (callable(old) or callable(new)):
                    continue
                if callable(old) and callable(new) and old == new:  # a bound method that was looked up again
                    continue
                if not (name in before and old is None and self._is_own(owner, new)):
                    return f"{label}.{name}".lstrip(".")
        return ""

    def _is_own(self, owner: object, value: object) -> bool:
        """SGLang fills empty attributes at the first call, with one of the module's methods or with a child."""
        if getattr(value, "__self__", None) is owner:
            function = getattr(value, "__func__", None)
            return any(function is method for cls in type(owner).__mro__ for method in vars(cls).values())
        return any(value is child for child in self._children)
