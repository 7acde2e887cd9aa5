"""The library's typed calls, as XLA's custom calls."""

import ctypes
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, ShapeDtypeStruct

from gg._errors import ArgumentError
from gg._library import MAX_RANK, Device, DeviceKind, api, check, pass_on_warnings
from gg._operations import Description, Kind, Type

PLATFORMS = {"cpu": DeviceKind.CPU, "cuda": DeviceKind.CUDA, "rocm": DeviceKind.HIP}
_TARGET = "gg_call"
_TYPES = {
    jnp.dtype(jnp.bfloat16): Type.BF16,
    jnp.dtype(jnp.float16): Type.F16,
    jnp.dtype(jnp.float32): Type.F32,
    jnp.dtype(jnp.int32): Type.I32,
    jnp.dtype(jnp.int64): Type.I64,
    jnp.dtype(jnp.uint8): Type.BYTE,
    jnp.dtype(jnp.float8_e4m3fn): Type.E4M3,
    jnp.dtype(jnp.float8_e4m3fnuz): Type.E4M3_FNUZ,
    jnp.dtype(jnp.float8_e8m0fnu): Type.E8M0,
}
_DTYPES: dict[int, Any] = {own: dtype for dtype, own in _TYPES.items()}
_DTYPES |= dict.fromkeys((Type.E2M1_PAIR, Type.INT4_PAIR), _DTYPES[Type.BYTE])

if not hasattr(api, "ggXlaHandler"):
    raise ImportError("gg was built without XLA's headers: install jaxlib, and build gg again")
api.ggXlaHandler.restype = ctypes.c_void_p
for _platform, _kind in PLATFORMS.items():
    _handler = jax.ffi.pycapsule(api.ggXlaHandler(_kind))
    jax.ffi.register_ffi_target(_TARGET, _handler, _platform if _kind == 0 else _platform.upper())


class Request(NamedTuple):
    """A call, but for its arrays. lib/CAPI/Xla/Request.cpp reads it."""

    kind: Kind
    operands: tuple[int, ...]
    """The place of each among the call's tensors."""
    results: tuple[int, ...]
    options: tuple[tuple[str, str | int], ...] = ()
    swapped: tuple[int, ...] = ()
    """The places that take an array with its last two dimensions swapped."""

    def describe_results(self, *operands: Any) -> list[ShapeDtypeStruct]:
        """It raises an error that names the cause unless the operands fit together."""
        return [
            ShapeDtypeStruct(one.sizes[: one.rank], _DTYPES[one.type])
            for one in self._check(operands)
        ]

    def with_present_results(self, *operands: Any) -> "Request":
        """Without those that the call does not have."""
        pairs = zip(self.results, self._check(operands), strict=True)
        return self._replace(results=tuple(place for place, found in pairs if found.type))

    def call(self, platform: str, operands: Sequence[Array], results: Sequence[Any]) -> list[Array]:
        """For a lowering rule. The kernels are compiled now, as that tells their workspace."""
        arrays, devices = (*operands, *results), _devices_of(platform)
        size = self._plan(arrays, devices[0])[1] if devices and not _is_symbolic(arrays) else 0
        call = jax.ffi.ffi_call(_TARGET, [*results, ShapeDtypeStruct((size,), jnp.uint8)])
        return list(call(*operands, request=self._spell(arrays))[:-1])

    def _check(self, operands: Sequence[Any]) -> Any:
        if _is_symbolic(operands):
            raise ArgumentError("of gg.jax, only the ragged products take symbolic sizes")
        return self._plan(operands, None)[0][len(operands) :]

    def _spell(self, arrays: Sequence[Any]) -> str:
        places = self.operands + self.results
        types = [_type_of(array) for array in arrays] + [Type.ABSENT] * (len(places) - len(arrays))
        slots = [(at, own, int(at in self.swapped)) for at, own in zip(places, types, strict=True)]
        return json.dumps({"kind": self.kind, "slots": slots, **dict(self.options)})

    def _plan(self, arrays: Sequence[Any], device: Device | None) -> tuple[Any, int]:
        buffers = (Description * (len(self.operands) + len(self.results)))()
        for buffer, array in zip(buffers, arrays, strict=False):
            if array.ndim > MAX_RANK:
                raise ArgumentError(f"an array of shape {list(array.shape)} has over 4 dimensions")
            buffer.rank, buffer.sizes[: array.ndim] = array.ndim, array.shape
        size, text = ctypes.c_size_t(), self._spell(arrays).encode()
        count, place = ctypes.c_size_t(len(arrays)), device and ctypes.byref(device)
        check(api.ggXlaPlan(text, buffers, count, place, ctypes.byref(size)))
        pass_on_warnings()
        return buffers, size.value


def _type_of(array: Any) -> Type:
    if array.dtype not in _TYPES:
        names = ", ".join(dtype.name for dtype in _TYPES)
        raise ArgumentError(f"gg takes arrays of {names}, not of {array.dtype}")
    return _TYPES[array.dtype]


def _is_symbolic(arrays: Sequence[Any]) -> bool:
    return any(jax.export.is_symbolic_dim(size) for array in arrays for size in array.shape)


def _devices_of(platform: str) -> list[Device]:
    try:
        found = jax.local_devices(backend=platform)
    except RuntimeError:  # A program can be lowered for a platform that is not here.
        return []
    kind = PLATFORMS[platform]
    return [Device(kind, device.local_hardware_id if kind else 0) for device in found]


def synchronize() -> None:
    """Wait for the devices, and raise the `gg.OffsetsError` that a kernel has left, if any."""
    for platform in PLATFORMS:
        jax.block_until_ready(jax.live_arrays(platform) if _devices_of(platform) else [])
    for platform in PLATFORMS:
        for device in _devices_of(platform):
            check(api.ggSynchronize(device))
