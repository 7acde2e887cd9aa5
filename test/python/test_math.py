"""The `math` and `arith` ops of a kernel, against PyTorch in float64."""

import functools
import math
import re

import pytest
import torch

import gg
from gg.torch import launch
from gg.torch._device import Place
from support import DEVICE

SPECIAL = [0.0, -0.0, 1.0, -1.0, 2.0, -3.0, 0.5, 0.25, 1e-6, -1e-20, 1e30, -1e30]
SPECIAL += [math.inf, -math.inf, math.nan]
RELATIVE, ABSOLUTE = (1e-6, 1e-37), (4e-6, 1e-6)
EXACT = (0, 0)


def unary(name, want=None):
    return f"%r = math.{name} %x : f32", lambda x, _: (want or getattr(torch, name))(x)


def through(element, op):
    """`op` on `%a` and `%b`, which are `%x` and `%y` in another type."""
    there, back = {"f64": ("extf", "truncf"), "i32": ("fptosi", "sitofp")}.get(
        element, ("truncf", "extf")
    )
    return f"""%a = arith.{there} %x : f32 to {element}
               %b = arith.{there} %y : f32 to {element}
               %c = {op} : {element}
               %r = arith.{back} %c : {element} to f32"""


def bf16(x):
    return x.bfloat16().double()


def floor_divide(x, y):
    return (x.trunc() / y.trunc().where(y.trunc() != 0, 1)).floor()


# The body, the reference, the relative and absolute error allowed, and the largest finite operand.
CASES = {
    **{
        name: (*unary(name), RELATIVE, math.inf)
        for name in ("exp2", "sqrt", "rsqrt", "tanh", "erf", "log1p", "asinh")
    },
    **{
        name: (*unary(name), ABSOLUTE, math.inf)
        for name in ("log", "log2", "log10", "atan", "atanh")
    },
    **{name: (*unary(name), ABSOLUTE, 1e18) for name in ("asin", "acos", "acosh", "sinh", "cosh")},
    **{name: (*unary(name), (1e-5, 2e-6), 12) for name in ("sin", "cos")},
    **{name: (*unary(name), EXACT, math.inf) for name in ("floor", "ceil", "trunc")},
    "tan": (*unary("tan"), ABSOLUTE, 1),
    "exp": (*unary("exp"), (2e-6, 1e-37), math.inf),
    "expm1": (*unary("expm1"), (2e-6, 1e-37), math.inf),
    "erfc": (*unary("erfc"), (1e-5, 1e-37), math.inf),
    "cbrt": (*unary("cbrt", lambda x: x.abs().pow(1 / 3).copysign(x)), ABSOLUTE, math.inf),
    "roundeven": (*unary("roundeven", torch.round), EXACT, math.inf),
    "round": (*unary("round", lambda x: (x.abs() + 0.5).floor().copysign(x)), EXACT, math.inf),
    "atan2": ("%r = math.atan2 %x, %y : f32", torch.atan2, ABSOLUTE, math.inf),
    "powf": ("%r = math.powf %x, %y : f32", torch.pow, (2e-5, 1e-37), math.inf),
    "cube": (
        "%n = arith.constant dense<3> : i32 %r = math.fpowi %x, %n : f32, i32",
        lambda x, _: x**3,
        RELATIVE,
        math.inf,
    ),
    "remf": ("%r = arith.remf %x, %y : f32", torch.fmod, EXACT, math.inf),
    "divf": ("%r = arith.divf %x, %y fastmath<afn> : f32", torch.div, RELATIVE, math.inf),
    "minimumf": ("%r = arith.minimumf %x, %y : f32", torch.minimum, EXACT, math.inf),
    "maxnumf": ("%r = arith.maxnumf %x, %y : f32", torch.fmax, EXACT, math.inf),
    **{
        name: (
            f"%c = math.{name} %x : f32 %r = arith.uitofp %c : i1 to f32",
            unary(name)[1],
            EXACT,
            math.inf,
        )
        for name in ("isnan", "isinf", "isfinite")
    },
    "clampf": (
        "%a = math.absf %y : f32 %b = arith.negf %a : f32 %r = math.clampf %x to [%b, %a] : f32",
        lambda x, y: x.clamp(-y.abs(), y.abs()),
        EXACT,
        math.inf,
    ),
    "isnormal": (
        "%c = math.isnormal %x : f32 %r = arith.uitofp %c : i1 to f32",
        lambda x, _: x.isfinite() & (x != 0),
        EXACT,
        math.inf,
    ),
    "bf16": (through("bf16", "math.tanh %a"), lambda x, _: bf16(x).tanh(), (2**-8, 0), math.inf),
    "f16": (
        through("f16", "arith.maximumf %a, %b"),
        lambda x, y: torch.maximum(x, y).half(),
        EXACT,
        math.inf,
    ),
    "f64": (through("f64", "math.sqrt %a"), lambda x, _: x.sqrt(), EXACT, math.inf),
    # A division by zero must not end the process.
    "i32": (through("i32", "arith.floordivsi %a, %b"), floor_divide, EXACT, 100),
}


def kernel(bodies, target):
    """Row `i` of the result is body `i` on `%x` and `%y`, the rows of the argument."""
    rows, lanes = "", 1 if target == "cpu" else 64 if target.startswith("gfx9") else 32
    for row, body in enumerate(bodies):
        body = re.sub(r"%([a-w])\b", rf"%\g<1>{row}", body)
        body = re.sub(r"\b(b?f\d+|i\d+)\b", r"vector<4x\1>", body)
        rows += f"""{body}
            %row{row} = arith.constant {row} : index
            tile.global_store %r{row}, %out[%row{row}, %zero] + [%zero, %at] if %true
                : vector<4xf32>, !out\n"""
    return f"""
      !in = memref<2x?xf32, strided<[?, 1]>>
      !out = memref<{len(bodies)}x?xf32, strided<[?, 1]>>
      func.func @math(%operands: tensor<2x?xf32>) -> tensor<{len(bodies)}x?xf32> {{
        %results = tile.kernel (%operands : tensor<2x?xf32>) -> tensor<{len(bodies)}x?xf32>
            attributes {{config = {{target = "{target}", warps = 1, blocks = 1}},
                        shared_bytes = 0 : i32,
                        buffers = [#tile.buffer<"input1", "_N", 16>,
                                   #tile.buffer<"result", "_N", 16>]}} {{
        ^bb0(%in: !in, %out: !out):
          %zero = arith.constant 0 : index
          %one = arith.constant 1 : index
          %four = arith.constant 4 : index
          %true = arith.constant true
          %lane = tile.id lane
          %block = tile.id block
          %blocks = tile.id blocks
          %lanes = arith.constant {lanes} : index
          %span = arith.muli %lanes, %four : index
          %own = arith.muli %lane, %four : index
          %first = arith.muli %block, %span : index
          %step = arith.muli %blocks, %span : index
          %end = memref.dim %in, %one : !in
          scf.for %start = %first to %end step %step {{
            %at = arith.addi %start, %own : index
            %x = tile.global_load %in[%zero, %zero] + [%zero, %at] if %true : !in -> vector<4xf32>
            %y = tile.global_load %in[%one, %zero] + [%zero, %at] if %true : !in -> vector<4xf32>
            {rows}
          }}
        }}
        return %results : tensor<{len(bodies)}x?xf32>
      }}"""


def run(bodies, operands):
    target, emulate = Place.of(torch.device(DEVICE)).target()
    compiled = gg.compile(kernel(bodies, target), target=target, emulate=emulate)
    results = torch.full((len(bodies), operands.shape[1]), -7.0, device=DEVICE)
    launch(compiled, operands.to(DEVICE), results)
    return results.cpu()


@functools.cache
def outcomes():
    generator = torch.Generator().manual_seed(0)
    pairs = torch.cartesian_prod(*[torch.tensor(SPECIAL)] * 2).T
    plain = torch.rand(2, 4096 - pairs.shape[1], generator=generator) * 2 - 1
    plain *= torch.tensor([12, 4, 1, 0.3, 1e-3]).repeat(1000)[: plain.shape[1]]
    operands = torch.cat([pairs, plain], 1)
    results = run([case[0] for case in CASES.values()], operands)
    return operands.double(), dict(zip(CASES, results, strict=True))


@pytest.mark.emulated
@pytest.mark.parametrize("name", CASES)
def test_accuracy_and_special_values(name):
    _, reference, (rtol, atol), largest = CASES[name]
    operands, results = outcomes()
    kept = ~(operands.abs() > largest).any(0)
    if name == "i32":
        kept &= operands.isfinite().all(0)
    want = reference(*operands).float()
    torch.testing.assert_close(
        results[name][kept], want[kept], rtol=rtol, atol=atol, equal_nan=True
    )


@pytest.mark.emulated
def test_powers_of_two_are_exact():
    operands, results = outcomes()
    whole = operands[0] == operands[0].round()
    assert torch.equal(results["exp2"][whole], operands[0, whole].exp2().float())


@pytest.mark.parametrize(
    "body, message",
    [
        (through("f64", "math.exp %a"), "'math.exp' op on f64 is not supported"),
        (through("i32", "math.ipowi %a, %b"), "'math.ipowi' op is not supported"),
        (
            "%a = arith.extf %x : f32 to f128 %b = arith.mulf %a, %a : f128 "
            "%r = arith.truncf %b : f128 to f32",
            "'f128' is not supported",
        ),
    ],
    ids=["f64", "ipowi", "f128"],
)
def test_what_needs_a_library_is_refused(body, message):
    with pytest.raises(gg.Error, match=message):
        run([body], torch.zeros(2, 256))
