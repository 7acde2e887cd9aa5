"""Products with counts, quantized operands or a list as `out`.

Behind them are the operators `gg::general_mm` and `gg::general_mm_out`, which take a `Quantized` as
its tensors and its kind.
"""

import functools
from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor
from torch._C import _is_any_autocast_enabled
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling

from gg._errors import ArgumentError
from gg.torch._call import multiply
from gg.torch._checks import require_out_dtype, require_tensors
from gg.torch._derivatives import Derivatives, MaskedDerivatives
from gg.torch._dispatcher import autocast, differentiated, unobserved
from gg.torch._problem import BUFFERS, Problem, Tensors, check_problem
from gg.torch._product_operator import (
    define_product,
    define_product_with_out,
    not_differentiable,
)
from gg.torch._quantized import Quantized
from gg.torch._separate import Separate

# An operator's arguments start with so many tensors.
INPUTS = len(BUFFERS) - 1


def masked_grouped_mm(
    mat_a: Tensor | Quantized,
    mat_b: Tensor | Quantized,
    counts: Tensor,
    *,
    bias: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    alpha: Tensor | None = None,
    out: Tensor | Sequence[Tensor] | None = None,
) -> Tensor:
    """Compute `alpha[g] * (mat_a[g] @ mat_b[g]) + bias[g]` for the first `counts[g]` rows.

    The other rows cost no multiplication, may hold anything, and come out zero. Counts outside
    0 to M are treated as `grouped_mm` treats bad offsets.

    Args:
        mat_a: `[G, M, K]`: bf16, f16, f32 or a `Quantized`.
        mat_b: `[G, K, N]`, of the same type or a `Quantized`.
        counts: int32 or int64 `[G]`, on the operands' device.
        bias: `[G, N]`.
        out_dtype: As for `grouped_mm`, and so are `alpha` and `out`.
    """
    if not isinstance(counts, Tensor):
        raise ArgumentError(f"counts must be a tensor, not {type(counts).__name__}")
    return product((mat_a, mat_b, counts, bias, alpha, out), out_dtype, False, False, True)


def take_apart(tensors: Sequence[Any]) -> tuple[tuple[Any, ...], tuple[str, str]]:
    """The inverse of `Tensors.of`, but for `out`."""
    mat_a, mat_b, offs, bias, alpha, _ = tensors
    scale_a = factor_a = scale_b = factor_b = None
    kind_a = kind_b = ""
    if isinstance(mat_a, Quantized):
        kind_a, scale_a, factor_a, mat_a = mat_a._kind, mat_a.scale, mat_a.global_scale, mat_a.data
    if isinstance(mat_b, Quantized):
        kind_b, scale_b, factor_b, mat_b = mat_b._kind, mat_b.scale, mat_b.global_scale, mat_b.data
    return (mat_a, mat_b, offs, bias, alpha, scale_a, factor_a, scale_b, factor_b), (kind_a, kind_b)


def product(
    tensors: tuple[Any, ...],
    out_dtype: torch.dtype | None,
    strict: bool,
    accumulate: bool,
    masked: bool,
) -> Tensor:
    """`tensors` are in the order of `Tensors`."""
    inputs, (kind_a, kind_b) = take_apart(tensors)
    settings = (out_dtype, strict, masked, kind_a, kind_b)
    out = tensors[-1]
    separate = out is not None and isinstance(out, (list, tuple))
    outs = () if out is None else tuple(out) if separate else (out,)
    if separate and not outs:
        raise ArgumentError("out is an empty list; it needs a matrix for each group")

    if is_dynamo_compiling() or not unobserved(inputs + outs) or (separate and _has_none(outs)):
        require_tensors(BUFFERS[:INPUTS], inputs)
        require_out_dtype(out_dtype)
        if out is None:
            return _apply_observed(*inputs, *settings)
        names = [f"out[{index}]" if separate else "out" for index in range(len(outs))]
        require_tensors(names, outs, len(outs))
        torch.ops.gg.general_mm_out.default(*inputs, *settings, list(outs), separate, accumulate)
        return cast(Tensor, out)
    if _is_any_autocast_enabled():
        inputs = autocast(*inputs)
    if differentiated(inputs + outs):
        if outs:
            raise not_differentiable()
        return _apply_eagerly(*inputs, *settings)
    options = (out_dtype, strict, accumulate, masked, kind_a, kind_b, separate)
    return multiply((*inputs, Separate(out) if separate else out), options)


def _has_none(outs: Sequence[Any]) -> bool:
    return any(out is None for out in outs)


def _keywords(
    mat_a: Tensor | Quantized,
    mat_b: Tensor | Quantized,
    *,
    masked: bool,
    offs: Tensor | None = None,
    bias: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    alpha: Tensor | None = None,
) -> Tensor:
    """For a call's derivatives. Where it was `masked`, `offs` are counts unless K is ragged."""
    tensors = (mat_a, mat_b, offs, bias, alpha, None)
    return product(tensors, out_dtype, False, False, masked and mat_a.dim() == 3)


def _refuse_gradients(inputs: Sequence[Any], kinds: Sequence[str]) -> None:
    for side, kind in enumerate(kinds):
        parts = {"data": side, "scale": 5 + 2 * side, "global_scale": 6 + 2 * side}
        for name, index in parts.items() if kind else ():
            if inputs[index] is not None and inputs[index].requires_grad:
                raise ArgumentError(
                    f"a Quantized operand has no gradient, but {BUFFERS[side]}.{name} requires "
                    "grad; detach it, or call under torch.no_grad()"
                )


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> tuple[Any, ...]:
    mat_a, mat_b, offs, bias, alpha, *scales, _, _, ctx.masked, kind_a, kind_b = inputs
    ctx.kinds = kind_a, kind_b
    _refuse_gradients(inputs, ctx.kinds)
    frozen = kind_b and not kind_a and (alpha is None or not alpha.requires_grad)
    if frozen and forward_ad._current_level < 0:  # No gradient depends on the activations' values.
        mat_a = mat_a.new_empty((0,) * mat_a.dim())
    ctx.dtype, ctx.bias_dtype = output.dtype, None if bias is None else bias.dtype
    return mat_a, mat_b, offs, None, alpha, *scales


def _derivatives(ctx: Any, kept: Sequence[Any]) -> Derivatives:
    mat_a, mat_b, offs, _, alpha, _ = Tensors.of((*kept, None), *ctx.kinds)
    rules = MaskedDerivatives if ctx.masked else Derivatives
    return rules(functools.partial(_keywords, masked=ctx.masked), mat_a, mat_b, offs, alpha)


def _run(*arguments: Any) -> Tensor:
    out_dtype, strict, *others = arguments[INPUTS:]
    return multiply((*arguments[:INPUTS], None), (out_dtype, strict, False, *others, False))


def _run_out(*arguments: Any) -> None:
    out_dtype, strict, *others, outs, separate, accumulate = arguments[INPUTS:]
    options = (out_dtype, strict, accumulate, *others, separate)
    multiply((*arguments[:INPUTS], Separate(outs) if separate else outs[0]), options)


def _check(arguments: Sequence[Any], out: Tensor | Separate | None) -> Problem:
    out_dtype, _, masked, kind_a, kind_b = arguments[INPUTS : INPUTS + 5]
    return check_problem(Tensors.of((*arguments[:INPUTS], out), kind_a, kind_b), out_dtype, masked)


def _fake(*arguments: Any) -> Tensor:
    return _check(arguments, None).empty_result(arguments[0])


def _fake_out(*arguments: Any) -> None:
    outs, separate, _ = arguments[-3:]
    _check(arguments, Separate(outs) if separate else outs[0])


# Exported programs store these schemas, and the kinds.
_ARGUMENTS = (
    "Tensor mat_a, Tensor mat_b, Tensor? offs, Tensor? bias, Tensor? alpha, "
    "Tensor? scale_a, Tensor? global_scale_a, Tensor? scale_b, Tensor? global_scale_b, "
    "ScalarType? out_dtype, bool strict, bool masked, str kind_a, str kind_b"
)
_apply_observed, _apply_eagerly = define_product(
    "general_mm",
    _ARGUMENTS,
    tensors=INPUTS,
    run=_run,
    fake=_fake,
    save=_save,
    derivatives=_derivatives,
)
define_product_with_out(
    "general_mm_out",
    f"{_ARGUMENTS}, Tensor(a!)[] out, bool separate, bool accumulate",
    run=_run_out,
    fake=_fake_out,
)
