"""Calls with the compiler's choices pinned, for gg's own benchmarks and tests. Not public."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from gg._kernel import Kernel
from gg.torch._call import choose_kernel, multiply
from gg.torch._device import Place
from gg.torch._general import take_apart
from gg.torch._ir import Options
from gg.torch._problem import Tensors, check_problem
from gg.torch._quantized import Quantized
from gg.torch._separate import Separate


@dataclass(frozen=True)
class Prepared:
    """Call it to run the product, as often as needed, in a CUDA graph too. It has no autograd."""

    tensors: tuple[Any, ...]
    options: Options
    kernel: Kernel

    def __call__(self) -> Tensor:
        return multiply(self.tensors, self.options)


def prepare(
    mat_a: Tensor | Quantized,
    mat_b: Tensor | Quantized,
    *,
    offs: Tensor | None = None,
    counts: Tensor | None = None,
    bias: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    alpha: Tensor | None = None,
    out: Tensor | Sequence[Tensor] | None = None,
    accumulate: bool = False,
    strict: bool = False,
    config: Mapping[str, int | str] | None = None,
    keep_padding: bool = False,
    target: str | None = None,
) -> Prepared:
    """Compile for `grouped_mm`'s arguments and launch nothing. Threads compile side by side.

    With `counts` they are `masked_grouped_mm`'s.
    `config` becomes the op's attribute of that name; `keep_padding` switches elision off. With a
    `target` the tensors may be on the meta device: that only compiles, and fills the caches.
    """
    masked, separate = counts is not None, isinstance(out, Sequence)
    result = Separate(out) if isinstance(out, Sequence) else out
    tensors = Tensors(mat_a, mat_b, counts if masked else offs, bias, alpha, result)
    inputs, kinds = take_apart(tensors)
    pinned = tuple(sorted((config or {}).items()))
    options = Options(
        out_dtype, strict, accumulate, masked, *kinds, separate, pinned, not keep_padding
    )
    where = (target, False) if target else Place.of(mat_a.device).target()
    kernel, _ = choose_kernel(check_problem(tensors, out_dtype, masked), tensors, options, *where)
    return Prepared((*inputs, result), options, kernel)
