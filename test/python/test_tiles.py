"""Every configuration of tiles, and every way in which a group can end within one."""

import pytest
import torch

from gg.bench._tuning import prepare
from gg.torch import grouped_mm
from support import (
    BF16,
    F16,
    F32,
    FORMS,
    GROUPS,
    RAGGED_FORMS,
    TRAINING_FORMS,
    assert_exact,
    assert_same_bits,
    example,
    kernels_made,
    needs_gpu,
    normal,
    offsets,
    operands,
    reference,
    regimes,
)

REGIMES = regimes()
SMALLEST, LARGEST = REGIMES[0], REGIMES[-1]


def check(a, b, counts, device="cpu"):
    got = grouped_mm(a, b, offs=offsets(counts))
    assert_exact(got, reference(a, b, counts, device=device), a.dtype)


def uneven(rows):
    """Counts with empty groups, one that takes half, and spare rows."""
    return [rows // 7, 0, rows // 2 + 1, 1, 0, rows // 5]


def deal(sizes, rows):
    """Lists of counts that fit into so many rows, and hold each of `sizes` that fits."""
    counts = []
    for size in (size for size in sizes if size <= rows):
        if len(counts) == GROUPS or sum(counts) + size > rows:
            yield counts + [0] * (GROUPS - len(counts))
            counts = []
        counts.append(size)
    yield [0] * (GROUPS - len(counts)) + counts


@pytest.mark.emulated
@pytest.mark.sanitizer
@pytest.mark.parametrize("rows", [SMALLEST, LARGEST])
@pytest.mark.parametrize("form", TRAINING_FORMS)
def test_uneven_groups(form, rows):
    check(*operands(form, rows), uneven(rows))


@pytest.mark.emulated
@pytest.mark.sanitizer
@pytest.mark.parametrize("form, k", [("forward", 2056), ("weight_grad", 256)])
def test_long_sums_and_large_gradients_of_few_rows(form, k):
    """On Hopper these have a stage more, or more store buffers."""
    rows = 150 * GROUPS
    check(*operands(form, rows, k=k, n=256), uneven(rows))


@pytest.mark.emulated
@pytest.mark.parametrize("rows", REGIMES)
@pytest.mark.parametrize("form", TRAINING_FORMS)
def test_every_width_of_a_last_tile(form, rows):
    a, b = operands(form, rows)
    # Each multiple of 16 up to a tile of 256, and one past it; then groups of several tiles.
    sizes = [size + extra for size in range(0, 257, 16) for extra in (0, 1)]
    for counts in deal([*sizes, 7, 8, 9, 24, 255, 300, 512, 513, 777], rows):
        check(a, b, counts)


@pytest.mark.parametrize("rows", REGIMES)
@pytest.mark.parametrize("form", TRAINING_FORMS)
def test_extreme_routings(form, rows):
    a, b = operands(form, rows)
    nobody = [0] * (GROUPS - 1)
    for counts in ([rows, *nobody], [*nobody, rows], [0, *nobody], [rows // GROUPS] * GROUPS):
        check(a, b, counts)


@pytest.mark.parametrize("rows", [SMALLEST, LARGEST])
@pytest.mark.parametrize("k, n", [(8, 648), (1160, 24), (256, 512)], ids=["short", "long", "even"])
@pytest.mark.parametrize("form", TRAINING_FORMS)
def test_other_proportions(form, k, n, rows):
    check(*operands(form, rows, k=k, n=n), uneven(rows))


@pytest.mark.parametrize("rows", [SMALLEST, LARGEST])
@pytest.mark.parametrize("dtype", [F16, F32], ids=str)
@pytest.mark.parametrize("form", TRAINING_FORMS)
def test_other_types(form, dtype, rows):
    check(*operands(form, rows, dtype=dtype), uneven(rows))


@pytest.mark.emulated
@pytest.mark.parametrize(
    "form, dtype", [("input_grad", F16), ("forward", F32), ("weight_grad", F32)], ids=str
)
def test_each_matrix_instruction(form, dtype):
    check(*operands(form, LARGEST, dtype=dtype), uneven(700))


@pytest.mark.parametrize("rows", REGIMES)
def test_ragged_columns(rows):
    check(*operands("transposed", rows), uneven(rows))


@pytest.mark.parametrize("rows", REGIMES)
def test_batches(rows):
    a, b = operands("batched", rows // GROUPS - 1)
    assert_exact(grouped_mm(a, b), reference(a, b))


@pytest.mark.parametrize(
    "form, groups",
    [
        ("forward", 1),
        ("weight_grad", 1),
        ("forward", 32),
        ("forward", 33),
        pytest.param("forward", 150, marks=pytest.mark.emulated),
        ("forward", 256),
        ("forward", 257),
        pytest.param("forward", 1100, marks=[pytest.mark.emulated, pytest.mark.sanitizer]),
        pytest.param("weight_grad", 130, marks=pytest.mark.emulated),
        ("weight_grad", 1100),
        ("forward", 5000),
    ],
)
def test_any_number_of_groups(form, groups):
    counts = torch.randint(0, 6, (groups,)).tolist()
    counts[groups // 3 : groups // 2] = [0] * (groups // 2 - groups // 3)
    counts[-1] = 3
    check(*operands(form, sum(counts) + 2, groups, k=24, n=16), counts)


@pytest.mark.emulated
@pytest.mark.sanitizer
@pytest.mark.parametrize("form", RAGGED_FORMS)
def test_far_fewer_rows_than_groups(form):
    """As when one token is decoded. It has a kernel of its own."""
    a, b = operands(form, rows=17, groups=70, k=72, n=136)
    for in_use in ({0: 1, 31: 1, 32: 2, 69: 1}, {40: 17}):
        check(a, b, [in_use.get(group, 0) for group in range(70)])


def test_calls_of_different_shapes_do_not_disturb_each_other():
    calls = [
        (*operands(form, rows), uneven(rows)) for form in TRAINING_FORMS for rows in REGIMES[:2]
    ]
    results = [grouped_mm(a, b, offs=offsets(counts)) for a, b, counts in calls * 2]
    for got, call in zip(results, calls * 2, strict=True):
        assert_exact(got, reference(*call))


@pytest.mark.parametrize(
    "form, rows",
    [
        pytest.param("forward", LARGEST, marks=pytest.mark.emulated),
        pytest.param("weight_grad", LARGEST, marks=pytest.mark.emulated),
        ("input_grad", LARGEST),
        ("transposed", LARGEST),
        *((form, SMALLEST) for form in TRAINING_FORMS),
    ],
)
def test_elision_changes_no_bit(form, rows):
    a, b = operands(form, rows, fill=normal)
    offs = offsets(uneven(min(rows, 900)))
    elided, before = prepare(a, b, offs=offs), kernels_made()
    padded = prepare(a, b, offs=offs, keep_padding=True)
    assert kernels_made() == before + 1
    assert_same_bits(elided(), padded())


@pytest.mark.parametrize(
    "form, k, dtype",
    [
        pytest.param("forward", 136, BF16, marks=pytest.mark.emulated),
        ("forward", 1160, BF16),
        ("input_grad", 136, BF16),
        ("forward", 136, F32),
    ],
    ids=str,
)
def test_a_rows_bits_do_not_depend_on_its_batch(form, k, dtype):
    a, b = operands(form, LARGEST, k=k, dtype=dtype, fill=normal)
    whole = grouped_mm(a, b, offs=offsets([0, 0, 700, 0, 0, 0]))[:700]
    for rows in (1, *REGIMES):
        # The same rows at another place in a tile, of another width, after another group.
        before, count = rows // 3, min(rows - rows // 3, 77)
        batch = a[:rows].clone()
        batch[before : before + count] = a[301 : 301 + count]
        got = grouped_mm(batch, b, offs=offsets([before, 0, count, 0, 0, 0]))
        assert_same_bits(got[before : before + count], whole[301 : 301 + count])


def test_a_weight_gradients_bits_do_not_depend_on_other_groups():
    a, b = operands("weight_grad", LARGEST, fill=normal)
    count = SMALLEST - 1
    whole = grouped_mm(a, b, offs=offsets([101, count, 500, 0, 0, 0]))[1]
    for rows in REGIMES[:-1]:
        part = slice(101, 101 + rows)
        got = grouped_mm(a[:, part], b[part], offs=offsets([0, 0, 0, count, 1, 0]))
        assert_same_bits(got[3], whole)


@pytest.mark.parametrize("form", FORMS)
def test_sums_are_kept_in_f32_and_rounded_once(form):
    a, b, counts, offs = example(form, fill=normal)
    want, scale = reference(a, b, counts), reference(a.abs(), b.abs(), counts)
    error = (grouped_mm(a, b, offs=offs).cpu().double() - want).abs()
    assert (error <= want.abs() * 2**-8 + scale * 2**-20).all()


def test_f32_operands_keep_all_their_bits():
    a, b, counts, offs = example("forward", dtype=F32)
    a *= 8193  # More bits than TF32 or two bf16 halves of equal scale hold.
    assert_exact(grouped_mm(a, b, offs=offs), reference(a, b, counts), F32)


@needs_gpu
@pytest.mark.parametrize("each", [2, 60, 200, 900])
@pytest.mark.parametrize("k, n", [(2048, 1536), (1408, 2880)])
@pytest.mark.parametrize("form", TRAINING_FORMS)
def test_many_tiles_for_each_multiprocessor(form, k, n, each):
    def on_device(*shape, dtype):
        return torch.randint(-4, 5, shape, device="cuda", dtype=torch.int8).to(dtype)

    counts = (torch.rand(16) ** 2 * 3 * each).long().tolist()
    counts[5] = 0
    a, b = operands(form, sum(counts) + each, 16, k, n, fill=on_device)
    check(a, b, counts, device="cuda")
