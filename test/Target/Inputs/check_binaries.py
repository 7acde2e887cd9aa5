"""Compiles the kernels of an expert layer for one target, and reads each binary."""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

BENCHMARKS = Path(__file__).parents[3] / "benchmarks"
sys.path.insert(0, str(BENCHMARKS))
sys.dont_write_bytecode = True

import amd_counts  # noqa: E402

SOURCE = BENCHMARKS / "expert_layer.mlir"


def run(*command):
    done = subprocess.run([str(part) for part in command], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def only(pattern, text):
    found = set(re.findall(pattern, text))
    assert len(found) == 1, f"{pattern} matches {found}"
    return found.pop()


def require_instructions(code, instructions):
    for instruction in instructions:
        assert instruction in code, f"there is no {instruction}"


def check_hsaco(binary, plan, shared_bytes, instructions):
    notes = run("llvm-readelf", "--notes", binary)
    number = amd_counts.Assembly(notes).number
    assert only(r"amdhsa.target: +(\S+)", notes) == f"amdgcn-amd-amdhsa--{plan['target']}"
    assert only(r"\.name: +(\S+)", notes) == plan["entry"]
    assert number("kernarg_segment_size") == plan["argument_bytes"]
    assert number("max_flat_workgroup_size") == plan["threads"]
    assert number("group_segment_fixed_size") == plan["shared_bytes"]
    assert plan["shared_bytes"] * plan["blocks_per_multiprocessor"] <= shared_bytes
    assert number("vgpr_spill_count") == number("sgpr_spill_count") == 0
    assert number("private_segment_fixed_size") == 0
    require_instructions(run("llvm-objdump", "-d", binary), instructions)

    # RDNA's work-group processor and CDNA's compute unit have four SIMDs each.
    waves = plan["threads"] * plan["blocks_per_multiprocessor"] / number("wavefront_size") / 4
    entry = plan["entry"].removeprefix("gg_")
    assembly = amd_counts.Assembly(compile_kernel(entry, plan["target"], "--emit=asm"))
    assert assembly.number("Occupancy") >= waves, "the plan's blocks do not all fit at once"
    assert assembly.waterfalls() == 0
    for loop in assembly.loops():
        products = amd_counts.count_products(loop)
        assert amd_counts.load_distance(loop) >= products // 3, "loads do not overlap products"


def check_cubin(binary, plan, shared_bytes, instructions, log):
    assert not re.search(r"C75\d\d", log), log
    assert only(r"(\d+) bytes stack frame, (\d+) bytes spill stores", log) == ("0", "0"), log
    usage, elf = run("cuobjdump", "-res-usage", binary), run("cuobjdump", "-elf", binary)

    def attribute(name):
        return int(only(rf"EIATTR_{name}\n.*\n\s*Value:\s*(\w+)", elf), 16)

    assert only(r"Function (\w+):", usage) == plan["entry"]
    assert only(r"\bsm=(\d+)", elf) == only(r"\d+", plan["target"])
    assert int(only(r"Ordinal : 0x0.*Size +: (\w+)", elf), 16) == plan["argument_bytes"]
    assert attribute("REQNTID") == plan["threads"]
    assert only(r"STACK:(\d+)", usage) == only(r"LOCAL:(\d+)", usage) == "0"
    # The driver keeps 1 KiB of each block's shared memory, and deals out registers in eights.
    blocks, registers = plan["blocks_per_multiprocessor"], int(only(r"REG:(\d+)", usage))
    assert (plan["shared_bytes"] + 1024) * blocks <= shared_bytes
    assert -(-registers // 8) * 8 * plan["threads"] * blocks <= 65536
    require_instructions(run("nvdisasm", "-c", binary), instructions)


def compile_kernel(entry, target, *options):
    return run("gg-compile", SOURCE, f"--entry={entry}", f"--target={target}", *options)


def main(target, shared_kib, *instructions):
    """`shared_kib` is a multiprocessor's, from the vendor's documents."""
    for entry in amd_counts.ENTRIES:
        print(entry, flush=True)
        with tempfile.TemporaryDirectory() as folder:
            binary = Path(folder, "kernel")
            log = compile_kernel(entry, target, "-v", "-o", binary)
            plan = json.loads(binary.with_suffix(".json").read_bytes())
            assert plan["target"] == target
            if target.startswith("gfx"):
                check_hsaco(binary, plan, int(shared_kib) << 10, instructions)
            else:
                check_cubin(binary, plan, int(shared_kib) << 10, instructions, log)


if __name__ == "__main__":
    main(*sys.argv[1:])
