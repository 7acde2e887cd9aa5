"""Quantized operands whose values are known apart from gg.

Elements are small, and scales are powers of two, so sums are exact in f32.
"""

import torch

from gg.torch import Quantized
from support import DEVICE

E4M3, FNUZ, E8M0 = torch.float8_e4m3fn, torch.float8_e4m3fnuz, torch.float8_e8m0fnu
E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6]).double()

# The rows and the k that share a scale.
BLOCKS = {
    "fp8_row": (1, None),
    "fp8_1x128": (1, 128),
    "fp8_128x128": (128, 128),
    "mxfp8": (1, 32),
    "mxfp4": (1, 32),
    "nvfp4": (1, 16),
}
STORAGES = [(name, False) for name in BLOCKS] + [(name, True) for name in BLOCKS if name[0] != "f"]


def powers_of_two(*shape):
    return 2.0 ** torch.randint(-1, 2, shape)


def swizzle(scale, padding=255):
    """From `[..., rows, blocks]` of bytes, by the documented formula. 255 is a NaN."""
    rows, blocks = scale.shape[-2:]
    down, across = -(-rows // 128), -(-blocks // 4)
    r, c = torch.arange(rows)[:, None], torch.arange(blocks)
    places = (r // 128 * across + c // 4) * 512 + r % 32 * 16 + r % 128 // 32 * 4 + c % 4
    flat = torch.full((*scale.shape[:-2], down * across * 512), padding, dtype=torch.uint8)
    flat[..., places.flatten()] = scale.cpu().view(torch.uint8).flatten(-2)
    return flat.flatten().view(scale.dtype).to(scale.device)


def with_padded_rows(data):
    """On the device, with rows that start at 16 bytes and NaN between them."""
    columns = data.shape[-1]
    nan = 0x80 if data.dtype == FNUZ else 0xFF
    room = torch.full((*data.shape[:-1], columns + -columns % 16), nan, dtype=torch.uint8)
    room[..., :columns] = data.view(torch.uint8)
    return room.to(DEVICE).view(data.dtype)[..., :columns]


def stored(format, *shape, swizzled=False, e4m3=E4M3, global_scale=False):
    """A random `Quantized` of this shape, and its values in float64 on the CPU."""
    *leading, rows, k = shape
    if format.endswith("fp4"):
        codes = torch.randint(0, 16, shape, dtype=torch.uint8)
        data, values = codes[..., 0::2] | codes[..., 1::2] << 4, E2M1[codes.long()]
    else:
        values = torch.randint(-3, 4, shape).double()
        data = values.to(e4m3)

    height, width = BLOCKS[format]
    scale = powers_of_two(*leading, -(-rows // height), -(-k // width) if width else 1)
    spread = scale[..., torch.arange(rows) // height, :]
    values = values * (spread[..., torch.arange(k) // width] if width else spread)
    if format.startswith("mx"):
        scale = (scale.log2() + 127).to(torch.uint8)
    elif format == "nvfp4":
        scale = scale.to(e4m3)
    scale = swizzle(scale) if swizzled else scale if width else scale[..., 0]

    factor = None
    if global_scale:
        factor = powers_of_two(*leading)
        values, factor = values * factor[..., None, None], factor.to(DEVICE)
    return Quantized(with_padded_rows(data), scale.to(DEVICE), format, swizzled, factor), values


def stored_int4(*shape, group=32, scale=torch.bfloat16, zeros=False):
    """Likewise. Without a `group`, a row has one scale."""
    k, side = shape[-1], group or shape[-1]
    codes, grid = torch.randint(0, 16, shape, dtype=torch.uint8), (*shape[:-1], -(-k // side))
    scales, blocks = powers_of_two(*grid), torch.arange(k) // side
    zero = torch.randint(0, 16, grid, dtype=torch.uint8) if zeros else None
    values = (codes.double() - (zero[..., blocks] if zeros else 8)) * scales[..., blocks]
    data = with_padded_rows(codes[..., 0::2] | codes[..., 1::2] << 4)
    zero = zero.to(DEVICE) if zeros else None
    return Quantized(data, scales.to(DEVICE, scale), "int4", zero_point=zero), values


def counts_tensor(counts, dtype=torch.int32):
    return torch.tensor(counts, dtype=dtype, device=DEVICE)


def masked(rows, counts, fill=0):
    """`[G, M, ...]` with `fill` from row `counts[g]` on."""
    valid = torch.arange(rows.shape[1]) < torch.tensor(counts)[:, None]
    return rows.where(valid[..., None].to(rows.device), fill)
