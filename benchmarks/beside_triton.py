#!/usr/bin/env python3
"""The K loops of Blackwell and gfx950 beside Triton's for the same tile, counted without a card."""

import json
import re
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

import amd_counts
from amd_counts import KINDS, ROOT, Assembly, run

BUILD, LAYER = ROOT / "build", ROOT / "benchmarks/expert_layer.mlir"


def in_bulk(a: tl.tensor, b: tl.tensor, out: tl.tensor, k: tl.tensor) -> None:
    m, n = tl.program_id(0) * 128, tl.program_id(1) * 256
    sums = tl.zeros((128, 256), tl.float32)
    for start in tl.range(0, k, 64, warp_specialize=True):
        sums = tl.dot(a.load([m, start]), b.load([n, start]).T, sums)
    out.store([m, n], sums.to(tl.bfloat16))


def by_lanes(
    a: tl.tensor, b: tl.tensor, out: tl.tensor, k: tl.tensor, turned: tl.constexpr
) -> None:
    m = tl.program_id(0) * 256 + tl.arange(0, 256)[:, None]
    n = tl.program_id(1) * 256 + tl.arange(0, 256)[None, :]
    sums = tl.zeros((256, 256), tl.float32)
    for start in range(0, k, 64):
        at = start + tl.arange(0, 64)
        left = tl.load(a + (at[None, :] * 2048 + m if turned else m * 2048 + at[None, :]))
        right = tl.load(b + (at[:, None] * 2048 + n if turned else n * 2048 + at[:, None]))
        sums = tl.dot(left, right, sums)
    tl.store(out + m * 2048 + n, sums.to(tl.bfloat16))


def compile_triton(
    kernel: Any, types: list[str], constants: dict[str, bool], target: Any, **options: int
) -> Any:
    signature = dict(zip(("a", "b", "out", "k"), [*types, "i32"], strict=True))
    facts = [["tt.divisibility", 16], ["tt.pointer_range", 32]]
    known = {(place,): facts for place, type in enumerate(types) if type.startswith("*")}
    signature |= dict.fromkeys(constants, "constexpr")
    source = triton.compiler.ASTSource(triton.jit(kernel), signature, constants, known)
    return triton.compile(source, target, options)


def find_loop(code: str, opcode: str) -> list[str]:
    """The innermost loop around such an instruction; of several, the longest."""
    lines = re.findall(r"^\s*/\*\w{4,}\*/\s+(.*?) *;|^(\.L\w+):", code, re.MULTILINE)
    labels = {label: place for place, (_, label) in enumerate(lines) if label}
    jumps = ((re.search(r"BRA.*\((\.L\w+)\)", text), end) for end, (text, _) in enumerate(lines))
    loops = [range(labels[jump[1]], end + 1) for jump, end in jumps if jump]
    around = (
        min((loop for loop in loops if place in loop), key=len)
        for place, (text, _) in enumerate(lines)
        if opcode in text
    )
    return [lines[place][0] for place in max(around, key=len) if lines[place][0]]


def count_cubin(cubin: Path, shared_bytes: int, stages: int) -> list[object]:
    code, usage = run("nvdisasm", "-c", cubin), run("cuobjdump", "-res-usage", cubin)
    issuer, producer = find_loop(code, "UTCHMMA"), find_loop(code, "UTMALDG")
    products = sum("UTCHMMA" in line for line in issuer)
    copies = sum("UTMALDG" in line for line in producer)
    (stack,) = re.findall(r"STACK:(\d+)", usage)
    return [stages, shared_bytes // 1024, stack, products, len(issuer), copies, len(producer)]


def count_blackwell(folder: Path) -> list[list[object]]:
    rows: list[list[object]] = []
    source, cubin = folder / "layer.mlir", folder / "kernel"
    for name, blocks, stages in (("gg, a pair", 2, 6), ("gg, one block", 1, 4)):
        pins = f"{{config = {{cluster = {blocks}, stages = {stages}}}, expected_rows"
        source.write_text(LAYER.read_text().replace("{expected_rows", pins))
        run(BUILD / "bin/gg-compile", source, "--entry=forward", "--target=sm_100a", "-o", cubin)
        plan = json.loads(cubin.with_suffix(".json").read_bytes())
        rows.append([name, *count_cubin(cubin, plan["shared_bytes"], stages)])
    types = [f"tensordesc<bf16[{box}]>" for box in ("128, 64", "256, 64", "128, 256")]
    kernel = compile_triton(in_bulk, types, {}, GPUTarget("cuda", 100, 32), num_stages=4)
    cubin.write_bytes(kernel.asm["cubin"])
    return [*rows, ["Triton", *count_cubin(cubin, kernel.metadata.shared, 4)]]


def count_assembly(assembly: Assembly, shared_bytes: int) -> list[object]:
    loop = assembly.main_loop()
    counts = Counter(map(amd_counts.kind_of, loop))
    resources = assembly.number("vgpr_count"), assembly.spills(), shared_bytes // 1024
    return [*resources, *(counts[kind] for kind in KINDS), amd_counts.load_distance(loop)]


def count_gfx950() -> list[list[object]]:
    triton.knobs.amd.use_async_copy = triton.knobs.amd.use_block_pingpong = True
    rows: list[list[object]] = []
    for entry, turned in (("forward", False), ("weight_gradient", True)):
        name = entry.replace("_", " ")
        assembly, plan = amd_counts.compile_kernel(BUILD, LAYER, entry, "gfx950")
        rows.append([f"gg, {name}", *count_assembly(assembly, plan["shared_bytes"])])
        kernel = compile_triton(
            by_lanes, ["*bf16"] * 3, {"turned": turned}, GPUTarget("hip", "gfx950", 64),
            num_warps=8, num_stages=2, matrix_instr_nonkdim=16,
        )  # fmt: skip
        theirs = count_assembly(Assembly(kernel.asm["amdgcn"]), kernel.metadata.shared)
        rows.append([f"Triton, {name}", *theirs])
    return rows


def main() -> None:
    head = ["sm_100a", "stages", "shared KiB", "spilled bytes", "products", "issuer", "copies"]
    with tempfile.TemporaryDirectory() as folder:
        amd_counts.print_table([*head, "producer"], count_blackwell(Path(folder)))
    print()
    head = ["gfx950", "registers", "spills", "LDS KiB", *KINDS, "load distance"]
    amd_counts.print_table(head, count_gfx950())


if __name__ == "__main__":
    main()
