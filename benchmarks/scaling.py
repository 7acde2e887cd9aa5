#!/usr/bin/env python3
"""How gg's time grows: with several times the rows in each group, or as many times the groups.

Each figure is the time beside that of the workload as it is, so linear growth gives the factor.
"""

import argparse
import dataclasses
from collections.abc import Iterator

import torch

from gg.bench import _workloads
from gg.bench._contest import TOLERANCE, Product, product
from gg.bench._problem import compile_ahead, describe_machine, rotation
from gg.bench._race import SHORT_TURNS, race
from gg.bench._workloads import Workload

DEFAULT = ["qwen3-30b.down", "olmoe.down"]
FACTORS = (3, 10)


def grow(workload: Workload) -> Iterator[tuple[str, Workload]]:
    yield "us", workload
    for factor in FACTORS:
        counts = [factor * count for count in workload.counts]
        grown = dataclasses.replace(workload, rows=factor * workload.rows, counts=counts)
        yield f"{factor}x rows", grown
    for factor in FACTORS:
        counts = factor * workload.counts
        grown = dataclasses.replace(workload, rows=factor * workload.rows, counts=counts)
        yield f"{factor}x groups", grown


def checked(workload: Workload, form: str) -> list[Product]:
    problems = rotation(workload, form)
    runs = [product(problem) for problem in problems]
    if problems[0].error(runs[0]()) > TOLERANCE:
        raise SystemExit(f"{workload.name} {form}: a result is wrong")
    return runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    _workloads.add_options(parser, DEFAULT)
    args = parser.parse_args()
    cases = _workloads.choose(_workloads.read(args.workloads or "standard"), args)
    compile_ahead([(grown, form) for w, form in cases for _, grown in grow(w)], {"gg": {}})
    print(describe_machine())
    print(f"{'':32}" + "".join(f"{name:>12}" for name, _ in grow(cases[0][0])))
    turns = SHORT_TURNS._replace(each=min(SHORT_TURNS.each, 20))
    for workload, form in cases:
        us, *others = race({name: checked(w, form) for name, w in grow(workload)}, turns).values()
        torch.cuda.empty_cache()
        growth = "".join(f"{other / us:12.2f}" for other in others)
        print(f"{workload.name:26}{form:6}{us:12.1f}{growth}", flush=True)


if __name__ == "__main__":
    main()
