"""Which elements a view of the pre-activation, or of something of its size, covers."""

import functools
import math
from typing import NamedTuple

# Calls that may give views. All others are taken for elementwise until a trace shows otherwise.
VIEWS = frozenset((
    "__getitem__", "chunk", "contiguous", "expand", "expand_as", "flatten", "narrow", "permute",
    "reshape", "reshape_as", "select", "split", "split_with_sizes", "squeeze", "tensor_split",
    "transpose", "unbind", "unflatten", "unsqueeze", "view", "view_as",
))  # fmt: skip

# Which of a value's halves a call takes. A value that has none is side 0.
Sides = tuple[int, ...]


class Geometry(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    halved: bool
    """Its storage holds the gate and up columns, or something that was computed from both."""


@functools.lru_cache(1 << 10)
def dense(shape: tuple[int, ...], halved: bool) -> Geometry:
    sizes = [max(size, 1) for size in shape]
    return Geometry(shape, tuple(math.prod(sizes[n + 1 :]) for n in range(len(shape))), 0, halved)


@functools.lru_cache(1 << 10)
def locate(view: Geometry, rows: int, width: int) -> tuple[Sides, str]:
    """The sides that it covers, in order and whole, if any. For one of two, also their layout."""

    def covers(columns: int, row_stride: int, step: int, offset: int) -> bool:
        wanted = _merged((rows, columns), (row_stride, step))
        return view.offset == offset and _merged(view.shape, view.strides) == wanted

    columns = width * (1 + view.halved)
    if covers(columns, columns, 1, 0):
        return (0, 1) if view.halved else (0,), ""
    for part, step, second in (("concatenated", 1, width), ("interleaved", 2, 1)):
        for side in (0, 1):
            if view.halved and covers(width, columns, step, side * second):
                return (side,), part
    return (), ""


def _merged(shape: tuple[int, ...], strides: tuple[int, ...]) -> list[tuple[int, int]]:
    """The fewest sizes and strides that visit the same elements in the same order."""
    dims: list[tuple[int, int]] = []
    for size, stride in zip(shape, strides, strict=True):
        if dims and dims[-1][1] == size * stride:
            dims[-1] = dims[-1][0] * size, stride
        elif size != 1:
            dims.append((size, stride))
    return dims
