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


def test_yardstick(benchmark_output):
    output = benchmark_output("yardstick", "--loop", "--turns", "2")
    assert len(re.findall(r"train +\w+ +bmm \d.* gg \d.* loop \d", output)) == 3
    assert "WRONG" not in output


def test_yardstick_with_pinned_choices(benchmark_output):
    pins = ("--config", "band=2,split=fixed,shorten=false", "--config", "band=999")
    output = benchmark_output("yardstick", "--form", "fwd", "--turns", "2", *pins)
    assert "c2 is left out (-) where config's band must be" in output
    assert re.search(r"c1 \d.* c2 - on 0 of 1", output)


def test_elision(benchmark_output):
    assert re.search(r"small +fwd( +\d+\.\d+){3}", benchmark_output("elision", "--form", "fwd"))


def test_compile_time(benchmark_output):
    output = benchmark_output("compile_time", "--form", "fwd", "--target", "cpu")
    assert re.search(r"cpu +median \d", output)
