"""`warm_up`: all of a block's kernels, before they are needed."""

import ctypes
import functools
from typing import Any

import torch
from torch import Tensor

from gg._errors import ArgumentError
from gg._library import api
from gg._parallel import in_parallel
from gg.torch._checks import require_tensors
from gg.torch._device import target_of
from gg.torch._moe import moe
from gg.torch._moe._block import Weights
from gg.torch._quantized import Quantized, take_apart

api.ggRepresentativeRowsFor.restype = ctypes.c_int64
api.ggRepresentativeRowsFor.argtypes = ctypes.c_int64, ctypes.c_int64, ctypes.c_char_p, ctypes.c_int


def warm_up(
    x: Tensor,
    expert_ids: Tensor,
    expert_weights: Tensor,
    w_up: Weights | tuple[Weights, Weights],
    w_down: Weights,
    *,
    max_tokens: int,
    **options: Any,
) -> None:
    """Compile and load, side by side, every kernel that `moe` needs for 1 to `max_tokens` tokens.

    The other arguments are those of one such call. Of the first three, only the types and the last
    dimension matter. It covers the forward pass without gradients, as a server runs it.
    """
    require_tensors(("x", "expert_ids", "expert_weights"), (x, expert_ids, expert_weights), 3)
    if type(max_tokens) is not int or max_tokens < 1:
        raise ArgumentError(f"max_tokens must be a whole number from 1 on, not {max_tokens!r}")
    device = x.device.type
    cast = torch.get_autocast_dtype(device), torch.is_autocast_enabled(device)

    def run(tokens: int) -> None:
        rows = (t.new_zeros(tokens, *t.shape[-1:]) for t in (x, expert_ids, expert_weights))
        zeros, ids, weights = rows
        with torch.no_grad(), torch.autocast(device, *cast):
            moe(zeros, ids - 1, weights, w_up, w_down, **options)

    def range_of(tokens: int) -> int:
        rows, groups = tokens * expert_ids.shape[-1:].numel(), w_down.shape[:1].numel()
        bits = 8 * isinstance(w_down, Quantized)
        return int(api.ggRepresentativeRowsFor(rows, groups, target_of(x.device)[0].encode(), bits))

    require_tensors(("w_down",), [take_apart(w_down)[1]])
    # Each range is wider than a factor of two.
    counts = [max_tokens, *(1 << power for power in reversed(range(max_tokens.bit_length())))]
    least = {range_of(tokens): tokens for tokens in counts}
    if x.is_cuda:
        torch.cuda.current_stream(x.device).synchronize()  # The threads have other streams.
    in_parallel(functools.partial(run, tokens) for tokens in least.values())
    if x.is_cuda:
        torch.cuda.synchronize(x.device)
