"""The caches in memory and on disk, as threads and processes meet them."""

import multiprocessing
import sys
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import gg
from gg.bench._tuning import prepare
from gg.torch import grouped_mm
from support import (
    DEVICE,
    GROUPS,
    assert_exact,
    example,
    integers,
    kernels_made,
    offsets,
    operands,
    reference,
    representative_rows,
    run_python,
)

COMPILE = '''
import warnings, gg
IR = """func.func @f(%a: tensor<2x8x8xf32>, %b: tensor<2x8x{n}xf32>) -> tensor<2x8x{n}xf32> {{
  %y = grouped_mm.matmul %a, %b : tensor<2x8x8xf32>, tensor<2x8x{n}xf32> -> tensor<2x8x{n}xf32>
  return %y : tensor<2x8x{n}xf32>
}}"""
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    for n in (8, 16, 8):
        gg.compile(IR.format(n=n), target="cpu")
print(*gg.cache_info(), *(warning.category.__name__ for warning in caught))
'''


@pytest.mark.parametrize("form", ["forward", "weight_grad"])
def test_300_row_counts_need_at_most_4_kernels(form):
    whole_a, whole_b = operands(form, 3000, k=40, n=8)
    before = kernels_made()
    for rows in (*range(1, 201), *range(228, 3001, 28)):
        a, b = (
            (whole_a[:rows], whole_b) if form == "forward" else (whole_a[:, :rows], whole_b[:rows])
        )
        counts = [rows // 3, 0, 0, 0, rows // 2, 0]
        assert_exact(grouped_mm(a, b, offs=offsets(counts)), reference(a, b, counts))
    assert 0 < kernels_made() - before <= 4


@pytest.mark.emulated
def test_each_range_of_rows_has_its_kernel():
    a, b = operands("forward", 161 * GROUPS, k=48, n=16)
    offs, before, compiled = offsets([0] * GROUPS), kernels_made(), []
    for each in (161, 97, 160, 96, 13, 12, 1):
        prepare(a[: each * GROUPS], b, offs=offs)
        compiled.append(kernels_made() - before)
    assert compiled[0] == 1 and compiled[3:] == [2, 2, 3, 3]


@pytest.mark.parametrize(
    "target, bits, most",
    [(b"sm_90a", 16, 160), (b"sm_90a", 8, 96), (b"sm_80", 16, 96), (b"no", 16, 96), (None, 16, 96)],
)
def test_where_the_kernel_for_many_rows_takes_over(target, bits, most):
    last, past = (representative_rows(8 * most + i, 8, target, bits) for i in (0, 1))
    assert (last, past) == (8 * 64, 8 * 1024)


def test_forgetting_calls_compiles_nothing():
    a, b, counts, offs = example("forward", k=8, n=8)
    room = a.new_zeros(1 << 22)
    grouped_mm(a, b, offs=offs)
    before = kernels_made()
    for stride in range(8, 8 * 8300, 8):
        grouped_mm(room.as_strided((37, 8), (stride, 1)), b, offs=offs)
    assert kernels_made() == before
    assert_exact(grouped_mm(a, b, offs=offs), reference(a, b, counts))


def test_a_new_row_count_is_one_hit():
    x, w, offs = integers(1003, 24), integers(2, 24, 40), offsets([5, 6])
    grouped_mm(x, w, offs=offs)
    before = gg.cache_info()
    grouped_mm(x[:1002], w, offs=offs)
    assert gg.cache_info() == before._replace(memory_hits=before.memory_hits + 1)


def test_threads_share_one_compile():
    a, b = operands("forward", k=48, n=8)
    routings = [[thread] * GROUPS for thread in range(8)]
    before = kernels_made()
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda c: grouped_mm(a, b, offs=offsets(c)), routings * 10))
    assert kernels_made() == before + 1
    for got, counts in zip(results, routings * 10, strict=True):
        assert_exact(got, reference(a, b, counts))


@pytest.mark.skipif(DEVICE != "cpu", reason="CUDA does not survive a fork")
def test_a_forked_child_runs_old_kernels_and_compiles_new_ones():
    problems = [example("forward"), example("forward", k=56, n=8)]
    wanted = [reference(a, b, counts) for a, b, counts, _ in problems]
    grouped_mm(*problems[0][:2], offs=problems[0][3])

    def child():
        torch.set_num_threads(1)  # As a DataLoader's workers do: OpenMP does not survive a fork.
        for (a, b, _, offs), want in zip(problems, wanted, strict=True):
            assert_exact(grouped_mm(a, b, offs=offs), want)

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        process.start()
    process.join(300)
    assert process.exitcode == 0


def test_a_second_process_finds_the_kernels_on_disk(tmp_path):
    folder = str(tmp_path / "caché dir")
    assert run_python(COMPILE, GG_CACHE_DIR=folder) == "2 0 1"
    assert run_python(COMPILE, GG_CACHE_DIR=folder) == "0 2 1"


def test_a_folder_that_cannot_be_used_costs_one_warning(tmp_path):
    (tmp_path / "file").touch()
    assert run_python(COMPILE, GG_CACHE_DIR=str(tmp_path / "file/cache")) == "2 0 1 RuntimeWarning"


def test_a_thread_that_outlives_the_main_one_compiles():
    printed = run_python(f"""
        import threading, torch, gg.torch

        def late():
            threading.main_thread().join()
            with torch.device({DEVICE!r}):
                w, ids = torch.ones(1, 8, 8), torch.zeros(1, 1, dtype=torch.int32)
                out = gg.torch.moe(w[0, :1], ids, w[0, :1, :1], w, w, activation="relu2")
            print(out[0, 0].item())

        threading.Thread(target=late).start()
    """)
    assert printed == str(8.0**3)


def test_a_daemon_thread_may_be_in_a_call_when_python_exits():
    """Only the library's part of a call is repeated: PyTorch's own methods may abort then."""
    printed = run_python(f"""
        import threading, torch, gg.torch
        from gg.torch import _multiply
        x = torch.ones(2, 8, 8, device={DEVICE!r})
        run, calls, started = _multiply.run, [], threading.Event()
        _multiply.run = lambda *given: calls.append(given) or run(*given)
        gg.torch.grouped_mm(x, x, out=torch.empty_like(x))

        def forever():
            while True:
                run(*calls[0])
                started.set()

        threading.Thread(target=forever, daemon=True).start()
        print(started.wait())
    """)
    assert printed == "True"


def test_a_call_keeps_no_reference():
    a, b, _, offs = example("weight_grad")
    out = [*grouped_mm(a, b, offs=offs).clone()]
    before = [*map(sys.getrefcount, (a, b, offs, *out))]
    made = weakref.ref(grouped_mm(a, b, offs=offs))
    grouped_mm(a, b, offs=offs, out=out)
    with pytest.raises(gg.ArgumentError):
        grouped_mm(a, b.double(), offs=offs)
    assert made() is None and [*map(sys.getrefcount, (a, b, offs, *out))] == before


def test_a_first_call_loads_nothing_slow():
    """Dynamo and SymPy each take longer to import than a first result may."""
    assert not run_python(f"""
        import sys, torch
        before = set(sys.modules)
        import gg.torch
        x = torch.ones(2, 8, 8, device={DEVICE!r}, requires_grad=True)
        gg.torch.grouped_mm(x, x)
        print(*({{"torch._dynamo", "sympy"}} & set(sys.modules) - before))
    """)
