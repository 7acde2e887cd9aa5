"""A result whose matrices lie in tensors of their own."""

import array
import functools
import operator
from collections.abc import Sequence

import torch
from torch import Tensor

from gg._errors import ArgumentError
from gg.torch._memory import with_memory


class Separate:
    """A list given as `out`. It describes itself as a tensor `[G, M, N]` would."""

    def __init__(self, matrices: Sequence[Tensor]) -> None:
        first = matrices[0]
        wanted = first.shape, first.dtype, first.device
        for index, matrix in enumerate(matrices):
            if matrix.layout != torch.strided or matrix.dim() != 2:
                raise ArgumentError(f"out[{index}] must be a dense matrix, not {_describe(matrix)}")
            if (matrix.shape, matrix.dtype, matrix.device) != wanted:
                raise ArgumentError(
                    f"out[{index}] is {_describe(matrix)}, but out[0] is {_describe(first)}"
                )
        self.matrices, self.dtype, self.device = matrices, first.dtype, first.device
        self.shape = (len(matrices), *first.shape)

    @functools.cached_property
    def addresses(self) -> list[int]:
        return [with_memory(f"out[{n}]", one).data_ptr() for n, one in enumerate(self.matrices)]

    def dim(self) -> int:
        return 3

    def stride(self) -> tuple[int, ...]:
        """Where the matrices differ, strides that no kernel takes in place."""
        strides = {matrix.stride() for matrix in self.matrices}
        if len(strides) > 1:
            return 0, 0, 0
        down, across = strides.pop()
        # The first is that of a stack which could stand in for them.
        return (down * self.shape[1] + across * self.shape[2]) // 16 * 16 + 16, down, across

    def data_ptr(self) -> int:
        """No address, but aligned as all of theirs are."""
        return functools.reduce(operator.or_, self.addresses)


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
