"""INT4 in groups, with and without zero points."""

import io

import pytest
import torch

import gg
from gg.torch import Quantized, grouped_mm, masked_grouped_mm, quantize
from moe_support import block, check
from stored import counts_tensor, masked, stored_int4
from support import BF16, DEVICE, F32, assert_exact, assert_same_bits, integers, offsets, reference

F16 = torch.float16
COUNTS = {"decode": [3, 0, 6], "prefill": [50, 0, 70], "training": [331, 0, 250]}
emulated = pytest.mark.emulated


@emulated
@pytest.mark.sanitizer
@pytest.mark.parametrize(
    "size, group, scale, zeros, dtype",
    [
        ("decode", 32, BF16, False, BF16),
        ("decode", 64, F32, True, F16),
        ("decode", None, F16, True, BF16),
        ("prefill", 32, F16, True, F16),
        ("prefill", 128, F32, True, BF16),
        ("training", 32, BF16, True, BF16),
        ("training", 128, F16, False, F16),
        ("training", None, BF16, False, F32),
    ],
    ids=str,
)
def test_both_passes_are_exact(size, group, scale, zeros, dtype):
    counts, (q, w) = COUNTS[size], stored_int4(3, 136, 416, group=group, scale=scale, zeros=zeros)
    x, dy = integers(sum(counts), 416, dtype=dtype), integers(sum(counts), 136, dtype=dtype)
    y = grouped_mm(x.requires_grad_(), q.mT, offs=offsets(counts))
    assert_exact(y, reference(x, w.mT, counts), dtype)
    assert_exact(torch.autograd.grad(y, x, dy)[0], reference(dy, w, counts), dtype)
    assert_exact(q.dequantize(), w, F32)


@emulated
@pytest.mark.parametrize("dtype", [BF16, F16], ids=str)
def test_every_zero_point(dtype):
    q, _ = stored_int4(1, 256, 32, zeros=True)
    q.zero_point.copy_(torch.arange(256)[:, None])
    got = grouped_mm(torch.eye(32, dtype=dtype, device=DEVICE), q.mT, offs=offsets([32]))
    assert_exact(got, q.dequantize()[0].mT, dtype)


@emulated
@pytest.mark.parametrize("scale", [BF16, F16, F32], ids=str)
@pytest.mark.parametrize("dtype", [BF16, F16], ids=str)
def test_a_weight_is_rounded_once(scale, dtype):
    q, _ = stored_int4(1, 64, 256, scale=scale, zeros=True)
    q.scale.copy_(torch.randn(q.scale.shape) * 4.0 ** torch.randn(q.scale.shape))
    x, want = torch.eye(256, dtype=dtype, device=DEVICE), q.dequantize()[0].mT
    got = grouped_mm(x, q.mT, offs=offsets([256]), out_dtype=F32)
    # What an f32 scale has past f16's digits may be subnormal there, and is then rounded too.
    places = 1.01 if (scale, dtype) == (F32, F16) else 0.51
    assert ((got - want).abs() <= places * torch.finfo(dtype).eps * want.abs()).all()


@emulated
def test_masked_rows_and_weights_that_are_not_aligned():
    (q, w), x, counts = stored_int4(3, 40, 96, zeros=True), integers(3, 20, 96), [20, 0, 7]
    data = torch.cat([q.data[..., :1], q.data], -1)[..., 1:]
    for each in (q, Quantized(data, q.scale, "int4", zero_point=q.zero_point)):
        got = masked_grouped_mm(x, each.mT, counts_tensor(counts))
        assert_exact(got, masked(reference(x, w.mT), counts))


@emulated
def test_as_tokens():
    (q, x), w, counts = stored_int4(90, 128, zeros=True), integers(2, 128, 48), [33, 57]
    assert_exact(grouped_mm(q, w, offs=offsets(counts)), reference(x, w, counts))


@emulated
@pytest.mark.parametrize("dtype", [BF16, F16, F32], ids=str)
def test_quantizing(dtype):
    x = (torch.randn(2, 37, 100) * 4.0 ** torch.randn(2, 37, 1)).to(DEVICE, dtype)
    x[0, 0], x[1, 1, 40] = 0, torch.inf
    q = quantize(x, "int4")
    blocks = torch.nn.functional.pad(x.float(), (0, 28)).unflatten(-1, (4, 32))
    least, scale = (
        (blocks.abs().amax(-1).double() / 7).float().clamp(min=2.0**-126),
        q.scale.float(),
    )
    finite = least.isfinite()
    assert q.scale.dtype == BF16 and scale.isnan().equal(~finite)
    assert ((least <= scale) & (scale < least * (1 + 2.0**-7)))[finite].all()
    want = (blocks * (1 / scale[..., None])).round() * scale[..., None]
    torch.testing.assert_close(
        q.dequantize(), want.flatten(-2)[..., :100], rtol=0, atol=0, equal_nan=True
    )


@emulated
@pytest.mark.parametrize("tokens", [12, 150])
def test_in_a_block(tokens):
    arguments = block(tokens, hidden=160, inner=96)
    for name in ("w_up", "w_down"):
        arguments[name] = quantize(arguments[name].mT, "int4").mT
    check(arguments, wanted=("x", "expert_weights"))


def test_zero_points_stay_with_their_tensor():
    q, w = stored_int4(3, 8, 64, zeros=True)
    torch.save(q, file := io.BytesIO())
    copies = q.mT.mT, q.to(DEVICE), torch.load(io.BytesIO(file.getvalue()))
    for copy in copies:
        assert_exact(copy.dequantize(), w, F32)
    assert_exact(q[1][2:5].dequantize(), w[1, 2:5], F32)
    x, offs = integers(9, 64), offsets([2, 3, 4])
    compiled = torch.compile(grouped_mm, fullgraph=True, backend="aot_eager")
    assert_same_bits(compiled(x, q.mT, offs=offs), grouped_mm(x, q.mT, offs=offs))


def test_parts_that_do_not_fit():
    q, _ = stored_int4(2, 8, 512, zeros=True)
    zero, factor = q.zero_point, torch.ones(2, device=DEVICE)
    for message, parts, options in [
        ("64 or 128 k, or a whole row", (q.scale[..., :2], "int4"), {}),
        ("bfloat16", (zero, "int4"), {}),
        ("cannot be swizzled", (q.scale, "int4", True), {}),
        ("its scale's shape", (q.scale, "int4"), {"zero_point": zero[..., :1]}),
        ("must be uint8", (q.scale, "int4"), {"zero_point": zero.int()}),
        ("place of a global_scale", (q.scale, "int4", False, factor), {"zero_point": zero}),
        ("only int4", (zero, "mxfp4"), {"zero_point": zero}),
    ]:
        with pytest.raises(gg.ArgumentError, match=message):
            Quantized(q.data, *parts, **options)
