#!/usr/bin/env python3
"""Damage the IR between two passes, and give it to the later ones.

The verifiers or a pass may refuse it, with a diagnostic. Nothing may crash or hang.
"""

import argparse
import random
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from functions import FEATURES, Function

TARGETS = ["cpu", "sm_80", "sm_90a", "sm_90a", "sm_100a", "sm_120a", "gfx942", "gfx950", "gfx1201"]
SIZES = [8, 64, 72, 128, 256]
PASSES = [
    "--gg-tile",
    "--gg-mask",
    "--gg-elide-padding",
    "--gg-schedule",
    "--gg-stage-loads",
    "--gg-specialize-warps",
    "--gg-defer-stores",
    "--gg-prefetch",
    "--canonicalize",
    "--gg-assign-layouts",
    "--gg-allocate-shared",
    "--gg-distribute",
    "--gg-vectorize",
    "--gg-convert-tile-to-cpu",
    "--gg-convert-tile-to-nvvm",
    "--gg-convert-tile-to-rocdl",
]
LAST_WITH_TILE_OPS = PASSES.index("--gg-vectorize")
NUMBERS = [0, 1, -1, 2, 3, 4, 7, 8, 16, 24, 32, 48, 64, 128, 192, 256, 512]
# Each word may take the place of another in its list.
ALIKE = [
    ["bf16", "f16", "f32", "f64", "f8E4M3FN", "f8E4M3FNUZ", "f8E8M0FNU", "f4E2M1FN", "i8", "i32"],
    ["zero", "any", "none"],
    ["m", "n", "k"],
    ["true", "false"],
    ["swizzled", "spread", "skewed", "padded"],
    ["row_major", "column_major"],
    ["bulk", "async", "registers"],
    ["fixed", "even", "equal"],
    sorted(set(TARGETS)),
    ["wgmma_64x8x16", "wgmma_64x8x32_fp8", "mma_16x8x16", "mfma_16x16x16", "tcgen05_128x8x16"],
    ["acquire", "wait", "turn"],
    ["release", "pass", "drain", "supply"],
]
FLAGS = ["by_lanes", "multicast", "async", "far", "counts", "overlay", "swizzled", "interleaved"]
SETTINGS = ["cluster = 2", "defer = true", "exchange = 32", "store_buffers = 2", "rounds = 2"]
VALUE = re.compile(r"%\w+(?:#\d+)?")
SETTING = re.compile(
    r"(\w+ = |array<i64: |block \[|global<|\b(?:warps|to|bytes|pending|step|scales) )\d"
)
TYPE = re.compile(r"(?:tensor|vector|memref|shared)<[^<>,]*")


def replace_one(pattern, line, choose, rng):
    found = list(re.finditer(pattern, line))
    if not found:
        return line
    old = rng.choice(found)
    return line[: old.start()] + choose(old[0]) + line[old.end() :]


def change_word(text, rng):
    """One number or one word."""
    words = rng.choice([None, None, *(one for one in ALIKE if any(w in text for w in one))])
    if words is None:
        return replace_one(
            r"(?<![%#\w])\d+|(?<=\dx)\d+", text, lambda _: str(rng.choice(NUMBERS)), rng
        )
    pattern = rf"(?:(?<![%\w])|(?<=[\d?]x))(?:{'|'.join(words)})\b"
    return replace_one(pattern, text, lambda _: rng.choice(words), rng)


def damage(text, rng):
    lines = text.split("\n")
    # Each kind of op is as likely as any other, however many there are of it.
    kinds = {}
    for number, line in enumerate(lines):
        if kind := re.search(r"(?<![!#])\b(?:tile|scf|memref)\.\w+|^[!#]\w+|constant", line):
            kinds.setdefault(kind[0], []).append(number)
    at = rng.choice(rng.choice(list(kinds.values())))
    line = lines[at]
    match rng.randrange(13):
        case 0:
            del lines[at]
        case 1:
            lines.insert(at + rng.choice([-3, -2, -1, 1, 2, 3]), lines.pop(at))
        case 2:
            lines.insert(at, re.sub(r"^(\s*)%\w+", r"\1%again", line))
        case 3:
            near = VALUE.findall("\n".join(lines[max(0, at - 8) : at + 1])) or ["%0"]
            lines[at] = replace_one(VALUE, line, lambda _: rng.choice(near), rng)
        case 4:
            flag = rng.choice([flag for flag in FLAGS if flag in line] + [rng.choice(FLAGS)])
            added = line.replace(" {", f" {{{flag}, ", 1)
            lines[at] = re.sub(rf"\b{flag}\b,? ?", "", line) if flag in line else added
        case 5:
            return text.replace("tile_k =", f"{rng.choice(SETTINGS)}, tile_k =")
        case 6 | 7:  # Wherever it stands, so that only a verifier can object.
            old = rng.choice(TYPE.findall(line) or TYPE.findall(text))
            return text.replace(old, change_word(old, rng))
        case 8 | 9 | 10:  # An attribute's number, which no type has to follow.
            kind = rng.choice(sorted(set(SETTING.findall(text))))
            numbers = rf"(?<={re.escape(kind)})\d+"
            return replace_one(numbers, text, lambda _: str(rng.choice([*NUMBERS, 2**31 - 1])), rng)
        case _:
            lines[at] = change_word(line, rng)
    return "\n".join(lines)


def run(command, text):
    """The exit code, or None for a hang, and what it printed."""
    try:
        done = subprocess.run(command, input=text.encode(), capture_output=True, timeout=120)
    except subprocess.TimeoutExpired:
        return None, "", "it hangs"
    return (
        done.returncode,
        done.stdout.decode(errors="replace"),
        done.stderr.decode(errors="replace"),
    )


def find_fault(command, texts):
    """The first of these texts that ends in neither a result nor a diagnostic, and how it ends."""
    code, _, errors = run(command, "\n// -----\n".join(texts))
    if code in (0, 1) and "internal error" not in errors:
        return None
    if len(texts) == 1:
        return texts[0], f"exit code {code}: {errors[-300:]}"
    half = len(texts) // 2
    return find_fault(command, texts[:half]) or find_fault(command, texts[half:])


def try_case(options, seed):
    """Reports and keeps a finding. Gives whether there is one."""
    rng = random.Random(seed)
    text = Function(rng, SIZES, rng.choice([FEATURES, FEATURES, []])).write()
    target = rng.choice(options.targets)
    done = rng.randint(1, LAST_WITH_TILE_OPS + 1)
    first = [f"--gg-select-config=target={target}", *PASSES[:done]]
    code, printed, errors = run(["gg-opt", *first], text)
    later = ["gg-opt", "--no-limits", "--mlir-disable-threading", "-o", "/dev/null", *PASSES[done:]]
    if code == 0:
        code, _, errors = run(later, printed)
    if code != 0:
        fault = text, f"the sound function is refused: {errors[:300]}"
    else:
        texts = [damage(printed, rng) for _ in range(options.damages)]
        if options.llvm:
            later = ["gg-compile", "-", f"--target={target}", "--emit=asm"]
            fault = next(filter(None, (find_fault(later, [one]) for one in texts)), None)
        else:
            fault = find_fault([*later, "--split-input-file"], texts)
    if fault:
        (options.keep / f"tiles-{seed}.mlir").write_text(f"// {' '.join(later)}\n{fault[0]}")
        print(f"case {seed} on {target}, after {PASSES[done - 1]}: {fault[1]}", flush=True)
    return bool(fault)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first case's seed")
    parser.add_argument("--cases", type=int, default=300)
    parser.add_argument("--damages", type=int, default=30, help="the damaged copies of each case")
    parser.add_argument("--targets", nargs="+", default=TARGETS)
    parser.add_argument("--llvm", action="store_true", help="compile each copy to assembly")
    parser.add_argument("--keep", type=Path, default=Path(), help="the folder for findings")
    parser.add_argument("--jobs", type=int, default=1, help="the cases that run at a time")
    options = parser.parse_args()
    options.keep.mkdir(parents=True, exist_ok=True)
    seeds = range(options.first, options.first + options.cases)
    with ThreadPoolExecutor(options.jobs) as pool:
        findings = sum(pool.map(partial(try_case, options), seeds))
    print(f"{options.cases} cases of {options.damages} damages each, {findings} findings")
    return int(findings > 0)


if __name__ == "__main__":
    sys.exit(main())
