"""What `FlopCounterMode` counts for gg's operators.

The host cannot see offsets, counts or ids, so spare and masked rows count too.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils.flop_counter import register_flop_formula

from gg.torch._moe._block import Block, Needs
from gg.torch._multiply import operands_of
from gg.torch._products import INPUTS, SCHEMAS, in_full


def product_flops(mat_a: Any, mat_b: Any, *_: Any, **__: Any) -> int:
    """Where offsets divide N, each column meets one matrix of `mat_a`."""
    rows = mat_a.shape[:-1] if mat_b.dim() == 3 else mat_a.shape[-2:-1]
    flops: int = 2 * math.prod([*rows, *mat_b.shape[-2:]])
    return flops


def _product(*arguments: Any, out_val: Any) -> int:
    full = in_full(*arguments)
    return product_flops(*operands_of(full, *full[INPUTS + 3 : INPUTS + 5]))


def _projections(arguments: Sequence[Any]) -> tuple[int, int]:
    block = Block._make(arguments[: len(Block._fields)])
    up, down = (2 * block.ids.numel() * math.prod(w.shape[1:]) for w in (block.up, block.down))
    return up, down


def _forward(*arguments: Any, out_val: Tensor) -> int:
    return sum(_projections(arguments))


def _backward(*arguments: Any, out_val: Tensor) -> int:
    (up, down), needs = _projections(arguments), Needs(*arguments[len(Block._fields)])
    return up * (needs.x + needs.w_up) + down * (any(needs[:5]) + needs.w_down)


_FORMULAS: dict[str, Callable[..., int]] = {
    **dict.fromkeys(SCHEMAS, _product),
    **dict.fromkeys(("moe", "moe_forward"), _forward),
    "moe_backward": _backward,
}
for _name, _formula in _FORMULAS.items():
    register_flop_formula(getattr(torch.ops.gg, _name), get_raw=True)(_formula)
