"""`grouped_mm` and `masked_grouped_mm`, and the operators behind them.

`gg::general_mm` takes counts, and a `Quantized` as its tensors and its kind. Everything here works
on its arguments. `gg::grouped_mm` is its short form, for plain operands and offsets.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, cast

import torch
from torch import Tensor
from torch._C import _are_functorch_transforms_active, _is_any_autocast_enabled
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling
from torch.utils._pytree import tree_map_only

from gg._errors import ArgumentError
from gg.torch._checks import require_out_dtype, require_tensors
from gg.torch._derivatives import Derivatives, MaskedDerivatives
from gg.torch._dispatcher import (
    autocast,
    define,
    differentiated,
    library,
    on_given_devices,
    only_default_device,
    refuse_out,
    unobserved,
)
from gg.torch._multiply import NAMES, call_of, multiply_into, operands_of, trace_product
from gg.torch._native import run
from gg.torch._quantized import Quantized, take_apart
from gg.torch._sharding import is_sharded, on_shards
from gg.torch._split_backward import anchor, wanted_now

# The arguments are so many tensors, five settings, and for a call with `out` three more.
INPUTS = len(NAMES)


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
    if accumulate and out is None:
        raise ArgumentError("accumulate=True needs `out`, the tensor to add to")
    return _product(False, mat_a, mat_b, offs, bias, alpha, out_dtype, out, strict, accumulate)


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
    return _product(True, mat_a, mat_b, counts, bias, alpha, out_dtype, out)


def _product(
    masked: bool,
    mat_a: Any,
    mat_b: Any,
    offs: Any = None,
    bias: Any = None,
    alpha: Any = None,
    out_dtype: Any = None,
    out: Any = None,
    strict: bool = False,
    accumulate: bool = False,
) -> Tensor:
    kind_a, mat_a, scale_a, factor_a = take_apart(mat_a)
    kind_b, mat_b, scale_b, factor_b = take_apart(mat_b)
    inputs = mat_a, mat_b, offs, bias, alpha, scale_a, factor_a, scale_b, factor_b
    settings = out_dtype, strict, masked, kind_a, kind_b
    separate = out is not None and isinstance(out, (list, tuple))
    outs = () if out is None else tuple(out) if separate else (out,)
    if out_dtype is not None:
        require_out_dtype(out_dtype)
    if separate and not outs:
        raise ArgumentError("out is an empty list; it needs a matrix for each group")

    if (
        is_dynamo_compiling()
        or not unobserved(inputs + outs)
        or (separate and any(t is None for t in outs))
    ):
        if not is_dynamo_compiling() and only_default_device():
            operands = operands_of(inputs, kind_a, kind_b)
            rest = offs, bias, alpha, out_dtype, out, strict, accumulate
            return on_given_devices(_product, masked, *operands, *rest)
        require_tensors(NAMES, inputs)
        names = [f"out[{index}]" if separate else "out" for index in range(len(outs))]
        require_tensors(names, outs, len(outs))
        if outs:
            _dispatch(*inputs, *settings, list(outs), separate, accumulate)
            return cast(Tensor, out)
        if is_sharded(inputs):
            return _on_shards(*inputs, *settings)
        if not is_dynamo_compiling() and _are_functorch_transforms_active():
            # torch.func differentiates an autograd.Function, but not one inside an operator.
            return _apply(*autocast(*inputs, *settings))[0]
        return cast(Tensor, _dispatch(*inputs, *settings))
    if _is_any_autocast_enabled():
        inputs = autocast(*inputs)
    if differentiated(inputs + outs):
        refuse_out("grouped_mm", outs)
        return _apply_eagerly(*inputs, *settings)[0]
    if not outs:
        result: Tensor = run(call_of(settings), inputs)[0]
        return result
    multiply_into(inputs, settings, outs, separate, accumulate)
    return cast(Tensor, out)


def _on_shards(*arguments: Any) -> Tensor:
    """Offsets count from the start of their dimension, so neither that nor the groups are cut."""
    (offs, bias, alpha), (dtype, strict, masked, *kinds) = arguments[2:5], arguments[INPUTS:]
    operands = operands_of(arguments, *kinds)
    a, b = "gmk"[-operands[0].dim() :], "gkn"[-operands[1].dim() :]
    ragged = "gm" if len(a) < len(b) else "gn" if len(a) > len(b) else "gk"
    fixed = "m" if masked else "" if offs is None else ragged
    return on_shards(
        lambda a, b, offs, bias, alpha: _product(
            masked, a, b, offs, bias, alpha, dtype, None, strict
        ),
        (*operands, offs, bias, alpha),
        (a, b, "g", "gm" if len(a) > len(b) else "gn", "g"),
        "gmn" if len(a) == len(b) else "mn",
        fixed if bias is None else fixed + "k",
    )


def _dispatch(*arguments: Any) -> Any:
    out_dtype, strict, masked, kind_a, kind_b, *written = arguments[INPUTS:]
    if masked or kind_a or kind_b or (written and written[1]):
        return (torch.ops.gg.general_mm_out if written else torch.ops.gg.general_mm).default(
            *arguments
        )
    if not written:
        return torch.ops.gg.grouped_mm.default(*arguments[:5], out_dtype, strict)
    (out,), _, accumulate = written
    return torch.ops.gg.grouped_mm_out.default(*arguments[:5], out_dtype, strict, out, accumulate)


def in_full(*arguments: Any) -> tuple[Any, ...]:
    """Those of any of the four operators, as the general ones take them."""
    if len(arguments) > INPUTS:
        return arguments
    written = ([arguments[7]], False, arguments[8]) if arguments[7:] else ()
    return (*arguments[:5], None, None, None, None, *arguments[5:7], False, "", "", *written)


def _run(*arguments: Any) -> Any:
    inputs, settings = arguments[:INPUTS], arguments[INPUTS : INPUTS + 5]
    if written := arguments[INPUTS + 5 :]:
        return multiply_into(inputs, settings, *written)
    return run(call_of(settings), inputs)[0]


def _fake(*arguments: Any) -> Tensor | None:
    inputs, settings = arguments[:INPUTS], arguments[INPUTS : INPUTS + 5]
    return trace_product(inputs, settings, *arguments[INPUTS + 5 :])


def _below_autograd(*arguments: Any) -> Any:
    if len(arguments) == INPUTS + 5 and unobserved(arguments[:INPUTS]):
        return _run(*arguments)
    with torch._C._AutoDispatchBelowAutograd():
        return _dispatch(*arguments)


def _autograd(*arguments: Any) -> Any:
    outs = tuple(arguments[INPUTS + 5]) if arguments[INPUTS + 5 :] else ()
    if not outs and is_sharded(arguments[:INPUTS]):
        return _on_shards(*arguments)
    if not differentiated(arguments[:INPUTS] + outs):
        return _below_autograd(*arguments)
    refuse_out("grouped_mm", outs)
    return _apply(*arguments)[0]


def _refuse_gradients(inputs: Sequence[Any], kinds: Sequence[str]) -> None:
    for side, kind in enumerate(kinds):
        parts = {"data": side, "scale": 5 + 2 * side, "global_scale": 6 + 2 * side}
        for name, index in parts.items() if kind else ():
            if inputs[index] is not None and inputs[index].requires_grad:
                raise ArgumentError(
                    f"a Quantized operand has no gradient, but {NAMES[side]}.{name} requires "
                    "grad; detach it, or call under torch.no_grad()"
                )


def _keep(ctx: Any, arguments: tuple[Any, ...], results: tuple[Tensor, Tensor]) -> None:
    mat_a, mat_b, offs, bias, alpha, *scales, _, _, ctx.masked, kind_a, kind_b = arguments
    ctx.kinds = kind_a, kind_b
    if kind_a or kind_b:
        _refuse_gradients(arguments, ctx.kinds)
    frozen = kind_b and not kind_a and (alpha is None or not alpha.requires_grad)
    if frozen and forward_ad._current_level < 0:  # No gradient depends on the activations' values.
        mat_a = mat_a.new_empty((0,) * mat_a.dim())
    ctx.dtype, ctx.bias_dtype = results[0].dtype, None if bias is None else bias.dtype
    ctx.save_for_backward(mat_a, mat_b, offs, None, alpha, *scales, results[1])
    if forward_ad._current_level >= 0:
        ctx.save_for_forward(mat_a, mat_b, offs, None, alpha, *scales, None)
    # Zeros in place of a missing tangent would cost a product, and make NaN of an infinity.
    ctx.set_materialize_grads(False)


def _derivatives(ctx: Any, kept: Sequence[Any]) -> Derivatives:
    (mat_a, mat_b), (offs, _, alpha) = operands_of(kept, *ctx.kinds), kept[2:5]

    def product(left: Any, right: Any, **others: Any) -> Tensor:
        """A masked call's weight gradient takes offsets."""
        return _product(ctx.masked and left.dim() == 3, left, right, **others)

    return (MaskedDerivatives if ctx.masked else Derivatives)(product, mat_a, mat_b, offs, alpha)


class _Derivable(torch.autograd.Function):
    """Its results are the product and an `anchor`."""

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> tuple[Tensor | None, ...]:
        grad, kept = grads[0], ctx.saved_tensors
        needs = wanted_now(ctx, grad, kept[-1])
        if not any(needs):
            return (None,) * len(needs)
        if grad._is_zerotensor():  # It has no memory that a kernel could read.
            grad = torch.zeros(grad.shape, dtype=grad.dtype, device=grad.device)
        of_a, of_b, of_bias, of_alpha = _derivatives(ctx, kept).gradients(
            grad, needs[:2] + needs[3:5], ctx.bias_dtype
        )
        return (of_a, of_b, None, of_bias, of_alpha) + (None,) * (len(needs) - 5)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> tuple[Tensor, Tensor]:
        of_a, of_b, _, of_bias, of_alpha, *of_scales = tangents
        if any(tangent is not None for tangent in of_scales):
            raise ArgumentError(
                "a Quantized operand has no derivative, but its scale has a tangent; detach it"
            )
        at = _derivatives(ctx, ctx.saved_tensors)
        return at.tangent(of_a, of_b, of_bias, of_alpha).to(ctx.dtype), anchor()


class _Product(_Derivable):
    generate_vmap_rule = True
    setup_context: Any = staticmethod(_keep)

    @staticmethod
    def forward(*arguments: Any) -> tuple[Tensor, Tensor]:
        return _below_autograd(*arguments), anchor()


class _EagerProduct(_Derivable):
    """In the older style, which costs the host far less."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> tuple[Tensor, Tensor]:
        results = run(call_of(arguments[INPUTS:]), arguments[:INPUTS])[0], anchor(True)
        _keep(ctx, arguments, results)
        return results


_apply: Callable[..., Sequence[Tensor]] = _Product.apply
# What Function.apply adds to this one is for torch.func.
_apply_eagerly: Callable[..., Sequence[Tensor]] = super(
    torch.autograd.Function, _EagerProduct
).apply


def _with_autocast(key: str, *arguments: Any) -> Any:
    converted = autocast(*in_full(*arguments))
    with torch._C._ExcludeDispatchKeyGuard(
        torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, key))
    ):
        return _dispatch(*converted)


def _negative(*arguments: Any) -> None:
    """In place of PyTorch's, which needs the operator to return what it writes."""
    if any(out.is_neg() for out in arguments[INPUTS + 5]):
        raise ArgumentError("out is negated lazily, so a kernel cannot write to it")
    _dispatch(*tree_map_only(Tensor, Tensor.resolve_neg, arguments))


def _on_any(kernel: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *arguments: kernel(*in_full(*arguments))


# Exported programs store these schemas, and the kinds.
_FIRST = "Tensor mat_a, Tensor mat_b, Tensor? offs, Tensor? bias, Tensor? alpha"
_SHORT = f"{_FIRST}, ScalarType? out_dtype, bool strict"
_GENERAL = (
    f"{_FIRST}, Tensor? scale_a, Tensor? global_scale_a, Tensor? scale_b, Tensor? global_scale_b, "
    "ScalarType? out_dtype, bool strict, bool masked, str kind_a, str kind_b"
)
SCHEMAS = {
    "grouped_mm": f"({_SHORT}) -> Tensor",
    "grouped_mm_out": f"({_SHORT}, Tensor(a!) out, bool accumulate) -> ()",
    "general_mm": f"({_GENERAL}) -> Tensor",
    "general_mm_out": f"({_GENERAL}, Tensor(a!)[] out, bool separate, bool accumulate) -> ()",
}
for _name, _schema in SCHEMAS.items():
    define(_name, _schema, _on_any(_run), _on_any(_fake))
    library.impl(_name, _on_any(_autograd), "Autograd")
    for _key in ("AutocastCPU", "AutocastCUDA"):
        library.impl(_name, functools.partial(_with_autocast, _key), _key)
    if _name.endswith("_out"):
        library.impl(_name, _on_any(_negative), "Negative")
