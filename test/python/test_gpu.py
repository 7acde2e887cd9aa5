"""Streams, graphs, threads and devices."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from gg.torch import grouped_mm
from support import (
    COUNTS,
    GROUPS,
    ROWS,
    TRAINING_FORMS,
    assert_exact,
    example,
    integers,
    needs_gpu,
    offsets,
    operands,
    reference,
    regimes,
)

pytestmark = needs_gpu
SPIN_CYCLES = 200_000_000


@pytest.mark.parametrize("form", TRAINING_FORMS)
def test_a_graph_reads_its_offsets_when_it_is_replayed(form):
    a, b, _, offs = example(form)
    grouped_mm(a, b, offs=offs)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = grouped_mm(a, b, offs=offs)
    for counts in ([0, 0, 0, 0, 0, ROWS], [1] * GROUPS, [0] * GROUPS, COUNTS):
        offs.copy_(offsets(counts))
        graph.replay()
        assert_exact(result, reference(a, b, counts))


def test_a_kernels_first_call_can_be_captured():
    a, b, counts, offs = example("forward", k=88, n=56)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = grouped_mm(a, b, offs=offs)
    graph.replay()
    assert_exact(result, reference(a, b, counts))


def test_a_graphed_layer_trains():
    x, w, counts, offs = example("forward")
    leaves = (x.requires_grad_(), w.requires_grad_())
    layer = torch.cuda.make_graphed_callables(lambda a, b: grouped_mm(a, b, offs=offs), leaves)
    want = reference(x, w, counts)
    grad = integers(*want.shape)
    wanted = torch.autograd.grad(want, leaves, grad.cpu().double())
    for got, expected in zip(torch.autograd.grad(layer(x, w), leaves, grad), wanted, strict=True):
        assert_exact(got, expected)


def test_a_call_follows_the_current_stream_and_does_not_wait():
    a, b, counts, offs = example("forward")
    late = torch.zeros_like(a)
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        stream.wait_stream(torch.cuda.default_stream())
        grouped_mm(late, b, offs=offs)
        torch.cuda._sleep(SPIN_CYCLES)
        late.copy_(a)
        result = grouped_mm(late, b, offs=offs)
        assert not stream.query()
    stream.synchronize()
    assert_exact(result, reference(a, b, counts))


def test_streams_run_side_by_side():
    rows = regimes()[-1]
    a, b = operands("forward", rows)
    routings = ([rows - 5, 1, 1, 1, 1, 1], [0, 3, 0, rows // 2, 900, 0])
    jobs = [(torch.cuda.Stream(), offsets(counts), []) for counts in routings]
    torch.cuda.synchronize()
    for stream, offs, results in jobs * 20:
        with torch.cuda.stream(stream):
            results.append(grouped_mm(a, b, offs=offs))
    torch.cuda.synchronize()
    for (_, _, results), counts in zip(jobs, routings, strict=True):
        want = reference(a, b, counts, device="cuda")
        for result in results:
            assert_exact(result, want)


@pytest.mark.parametrize("rows", [regimes()[0], regimes()[-1]])
def test_each_kernel_waits_for_the_one_before(rows, unfilled):
    """Kernels may start early, and here each reads what the last wrote and writes what it read."""
    size, steps = 512, 60
    start = integers(rows, size)
    rotate = torch.eye(size).roll(1, 1).to(start).expand(GROUPS, -1, -1).contiguous()
    offs = offsets([rows // GROUPS] * GROUPS)

    def chain():
        x = start
        for _ in range(steps):
            x = grouped_mm(x, rotate, offs=offs)
        return x

    assert_exact(chain(), start.roll(steps, 1))
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = chain()
    graph.replay()
    assert_exact(result, start.roll(steps, 1))


def test_a_thread_that_has_not_used_the_gpu():
    a, b, counts, offs = example("forward")
    out = grouped_mm(a, b, offs=offs).fill_(torch.nan)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(grouped_mm, a, b, offs=offs, out=out).result()
    assert_exact(out, reference(a, b, counts))


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_the_tensors_device_wins_over_the_current_one():
    *tensors, counts, offs = example("forward")
    for index in (1, 0):
        a, b, ends = (t.cuda(index) for t in (*tensors, offs))
        with torch.cuda.device(1 - index):
            result = grouped_mm(a, b, offs=ends)
            assert torch.cuda.current_device() == 1 - index
        assert_exact(result, reference(a, b, counts))
