"""The block as separate kernels, with PyTorch running the activation between them."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from gg._errors import ArgumentError
from gg._operations import Call, Kind, RowOptions, describe_call
from gg.torch._dispatcher import define
from gg.torch._formats import E4M3
from gg.torch._moe._block import Given, fields_of
from gg.torch._moe._operator import fake_routing, refuse_second_derivative
from gg.torch._moe._passes import check_block
from gg.torch._native import run
from gg.torch._products import grouped_mm, masked_grouped_mm
from gg.torch._quantize import quantize

# Takes the experts' results and each row's expert.
Afterwards = Callable[[Tensor, Tensor], Tensor]


class Unfused:
    """It computes nothing until it is asked to."""

    def __init__(self, given: Given) -> None:
        self.given = given
        self.offs = given.offs
        self.routing: list[Tensor] = []

    def derives(self) -> bool:
        """Whether the pre-activation would require grad."""
        given = self.given
        if given.x.requires_grad:
            return True
        sources = *given.ups, given.bias_up, *(given.lora_up or ())
        return any(getattr(source, "requires_grad", False) for source in sources)

    def preactivation(self) -> Tensor:
        given, rows = self.given, self.given.x
        if not is_dynamo_compiling():  # There the products' own checks must do.
            check_block(fields_of(given, ""))
        if given.ids is not None:
            route = torch.ops.gg.moe_route.default
            self.offs, *self.routing = route(
                given.ids, given.w_down.shape[0], given.weights.detach()
            )
            rows = _spread(rows, *self.routing[:2])
        h = self._project(rows, given.ups, given.bias_up, given.lora_up)
        return self._without_spare_zeros(h.flatten(0, -2))

    def finish(self, a: Any, afterwards: Afterwards | None) -> Tensor:
        """`a` is what the activation made of the pre-activation."""
        given, x = self.given, self.given.x
        shape = [given.rows, given.w_down.shape[1]]
        if not isinstance(a, Tensor) or list(a.shape) != shape:
            found = list(a.shape) if isinstance(a, Tensor) else type(a).__name__
            raise ArgumentError(
                f"the activation must return a tensor of shape {shape}, not {found}"
            )
        a = a.unflatten(0, x.shape[:2]) if x.dim() == 3 else a
        y = self._project(a.to(x.dtype), (given.w_down,), given.bias_down, given.lora_down)
        if afterwards is not None:
            rows = torch.arange(y.shape[0], dtype=self.offs.dtype, device=y.device)
            experts = torch.searchsorted(self.offs[:-1], rows, right=True)
            y = afterwards(self._without_spare_zeros(y), experts)
        if given.ids is not None:
            y = _collect(y, given.weights, *self.routing)
        elif given.weights is not None:
            y = y * given.weights.where(self._real(), 0)[..., None]
        return y.to(x.dtype)

    def _project(self, rows: Tensor, parts: Sequence[Any], bias: Any, adapter: Any) -> Tensor:
        biases = [None] * len(parts) if bias is None else bias.chunk(len(parts), 1)
        products = [self._multiply(rows, parts[at], biases[at]) for at in range(len(parts))]
        total = products[0] if len(parts) == 1 else torch.cat(products, -1)
        if adapter is None:
            return total
        return total + _product(_product(rows, adapter[0], self.offs), adapter[1], self.offs)

    def _multiply(self, rows: Tensor, weights: Any, bias: Tensor | None) -> Tensor:
        if not self.given.token_format:
            return _product(rows, weights, self.offs, bias=bias)
        rounded = quantize(rows, self.given.token_format, fnuz=weights.data.dtype == E4M3[1])
        product = _product(rounded, weights, self.offs, bias=bias, out_dtype=rows.dtype)
        return (
            _straight_through(product, rows, weights, self.offs) if rows.requires_grad else product
        )

    def _real(self) -> Tensor:
        """Which rows have an expert."""
        if self.routing:
            return self.routing[0] >= 0
        x = self.given.x
        numbers = torch.arange(x.shape[-2], device=x.device)
        return numbers < (self.offs[:, None] if x.dim() == 3 else self.offs[-1])  # type: ignore[no-any-return]

    def _without_spare_zeros(self, rows: Tensor) -> Tensor:
        """Spare rows repeat the first. Their gradient is zero, but a function may be infinite at
        zero, and the product of the two would make NaN of its parameters' gradients."""
        real = self._real().flatten()[:, None]
        return torch.where(real, rows, torch.where(real[:1], rows[:1].detach(), 0.5))


def _product(rows: Any, matrices: Any, offs: Tensor, **options: Any) -> Tensor:
    if rows.dim() == 3:
        return masked_grouped_mm(rows, matrices, offs, **options)
    return grouped_mm(rows, matrices, offs=offs, **options)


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
        return grad, _product(grad, ctx.weights.mT, ctx.saved_tensors[0]), None, None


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
