#!/usr/bin/env python3
"""Every form, layout, type, format and option, against its floor and against PyTorch.

The floor is the longer of two times: that of the bytes that must move, and that of the FLOPs, at
the peaks that the card's maker states. Each result is checked against f32 first. Products run
through `gg.torch` and through the C API.
"""

import argparse
import contextlib
import functools
import json
import random
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils._pytree import tree_leaves

import c_api
import gg
from gg._parallel import in_parallel
from gg.bench._problem import describe_machine
from gg.bench._race import DEVICE, Run, Turns, race
from gg.torch import Quantized, grouped_mm, launch, masked_grouped_mm, quantize, scaled_grouped_mm
from gg.torch._device import target_of

BF16, F16, F32 = torch.bfloat16, torch.float16, torch.float32
FORMATS = ("fp8_row", "fp8_1x128", "fp8_128x128", "mxfp8", "mxfp4", "nvfp4", "int4")
# Of an H100 SXM, in bytes and FLOPs a microsecond.
BANDWIDTH, PEAKS = 3.35e6, {"fp8": 1979e6, "16-bit": 989e6, "f32": 67e6}
TOLERANCE = 1e-2


@dataclass
class Case:
    name: str
    ours: Run
    bytes: float
    flops: float = 0
    peak: str = "16-bit"
    theirs: Run | None = None
    want: Callable[[], Tensor] | None = None
    plan: Callable[[], Run] | None = None
    """Gives the same call through the C API."""

    @property
    def floor(self) -> float:
        return max(self.bytes / BANDWIDTH, self.flops / PEAKS[self.peak])


def bytes_of(*tensors: Any) -> int:
    return sum(t.nbytes for t in tree_leaves(tensors) if isinstance(t, Tensor))


def values_of(operand: Any) -> Tensor:
    values: Tensor = operand.dequantize() if isinstance(operand, Quantized) else operand.float()
    return values


def turned(matrices: Tensor) -> Tensor:
    return matrices.mT.contiguous().mT


def swizzle(scale: Tensor) -> Tensor:
    """Of `[..., rows, blocks]`."""
    padded = F.pad(scale.view(torch.uint8), (0, -scale.shape[-1] % 4, 0, -scale.shape[-2] % 128))
    tiles = padded.unflatten(-1, (-1, 4)).unflatten(-3, (-1, 4, 32)).transpose(-4, -2)
    flat: Tensor = tiles.flatten(-5).view(scale.dtype)
    return flat


@dataclass
class Layer:
    """Tokens `[rows, k]`, weights `[groups, n, k]` and a gradient `[rows, n]`."""

    groups: int
    k: int
    n: int
    counts: list[int]
    made: dict[Any, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.rows = sum(self.counts)
        self.x, self.dy = self.normal(self.rows, self.k), self.normal(self.rows, self.n)
        self.w = self.normal(self.groups, self.n, self.k)
        self.offs = torch.tensor(self.counts, device=DEVICE).cumsum(0).int()
        self.xt, self.dyt = turned(self.x), turned(self.dy)
        self.used = sum(map(bool, self.counts)) / self.groups

    def normal(self, *shape: int, dtype: torch.dtype = BF16) -> Tensor:
        return torch.randn(shape, dtype=dtype, device=DEVICE)

    def packed(self, tensor: Tensor, format: str | None, swizzled: bool = False) -> Any:
        key = id(tensor), format, swizzled
        if format and key not in self.made:
            self.made[key] = quantize(tensor, format, swizzled)
        return self.made.get(key, tensor)

    def reference(self, a: Any, b: Any) -> Tensor:
        a, b = values_of(a), values_of(b)
        if a.dim() == 3:
            return a @ b if b.dim() == 3 else self.reference(b.mT, a.mT).mT
        if b.dim() == 3:
            return torch.cat([x @ w for x, w in zip(a.split(self.counts), b, strict=True)])
        pairs = zip(a.split(self.counts, 1), b.split(self.counts), strict=True)
        return torch.stack([x @ y for x, y in pairs])

    def product(self, name: str, a: Any, b: Any, **options: Any) -> Case:
        plain = [t for t in (a, b) if isinstance(t, Tensor)]
        offs = None if a.dim() == b.dim() == 3 else self.offs
        dtype = options.get("out_dtype", plain[0].dtype if plain else BF16)
        size = a.shape[-2] * b.shape[-1] * (self.groups if a.dim() == b.dim() else 1)
        moved = bytes_of(options["out"]) if "out" in options else size * dtype.itemsize
        moved *= 1 + options.get("accumulate", False)
        moved += sum(
            bytes_of(t) * (self.used if t.dim() > min(a.dim(), b.dim()) else 1) for t in (a, b)
        )
        narrow = all(isinstance(t, Quantized) and t.format.startswith("fp8") for t in (a, b))
        case = Case(
            name,
            lambda: grouped_mm(a, b, offs=offs, **options),
            moved,
            2 * a.shape[-2] * a.shape[-1] * b.shape[-1] * (1 if offs is not None else self.groups),
            "fp8" if narrow else "f32" if plain and plain[0].dtype == F32 else "16-bit",
        )
        case.plan = functools.partial(c_api.Product, a, b, offs=offs, **options)
        if not {"bias", "alpha", "accumulate"} & options.keys():
            case.want = lambda: self.reference(a, b)
        if len(plain) == 2 and not options:
            case.theirs = lambda: torch._grouped_mm(a, b, offs=offs)
        return case


def layouts(p: Layer) -> Iterator[Case]:
    for tokens, x, dy in (("", p.x, p.dy), (", tokens contiguous", p.xt, p.dyt)):
        yield p.product(f"forward{tokens}", x, p.w.mT)
        yield p.product(f"input gradient{tokens}", dy, p.w)
        yield p.product(f"weight gradient{tokens}", dy.mT, x)
        yield p.product(f"ragged N{tokens}", p.w, x.mT)
    yield p.product("weight gradient, one operand turned", p.dyt.mT, p.x)
    yield p.product("ragged N, weights turned", p.w.mT, p.dy.mT)
    yield p.product("forward, result turned", p.x, p.w.mT, out=turned(p.dy.clone()))
    batch = p.x[: p.rows // p.groups * p.groups].view(p.groups, -1, p.k)
    yield p.product("batched", batch, p.w.mT)
    shifted = p.normal(p.rows, p.k + 1)[:, 1:]
    yield p.product("forward, tokens misaligned", shifted, p.w.mT)
    yield p.product("forward, result misaligned", p.x, p.w.mT, out=p.normal(p.rows, p.n + 1)[:, 1:])
    yield p.product(
        "forward, weights misaligned", p.x, p.normal(p.groups, p.n, p.k + 1)[..., 1:].mT
    )


def types_and_options(p: Layer) -> Iterator[Case]:
    for dtype, name in ((F16, "f16"), (F32, "f32")):
        x, w, dy = (t.to(dtype) for t in (p.x, p.w, p.dy))
        yield p.product(f"forward in {name}", x, w.mT)
        yield p.product(f"input gradient in {name}", dy, w)
        yield p.product(f"weight gradient in {name}", dy.mT, x)
    bias, alpha = p.normal(p.groups, p.n), p.normal(p.groups, dtype=F32)
    yield p.product("forward with bias and alpha", p.x, p.w.mT, bias=bias, alpha=alpha)
    yield p.product("forward to f32", p.x, p.w.mT, out_dtype=F32)
    yield p.product("weight gradient to f32", p.dy.mT, p.x, out_dtype=F32)
    yield p.product("forward added to bf16", p.x, p.w.mT, out=p.dy.clone(), accumulate=True)
    for dtype, name in ((BF16, "bf16"), (F32, "f32")):
        main = torch.zeros_like(p.w, dtype=dtype)
        for how, out in (("", main), ("a list of ", list(main))):
            yield p.product(
                f"weight gradient added to {how}{name}", p.dy.mT, p.x, out=out, accumulate=True
            )
    yield p.product("weight gradient to a list", p.dy.mT, p.x, out=list(p.w.clone()))


def formats(p: Layer) -> Iterator[Case]:
    for format in FORMATS:
        w = p.packed(p.w, format)
        yield p.product(f"bf16 x {format}", p.x, w.mT)
        yield p.product(f"input gradient through {format}", p.dy, w)
    for format in ("fp8_128x128", "mxfp4", "nvfp4", "int4"):
        yield p.product(f"f16 x {format}", p.x.half(), p.packed(p.w, format).mT)
    pairs = [(f, f) for f in ("fp8_row", "mxfp8", "mxfp4", "nvfp4")]
    for tokens, weights in [
        *pairs,
        ("fp8_1x128", "fp8_128x128"),
        ("fp8_1x128", "mxfp4"),
        ("mxfp8", "mxfp4"),
        ("fp8_1x128", None),
    ]:
        yield p.product(
            f"{tokens} x {weights or 'bf16'}", p.packed(p.x, tokens), p.packed(p.w, weights).mT
        )
    if all(count % 128 == 0 for count in p.counts):
        dy, x = p.dyt.mT, p.xt.mT
        for format in ("fp8_row", "fp8_1x128", "mxfp8", "mxfp4", "nvfp4"):
            yield p.product(
                f"{format} weight gradient", quantize(dy, format), quantize(x, format).mT
            )
    yield p.product("weight gradient of fp8_1x128 tokens", p.dy.mT, p.packed(p.x, "fp8_1x128"))


def recipes(p: Layer) -> Iterator[Case]:
    kinds, swizzled = F.ScalingType, F.SwizzleType.SWIZZLE_32_4_4
    for format, recipe in (
        ("fp8_row", kinds.RowWise),
        ("mxfp8", kinds.BlockWise1x32),
        ("mxfp4", kinds.BlockWise1x32),
    ):
        x, w = p.packed(p.x, format), p.packed(p.w, format)
        given: Any = x.data, w.data.mT, x.scale, recipe, w.scale, recipe
        if format != "fp8_row":
            each = torch.cat([swizzle(part) for part in x.scale.split(p.counts) if len(part)])
            given = *given[:2], each, recipe, swizzle(w.scale), recipe, swizzled, swizzled
        case = p.product(f"scaled_grouped_mm, {format}", x, w.mT)
        rivals: Any = scaled_grouped_mm, F.scaled_grouped_mm  # type: ignore[attr-defined]
        case.ours, case.theirs = (functools.partial(f, *given, offs=p.offs) for f in rivals)
        case.plan = None
        yield case


def masked(p: Layer) -> Iterator[Case]:
    room, counts = -(-max(p.counts) // 8) * 8, torch.tensor(p.counts, device=DEVICE).int()
    x, dy, flops = (
        p.normal(p.groups, room, p.k),
        p.normal(p.groups, room, p.n),
        2 * p.rows * p.k * p.n,
    )
    for format in (None, "fp8_1x128", "nvfp4"):
        a, w = (
            p.packed(x, format),
            p.packed(p.w, "fp8_128x128" if format == "fp8_1x128" else format),
        )
        moved = bytes_of(a) * p.rows / (p.groups * room) + bytes_of(w) * p.used + dy.nbytes
        run = functools.partial(masked_grouped_mm, a, w.mT, counts)
        yield Case(
            f"masked {format or 'bf16'}",
            run,
            moved,
            flops,
            "fp8" if format == "fp8_1x128" else "16-bit",
            plan=functools.partial(c_api.Product, a, w.mT, counts=counts),
        )

    def train() -> object:
        leaves = x.detach().requires_grad_(), p.w.detach().requires_grad_()
        return torch.autograd.grad(masked_grouped_mm(leaves[0], leaves[1].mT, counts), leaves, dy)

    moved = 2 * bytes_of(p.x, p.dy) + bytes_of(x, dy) + p.w.nbytes * (1 + 2 * p.used)
    yield Case("masked training", train, moved, 3 * flops)


def scatter(p: Layer) -> Iterator[Case]:
    x, y = f"tensor<?x{p.k}xbf16>", f"tensor<?x{p.n}xbf16>"
    w = f"tensor<{p.groups}x{p.k}x{p.n}xbf16, #grouped_mm.layout<column_major>>"
    ends = f"tensor<{p.groups}xi32>"
    ir = f"""func.func @f(%x: {x}, %w: {w}, %o: {ends}, %r: tensor<?xi32>, %into: {y}) -> {y} {{
      %y = grouped_mm.matmul %x, %w offsets %o : {ends} {{expected_rows = {p.rows}}}
          : {x}, {w} -> {y}
      %z = grouped_mm.scatter %y into %into[%r] : {y}, tensor<?xi32> -> {y}
      return %z : {y} }}"""
    target, emulate = target_of(DEVICE)
    kernel = functools.cache(lambda: gg.compile(ir, target=target, emulate=emulate))
    rows, out = torch.randperm(p.rows, device=DEVICE).int(), p.dy.clone()
    case = p.product("forward with a scatter", p.x, p.w.mT, out=out)
    case.ours = lambda: launch(kernel(), p.x, p.w.mT, p.offs, rows, out)
    case.want = case.plan = None
    yield case


def quantizing(p: Layer) -> Iterator[Case]:
    for format in FORMATS:
        x = p.w if format == "fp8_128x128" else p.x
        moved = bytes_of(x, p.packed(x, format))
        for name, given in (("", x), (", transposed", turned(x))):
            yield Case(
                f"quantize {format}{name}", functools.partial(quantize, given, format), moved
            )


def draw_layers(seed: int, scale: float) -> dict[str, Layer]:
    draw = random.Random(seed)
    groups, k, n = (
        draw.choice([24, 40, 48]),
        *(128 * max(1, round(scale * draw.randint(12, 28))) for _ in "kn"),
    )

    def layer(each: float, multiple: int) -> Layer:
        sizes = (each * draw.lognormvariate(0, 0.5) for _ in range(groups))
        return Layer(groups, k, n, [multiple * round(size / multiple) for size in sizes])

    return {
        "decode": layer(2, 1),
        "training": layer(800 * scale, 128),
        "uneven": layer(800 * scale, 1),
    }


def warm_up(case: Case) -> None:
    case.ours()


def check(case: Case, runs: Iterable[Run]) -> None:
    if case.want:
        want = case.want()
        for result in (run() for run in runs):
            got: Any = torch.stack(result) if isinstance(result, list) else result
            if not (got - want).norm() <= TOLERANCE * want.norm():
                raise SystemExit(f"{case.name}: the result is wrong")


def offered(case: Case, layer: Layer) -> bool:
    """Where a group starts off 16 bytes, PyTorch's kernels would end the process."""
    aligned = all(count % 16 == 0 for count in layer.counts)
    if not case.theirs or not (aligned or not re.search("contiguous|turned|ragged N", case.name)):
        return False
    with contextlib.suppress(RuntimeError, ValueError):
        case.theirs()
        return True
    return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression for 'size: name'")
    parser.add_argument("--seed", type=int, default=0, help="it draws the sizes")
    parser.add_argument("--scale", type=float, default=1, help="of K, N and the rows")
    parser.add_argument("--json", type=Path)
    args, figures = parser.parse_args(), {}
    print(describe_machine())
    for size, layer in draw_layers(args.seed, args.scale).items():
        print(f"{size}: {layer.groups} groups, {layer.rows} rows, K {layer.k}, N {layer.n}")
        kinds = layouts, types_and_options, formats, recipes, masked, scatter, quantizing
        cases = [
            c for kind in kinds for c in kind(layer) if re.search(args.only, f"{size}: {c.name}")
        ]
        in_parallel(functools.partial(warm_up, case) for case in cases)
        for case in cases:
            runs = {"gg": case.ours} | ({"c": case.plan()} if case.plan else {})
            check(case, runs.values())
            if case.theirs and offered(case, layer):
                runs["torch"] = case.theirs
            times = race({name: [run] for name, run in runs.items()}, Turns(2, 4))
            figures[f"{size}: {case.name}"] = times | {"floor": case.floor}
            line = f"  {case.name:44}{times['gg']:9.1f} us {times['gg'] / case.floor:6.2f} floors"
            if "c" in times:
                line += f" {times['c']:8.1f} us from C"
            if "torch" in times:
                line += f" {times['torch'] / times['gg']:5.2f} of torch's speed"
            print(line, flush=True)
    if args.json:
        args.json.write_text(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
