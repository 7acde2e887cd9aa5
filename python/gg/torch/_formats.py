"""The library's formats in PyTorch's types, and their shapes for sizes that may be symbolic."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from gg._errors import ArgumentError
from gg._operations import Type, all_formats
from gg.torch._checks import DTYPES

E4M3 = (torch.float8_e4m3fn, torch.float8_e4m3fnuz)
E2M1_PAIRS = (torch.uint8, torch.float4_e2m1fn_x2)

# A swizzled scale consists of tiles of so many rows and blocks.
TILE_ROWS, TILE_BLOCKS = 128, 4
TILE_SIZE = TILE_ROWS * TILE_BLOCKS


class Format(NamedTuple):
    per_byte: int
    scale_type: torch.dtype
    block: tuple[int, int]
    """The rows and the k that share a scale; 0 for all, and then `scale` has no such dimension."""
    column_major: bool
    """Whether `quantize` stores the scales so. Those of one K step are then neighbours."""

    def scale_tiles(self, rows: int, k: int) -> tuple[int, ...]:
        """The shape of a matrix's swizzled scales."""
        return ceil_div(rows, TILE_ROWS), ceil_div(k, TILE_BLOCKS * self.block[1]), TILE_SIZE

    def scale_shape(self, leading: Sequence[int], rows: int, k: int, swizzled: bool) -> list[int]:
        """That of `Quantized.scale`."""
        if swizzled:
            return [math.prod([*leading, *self.scale_tiles(rows, k)])]
        sides = zip((rows, k), self.block, strict=True)
        return [*leading, *(ceil_div(size, side) for size, side in sides if side)]


FORMATS = {
    f.name.decode(): Format(
        2 if f.dataType in (Type.E2M1_PAIR, Type.INT4_PAIR) else 1,
        torch.uint8 if f.scaleType == Type.E8M0 else DTYPES[f.scaleType],
        (f.blockRows, f.blockK),
        bool(f.columnMajor),
    )
    for f in all_formats()
    if f.quantizes
}


def check_name(format: str) -> None:
    if not isinstance(format, str) or format not in FORMATS:
        raise ArgumentError(f"format must be {' or '.join(FORMATS)}, not {format!r}")


def ceil_div(size: int, divisor: int) -> int:
    return (size + divisor - 1) // divisor


def as_bytes(tensor: Tensor) -> Tensor:
    """PyTorch has few kernels for its 8-bit floats, so those are moved as integers."""
    return from_bytes(tensor, torch.uint8) if tensor.itemsize == 1 else tensor


def from_bytes(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """The inverse of `as_bytes`. A view as a tensor's own type would detach it."""
    return tensor if tensor.dtype == dtype else tensor.view(dtype)


def reshaped(tensor: Tensor, shape: Sequence[int]) -> Tensor:
    return from_bytes(as_bytes(tensor).reshape(shape), tensor.dtype)


def unswizzle(tiles: Tensor) -> Tensor:
    """From `[..., row tiles, block tiles, 512]` to `[..., rows, blocks]`, padding included."""
    *leading, down, across, _ = tiles.shape
    parts: Tensor = tiles.unflatten(-1, (32, TILE_ROWS // 32, TILE_BLOCKS)).transpose(-4, -2)
    return parts.reshape(*leading, down * TILE_ROWS, across * TILE_BLOCKS)
