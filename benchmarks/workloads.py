"""The products of real models' expert layers, with skewed routings, as random bf16 tensors."""

import argparse
import itertools
import json
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

import gg
from gg.torch._device import Place
from gg.torch._tuning import Prepared, prepare

DEVICE = torch.device("cuda:0" if torch.cuda.is_available() else "cpu")
FORMS = {"train": ("fwd", "dgrad", "wgrad"), "prefill": ("fwd",), "decode": ("fwd",)}
# Weights are rotated until this much is touched, so that none stays in a GPU's L2 cache.
CACHE_BYTES = 200e6 if DEVICE.type == "cuda" else 0
MAX_COPIES = 32


@dataclass
class Problem:
    """fwd: x @ w[g].T    dgrad: dy @ w[g]    wgrad: dy[g].T @ x[g]"""

    form: str
    counts: list[int]
    offs: Tensor  # int32 [groups], each group's end
    x: Tensor  # [rows, k]
    w: Tensor  # [groups, n, k]
    dy: Tensor  # [rows, n]

    def spans(self) -> list[slice]:
        ends = itertools.accumulate(self.counts)
        return [slice(end - count, end) for count, end in zip(self.counts, ends, strict=True)]

    def operands(self) -> tuple[Tensor, Tensor]:
        x, w, dy = self.x, self.w, self.dy
        return {"fwd": (x, w.mT), "dgrad": (dy, w), "wgrad": (dy.mT, x)}[self.form]

    def prepare(self, **choices: Any) -> Prepared:
        """gg's product, with `config` or `keep_padding`."""
        return prepare(*self.operands(), offs=self.offs, **choices)

    def error(self, out: Tensor) -> float:
        """The worst relative error of any group; infinite where a value is not finite."""
        a, b = self.operands()
        errors = []
        for g, rows in enumerate(self.spans()):
            if self.form == "wgrad":
                got, want = out[g], a[:, rows].float() @ b[rows].float()
            else:
                got, want = out[rows], a[rows].float() @ b[g].float()
            errors.append((got.float() - want).norm() / want.norm().clamp_min(1e-30))
        return torch.stack(errors).nan_to_num(float("inf")).max().item()


@dataclass
class Workload:
    name: str
    suite: str
    k: int
    n: int
    rows: int
    counts: list[int]

    def flops(self) -> int:
        """Only rows that belong to a group count as work."""
        return 2 * sum(self.counts) * self.n * self.k

    def weight_bytes(self) -> int:
        return 2 * self.n * self.k * sum(count > 0 for count in self.counts)

    def moved_bytes(self) -> int:
        return self.weight_bytes() + 2 * sum(self.counts) * (self.n + self.k)

    def problem(self, form: str, device: torch.device | str = DEVICE) -> Problem:
        ends = list(itertools.accumulate(self.counts))
        shapes = (self.rows, self.k), (len(self.counts), self.n, self.k), (self.rows, self.n)
        make = torch.empty if device == "meta" else torch.randn
        x, w, dy = (make(shape, dtype=torch.bfloat16, device=device) for shape in shapes)
        offs = torch.tensor(ends, dtype=torch.int32, device=device)
        return Problem(form, self.counts, offs, x, w, dy)

    def rotation(self, form: str) -> list[Problem]:
        copies = 1 + int(CACHE_BYTES // self.weight_bytes())
        return [self.problem(form) for _ in range(min(copies, MAX_COPIES))]

    def compile(self, form: str, target: str, **choices: Any) -> None:
        self.problem(form, "meta").prepare(target=target, **choices)


Case = tuple[Workload, str]


def parser(description: str | None, only: list[str] | None = None) -> argparse.ArgumentParser:
    """The options that choose workloads."""
    formatter = argparse.RawDescriptionHelpFormatter
    options = argparse.ArgumentParser(description=description, formatter_class=formatter)
    options.add_argument("--workloads", type=Path, default=Path(__file__).with_suffix(".json"))
    options.add_argument("--suite", choices=FORMS)
    options.add_argument("--form", choices=FORMS["train"])
    options.add_argument(
        "--only", nargs="+", default=only or [""], help="workloads whose name holds one of these"
    )
    return options


def cases(args: argparse.Namespace, extra: Iterable[Workload] = ()) -> list[Case]:
    stored = (Workload(**fields) for fields in json.loads(args.workloads.read_bytes()))
    chosen = [
        (workload, form)
        for workload in (*extra, *stored)
        if args.suite in (None, workload.suite) and any(part in workload.name for part in args.only)
        for form in FORMS[workload.suite]
        if args.form in (None, form)
    ]
    if not chosen:
        raise SystemExit("no workload matches these options")
    return chosen


def device_target() -> str:
    return Place.of(DEVICE).target()[0]


def describe_machine() -> str:
    name = torch.cuda.get_device_name() if DEVICE.type == "cuda" else "CPU"
    return f"{name}, target {device_target()}, torch {torch.__version__}"


def compile_ahead(
    chosen: list[Case], variants: Mapping[str, Mapping[str, Any]]
) -> dict[tuple[str, str, str], str]:
    """Compile on all cores, so that the GPU does not stand idle between workloads.

    Returns the compiler's message for each (workload, form, variant) that it refuses.
    """
    target = device_target()
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        jobs = {
            (workload.name, form, name): pool.submit(workload.compile, form, target, **choices)
            for name, choices in variants.items()
            for workload, form in chosen
        }
    refusals = {}
    for key, job in jobs.items():
        try:
            job.result()
        except gg.CompileError as error:
            refusals[key] = str(error).partition("\n")[0].rpartition("error: ")[2]
    return refusals
