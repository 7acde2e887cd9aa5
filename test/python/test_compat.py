"""`gg.compat.grouped_gemm`, used as MegaBlocks uses the original."""

import pytest
import torch

import gg
from gg.compat.grouped_gemm import backend, ops
from stored import stored
from support import (
    COUNTS,
    DEVICE,
    assert_exact,
    assert_exact_gradients,
    integers,
    operands,
    reference,
    run_python,
)


@pytest.mark.parametrize("where", sorted({"cpu", DEVICE}))
@pytest.mark.parametrize("trans_b", [False, True])
def test_gmm_and_its_gradients(trans_b, where):
    a, b = operands("forward" if trans_b else "input_grad")
    assert_exact_gradients(
        lambda a, b: ops.gmm(a, b, torch.tensor(COUNTS, device=where), trans_b),
        (a, b.mT if trans_b else b),
        lambda a, b: reference(a, b.mT if trans_b else b, COUNTS),
    )


def test_results_are_contiguous_at_any_size():
    x, w = operands("forward", k=67, n=131)
    y = ops.gmm(x, w, torch.tensor(COUNTS))
    gradient = backend.gmm(x, y.sign(), torch.tensor(COUNTS), trans_a=True)
    assert y.is_contiguous() and gradient.is_contiguous()
    assert_exact(gradient, reference(x.T, y.sign(), COUNTS))


def test_c_is_overwritten_even_for_empty_groups():
    a, b = operands("weight_grad")
    want = reference(a, b, COUNTS)
    c = a.new_full(want.shape, torch.nan)
    assert backend.gmm(a.T, b, torch.tensor(COUNTS), trans_a=True, c=c) is c
    assert_exact(c, want)


def test_c_may_be_an_activation_that_autograd_has_saved():
    x, w = operands("forward")
    hidden = integers(len(x), w.shape[2]).requires_grad_()
    activation = hidden.relu()
    backend.gmm(x, w, torch.tensor(COUNTS), c=activation)
    assert_exact(activation, reference(x, w, COUNTS))
    activation.backward(activation)
    assert hidden.grad is not None


def test_the_backend_records_nothing():
    x, w = operands("forward")
    assert not backend.gmm(x.requires_grad_(), w, torch.tensor(COUNTS)).requires_grad


def test_compiled(fresh_dynamo):
    x, w = operands("forward")
    compiled = torch.compile(ops.gmm, backend="aot_eager", fullgraph=True)
    assert_exact(compiled(x, w, torch.tensor(COUNTS)), reference(x, w, COUNTS))


@pytest.mark.parametrize(
    "counts, message",
    [([9, -1, 0, 0, 0, 0], "-1 of group 1 is negative"), ([40, 0, 4, 0, 0, 0], "2 ends at row 44")],
)
def test_bad_counts_on_the_host_fail_at_once(counts, message):
    with pytest.raises(gg.OffsetsError, match=message):
        ops.gmm(*operands("forward"), torch.tensor(counts))


def test_bad_arguments():
    x, w = operands("forward")
    with pytest.raises(gg.ArgumentError, match="cannot both be set"):
        backend.gmm(x, x, torch.tensor(COUNTS), trans_a=True, trans_b=True)
    with pytest.raises(gg.ArgumentError, match="b 3-D, not 2-D and 2-D"):
        ops.gmm(x, w[0], torch.tensor(COUNTS))
    with pytest.raises(gg.ArgumentError, match="batch_sizes must be a 1-D tensor"):
        ops.gmm(x, w, COUNTS)
    with pytest.raises(gg.ArgumentError, match="b must be a dense tensor, not list"):
        ops.gmm(x, list(w), torch.tensor(COUNTS))
    with pytest.raises(gg.ArgumentError, match="c must be a dense tensor, not list"):
        backend.gmm(x, w, torch.tensor(COUNTS), c=[x])


def test_quantized_operands():
    (qx, x), (qw, w) = stored("fp8_row", sum(COUNTS), 32), stored("mxfp4", len(COUNTS), 8, 32)
    assert_exact(ops.gmm(qx, qw, torch.tensor(COUNTS), trans_b=True), reference(x, w.mT, COUNTS))


def test_it_can_stand_in_for_the_package():
    assert "gg.compat" in run_python("""
        import sys, gg.compat.grouped_gemm
        sys.modules["grouped_gemm"] = gg.compat.grouped_gemm
        import grouped_gemm
        from grouped_gemm import ops
        print(grouped_gemm.backend.gmm.__module__, ops.gmm.__module__)
    """)


def test_the_ops_module_has_its_backend():
    assert ops.backend is backend
