"""The product without autograd, for hand-written backward passes."""

import torch
from torch import Tensor

from gg.compat.grouped_gemm._arguments import translate
from gg.torch import grouped_mm
from gg.torch._checks import require_dense

__all__ = ["gmm"]


def gmm(
    a: Tensor,
    b: Tensor,
    batch_sizes: Tensor,
    trans_a: bool = False,
    trans_b: bool = False,
    c: Tensor | None = None,
) -> Tensor:
    """As `ops.gmm`; with `trans_a`, `a[rows].T @ b[rows]` for each group's rows.

    `c`, where given, is overwritten and returned.
    """
    with torch.no_grad():
        mat_a, mat_b, offs = translate(a, b, batch_sizes, trans_a, trans_b)
        if c is None:
            return grouped_mm(mat_a, mat_b, offs=offs).contiguous()
        require_dense("c", c)
        # MegaBlocks passes an activation as `c`, and then runs that activation's backward pass,
        # which may have saved it. As with the original, autograd must not notice the write.
        grouped_mm(mat_a, mat_b, offs=offs, out=c.data)
    return c
