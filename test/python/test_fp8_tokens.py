"""The block with `token_format`, against a reference that rounds the tokens likewise."""

import pytest
import torch

import gg
from gg.torch import moe, quantize
from moe_support import assert_near, block, loop, swiglu
from support import BF16, assert_same_bits

FP8 = {"token_format": "fp8_1x128"}


def rounded(rows):
    """With the gradient of the identity."""
    blocks = torch.nn.functional.pad(rows.detach().to(BF16).float(), (0, -rows.shape[1] % 128))
    blocks = blocks.unflatten(1, (-1, 128))
    scale = (blocks.abs().amax(2, keepdim=True) / 448).clamp(min=2.0**-126)
    values = (blocks * (1 / scale)).to(torch.float8_e4m3fn).float() * scale
    return rows + (values.flatten(1)[:, : rows.shape[1]] - rows).detach()


def quantized(format, tokens, **sizes):
    arguments = block(tokens, **sizes)
    return arguments | {w: quantize(arguments[w].mT, format).mT for w in ("w_up", "w_down")}


def reference(arguments, x, function=swiglu, **options):
    plain = {
        name: value.dequantize() if isinstance(value, gg.torch.Quantized) else value
        for name, value in arguments.items()
    }
    plain = {k: v.cpu().double() if v.is_floating_point() else v.cpu() for k, v in plain.items()}
    return loop(lambda *h: rounded(function(*h)), **plain | {"x": rounded(x)}, **options)


@pytest.mark.emulated
@pytest.mark.sanitizer
@pytest.mark.parametrize(
    "format, tokens, hidden, inner, interleaved",
    [
        ("fp8_128x128", 1, 256, 128, False),
        ("fp8_128x128", 300, 320, 192, False),
        ("fp8_row", 40, 72, 40, False),
        ("mxfp8", 40, 160, 96, False),
        ("mxfp4", 7, 320, 192, False),
        ("mxfp4", 300, 320, 192, False),
        ("mxfp4", 100, 256, 160, True),
    ],
)
def test_result_and_gradient(format, tokens, hidden, inner, interleaved):
    arguments = quantized(format, tokens, hidden=hidden, inner=inner, bias=True)
    x = arguments["x"].requires_grad_()
    wide = x.detach().cpu().double().requires_grad_()
    got = moe(**arguments, interleaved=interleaved, **FP8)
    want, dout = reference(arguments, wide, interleaved=interleaved), torch.randn_like(got)
    # An activation on the edge may take the other code. Unquantized, the error would be 0.04.
    assert_near(got, want, 0.015)
    assert_near(
        *(torch.autograd.grad(y, at, dout.to(y))[0] for y, at in ((got, x), (want, wide))), 0.01
    )


@pytest.mark.emulated
@pytest.mark.parametrize("format", ["fp8_128x128", "mxfp4"])
def test_a_token_has_the_same_bits_in_any_batch(format):
    arguments = quantized(format, 300, hidden=320, inner=192)
    many = moe(**arguments, **FP8)
    for count in (1, 20):
        few = {name: arguments[name][:count] for name in ("x", "expert_ids", "expert_weights")}
        assert_same_bits(moe(**arguments | few, **FP8), many[:count])


@pytest.mark.emulated
@pytest.mark.sanitizer
@pytest.mark.parametrize("tokens", [5, 200])
def test_scales_that_take_several_passes(tokens):
    arguments = quantized("mxfp4", tokens, hidden=256, inner=128)
    # The tokens are zero where the weights are huge, so a lost or misplaced block shows.
    arguments["w_up"].mT.scale[..., 1::4] += 20
    arguments["x"].unflatten(1, (-1, 4, 32))[:, :, 1] = 0
    assert_near(moe(**arguments, **FP8), reference(arguments, arguments["x"].cpu().double()), 0.015)


def test_an_activation_that_is_not_fused():
    def centred(gate, up):
        return gate * (up - up.mean(1, keepdim=True))

    arguments = quantized("fp8_128x128", 20, hidden=160, inner=96)
    x = arguments["x"].requires_grad_()
    wide = x.detach().cpu().double().requires_grad_()
    with pytest.warns(match="unfused"):
        got = moe(**arguments, activation=centred, **FP8)
    want = reference(arguments, wide, centred)
    assert_near(got, want, 0.03)
    assert_near(*(torch.autograd.grad(y.sum(), at)[0] for y, at in ((got, x), (want, wide))), 0.02)


def test_compiled():
    arguments = quantized("mxfp4", 9, hidden=128, inner=64)
    compiled = torch.compile(moe, fullgraph=True, backend="aot_eager")
    assert_same_bits(compiled(**arguments, **FP8), moe(**arguments, **FP8))


def test_refusals():
    with pytest.raises(gg.ArgumentError, match="token_format must be"):
        moe(**quantized("mxfp4", 3, hidden=64, inner=32), token_format="fp8_row")
    for arguments in (block(3), quantized("nvfp4", 3, hidden=64, inner=32)):
        with pytest.raises(gg.ArgumentError, match="in FP8 or mxfp4"):
            moe(**arguments, **FP8)
