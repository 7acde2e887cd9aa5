#!/usr/bin/env python3
"""Time gg.jax.ragged_dot and its gradients beside gg.torch, on the training workloads.

Calls are queued back to back and timed by the wall clock, in shuffled turns. For the workloads that
--peers names, jax.lax.ragged_dot and the best of a few tilings of JAX's Mosaic kernels join in.
"""

import argparse
import functools
import math
import os
import random
import statistics
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import torch
from jax import Array

import gg.jax
import gg.torch
from gg._parallel import in_parallel
from gg.bench import _workloads
from gg.bench._race import DEVICE

Run = Callable[[], Any]
TURNS, TURN_SECONDS = 6, 0.05
TILINGS = (128, 128, 64, 3), (192, 192, 64, 2), (128, 192, 64, 4), (64, 256, 64, 4)


def derived(
    dot: Callable[..., Array], form: str, x: Array, w: Array, dy: Array, sizes: Array
) -> Any:
    y, back = jax.vjp(lambda x, w: dot(x, w, sizes), x, w)
    return y if form == "fwd" else back(dy)[form == "wgrad"]


def mosaic(tiling: Any, form: str, x: Array, w: Array, dy: Array, sizes: Array) -> Any:
    from jax.experimental.pallas.ops.gpu.ragged_dot_mgpu import ragged_dot
    from jax.experimental.pallas.ops.gpu.transposed_ragged_dot_mgpu import transposed_ragged_dot

    options = dict(
        zip(("block_m", "block_n", "block_k", "max_concurrent_steps"), tiling, strict=True)
    )
    options |= {"group_sizes": sizes, "grid_block_n": 8}
    if form == "wgrad":
        return transposed_ragged_dot(x, dy, **options)
    return ragged_dot(x if form == "fwd" else dy, w, transpose_rhs=form == "dgrad", **options)


def compiled(function: Callable[..., Any], form: str, arrays: list[Array]) -> Run | None:
    """None for a peer that cannot take these sizes."""
    try:
        program = jax.jit(functools.partial(function, form)).lower(*arrays).compile()
    except (ValueError, NotImplementedError, jax.errors.JaxRuntimeError):
        return None
    return functools.partial(program, *arrays)


def seconds(run: Run, calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        result = run()
    gg.torch.synchronize() if isinstance(result, torch.Tensor) else result.block_until_ready()
    return (time.perf_counter() - start) / calls


def race(runs: dict[str, Run]) -> dict[str, float]:
    once = {who: min(seconds(run, 1), seconds(run, 1)) for who, run in runs.items()}
    calls = math.ceil(TURN_SECONDS / min(once.values()))
    close = [who for who in runs if once[who] < 5 * min(once.values())]
    turns = [
        {who: seconds(runs[who], calls) for who in random.sample(close, len(close))}
        for _ in range(TURNS)
    ]
    return once | {who: statistics.median(turn[who] for turn in turns) for who in close}


def main() -> None:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", default="standard" if DEVICE.type == "cuda" else "small")
    parser.add_argument("--peers", nargs="*", default=["qwen3-30b.up", "gpt-oss-20b.up"])
    args, ratios = parser.parse_args(), []
    for load in (one for one in _workloads.read(args.workloads) if one.suite == "train"):
        shapes = (load.rows, load.k), (len(load.counts), load.k, load.n), (load.rows, load.n)
        x, w, dy = (torch.randn(shape, dtype=torch.bfloat16, device=DEVICE) for shape in shapes)
        offs = torch.tensor(load.counts, device=DEVICE).cumsum(0).int()
        arrays = [*map(jnp.from_dlpack, (x, w, dy)), jnp.array(load.counts, jnp.int32)]
        functions = {"gg.jax": functools.partial(derived, gg.jax.ragged_dot)}
        if load.name in args.peers:
            functions["lax"] = functools.partial(derived, jax.lax.ragged_dot)
        if load.name in args.peers and DEVICE.type == "cuda":
            functions |= {f"mosaic {one}": functools.partial(mosaic, one) for one in TILINGS}
        pairs = {"fwd": (x, w), "dgrad": (dy, w.mT), "wgrad": (x.mT, dy)}
        cases = [(form, who) for form in pairs for who in functions]
        jobs = (functools.partial(compiled, functions[who], form, arrays) for form, who in cases)
        programs = dict(zip(cases, in_parallel(jobs), strict=True))
        for form, pair in pairs.items():
            runs = {who: run for who in functions if (run := programs[form, who])}
            found = race(
                {"gg.torch": functools.partial(gg.torch.grouped_mm, *pair, offs=offs)} | runs
            )
            ratios.append(found["gg.jax"] / found["gg.torch"])
            if tried := [found.pop(who) for who in runs if who.startswith("mosaic")]:
                found["mosaic"] = min(tried)
            rates = "  ".join(f"{who} {load.flops() / s / 1e12:5.1f}" for who, s in found.items())
            print(f"{load.name:22} {form:5}  TFLOP/s: {rates}", flush=True)
    mean = statistics.geometric_mean(ratios)
    print(f"gg.jax takes {mean:.3f} times gg.torch's time, and at worst {max(ratios):.3f}")


if __name__ == "__main__":
    main()
