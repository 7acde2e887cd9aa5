"""`masked_grouped_mm` on plain tensors."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import gg
from gg.torch import masked_grouped_mm, synchronize
from stored import counts_tensor, masked
from support import (
    F32,
    GROUPS,
    HOST_SEES_OFFSETS,
    ROWS,
    N,
    assert_exact,
    assert_exact_gradients,
    integers,
    kernel_requests,
    kernels_made,
    offsets,
    operands,
    reference,
    transposed_in_memory,
)

COUNTS = [ROWS, 0, 17, 1, 0, 32]


@pytest.mark.emulated
@pytest.mark.sanitizer
@pytest.mark.parametrize("rows", [2, ROWS, 300])
def test_masked_rows_are_zero_whatever_they_alpha_and_bias_hold(rows):
    a, b = operands("batched", rows)
    counts = [rows, 0, rows // 2, 1, 0, rows - 1]
    alpha, bias = integers(GROUPS, dtype=F32), integers(GROUPS, N)
    want = masked(reference(a, b, alpha=alpha, bias=bias), counts)
    alpha[1], bias[4] = torch.inf, torch.nan
    a = masked(a, counts, torch.nan)
    assert_exact(masked_grouped_mm(a, b, counts_tensor(counts), alpha=alpha, bias=bias), want)


@pytest.mark.emulated
@pytest.mark.parametrize("groups", [1, 7, 1700])
def test_any_number_of_groups_shares_out_the_zeros(groups):
    """With one group all warps fill it together, and with many each fills several alone."""
    a, b = operands("batched", 5, groups, k=16, n=24)
    counts = [(2 + group) % 6 if group % 97 < 7 else 0 for group in range(groups)]
    got = masked_grouped_mm(a, b, counts_tensor(counts))
    assert_exact(got, masked(reference(a, b), counts))


@pytest.mark.emulated
def test_other_layouts_and_types():
    a, b = operands("batched")
    out = transposed_in_memory(integers(GROUPS, ROWS, N, dtype=F32))
    counts = counts_tensor(COUNTS, torch.int64)
    assert masked_grouped_mm(transposed_in_memory(a), b.contiguous(), counts, out=out) is out
    assert_exact(out, masked(reference(a, b), COUNTS), F32)


def test_the_capacity_causes_few_compiles():
    whole, b = operands("batched", 200, k=40, n=8)
    before = kernels_made()
    for rows in range(0, 200, 3):
        a, counts = whole[:, :rows].contiguous(), [rows // (g + 1) for g in range(GROUPS)]
        assert_exact(
            masked_grouped_mm(a, b, counts_tensor(counts)), masked(reference(a, b), counts)
        )
    assert kernels_made() - before <= 4


def test_nothing_in_a_masked_row_reaches_a_gradient():
    a, b = operands("batched")
    empty = counts_tensor(COUNTS) == 0

    def run(a, b, alpha, bias):
        # Additions, so that whatever gg sends back to these places arrives.
        a = a + masked(torch.zeros_like(a), COUNTS, torch.nan)
        alpha = alpha + torch.where(empty, torch.inf, 0)
        y = masked_grouped_mm(a, b, counts_tensor(COUNTS), alpha=alpha, bias=bias)
        y.register_hook(lambda grad: masked(grad, COUNTS, torch.nan))
        return y

    assert_exact_gradients(
        run,
        (a, b, integers(GROUPS, dtype=F32), integers(GROUPS, N)),
        lambda a, b, alpha, bias: masked(reference(a, b, alpha=alpha, bias=bias), COUNTS),
    )


@pytest.mark.parametrize("rows", [0, 1, ROWS])
def test_the_weight_gradient_multiplies_only_the_valid_rows(rows):
    class Products(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            if func is torch.ops.gg.grouped_mm.default:
                ends.append(args[2].tolist())
            return func(*args, **kwargs or {})

    (a, b), counts, ends = operands("batched", rows), [min(count, rows) for count in COUNTS], []
    y = masked_grouped_mm(a, b.requires_grad_(), counts_tensor(counts))
    grad = integers(*y.shape)
    with Products():
        y.backward(grad)
    assert_exact(b.grad, reference(masked(a, counts).mT, grad))
    assert ends == [offsets(counts).tolist()]


def test_second_derivatives_and_tangents():
    a, b = operands("batched", k=24, n=16, dtype=F32)

    def derivatives(product, a, b):
        def loss(a, b):
            return product(a, b).square().sum()

        def penalty(a):
            return (torch.func.grad(loss, 1)(a, b) * b).sum()

        return torch.func.grad(penalty)(a), torch.func.jvp(product, (a, b), (a, b.flip(0)))[1]

    counts = counts_tensor(COUNTS)
    found = derivatives(lambda a, b: masked_grouped_mm(a, b, counts), a, b)
    wanted = derivatives(lambda a, b: masked(a @ b, COUNTS), a.cpu().double(), b.cpu().double())
    for got, want in zip(found, wanted, strict=True):
        assert_exact(got, want, F32)


@pytest.mark.parametrize("count", [-1, 2**31 - 1])
def test_a_count_that_turns_bad_sends_the_weight_gradient_nowhere_outside(count):
    (a, b), counts = operands("batched"), counts_tensor(COUNTS)
    y = masked_grouped_mm(a, b.requires_grad_(), counts)
    counts.data[-1] = count
    y.backward(grad := integers(*y.shape))
    assert_exact(b.grad, reference(masked(a, [*COUNTS[:-1], count]).mT, grad))


@pytest.mark.emulated
@pytest.mark.parametrize("count", [-1, ROWS + 1])
def test_a_bad_count_is_named(count):
    a, b = operands("batched")
    result = None
    with pytest.raises(gg.OffsetsError, match=f"{count} of group 2.*{ROWS}"):
        result = masked_grouped_mm(a, b, counts_tensor([0, 1, count, 2, 3, 4]))
        synchronize()
    assert result is None if HOST_SEES_OFFSETS else result.isnan().all()


def test_refusals():
    (a, b), counts = operands("batched"), counts_tensor(COUNTS)
    before = kernel_requests()
    for arguments, error, message in (
        ((a[0], b, counts), gg.ArgumentError, "mat_a must be 3-D"),
        ((a, b, COUNTS), gg.ArgumentError, "counts must be a tensor, not list"),
        ((a, None, counts), gg.ArgumentError, "mat_b must be a tensor, not NoneType"),
        ((a, b, counts.float()), gg.ArgumentError, "counts must be int32"),
        ((a, b, counts[:2]), gg.OffsetsError, r"counts is \[G\] = \[2\]"),
    ):
        with pytest.raises(error, match=message):
            masked_grouped_mm(*arguments)
    assert kernel_requests() == before
