"""Compiles the kernels of an expert layer for one target, and reads each binary."""

import argparse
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
# The types of the data and of the scales, the k of a block, and its features in the weights.
FORMATS = {
    "fp8": ("f8E4M3FN", "f32", 128, 1),
    "fp8_128x128": ("f8E4M3FN", "f32", 128, 128),
    "mxfp8": ("f8E4M3FN", "f8E8M0FNU", 32, 1),
    "mxfp4": ("f4E2M1FN", "f8E8M0FNU", 32, 1),
    "nvfp4": ("f4E2M1FN", "f8E4M3FN", 16, 1),
}
QUANTIZED = """
func.func @{entry}(%x: !x, %xs: !xs, %w: !w, %ws: !ws, %ends: tensor<8xi32>)
    -> tensor<?x1536xbf16> {{
  %a = grouped_mm.dequantize %x, %xs block [1, {block}] : !x, !xs -> tensor<?x2048xbf16>
  %b = grouped_mm.dequantize %w, %ws block [{block}, {features}]
      : !w, !ws -> tensor<8x2048x1536xbf16>
  %y = grouped_mm.matmul %a, %b offsets %ends : tensor<8xi32> tail zero {{expected_rows = {rows}}}
      : tensor<?x2048xbf16>, tensor<8x2048x1536xbf16> -> tensor<?x1536xbf16>
  return %y : tensor<?x1536xbf16>
}}
"""
ROWS = {"forward": 16384, "decode": 32}


def write_quantized(format, weights_only):
    """The layer's forward and decode kernels, with both operands or the weights in a format."""
    data, scale, block, features = FORMATS[format]
    function = QUANTIZED
    if weights_only:
        function = re.sub(r"  %a = .*\n", "", function)
        function = function.replace("%x: !x, %xs: !xs", "%a: tensor<?x2048xbf16>")
    return f"""
!x = tensor<?x2048x{data}>
!xs = tensor<?x{2048 // block}x{scale}>
!w = tensor<8x2048x1536x{data}, #grouped_mm.layout<column_major>>
!ws = tensor<8x{2048 // block}x{1536 // features}x{scale}, #grouped_mm.layout<column_major>>
""" + "".join(
        function.format(entry=entry, rows=rows, block=block, features=features)
        for entry, rows in ROWS.items()
    )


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
        assert re.search(instruction, code), f"there is no {instruction}"


def check_hsaco(binary, plan, shared_bytes, instructions, source):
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
    assembly = amd_counts.Assembly(compile_kernel(source, entry, plan["target"], "--emit=asm"))
    assert assembly.number("Occupancy") >= waves, "the plan's blocks do not all fit at once"
    assert assembly.waterfalls() == 0
    for loop in assembly.loops():
        products = amd_counts.count_products(loop)
        assert amd_counts.load_distance(loop) >= products // 3, "loads do not overlap products"


def check_cubin(binary, plan, shared_bytes, instructions, log):
    assert not re.search(r"C75\d\d|warning", log), log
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
    if instructions:
        require_instructions(run("nvdisasm", "-c", binary), instructions)


def compile_kernel(source, entry, target, *options):
    return run("gg-compile", source, f"--entry={entry}", f"--target={target}", *options)


def main(folder):
    parser = argparse.ArgumentParser()
    parser.add_argument("target")
    parser.add_argument("shared_kib", type=int, help="a multiprocessor's, from the vendor")
    parser.add_argument("instructions", nargs="*", help="patterns that the code must hold")
    parser.add_argument("--format", choices=FORMATS)
    parser.add_argument("--weights-only", action="store_true", help="keep the tokens in bf16")
    parser.add_argument("--source", type=Path, help="another file, all of whose functions count")
    options = parser.parse_args()
    source, entries, binary = SOURCE, amd_counts.ENTRIES, folder / "kernel"
    if options.format:
        source, entries = folder / "quantized.mlir", ROWS
        source.write_text(write_quantized(options.format, options.weights_only))
    elif options.source:
        source = options.source
        entries = re.findall(r"func.func @(\w+)", source.read_text())
    for entry in entries:
        print(entry, flush=True)
        log = compile_kernel(source, entry, options.target, "-v", "-o", binary)
        plan = json.loads(binary.with_suffix(".json").read_bytes())
        assert plan["target"] == options.target
        if options.target.startswith("gfx"):
            check_hsaco(binary, plan, options.shared_kib << 10, options.instructions, source)
        else:
            check_cubin(binary, plan, options.shared_kib << 10, options.instructions, log)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
