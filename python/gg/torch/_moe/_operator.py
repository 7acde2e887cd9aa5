"""The operator `gg::moe`, and the two that are its passes under autograd.

As with `grouped_mm`, a call goes through the dispatcher only when something there waits for it.
"""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from gg._errors import ArgumentError, Error
from gg.torch._dispatcher import define, differentiated, library, unobserved
from gg.torch._layout import is_column_major
from gg.torch._moe._block import TENSORS, Block, Needs
from gg.torch._moe._passes import backward, forward
from gg.torch._moe._product import empty_rows
from gg.torch._moe._scalar import Activation
from gg.torch._split_backward import anchor, wanted_now

_NOTHING = Needs()


def fused(*arguments: Any) -> Tensor:
    """Takes a `Block`'s fields, which have been checked."""
    if is_dynamo_compiling() or not unobserved(arguments[:TENSORS]):
        result: Tensor = torch.ops.gg.moe.default(*arguments)
    elif differentiated(arguments[:TENSORS]):
        result = _apply(*arguments, _needs(arguments), True)[0]
    else:
        result = forward(Block._make(arguments), _NOTHING)[0]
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
        *fields, needs, direct = arguments
        if direct:
            out, *kept = forward(Block._make(fields), needs)
        else:
            with torch._C._AutoDispatchBelowAutograd():
                out, *kept = torch.ops.gg.moe_forward.default(*fields, needs)
        ctx.texts, own = fields[TENSORS:], anchor()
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
            found = iter(backward(block, needs, dout, kept))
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


def _checked(arguments: tuple[Any, ...]) -> tuple[Block, Needs]:
    block = Block._make(arguments[: len(Block._fields)])
    block.check()
    if block.x.dim() != 2:
        raise ArgumentError(f"x must be 2-D, but has shape {list(block.x.shape)}")
    return block, Needs(*arguments[len(block)]) if len(arguments) > len(block) else _NOTHING


def fake_routing(ids: Tensor, groups: int) -> tuple[Tensor, ...]:
    """The shapes and types of a `Routing` with weights."""
    indices = (ids.new_empty(n, dtype=torch.int32) for n in (groups, ids.numel(), ids.shape))
    return *indices, ids.new_empty(ids.numel(), dtype=torch.float32)


def _fake_forward(*arguments: Any) -> tuple[Tensor, ...]:
    block, _ = _checked(arguments)
    x, ids, rows = block.x, block.ids, block.ids.numel()
    groups, inner, _ = block.down.shape
    h = empty_rows(x, (rows, inner * Activation.decode(block.activation).arity), x.dtype)
    return x.new_empty(x.shape), h, *fake_routing(ids, groups)


def _fake_backward(*arguments: Any) -> list[Tensor]:
    block, needs = _checked(arguments)

    def gradient(index: int, tensor: Any) -> Any:
        if index < 2:
            return tensor.new_empty(tensor.shape)
        if tensor.dim() == 3 and is_column_major(tensor):
            return empty_rows(tensor, tensor.mT.shape, tensor.dtype).mT
        return empty_rows(tensor, tensor.shape, tensor.dtype)

    return [gradient(index, block[index]) for index, needed in enumerate(needs) if needed]


# Exported programs store these schemas.
_BLOCK = (
    "Tensor x, Tensor weights, Tensor w_up, Tensor w_down, Tensor? bias_up, Tensor? bias_down, "
    "Tensor ids, Tensor? up_scale, Tensor? up_factor, Tensor? down_scale, Tensor? down_factor, "
    "str up_kind, str down_kind, str activation"
)
define(
    "moe",
    f"({_BLOCK}) -> Tensor",
    lambda *arguments: forward(*_checked(arguments))[0],
    lambda *arguments: _fake_forward(*arguments)[0],
)
library.impl("moe", _autograd, "Autograd")
define(
    "moe_forward",
    f"({_BLOCK}, bool[] needs) -> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)",
    lambda *arguments: forward(*_checked(arguments)),
    _fake_forward,
)
define(
    "moe_backward",
    f"({_BLOCK}, bool[] needs, Tensor dout, Tensor[] kept) -> Tensor[]",
    lambda *arguments: backward(*_checked(arguments), *arguments[-2:]),
    _fake_backward,
)
