"""Calls that compile, side by side."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def in_parallel(jobs: Iterable[Callable[[], T]]) -> list[T]:
    """The results of calls that compile, run on all cores. The compiler releases the GIL."""
    jobs = list(jobs)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0)), "gg-compile") as pool:
        try:
            results = pool.map(lambda job: job(), jobs)
        except RuntimeError:  # No pool takes work once the main thread has ended.
            results = (job() for job in jobs)
        return list(results)
