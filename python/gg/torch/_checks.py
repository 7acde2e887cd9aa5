"""The types and limits that every function shares, and the errors for other arguments."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gg._errors import ArgumentError

FLOAT_TYPES = (torch.bfloat16, torch.float16, torch.float32)
INDEX_TYPES = (torch.int32, torch.int64)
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
