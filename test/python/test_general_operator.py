"""Masked and quantized calls under PyTorch's checks, compilers and tracers."""

import io

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils import _pytree as pytree

from gg.torch import Quantized, grouped_mm, masked_grouped_mm, quantize
from stored import STORAGES, counts_tensor, masked, stored
from support import (
    F32,
    assert_exact,
    assert_exact_gradients,
    integers,
    needs_gpu,
    offsets,
    reference,
)

pytestmark = pytest.mark.usefixtures("unfilled", "fresh_dynamo")
GROUPS, K, N, COUNTS, ROWS = 3, 64, 24, [9, 0, 30], 44


def weights():
    return stored("nvfp4", GROUPS, N, K, swizzled=True, global_scale=True)


def product(x, q, offs):
    return grouped_mm(x, q.mT, offs=offs)


def test_opcheck():
    # PyTorch's checks cannot compare FP8 tensors.
    q, x = stored("mxfp4", GROUPS, N, K)[0], integers(GROUPS, ROWS, K)
    vectors = (counts_tensor(COUNTS), None, None)
    arguments = (q.data, *vectors, None, None, q.scale, None, None, False, True, "", "mxfp4.mT")
    outs = [integers(ROWS, N, dtype=F32) for _ in range(GROUPS)]
    torch.library.opcheck(torch.ops.gg.general_mm_out.default, (x, *arguments, outs, True, False))
    torch.library.opcheck(torch.ops.gg.general_mm.default, (x.requires_grad_(), *arguments))


def test_one_graph_serves_every_row_count_and_other_weights():
    backend = CompileCounterWithBackend("inductor")
    compiled = torch.compile(product, backend=backend, fullgraph=True, dynamic=True)
    for rows in (ROWS, 50):
        q, w = weights()
        assert_exact_gradients(
            lambda x, q=q: compiled(x, q, offsets(COUNTS)),
            [integers(rows, K)],
            lambda x, w=w: reference(x, w.mT, COUNTS),
        )
    assert backend.frame_count == 1


def test_a_quantized_made_and_returned_in_compiled_code():
    @torch.compile(backend="aot_eager", fullgraph=True)
    def run(x, data, scale, factor, counts):
        q = Quantized(data, scale, "nvfp4", swizzled=True, global_scale=factor).mT
        return masked_grouped_mm(x, q, counts), q[1]

    (q, w), x = weights(), integers(GROUPS, ROWS, K)
    y, picked = run(x, q.data, q.scale, q.global_scale, counts_tensor(COUNTS))
    assert_exact(y, masked(reference(x, w.mT), COUNTS))
    assert_exact(picked.dequantize(), w[1].mT, F32)


def test_compiled_masked_training():
    compiled = torch.compile(masked_grouped_mm, backend="aot_eager", fullgraph=True)
    assert_exact_gradients(
        lambda x, w: compiled(x, w.mT, counts_tensor(COUNTS)),
        (integers(GROUPS, ROWS, K), integers(GROUPS, N, K)),
        lambda x, w: masked(reference(x, w.mT), COUNTS),
    )


def test_export_save_and_load():
    class Layer(torch.nn.Module):
        def forward(self, x, q, offs):
            return product(x, q, offs)

    (q, w), x, offs = weights(), integers(ROWS, K), offsets(COUNTS)
    shapes = ({0: torch.export.Dim("rows")}, [None] * 3, None)
    program = torch.export.export(Layer(), (x, q, offs), dynamic_shapes=shapes)
    assert "torch.ops.gg.general_mm" in program.graph_module.code
    torch.export.save(program, file := io.BytesIO())
    loaded = torch.export.load(io.BytesIO(file.getvalue())).module()
    assert_exact(loaded(x[:40], q, offs), reference(x[:40], w.mT, COUNTS))


def test_meta_and_fake_tensors():
    arguments = integers(ROWS, K), weights()[0], offsets(COUNTS)
    real = product(*arguments)
    meta = product(*(argument.to("meta") for argument in arguments))
    with FakeTensorMode() as mode:
        fake = product(*pytree.tree_map(mode.from_tensor, arguments))
    for got in (meta, fake):
        assert (got.shape, got.stride(), got.dtype) == (real.shape, real.stride(), real.dtype)


@pytest.mark.parametrize("format, swizzled", STORAGES)
def test_quantize_makes_what_its_fake_promises(format, swizzled):
    x = integers(2, 130, 72).requires_grad_()
    real, meta = quantize(x, format, swizzled), quantize(x.to("meta"), format, swizzled)
    again = Quantized(real.data, real.scale, format, swizzled, real.global_scale)
    torch.testing.assert_close(again.dequantize(), x.detach().float(), rtol=0.25, atol=0)
    for got, want in zip(pytree.tree_leaves(meta), pytree.tree_leaves(real), strict=True):
        assert (got.shape, got.stride(), got.dtype) == (want.shape, want.stride(), want.dtype)
        assert not got.requires_grad and not want.requires_grad


def test_tokens_quantized_in_compiled_code():
    def run(x, q, offs):
        return product(quantize(x, "fp8_1x128"), q, offs)

    backend = CompileCounterWithBackend("inductor")
    compiled = torch.compile(run, backend=backend, fullgraph=True, dynamic=True)
    q, offs = stored("fp8_128x128", GROUPS, N, K)[0], offsets(COUNTS)
    for x in (integers(ROWS, K), integers(50, K)):
        assert_exact(compiled(x, q, offs), run(x, q, offs))
    assert backend.frame_count == 1


@pytest.mark.parametrize("format, swizzled", [("fp8_1x128", False), ("nvfp4", True)])
def test_vmap_over_tokens_that_are_quantized(format, swizzled):
    def run(x):
        return product(quantize(x, format, swizzled), q, offsets(COUNTS))

    q, batch = weights()[0], integers(ROWS, 2, K) * offsets([1, 2])[:, None]
    assert_exact(torch.vmap(run, 1)(batch), torch.stack([run(x) for x in batch.unbind(1)]))


def test_func_transforms():
    (q, w), x, offs = weights(), integers(ROWS, K), offsets(COUNTS)
    tangent = torch.func.jvp(lambda x: product(x, q, offs), (x,), (x.flip(0),))[1]
    assert_exact(tangent, reference(x.flip(0), w.mT, COUNTS))
    gradient = torch.func.grad(lambda x: product(x, q, offs).sum())(x)
    assert_exact(gradient, reference(torch.ones(ROWS, N), w, COUNTS))


@needs_gpu
def test_graphs_read_their_counts_when_they_are_replayed():
    (q, w), x, given = weights(), integers(GROUPS, ROWS, K), counts_tensor(COUNTS)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = masked_grouped_mm(x, q.mT, given)
    compiled = torch.compile(masked_grouped_mm, mode="reduce-overhead", fullgraph=True)
    for counts in ([ROWS, 1, 0], [0, 0, 0], COUNTS):
        given.copy_(counts_tensor(counts))
        graph.replay()
        for got in (result, compiled(x, q.mT, given)):
            assert_exact(got, masked(reference(x, w.mT), counts))
