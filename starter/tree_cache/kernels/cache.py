"""A prefix cache that evicts in bulk, so that it walks its tree less often.

The entry gets SGLang's own cache, and returns a subclass whose methods that object then takes.
Its __init__ never runs: set your own fields on the cache here, and clear them in reset().

A cache may choose what to keep. It must serve only the bytes that were computed for a prefix,
in whole pages, forget them at a flush, and leave a running request's own slots where they are.
"""

import dataclasses
from typing import Any

LEAST_TOKENS = 64


def build(cache: Any) -> type:
    stock: Any = type(cache)

    class EvictsInBulk(stock):  # type: ignore[misc]
        def evict_for_alloc(self, params: Any) -> Any:
            """Called when the engine needs params.num_tokens more slots than are free."""
            if params.num_tokens:
                params = dataclasses.replace(params, num_tokens=max(params.num_tokens, LEAST_TOKENS))
            return super().evict_for_alloc(params)

    return EvictsInBulk
