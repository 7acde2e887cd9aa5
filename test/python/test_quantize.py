"""The kernels behind `quantize`, bit for bit against plain PyTorch."""

import functools

import pytest
import torch
import torch.nn.functional as F

import gg
from stored import BLOCKS, E2M1, E4M3, FNUZ, swizzle
from support import (
    BF16,
    DEVICE,
    F16,
    F32,
    HOST_SEES_OFFSETS,
    kernels_made,
    lazily_negated,
    needs_gpu,
    normal,
    offsets,
    transposed_in_memory,
)

LEAST = 2.0**-126


def e2m1_codes(values):
    """The nearest code; of two, the even one."""
    evens_first = torch.tensor([0, 2, 4, 6, 1, 3, 5, 7])
    distances = (values.abs().clamp(max=6).double()[..., None] - E2M1[evens_first]).abs()
    return (evens_first[distances.argmin(-1)] + 8 * values.signbit()).to(torch.uint8)


def reference(x, format, swizzled=False, fnuz=False):
    """The data as bytes, the scale as f32 or bytes, and the global scale."""
    x, factor = x.cpu().float(), None
    *_, rows, k = x.shape
    height, width = BLOCKS[format][0], BLOCKS[format][1] or k
    limit = 6.0 if format.endswith("fp4") else 240.0 if fnuz else 448.0
    padded = F.pad(x, (0, -k % width, 0, -rows % height))
    blocks = padded.unflatten(-1, (-1, width)).unflatten(-3, (-1, height))
    largest = blocks.abs().amax((-3, -1), keepdim=True)
    finite = largest.isfinite()

    if format == "nvfp4":
        factor = (x.abs().where(x.isfinite(), 0).amax((-2, -1)) / (6 * 448)).clamp(min=LEAST)
        inverse = (1 / factor)[..., None, None, None, None]
        blocks = blocks * inverse
        stored = (largest * inverse / limit).clamp(2**-9, 448).to(E4M3)
        scale, stored = stored.float(), stored.view(torch.uint8).where(finite, 0x7F)
    elif format.startswith("mx"):
        exponent = (largest.double() / limit).log2().ceil().clamp(min=-126)
        scale, stored = exponent.exp2().float(), (exponent + 127).where(finite, 255).byte()
    else:
        scale = (largest / limit).clamp(min=LEAST)
        stored = scale.where(finite, torch.nan)

    values = (blocks * (1 / scale)).where(finite, 0).reshape(padded.shape)[..., :rows, :k]
    if format.endswith("fp4"):
        codes = e2m1_codes(values)
        data = codes[..., ::2] | codes[..., 1::2] << 4
    else:
        data = values.to(FNUZ if fnuz else E4M3).view(torch.uint8)
    stored = stored[..., 0, 0, 0] if format == "fp8_row" else stored[..., 0, :, 0]
    return data, swizzle(stored, padding=0) if swizzled else stored, factor


def assert_quantizes(x, format, swizzled=False, fnuz=False):
    q = gg.torch.quantize(x, format, swizzled, fnuz=fnuz)
    data, scale, factor = q.data, q.scale, q.global_scale
    assert data.dtype == (torch.uint8 if format.endswith("fp4") else FNUZ if fnuz else E4M3)
    assert data.stride(-2) % 16 == 0
    assert (scale.mT if format == "fp8_1x128" else scale).is_contiguous()
    got = (data.view(torch.uint8), scale if scale.dtype == F32 else scale.view(torch.uint8), factor)
    want = reference(x, format, swizzled, fnuz)
    torch.testing.assert_close(got, want, rtol=0, atol=0, equal_nan=True, check_device=False)


def varied(*shape, dtype=BF16):
    """Rows of very different sizes, with zeros of both signs, NaN and infinity."""
    spread = 3 if dtype == F16 else 6
    x = torch.randn(shape) * 10 ** torch.empty(*shape[:-1], 1).uniform_(-spread, spread)
    x *= 2.0 ** -torch.randint(0, 12, shape)
    if shape[-2] > 5:
        x[..., 1, :] *= 0
        x[..., -1, -1], x[..., -2, 0], x[..., -3, 1] = torch.nan, -torch.inf, -torch.nan
    return x.to(dtype).to(DEVICE)


def aligned(x):
    """In a buffer whose rows are aligned and end in NaN."""
    return F.pad(x, (0, 8 + -x.shape[-1] % 8), value=torch.nan)[..., : x.shape[-1]]


@pytest.mark.emulated
@pytest.mark.parametrize("format", BLOCKS)
def test_sizes_off_the_blocks(format):
    assert_quantizes(aligned(varied(2, 134, 278)), format)


@pytest.mark.emulated
@pytest.mark.parametrize("format", ["mxfp8", "nvfp4"])
def test_swizzled_scales_are_padded_with_zeros(format):
    assert_quantizes(varied(2, 130, 144), format, swizzled=True)


def assert_same_parts(got, want):
    parts = [[t.view(torch.uint8) for t in (q.data, q.scale.contiguous())] for q in (got, want)]
    torch.testing.assert_close(
        [*parts[0], got.global_scale], [*parts[1], want.global_scale], rtol=0, atol=0
    )


@pytest.mark.parametrize(
    "format, swizzled",
    [
        pytest.param("nvfp4", True, marks=pytest.mark.emulated),
        pytest.param("fp8_128x128", False, marks=pytest.mark.emulated),
        *((format, False) for format in ("fp8_row", "fp8_1x128", "mxfp8", "mxfp4")),
    ],
)
def test_spare_and_masked_rows_are_zeros_whatever_they_hold(format, swizzled):
    x, counts = normal(3, 150, 272), torch.tensor([131, 0, 150], device=DEVICE)
    valid = (torch.arange(150, device=DEVICE) < counts[:, None])[..., None]
    quantize = functools.partial(gg.torch.quantize, format=format, swizzled=swizzled)
    for junk in (1e30, torch.nan):
        given, clean = x.where(valid, junk), x.where(valid, 0)
        assert_same_parts(quantize(given, counts=counts), quantize(clean))
        assert_same_parts(quantize(given[0], offs=offsets([100, 0, 31])), quantize(clean[0]))
    assert_same_parts(quantize(given[1], offs=offsets([])), quantize(clean[1]))
    assert_same_parts(
        quantize(transposed_in_memory(given)[None], counts=counts[None]), quantize(clean[None])
    )


@pytest.mark.emulated
@pytest.mark.parametrize("format", ["nvfp4", "fp8_128x128"])
def test_bad_offsets_and_counts_are_reported_once(format):
    x = normal(3, 150, 272)
    for given, rows, message in (
        (x[0], {"offs": offsets([100, -3, 31])}, "offset 97 of group 1 falls"),
        (x, {"counts": offsets([5, 900, -900])}, "count 905 of group 1"),
    ):
        q = None
        with pytest.raises(gg.OffsetsError, match=message):
            q = gg.torch.quantize(given, format, **rows)
            gg.torch.synchronize()
        gg.torch.synchronize()
        assert q is None if HOST_SEES_OFFSETS else q.dequantize().isnan().all()


def test_offsets_when_compiled_and_mapped(fresh_dynamo):
    def quantize(x, offs):
        return gg.torch.quantize(x, "fp8_128x128", offs=offs).scale

    x, offs = normal(2, 40, 64), torch.stack([offsets([4, 5]), offsets([0, 30])])
    x[0, 9:], x[1, 30:] = 1e30, 1e30
    want = torch.stack([*map(quantize, x, offs)])
    assert want.max() < 1
    assert torch.equal(
        torch.compile(quantize, fullgraph=True, backend="aot_eager")(x[0], offs[0]), want[0]
    )
    assert torch.equal(torch.vmap(quantize)(x, offs), want)
    assert torch.equal(torch.vmap(quantize, (0, None))(x, offs[0])[0], want[0])


@pytest.mark.parametrize(
    "shape, rows, message",
    [
        ((2, 4, 32), {"offs": [4]}, "a stack takes counts"),
        ((4, 32), {"counts": [4]}, "a 2-D x takes offs"),
        ((4, 32), {"offs": [4.0]}, "offs or counts must be int32 or"),
        ((4, 32), {"offs": [[4]]}, "offs or counts must be 1-D"),
        ((2, 4, 32), {"counts": [4]}, r"counts must have shape \[2\]"),
    ],
)
def test_rows_that_do_not_fit(shape, rows, message):
    rows = {name: torch.tensor(values, device=DEVICE) for name, values in rows.items()}
    with pytest.raises(ValueError, match=message):
        gg.torch.quantize(normal(*shape), "mxfp8", **rows)


@pytest.mark.emulated
@pytest.mark.parametrize("k", [2880, 17000])
def test_long_rows(k):
    assert_quantizes(varied(7, k), "fp8_row")


@pytest.mark.parametrize(
    "format, dtype, fnuz",
    [
        pytest.param("fp8_1x128", F32, True, marks=pytest.mark.emulated),
        pytest.param("mxfp8", F16, True, marks=pytest.mark.emulated),
        ("fp8_128x128", F32, False),
        ("nvfp4", F16, False),
    ],
)
def test_other_types_and_narrow_alignment(format, dtype, fnuz):
    assert_quantizes(varied(140, 131, dtype=dtype)[:, 1:], format, fnuz=fnuz)


@pytest.mark.parametrize(
    "format, limit, fnuz", [("mxfp8", 448, False), ("mxfp8", 240, True), ("mxfp4", 6, False)]
)
def test_every_half_rounds_to_its_nearest_code(format, limit, fnuz):
    halves = torch.arange(-(1 << 15), 1 << 15).short().view(F16)
    values = halves[halves.abs() <= limit]
    rows = F.pad(values, (0, -len(values) % 31)).view(-1, 31)
    x = F.pad(rows, (1, 0), value=limit)  # So every scale is 1.
    assert_quantizes(x.to(DEVICE), format, fnuz=fnuz)


@pytest.mark.emulated
@pytest.mark.parametrize("format", BLOCKS)
def test_zero_tiny_and_huge_values_stay_finite(format):
    sizes = torch.tensor([0, 1e-40, 1e-37, 1e-30, 3e37])[:, None, None]
    x = aligned((sizes * torch.randn(5, 3, 278)).to(BF16).to(DEVICE))
    assert_quantizes(x, format)
    q = gg.torch.quantize(x, format)
    data, scale, factor = q.data, q.scale, q.global_scale
    values = gg.torch.Quantized(data, scale, format, global_scale=factor).dequantize()
    assert values.isfinite().all()
    assert not values[0].any()
    assert values[2:].flatten(1).any(1).all()


@pytest.mark.parametrize("format", BLOCKS)
def test_leading_dimensions_and_transposes(format):
    assert_quantizes(aligned(varied(2, 1, 3, 9, 278)), format)
    assert_quantizes(aligned(varied(3, 2, 9, 278)).transpose(0, 1), format)
    assert_quantizes(varied(70, 24).T, format)
    before = kernels_made()
    for tokens in (2, 18, 2000):
        assert_quantizes(varied(tokens, 24).T, format)
    assert kernels_made() == before or format == "nvfp4"


@pytest.mark.parametrize("shape", [(0, 64), (0, 5, 64), (2, 0, 64), (3, 0)])
def test_empty_tensors(shape):
    for format, swizzled in (("fp8_1x128", False), ("nvfp4", True)):
        q = gg.torch.quantize(varied(*shape), format, swizzled)
        values = gg.torch.Quantized(q.data, q.scale, format, swizzled, q.global_scale).dequantize()
        assert values.shape == shape
        assert q.global_scale is None or (q.global_scale == LEAST).all()


def test_token_counts_change_no_kernel_for_scales_by_column(monkeypatch):
    groups = 64  # So that all the counts below have the same tiles.
    w = gg.torch.quantize(normal(groups, 32, 384), "fp8_128x128").mT

    def check(rows):
        x = gg.torch.quantize(normal(rows, 384), "fp8_1x128")
        assert x.scale.stride() == (1, max(rows, 1))
        offs = offsets([rows // 2, rows - rows // 2] + [0] * (groups - 2))
        got = gg.torch.grouped_mm(x, w, offs=offs, out_dtype=F32)
        values, weights = x.dequantize(), w.dequantize()
        want = torch.cat([values[: rows // 2] @ weights[0], values[rows // 2 :] @ weights[1]])
        torch.testing.assert_close(got, want, rtol=0, atol=0.5)

    check(8)
    before = kernels_made()
    check(1)
    check(0)
    for rows in (2, 7, 13):
        check(rows)
    assert kernels_made() == before


@pytest.mark.parametrize("shape", [(5, 384), (1, 384), (0, 384), (2, 3, 5, 384), (5, 64)])
def test_fake_scales_have_the_real_strides(shape):
    arguments = (normal(*shape), "fp8_1x128", False, False)
    real = torch.ops.gg.quantize(*arguments)
    fake = torch.ops.gg.quantize(arguments[0].to("meta"), *arguments[1:])
    assert [(t.shape, t.stride()) for t in real] == [(t.shape, t.stride()) for t in fake]


def test_a_row_count_that_depends_on_data_compiles(fresh_dynamo):
    def scales(x, kept):
        return gg.torch.quantize(x[kept], "fp8_1x128").scale

    x, compiled = normal(5, 384), torch.compile(scales, fullgraph=True, backend="aot_eager")
    for count in (3, 1, 0):
        kept = torch.arange(5, device=DEVICE) < count
        assert torch.equal(compiled(x, kept), scales(x, kept))


@needs_gpu
@pytest.mark.parametrize("format", BLOCKS)
def test_more_tiles_than_warps(format):
    assert_quantizes(varied(3, 1000, 2880), format)


@pytest.mark.parametrize(
    "shape, dtype, arguments, message",
    [
        ((4, 32), BF16, ("int3",), "format must be fp8_row or"),
        ((32,), BF16, ("mxfp8",), r"x must have shape \[..., rows, K\]"),
        ((4, 32), torch.float64, ("nvfp4",), "x cannot be torch.float64"),
        ((4, 33), BF16, ("mxfp4",), "K cannot be 33"),
        ((4, 32), BF16, ("fp8_row", True), "cannot be swizzled"),
        ((4, 32), BF16, ("mxfp4", False, True), "mxfp4 holds four bits"),
    ],
)
def test_bad_arguments(shape, dtype, arguments, message):
    with pytest.raises(gg.ArgumentError, match=message):
        x = torch.zeros(shape, dtype=dtype, device=DEVICE)
        gg.torch.quantize(x, *arguments[:2], fnuz=any(arguments[2:]))


def test_a_lazily_negated_input():
    x = normal(5, 384)
    got, want = (gg.torch.quantize(t, "fp8_1x128") for t in (lazily_negated(x), x))
    assert torch.equal(got.dequantize(), want.dequantize())


def test_a_sparse_input():
    with pytest.raises(gg.ArgumentError, match="x must be a dense tensor"):
        gg.torch.quantize(torch.eye(32).to_sparse(), "mxfp8")


def test_a_matrix_of_static_size_through_the_ir():
    kernel = gg.compile("""
        !codes = tensor<9x96xf4E2M1FN>
        !scales = tensor<1x1x512xf8E8M0FNU>
        func.func @f(%x: tensor<9x96xf32>) -> (!codes, !scales) {
          %q:2 = grouped_mm.quantize %x block [1, 32] swizzled : tensor<9x96xf32> -> !codes, !scales
          return %q#0, %q#1 : !codes, !scales
        }""", target="cpu")  # fmt: skip
    x = varied(9, 96, dtype=F32).cpu()
    data, scale = torch.empty(9, 48, dtype=torch.uint8), torch.empty(1, 1, 512, dtype=torch.uint8)
    gg.torch.launch(kernel, x, data, scale)
    want = reference(x, "mxfp4", swizzled=True)[:2]
    torch.testing.assert_close((data, scale.flatten()), want, rtol=0, atol=0)


@pytest.mark.emulated
@pytest.mark.sanitizer
@pytest.mark.parametrize("dtype", [BF16, F32])
@pytest.mark.parametrize("format", BLOCKS)
def test_a_transposed_tensor(format, dtype):
    whole = transposed_in_memory(varied(2, 208, 298, dtype=dtype))
    assert_quantizes(whole, format, swizzled=format == "mxfp8")
    assert_quantizes(whole[1, :203], format)


@pytest.mark.parametrize("format, rows", [("fp8_row", 2056), ("fp8_1x128", 2051), ("nvfp4", 2051)])
def test_a_large_transposed_tensor(format, rows):
    """Only such a one is read where it lies, for whole rows or if it is misaligned."""
    assert_quantizes(varied(8200, rows).mT, format)
