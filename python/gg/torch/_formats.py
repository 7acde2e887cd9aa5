"""The library's formats in PyTorch's types, and their shapes for sizes that may be symbolic."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from gg._errors import ArgumentError
from gg._operations import Type, all_formats

Sizes = TypeVar("Sizes", int, Tensor)

E4M3 = (torch.float8_e4m3fn, torch.float8_e4m3fnuz)
E8M0 = (torch.uint8, torch.float8_e8m0fnu)
E2M1_PAIRS = (torch.uint8, torch.float4_e2m1fn_x2)

# A swizzled scale consists of tiles of so many rows and blocks.
TILE_ROWS, TILE_BLOCKS = 128, 4
TILE_SIZE = TILE_ROWS * TILE_BLOCKS


class Format(NamedTuple):
    data_types: tuple[torch.dtype, ...]
    scale_types: tuple[torch.dtype, ...]
    block: tuple[int, int]
    """The rows and the k that share a scale; 0 for all, and then `scale` has no such dimension."""
    per_group: bool
    """Whether a matrix whose K is ragged has scales for each group."""
    column_major: bool
    """Whether `quantize` stores the scales so. Those of one K step are then neighbours."""

    @property
    def per_byte(self) -> int:
        return 2 if self.data_types == E2M1_PAIRS else 1

    @property
    def can_swizzle(self) -> bool:
        return self.scale_types in (E4M3, E8M0)

    def scale_grid(self, rows: int, k: int) -> tuple[int, ...]:
        """How many scales a matrix has along its rows and along K."""
        sides = zip((rows, k), self.block, strict=True)
        return tuple(ceil_div(size, side) if side else 1 for size, side in sides)

    def scale_tiles(self, rows: int, k: int) -> tuple[int, ...]:
        """The shape of a matrix's swizzled scales."""
        return ceil_div(rows, TILE_ROWS), ceil_div(k, TILE_BLOCKS * self.block[1]), TILE_SIZE

    def scale_shape(self, leading: Sequence[int], rows: int, k: int, swizzled: bool) -> list[int]:
        """That of `Quantized.scale`."""
        if swizzled:
            return [math.prod([*leading, *self.scale_tiles(rows, k)])]
        sides = zip(self.scale_grid(rows, k), self.block, strict=True)
        return [*leading, *(size for size, side in sides if side)]


_STORED = {Type.E4M3: E4M3, Type.E8M0: E8M0, Type.E2M1_PAIR: E2M1_PAIRS, Type.F32: (torch.float32,)}
# Those that are not public are recipes of `scaled_grouped_mm`.
FORMATS = {
    f.name.decode(): Format(
        _STORED[f.dataType],
        _STORED[f.scaleType],
        (f.blockRows, f.blockK),
        bool(f.perGroup),
        bool(f.columnMajor),
    )
    for f in all_formats()
}
PUBLIC_FORMATS = {f.name.decode(): FORMATS[f.name.decode()] for f in all_formats() if f.quantizes}


def check_name(format: str) -> None:
    if not isinstance(format, str) or format not in PUBLIC_FORMATS:
        raise ArgumentError(f"format must be {' or '.join(PUBLIC_FORMATS)}, not {format!r}")


def ceil_div(size: Sizes, divisor: int) -> Sizes:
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
