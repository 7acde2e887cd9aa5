"""The operator `gg::moe`, and the two that are its passes under autograd.

As with `grouped_mm`, a call goes through the dispatcher only when something there waits for it.
"""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from gg._errors import ArgumentError, Error
from gg._operations import Kind
from gg.torch._dispatcher import define, differentiated, library, unobserved
from gg.torch._layout import is_column_major, new_packed
from gg.torch._moe._block import TENSORS, Block, Needs
from gg.torch._moe._passes import check_block, run_pass
from gg.torch._split_backward import anchor, wanted_now

_NOTHING, _FORWARD, _BACKWARD = Needs(), Kind.MOE, Kind.MOE_BACKWARD


def fused(*arguments: Any) -> Tensor:
    """Takes a `Block`'s fields."""
    if is_dynamo_compiling() or not unobserved(arguments[:TENSORS]):
        result: Tensor = torch.ops.gg.moe.default(*arguments)
    elif differentiated(arguments[:TENSORS]):
        result = _apply(*arguments, _needs(arguments), True)[0]
    else:
        result = run_pass(_FORWARD, arguments, _NOTHING)[0]
    return result


def _needs(arguments: tuple[Any, ...]) -> Needs:
    wanted = [t is not None and t.requires_grad for t in arguments[:TENSORS]]
    needs, (up_kind, down_kind) = Needs._make(wanted[:6]), arguments[TENSORS : TENSORS + 2]
    if (needs.w_up and up_kind) or (needs.w_down and down_kind) or any(wanted[6:]):
        raise ArgumentError(
            "Quantized weights are frozen, but their data or scales require grad; "
            "detach them, or call under torch.no_grad()"
        )
    return needs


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
                out, *kept = torch.ops.gg.moe_forward.default(*fields, needs)
        ctx.texts, own = fields[TENSORS:], anchor(direct)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*fields[:TENSORS], *kept, own)
        return out, own

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> tuple[Tensor | None, ...]:
        refuse_second_derivative()
        dout, (*saved, own) = grads[0], ctx.saved_tensors
        wanted = wanted_now(ctx, dout, own)
        needs, kept = Needs._make(wanted[: len(Needs._fields)]), saved[TENSORS:]
        block = Block(*saved[:TENSORS], *ctx.texts)
        if not any(needs):
            found: Iterator[Tensor] = iter(())
        elif unobserved((dout, *saved)):
            if dout._is_zerotensor():  # It has no memory that a kernel could read.
                dout = torch.zeros(dout.shape, dtype=dout.dtype, device=dout.device)
            found = iter(run_pass(_BACKWARD, block, needs, dout, *kept))
        else:
            found = iter(torch.ops.gg.moe_backward.default(*block, needs, dout, kept))
        return tuple(next(found) if needed else None for needed in wanted)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Tensor:
        raise Error("gg.torch.moe has no forward-mode derivative")


_apply: Callable[..., tuple[Tensor, Tensor]] = _Block.apply


def _autograd(*arguments: Any) -> Tensor:
    if differentiated(arguments[:TENSORS]):
        if torch._C._are_functorch_transforms_active():
            raise Error("torch.func cannot differentiate gg.torch.moe; use torch.autograd")
        return _apply(*arguments, _needs(arguments), False)[0]
    with torch._C._AutoDispatchBelowAutograd():
        result: Tensor = torch.ops.gg.moe.default(*arguments)
    return result


def fake_routing(ids: Tensor, groups: int) -> tuple[Tensor, ...]:
    """The shapes and types of a `Routing` with weights."""
    indices = (ids.new_empty(n, dtype=torch.int32) for n in (groups, ids.numel(), ids.shape))
    return *indices, ids.new_empty(ids.numel(), dtype=torch.float32)


def _fake_forward(*arguments: Any) -> tuple[Tensor, ...]:
    check_block(block := Block._make(arguments[: len(Block._fields)]))
    x, (groups, _, columns) = block.x, block.up.shape
    h = new_packed(x, (block.ids.numel(), columns), x.dtype)
    return x.new_empty(x.shape), h, *fake_routing(block.ids, groups)


def _fake_backward(*arguments: Any) -> list[Tensor]:
    needs = Needs(*arguments[len(Block._fields)])
    return [
        new_packed(t, t.shape, t.dtype, index > 1, t.dim() == 3 and is_column_major(t))
        for index, t in enumerate(arguments[: len(needs)])
        if needs[index]
    ]


# Exported programs store these schemas.
_BLOCK = (
    "Tensor x, Tensor weights, Tensor w_up, Tensor w_down, Tensor? bias_up, Tensor? bias_down, "
    "Tensor ids, Tensor? up_scale, Tensor? up_factor, Tensor? down_scale, Tensor? down_factor, "
    "str up_kind, str down_kind, str activation"
)
define(
    "moe",
    f"({_BLOCK}) -> Tensor",
    lambda *arguments: run_pass(_FORWARD, arguments, _NOTHING)[0],
    lambda *arguments: _fake_forward(*arguments)[0],
)
library.impl("moe", _autograd, "Autograd")
define(
    "moe_forward",
    f"({_BLOCK}, bool[] needs) -> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)",
    lambda *arguments: tuple(run_pass(_FORWARD, arguments[:-1], Needs(*arguments[-1]))),
    _fake_forward,
)
define(
    "moe_backward",
    f"({_BLOCK}, bool[] needs, Tensor dout, Tensor[] kept) -> Tensor[]",
    lambda *given: run_pass(_BACKWARD, given[:-3], Needs(*given[-3]), given[-2], *given[-1]),
    _fake_backward,
)
