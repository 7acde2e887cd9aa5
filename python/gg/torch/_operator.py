"""`grouped_mm`, and the operators `gg::grouped_mm` and `gg::grouped_mm_out` behind it.

A trip through PyTorch's dispatcher into Python costs more than a launch, so a call takes it only
when something there is waiting for it: a compiler, a mode or a tensor subclass.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._C import (
    _are_functorch_transforms_active,
    _get_tracing_state,
    _is_any_autocast_enabled,
    _is_torch_function_mode_enabled,
    _len_torch_dispatch_stack,
)
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling

from gg._errors import ArgumentError
from gg.torch._call import multiply
from gg.torch._derivatives import Derivatives
from gg.torch._problem import FLOAT_TYPES, Tensors, check_problem

PLAIN_TYPES = (Tensor, torch.nn.Parameter)


def grouped_mm(
    mat_a: Tensor,
    mat_b: Tensor,
    *,
    offs: Tensor | None = None,
    bias: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    alpha: Tensor | None = None,
    out: Tensor | None = None,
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
        mat_a: bf16, f16 or f32, with any sizes and strides.
        mat_b: Of the same type.
        offs: Each group's end, as int32 or int64 `[G]` on the operands' device.
        bias: `[G, N]`, or `[G, M]` where `offs` divide N.
        out_dtype: The result's type. By default that of `out`, else that of `mat_a`.
        alpha: f32 `[G]`.
        out: Where to write the result. Such a call is not differentiable.
        accumulate: Add the result to `out` instead of overwriting it.
        strict: Reject offsets that end before the dimension that they divide.
    """
    tensors = (mat_a, mat_b, offs, bias, alpha, out)
    if accumulate and out is None:
        raise ArgumentError("accumulate=True needs `out`, the tensor to add to")
    if is_dynamo_compiling() or not _unobserved(tensors):
        return _dispatch(tensors, out_dtype, strict, accumulate)
    if _is_any_autocast_enabled():
        tensors = _autocast(*tensors)
    if not _differentiated(tensors):
        return multiply(tensors, (out_dtype, strict, accumulate))
    if out is not None:
        raise _not_differentiable()
    return _apply_eagerly(*tensors[:5], out_dtype, strict)


def _unobserved(tensors: tuple[Any, ...]) -> bool:
    """Whether the dispatcher would do nothing for these but autocast, autograd and the launch."""
    for tensor in tensors:
        if tensor is not None and type(tensor) not in PLAIN_TYPES:
            return False
    return not (
        tensors[0] is None
        or tensors[1] is None
        or tensors[0].is_meta
        or _len_torch_dispatch_stack()
        or _is_torch_function_mode_enabled()
        or _are_functorch_transforms_active()
        or _get_tracing_state()
    )


def _differentiated(tensors: tuple[Any, ...]) -> bool:
    for tensor in tensors:
        if tensor is not None and tensor.requires_grad and torch.is_grad_enabled():
            return True
    return forward_ad._current_level >= 0 and any(
        tensor is not None and forward_ad.unpack_dual(tensor).tangent is not None
        for tensor in tensors
    )


def _not_differentiable() -> ArgumentError:
    return ArgumentError(
        "grouped_mm with `out` is not differentiable, but an argument requires grad; "
        "leave `out` away, or call under torch.no_grad()"
    )


def _dispatch(
    tensors: tuple[Any, ...], out_dtype: torch.dtype | None, strict: bool, accumulate: bool
) -> Tensor:
    for index, tensor in enumerate(tensors):
        if not isinstance(tensor, Tensor) and (index < 2 or tensor is not None):
            name = Tensors._fields[index]
            raise ArgumentError(f"{name} must be a tensor, not {type(tensor).__name__}")
    result: Tensor
    *inputs, out = tensors
    if out is not None:
        torch.ops.gg.grouped_mm_out.default(*inputs, out_dtype, strict, out, accumulate)
        result = out
    elif not is_dynamo_compiling() and _are_functorch_transforms_active():
        # torch.func differentiates an autograd.Function, but not one inside an operator.
        result = _apply(*_autocast(*inputs), out_dtype, strict)
    else:
        result = torch.ops.gg.grouped_mm.default(*inputs, out_dtype, strict)
    return result


def _below_autograd(*arguments: Any) -> Tensor:
    tensors = (*arguments[:5], None)
    if _unobserved(tensors):
        return multiply(tensors, (*arguments[5:], False))
    with torch._C._AutoDispatchBelowAutograd():
        result: Tensor = torch.ops.gg.grouped_mm.default(*arguments)
    return result


class _Product(torch.autograd.Function):
    """Takes the arguments of `gg::grouped_mm`."""

    generate_vmap_rule = True

    @staticmethod
    def forward(*arguments: Any) -> Tensor:
        return _below_autograd(*arguments)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        mat_a, mat_b, offs, bias, alpha, _, _ = inputs
        ctx.save_for_backward(mat_a, mat_b, offs, alpha)
        if forward_ad._current_level >= 0:
            ctx.save_for_forward(mat_a, mat_b, offs, alpha)
        ctx.dtype, ctx.bias_dtype = output.dtype, None if bias is None else bias.dtype

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        needs = ctx.needs_input_grad
        of_a, of_b, of_bias, of_alpha = Derivatives(grouped_mm, *ctx.saved_tensors).gradients(
            grads[0], needs[:2] + needs[3:5], ctx.bias_dtype
        )
        return of_a, of_b, None, of_bias, of_alpha, None, None

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Tensor:
        of_a, of_b, _, of_bias, of_alpha, _, _ = tangents
        derivatives = Derivatives(grouped_mm, *ctx.saved_tensors)
        return derivatives.tangent(of_a, of_b, of_bias, of_alpha).to(ctx.dtype)


class _EagerProduct(torch.autograd.Function):
    """The same for unobserved tensors, in the older style, which costs the host far less."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Tensor:
        result = _run(*arguments)
        _Product.setup_context(ctx, arguments, result)
        return result

    backward = staticmethod(_Product.backward)
    jvp = staticmethod(_Product.jvp)


_apply: Callable[..., Tensor] = _Product.apply
# What Function.apply adds to this is for torch.func.
_apply_eagerly: Callable[..., Tensor] = super(torch.autograd.Function, _EagerProduct).apply


def _autocast(*arguments: Any) -> tuple[Any, ...]:
    """Convert the operands as autocast does for `torch.mm`. Sums, `alpha` and `bias` stay f32."""
    mat_a, mat_b = arguments[:2]
    device = "cuda" if mat_a.is_cuda else "cpu"
    dtype = torch.get_autocast_dtype(device)
    if mat_a.dtype == mat_b.dtype == dtype or not torch.is_autocast_enabled(device):
        return arguments
    operands = (t.to(dtype) if t.dtype in FLOAT_TYPES else t for t in (mat_a, mat_b))
    return (*operands, *arguments[2:])


def _with_autocast(operator: Callable[..., Any], key: str) -> Callable[..., Any]:
    keys = torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, key))

    def kernel(*arguments: Any) -> Any:
        converted = _autocast(*arguments)
        with torch._C._ExcludeDispatchKeyGuard(keys):
            return operator(*converted)

    return kernel


def _autograd(*arguments: Any) -> Tensor:
    return (_apply if _differentiated(arguments[:5]) else _below_autograd)(*arguments)


def _autograd_out(*arguments: Any) -> None:
    if _differentiated((*arguments[:5], arguments[7])):
        raise _not_differentiable()
    with torch._C._AutoDispatchBelowAutograd():
        torch.ops.gg.grouped_mm_out.default(*arguments)


def _run(*arguments: Any) -> Tensor:
    return multiply((*arguments[:5], None), (*arguments[5:], False))


def _run_out(*arguments: Any) -> None:
    *inputs, out_dtype, strict, out, accumulate = arguments
    multiply((*inputs, out), (out_dtype, strict, accumulate))


def _fake(*arguments: Any) -> Tensor:
    tensors = Tensors._make((*arguments[:5], None))
    problem = check_problem(tensors, arguments[5])
    shape, strides = problem.shape("out"), problem.result_strides()
    return tensors.mat_a.new_empty_strided(shape, strides, dtype=problem.dtype)


def _fake_out(*arguments: Any) -> None:
    check_problem(Tensors._make((*arguments[:5], arguments[7])), arguments[5])


def _define(
    name: str,
    signature: str,
    run: Callable[..., Any],
    fake: Callable[..., Any],
    autograd: Callable[..., Any],
) -> None:
    _library.define(name + signature, tags=(torch.Tag.pt2_compliant_tag,))
    _library.impl(name, run, "CompositeExplicitAutograd")
    _library.impl(name, autograd, "Autograd")
    for key in ("AutocastCPU", "AutocastCUDA"):
        _library.impl(name, _with_autocast(getattr(torch.ops.gg, name).default, key), key)
    torch.library.register_fake(f"gg::{name}", fake, lib=_library)


# Exported programs store these schemas.
_ARGUMENTS = (
    "Tensor mat_a, Tensor mat_b, Tensor? offs, Tensor? bias, Tensor? alpha, "
    "ScalarType? out_dtype, bool strict"
)
_library = torch.library.Library("gg", "DEF")
_define("grouped_mm", f"({_ARGUMENTS}) -> Tensor", _run, _fake, _autograd)
_define(
    "grouped_mm_out",
    f"({_ARGUMENTS}, Tensor(a!) out, bool accumulate) -> ()",
    _run_out,
    _fake_out,
    _autograd_out,
)
