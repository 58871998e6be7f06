"""Narrows a fork's sandbox to its own folders, by the plan that the host's package sandbox made.

This module imports only the standard library, so that any worker can use it.
"""

import base64
import ctypes
import errno
import json
import os
import resource
import shutil
import stat
import struct
import sys
from collections.abc import Sequence
from typing import Any

PLAN = "CACHEON_SANDBOX"
CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446
PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS, JOIN_CELL = 22, 38, 0x63656C6C
CAPABILITY_VERSION, CAP_DAC_READ_SEARCH = 0x20080522, 1 << 2
# Landlock's rights: to read, to write files, those that one file can have, and to move between folders.
READ, WRITE, OF_FILES, REFER = 0xD, 0x4002, 0x4007, 0x2000


def narrow(
    folder: str, *, read: Sequence[str] = (), write: Sequence[str] = (), group: bool = False, gpus: int = 1
) -> None:
    """Leave this process ``folder`` and ``write`` to change, and only itself to see or signal.

    Call it in a new fork, which has one thread. Forks that name the same folder are ranks of
    one bundle, and can connect to one another. ``group`` says that they will, over how many ``gpus``.
    """
    if PLAN not in os.environ:
        return
    plan = json.loads(os.environ.pop(PLAN))
    if os.getsid(0) != os.getpid():
        os.setsid()
    if sys.platform == "darwin":
        enter_profile(plan["profile"] + plan["group_profile"] * group, read, [folder, *write])
    else:
        launched = "group_filter" in plan
        if not launched:
            call("prctl", JOIN_CELL, os.stat(folder).st_ino, gpus > 1, 0, 0)
        elif gpus > 1:
            write = [*write, "/dev/shm"]
        rules = plan["rules"] | dict.fromkeys(read, READ) | dict.fromkeys([folder, *write], plan["handled"])
        rules["/proc/self"] = READ | WRITE  # CUDA names its threads there
        drop_privileges()
        enforce(rules, plan["handled"], plan["scoped"])
        install(base64.b64decode(plan["group_filter" if launched and group else "filter"]))
        limit_files(plan["memory"])
        if not plan["handled"] & REFER:
            move_by_copying()
    try:
        os.listdir(os.path.dirname(folder))
    except OSError:
        return
    raise OSError(f"the sandbox failed its trial: the folder above {folder} could be read")


def call(name: str, *args: int | bytes) -> int:
    function = getattr(ctypes.CDLL(None, use_errno=True), name)
    result: int = function(*(ctypes.c_ulong(arg) if isinstance(arg, int) else arg for arg in args))
    if result < 0:
        raise OSError(ctypes.get_errno(), f"the sandbox cannot be narrowed: {name}: {os.strerror(ctypes.get_errno())}")
    return result


def drop_privileges() -> None:
    header, sets = struct.pack("Ii", CAPABILITY_VERSION, 0), ctypes.create_string_buffer(24)
    call("capget", header, ctypes.addressof(sets))
    kept = struct.unpack("6I", sets.raw)[1] & CAP_DAC_READ_SEARCH
    call("capset", header, struct.pack("6I", kept, kept, 0, 0, 0, 0))
    call("prctl", PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)


def enforce(rules: dict[str, int], handled: int, scoped: int) -> None:
    attributes = struct.pack("3Q", handled, 0, scoped)
    ruleset = call("syscall", CREATE_RULESET, attributes, len(attributes), 0)
    for path, rights in rules.items():
        try:
            descriptor = os.open(path, os.O_PATH)
        except OSError:
            continue  # what cannot be reached needs no rule
        allowed = rights & handled & (handled if stat.S_ISDIR(os.fstat(descriptor).st_mode) else OF_FILES)
        call("syscall", ADD_RULE, ruleset, 1, struct.pack("=Qi", allowed, descriptor), 0)
        if not path.startswith("/proc/"):  # a rule there lasts only while the kernel remembers the entry
            os.close(descriptor)
    call("syscall", RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def install(program: bytes) -> None:
    code = ctypes.create_string_buffer(program)
    call("prctl", PR_SET_SECCOMP, 2, struct.pack("HP", len(program) // 8, ctypes.addressof(code)), 0, 0)


def limit_files(size: int) -> None:
    """Limit each file to the memory limit, since the host cannot measure a file that lives in memory."""
    limits = (size, *resource.getrlimit(resource.RLIMIT_FSIZE))
    size = min(limit for limit in limits if limit != resource.RLIM_INFINITY)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def move_by_copying() -> None:
    """Before Linux 5.19, Landlock lets no file move between folders, as Triton's cache does."""
    rename = os.replace

    def replace(source: Any, target: Any, **where: Any) -> None:
        try:
            rename(source, target, **where)
        except OSError as error:
            if error.errno != errno.EXDEV or where:
                raise
            rename(shutil.copyfile(source, f"{target}.{os.getpid()}"), target)
            os.unlink(source)

    vars(os)["replace"] = replace


def enter_profile(profile: str, read: Sequence[str], write: Sequence[str]) -> None:
    """Do to this process what sandbox-exec does to a new one."""
    for operations, paths in (("file-read*", read), ("file-read* file-write*", write)):
        for path in paths:
            profile += f"(allow {operations} (subpath {json.dumps(os.path.realpath(path), ensure_ascii=False)}))\n"
    message = ctypes.c_char_p()
    if ctypes.CDLL(None).sandbox_init(profile.encode(), ctypes.c_uint64(0), ctypes.byref(message)):
        raise OSError(f"the sandbox cannot be entered: {(message.value or b'').decode()}")
