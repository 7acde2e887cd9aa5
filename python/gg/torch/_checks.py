"""The types and limits that every function shares, and the errors for other arguments."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gg._errors import ArgumentError
from gg._operations import Type

FLOAT_TYPES = (torch.bfloat16, torch.float16, torch.float32)
INDEX_TYPES = (torch.int32, torch.int64)
DTYPES = {
    Type.BF16: torch.bfloat16,
    Type.F16: torch.float16,
    Type.F32: torch.float32,
    Type.I32: torch.int32,
    Type.I64: torch.int64,
    Type.BYTE: torch.uint8,
    Type.E4M3: torch.float8_e4m3fn,
    Type.E4M3_FNUZ: torch.float8_e4m3fnuz,
    Type.E8M0: torch.float8_e8m0fnu,
    Type.E2M1_PAIR: torch.float4_e2m1fn_x2,
}
TYPES = {dtype: number for number, dtype in DTYPES.items()}
# kMaxExtent and kMaxGroups of the runtime, checked here before anything is allocated.
MAX_EXTENT = 1 << 30
MAX_GROUPS = 1 << 24


def either(types: Sequence[torch.dtype]) -> str:
    return " or ".join(map(str, types))


def require_tensors(names: Sequence[str], tensors: Sequence[Any], needed: int = 2) -> None:
    """Dense ones. All but the first so many may be None."""
    for index, (name, tensor) in enumerate(zip(names, tensors, strict=True)):
        if isinstance(tensor, Tensor):
            require_dense(name, tensor)
        elif index < needed or tensor is not None:
            raise ArgumentError(f"{name} must be a tensor, not {type(tensor).__name__}")


def require_dense(name: str, tensor: Any) -> None:
    if not isinstance(tensor, Tensor) or tensor.layout != torch.strided:
        found = tensor.layout if isinstance(tensor, Tensor) else type(tensor).__name__
        raise ArgumentError(f"{name} must be a dense tensor, not {found}")
    if tensor.is_nested:
        raise ArgumentError(f"{name} must be a dense tensor, not a nested one")


def require_type(
    name: str, dtype: torch.dtype, allowed: Sequence[torch.dtype], hint: str = ""
) -> None:
    if dtype not in allowed:
        raise ArgumentError(f"{name} must be {either(allowed)}, not {dtype!r}{hint}")


def require_out_dtype(dtype: Any) -> None:
    """Before the dispatcher, which would refuse another type in its own words, or take an int."""
    if dtype is not None:
        require_type("out_dtype", dtype, FLOAT_TYPES)


def span(tensor: Tensor) -> int:
    """The distance in elements from the first to just past the last."""
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    return 1 + sum((size - 1) * step for size, step in steps) if tensor.numel() else 0


def refuse_freed(name: str, tensor: Tensor) -> Tensor:
    """The same tensor, if its storage holds all of it. FSDP frees a parameter's between uses."""
    held, needed = tensor.untyped_storage().nbytes(), tensor.storage_offset() + span(tensor)
    if held < needed * tensor.itemsize and tensor.numel():
        raise ArgumentError(
            f"the storage of {name} has been freed or shrunk: it holds {held} bytes, "
            f"and the tensor needs {needed * tensor.itemsize}"
        )
    return tensor
