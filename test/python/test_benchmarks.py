"""The benchmarks still run, on sizes too small to say anything about speed."""

import json
import re
from pathlib import Path

import pytest

from support import GROUPS, K, N, run_python

FOLDER = Path(__file__).parents[2] / "benchmarks"


@pytest.fixture
def benchmark_output(tmp_path):
    workloads = tmp_path / "workloads.json"
    sizes = {"k": K, "n": N, "rows": 8 * GROUPS, "counts": [8] * GROUPS}
    workloads.write_text(json.dumps([{"name": "small", "suite": "train"} | sizes]))

    def run(name, *arguments):
        return run_python(f"""
            import runpy, sys
            sys.path.insert(0, {str(FOLDER)!r})
            sys.argv[1:] = {["--workloads", str(workloads), "--only", "small", *arguments]!r}
            runpy.run_module({name!r}, run_name="__main__")
        """)

    return run


def test_yardstick(benchmark_output, tmp_path):
    files = ("--json", str(tmp_path / "figures.json"))
    output = benchmark_output("yardstick", "--form", "fwd", "--loop", "--turns", "2", *files)
    assert re.search(r"forward +loop \d.* bmm \d.* gg \d", output)


def test_scaling(benchmark_output):
    output = benchmark_output("scaling", "--form", "fwd")
    assert re.search(r"small +fwd( +\d+\.\d+){5}", output)


def test_masked(benchmark_output):
    assert re.search(r"small +64( +-?\d+\.\d+){4}", benchmark_output("masked"))


def test_elision(benchmark_output):
    assert re.search(r"small +fwd( +\d+\.\d+){3}", benchmark_output("elision", "--form", "fwd"))


def test_compile_time(benchmark_output):
    output = benchmark_output("compile_time", "--form", "fwd", "--target", "cpu")
    assert re.search(r"cpu +median \d", output)


def test_cpu():
    output = run_python(f"""
        import runpy, sys
        sys.argv[1:] = "--sizes 2 64 64 --turns 1 --only".split()
        sys.argv += ["gradient, f32, 8 rows", "block, mxfp4, 64", "combine 16"]
        runpy.run_path({str(FOLDER / "cpu.py")!r}, run_name="__main__")
    """)
    for name in ("input gradient", "weight gradient", "block", "combine"):
        assert re.search(rf"{name}.* \d+\.\d+ +\d+\.\d+", output)


def test_rows():
    output = run_python(f"""
        import runpy, sys
        sys.argv[1:] = ["--only", " 16 x "]
        runpy.run_path({str(FOLDER / "rows.py")!r}, run_name="__main__")
    """)
    for name in ("route", "combine", "quantize nvfp4"):
        assert re.search(rf"{name} 16 x .* \d+\.\d+ +\d+\.\d+", output)


def test_sweep():
    output = run_python(f"""
        import runpy, sys
        sys.path.insert(0, {str(FOLDER)!r})
        sys.argv[1:] = ["--scale", "0.1", "--only", "uneven: .*(forward|to a list|quantize mxfp8)$"]
        runpy.run_path({str(FOLDER / "sweep.py")!r}, run_name="__main__")
    """)
    assert re.search(r"forward +[\d.]+ us +[\d.]+ floors +[\d.]+ us from C", output)
    assert re.search(r"to a list .* from C", output)
    assert re.search(r"quantize mxfp8 +[\d.]+ us", output)
