"""Finding a function's trace again, without trusting that the function is as it was.

A closure, a global or an attribute may have changed, and a lambda may be new in each call. So the
function runs each time, but its calls to PyTorch compute nothing: they follow a tree of the calls
that earlier traces saw, and are handed the results stored there. A leaf holds the trace.
"""

import itertools
import numbers
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from gg.torch._moe._trace import (
    PROBE_ROWS,
    Function,
    Trace,
    Untraceable,
    agree,
    describe_error,
    in_isolation,
)

# Forgetting a trace costs a new one, not a compile.
MAX_TRACES = 256
_PLAIN = (
    numbers.Real, str, type(None), type(...),
    torch.dtype, torch.device, torch.layout, torch.memory_format,
)  # fmt: skip


class _Step:
    """One call: its result or why it cannot be traced, and the calls that have followed it."""

    __slots__ = ("following", "refusal", "result")

    def __init__(self, result: Any = None) -> None:
        self.result, self.refusal = result, ""
        self.following: dict[Any, _Step] = {}


class _Unseen(BaseException):
    """No trace has taken this path."""


_roots: dict[tuple[int, bool], _Step] = {}
_traces = itertools.count(1)


def recall(function: Function, width: int, gated: bool) -> str:
    """The encoded activation for what `function` does now. Raises `Untraceable`."""
    for attempt in range(3):  # Another thread may clear the tree after a trace.
        if attempt:
            in_isolation(lambda: _record(function, width, gated))
        try:
            if root := _roots.get((width, gated)):
                return _Replay(root).run(function)
        except _Unseen:
            pass
    raise Untraceable("it changes from call to call")


def _key(value: Any) -> Any:
    """Tensors are known by the order in which they appeared."""
    if isinstance(value, Tensor):
        return value.__dict__.get("_gg_number") or _constant(value)
    if isinstance(value, tuple | list):
        return tuple(map(_key, value))
    if isinstance(value, slice):
        return slice, _key((value.start, value.stop, value.step))
    if isinstance(value, _PLAIN):
        return repr(value)
    raise Untraceable(f"it passes PyTorch a {type(value).__name__}")


def _constant(tensor: Tensor) -> str:
    with torch._C.DisableTorchFunction():
        if tensor.requires_grad:
            raise Untraceable("it uses a tensor that needs a gradient")
        plain = type(tensor) in (Tensor, torch.nn.Parameter)
        if not plain or not tensor.is_cpu or tensor.numel() != 1:
            raise Untraceable("it uses a tensor that is not one constant on the CPU")
        return f"{tensor.dtype} {tensor.tolist()}"


def _call_key(func: Any, args: Any, kwargs: Any) -> Any:
    # The forward pass of a torch.autograd.Function runs so, and says nothing of its backward pass.
    if not torch.is_grad_enabled():
        raise Untraceable("it switches autograd off, or has a backward pass of its own")
    return func, _key(args), (kwargs and _key([*kwargs.items()])) or None


class _Replay(TorchFunctionMode):
    def __init__(self, root: _Step) -> None:
        self.step = root

    def run(self, function: Function) -> str:
        try:
            with torch.enable_grad(), self:
                result = function(self.step.result)
        except Exception as error:
            raise describe_error(error) from error
        encoded: str = self._follow(_key(result))
        return encoded

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch._C._set_grad_enabled:
            return func(*args)
        return self._follow(_call_key(func, args, kwargs))

    def _follow(self, key: Any) -> Any:
        step = self.step.following.get(key)
        if step is None:
            raise _Unseen
        if step.refusal:
            raise Untraceable(step.refusal)
        self.step = step
        return step.result


def _record(function: Function, width: int, gated: bool) -> None:
    trace = Trace(PROBE_ROWS[0], width, gated)
    path: list[tuple[Any, _Step]] = []
    counter = itertools.count(1)

    def number(result: Any) -> Any:
        for leaf in tree_leaves(result):
            if isinstance(leaf, Tensor) and id(leaf) not in given:
                leaf.__dict__.setdefault("_gg_number", next(counter))
        return result

    def observe(call: Callable[[], Any], func: Any, args: Any, kwargs: Any) -> Any:
        if func is torch._C._set_grad_enabled:
            return call()
        step, key = _Step(), _call_key(func, args, kwargs)
        given.update((id(leaf), leaf) for leaf in tree_leaves((args, kwargs)))
        path.append((key, step))
        try:
            step.result = number(call())
        except Untraceable as refusal:
            step.refusal = str(refusal)
            raise
        except Exception as error:
            step.refusal = str(describe_error(error))
            raise
        return step.result

    given: dict[int, Any] = {}  # A call may return its argument, which may be the user's tensor.
    number(trace.probe)
    last = _Step()
    try:
        first = trace.run(function, observe)
        last.result = agree(first, Trace(PROBE_ROWS[1], width, gated).run(function))
    except Untraceable as refusal:
        last.refusal = str(refusal)
    if hasattr(trace, "result"):
        path.append((_key(trace.result), last))

    if next(_traces) % MAX_TRACES == 0:
        _roots.clear()
    step = _roots.setdefault((width, gated), _Step(trace.probe))
    for key, following in path:
        step = step.following.setdefault(key, following)
