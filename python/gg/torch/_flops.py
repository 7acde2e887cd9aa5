"""What `FlopCounterMode` counts for gg's operators.

The host cannot see offsets, counts or ids, so spare and masked rows count too.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils.flop_counter import register_flop_formula

from gg.torch._moe._block import Block
from gg.torch._moe._operator import from_schema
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


def _sizes(block: Block) -> tuple[int, ...]:
    """Those of one product with `w_up`, with `w_down`, and with each matrix of the adapters."""
    rows = math.prod(block.x.shape[:-1] if block.ids is None else block.ids.shape)
    matrices = block.up, block.down, block.up_a, block.up_b, block.down_a, block.down_b
    return tuple(0 if w is None else 2 * rows * math.prod(w.shape[1:]) for w in matrices)


def _forward(own: int, *arguments: Any, out_val: Tensor) -> int:
    block = from_schema(arguments, own)[0]
    sizes = _sizes(block)
    return sum(sizes) + sizes[0] * (block.w_gate is not None)


def _backward(*arguments: Any, out_val: Tensor) -> int:
    block, needs, _, _ = from_schema(arguments, 3)
    up, down, up_a, up_b, down_a, down_b = _sizes(block)
    wanted = Block._make([*needs, *[False] * (len(Block._fields) - len(needs))])
    x, w_up, w_down, w_gate = map(bool, (wanted.x, wanted.w_up, wanted.w_down, wanted.w_gate))
    of_up_a, of_up_b, of_down_a, of_down_b = map(bool, wanted[7:11])
    dh = any(needs[:5]) or any(needs[6:])
    return (
        up * (x * (1 + (block.w_gate is not None)) + w_up + w_gate)
        + down * (dh + w_down)
        + up_a * (x + of_up_a + of_up_b)
        + up_b * ((x or of_up_a) + of_up_b)
        + down_a * (dh + of_down_a + of_down_b)
        + down_b * (dh + of_down_b)
    )


_FORMULAS: dict[str, Callable[..., int]] = {
    **dict.fromkeys(SCHEMAS, _product),
    "moe": functools.partial(_forward, 0),
    "moe_forward": functools.partial(_forward, 1),
    "moe_backward": _backward,
}
for _name, _formula in _FORMULAS.items():
    register_flop_formula(getattr(torch.ops.gg, _name), get_raw=True)(_formula)
