"""Derivatives of every input, in both modes and to the second order."""

import pytest
import torch
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint

from gg.torch import grouped_mm
from support import (
    BF16,
    DEVICE,
    F32,
    FORMS,
    GROUPS,
    assert_exact,
    assert_exact_gradients,
    bias_shape,
    example,
    integers,
    kernel_requests,
    reference,
)


@pytest.mark.parametrize("form", FORMS)
def test_gradients_of_the_operands(form):
    a, b, counts, offs = example(form)
    assert_exact_gradients(
        lambda a, b: grouped_mm(a, b, offs=offs), (a, b), lambda a, b: reference(a, b, counts)
    )


@pytest.mark.parametrize("form", FORMS)
def test_gradients_of_alpha_and_bias_too(form):
    a, b, counts, offs = example(form, k=24, n=16)
    assert_exact_gradients(
        lambda a, b, alpha, bias: grouped_mm(a, b, offs=offs, alpha=alpha, bias=bias),
        (a, b, integers(GROUPS, dtype=F32) / 4, integers(*bias_shape(a, b))),
        lambda a, b, alpha, bias: reference(a, b, counts, alpha, bias),
    )


def test_gradients_of_an_f32_result():
    a, b, counts, offs = example("forward")
    assert_exact_gradients(
        lambda a, b: grouped_mm(a, b, offs=offs, out_dtype=F32),
        (a, b),
        lambda a, b: reference(a, b, counts),
    )


def test_nan_in_spare_rows_reaches_no_gradient():
    x, w, counts, offs = example("forward", k=24, n=16)
    alpha, bias = integers(GROUPS, dtype=F32), integers(*bias_shape(x, w))
    x[sum(counts) :] = torch.nan
    leaves = [t.requires_grad_() for t in (x, w, alpha, bias)]
    y = grouped_mm(x, w, offs=offs, alpha=alpha, bias=bias)
    grad = torch.ones_like(y)
    grad[sum(counts) :] = torch.nan
    for found in torch.autograd.grad(y, leaves, grad):
        assert found.isfinite().all()


def test_a_gradient_that_is_known_to_be_zero_has_no_memory():
    a, b, _, offs = example("forward")
    grouped_mm(a.requires_grad_(), b.requires_grad_(), offs=offs).sgn().sum().backward()
    assert not a.grad.any() and not b.grad.any()


def test_the_gradient_of_a_sum_has_stride_zero():
    x, w, counts, offs = example("forward")
    leaves = (x.requires_grad_(), w.requires_grad_())
    found = torch.autograd.grad(grouped_mm(x, w, offs=offs).sum(), leaves)
    wanted = torch.autograd.grad(reference(x, w, counts).sum(), leaves)
    for got, want in zip(found, wanted, strict=True):
        assert_exact(got, want)


@pytest.mark.parametrize("form", ["forward", "input_grad"])
def test_a_weights_gradient_has_its_layout(form):
    x, w, _, offs = example(form)
    y = grouped_mm(x, w.requires_grad_(), offs=offs)
    assert torch.autograd.grad(y, w, torch.ones_like(y))[0].stride() == w.stride()


def test_only_the_gradients_that_are_needed_are_computed():
    x, w, _, offs = example("forward")
    y = grouped_mm(x, w.requires_grad_(), offs=offs)
    before = kernel_requests()
    y.backward(torch.ones_like(y))
    assert kernel_requests() == before + 1


def test_offsets_that_change_before_the_backward_pass_are_noticed():
    x, w, _, offs = example("forward")
    y = grouped_mm(x.requires_grad_(), w, offs=offs)
    offs.zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward(torch.ones_like(y))


@pytest.mark.parametrize("form", ["forward", "weight_grad"])
def test_double_backward(form):
    a, b, counts, offs = example(form, k=24, n=16, dtype=F32)
    leaves = (a.requires_grad_(), b.requires_grad_())
    grad = integers(*reference(a, b, counts).shape, dtype=F32).requires_grad_()
    weights = [integers(*leaf.shape, dtype=F32) for leaf in leaves]

    def second(y):
        first = torch.autograd.grad(y, leaves, grad.to(y), create_graph=True)
        return torch.autograd.grad(first, (*leaves, grad), weights)

    found, wanted = second(grouped_mm(a, b, offs=offs)), second(reference(a, b, counts))
    for got, want in zip(found, wanted, strict=True):
        assert_exact(got, want, F32)


@pytest.fixture
def layer():
    """A function of x, w, alpha and bias; its reference; and those inputs, in f32."""
    x, w, counts, offs = example("forward", k=24, n=16, dtype=F32)
    return (
        lambda x, w, alpha, bias: grouped_mm(x, w, offs=offs, alpha=alpha, bias=bias),
        lambda x, w, alpha, bias: reference(x, w, counts, alpha, bias),
        (x, w, integers(GROUPS, dtype=F32), integers(*bias_shape(x, w), dtype=F32)),
    )


@pytest.mark.parametrize("duals", [(0, 1, 2, 3), (1,), (3,)], ids=str)
def test_forward_mode(layer, duals):
    ours, theirs, inputs = layer
    with forward_ad.dual_level():
        inputs = [
            forward_ad.make_dual(t, t.flip(0) + 1) if i in duals else t
            for i, t in enumerate(inputs)
        ]
        got, want = (forward_ad.unpack_dual(f(*inputs)).tangent for f in (ours, theirs))
    assert_exact(got, want, F32)


def test_an_operand_without_a_tangent_costs_no_product():
    x, w, counts, offs = example("forward")
    tangent, before = x.flip(0), kernel_requests()
    x[0, 0] = torch.inf
    with forward_ad.dual_level():
        y = grouped_mm(forward_ad.make_dual(x, tangent), w, offs=offs)
        assert_exact(forward_ad.unpack_dual(y).tangent, reference(tangent, w, counts))
    assert kernel_requests() == before + 2


def test_a_result_with_a_tangent_may_get_no_gradient():
    class Stop(torch.autograd.Function):
        forward = staticmethod(lambda ctx, y: y.clone())
        backward = staticmethod(lambda ctx, grad: None)

    x, w, _, offs = example("forward")
    with forward_ad.dual_level():
        y = grouped_mm(forward_ad.make_dual(x, x), w.requires_grad_(), offs=offs)
    assert torch.autograd.grad(Stop.apply(y).sum(), w, allow_unused=True) == (None,)


def test_torch_func(layer):
    ours, theirs, inputs = layer

    def transformed(f):
        yield from torch.func.grad(lambda *t: f(*t).sum(), (0, 1, 2, 3))(*inputs)
        yield torch.func.jvp(f, inputs, tuple(t + 1 for t in inputs))[1]
        yield torch.func.vmap(lambda x: f(x, *inputs[1:]))(torch.stack([inputs[0], -inputs[0]]))

    for got, want in zip(transformed(ours), transformed(theirs), strict=True):
        assert_exact(got, want, F32)


@pytest.mark.parametrize("reentrant", [False, True])
def test_activation_checkpointing(layer, reentrant):
    ours, theirs, inputs = layer
    inputs = [t.requires_grad_() for t in inputs]
    checkpoint(ours, *inputs, use_reentrant=reentrant).sum().backward()
    for t, want in zip(inputs, torch.autograd.grad(theirs(*inputs).sum(), inputs), strict=True):
        assert_exact(t.grad, want, F32)


def test_autocast_converts_operands_and_gradients_keep_their_type():
    x, w, counts, offs = example("forward", dtype=F32)
    x.requires_grad_()
    with torch.autocast(DEVICE, BF16):
        y = grouped_mm(x, w.to(BF16), offs=offs)
    assert_exact(y, reference(x, w, counts))
    y.backward(torch.ones_like(y))
    (want,) = torch.autograd.grad(reference(x, w, counts).sum(), x)
    assert_exact(x.grad, want.to(BF16), F32)


def test_autocast_leaves_an_accumulator_in_f32():
    a, b, counts, offs = example("weight_grad", dtype=F32)
    want = reference(a, b, counts)
    out = a.new_full(want.shape, 2.0**-10)
    with torch.autocast(DEVICE, BF16):
        grouped_mm(a + 2.0**-12 * a, b, offs=offs, out=out, accumulate=True)
    assert_exact(out, want + 2.0**-10, F32)
