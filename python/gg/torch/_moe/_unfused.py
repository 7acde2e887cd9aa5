"""The block as separate kernels, with PyTorch running the activation between them."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from gg._errors import ArgumentError
from gg._operations import Call, Kind, RowOptions, describe_call
from gg.torch._dispatcher import define
from gg.torch._formats import E4M3
from gg.torch._moe._block import fields_of
from gg.torch._moe._operator import fake_routing, refuse_second_derivative
from gg.torch._moe._passes import check_block
from gg.torch._native import run
from gg.torch._products import grouped_mm
from gg.torch._quantize import quantize

# Takes the experts' results and each row's expert.
Afterwards = Callable[[Tensor, Tensor], Tensor]


class Unfused:
    """It computes nothing until it is asked to."""

    def __init__(self, *arguments: Any) -> None:
        """They are those of `fields_of`."""
        *tensors, self.token_format = arguments
        self.tensors = tensors
        self.x, self.ids, self.weights, self.w_up, self.w_down, self.bias_up, self.bias_down = (
            tensors
        )
        self.routing: list[Tensor] = []

    def preactivation(self) -> Tensor:
        if not is_dynamo_compiling():  # There the products' own checks must do.
            check_block((*fields_of(*self.tensors, tokens=self.token_format), ""))
        route = torch.ops.gg.moe_route.default
        self.routing = list(route(self.ids, self.w_up.shape[0], self.weights.detach()))
        _, tokens, positions, _ = self.routing
        rows = _spread(self.x, tokens, positions)
        return self._without_spare_zeros(self._multiply(rows, self.w_up, self.bias_up))

    def finish(self, a: Any, afterwards: Afterwards | None) -> Tensor:
        """`a` is what the activation made of the pre-activation."""
        shape = [self.ids.numel(), self.w_down.shape[1]]
        if not isinstance(a, Tensor) or list(a.shape) != shape:
            found = list(a.shape) if isinstance(a, Tensor) else type(a).__name__
            raise ArgumentError(
                f"the activation must return a tensor of shape {shape}, not {found}"
            )
        offsets, *routing = self.routing
        y = self._multiply(a.to(self.x.dtype), self.w_down, self.bias_down)
        if afterwards is not None:
            rows = torch.arange(y.shape[0], dtype=offsets.dtype, device=y.device)
            experts = torch.searchsorted(offsets[:-1], rows, right=True)
            y = afterwards(self._without_spare_zeros(y), experts)
        return _collect(y, self.weights, *routing).to(self.x.dtype)

    def _multiply(self, rows: Tensor, weights: Any, bias: Tensor | None) -> Tensor:
        offs = self.routing[0]
        if not self.token_format:
            return grouped_mm(rows, weights, offs=offs, bias=bias)
        rounded = quantize(rows, self.token_format, fnuz=weights.data.dtype == E4M3[1])
        product = grouped_mm(rounded, weights, offs=offs, bias=bias, out_dtype=rows.dtype)
        return _straight_through(product, rows, weights, offs) if rows.requires_grad else product

    def _without_spare_zeros(self, rows: Tensor) -> Tensor:
        """Spare rows repeat the first. Their gradient is zero, but a function may be infinite at
        zero, and the product of the two would make NaN of its parameters' gradients."""
        real = self.routing[1][:, None] >= 0
        return torch.where(real, rows, torch.where(real[:1], rows[:1].detach(), 0.5))


def _combine(rows: Tensor, positions: Tensor, weights: Tensor | None = None) -> Tensor:
    result: Tensor = torch.ops.gg.moe_combine.default(rows, positions, weights)
    return result


class _StraightThrough(torch.autograd.Function):
    """Gives `rows` the gradient of a product that was made of them after rounding."""

    @staticmethod
    def forward(ctx: Any, product: Tensor, rows: Tensor, weights: Any, offs: Tensor) -> Tensor:
        ctx.weights = weights
        ctx.save_for_backward(offs)
        return product.clone()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        refuse_second_derivative()
        return grad, grouped_mm(grad, ctx.weights.mT, offs=ctx.saved_tensors[0]), None, None


class _Spread(torch.autograd.Function):
    """From a row for each token to the sorted rows."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, tokens: Tensor, positions: Tensor) -> Tensor:
        ctx.save_for_backward(positions)
        return _combine(x, tokens[:, None])

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        refuse_second_derivative()
        return _combine(grad, *ctx.saved_tensors), None, None


class _Collect(torch.autograd.Function):
    """From the sorted rows to each token's weighted sum."""

    @staticmethod
    def forward(
        ctx: Any, y: Tensor, weights: Tensor, tokens: Tensor, positions: Tensor, sorted: Tensor
    ) -> Tensor:
        ctx.save_for_backward(y if weights.requires_grad else None, tokens, positions, sorted)
        return _combine(y, positions, weights)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        refuse_second_derivative()
        y, tokens, positions, sorted = ctx.saved_tensors
        of_weights = None
        if y is not None:
            products = torch.linalg.vecdot(_combine(grad, tokens[:, None]).float(), y.float())
            of_weights = _combine(products[:, None], positions.view(-1, 1)).view(positions.shape)
        return _combine(grad, tokens[:, None], sorted[:, None]), of_weights, None, None, None


_straight_through: Callable[..., Tensor] = _StraightThrough.apply
_spread: Callable[..., Tensor] = _Spread.apply
_collect: Callable[..., Tensor] = _Collect.apply


@functools.cache
def _on_rows(kind: Kind, groups: int = 0) -> Call:
    return describe_call(kind, RowOptions(groups=groups))


define(
    "moe_route",
    "(Tensor ids, int groups, Tensor weights) -> (Tensor, Tensor, Tensor, Tensor)",
    lambda ids, groups, weights: tuple(run(_on_rows(Kind.ROUTE, groups), (ids, weights))),
    lambda ids, groups, weights: fake_routing(ids, groups),
)
define(
    "moe_combine",
    "(Tensor rows, Tensor positions, Tensor? weights) -> Tensor",
    lambda *tensors: run(_on_rows(Kind.COMBINE), tensors)[0],
    lambda rows, positions, weights: rows.new_empty(positions.shape[0], rows.shape[1]),
)
