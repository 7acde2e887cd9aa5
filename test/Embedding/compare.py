#!/usr/bin/env python3
"""Runs functions under the stock mlir-runner: as linalg, and as calls of gg's CPU kernels."""

import argparse
import math
import random
import re
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "Fuzz"))
from functions import FEATURES, Function

BUFFERIZE = "--one-shot-bufferize=bufferize-function-boundaries"
LOWERINGS = {
    "linalg": ["--gg-convert-to-linalg"],
    "calls": ["--gg-lower-to-runtime-calls"],
    "bufferized calls": [BUFFERIZE, "--canonicalize", "--gg-lower-to-runtime-calls"],
}
TO_LLVM = """--convert-bufferization-to-memref --convert-math-to-llvm --convert-math-to-libm
--expand-strided-metadata --lower-affine --convert-scf-to-cf --convert-to-llvm
--reconcile-unrealized-casts"""
TENSOR = re.compile(r"tensor<((?:[?\d]+x)*)(\w+)((?:, #[\w.]+<+[^>]*>>?(?=>))?)>")
ARGUMENT = re.compile(rf"%(\w+): ({TENSOR.pattern})")
NARROW = re.compile(r"f[48]E\d")
# What a size is that nothing else settles.
OPEN = 5


def sizes_of(type):
    dims = TENSOR.fullmatch(type)[1].split("x")[:-1]
    return [OPEN if dim == "?" else int(dim) for dim in dims]


def nest(values, shape):
    if len(shape) == 1:
        return values
    step = len(values) // shape[0]
    return [nest(values[at : at + step], shape[1:]) for at in range(0, len(values), step)]


def draw(rng, name, element, count, extent, multiple):
    """Values that suit an argument of this name. Each float type holds them exactly."""
    if name.startswith(("offsets", "sizes")):
        extent += name.endswith("bad") - 2 * name.endswith("short")
        inner = sorted(rng.randint(0, extent) // multiple * multiple for _ in range(count - 1))
        ends = [*inner, extent]
        starts = [0, *inner] if name.startswith("sizes") else [0] * count
        return [end - start for start, end in zip(starts, ends, strict=True)]
    if name == "counts":
        return [rng.randint(0, extent) for _ in range(count)]
    if name.endswith("rows"):
        return rng.sample(range(-1, count + 3), count)
    if element.startswith("i"):
        return [rng.randint(-1, OPEN) for _ in range(count)]
    if name.endswith(("scale", "factor")):
        return rng.choices([0.25, 0.5, 1.0, 2.0], k=count)
    if name == "wide":
        return [rng.randint(-120, 120) * 2.0 ** rng.randint(-5, 2) for _ in range(count)]
    return rng.choices([0.0, 0.5, -0.5, 1.0, -1.0, 1.5], k=count)


def show(value, type):
    """Ops that print a tensor as f32."""
    dims = TENSOR.fullmatch(type)[1]
    wide = f"tensor<{dims}f32>"
    axes = range(dims.count("x"))
    lines = [
        f"{value}_c{axis} = arith.constant {axis} : index\n"
        f"{value}_d{axis} = tensor.dim {value}, {value}_c{axis} : {type}"
        for axis in axes
    ]
    sizes = ", ".join(f"{value}_d{axis}" for axis in axes if dims.split("x")[axis] == "?")
    return [
        *lines,
        f"{value}_e = tensor.empty({sizes}) : {wide}",
        f"{value}_w = linalg.copy ins({value} : {type}) outs({value}_e : {wide}) -> {wide}",
        f"{value}_u = tensor.cast {value}_w : {wide} to tensor<*xf32>",
        f"func.call @printMemrefF32({value}_u) : (tensor<*xf32>) -> ()",
    ]


def drive(rng, text, static=None, extent=OPEN, multiple=1):
    """The function `text`, then ops that call it on constants and print its results."""
    name, listed, returned = re.search(r"@(\w+)\((.*?)\)\s*->(.*?){\n", text, re.DOTALL).groups()
    lines, values, types = [], [], []
    for argument, type, _, element, encoding in ARGUMENT.findall(listed):
        shape = sizes_of(static[argument] if static else type)
        known = f"tensor<{''.join(f'{size}x' for size in shape)}{element}{encoding}>"
        numbers = draw(rng, argument, element, math.prod(shape), extent, multiple)
        value = f"%{name}_{argument}"
        lines.append(f"{value}_s = arith.constant dense<{nest(numbers, shape) if numbers else ''}>")
        lines.append(f": {known}\n{value} = tensor.cast {value}_s : {known} to {type}")
        values.append(value)
        types.append(type)
    results = {f"%{name}_r{at}": found[0] for at, found in enumerate(TENSOR.finditer(returned))}
    lines.append(
        f"{', '.join(results)} = func.call @{name}({', '.join(values)})"
        f" : ({', '.join(types)}) -> ({', '.join(results.values())})"
    )
    lines += [line for value, type in results.items() for line in show(value, type)]
    main = "func.func private @printMemrefF32(tensor<*xf32>)\nfunc.func @main() {"
    return "\n".join([text, main, *lines, "return\n}"])


class Static(Function):
    """The same function, with every size written out."""

    def shape(self, dims):
        return [self.sizes[dim] for dim in dims]


def random_case(seed):
    # The last bit of a product can change a code.
    features = [name for name in FEATURES if name != "quantize"]
    dynamic, static = (
        kind(random.Random(seed), [0, 1, 6, 8, 34], features) for kind in (Function, Static)
    )
    static.write()
    extent = static.sizes[static.ragged or "M"]
    return drive(random.Random(seed), dynamic.write(), static.types, extent, static.multiple)


def run(*command, text):
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{command[0]} failed:\n{done.stderr}\n{text[:4000]}")
    sys.stderr.write(done.stderr)
    return done.stdout


def evaluate(text, flags, libraries):
    lowered = run("gg-opt", "--no-limits", *flags, text=text)
    passes = [BUFFERIZE] * (BUFFERIZE not in flags) + ["--convert-linalg-to-loops"]
    passes += ["--convert-arith-to-apfloat"] * bool(NARROW.search(text))
    lowered = run("mlir-opt", *passes, *TO_LLVM.split(), text=lowered)
    printed = run(
        "mlir-runner", "-O0", "-entry-point-result=void", f"-shared-libs={libraries}", text=lowered
    )
    return [
        [float(word) for word in re.findall(r"[^\s,\[\]]+", tensor.partition("data =")[2])]
        for tensor in printed.split("Unranked")[1:]
        # The printer reads past an empty one.
        if not re.search(r"sizes = \[[^\]]*\b0\b", tensor)
    ]


def agree(first, second, tolerance):
    slack = tolerance * max((abs(value) for value in first if math.isfinite(value)), default=0)
    return all(
        a == b or abs(a - b) <= slack or (math.isnan(a) and math.isnan(b))
        for a, b in zip(first, second, strict=True)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", help="libgg.so")
    parser.add_argument("--file", type=Path, help="functions, between lines of `// -----`")
    parser.add_argument("--seeds", type=int, default=0, help="so many random functions")
    args = parser.parse_args()
    folder = Path(run("llvm-config", "--libdir", text="").strip())
    names = ["runner_utils", "c_runner_utils", "apfloat_wrappers"]
    libraries = ",".join([*(f"{folder}/libmlir_{name}.so" for name in names), args.library])

    parts = args.file.read_text().split("// -----")[1:] if args.file else []
    cases = [(drive(random.Random(0), text), 1e-5) for text in parts]
    # An epilogue may magnify a rounding of bf16.
    cases += [(random_case(seed), 0.02) for seed in range(args.seeds)]
    # Upstream's pass for FP8 and FP4 takes over all floats. It rounds fptosi, and fails on f64.
    cases = [
        (text, tolerance)
        for text, tolerance in cases
        if not (NARROW.search(text) and re.search("fptosi|f64", text))
    ]
    count = 0
    for number, (text, tolerance) in enumerate(cases):
        results = {name: evaluate(text, flags, libraries) for name, flags in LOWERINGS.items()}
        for name, tensors in results.items():
            for expected, found in zip(results["linalg"], tensors, strict=True):
                spoiled = any(map(math.isnan, found))
                if not agree(expected, found, tolerance) or (spoiled and "_bad:" not in text):
                    sys.exit(f"case {number}: {expected}\n{name}: {found}\n{text[:4000]}")
        count += sum(map(len, results["linalg"]))
    print(f"{len(cases)} functions agree in {count} values")


if __name__ == "__main__":
    main()
