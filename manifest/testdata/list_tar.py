"""Lists tars with Python's tarfile, for the differential tests of ReadPackage.

Each line in is a gzip-compressed tar in base64. Each line out is JSON: the
entries, or null if tarfile cannot read them.
"""

import base64
import io
import json
import sys
import tarfile


def encode(data: bytes) -> str:
    return base64.b64encode(data).decode()


def entries(package: bytes) -> list[dict[str, str]]:
    found = []
    with tarfile.open(fileobj=io.BytesIO(package), mode="r:gz", encoding="utf-8") as tar:
        for entry in tar:
            kind = "folder" if entry.isdir() else "file" if entry.isreg() else "other"
            body = tar.extractfile(entry) if kind == "file" else None
            name = entry.name.encode("utf-8", "surrogateescape")
            found.append({"name": encode(name), "kind": kind, "data": encode(body.read(1 << 24) if body else b"")})
    return found


for line in sys.stdin:
    try:
        print(json.dumps(entries(base64.b64decode(line))), flush=True)
    except Exception:
        print("null", flush=True)
