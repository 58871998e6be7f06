"""Plain Torch in place of the compiled operations that SGLang has no Torch path for."""

import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def in_torch() -> Iterator[None]:
    yield
