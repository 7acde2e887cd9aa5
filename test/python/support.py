"""Operands, and a float64 reference that shares no code with gg.

Most operands hold small integers. Their sums are exact in f32, so results compare bit for bit.
Each new size (other than the ragged one), layout or type costs a compile: tests share `GROUPS`,
`K` and `N` where they can.
"""

import itertools
import os
import subprocess
import sys
import textwrap
from ctypes import c_int64

import pytest
import torch

import gg
from gg._library import api
from gg.torch._device import target_of

DEVICE = os.environ.get("GG_TEST_DEVICE") or ("cuda" if torch.cuda.is_available() else "cpu")
EMULATED = DEVICE == "cpu" and bool(os.environ.get("GG_EMULATE"))
HOST_SEES_OFFSETS = DEVICE == "cpu" and not EMULATED
needs_gpu = pytest.mark.skipif(DEVICE == "cpu", reason="needs a GPU")

BF16, F16, F32 = torch.bfloat16, torch.float16, torch.float32
TRAINING_FORMS = ("forward", "input_grad", "weight_grad")
RAGGED_FORMS = (*TRAINING_FORMS, "transposed")
FORMS = (*RAGGED_FORMS, "batched")

# No tile divides these, and each spans several: three of 128, or an odd number of 64.
GROUPS, K, N = 6, 136, 296
COUNTS, ROWS = [9, 0, 21, 1, 0, 6], 43


def as_bf16_multiplies(values):
    """gfx90a's instruction takes a subnormal value for zero."""
    flushes = target_of(DEVICE)[0] == "gfx90a"
    return values.where(values.abs() >= 2.0**-126, 0) if flushes else values


def representative_rows(rows, groups, target=None, bits=0):
    api.ggRepresentativeRowsFor.restype = c_int64
    return api.ggRepresentativeRowsFor(c_int64(rows), c_int64(groups), target, bits)


def regimes(groups=GROUPS):
    """A row count for each kernel that a shape can have, from decode to training."""
    largest = {}
    for each in (1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024):
        largest[representative_rows(each * groups, groups)] = each * groups
    return list(largest.values())


def integers(*shape, dtype=BF16):
    return torch.randint(-4, 5, shape).to(dtype).to(DEVICE)


def normal(*shape, dtype=BF16):
    return torch.randn(shape).to(dtype).to(DEVICE)


def offsets(counts, dtype=torch.int32):
    return torch.tensor(list(itertools.accumulate(counts)), dtype=dtype, device=DEVICE)


def transposed_in_memory(tensor):
    return tensor.mT.contiguous().mT


def lazily_negated(tensor):
    """The same values, over memory that holds their opposites."""
    return torch._neg_view(-tensor)


def operands(form, rows=ROWS, groups=GROUPS, k=K, n=N, dtype=BF16, fill=integers):
    """`mat_a` and `mat_b` as a linear layer with weights [groups, n, k] passes them."""
    if form == "weight_grad":
        return fill(rows, n, dtype=dtype).T, fill(rows, k, dtype=dtype)
    weights = fill(groups, n, k, dtype=dtype)
    if form == "input_grad":
        return fill(rows, n, dtype=dtype), weights
    if form == "batched":
        return fill(groups, rows, k, dtype=dtype), weights.mT
    tokens = fill(rows, k, dtype=dtype)
    return (tokens, weights.mT) if form == "forward" else (weights, tokens.T)


def example(form, **sizes):
    """Operands, counts that leave spare rows and empty groups, and their offsets."""
    a, b = operands(form, **sizes)
    return (a, b, None, None) if form == "batched" else (a, b, COUNTS, offsets(COUNTS))


def bias_shape(a, b, groups=GROUPS):
    return groups, a.shape[1] if (a.dim(), b.dim()) == (3, 2) else b.shape[-1]


def tokens_of(a, b):
    """The operands that offsets divide, as views with one row for each token."""
    return [
        t for t in ((a if b.dim() == 3 else a.mT), (b if a.dim() == 2 else b.mT)) if t.dim() == 2
    ]


def reference(a, b, counts=None, alpha=None, bias=None, device="cpu"):
    """One plain product for each group. It is differentiable."""
    a, b, alpha, bias = (t if t is None else t.to(device).double() for t in (a, b, alpha, bias))
    if (a.dim(), b.dim()) == (3, 2):
        return reference(b.mT, a.mT, counts, alpha, bias, device).mT

    def finish(product, group):
        product = product if alpha is None else alpha[group] * product
        return product if bias is None else product + bias[group]

    if counts is None:
        return torch.stack([finish(a[g] @ b[g], g) for g in range(len(a))])
    pieces, start = [], 0
    for group, count in enumerate(counts):
        rows = slice(start, start + count)
        start += count
        if b.dim() == 3:
            pieces.append(finish(a[rows] @ b[group], group))
        else:
            product = a[:, rows] @ b[rows]
            pieces.append(finish(product, group) if count else product)
    if b.dim() == 2:
        return torch.stack(pieces)
    return torch.cat([*pieces, a.new_zeros(len(a) - start, b.shape[2])])


def assert_exact(got, want, dtype=BF16):
    assert got.dtype == dtype
    torch.testing.assert_close(got.to(want.device), want.to(dtype), rtol=0, atol=0)


def assert_same_bits(first, second):
    bits = {2: torch.int16, 4: torch.int32}[first.itemsize]
    assert not first.isnan().any()
    torch.testing.assert_close(first.view(bits), second.view(bits), rtol=0, atol=0)


def run_python(code, **environment):
    """What a fresh interpreter prints."""
    path = os.pathsep.join(os.path.abspath(folder) for folder in sys.path)
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env=os.environ | {"PYTHONPATH": path} | environment,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def assert_exact_gradients(run, inputs, want_of):
    """`run` and `want_of` take `inputs`, and must agree on the result and on every gradient."""
    inputs = [tensor.detach().requires_grad_() for tensor in inputs]
    doubles = [tensor.detach().cpu().double().requires_grad_() for tensor in inputs]
    got, want = run(*inputs), want_of(*doubles)
    assert_exact(got, want, got.dtype)
    grad = integers(*want.shape, dtype=got.dtype)
    found = torch.autograd.grad(got, inputs, grad)
    expected = torch.autograd.grad(want, doubles, grad.cpu().double())
    for tensor, one, other in zip(inputs, found, expected, strict=True):
        assert_exact(one, other, tensor.dtype)


def kernels_made():
    """A count that rises with each kernel that is new to this process."""
    return gg.cache_info().compiled + gg.cache_info().disk_hits


def kernel_requests():
    """A count that rises with each call that reaches gg."""
    return sum(gg.cache_info())
