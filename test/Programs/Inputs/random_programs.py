#!/usr/bin/env python3
"""Write random whole functions, as users would, and have gg-run check each."""

import argparse
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

FLOATS = ["bf16", "bf16", "f16", "f32"]
COLUMN_MAJOR = "#grouped_mm.layout<column_major>"


class Value(NamedTuple):
    name: str
    shape: tuple[int | str, ...]
    element: str
    encoding: str = ""

    @property
    def type(self):
        encoding = f", {self.encoding}" if self.encoding else ""
        return f"tensor<{''.join(f'{size}x' for size in self.shape)}{self.element}{encoding}>"

    @property
    def typed(self):
        return f"{self.name} : {self.type}"

    @property
    def width(self):
        return self.shape[-1]


def names(values):
    return ", ".join(value.name for value in values)


def types(values):
    return ", ".join(value.type for value in values)


class Program:
    """Each step makes a matrix of `rows` rows from earlier ones."""

    def __init__(self, rng):
        self.rng, self.count = rng, 0
        self.arguments, self.lines, self.helpers, self.results = [], [], [], []
        self.groups, self.element = rng.choice([1, 3, 4]), rng.choice(FLOATS)
        self.rows = rng.choice(["?", "?", 48, 70])
        self.tail = rng.choice(["", " tail zero"])

    def fresh(self, stem="%v"):
        self.count += 1
        return f"{stem}{self.count}"

    def argument(self, shape, element, encoding=""):
        self.arguments.append(Value(self.fresh("%a"), tuple(shape), element, encoding))
        return self.arguments[-1]

    def scalar(self, text):
        self.lines.append(f"{(name := self.fresh('%s'))} = {text}")
        return name

    def make(self, shape, element, text):
        """`text` may end in the result's type, as `{}`."""
        value = Value(self.fresh(), tuple(shape), element)
        self.lines.append(
            f"{value.name} = {text.removesuffix('{}')}{value.type * text.endswith('{}')}"
        )
        return value

    def row_count(self):
        zero = self.scalar("arith.constant 0 : index")
        return self.scalar(f"tensor.dim {self.first.name}, {zero} : {self.first.type}")

    def empty(self, shape, element):
        return self.make(
            shape, element, f"tensor.empty({self.row_count() * ('?' in shape)}) : {{}}"
        )

    def generic(self, ins, maps, out, body, loops=("parallel", "parallel"), result="i, j"):
        """The inputs' elements are %e0, %e1, ... and the output's is %old."""
        maps = ", ".join(f"affine_map<(i, j) -> ({m})>" for m in [*maps, result])
        elements = "".join(f"%e{i}: {value.element}, " for i, value in enumerate(ins))
        kinds = ", ".join(f'"{kind}"' for kind in loops)
        return self.make(
            out.shape,
            out.element,
            f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}\n"
            f"      ins({names(ins)} : {types(ins)}) outs({out.typed}) {{\n"
            f"  ^bb0({elements}%old: {out.element}):\n    {body}\n  }} -> {{}}",
        )

    def cast(self, x, element):
        if x.element == element:
            return x
        if "f32" not in (x.element, element):
            x = self.cast(x, "f32")
        op = "extf" if element == "f32" else "truncf"
        return self.make(x.shape, element, f"arith.{op} {x.typed} to {{}}")

    def transpose(self, x):
        shape = (*x.shape[:-2], x.shape[-1], x.shape[-2])
        order = [0, 2, 1] if len(shape) == 3 else [1, 0]
        out = self.empty(shape, x.element)
        text = f"linalg.transpose ins({x.typed}) outs({out.typed}) permutation = {order}"
        return self.make(shape, x.element, text)

    def like(self, x):
        """Another matrix of this shape."""
        alike = [one for one in self.pool if one.shape == x.shape]
        if self.rng.random() < 0.3:
            return self.argument(x.shape, x.element)
        return self.cast(self.rng.choice(alike or [x]), x.element)

    def weights(self, depth, width):
        shape, kind = (self.groups, depth, width), self.rng.randrange(6)
        if kind == 0:
            return self.transpose(self.argument((self.groups, width, depth), self.element))
        if kind > 2 or depth % 32 or self.element == "f32":
            return self.argument(shape, self.element, self.rng.choice(["", COLUMN_MAJOR]))
        code, scale = [("f8E4M3FN", "f32"), ("f4E2M1FN", "f8E8M0FNU")][kind - 1]
        data = self.argument(shape, code, COLUMN_MAJOR)
        return self.dequantize(
            data, self.argument((self.groups, depth // 32, width), scale), [32, 1]
        )

    def dequantize(self, data, scale, block):
        text = (
            f"grouped_mm.dequantize {names([data, scale])} block {block} : {types([data, scale])}"
        )
        return self.make(data.shape, self.element, text + " -> {}")

    def multiply(self, a, b, shape, element, more=""):
        text = f"grouped_mm.matmul {a.name}, {b.name} {self.divider}{self.tail}{more}"
        return self.make(shape, element, f"{text} : {types([a, b])} -> {{}}")

    def product(self, x):
        width = self.rng.choice([8, 24, 32, 64, 64, 128, 136])
        element, more = self.rng.choice([self.element, self.element, "f32"]), ""
        if self.rng.random() < 0.2:
            more += f" bias {self.argument((self.groups, width), self.element).typed}"
        x, w = self.cast(x, self.element), self.weights(x.width, width)
        return self.multiply(x, w, (self.rows, width), element, more)

    def residual(self, x):
        held = self.like(x)
        x, w = self.cast(x, self.element), self.weights(x.width, x.width)
        if held.element not in (self.element, "f32"):
            held = self.cast(held, "f32")
        return self.multiply(x, w, x.shape, held.element, f" accumulate {held.typed}")

    def epilogue(self, x):
        y = self.product(x)
        part = self.rng.choice(["concatenated", "interleaved"])
        result = Value("", (self.rows, y.width // 2), self.element)
        return self.make(
            result.shape,
            self.element,
            f"grouped_mm.epilogue ({y.name}) as [{part}] to [element]\n"
            f"      : ({y.type}) -> {result.type} {{\n"
            "  ^bb0(%gate: f32, %up: f32):\n    %bent = math.tanh %gate : f32\n"
            "    %both = arith.mulf %bent, %up : f32\n    grouped_mm.yield %both\n  }",
        )

    def unary(self, x):
        op = self.rng.choice(["math.tanh", "math.absf", "arith.negf", "math.erf", "math.cos"])
        return self.make(x.shape, x.element, f"{op} {x.typed}")

    def binary(self, x, other=None):
        other = other or self.like(x)
        if self.rng.random() < 0.5:
            op = self.rng.choice(["addf", "mulf", "subf", "maximumf"])
            return self.make(x.shape, x.element, f"arith.{op} {x.name}, {other.typed}")
        op, out = self.rng.choice(["add", "mul", "max"]), self.empty(x.shape, x.element)
        text = (
            f"linalg.{op} ins({names([x, other])} : {types([x, other])}) outs({out.typed}) -> {{}}"
        )
        return self.make(x.shape, x.element, text)

    def mask(self, x):
        other = self.like(x)
        test = self.make(x.shape, "i1", f"arith.cmpf ogt, {x.name}, {other.typed}")
        text = f"arith.select {names([test, x, other])} : {types([test, x])}"
        return self.make(x.shape, x.element, text)

    def convert(self, x):
        return self.cast(x, self.rng.choice(FLOATS))

    def broadcast(self, x):
        dim = self.rng.randrange(2)
        if dim == 1 and self.rng.random() < 0.3:
            values = [self.rng.randint(-8, 8) / 8 for _ in range(x.width)]
            line = self.make([x.width], x.element, f"arith.constant dense<{values}> : {{}}")
        else:
            line = self.argument([x.shape[dim]], x.element)
        out = self.empty(x.shape, x.element)
        text = f"linalg.broadcast ins({line.typed}) outs({out.typed}) dimensions = [{1 - dim}]"
        return self.binary(x, self.make(x.shape, x.element, text))

    def slice(self, x, first, width, stride):
        rows = self.row_count() if self.rows == "?" else self.rows
        place = f"[0, {first}] [{rows}, {width}] [1, {stride}]"
        text = f"tensor.extract_slice {x.name}{place} : {x.type} to {{}}"
        return self.make((self.rows, width), x.element, text)

    def gate(self, x):
        half = x.width // 2
        if x.width % 2:
            return x
        second, stride = self.rng.choice([(half, 1), (1, 2)])
        gate, up = self.slice(x, 0, half, stride), self.slice(x, second, half, stride)
        return self.binary(self.unary(gate), up)

    def concatenate(self, x):
        other = self.cast(self.rng.choice(self.pool), x.element)
        text = f"tensor.concat dim(1) {names([x, other])} : ({types([x, other])}) -> {{}}"
        return self.make((self.rows, x.width + other.width), x.element, text)

    def pad(self, x):
        low, high = self.rng.choice([(0, 8), (3, 5), (8, 0)])
        one = self.scalar(f"arith.constant 1.0 : {x.element}")
        text = (
            f"tensor.pad {x.name} low[0, {low}] high[0, {high}] {{\n  ^bb0(%i: index, %j: index):\n"
            f"    tensor.yield {one} : {x.element}\n  }} : {x.type} to {{}}"
        )
        return self.make((self.rows, x.width + 8), x.element, text)

    def swap_heads(self, x):
        if x.width % 4:
            return x
        rows, size = self.row_count() if self.rows == "?" else self.rows, x.width // 4
        text = f"tensor.expand_shape {x.name} [[0], [1, 2]] output_shape [{rows}, 4, {size}]"
        heads = self.make((self.rows, 4, size), x.element, f"{text} : {x.type} into {{}}")
        heads = self.transpose(heads)
        text = f"tensor.collapse_shape {heads.name} [[0], [1, 2]] : {heads.type} into {{}}"
        return self.make(x.shape, x.element, text)

    def zeros(self, shape):
        zero, out = self.scalar("arith.constant 0.0 : f32"), self.empty(shape, "f32")
        return self.make(shape, "f32", f"linalg.fill ins({zero} : f32) outs({out.typed}) -> {{}}")

    def normalize(self, x):
        wide = self.cast(x, "f32")
        body = "%n = math.fma %e0, %e0, %old : f32\n    linalg.yield %n : f32"
        loops = "parallel", "reduction"
        squares = self.generic([wide], ["i, j"], self.zeros([self.rows]), body, loops, "i")
        body = (
            f"%w = arith.constant {1 / x.width:e} : f32\n    %tiny = arith.constant 0.01 : f32\n"
            "    %mean = math.fma %e1, %w, %tiny : f32\n    %r = math.rsqrt %mean : f32\n"
            "    %n = arith.mulf %e0, %r : f32\n    linalg.yield %n : f32"
        )
        normal = self.generic([wide, squares], ["i, j", "i"], self.empty(x.shape, "f32"), body)
        return self.cast(normal, x.element)

    def quantize(self, x):
        formats = [("f8E4M3FN", "f32", 128), ("f8E4M3FN", "f8E8M0FNU", 32), ("f8E4M3FN", "f32", 0)]
        if x.width % 32 == 0:
            formats += [("f4E2M1FN", "f8E8M0FNU", 32), ("f4E2M1FN", "f8E4M3FN", 16)]
        code, scale, block = self.rng.choice(formats)
        blocks = -(-x.width // block) if block else 1
        made = Value(self.fresh(), x.shape, code), Value(self.fresh(), (self.rows, blocks), scale)
        text = f"grouped_mm.quantize {x.name} block [1, {block}] : {x.type} -> {types(made)}"
        self.lines.append(f"{names(made)} = {text}")
        return *made, [1, block]

    def requantize(self, x):
        if self.element == "f32":
            return x
        values = self.dequantize(*self.quantize(x))
        values = self.gather(values) if self.rng.random() < 0.2 else values
        return self.product(values) if self.rng.random() < 0.8 else values

    def gather(self, x, picks=None):
        picks = picks or self.argument([self.rows], "i32")
        text = f"grouped_mm.gather {x.name}[{picks.name}] dim 0 : {types([x, picks])} -> {{}}"
        return self.make((self.rows, x.width), x.element, text)

    def scatter(self, x):
        into, places = self.like(x), self.argument([self.rows], "i32")
        text = f"grouped_mm.scatter {x.name} into {into.name}[{places.name}]"
        return self.make(x.shape, x.element, f"{text} : {types([x, places])} -> {{}}")

    def call(self, x):
        name = self.fresh("@helper")
        self.helpers.append(
            f"func.func private {name}(%x: {x.type}) -> {x.type} {{\n"
            f"  %y = math.tanh %x : {x.type}\n  return %y : {x.type}\n}}\n"
        )
        return self.make(x.shape, x.element, f"func.call {name}({x.name}) : ({x.type}) -> {{}}")

    def weight_gradient(self, x):
        a, b = self.transpose(self.cast(x, self.element)), self.rng.choice(self.pool)
        shape = self.groups, x.width, b.width
        return self.multiply(
            a, self.cast(b, self.element), shape, self.rng.choice([self.element, "f32"])
        )

    def column_sums(self, x):
        wide, out = self.cast(x, "f32"), self.zeros([x.width])
        text = (
            f"linalg.reduce {{ arith.addf }} ins({wide.typed}) outs({out.typed}) dimensions = [0]"
        )
        return self.make(out.shape, "f32", text)

    def route(self, width):
        """Sorts the tokens into rows, and gives the way back."""
        tokens, top = self.rows, self.rng.choice([1, 2, 3])
        x, ids = self.argument((tokens, width), self.element), self.argument((tokens, top), "i32")
        self.rows, self.tail = tokens if tokens == "?" else tokens * top, " tail zero"
        shapes = [self.groups], [self.rows], ids.shape
        made = [Value(self.fresh(), tuple(shape), "i32") for shape in shapes]
        self.lines.append(f"{names(made)} = grouped_mm.route {ids.typed} -> {types(made)}")
        self.divider, self.first = f"offsets {made[0].typed}", made[1]

        def combine(y):
            weights = self.argument(ids.shape, "f32")
            text = f"grouped_mm.combine {y.name}[{made[2].name}] weights {weights.typed}"
            return self.make(
                (tokens, y.width), y.element, f"{text} : {types([y, made[2]])} -> {{}}"
            )

        return self.gather(x, made[1]), combine

    def start(self):
        width = self.rng.choice([8, 32, 40, 64, 128])
        if self.rng.random() < 0.3:
            return self.route(width)
        self.first = self.argument((self.rows, width), self.element)
        divider = self.argument([self.groups], self.rng.choice(["i32", "i64"]))
        if divider.element == "i64" and self.rng.random() < 0.3:
            divider = self.make(divider.shape, "i32", f"arith.trunci {divider.typed} to {{}}")
        self.divider = f"{self.rng.choice(['offsets', 'sizes'])} {divider.typed}"
        return self.first, lambda y: y

    def write(self):
        x, finish = self.start()
        self.pool = [x]
        common = [self.product, self.product, self.epilogue, self.unary, self.binary, self.gate]
        rare = [self.residual, self.mask, self.convert, self.broadcast, self.concatenate, self.pad]
        rare += [
            self.swap_heads,
            self.normalize,
            self.requantize,
            self.gather,
            self.scatter,
            self.call,
        ]
        steps = [self.product, *self.rng.choices(2 * common + rare, k=self.rng.randint(1, 5))]
        self.rng.shuffle(steps)
        for step in steps:
            self.pool.append(step(self.pool[-1]))
        results = [finish(self.pool[-1])]
        extras = [self.weight_gradient, self.column_sums, self.transpose, lambda same: same]
        for extra in self.rng.choices([*extras, self.quantize], k=self.rng.choice([0, 0, 1, 2])):
            made = extra(self.rng.choice(self.pool))
            results += [made] if isinstance(made, Value) else made[:2]
        arguments = ", ".join(f"{value.name}: {value.type}" for value in self.arguments)
        body = "".join(f"  {line}\n" for line in self.lines)
        return (
            f"func.func @f({arguments}) -> ({types(results)}) {{\n{body}"
            f"  return {names(results)} : {types(results)}\n}}\n{''.join(self.helpers)}"
        )


def try_case(options, seed):
    """Reports and keeps the case if it fails, and says whether it does."""
    rng = random.Random(seed)
    program = Program(rng)
    text, target = program.write(), rng.choice(options.targets)
    command = ["gg-run", "-", "--entry=f", f"--target={target}"]
    command += ["--emulate"] * (target != "cpu" and not options.gpu)
    command += [f"--rows={rng.choice([0, 1, 9, 37, 37, 150])}"] * (program.rows == "?")
    done = subprocess.run(command, input=text, capture_output=True, text=True, timeout=120)
    if done.returncode != 0:
        (options.keep / f"program-{seed}.mlir").write_text(text)
        print(f"case {seed}, {' '.join(command[3:])}: {done.stderr[:300].strip()}", flush=True)
    return done.returncode != 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first case's seed")
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--targets", nargs="+", default=["cpu", "sm_80", "sm_90a", "gfx942"])
    parser.add_argument("--keep", type=Path, default=Path(), help="the folder for failures")
    parser.add_argument("--gpu", action="store_true", help="run on the GPU, not on the emulator")
    parser.add_argument("--jobs", type=int, default=1, help="the cases that run at a time")
    options = parser.parse_args()
    options.keep.mkdir(parents=True, exist_ok=True)
    seeds = range(options.first, options.first + options.cases)
    with ThreadPoolExecutor(options.jobs) as pool:
        failures = sum(pool.map(partial(try_case, options), seeds))
    print(f"{options.cases} cases, {failures} failures")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
