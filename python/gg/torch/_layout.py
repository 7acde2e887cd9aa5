"""How a kernel sees a tensor: where it lies, or through a copy with other strides."""

from collections.abc import Sequence
from typing import NamedTuple

from gg._kernel import View
from gg.torch._problem import row_major

VECTOR_BYTES = 16


class Layout(NamedTuple):
    view: View
    column_major: bool = False
    align: int = 0
    """What the address and the strides are multiples of, in bytes. Only matrices state it."""
    copied: bool = False


class Matrices(NamedTuple):
    """One matrix or a stack of them, before a layout is chosen."""

    shape: Sequence[int]
    strides: Sequence[int]
    address: int
    itemsize: int
    ragged: int | None
    """The dimension that offsets divide: -2, -1 or neither."""

    def in_place(self) -> Layout | None:
        """The layout that describes them where they lie, if any does."""
        if self.address % self.itemsize:
            return None
        if 0 in self.shape:  # Nothing is read, so the layout only chooses among kernels.
            return self.copy()._replace(copied=False)
        found = [layout for dim in (-1, -2) if (layout := self._contiguous_along(dim))]
        return max(found, key=lambda x: (x.align, not self.runs_across_groups(x)), default=None)

    def runs_across_groups(self, layout: Layout) -> bool:
        """Whether the ragged dimension is the contiguous one."""
        return self.ragged == (-2 if layout.column_major else -1)

    def copy(self) -> Layout:
        """The layout of a copy that the fastest kernels can take."""
        strides = self.strides
        return self.aligned_copy(self.ragged == -1 if self.ragged else strides[-2] < strides[-1])

    def aligned_copy(self, column_major: bool) -> Layout:
        shape = _swapped(self.shape, column_major)
        strides = row_major([max(size, 1) for size in shape], VECTOR_BYTES // self.itemsize)
        view = View(self.shape, _swapped(strides, column_major))
        return Layout(view, column_major, VECTOR_BYTES, copied=True)

    def _contiguous_along(self, dim: int) -> Layout | None:
        *batch, rows, columns = _swapped(self.shape, dim == -2)
        *batch_stride, row_stride, unit = _swapped(self.strides, dim == -2)
        vector = VECTOR_BYTES // self.itemsize
        # PyTorch leaves any number in the stride of a dimension of one.
        if rows == 1:
            row_stride = row_major((rows, columns), vector)[0]
        if batch == [1]:
            batch_stride = [rows * row_stride]
        if unit != 1 or row_stride < columns:
            return None
        aligned = self.address % VECTOR_BYTES == 0 and all(
            stride % vector == 0 for stride in (*batch_stride, row_stride)
        )
        view = View(self.shape, _swapped((*batch_stride, row_stride, 1), dim == -2))
        return Layout(view, dim == -2, VECTOR_BYTES if aligned else self.itemsize)


def _swapped(values: Sequence[int], swap: bool) -> tuple[int, ...]:
    return (*values[:-2], values[-1], values[-2]) if swap else tuple(values)


def operand_layout(operand: Matrices) -> Layout:
    """A misaligned operand is copied: that costs less than a kernel of narrow loads.

    The copy keeps the order. So a stride that changes with the number of rows changes neither the
    kernel nor a row's bits.
    """
    layout = operand.in_place()
    if layout is None:
        return operand.copy()
    return layout if layout.align == VECTOR_BYTES else operand.aligned_copy(layout.column_major)


def result_layout(result: Matrices) -> Layout:
    """Narrow stores cost little, so a result is written in place wherever that is possible."""
    return result.in_place() or result.copy()


def vector_layout(shape: Sequence[int], strides: Sequence[int], aligned: bool) -> Layout:
    """For offsets, alpha and bias, which must be contiguous along their last dimension."""
    if aligned and strides[-1] == 1:
        return Layout(View(shape, strides))
    return Layout(View(shape, (shape[1], 1) if len(shape) == 2 else (1,)), copied=True)


def span(view: View) -> int:
    """The distance from the first element to just past the last."""
    if 0 in view.shape:
        return 0
    return 1 + sum((size - 1) * step for size, step in zip(*view, strict=True))


def repeats_elements(view: View) -> bool:
    """Whether two indices may name one address."""
    reach = 0
    for step, size in sorted(zip(view.strides, view.shape, strict=True)):
        if size > 1 and step <= reach:
            return 0 not in view.shape
        reach += (size - 1) * step
    return False
