"""Imports Torch once, and forks a process for each rank.

The server never sees a bundle, starts CUDA or runs a tensor operation, so every
fork starts clean. It also signals and reaps the ranks, whose ids mean nothing to
a host outside the sandbox.
"""

import contextlib
import ctypes
import faulthandler
import functools
import gc
import hashlib
import importlib
import importlib.util
import os
import resource
import select
import shutil
import signal
import site
import sys
import tempfile
import traceback
import types
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from . import sandbox
from .wire import Json, Wire

PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER = 1, 36


def main(settings: Json) -> None:
    host = Wire(3)
    try:
        root = writable_folder()
        keep_byte_code(settings["byte_code"])
        # Garbage collection frees nothing while Torch loads, and later it would copy the pages that forks share.
        gc.disable()
        program = importlib.import_module(settings["rank"])
        if packages := os.environ.get("CACHEON_LAST_PACKAGES"):
            site.addsitedir(packages)
        gc.freeze()
        forget_openmp(os.getpid())
    except Exception as error:
        host.send({"error": f"{type(error).__name__}: {error}"})
        return
    server = Server(host, program, root, settings["write"])
    try:
        server.serve()
    except (EOFError, ConnectionError):
        pass
    except Exception:
        traceback.print_exc()
    finally:
        server.quit()


def writable_folder() -> str:
    """Return the first place that the sandbox, if any, lets us write."""
    for parent in (os.environ["TMPDIR"], "/dev/shm"):
        with contextlib.suppress(OSError):
            os.makedirs(parent, exist_ok=True)
            os.rmdir(tempfile.mkdtemp(dir=parent))
            return parent
    raise OSError("no folder is writable: the launcher must allow writes to {dir} or to /dev/shm")


def keep_byte_code(cache: str) -> None:
    """Cache byte code elsewhere if Torch has none, as a worker cannot write to its folder."""
    spec = importlib.util.find_spec("torch")
    if cache and spec and spec.cached and not os.path.exists(spec.cached):
        sys.pycache_prefix = cache


def forget_openmp(pid: int) -> None:
    """Remove OpenMP's file from a real /dev/shm. OpenMP removes it only at an orderly exit."""
    with contextlib.suppress(OSError):
        os.unlink(f"/dev/shm/__KMP_REGISTERED_LIB_{pid}_{os.getuid()}")


@functools.cache
def import_triton() -> None:
    """Import Triton, and key its cache by its files' sizes and dates: hashing them takes a second."""
    triton = importlib.import_module("triton")
    files = sorted(path for path in Path(triton.__path__[0]).rglob("*") if path.suffix in (".py", ".so"))
    stamps = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in files]
    key = hashlib.sha256(repr((triton.__version__, stamps)).encode()).hexdigest()
    for name in ("triton.runtime.cache", "triton.compiler.compiler"):
        if hasattr(sys.modules.get(name), "triton_key"):
            vars(sys.modules[name])["triton_key"] = lambda: key


def prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def kill(pid: int) -> None:
    """Kill a process and the group that it leads, or is about to."""
    for send in (os.kill, os.killpg):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            send(pid, signal.SIGKILL)


@dataclass
class Forked:
    id: int
    session: int
    folder: str


class Server:
    def __init__(self, host: Wire, program: types.ModuleType, root: str, writable: list[str]) -> None:
        self.program = program
        self.writable = writable
        self.host = host
        self.root = root
        self.ranks: dict[int, Forked] = {}  # by process id
        self.woken, self.wake = os.pipe()

    def serve(self) -> None:
        prctl(PR_SET_CHILD_SUBREAPER, 1)
        os.set_blocking(self.wake, False)
        signal.set_wakeup_fd(self.wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.siginterrupt(signal.SIGCHLD, False)  # a call may be waiting for the sandbox's answer
        signal.signal(signal.SIGTERM, lambda *_: self.quit())
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
        self.host.send({"ready": True})
        poller = select.poll()
        poller.register(self.woken, select.POLLIN)
        poller.register(self.host.socket, select.POLLIN)
        while True:
            for descriptor, _ in poller.poll():
                if descriptor == self.woken:
                    os.read(self.woken, 4096)
                    self.reap()
                else:
                    self.obey(*self.host.receive())

    def obey(self, order: Json, descriptors: list[int]) -> None:
        if order["op"] == "fork":
            self.fork(order, descriptors)
            return
        for pid, rank in self.ranks.items():
            if rank.id == order["id"] and order["op"] == "kill":
                kill(pid)
            elif rank.id == order["id"] and order["op"] == "trace":
                os.kill(pid, signal.SIGUSR1)

    def fork(self, order: Json, descriptors: list[int]) -> None:
        if order.get("triton"):
            with contextlib.suppress(Exception):  # the bundle's own import will report it
                import_triton()
            gc.freeze()
        if order.get("warm"):
            self.program.warm(order["warm"])
            gc.freeze()
        folder = next((rank.folder for rank in self.ranks.values() if rank.session == order["session"]), None)
        if folder is None:
            os.makedirs(self.root, exist_ok=True)  # an earlier bundle may have removed it
            folder = tempfile.mkdtemp(prefix="cacheon-", dir=self.root)
        pid = os.fork()
        if pid == 0:
            self.become_rank(order, folder, *descriptors)
        self.ranks[pid] = Forked(order["id"], order["session"], folder)
        for descriptor in descriptors:
            os.close(descriptor)

    def become_rank(self, order: Json, folder: str, link: int, output: int, trace: int) -> NoReturn:
        try:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            signal.set_wakeup_fd(-1)
            os.setsid()
            prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            with contextlib.suppress(OSError):  # if memory runs out, the kernel should take this process first
                Path("/proc/self/oom_score_adj").write_text("1000")
            self.host.socket.close()
            os.dup2(output, 1)
            os.dup2(output, 2)
            for descriptor in (output, self.woken, self.wake):
                os.close(descriptor)
            faulthandler.enable(trace)
            faulthandler.register(signal.SIGUSR1, trace)
            gc.enable()
            host = Wire(link)
            self.narrow(host, order, folder)
            self.program.serve(host, folder)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)

    def narrow(self, host: Wire, order: Json, folder: str) -> None:
        read = [path for path in (sys.pycache_prefix, order.get("shared")) if path]
        write = [*self.writable, order["cache"]] if order["cache"] else self.writable
        try:
            sandbox.narrow(folder, read=read, write=write, group=order["group"], gpus=order["gpus"])
        except OSError as error:
            host.receive()
            host.send({"error": f"{error}; to run code that you trust without a sandbox, pass --no-sandbox"})
            raise

    def reap(self) -> None:
        for pid in list(self.ranks):
            done, status = os.waitpid(pid, os.WNOHANG)
            if not done:
                continue
            rank = self.ranks.pop(pid)
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(pid, signal.SIGKILL)
            self.kill_orphans()
            forget_openmp(pid)
            if all(other.folder != rank.folder for other in self.ranks.values()):
                shutil.rmtree(rank.folder, ignore_errors=True)
            self.host.send({"exited": rank.id, "status": os.waitstatus_to_exitcode(status)})

    def kill_orphans(self) -> None:
        """End what a rank started and moved out of its group."""
        while orphans := [pid for pid in children() if pid not in self.ranks]:
            for pid in orphans:
                kill(pid)
                os.waitpid(pid, 0)
                forget_openmp(pid)

    def quit(self) -> NoReturn:
        try:
            for pid in self.ranks:
                kill(pid)
            folders = {rank.folder for rank in self.ranks.values()}
            self.ranks.clear()
            self.kill_orphans()
            for folder in folders:
                shutil.rmtree(folder, ignore_errors=True)
        finally:
            os._exit(0)


def children() -> list[int]:
    try:
        with open(f"/proc/self/task/{os.getpid()}/children") as listing:
            return [int(pid) for pid in listing.read().split()]
    except OSError:
        return []
