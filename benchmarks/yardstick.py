#!/usr/bin/env python3
"""Time gg beside torch._grouped_mm on real models' shapes. Exits non-zero if gg is ever wrong.

`bmm` is no rival but a ceiling: the vendor's dense product on as many rows, spread evenly.
Each --config enters gg once more, as c1, c2, ..., with those of the compiler's choices pinned:

    yardstick.py --suite train --form fwd --turns 12 --config band=4 --config cluster=1,split=equal
"""

import argparse
import dataclasses
import json
import statistics
from pathlib import Path
from typing import Any

import torch

import gg.torch
import workloads
from race import LONG_TURNS, SHORT_TURNS, Contestant, Run, race, with_choices
from workloads import Problem, Workload


def pytorch(p: Problem) -> Run:
    a, b = p.operands()
    return lambda: torch._grouped_mm(a, b, offs=p.offs)


def product(p: Problem) -> Run:
    a, b = p.operands()
    return lambda: gg.torch.grouped_mm(a, b, offs=p.offs)


def loop(p: Problem) -> Run:
    """One dense product a group. It needs the counts on the host."""
    a, b = p.operands()
    out = torch.zeros_like(p.w) if p.form == "wgrad" else a.new_zeros(len(a), b.shape[2])

    def run() -> torch.Tensor:
        for g, rows in enumerate(p.spans()):
            if p.form == "wgrad":
                torch.mm(a[:, rows], b[rows], out=out[g])
            elif rows.stop > rows.start:
                torch.mm(a[rows], b[g], out=out[rows])
        return out

    return run


def balanced_bmm(p: Problem) -> Run:
    groups = sum(count > 0 for count in p.counts)
    each = round(sum(p.counts) / groups)
    x, dy = (t.new_empty(groups, each, t.shape[1]).normal_() for t in (p.x, p.dy))
    a, b = dataclasses.replace(p, x=x, w=p.w[:groups], dy=dy).operands()
    return lambda: torch.bmm(a, b)


def summarise(results: list[dict[str, Any]], names: list[str]) -> None:
    print("\nspeed relative to torch: geometric mean (worst case)")
    for kind in sorted({(r["suite"], r["form"]) for r in results}):
        rows = [r["us"] for r in results if (r["suite"], r["form"]) == kind and r["us"]["torch"]]
        cells = []
        for name in names:
            ratios = [us["torch"] / us[name] for us in rows if us.get(name)]
            missing = f" on {len(ratios)} of {len(rows)}" if len(ratios) < len(rows) else ""
            mean = f"{statistics.geometric_mean(ratios):.2f} ({min(ratios):.2f})" if ratios else "-"
            cells.append(f"{name} {mean}{missing}")
        print(f"{kind[0]:8}{kind[1]:6}", "  ".join(cells))


def config(text: str) -> dict[str, int | str]:
    pairs = (entry.split("=") for entry in text.split(","))
    flags: dict[str, int | str] = {"true": True, "false": False}
    return {key: int(value) if value.isdigit() else flags.get(value, value) for key, value in pairs}


def parse_arguments() -> argparse.Namespace:
    parser = workloads.parser(__doc__)
    parser.add_argument("--loop", action="store_true", help="add one dense product a group")
    parser.add_argument(
        "--config", type=config, action="append", default=[], metavar="KEY=VALUE,..."
    )
    parser.add_argument(
        "--sustained", action="store_true", help="long turns, so each pays for its own power"
    )
    parser.add_argument("--turns", type=int, help="for each contestant; fewer are noisier")
    parser.add_argument("--json", type=Path, help="write every figure here")
    return parser.parse_args()


def describe(workload: Workload, us: dict[str, float | None], name: str) -> str:
    if not (time := us.get(name)):
        return "WRONG" if name in us else "-"
    if workload.suite == "train":
        return f"{workload.flops() / time / 1e6:.0f}"
    return f"{workload.moved_bytes() / time / 1e6:.2f}"


def main() -> None:
    args = parse_arguments()
    pinned = {f"c{number}": {"config": values} for number, values in enumerate(args.config, 1)}
    contestants: dict[str, Contestant] = {"torch": pytorch, "bmm": balanced_bmm, "gg": product}
    contestants |= with_choices(pinned)
    if args.loop:
        contestants["loop"] = loop
    turns = LONG_TURNS if args.sustained else SHORT_TURNS
    turns = turns._replace(each=args.turns or turns.each)

    cases = workloads.cases(args)
    refusals = workloads.compile_ahead(cases, {"gg": {}} | pinned)
    print(workloads.describe_machine(), "| TFLOP/s for train, else TB/s")
    for name, values in zip(pinned, args.config, strict=True):
        print(f"{name}: {values}")
    for name, message in sorted({(key[2], message) for key, message in refusals.items()}):
        print(f"{name} is left out (-) where {message}")
    print(f"{'':32}{'torch us':>9}" + "".join(f"{name:>7}" for name in contestants))

    results: list[dict[str, Any]] = []
    for workload, form in cases:
        entered = {n: c for n, c in contestants.items() if (workload.name, form, n) not in refusals}
        us = race(workload.rotation(form), entered, turns, unchecked={"bmm"})
        torch.cuda.empty_cache()
        rates = "".join(f"{describe(workload, us, name):>7}" for name in contestants)
        print(f"{workload.name:26}{form:6}{us['torch'] or 0:9.1f}{rates}", flush=True)
        names = {"name": workload.name, "suite": workload.suite, "form": form}
        results.append(
            {**names, "flops": workload.flops(), "bytes": workload.moved_bytes(), "us": us}
        )
        if args.json:
            args.json.write_text(json.dumps(results, indent=1))
    summarise(results, list(contestants)[1:])
    if not all(r["us"].get("gg") and all(r["us"].get(n, 1) for n in pinned) for r in results):
        raise SystemExit("gg gave a wrong result, or none")


if __name__ == "__main__":
    main()
