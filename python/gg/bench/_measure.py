"""A run of gg-bench: from its options to one result after another."""

import argparse
import dataclasses
import sys
import time
from collections.abc import Iterator

import torch

from gg.bench import _contest, _workloads
from gg.bench._problem import compile_ahead, describe_machine, free_bytes, rotation
from gg.bench._race import DEVICE, LONG_TURNS, SHORT_TURNS
from gg.bench._results import Result, Table
from gg.bench._workloads import FORMATS, Workload

# A race holds at least so many tensors of each size.
COPIES = 3


def _own_workloads(args: argparse.Namespace) -> Iterator[Workload]:
    for rows in args.rows or [sum(args.counts)]:
        counts = args.counts or _workloads.route(rows, args.groups, args.routing or "skewed")
        name = f"g{len(counts)}.m{rows}.k{args.k}.n{args.n}"
        workload = _workloads.sized(name, args.k, args.n, counts, rows)
        suite = args.suite or ("train" if args.form in ("dgrad", "wgrad") else workload.suite)
        yield dataclasses.replace(workload, suite=suite)


def _show_progress(text: str) -> None:
    """On a terminal, a line that the next replaces."""
    if sys.stderr.isatty():
        print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)


class Measurement:
    def __init__(self, args: argparse.Namespace) -> None:
        source = args.workloads or ("standard" if DEVICE.type == "cuda" else "small")
        workloads = list(_own_workloads(args)) if args.own else _workloads.read(source)
        self.cases = _workloads.choose(workloads, args)
        self.format_name, self.format = args.format or "bf16", FORMATS.get(args.format)
        self.pinned = {f"c{i}": {"config": values} for i, values in enumerate(args.config, 1)}
        self.contestants: dict[str, _contest.Contestant] = {"torch": _contest.pytorch}
        if args.loop:
            self.contestants["loop"] = _contest.loop
        self.contestants |= {"bmm": _contest.balanced_bmm, "gg": _contest.product}
        self.contestants |= _contest.with_choices(self.pinned)
        turns = LONG_TURNS if args.sustained else SHORT_TURNS
        self.turns = turns._replace(each=args.turns or turns.each)
        self.notes: list[str] = []

    def run(self) -> Iterator[Result]:
        """Prints the table as it goes."""
        machine, total = describe_machine(), len(self.cases)
        print(machine)
        if DEVICE.type == "cpu":
            print(
                "No GPU was found. gg's CPU target is for tests and small jobs, and is not tuned."
            )
        if self.format:
            print(f"gg runs on {self.format_name}. Rates count the bytes of bf16.")
        for name, choices in self.pinned.items():
            print(f"{name}: {choices['config']}")
        print(f"Compiling for {total} product{'s' * (total > 1)}...", file=sys.stderr, flush=True)
        compile_ahead(self.cases, {"gg": {}} | self.pinned, self.format)

        table = Table((workload.name for workload, _ in self.cases), self.contestants)
        width, start = 2 * len(str(total)) + 1, time.monotonic()
        print(f"\n{'':{width}}  {table.header()}", flush=True)
        for done, (workload, form) in enumerate(self.cases):
            count = f"{done + 1}/{total}".rjust(width)
            seconds = (time.monotonic() - start) / max(done, 1) * (total - done)
            left = f", about {seconds:.0f} s left" if done else ""
            _show_progress(f"{count}  timing {workload.name} {form}{left}")
            try:
                us = self._time(workload, form)
            finally:
                _show_progress("")
            names = workload.name, workload.suite, form
            work = workload.flops(), workload.moved_bytes()
            sizes = len(workload.counts), workload.rows, workload.k, workload.n
            result = Result(*names, *work, us, self.format_name, machine, *sizes)
            print(f"{count}  {table.row(result)}", flush=True)
            yield result

    def _time(self, workload: Workload, form: str) -> dict[str, float | None]:
        # The host kills a process that touches more memory than there is, so this is told ahead.
        elements = workload.rows * (workload.k + workload.n)
        elements += len(workload.counts) * workload.k * workload.n
        try:
            if 2 * COPIES * elements > free_bytes():
                raise torch.OutOfMemoryError
            problems = rotation(workload, form, self.format)
            us, notes = _contest.contest(problems, self.contestants, self.turns)
        except torch.OutOfMemoryError:
            us, notes = {}, [f"{workload.name} is left out (-): it needs more memory than is free"]
        self.notes += [note for note in notes if note not in self.notes]
        return us
