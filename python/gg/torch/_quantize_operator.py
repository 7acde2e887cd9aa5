"""`quantize`, and the operator `gg::quantize` behind it."""

from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from gg.torch._checks import require_dense
from gg.torch._dispatcher import define, library, unobserved
from gg.torch._quantize import check_arguments, check_rank, quantize_tensors, stored_parts
from gg.torch._quantized import Quantized, assemble, kind_of


def quantize(x: Tensor, format: str, swizzled: bool = False, *, fnuz: bool = False) -> Quantized:
    """Round `x` to one of `Quantized`'s formats, with generated kernels. It has no gradient.

    Args:
        x: `[..., rows, K]`: bf16, f16 or f32, with any strides. Blocks run along K.
        format: For nvfp4, each matrix also gets a `global_scale`.
        swizzled: Store the scales in tiles (mx formats and nvfp4).
        fnuz: Store FP8 data as `float8_e4m3fnuz`, which is what gfx942 multiplies.
    """
    require_dense("x", x)
    kind = kind_of(format, swizzled)
    if is_dynamo_compiling() or not unobserved((x, x)):
        return assemble(kind, *torch.ops.gg.quantize.default(x.detach(), format, swizzled, fnuz))
    return assemble(kind, *quantize_tensors(x, format, swizzled, fnuz))


def _run(x: Tensor, name: str, swizzled: bool, fnuz: bool) -> list[Tensor]:
    return [part for part in quantize_tensors(x, name, swizzled, fnuz) if part is not None]


def _fake(x: Tensor, name: str, swizzled: bool, fnuz: bool) -> list[Tensor]:
    check_rank(x.shape)
    format, (*leading, rows, k) = check_arguments(x, name, swizzled, fnuz), x.shape
    parts = [
        x.new_empty_strided(shape, strides, dtype=dtype)
        for shape, strides, dtype in stored_parts(format, leading, rows, k, swizzled, fnuz)
    ]
    return [*parts, x.new_empty(leading, dtype=torch.float32)] if name == "nvfp4" else parts


def _vmap(
    info: Any, dims: tuple[Any, ...], x: Tensor, name: str, swizzled: bool, fnuz: bool
) -> tuple[list[Tensor], list[int]]:
    """The batch is one more leading dimension."""
    x = x.movedim(dims[0], 0)
    check_rank(x.shape[1:])
    parts = torch.ops.gg.quantize.default(x, name, swizzled, fnuz)
    if swizzled:
        parts[1] = parts[1].view(info.batch_size, parts[1].numel() // max(info.batch_size, 1))
    return parts, [0] * len(parts)


# Exported programs store this schema.
define("quantize", "(Tensor x, str format, bool swizzled, bool fnuz) -> Tensor[]", _run, _fake)
torch.library.register_vmap("gg::quantize", _vmap, lib=library)
