#!/usr/bin/env python3
"""Seconds from IR to a binary with empty caches, one kernel at a time. It needs no GPU."""

import os
import statistics
import tempfile
import time

import gg
import workloads

DEFAULT = ["gpt-oss-20b.up"]


def measure(cases: list[workloads.Case], target: str) -> None:
    seconds = []
    for workload, form in cases:
        before, start = gg.cache_info().compiled, time.perf_counter()
        workload.compile(form, target)
        if gg.cache_info().compiled > before:  # Workloads may share a kernel.
            seconds.append(time.perf_counter() - start)
            print(f"{target:9}{workload.name:26}{form:6}{seconds[-1]:6.2f} s", flush=True)
    print(f"{target:9}median {statistics.median(seconds):.2f} s, longest {max(seconds):.2f} s")


def main() -> None:
    parser = workloads.parser(__doc__, DEFAULT)
    parser.add_argument("--target", nargs="+", help="by default the device's")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["GG_CACHE_DIR"] = folder
        for target in dict.fromkeys(args.target or [workloads.device_target()]):
            measure(workloads.cases(args), target)


if __name__ == "__main__":
    main()
