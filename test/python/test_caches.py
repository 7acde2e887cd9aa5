"""The caches in memory and on disk, as threads and processes meet them."""

import multiprocessing
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from gg._library import api
from gg.torch import _call, _tuning, grouped_mm
from support import (
    DEVICE,
    GROUPS,
    assert_exact,
    example,
    kernels_made,
    offsets,
    operands,
    reference,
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
def test_a_borrowed_plan_has_the_kernel_that_a_new_one_would():
    a, b = operands("forward", 161 * GROUPS, k=48, n=16)
    offs = offsets([0] * GROUPS)
    borrowed = set()
    for each in (161, 97, 160, 96, 13, 12, 1):
        part = a[: each * GROUPS]
        _call._calls.clear()
        grouped_mm(part, b, offs=offs)
        (call,) = _call._calls.values()
        assert call.launch._kernel is _tuning.prepare(part, b, offs=offs).kernel
        borrowed.add(call.launch._kernel)
    assert len(borrowed) == 3


@pytest.mark.parametrize(
    "target, bits, most",
    [(b"sm_90a", 16, 160), (b"sm_90a", 8, 96), (b"sm_80", 16, 96), (b"no", 16, 96), (None, 16, 96)],
)
def test_where_the_kernel_for_many_rows_takes_over(target, bits, most):
    last, past = (api.ggRepresentativeRowsFor(8 * most + i, 8, target, bits) for i in (0, 1))
    assert (last, past) == (8 * 64, 8 * 1024)


def test_plans_are_bounded_and_forgetting_them_compiles_nothing(monkeypatch):
    monkeypatch.setattr(_call._calls, "limit", 4)
    a, b, counts, offs = example("forward")
    grouped_mm(a, b, offs=offs)
    before = kernels_made()
    for rows in range(37, 43):
        assert_exact(grouped_mm(a[:rows].clone(), b, offs=offs), reference(a[:rows], b, counts))
    assert len(_call._calls) <= 4 and kernels_made() == before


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
