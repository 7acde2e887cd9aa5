"""The sizes and routings to time: those of real models' expert layers, or the user's own."""

import argparse
import json
import random
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from gg._errors import ArgumentError
from gg.bench._results import printable

FORMS = {"train": ("fwd", "dgrad", "wgrad"), "prefill": ("fwd",), "decode": ("fwd",)}
ROUTINGS = ("skewed", "even", "hot")
MAX_EXTENT, MAX_GROUPS = 2**30, 2**16


class Format(NamedTuple):
    """How a forward product's operands are quantized."""

    tokens: str | None
    weights: str
    share: float
    """The weights' bytes, beside those of bf16."""
    tolerance: float
    """A bound on the relative error that quantizing normal values brings."""


FORMATS = {
    "fp8": Format("fp8_1x128", "fp8_128x128", 0.5, 0.06),
    "mxfp4": Format(None, "mxfp4", 17 / 64, 0.17),
    "nvfp4": Format(None, "nvfp4", 18 / 64, 0.13),
    "int4": Format(None, "int4", 18 / 64, 0.14),
}
BLOCK_FORMATS = ["bf16", *FORMATS]


class Model(NamedTuple):
    """A block of gated experts."""

    experts: int
    top: int
    hidden: int
    inner: int

    @staticmethod
    def parse(text: str) -> "Model":
        if text in MODELS:
            return MODELS[text]
        if re.fullmatch(r"([1-9]\d{0,5},){3}[1-9]\d{0,5}", text, re.ASCII):
            model = Model(*map(int, text.split(",")))
            if model.top <= model.experts <= MAX_GROUPS:
                return model
        raise ArgumentError(
            f"{text!r} is not one of {', '.join(MODELS)}, nor EXPERTS,TOP,HIDDEN,INNER"
        )


MODELS = {
    "qwen3-30b": Model(128, 8, 2048, 768),
    "gpt-oss-20b": Model(32, 4, 2880, 2880),
    "deepseek-v3-ep8": Model(32, 8, 7168, 2048),
    "qwen3.5-35b": Model(256, 8, 2048, 512),
}


@dataclass
class Workload:
    """`rows` tokens of `k` features, of which each group's count meets its `n` by `k` weights."""

    name: str
    suite: str
    k: int
    n: int
    rows: int
    counts: list[int]

    def __post_init__(self) -> None:
        def require(condition: bool, rule: str) -> None:
            if not condition:
                raise ArgumentError(f"workload {self.name!r}: {rule}")

        require(isinstance(self.name, str), "the name must be text")
        self.name = printable(self.name)
        require(self.suite in list(FORMS), f"the suite must be one of {', '.join(FORMS)}")
        for name, size in (("k", self.k), ("n", self.n), ("rows", self.rows)):
            require(
                type(size) is int and 0 < size <= MAX_EXTENT,
                f"{name} is {size!r}, but must be a whole number from 1 to {MAX_EXTENT}",
            )
        require(
            isinstance(self.counts, list)
            and len(self.counts) <= MAX_GROUPS
            and all(type(count) is int and count >= 0 for count in self.counts),
            f"the counts must be at most {MAX_GROUPS} whole numbers, none negative",
        )
        total = sum(self.counts)
        require(0 < total <= self.rows, f"the counts add up to {total}, not to 1 to {self.rows}")

    def flops(self) -> int:
        """Only rows that belong to a group count as work."""
        return 2 * sum(self.counts) * self.n * self.k

    def weight_bytes(self) -> int:
        return 2 * self.n * self.k * sum(count > 0 for count in self.counts)

    def moved_bytes(self) -> int:
        return self.weight_bytes() + 2 * sum(self.counts) * (self.n + self.k)


Case = tuple[Workload, str]


def route(rows: int, groups: int, routing: str = "skewed") -> list[int]:
    """Each group's count, the same on every run.

    In a `skewed` routing the groups' shares are log-normal, so the largest of a hundred is some
    five times the mean. In a `hot` one, one group takes 95% of the rows.
    """
    if not 0 < groups <= MAX_GROUPS or not 0 < rows <= MAX_EXTENT:
        raise ArgumentError(
            f"there may be 1 to {MAX_GROUPS} groups and 1 to {MAX_EXTENT} rows, "
            f"not {groups} and {rows}"
        )
    chance = random.Random(0)
    shares = [1.0 if routing == "even" else chance.lognormvariate(0, 0.7) for _ in range(groups)]
    if routing == "hot":
        shares[groups // 2] = 19 * sum(shares)
    each = rows / sum(shares)
    counts = [int(share * each) for share in shares]
    by_remainder = sorted(range(groups), key=lambda group: counts[group] - shares[group] * each)
    for group in by_remainder[: rows - sum(counts)]:
        counts[group] += 1
    return counts


def sized(name: str, k: int, n: int, counts: list[int], rows: int | None = None) -> Workload:
    """A workload of the suite that its rows for each group suggest."""
    each = sum(counts) / max(len(counts), 1)
    suite = "decode" if each < 16 else "prefill" if each < 128 else "train"
    return Workload(name, suite, k, n, sum(counts) if rows is None else rows, counts)


def _unusual() -> list[Workload]:
    return [
        sized("qwen3-235b.up", 4096, 3072, route(65536, 128)),
        sized("qwen3-235b.down", 1536, 4096, route(65536, 128)),
        sized("deepseek-v2-lite.up", 2048, 2816, route(49152, 64)),
        sized("deepseek-v2-lite.down", 1408, 2048, route(49152, 64)),
        sized("phi-3.5-moe.down", 6400, 4096, route(16384, 16)),
        sized("granite-3b.down", 512, 1536, route(65536, 40)),
        sized("one-hot-expert", 2048, 1536, route(65536, 128, "hot")),
        sized("one-hot-expert.1k", 2048, 1536, route(8192, 128, "hot")),
        sized("1000-groups", 1024, 512, route(131072, 1000)),
        sized("4096-groups", 512, 512, route(524288, 4096)),
        sized("4096-groups.b64", 1024, 512, route(512, 4096)),
        sized("qwen3-235b.up.b32", 4096, 3072, route(256, 128)),
    ]


def _small() -> list[Workload]:
    return [sized(f"small.{rows}", 256, 512, route(rows, 8)) for rows in (1024, 256, 16)]


def read(source: str) -> list[Workload]:
    """The workloads of a set that comes with gg, or of a JSON file."""
    if made := {"unusual": _unusual, "small": _small}.get(source):
        return made()
    path = Path(__file__).with_name("standard.json") if source == "standard" else Path(source)
    if not path.exists():
        raise ArgumentError(f"{source} is no file, nor one of the sets standard, unusual and small")
    try:
        return [Workload(**fields) for fields in json.loads(path.read_bytes())]
    except (ValueError, TypeError, RecursionError) as error:
        raise ArgumentError(
            f"{source} must hold a JSON list of objects with name, suite, k, n, rows and counts: "
            f"{error}"
        ) from None


def add_options(options: argparse._ActionsContainer, only: Sequence[str] = ("",)) -> None:
    """The options that choose among workloads."""
    options.add_argument(
        "--workloads",
        metavar="SET",
        help="standard (real models; the default on a GPU), unusual (other models, a hot expert, "
        "thousands of groups), small (the default on the CPU), or a JSON file",
    )
    options.add_argument("--suite", choices=FORMS)
    options.add_argument(
        "--form", choices=FORMS["train"], help="forward, input gradient or weight gradient"
    )
    options.add_argument(
        "--only",
        nargs="+",
        default=only,
        metavar="NAME",
        help="those whose name holds one of these",
    )


def is_chosen(name: str, suite: str, form: str, args: argparse.Namespace) -> bool:
    named = any(part in name for part in args.only)
    return named and args.suite in (None, suite) and args.form in (None, form)


def choose(workloads: Sequence[Workload], args: argparse.Namespace) -> list[Case]:
    cases = [
        (workload, form)
        for workload in workloads
        for form in FORMS[workload.suite]
        if is_chosen(workload.name, workload.suite, form, args)
    ]
    if not cases:
        names = ", ".join(f"{workload.name} ({workload.suite})" for workload in workloads)
        raise ArgumentError(
            f"no workload matches these options; there are {names or 'none'}. "
            "--workloads chooses another set"
        )
    return cases
