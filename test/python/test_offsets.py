"""Bad offsets: the error, what becomes of the result, and that the next call works."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import gg
from gg.torch import grouped_mm, synchronize
from support import (
    COUNTS,
    DEVICE,
    F32,
    HOST_SEES_OFFSETS,
    RAGGED_FORMS,
    ROWS,
    TRAINING_FORMS,
    assert_exact,
    example,
    needs_gpu,
    offsets,
    operands,
    reference,
    regimes,
    run_python,
)

only_device_sees = pytest.mark.skipif(HOST_SEES_OFFSETS, reason="the host checks these offsets")

# The offsets, and the group that is to blame.
FAULTS = {
    "falling": ([9, 9, 30, 17, 31, 37], 3),
    "negative": ([-5, 9, 30, 31, 31, 37], 0),
    "too large": ([9, 9, 30, 31, 31, 99991], 5),
    "largest": ([9, 2**31 - 1, 30, 31, 31, 37], 1),
    "smallest": ([9, 9, -(2**31), 31, 31, 37], 2),
}


def tensor(values, dtype=torch.int32):
    return torch.tensor(values, dtype=dtype, device=DEVICE)


def error_of(a, b, offs, **options):
    """The message, wherever it is raised; and the result, if the call returned."""
    result = None
    with pytest.raises(gg.OffsetsError) as caught:
        result = grouped_mm(a, b, offs=offs, **options)
        synchronize()
    assert (result is None) == HOST_SEES_OFFSETS
    synchronize()  # It is raised once.
    return str(caught.value), result


@pytest.mark.emulated
@pytest.mark.sanitizer
@pytest.mark.parametrize("rows", [ROWS, regimes()[-1]])
@pytest.mark.parametrize("form", TRAINING_FORMS)
def test_each_fault_is_named_and_leaves_no_harm(form, rows):
    a, b = operands(form, rows)
    want = reference(a, b, COUNTS)
    for values, group in FAULTS.values():
        message, result = error_of(a, b, tensor(values), out=a.new_zeros(want.shape))
        assert f"offset {values[group]} of group {group}" in message and str(rows) in message
        assert result is None or result.isnan().all()
    assert_exact(grouped_mm(a, b, offs=offsets(COUNTS)), want)


@pytest.mark.parametrize("form", RAGGED_FORMS)
def test_strict_needs_offsets_that_cover(form):
    a, b, counts, offs = example(form)
    message, _ = error_of(a, b, offs, strict=True)
    assert f"end at {sum(counts)}" in message and f"extent is {ROWS}" in message
    counts = [*counts[:-1], counts[-1] + ROWS - sum(counts)]
    assert_exact(grouped_mm(a, b, offs=offsets(counts), strict=True), reference(a, b, counts))


@pytest.mark.emulated
@pytest.mark.sanitizer
def test_int64_offsets_are_not_cut_to_32_bits():
    a, b = operands("forward")
    offs = offsets(COUNTS, torch.int64)
    assert_exact(grouped_mm(a, b, offs=offs), reference(a, b, COUNTS))
    offs[2] += 2**32
    assert str(2**32 + 30) in error_of(a, b, offs)[0]


@pytest.mark.sanitizer
def test_a_fault_in_a_late_group_is_found():
    a, b = operands("forward", rows=2500, groups=1100, k=24, n=16)
    offs = offsets([2] * 1100)
    offs[1057] = 7
    assert "offset 7 of group 1057" in error_of(a, b, offs)[0]


def test_a_fault_is_found_where_there_is_nothing_to_compute():
    a, b = operands("forward", rows=0)
    assert "group 5" in error_of(a, b, tensor([0, 0, 0, 0, 0, 1]))[0]


@pytest.mark.emulated
@pytest.mark.sanitizer
@pytest.mark.parametrize("form", ["forward", "weight_grad"])
def test_a_sum_that_lacks_a_term_is_nan(form):
    a, b = operands(form)
    want = reference(a, b, COUNTS) + 5
    out = torch.full(want.shape, 5.0, device=DEVICE)
    error_of(a, b, tensor(FAULTS["falling"][0]), out=out, accumulate=True)
    assert (out == 5).all() if HOST_SEES_OFFSETS else out.isnan().all()
    grouped_mm(a, b, offs=offsets(COUNTS), out=out.fill_(5), accumulate=True)
    assert_exact(out, want, F32)


@pytest.mark.emulated
@only_device_sees
def test_a_fault_stays_with_its_stream():
    a, b, counts, offs = example("forward")
    bad = tensor(FAULTS["falling"][0])
    synchronize()

    def elsewhere():
        with torch.cuda.stream(torch.cuda.Stream()) if a.is_cuda else contextlib.nullcontext():
            grouped_mm(a, b, offs=bad).cpu()

    with ThreadPoolExecutor(1) as pool:
        pool.submit(elsewhere).result()
    assert_exact(grouped_mm(a, b, offs=offs), reference(a, b, counts))
    with pytest.raises(gg.OffsetsError, match="group 3"):
        synchronize()


@pytest.mark.emulated
@only_device_sees
def test_a_fault_that_nobody_collected_is_printed_at_exit():
    code = f"""
        import os, torch, gg.torch
        os.dup2(1, 2)
        x = torch.ones(16, 32, device="{DEVICE}").bfloat16()
        good, bad = (torch.tensor([8, end], device=x.device) for end in (16, 99))
        gg.torch.grouped_mm(x.T, x, offs=good)
        if x.is_cuda:  # The process reaches its end before the kernel starts.
            torch.cuda._sleep(4 * 10**9)
        gg.torch.grouped_mm(x.T, x, offs=bad)
    """
    assert run_python(code).count("offset 99 of group 1") == 1


@only_device_sees
def test_a_later_call_raises_the_error_once():
    a, b, counts, offs = example("forward")
    grouped_mm(a, b, offs=tensor(FAULTS["falling"][0])).cpu()
    with pytest.raises(gg.OffsetsError, match="group 3"):
        grouped_mm(a, b, offs=offs)
    assert_exact(grouped_mm(a, b, offs=offs), reference(a, b, counts))


@needs_gpu
def test_a_replayed_graph_checks_its_offsets():
    a, b, counts, offs = example("forward")
    grouped_mm(a, b, offs=offs)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = grouped_mm(a, b, offs=offs)
    offs.copy_(tensor(FAULTS["negative"][0]))
    graph.replay()
    with pytest.raises(gg.OffsetsError, match="-5"):
        synchronize()
    offs.copy_(offsets(counts))
    graph.replay()
    assert_exact(result, reference(a, b, counts))


def test_the_error_is_also_a_value_error():
    assert issubclass(gg.OffsetsError, gg.Error) and issubclass(gg.OffsetsError, ValueError)
    assert issubclass(gg.Error, RuntimeError)
