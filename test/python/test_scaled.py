"""`scaled_grouped_mm`, with scales laid out as PyTorch's callers lay them out."""

import inspect
import itertools

import pytest
import torch
from torch.nn import functional
from torch.nn.functional import ScalingType, SwizzleType

import gg
from gg.torch import scaled_grouped_mm
from stored import BLOCKS, E4M3, E8M0, powers_of_two, stored, swizzle
from support import (
    DEVICE,
    F32,
    assert_exact,
    integers,
    kernel_requests,
    needs_gpu,
    offsets,
    reference,
    transposed_in_memory,
)

GROUPS, K, N, COUNTS, ROWS = 3, 160, 144, [130, 0, 35], 176
BY_ROW, WHOLE, SWIZZLE = ScalingType.RowWise, ScalingType.TensorWise, SwizzleType.SWIZZLE_32_4_4


def test_the_signature_is_torchs():
    ours, theirs = (
        [(p.name, p.default, p.kind) for p in inspect.signature(function).parameters.values()]
        for function in (scaled_grouped_mm, functional.scaled_grouped_mm)
    )
    assert ours == theirs


def row_wise(leading_a=(), leading_b=(GROUPS,)):
    (qa, a), (qb, b) = stored("fp8_row", *leading_a, ROWS, K), stored("fp8_row", *leading_b, N, K)
    return (qa.data, qb.data.mT, qa.scale, BY_ROW, qb.scale, BY_ROW), a, b.mT


@pytest.mark.parametrize(
    "leading_a, leading_b, counts",
    [((), (GROUPS,), COUNTS), ((GROUPS,), (), [16, 0, 128]), ((GROUPS,), (GROUPS,), None)],
)
def test_row_wise(leading_a, leading_b, counts):
    arguments, a, b = row_wise(leading_a, leading_b)
    ignored = {"use_fast_accum": True, "contraction_dim": (-1, b.dim() - 2)}
    got = scaled_grouped_mm(*arguments, offs=counts and offsets(counts), **ignored)
    assert_exact(got, reference(a, b, counts))


@pytest.mark.emulated
def test_row_wise_scales_for_each_group_of_a_ragged_k():
    a, b, counts = integers(ROWS, K, dtype=F32), integers(N, K, dtype=F32), [21, 0, 130]
    sa, sb = powers_of_two(GROUPS, ROWS), powers_of_two(GROUPS, N)
    scales = sa.flatten().to(DEVICE), BY_ROW, sb.flatten().to(DEVICE), BY_ROW
    got = scaled_grouped_mm(a.to(E4M3), b.to(E4M3).mT, *scales, offs=offsets(counts))
    assert_exact(got, reference(a, b.mT, counts) * sa[..., None] * sb[:, None])


@pytest.mark.parametrize("count", [1, GROUPS])
def test_tensor_wise_with_a_bias(count):
    a, b = integers(ROWS, K, dtype=F32), integers(GROUPS, N, K, dtype=F32)
    sa, sb, bias = 4 * powers_of_two(count), powers_of_two(count), integers(GROUPS, N)
    scales = sa.to(DEVICE), WHOLE, sb.to(DEVICE), WHOLE
    got = scaled_grouped_mm(
        a.to(E4M3), b.to(E4M3).mT, *scales, bias=bias, offs=offsets(COUNTS), output_dtype=F32
    )
    assert_exact(got, reference(a, b.mT, COUNTS, (sa * sb).expand(GROUPS), bias), F32)


@pytest.mark.parametrize("counts", [(1, 1), (1, GROUPS), (GROUPS, 1), (GROUPS, GROUPS)])
def test_two_tensor_wise_scales_of_a_matrix(counts):
    a, b = integers(ROWS, K, dtype=F32), integers(GROUPS, N, K, dtype=F32)
    first, second = (powers_of_two(count) for count in counts)
    scales = [first.to(DEVICE), second.to(DEVICE)], [WHOLE, WHOLE], a.new_ones(()), WHOLE
    got = scaled_grouped_mm(a.to(E4M3), b.to(E4M3).mT, *scales, offs=offsets(COUNTS))
    assert_exact(got, reference(a, b.mT, COUNTS, (first * second).expand(GROUPS)))


def test_block_wise():
    (qa, a), (qb, b) = stored("fp8_1x128", ROWS, K), stored("fp8_128x128", GROUPS, N, K)
    sa, sb = transposed_in_memory(qa.scale), functional.pad(qb.scale, (0, 2), value=torch.nan).mT
    scales = sa, ScalingType.BlockWise1x128, sb, ScalingType.BlockWise128x128
    got = scaled_grouped_mm(qa.data, qb.data.mT, *scales, offs=offsets(COUNTS))
    assert_exact(got, reference(a, b.mT, COUNTS))


def microscaled(format, ragged_k=False):
    """The arguments, with each group's scales swizzled on their own; and the result."""
    counts, block = [32, 0, 128] if ragged_k else COUNTS, BLOCKS[format][1]
    ends = list(itertools.pairwise([0, *itertools.accumulate(counts)]))
    (qa, a), (qb, b) = stored(format, ROWS, K), stored(format, *[GROUPS][ragged_k:], N, K)
    if ragged_k:
        sa, sb = (
            torch.cat([swizzle(q.scale[:, i // block : j // block]) for i, j in ends]).view(256, -1)
            for q in (qa, qb)
        )
    else:
        sa = torch.cat([swizzle(qa.scale[i:j]) for i, j in ends]).view(384, -1)
        sb = swizzle(qb.scale).view(GROUPS, -1)
    if format == "nvfp4":
        ga, gb = powers_of_two(GROUPS), powers_of_two(GROUPS)
        recipe = [ScalingType.BlockWise1x16, WHOLE]
        scales, alpha = ([sa, ga.to(DEVICE)], recipe, [sb, gb.to(DEVICE)], recipe), ga * gb
    else:
        recipe = ScalingType.BlockWise1x32
        scales, alpha = (sa.view(E8M0), recipe, sb.view(E8M0), recipe), None
    dtype = E4M3 if format == "mxfp8" else torch.float4_e2m1fn_x2
    operands = qa.data.view(dtype), qb.data.view(dtype).mT
    arguments = (*operands, *scales, SWIZZLE, SWIZZLE, None, offsets(counts))
    return arguments, reference(a, b.mT, counts, alpha)


@pytest.mark.parametrize("ragged_k", [False, True])
@pytest.mark.parametrize(
    "format", [pytest.param("mxfp8", marks=pytest.mark.emulated), "mxfp4", "nvfp4"]
)
def test_scales_swizzled_group_by_group(format, ragged_k):
    arguments, want = microscaled(format, ragged_k)
    assert_exact(scaled_grouped_mm(*arguments), want)


def test_swizzled_scales_with_any_strides():
    (a, b, sa, ra, sb, *others), want = microscaled("mxfp8")
    sa, sb = (transposed_in_memory(scale.view(torch.uint8)) for scale in (sa, sb))
    assert_exact(scaled_grouped_mm(a, b, sa, ra, sb, *others), want)


def test_scales_that_lack_a_groups_padding_give_nan():
    (a, b, sa, *others), want = microscaled("mxfp8")
    got = scaled_grouped_mm(a, b, sa[:256], *others)
    assert_exact(got[:130], want[:130])
    assert got[130:165].isnan().all()


@pytest.mark.parametrize("swizzle", [None, SwizzleType.NO_SWIZZLE])
def test_plain_mx_scales(swizzle):
    (qa, a), (qb, b) = stored("mxfp8", ROWS, K), stored("mxfp8", GROUPS, N, K)
    scales = qa.scale.view(E8M0), ScalingType.BlockWise1x32, qb.scale, ScalingType.BlockWise1x32
    got = scaled_grouped_mm(qa.data, qb.data.mT, *scales, swizzle, swizzle, offs=offsets(COUNTS))
    assert_exact(got, reference(a, b.mT, COUNTS))


def test_bad_offsets_beside_swizzled_scales():
    (*arguments, _), _ = microscaled("mxfp8")
    with pytest.raises(gg.OffsetsError, match="group 0"):
        scaled_grouped_mm(*arguments, offsets([2**31 - 1, -(2**31), 5]))
        gg.torch.synchronize()


def test_refusals():
    names = list(inspect.signature(scaled_grouped_mm).parameters)
    by_row = dict(zip(names, row_wise()[0], strict=False), offs=offsets(COUNTS))
    mx = dict(zip(names, microscaled("mxfp4")[0], strict=False))
    square = {
        "mat_a": mx["mat_a"][:128, :64],
        "scale_a": mx["scale_a"][:128, :4],
        "swizzle_a": None,
    }
    twice = {"scale_a": [by_row["scale_a"], offsets([1])], "scale_recipe_a": [BY_ROW, WHOLE]}
    before = kernel_requests()
    for arguments, message in (
        (by_row | {"offs": None}, "offs is needed"),
        (by_row | {"scale_a": by_row["scale_a"][1:]}, r"scale_a must have shape \[176\]"),
        (by_row | {"scale_b": by_row["scale_b"].half()}, "scale_b must be float32"),
        (by_row | {"scale_a": 1.0}, "scale_a must be a tensor"),
        (by_row | {"scale_recipe_a": "row"}, "must be a torch.nn.functional.ScalingType"),
        (by_row | {"scale_recipe_b": [BY_ROW, WHOLE]}, "a recipe for each of the 1 scales"),
        (by_row | {"scale_recipe_b": WHOLE}, r"must have shape \[1\] or \[3\]"),
        (by_row | {"swizzle_a": SWIZZLE}, "cannot be swizzled"),
        (by_row | {"contraction_dim": (0, 1)}, r"must be \(-1, -2\)"),
        (by_row | {"contraction_dim": 1}, r"must be \(-1, -2\), not 1"),
        (by_row | {"scale_a": by_row["scale_a"].to_sparse()}, "scale_a must be a dense tensor"),
        (by_row | twice, "scale_a must be float32 for TensorWise, not int32"),
        (by_row | {"mat_a": integers(ROWS, K)}, "data must be float8_e4m3fn"),
        (mx | {"scale_recipe_a": BY_ROW}, "has no RowWise"),
        (mx | {"scale_b": mx["scale_b"][:, :1024]}, r"K is 160.*must have shape \[3, 2048\]"),
        (mx | {"scale_a": mx["scale_a"][:128]}, r"must have shape \[256, 8\]"),
        (mx | square, "swizzle_a is needed"),
    ):
        with pytest.raises(gg.ArgumentError, match=message):
            scaled_grouped_mm(**arguments)
    assert kernel_requests() == before


def test_compiled(fresh_dynamo, unfilled):
    (a, b, sa, ra, sb, rb, *_, offs), want = microscaled("mxfp4")

    @torch.compile(fullgraph=True)
    def run(a, b, sa, sb, offs):
        return scaled_grouped_mm(a, b, sa, ra, sb, rb, SWIZZLE, SWIZZLE, offs=offs)

    assert_exact(run(a, b, sa, sb, offs), want)


def test_install_takes_the_scaled_operators_only_when_asked(installed):
    def replaced():
        return torch._C._dispatch_has_kernel_for_dispatch_key("aten::_scaled_grouped_mm", "CPU")

    assert not replaced()
    gg.torch.install(scaled=True)
    before = kernel_requests()
    arguments, a, b = row_wise()
    for (mat_a, mat_b, sa, _, sb, *_, offs), want in (
        rows := ((*arguments, None, None, None, offsets(COUNTS)), reference(a, b, COUNTS)),
        blocks := microscaled("mxfp8"),
    ):
        assert_exact(torch._scaled_grouped_mm(mat_a, mat_b, sa, sb, offs), want)
    for arguments, want in (rows, blocks):
        assert_exact(functional.scaled_grouped_mm(*arguments), want)
    assert kernel_requests() >= before + 4
    gg.torch.uninstall()
    assert not replaced()


def test_the_installed_scaled_operators_compile(installed, fresh_dynamo, unfilled):
    gg.torch.install(scaled=True)
    for format in ("nvfp4", "mxfp8"):
        arguments, want = microscaled(format)
        assert_exact(torch.compile(functional.scaled_grouped_mm, fullgraph=True)(*arguments), want)
    mat_a, mat_b, sa, _, sb, *_, offs = arguments
    older = torch.compile(lambda *t: torch._scaled_grouped_mm(*t, out_dtype=F32), fullgraph=True)
    assert_exact(older(mat_a, mat_b, sa, sb, offs), want, F32)


@pytest.mark.parametrize("padded", [False, True])
def test_rocm_swizzles_no_scales(padded, installed, monkeypatch):
    gg.torch.install(scaled=True)
    a, b = (gg.torch.quantize(torch.randn(*rows, 160), "mxfp8") for rows in ([40], [2, 136]))
    offs, sb = torch.tensor([9, 40], dtype=torch.int32), b.scale
    want = gg.torch.grouped_mm(a, b.mT, offs=offs)
    sb = (functional.pad(sb, (0, 3, 0, 120), value=255) if padded else sb).flatten(1)
    monkeypatch.setattr(torch.version, "hip", "7.0")
    scales = (scale.view(torch.float8_e8m0fnu) for scale in (a.scale, sb))
    assert_exact(torch._scaled_grouped_mm(a.data, b.data.mT, *scales, offs), want)


@needs_gpu
def test_a_graph_gathers_the_scales_when_it_is_replayed():
    arguments, want = microscaled("mxfp8")
    offs = arguments[-1].zero_()
    scaled_grouped_mm(*arguments)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = scaled_grouped_mm(*arguments)
    offs.copy_(offsets(COUNTS))
    graph.replay()
    assert_exact(result, want)
