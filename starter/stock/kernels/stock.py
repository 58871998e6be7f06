"""Any node. This one hands every call back to stock: put your own code in its place."""

from typing import Any


def forward(module: Any, *args: Any, **kwargs: Any) -> Any:
    """Take the stock call's arguments, and return what stock returns, in the same form."""
    return module.forward(*args, **kwargs)  # inside an entry, forward is stock
