"""Every way of storing a result, at every width modulo 16 bytes, between guard values."""

import functools

import pytest
import torch

import gg
from gg.torch import Quantized, grouped_mm, launch, masked_grouped_mm, synchronize
from gg.torch._device import target_of
from support import BF16, DEVICE, F16, F32, assert_exact, integers, offsets, reference

pytestmark = pytest.mark.emulated
GUARD, K, COUNTS, ROWS = 7, 64, [70, 0, 9], 88
# Within the first 16 bytes, and past a whole box of a bulk store.
WIDTHS = [*range(1, 9), *range(73, 81)]
ELEMENTS = {BF16: "bf16", F32: "f32"}


def guarded(*shape, dtype=BF16, column_major=False):
    """A view whose rows start on 16 bytes, with guards on every side; and a check of those."""
    if column_major:
        view, check = guarded(*shape[:-2], shape[-1], shape[-2], dtype=dtype)
        return view.mT, check
    *outer, width = shape
    whole = torch.full([*(n + 2 for n in outer), width // 16 * 16 + 48], GUARD, device=DEVICE)
    whole = whole.to(dtype)
    view = whole[(*(slice(1, -1) for _ in outer), slice(16, 16 + width))]

    def check():
        view.fill_(GUARD)
        assert (whole == GUARD).all(), f"a store at width {width} passed its view"

    return view.fill_(torch.nan if dtype.is_floating_point else 0xFF), check


def aligned(*shape, column_major=False):
    return guarded(*shape, column_major=column_major)[0].copy_(integers(*shape))


@functools.cache
def compiled(arguments, body, *results):
    target, emulate = target_of(DEVICE)
    names, types = ", ".join(f"%r{n}" for n in range(len(results))), ", ".join(results)
    ir = f"func.func @f({arguments}) -> ({types}) {{ {body} return {names} : {types} }}"
    return gg.compile(ir, target=target, emulate=emulate)


@pytest.mark.parametrize(
    ("rows", "dtype", "way"),
    [
        *((rows, BF16, "plain") for rows in (12, 192, 3072)),
        (192, F32, "plain"),
        (192, BF16, "accumulate"),
        (192, BF16, "epilogue"),
        (192, F32, "epilogue"),
    ],
)
def test_widths_that_are_given_at_launch(rows, dtype, way):
    x, w, y = f"tensor<?x{K}xbf16>", f"tensor<3x{K}x?xbf16>", f"tensor<?x?x{ELEMENTS[dtype]}>"
    adds = way == "accumulate"
    body = f"""%{"y" if way == "epilogue" else "r0"} = grouped_mm.matmul %x, %w
        offsets %o : tensor<3xi32> tail zero {f"accumulate %sum : {y}" * adds}
        {{expected_rows = {rows}}} : {x}, {w} -> {y}"""
    if way == "epilogue":
        body += f""" %r0 = grouped_mm.epilogue (%y) as [element] to [element] : ({y}) -> {y} {{
            ^bb0(%a: f32): grouped_mm.yield %a }}"""
    kernel = compiled(f"%x: {x}, %w: {w}, %o: tensor<3xi32>" + f", %sum: {y}" * adds, body, y)
    for width in WIDTHS:
        a, b = aligned(ROWS, K), aligned(3, K, width)
        out, check = guarded(ROWS, width, dtype=dtype)
        launch(kernel, a, b, offsets(COUNTS), out.fill_(2) if adds else out)
        assert_exact(out, reference(a, b, COUNTS) + 2 * adds, dtype)
        check()


@pytest.mark.parametrize("rows", [192, 3072])
@pytest.mark.parametrize("order", ["row_major", "column_major"])
def test_weight_gradients_in_either_order(order, rows):
    x, dy = "tensor<?x?xbf16, #grouped_mm.layout<column_major>>", "tensor<?x?xbf16>"
    dw = f"tensor<3x?x?xbf16, #grouped_mm.layout<{order}>>"
    body = f"""%r0 = grouped_mm.matmul %x, %dy offsets %o : tensor<3xi32> tail zero
        {{expected_rows = {rows}}} : {x}, {dy} -> {dw}"""
    kernel = compiled(f"%x: {x}, %dy: {dy}, %o: tensor<3xi32>", body, dw)
    for width in WIDTHS[8:]:
        a, b = aligned(width, ROWS, column_major=True), aligned(ROWS, width)
        out, check = guarded(3, width, width, column_major=order == "column_major")
        launch(kernel, a, b, offsets(COUNTS), out)
        assert_exact(out, reference(a, b, COUNTS))
        check()


# Each known width is a kernel, and a processor without a GPU compiles slowly.
@pytest.mark.sanitizer
@pytest.mark.parametrize("width", [300] if DEVICE == "cpu" else range(297, 304))
@pytest.mark.parametrize("form", ["forward", "weight_grad", "masked", "fp8", "separate"])
def test_widths_that_are_compiled_in(form, width):
    rows = 520 if DEVICE == "cpu" else 20000  # On a GPU, several tiles for each block.
    counts = [rows - 30, 0, 21]
    a, b, offs = aligned(rows, K), aligned(3, K, width, column_major=True), offsets(counts)
    if form in ("weight_grad", "separate"):
        a, b = a.T, aligned(rows, width)
    if form == "masked":
        a = a.expand(3, rows, K)
        valid = torch.arange(rows)[:, None] < torch.tensor(counts)[:, None, None]
        want = reference(a, b) * valid
    else:
        want = reference(a, b, counts)
    out, check = guarded(*want.shape)
    if form == "masked":
        masked_grouped_mm(a, b, offs.diff(prepend=offs.new_zeros(1)), out=out)
    elif form == "fp8":
        a, b = (t.to(torch.float8_e4m3fn) for t in (a, b.mT))
        a, b = (Quantized(t, torch.ones(t.shape[:-1], device=DEVICE), "fp8_row") for t in (a, b))
        grouped_mm(a, b.mT, offs=offs, out=out)
    else:
        grouped_mm(a, b, offs=offs, out=list(out) if form == "separate" else out)
    assert_exact(out, want)
    check()


def test_the_nan_of_bad_offsets_stays_inside_too():
    a, b = aligned(520, K), aligned(3, K, 300, column_major=True)
    out, check = guarded(520, 300)
    with pytest.raises(gg.OffsetsError):
        grouped_mm(a, b, offs=offsets([9, -1, 0]), out=out)
        synchronize()
    check()


def test_the_kernels_on_rows():
    x, chosen, codes = "tensor<?x?xbf16>", "tensor<?x1xi32>", "tensor<?x?xf8E4M3FN>"
    combine = f"%r0 = grouped_mm.combine %x[%p] : {x}, {chosen} -> {x}"
    encode = f"%r0, %r1 = grouped_mm.quantize %x block [1, 0] : {x} -> {codes}, tensor<?x1xf32>"
    for width in range(65, 81):
        rows, positions = aligned(5, width), offsets([0, 1, 1, 1, 1])[:, None]
        out, check = guarded(5, width)
        launch(compiled(f"%x: {x}, %p: {chosen}", combine, x), rows, positions, out)
        assert_exact(out, rows)
        check()
        (out, check), scale = guarded(5, width, dtype=torch.uint8), rows.new_empty(5, 1, dtype=F32)
        data = out.view(torch.float8_e4m3fn)
        launch(compiled(f"%x: {x}", encode, codes, "tensor<?x1xf32>"), rows, data, scale)
        torch.testing.assert_close(data.float() * scale, rows.float(), rtol=2**-4, atol=0)
        check()


@pytest.mark.parametrize("separate", [False, True])
def test_adding_keeps_subnormal_sums(separate):
    rows, least = 520, 2.0**-149
    a, b = aligned(136, rows, column_major=True), aligned(rows, 264)
    old = integers(2, 136, 264, dtype=F32) * least
    out, alpha = old.clone(), torch.full((2,), 2.0**-140, device=DEVICE)
    given = list(out) if separate else out
    grouped_mm(a, b, offs=offsets([rows, 0]), alpha=alpha, out=given, accumulate=True)
    assert_exact(out, old.cpu().double() + reference(a, b, [rows, 0], alpha), F32)


@pytest.mark.parametrize("dtype", [BF16, F16])
def test_adding_rounds_once(dtype):
    counts = [300, 220]
    a, b = aligned(136, sum(counts), column_major=True), aligned(sum(counts), 264)
    out, alpha = integers(2, 136, 264, dtype=dtype) * 64, torch.full((2,), 3.0, device=DEVICE)
    want = out.cpu().double() + reference(a, b, counts, alpha)
    grouped_mm(a, b, offs=offsets(counts), alpha=alpha, out=out, accumulate=True)
    assert_exact(out, want, dtype)
