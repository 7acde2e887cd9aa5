"""The `math` and `arith` ops of a kernel, against PyTorch in float64."""

import functools
import math
import re

import pytest
import torch
import torch.nn.functional as F

import gg
from gg.torch import launch
from gg.torch._device import target_of
from support import DEVICE

SPECIAL = [0.0, -0.0, 1.0, -1.0, 2.0, -3.0, 0.5, 0.25, 1e-6, -1e-20, 1e30, -1e30, 1e-40, 3e38]
SPECIAL += [math.inf, -math.inf, math.nan]
# Nearly whole numbers of quarter turns, where a short value of pi leaves no right digit.
TURNS = [float.fromhex(x) for x in ("1.f37c8ap95", "1.47d0fep34", "1.f9cbe2p7", "1.f9cbe2p14")]
SUBNORMAL = 2.0**-149
CLOSE, GROWING, EXACT = (1e-6, 2 * SUBNORMAL), (1e-5, 2 * SUBNORMAL), (0, 0)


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


def cbrt(x):
    return x.abs().pow(1 / 3).copysign(x)


LOGISTIC = """%a = math.exp %x : f32 %b = arith.constant dense<1.0> : f32
              %c = arith.addf %a, %b : f32 %r = arith.divf %b, %c : f32"""
# The body, the reference, the relative and absolute error allowed, and the largest finite operand.
CASES = {
    **{
        name: (*unary(name), CLOSE, math.inf)
        for name in (
            "exp2", "rsqrt", "tanh", "erf", "log", "log2", "log10", "log1p", "sin", "cos",
            "tan", "asin", "acos", "atan", "asinh", "acosh", "atanh",
        )
    },
    **{name: (*unary(name), GROWING, math.inf) for name in ("exp", "expm1", "sinh", "cosh")},
    **{name: (*unary(name), EXACT, math.inf) for name in ("sqrt", "floor", "ceil", "trunc")},
    "logistic": (LOGISTIC, lambda x, _: (-x).sigmoid(), (1e-5, 2.0**-126), math.inf),
    "cbrt": (*unary("cbrt", cbrt), CLOSE, math.inf),
    "roundeven": (*unary("roundeven", torch.round), EXACT, math.inf),
    "round": (*unary("round", lambda x: (x.abs() + 0.5).floor().copysign(x)), EXACT, math.inf),
    "atan2": ("%r = math.atan2 %x, %y : f32", torch.atan2, CLOSE, math.inf),
    "erfc": (*unary("erfc"), (1e-6, 2.0**-126), math.inf),
    "powf": ("%r = math.powf %x, %y : f32", torch.pow, (2e-5, 2 * SUBNORMAL), math.inf),
    **{
        f"power {n}": (
            f"%n = arith.constant dense<{n}> : i32 %r = math.fpowi %x, %n : f32, i32",
            lambda x, _, n=n: x.abs().pow(n).copysign(x),
            error,
            math.inf,
        )
        for n, error in ((3, CLOSE), (-3, CLOSE), (2**24 + 1, (2e-5, 2 * SUBNORMAL)))
    },
    "remf": ("%r = arith.remf %x, %y : f32", torch.fmod, EXACT, math.inf),
    "divf": ("%r = arith.divf %x, %y : f32", torch.div, EXACT, math.inf),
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
        lambda x, _: x.isfinite() & (x.abs() >= 2.0**-126),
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
}  # fmt: skip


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
      !in = memref<2x?xf32, strided<[?, 1]>, #tile.global<16>>
      !out = memref<{len(bodies)}x?xf32, strided<[?, 1]>, #tile.global<16>>
      func.func @math(%operands: tensor<2x?xf32>) -> tensor<{len(bodies)}x?xf32> {{
        %results = tile.kernel (%operands : tensor<2x?xf32>) -> tensor<{len(bodies)}x?xf32>
            attributes {{launch = #tile.launch<target = "{target}", warps = 1>,
                        shared_bytes = 0 : i32,
                        buffers = [#tile.buffer<"input1", "_N">,
                                   #tile.buffer<"result", "_N">]}} {{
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
    target, emulate = target_of(DEVICE)
    compiled = gg.compile(kernel(bodies, target), target=target, emulate=emulate)
    results = torch.full((len(bodies), operands.shape[1]), -7.0, device=DEVICE)
    launch(compiled, operands.to(DEVICE), results)
    return results.cpu()


def neighbours(values):
    bits = torch.tensor(values).view(torch.int32)[:, None] + torch.arange(-2, 3, dtype=torch.int32)
    return bits.view(torch.float32).flatten()


@functools.cache
def outcomes():
    """On every binade, and where functions have zeros, poles, or the ends of their range."""
    generator = torch.Generator().manual_seed(0)

    def uniform(count):
        return torch.rand(count, generator=generator) * 2 - 1

    edges = [1, 0.5, 0.25, 2**12, 2**15, 2**-126, *TURNS, *(n * math.pi / 2 for n in range(1, 40))]
    edges += [*(10.0**n for n in range(11)), *(n**3 for n in range(2, 40)), 87.5, 88.5, 89.2, 103]
    anything = torch.randint(-(2**31), 2**31, (8192,), generator=generator).int()
    near_one = 1 + uniform(512) * (uniform(512).abs() * -24).exp2()
    values = [neighbours(edges), near_one, -neighbours(edges), -near_one]
    values += [
        anything.view(torch.float32),
        torch.arange(-160.0, 130),
        torch.arange(-149, 128).exp2(),
    ]
    values += [uniform(1024) * size for size in (1e5, 160, 12, 4, 1, 0.3)]
    x = torch.cat(values)
    y = x[torch.randperm(len(x), generator=generator)]
    operands = torch.cat(
        [torch.cartesian_prod(*[torch.tensor(SPECIAL)] * 2).T, torch.stack([x, y])], 1
    )
    operands = F.pad(operands, (0, -operands.shape[1] % 256))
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
    got, want = results[name][kept], reference(*operands).float()[kept]
    wrong = ~got.isclose(want, rtol, atol, equal_nan=True)
    assert not wrong.any(), torch.stack([*operands[:, kept], got, want], 1)[wrong][:8].tolist()


@pytest.mark.emulated
@pytest.mark.parametrize("name", ["exp2", "log2", "log10", "cbrt"])
def test_whole_numbers_are_exact(name):
    operands, results = outcomes()
    want = CASES[name][1](*operands)
    counted = operands[0] if name == "exp2" else want
    whole = ((counted - counted.round()).abs() < 1e-13) & (counted.abs() < 1000)
    assert whole.sum() > 10
    assert torch.equal(results[name][whole], want[whole].float())


@pytest.mark.emulated
def test_the_flag_afn_allows_the_quick_instructions():
    names, operands = ("exp", "exp2", "sqrt", "rsqrt"), 10 * torch.rand(2, 256) + 0.1
    bodies = [f"%r = math.{name} %x fastmath<afn> : f32" for name in names]
    got = run([*bodies, "%r = arith.divf %x, %y fastmath<afn> : f32"], operands)
    want = [*(getattr(torch, name)(operands[0]) for name in names), torch.div(*operands)]
    torch.testing.assert_close(got, torch.stack(want), rtol=2e-6, atol=0)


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
