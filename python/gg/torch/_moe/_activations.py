"""The built-in activations, and the choice between fusing an activation and calling it."""

import functools
import inspect
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from gg._errors import ArgumentError
from gg.torch._moe._recall import recall
from gg.torch._moe._trace import Function, Untraceable

T = TypeVar("T")


def _clamped_swiglu(gate: Tensor, up: Tensor) -> Tensor:
    gate, up = gate.clamp(max=7.0), up.clamp(-7.0, 7.0)
    return (up + 1) * (gate * torch.sigmoid(1.702 * gate))


GATED: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "swiglu": lambda gate, up: F.silu(gate) * up,
    "geglu": lambda gate, up: F.gelu(gate) * up,
    "geglu_tanh": lambda gate, up: F.gelu(gate, approximate="tanh") * up,
    "clamped_swiglu": _clamped_swiglu,
}
PLAIN: dict[str, Function] = {"relu2": lambda x: F.relu(x).square()}

_warned: set[str] = set()


def _constant_when_compiled(function: T) -> T:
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


@_constant_when_compiled
def trace_built_in(name: str, gated: bool, interleaved: bool) -> str:
    return _built_in(name, gated, interleaved)


@functools.cache
def _built_in(name: str, gated: bool, interleaved: bool) -> str:
    if name not in GATED and name not in PLAIN:
        names = ", ".join(map(repr, (*GATED, *PLAIN)))
        raise ArgumentError(f"activation must be a function or one of {names}, not {name!r}")
    if gated != (name in GATED):
        factor = "as many" if gated else "twice as many"
        raise ArgumentError(f"{name} needs a w_up with {factor} columns as w_down has rows")
    function = GATED[name] if gated else PLAIN[name]
    return recall(on_preactivation(function, gated, interleaved), 8, gated)


def trace_function(function: Function, width: int, gated: bool, *sources: Any) -> str:
    """The encoded activation. If there is none it is empty, and the user has been warned.

    `sources` are what the pre-activation is computed from.
    """
    if is_dynamo_compiling():
        from gg.torch._moe._compiled import run_on_probes

        run_on_probes(function, width * (1 + gated), sources)
        return _trace_probes(gated)
    return _or_warn(recall, function, width, gated)


@_constant_when_compiled
def _trace_probes(gated: bool) -> str:
    from gg.torch._moe._compiled import trace_probes

    return _or_warn(trace_probes, gated)


def _or_warn(trace: Callable[..., str], *arguments: Any) -> str:
    try:
        return trace(*arguments)
    except Untraceable as refusal:
        return warn_unfused(f"the activation cannot be fused, because {refusal}")


@_constant_when_compiled
def warn_unfused(reason: str) -> str:
    if reason not in _warned:
        _warned.add(reason)
        message = f"gg runs these experts unfused, which takes more time and memory: {reason}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return ""
