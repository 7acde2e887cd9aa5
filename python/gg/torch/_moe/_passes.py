"""The fused forward and backward passes, on real tensors. Both take a `Block`'s fields."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gg._operations import Call, Format, Kind, MoeOptions, Tuning, describe_call, read_trace
from gg.torch._moe._block import TENSORS
from gg.torch._native import check, run

Needs = tuple[bool, ...]
"""Which of a `Block`'s first fields need a gradient."""

configs: bytes | None = None
"""The op's attribute of that name, for gg's own benchmarks and tests. It holds for all threads."""


@functools.lru_cache(1 << 10)
def _call(
    kind: Kind, texts: Sequence[str], needs: Needs, configs: bytes | None
) -> tuple[Call, tuple[float, ...]]:
    """With the activation's parameters."""
    up_kind, down_kind, tokens, activation = texts
    name, _, part = activation.encode(errors="replace").partition(b".")
    text, interleaved, _, numbers = (
        read_trace(activation) if name.startswith(b"[") else (name, part == b"interleaved", 0, ())
    )
    options = MoeOptions(
        tuning=Tuning(config=configs),
        up=Format.of(up_kind),
        down=Format.of(down_kind),
        activation=text,
        interleaved=interleaved,
        gradients=sum(needed << place for place, needed in enumerate(needs)),
        tokenFormat=tokens.encode(errors="replace") or None,
    )
    return describe_call(kind, options), numbers


def run_pass(kind: Kind, fields: tuple[Any, ...], needs: Needs, *others: Tensor) -> Any:
    """The forward pass gives the result, and where a gradient is needed what to keep. The backward
    pass takes the result's gradient and those, and gives the gradients that are needed."""
    call, numbers = _call(kind, fields[TENSORS:], needs, configs)
    parameters = None
    if numbers:
        parameters = torch.cat([fields[0].new_full((1,), n, dtype=torch.float32) for n in numbers])
    return run(call, (*fields[:TENSORS], parameters, *others))


def check_block(fields: tuple[Any, ...]) -> None:
    """Raise an error that names the cause unless they fit together. Sizes may be symbolic."""
    check(_call(Kind.MOE, fields[TENSORS:], (), None)[0], fields[:TENSORS])
