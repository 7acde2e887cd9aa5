#!/usr/bin/env python3
"""What can be counted in AMD kernels without a card. docs/amd.md explains the columns."""

import argparse
import itertools
import json
import re
import subprocess
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
TARGETS = ["gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"]
ENTRIES = ["forward", "input_gradient", "weight_gradient", "decode"]

# The first that fits an instruction is its kind.
KINDS = {
    "matrix": r"v_(mfma|wmma)_",
    "lds": r"ds_",
    "memory": r"(buffer|global|flat|scratch)_",
    "vector": r"v_",
    "wait": r"s_(wait|nop|barrier|delay_alu|clause|setprio)",
    "scalar": r"s_",
}
LOAD_WAIT = re.compile(
    r"vmcnt\((\d+)\)|s_wait_loadcnt 0x(\w+)|s_wait_loadcnt_dscnt 0x(\w*?)\w{1,2}$"
)


def kind_of(instruction: str) -> str:
    return next(kind for kind, pattern in KINDS.items() if re.match(pattern, instruction))


def count_products(loop: list[str]) -> int:
    return sum(kind_of(instruction) == "matrix" for instruction in loop)


@dataclass
class Assembly:
    """A kernel as LLVM prints it, with the comments that say which loop a block is in."""

    text: str

    def number(self, key: str) -> int:
        """A field of the metadata, or of the summary in comments."""
        (value,) = re.findall(rf"^[ ;-]*\.?{key}: +(\d+)", self.text, re.MULTILINE)
        return int(value)

    def loops(self) -> list[list[str]]:
        """Each loop's instructions from its header on, without those of the loops within it."""
        blocks = re.split(r"^(?:\.LBB\d+_|; %bb\.)(\d+):", self.text, flags=re.MULTILINE)
        before: defaultdict[str, list[str]] = defaultdict(list)
        loops: dict[str, list[str]] = {}
        for label, block in zip(blocks[1::2], blocks[2::2], strict=True):
            instructions = re.findall(r"^\t([a-z][^;\n]*?) *(?:;.*)?$", block, re.MULTILINE)
            if "Loop Header" in block:
                loops[label] = instructions
            elif member := re.search(r"in Loop: Header=BB\d+_(\d+)", block):
                loops.get(member[1], before[member[1]]).extend(instructions)
        return [instructions + before[label] for label, instructions in loops.items()]

    def main_loop(self) -> list[str]:
        """The K loop of the widest tile."""
        return max(self.loops(), key=count_products)

    def spills(self) -> int:
        return self.number("vgpr_spill_count") + self.number("sgpr_spill_count")

    def waterfalls(self) -> int:
        """Loops that take the lanes' buffer resources one at a time."""
        shape = r"v_readfirstlane.*s_and_saveexec.*buffer_.*s_xor_b\d+ exec.*s_cbranch_execnz"
        return sum(bool(re.match(shape, " ".join(loop))) for loop in self.loops())


def load_distance(loop: list[str]) -> int:
    """The fewest matrix instructions between a load from global memory and the wait for it."""
    issued, distances = 0, []
    pending: list[int] = []
    for instruction in loop * 3:
        if kind_of(instruction) == "matrix":
            issued += 1
        elif re.match(r"(buffer|global)_load", instruction):
            pending.append(issued)
        elif wait := LOAD_WAIT.search(instruction):
            left = int(wait[1]) if wait[1] else int(wait[2] or wait[3] or "0", 16)
            while len(pending) > left:
                distances.append(issued - pending.pop(0))
    return min(distances, default=0)


def run(*command: object) -> str:
    done = subprocess.run([str(part) for part in command], stdout=subprocess.PIPE, text=True)
    if done.returncode != 0:
        raise SystemExit(f"{command[0]} failed")
    return done.stdout


def compile_kernel(build: Path, file: Path, entry: str, target: str) -> tuple[Assembly, Any]:
    """The assembly and the launch plan."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "kernel.s")
        options = f"--entry={entry}", f"--target={target}", "--emit=asm", "-o", output
        run(build / "bin/gg-compile", file, *options)
        return Assembly(output.read_text()), json.loads(Path(f"{output}.json").read_bytes())


def describe(build: Path, file: Path, entry: str, target: str) -> list[object]:
    assembly, plan = compile_kernel(build, file, entry, target)
    loop = assembly.main_loop()
    counts = Counter(map(kind_of, loop))
    report = run(build / "test/Unit/gg-bank-conflicts", file, entry, target, 128)
    reads, read_conflicts, writes, write_conflicts = map(int, report.split())
    return [
        target,
        entry.replace("_", " "),
        assembly.number("vgpr_count"),
        assembly.spills(),
        plan["shared_bytes"] // 1024,
        assembly.number("Occupancy"),
        counts["matrix"],
        *(f"{counts[kind] / counts['matrix']:.2f}" for kind in list(KINDS)[1:]),
        load_distance(loop),
        assembly.waterfalls(),
        f"{read_conflicts / reads:.0%} / {write_conflicts / writes:.0%}",
    ]


def print_table(head: list[str], rows: Iterable[list[object]]) -> None:
    print("|", " | ".join(head), "|\n" + "|---" * len(head) + "|")
    for cells in rows:
        print("|", " | ".join(map(str, cells)), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, default=ROOT / "benchmarks/expert_layer.mlir")
    parser.add_argument("--target", nargs="+", choices=TARGETS, default=TARGETS)
    parser.add_argument("--entry", nargs="+", default=ENTRIES)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    args = parser.parse_args()
    run("cmake", "--build", args.build, "--target", "gg-programs", "gg-bank-conflicts")

    head = ["target", "kernel", "registers", "spills", "LDS KiB", "waves", *KINDS]
    head += ["load distance", "waterfalls", "conflicts"]
    kernels = itertools.product(args.target, args.entry)
    print_table(head, (describe(args.build, args.file, entry, target) for target, entry in kernels))


if __name__ == "__main__":
    main()
