"""`quantize`, and the operator `gg::quantize` behind it."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from gg._errors import ArgumentError, OffsetsError
from gg.torch._checks import require_tensors
from gg.torch._dispatcher import define, library, unobserved
from gg.torch._formats import E4M3, FORMATS
from gg.torch._layout import new_packed
from gg.torch._native import check, check_memory, run
from gg.torch._quantized import Quantized, assemble, kind_of, quantizing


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
    kind, options = kind_of(format, swizzled), (format, bool(swizzled), bool(fnuz), offs, counts)
    if is_dynamo_compiling() or not unobserved((x, x, offs, counts)):
        return assemble(kind, *torch.ops.gg.quantize.default(x.detach(), *options))
    return assemble(kind, *_run(x, *options))


def _run(
    x: Tensor, name: str, swizzled: bool, fnuz: bool, offs: Any = None, counts: Any = None
) -> Any:
    call, rank = quantizing(kind_of(name, swizzled), fnuz), x.dim()
    if (rank == 2 and counts is None) or (rank == 3 and offs is None):
        return run(call, (x, counts if offs is None else offs))
    _check_rows(x, offs, counts)
    wanted = _fake(x.new_empty_strided(x.shape, x.stride(), device="meta"), name, swizzled, fnuz)
    check_memory("x", x)
    if counts is not None:
        check_memory("counts", counts)
    parts = run(call, (x.detach().flatten(0, -3), None if counts is None else counts.flatten()))
    return [
        part.as_strided(like.shape, like.stride()) for part, like in zip(parts, wanted, strict=True)
    ]


def _fake(
    x: Tensor, name: str, swizzled: bool, fnuz: bool, offs: Any = None, counts: Any = None
) -> list[Tensor]:
    _check_rows(x, offs, counts)
    stack = x if x.dim() < 4 else x.new_empty(math.prod(x.shape[:-2]), *x.shape[-2:])
    within = offs if counts is None else counts.flatten()
    check(quantizing(kind_of(name, swizzled), fnuz), (stack, within))
    format, (*leading, rows, k) = FORMATS[name], x.shape
    codes = E4M3[fnuz] if format.per_byte == 1 else torch.uint8
    scales = format.scale_shape(leading, rows, k, swizzled)
    parts = [
        new_packed(x, (*leading, rows, k // format.per_byte), codes),
        new_packed(x, scales, format.scale_type, False, format.column_major),
    ]
    return [*parts, x.new_empty(leading, dtype=torch.float32)] if name == "nvfp4" else parts


def _check_rows(x: Tensor, offs: Tensor | None, counts: Tensor | None) -> None:
    if x.dim() < 2:
        raise ArgumentError(f"x must have shape [..., rows, K], not {list(x.shape)}")
    if offs is not None and (counts is not None or x.dim() != 2):
        raise ArgumentError("offs divide the rows of a 2-D x; a stack takes counts, and no x both")
    if counts is not None and x.dim() == 2:
        raise ArgumentError("counts are for a stack of matrices; a 2-D x takes offs")
    if counts is not None and counts.shape != x.shape[:-2]:
        raise OffsetsError(f"counts must have shape {list(x.shape[:-2])}, not {list(counts.shape)}")


def _vmap(
    info: Any, dims: tuple[Any, ...], x: Tensor, name: str, swizzled: bool, fnuz: bool, *rows: Any
) -> tuple[list[Tensor], list[int]]:
    """The batch is one more leading dimension."""

    def batched(tensor: Any, dim: int | None) -> Any:
        if tensor is None or dim is not None:
            return tensor if tensor is None else tensor.movedim(dim, 0)
        return tensor.expand(info.batch_size, *tensor.shape)

    x, (offs, counts, *_) = batched(x, dims[0]), (*map(batched, rows, dims[4:]), None, None)
    _check_rows(x.new_empty(x.shape[1:], device="meta"), offs, None if offs is None else counts)
    if offs is not None:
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
