"""Measured times: their stored form, and the table and the summary that show them."""

import dataclasses
import json
import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from gg._errors import ArgumentError

TITLES = {"fwd": "forward", "dgrad": "input gradient", "wgrad": "weight gradient"}


def printable(text: str) -> str:
    """Names come from files, and go to terminals and into XML. Control codes are spelled out."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


@dataclass
class Result:
    name: str
    suite: str
    form: str
    flops: int
    bytes: int
    """Of the operands and the result, in bf16."""
    us: dict[str, float | None]
    """Microseconds a call for each contestant that ran; None where its result was wrong."""
    format: str = "bf16"
    machine: str = ""
    groups: int = 0
    rows: int = 0
    k: int = 0
    n: int = 0

    def baseline(self) -> str:
        return "torch" if self.us.get("torch") else "loop"

    def speed_up(self, name: str) -> float | None:
        theirs, ours = self.us.get(self.baseline()), self.us.get(name)
        return theirs / ours if theirs and ours else None

    def kind(self) -> str:
        """What its figures are averaged with."""
        phase = TITLES.get(self.form, self.form) if self.suite == "train" else self.suite
        return phase if self.format == "bf16" else f"{self.format} {phase}"


def by_kind(results: Iterable[Result]) -> dict[str, list[Result]]:
    kinds: dict[str, list[Result]] = {}
    for result in results:
        kinds.setdefault(result.kind(), []).append(result)
    return kinds


def contestants_of(results: Iterable[Result]) -> list[str]:
    """All but torch, which the others are measured by."""
    return list(dict.fromkeys(name for result in results for name in result.us if name != "torch"))


def speed_ups(results: Iterable[Result], name: str) -> list[float]:
    return [ratio for result in results if (ratio := result.speed_up(name))]


def describe_baseline(results: list[Result]) -> str:
    if all(result.suite == "block" for result in results):
        return "transformers' experts in bf16"
    if all(result.baseline() == "torch" for result in results):
        return "torch._grouped_mm"
    return "torch._grouped_mm, or the loop where that fails"


def to_json(results: Iterable[Result]) -> str:
    return "[\n" + ",\n".join(json.dumps(dataclasses.asdict(r)) for r in results) + "\n]\n"


def load(path: Path) -> list[Result]:
    """Fields that a later release adds are passed over."""
    known = {field.name for field in dataclasses.fields(Result)}
    try:
        results = [
            Result(**{key: value for key, value in record.items() if key in known})
            for record in json.loads(path.read_bytes())
        ]
        for result in results:
            for field in ("name", "suite", "form", "format", "machine"):
                if not isinstance(text := getattr(result, field), str):
                    raise ValueError("a name is not text")
                setattr(result, field, printable(text))
            result.us = {printable(name): us for name, us in result.us.items()}
            if not all(us is None or 1e-9 < us < 1e18 for us in result.us.values()):
                raise ValueError(f"a time of {result.name} is not a positive number")
            if not all(0 < work < math.inf for work in (result.flops, result.bytes)):
                raise ValueError(f"the work of {result.name} is not a positive number")
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise ArgumentError(f"{path} is not what gg-bench --json writes: {error}") from None
    return results


class Table:
    """A line for each result, with every contestant's rate."""

    def __init__(self, workloads: Iterable[str], contestants: Iterable[str]) -> None:
        self.width = max(map(len, ["workload", *workloads])) + 2
        self.contestants = list(contestants)

    def _line(self, name: str, form: str, us: str, gain: str, rates: list[str], unit: str) -> str:
        cells = "".join(f" {rate:>7}" for rate in rates)
        return f"{name:{self.width}}{form:6}{us:>9}{gain:>10} {cells}  {unit}".rstrip()

    def header(self) -> str:
        return self._line("workload", "form", "gg us", "speed-up", self.contestants, "")

    def row(self, result: Result) -> str:
        work, unit = (result.flops, "FLOP/s") if result.suite == "train" else (result.bytes, "B/s")
        rates = {name: work / us / 1e6 for name, us in result.us.items() if us}
        prefix, scale = ("T", 1) if max(rates.values(), default=1) >= 1 else ("G", 1e3)
        if result.suite == "block":
            rates = {name: us for name, us in result.us.items() if us}
            prefix, scale, unit = "", 1, "us"
        cells = [
            _figure(rates[name] * scale) if name in rates else "WRONG" if name in result.us else "-"
            for name in self.contestants
        ]
        us, gain = result.us.get("gg"), result.speed_up("gg")
        figures = f"{us:.1f}" if us else "-", f"{gain:.2f}x" if gain else "-"
        return self._line(result.name, result.form, *figures, cells, prefix + unit)


def _figure(value: float) -> str:
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def summarise(results: list[Result]) -> str:
    lines = [f"Speed relative to {describe_baseline(results)}: geometric mean (worst case)"]
    for kind, members in by_kind(results).items():
        cells = []
        for name in contestants_of(members):
            ratios = speed_ups(members, name)
            mean = f"{statistics.geometric_mean(ratios):.2f} ({min(ratios):.2f})" if ratios else "-"
            missing = f" on {len(ratios)} of {len(members)}" if len(ratios) < len(members) else ""
            cells.append(f"{name} {mean}{missing}")
        lines.append(f"{kind:17}" + "   ".join(cells))
    return "\n".join(lines)
