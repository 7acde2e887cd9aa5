"""The fused forward and backward passes, on real tensors. Both take a `Block`'s fields."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gg._operations import Format, Kind, MoeOptions, Tuning
from gg.torch._device import device_of
from gg.torch._moe._block import TENSORS, Block, Needs
from gg.torch._moe._numbers import split_numbers
from gg.torch._moe._scalar import Activation
from gg.torch._run import Call, run

configs: bytes | None = None
"""The op's attribute of that name, for gg's own benchmarks and tests. It holds for all threads."""

_NAMES = (*Block._fields[:TENSORS], "parameters", "the result's gradient", *["what was kept"] * 5)


@functools.lru_cache(1 << 10)
def _call(kind: Kind, texts: tuple[str, ...], needs: Needs, configs: bytes | None) -> Call:
    up_kind, down_kind, activation = texts
    if activation.startswith("["):
        traced = Activation.decode(activation)
        text, part = traced.write(), traced.part
    else:
        text, _, part = activation.partition(".")
    options = MoeOptions(
        tuning=Tuning(config=configs),
        up=Format.of(up_kind),
        down=Format.of(down_kind),
        activation=text.encode(errors="replace"),
        interleaved=part == "interleaved",
        gradients=sum(needed << place for place, needed in enumerate(needs)),
    )

    def check(*tensors: Any) -> None:
        Block(*tensors[:TENSORS], *texts).check()
        device_of(tensors[0].device)

    return Call(kind, options, _NAMES, check)


def run_pass(kind: Kind, fields: Sequence[Any], needs: Needs, *others: Tensor) -> list[Tensor]:
    """The forward pass gives the result, and where a gradient is needed what to keep. The backward
    pass takes the result's gradient and those, and gives the gradients that are needed."""
    *tensors, up_kind, down_kind, activation = fields
    parameters = None
    if activation.startswith("["):
        activation, numbers = split_numbers(activation)
        if numbers:
            parameters = torch.cat(
                [tensors[0].new_full((1,), n, dtype=torch.float32) for n in numbers]
            )
    call = _call(kind, (up_kind, down_kind, activation), needs, configs)
    return run(call, (*tensors, parameters, *others))
