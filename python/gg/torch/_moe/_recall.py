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
from torch._C import _set_grad_enabled
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from gg.torch._dispatcher import PLAIN_TYPES
from gg.torch._moe._trace import (
    PROBE_ROWS,
    Function,
    Trace,
    Untraceable,
    agree,
    call_uncompiled,
    describe_error,
    in_isolation,
)

# Forgetting a trace costs a new one, not a compile.
MAX_TRACES = 256
_COMMONEST = {int, float, bool, str, type(None), type(...)}
_PLAIN = (numbers.Real, str, torch.dtype, torch.device, torch.layout, torch.memory_format)


class _Step:
    """One call: its result or why it cannot be traced, and the calls that have followed it."""

    __slots__ = ("following", "numbers", "refusal", "result")

    def __init__(self) -> None:
        self.result: Any = None
        self.numbers: dict[int, int] = {}
        """Those of the result's tensors, by their `id`."""
        self.refusal = ""
        self.following: dict[Any, _Step] = {}


class _Unseen(BaseException):
    """No trace has taken this path."""


_roots: dict[tuple[int, bool], _Step] = {}
_traces = itertools.count(1)


def recall(function: Function, width: int, gated: bool) -> str:
    """The encoded activation for what `function` does now. Raises `Untraceable`."""
    for attempt in range(3):  # A function may do more in its first run than in later ones.
        if attempt:
            in_isolation(lambda: _Recording().run(function, width, gated))
        try:
            if root := _roots.get((width, gated)):
                return _Replay(root).run(function)
        except _Unseen:
            pass
    raise Untraceable("it changes from call to call")


class _Run:
    """Knows the tensors of one run by the order in which they appeared, and others by value."""

    numbers: dict[int, int]

    def key(self, value: Any) -> Any:
        if type(value) in _COMMONEST:
            return repr(value)
        if isinstance(value, Tensor):
            return self.numbers.get(id(value)) or _constant(value)
        if isinstance(value, (tuple, list)):
            return tuple(map(self.key, value))
        if isinstance(value, slice):
            return slice, self.key((value.start, value.stop, value.step))
        if isinstance(value, _PLAIN):
            return repr(value)
        raise Untraceable(f"it passes PyTorch a {type(value).__name__}")

    def call_key(self, func: Any, args: Any, kwargs: Any) -> Any:
        # An autograd.Function's forward pass runs so, and says nothing of its backward pass.
        if not torch.is_grad_enabled():
            raise Untraceable("it switches autograd off, or has a backward pass of its own")
        return func, self.key(args), self.key([*kwargs.items()]) if kwargs else None


def _constant(tensor: Tensor) -> str:
    with torch._C.DisableTorchFunction():
        if tensor.requires_grad:
            raise Untraceable("it uses a tensor that needs a gradient")
        plain = type(tensor) in PLAIN_TYPES
        if not plain or not tensor.is_cpu or tensor.numel() != 1:
            raise Untraceable("it uses a tensor that is not one constant on the CPU")
        return f"{tensor.dtype} {tensor.tolist()}"


class _Replay(_Run, TorchFunctionMode):
    def __init__(self, root: _Step) -> None:
        self.step, self.numbers = root, root.numbers.copy()

    def run(self, function: Function) -> str:
        grad_enabled = torch.is_grad_enabled()
        _set_grad_enabled(True)  # torch.enable_grad() takes a microsecond.
        try:
            with self:
                result = call_uncompiled(function, self.step.result)
        except Exception as error:
            raise describe_error(error) from error
        finally:
            _set_grad_enabled(grad_enabled)
        encoded: str = self._follow(self.key(result))
        return encoded

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is _set_grad_enabled:
            return func(*args)
        return self._follow(self.call_key(func, args, kwargs))

    def _follow(self, key: Any) -> Any:
        step = self.step.following.get(key)
        if step is None:
            raise _Unseen
        if step.refusal:
            raise Untraceable(step.refusal)
        self.step = step
        self.numbers.update(step.numbers)
        return step.result


class _Recording(_Run):
    """Traces a function, and adds the path of its calls to the tree."""

    def __init__(self) -> None:
        self.numbers = {}
        self.path: list[tuple[Any, _Step]] = []

    def run(self, function: Function, width: int, gated: bool) -> None:
        trace, root, leaf = Trace(PROBE_ROWS[0], width, gated), _Step(), _Step()
        self._store(root, trace.probe)
        try:
            first = trace.run(function, self._observe)
            leaf.result = agree(first, Trace(PROBE_ROWS[1], width, gated).run(function))
        except Untraceable as refusal:
            leaf.refusal = str(refusal)
        if hasattr(trace, "result"):
            self.path.append((self.key(trace.result), leaf))

        if next(_traces) % MAX_TRACES == 0:
            _roots.clear()
        step = _roots.setdefault((width, gated), root)
        for key, following in self.path:
            step = step.following.setdefault(key, following)

    def _observe(self, call: Callable[[], Any], func: Any, args: Any, kwargs: Any) -> Any:
        if func is _set_grad_enabled:
            return call()
        step = _Step()
        self.path.append((self.call_key(func, args, kwargs), step))
        try:
            self._store(step, call())
        except Untraceable as refusal:
            step.refusal = str(refusal)
            raise
        except Exception as error:
            step.refusal = str(describe_error(error))
            raise
        return step.result

    def _store(self, step: _Step, result: Any) -> None:
        step.result = result
        for leaf in tree_leaves(result):
            if isinstance(leaf, Tensor):
                step.numbers[id(leaf)] = self.numbers.setdefault(id(leaf), len(self.numbers) + 1)
