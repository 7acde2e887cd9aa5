"""The operator under PyTorch's checks, compilers and tracers."""

import functools

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts

from gg.torch import grouped_mm
from support import (
    BF16,
    COUNTS,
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
    needs_gpu,
    offsets,
    operands,
    reference,
)

# PyTorch's compilers compare tensors that they have only allocated.
pytestmark = pytest.mark.usefixtures("unfilled", "fresh_dynamo")


def product(a, b, offs):
    return grouped_mm(a, b, offs=offs)


@pytest.mark.parametrize("form", FORMS)
def test_opcheck(form):
    a, b, _, offs = example(form, k=24, n=16)
    bias, alpha = integers(*bias_shape(a, b)), integers(GROUPS, dtype=F32)
    a, b, bias, alpha = (t.requires_grad_() for t in (a, b, bias, alpha))
    torch.library.opcheck(torch.ops.gg.grouped_mm.default, (a, b, offs, bias, alpha, None, False))


@pytest.mark.parametrize("accumulate", [False, True])
def test_opcheck_with_out(accumulate):
    a, b, counts, offs = example("weight_grad")
    out = integers(*reference(a, b, counts).shape, dtype=F32)
    arguments = (a, b, offs, None, None, None, False, out, accumulate)
    torch.library.opcheck(torch.ops.gg.grouped_mm_out.default, arguments)


@pytest.mark.parametrize("k, n", [(136, 296), (67, 131)])
def test_one_graph_serves_every_row_count(k, n):
    backend = CompileCounterWithBackend("inductor")
    compiled = torch.compile(product, backend=backend, fullgraph=True, dynamic=True)
    for rows in (43, 50, 200):
        assert_exact_gradients(
            lambda a, b: compiled(a, b, offsets(COUNTS)),
            operands("forward", rows, k=k, n=n),
            lambda a, b: reference(a, b, COUNTS),
        )
    assert backend.frame_count == 1


def test_a_row_count_that_depends_on_data():
    @torch.compile(backend="aot_eager", fullgraph=True)
    def routed(a, b, offs, keep):
        return grouped_mm(a[keep], b, offs=offs)

    a, b, counts, offs = example("forward")
    keep = torch.arange(len(a), device=DEVICE) != 3
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        assert_exact_gradients(
            lambda a, b: routed(a, b, offs, keep),
            (a, b),
            lambda a, b: reference(a[keep.cpu()], b, counts),
        )


def test_compiled_accumulation():
    @torch.compile(fullgraph=True)
    def accumulate(a, b, offs, out):
        return grouped_mm(a, b, offs=offs, out=out, accumulate=True)

    a, b, counts, offs = example("weight_grad")
    want = reference(a, b, counts)
    out = a.new_ones(want.shape, dtype=F32)
    assert accumulate(a, b, offs, out) is out
    assert_exact(out, want + 1, F32)


def test_compiled_autocast():
    a, b, counts, offs = example("forward", dtype=F32)
    with torch.autocast(DEVICE, BF16):
        got = torch.compile(product, backend="aot_eager", fullgraph=True)(a, b, offs)
    assert_exact(got, reference(a, b, counts))


def test_export():
    class Layer(torch.nn.Module):
        def forward(self, a, b, offs):
            return product(a, b, offs)

    a, b, counts, offs = example("forward")
    rows = {0: torch.export.Dim("rows")}
    program = torch.export.export(Layer(), (a, b, offs), dynamic_shapes=(rows, None, None))
    assert "torch.ops.gg.grouped_mm" in program.graph_module.code
    assert_exact(program.module()(a[:40], b, offs), reference(a[:40], b, counts))


@pytest.mark.parametrize("form", FORMS)
def test_meta_tensors(form):
    a, b, _, offs = example(form)
    real = product(a, b, offs)
    meta = product(*(t if t is None else t.to("meta") for t in (a, b, offs)))
    assert meta.is_meta and (meta.shape, meta.stride()) == (real.shape, real.stride())


def test_selective_checkpointing_can_keep_the_result():
    x, w, _, offs = example("forward")
    keep = functools.partial(
        create_selective_checkpoint_contexts, [torch.ops.gg.grouped_mm.default]
    )
    y = checkpoint(
        lambda x: product(x, w, offs).relu(),
        x.requires_grad_(),
        use_reentrant=False,
        context_fn=keep,
    )
    before = kernel_requests()
    y.backward(torch.ones_like(y))
    assert kernel_requests() == before + 1


def test_another_default_device_changes_nothing():
    a, b, counts, offs = example("forward")
    with torch.device("meta"):
        got = product(a, b, offs)
    assert_exact(got, reference(a, b, counts))


@needs_gpu
def test_compiled_into_cuda_graphs():
    compiled = torch.compile(product, mode="reduce-overhead", fullgraph=True)
    a, b = operands("forward")
    for counts in (COUNTS, [1] * GROUPS, [0, 0, 0, 40, 0, 3], COUNTS):
        assert_exact(compiled(a, b, offsets(counts)), reference(a, b, counts))
