"""Describes the GPUs without importing Torch, so that the host can plan meanwhile."""

import ctypes
import importlib.util
import os
import runpy

from .wire import Json, Wire

CAPABILITY_MAJOR, CAPABILITY_MINOR = 75, 76


def main(_: Json) -> None:
    try:
        answer: Json = {"gpus": describe()}
    except OSError as error:
        answer = {"why_none": str(error)}
    Wire(3).send(answer)
    os._exit(0)


def describe() -> list[Json]:
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        raise OSError("Torch is not installed")
    if not runpy.run_path(os.path.join(os.path.dirname(spec.origin), "version.py")).get("cuda"):
        raise OSError("this Torch was built without CUDA")
    driver = ctypes.CDLL("libcuda.so.1")

    def call(name: str, *args: object) -> None:
        if status := getattr(driver, name)(*args):
            text = ctypes.c_char_p()
            driver.cuGetErrorString(status, ctypes.byref(text))
            raise OSError(f"{name}: {(text.value or b'error').decode()}")

    call("cuInit", 0)
    count, device, major, minor = (ctypes.c_int() for _ in range(4))
    call("cuDeviceGetCount", ctypes.byref(count))
    gpus: list[Json] = []
    for index in range(count.value):
        name, context = ctypes.create_string_buffer(256), ctypes.c_void_p()
        free, total = ctypes.c_size_t(), ctypes.c_size_t()
        call("cuDeviceGet", ctypes.byref(device), index)
        call("cuDeviceGetName", name, len(name), device)
        call("cuDeviceGetAttribute", ctypes.byref(major), CAPABILITY_MAJOR, device)
        call("cuDeviceGetAttribute", ctypes.byref(minor), CAPABILITY_MINOR, device)
        if index == 0:  # a context takes a third of a second
            call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
            call("cuCtxSetCurrent", context)
            call("cuMemGetInfo_v2", ctypes.byref(free), ctypes.byref(total))
        architecture = f"sm{major.value}{minor.value}"
        gpus.append({"name": name.value.decode(), "architecture": architecture, "memory": free.value})
    return gpus
