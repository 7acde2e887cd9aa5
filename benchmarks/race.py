"""Timing several implementations of one product fairly.

A GPU runs at its power limit and its clock swings, so contestants take short turns in shuffled
order and share one clock, as the kernels of a model's step do. Each is checked against float32,
then replayed from a CUDA graph, so that the host's time does not count.
"""

import functools
import itertools
import random
import statistics
import time
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import torch

from workloads import DEVICE, Problem

Run = Callable[[], torch.Tensor]
Replay = Callable[[], object]
Contestant = Callable[[Problem], Run]

TOLERANCE = 4e-3  # Rounding the result to bf16 alone costs about 1.7e-3.


class Turns(NamedTuple):
    milliseconds: int
    each: int


SHORT_TURNS, LONG_TURNS = Turns(3, 60), Turns(400, 2)


def with_choices(variants: Mapping[str, Mapping[str, Any]]) -> dict[str, Contestant]:
    """gg under several names, each with its arguments for `Problem.prepare`."""
    return {name: functools.partial(Problem.prepare, **variants[name]) for name in variants}


def capture(runs: list[Run]) -> Replay:
    def run_all() -> None:
        for run in runs:
            run()

    if DEVICE.type == "cpu":
        return run_all
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        run_all()
    return graph.replay


class HostEvent:
    """Stands in for `torch.cuda.Event` on the CPU."""

    def record(self) -> None:
        self.time = time.perf_counter()

    def synchronize(self) -> None:
        pass

    def elapsed_time(self, end: "HostEvent") -> float:
        return 1e3 * (end.time - self.time)


def replay_ms(turns: list[tuple[Replay, int]]) -> list[float]:
    """Replay each so many times, with no pause between turns; the time of one replay in each."""
    marks: list[Any] = [
        HostEvent() if DEVICE.type == "cpu" else torch.cuda.Event(enable_timing=True)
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
    problems: list[Problem],
    contestants: Mapping[str, Contestant],
    turns: Turns = SHORT_TURNS,
    unchecked: Collection[str] = (),
) -> dict[str, float | None]:
    """Microseconds a call for each contestant; None where its result is wrong."""
    entries, alive = {}, []
    for name, prepare in contestants.items():
        runs = [prepare(problem) for problem in problems]
        for run in reversed(runs):
            out = run()
        if name in unchecked or problems[0].error(out) <= TOLERANCE:
            replay = capture(runs)
            alive.append(runs)  # The graph reads the tensors that these hold.
            once = replay_ms([(replay, 2)] * 2)[1]
            entries[name] = (replay, max(1, round(turns.milliseconds / once)))

    warm_up = 1 + turns.each // 4
    rounds = (random.sample(list(entries), len(entries)) for _ in range(warm_up + turns.each))
    order = list(itertools.chain.from_iterable(rounds))
    times = replay_ms([entries[name] for name in order])
    samples = list(zip(order, times, strict=True))[warm_up * len(entries) :]
    return dict.fromkeys(contestants) | {
        name: 1e3 * statistics.fmean(ms for who, ms in samples if who == name) / len(problems)
        for name in entries
    }
