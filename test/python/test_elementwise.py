"""The kernel of a `linalg.generic`: copies between layouts, and bodies of every kind."""

import os
import random

import pytest
import torch

import gg
import gg.torch
from support import BF16, DEVICE, EMULATED, F16, F32, assert_exact, integers, normal

pytestmark = pytest.mark.emulated

I8, I32, I64, FP8 = torch.int8, torch.int32, torch.int64, torch.float8_e4m3fn
NAMES = {BF16: "bf16", F16: "f16", F32: "f32", I32: "i32", I64: "i64", FP8: "f8E4M3FN"}
WORDS = {1: I8, 2: torch.int16, 4: I32, 8: I64}
GUARD = 0x7F
SEEDS = int(os.environ.get("GG_TEST_SEEDS", "24"))


def tensor(shape, element, order=None, align=16):
    layout = f", #grouped_mm.layout<{order}_major, align = {align}>" if order else ""
    return f"tensor<{shape}x{NAMES.get(element, element)}{layout}>"


def element_of(type_):
    return type_.split(",")[0].rstrip(">").split("x")[-1]


def compile_(loops, ins, outs, body, others=(), before=""):
    """`ins` are (type, map); the arguments are %t0, %t1, ... and their elements %e0, %e1, ...."""
    types = [type_ for type_, _ in ins] + list(outs)
    maps = [indices for _, indices in ins] + [loops] * len(outs)

    def group(first, last):
        names = ", ".join(f"%t{i}" for i in range(first, last))
        return f"({names} : {', '.join(types[first:last])})" if names else "()"

    arguments = ", ".join(f"%t{i}: {type_}" for i, type_ in enumerate([*types, *others]))
    elements = ", ".join(f"%e{i}: {element_of(type_)}" for i, type_ in enumerate(types))
    results = ", ".join(f"%r{i}" for i in range(len(outs)))
    parallel = ", ".join('"parallel"' for _ in loops.split(","))
    text = f"""func.func @f({arguments}) -> ({", ".join(outs)}) {{
      {before}
      {results} = linalg.generic {{iterator_types = [{parallel}],
          indexing_maps = [{", ".join(f"affine_map<({loops}) -> ({m})>" for m in maps)}]}}
          {"ins" + group(0, len(ins)) if ins else ""} outs{group(len(ins), len(types))} {{
      ^bb0({elements}):
        {body}
      }} -> ({", ".join(outs)})
      return {results} : {", ".join(outs)}
    }}"""
    return compile_text(text)


def compile_text(text):
    if EMULATED:
        return gg.compile(text, target=os.environ["GG_EMULATE"], emulate=True)
    return gg.compile(text, target="cpu") if DEVICE == "cpu" else gg.compile(text)


def guarded(shape, dtype, order="row", align=16):
    """A view with no more alignment than that, and the bytes that it lies within."""
    size = dtype.itemsize
    unit = max(align // size, 1)
    stored = list(shape)
    if order == "column":
        stored[-2:] = stored[-1], stored[-2]
    pitch = (stored[-1] // unit + 2 | 1) * unit
    padded = [extent + 1 for extent in stored[:-1]] + [pitch]
    count = torch.Size(padded).numel()
    memory = torch.full(((count + unit) * size,), GUARD, dtype=torch.uint8, device=DEVICE)
    view = memory.view(dtype)[unit:].view(padded)[tuple(slice(extent) for extent in stored)]
    return (view.mT if order == "column" else view), memory


def assert_copies(kernel, shape, dtype, source, result, permutation=None):
    x, _ = guarded(shape, dtype, *source)
    bits = x.view(WORDS[dtype.itemsize])
    bits.copy_(torch.randint(-120, 120, shape) * (1 + 256 * (dtype.itemsize > 1)))
    want = bits.permute(permutation) if permutation else bits
    out, memory = guarded(want.shape, dtype, *result)
    gg.torch.launch(kernel, x, out)
    assert torch.equal(out.view(bits.dtype), want)
    out.view(bits.dtype).copy_(memory[: dtype.itemsize].view(bits.dtype))
    assert (memory == GUARD).all()


@pytest.mark.parametrize(
    ("dtype", "source", "result"),
    [
        (BF16, ("row", 16), ("row", 16)),
        (BF16, ("row", 2), ("row", 16)),
        (F32, ("row", 16), ("row", 4)),
        (BF16, ("column", 16), ("row", 16)),
        (F16, ("column", 2), ("row", 16)),
        (F32, ("row", 16), ("column", 16)),
        (FP8, ("column", 16), ("row", 16)),
        (FP8, ("row", 4), ("column", 1)),
        (I64, ("column", 16), ("row", 8)),
    ],
    ids=str,
)
def test_a_copy_between_layouts(dtype, source, result):
    ins, outs = [(tensor("?x?", dtype, *source), "i, j")], [tensor("?x?", dtype, *result)]
    kernel = compile_("i, j", ins, outs, f"linalg.yield %e0 : {NAMES[dtype]}")
    for shape in (0, 5), (5, 0), (1, 1), (300, 3), (3, 300), (64, 64), (16, 17), (147, 203):
        assert_copies(kernel, shape, dtype, source, result)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_random_permutation(seed):
    rng = random.Random(seed)
    rank, dtype = rng.randint(1, 4), rng.choice(list(NAMES))
    shape = [rng.choice([1, 2, 3, 5]) for _ in range(rank)]
    for dim in rng.sample(range(rank), min(rank, 2)):
        shape[dim] = rng.choice([1, 7, 16, 33, 72])
    permutation = rng.sample(range(rank), rank)
    source, result = (
        (rng.choice(["row", "column"][:rank]), max(rng.choice([1, 4, 8, 16, 16]), dtype.itemsize))
        for _ in range(2)
    )

    def type_of(dims, layout):
        return tensor("x".join(rng.choice(["?", str(shape[d])]) for d in dims), dtype, *layout)

    ins = [(type_of(range(rank), source), ", ".join(f"d{d}" for d in range(rank)))]
    loops, outs = ", ".join(f"d{d}" for d in permutation), [type_of(permutation, result)]
    kernel = compile_(loops, ins, outs, f"linalg.yield %e0 : {NAMES[dtype]}")
    assert_copies(kernel, shape, dtype, source, result, permutation)


def test_tensors_with_no_contiguous_dimension():
    strided, dense, body = (
        tensor("?x?x1", BF16),
        tensor("?x?", BF16, "row"),
        "linalg.yield %e0 : bf16",
    )
    x = integers(37, 120)[:, ::3]
    out = x.new_empty(x.shape)
    pack = compile_("i, j", [(strided, "i, j, 0")], [dense], body)
    gg.torch.launch(pack, x[..., None], out)
    assert_exact(out, x)
    gg.torch.launch(pack, x[:1, :1].expand(37, 40)[..., None], out)
    assert_exact(out, x[:1, :1].expand(37, 40))

    wide, x = x.new_zeros(37, 80), x.contiguous()
    gg.torch.launch(compile_("i, j, k", [(dense, "i, j")], [strided], body), x, wide[:, ::2, None])
    assert_exact(wide, torch.stack([x, torch.zeros_like(x)], -1).flatten(1))


def test_broadcasts_math_and_two_results():
    ins = [
        (tensor("?x?", BF16, "row"), "i, j"),
        (tensor("?", F32), "i"),
        (tensor("?", F32), "j"),
        (tensor("?x?", F32, "row"), "j, i"),
    ]
    body = """%x = arith.extf %e0 : bf16 to f32
        %scaled = math.fma %x, %e1, %e2 : f32
        %sum = arith.addf %scaled, %e3 : f32
        %tanh = math.tanh %sum : f32
        %more = arith.addf %e0, %e5 : bf16
        linalg.yield %tanh, %more : f32, bf16"""
    kernel = compile_("i, j", ins, [tensor("?x?", F32, "row"), tensor("?x?", BF16)], body)
    x, rows, columns = guarded((70, 83), BF16)[0], normal(70, dtype=F32), normal(83, dtype=F32)
    other, out = guarded((83, 70), F32)[0].normal_(), guarded((70, 83), F32)[0]
    sums = integers(70, 83)
    want = sums + x.copy_(integers(70, 83))
    gg.torch.launch(kernel, x, rows, columns, other, out, sums)
    torch.testing.assert_close(out, (x * rows[:, None] + columns + other.T).tanh())
    assert_exact(sums, want)
    with pytest.raises(gg.ArgumentError, match=r"input2: dimension 0 \(B\) is 82, but .* 83"):
        gg.torch.launch(kernel, x, rows, columns[1:], other, out, sums)


def test_an_argument_with_two_maps_must_be_square():
    text = """func.func @f(%x: tensor<?x?xf32>, %out: tensor<?x?xf32>) -> tensor<?x?xf32> {
      %y = linalg.generic {iterator_types = ["parallel", "parallel"], indexing_maps = [
          affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (j, i)>, affine_map<(i, j) -> (i, j)>]}
          ins(%x, %x : tensor<?x?xf32>, tensor<?x?xf32>) outs(%out : tensor<?x?xf32>) {
      ^bb0(%a: f32, %b: f32, %old: f32):
        %d = arith.subf %a, %b : f32
        linalg.yield %d : f32
      } -> tensor<?x?xf32>
      return %y : tensor<?x?xf32>
    }"""
    kernel, x = compile_text(text), normal(70, 70, dtype=F32)
    gg.torch.launch(kernel, x, out := torch.empty_like(x))
    assert_exact(out, x - x.T, F32)
    with pytest.raises(gg.ArgumentError, match="dimension 1"):
        gg.torch.launch(kernel, x[1:], out[1:])


@pytest.mark.parametrize("shift", [0, 8, -3])
def test_an_extract_out_of_bounds_gives_zero(shift):
    source = tensor("?x?", BF16, "row")
    body = f"""%row = arith.index_cast %e0 : i64 to index
        %j = linalg.index 1 : index
        %shift = arith.constant {shift} : index
        %column = arith.addi %j, %shift : index
        %x = tensor.extract %t2[%row, %column] : {source}
        linalg.yield %x : bf16"""
    kernel = compile_("i, j", [(tensor("?", I64), "i")], [source], body, [source])
    x = guarded((9, 43), BF16)[0].copy_(integers(9, 43))
    rows = torch.tensor([3, -1, 8, 9, 1 << 32, 0, 3] + [5] * 40, device=DEVICE)
    out, _ = guarded((len(rows), 53), BF16)
    gg.torch.launch(kernel, rows, out, x)
    padded = torch.nn.functional.pad(x, (-shift, 53 - 43 + shift, 0, 1))
    assert_exact(out, padded[rows.where((rows >= 0) & (rows < 9), 9)])
    gg.torch.launch(kernel, rows, out, x[:0])
    assert not out.any()


def test_loops_branches_and_constants():
    before = """%odd = arith.constant dense<[[10, -20], [30, 4000000000]]> : tensor<2x2xi64>
        %c1 = arith.constant 1 : index
        %length = tensor.dim %t1, %c1 : tensor<?x?xi32>"""
    body = """%i = linalg.index 0 : index
        %c0 = arith.constant 0 : index
        %zero = arith.constant 0 : i64
        %sum = scf.for %j = %c0 to %length step %c1 iter_args(%sofar = %zero) -> i64 {
          %x = tensor.extract %t1[%i, %j] : tensor<?x?xi32>
          %wide = arith.extsi %x : i32 to i64
          %next = arith.addi %sofar, %wide : i64
          scf.yield %next : i64
        }
        %negative = arith.cmpi slt, %sum, %zero : i64
        %y = scf.if %negative -> i64 {
          scf.yield %sum : i64
        } else {
          %entry = tensor.extract %odd[%c1, %i] : tensor<2x2xi64>
          scf.yield %entry : i64
        }
        linalg.yield %y : i64"""
    kernel = compile_("i", [], [tensor("?", I64)], body, [tensor("?x?", I32)], before)
    x = integers(300, 11, dtype=I32)
    x[:3] = 1
    gg.torch.launch(kernel, out := torch.empty(300, dtype=I64, device=DEVICE), x)
    entries = torch.tensor([30, 4000000000] + [0] * 298, device=DEVICE)
    assert_exact(out, x.sum(1).where(x.sum(1) < 0, entries), I64)


@pytest.mark.parametrize("order", ["row", "column"])
def test_fp4_with_scales(order):
    ins = [(tensor("?x?", "f4E2M1FN", order), "i, j"), (tensor("?", "f8E8M0FNU"), "i")]
    body = """%code = arith.extf %e0 : f4E2M1FN to bf16
        %scale = arith.extf %e1 : f8E8M0FNU to bf16
        %y = arith.mulf %code, %scale : bf16
        linalg.yield %y : bf16"""
    kernel = compile_("i, j", ins, [tensor("?x?", BF16, "row")], body)
    packed = guarded((70, 35), torch.uint8)[0].random_(256)
    codes = torch.stack([packed & 15, packed >> 4], -1).flatten(1).long()
    magnitudes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], device=DEVICE)
    values = torch.cat([magnitudes, -magnitudes])[codes]
    if order == "column":
        packed, values = packed.T, values.T
    scales = torch.randint(120, 130, (70,), dtype=torch.uint8, device=DEVICE)
    gg.torch.launch(kernel, packed, scales, out := guarded((70, 70), BF16)[0])
    assert_exact(out, values * 2.0 ** (scales[:, None] - 127.0))


@pytest.mark.parametrize("order", ["row", "column"])
def test_a_scatter_on_its_own(order):
    value, into = tensor("?x?", BF16, order), tensor("?x?", BF16, "row")
    kernel = compile_text(f"""
      func.func @f(%x: {value}, %out: {into}, %rows: tensor<?xi32>) -> {into} {{
        %y = grouped_mm.scatter %x into %out[%rows] : {value}, tensor<?xi32> -> {into}
        return %y : {into}
      }}""")
    x = guarded((70, 45), BF16, order)[0].copy_(integers(70, 45))
    out = guarded((60, 45), BF16)[0].copy_(integers(60, 45))
    rows = torch.randperm(90)[:70].to(I32).to(DEVICE) - 10
    inside, want = (rows >= 0) & (rows < 60), out.clone()
    want[rows[inside]] = x[inside]
    gg.torch.launch(kernel, x, out, rows)
    assert_exact(out, want)
