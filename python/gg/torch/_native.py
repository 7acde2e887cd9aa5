"""The one way from PyTorch's tensors to launches. The library checks, plans and remembers them.

Each function takes a tuple of tensors and None, in which a tuple holds separate matrices. `run`
gives the results that come after those. `check` takes fake tensors too.
"""

import array
from typing import Any

import torch
from torch import Tensor
from torch._C import _get_deterministic_algorithms

from gg._errors import ArgumentError
from gg._operations import Framework
from gg.torch._checks import DTYPES, TYPES, require_dense

_guards = vars(torch._C._dynamo.guards)
# A third of the cost of `new_empty_strided`, as Inductor's programs allocate. They know only the
# current device, and do not fill memory as deterministic mode does.
empty_on_cpu, _empty_on_gpu = _guards["_empty_strided_cpu"], _guards["_empty_strided_cuda"]


def _allocate(like: Tensor, gpu: int, shape: Any, strides: Any, number: int) -> Any:
    if _get_deterministic_algorithms() or (gpu >= 0 and gpu != torch._C._cuda_getDevice()):
        return like.new_empty_strided(shape, strides, dtype=DTYPES[number])
    return (empty_on_cpu if gpu < 0 else _empty_on_gpu)(shape, strides, DTYPES[number])


def _outline(name: str, tensor: Any, first_name: str, first: Tensor) -> tuple[int | None, ...]:
    """A symbolic size gives its example, with no guard: each run checks its own."""
    require_dense(name, tensor)
    if tensor.device != first.device:
        raise ArgumentError(f"{name} is on {tensor.device}, but {first_name} is on {first.device}")
    if tensor.dtype not in TYPES:
        raise ArgumentError(
            f"{name} cannot be {tensor.dtype}: gg takes bfloat16, float16 or float32 values, "
            "int32 or int64 indices, and quantized formats"
        )
    sizes = (size if isinstance(size, int) else size.node.hint for size in tensor.shape)
    return TYPES[tensor.dtype], *sizes


def _table(like: Tensor, addresses: tuple[int, ...]) -> Tensor:
    """Filled on the current stream, without a wait."""
    if like.is_cuda and torch.cuda.is_current_stream_capturing():
        # A replay would read host memory anew, but a graph keeps its kernels' arguments.
        table = like.new_zeros(len(addresses), dtype=torch.int64)
        torch._foreach_add_(table.unbind(), addresses)
        return table
    table = torch.frombuffer(array.array("q", addresses), dtype=torch.int64)
    return table.pin_memory().to(like.device, non_blocking=True) if like.is_cuda else table


framework = Framework(
    exchange=Tensor.__dlpack_c_exchange_api__,
    allocate=_allocate,
    stream=getattr(torch._C, "_cuda_getCurrentRawStream", None),
    outline=_outline,
    table=_table,
    storageOf=Tensor.untyped_storage,
    bytesOf=torch.UntypedStorage.nbytes,
    offsetOf=Tensor.storage_offset,
    # Past this, the allocations cost the host less than the device then needs.
    largeWorkspace=4 << 20,
)
run, launch, check, check_parts, check_memory = framework.functions()
