"""Any layout, stride, alignment and size."""

import pytest
import torch

import gg
from gg.torch import grouped_mm
from support import (
    BF16,
    DEVICE,
    F32,
    FORMS,
    GROUPS,
    assert_exact,
    bias_shape,
    example,
    integers,
    lazily_negated,
    offsets,
    operands,
    reference,
    regimes,
    transposed_in_memory,
)

ARRANGE = {"r": torch.Tensor.contiguous, "c": transposed_in_memory}


def shifted(tensor, elements):
    flat = tensor.new_empty(elements + tensor.numel())
    return flat[elements:].view(tensor.shape).copy_(tensor)


def every_other(tensor):
    return torch.stack([tensor, torch.full_like(tensor, -1)], dim=-1)[..., 0]


def allocations(run):
    """The sizes in bytes of the tensors that `run` allocates."""
    run()
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        kept = run()
    del kept
    sizes = (e.self_cpu_memory_usage + e.self_device_memory_usage for e in profile.function_events)
    return [size for size in sizes if size > 0]


@pytest.mark.parametrize("layouts", ["rrr", "rcc", "crc", "ccr"])
@pytest.mark.parametrize("form", ["forward", "weight_grad", "transposed", "batched"])
def test_row_and_column_major(form, layouts):
    a, b, counts, offs = example(form)
    want = reference(a, b, counts)
    tensors = (a, b, a.new_full(want.shape, torch.nan))
    a, b, out = (ARRANGE[layout](t) for layout, t in zip(layouts, tensors, strict=True))
    assert_exact(grouped_mm(a, b, offs=offs, out=out), want)


@pytest.mark.emulated
@pytest.mark.sanitizer
@pytest.mark.parametrize("rows", [regimes()[-1] - 1, regimes()[-1]])
@pytest.mark.parametrize("form", ["forward", "weight_grad"])
def test_a_contiguous_ragged_dimension(form, rows):
    a, b = operands(form, rows)
    a = a.contiguous() if form == "weight_grad" else transposed_in_memory(a)
    counts = [301, 0, 3, 128, 130, 0]  # Groups that start and end on 16 bytes, and off them.
    assert_exact(grouped_mm(a, b, offs=offsets(counts)), reference(a, b, counts))


@pytest.mark.parametrize(
    "form, k, n",
    [
        pytest.param("forward", 67, 131, marks=[pytest.mark.emulated, pytest.mark.sanitizer]),
        pytest.param("weight_grad", 67, 131, marks=pytest.mark.emulated),
        ("input_grad", 67, 131),
        ("transposed", 67, 131),
        ("batched", 67, 131),
        ("forward", 4, 4),
        ("forward", 1, 1),
        ("weight_grad", 1, 3),
    ],
)
def test_odd_sizes(form, k, n):
    a, b, counts, offs = example(form, k=k, n=n)
    want = reference(a, b, counts)
    assert_exact(grouped_mm(a, b, offs=offs), want)
    assert_exact(grouped_mm(a, b, offs=offs, out=a.new_full(want.shape, torch.nan)), want)


@pytest.mark.parametrize("elements", [1, 2, 4])
def test_tensors_at_odd_places_in_a_flat_buffer(elements):
    a, b, counts, offs = example("input_grad")
    want = reference(a, b, counts)
    out = shifted(a.new_full(want.shape, torch.nan), elements)
    grouped_mm(shifted(a, elements), shifted(b, elements), offs=shifted(offs, elements), out=out)
    assert_exact(out, want)


def test_no_tensor_has_a_contiguous_dimension():
    a, b, counts, offs = example("forward")
    alpha, bias = integers(GROUPS, dtype=F32), integers(*bias_shape(a, b))
    want = reference(a, b, counts, alpha, bias)
    a, b, offs, alpha, bias, out = map(
        every_other, (a, b, offs, alpha, bias, a.new_ones(want.shape))
    )
    assert grouped_mm(a, b, offs=offs, alpha=alpha, bias=bias, out=out) is out
    assert_exact(out, want)
    assert (out._base[..., 1] == -1).all()


@pytest.mark.emulated
def test_one_weight_expanded_over_the_groups():
    a, b, counts, offs = example("forward")
    b = b[:1].expand_as(b)
    assert_exact(grouped_mm(a, b, offs=offs), reference(a, b, counts))


@pytest.mark.emulated
def test_weights_whose_groups_interleave():
    a, b, counts, offs = example("input_grad")
    b = b.transpose(0, 1).contiguous().transpose(0, 1)
    assert_exact(grouped_mm(a, b, offs=offs), reference(a, b, counts))


def test_rows_that_share_memory():
    a, b, counts, offs = example("forward")
    for shared in (a[:1].expand_as(a), a[0, 0].expand_as(a), a.as_strided(a.shape, (8, 1))):
        assert_exact(grouped_mm(shared, b, offs=offs), reference(shared, b, counts))


def test_a_lazily_negated_view():
    a, b, counts, offs = example("forward", dtype=F32)
    negated = torch.complex(a, a).conj().imag
    assert_exact(grouped_mm(negated, b, offs=offs), reference(-a, b, counts), F32)


@pytest.mark.parametrize("name", ["mat_a", "mat_b", "alpha", "bias"])
def test_a_lazily_negated_tensor_that_needs_no_copy(name):
    a, b, counts, offs = example("forward")
    alpha, bias = integers(GROUPS, dtype=F32), integers(*bias_shape(a, b))
    want = reference(a, b, counts, alpha, bias)
    tensors = {"mat_a": a, "mat_b": b, "alpha": alpha, "bias": bias}
    tensors[name] = lazily_negated(tensors[name])
    assert_exact(grouped_mm(**tensors, offs=offs), want)
    out = a.new_full(want.shape, torch.nan)
    grouped_mm(**tensors, offs=offs, out=out)
    assert_exact(out, want)


@pytest.mark.parametrize("separate", [False, True])
def test_a_lazily_negated_out_is_refused(separate):
    a, b, counts, offs = example("weight_grad")
    want = reference(a, b, counts)
    out = a.new_full(want.shape, torch.nan)
    arrange = list if separate else lambda tensor: tensor
    with pytest.raises(gg.ArgumentError, match="out is negated lazily"):
        grouped_mm(a, b, offs=offs, out=arrange(lazily_negated(out)))
    grouped_mm(lazily_negated(a), b, offs=offs, out=arrange(out))
    assert_exact(out, want)


def test_a_lazily_negated_gradient():
    a, b, _, offs = example("forward")
    a.requires_grad_()
    b.requires_grad_()
    out = grouped_mm(lazily_negated(a), b, offs=offs)
    grad = integers(*out.shape)
    want = torch.autograd.grad(grouped_mm(a, b, offs=offs), (a, b), grad)
    for got, wanted in zip(
        torch.autograd.grad(out, (a, b), lazily_negated(grad)), want, strict=True
    ):
        assert_exact(got, wanted)


@pytest.mark.skipif(DEVICE != "cpu", reason="only host memory can be placed like this")
def test_an_address_between_two_elements():
    a, b, counts, offs = example("forward")
    odd = torch.frombuffer(bytearray(1 + a.nbytes), dtype=BF16, offset=1).view(a.shape).copy_(a)
    assert_exact(grouped_mm(odd, b, offs=offs), reference(a, b, counts))


@pytest.mark.parametrize("form", FORMS)
def test_a_call_allocates_only_its_result(form):
    a, b, _, offs = example(form)
    assert len(allocations(lambda: grouped_mm(a, b, offs=offs))) == 1
    out = grouped_mm(a, b, offs=offs)
    assert allocations(lambda: grouped_mm(a, b, offs=offs, out=out)) == []


def test_only_a_misaligned_operand_is_copied():
    a, b, _, offs = example("forward", rows=48)
    ragged_is_contiguous, misaligned = transposed_in_memory(a), shifted(a, 1)
    assert len(allocations(lambda: grouped_mm(ragged_is_contiguous, b, offs=offs))) == 1
    assert len(allocations(lambda: grouped_mm(misaligned, b, offs=offs))) == 2


@pytest.mark.parametrize("form", FORMS)
def test_result_strides_are_those_of_torchs_operator(form):
    a, b, _, offs = example(form, k=67, n=131)

    def aligned(t):
        return torch.zeros(*t.shape[:-1], 136, dtype=BF16)[..., : t.shape[-1]]

    # On the CPU, where the strides are the same: on a GPU these groups would trip an assertion.
    theirs = torch._grouped_mm(aligned(a), aligned(b), offs=None if offs is None else offs.cpu())
    assert grouped_mm(a, b, offs=offs).stride() == theirs.stride()
