"""Tracing activations. PyTorch evaluates the traced expressions, so most tests compile nothing."""

import functools
import json
import operator
import re
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

import gg
from gg._operations import read_trace
from gg.torch._moe._activations import on_preactivation
from gg.torch._moe._forms import Preactivation
from gg.torch._moe._run import Run
from gg.torch._moe._stand_in import Untraceable
from moe_support import block, check
from support import DEVICE, F32, run_python

WIDTH = 8
OPERATIONS = {
    "addf": torch.add, "subf": torch.sub, "mulf": torch.mul, "divf": torch.div, "negf": torch.neg,
    "absf": torch.abs, "powf": torch.pow, "roundeven": torch.round, "select": torch.where,
    "maximumf": torch.maximum, "minimumf": torch.minimum,
    "oeq": torch.eq, "une": torch.ne, "ogt": torch.gt, "oge": torch.ge, "olt": torch.lt,
    "ole": torch.le, "andi": operator.and_, "ori": operator.or_, "xori": operator.xor,
    "extf": torch.Tensor.float,
}  # fmt: skip
GATED = {
    "swiglu": lambda gate, up: F.silu(gate) * up,
    "geglu": lambda gate, up: F.gelu(gate) * up,
    "geglu_tanh": lambda gate, up: F.gelu(gate, approximate="tanh") * up,
    "clamped_swiglu": lambda gate, up: (
        (up.clamp(-7, 7) + 1) * (gate.clamp(max=7) * torch.sigmoid(1.702 * gate.clamp(max=7)))
    ),
}


def trace_gated(name):
    return recall(on_preactivation(GATED[name], True, False), WIDTH, True)


def recall(function, width, gated, rows=48, dtype=F32):
    run = Run(
        Preactivation(rows, width, gated, dtype, torch.device("cpu"), torch.is_grad_enabled())
    )
    encoded = run(function)
    if run.refusal:
        raise Untraceable(run.refusal)
    return encoded


def evaluate(encoded, *inputs):
    """Interprets the library's @derivative."""
    traced = read_trace(encoded)
    numbers = [torch.full_like(inputs[0], number) for number in traced.parameters]
    values = {f"%arg{n}": t for n, t in enumerate([*inputs[:-1], *numbers, inputs[-1]])}
    *lines, last, _ = traced.ir.decode().split("@derivative")[1].splitlines()[1:]
    for line in lines:
        result, name, rest = re.fullmatch(r"\s*(%\w+) = \w+\.(?:cmpf )?(\w+),? (.*)", line).groups()
        operands = [values[operand] for operand in re.findall(r"%\w+", rest)]
        if name == "constant":
            text = rest.split()[0]
            number = struct.unpack(">f", bytes.fromhex(text[2:]))[0] if "x" in text else float(text)
            values[result] = torch.full_like(inputs[0], number)
        elif name == "truncf":
            values[result] = operands[0].bfloat16() if "bf16" in rest else operands[0].half()
        else:
            values[result] = (OPERATIONS.get(name) or getattr(torch, name))(*operands)
    return [values[operand] for operand in re.findall(r"%\w+", last)]


def assert_traced(encoded, function, arity=1):
    edges = torch.tensor([0, 1, -1, 3, -3, 6, 7, -7, 30, -30, 200, -200])
    points = [torch.cat([edges.roll(n), 3 * torch.randn(200)]) for n in range(arity + 1)]
    *inputs, grad = (t.double().requires_grad_() for t in points)
    want = function(*inputs)
    wanted = want, *torch.autograd.grad(want, inputs, grad, materialize_grads=True)
    for got, want in zip(evaluate(encoded, *points), wanted, strict=True):
        torch.testing.assert_close(got.double(), want, rtol=1e-4, atol=1e-4)


def in_place(x):
    y = F.silu(x.clone(), inplace=True)
    y *= x
    return y.clamp_(max=5)


def masked_assignment(x):
    y = x * 2
    y[x < 0] = 0.5
    return y


HALF = torch.tensor(0.5)
FUNCTIONS = {
    **{
        name: getattr(F, name)
        for name in (
            "celu", "elu", "gelu", "hardshrink", "hardsigmoid", "hardswish", "hardtanh",
            "leaky_relu", "logsigmoid", "mish", "relu6", "selu", "softplus", "softshrink",
            "softsign", "tanhshrink",
        )
    },
    "identity": lambda x: x,
    "module": torch.nn.Sequential(torch.nn.GELU("tanh"), torch.nn.Dropout().eval()),
    "partial": functools.partial(F.leaky_relu, negative_slope=0.3),
    "in_place": in_place,
    "straight_through": lambda x: x + (x.round() - x).detach(),
    "masks": lambda x: torch.where((x > 0) & ~(x > 2), x, 0.25) + x * (x < -1),
    "constant_tensors": lambda x: torch.max(x, torch.tensor(0.25)) * HALF + torch.ones_like(x),
    "powers": lambda x: (x.abs() + 1) ** 1.5 + x**3 - (x * x + 1) ** -2 + 2 ** (x / 50),
    "quotients": lambda x: torch.lerp(1 / (x * x + 1), x / 3, 0.3).sub(x, alpha=2),
    "hyperbolic": lambda x: torch.sinh(x / 50) / torch.cosh(x / 40),
    "composites": lambda x: F.softplus(x, beta=2) + F.celu(x, 2.0) + torch.logaddexp(x, -x),
    "nan": lambda x: torch.where(x > 1e9, torch.nan, x),
    "views": lambda x: x.flatten().sin().view_as(x).to(x.device, x.dtype),
    "no_grad": lambda x: x * torch.no_grad()(torch.tanh)(x),
    "new_constants": lambda x: torch.maximum(x, x.new_zeros(())) * x.new_tensor(3.0),
    "masked_assignment": masked_assignment,
}  # fmt: skip


@pytest.mark.parametrize("name", FUNCTIONS)
def test_value_and_derivative(name):
    assert_traced(recall(FUNCTIONS[name], WIDTH, False), FUNCTIONS[name])


@pytest.mark.parametrize("name", GATED)
def test_built_ins(name):
    assert_traced(trace_gated(name), GATED[name], 2)


@pytest.mark.parametrize(
    ("split", "part"),
    [
        (lambda h: h.chunk(2, dim=-1), "concatenated"),
        (lambda h: h.float().split(h.shape[-1] // 2, 1), "concatenated"),
        (lambda h: h.unflatten(-1, (2, WIDTH)).unbind(-2), "concatenated"),
        (lambda h: (h[..., ::2], h[..., 1::2].contiguous()), "interleaved"),
        (lambda h: h.view(len(h), -1, 2).unbind(-1), "interleaved"),
    ],
)
def test_the_split_is_recognised(split, part):
    def backwards(first, second):
        return first * second.tanh()

    encoded = recall(lambda h: backwards(*split(h)), WIDTH, True)
    assert json.loads(encoded)[0] == part
    assert_traced(encoded, backwards, 2)


def test_an_unused_argument_has_a_zero_gradient():
    encoded = recall(on_preactivation(lambda gate, up: up, True, False), WIDTH, True)
    assert_traced(encoded, lambda gate, up: up, 2)


def test_a_function_and_its_derivative_share_their_work():
    derivative = read_trace(trace_gated("swiglu")).ir.decode().split("@derivative")[1]
    assert re.findall(r"\.(exp|divf) ", derivative) == ["exp", "divf"]


def test_a_trace_that_release_0_2_exported():
    stored = (
        '["element",[["input",0],["constant",0],["ogt",0,1],["mulf",0,0],["negf",0],'
        '["select",2,3,4],["input",1],["addf",0,0],["mulf",6,7],["negf",6],["select",2,8,9]],[5,10]]'
    )
    assert_traced(stored, lambda x: torch.where(x > 0, x * x, -x))


def test_no_trace_is_stale():
    settings, factor = {"inner": F.silu, "shift": 1}, torch.tensor(2.0)

    def function(x):
        return settings["inner"](x + settings["shift"]) * factor

    changes = (
        lambda: None,
        lambda: settings.update(shift=2),
        lambda: settings.update(inner=torch.tanh),
        lambda: factor.data.fill_(3),
        lambda: settings.update(shift=1),
    )
    for change in changes:
        change()
        assert_traced(recall(function, WIDTH, False), function)


def test_a_constant_that_is_made_in_the_first_call():
    for value in (2.0, 3.0):
        factor = functools.cache(functools.partial(torch.tensor, value))

        def function(x, factor=factor):
            return x * factor()

        assert_traced(recall(function, WIDTH, False), function)


class Doubled(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, grad):
        return 2 * grad


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: x - x.mean(-1, keepdim=True), "not an elementwise operator"),
        (lambda x: x.flip(-1), "not an elementwise operator"),
        (lambda x: x * x[:, :1], "not elementwise"),
        (lambda x: x.mT.reshape(x.shape), "not elementwise"),
        (lambda x: x * torch.arange(WIDTH), "not one constant"),
        (lambda x: x[:8], "shape"),
        (lambda x: x[:40] * x[8:], "not elementwise"),
        (lambda x: x[[*range(47, -1, -1)]], "not elementwise"),
        (lambda x: x.view(6, 8, 8).transpose(1, -1).reshape(x.shape), "not elementwise"),
        (lambda x: x.view(6, 8, 8).swapdims(1, -1).view(x.shape), "not elementwise"),
        (lambda x: [x.__setitem__(slice(8), 0), x][1], "not elementwise"),
        (lambda x: x.double(), "torch.float64"),
        (lambda x: functools.reduce(lambda y, _: y.sin(), range(400), x), "too long"),
        (torch.jit.script(torch.nn.Tanh()), "TorchScript"),
        (lambda x: x * x.tolist()[0][0], "calls tolist"),
        (lambda x: x if x.max() > 0 else -x, "not an elementwise operator"),
        (lambda x: x.int().float(), "torch.int32"),
        (lambda x: x * (x.view(torch.int32) > 1 << 30), "reinterprets the bits"),
        (lambda x: x // 2, "rounds a quotient"),
        (lambda x: x[:, 1:], "shape"),
        (lambda x: x.missing, "AttributeError"),
        (F.dropout, "random"),
        (torch.nn.PReLU(), "needs a gradient"),
        (Doubled.apply, "backward pass of its own"),
    ],
)
def test_refusals(function, reason):
    recall(torch.clone, WIDTH, False)
    state = torch.get_rng_state()
    for _ in range(2):  # Traced, then remembered.
        with pytest.raises(Untraceable, match=reason):
            recall(function, WIDTH, False)
    assert torch.equal(torch.get_rng_state(), state)


def test_a_backward_pass_of_its_own_is_refused_when_compiled(fresh_dynamo, unwarned):
    run = torch.compile(gg.torch.moe, fullgraph=True, backend="aot_eager")
    arguments = block(dtype=F32, gated=False, linear=False)
    with pytest.warns(RuntimeWarning, match="backward pass of its own"):
        check(arguments, Doubled.apply, run=run, activation=lambda x: Doubled.apply(x))


@pytest.mark.parametrize("rows", [0, 1, 2, 100000])
def test_any_number_of_rows_has_the_same_trace(rows):
    def function(h):
        gate, up = h.float().view(len(h), WIDTH, 2).unbind(-1)
        return (gate.contiguous().tanh_() * up).type_as(h)

    assert recall(function, WIDTH, True, rows) == recall(function, WIDTH, True)


@pytest.mark.parametrize(
    ("function", "dtype"),
    [
        (lambda x: x - x.bfloat16().float(), F32),
        (lambda x: (x * 1000).nan_to_num(), torch.float16),
        (lambda x: (x * 1000).float().isinf() * 1.0, torch.float16),
        (lambda x: (x / 3).floor(), torch.bfloat16),
        (lambda x: (x == 0.1) * 1.0, torch.bfloat16),
    ],
)
def test_conversions_and_jumps_see_rounded_values(function, dtype):
    x = torch.tensor([0.1, 1.001, 100, -100, 602, 2.99], dtype=dtype)
    got = evaluate(recall(function, WIDTH, False, dtype=dtype), x.float(), x.float())[0]
    assert torch.equal(got.to(function(x).dtype), function(x))


@pytest.mark.parametrize("fullgraph", [False, True])
def test_compiled_code_is_traced_as_it_was_written(fresh_dynamo, fullgraph):
    graphs = []

    @torch.compile(backend=lambda graph, _: graphs.append(graph) or graph, fullgraph=fullgraph)
    def function(x):
        return (x * 0.77).tanh()

    encoded = recall(lambda x: function(x) + fullgraph, WIDTH, False)
    assert not graphs
    assert_traced(encoded, lambda x: function(x) + fullgraph)
    assert graphs  # It still compiles for its other callers.


def test_two_different_splits_are_refused():
    with pytest.raises(Untraceable, match="splitting"):
        recall(lambda h: h[:, :WIDTH] * h[:, ::2], WIDTH, True)


def test_the_callers_modes_do_not_matter():
    def function(x):
        return (x * 0.123).sin()

    with torch.inference_mode(), torch.device("meta"), torch.autocast("cpu"):
        encoded = recall(function, WIDTH, False)
    assert_traced(encoded, function)


def test_anomaly_mode_does_not_matter():
    def function(x):
        return (x * 0.321).cos()

    with torch.autograd.set_detect_anomaly(True):
        encoded = recall(function, WIDTH, False)
    assert_traced(encoded, function)


def test_threads_trace_side_by_side():
    functions = [functools.partial(F.elu, alpha=2.0 + n) for n in range(8)]
    with ThreadPoolExecutor(len(functions)) as pool:
        traces = list(pool.map(lambda function: recall(function, WIDTH, False), functions))
    assert not is_in_torch_dispatch_mode()
    for encoded, function in zip(traces, functions, strict=True):
        assert_traced(encoded, function)


@pytest.mark.parametrize(
    "text",
    ["", '["element",[["x : f32 }",0]],[0,0]]', '["row",[],[]]', "[" * 100_000],
    ids=range(4),
)
def test_an_operator_takes_no_other_text(text):
    with pytest.raises(gg.ArgumentError, match="no activation"):
        read_trace(text)


def test_every_operation_compiles():
    def function(x):
        size, steps = x.abs() + 1, (x.ceil() + x.floor() + x.round() + x.trunc()).detach()
        smooth = x.cos() + x.sin() + x.erf() + x.tanh() + x.exp2() + x.expm1() + x.sigmoid()
        logs = size.log() + size.log1p() + size.log2() + size.sqrt() + size.rsqrt() + size**1.5
        mask = ((x > 1) | (x <= -1)) ^ ((x >= 2) & (x < 3) & (x != 0) | (x == 9))
        return torch.where(mask, smooth, logs.clamp(1, 5)) + steps

    arguments = block(dtype=F32, gated=False, linear=False)
    check(arguments, function, wanted=("x",), activation=function, tolerance=1e-4)


def test_tracing_imports_nothing_slow_and_outlives_the_main_thread():
    code = """
        import sys, threading, torch, gg.torch

        def work():
            threading.main_thread().join()
            w, ids = torch.ones(1, 8, 8), torch.zeros(1, 1, dtype=torch.int32)
            for function in (torch.nn.functional.silu, torch.nn.functional.gelu):
                gg.torch.moe(w[0, :1], ids, w[0, :1, :1], w, w, activation=function)
            print([name for name in ("sympy", "torch._dynamo") if name in sys.modules])

        threading.Thread(target=work).start()
    """
    assert run_python(code) == "[]"


@pytest.mark.emulated
@pytest.mark.parametrize(
    "function",
    [torch.sinc, F.silu, F.mish, lambda x: (x / 41).floor() + (x * x).sqrt().floor()],
    ids=["sinc", "silu", "mish", "exact"],
)
def test_fused_over_the_whole_range(function):
    sizes = torch.cat([torch.logspace(-18, 18, 73), 41.0 * torch.arange(1, 24)])
    x, one = torch.cat([sizes, -sizes])[:, None], torch.ones(1, 1, 1, device=DEVICE)
    routing = torch.zeros_like(x, dtype=torch.int32), torch.ones_like(x)
    got = gg.torch.moe(*(t.to(DEVICE) for t in (x, *routing)), one, one, activation=function)
    torch.testing.assert_close(got.cpu(), function(x), rtol=2e-5, atol=2.0**-119)


@pytest.mark.emulated
@pytest.mark.parametrize("name", [*GATED, "relu2"])
def test_a_named_activations_derivative_is_autograds_at_kinks_and_extremes(name):
    edges = torch.tensor([0, 1, -1, 0.3, 7, -7, 8, -8, 30, -30, 200, -200])
    x = torch.cartesian_prod(edges, edges).to(DEVICE).requires_grad_()
    gated, ids = name in GATED, torch.zeros(len(x), 1, dtype=torch.int32, device=DEVICE)
    w_up, w_down = (
        torch.eye(2, 1 + gated, device=DEVICE)[None],
        torch.eye(1, 2, device=DEVICE)[None],
    )
    got = gg.torch.moe(x, ids, torch.ones_like(x[:, :1]), w_up, w_down, activation=name)[:, 0]
    want = GATED[name](*x.double().unbind(1)) if gated else F.relu(x[:, 0].double()).square()
    for ours, theirs in zip(
        *((y, *torch.autograd.grad(y.sum(), x)) for y in (got, want)), strict=True
    ):
        torch.testing.assert_close(ours, theirs.float(), rtol=1e-4, atol=1e-4)
