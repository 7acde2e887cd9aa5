"""A product with no autograd, on real tensors or for tracing.

`inputs` are in the order of `NAMES`. `settings` are `out_dtype`, `strict`, `masked`, and the kind
of each operand.
"""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gg._operations import Call, Format, Kind, ProductOptions, Tuning, describe_call
from gg.torch._checks import TYPES, require_out_dtype
from gg.torch._dispatcher import note_written
from gg.torch._layout import new_packed
from gg.torch._native import check, run
from gg.torch._quantized import join

NAMES = (
    *("mat_a", "mat_b", "offs", "bias", "alpha"),
    *("mat_a_scale", "mat_a_factor", "mat_b_scale", "mat_b_factor"),
)


@functools.cache
def call_of(
    settings: tuple[Any, ...], accumulate: bool = False, separate: int = 0, *tuning: Any
) -> Call:
    out_dtype, strict, masked, kind_a, kind_b = settings
    require_out_dtype(out_dtype)
    options = ProductOptions(
        tuning=Tuning(*tuning),
        a=Format.of(kind_a),
        b=Format.of(kind_b),
        outType=TYPES.get(out_dtype, 0),
        strict=bool(strict),
        masked=masked,
        accumulate=bool(accumulate),
        denseOut=bool(torch.version.hip),  # As torch._grouped_mm's are there.
        separate=separate,
    )
    return describe_call(Kind.PRODUCT, options)


def multiply_into(
    inputs: tuple[Any, ...],
    settings: tuple[Any, ...],
    outs: Sequence[Tensor],
    separate: bool,
    accumulate: bool,
    *tuning: Any,
) -> None:
    note_written(outs)
    call = call_of(settings, accumulate, 0, *tuning)
    if run(call, (*inputs, tuple(outs) if separate else outs[0])) is None:
        trace_product(inputs, settings, outs, separate)
        plain = [matrix.detach() for matrix in outs]
        run(call, (*inputs, staged := torch.stack(plain)))
        torch._foreach_copy_(plain, staged.unbind())


def trace_product(
    inputs: tuple[Any, ...],
    settings: tuple[Any, ...],
    outs: Sequence[Tensor] = (),
    separate: bool = False,
    accumulate: bool = False,
) -> Tensor | None:
    """A tensor like the result, unless there are `outs`. Sizes may be symbolic."""
    out = outs[0].detach().expand(len(outs), *outs[0].shape) if separate else next(iter(outs), None)
    check(call_of(settings, accumulate, 16 * separate), (*inputs, out))
    if outs:
        return None
    offs, (dtype, _, _, kind_a, kind_b) = inputs[2], settings
    mat_a, mat_b = operands_of(inputs, kind_a, kind_b)
    groups = () if mat_a.dim() != mat_b.dim() else (mat_a if offs is None else offs).shape[:1]
    shape = *groups, mat_a.shape[-2], mat_b.shape[-1]
    dtype = dtype or (torch.bfloat16 if kind_a and kind_b else inputs[bool(kind_a)].dtype)
    return new_packed(inputs[0], shape, dtype, not torch.version.hip)


def operands_of(inputs: Sequence[Any], kind_a: str, kind_b: str) -> tuple[Any, Any]:
    return join(kind_a, inputs[0], *inputs[5:7]), join(kind_b, inputs[1], *inputs[7:9])
