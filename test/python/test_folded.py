"""Scales that are folded into the values: MXFP4 beside FP8, and any small blocks beside f16."""

import pytest
import torch

from gg.torch import Quantized, grouped_mm, quantize
from stored import E4M3, stored
from support import (
    DEVICE,
    F32,
    as_bf16_multiplies,
    assert_exact,
    assert_same_bits,
    integers,
    offsets,
    reference,
)

pytestmark = [pytest.mark.emulated, pytest.mark.sanitizer]
COUNTS = {"decode": [3, 0, 6], "prefill": [50, 0, 70], "training": [331, 0, 250]}


def tokens_of(values, kind):
    if kind == "f16":
        return values.to(DEVICE, torch.float16)
    shape = len(values), -(-values.shape[1] // 128)
    scale = torch.ones(shape[:1] if kind == "fp8_row" else shape, device=DEVICE)
    return Quantized(values.to(DEVICE).to(E4M3), scale, kind)


@pytest.mark.parametrize("size", COUNTS)
@pytest.mark.parametrize("tokens", ["fp8_1x128", "fp8_row", "f16"])
def test_products_are_exact(tokens, size):
    counts, (q, w) = COUNTS[size], stored("mxfp4", 3, 200, 320)
    x = integers(sum(counts), 320, dtype=torch.float16)
    x, values = (x, x) if tokens == "f16" else stored(tokens, sum(counts), 320)
    got = grouped_mm(x, q.mT, offs=offsets(counts), out_dtype=F32)
    assert_exact(got, reference(values, w.mT, counts), F32)


@pytest.mark.parametrize("spread", [6, 13, 120])
@pytest.mark.parametrize(
    "tokens, format", [("fp8_1x128", "mxfp4"), ("fp8_row", "mxfp4"), ("f16", "mxfp8")]
)
def test_no_block_is_lost_however_far_apart_they_lie(tokens, format, spread):
    q, _ = stored(format, 1, 136, 320)
    q.scale.copy_(torch.randint(127 - spread, 127 + spread, q.scale.shape))
    got = grouped_mm(tokens_of(torch.eye(320), tokens), q.mT, offs=offsets([320]), out_dtype=F32)
    assert_exact(got, q.dequantize()[0].mT, F32)


@pytest.mark.parametrize("tokens", ["fp8_1x128", "f16"])
def test_the_ends_of_the_range(tokens):
    q, _ = stored("mxfp4", 1, 8, 128)
    rows = [[0, 0, 0, 0], [0, 251, 1, 12], [251, 240, 239, 251], [255, 127, 127, 127]]
    q.scale[0, :4] = torch.tensor(rows, dtype=torch.uint8)
    got = grouped_mm(tokens_of(torch.eye(128), tokens), q.mT, offs=offsets([128]), out_dtype=F32)
    sound = [0, 1, 2, 4, 5, 6, 7]
    assert got[:, 3].isnan().all()
    want = q.dequantize()[0].mT[:, sound]
    assert_exact(got[:, sound], want if tokens == "f16" else as_bf16_multiplies(want), F32)


@pytest.mark.parametrize("tokens", ["fp8_1x128", "f16"])
def test_a_feature_has_the_same_bits_beside_any_others(tokens):
    q = quantize(torch.randn(1, 136, 384, device=DEVICE), "mxfp4")
    x = torch.randn(300, 384, device=DEVICE)
    x = x.half() if tokens == "f16" else quantize(x, tokens)
    before = grouped_mm(x, q.mT, offs=offsets([300]), out_dtype=F32)
    q.scale[0, 70, 5] += 40
    after = grouped_mm(x[:5], q.mT, offs=offsets([5]), out_dtype=F32)
    others = torch.arange(136) != 70
    assert_same_bits(after[:, others], before[:5, others])
