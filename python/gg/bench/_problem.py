"""A workload's product, on random tensors."""

import functools
import itertools
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

import gg.torch
from gg._parallel import in_parallel
from gg.bench._race import DEVICE
from gg.bench._tuning import Prepared, prepare
from gg.bench._workloads import Case, Format, Workload
from gg.torch._device import target_of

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
    format: Format | None = None

    @staticmethod
    def of(
        workload: Workload,
        form: str,
        format: Format | None = None,
        device: torch.device | str = DEVICE,
    ) -> "Problem":
        rows, n, k, counts = workload.rows, workload.n, workload.k, workload.counts
        make = torch.empty if device == "meta" else torch.randn
        shapes = (rows, k), (len(counts), n, k), (rows, n)
        x, w, dy = (make(shape, dtype=torch.bfloat16, device=device) for shape in shapes)
        offs = torch.tensor(list(itertools.accumulate(counts)), dtype=torch.int32, device=device)
        return Problem(form, counts, offs, x, w, dy, format)

    def spans(self) -> list[slice]:
        ends = itertools.accumulate(self.counts)
        return [slice(end - count, end) for count, end in zip(self.counts, ends, strict=True)]

    def operands(self) -> tuple[Tensor, Tensor]:
        x, w, dy = self.x, self.w, self.dy
        return {"fwd": (x, w.mT), "dgrad": (dy, w), "wgrad": (dy.mT, x)}[self.form]

    @functools.cached_property
    def stored(self) -> tuple[Any, Any]:
        """The operands as gg is given them."""
        if not self.format:
            return self.operands()
        tokens = self.format.tokens
        x = gg.torch.quantize(self.x, tokens, offs=self.offs) if tokens else self.x
        return x, gg.torch.quantize(self.w, self.format.weights).mT

    def prepare(self, **choices: Any) -> Prepared:
        """gg's product, with `config` or `keep_padding`."""
        return prepare(*self.stored, offs=self.offs, **choices)

    def error(self, out: Tensor) -> float:
        """The worst relative error of any group; infinite where a value is not finite."""
        a, b = self.operands()
        errors = []
        for g, rows in enumerate(self.spans()):
            if self.form == "wgrad":
                got, want = out[g], a[:, rows].float() @ b[rows].float()
            elif rows.stop > rows.start:
                got, want = out[rows], a[rows].float() @ b[g].float()
            else:
                continue
            errors.append((got.float() - want).norm() / want.norm().clamp_min(1e-30))
        return torch.stack(errors).nan_to_num(float("inf")).max().item()


def rotation(workload: Workload, form: str, format: Format | None = None) -> list[Problem]:
    copies = 1 + int(CACHE_BYTES // (workload.weight_bytes() * (format.share if format else 1)))
    return [Problem.of(workload, form, format) for _ in range(min(copies, MAX_COPIES))]


def device_target() -> str:
    return target_of(DEVICE)[0]


def describe_machine() -> str:
    name = torch.cuda.get_device_name() if DEVICE.type == "cuda" else "CPU"
    target, emulated = target_of(DEVICE)
    limit = gg.get_multiprocessor_limit()
    return (
        f"{name}, gg {gg.__version__} for {target}{' (emulated)' if emulated else ''}"
        f"{f' on {limit} multiprocessors' if limit else ''}, torch {torch.__version__}"
    )


def compile_ahead(
    cases: list[Case], variants: Mapping[str, Mapping[str, Any]], format: Format | None = None
) -> None:
    """Compile on all cores, so that the GPU does not stand idle between workloads."""
    target = device_target()

    def job(problem: Problem, choices: Mapping[str, Any]) -> None:
        try:
            problem.prepare(target=target, **choices)
        except gg.Error:
            return  # The race meets it again, and reports it.

    problems = [Problem.of(workload, form, format, "meta") for workload, form in cases]
    in_parallel(
        functools.partial(job, p, choices) for choices in variants.values() for p in problems
    )


def free_bytes() -> int:
    if DEVICE.type == "cuda":
        torch.cuda.empty_cache()
        return torch.cuda.mem_get_info()[0]
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
