"""`grouped_mm`, and the operators `gg::grouped_mm` and `gg::grouped_mm_out` behind it."""

from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor
from torch._C import _is_any_autocast_enabled
from torch.compiler import is_dynamo_compiling

from gg._errors import ArgumentError
from gg.torch import _general
from gg.torch._call import multiply
from gg.torch._checks import require_out_dtype, require_tensors
from gg.torch._derivatives import Derivatives
from gg.torch._dispatcher import autocast, differentiated, unobserved
from gg.torch._problem import Tensors, check_problem
from gg.torch._product_operator import (
    define_product,
    define_product_with_out,
    not_differentiable,
)
from gg.torch._quantized import Quantized


def grouped_mm(
    mat_a: Tensor | Quantized,
    mat_b: Tensor | Quantized,
    *,
    offs: Tensor | None = None,
    bias: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    alpha: Tensor | None = None,
    out: Tensor | Sequence[Tensor] | None = None,
    accumulate: bool = False,
    strict: bool = False,
) -> Tensor:
    """Compute `alpha[g] * (mat_a @ mat_b) + bias[g]` for each group `g`.

    The operands' ranks choose the form, as in `torch.nn.functional.grouped_mm`:

        mat_a      mat_b      offs divide   result
        [M, K]     [G, K, N]  M             [M, N]
        [M, K]     [K, N]     K             [G, M, N]
        [G, M, K]  [K, N]     N             [M, N]
        [G, M, K]  [G, K, N]  (no offs)     [G, M, N]

    Every element of the result is defined: what no group covers is zero. The call does not wait
    for the device, so on a GPU bad offsets give a result of NaN, and `gg.OffsetsError` is raised
    by `synchronize()` or by a later call.

    Args:
        mat_a: bf16, f16 or f32, with any sizes and strides; or a `Quantized`.
        mat_b: Of the same type, or a `Quantized`.
        offs: Each group's end, as int32 or int64 `[G]` on the operands' device.
        bias: `[G, N]`, or `[G, M]` where `offs` divide N.
        out_dtype: The result's type. By default that of `out`, else that of the operands, and
            bf16 where both are quantized.
        alpha: f32 `[G]`.
        out: Where to write the result. Such a call is not differentiable. For a result
            `[G, M, N]` it may be a list of G matrices, which is then what is returned.
        accumulate: Add the result to `out` instead of overwriting it.
        strict: Reject offsets that end before the dimension that they divide.
    """
    tensors: tuple[Any, ...] = (mat_a, mat_b, offs, bias, alpha, out)
    if accumulate and out is None:
        raise ArgumentError("accumulate=True needs `out`, the tensor to add to")
    if is_dynamo_compiling() or not unobserved(tensors):
        return _dispatch(tensors, out_dtype, strict, accumulate)
    if _is_any_autocast_enabled():
        tensors = autocast(*tensors)
    if not differentiated(tensors):
        return multiply(tensors, (out_dtype, strict, accumulate))
    if out is not None:
        raise not_differentiable()
    return _apply_eagerly(*tensors[:5], out_dtype, strict)


def _dispatch(
    tensors: tuple[Any, ...], out_dtype: torch.dtype | None, strict: bool, accumulate: bool
) -> Tensor:
    if (
        isinstance(tensors[1], Quantized)
        or isinstance(tensors[0], Quantized)
        or isinstance(tensors[-1], (list, tuple))
    ):
        return _general.product(tensors, out_dtype, strict, accumulate, False)
    require_tensors(Tensors._fields, tensors)
    require_out_dtype(out_dtype)
    *inputs, out = tensors
    if out is None:
        return _apply_observed(*inputs, out_dtype, strict)
    torch.ops.gg.grouped_mm_out.default(*inputs, out_dtype, strict, out, accumulate)
    return cast(Tensor, out)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> tuple[Any, ...]:
    mat_a, mat_b, offs, bias, alpha, _, _ = inputs
    ctx.dtype, ctx.bias_dtype = output.dtype, None if bias is None else bias.dtype
    return mat_a, mat_b, offs, alpha


def _derivatives(ctx: Any, kept: Sequence[Any]) -> Derivatives:
    return Derivatives(grouped_mm, *kept)


def _run(*arguments: Any) -> Tensor:
    return multiply((*arguments[:5], None), (*arguments[5:], False))


def _run_out(*arguments: Any) -> None:
    *inputs, out_dtype, strict, out, accumulate = arguments
    multiply((*inputs, out), (out_dtype, strict, accumulate))


def _fake(*arguments: Any) -> Tensor:
    problem = check_problem(Tensors._make((*arguments[:5], None)), arguments[5])
    return problem.empty_result(arguments[0])


def _fake_out(*arguments: Any) -> None:
    check_problem(Tensors._make((*arguments[:5], arguments[7])), arguments[5])


# Exported programs store these schemas.
_ARGUMENTS = (
    "Tensor mat_a, Tensor mat_b, Tensor? offs, Tensor? bias, Tensor? alpha, "
    "ScalarType? out_dtype, bool strict"
)
_apply_observed, _apply_eagerly = define_product(
    "grouped_mm", _ARGUMENTS, tensors=5, run=_run, fake=_fake, save=_save, derivatives=_derivatives
)
define_product_with_out(
    "grouped_mm_out", f"{_ARGUMENTS}, Tensor(a!) out, bool accumulate", run=_run_out, fake=_fake_out
)
