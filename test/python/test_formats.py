"""Products of quantized operands."""

import functools
import itertools
import random

import pytest
import torch

import gg
from gg._parallel import in_parallel
from gg.bench._tuning import prepare
from gg.torch import Quantized, _native, grouped_mm, masked_grouped_mm, quantize, synchronize
from stored import (
    BLOCKS,
    E2M1,
    E4M3,
    FNUZ,
    STORAGES,
    counts_tensor,
    masked,
    powers_of_two,
    stored,
    with_padded_rows,
)
from support import (
    BF16,
    DEVICE,
    F16,
    F32,
    HOST_SEES_OFFSETS,
    as_bf16_multiplies,
    assert_exact,
    assert_exact_gradients,
    assert_same_bits,
    integers,
    kernels_made,
    needs_gpu,
    offsets,
    reference,
    regimes,
    transposed_in_memory,
)

U8 = torch.uint8
# No block divides these.
GROUPS, K, N = 3, 168, 136
COUNTS, ROWS = [9, 0, 30], 44

SHAPES = {
    "ragged M": ("RK", "GKN"),
    "ragged K": ("NR", "RK"),
    "ragged N": ("GNK", "KR"),
    "masked": ("GRK", "GKN"),
}
# The form, the quantized operands, and whether their blocks run along the contraction.
CASES = list(itertools.product(SHAPES, ("a", "b", "ab"), (True, False)))


def build(format, swizzled, index):
    """The arguments of `prepare` for a case, and the result. The rest varies from case to case."""
    form, sides, along = CASES[index]
    choose = random.Random(f"{format} {swizzled} {index}").choice
    partner = (BF16, F16, F32)[(index + index // 6 + len(format) + swizzled) % 3]
    rows = choose((ROWS, 300) if DEVICE == "cpu" else (ROWS, ROWS, 300, 1500))
    counts = [rows // 5 | 1, 0, rows // 2]
    if form == "ragged K":
        height, width = BLOCKS[format]
        step = (width or 1) if along else height
        rows = max(rows, step + ROWS)
        counts = [step, 0, rows - step]
    sizes = {"G": GROUPS, "K": K, "N": N, "R": rows}

    operands, values = [], []
    for side, dims in zip("ab", SHAPES[form], strict=True):
        *leading, height, width = (sizes[dim] for dim in dims)
        flip = along == (side == "b")
        shape = (*leading, width, height) if flip else (*leading, height, width)
        if side in sides:
            others = {"e4m3": choose((E4M3, E4M3, FNUZ)), "global_scale": choose((False, True))}
            operand, value = stored(format, *shape, swizzled=swizzled, **others)
        else:
            operand = value = integers(*shape, dtype=partner)
        operands.append(operand.mT if flip else operand)
        values.append(value.mT if flip else value)
    if form == "masked":
        return operands, {"counts": counts_tensor(counts)}, masked(reference(*values), counts)
    return operands, {"offs": offsets(counts)}, reference(*values, counts)


def fault_of(case):
    """What is wrong with a case's kernel, if anything."""
    pair, named, want = case
    dtype = next((x.dtype for x in pair if isinstance(x, torch.Tensor)), BF16)
    try:
        got = prepare(*pair, **named)().cpu()
    except gg.CompileError as error:
        return str(error)
    if got.dtype != dtype or not torch.equal(got, want.to(dtype)):
        return f"wrong result for {dtype} and {list(pair[0].shape)} x {list(pair[1].shape)}"
    return None


def check_cases(keys):
    cases = [build(*key) for key in keys]
    faults = in_parallel(functools.partial(fault_of, case) for case in cases)
    report = [
        f"build{key}, {CASES[key[2]]}: {fault}"
        for key, fault in zip(keys, faults, strict=True)
        if fault
    ]
    assert not report, "\n".join(report)


@needs_gpu
def test_every_format_in_every_form_and_side():
    check_cases([(*storage, index) for storage in STORAGES for index in range(len(CASES))])


@pytest.mark.emulated
@pytest.mark.skipif(DEVICE != "cpu", reason="a GPU runs all the cases")
@pytest.mark.parametrize("format, swizzled", STORAGES)
def test_a_sample_of_forms_and_sides(format, swizzled):
    """Each format takes three of the cases, and together they take all."""
    first = STORAGES.index((format, swizzled)) % 8
    check_cases([(format, swizzled, index) for index in range(first, len(CASES), 8)])


def through_identity(q, dtype=BF16):
    """The values of `[1, rows, k]`, as the kernel reads them from its weights."""
    k = q.shape[-1]
    ones = torch.eye(k, dtype=dtype, device=DEVICE)
    return grouped_mm(ones, q.mT, offs=offsets([k]), out_dtype=F32).mT


@pytest.mark.emulated
@pytest.mark.sanitizer
@pytest.mark.parametrize("format", ["mxfp4", "nvfp4"])
def test_every_fp4_code_in_both_nibbles(format):
    # Each byte appears at each place of a row.
    data = ((torch.arange(256)[:, None] + 17 * torch.arange(64)) % 256).to(U8)
    want = torch.stack((E2M1[data.long() % 16], E2M1[data.long() // 16]), -1).flatten(1)
    one = torch.full((256, 4), 127, dtype=U8) if format == "mxfp4" else torch.ones(256, 8).to(E4M3)
    packed = data[None].to(DEVICE).view(torch.float4_e2m1fn_x2)
    q = Quantized(packed, one[None].to(DEVICE), format)
    assert_exact(through_identity(q), want, F32)
    assert_exact(through_identity(q.mT).mT, want, F32)


@pytest.mark.emulated
@pytest.mark.parametrize("e4m3", [E4M3, FNUZ])
def test_every_e4m3_code(e4m3):
    """Among them are -0 and NaN, and 0x80 is the one in OCP and the other in FNUZ."""
    data = torch.zeros(256, 128, dtype=U8)
    data[torch.arange(256), torch.arange(256) % 128] = torch.arange(256, dtype=U8)
    scale = torch.ones(1, 256, device=DEVICE)
    weights = Quantized(data[None].view(e4m3).to(DEVICE), scale, "fp8_row")
    ones = torch.ones(8, 128, device=DEVICE)
    want = torch.arange(256, dtype=U8).view(e4m3).float().expand(8, -1)
    for tokens in (ones.to(BF16), Quantized(ones.to(e4m3), ones[:, 0], "fp8_row")):
        got = grouped_mm(tokens, weights.mT, offs=offsets([8]), out_dtype=F32)
        torch.testing.assert_close(got.cpu(), want, rtol=0, atol=0, equal_nan=True)


@pytest.mark.emulated
def test_every_e4m3_scale():
    scale = torch.arange(256, dtype=U8).view(E4M3)[None, :, None].repeat(1, 1, 8)
    q = Quantized(
        torch.full((1, 256, 64), 0xF1, dtype=U8, device=DEVICE), scale.to(DEVICE), "nvfp4"
    )
    want = scale[0, :, :1].float() * torch.tensor([0.5, -6]).repeat(64)
    torch.testing.assert_close(through_identity(q).cpu(), want, rtol=0, atol=0, equal_nan=True)


@pytest.mark.emulated
@pytest.mark.parametrize("format", ["mxfp4", "mxfp8"])
def test_every_e8m0_scale(format):
    """From 2^-127, which is no normal f32, to 2^127, and NaN. The products are all normal."""
    scale = torch.arange(256, dtype=U8)[None, :, None].repeat(1, 1, 4)
    values = torch.where(torch.arange(256) < 127, 4.0, 1.0)[:, None].repeat(1, 128)
    codes = torch.where(values[:, ::2] == 4, 0x66, 0x22).to(U8)
    data = codes if format == "mxfp4" else values.to(E4M3)
    q = Quantized(data[None].to(DEVICE), scale.to(DEVICE), format)
    want = (values * 2.0 ** (torch.arange(256).double() - 127)[:, None]).float()
    want[255] = torch.nan
    for got in (through_identity(q), through_identity(q, F16)):
        torch.testing.assert_close(got.cpu(), want, rtol=0, atol=0, equal_nan=True)
    # Read across their blocks, the values are unpacked in another place.
    got = through_identity(Quantized(q.data[:, :255], q.scale[:, :255], format).mT).mT.cpu()
    torch.testing.assert_close(got, want[:255], rtol=0, atol=0)


@pytest.mark.emulated
def test_every_fp4_code_at_the_ends_of_the_scales():
    scales = torch.tensor([0, 1, 2, 3, 4, 5, 249, 250, 251, 252], dtype=U8)
    codes = torch.arange(128) % 16
    data = (codes[::2] | codes[1::2] << 4).to(U8).repeat(1, len(scales), 1)
    q = Quantized(data.to(DEVICE), scales[None, :, None].repeat(1, 1, 4).to(DEVICE), "mxfp4")
    want = E2M1[codes] * 2.0 ** (scales[:, None].double() - 127)
    assert_exact(through_identity(q), as_bf16_multiplies(want), F32)


@pytest.mark.emulated
@pytest.mark.parametrize("format", BLOCKS)
@pytest.mark.parametrize("across", [False, True])
def test_f16_meets_weights_outside_its_range(format, across):
    counts = [9, 0, 30]
    x = torch.randn(sum(counts), 128).to(DEVICE, F16)
    for size in (1e-9, 1e6):
        q = quantize(torch.randn(GROUPS, 128, 128, device=DEVICE) * size, format)
        w = q if across else q.mT
        got = grouped_mm(x, w, offs=offsets(counts), out_dtype=F32).cpu()
        want = reference(x, w.dequantize(), counts)
        assert (got - want).norm() < 3e-4 * want.norm()
        assert abs((got * want).sum() / want.square().sum() - 1) < 3e-5  # Rounding has no bias.


def layer(rows=ROWS):
    """Block FP8, as DeepSeek has it."""
    return *stored("fp8_1x128", rows, K), *stored("fp8_128x128", GROUPS, N, K)


def nan_in_rows(q, rows):
    q.data.view(U8)[rows], q.scale[rows] = 0xFF, torch.nan


@pytest.mark.emulated
@pytest.mark.sanitizer
@pytest.mark.parametrize("rows", [20, 300])
@pytest.mark.parametrize("format", ["mxfp4", "fp8_128x128"])
def test_scales_outnumber_their_stages(format, rows):
    k, counts = 2816, [rows - 3, 3]
    (qw, w), x = stored(format, 2, 256, k), integers(rows, k).sign()
    got = grouped_mm(x, qw.mT, offs=offsets(counts))
    assert_exact(got, reference(x, w.mT, counts))


@pytest.mark.emulated
@pytest.mark.sanitizer
def test_spare_and_masked_rows_may_hold_nan_in_data_and_scales():
    qx, x, qw, w = layer()
    alpha, bias = powers_of_two(GROUPS).to(DEVICE), integers(GROUPS, N)
    nan_in_rows(qx, slice(sum(COUNTS), None))
    nan_in_rows(qw, 1)
    got = grouped_mm(qx, qw.mT, offs=offsets(COUNTS), alpha=alpha, bias=bias)
    assert_exact(got, reference(x, w.mT, COUNTS, alpha, bias))

    qx, x = stored("fp8_1x128", GROUPS, ROWS, K)
    for group, count in enumerate(COUNTS):
        nan_in_rows(qx[group], slice(count, None))
    got = masked_grouped_mm(qx, qw.mT, counts_tensor(COUNTS))
    assert_exact(got, masked(reference(x, w.mT), COUNTS))


@pytest.mark.emulated
def test_a_group_of_a_ragged_k_does_not_see_its_neighbours_nan():
    (qa, a), (qb, b), counts = stored("mxfp8", N, 200), stored("mxfp8", K, 200), [32, 96, 64]
    qa.scale[:, 1:4], qa.scale[:, 6:] = 255, 255
    qb.data.view(U8)[:, 32:128], qb.data.view(U8)[:, 192:] = 0xFF, 0xFF
    got = grouped_mm(qa, qb.mT, offs=offsets(counts))
    assert_exact(got[::2], reference(a, b.mT, counts)[::2])
    assert got[1].isnan().all()


@pytest.mark.emulated
@pytest.mark.sanitizer
def test_offsets_off_the_block_where_k_is_ragged():
    (qa, a), (qb, b) = stored("mxfp8", N, 200), stored("mxfp8", K, 200)
    result = None
    with pytest.raises(gg.OffsetsError, match=r"48 of group 1.*32"):
        result = grouped_mm(qa, qb.mT, offs=offsets([32, 16, 152]))
        synchronize()
    assert result is None if HOST_SEES_OFFSETS else result.isnan().all()
    counts = [64, 136, 0]
    assert_exact(grouped_mm(qa, qb.mT, offs=offsets(counts)), reference(a, b.mT, counts))


def test_scales_lie_anywhere_and_only_odd_layouts_are_copied(monkeypatch):
    qx, x, qw, w = layer()
    made, allocate = [], _native.framework.allocate
    monkeypatch.setattr(_native.framework, "allocate", lambda *a: made.append(a) or allocate(*a))
    wide = torch.full((ROWS, 9), torch.nan, device=DEVICE)
    for scale, copied in (
        (transposed_in_memory(qx.scale), False),
        (wide[:, 1:3].copy_(qx.scale), False),
        (wide[:, 4:8:2].copy_(qx.scale), True),
    ):
        made.clear()
        got = grouped_mm(Quantized(qx.data, scale, qx.format), qw.mT, offs=offsets(COUNTS))
        assert_exact(got, reference(x, w.mT, COUNTS))
        assert len(made) == 1 + copied


@pytest.mark.emulated
@pytest.mark.parametrize("format, swizzled", [("fp8_row", False), ("nvfp4", True)])
def test_sizes_of_zero_and_one(format, swizzled):
    for rows, n, k in ((0, 1, 2), (1, 1, 2), (3, 8, 0), (3, 0, 32)):
        (qx, x), (qw, w) = (
            stored(format, *shape, k, swizzled=swizzled) for shape in ([rows], [1, n])
        )
        assert_exact(grouped_mm(qx, qw.mT, offs=offsets([rows])), reference(x, w.mT, [rows]))


def test_a_ragged_k_of_any_length_shares_kernels():
    before = kernels_made()
    for k in range(2, 400, 14):
        (qa, a), (qb, b) = stored("nvfp4", 24, k), stored("nvfp4", 8, k, swizzled=True)
        counts = [k // 32 * 16, k - k // 32 * 16]
        assert_exact(grouped_mm(qa, qb.mT, offs=offsets(counts)), reference(a, b.mT, counts))
    assert kernels_made() - before <= 4


def test_data_in_odd_layouts():
    x, (q, w) = integers(ROWS, K), stored("mxfp4", GROUPS, N, K)
    for data in (q.data.contiguous(), transposed_in_memory(q.data)):
        got = grouped_mm(x, Quantized(data, q.scale, "mxfp4").mT, offs=offsets(COUNTS))
        assert_exact(got, reference(x, w.mT, COUNTS))


@pytest.mark.parametrize("order", [torch.clone, transposed_in_memory])
def test_row_counts_share_kernels(order):
    (whole, x), (qw, w) = stored("fp8_1x128", 700, 256), stored("fp8_128x128", GROUPS, 8, 256)
    before = kernels_made()
    for rows in (*range(2, 40), *range(41, 700, 53)):
        qx = Quantized(whole.data[:rows], order(whole.scale[:rows]), "fp8_1x128")
        counts = [rows // 3, 0, rows // 2]
        assert_exact(grouped_mm(qx, qw.mT, offs=offsets(counts)), reference(x[:rows], w.mT, counts))
    assert kernels_made() - before <= 4


@pytest.mark.parametrize(
    "tokens, weights", [("fp8_1x128", "fp8_128x128"), (None, "mxfp4"), (None, "nvfp4")]
)
def test_a_row_has_the_same_bits_in_any_batch(tokens, weights):
    sizes = regimes(GROUPS) if DEVICE != "cpu" else [3, 200]
    k = 640
    x, qw = torch.randn(max(sizes), k), stored(weights, GROUPS, N, k)[0]
    if tokens:
        x = Quantized(with_padded_rows(x.to(E4M3)), torch.rand(len(x), 5).to(DEVICE), tokens)
        data = with_padded_rows(torch.randn(qw.shape).to(E4M3))
        qw = Quantized(data, torch.rand_like(qw.scale), weights)
    else:
        x = x.to(DEVICE, BF16)
    runs = in_parallel(
        functools.partial(prepare, x[:rows], qw.mT, offs=offsets([0, rows, 0]), out_dtype=F32)
        for rows in sizes
    )
    whole = runs[-1]()
    for run, rows in zip(runs[:-1], sizes, strict=False):
        assert_same_bits(run(), whole[:rows])


@needs_gpu
def test_masked_nvfp4_at_serving_sizes_one_shape_after_another():
    cases = []
    for n, k in itertools.product((1024, 2048, 3072), (1024, 1536)):
        qw, w = stored("nvfp4", 4, n, k, swizzled=True, global_scale=True)
        for m in (2, 64, 224):
            (qx, x), counts = stored("nvfp4", 4, m, k, swizzled=True), [m, 0, m // 2, 1]
            want = masked(reference(x, w.mT, device=DEVICE), counts)
            cases.append((qx, qw.mT, counts_tensor(counts), want))
    in_parallel(functools.partial(prepare, a, b, counts=counts) for a, b, counts, _ in cases)
    for a, b, counts, want in cases * 2:
        assert_exact(masked_grouped_mm(a, b, counts), want)


@pytest.mark.emulated
@pytest.mark.parametrize("format", ["mxfp4", "fp8_128x128"])
def test_gradients_pass_through_frozen_weights(format):
    q, w = stored(format, GROUPS, N, K, global_scale=True)
    assert_exact_gradients(
        lambda x, bias: grouped_mm(x, q.mT, offs=offsets(COUNTS), bias=bias),
        (integers(ROWS, K), integers(GROUPS, N)),
        lambda x, bias: reference(x, w.mT, COUNTS, bias=bias),
    )


def test_the_gradient_of_f16_weights_under_tokens_outside_its_range():
    qx = quantize(1e6 * torch.randn(16, 128, device=DEVICE), "fp8_128x128")
    w = torch.zeros(1, 128, 8, dtype=F16, device=DEVICE, requires_grad=True)
    dout = torch.full((16, 8), 2.0**-10, dtype=F16, device=DEVICE)
    want = (qx.dequantize().mT @ dout.float()).half()[None]
    stacked = Quantized(qx.data[None], qx.scale[None], qx.format)
    for out in (
        grouped_mm(qx, w, offs=offsets([16])),
        masked_grouped_mm(stacked, w, counts_tensor([16]))[0],
    ):
        torch.testing.assert_close(torch.autograd.grad(out, w, dout)[0], want)


def test_gradients_of_a_masked_product_and_of_alpha():
    q, w = stored("nvfp4", GROUPS, 24, 64, swizzled=True)
    assert_exact_gradients(
        lambda x, alpha: masked_grouped_mm(x, q.mT, counts_tensor(COUNTS), alpha=alpha),
        (integers(GROUPS, ROWS, 64), powers_of_two(GROUPS).to(DEVICE)),
        lambda x, alpha: masked(reference(x, w.mT, alpha=alpha), COUNTS),
    )


@pytest.mark.parametrize("format", ["fp8_row", "fp8_128x128"])
def test_weights_train_on_quantized_tokens(format):
    q, x = stored(format, ROWS, 64)
    assert_exact_gradients(
        lambda w: grouped_mm(q, w.mT, offs=offsets(COUNTS)),
        [integers(GROUPS, 24, 64)],
        lambda w: reference(x, w.mT, COUNTS),
    )


def test_weights_train_on_masked_quantized_tokens():
    q, x = stored("fp8_row", GROUPS, ROWS, 64)
    nan_in_rows(q[0], slice(COUNTS[0], None))
    nan_in_rows(q, (-1, -1))
    assert_exact_gradients(
        lambda w: masked_grouped_mm(q, w.mT, counts_tensor(COUNTS)),
        [integers(GROUPS, 24, 64)],
        lambda w: masked(reference(x, w.mT), COUNTS),
    )


def test_frozen_weights_do_not_keep_the_activations():
    x, q, kept = integers(ROWS, K).requires_grad_(), stored("mxfp4", GROUPS, N, K)[0], []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: kept.append(t) or t, lambda t: t):
        grouped_mm(x, q.mT, offs=offsets(COUNTS))
    assert q.data.data_ptr() in map(torch.Tensor.data_ptr, kept)
    assert not any(t.dtype == BF16 and t.numel() for t in kept)


def test_a_scale_that_requires_grad():
    qx, x, qw, w = layer()
    qw.scale.requires_grad_()
    with pytest.raises(gg.ArgumentError, match=r"mat_b\.scale requires grad"):
        grouped_mm(qx, qw.mT, offs=offsets(COUNTS))
    with torch.no_grad():
        assert_exact(grouped_mm(qx, qw.mT, offs=offsets(COUNTS)), reference(x, w.mT, COUNTS))


def test_a_scale_that_has_a_tangent():
    qx, _, qw, _ = layer()

    def product(scale):
        return grouped_mm(qx, Quantized(qw.data, scale, qw.format).mT, offs=offsets(COUNTS))

    with pytest.raises(gg.ArgumentError, match="its scale has a tangent"):
        torch.func.jvp(product, (qw.scale,), (qw.scale,))


def test_autocast_converts_the_partner():
    x, (q, w) = integers(ROWS, K, dtype=F32), stored("mxfp4", GROUPS, N, K)
    with torch.autocast(DEVICE, BF16):
        assert_exact(grouped_mm(x, q.mT, offs=offsets(COUNTS)), reference(x, w.mT, COUNTS))
