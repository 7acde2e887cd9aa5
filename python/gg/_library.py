"""libgg.so, as include/gg-c/gg.h declares it. Every call into it releases the GIL."""

import ctypes
import enum
import warnings
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path

from gg._errors import ArgumentError, CompileError, Error, OffsetsError

MAX_RANK = 4


class DeviceKind(enum.IntEnum):
    CPU = 0
    CUDA = 1
    HIP = 2


class Device(ctypes.Structure):
    _fields_ = (("kind", c_int32), ("index", c_int32))


class CompileOptions(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("target", c_char_p),
        ("entry", c_char_p),
        ("emulate", c_int32),
        ("keepPadding", c_int32),
    )


def _load() -> ctypes.CDLL:
    # The path is not resolved: in a build tree this file is a link into the sources.
    path = Path(__file__).absolute().parent / "lib" / "libgg.so"
    try:
        return ctypes.CDLL(str(path))
    except OSError as error:
        raise ImportError(
            f"gg cannot load its library ({error}). Install the package with pip, "
            "or build it and put build/python on PYTHONPATH."
        ) from error


api = _load()
api.ggLastError.restype = api.ggVersion.restype = api.ggKernelPlan.restype = c_char_p
api.ggTakeWarning.restype = c_char_p
api.ggDeviceTarget.argtypes = (Device, POINTER(c_char_p))
api.ggPythonCompile.argtypes = (c_char_p, c_size_t, POINTER(CompileOptions), POINTER(c_void_p))
api.ggKernelPlan.argtypes = api.ggKernelDestroy.argtypes = (c_void_p,)
api.ggKernelDestroy.restype = api.ggCacheInfo.restype = None
api.ggPythonMemoryHits.restype = c_int64
api.ggCacheInfo.argtypes = (POINTER(c_int64), POINTER(c_int64))

VERSION: str = api.ggVersion().decode()

_ERRORS = {1: ArgumentError, 2: OffsetsError, 3: CompileError}


def check(status: int) -> None:
    """Raise the error that a GgStatus stands for."""
    if status:
        raise _ERRORS.get(status, Error)(api.ggLastError().decode(errors="replace"))


def pass_on_warnings() -> None:
    """Warn of trouble that the compiler worked around, such as a cache that it cannot write."""
    while message := api.ggTakeWarning():
        warnings.warn(f"gg: {message.decode(errors='replace')}", RuntimeWarning, stacklevel=2)


def device_target(device: Device) -> str:
    target = c_char_p()
    check(api.ggDeviceTarget(device, ctypes.byref(target)))
    return (target.value or b"").decode(errors="replace")
