"""Products of one tile, which Triton compiles without a card."""

from typing import NamedTuple

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon._runtime import GluonASTSource
from triton.experimental.gluon.language.nvidia import blackwell

POINTERS = {"bf16": "*bf16", "f16": "*fp16", "e4m3": "*fp8e4nv", "e2m1": "*u8", "e8m0": "*u8"}
TARGETS = {"sm_100a": GPUTarget("cuda", 100, 32), "gfx950": GPUTarget("hip", "gfx950", 64)}


class Case(NamedTuple):
    target: str
    element: str
    n: int
    step: int
    """The k of a step."""
    steps: int = 3
    turned: bool = False
    """Both operands lie with k as their outer dimension."""
    scale: str | None = None
    block: int = 32
    blocks: int = 1
    """A pair shares a tile of twice the rows."""

    @property
    def m(self):
        return 128 * self.blocks


@triton.jit
def load(x, start, ROWS: tl.constexpr, STEP: tl.constexpr, K: tl.constexpr, TURNED: tl.constexpr):
    rows, k = tl.arange(0, ROWS)[:, None], start + tl.arange(0, STEP)[None, :]
    return tl.load(x + (k * ROWS + rows if TURNED else rows * K + k))


@triton.jit
def in_steps(
    a, b, a_scale, b_scale, out,
    M: tl.constexpr, N: tl.constexpr, STEPS: tl.constexpr, STEP: tl.constexpr, TURNED: tl.constexpr,
    ELEMENT: tl.constexpr, BLOCKS: tl.constexpr,
):  # fmt: skip
    sums = tl.zeros((M, N), tl.float32)
    for step in range(STEPS):
        left = load(a, step * STEP, M, STEP, STEPS * STEP, TURNED)
        right = load(b, step * STEP, N, STEP, STEPS * STEP, TURNED).T
        if BLOCKS:
            first = load(a_scale, step * BLOCKS, M, BLOCKS, STEPS * BLOCKS, False)
            second = load(b_scale, step * BLOCKS, N, BLOCKS, STEPS * BLOCKS, False)
            sums = tl.dot_scaled(left, first, ELEMENT, right, second, ELEMENT, sums)
        else:
            sums = tl.dot(left, right, sums)
    tl.store(out + tl.arange(0, M)[:, None] * N + tl.arange(0, N)[None, :], sums)


@gluon.jit
def places(ROWS: gl.constexpr, COLUMNS: gl.constexpr, LANES: gl.constexpr):
    rows = gl.arange(0, ROWS, gl.SliceLayout(1, LANES))
    return rows[:, None] * COLUMNS + gl.arange(0, COLUMNS, gl.SliceLayout(0, LANES))[None, :]


@gluon.jit
def stage(x, ROWS: gl.constexpr, K: gl.constexpr, LANES: gl.constexpr, SHARED: gl.constexpr):
    tile = gl.load(x + places(ROWS, K, LANES))
    return gl.allocate_shared_memory(x.dtype.element_ty, [ROWS, K], SHARED, tile)


@gluon.jit
def at_once(
    a, b, a_scale, b_scale, out,
    M: gl.constexpr, N: gl.constexpr, K: gl.constexpr, LANES: gl.constexpr, SHARED: gl.constexpr,
    TILED: gl.constexpr, TENSOR: gl.constexpr, SUMS: gl.constexpr, BARRIER: gl.constexpr,
):  # fmt: skip
    """Gluon reaches what Triton does not choose: pairs, tcgen05.cp, and loads of 16 x 256 bits."""
    left, right = stage(a, M, K, LANES, SHARED), stage(b, N, K, LANES, SHARED).permute((1, 0))
    sums = blackwell.allocate_tensor_memory(gl.float32, [M, N], TENSOR)
    done = gl.allocate_shared_memory(gl.int64, [1], BARRIER)
    blackwell.mbarrier.init(done, 1)
    if TILED is None:
        blackwell.fence_async_shared()
        blackwell.tcgen05_mma(left, right, sums, use_acc=False, mbarriers=[done])
    else:
        first = blackwell.allocate_tensor_memory(
            gl.uint8, [M, 4], blackwell.TensorMemoryScalesLayout()
        )
        second = blackwell.allocate_tensor_memory(
            gl.uint8, [N, 4], blackwell.TensorMemoryScalesLayout()
        )
        of_a, of_b = stage(a_scale, M, 4, LANES, TILED), stage(b_scale, N, 4, LANES, TILED)
        blackwell.fence_async_shared()
        blackwell.tcgen05_copy(of_a, first)
        blackwell.tcgen05_copy(of_b, second)
        blackwell.tcgen05_mma_scaled(
            left, right, sums, first, second, "e4m3", "e4m3", use_acc=False, mbarriers=[done]
        )
    blackwell.mbarrier.wait(done, 0)
    gl.store(out + places(M, N, SUMS), sums.load(SUMS))


def choose_layouts(case):
    pair = case.blocks > 1
    blocks = [[1, 0]] if pair else []
    tensor = blackwell.TensorMemoryLayout((128, case.n), 1, (2, 1) if pair else None, pair)
    tiled = [[0, 1], [0, 2], [32, 0], [64, 0], *([1 << bit, 0] for bit in range(5))]
    return {
        "LANES": gl.BlockedLayout([1, 4], [32, 1], [4, 1], [1, 0], blocks),
        "SHARED": gl.NVMMASharedLayout(128, 8 if case.scale else 16, cga_layout=blocks),
        "TILED": gl.SharedLinearLayout(tiled) if case.scale else None,
        "TENSOR": tensor,
        "SUMS": blackwell.get_tmem_reg_layout(
            gl.float32, (case.m, case.n), tensor, 4, "16x256b", blocks
        ),
        "BARRIER": blackwell.mbarrier.MBarrierLayout([[0]] if pair else None),
    }


def compile_case(case):
    data, scale = POINTERS[case.element], POINTERS[case.scale or "e8m0"]
    pointers = {"a": data, "b": data, "a_scale": scale, "b_scale": scale, "out": "*fp32"}
    constants = {"M": case.m, "N": case.n}
    if case.steps == 1:
        kind, kernel = GluonASTSource, at_once
        constants |= {"K": case.step} | choose_layouts(case)
    else:
        kind, kernel = triton.compiler.ASTSource, in_steps
        constants |= {"STEPS": case.steps, "TURNED": case.turned, "ELEMENT": case.element}
        constants["STEP"] = case.step // (2 if case.element == "e2m1" else 1)
        constants["BLOCKS"] = case.step // case.block if case.scale else 0
    facts = [["tt.divisibility", 16], ["tt.pointer_range", 32]]
    signature = pointers | dict.fromkeys(constants, "constexpr")
    source = kind(kernel, signature, constants, {(place,): facts for place in range(len(pointers))})
    options = {"num_warps": 4, "num_stages": 2, "num_ctas": case.blocks}
    if case.target == "gfx950":
        triton.knobs.amd.use_async_copy = True
        options["matrix_instr_nonkdim"] = 16
    return triton.compile(source, TARGETS[case.target], options)
