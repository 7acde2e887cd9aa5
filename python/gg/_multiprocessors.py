"""The limit on how much of a device gg's launches use."""

import contextlib
import ctypes
from collections.abc import Iterator

from gg._errors import ArgumentError
from gg._library import api, check

_LARGEST = 2**31 - 1


def set_multiprocessor_limit(limit: int | None) -> None:
    """Let later launches use at most so many multiprocessors, or CPU cores; None lifts the limit.

    It leaves the rest to other work, such as communication, and results keep their bits. The limit
    holds for all threads, autograd's too. A CUDA graph keeps the limit of its capture.
    """
    if limit is not None and (type(limit) is not int or limit < 1):
        raise ArgumentError(f"the limit must be a positive int or None, not {limit!r}")
    check(api.ggSetMultiprocessorLimit(ctypes.c_int32(min(limit or 0, _LARGEST))))


def get_multiprocessor_limit() -> int | None:
    """The limit that is in force. At first it is that of GG_MULTIPROCESSOR_LIMIT."""
    limit = ctypes.c_int32()
    check(api.ggGetMultiprocessorLimit(ctypes.byref(limit)))
    return limit.value or None


@contextlib.contextmanager
def multiprocessor_limit(limit: int | None) -> Iterator[None]:
    """`set_multiprocessor_limit` for the length of a `with` block, in all threads."""
    previous = get_multiprocessor_limit()
    set_multiprocessor_limit(limit)
    try:
        yield
    finally:
        set_multiprocessor_limit(previous)
