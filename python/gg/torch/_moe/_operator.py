"""The operator `gg::moe`, and the two that are its passes under autograd.

As with `grouped_mm`, a call goes through the dispatcher only when something there waits for it.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from gg._errors import ArgumentError, Error
from gg._operations import Kind
from gg.torch._dispatcher import (
    define,
    differentiated,
    library,
    note_written,
    on_given_devices,
    unobserved,
)
from gg.torch._layout import is_column_major, new_packed
from gg.torch._moe._block import GRADIENTS, TENSORS, Block
from gg.torch._moe._passes import Needs, check_block, run_pass
from gg.torch._split_backward import anchor, wanted_now

_FORWARD, _BACKWARD = Kind.MOE, Kind.MOE_BACKWARD

# Exported programs store the schemas. Each has the first of these, then its own, then the rest.
_FIRST = (
    "Tensor x, Tensor? weights, Tensor w_up, Tensor w_down, Tensor? bias_up, Tensor? bias_down, "
    "Tensor? ids, Tensor? up_scale, Tensor? up_factor, Tensor? down_scale, Tensor? down_factor, "
    "str up_kind, str down_kind, str activation"
)
_REST = (
    "str token_format='', Tensor? offs=None, Tensor? w_gate=None, Tensor? gate_scale=None, "
    "Tensor? gate_factor=None, Tensor? up_a=None, Tensor? up_b=None, Tensor? down_a=None, "
    "Tensor? down_b=None"
)
_FIRST_PLACES, _REST_PLACES = (
    [Block._fields.index(one.split()[1].partition("=")[0]) for one in part.split(", ")]
    for part in (_FIRST, _REST)
)


def _in_schema(fields: Sequence[Any], *own: Any) -> tuple[Any, ...]:
    return *[fields[at] for at in _FIRST_PLACES], *own, *[fields[at] for at in _REST_PLACES]


def from_schema(arguments: Sequence[Any], own: int = 0) -> tuple[Any, ...]:
    """A `Block`, and an operator's own arguments. The dispatcher leaves out defaults at the end."""
    fields: list[Any] = [None] * TENSORS + [""] * (len(Block._fields) - TENSORS)
    first = len(_FIRST_PLACES)
    given = (*arguments[:first], *arguments[first + own :])
    for at, argument in zip(_FIRST_PLACES + _REST_PLACES, given, strict=False):
        fields[at] = argument
    return Block._make(fields), *arguments[first : first + own]


def fused(fields: tuple[Any, ...], out: Tensor | None = None) -> Tensor:
    """Takes a `Block`'s fields. It may leave `out` alone, and give another tensor."""
    tensors = fields[:TENSORS]
    if is_dynamo_compiling() or not unobserved(tensors if out is None else (*tensors, out), 2):
        result: Tensor = torch.ops.gg.moe.default(*_in_schema(fields))
    elif differentiated(tensors):
        result = _apply(*fields, _needs(fields), True)[0]
    elif out is None:
        result = run_pass(_FORWARD, fields, ())[0]
    else:
        note_written((out,))
        run_pass(_FORWARD, fields, (), result := out)
    return result


def _needs(fields: tuple[Any, ...]) -> Needs:
    wanted = [t is not None and t.requires_grad for t in fields[:TENSORS]]
    up_kind, down_kind = fields[TENSORS : TENSORS + 2]
    if (
        (up_kind and (wanted[2] or wanted[6]))
        or (down_kind and wanted[3])
        or any(wanted[GRADIENTS:])
    ):
        raise ArgumentError(
            "Quantized weights are frozen, but their data or scales require grad; "
            "detach them, or call under torch.no_grad()"
        )
    return tuple(wanted[:GRADIENTS])


def refuse_second_derivative() -> None:
    if torch.is_grad_enabled():
        raise Error("gg.torch.moe has no second derivative; leave create_graph=True away")


class _Block(torch.autograd.Function):
    """Takes a `Block`'s fields, the `Needs`, and whether the tensors are unobserved."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> tuple[Tensor, Tensor]:
        fields, (needs, direct) = arguments[:-2], arguments[-2:]
        if direct:
            out, *kept = run_pass(_FORWARD, fields, needs)
        else:
            with torch._C._AutoDispatchBelowAutograd():
                out, *kept = torch.ops.gg.moe_forward.default(*_in_schema(fields, needs))
        ctx.texts, own = fields[TENSORS:], anchor(direct)
        ctx.set_materialize_grads(False)
        routed = fields[GRADIENTS] is not None
        ctx.save_for_backward(*fields[:TENSORS], *(kept if routed else kept[:1]), own)
        return out, own

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> tuple[Tensor | None, ...]:
        refuse_second_derivative()
        return on_given_devices(_gradients, ctx, grads[0], *ctx.saved_tensors)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Tensor:
        raise Error("gg.torch.moe has no forward-mode derivative")


def _gradients(ctx: Any, dout: Any, *saved: Any) -> tuple[Tensor | None, ...]:
    wanted = wanted_now(ctx, dout, saved[-1])
    needs, kept = wanted[:GRADIENTS], list(saved[TENSORS:-1])
    fields = (*saved[:TENSORS], *ctx.texts)
    if not any(needs):
        found: Iterator[Tensor] = iter(())
    elif unobserved((dout, *saved[:-1])):
        if dout._is_zerotensor():  # It has no memory that a kernel could read.
            dout = torch.zeros(dout.shape, dtype=dout.dtype, device=dout.device)
        found = iter(run_pass(_BACKWARD, fields, needs, dout, *kept))
    else:
        found = iter(torch.ops.gg.moe_backward.default(*_in_schema(fields, needs, dout, kept)))
    return tuple(next(found) if needed else None for needed in wanted)


# Past `Function.apply`, which only serves torch.func.
_apply: Callable[..., tuple[Tensor, Tensor]] = super(torch.autograd.Function, _Block).apply


def _autograd(*arguments: Any) -> Tensor:
    (block,) = from_schema(arguments)
    if differentiated(block[:TENSORS]):
        if torch._C._are_functorch_transforms_active():
            raise Error("torch.func cannot differentiate gg.torch.moe; use torch.autograd")
        return _apply(*block, _needs(block), False)[0]
    with torch._C._AutoDispatchBelowAutograd():
        result: Tensor = torch.ops.gg.moe.default(*arguments)
    return result


def fake_routing(ids: Tensor, groups: int) -> tuple[Tensor, ...]:
    """The shapes and types of a `Routing` with weights."""
    indices = (ids.new_empty(n, dtype=torch.int32) for n in (groups, ids.numel(), ids.shape))
    return *indices, ids.new_empty(ids.numel(), dtype=torch.float32)


def _no_routing(block: Block) -> list[Tensor]:
    return [block.x.new_empty(0) for _ in range(4 if block.ids is None else 0)]


def _forward(block: Block, needs: Sequence[bool]) -> tuple[Tensor, ...]:
    return *run_pass(_FORWARD, block, tuple(needs)), *_no_routing(block)


def _backward(block: Block, needs: Sequence[bool], dout: Tensor, kept: list[Tensor]) -> Any:
    return run_pass(_BACKWARD, block, tuple(needs), dout, *kept)


def _fake_forward(block: Block, *_: Any) -> tuple[Tensor, ...]:
    check_block(block)
    x, ids = block.x, block.ids
    h = new_packed(x, (*(x.shape[:-1] if ids is None else [ids.numel()]), block.columns), x.dtype)
    routing = _no_routing(block) if ids is None else fake_routing(ids, block.up.shape[0])
    return x.new_empty(x.shape), h, *routing


def _fake_backward(block: Block, needs: Sequence[bool], *_: Any) -> list[Tensor]:
    tensors: Any = block
    return [
        new_packed(t, t.shape, t.dtype, at > 1, at > 1 and t.dim() == 3 and is_column_major(t))
        for at, (t, needed) in enumerate(zip(tensors, needs, strict=False))
        if needed
    ]


def _define(name: str, own: list[str], results: str, *kernels: Callable[..., Any]) -> None:
    def on_schema(kernel: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *arguments: kernel(*from_schema(arguments, len(own)))

    define(name, f"({', '.join([_FIRST, *own, _REST])}) -> {results}", *map(on_schema, kernels))


_define("moe", [], "Tensor", lambda b: run_pass(_FORWARD, b, ())[0], lambda b: _fake_forward(b)[0])
library.impl("moe", _autograd, "Autograd")
_define("moe_forward", ["bool[] needs"], f"({', '.join(['Tensor'] * 6)})", _forward, _fake_forward)
_define(
    "moe_backward",
    ["bool[] needs", "Tensor dout", "Tensor[] kept"],
    "Tensor[]",
    _backward,
    _fake_backward,
)
