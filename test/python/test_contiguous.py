"""Offsets that split a contiguous dimension, along which copies cannot follow the groups."""

import pytest
import torch

from gg.bench._tuning import prepare
from gg.torch import Quantized, grouped_mm
from support import (
    BF16,
    DEVICE,
    F32,
    assert_exact,
    assert_same_bits,
    integers,
    offsets,
    reference,
    transposed_in_memory,
)

pytestmark = [pytest.mark.emulated, pytest.mark.sanitizer]
K, N, SPARE = 72, 136, 13
# Groups that start on every kind of place: within a run, on one, on a step, and none at all.
COUNTS = {"decode": [3, 0, 1, 12, 7], "training": [3, 0, 2, 331, 48, 0, 1, 650, 136, 109]}


def contiguous_along_rows(matrix):
    """Each column starts on 16 bytes, and spare rows hold NaN."""
    rows, columns = matrix.shape
    whole = matrix.new_full((columns, (rows + SPARE + 15) // 16 * 16), torch.nan)
    whole[:, :rows] = matrix.T
    return whole[:, : rows + SPARE].T


def with_spare_rows(matrix):
    return torch.cat([matrix, matrix.new_full((SPARE, matrix.shape[1]), torch.nan)])


@pytest.mark.parametrize("size", COUNTS)
@pytest.mark.parametrize("contiguous", ["tokens", "result", "both"])
@pytest.mark.parametrize("form", ["forward", "transposed"])
def test_tokens(form, contiguous, size):
    counts = COUNTS[size]
    x, w = integers(sum(counts), K), integers(len(counts), N, K)
    x = with_spare_rows(x) if contiguous == "result" else contiguous_along_rows(x)
    out = integers(sum(counts), N)
    out = with_spare_rows(out) if contiguous == "tokens" else contiguous_along_rows(out)
    a, b, view = (x, w.mT, out) if form == "forward" else (w, x.T, out.T)
    grouped_mm(a, b, offs=offsets(counts), out=view.fill_(torch.nan))
    assert_exact(out, reference(x, w.mT, counts))


@pytest.mark.parametrize("dtype", [BF16, F32])
def test_tokens_that_are_added_to(dtype):
    counts = COUNTS["training"]
    x, w = contiguous_along_rows(integers(sum(counts), K)), integers(len(counts), N, K)
    out = contiguous_along_rows(integers(sum(counts), N, dtype=dtype)).nan_to_num_(1)
    want = out.cpu() + reference(x, w.mT, counts)
    grouped_mm(w, x.T, offs=offsets(counts), out=out.T, accumulate=True)
    assert_exact(out, want, dtype)


@pytest.mark.parametrize("keep_padding", [False, True])
@pytest.mark.parametrize("contiguous", ["first", "second", "both"])
def test_a_sum_takes_nothing_from_its_neighbours(contiguous, keep_padding):
    counts = COUNTS["training"]
    dy, x = integers(sum(counts), N), integers(sum(counts), K)
    dy[3:5] = x[3:5] = torch.nan
    dy = with_spare_rows(dy) if contiguous == "second" else contiguous_along_rows(dy)
    x = with_spare_rows(x) if contiguous == "first" else contiguous_along_rows(x)
    got = prepare(dy.T, x, offs=offsets(counts), keep_padding=keep_padding)()
    assert got[2].isnan().all()
    assert_exact(got.nan_to_num(), reference(dy.T, x, counts).nan_to_num())


def test_a_sum_of_fp8():
    counts = COUNTS["training"]
    dy, x = (contiguous_along_rows(integers(sum(counts), n)).T for n in (N, K))

    def packed(matrix):
        data = matrix.new_empty_strided(matrix.shape, matrix.stride(), dtype=torch.float8_e4m3fn)
        return Quantized(data.copy_(matrix), torch.ones(len(matrix), device=DEVICE), "fp8_row")

    got = grouped_mm(packed(dy), packed(x).mT, offs=offsets(counts), out_dtype=F32)
    assert_exact(got, reference(dy, x.T, counts), F32)


def test_a_batch():
    a, b = transposed_in_memory(integers(3, 200, K)), integers(3, K, N)
    out = transposed_in_memory(integers(3, 200, N))
    counts = torch.tensor([131, 0, 200], device=DEVICE)
    prepare(a, b, counts=counts, out=out)()
    assert_exact(out, reference(a, b) * (torch.arange(200) < counts.cpu()[:, None])[..., None])


def test_a_stride_that_needs_a_copy_changes_no_bit():
    x, w = (torch.randn(shape).to(DEVICE, BF16) for shape in ((304, 200), (1, N, 200)))
    aligned, copied = (
        grouped_mm(transposed_in_memory(x[:rows]), w.mT, offs=offsets([rows]), out_dtype=F32)
        for rows in (304, 301)
    )
    assert_same_bits(copied, aligned[:301])
