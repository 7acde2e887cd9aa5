"""A list as `out`: one buffer for each expert."""

import pytest
import torch

import gg
from gg.torch import grouped_mm, masked_grouped_mm, synchronize
from stored import counts_tensor, masked, stored
from support import (
    BF16,
    COUNTS,
    DEVICE,
    F32,
    GROUPS,
    HOST_SEES_OFFSETS,
    ROWS,
    K,
    N,
    assert_exact,
    example,
    integers,
    kernel_requests,
    needs_gpu,
    offsets,
    operands,
    reference,
    regimes,
    transposed_in_memory,
)


def buffers(dtype=F32):
    """Their addresses do not rise with the group."""
    return [integers(N, K, dtype=dtype) for _ in range(GROUPS)][::-1]


def misaligned(matrix):
    return matrix.new_empty(matrix.numel() + 1)[1:].view_as(matrix).copy_(matrix)


LAYOUTS = {
    "apart": lambda out: out,
    "transposed": lambda out: list(map(transposed_in_memory, out)),
    "side by side": lambda out: torch.cat(out, 1).chunk(GROUPS, 1),
    "one misaligned": lambda out: [*out[:-1], misaligned(out[-1])],
    "unequal strides": lambda out: [transposed_in_memory(out[0]), *out[1:]],
}


@pytest.mark.emulated
@pytest.mark.sanitizer
@pytest.mark.parametrize("rows", [ROWS, regimes()[-1]])
def test_each_buffer_is_overwritten(rows):
    a, b = operands("weight_grad", rows)
    counts = [*COUNTS[:-1], rows - 35]
    out = [matrix.fill_(torch.nan) for matrix in buffers(BF16)]
    assert grouped_mm(a, b, offs=offsets(counts), out=out) is out
    assert_exact(torch.stack(out), reference(a, b, counts))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_accumulation(layout):
    a, b, counts, offs = example("weight_grad")
    out = LAYOUTS[layout](buffers())
    want, version = torch.stack(out).cpu() + 2 * reference(a, b, counts), out[0]._version
    for _ in range(2):
        grouped_mm(a, b, offs=offs, out=out, accumulate=True)
    assert_exact(torch.stack(out), want, F32)
    assert out[0]._version > version


def test_a_buffer_may_overlap_an_operand():
    a, b, counts, offs = example("weight_grad")
    out, want = buffers(BF16), reference(a, b, counts)
    grouped_mm(a, out[0][:ROWS].copy_(b), offs=offs, out=out)
    assert_exact(torch.stack(out), want)


def test_masked_and_quantized():
    (q, w), x = stored("mxfp4", GROUPS, K, 64), integers(GROUPS, N, 64)
    masked_grouped_mm(x, q.mT, counts_tensor(COUNTS), out=(out := buffers()))
    assert_exact(torch.stack(out), masked(reference(x, w.mT), COUNTS), F32)


@pytest.mark.emulated
def test_sums_that_lack_a_term_are_nan():
    a, b = operands("weight_grad")
    want = torch.stack(out := buffers())
    with pytest.raises(gg.OffsetsError, match="group 1"):
        grouped_mm(a, b, offs=offsets([9, -1, 0, 0, 0, 0]), out=out, accumulate=True)
        synchronize()
    assert torch.stack(out).equal(want) if HOST_SEES_OFFSETS else torch.stack(out).isnan().all()


def test_refusals():
    a, b, _, offs = example("weight_grad")
    *others, last = out = buffers()
    grouped_mm(a, b, offs=offs, out=out)
    (freed := last.clone()).untyped_storage().resize_(0)
    wide, before = integers(N, GROUPS * K, dtype=F32), torch.stack(out)
    for given, message in (
        ([], "empty list"),
        (others, "G is both 6 and 5"),
        ([t[:-1] for t in out], "M is both 296 and 295"),
        ([*others, None], r"out\[5\] must be a tensor, not NoneType"),
        ([*others, last[None]], r"out\[5\] must be a dense matrix"),
        ([*others, last[1:]], r"out\[5\] is float32 of shape \[295, 136\]"),
        ([*others, last.to(BF16)], r"out\[5\] is bfloat16"),
        ([*others, last.to("meta")], r"out\[5\] is on meta"),
        ([*others, others[2]], r"out\[2\] and out\[5\] overlap"),
        ([wide[:, g * (K - 4) :][:, :K] for g in range(GROUPS)], r"out\[0\] and out\[1\] overlap"),
        ([*others, last[:1].expand(N, K)], r"elements of out\[5\] share memory"),
        ([*others, freed], r"out\[5\] has been freed"),
        ([*others, last.clone().requires_grad_()], "not differentiable"),
    ):
        with pytest.raises(gg.Error, match=message):
            grouped_mm(a, b, offs=offs, out=given, accumulate=True)
    assert_exact(torch.stack(out), before, F32)
    requests = kernel_requests()
    with pytest.raises(gg.ArgumentError, match="a list only where the result is"):
        grouped_mm(*operands("forward"), offs=offs, out=out)
    assert kernel_requests() == requests


def test_compiled(fresh_dynamo, unfilled):
    @torch.compile(fullgraph=True)
    def accumulate(a, b, offs, out):
        grouped_mm(a, b, offs=offs, out=out, accumulate=True)

    a, b, counts, offs = example("weight_grad")
    want = torch.stack(out := buffers()).cpu() + reference(a, b, counts)
    accumulate(a, b, offs, out)
    assert_exact(torch.stack(out), want, F32)


@needs_gpu
def test_a_graph_keeps_its_table_while_other_calls_make_theirs():
    a, b, _, offs = example("weight_grad")
    out = buffers()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        grouped_mm(a, b, offs=offs, out=out)
    for counts in (COUNTS, [1] * GROUPS):
        grouped_mm(a, b, offs=offs, out=buffers())
        offs.copy_(offsets(counts))
        graph.replay()
        assert_exact(torch.stack(out), reference(a, b, counts), F32)


@needs_gpu
def test_calls_do_not_wait_and_keep_their_tables_apart():
    a, b, counts, offs = example("weight_grad")
    first, second = buffers(), buffers()
    for _ in range(3):  # The first rounds compile, and allocate pinned memory.
        torch.cuda.synchronize()
        torch.cuda._sleep(200_000_000)
        for out in (first, second):
            grouped_mm(a, b, offs=offs, out=[matrix.fill_(torch.nan) for matrix in out])
    assert not torch.cuda.current_stream(DEVICE).query()
    for out in (first, second):
        assert_exact(torch.stack(out), reference(a, b, counts), F32)
