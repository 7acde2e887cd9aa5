"""A compiled function. The caches, in memory and on disk, are the library's."""

import ctypes
import functools
import json
import weakref
from ctypes import c_void_p
from typing import Any, NamedTuple

from gg._errors import ArgumentError
from gg._library import CompileOptions, api, check, pass_on_warnings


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
        check(
            api.ggPythonCompile(text, len(text), ctypes.byref(options), ctypes.byref(self._handle))
        )
        weakref.finalize(self, api.ggKernelDestroy, self._handle).atexit = False
        self._source = source
        pass_on_warnings()

    @property
    def plan(self) -> dict[str, Any]:
        """The launch plan: the target, and what the kernel requires of each buffer."""
        plan: dict[str, Any] = json.loads(api.ggKernelPlan(self._handle))
        return plan

    @functools.cached_property
    def _buffers(self) -> list[dict[str, Any]]:
        return list(self.plan["buffers"])

    def __reduce__(self) -> tuple[type["Kernel"], tuple[Source]]:
        """A copy or a pickle holds the source, and is compiled again or read from the cache."""
        return Kernel, (self._source,)

    def __repr__(self) -> str:
        plan = self.plan
        name = plan.get("entry") or f"of {len(plan['kernels'])} kernels"
        return f"<gg.Kernel {name} for {plan['target']}>"


def _c_string(name: str, text: str | None) -> bytes | None:
    if text is None:
        return None
    if "\0" in text:
        raise ArgumentError(f"{name} {text!r} holds a NUL character")
    return text.encode(errors="surrogateescape")


def compile(
    ir: str | bytes,
    *,
    target: str | None = None,
    entry: str | None = None,
    emulate: bool = False,
    elide_padding: bool = True,
) -> Kernel:
    """Compile a `func.func` of `grouped_mm` ops into one or more kernels.

    Args:
        ir: The text or the bytecode of the function, or of a module.
        target: Such as "sm_90a" or "cpu". By default that of the first GPU, else "cpu".
        entry: The function's name, where there are several.
        emulate: Run a GPU target's code on CPU tensors, lane by lane.
        elide_padding: Without it the result has the same bits, and takes longer.
    """
    if isinstance(ir, bytes):
        ir = ir.decode(errors="surrogateescape")
    for name, text in (("ir", ir), ("target", target), ("entry", entry)):
        if not isinstance(text, str) and (name == "ir" or text is not None):
            raise ArgumentError(f"{name} must be text, not {type(text).__name__}")
    return Kernel(Source(ir, target, entry, bool(emulate), bool(elide_padding)))


class CacheInfo(NamedTuple):
    """How this process's requests for a program were answered."""

    compiled: int
    disk_hits: int
    memory_hits: int


def cache_info() -> CacheInfo:
    """How many programs this process compiled, read from disk and found in memory."""
    compiled, disk_hits = ctypes.c_int64(), ctypes.c_int64()
    api.ggCacheInfo(ctypes.byref(compiled), ctypes.byref(disk_hits))
    return CacheInfo(compiled.value, disk_hits.value, api.ggPythonMemoryHits())
