#!/usr/bin/env python3
"""Times every form, layout and format on the CPU, then the row kernels and a whole block.

Each figure is the best of several turns, in which gg and PyTorch alternate.
"""

import argparse
import functools
import time
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

import gg.torch
from gg.torch import grouped_mm, quantize

BF16, F16, F32 = torch.bfloat16, torch.float16, torch.float32
FORMATS = ("fp8_row", "fp8_128x128", "mxfp8", "mxfp4", "nvfp4")
Operand = Tensor | gg.torch.Quantized
Call = Callable[[], object]
# A name, and what makes gg's call, PyTorch's, and the multiply-adds of one.
Case = tuple[str, Callable[[], tuple[Call, Call, int]]]


@functools.cache
def normal(*shape: int, dtype: torch.dtype = BF16) -> Tensor:
    return torch.randn(shape).to(dtype)


class Cases:
    def __init__(self, groups: int, k: int, n: int) -> None:
        self.groups, self.k, self.n = groups, k, n

    def product(self, form: str, kind: torch.dtype | str, rows: int) -> tuple[Call, Call, int]:
        """PyTorch multiplies bf16 where gg's weights are quantized."""
        groups, k, n = self.groups, self.k, self.n
        dtype = BF16 if isinstance(kind, str) else kind
        x, dy = normal(groups * rows, k, dtype=dtype), normal(groups * rows, n, dtype=dtype)
        plain = normal(groups, n, k, dtype=dtype)
        offs = torch.arange(1, groups + 1, dtype=torch.int32) * rows

        def operands(w: Operand) -> tuple[Operand, Operand]:
            if form == "weight gradient":
                return dy.T, x
            return (
                (dy, w)
                if form == "input gradient"
                else (w, x.T)
                if form == "ragged N"
                else (x, w.mT)
            )

        def loop() -> object:
            if form == "weight gradient":
                parts = zip(dy.split(rows), x.split(rows), torch.empty_like(plain), strict=True)
                return [torch.mm(d.T, part, out=out) for d, part, out in parts]
            tokens, w = (dy, plain) if form == "input gradient" else (x, plain.mT)
            return [part @ one for part, one in zip(tokens.split(rows), w, strict=True)]

        w = quantize(plain, kind) if isinstance(kind, str) else plain
        ours = functools.partial(grouped_mm, *operands(w), offs=offs)
        if form == "masked":
            stack, counts = normal(groups, 4 * rows, k, dtype=dtype), torch.full_like(offs, rows)
            ours = functools.partial(gg.torch.masked_grouped_mm, stack, w.mT, counts)
        return ours, loop, groups * rows * k * n

    def block(self, kind: str, tokens: int, train: bool) -> tuple[Call, Call, int]:
        groups, k, n, top = self.groups, self.k, self.n // 2, 2
        x, weights = normal(tokens, k).clone().requires_grad_(train), normal(tokens, top)
        ids = torch.rand(tokens, groups).topk(top).indices
        up = (normal(groups, 2 * n, k) / k**0.5).requires_grad_(train)
        down = (normal(groups, k, n) / n**0.5).requires_grad_(train)
        held = (up, down) if kind == "bf16" else (quantize(up, kind), quantize(down, kind))

        def finish(y: Tensor) -> object:
            return torch.autograd.grad(y, (x, up, down), y) if train else y

        def loop() -> object:
            y = torch.zeros_like(x)
            for group, (first, second) in enumerate(zip(up, down, strict=True)):
                rows, choice = torch.where(ids == group)
                if len(rows):
                    gate, value = (x[rows] @ first.T).chunk(2, -1)
                    made = (torch.nn.functional.silu(gate) * value) @ second.T
                    y.index_add_(0, rows, made * weights[rows, choice, None])
            return finish(y)

        def ours() -> object:
            return finish(gg.torch.moe(x, ids, weights, held[0].mT, held[1].mT))

        return ours, loop, tokens * top * 3 * k * n * (3 if train else 1)

    def quantizing(self, format: str, transposed: bool) -> tuple[Call, Call, int]:
        x = normal(self.k, 4096).T if transposed else normal(4096, self.k)
        return (
            lambda: quantize(x, format),
            functools.partial(torch.empty(x.shape, dtype=BF16).copy_, x),
            0,
        )

    def routing(self, tokens: int) -> tuple[Call, Call, int]:
        ids, weights = torch.randint(128, (tokens, 8)), normal(tokens, 8)
        ours = functools.partial(torch.ops.gg.moe_route, ids, 128, weights)
        return ours, lambda: ids.flatten().argsort(stable=True), 0

    def combining(self, tokens: int) -> tuple[Call, Call, int]:
        rows, weights = normal(tokens * 8, self.k), normal(tokens, 8)
        places = torch.randperm(tokens * 8, dtype=torch.int32).view(tokens, 8)
        ours = functools.partial(torch.ops.gg.moe_combine, rows, places, weights)
        return ours, lambda: (rows[places] * weights[..., None]).sum(1), 0

    def __iter__(self) -> Iterator[Case]:
        bind = functools.partial
        kinds = {"bf16": BF16, "f16": F16, "f32": F32} | {name: name for name in FORMATS}
        forms = {
            "forward": kinds,
            "input gradient": ("bf16", "f32", "fp8_128x128", "mxfp4"),
            "weight gradient": ("bf16", "f32"),
            "ragged N": ("bf16", "f32"),
            "masked": ("bf16", "nvfp4"),
        }
        for form, names in forms.items():
            for name in names:
                for rows in (1, 8, 128):
                    yield (
                        f"{form}, {name}, {rows} rows",
                        bind(self.product, form, kinds[name], rows),
                    )
        for name in ("bf16", "mxfp4"):
            for tokens in (1, 64, 1024):
                yield f"block, {name}, {tokens} tokens", bind(self.block, name, tokens, False)
        yield "block, bf16, 1024 tokens, training", bind(self.block, "bf16", 1024, True)
        for name in ("fp8_1x128", *FORMATS):
            yield f"quantize {name}, against a copy", bind(self.quantizing, name, False)
        yield "quantize mxfp8, transposed, against a copy", bind(self.quantizing, "mxfp8", True)
        for tokens in (16, 1024):
            yield f"route {tokens} tokens, against a sort", bind(self.routing, tokens)
            yield f"combine {tokens} tokens", bind(self.combining, tokens)


def race(calls: list[Call], turns: int) -> list[float]:
    """In milliseconds. The first turn warms up."""

    def measure(call: Call) -> float:
        start = time.perf_counter()
        call()
        return 1e3 * (time.perf_counter() - start)

    times = [[measure(call) for call in calls] for _ in range(1 + turns)]
    return [min(own) for own in zip(*times[1:], strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", nargs="*", default=[""], help="cases whose name holds one of these"
    )
    parser.add_argument(
        "--sizes", type=int, nargs=3, default=(16, 2048, 1536), metavar=("G", "K", "N")
    )
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument(
        "--no-torch", action="store_true", help="without bf16 instructions it can take minutes"
    )
    args = parser.parse_args()
    print(f"{'':46}{'gg ms':>9}{'GFLOP/s':>9}{'torch ms':>10}{'ratio':>7}")
    for name, make in Cases(*args.sizes):
        if not any(text in name for text in args.only):
            continue
        ours, theirs, products = make()
        times = race([ours] if args.no_torch else [ours, theirs], args.turns)
        line = f"{name:46}{times[0]:9.3f}" + (
            f" {2e-6 * products / times[0]:8.0f}" if products else " " * 9
        )
        print(
            line + "".join(f" {other:9.3f} {other / times[0]:6.2f}" for other in times[1:]),
            flush=True,
        )


if __name__ == "__main__":
    main()
