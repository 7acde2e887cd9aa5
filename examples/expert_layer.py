#!/usr/bin/env python3
"""An expert layer's forward and backward pass with gg, checked against a loop over the experts."""

import itertools
import time
from collections.abc import Callable

import torch
from torch import Tensor

import gg.torch

ON_GPU = torch.cuda.is_available()
DEVICE = "cuda" if ON_GPU else "cpu"
# Uneven groups, an empty one, and rows to spare: none of them needs padding.
COUNTS = [count * (16 if ON_GPU else 1) for count in (299, 254, 0, 278, 167, 343, 263, 286)]
ROWS = sum(COUNTS) + 80
K, N = (2048, 4096) if ON_GPU else (256, 512)
TOLERANCE = 4e-3  # Rounding to bf16 alone costs about 1.7e-3.


def loop_over_experts(x: Tensor, w: Tensor) -> Tensor:
    *groups, spare = x.split([*COUNTS, ROWS - sum(COUNTS)])
    products = [rows @ weights.T for rows, weights in zip(groups, w, strict=True)]
    return torch.cat([*products, x.new_zeros(len(spare), N)])


def train(layer: Callable[[Tensor, Tensor], Tensor], *tensors: Tensor) -> tuple[Tensor, ...]:
    x, w, dy = (tensor.detach().requires_grad_() for tensor in tensors)
    y = layer(x, w)
    return y.detach(), *torch.autograd.grad(y, (x, w), dy)


def milliseconds(run: Callable[[], object], repeats: int) -> float:
    gg.torch.synchronize()
    start = time.perf_counter()
    for _ in range(repeats):
        run()
    gg.torch.synchronize()
    return 1e3 * (time.perf_counter() - start) / repeats


def main() -> None:
    torch.manual_seed(0)
    shapes = (ROWS, K), (len(COUNTS), N, K), (ROWS, N)
    x, w, dy = (torch.randn(shape, dtype=torch.bfloat16, device=DEVICE) for shape in shapes)
    offs = torch.tensor(list(itertools.accumulate(COUNTS)), dtype=torch.int32, device=DEVICE)
    x[sum(COUNTS) :] = torch.nan  # Spare rows may hold anything.

    def step() -> tuple[Tensor, ...]:
        return train(lambda x, w: gg.torch.grouped_mm(x, w.mT, offs=offs), x, w, dy)

    print(f"{len(COUNTS)} experts of {K} x {N} in bf16, with {COUNTS} of {ROWS} rows, on {DEVICE}")
    wanted = train(loop_over_experts, x.float(), w.float(), dy.float())
    print(f"first step: {milliseconds(step, 1):.0f} ms, {gg.cache_info()}")
    for name, got, want in zip(("y", "dx", "dw"), step(), wanted, strict=True):
        error = float((got - want).norm() / want.norm())
        print(f"{name:>3}: relative error {error:.1e} against float32")
        if not error <= TOLERANCE:
            raise SystemExit(f"{name} is wrong")
    each = milliseconds(step, 20)
    print(f"later steps: {each:.2f} ms, {6 * sum(COUNTS) * K * N / each / 1e9:.3g} TFLOP/s")


if __name__ == "__main__":
    main()
