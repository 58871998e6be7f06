"""Keeps a damaged or full cache from failing a Triton kernel."""

import hashlib
import os
import sys
import tempfile
from pathlib import Path
from typing import Any


def harden() -> None:
    """Replace the cache of an imported Triton with one that checks what it reads."""
    module = sys.modules.get("triton.runtime.cache")
    plain: Any = getattr(module, "FileCacheManager", None)
    if plain is None or plain.__module__ == __name__:
        return

    class Checked(plain):  # type: ignore[misc]
        def __init__(self, key: str, *args: object, **kwargs: object) -> None:
            try:
                super().__init__(key, *args, **kwargs)
            except OSError:
                self.move_out()

        def move_out(self) -> None:
            """Switch to the worker's own folder, since the cache cannot be written."""
            self.cache_dir = tempfile.mkdtemp()
            self.lock_path = os.path.join(self.cache_dir, "lock")

        def has_file(self, filename: str) -> bool:
            return intact(os.path.join(self.cache_dir, filename))

        def get_group(self, filename: str) -> Any:
            group = super().get_group(filename)
            listed = group and Path(self.cache_dir, f"__grp__{filename}").read_text().count('": "')
            return group if group and len(group) == listed and all(map(intact, group.values())) else None

        def put(self, data: object, filename: str, binary: bool = True) -> str:
            try:
                return self.put_sealed(data, filename, binary)
            except OSError:
                self.move_out()
                return self.put_sealed(data, filename, binary)

        def put_sealed(self, data: object, filename: str, binary: bool) -> str:
            path: str = super().put(data, filename, binary)
            super().put(digest(path), f"{filename}.sha256", False)
            return path

    vars(module)["FileCacheManager"] = Checked


def digest(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def intact(path: str) -> bool:
    try:
        return Path(f"{path}.sha256").read_bytes() == digest(path).encode()
    except OSError:
        return False
