#!/usr/bin/env python3
"""Feed the compiler random functions, half of them damaged.

A sound function must compile, and pass gg-run's check on the CPU or the emulator. A damaged one
may be refused, with a diagnostic. None may crash, hang or end in an internal error.
"""

import argparse
import random
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from functions import BYTES, FEATURES, Function

TARGETS = [
    "cpu",
    "cpu",
    "sm_80",
    "sm_90a",
    "sm_100a",
    "sm_120a",
    "gfx90a",
    "gfx942",
    "gfx950",
    "gfx1100",
    "gfx1201",
]
SMALL = [0, 1, 3, 8, 16, 24, 33, 64, 72, 130, 160, 272]
LARGE = [0, 1, 24, 72, 130, 192, 256, 384, 520, 576, 700]
TOKEN = re.compile(r"\s+|\d+|[%#@!]?[a-wyzA-Z_]\w*|->|.")
NUMBERS = [
    0,
    1,
    -1,
    2,
    3,
    7,
    64,
    255,
    4096,
    2**24,
    2**24 + 1,
    2**30,
    2**31,
    2**32,
    2**63 - 1,
    2**64,
]
WORDS = [
    "?",
    "*",
    "i1",
    "i8",
    "index",
    "f64",
    "f8E4M3FN",
    "f4E2M1FN",
    "sums",
    "row",
    "interleaved",
    "complex<f32>",
    "memref",
    "vector",
    '"a b"',
    "\0",
]
SETTINGS = [
    "tile_m",
    "tile_n",
    "tile_k",
    "teams_m",
    "teams_n",
    "stages",
    "cluster",
    "band",
    "width_step",
]
PINS = {
    "tile_m": [16, 32, 48, 64, 96, 128, 192, 256],
    "tile_n": [16, 32, 48, 64, 96, 128, 192, 256],
    "tile_k": [32, 64, 128, 256],
    "teams_m": [1, 2, 3, 4],
    "teams_n": [1, 2, 3, 4],
    "swap": ["true", "false"],
    "stages": [2, 3, 4],
    "ramp": [0, 1, 2],
    "copy": ['"async"', '"registers"'],
    "helpers": [4, 8],
    "alternate": ["true", "false"],
    "evict_weights": ["true", "false"],
    "evict_result": ["true", "false"],
    "store_buffers": [0, 1, 2, 4],
    "defer": ["true", "false"],
    "exchange": [0, 16, 32, 64],
    "cluster": [1, 2],
    "blocks": [1, 2],
    "width_step": [8, 16, 32, 64],
    "shorten": ["true", "false"],
    "rounds": [1, 2, 5],
    "last_parts": [1, 3, 16],
}
STATEMENTS = [
    "%c = arith.constant dense<1.0> : tensor<4x4xf32>",
    "%c = arith.constant 0 : index",
    "func.call @f() : () -> ()",
    "scf.execute_region { scf.yield }",
    "module { func.func @g() { return } }",
    "%c = llvm.mlir.undef : i32",
    "return\n^next:",
]


def damage_type(text, rng):
    """Changes one type wherever it stands, so that only a verifier can object."""
    old = rng.choice(re.findall(r"tensor<[^<>]*", text))
    *sizes, element = old.removeprefix("tensor<").split("x")
    at = rng.randrange(len(sizes))
    match rng.randrange(4):
        case 0:
            sizes[at : at + 1] = rng.choice([[], [sizes[at], "1"], ["?", sizes[at]]])
        case 1:
            element = re.sub(r"^\w+", rng.choice([*BYTES, "i8", "i32"]), element)
        case _:
            sizes[at] = rng.choice(["?", "?", "1", str(rng.choice(SMALL))])
    return text.replace(old, f"tensor<{'x'.join([*sizes, element])}")


def damage(text, rng):
    tokens = TOKEN.findall(text)
    at = rng.randrange(len(tokens))
    match rng.randrange(12):
        case 0:
            del tokens[at : at + rng.choice([1, 1, 2, 9])]
        case 1:
            tokens[at] = rng.choice([*WORDS, *tokens])
        case 2:
            tokens[at] *= rng.choice([2, 100, 30000])
        case 3 | 4:  # One size, everywhere, so that the types still agree.
            old = rng.choice([token for token in tokens if token.isdigit()] or ["0"])
            new = str(rng.choice(NUMBERS))
            tokens = [new if token == old else token for token in tokens]
        case 5:
            values = [*NUMBERS, 4, 8, 16, 32, 128, 256]
            entries = ", ".join(f"{key} = {rng.choice(values)}" for key in rng.sample(SETTINGS, 2))
            text = re.sub(r" \{expected_rows = \d+\}", "", text)
            return text.replace("\n      :", f" {{config = {{{entries}}}}}\n      :")
        case 6:
            return text.replace("  return", f"  {rng.choice(STATEMENTS)}\n  return")
        case 7:
            values = re.findall(r"%\w+", text)
            head, _, body = text.partition("{\n")
            return head + "{\n" + body.replace(rng.choice(values), rng.choice(values), 1)
        case 8:
            name = rng.choice(
                ['"a b"', '"9"', '"\\00"', '""', "memset", '"llvm.trap"', "a.b$", "x" * 1000]
            )
            return text.replace("@f", f"{rng.choice(['', 'private '])}@{name}", 1)
        case _:
            return damage_type(text, rng)
    return "".join(tokens)


def pin(text, target, rng):
    """Pins a few values at random, until the compiler accepts them."""
    hint = re.search(r"( \{(expected_rows = \d+)\})?\n      :", text)
    for _ in range(40):
        keys = rng.sample(list(PINS), rng.randint(1, 4))
        entries = ", ".join(f"{key} = {rng.choice(PINS[key])}" for key in keys)
        attributes = ", ".join(filter(None, [f"config = {{{entries}}}", hint[2]]))
        pinned = text.replace(hint[0], f" {{{attributes}}}\n      :")
        command = ["gg-opt", f"--gg-select-config=target={target}"]
        if subprocess.run(command, input=pinned.encode(), capture_output=True).returncode != 1:
            return pinned
    return text


def finding(text, target, sound, gpu=False):
    """What is wrong with the way that gg takes this text, if anything is."""
    if gpu:
        command = ["gg-run"]
    elif sound:
        command = ["gg-run", *(["--emulate"] if target != "cpu" else [])]
    else:
        command = ["gg-compile", "--emit=asm"]
    try:
        done = subprocess.run(
            [*command, f"--target={target}", "-"],
            input=text.encode(),
            capture_output=True,
            timeout=120,
        )
    except subprocess.TimeoutExpired:
        return "it hangs"
    errors = done.stderr.decode(errors="replace")
    refused = (
        done.returncode == 1
        and "error: " in errors
        and not re.search("internal error|LLVM", errors)
    )
    if done.returncode == 0 or (refused and not sound):
        return None
    return f"exit code {done.returncode}: {errors[:300]}"


def try_case(options, seed):
    """Reports and keeps the case if it is a finding, and says whether it is."""
    rng = random.Random(seed)
    sizes = LARGE if options.gpu or options.large else SMALL
    text = Function(rng, sizes, options.features).write()
    target = rng.choice(options.targets)
    sound = options.gpu or options.sound or options.pin or seed % 2 == 0
    if options.pin:
        text = pin(text, target, rng)
    if not sound:
        text = damage(text, rng)
    if wrong := finding(text, target, sound, options.gpu):
        (options.keep / f"finding-{seed}.mlir").write_text(text)
        print(f"case {seed} on {target}: {wrong}", flush=True)
    return bool(wrong)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first case's seed")
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--targets", nargs="+", default=TARGETS)
    parser.add_argument("--keep", type=Path, default=Path(), help="the folder for findings")
    parser.add_argument("--gpu", action="store_true", help="run sound, larger ones on the GPU")
    parser.add_argument("--large", action="store_true", help="take those larger sizes without one")
    parser.add_argument("--sound", action="store_true", help="damage none")
    parser.add_argument("--pin", action="store_true", help="damage none, but pin some of config")
    parser.add_argument("--jobs", type=int, default=1, help="the cases that run at a time")
    parser.add_argument(
        "--features", nargs="*", choices=FEATURES, default=FEATURES, help="what may be fused"
    )
    options = parser.parse_args()
    options.keep.mkdir(parents=True, exist_ok=True)
    seeds = range(options.first, options.first + options.cases)
    with ThreadPoolExecutor(options.jobs) as pool:
        findings = sum(pool.map(partial(try_case, options), seeds))
    print(f"{options.cases} cases, {findings} findings")
    return int(findings > 0)


if __name__ == "__main__":
    sys.exit(main())
