"""gg and what PyTorch offers, each checked against float32 and then raced."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

import gg.torch
from gg.bench._problem import Problem
from gg.bench._race import SHORT_TURNS, Turns, race, waits_for_device

TOLERANCE = 4e-3  # Rounding the result to bf16 alone costs about 1.7e-3.

Product = Callable[[], Tensor]
Contestant = Callable[[Problem], Product]


def pytorch(p: Problem) -> Product:
    a, b = p.operands()
    return lambda: torch._grouped_mm(a, b, offs=p.offs)


def loop(p: Problem) -> Product:
    """One dense product a group. It needs the counts on the host."""
    a, b = p.operands()
    out = torch.zeros_like(p.w) if p.form == "wgrad" else a.new_zeros(len(a), b.shape[2])

    def run() -> Tensor:
        for g, rows in enumerate(p.spans()):
            if p.form == "wgrad":
                torch.mm(a[:, rows], b[rows], out=out[g])
            elif rows.stop > rows.start:
                torch.mm(a[rows], b[g], out=out[rows])
        return out

    return run


def balanced_bmm(p: Problem) -> Product:
    """No rival but a ceiling: as many rows, spread evenly over the groups in use."""
    groups = sum(count > 0 for count in p.counts)
    each = round(sum(p.counts) / groups)
    x, dy = (t.new_empty(groups, each, t.shape[1]).normal_() for t in (p.x, p.dy))
    a, b = dataclasses.replace(p, x=x, w=p.w[:groups], dy=dy).operands()
    return lambda: torch.bmm(a, b)


def product(p: Problem) -> Product:
    a, b = p.stored
    return lambda: gg.torch.grouped_mm(a, b, offs=p.offs)


def with_choices(variants: Mapping[str, Mapping[str, Any]]) -> dict[str, Contestant]:
    """gg under several names, each with its arguments for `Problem.prepare`."""
    return {name: functools.partial(Problem.prepare, **variants[name]) for name in variants}


class Outcome(NamedTuple):
    us: dict[str, float | None]
    """Microseconds a call for each contestant that ran; None where its result is wrong."""
    notes: list[str]


def contest(
    problems: list[Problem], contestants: Mapping[str, Contestant], turns: Turns = SHORT_TURNS
) -> Outcome:
    entered, runs, notes = [], {}, []
    first = problems[0]
    for name, enter in contestants.items():
        try:
            products = [enter(problem) for problem in problems]
            out = products[0]()
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            reason = str(error).partition("\n")[0].rpartition("error: ")[2]
            notes.append(f"{name} is left out (-) where it says: {reason}")
            continue
        entered.append(name)
        quantized = first.format if enter not in (pytorch, loop) else None
        tolerance = quantized.tolerance if quantized else TOLERANCE
        if enter is balanced_bmm or first.error(out) <= tolerance:
            runs[name] = products
        if enter is pytorch and waits_for_device(products[0]):
            notes.append(f"{name} waits for the device, so it is timed without a CUDA graph")
    return Outcome(dict.fromkeys(entered) | race(runs, turns), notes)
