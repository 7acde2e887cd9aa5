"""`alpha`, `bias`, `out_dtype`, `out` and `accumulate`."""

import pytest
import torch

import gg
from gg.torch import grouped_mm
from support import (
    BF16,
    F16,
    F32,
    FORMS,
    GROUPS,
    TRAINING_FORMS,
    K,
    assert_exact,
    bias_shape,
    example,
    integers,
    offsets,
    operands,
    reference,
    regimes,
)


def scale_and_bias(a, b, dtype=BF16):
    return integers(GROUPS, dtype=F32) / 4, integers(*bias_shape(a, b), dtype=dtype)


@pytest.mark.parametrize("form", FORMS)
def test_alpha_and_bias(form):
    a, b, counts, offs = example(form)
    alpha, bias = scale_and_bias(a, b)
    got = grouped_mm(a, b, offs=offs, alpha=alpha, bias=bias)
    assert_exact(got, reference(a, b, counts, alpha, bias))


@pytest.mark.parametrize(
    "form, dtype",
    [
        pytest.param("forward", BF16, marks=[pytest.mark.emulated, pytest.mark.sanitizer]),
        pytest.param("weight_grad", F32, marks=pytest.mark.emulated),
        ("weight_grad", BF16),
        ("input_grad", F32),
        ("transposed", F16),
    ],
    ids=str,
)
def test_everything_at_once_on_wide_tiles(form, dtype):
    a, b = operands(form, regimes()[-1])
    counts = [300, 0, 17, 1, 0, 530]
    alpha, bias = scale_and_bias(a, b, F32)
    want = reference(a, b, counts, alpha, bias)
    out = integers(*want.shape, dtype=dtype)
    want += out.cpu()
    grouped_mm(a, b, offs=offsets(counts), alpha=alpha, bias=bias, out=out, accumulate=True)
    assert_exact(out, want, dtype)


@pytest.mark.parametrize("rows", [regimes()[0], regimes()[-1]])
@pytest.mark.parametrize("form", TRAINING_FORMS)
def test_an_f32_result_is_not_rounded_on_the_way(form, rows):
    a, b = operands(form, rows)
    a, counts = a * 31, [rows // 2, 0, 3, 0, rows // 3, 1]
    want = reference(a, b, counts)
    assert not torch.equal(want.to(BF16).double(), want)
    assert_exact(grouped_mm(a, b, offs=offsets(counts), out_dtype=F32), want, F32)


@pytest.mark.parametrize("operand, result", [(BF16, F16), (F16, BF16), (F32, BF16)], ids=str)
def test_any_result_type(operand, result):
    a, b, counts, offs = example("forward", dtype=operand)
    assert_exact(grouped_mm(a, b, offs=offs, out_dtype=result), reference(a, b, counts), result)


def test_one_bias_for_all_groups():
    a, b, counts, offs = example("forward")
    alpha, bias = scale_and_bias(a, b)
    bias = bias[0].expand_as(bias)
    got = grouped_mm(a, b, offs=offs, alpha=alpha, bias=bias)
    assert_exact(got, reference(a, b, counts, alpha, bias))


@pytest.mark.parametrize("form", FORMS)
def test_accumulating_twice_into_f32(form):
    a, b, counts, offs = example(form)
    want = reference(a, b, counts)
    out = a.new_full(want.shape, 0.5, dtype=F32)
    for _ in range(2):
        assert grouped_mm(a, b, offs=offs, out=out, accumulate=True) is out
    assert_exact(out, 2 * want + 0.5, F32)


@pytest.mark.parametrize("accumulate", [False, True])
@pytest.mark.parametrize("shift", [0, 5])
def test_out_may_overlap_an_operand(shift, accumulate):
    a, b, counts, offs = example("forward", n=K)
    both = torch.cat([a, a[:shift]])
    a, out = both[: len(a)], both[shift:]
    want = reference(a, b, counts) + out.cpu() * accumulate
    assert_exact(grouped_mm(a, b, offs=offs, out=out, accumulate=accumulate), want)


def test_autograd_notices_a_write_to_out():
    a, b, _, offs = example("forward")
    saved = grouped_mm(a, b, offs=offs)
    loss = (saved * torch.ones_like(saved, requires_grad=True)).sum()
    grouped_mm(a, b, offs=offs, out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_out_is_not_differentiable():
    a, b, counts, offs = example("forward")
    want = reference(a, b, counts)
    out = a.new_empty(want.shape)
    with pytest.raises(gg.ArgumentError, match="not differentiable"):
        grouped_mm(a.requires_grad_(), b, offs=offs, out=out)
    with torch.no_grad():
        assert_exact(grouped_mm(a, b, offs=offs, out=out), want)


def test_out_in_inference_mode():
    a, b, counts, offs = example("forward")
    want = reference(a, b, counts)
    with torch.inference_mode():
        out = grouped_mm(a, b, offs=offs, out=a.new_empty(want.shape))
    assert_exact(out, want)
    with pytest.raises(gg.ArgumentError, match="inference mode"):
        grouped_mm(a, b, offs=offs, out=out)
