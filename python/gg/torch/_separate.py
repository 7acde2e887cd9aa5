"""Results that the caller gives, and among them those whose matrices are tensors of their own."""

import array
import functools
from collections.abc import Sequence

import torch
from torch import Tensor

from gg._errors import ArgumentError
from gg.torch._checks import refuse_freed, span


def stack_of(matrices: Sequence[Tensor]) -> Tensor:
    """A tensor `[G, M, N]` that describes them all, and views only the first."""
    first = matrices[0]
    wanted = first.shape, first.dtype, first.device
    for index, matrix in enumerate(matrices):
        if matrix.layout != torch.strided or matrix.dim() != 2:
            raise ArgumentError(f"out[{index}] must be a dense matrix, not {_describe(matrix)}")
        if (matrix.shape, matrix.dtype, matrix.device) != wanted:
            raise ArgumentError(
                f"out[{index}] is {_describe(matrix)}, but out[0] is {_describe(first)}"
            )
    return first.detach().expand(len(matrices), -1, -1)


def addresses_of(matrices: Sequence[Tensor]) -> list[int]:
    """The library cannot check a table that lies on a GPU, so this checks what will be in it."""
    first, spans = matrices[0], {}
    for index, matrix in enumerate(matrices):
        strides = matrix.stride()
        if strides not in spans:
            refuse_repeats(f"out[{index}]", matrix)
            spans[strides] = span(matrix)
        reach = (matrix.storage_offset() + spans[strides]) * first.itemsize
        if matrix.untyped_storage().nbytes() < reach:
            refuse_freed(f"out[{index}]", matrix)
    places = tuple((matrix.data_ptr(), matrix.stride()) for matrix in matrices)
    if first.numel():
        _refuse_shared_memory(places, first.shape, first.itemsize)
    return [start for start, _ in places]


@functools.lru_cache(1024)
def _refuse_shared_memory(
    places: tuple[tuple[int, tuple[int, ...]], ...], shape: tuple[int, ...], itemsize: int
) -> None:
    reaching: list[tuple[int, int, int, tuple[int, ...]]] = []
    for index, (start, strides) in sorted(enumerate(places), key=lambda entry: entry[1][0]):
        if not start:
            raise ArgumentError(f"out[{index}]: the address is null")
        (step, columns), (row_stride, rows) = sorted(zip(strides, shape, strict=True))
        width = (columns - 1) * step + 1
        reaching = [entry for entry in reaching if entry[2] > start]
        for other, begin, _, earlier in reaching:
            # The rows of two matrices may fit between each other.
            distance, rest = divmod(start - begin, itemsize)
            if (
                rest
                or earlier != strides
                or not width <= distance % max(row_stride, 1) <= row_stride - width
            ):
                raise ArgumentError(f"out[{other}] and out[{index}] overlap in memory")
        reaching.append(
            (index, start, start + ((rows - 1) * row_stride + width) * itemsize, strides)
        )


def refuse_repeats(name: str, tensor: Tensor) -> None:
    """No two indices may name one address."""
    reach = 0
    for step, size in sorted(zip(tensor.stride(), tensor.shape, strict=True)):
        if size > 1 and step <= reach and tensor.numel():
            raise ArgumentError(
                f"elements of {name} share memory: its shape is {list(tensor.shape)} "
                f"and its strides are {list(tensor.stride())}"
            )
        reach += (size - 1) * step


def address_table(addresses: list[int], device: torch.device) -> Tensor:
    """Filled on the current stream, without a wait."""
    if device.type == "cuda" and torch.cuda.is_current_stream_capturing():
        # A replay would read host memory anew, but a graph keeps its kernels' arguments.
        table = torch.zeros(len(addresses), dtype=torch.int64, device=device)
        torch._foreach_add_(table.unbind(), addresses)
        return table
    table = torch.frombuffer(array.array("q", addresses), dtype=torch.int64)
    return table.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else table


def _describe(tensor: Tensor) -> str:
    layout = "" if tensor.layout == torch.strided else f"{tensor.layout} "
    return f"{layout}{tensor.dtype} of shape {list(tensor.shape)} on {tensor.device}"
