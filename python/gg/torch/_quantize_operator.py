"""`quantize`, and the operator `gg::quantize` behind it."""

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from gg.torch._dispatcher import library, require_tensors, unobserved
from gg.torch._formats import E4M3
from gg.torch._layout import VECTOR_BYTES
from gg.torch._quantize import check_arguments, check_rank, quantize_tensors
from gg.torch._quantized import Quantized, assemble, kind_of
from gg.torch._row_call import packed


def quantize(x: Tensor, format: str, swizzled: bool = False, *, fnuz: bool = False) -> Quantized:
    """Round `x` to one of `Quantized`'s formats, with generated kernels. It has no gradient.

    Args:
        x: `[..., rows, K]`: bf16, f16 or f32, with any strides. Blocks run along K.
        format: For nvfp4, each matrix also gets a `global_scale`.
        swizzled: Store the scales in tiles (mx formats and nvfp4).
        fnuz: Store FP8 data as `float8_e4m3fnuz`, which is what gfx942 multiplies.
    """
    require_tensors(("x",), (x,))
    kind = kind_of(format, swizzled)
    if is_dynamo_compiling() or not unobserved((x, x)):
        return assemble(kind, *torch.ops.gg.quantize.default(x.detach(), format, swizzled, fnuz))
    return assemble(kind, *quantize_tensors(x, format, swizzled, fnuz))


def _run(x: Tensor, name: str, swizzled: bool, fnuz: bool) -> list[Tensor]:
    return [part for part in quantize_tensors(x, name, swizzled, fnuz) if part is not None]


def _fake(x: Tensor, name: str, swizzled: bool, fnuz: bool) -> list[Tensor]:
    check_rank(x)
    format = check_arguments(x, name, swizzled, fnuz)
    *leading, rows, k = x.shape
    shape = (*leading, rows, k // format.per_byte)
    dtype = E4M3[fnuz] if format.per_byte == 1 else torch.uint8
    scale = format.scale_shape(leading, rows, k, swizzled)
    scale_strides = packed(scale, column_major=format.column_major)
    parts = [
        x.new_empty_strided(shape, packed(shape, VECTOR_BYTES), dtype=dtype),
        x.new_empty_strided(scale, scale_strides, dtype=format.scale_types[0]),
    ]
    return [*parts, x.new_empty(leading, dtype=torch.float32)] if name == "nvfp4" else parts


# Exported programs store this schema.
library.define(
    "quantize(Tensor x, str format, bool swizzled, bool fnuz) -> Tensor[]",
    tags=(torch.Tag.pt2_compliant_tag,),
)
library.impl("quantize", _run, "CompositeExplicitAutograd")
torch.library.register_fake("gg::quantize", _fake, lib=library)
