"""Replaces one of the scheduler's classes or methods with one that still does what stock does.

The entry runs once, before SGLang builds its scheduler. Keep the branch that your address needs.
"""

from typing import Any


def replace(stock: Any) -> Any:
    if isinstance(stock, type):

        class Replacement(stock):  # type: ignore[misc]
            """Override methods here."""

        return Replacement

    def replacement(*args: Any, **kwargs: Any) -> Any:
        return stock(*args, **kwargs)

    return replacement
