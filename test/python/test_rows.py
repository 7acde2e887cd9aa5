"""The kernels that sort tokens into rows, and sum rows into tokens."""

from collections import namedtuple

import pytest
import torch

import gg
from gg._operations import Kind
from gg.torch._device import target_of
from gg.torch._moe._unfused import _on_rows
from gg.torch._native import run
from support import (
    BF16,
    DEVICE,
    EMULATED,
    F16,
    F32,
    assert_exact,
    integers,
    kernels_made,
    needs_gpu,
    normal,
)

I32, I64 = torch.int32, torch.int64
Routing = namedtuple("Routing", "offsets tokens positions weights", defaults=[None])


def route(ids, groups, weights=None):
    return Routing(*run(_on_rows(Kind.ROUTE, groups), (ids, weights)))


def combine(rows, positions, weights=None, out_dtype=None):
    out = rows.new_empty(len(positions), rows.shape[-1], dtype=out_dtype)
    run(_on_rows(Kind.COMBINE), (rows, positions, weights, out))
    return out


def sum_rows(rows, positions, out_dtype):
    taken = f"tensor<?x{rows.shape[1]}xf32, #grouped_mm.layout<row_major, align = 4>>"
    at, result = (
        f"tensor<?x{positions.shape[1]}x{t}>"
        for t in ("i32", {F32: "f32", BF16: "bf16"}[out_dtype])
    )
    kernel = compiled(f"""
        func.func @f(%rows: {taken}, %at: {at}) -> {result} {{
          %y = grouped_mm.sum_rows %rows[%at] : {taken}, {at} -> {result}
          return %y : {result}
        }}""")
    out = rows.new_empty(positions.shape, dtype=out_dtype)
    gg.torch.launch(kernel, rows, positions, out)
    return out


def choices(tokens, top, count, dtype=I32):
    """Most lie in 0..count-1; the others are just outside, or far."""
    values = torch.randint(0, max(count, 1), (tokens, top))
    far = 1 << 32 if dtype == I64 else (1 << 31) - 1
    wrong = torch.tensor([-1, count, far, -far])[torch.randint(0, 4, values.shape)]
    return values.where(torch.rand(values.shape) < 0.9, wrong).to(dtype).to(DEVICE)


def assert_routes(ids, groups, weights=None, got=None):
    got = got or route(ids, groups, weights)
    flat = ids.cpu().flatten().long()
    keys, order = flat.where((flat >= 0) & (flat < groups), groups).sort(stable=True)
    real = keys < groups
    assert_exact(got.offsets, torch.searchsorted(keys, torch.arange(groups), right=True), I32)
    assert_exact(got.tokens, (order // ids.shape[1]).where(real, -1), I32)
    positions = torch.empty_like(order).index_put_(
        (order,), torch.arange(len(order)).where(real, -1)
    )
    assert_exact(got.positions, positions.view(ids.shape), I32)
    if weights is None:
        assert got.weights is None
    else:
        assert_exact(got.weights, weights.cpu().flatten()[order].where(real, 0), F32)


@pytest.mark.emulated
def test_route_on_either_side_of_the_histogram():
    sizes = (0, 1, 5, 70, 700)
    for tokens in sizes:
        ids = choices(tokens, 3, 37, I64)
        weights = normal(tokens, 3).where((ids >= 0) & (ids < 37), torch.nan)
        assert_routes(ids, 37, weights)


@pytest.mark.emulated
def test_route_keeps_the_order_of_a_crowded_group():
    ids = torch.full((1500 if EMULATED else 20000, 3), 36, device=DEVICE)
    ids[::7, 1] = 0
    assert_routes(ids, 37, normal(*ids.shape))


@pytest.mark.emulated
def test_route_with_more_groups_than_counters():
    kernel = compiled("""
        func.func @f(%ids: tensor<?x2xi32>) -> (tensor<9001xi32>, tensor<?xi32>, tensor<?x2xi32>) {
          %h = grouped_mm.histogram %ids : tensor<?x2xi32> -> tensor<3x9001xi32>
          %r:3 = grouped_mm.route %ids histogram %h : tensor<3x9001xi32>
              : tensor<?x2xi32> -> tensor<9001xi32>, tensor<?xi32>, tensor<?x2xi32>
          return %r#0, %r#1, %r#2 : tensor<9001xi32>, tensor<?xi32>, tensor<?x2xi32>
        }""")
    ids = choices(1000, 2, 9001)
    got = Routing(ids.new_empty(9001), ids.new_empty(2000), torch.empty_like(ids))
    gg.torch.launch(kernel, ids, *got[:3])
    assert_routes(ids, 9001, got=got)


@pytest.mark.parametrize("groups", [0, 1])
def test_route_with_one_group_or_none(groups):
    for tokens in (3, 2000):
        assert_routes(choices(tokens, 1, groups), groups)


def test_route_reads_any_strides():
    for tokens in (9, 900):
        ids, weights = choices(tokens, 8, 37, I64), normal(3, tokens)
        assert_routes(ids[:, 2:5], 37, weights.T)
        assert_routes(ids[:1, :3].expand(tokens, 3), 37, weights.T.contiguous())


@needs_gpu
@pytest.mark.parametrize("tokens, groups", [(8192, 128), (131072, 4096)])
def test_route_at_full_size(tokens, groups):
    assert_routes(choices(tokens, 8, groups, I64), groups, normal(tokens, 8, dtype=F32))


def picked(rows, positions):
    """[T, top, H] on the CPU, with zeros for what is no row; and which are rows."""
    rows, positions = rows.cpu().float(), positions.cpu().long()
    real = (positions >= 0) & (positions < len(rows))
    padded = torch.cat([rows, rows.new_zeros(1, rows.shape[1])])
    return padded[positions.where(real, len(rows))], real


def assert_combines(rows, positions, weights=None, out_dtype=None):
    terms, real = picked(rows, positions)
    if weights is not None:
        terms = terms * weights.cpu().float().where(real, 0)[..., None]
        weights = weights.where(real.to(DEVICE), torch.nan)
    want = sum(terms.unbind(1))
    assert_exact(combine(rows, positions, weights, out_dtype), want, out_dtype or rows.dtype)


@pytest.mark.parametrize(
    "top, columns, dtype, weight_dtype, out_dtype",
    [
        pytest.param(8, 520, BF16, F32, None, marks=pytest.mark.emulated),
        pytest.param(2, 1100, F16, F16, F32, marks=pytest.mark.emulated),
        pytest.param(11, 37, F32, BF16, BF16, marks=pytest.mark.emulated),
        (1, 64, F32, None, None),
    ],
)
def test_combine_sums_in_order(top, columns, dtype, weight_dtype, out_dtype):
    for tokens, count in ((0, 5), (1, 8), (3, 0), (45, 99)):
        weights = weight_dtype and normal(tokens, top, dtype=weight_dtype)
        rows = normal(count, columns, dtype=dtype)
        assert_combines(rows, choices(tokens, top, count), weights, out_dtype)


@pytest.mark.emulated
def test_combine_reads_only_the_view():
    storage = torch.full((20, 70), torch.nan, dtype=BF16, device=DEVICE)
    rows = storage[1:-1, 3:67].copy_(normal(18, 64))
    assert_combines(rows, choices(4, 9, 18).T)


@pytest.mark.parametrize(
    "top, columns, out_dtype",
    [
        pytest.param(8, 96, F32, marks=pytest.mark.emulated),
        pytest.param(3, 361, BF16, marks=pytest.mark.emulated),
        (10, 1, F32),
    ],
)
def test_sum_rows(top, columns, out_dtype):
    for tokens, count in ((0, 5), (3, 0), (45, 99)):
        partial, positions = integers(count, columns, dtype=F32), choices(tokens, top, count)
        want = picked(partial, positions)[0].sum(-1)
        assert_exact(sum_rows(partial, positions, out_dtype), want, out_dtype)


def test_token_counts_cause_no_compile():
    def step(tokens):
        routing = route(choices(tokens, 3, 37, I64), 37, normal(tokens, 3))
        sum_rows(normal(3 * tokens, 361, dtype=F32), routing.positions, BF16)
        combine(normal(3 * tokens, 37), routing.positions)

    step(2), step(1000)
    before = kernels_made()
    for tokens in (0, 1, 3, 64, 777, 5000):
        step(tokens)
    assert kernels_made() == before


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda p: route(p.float(), 4), "ids must hold i32 or i64"),
        (lambda p: route(p[0], 4), "ids must be 2-D"),
        (lambda p: route(p, -1), "from 0 to 16777216 groups"),
        (lambda p: route(p, 4, normal(2, 5)), "weights must be"),
        (lambda p: combine(normal(3, 8), p.long()), "positions must hold i32"),
        (lambda p: combine(normal(8), p), "rows must be 2-D"),
        (lambda p: combine(normal(3, 8), p.to("meta")), "positions is on meta"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(gg.ArgumentError, match=message):
        call(choices(5, 2, 4))


def compiled(function):
    target, emulate = target_of(DEVICE)
    return gg.compile(function, target=target, emulate=emulate)


@pytest.mark.emulated
def test_combine_with_columns_given_at_launch():
    kernel = compiled("""
        func.func @f(%rows: tensor<?x?xbf16>, %at: tensor<?x3xi32>) -> tensor<?x?xf32> {
          %y = grouped_mm.combine %rows[%at] : tensor<?x?xbf16>, tensor<?x3xi32> -> tensor<?x?xf32>
          return %y : tensor<?x?xf32>
        }""")
    for columns in (3, 8, 301):
        rows, positions = normal(9, 304)[:, :columns], choices(6, 3, 9)
        out = torch.full((6, 304), torch.nan, device=DEVICE)
        gg.torch.launch(kernel, rows, positions, out[:, :columns])
        assert_exact(out[:, :columns], sum(picked(rows, positions)[0].unbind(1)), F32)
        assert out[:, columns:].isnan().all()


@pytest.mark.emulated
def test_a_wrong_histogram_writes_only_the_results():
    kernel = compiled("""
        func.func @f(%ids: tensor<?x2xi32>, %h: tensor<3x5xi32>)
            -> (tensor<5xi32>, tensor<?xi32>, tensor<?x2xi32>) {
          %r:3 = grouped_mm.route %ids histogram %h : tensor<3x5xi32>
              : tensor<?x2xi32> -> tensor<5xi32>, tensor<?xi32>, tensor<?x2xi32>
          return %r#0, %r#1, %r#2 : tensor<5xi32>, tensor<?xi32>, tensor<?x2xi32>
        }""")
    ids, room = choices(50, 2, 5), torch.full((3000,), 77, dtype=I32, device=DEVICE)
    for count in (-60, 60, (1 << 31) - 1):
        wrong = torch.full((3, 5), count, dtype=I32, device=DEVICE)
        gg.torch.launch(kernel, ids, wrong, ids.new_empty(5), room[1000:1100], ids.clone())
        assert (room[:1000] == 77).all()
        assert (room[1100:] == 77).all()


@pytest.mark.emulated
def test_one_multiprocessor_gives_the_same_results():
    with gg.multiprocessor_limit(1):
        for tokens in (70, 700):
            assert_routes(choices(tokens, 3, 37, I64), 37, normal(tokens, 3))
        assert_combines(normal(99, 520), choices(45, 8, 99), normal(45, 8, dtype=F32))


@needs_gpu
def test_rows_that_lie_past_four_gibibytes(unfilled):
    rows = torch.empty(5, 1 << 29, dtype=BF16, device=DEVICE)[:, :520].copy_(normal(5, 520))
    assert_combines(rows, choices(9, 8, 5), normal(9, 8, dtype=F32))
