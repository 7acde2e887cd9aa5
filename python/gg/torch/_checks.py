"""PyTorch's types, and the errors for arguments that the library never gets to see."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gg._errors import ArgumentError
from gg._operations import Type

FLOAT_TYPES = (torch.bfloat16, torch.float16, torch.float32)
INDEX_TYPES = (torch.int32, torch.int64)
DTYPES: dict[int, torch.dtype] = {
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
MAX_EXTENT = 1 << 30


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


def require_out_dtype(dtype: Any) -> None:
    """Before the dispatcher, which would refuse another type in its own words, or take an int."""
    if dtype is not None and dtype not in FLOAT_TYPES:
        raise ArgumentError(f"out_dtype must be bfloat16 or float16 or float32, not {dtype!r}")
