#!/usr/bin/env python3
"""What gg costs the host: an eager call, a start from the disk cache, and changing row counts."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable

import torch
from torch import Tensor

import gg.torch
from gg.bench._problem import Problem, describe_machine
from gg.bench._race import DEVICE
from gg.bench._workloads import Workload

# So small that the device keeps up with the host.
TINY = Workload("tiny", "decode", 64, 64, 4096, [2] * 8)
CALLS = 100  # Few enough that the queue of launches never fills.

FIRST_RESULT = """
import time, torch
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
x = torch.ones(16, 2048, dtype=torch.bfloat16, device=device)
w = torch.ones(2, 1536, 2048, dtype=torch.bfloat16, device=device).mT
offs = torch.tensor([7, 16], dtype=torch.int32).to(device)
start = time.perf_counter()
import gg.torch
imported = time.perf_counter()
y = gg.torch.grouped_mm(x, w, offs=offs)
gg.torch.synchronize()
done = time.perf_counter()
assert (y.cpu() == 2048).all()
print(f"import gg.torch {imported - start:.3f} s, first result {done - imported:.3f} s later;",
      gg.cache_info())
"""


def host_us(product: Callable[..., Tensor], tokens: list[Tensor], w: Tensor, offs: Tensor) -> float:
    gg.torch.synchronize()
    start = time.perf_counter()
    for x in tokens:
        product(x, w, offs=offs)
    return 1e6 * (time.perf_counter() - start) / len(tokens)


def eager_calls(rounds: int) -> None:
    problem = Problem.of(TINY, "fwd")
    x, w = problem.operands()
    same = [[x[:16]] * CALLS] * rounds
    unseen = [[x[: 1000 + i * CALLS + j] for j in range(CALLS)] for i in range(min(rounds, 9))]
    print(f"{'host time of a call':28}{'torch us':>9}{'gg us':>9}{'ratio':>7}")
    for name, batches, weights in (
        ("eager", same, w),
        ("eager, recording autograd", same, w.detach().requires_grad_()),
        ("a row count not seen before", unseen, w),
    ):
        samples = [
            [
                host_us(f, tokens, weights, problem.offs)
                for f in (torch._grouped_mm, gg.torch.grouped_mm)
            ]
            for tokens in batches
        ]
        theirs, ours = map(statistics.median, zip(*samples, strict=True))
        print(f"{name:28}{theirs:9.1f}{ours:9.1f}{ours / theirs:7.2f}", flush=True)


def first_results(folder: str) -> None:
    for state in ("cold", "warm"):
        print(f"{state} disk cache: ", end="", flush=True)
        environment = os.environ | {"GG_CACHE_DIR": folder}
        subprocess.run([sys.executable, "-c", FIRST_RESULT], env=environment, check=True)


def row_counts() -> None:
    problem = Problem.of(Workload("rows", "train", 128, 128, 100_000, [0] * 7 + [1]), "fwd")
    x, w = problem.operands()
    counts = [*range(1, 101), *(round(101 * 1.035**step) for step in range(200))]
    before = gg.cache_info().compiled
    for rows in counts:
        gg.torch.grouped_mm(x[:rows], w, offs=problem.offs)
    gg.torch.synchronize()
    compiled = gg.cache_info().compiled - before
    print(f"{len(set(counts))} row counts from 1 to {max(counts)}: {compiled} kernels compiled")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=101, help=f"of {CALLS} calls each")
    args = parser.parse_args()
    print(describe_machine())
    if DEVICE.type == "cpu":
        print("On the CPU a call's time includes the product itself.")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["GG_CACHE_DIR"] = folder
        eager_calls(args.rounds)
        row_counts()
        first_results(folder)


if __name__ == "__main__":
    main()
