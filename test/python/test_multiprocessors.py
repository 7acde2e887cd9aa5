"""The limit on the multiprocessors that launches use."""

import threading

import pytest

import gg
from gg.torch import grouped_mm
from support import (
    EMULATED,
    GROUPS,
    ROWS,
    TRAINING_FORMS,
    assert_same_bits,
    example,
    needs_gpu,
    normal,
    offsets,
    operands,
    regimes,
    run_python,
)


@pytest.mark.emulated
@pytest.mark.parametrize("form", TRAINING_FORMS)
def test_any_limit_gives_the_same_bits(form):
    # On a GPU the largest has clusters of two blocks, and on the CPU several workers.
    for rows in {regimes()[0], regimes()[-1]} if not EMULATED else [ROWS]:
        a, b = operands(form, rows, fill=normal)
        offs = offsets([rows // 3, 0, rows // 2] + [0] * (GROUPS - 3))
        want = grouped_mm(a, b, offs=offs)
        for limit in (1, 2, 3, 7, 131, 10**12):
            with gg.multiprocessor_limit(limit):
                assert_same_bits(grouped_mm(a, b, offs=offs), want)


def test_it_reaches_other_threads_and_the_backward_pass():
    a, b, _, offs = example("forward")
    seen = []

    def look(*_):
        seen.append(gg.get_multiprocessor_limit())

    a.requires_grad_().register_hook(look)
    with gg.multiprocessor_limit(3):
        grouped_mm(a, b, offs=offs).sum().backward()
        thread = threading.Thread(target=look)
        thread.start()
        thread.join()
    assert seen == [3, 3]


def test_a_block_restores_the_limit_before_it():
    before = gg.get_multiprocessor_limit()
    with gg.multiprocessor_limit(5):
        with pytest.raises(KeyError), gg.multiprocessor_limit(None):
            assert gg.get_multiprocessor_limit() is None
            raise KeyError
        assert gg.get_multiprocessor_limit() == 5
    assert gg.get_multiprocessor_limit() == before


@pytest.mark.parametrize("limit", [0, -1, 1.5, "8", True])
def test_what_is_no_limit_is_refused(limit):
    with pytest.raises(gg.ArgumentError, match="positive int or None"):
        gg.set_multiprocessor_limit(limit)


@pytest.mark.parametrize(
    "value, said", [("12", "12"), ("0", "None"), ("", "None"), ("12 SMs", "is '12 SMs', but must")]
)
def test_the_environment_gives_the_first_limit(value, said):
    code = """
        import gg
        try:
            print(gg.get_multiprocessor_limit())
        except gg.ArgumentError as error:
            print(error)
    """
    assert said in run_python(code, GG_MULTIPROCESSOR_LIMIT=value)


@needs_gpu
def test_a_green_context(tmp_path):
    code = f"""
        import json, torch, gg.torch

        a = torch.randn(8192, 512, device="cuda").bfloat16()
        b = torch.randn(2, 512, 2048, device="cuda").bfloat16()
        offs = torch.tensor([4000, 8192], dtype=torch.int32, device="cuda")
        want, green = gg.torch.grouped_mm(a, b, offs=offs), torch.cuda.GreenContext.create(16, 0)
        torch.cuda.synchronize()
        stream, graph = green.Stream(), torch.cuda.CUDAGraph()
        with torch.profiler.profile() as profile:
            with torch.cuda.stream(stream):
                results = [gg.torch.grouped_mm(a, b, offs=offs)]
            stream.synchronize()
        with torch.cuda.graph(graph, stream=stream):
            results.append(gg.torch.grouped_mm(a, b, offs=offs))
        graph.replay()
        green.set_context()
        results.append(gg.torch.grouped_mm(a, b, offs=offs))
        torch.cuda.current_stream().synchronize()
        green.pop_context()
        torch.cuda.synchronize()
        assert all(torch.equal(got, want) for got in results)
        profile.export_chrome_trace(path := {str(tmp_path / "trace.json")!r})
        events = json.load(open(path))["traceEvents"]
        print(*[event["args"]["grid"][0] for event in events if event.get("cat") == "kernel"])
    """
    assert int(run_python(code)) in (16, 32)  # One or two blocks on each.
