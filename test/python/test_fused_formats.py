"""Quantized rows that are gathered, and results that are quantized, each within one kernel."""

import pytest
import torch

import gg
from gg.torch import launch
from gg.torch._device import target_of
from stored import BLOCKS, E4M3, masked, stored, with_padded_rows
from support import BF16, DEVICE, EMULATED, F32, integers, offsets, reference
from test_quantize import reference as quantized

pytestmark = pytest.mark.emulated

GROUPS, K, N, ROWS, GUARD = 4, 256, 384, 210, 3
COUNTS = [150, 0, 37, 9]
COLUMNS = "#grouped_mm.layout<column_major>"
FEW, MANY = 4 * GROUPS, 1024 * GROUPS
# Of the codes and of the scales.
ELEMENTS = {
    "fp8_row": ("f8E4M3FN", "f32"),
    "fp8_1x128": ("f8E4M3FN", "f32"),
    "mxfp8": ("f8E4M3FN", "f8E8M0FNU"),
    "mxfp4": ("f4E2M1FN", "f8E8M0FNU"),
    "nvfp4": ("f4E2M1FN", "f8E4M3FN"),
}


def compile_one(text):
    target, emulate = target_of(DEVICE)
    kernel = gg.compile(text, target=target, emulate=emulate)
    assert any(buffer["name"] == "lhs" for buffer in kernel.plan["buffers"]), "it is not one kernel"
    return kernel


def dequantize(format, columns):
    """The types of `%codes` and `%scales`, and the line that makes `%x` of them."""
    code, scale = ELEMENTS[format]
    block = BLOCKS[format][1] or 0
    types = f"tensor<?x{columns}x{code}>", f"tensor<?x{columns // (block or columns)}x{scale}>"
    return *types, (
        f"%x = grouped_mm.dequantize %codes, %scales block [1, {block}]"
        f" : {', '.join(types)} -> tensor<?x{columns}xbf16>"
    )


def pick_rows(values):
    """A list that also names rows which do not exist, and what it gathers."""
    rows = torch.randint(-2, len(values) + 2, (ROWS,))
    exists = (rows >= 0) & (rows < len(values))
    return rows.int().to(DEVICE), values[rows.where(exists, 0)] * exists[:, None]


@pytest.mark.parametrize(
    "format, both, rows",
    [
        ("fp8_1x128", True, FEW),
        ("fp8_1x128", True, MANY),
        ("fp8_1x128", False, MANY),
        ("fp8_row", False, FEW),
        ("mxfp4", False, FEW),
    ],
)
def test_gathered_tokens(format, both, rows):
    codes, scales, line = dequantize(format, K)
    x, values = stored(format, 50, K)
    tokens, picked = pick_rows(values)
    wide = f"tensor<{GROUPS}x{K}x{N}xbf16"
    if both:
        w, weights = stored("fp8_128x128", GROUPS, N, K)
        given = [w.data.mT, w.scale.mT.contiguous()]
        types = f"tensor<{GROUPS}x{K}x{N}xf8E4M3FN, {COLUMNS}>", f"tensor<{GROUPS}x2x3xf32>"
        arguments, rhs = f"%w8: {types[0]}, %ws: {types[1]}", f"{wide}>"
        line += (
            f"\n%w = grouped_mm.dequantize %w8, %ws block [128, 128] : {', '.join(types)} -> {rhs}"
        )
    else:
        weights = integers(GROUPS, N, K)
        given, rhs = [weights.mT], f"{wide}, {COLUMNS}>"
        arguments = f"%w: {rhs}"
    kernel = compile_one(f"""
      !x = tensor<?x{K}xbf16>
      !y = tensor<?x{N}xf32>
      !ends = tensor<{GROUPS}xi32>
      func.func @f(%codes: {codes}, %scales: {scales}, %tokens: tensor<?xi32>, {arguments},
                   %ends: !ends) -> !y {{
        {line}
        %sorted = grouped_mm.gather %x[%tokens] dim 0 : !x, tensor<?xi32> -> !x
        %y = grouped_mm.matmul %sorted, %w offsets %ends : !ends tail zero
            {{expected_rows = {rows}}} : !x, {rhs} -> !y
        return %y : !y
      }}""")
    y = torch.full((ROWS + GUARD, N), torch.nan, device=DEVICE)
    launch(kernel, x.data, x.scale.view(50, -1), tokens, *given, offsets(COUNTS), y[:ROWS])
    assert torch.equal(y[:ROWS].cpu().double(), reference(picked, weights.mT, COUNTS))
    assert y[ROWS:].isnan().all()


def test_gathered_tokens_of_a_weight_gradient():
    codes, scales, line = dequantize("mxfp8", K)
    x, values = stored("mxfp8", 50, K)
    tokens, picked = pick_rows(values)
    dy = integers(ROWS, 64)
    kernel = compile_one(f"""
      !x = tensor<?x{K}xbf16>
      !dy = tensor<64x?xbf16, {COLUMNS}>
      !dw = tensor<{GROUPS}x64x{K}xf32>
      !ends = tensor<{GROUPS}xi32>
      func.func @f(%dy: !dy, %codes: {codes}, %scales: {scales}, %tokens: tensor<?xi32>,
                   %ends: !ends) -> !dw {{
        {line}
        %sorted = grouped_mm.gather %x[%tokens] dim 0 : !x, tensor<?xi32> -> !x
        %dw = grouped_mm.matmul %dy, %sorted offsets %ends : !ends tail zero : !dy, !x -> !dw
        return %dw : !dw
      }}""")
    dw = torch.full((GROUPS, 64, K), torch.nan, device=DEVICE)
    launch(kernel, dy.T, x.data, x.scale, tokens, offsets(COUNTS), dw)
    assert torch.equal(dw.cpu().double(), reference(dy.T, picked, COUNTS))


class Quantizing:
    """A product, or the gated product of its halves, and the quantize that follows."""

    def __init__(self, format, rows, gated=False, stacked=False, keeps=False):
        self.format, self.gated, self.stacked, self.keeps = format, gated, stacked, keeps
        self.width = N // 2 if gated else N
        self.block = BLOCKS[format][1]
        front = f"{GROUPS}x?" if stacked else "?"
        code, scale = ELEMENTS[format]
        results = ["!codes", "!scales", *["!a"] * keeps]
        divider = "counts %ends : !ends" if stacked else "offsets %ends : !ends tail zero"
        gate = """
          %a = grouped_mm.epilogue (%y) as [concatenated] to [element] : (!y) -> !a {
          ^bb0(%gate: f32, %up: f32):
            %both = arith.mulf %gate, %up : f32
            grouped_mm.yield %both
          }"""
        self.kernel = compile_one(f"""
          !x = tensor<{front}x{K}xbf16>
          !w = tensor<{GROUPS}x{K}x{N}xbf16, {COLUMNS}>
          !y = tensor<{front}x{N}x{"f32" if gated else "bf16"}>
          !a = tensor<{front}x{self.width}xbf16>
          !codes = tensor<{front}x{self.width}x{code}>
          !scales = tensor<{front}x{self.width // self.block}x{scale}>
          !ends = tensor<{GROUPS}xi32>
          func.func @f(%x: !x, %w: !w, %ends: !ends) -> ({", ".join(results)}) {{
            %{"y" if gated else "a"} = grouped_mm.matmul %x, %w {divider}
                {{expected_rows = {rows}}} : !x, !w -> !y
            {gate * gated}
            %codes, %scales = grouped_mm.quantize %a block [1, {self.block}] : !a -> !codes, !scales
            return {", ".join(results).replace("!", "%")} : {", ".join(results)}
          }}""")

    def run(self, x, w, ends):
        """The results, in buffers with more rows, of which the kernel must write none."""
        front, rows = x.shape[:-2], x.shape[-2]
        packed = 2 if self.format == "mxfp4" else 1
        kinds = [
            (self.width // packed, torch.uint8 if packed == 2 else E4M3),
            (self.width // self.block, F32 if self.format == "fp8_1x128" else torch.uint8),
            *[(self.width, BF16)] * self.keeps,
        ]
        rooms = [
            torch.full((*front, rows + GUARD, columns * dtype.itemsize), 0xAB, dtype=torch.uint8)
            for columns, dtype in kinds
        ]
        rooms = [with_padded_rows(room) for room in rooms]
        results = [r[..., :rows, :].view(dtype) for r, (_, dtype) in zip(rooms, kinds, strict=True)]
        launch(self.kernel, x, w, ends, *results)
        assert all((room[..., rows:, :] == 0xAB).all() for room in rooms)
        return [results[0].view(torch.uint8).cpu(), *(result.cpu() for result in results[1:])]


@pytest.mark.parametrize(
    "format, rows, options",
    [
        ("fp8_1x128", FEW, {}),
        ("fp8_1x128", MANY, {"keeps": True}),
        ("mxfp8", MANY, {"gated": True}),
        ("mxfp4", FEW, {"gated": True, "stacked": True}),
    ],
    ids=str,
)
def test_quantized_results(format, rows, options):
    case = Quantizing(format, rows, **options)
    x, w = integers(*[GROUPS] * case.stacked, ROWS, K), integers(GROUPS, N, K).mT
    x[..., 5, :], x[..., 7, 3] = 0, torch.nan
    if case.stacked:
        y = masked(reference(x, w), COUNTS)
        got = case.run(x, w, torch.tensor(COUNTS, dtype=torch.int32, device=DEVICE))
    else:
        y, got = reference(x, w, COUNTS), case.run(x, w, offsets(COUNTS))
    values = (torch.mul(*y.float().chunk(2, -1)) if case.gated else y).to(BF16)
    want = [*quantized(values, format)[:2], *[values] * case.keeps]
    torch.testing.assert_close(got, want, rtol=0, atol=0, equal_nan=True)


@pytest.mark.skipif(DEVICE == "cpu" and not EMULATED, reason="the host refuses them first")
def test_bad_offsets_make_every_scale_nan():
    case = Quantizing("fp8_1x128", FEW)
    codes, scales = case.run(integers(ROWS, K), integers(GROUPS, N, K).mT, offsets([9, -4, 3, 1]))
    with pytest.raises(gg.OffsetsError):
        gg.torch.synchronize()
    assert scales.isnan().all()
    assert not codes.any()
