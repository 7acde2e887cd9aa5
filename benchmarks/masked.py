#!/usr/bin/env python3
"""A masked call with one row in eight valid, against the ragged call on those rows.

The masked call must also write zeros in the other rows, so a plain fill of as many is timed too.
The last column is what is left of its time without that, beside the ragged call's.
"""

import argparse
import functools

import torch

import gg.torch
from gg.bench import _workloads
from gg.bench._contest import TOLERANCE, product
from gg.bench._problem import Problem, describe_machine, rotation
from gg.bench._race import Run, race
from gg.bench._workloads import FORMATS

DEFAULT = ["qwen3-30b.up.1k", "gpt-oss-20b.up.1k", "deepseek-v3-ep8.up.", "olmoe.down"]


def masked_call(p: Problem, room: int) -> Run:
    """Checks the result, with NaN in the masked rows."""
    counts = torch.tensor(p.counts, dtype=torch.int32, device=p.x.device)
    valid = torch.arange(room, device=p.x.device) < counts[:, None]
    x = p.x.new_full((len(counts), room, p.x.shape[1]), torch.nan)
    x[valid] = p.x[: sum(p.counts)]
    a = gg.torch.quantize(x, p.format.tokens, counts=counts) if p.format and p.format.tokens else x
    run = functools.partial(gg.torch.masked_grouped_mm, a, p.stored[1], counts)
    out = run()
    if p.error(out[valid]) > (p.format.tolerance if p.format else TOLERANCE) or out[~valid].any():
        raise SystemExit("the masked result is wrong")
    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    _workloads.add_options(parser, DEFAULT)
    parser.add_argument("--format", choices=FORMATS)
    parser.set_defaults(form="fwd")
    args = parser.parse_args()
    print(describe_machine())
    print(f"{'':26}{'room':>6}{'masked us':>11}{'ragged us':>11}{'zeros us':>10}{'ratio':>7}")
    for workload, _ in _workloads.choose(_workloads.read(args.workloads or "standard"), args):
        rows, groups = sum(workload.counts), len(workload.counts)
        room = max(round(8 * rows / groups), *workload.counts)
        problems = rotation(workload, "fwd", FORMATS.get(args.format))
        runs: dict[str, list[Run]] = {
            "masked": [masked_call(p, room) for p in problems],
            "ragged": [product(p) for p in problems],
            "zeros": [p.x.new_empty(groups * room - rows, workload.n).zero_ for p in problems],
        }
        masked, ragged, zeros = race(runs).values()
        figures = f"{masked:11.1f}{ragged:11.1f}{zeros:10.1f}{(masked - zeros) / ragged:7.2f}"
        print(f"{workload.name:26}{room:6}{figures}", flush=True)


if __name__ == "__main__":
    main()
