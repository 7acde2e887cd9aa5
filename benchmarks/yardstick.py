#!/usr/bin/env python3
"""Time gg beside torch._grouped_mm on real models' shapes. Exits non-zero if gg is ever wrong.

`bmm` is no rival but a ceiling: the vendor's dense product on as many rows, spread evenly.
"""

import dataclasses
import json
import statistics
from pathlib import Path
from typing import Any

import torch

import gg.torch
import workloads
from race import LONG_TURNS, SHORT_TURNS, Run, race
from workloads import Problem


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
            ratios = [us["torch"] / us[name] for us in rows if us[name]]
            wrong = f" WRONG on {len(rows) - len(ratios)}" if len(ratios) < len(rows) else ""
            mean = f"{statistics.geometric_mean(ratios):.2f} ({min(ratios):.2f})" if ratios else "-"
            cells.append(f"{name} {mean}{wrong}")
        print(f"{kind[0]:8}{kind[1]:6}", "  ".join(cells))


def main() -> None:
    parser = workloads.parser(__doc__)
    parser.add_argument("--loop", action="store_true", help="add one dense product a group")
    parser.add_argument(
        "--sustained", action="store_true", help="long turns, so each pays for its own power"
    )
    parser.add_argument("--json", type=Path, help="write every figure here")
    args = parser.parse_args()
    contestants = {"torch": pytorch, "bmm": balanced_bmm, "gg": product}
    if args.loop:
        contestants["loop"] = loop
    turns = LONG_TURNS if args.sustained else SHORT_TURNS

    cases = workloads.cases(args)
    workloads.compile_ahead(cases)
    print(workloads.describe_machine(), "| TFLOP/s for train, else TB/s")
    print(f"{'':32}{'torch us':>9}" + "".join(f"{name:>9}" for name in contestants))
    results = []
    for workload, form in cases:
        us = race(workload.rotation(form), contestants, turns, unchecked={"bmm"})
        torch.cuda.empty_cache()
        flops, moved = workload.flops(), workload.moved_bytes()
        work, digits = (flops, 0) if workload.suite == "train" else (moved, 2)
        rates = (f"{work / t / 1e6:9.{digits}f}" if t else f"{'WRONG':>9}" for t in us.values())
        print(f"{workload.name:26}{form:6}{us['torch'] or 0:9.1f}" + "".join(rates), flush=True)
        names = {"name": workload.name, "suite": workload.suite, "form": form}
        results.append(names | {"flops": flops, "bytes": moved, "us": us})
        if args.json:
            args.json.write_text(json.dumps(results, indent=1))
    summarise(results, list(contestants)[1:])
    if not all(result["us"]["gg"] for result in results):
        raise SystemExit("gg gave a wrong result")


if __name__ == "__main__":
    main()
