"""What each of an activation's calls returns, worked out without the values."""

import functools
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._C import DisableTorchFunction, _DisableTorchDispatch

from gg.torch._checks import MAX_EXTENT
from gg.torch._moe._recall import Path, Tree
from gg.torch._moe._stand_in import Form, StandIn, Untraceable, call_encoded, describe_error
from gg.torch._moe._trace import Outcome, Trace, in_isolation
from gg.torch._moe._views import VIEWS, Geometry, Sides, dense, locate

# A trace holds for any number of rows.
_traces = Tree(Trace, in_isolation)
WRONG_SHAPE = "its result does not have the shape of the activations"


class Preactivation(NamedTuple):
    """What the function is given: `[rows, width]`, or `[rows, 2 width]` if gated."""

    rows: Any
    width: int
    gated: bool
    dtype: torch.dtype
    device: torch.device
    requires_grad: bool


class Forms:
    """Results are numbered in order, after the pre-activation. Its methods raise `Untraceable`."""

    def __init__(self, given: Preactivation, grad_enabled: bool) -> None:
        self._given, self._grad_enabled = given, grad_enabled
        self._path, self._values, self._part = Path(_traces, given.dtype, given.gated), 0, ""
        self._forms: list[Form] = []
        self._scalars: set[int] = set()
        """Values that are one constant, such as `x.new_zeros(())`."""

    def start(self) -> Form:
        rows, width, gated, dtype, _, requires_grad = self._given
        self._forms.append(Form(0, dense((rows, width * (1 + gated)), gated), dtype, requires_grad))
        return self._forms[0]

    def apply(
        self, function: Any, code: Any, numbers: tuple[int, ...], grad_enabled: bool, autocast: bool
    ) -> Any:
        """One `Form`, a list of them, or None."""
        derive = self._view if function.__name__ in VIEWS else self._compute
        result = derive(function, code, [self._forms[n] for n in numbers], grad_enabled, autocast)
        self._forms += [result] if type(result) is Form else result or ()
        return result

    def finish(self, number: int) -> str:
        """The encoded activation whose result is this."""
        form = self._forms[number]
        if form.geometry.shape != self._given[:2]:
            raise Untraceable(WRONG_SHAPE)
        operand = form.value, self._sides(form)
        encoded: str = self._path.follow(Trace.finish, operand, self._part or "concatenated")
        return encoded

    def _view(
        self, function: Any, code: Any, forms: list[Form], grad_enabled: bool, autocast: bool
    ) -> Any:
        if grad_enabled != self._grad_enabled or forms[0].value in self._scalars:
            raise Untraceable("it takes a view of a constant, or with autograd switched off")
        source, described = forms[0], tuple(form.geometry for form in forms)
        result, copied = _views_of(function, code, described, source.dtype)
        if copied:
            alone = ((tuple, StandIn),)
            source = self._compute(Tensor.clone, alone, forms[:1], grad_enabled, autocast)
            return source._replace(geometry=dense(result.shape, source.geometry.halved))
        if type(result) is Geometry:
            return source._replace(geometry=result)
        return [source._replace(geometry=each) for each in result]

    def _compute(
        self, function: Any, code: Any, forms: list[Form], grad_enabled: bool, autocast: bool
    ) -> Any:
        shapes = {form.geometry.shape for form in forms if form.value not in self._scalars}
        if len(shapes) > 1:
            raise Untraceable("it is not elementwise")
        operands = tuple((form.value, self._sides(form)) for form in forms)
        # A program that is exported under no_grad may yet be differentiated.
        derived = grad_enabled or not self._grad_enabled
        device = self._given.device.type if autocast else ""
        outcome: Outcome = self._path.follow(Trace.apply, function, code, operands, derived, device)
        self._values += 1
        if outcome.dtype is None:
            return None
        if outcome.scalar:
            self._scalars.add(self._values)
        if outcome.alias_of is not None:
            geometry = forms[outcome.alias_of].geometry
        else:
            geometry = dense(() if outcome.scalar else shapes.pop(), outcome.halved)
        requires_grad = outcome.requires_grad and self._given.requires_grad
        return Form(self._values, geometry, outcome.dtype, requires_grad)

    def _sides(self, form: Form) -> Sides:
        if form.value in self._scalars:
            return (0,)
        sides, part = locate(form.geometry, self._given.rows, self._given.width)
        if not sides:
            raise Untraceable("it is not elementwise")
        if part and self._part not in ("", part):
            raise Untraceable("it has two ways of splitting the gate columns from the up columns")
        self._part = self._part or part
        return sides


@functools.lru_cache(1 << 10)
def _views_of(
    function: Any, code: Any, operands: tuple[Geometry, ...], dtype: torch.dtype
) -> tuple[Any, bool]:
    """One `Geometry` or several, and whether it is that of a copy."""

    def run(most_rows: int) -> tuple[Tensor, Any]:
        tensors = [
            torch.empty(0, dtype=dtype, device="meta").as_strided(
                (*(min(size, most_rows) for size in shape[:1]), *shape[1:]), strides, offset
            )
            for shape, strides, offset, _ in operands
        ]
        return tensors[0], call_encoded(function, code, tensors)

    def describe(view: Tensor) -> Geometry:
        if view.dtype != dtype:
            raise Untraceable("it reinterprets the bits of a tensor")
        return Geometry(tuple(view.shape), view.stride(), int(view.storage_offset()), halved)

    halved = operands[0].halved
    if _picks_by_tensor(function, code):
        raise Untraceable("it is not elementwise")
    with DisableTorchFunction(), _DisableTorchDispatch():
        try:
            if function.__name__ in ("split", "unbind") and len(run(1 << 12)[1]) > 8:
                raise Untraceable("it is not elementwise")  # There could be a view for each row.
            source, result = run(MAX_EXTENT << 32)
        except Exception as error:
            raise Untraceable(describe_error(error)) from None
        if not isinstance(result, Tensor):
            return tuple(map(describe, result)), False
        return describe(result), not torch._C._is_alias_of(source, result)  # type: ignore[attr-defined]


def _picks_by_tensor(function: Any, code: Any) -> bool:
    """Such indices copy the elements that they pick, in any order."""

    def holds_one(part: Any) -> bool:
        return part in (StandIn, Tensor, list, bool) or (
            type(part) is tuple and any(map(holds_one, part))
        )

    return function.__name__ == "__getitem__" and holds_one(code[0][2])
