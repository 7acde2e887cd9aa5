"""The typed calls, as include/gg-c/operations.h declares them."""

import ctypes
import enum
import functools
import itertools
from collections.abc import Callable
from ctypes import POINTER, Structure, c_char_p, c_int32, c_int64, c_size_t, c_void_p
from typing import Any, ClassVar, NamedTuple

from gg._library import MAX_RANK, Device, api, check, pass_on_warnings


class Type(enum.IntEnum):
    ABSENT, BF16, F16, F32, I32, I64, BYTE, E4M3, E4M3_FNUZ, E8M0, E2M1_PAIR, INT4_PAIR = range(12)


class Kind(enum.IntEnum):
    PRODUCT, QUANTIZE, MOE, MOE_BACKWARD, ROUTE, COMBINE = range(6)


class Moe(enum.IntEnum):
    """The places of a block's tensors. Those before `IDS` have gradients."""

    X, WEIGHTS, UP, DOWN, BIAS_UP, BIAS_DOWN, GATE, UP_A, UP_B, DOWN_A, DOWN_B = range(11)
    IDS, OFFSETS, UP_SCALE, DOWN_SCALE, GATE_SCALE = 11, 12, 13, 15, 17
    Y, KEPT, GRADIENTS = 20, 21, 26


def _integers(names: str) -> list[tuple[str, Any]]:
    return [(name, c_int32) for name in names.split()]


class Description(Structure):
    """A GgTensor."""

    _fields_ = (
        ("data", c_void_p),
        *_integers("type rank"),
        ("sizes", c_int64 * MAX_RANK),
        ("strides", c_int64 * MAX_RANK),
    )


class Tuning(Structure):
    _fields_ = (("target", c_char_p), ("config", c_char_p), ("keepPadding", c_int32))


_ARRANGEMENTS = {b"swizzled": 1, b"by_shape": 2, b"padded": 3}


class Format(Structure):
    _fields_ = (("name", c_char_p), *_integers("swizzled transposed"))

    @staticmethod
    def of(kind: str) -> "Format":
        """`kind` is empty, or a format's name with its arrangement and ".mT" where they apply."""
        name, *flags = kind.encode(errors="replace").split(b".")
        swizzled = max(_ARRANGEMENTS.get(flag, 0) for flag in (b"", *flags))
        return Format(name or None, swizzled, b"mT" in flags)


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
        ("tokenFormat", c_char_p),
    )


class RowOptions(Options):
    _fields_ = (("groups", c_int64),)


api.ggFormat.restype, api.ggFormat.argtypes = POINTER(FormatInfo), (c_size_t,)
api.ggPlanProduct.argtypes = (c_void_p, c_size_t, c_void_p, Device, c_void_p)
api.ggOperationDestroy.restype, api.ggOperationPlan.restype = None, c_char_p
api.ggPythonTraceable.restype = c_char_p

TRACEABLE = frozenset(api.ggPythonTraceable().decode().split())


def all_formats() -> list[FormatInfo]:
    return [each.contents for each in itertools.takewhile(bool, map(api.ggFormat, range(1 << 10)))]


Call = tuple[Kind, int, Options]


def describe_call(kind: Kind, options: Options) -> Call:
    return kind, ctypes.addressof(options), options


class _Trace(Structure):
    _fields_ = (
        ("ir", c_char_p),
        ("parameters", POINTER(ctypes.c_float)),
        *_integers("parameterCount interleaved ops"),
    )


class Traced(NamedTuple):
    """A traced activation, as `MoeOptions` takes it."""

    ir: bytes
    interleaved: bool
    ops: int
    parameters: tuple[float, ...]
    """The numbers that keep changing from trace to trace."""


@functools.lru_cache(1 << 10)
def read_trace(text: str) -> Traced:
    found = _Trace()
    check(api.ggPythonReadTrace(text.encode(errors="replace"), ctypes.byref(found)))
    parameters = tuple(found.parameters[: found.parameterCount])
    return Traced(found.ir, bool(found.interleaved), found.ops, parameters)


class Framework(Structure):
    """What the library needs of a front end.

    exchange        its tensors' `__dlpack_c_exchange_api__`
    allocate        (like, the GPU's index or -1, shape, strides, Type) -> a tensor
    stream          (the GPU's index) -> the current stream's handle
    outline         (name, tensor, the first's name, the first) -> (Type, *sizes), where None
                    is a size that is not known. It raises an error for what gg cannot take
    table           (like, addresses) -> a tensor of them on the same device
    storageOf, bytesOf, offsetOf
                    a tensor's storage, that one's size, and the tensor's offset in elements
    largeWorkspace  past so many bytes, each temporary is allocated on its own
    """

    _OBJECTS = "exchange allocate stream outline table storageOf bytesOf offsetOf raise_ compiled"
    _fields_ = (
        *((name, ctypes.py_object) for name in _OBJECTS.split()),
        ("largeWorkspace", c_size_t),
    )

    def functions(self) -> tuple[Callable[[Any, Any], Any], ...]:
        """`run`, `launch`, `check`, `check_parts` and `check_memory`."""
        self.raise_, self.compiled = check, pass_on_warnings
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))
        make = ctypes.PyDLL(api._name, handle=api._handle).ggPythonFunctions
        make.restype, make.argtypes = ctypes.py_object, (ctypes.py_object,)
        return tuple(make(ctypes.addressof(self)))
