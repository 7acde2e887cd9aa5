"""The kernels that this process has compiled. The cache on disk is the library's."""

import ctypes
import functools
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

from gg._errors import ArgumentError
from gg._kernel import Kernel, Source
from gg._library import api

T = TypeVar("T")


class CacheInfo(NamedTuple):
    """How this process's requests for a kernel were answered."""

    compiled: int
    disk_hits: int
    memory_hits: int


class MemoryCache:
    def __init__(self) -> None:
        self.hits = 0
        self._kernels: dict[Source, Kernel] = {}
        self._locks: dict[Source, threading.Lock] = {}
        # A thread that held one of them does not exist in a child.
        os.register_at_fork(after_in_child=self._locks.clear)

    def get(self, source: Source) -> Kernel:
        """Callers of one source wait for one compile; different sources compile side by side."""
        try:
            with self._locks.setdefault(source, threading.Lock()):
                if source in self._kernels:
                    self.hits += 1
                else:
                    self._kernels[source] = Kernel(source)
                return self._kernels[source]
        finally:
            self._locks.pop(source, None)


cache = MemoryCache()


def compile(
    ir: str,
    *,
    target: str | None = None,
    entry: str | None = None,
    emulate: bool = False,
    elide_padding: bool = True,
) -> Kernel:
    """Compile a `func.func` that holds a `grouped_mm.matmul`.

    Args:
        ir: The text of the function, or of a module.
        target: Such as "sm_90a" or "cpu". By default that of the first GPU, else "cpu".
        entry: The function's name, where there are several.
        emulate: Run a GPU target's code on CPU tensors, lane by lane.
        elide_padding: Without it the result has the same bits, and takes longer.
    """
    for name, text in (("ir", ir), ("target", target), ("entry", entry)):
        if not isinstance(text, str) and (name == "ir" or text is not None):
            raise ArgumentError(f"{name} must be text, not {type(text).__name__}")
    return cache.get(Source(ir, target, entry, bool(emulate), bool(elide_padding)))


def in_parallel(jobs: Iterable[Callable[[], T]]) -> list[T]:
    """The results of calls that compile, run on all cores. The compiler releases the GIL."""
    jobs = list(jobs)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0)), "gg-compile") as pool:
        try:
            results = pool.map(lambda job: job(), jobs)
        except RuntimeError:  # No pool takes work once the main thread has ended.
            results = (job() for job in jobs)
        return list(results)


def compile_all(irs: Iterable[str], *, target: str, emulate: bool = False) -> list[Kernel]:
    """`compile` for each text, side by side."""
    return in_parallel(functools.partial(compile, ir, target=target, emulate=emulate) for ir in irs)


def cache_info() -> CacheInfo:
    """How many kernels this process compiled, read from disk and found in memory."""
    compiled, disk_hits = ctypes.c_int64(), ctypes.c_int64()
    api.ggCacheInfo(ctypes.byref(compiled), ctypes.byref(disk_hits))
    return CacheInfo(compiled.value, disk_hits.value, cache.hits)
