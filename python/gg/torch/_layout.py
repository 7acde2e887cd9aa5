"""How a kernel sees a tensor: where it lies, or through a copy with other strides."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from gg._kernel import View
from gg.torch._formats import ceil_div
from gg.torch._separate import Separate

VECTOR_BYTES = 16


class Layout(NamedTuple):
    view: View
    column_major: bool = False
    align: int = 0
    """What the address and the strides are multiples of, in bytes. Only matrices state it."""
    copied: bool = False

    @property
    def attribute(self) -> str:
        order = "column_major" if self.column_major else "row_major"
        return f"#grouped_mm.layout<{order}, align = {self.align}>"


class Matrices(NamedTuple):
    """One matrix or a stack of them, before a layout is chosen."""

    shape: Sequence[int]
    strides: Sequence[int]
    address: int
    itemsize: int
    ragged: int | None
    """The dimension that offsets divide: -2, -1 or neither."""
    paired: int | None = None
    """The dimension along which a byte holds two elements. It has to be the contiguous one."""

    @staticmethod
    def of(tensor: Tensor | Separate, dims: str, ragged: str) -> "Matrices":
        """`dims` has a letter for each dimension, and `ragged` is one of them or none."""
        view = View(tuple(tensor.shape), tensor.stride())
        return Matrices.at(tensor.data_ptr(), view, tensor.dtype, dims, ragged)

    @staticmethod
    def at(address: int, view: View, dtype: torch.dtype, dims: str, ragged: str) -> "Matrices":
        return Matrices(*view, address, dtype.itemsize, {dims[-2]: -2, dims[-1]: -1}.get(ragged))

    def in_place(self) -> Layout | None:
        """The layout that describes them where they lie, if any does."""
        if self.address % self.itemsize:
            return None
        if 0 in self.shape:  # Nothing is read, so the layout only chooses among kernels.
            return self.copy()._replace(copied=False)
        dims = (self.paired,) if self.paired else (-1, -2)
        found = [layout for dim in dims if (layout := self._contiguous_along(dim))]
        return max(found, key=lambda x: (x.align, not self.runs_across_groups(x)), default=None)

    def runs_across_groups(self, layout: Layout) -> bool:
        """Whether the ragged dimension is the contiguous one."""
        return self.ragged == (-2 if layout.column_major else -1)

    def copy(self) -> Layout:
        """The layout of a copy that the fastest kernels can take."""
        if self.paired:
            return self.aligned_copy(self.paired == -2)
        strides = self.strides
        return self.aligned_copy(self.ragged == -1 if self.ragged else strides[-2] < strides[-1])

    def aligned_copy(self, column_major: bool) -> Layout:
        view = View(self.shape, packed(self.shape, VECTOR_BYTES // self.itemsize, column_major))
        return Layout(view, column_major, VECTOR_BYTES, copied=True)

    def _contiguous_along(self, dim: int) -> Layout | None:
        *batch, rows, columns = _swapped(self.shape, dim == -2)
        *batch_stride, row_stride, unit = _swapped(self.strides, dim == -2)
        vector = VECTOR_BYTES // self.itemsize
        # PyTorch leaves any number in the stride of a dimension of one.
        if rows == 1:
            row_stride = packed((rows, columns), vector)[0]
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


def packed(shape: Sequence[int], pad: int = 1, column_major: bool = False) -> tuple[int, ...]:
    """The strides of a new tensor whose rows (or columns) are padded to a multiple of `pad`.

    Sizes may be symbolic.
    """
    strides = [1]
    for size in reversed(_swapped(shape, column_major)[1:]):
        size = max(size, 1) if isinstance(size, int) else torch.sym_max(size, 1)
        strides.insert(0, ceil_div(strides[0] * size, pad) * pad)
    return _swapped(strides, column_major) if shape else ()


def is_column_major(matrices: Tensor) -> bool:
    """The gradient of such weights is computed transposed, or autograd would copy it."""
    return matrices.stride(-2) == 1 and matrices.stride(-1) != 1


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


def scale_layout(
    scales: Matrices, dynamic: Sequence[bool], column_major: bool, copied: bool
) -> Layout:
    """Scales are taken in either order and at any alignment, unless they must be `copied`.

    `dynamic` tells which of the last two sizes change from call to call. `column_major` is the
    order of a copy, and the one preferred.
    """
    shape, itemsize = scales.shape, scales.itemsize
    if copied or scales.address % itemsize:
        orders = []
    else:
        orders = [order for order in (column_major, not column_major) if _runs(scales, order)]
    # One row lies in both orders. Its strides still tell which one more rows would have.
    orders.sort(key=lambda order: not _runs(scales, order, literally=True))
    # A dimension of one is contiguous too, but nothing can be loaded along it.
    orders.sort(key=lambda order: shape[-1 - order] == 1 and not dynamic[not order])
    order = orders[0] if orders else column_major
    sizes = [max(size, 1) for size in _swapped(shape, order)]
    strides = list(packed(sizes))
    if orders and 0 not in shape:  # PyTorch leaves any number in the stride of a dimension of one.
        given = _swapped(scales.strides, order)
        for dim in reversed(range(len(sizes) - 1)):
            strides[dim] = given[dim] if sizes[dim] > 1 else strides[dim + 1] * sizes[dim + 1]
    align = math.gcd(
        VECTOR_BYTES, scales.address if orders else 0, *(step * itemsize for step in strides[:-1])
    )
    # Where the contiguous size changes, so do the strides, and that must not change the kernel.
    align = itemsize if dynamic[not order] else align
    return Layout(View(shape, _swapped(strides, order)), order, align, copied=not orders)


def _runs(matrices: Matrices, column_major: bool, literally: bool = False) -> bool:
    """Whether they are contiguous along that dimension, with rows that do not overlap."""
    rows, columns = _swapped(matrices.shape, column_major)[-2:]
    row_stride, unit = _swapped(matrices.strides, column_major)[-2:]
    if literally:
        return unit == 1 and row_stride >= columns
    return (columns <= 1 or unit == 1) and (rows <= 1 or row_stride >= columns)


def in_elements(layout: Layout) -> View:
    """From the bytes that PyTorch counts of FP4 to the elements that everything else counts."""
    shape, strides = layout.view
    paired = len(shape) - 1 - layout.column_major
    return View(
        [2 * size if dim == paired else size for dim, size in enumerate(shape)],
        [step if dim == paired else 2 * step for dim, step in enumerate(strides)],
    )


def vector_layout(shape: Sequence[int], strides: Sequence[int], aligned: bool) -> Layout:
    """For offsets, alpha and bias, which must be contiguous along their last dimension."""
    if aligned and strides[-1] == 1:
        return Layout(View(shape, strides))
    return Layout(View(shape, packed(shape)), copied=True)
