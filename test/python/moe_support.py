"""Expert blocks, and a float64 reference that shares no code with gg.

Each new size, type, layout, activation or set of wanted gradients compiles up to nine kernels, so
tests share `block()`'s defaults where they can.
"""

import torch
import torch.nn.functional as F

import gg.torch
from support import BF16, DEVICE

EXPERTS, TOP, HIDDEN, INNER, TOKENS = 6, 2, 64, 48, 37
NAMES = ("x", "expert_weights", "w_up", "w_down", "bias_up", "bias_down")
TOLERANCES = {BF16: 1e-2, torch.float16: 2e-3, torch.float32: 1e-5}


def swiglu(gate, up):
    return F.silu(gate) * up


def block(
    tokens=TOKENS, hidden=HIDDEN, inner=INNER, dtype=BF16, gated=True, bias=False, linear=True
):
    """Arguments of `moe`. One expert is empty, rows repeat ids, and some ids name no expert."""

    def normal(*shape, std=1.0):
        return (std * torch.randn(shape)).to(DEVICE, dtype)

    def matrices(k, n):
        shape = (EXPERTS, n, k) if linear else (EXPERTS, k, n)
        return normal(*shape, std=k**-0.5).mT if linear else normal(*shape, std=k**-0.5)

    ids = torch.randint(-1, EXPERTS + 1, (tokens, TOP))
    ids = ids.where(ids != 1, 2**40).to(DEVICE)
    columns = (1 + gated) * inner
    arguments = {
        "x": normal(tokens, hidden),
        "expert_ids": ids,
        "expert_weights": normal(tokens, TOP).where((ids >= 0) & (ids < EXPERTS), torch.nan),
        "w_up": matrices(hidden, columns),
        "w_down": matrices(inner, hidden),
    }
    if bias:
        arguments |= {"bias_up": normal(EXPERTS, columns), "bias_down": normal(EXPERTS, hidden)}
    return arguments


def loop(function, x, expert_ids, expert_weights, w_up, w_down, interleaved=False, **biases):
    out = 0 * x
    for expert in range(len(w_up)):
        tokens, choices = torch.where(expert_ids == expert)
        h = x[tokens] @ w_up[expert] + (biases["bias_up"][expert] if "bias_up" in biases else 0)
        if h.shape[1] == w_down.shape[1]:
            a = function(h)
        else:
            a = function(*((h[:, ::2], h[:, 1::2]) if interleaved else h.chunk(2, 1)))
        y = a @ w_down[expert] + (biases["bias_down"][expert] if "bias_down" in biases else 0)
        out = out.index_add(0, tokens, expert_weights[tokens, choices, None] * y)
    return out


def assert_near(got, want, tolerance, name=""):
    assert got.shape == want.shape, name
    got, want = got.detach().cpu().double(), want.detach().cpu().double()
    assert (got - want).norm() <= tolerance * want.norm(), f"{name}: {got} is not {want}"


def check(arguments, function=swiglu, wanted=NAMES, run=gg.torch.moe, tolerance=None, **options):
    """Compare the result and the wanted gradients with the reference's, and return them."""
    ours, theirs = dict(arguments), {}
    for name, value in arguments.items():
        if isinstance(value, gg.torch.Quantized):
            theirs[name] = value.dequantize().cpu().double()
        elif isinstance(value, torch.Tensor) and name in NAMES:
            ours[name] = value.detach().requires_grad_(name in wanted)
            theirs[name] = value.detach().cpu().double().requires_grad_()
        else:
            theirs[name] = value.cpu() if isinstance(value, torch.Tensor) else value
    wanted = [name for name in wanted if name in arguments]
    found, expected = [run(**ours, **options)], [loop(function, **theirs)]
    if wanted:
        dout = torch.randn_like(found[0])
        found += torch.autograd.grad(found[0], [ours[name] for name in wanted], dout)
        expected += torch.autograd.grad(
            expected[0], [theirs[name] for name in wanted], dout.cpu().double()
        )
    for name, got, want in zip(("out", *wanted), found, expected, strict=True):
        assert_near(got, want, tolerance or TOLERANCES[found[0].dtype], name)
    return dict(zip(("out", *wanted), found, strict=True))
