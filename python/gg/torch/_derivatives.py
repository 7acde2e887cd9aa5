"""The derivatives of `alpha[g] * (a @ b) + bias[g]`, as further grouped products.

They are built from differentiable calls, so they have derivatives of their own.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from gg.torch._layout import is_column_major
from gg.torch._quantized import Quantized, block_of


class Derivatives:
    """At one point. `product` is `grouped_mm`. An operand that has no gradient may be quantized."""

    def __init__(
        self,
        product: Callable[..., Tensor],
        mat_a: Any,
        mat_b: Any,
        offs: Tensor | None,
        alpha: Tensor | None,
    ) -> None:
        self.product, self.offs, self.alpha = product, offs, alpha
        self.mat_a, self.mat_b = mat_a, mat_b

    def gradients(
        self, grad: Tensor, needed: Sequence[bool], bias_dtype: torch.dtype | None
    ) -> tuple[Tensor | None, ...]:
        """Those that are needed of `mat_a`, `mat_b`, `bias` and `alpha`."""
        mat_a, mat_b = self.mat_a, self.mat_b
        of_a = of_b = of_bias = of_alpha = None
        operand = grad.to((mat_a if needed[0] else mat_b).dtype) if needed[0] or needed[1] else grad
        if needed[0]:
            of_a = self._of_a(operand)
        if needed[1]:
            of_b = self._of_b(operand)
        if needed[2]:
            of_bias = self._sum_of_groups(grad).to(bias_dtype)
        if needed[3]:
            plain = self.product(mat_a, mat_b, offs=self.offs, out_dtype=torch.float32)
            of_alpha = self._sum_of_groups(plain * grad).sum(1)
        return of_a, of_b, of_bias, of_alpha

    def tangent(
        self,
        of_a: Tensor | None,
        of_b: Tensor | None,
        of_bias: Tensor | None,
        of_alpha: Tensor | None,
    ) -> Tensor:
        """The result's tangent, in f32."""
        shared = {"offs": self.offs, "out_dtype": torch.float32}
        terms = []
        if of_a is not None:
            terms.append((of_a, self.mat_b, self.alpha))
        if of_b is not None:
            terms.append((self.mat_a, of_b, self.alpha))
        if of_alpha is not None:
            terms.append((self.mat_a, self.mat_b, of_alpha))
        if not terms:  # Only the bias moves.
            assert of_bias is not None
            terms.append((self.mat_a, self.mat_b, of_bias.new_zeros(len(of_bias)).float()))
        (left, right, alpha), *others = terms
        total = self.product(left, right, alpha=alpha, bias=of_bias, **shared)
        for left, right, alpha in others:
            total = total + self.product(left, right, alpha=alpha, **shared)
        return total

    def _of_a(self, grad: Tensor) -> Tensor:
        right, grad = _contractible(self.mat_b.mT, -2, grad)
        return self._laid_out_like(self.mat_a, grad, right, offs=self.offs, alpha=self.alpha)

    def _of_b(self, grad: Tensor) -> Tensor:
        left, grad = _contractible(self.mat_a.mT, -1, grad)
        return self._laid_out_like(self.mat_b, left, grad, offs=self.offs, alpha=self.alpha)

    def _laid_out_like(self, operand: Tensor, left: Any, right: Any, **others: Any) -> Tensor:
        if is_column_major(operand):
            return self.product(right.mT, left.mT, **others).mT
        return self.product(left, right, **others)

    def _sum_of_groups(self, values: Tensor) -> Tensor:
        """Sum a tensor of the result's shape to `bias`'s, in f32, over what groups cover."""
        offs = self.offs
        if offs is None:
            return values.sum(1, dtype=torch.float32)
        if values.dim() == 3:  # Offsets divide K.
            in_use = offs.diff(prepend=offs.new_zeros(1)) > 0
            return values.sum(1, dtype=torch.float32).where(in_use[:, None], 0)
        rows = values if self.mat_a.dim() == 2 else values.mT
        # A product with ones needs no atomics and no wait for the offsets. Eight of them in a row
        # make an aligned operand.
        ones = rows.new_ones(rows.shape[0], 8)[:, :1]
        return self.product(ones.mT, rows, offs=offs, out_dtype=torch.float32).squeeze(1)


class MaskedDerivatives(Derivatives):
    """`offs` holds counts. What lies in a masked row, of `grad` too, reaches no gradient."""

    def _of_a(self, grad: Tensor) -> Tensor:
        return self.product(grad, self.mat_b.mT, offs=self.offs, alpha=self.alpha)

    def _of_b(self, grad: Tensor) -> Tensor:
        """A ragged K over the valid rows, which copies bring together at the front."""
        tokens, valid = self.mat_a, self._valid(grad)
        if isinstance(tokens, Quantized):
            tokens, grad = _in_one_type(tokens, grad)
        places = _places_of(valid.flatten())
        left, right = (rows.flatten(0, 1).index_select(0, places) for rows in (tokens, grad))
        ends = valid.sum(1).cumsum(0, dtype=torch.int32)
        return self._laid_out_like(self.mat_b, left.mT, right, offs=ends, alpha=self.alpha)

    def _sum_of_groups(self, values: Tensor) -> Tensor:
        return values.where(self._valid(values)[..., None], 0).sum(1, dtype=torch.float32)

    def _valid(self, rows: Tensor) -> Tensor:
        assert self.offs is not None
        return torch.arange(rows.shape[1], device=rows.device) < self.offs[:, None]


def _places_of(flags: Tensor) -> Tensor:
    """`nonzero` without its wait for the device: the last place fills up to the flags' length."""
    length = flags.shape[0]
    ranks = torch.arange(length, device=flags.device)
    return torch.searchsorted(flags.cumsum(0), ranks, right=True).clamp(max=length - 1)


def _contractible(tokens: Any, dim: int, grad: Tensor) -> tuple[Tensor | Quantized, Tensor]:
    """Offsets may cut through blocks of scales, unless they divide the contracted `dim`."""
    is_cut = isinstance(tokens, Quantized) and tokens.dim() == grad.dim() == 2
    return _in_one_type(tokens, grad) if is_cut and block_of(tokens)[dim] > 1 else (tokens, grad)


def _in_one_type(tokens: Quantized, grad: Tensor) -> tuple[Tensor, Tensor]:
    """Their values need not fit f16. Autograd rounds the product to its operand's type."""
    dtype = torch.float32 if grad.dtype == torch.float16 else grad.dtype
    return tokens.dequantize().to(dtype), grad.to(dtype)
