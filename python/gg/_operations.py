"""The typed calls, as include/gg-c/operations.h declares them."""

import ctypes
import enum
import functools
import itertools
import struct
from ctypes import POINTER, Structure, c_char_p, c_int32, c_int64, c_size_t, c_void_p
from typing import Any, ClassVar

from gg._library import MAX_RANK, Device, api, check


class Type(enum.IntEnum):
    ABSENT, BF16, F16, F32, I32, I64, BYTE, E4M3, E4M3_FNUZ, E8M0, E2M1_PAIR = range(11)


class Kind(enum.IntEnum):
    PRODUCT, QUANTIZE, MOE, MOE_BACKWARD, ROUTE, COMBINE = range(6)


def _integers(names: str) -> list[tuple[str, Any]]:
    return [(name, c_int32) for name in names.split()]


_SHAPE = ("sizes", c_int64 * MAX_RANK), ("strides", c_int64 * MAX_RANK)


class Buffer(Structure):
    _fields_ = (("data", c_void_p), ("rank", c_int64), *_SHAPE)


class Description(Structure):
    """A GgTensor."""

    _fields_ = (("data", c_void_p), *_integers("type rank"), *_SHAPE)


class Tuning(Structure):
    _fields_ = (("target", c_char_p), ("config", c_char_p), ("keepPadding", c_int32))


class Format(Structure):
    _fields_ = (("name", c_char_p), *_integers("swizzled transposed"))

    @staticmethod
    def of(kind: str) -> "Format":
        """`kind` is empty, or a format's name with ".swizzled" and ".mT" where they apply."""
        name, *flags = kind.encode(errors="replace").split(b".")
        return Format(name or None, b"swizzled" in flags, b"mT" in flags)


class FormatInfo(Structure):
    _fields_ = (
        ("name", c_char_p),
        *_integers("dataType scaleType blockRows blockK perGroup columnMajor quantizes"),
    )


class Options(Structure):
    _fields_: ClassVar[Any] = (("size", c_size_t), ("tuning", Tuning))

    def __init__(self, **fields: Any) -> None:
        super().__init__(size=ctypes.sizeof(self), **fields)


class ProductOptions(Options):
    _fields_ = (
        ("a", Format),
        ("b", Format),
        *_integers("outType strict masked accumulate denseOut separate"),
    )


class QuantizeOptions(Options):
    _fields_ = (("format", Format), ("fnuz", c_int32))


class MoeOptions(Options):
    _fields_ = (
        ("up", Format),
        ("down", Format),
        ("activation", c_char_p),
        *_integers("interleaved gradients"),
    )


class RowOptions(Options):
    _fields_ = (("groups", c_int64),)


ALLOCATE = ctypes.CFUNCTYPE(c_void_p, c_void_p, c_size_t, c_size_t)
RELEASE = ctypes.CFUNCTYPE(None, c_void_p, c_size_t, c_void_p)


class Allocator(Structure):
    _fields_ = (("context", c_void_p), ("allocate", ALLOCATE), ("release", RELEASE))


api.ggFormat.restype, api.ggFormat.argtypes = POINTER(FormatInfo), (c_size_t,)
api.ggPlanKernel.argtypes = (c_void_p, c_void_p, c_size_t, Device, c_void_p)
api.ggPlanProduct.argtypes = (c_void_p, c_size_t, c_void_p, Device, c_void_p)
api.ggOperationDestroy.restype, api.ggOperationPlan.restype = None, c_char_p
api.ggOperationTensor.restype = Description
api.ggOperationTensorCount.restype = api.ggOperationTensorBytes.restype = c_size_t
api.ggOperationWorkspaceBytes.restype = c_size_t
api.ggOperationTensor.argtypes = api.ggOperationTensorBytes.argtypes = (c_void_p, c_size_t)
api.ggRunWithAllocator.argtypes = (c_void_p, c_void_p, c_size_t, c_void_p, c_void_p)
# ggPythonRun has no argtypes: they would double the cost of a call.


def all_formats() -> list[FormatInfo]:
    return [each.contents for each in itertools.takewhile(bool, map(api.ggFormat, range(1 << 10)))]


class Operation:
    """It owns a GgOperation."""

    def __init__(self, handle: c_void_p) -> None:
        self.handle, self._destroy = handle, api.ggOperationDestroy
        self.count: int = api.ggOperationTensorCount(handle)
        self.workspace_bytes: int = api.ggOperationWorkspaceBytes(handle)
        self._address, self._pack = handle.value, _run_structure(self.count).pack

    def __del__(self) -> None:
        self._destroy(self.handle)

    def queue(self, addresses: list[int], workspace: int, stream: int) -> None:
        packed = self._pack(self._address, workspace, self.workspace_bytes, stream, *addresses)
        if status := api.ggPythonRun(packed):
            check(status)


@functools.cache
def _run_structure(addresses: int) -> struct.Struct:
    return struct.Struct(f"PPNP{addresses}P")


class _Python(Structure):
    _fields_ = (("pointers", c_void_p * 7),)


class _Call(Structure):
    _fields_ = (("python", POINTER(_Python)), ("options", c_void_p), ("kind", c_int32))


_holding_the_lock = ctypes.PyDLL(api._name, handle=api._handle)
find_objects, plan_objects = _holding_the_lock.ggPythonFind, _holding_the_lock.ggPythonPlan
find_objects.restype = c_void_p


@functools.cache
def _python_of(tensor_class: Any) -> _Python:
    python = ctypes.PyDLL(None)
    python.PyCapsule_GetPointer.restype = c_void_p
    capsule = ctypes.py_object(tensor_class.__dlpack_c_exchange_api__)
    names = "PyTuple_Size PyTuple_GetItem PyErr_Clear PyEval_SaveThread PyEval_RestoreThread"
    functions = (ctypes.cast(python[name], c_void_p).value for name in names.split())
    return _Python(
        (python.PyCapsule_GetPointer(capsule, b"dlpack_exchange_api"), id(None), *functions)
    )


def call_on(tensor_class: Any, kind: Kind, options: Options) -> Any:
    """What `find_objects` and `plan_objects` take first, for tensors with DLPack's exchange table.

    The options must outlive it.
    """
    call = _Call(ctypes.pointer(_python_of(tensor_class)), ctypes.addressof(options), kind)
    return ctypes.byref(call)
