"""A result depends on its own group's elements and on nothing else, and nothing else is written."""

import pytest
import torch

from gg.torch import grouped_mm
from support import (
    BF16,
    COUNTS,
    DEVICE,
    F32,
    FORMS,
    GROUPS,
    RAGGED_FORMS,
    TRAINING_FORMS,
    assert_exact,
    bias_shape,
    example,
    integers,
    needs_gpu,
    offsets,
    operands,
    reference,
    regimes,
    tokens_of,
)

both_ends = pytest.mark.parametrize("rows", [regimes()[0], regimes()[-1]])


def embed(tensor, fill):
    """A copy in the same layout, as a view with a margin of `fill` on every side; and the whole."""
    if tensor.stride(-1) != 1:
        view, whole = embed(tensor.mT, fill)
        return view.mT, whole
    margins = [1] * (tensor.dim() - 1) + [8]
    shape = [(size + 2 * m + 7) // 8 * 8 for size, m in zip(tensor.shape, margins, strict=True)]
    whole = tensor.new_full(shape, fill)
    view = whole[tuple(slice(m, m + size) for size, m in zip(tensor.shape, margins, strict=True))]
    return view.copy_(tensor), whole


def test_fresh_memory_holds_nan_in_these_tests():
    assert integers(1).new_empty_strided((3, 5), (8, 1)).isnan().all()


@pytest.mark.emulated
@both_ends
@pytest.mark.parametrize("form", TRAINING_FORMS)
def test_spare_rows_may_hold_anything(form, rows):
    a, b = operands(form, rows)
    counts = [5, 0, 11, 0, 3, 0]
    want = reference(a, b, counts)
    for tokens in tokens_of(a, b):
        tokens[sum(counts) :] = torch.nan
    assert_exact(grouped_mm(a, b, offs=offsets(counts)), want)


@pytest.mark.emulated
@both_ends
@pytest.mark.parametrize("form", TRAINING_FORMS)
def test_nan_and_infinity_stay_in_their_group(form, rows):
    a, b = operands(form, rows)
    counts = [5, 3, 11, 0, 2, 0]
    want = reference(a, b, counts)
    for tokens in tokens_of(a, b):
        tokens[:5], tokens[19:21] = torch.nan, torch.inf
    if b.dim() == 3:
        b[0] = b[3] = b[5] = torch.nan
    got = grouped_mm(a, b, offs=offsets(counts))
    clean = slice(5, 19) if got.dim() == 2 else [1, 2, 3, 5]
    assert_exact(got[clean], want[clean])
    assert got[0].isnan().all()


@pytest.mark.emulated
@pytest.mark.sanitizer
@pytest.mark.parametrize("form", FORMS)
def test_nothing_outside_a_view_is_read_or_written(form):
    a, b, counts, offs = example(form)
    want = reference(a, b, counts)
    out, whole = embed(a.new_full(want.shape, torch.nan), 3)
    grouped_mm(embed(a, torch.nan)[0], embed(b, torch.nan)[0], offs=offs, out=out)
    assert_exact(out, want)
    out.fill_(3)
    assert (whole == 3).all()


@pytest.mark.emulated
@pytest.mark.parametrize("form", TRAINING_FORMS)
def test_wide_tiles_stay_inside_their_views_too(form):
    rows = regimes()[-1] - 3
    a, b = operands(form, rows)
    counts = [0, 300, 0, 0, rows - 307, 7]
    want = reference(a, b, counts)
    out, whole = embed(a.new_full(want.shape, torch.nan), 3)
    grouped_mm(embed(a, torch.nan)[0], embed(b, torch.nan)[0], offs=offsets(counts), out=out)
    assert_exact(out, want)
    out.fill_(3)
    assert (whole == 3).all()


@pytest.mark.parametrize("form", RAGGED_FORMS)
def test_no_rows(form):
    a, b = operands(form, rows=0)
    assert_exact(grouped_mm(a, b, offs=offsets([0] * GROUPS)), reference(a, b, [0] * GROUPS))


@pytest.mark.parametrize("k, n", [(0, 16), (16, 0)])
@pytest.mark.parametrize("form", ["forward", "weight_grad", "batched"])
def test_no_features(form, k, n):
    a, b, counts, offs = example(form, k=k, n=n)
    assert_exact(grouped_mm(a, b, offs=offs), reference(a, b, counts))


def test_no_groups():
    a, b = operands("forward", groups=0, k=16, n=8)
    assert_exact(grouped_mm(a, b, offs=offsets([])), torch.zeros(len(a), 8))
    assert grouped_mm(a.T, a, offs=offsets([])).shape == (0, 16, 16)


@pytest.mark.emulated
def test_a_batch_of_no_matrices():
    assert grouped_mm(*operands("batched", rows=5, groups=0, k=16, n=8)).shape == (0, 5, 8)


@pytest.mark.emulated
@pytest.mark.parametrize("form", TRAINING_FORMS)
def test_rows_far_apart(form, unfilled):
    """Past 2^31 elements and 4 GiB. Pages of host memory that are never touched cost nothing."""
    a, b = operands(form, rows=8300)
    tokens = tokens_of(a, b)[-1]
    spread = torch.empty_strided(tokens.shape, (2**18 + 8, 1), dtype=BF16, device=DEVICE)
    spread.copy_(tokens)
    counts = [0, 100, 8100, 0, 90, 0]
    got = grouped_mm(*((a, spread) if b.dim() == 2 else (spread, b)), offs=offsets(counts))
    assert_exact(got, reference(a, b, counts))


@pytest.mark.parametrize("form", ["forward", "weight_grad"])
def test_groups_far_apart(form, unfilled):
    a, b, counts, offs = example(form)
    want = reference(a, b, counts)

    def far(tensor):
        strides = (2**29 + 8, *tensor.stride()[1:])
        return torch.empty_strided(tensor.shape, strides, dtype=BF16, device=DEVICE).copy_(tensor)

    if form == "forward":
        assert_exact(grouped_mm(a, far(b), offs=offs), want)
    else:
        assert_exact(grouped_mm(a, b, offs=offs, out=far(a.new_ones(want.shape))), want)


@pytest.mark.emulated
def test_a_stride_that_no_kernel_can_address(unfilled):
    a, b = operands("forward", rows=3)
    spread = torch.empty_strided(a.shape, (2**30, 1), dtype=BF16, device=DEVICE).copy_(a)
    counts = [1, 0, 0, 2, 0, 0]
    want = reference(a, b, counts)
    out = torch.empty_strided(want.shape, (2**30, 1), dtype=BF16, device=DEVICE)
    assert_exact(grouped_mm(spread, b, offs=offsets(counts), out=out), want)


@needs_gpu
def test_a_result_past_two_to_the_31_elements():
    rows = 2**20 + 77
    a, b = operands("forward", rows, groups=2, k=8, n=2056)
    got = grouped_mm(a, b, offs=offsets([rows - 200, 150]))
    assert_exact(got[-300:], reference(a[-300:], b, [100, 150]))


@pytest.mark.parametrize("form", RAGGED_FORMS)
def test_empty_groups_and_spare_rows_ignore_alpha_and_bias(form):
    a, b, counts, offs = example(form)
    alpha = integers(GROUPS, dtype=F32)
    bias = integers(*bias_shape(a, b))
    want = reference(a, b, counts, alpha, bias)
    empty = [group for group, count in enumerate(COUNTS) if count == 0]
    alpha[empty], bias[empty] = torch.nan, torch.inf
    assert_exact(grouped_mm(a, b, offs=offs, alpha=alpha, bias=bias), want)
