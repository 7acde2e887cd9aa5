"""Tensors that are to be written, and whose elements share memory."""

import functools
from collections.abc import Sequence

from torch import Tensor

from gg._errors import ArgumentError
from gg._kernel import View
from gg.torch._memory import span


def refuse_repeats(name: str, tensor: Tensor) -> None:
    _refuse_repeats(name, View(tensor.shape, tensor.stride()))


def refuse_shared_memory(matrices: Sequence[Tensor]) -> None:
    """For the entries of `out`, which have one shape and type."""
    places = tuple((matrix.data_ptr(), matrix.stride()) for matrix in matrices)
    _refuse_shared_memory(places, matrices[0].shape, matrices[0].itemsize)


def _refuse_repeats(name: str, view: View) -> None:
    if repeats_elements(view):
        raise ArgumentError(
            f"elements of {name} share memory: its shape is {list(view.shape)} "
            f"and its strides are {list(view.strides)}"
        )


@functools.lru_cache(1024)
def _refuse_shared_memory(
    places: tuple[tuple[int, tuple[int, ...]], ...], shape: tuple[int, ...], itemsize: int
) -> None:
    if 0 in shape:
        return
    reaching: list[tuple[int, int, int, View]] = []
    for index, (start, strides) in sorted(enumerate(places), key=lambda entry: entry[1][0]):
        if not start:  # The runtime checks the table's address, and cannot check these.
            raise ArgumentError(f"out[{index}]: the address is null")
        view = View(shape, strides)
        _refuse_repeats(f"out[{index}]", view)
        reaching = [entry for entry in reaching if entry[2] > start]
        for other, begin, _, earlier in reaching:
            distance, rest = divmod(start - begin, itemsize)
            if rest or earlier != view or not _interleave(view, distance):
                raise ArgumentError(f"out[{other}] and out[{index}] overlap in memory")
        reaching.append((index, start, start + span(view) * itemsize, view))


def _interleave(view: View, distance: int) -> bool:
    """Whether the rows of two such matrices, so many elements apart, fit between each other."""
    (step, columns), (row_stride, _) = sorted(zip(view.strides, view.shape, strict=True))
    width = (columns - 1) * step + 1
    return row_stride > 0 and width <= distance % row_stride <= row_stride - width


def repeats_elements(view: View) -> bool:
    """Whether two indices may name one address."""
    reach = 0
    for step, size in sorted(zip(view.strides, view.shape, strict=True)):
        if size > 1 and step <= reach:
            return 0 not in view.shape
        reach += (size - 1) * step
    return False
