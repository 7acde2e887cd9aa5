"""Scales as checkpoints hold them: in other types, and a global one for each part of a matrix."""

import pytest
import torch

import gg
from gg.torch import Quantized, grouped_mm, quantize
from moe_support import EXPERTS, block, check
from stored import E8M0, powers_of_two, stored
from support import BF16, DEVICE, F32, assert_exact, integers, offsets, reference

pytestmark = pytest.mark.emulated
F16 = torch.float16


@pytest.mark.parametrize(
    "format, scale, dtype, counts",
    [
        ("fp8_128x128", BF16, BF16, [3, 0, 6]),
        ("fp8_128x128", E8M0, BF16, [331, 0, 250]),
        ("fp8_128x128", F16, F16, [50, 0, 70]),
        ("fp8_1x128", F16, BF16, [3, 0, 6]),
        ("fp8_1x128", E8M0, F16, [3, 0, 6]),
        ("fp8_row", BF16, BF16, [50, 0, 70]),
        ("fp8_row", E8M0, BF16, [3, 0, 6]),
    ],
    ids=str,
)
def test_types_of_scales(format, scale, dtype, counts):
    def retyped(q):
        return Quantized(q.data, q.scale.to(scale), q.format)

    (q, w), (tokens, values) = stored(format, 3, 136, 272), stored("fp8_1x128", sum(counts), 272)
    x, dy = (integers(sum(counts), side, dtype=dtype) for side in (272, 136))
    q, offs = retyped(q), offsets(counts)
    y = grouped_mm(x.requires_grad_(), q.mT, offs=offs)
    assert_exact(y, reference(x, w.mT, counts), dtype)
    assert_exact(torch.autograd.grad(y, x, dy)[0], reference(dy, w, counts), dtype)
    assert_exact(grouped_mm(retyped(tokens), q.mT, offs=offs), reference(values, w.mT, counts))


@pytest.mark.parametrize(
    "format, swizzled, rows, parts",
    [("nvfp4", False, 72, 2), ("nvfp4", True, 150, 3), ("fp8_128x128", False, 256, 2)],
)
def test_a_global_scale_for_each_part(format, swizzled, rows, parts):
    q, w = stored(format, 3, rows, 96, swizzled=swizzled)
    factor, counts = powers_of_two(3, parts) * 2.0 ** torch.arange(parts), [5, 0, 40]
    w = w * factor.repeat_interleave(rows // parts, 1)[..., None]
    q = Quantized(q.data, q.scale, format, swizzled, factor.to(DEVICE))
    x, dy = integers(45, 96).requires_grad_(), integers(45, rows)
    y = grouped_mm(x, q.mT, offs=offsets(counts))
    assert_exact(y, reference(x, w.mT, counts))
    assert_exact(torch.autograd.grad(y, x, dy)[0], reference(dy, w, counts))
    assert_exact(q[1:].dequantize(), w[1:], F32)


def test_gate_and_up_in_a_block():
    arguments = block(30, hidden=64, inner=48)
    q, apart = quantize(arguments["w_up"].mT, "nvfp4"), torch.rand(EXPERTS, 2, device=DEVICE) + 0.5
    arguments["w_up"] = Quantized(
        q.data, q.scale, "nvfp4", False, q.global_scale[:, None] * apart
    ).mT
    check(arguments, wanted=("x", "expert_weights"))


@pytest.mark.parametrize("format, parts", [("nvfp4", 3), ("nvfp4", 0), ("fp8_128x128", 2)])
def test_parts_must_be_whole_blocks(format, parts):
    q, _ = stored(format, 2, 128, 32)
    with pytest.raises(gg.ArgumentError, match="whole blocks"):
        Quantized(q.data, q.scale, format, False, torch.ones(2, parts, device=DEVICE))
