"""The worker that says what modules a model has. It loads no bundle."""

from cacheon_worker.wire import Json, Wire


def serve(host: Wire, setup: Json) -> None:
    raise NotImplementedError
