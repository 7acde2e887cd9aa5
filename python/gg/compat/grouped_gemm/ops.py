"""The differentiable product."""

from torch import Tensor

from gg.compat.grouped_gemm import backend
from gg.compat.grouped_gemm._arguments import translate
from gg.torch import grouped_mm

__all__ = ["backend", "gmm"]


def gmm(a: Tensor, b: Tensor, batch_sizes: Tensor, trans_b: bool = False) -> Tensor:
    """Multiply `batch_sizes[g]` consecutive rows of `a` by `b[g]`, or by its transpose.

    `batch_sizes` may be on the host or on the operands' device. The result is contiguous.
    """
    mat_a, mat_b, offs = translate(a, b, batch_sizes, False, trans_b)
    return grouped_mm(mat_a, mat_b, offs=offs).contiguous()
