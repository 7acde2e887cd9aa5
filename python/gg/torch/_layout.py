"""The strides of new tensors, for tracing. Sizes may be symbolic."""

from collections.abc import Sequence

import torch
from torch import Tensor

from gg.torch._formats import ceil_div

LINE_BYTES = 16


def new_packed(
    like: Tensor,
    shape: Sequence[int],
    dtype: torch.dtype,
    padded: bool = True,
    column_major: bool = False,
) -> Tensor:
    """As the library lays out a result. Its rows, or columns, start on 16 bytes if `padded`."""
    if column_major:
        return new_packed(like, (*shape[:-2], shape[-1], shape[-2]), dtype, padded).mT
    strides, pad = [1], LINE_BYTES // dtype.itemsize if padded else 1
    for size in reversed(shape[1:]):
        size = max(size, 1) if isinstance(size, int) else torch.sym_max(size, 1)
        strides.insert(0, ceil_div(strides[0] * size, pad) * pad)
    return like.new_empty_strided(shape, strides if shape else (), dtype=dtype)


def is_column_major(matrices: Tensor) -> bool:
    """The gradient of such weights is computed transposed, or autograd would copy it."""
    return matrices.stride(-2) == 1 and matrices.stride(-1) != 1
