#!/usr/bin/env python3
"""Times the kernels that are not matrix products: route, combine and quantize.

Calls are replayed back to back from a CUDA graph. Large inputs take turns, so none stays in L2.
"""

import argparse
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from gg.bench._problem import CACHE_BYTES, describe_machine
from gg.bench._race import DEVICE, Turns, race
from gg.torch import quantize
from gg.torch._formats import FORMATS as QUANTIZED

route, combine = torch.ops.gg.moe_route.default, torch.ops.gg.moe_combine.default

CALLS, TURNS = 20, Turns(3, 8)
# A name, the function, and what makes its arguments.
Case = tuple[str, Callable[..., Any], Callable[[], tuple[Any, ...]]]


def normal(*shape: int, dtype: torch.dtype = torch.bfloat16) -> Tensor:
    return torch.randn(shape, dtype=dtype, device=DEVICE)


def routing(tokens: int, top: int, groups: int) -> tuple[Any, ...]:
    return torch.randint(groups, (tokens, top), device=DEVICE), groups, normal(tokens, top)


def weighted_rows(tokens: int, top: int, columns: int) -> tuple[Any, ...]:
    _, _, positions, _ = route(*routing(tokens, top, 128))
    return normal(tokens * top, columns), positions, normal(tokens, top)


def stack(shape: tuple[int, ...], format: str) -> tuple[Any, ...]:
    return normal(*shape), format


def cases() -> Iterator[Case]:
    bind = functools.partial
    sizes = [(tokens, 128) for tokens in (1, 16, 64, 96, 104, 1024, 8192)] + [(131072, 4096)]
    for tokens, groups in sizes:
        yield f"route {tokens} x 8 to {groups}", route, bind(routing, tokens, 8, groups)
    for rows in ((1, 8, 2048), (16, 8, 2048), (8192, 8, 2048), (8192, 4, 2880), (8192, 2, 4096)):
        yield "combine {} x {} x {}".format(*rows), combine, bind(weighted_rows, *rows)
    for format in QUANTIZED:
        for shape in ((16, 2048), (65536, 2048), (32, 2880, 2880), (16384, 7168)):
            name = f"quantize {format} {' x '.join(map(str, shape))}"
            yield name, quantize, bind(stack, shape, format)


def count_bytes(values: Any) -> int:
    return sum(leaf.nbytes for leaf in tree_leaves(values) if isinstance(leaf, Tensor))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="the cases whose name holds this text")
    only = parser.parse_args().only
    print(describe_machine())
    print(f"{'':44}{'us':>10}{'TB/s':>8}")
    for name, function, make in cases():
        if only not in name:
            continue
        inputs = [make()]
        moved = count_bytes((inputs[0], function(*inputs[0])))
        inputs += [make() for _ in range(min(CALLS - 1, int(CACHE_BYTES / moved)))]
        runs = [functools.partial(function, *inputs[i % len(inputs)]) for i in range(CALLS)]
        us = race({name: runs}, TURNS)[name]
        print(f"{name:44}{us:10.2f}{moved / us / 1e6:8.2f}", flush=True)


if __name__ == "__main__":
    main()
