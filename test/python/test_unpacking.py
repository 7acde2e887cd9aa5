"""Scales of any size beside bf16, along and across their blocks, and tokens unpacked beforehand."""

import pytest
import torch

from gg.torch import Quantized, grouped_mm, masked_grouped_mm, quantize
from stored import BLOCKS, E4M3, counts_tensor, masked, powers_of_two, stored, stored_int4
from support import BF16, DEVICE, F32, assert_exact, assert_same_bits, integers, offsets, reference

pytestmark = [pytest.mark.emulated, pytest.mark.sanitizer]
COUNTS = {"decode": [3, 0, 6], "training": [331, 0, 250]}


def scaled_blocks(scales):
    """Weights of one group, with a block of 128 x 128 for each scale."""
    scale = torch.tensor([scales], dtype=F32, device=DEVICE)
    data = integers(1, *(128 * side for side in scale.shape[1:])).to(E4M3)
    return Quantized(data, scale, "fp8_128x128")


@pytest.mark.parametrize("size", COUNTS)
@pytest.mark.parametrize(
    "format, across", [("fp8_1x128", False), ("fp8_128x128", False), ("fp8_128x128", True)]
)
def test_f32_scales_keep_their_digits(format, across, size):
    counts = COUNTS[size]
    q = quantize(torch.randn(3, 392, 392, device=DEVICE), format)
    q.scale.mul_(torch.randn_like(q.scale) * 4.0 ** torch.randn_like(q.scale))
    x, w = torch.randn(sum(counts), 392).to(DEVICE, BF16), q if across else q.mT
    got = grouped_mm(x, w, offs=offsets(counts), out_dtype=F32).cpu()
    terms = reference(x.abs(), w.dequantize().abs(), counts)
    assert ((got - reference(x, w.dequantize(), counts)).abs() <= 2e-6 * terms).all()


@pytest.mark.parametrize("size", COUNTS)
@pytest.mark.parametrize("across", [False, True])
@pytest.mark.parametrize("format", ["fp8_1x128", "fp8_128x128"])
def test_a_value_is_rounded_once_for_a_result_of_bf16(format, across, size):
    """Each token picks one k."""
    counts = COUNTS[size]
    q = quantize(torch.randn(3, 400, 400, device=DEVICE), format)
    q.scale.mul_(torch.randn_like(q.scale) * 2.0 ** (15 * torch.randn_like(q.scale)))
    x, w = (
        torch.eye(400)[torch.randint(400, (sum(counts),))].to(DEVICE, BF16),
        q if across else q.mT,
    )
    assert_exact(grouped_mm(x, w, offs=offsets(counts)), reference(x, w.dequantize(), counts))


@pytest.mark.parametrize("dtype, tolerance", [(BF16, 2**-7), (F32, 2e-6)])
def test_fp8_tokens_meet_plain_weights(dtype, tolerance):
    counts = COUNTS["training"]
    q = quantize(torch.randn(sum(counts), 400, device=DEVICE), "fp8_1x128")
    w = torch.randn(3, 400, 72).to(DEVICE, BF16)
    got = grouped_mm(q, w, offs=offsets(counts), out_dtype=dtype).cpu()
    terms = reference(q.dequantize().abs(), w.abs(), counts)
    assert ((got - reference(q.dequantize(), w, counts)).abs() <= tolerance * terms).all()


def test_scales_at_the_ends_of_their_range():
    rows = [
        [0.3, 0, -0.7, 0],
        [0, 0, 0, 0],
        [1e-30, 3e25, 1e-30, 5],
        [2.0**-126, 1.7, 2.0**-126, 3e-38],
        [3e35, 2.0**-126, 1e-40, 2.0**-149],
        [3e-37, 5e-37, -7e-38, 2e-36],
    ]
    q, x = scaled_blocks(rows), integers(40, 512)
    got = grouped_mm(x, q.mT, offs=offsets([40]), out_dtype=F32).cpu()
    terms = reference(x.abs(), q.mT.dequantize().abs(), [40])
    assert ((got - reference(x, q.mT.dequantize(), [40])).abs() <= 2e-6 * terms).all()


@pytest.mark.parametrize("dtype", [BF16, F32])
@pytest.mark.parametrize("place", range(3))
@pytest.mark.parametrize("scale", [torch.nan, torch.inf])
def test_a_scale_that_is_not_finite_spoils_its_own_features(scale, place, dtype):
    spoiled = [0.5, 4, 1]
    spoiled[place] = scale
    q, x = scaled_blocks([[2, 1, 0.5], spoiled]), integers(40, 384)
    got = grouped_mm(x, q.mT, offs=offsets([40]), out_dtype=dtype)
    assert_exact(got[:, :128], reference(x, q.mT.dequantize()[..., :128], [40]), dtype)
    assert not got[:, 128:].isfinite().any()


@pytest.mark.parametrize("size", COUNTS)
@pytest.mark.parametrize("format", BLOCKS)
def test_weights_are_read_across_their_blocks(format, size):
    counts = COUNTS[size]
    (q, w), dy = stored(format, 3, 200, 416), integers(sum(counts), 200).sign()
    assert_exact(grouped_mm(dy, q, offs=offsets(counts)), reference(dy, w, counts))


@pytest.mark.parametrize("k", [96, 320, 640])
@pytest.mark.parametrize("format", ["mxfp4", "nvfp4", "int4", "fp8 tokens"])
def test_few_rows_and_a_short_last_step(format, k):
    """On Hopper these have instructions of 8 and of 16 rows, and a ramp."""
    counts = [{3: 8, 40: 9, 69: 1}.get(group, 0) for group in range(72)]
    if format == "fp8 tokens":
        (q, w), (x, values) = stored("mxfp4", 72, 72, k), stored("fp8_1x128", 18, k)
    else:
        q, w = stored_int4(72, 72, k) if format == "int4" else stored(format, 72, 72, k)
        x = values = integers(18, k)
    got = grouped_mm(x, q.mT, offs=offsets(counts), out_dtype=F32)
    assert_exact(got, reference(values, w.mT, counts), F32)


@pytest.mark.parametrize("swizzled", [False, True])
@pytest.mark.parametrize("format", ["mxfp8", "nvfp4"])
def test_the_factors_of_tokens_meet_alpha(format, swizzled):
    qx, x = stored(format, 3, 40, 160, swizzled=swizzled, global_scale=True)
    qw, w = stored("mxfp4", 3, 72, 160, global_scale=True)
    alpha, counts = powers_of_two(3).to(DEVICE), [33, 0, 7]
    got = masked_grouped_mm(qx, qw.mT, counts_tensor(counts), alpha=alpha, out_dtype=F32)
    assert_exact(got, masked(reference(x, w.mT, alpha=alpha), counts), F32)


@pytest.mark.parametrize("dtype", [BF16, F32])
def test_a_row_has_the_same_bits_in_any_batch(dtype):
    q = quantize(torch.randn(1, 136, 400, device=DEVICE), "fp8_128x128")
    x = torch.randn(300, 400).to(DEVICE, BF16)
    few, many = (grouped_mm(x[:n], q.mT, offs=offsets([n]), out_dtype=dtype) for n in (5, 300))
    assert_same_bits(few, many[:5])


@pytest.mark.parametrize("separate", [False, True])
def test_a_weight_gradient_of_unpacked_tokens_is_added_in_place(separate):
    (qa, a), (qb, b), counts = stored("mxfp8", 136, 224), stored("nvfp4", 72, 224), [64, 0, 160]
    out = integers(3, 136, 72, dtype=F32)
    want = out.cpu() + reference(a, b.mT, counts)
    grouped_mm(qa, qb.mT, offs=offsets(counts), out=list(out) if separate else out, accumulate=True)
    assert_exact(out, want, F32)
