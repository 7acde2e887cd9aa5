"""An activation sees in `moe` what it would see in PyTorch, whether it is fused or not."""

import functools
import warnings

import pytest
import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

from gg.torch import moe
from moe_support import INNER, TOKENS, TOP, assert_near, block, check, loop
from support import BF16, DEVICE, F32, kernels_made

pytestmark = pytest.mark.usefixtures("unwarned")
UNFUSED = functools.partial(pytest.warns, RuntimeWarning)


def plain(**options):
    return block(dtype=F32, gated=False, linear=False, **options)


def preactivation(arguments):
    """Of the rows that name an expert, in the order of the experts."""
    x, ids, w_up = (arguments[name] for name in ("x", "expert_ids", "w_up"))
    return torch.cat([x[torch.where(ids == e)[0]] @ w for e, w in enumerate(w_up)])


@pytest.fixture
def fused():
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "gg runs these experts unfused")
        yield


@pytest.mark.parametrize("dtype", [BF16, torch.float16])
@pytest.mark.parametrize("training", [False, True])
def test_it_is_called_once_with_true_descriptions(fused, dtype, training):
    seen = []

    def function(gate, up):
        seen.append((gate.dtype, gate.device.type, gate.shape, gate.requires_grad))
        seen.append(torch.is_grad_enabled())
        return F.silu(gate) * up

    arguments = block(dtype=dtype)
    arguments["x"].requires_grad_()
    for _ in range(2):  # Traced, then remembered.
        seen.clear()
        with torch.set_grad_enabled(training):
            moe(**arguments, activation=function)
        assert seen == [(dtype, DEVICE, (TOKENS * TOP, INNER), training), training]


def test_a_guard_on_the_range_of_the_type(fused):
    def guarded(x):
        most = torch.finfo(x.dtype).max
        return (x * 1e5).clamp(-most, most)

    arguments = block(dtype=torch.float16, gated=False, linear=False)
    arguments["w_down"] /= 1000
    want = loop(guarded, **arguments)
    assert want.isfinite().all()
    assert_near(moe(**arguments, activation=guarded), want, 1e-2)


def test_a_hook_that_keeps_a_tensor_gets_its_values():
    arguments, module, kept = plain(), torch.nn.Tanh(), []
    module.register_forward_hook(lambda _, given, result: kept.append((given[0], result)))
    with UNFUSED(match="keeps a tensor"):
        check(arguments, torch.tanh, activation=module)
    ((given, result),), want = kept, preactivation(arguments)
    assert type(given) is type(result) is torch.Tensor
    assert_near(given[: len(want)], want, 1e-5)
    assert torch.equal(result, given.tanh())


def test_a_function_with_state_runs_once_though_it_cannot_be_fused():
    arguments, calls, largest = plain(), [], []

    def function(x):
        calls.append(None)
        y = x.tanh() + 0
        y *= 2
        largest.append(x.abs().max().item())
        return y

    with UNFUSED():
        check(arguments, lambda x: 2 * x.tanh(), activation=function)
    assert len(calls) == 1
    assert largest == [pytest.approx(preactivation(arguments).abs().max().item(), rel=1e-5)]


@pytest.mark.parametrize("on_module", [False, True])
def test_a_backward_hook_runs(on_module):
    module = torch.nn.Tanh()
    module.register_full_backward_hook(lambda _, given, __: (3 * given[0],))

    def tripled(x):
        x = x.clone()
        x.register_hook(lambda grad: 3 * grad)
        return x.tanh()

    with UNFUSED():
        check(plain(), tripled, activation=module if on_module else tripled)


def test_an_error_in_the_function_is_the_callers():
    with pytest.raises(ZeroDivisionError):
        moe(**plain(), activation=lambda x: x * (1 / 0))


def test_a_number_that_keeps_changing_compiles_no_more(fused):
    def scheduled(x, slope):
        return F.leaky_relu(x, slope) * 1.25

    def step(slope):
        function = functools.partial(scheduled, slope=slope)
        check(plain(), function, wanted=("x", "w_up"), activation=function)

    for slope in (0.11, 0.12, 0.13):
        step(slope)
    before = kernels_made()
    for slope in (0.14, -2.5, 0.11, 0.15):
        step(slope)
    assert kernels_made() == before


def test_a_number_that_keeps_changing_when_compiled(fresh_dynamo):
    module, graphs = torch.nn.LeakyReLU(), []

    @torch.compile(backend=lambda graph, _: graphs.append(graph) or graph, fullgraph=True)
    def run(**arguments):
        return moe(**arguments, activation=lambda x: x * 0.5 + x.tanh() * module.negative_slope)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        for step in range(12):
            module.negative_slope = slope = 0.21 + step / 100
            check(plain(), lambda x, s=slope: x * 0.5 + x.tanh() * s, wanted=(), run=run)
    assert len(graphs) <= 4


def test_one_that_breaks_the_graph_follows_its_state(fresh_dynamo):
    module = torch.nn.LeakyReLU()

    def function(x):
        y = module(x)
        torch._dynamo.graph_break()
        return y.tanh()

    run = torch.compile(functools.partial(moe, activation=function), backend="eager")
    with UNFUSED(match="breaks torch.compile's graph"):
        for module.negative_slope in (0.5, 2.0, 0.5):
            check(plain(), function, wanted=("x",), run=run)


def test_a_compiled_hook_keeps_real_values(fresh_dynamo):
    arguments, module, kept = plain(), torch.nn.Tanh(), []
    module.register_forward_hook(lambda _, given, result: kept.append(result))
    run = torch.compile(functools.partial(moe, activation=module), backend="eager", fullgraph=True)
    check(arguments, torch.tanh, wanted=(), run=run)
    want = preactivation(arguments).tanh()
    assert_near(kept[0][: len(want)], want, 1e-5)


def test_one_that_is_too_long_runs_unfused():
    def long(x):
        return functools.reduce(lambda y, _: y + 0.01 * y.sin(), range(400), x)

    with UNFUSED(match="too long"):
        check(plain(), long, activation=long, tolerance=1e-3)


def test_spare_rows_leave_a_parameters_gradient_finite():
    ours, theirs = (torch.tensor(0.7, device=d, requires_grad=True) for d in (DEVICE, "cpu"))
    with UNFUSED(match="needs a gradient"):
        arguments = plain()
        moe(**arguments, activation=lambda x: ours * x.abs().log()).sum().backward()
    on_cpu = {name: tensor.cpu() for name, tensor in arguments.items()}
    loop(lambda x: theirs * x.abs().log(), **on_cpu).sum().backward()
    assert_near(ours.grad, theirs.grad, 1e-3)


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointed(fused, reentrant):
    def function(x):
        return x.tanh() * 1.5

    def run(x, **others):
        others = {name: tensor.detach() for name, tensor in others.items()}
        block = functools.partial(moe, **others, activation=function)
        return checkpoint(block, x, use_reentrant=reentrant)

    arguments = plain()
    x = arguments.pop("x").requires_grad_()
    run(x, **arguments).sum().backward()
    (want,) = torch.autograd.grad(loop(function, x, **arguments).sum(), x)
    assert_near(x.grad, want, 1e-5)


@pytest.mark.parametrize("strict", [False, True])
def test_exported_for_any_number_of_tokens(fresh_dynamo, fused, strict):
    def function(x):
        return x.view(x.shape[0], -1, 2).tanh().view_as(x) * 1.5

    class Block(torch.nn.Module):
        def forward(self, x, expert_ids, expert_weights, w_up, w_down):
            return moe(x, expert_ids, expert_weights, w_up, w_down, activation=function)

    rows = {0: torch.export.Dim("tokens", min=2, max=1 << 20)}
    shapes = rows, rows, rows, None, None
    program = torch.export.export(Block(), (), plain(), dynamic_shapes=shapes, strict=strict)
    assert "grouped_mm" not in program.graph_module.code
    check(plain(tokens=5), lambda x: x.tanh() * 1.5, wanted=(), run=program.module())
