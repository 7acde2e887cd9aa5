#!/usr/bin/env python3
"""Seconds from IR to a binary with empty caches, one kernel at a time. It needs no GPU."""

import argparse
import os
import statistics
import tempfile
import time

import gg
from gg.bench import _workloads
from gg.bench._problem import Problem, device_target
from gg.bench._workloads import FORMATS, Case, Format

DEFAULT = ["gpt-oss-20b.up"]


def measure(cases: list[Case], format: Format | None, target: str) -> None:
    seconds = []
    for workload, form in cases:
        problem = Problem.of(workload, form, format, "meta")
        before, start = gg.cache_info().compiled, time.perf_counter()
        problem.prepare(target=target)
        if gg.cache_info().compiled > before:  # Workloads may share a kernel.
            seconds.append(time.perf_counter() - start)
            print(f"{target:9}{workload.name:26}{form:6}{seconds[-1]:6.2f} s", flush=True)
    print(f"{target:9}median {statistics.median(seconds):.2f} s, longest {max(seconds):.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    _workloads.add_options(parser, DEFAULT)
    parser.add_argument("--format", choices=FORMATS)
    parser.add_argument("--target", nargs="+", help="by default the device's")
    args = parser.parse_args()
    args.form = "fwd" if args.format else args.form
    cases = _workloads.choose(_workloads.read(args.workloads or "standard"), args)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["GG_CACHE_DIR"] = folder
        for target in dict.fromkeys(args.target or [device_target()]):
            measure(cases, FORMATS.get(args.format), target)


if __name__ == "__main__":
    main()
