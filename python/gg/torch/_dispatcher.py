"""What gg's operators need of PyTorch's dispatcher, and how eager calls pass it by.

A trip through the dispatcher into Python costs more than a launch, so a call takes it only when
something there is waiting for it: a compiler, a mode or a tensor subclass.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._C import (
    _are_functorch_transforms_active,
    _get_tracing_state,
    _is_torch_function_mode_enabled,
    _len_torch_dispatch_stack,
)
from torch.autograd import forward_ad

from gg._errors import ArgumentError
from gg.torch._checks import FLOAT_TYPES

PLAIN_TYPES = (Tensor, torch.nn.Parameter)

library = torch.library.Library("gg", "DEF")


def unobserved(tensors: tuple[Any, ...]) -> bool:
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


def differentiated(tensors: tuple[Any, ...]) -> bool:
    for tensor in tensors:
        if tensor is not None and tensor.requires_grad and torch.is_grad_enabled():
            return True
    return forward_ad._current_level >= 0 and any(
        tensor is not None and forward_ad.unpack_dual(tensor).tangent is not None
        for tensor in tensors
    )


def not_differentiable() -> ArgumentError:
    return ArgumentError(
        "grouped_mm with `out` is not differentiable, but an argument requires grad; "
        "leave `out` away, or call under torch.no_grad()"
    )


def eager_apply(function: Any, run: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """`function.apply` for unobserved tensors, with `run` as its forward pass.

    This is an `autograd.Function` in the older style, which costs the host far less.
    """
    setup_context = function.setup_context

    class _EagerProduct(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, *arguments: Any) -> Tensor:
            result = run(*arguments)
            setup_context(ctx, arguments, result)
            return result

        backward = staticmethod(function.backward)
        jvp = staticmethod(function.jvp)

    # What Function.apply adds to this is for torch.func.
    apply: Callable[..., Tensor] = super(torch.autograd.Function, _EagerProduct).apply
    return apply


def autocast(*arguments: Any) -> tuple[Any, ...]:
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
        converted = autocast(*arguments)
        with torch._C._ExcludeDispatchKeyGuard(keys):
            return operator(*converted)

    return kernel


def define(name: str, signature: str, run: Callable[..., Any], fake: Callable[..., Any]) -> None:
    library.define(name + signature, tags=(torch.Tag.pt2_compliant_tag,))
    library.impl(name, run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"gg::{name}", fake, lib=library)


def define_product(
    name: str,
    signature: str,
    run: Callable[..., Any],
    fake: Callable[..., Any],
    autograd: Callable[..., Any],
) -> None:
    """An operator whose first two arguments autocast converts."""
    define(name, signature, run, fake)
    library.impl(name, autograd, "Autograd")
    for key in ("AutocastCPU", "AutocastCUDA"):
        library.impl(name, _with_autocast(getattr(torch.ops.gg, name).default, key), key)
