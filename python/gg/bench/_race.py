"""Timing several implementations of one job fairly.

A GPU runs at its power limit and its clock swings, so contestants take short turns in shuffled
order and share one clock, as the kernels of a model's step do. Each is replayed from a CUDA graph,
so that the host's time does not count.
"""

import itertools
import random
import statistics
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch

DEVICE = torch.device("cuda:0" if torch.cuda.is_available() else "cpu")

Run = Callable[[], object]


class Turns(NamedTuple):
    milliseconds: int
    each: int


SHORT_TURNS = Turns(3, 60 if DEVICE.type == "cuda" else 5)
LONG_TURNS = Turns(400, 2)
# Where one call outlasts a turn, there are fewer turns, which take about this long in all.
PATIENCE_MS = 1000


def waits_for_device(run: Run) -> bool:
    """Such a call cannot be captured. PyTorch's own product is one, on most GPUs."""
    if DEVICE.type == "cpu":
        return False
    mode = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            run()
        finally:
            torch.cuda.set_sync_debug_mode(mode)
    return any("called a synchronizing" in str(warning.message) for warning in caught)


def _capture(runs: Sequence[Run], graphed: bool) -> Run:
    def run_all() -> None:
        for run in runs:
            run()

    run_all()
    if DEVICE.type == "cpu" or not graphed or waits_for_device(runs[0]):
        return run_all
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        run_all()
    return graph.replay


class _HostEvent:
    """Stands in for `torch.cuda.Event` on the CPU."""

    def record(self) -> None:
        self.time = time.perf_counter()

    def synchronize(self) -> None:
        pass

    def elapsed_time(self, end: "_HostEvent") -> float:
        return 1e3 * (end.time - self.time)


def _replay_ms(turns: list[tuple[Run, int]]) -> list[float]:
    """Replay each so many times, with no pause between turns; the time of one replay in each."""
    marks: list[Any] = [
        _HostEvent() if DEVICE.type == "cpu" else torch.cuda.Event(enable_timing=True)
        for _ in range(len(turns) + 1)
    ]
    marks[0].record()
    for (replay, repeats), mark in zip(turns, marks[1:], strict=True):
        for _ in range(repeats):
            replay()
        mark.record()
    marks[-1].synchronize()
    spans = zip(itertools.pairwise(marks), turns, strict=True)
    return [start.elapsed_time(stop) / repeats for (start, stop), (_, repeats) in spans]


def race(
    runs: Mapping[str, Sequence[Run]], turns: Turns = SHORT_TURNS, graphed: bool = True
) -> dict[str, float]:
    """Microseconds a call for each contestant, whose runs do one job on different tensors."""
    entries, each = {}, turns.each
    for name in runs:
        replay = _capture(runs[name], graphed)
        once = _replay_ms([(replay, 2)] * 2)[1]
        entries[name] = (replay, max(1, round(turns.milliseconds / once)))
        each = min(each, max(2, int(PATIENCE_MS / once)))

    warm_up = 1 + each // 4
    rounds = (random.sample(list(entries), len(entries)) for _ in range(warm_up + each))
    order = list(itertools.chain.from_iterable(rounds))
    times = _replay_ms([entries[name] for name in order])
    samples = list(zip(order, times, strict=True))[warm_up * len(entries) :]
    return {
        name: 1e3 * statistics.fmean(ms for who, ms in samples if who == name) / len(runs[name])
        for name in entries
    }
