"""The derivatives of `alpha[g] * (a @ b) + bias[g]`, as further grouped products.

They are built from differentiable calls, so they have derivatives of their own.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from gg.torch._problem import Form


class Derivatives:
    """At one point. `product` is `grouped_mm`."""

    def __init__(
        self,
        product: Callable[..., Tensor],
        mat_a: Tensor,
        mat_b: Tensor,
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
        operand = grad.to(mat_a.dtype) if needed[0] or needed[1] else grad
        if needed[0]:
            of_a = self._laid_out_like(mat_a, operand, mat_b.mT)
        if needed[1]:
            of_b = self._laid_out_like(mat_b, mat_a.mT, operand)
        if needed[2]:
            of_bias = self._sum_of_groups(grad).to(bias_dtype)
        if needed[3]:
            plain = self.product(mat_a, mat_b, offs=self.offs, out_dtype=torch.float32)
            of_alpha = self._sum_of_groups(plain * grad).sum(1)
        return of_a, of_b, of_bias, of_alpha

    def tangent(
        self, of_a: Tensor, of_b: Tensor, of_bias: Tensor | None, of_alpha: Tensor | None
    ) -> Tensor:
        """The result's tangent, in f32."""
        shared = {"offs": self.offs, "out_dtype": torch.float32}
        total = self.product(of_a, self.mat_b, alpha=self.alpha, bias=of_bias, **shared)
        total = total + self.product(self.mat_a, of_b, alpha=self.alpha, **shared)
        if of_alpha is not None:
            total = total + self.product(self.mat_a, self.mat_b, alpha=of_alpha, **shared)
        return total

    def _laid_out_like(self, operand: Tensor, left: Tensor, right: Tensor) -> Tensor:
        """Autograd would copy a gradient whose layout is not its weight's."""
        if operand.stride(-2) == 1 and operand.stride(-1) != 1:
            return self.product(right.mT, left.mT, offs=self.offs, alpha=self.alpha).mT
        return self.product(left, right, offs=self.offs, alpha=self.alpha)

    def _sum_of_groups(self, values: Tensor) -> Tensor:
        """Sum a tensor of the result's shape to `bias`'s, in f32, over what groups cover."""
        form, offs = Form.of(self.mat_a, self.mat_b), self.offs
        if offs is None:
            return values.sum(1, dtype=torch.float32)
        if form is Form.RAGGED_K:
            in_use = offs.diff(prepend=offs.new_zeros(1)) > 0
            return values.sum(1, dtype=torch.float32).where(in_use[:, None], 0)
        rows = values if form is Form.RAGGED_M else values.mT
        # A product with ones needs no atomics and no wait for the offsets. Eight of them in a row
        # make an aligned operand.
        ones = rows.new_ones(rows.shape[0], 8)[:, :1]
        return self.product(ones.mT, rows, offs=offs, out_dtype=torch.float32).squeeze(1)
