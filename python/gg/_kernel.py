"""A compiled kernel, and its launches."""

import ctypes
import json
import struct
import weakref
from collections.abc import Sequence
from ctypes import c_size_t, c_void_p
from typing import Any, NamedTuple

from gg._errors import ArgumentError
from gg._library import MAX_RANK, CompileOptions, Device, api, check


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
        self._plan = json.loads(api.ggKernelPlan(self._handle))

    @property
    def plan(self) -> dict[str, Any]:
        """The launch plan: the target, and what the kernel requires of each buffer."""
        plan: dict[str, Any] = json.loads(api.ggKernelPlan(self._handle))
        return plan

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


class Launch:
    """A kernel bound to a device and to all of its buffers but their addresses."""

    __slots__ = ("_count", "_device", "_fields", "_handle", "_kernel", "_pack")

    # A GgBuffer after its address: the rank, the sizes and the strides.
    _VIEW = struct.Struct(f"{1 + 2 * MAX_RANK}q")

    def __init__(self, kernel: Kernel, views: Sequence[View], device: Device) -> None:
        self._kernel, self._handle, self._device = kernel, kernel._handle, device
        self._count = c_size_t(len(views))
        self._pack = struct.Struct(f"P{self._VIEW.size}s" * len(views)).pack
        self._fields: list[int | bytes] = []
        for shape, strides in views:
            spare = (0,) * (MAX_RANK - len(shape))
            self._fields += (0, self._VIEW.pack(len(shape), *shape, *spare, *strides, *spare))

    def queue(self, addresses: list[int], stream: int) -> None:
        fields = self._fields.copy()  # Several threads may be here at once.
        fields[::2] = addresses
        buffers = self._pack(*fields)
        if status := api.ggLaunch(
            self._handle, buffers, self._count, self._device, c_void_p(stream)
        ):
            check(status)
