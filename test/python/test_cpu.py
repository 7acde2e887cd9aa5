"""The CPU's kernels for each vector unit, and its threads.

Code for a unit that this processor lacks still runs, in the instructions that it has.
"""

import itertools
import json
import os
import random
from pathlib import Path

import pytest
import torch

from gg._parallel import in_parallel
from gg.bench._tuning import prepare
from gg.torch import Quantized
from stored import E2M1, E4M3, E8M0, stored
from support import (
    BF16,
    EMULATED,
    F16,
    F32,
    assert_exact,
    assert_same_bits,
    reference,
    run_python,
    transposed_in_memory,
)

pytestmark = pytest.mark.skipif(EMULATED, reason="CPU tensors go through a GPU's code")
each_unit = pytest.mark.parametrize("unit", ["sse2", "avx2", "avx512", "amx"])
each_layout = pytest.mark.parametrize("along_k", [True, False], ids=["along K", "along N"])
GUARD = 8


def ends(counts):
    return torch.tensor(list(itertools.accumulate(counts)), dtype=torch.int32)


def multiply(unit, a, b, counts, **pins):
    return prepare(a, b, offs=ends(counts), out_dtype=F32, config={"vectors": unit} | pins)()


def weights(values, along_k):
    return transposed_in_memory(values) if along_k else values.contiguous()


def random_operand(rng, kind, shape):
    """It has either dimension contiguous. Also gives its values."""
    turned = rng.random() < 0.5
    shape = (*shape[:-2], shape[-1], shape[-2]) if turned else shape
    if isinstance(kind, str):
        operand, values = stored(kind, *shape)
        operand = operand.to("cpu")
    else:
        operand = values = torch.randint(-4, 5, shape).to(kind)
    return (operand.mT, values.mT) if turned else (operand, values)


@each_unit
def test_random_products_are_exact_and_write_nothing_else(unit):
    rng, cases = random.Random(unit), []
    kinds = (BF16, BF16, F32, F16, "fp8_row", "fp8_128x128", "mxfp8", "mxfp4", "nvfp4", BF16)
    for index, kind in enumerate(kinds * (1 + int(os.environ.get("GG_TEST_SEEDS", "0")) // 40)):
        counts = rng.choice([[1, 0, 2, 1, 7], [1, 17, 4], [129, 1, 0, 47]])
        k, n = rng.choice([32, 166, 544, 1100]), rng.choice([14, 96, 278])
        rows, groups, plain = sum(counts) + 3, len(counts), BF16 if isinstance(kind, str) else kind
        if kind == plain and index % 3 == 0:
            sides = (plain, (n, rows)), (plain, (rows, k))
        elif index % 4 == 1:
            sides = (kind, (groups, n, k)), (plain, (k, rows))
        else:
            sides = (plain, (rows, k)), (kind, (groups, k, n))
        (a, left), (b, right) = (random_operand(rng, *side) for side in sides)
        want = reference(left, right, counts)
        *leading, height, width = want.shape
        memory = torch.full((*leading, height + 2 * GUARD, width + 2 * GUARD), torch.nan)
        cases.append((a, b, counts, want, memory))

    def check(a, b, counts, want, memory):
        out = memory[..., GUARD:-GUARD, GUARD:-GUARD]
        prepare(a, b, offs=ends(counts), out=out, out_dtype=F32, config={"vectors": unit})()
        assert_exact(out, want, F32)
        assert memory.isnan().sum() == memory.numel() - out.numel()

    in_parallel(lambda case=case: check(*case) for case in cases)


@each_unit
@each_layout
def test_a_rows_bits_do_not_depend_on_its_batch(unit, along_k):
    x, w = torch.randn(200, 1184).to(BF16), weights(torch.randn(2, 1184, 96).to(BF16), along_k)
    x[5, 7], x[9] = 2.0**-130, x[9] * 2.0**-125  # Block products make these rows' sums again.
    whole = multiply(unit, x, w, [0, 200])
    for first, count in ((3, 1), (5, 1), (9, 1), (10, 7), (4, 7)):
        rows = slice(first, first + count)
        assert_same_bits(multiply(unit, x[rows], w, [0, count]), whole[rows])


@each_unit
@each_layout
def test_nothing_subnormal_is_lost(unit, along_k):
    x, w = torch.randint(-4, 5, (7, 1184)).double(), torch.randint(-4, 5, (2, 1184, 96)).double()
    for x_scales, w_scales in (
        ([-130, 0], [100, 10]),
        ([100, 20], [-131, 0]),
        ([-70, 0], [-72, 0]),
    ):
        a = (x * 2.0 ** torch.tensor(x_scales * 4).double()[:7, None]).to(BF16)
        b = weights((w * 2.0 ** torch.tensor(w_scales * 48).double()).to(BF16), along_k)
        want = reference(a, b, [1, 6])
        assert want[0, 0] != 0
        assert_exact(multiply(unit, a, b, [1, 6]), want, F32)


@each_unit
def test_every_code_meets_every_scale(unit):
    """Each of the weights' rows holds one code that is not zero, so a sum is that value."""
    every = torch.arange(256, dtype=torch.uint8)
    for format, scales in (
        ("mxfp4", every.view(E8M0)),
        ("nvfp4", every.view(E4M3)),
        ("mxfp8", None),
    ):
        if scales is None:
            codes, values, scale = every, every.view(E4M3).double(), torch.full((256,), 120).byte()
            values = values * 2.0**-7
        else:
            codes = torch.arange(16, dtype=torch.uint8).repeat_interleave(256)
            values = (E2M1[:, None] * scales.double()).flatten().float().double()
            scale = scales.view(torch.uint8).repeat(16).view(scales.dtype)
        rows = torch.arange(len(codes))
        data = torch.zeros(1, len(codes), 32, dtype=torch.uint8)
        data[0, rows, rows % 31] = codes
        data = data.view(E4M3) if scales is None else data[..., 0::2] | data[..., 1::2] << 4
        scale = scale[None, :, None].expand(1, -1, 2 if format == "nvfp4" else 1).contiguous()
        x = torch.ones(3, 32, dtype=BF16) * 2.0 ** (torch.arange(32) % 5 - 4).to(BF16)
        for count in (1, 3):
            got = multiply(unit, x[:count], Quantized(data, scale, format).mT, [count])
            want = (values * x[:count, rows % 31]).float()
            torch.testing.assert_close(got, want, rtol=0, atol=0, equal_nan=True)


@each_unit
def test_scales_of_f32_keep_more_digits_than_bf16_and_meet_infinities(unit):
    data, scale = torch.randn(1, 128, 256).to(E4M3), torch.tensor([[[1.2345678, 1.0]]])
    values = data.double() * scale.repeat_interleave(128, -1)
    x = torch.randn(5, 256).to(BF16)
    x[4, 200] = torch.inf
    got = multiply(unit, x, Quantized(data, scale, "fp8_128x128").mT, [5])
    want = x.double() @ values[0].T
    assert ((got - want)[:4].abs() <= 2.0**-20 * (x.double().abs() @ values[0].abs().T)[:4]).all()
    torch.testing.assert_close(got[4].double(), want[4], equal_nan=True)


@each_unit
def test_small_and_odd_tiles(unit):
    x, w = torch.randint(-4, 5, (50, 1100)).to(BF16), torch.randint(-4, 5, (2, 1100, 70)).to(BF16)
    for along_k, pins in (
        (True, {"tile_m": 24, "tile_n": 48, "tile_k": 520, "width_step": 8, "shorten": False}),
        (False, {"tile_m": 8, "tile_n": 16, "tile_k": 8, "swap": True}),
    ):
        got = multiply(unit, x, weights(w, along_k), [1, 45], **pins)
        assert_exact(got, reference(x, w, [1, 45]), F32)


def test_an_unknown_unit_in_the_environment_is_named():
    code = """
        import torch, gg.torch
        try:
            gg.torch.grouped_mm(torch.ones(1, 8, 8), torch.ones(1, 8, 8))
        except gg.Error as error:
            print(error)
    """
    assert "GG_CPU_VECTORS is 'mmx', but must be one of sse2," in run_python(
        code, GG_CPU_VECTORS="mmx"
    )


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="needs /proc")
def test_threads_follow_pytorch_stay_and_survive_a_fork():
    code = """
        import json, os, torch, gg.torch
        from concurrent.futures import ThreadPoolExecutor

        def threads_after_a_product():
            assert gg.torch.grouped_mm(x, w)[-1, -1, -1].item() == 256
            return set(os.listdir("/proc/self/task"))

        x, w = torch.ones(4, 128, 256), torch.ones(4, 256, 256)
        alone = threads_after_a_product()
        torch.set_num_threads(3)
        idle = set(os.listdir("/proc/self/task"))
        first = threads_after_a_product()
        assert threads_after_a_product() == first
        if (child := os.fork()) == 0:
            os._exit(len(threads_after_a_product()))
        in_child = os.waitstatus_to_exitcode(os.wait()[1])
        from_another = ThreadPoolExecutor(1).submit(threads_after_a_product).result() - first
        print(json.dumps([len(alone), len(first - idle), in_child, len(from_another)]))
    """
    single = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    assert json.loads(run_python(code, **single)) == [1, 2, 3, 3]
