"""Frames: a little-endian length and that much JSON, with descriptors attached."""

import json
import os
import socket
from typing import Any

Json = dict[str, Any]


class Wire:
    def __init__(self, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)
        self.socket = socket.socket(fileno=descriptor)

    def send(self, message: Json) -> None:
        body = json.dumps(message, allow_nan=False).encode()
        self.socket.sendall(len(body).to_bytes(4, "little") + body)

    def receive(self) -> tuple[Json, list[int]]:
        """Return the next frame and its descriptors, or raise EOFError."""
        head, descriptors, _, _ = socket.recv_fds(self.socket, 4, 4)
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        head += self.read(4 - len(head))
        return json.loads(self.read(int.from_bytes(head, "little"))), descriptors

    def read(self, size: int) -> bytearray:
        data = bytearray(size)
        rest = memoryview(data)
        while rest:
            count = self.socket.recv_into(rest)
            if not count:
                raise EOFError
            rest = rest[count:]
        return data
