"""`quantize`, and the operator `gg::quantize` behind it."""

from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from gg.torch._checks import require_tensors
from gg.torch._dispatcher import define, library, unobserved
from gg.torch._quantize import (
    check_arguments,
    check_rank,
    check_rows,
    quantize_tensors,
    stored_parts,
)
from gg.torch._quantized import Quantized, assemble, kind_of


def quantize(
    x: Tensor,
    format: str,
    swizzled: bool = False,
    *,
    fnuz: bool = False,
    offs: Tensor | None = None,
    counts: Tensor | None = None,
) -> Quantized:
    """Round `x` to one of `Quantized`'s formats, with generated kernels. It has no gradient.

    Args:
        x: `[..., rows, K]`: bf16, f16 or f32, with any strides. Blocks run along K.
        format: For nvfp4, each matrix also gets a `global_scale`.
        swizzled: Store the scales in tiles (mx formats and nvfp4).
        fnuz: Store FP8 data as `float8_e4m3fnuz`, which is what gfx942 multiplies.
        offs: For a 2-D `x`, as `grouped_mm` takes them. Spare rows are not read, and become zeros.
        counts: For a stack, as `masked_grouped_mm` takes them. Likewise for the masked rows.
    """
    require_tensors(("x", "offs", "counts"), (x, offs, counts), 1)
    kind, options = kind_of(format, swizzled), (format, swizzled, fnuz, offs, counts)
    if is_dynamo_compiling() or not unobserved((x, x, offs, counts)):
        return assemble(kind, *torch.ops.gg.quantize.default(x.detach(), *options))
    return assemble(kind, *quantize_tensors(x, *options))


def _run(*arguments: Any) -> list[Tensor]:
    return [part for part in quantize_tensors(*arguments) if part is not None]


def _fake(
    x: Tensor, name: str, swizzled: bool, fnuz: bool, offs: Any = None, counts: Any = None
) -> list[Tensor]:
    check_rank(x.shape)
    check_rows(x, offs, counts)
    format, (*leading, rows, k) = check_arguments(x, name, swizzled, fnuz), x.shape
    parts = [
        x.new_empty_strided(shape, strides, dtype=dtype)
        for shape, strides, dtype in stored_parts(format, leading, rows, k, swizzled, fnuz)
    ]
    return [*parts, x.new_empty(leading, dtype=torch.float32)] if name == "nvfp4" else parts


def _vmap(
    info: Any, dims: tuple[Any, ...], x: Tensor, name: str, swizzled: bool, fnuz: bool, *rows: Any
) -> tuple[list[Tensor], list[int]]:
    """The batch is one more leading dimension."""

    def batched(tensor: Any, dim: int | None) -> Any:
        if tensor is None or dim is not None:
            return tensor if tensor is None else tensor.movedim(dim, 0)
        return tensor.expand(info.batch_size, *tensor.shape)

    x, (offs, counts, *_) = batched(x, dims[0]), (*map(batched, rows, dims[4:]), None, None)
    check_rank(x.shape[1:])
    if offs is not None:
        check_rows(x[0], offs[0], counts)
        # An offset that falls becomes a count that is refused.
        steps = offs.diff(prepend=offs.new_zeros(info.batch_size, 1))
        counts = steps.sum(1).where((steps >= 0).all(1), -1)
    parts = torch.ops.gg.quantize.default(x, name, swizzled, fnuz, None, counts)
    if swizzled:
        parts[1] = parts[1].view(info.batch_size, parts[1].numel() // max(info.batch_size, 1))
    return parts, [0] * len(parts)


# Exported programs store this schema.
define(
    "quantize",
    "(Tensor x, str format, bool swizzled, bool fnuz, Tensor? offs=None, Tensor? counts=None)"
    " -> Tensor[]",
    _run,
    _fake,
)
torch.library.register_vmap("gg::quantize", _vmap, lib=library)
