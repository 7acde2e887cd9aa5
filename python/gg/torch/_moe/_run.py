"""One run of an activation, on stand-ins for as long as a kernel can do what it does.

As soon as none can, the pre-activation is computed, the calls so far are made on it, and each
stand-in becomes the tensor that it stood for. The function goes on and never knows.
"""

import weakref
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, _guards
from torch._C import DisableTorchFunction, _is_any_autocast_enabled, _is_fwd_grad_enabled
from torch._subclasses.fake_tensor import FakeTensorMode

from gg.torch._checks import MAX_EXTENT
from gg.torch._moe._forms import WRONG_SHAPE, Forms, Preactivation
from gg.torch._moe._recall import Path, Tree
from gg.torch._moe._stand_in import (
    Form,
    StandIn,
    Untraceable,
    call_encoded,
    describe_error,
    encode_call,
)
from gg.torch._moe._trace import Function
from gg.torch._moe._views import VIEWS

# The one state of a thread in which torch.compile's wrappers step aside. They read only the mode's
# type and one flag, and its constructor would import dynamo.
_WITHIN_A_FAKE_KERNEL = SimpleNamespace(fake_mode=object.__new__(FakeTensorMode))
_WITHIN_A_FAKE_KERNEL.fake_mode.in_kernel_invocation = True
_SHAPE = Tensor.shape.__get__  # type: ignore[attr-defined]
_SIZES = {_SHAPE, Tensor.size, Tensor.__len__, Tensor.numel, torch.numel, Tensor.stride}
_forms = Tree(Forms, lambda work: work())


class Run:
    """`compute` gives the real pre-activation. Without it a refusal interrupts the function."""

    def __init__(self, given: Preactivation, compute: Callable[[], Tensor] | None = None) -> None:
        self.given, self._compute = given, compute
        self.refusal = ""
        """Why the function cannot be fused."""
        self.interrupted = False
        """It did not come to its end, and must run again on real values."""
        # What covers the most rows that there can be covers any number of them.
        self._symbol = None if isinstance(given.rows, int) else (given.rows, MAX_EXTENT)
        sized = given._replace(rows=MAX_EXTENT) if self._symbol else given
        self._grad_enabled = torch.is_grad_enabled()
        self._path = Path(_forms, sized, self._grad_enabled)
        self._calls: list[tuple[Any, ...]] = []
        self._made: list[weakref.ref[StandIn]] = []
        self._context: Any = None

    def __call__(self, function: Function) -> Any:
        """The encoded activation if there is no `refusal`, and else what the function returned."""
        try:
            result = self._call_uncompiled(function)
        except (Untraceable, Exception) as error:
            if self.refusal and not self.interrupted:
                raise
            self.interrupt(describe_error(error))
        if self.interrupted or self.refusal:
            return None if self.interrupted else result
        if type(result) is not StandIn or result._gg[0] is not self:
            self._give_up(WRONG_SHAPE)
            return result
        number = result._gg[1]
        del result
        try:
            if self._compute and any(made() is not None for made in self._made):
                raise Untraceable("it keeps a tensor, as a hook may")
            return self._path.follow(Forms.finish, number)
        except Untraceable as refusal:
            values = self._give_up(str(refusal))
        return values[number] if values else None

    def _call_uncompiled(self, function: Function) -> Any:
        """Code that `torch.compile` has wrapped runs as it was written, in this thread only."""
        state = _guards._TLS.__dict__
        self._context = state.get("tracing_context")
        state["tracing_context"] = _WITHIN_A_FAKE_KERNEL
        try:
            return function(self._make(self._path.follow(Forms.start)))
        finally:
            state["tracing_context"] = self._context

    def interrupt(self, reason: str) -> Untraceable:
        self.interrupted, self.refusal = True, self.refusal or reason
        return Untraceable(self.refusal)

    def call(self, function: Any, args: Any, kwargs: Any) -> Any:
        # It switches this off. Its node was made without the values, so it must start again.
        if self.given.requires_grad and not _is_fwd_grad_enabled():
            raise self.interrupt("it has a backward pass of its own, or a backward hook")
        try:
            if function in _SIZES:
                return self._measure(function, args, kwargs)
            return self._defer(function, args, kwargs)
        except Untraceable as refusal:
            if not self._give_up(str(refusal)):
                raise
        return function(*args, **kwargs)

    def _measure(self, function: Any, args: Any, kwargs: Any) -> Any:
        shape = args[0]._gg[2].geometry.shape
        if not self._symbol:
            with DisableTorchFunction():
                return function(*args, **kwargs)
        if function not in (_SHAPE, Tensor.size) or shape[:1] != (MAX_EXTENT,):
            raise Untraceable("it depends on a number of rows that is not known")
        sizes, dims = torch.Size((self.given.rows, *shape[1:])), [*args[1:], *kwargs.values()]
        return sizes[dims[0]] if dims else sizes

    def _defer(self, function: Any, args: Any, kwargs: Any) -> Any:
        name = function.__name__
        if name in ("to", "type_as") and len(args) == 2 and type(args[1]) is StandIn:
            function, args = Tensor.to, (args[0], args[1].dtype)
        elif name == "__setitem__" and type(args[1]) is not StandIn:
            raise Untraceable("it is not elementwise")
        rows = self._symbol if self._symbol and name in VIEWS else None
        code, numbers = encode_call(args, kwargs, self, rows)
        autocast = _is_any_autocast_enabled() and torch.is_autocast_enabled(self.given.device.type)
        call = function, code, numbers, torch.is_grad_enabled(), autocast
        result = self._path.follow(Forms.apply, *call)
        self._calls.append(call)
        if type(result) is Form:
            return self._make(result)
        return None if result is None else tuple(map(self._make, result))

    def _make(self, form: Form) -> StandIn:
        made = StandIn.make(self, len(self._made), form, self.given.device)
        self._made.append(weakref.ref(made))
        return made

    def _give_up(self, refusal: str) -> list[Tensor]:
        """The value of each stand-in that there has been; none if the function must start again."""
        if not self._compute or self.interrupted:
            self.interrupt(refusal)
            return []
        self.refusal = refusal
        _guards._TLS.__dict__["tracing_context"] = self._context
        values: list[Tensor] = []

        def adopt(real: Tensor, operands: list[Tensor]) -> None:
            if (made := self._made[len(values)]()) is not None:
                made.become(real.view_as(real) if any(real is t for t in operands) else real)
            values.append(real if made is None else made)

        with (
            torch.set_grad_enabled(self._grad_enabled),
            torch.autocast(self.given.device.type, enabled=False),
        ):
            adopt(self._compute(), [])
        for function, code, numbers, grad_enabled, autocast in self._calls:
            operands = [values[number] for number in numbers]
            with (
                torch.set_grad_enabled(grad_enabled),
                torch.autocast(self.given.device.type, enabled=autocast),
            ):
                result = call_encoded(function, code, operands)
                for real in [result] if isinstance(result, Tensor) else result or ():
                    adopt(real, operands)
        return values
