"""Scales that were swizzled group by group, as PyTorch has them for a 2-D operand.

Each group is padded to whole tiles, so where its scales lie depends on the offsets. They are
gathered on the device.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

from gg.torch._formats import TILE_BLOCKS, TILE_ROWS, TILE_SIZE, as_bytes, ceil_div

_NAN = {torch.float8_e4m3fnuz: 0x80}  # In the other types, all bits set.


def unswizzle_groups(scale: Tensor, ends: Tensor, rows: int, blocks: int, along_k: bool) -> Tensor:
    """The plain `[rows, blocks]`. `ends` divide the blocks if `along_k`, and else the rows.

    What the groups would need from past the end of `scale` is NaN.
    """
    # A tile is [row % 32, row // 32, block]. The one added here stands for all that are missing.
    count = scale.numel() // TILE_SIZE
    stored = as_bytes(scale).flatten()[: count * TILE_SIZE]
    tiles = pad(stored, (0, TILE_SIZE), value=_NAN.get(scale.dtype, 0xFF)).view(count + 1, 32, 4, 4)
    down, across = ceil_div(rows, TILE_ROWS), ceil_div(blocks, TILE_BLOCKS)
    if along_k:
        before, width, block = _locate(ends, blocks, TILE_BLOCKS)
        row_tile = torch.arange(down, device=scale.device)[:, None]
        tile = (before * down + row_tile * width + block // TILE_BLOCKS).clamp(0, count)
        picked = tiles[tile, :, :, block % TILE_BLOCKS].permute(0, 3, 2, 1)
        plain = picked.reshape(down * TILE_ROWS, blocks)[:rows]
    else:
        before, _, row = (column[:, None] for column in _locate(ends, rows, TILE_ROWS))
        tile = (before + row // TILE_ROWS) * across + torch.arange(across, device=scale.device)
        plain = tiles[tile.clamp(0, count), row % 32, row // 32 % 4].flatten(1)[:, :blocks]
    return plain.view(scale.dtype)


def _locate(ends: Tensor, length: int, side: int) -> tuple[Tensor, Tensor, Tensor]:
    """For each position: the tiles before its group, those of its group, and its place in it."""
    positions = torch.arange(length, device=ends.device)
    starts = pad(ends.long(), (1, 0))
    tiles = pad(ceil_div(starts.diff(), side), (0, 1))
    group = torch.searchsorted(starts[1:], positions, right=True)
    return (tiles.cumsum(0) - tiles)[group], tiles[group], positions - starts[group]
