"""What gg's operators need of PyTorch's dispatcher, and how eager calls pass it by.

A trip through the dispatcher into Python costs more than a launch, so a call takes it only when
something there is waiting for it: a compiler, a profiler, a mode, a tensor subclass, or a negation
that PyTorch has put off.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch._C import (
    _are_functorch_transforms_active,
    _get_function_stack_at,
    _get_tracing_state,
    _is_torch_function_mode_enabled,
    _len_torch_dispatch_stack,
    _len_torch_function_stack,
    _pop_torch_function_stack,
    _push_on_torch_function_stack,
)
from torch._C._autograd import _profiler_enabled, _top_saved_tensors_default_hooks
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling
from torch.utils._device import DeviceContext

from gg._errors import ArgumentError
from gg.torch._checks import FLOAT_TYPES
from gg.torch._native import check_memory

Result = TypeVar("Result")
PLAIN_TYPES = (Tensor, torch.nn.Parameter)

library = torch.library.Library("gg", "DEF")


def unobserved(tensors: tuple[Any, ...], second: int = 1) -> bool:
    """Whether the dispatcher would do nothing for these but autocast, autograd and the launch.

    The first may not be None, and nor may the one at `second`.
    """
    if (
        _len_torch_dispatch_stack()
        or _is_torch_function_mode_enabled()
        or _are_functorch_transforms_active()
        or _get_tracing_state()
        or _profiler_enabled()
    ):
        return False
    for tensor in tensors:
        if tensor is not None and (type(tensor) not in PLAIN_TYPES or tensor.is_neg()):
            return False
    return not (tensors[0] is None or tensors[second] is None or tensors[0].is_meta)


def only_default_device() -> bool:
    """Whether the one function mode is that of `torch.set_default_device` or `with torch.device`.

    Hooks for saved tensors are a user's code, which may count on that mode.
    """
    return (
        _len_torch_function_stack() == 1
        and type(_get_function_stack_at(0)) is DeviceContext
        and _top_saved_tensors_default_hooks(True) is None
    )


def on_given_devices(function: Callable[..., Result], *arguments: Any) -> Result:
    """Calls a function that makes no tensor on the default device, and runs none of a user's code.

    That mode would send each look at a tensor through Python, and the call through the dispatcher.
    """
    if is_dynamo_compiling() or not only_default_device():
        return function(*arguments)
    mode = _pop_torch_function_stack()
    try:
        return function(*arguments)
    finally:
        _push_on_torch_function_stack(mode)


def differentiated(tensors: tuple[Any, ...]) -> bool:
    for tensor in tensors:
        if tensor is not None and tensor.requires_grad and torch.is_grad_enabled():
            return True
    return forward_ad._current_level >= 0 and any(
        tensor is not None and forward_ad.unpack_dual(tensor).tangent is not None
        for tensor in tensors
    )


def refuse_out(name: str, outs: Sequence[Any]) -> None:
    if outs:
        raise ArgumentError(
            f"{name} with `out` is not differentiable, but an argument requires grad; "
            "leave `out` away, or call under torch.no_grad()"
        )


def note_written(outs: Sequence[Tensor]) -> None:
    """What the dispatcher does before an operator writes to these."""
    if not torch.is_inference_mode_enabled() and any(map(Tensor.is_inference, outs)):
        raise ArgumentError("out was made in inference mode, and cannot be written outside it")
    torch.autograd.graph.increment_version(outs)


def autocast(*arguments: Any) -> tuple[Any, ...]:
    """Convert the operands as autocast does for `torch.mm`. Sums, `alpha` and `bias` stay f32."""
    mat_a, mat_b = arguments[:2]
    device = "cuda" if mat_a.is_cuda else "cpu"
    dtype = torch.get_autocast_dtype(device)
    if mat_a.dtype == mat_b.dtype == dtype or not torch.is_autocast_enabled(device):
        return arguments
    operands = (converted(t, dtype) if t.dtype in FLOAT_TYPES else t for t in (mat_a, mat_b))
    return (*operands, *arguments[2:])


def converted(operand: Tensor, dtype: torch.dtype) -> Tensor:
    """PyTorch's copy would read freed storage too."""
    if operand.dtype is dtype:
        return operand
    if not is_dynamo_compiling() and unobserved((operand, operand)):
        check_memory("an operand", operand)
    return operand.to(dtype)


def define(name: str, signature: str, run: Callable[..., Any], fake: Callable[..., Any]) -> None:
    library.define(name + signature, tags=(torch.Tag.pt2_compliant_tag,))
    library.impl(name, run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"gg::{name}", fake, lib=library)
