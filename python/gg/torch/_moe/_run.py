"""One run of an activation, on stand-ins for as long as a kernel can do what it does.

As soon as none can, the pre-activation is computed, the calls so far are made on it, and each
stand-in becomes the tensor that it stood for. The function goes on and never knows.

Making stand-ins costs the host more than the block's launches do. So a run that was fused is kept,
and the next hands out the same stand-ins for as long as the function makes the same calls.
"""

import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch
from torch import Tensor, _guards
from torch._C import DisableTorchFunction, _is_any_autocast_enabled, _is_fwd_grad_enabled
from torch._subclasses.fake_tensor import FakeTensorMode

from gg.torch._checks import MAX_EXTENT
from gg.torch._moe._bounded import Bounded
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
_idle: Bounded["Run"] = Bounded(1 << 8)
_UNCHANGING = {int, float, bool, str, type(None), torch.dtype, StandIn}


class _Line(NamedTuple):
    """A call that the function has made."""

    call: tuple[Any, ...]
    made: int | slice | None
    """Which stand-ins it returned."""
    total: int
    """How many there were after it."""
    identities: tuple[Any, ...]
    """Of the function, the modes and the arguments; empty if an argument could change."""
    held: list[Any]
    """So that no other object takes their identities."""


class Run:
    """A refusal interrupts the function, unless the run is made by `of`."""

    def __init__(self, given: Preactivation) -> None:
        self.given = given
        self._compute: Callable[[], Tensor] | None = None
        self.refusal = ""
        """Why the function cannot be fused."""
        self.interrupted = False
        """It did not come to its end, and must run again on real values."""
        # What covers the most rows that there can be covers any number of them.
        self._symbol = None if isinstance(given.rows, int) else (given.rows, MAX_EXTENT)
        sized = given._replace(rows=MAX_EXTENT) if self._symbol else given
        self._grad_enabled = torch.is_grad_enabled()
        self._setting = sized, self._grad_enabled
        self._path: Path | None = Path(_forms, *self._setting)
        """None while the calls are those of the last run."""
        self._lines: list[_Line] = []
        self._done = 0
        self._made: list[Any] = []
        self._make(self._path.follow(Forms.start))
        self._fused = -1, ""
        """The last run's result, by its number and encoded."""
        self._context: Any = None

    @staticmethod
    def of(given: Preactivation, compute: Callable[[], Tensor]) -> "Run":
        """`compute` gives the real pre-activation."""
        run = _idle.pop((given, torch.is_grad_enabled()), None) or Run(given)
        run._compute = compute
        return run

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
            if self._compute and self._is_kept():
                raise Untraceable("it keeps a tensor, as a hook may")
            if self._path or self._done < len(self._lines) or number != self._fused[0]:
                self._fused = number, self._diverge().follow(Forms.finish, number)
            encoded, reusable = self._fused[1], self._compute
            self._path, self._done, self._compute = None, 0, None
            if reusable:
                _idle.keep((self.given, self._grad_enabled), self)
            return encoded
        except Untraceable as refusal:
            values = self._give_up(str(refusal))
        return values[number] if values else None

    def _is_kept(self) -> bool:
        """Whether the function still holds a stand-in, or has left something on one."""
        unheld, count = sum(map(sys.getrefcount, [object()])), len(self._made)
        held = sum(map(sys.getrefcount, self._made)) - unheld * count
        return bool(held) or sum(map(len, map(vars, self._made))) != count

    def _diverge(self) -> Path:
        """Forgets the last run from here on."""
        if not self._path:
            del self._lines[self._done :]
            del self._made[self._lines[-1].total if self._lines else 1 :]
            self._path = Path(_forms, *self._setting)
            self._path.follow(Forms.start)
            for line in self._lines:
                self._path.follow(Forms.apply, *line.call)
        return self._path

    def _call_uncompiled(self, function: Function) -> Any:
        """Code that `torch.compile` has wrapped runs as it was written, in this thread only."""
        state = _guards._TLS.__dict__
        self._context = state.get("tracing_context")
        state["tracing_context"] = _WITHIN_A_FAKE_KERNEL
        try:
            return function(self._made[0])
        finally:
            state["tracing_context"] = self._context

    def interrupt(self, reason: str) -> Untraceable:
        self.interrupted, self.refusal = True, self.refusal or reason
        return Untraceable(self.refusal)

    def call(self, function: Any, args: Any, kwargs: Any) -> Any:
        # It switches this off. Its node was made without the values, so it must start again.
        if self.given.requires_grad and not _is_fwd_grad_enabled():
            raise self.interrupt("it has a backward pass of its own, or a backward hook")
        modes = function, torch.is_grad_enabled(), _is_any_autocast_enabled()
        identities = (*modes, *map(id, args), *kwargs, *map(id, kwargs.values()))
        if self._done < len(self._lines) and self._lines[self._done].identities == identities:
            return self._advance()
        try:
            if function in _SIZES:
                return self._measure(function, args, kwargs)
            return self._defer(function, args, kwargs, identities)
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

    def _defer(self, function: Any, args: Any, kwargs: Any, identities: tuple[Any, ...]) -> Any:
        name, given = function.__name__, (*args, *kwargs.values())
        if name in ("to", "type_as") and len(args) == 2 and type(args[1]) is StandIn:
            function, args = Tensor.to, (args[0], args[1].dtype)
        elif name == "__setitem__" and type(args[1]) is not StandIn:
            raise Untraceable("it is not elementwise")
        rows = self._symbol if self._symbol and name in VIEWS else None
        code, numbers = encode_call(args, kwargs, self, rows)
        autocast = _is_any_autocast_enabled() and torch.is_autocast_enabled(self.given.device.type)
        call = function, code, numbers, torch.is_grad_enabled(), autocast
        if self._done == len(self._lines) or self._lines[self._done].call != call:
            result, first = self._diverge().follow(Forms.apply, *call), len(self._made)
            for form in [result] if type(result) is Form else result or ():
                self._make(form)
            count = len(self._made)
            made = (
                first if type(result) is Form else None if result is None else slice(first, count)
            )
            if identities[2] or not _UNCHANGING.issuperset(map(type, given)):
                identities = ()
            held = [each for each in given if identities and type(each) is not StandIn]
            self._lines.append(_Line(call, made, count, identities, held))
        return self._advance()

    def _advance(self) -> Any:
        made = self._lines[self._done].made
        self._done += 1
        if isinstance(made, slice):
            return tuple(self._made[made])
        return None if made is None else self._made[made]

    def _make(self, form: Form) -> None:
        self._made.append(StandIn.make(self, len(self._made), form, self.given.device))

    def _give_up(self, refusal: str) -> list[Tensor]:
        """The value of each stand-in so far; none if the function must start again."""
        if not self._compute or self.interrupted:
            self.interrupt(refusal)
            return []
        self.refusal = refusal
        _guards._TLS.__dict__["tracing_context"] = self._context
        self._diverge()
        stand_ins, lines, self._made, self._lines = self._made, self._lines, [], []
        values: list[Tensor] = []

        def adopt(real: Tensor, operands: list[Tensor]) -> None:
            values.append(made := stand_ins[len(values)])
            made.become(real.view_as(real) if any(real is t for t in operands) else real)

        with (
            torch.set_grad_enabled(self._grad_enabled),
            torch.autocast(self.given.device.type, enabled=False),
        ):
            adopt(self._compute(), [])
        for (function, code, numbers, grad_enabled, autocast), *_ in lines:
            operands = [values[number] for number in numbers]
            with (
                torch.set_grad_enabled(grad_enabled),
                torch.autocast(self.given.device.type, enabled=autocast),
            ):
                result = call_encoded(function, code, operands)
                for real in [result] if isinstance(result, Tensor) else result or ():
                    adopt(real, operands)
        return values
