"""A compiled kernel, and its launches."""

import ctypes
import functools
import json
import struct
import weakref
from collections.abc import Iterable, Sequence
from ctypes import c_size_t, c_void_p
from typing import Any, NamedTuple

from gg._errors import ArgumentError
from gg._library import MAX_RANK, CompileOptions, Device, api, check, pass_on_warnings

# A GgBuffer after its address: the rank, the sizes and the strides.
_VIEW = struct.Struct(f"{1 + 2 * MAX_RANK}q")


class Source(NamedTuple):
    """Everything that is passed to the compiler."""

    ir: str
    target: str | None
    entry: str | None
    emulate: bool
    elide_padding: bool


class Kernel:
    """A compiled function. `gg.compile` makes one, and `gg.torch.launch` runs it."""

    __module__ = "gg"

    def __init__(self, source: Source) -> None:
        options = CompileOptions(
            size=ctypes.sizeof(CompileOptions),
            target=_c_string("target", source.target),
            entry=_c_string("entry", source.entry),
            emulate=source.emulate,
            keepPadding=not source.elide_padding,
        )
        text = source.ir.encode(errors="surrogateescape")
        self._handle = c_void_p()
        check(api.ggCompile(text, len(text), ctypes.byref(options), ctypes.byref(self._handle)))
        weakref.finalize(self, api.ggKernelDestroy, self._handle).atexit = False
        self._plan, self._source = self.plan, source
        pass_on_warnings()

    @property
    def plan(self) -> dict[str, Any]:
        """The launch plan: the target, and what the kernel requires of each buffer."""
        plan: dict[str, Any] = json.loads(api.ggKernelPlan(self._handle))
        return plan

    def __reduce__(self) -> tuple[type["Kernel"], tuple[Source]]:
        """A copy or a pickle holds the source, and is compiled again or read from the cache."""
        return Kernel, (self._source,)

    def __repr__(self) -> str:
        return f"<gg.Kernel {self._plan['entry']} for {self._plan['target']}>"


def _c_string(name: str, text: str | None) -> bytes | None:
    if text is None:
        return None
    if "\0" in text:
        raise ArgumentError(f"{name} {text!r} holds a NUL character")
    return text.encode(errors="surrogateescape")


class View(NamedTuple):
    """A buffer's sizes and strides, in elements."""

    shape: Sequence[int]
    strides: Sequence[int]

    def pack(self) -> bytes:
        spare = (0,) * (MAX_RANK - len(self.shape))
        return _VIEW.pack(len(self.shape), *self.shape, *spare, *self.strides, *spare)


class Launch:
    """A kernel bound to a device and to all of its buffers but their addresses."""

    __slots__ = ("_count", "_device", "_fields", "_kernel", "_pack")

    def __init__(self, kernel: Kernel, packed_views: Sequence[bytes], device: Device) -> None:
        self._kernel, self._device, self._count = kernel, device, c_size_t(len(packed_views))
        self._pack = _buffers(len(packed_views)).pack
        self._fields: list[Any] = [0] * (2 * len(packed_views))
        self._fields[1::2] = packed_views

    def resized(
        self, sizes: Iterable[tuple[int, int]], strides: Iterable[tuple[int, int]], value: int
    ) -> "Launch":
        """The same with `value` as the size, or the stride, of each (buffer, dimension)."""
        views = self._fields[1::2]
        for first, places in ((1, sizes), (1 + MAX_RANK, strides)):
            for buffer, dim in places:
                numbers = list(_VIEW.unpack(views[buffer]))
                numbers[first + dim] = value
                views[buffer] = _VIEW.pack(*numbers)
        return Launch(self._kernel, views, self._device)

    def queue(self, addresses: list[int], stream: int) -> None:
        fields = self._fields.copy()  # Several threads may be here at once.
        fields[::2] = addresses
        handle, buffers = self._kernel._handle, self._pack(*fields)
        if status := api.ggLaunch(handle, buffers, self._count, self._device, c_void_p(stream)):
            check(status)


@functools.cache
def _buffers(count: int) -> struct.Struct:
    return struct.Struct(f"P{_VIEW.size}s" * count)
