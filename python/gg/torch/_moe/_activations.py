"""The choice between fusing an activation and calling it."""

import functools
import inspect
import types
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch._C import _are_functorch_transforms_active, _get_dispatch_mode, _TorchDispatchModeKey
from torch.compiler import is_dynamo_compiling

from gg._errors import ArgumentError
from gg.torch._dispatcher import PLAIN_TYPES
from gg.torch._moe._bounded import Bounded
from gg.torch._moe._forms import Preactivation
from gg.torch._moe._run import Run
from gg.torch._moe._stand_in import Untraceable
from gg.torch._moe._trace import Function
from gg.torch._moe._unfused import Unfused

T = TypeVar("T")


_warned: set[str] = set()
# Functions that had to start again on real values. From then on they start there.
_restarted: Bounded[None] = Bounded(1 << 12)


def constant_when_compiled(function: T) -> T:
    """`torch.compiler.assume_constant_result`, without its import of Dynamo."""
    vars(function)["_dynamo_marked_constant"] = True
    return function


def on_preactivation(function: Callable[..., Tensor], gated: bool, interleaved: bool) -> Function:
    """A function of the gate and up columns, if any, as one of the matrix that holds both."""

    def on_matrix(h: Tensor) -> Tensor:
        parts = (h[..., ::2], h[..., 1::2]) if interleaved else h.chunk(2, -1) if gated else (h,)
        try:
            return function(*parts)
        except (TypeError, RuntimeError) as error:
            _explain(error, function, gated)
            raise

    return on_matrix


def _explain(error: Exception, function: Any, gated: bool) -> None:
    """Raise a clearer error if the function failed because it takes other arguments."""
    if isinstance(function, type):
        raise ArgumentError(f"activation is the class {function.__name__}; pass an instance of it")
    try:
        parameters = inspect.signature(getattr(function, "forward", function)).parameters.values()
        fits = sum(p.default is p.empty for p in parameters) == 1 + gated
        fits |= any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in parameters)
    except (TypeError, ValueError):  # It is built in, so a TypeError is about its arguments.
        fits = not isinstance(error, TypeError)
    if not fits:
        raise ArgumentError(
            "w_up is gated, so the activation must be a function of (gate, up), such as "
            "`lambda gate, up: F.silu(gate) * up`"
            if gated
            else "w_up has as many columns as w_down has rows, so it is not gated, and the "
            "activation must be a function of one tensor"
        ) from error


def trace_or_run(
    function: Function, own: Any, width: int, gated: bool, block: Unfused
) -> tuple[str, Any]:
    """The encoded activation; or else nothing, after a warning, and the function's real result.

    `own` is the user's callable within `function`.
    """
    if is_dynamo_compiling():
        from gg.torch._moe._compiled import run_and_note

        result = run_and_note(function, block.preactivation)
        return _trace_noted(gated), result

    x = block.given.x
    # A tracer knows a tensor by its Python object, so there a stand-in cannot become one.
    traced = (
        type(x) not in PLAIN_TYPES
        or _get_dispatch_mode(_TorchDispatchModeKey.PROXY)
        or _are_functorch_transforms_active()
    )
    derived = torch.is_grad_enabled() and block.derives()
    if _restarted and (_identity(own), derived) in _restarted:
        return "", function(block.preactivation())
    given = Preactivation(block.given.rows, int(width), gated, x.dtype, x.device, derived)
    run = Run(given) if traced else Run.of(given, block.preactivation)
    result = run(function)
    if not run.refusal:
        return result, None
    if run.interrupted:
        result = function(block.preactivation())
        if not traced:
            _restarted.keep((_identity(own), derived), None)
    return _warn_refused(run.refusal), result


def _identity(function: Any) -> tuple[int, ...]:
    """The same for a lambda or a bound method that is made anew of the same parts."""
    if isinstance(function, functools.partial):
        return *_identity(function.func), *map(id, (*function.args, *function.keywords.values()))
    if isinstance(function, types.FunctionType):
        cells = (
            cell.cell_contents for cell in function.__closure__ or () if cell != types.CellType()
        )
        return id(function.__code__), *map(id, (*cells, *(function.__defaults__ or ())))
    return (id(getattr(function, "__self__", function)),)


@constant_when_compiled
def _trace_noted(gated: bool) -> str:
    from gg.torch._moe._compiled import trace_noted

    try:
        return trace_noted(gated)
    except Untraceable as refusal:
        return _warn_refused(str(refusal))


def _warn_refused(refusal: str) -> str:
    return warn_unfused(f"the activation cannot be fused, because {refusal}")


@constant_when_compiled
def warn_unfused(reason: str) -> str:
    if reason not in _warned:
        _warned.add(reason)
        message = f"gg runs these experts unfused, which takes more time and memory: {reason}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return ""
