#!/usr/bin/env python3
"""Pinning any of the compiler's own choices, alone or with others, must change no other choice."""

import itertools
import random
import re
import subprocess
import sys

from functions import FEATURES, Function

TARGETS = ["cpu", "sm_80", "sm_90a", "sm_100a", "sm_120a", "gfx942", "gfx950", "gfx1201"]
SIZES = [64, 256, 576, 2048, 4096]
ROWS_OF_A_GROUP = [0, 4, 64, 128, 1024]
COLUMNS = "#grouped_mm.layout<column_major>"
USUAL = [
    ("?x4096xbf16", f"8x4096x512xbf16, {COLUMNS}", "?x512xbf16"),
    (f"512x?xbf16, {COLUMNS}", "?x576xbf16", "8x512x576xbf16"),
]
CONFIG = re.compile(r"config = \{([^}]*)\}")


def select(text, target):
    command = ["gg-opt", f"--gg-select-config=target={target}"]
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def write_all(rng):
    """Functions with a gap for PINS: the usual products for each range of rows, and random ones."""
    for (a, b, y), rows in itertools.product(USUAL, ROWS_OF_A_GROUP):
        a, b, y = (f"tensor<{type}>" for type in (a, b, y))
        yield f"""func.func @f(%a: {a}, %b: {b}, %ends: tensor<8xi32>) -> {y} {{
          %y = grouped_mm.matmul %a, %b offsets %ends : tensor<8xi32>
              {{PINS expected_rows = {8 * rows}}} : {a}, {b} -> {y}
          return %y : {y}
        }}"""
    for rows in ROWS_OF_A_GROUP * 3:
        function = Function(rng, SIZES, FEATURES)
        text = re.sub(r" \{expected_rows = \d+\}", "", function.write())
        rows *= function.sizes["G"]
        yield text.replace("\n      :", f" {{PINS expected_rows = {rows}}}\n      :")


def main():
    changed = tried = 0
    for target in TARGETS:
        rng = random.Random(target)
        texts = list(write_all(rng))
        free = "".join(f"module {{ {text.replace('PINS', '')} }}" for text in texts)
        cases = []
        for text, chosen in zip(texts, CONFIG.findall(select(free, target)), strict=True):
            entries = chosen.split(", ")
            for pins in [*([entry] for entry in entries), rng.sample(entries, 5), entries]:
                cases.append((text.replace("PINS", f"config = {{{', '.join(pins)}}},"), chosen))
        pinned = select("".join(f"module {{ {text} }}" for text, _ in cases), target)
        for (text, chosen), found in zip(cases, CONFIG.findall(pinned), strict=True):
            tried += 1
            if found != chosen:
                changed += 1
                print(f"on {target}:\n{text}gets {found}\ninstead of {chosen}\n")
    print(f"{tried} pins, {changed} changed another choice")
    return int(changed > 0)


if __name__ == "__main__":
    sys.exit(main())
