"""The memory that a view needs. FSDP frees a parameter's storage between its uses."""

import functools

import torch
from torch import Tensor

from gg._errors import ArgumentError
from gg._kernel import View


def span(view: View) -> int:
    """The distance from the first element to just past the last."""
    if 0 in view.shape:
        return 0
    return 1 + sum((size - 1) * step for size, step in zip(*view, strict=True))


def with_memory(name: str, tensor: Tensor) -> Tensor:
    """The same tensor, if its storage holds all of it. Every eager call runs this."""
    size = tensor.itemsize
    reach = tensor.nbytes if tensor.is_contiguous() else _span(tensor.shape, tensor.stride()) * size
    held, needed = len(tensor.untyped_storage()), tensor.storage_offset() * size + reach
    if held < needed and reach:
        raise ArgumentError(
            f"the storage of {name} has been freed or shrunk: it holds {held} bytes, "
            f"and the tensor needs {needed}"
        )
    return tensor


@functools.lru_cache(1 << 10)
def _span(shape: torch.Size, strides: tuple[int, ...]) -> int:
    return span(View(shape, strides))
