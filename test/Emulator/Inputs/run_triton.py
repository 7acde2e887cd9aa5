"""Runs kernels that gg did not write on the emulator, and compares them with NumPy."""

import subprocess
import sys
from pathlib import Path

import numpy as np

sys.dont_write_bytecode = True

from intrinsics import to_intrinsics  # noqa: E402
from triton_kernels import TARGETS, Case, compile_case  # noqa: E402

CASES = [
    Case("sm_100a", "bf16", 128, 64),
    Case("sm_100a", "f16", 256, 64, turned=True),
    Case("sm_100a", "e4m3", 128, 128, turned=True),
    Case("sm_100a", "e4m3", 256, 128, scale="e8m0"),
    Case("sm_100a", "e2m1", 128, 128, scale="e8m0"),
    Case("sm_100a", "e2m1", 128, 256, scale="e4m3", block=16),
    Case("sm_100a", "e4m3", 128, 128, steps=1, scale="e8m0"),
    Case("sm_100a", "bf16", 64, 64, steps=1, blocks=2),
    Case("gfx950", "bf16", 128, 64, turned=True),
    Case("gfx950", "e4m3", 128, 128, turned=True),
]
# Their sums are exact in f32.
VALUES = np.array([0.5, 1, 2, -0.5, -1, -2])
CODES = {
    "bf16": np.uint16([0x3F00, 0x3F80, 0x4000, 0xBF00, 0xBF80, 0xC000]),
    "f16": np.float16(VALUES),
    "e4m3": np.uint8([0x30, 0x38, 0x40, 0xB0, 0xB8, 0xC0]),
    "e2m1": np.uint8([1, 2, 4, 9, 10, 12]),
    "e8m0": np.uint8([126, 127, 128]),
}


def make_operand(case, rows, rng):
    """The bytes of its data and of its scales, and its values."""
    k = case.steps * case.step
    picks, powers = rng.integers(6, size=(rows, k)), rng.integers(3, size=(rows, k // case.block))
    data, values = CODES[case.element][picks], VALUES[picks]
    if case.element == "e2m1":
        data = data[:, ::2] | data[:, 1::2] << 4
    if case.scale:
        values = values * VALUES[powers].repeat(case.block, 1)
    scales = CODES[case.scale or "e8m0"][powers]
    return (data.T if case.turned else data).tobytes(), scales.tobytes(), values


def check(case, tool, file):
    rng = np.random.default_rng(0)
    (a, a_scale, left), (b, b_scale, right) = (
        make_operand(case, rows, rng) for rows in (case.m, case.n)
    )
    parts = [a, b, a_scale, b_scale]
    kernel = compile_case(case)
    offsets = np.cumsum([0, *map(len, parts[:-1])])
    file.write_text(to_intrinsics(kernel.asm["llir"], offsets, case.blocks))
    threads = kernel.metadata.num_warps * TARGETS[case.target].warp_size
    sizes = threads, case.blocks, kernel.metadata.shared, case.m * case.n
    for seed in range(2):
        command = [tool, file, case.target, *map(str, sizes), str(seed)]
        run = subprocess.run(command, input=b"".join(parts), stdout=subprocess.PIPE, check=True)
        np.testing.assert_array_equal(
            np.frombuffer(run.stdout, np.float32).reshape(case.m, case.n), left @ right.T
        )
    return file.read_text()


if __name__ == "__main__":
    used = set()
    for case in CASES:
        print(case, file=sys.stderr, flush=True)
        module = check(case, sys.argv[1], Path(sys.argv[2]))
        used |= {
            line.split("@")[1].split("(")[0]
            for line in module.splitlines()
            if line.startswith("declare")
        }
    print(*sorted(used), sep="\n")
