"""Seeded problems of any form, layout, type, size and routing, against the float64 reference.

GG_TEST_SEEDS=N tries N of them. Each costs a compile.
"""

import os
import random

import pytest
import torch

from gg.torch import grouped_mm
from support import BF16, DEVICE, F16, F32, bias_shape, normal, offsets, reference, tokens_of

SEEDS = [
    pytest.param(seed, marks=[pytest.mark.emulated] * (seed % 5 == 0))
    for seed in range(int(os.environ.get("GG_TEST_SEEDS", "40")))
]
TYPES = (BF16, BF16, F16, F32)
SHAPES = (("MK", "GKN"), ("MK", "GKN"), ("MK", "KN"), ("GMK", "KN"), ("GMK", "GKN"))


def scatter(rng, values):
    """A copy among NaN, with any order of dimensions, any padding and any alignment."""
    order = list(range(values.dim()))
    if rng.random() < 0.5:
        order[-2:] = reversed(order[-2:])
    if rng.random() < 0.1:
        rng.shuffle(order)
    multiple = rng.choice([8, 8, 8, 1])
    strides, step = [0] * values.dim(), rng.choice([1] * 9 + [2])
    for dim in reversed(order):
        strides[dim] = step
        step = -(-step * (values.shape[dim] + rng.choice([0, 0, 3])) // multiple) * multiple or 1
    start = multiple * rng.randrange(4)
    memory = values.new_full((start + step + 8,), torch.nan)
    return memory.as_strided(values.shape, strides, start).copy_(values)


def route(rng, rows, groups):
    end = rng.choice([rows, rows, rng.randint(0, rows)])
    cuts = [rng.randint(0, end) for _ in range(groups)]
    ends = [*sorted(rng.choices(cuts, k=groups - 1)), end]  # A repeated cut is an empty group.
    return [stop - start for start, stop in zip([0, *ends], ends, strict=False)]


def size(rng):
    return rng.choice([rng.randint(1, 20), rng.randint(1, 300), 8 * rng.randint(1, 40), 64, 128])


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_problem(seed):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    dims, dtype = rng.choice(SHAPES), rng.choice(TYPES)
    sizes = {"G": rng.choice([1, 2, 3, 7, 40]), "M": size(rng), "K": size(rng), "N": size(rng)}
    ragged = {"MKGKN": "M", "MKKN": "K", "GMKKN": "N"}.get("".join(dims))
    if ragged:
        sizes[ragged] = rng.choice([rng.randint(0, 8), rng.randint(0, 100), rng.randint(0, 900)])
    a, b = (scatter(rng, normal(*map(sizes.get, each), dtype=dtype)) for each in dims)

    extra = {}
    if rng.random() < 0.3:
        extra["alpha"] = normal(sizes["G"], dtype=F32)
    if rng.random() < 0.3:
        extra["bias"] = scatter(rng, normal(*bias_shape(a, b, sizes["G"]), dtype=rng.choice(TYPES)))
    result_type = rng.choice([dtype, dtype, *TYPES])
    mode = rng.choice(["new", "new", "overwrite", "accumulate"])
    index_type = rng.choice([torch.int32, torch.int64])

    for _ in range(3):  # Each routing leaves fewer rows in use.
        counts = route(rng, sizes[ragged], sizes["G"]) if ragged else None
        want = reference(a, b, counts, **extra)
        scale = reference(a.abs(), b.abs(), counts, **{k: v.abs() for k, v in extra.items()})
        if ragged:
            sizes[ragged] = sum(counts)
            for tokens in tokens_of(a, b):
                tokens[sum(counts) :] = torch.nan
        out = None if mode == "new" else scatter(rng, normal(*want.shape, dtype=result_type))
        if mode == "accumulate":
            want, scale = want + out.cpu(), scale + out.cpu().abs()

        got = grouped_mm(
            *(a, b),
            **extra,
            offs=counts and offsets(counts, index_type),
            out_dtype=result_type,
            out=out,
            accumulate=mode == "accumulate",
        )
        assert (got.shape, got.dtype, got.device.type) == (want.shape, result_type, DEVICE)
        # One rounding of the result, which may be subnormal, and the error of a sum in f32.
        limits = torch.finfo(result_type)
        rounding = (want.abs() + limits.tiny * (scale > 0)) * limits.eps / 2
        assert ((got.cpu().double() - want).abs() <= rounding + scale * 2**-19).all()
