"""gg.torch.moe against a loop over the experts."""

import functools

import pytest
import torch
import torch.nn.functional as F
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint

import gg
import gg.torch
from gg.bench._tuning import pinning
from gg.torch import _native, moe
from moe_support import EXPERTS, HIDDEN, INNER, TOKENS, TOP, block, check, swiglu
from support import (
    BF16,
    DEVICE,
    F16,
    F32,
    assert_same_bits,
    kernels_made,
    lazily_negated,
    needs_gpu,
    representative_rows,
)

pytestmark = pytest.mark.filterwarnings("error:gg runs these experts unfused")


def gpt_oss(gate, up):
    gate, up = gate.clamp(max=7), up.clamp(-7, 7)
    return (up + 1) * gate / (1 + torch.exp(-1.702 * gate))


def biased():
    return block(dtype=F32, bias=True, linear=False) | {"interleaved": True}


@pytest.mark.emulated
@pytest.mark.sanitizer
def test_result_and_gradients():
    arguments = block()
    found = check(arguments)
    for name in ("w_up", "w_down"):
        assert found[name].stride() == arguments[name].stride()
        assert not found[name][1].any()  # The empty expert.
    assert not found["expert_weights"][arguments["expert_weights"].isnan()].any()


@pytest.mark.emulated
def test_biases_and_interleaved_columns():
    arguments = biased()
    arguments["x"] *= 4  # Far enough to be clamped.
    found = check(arguments, gpt_oss, activation="clamped_swiglu")
    assert found["w_up"].is_contiguous()


@pytest.mark.emulated
def test_odd_sizes():
    check(block(hidden=35, inner=21, dtype=F16), lambda g, u: F.gelu(g) * u, activation="geglu")


def test_without_a_gate():
    check(block(gated=False), lambda h: F.relu(h) ** 2, activation="relu2")


def test_sizes_of_several_tiles():
    check(block(tokens=700, hidden=136, inner=296))


@pytest.mark.parametrize("wanted", [(), ("x",), ("expert_weights",), ("w_down",)])
def test_only_some_gradients(wanted):
    check(block(), wanted=wanted)


@pytest.mark.parametrize("tokens", [0, 1])
def test_few_tokens(tokens):
    check(block(tokens=tokens))


def test_no_token_has_an_expert():
    arguments = block()
    arguments["expert_ids"].fill_(EXPERTS)
    arguments["x"].fill_(torch.nan)
    leaves = [
        arguments[name].requires_grad_() for name in ("x", "expert_weights", "w_up", "w_down")
    ]
    out = moe(**arguments)
    for tensor in (out, *torch.autograd.grad(out, leaves, torch.full_like(out, torch.nan))):
        assert not tensor.any()


def test_a_gradient_that_has_no_memory():
    x, *rest = block().values()
    (grad,) = torch.autograd.grad(moe(x.requires_grad_(), *rest).sgn().sum(), x)
    assert not grad.any()


def test_strided_arguments_and_leading_dimensions():
    arguments = block(tokens=36)
    want = moe(**arguments)
    for name in ("x", "expert_ids", "expert_weights", "w_down"):
        arguments[name] = torch.stack([arguments[name]] * 2, -1)[..., 1]
    check(arguments)
    for name in ("x", "expert_ids", "expert_weights"):
        arguments[name] = arguments[name].unflatten(0, (4, 9))
    assert_same_bits(moe(**arguments), want.view(4, 9, HIDDEN))


@pytest.mark.parametrize("name", ["x", "expert_weights", "w_up", "w_down"])
def test_a_lazily_negated_argument(name):
    arguments = block()
    check(arguments | {name: lazily_negated(arguments[name])})


def test_a_lazily_negated_gradient():
    x, *rest = block().values()
    out, dout = moe(x.requires_grad_(), *rest), torch.randn_like(x)
    (want,) = torch.autograd.grad(out, x, dout, retain_graph=True)
    assert_same_bits(torch.autograd.grad(out, x, lazily_negated(dout))[0], want)


def test_a_token_has_the_same_bits_in_any_batch():
    arguments = block()
    whole = moe(**arguments)
    for name in ("x", "expert_ids", "expert_weights"):
        arguments[name] = arguments[name][3:4]
    assert_same_bits(moe(**arguments), whole[3:4])


def test_token_counts_share_kernels():
    counts = [n for n in range(2, 200) if rows_hint(n) == rows_hint(TOKENS)]
    check(block())
    before = kernels_made()
    for tokens in (counts[0], counts[-1]):
        check(block(tokens=tokens))
    assert kernels_made() == before


def rows_hint(tokens):
    return representative_rows(tokens * TOP, EXPERTS)


def test_keeps_only_the_input_and_the_preactivation():
    arguments, saved = block(), []
    for name in ("x", "expert_weights", "w_up", "w_down"):
        arguments[name].requires_grad_()
    with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda _: None):
        moe(**arguments)
    given = {tensor.data_ptr() for tensor in arguments.values()}
    new = [t.shape for t in saved if t.data_ptr() not in given and t.numel() > TOKENS * TOP]
    assert new == [(TOKENS * TOP, 2 * INNER)]


@pytest.mark.parametrize(
    "format", [pytest.param("mxfp4", marks=pytest.mark.emulated), "fp8_128x128"]
)
def test_frozen_quantized_weights(format):
    arguments = block(inner=64)
    for name in ("w_up", "w_down"):
        arguments[name] = gg.torch.quantize(arguments[name].mT, format).mT
    check(arguments, wanted=("x", "expert_weights"))


def test_a_scale_that_requires_grad():
    arguments = block(inner=64)
    arguments["w_down"] = gg.torch.quantize(arguments["w_down"].mT, "fp8_128x128").mT
    arguments["w_down"].scale.requires_grad_()
    with pytest.raises(gg.ArgumentError, match="scales require grad"):
        moe(**arguments)


def test_autocast():
    arguments = block(dtype=F32)
    found = check(arguments, run=torch.autocast(DEVICE, BF16)(moe))
    assert (found["out"].dtype, found["w_up"].dtype) == (BF16, F32)


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing(reentrant):
    x, *rest = block().values()
    for tensor in (x, *rest[1:]):
        tensor.requires_grad_()
    (want,) = torch.autograd.grad(moe(x, *rest).sum(), x)
    run = functools.partial(moe, activation=lambda gate, up: F.silu(gate).mul(up))
    checkpoint(run, x, *rest, use_reentrant=reentrant).sum().backward()
    assert_same_bits(x.grad, want)


def test_second_derivative_is_refused():
    arguments = block()
    out = moe(**arguments | {"x": arguments["x"].requires_grad_()})
    with pytest.raises(gg.Error, match="no second derivative"):
        torch.autograd.grad(out.sum(), arguments["x"], create_graph=True)


def test_other_derivatives_are_refused():
    x, *rest = block().values()
    with pytest.raises(gg.Error, match=r"torch\.func"):
        torch.func.grad(lambda x: moe(x, *rest).sum())(x)
    with forward_ad.dual_level(), pytest.raises(gg.Error, match="no forward-mode"):
        moe(forward_ad.make_dual(x, x), *rest)


def test_sorted_copies_change_no_result():
    """Many rows and wide weights get a sorted copy of x and of dout, and a few rows get gathers."""
    x, ids, weights, *experts = block(tokens=400, hidden=16, inner=1032).values()

    def step(tokens):
        leaves = [t[:tokens].detach().requires_grad_() for t in (x, weights)]
        out = moe(leaves[0], ids[:tokens], leaves[1], *experts)
        return [t[:9] for t in (out.detach(), *torch.autograd.grad(out, leaves, x[:tokens]))]

    for many, few in zip(step(400), step(9), strict=True):
        assert_same_bits(many, few)
    check(block(tokens=400, hidden=16, inner=1032))


def test_a_large_workspace_is_taken_piece_by_piece(monkeypatch):
    def results():
        torch.manual_seed(0)
        return check(biased(), gpt_oss, activation="clamped_swiglu")

    whole = results()
    monkeypatch.setattr(_native.framework, "largeWorkspace", 0)
    torch.testing.assert_close(results(), whole, rtol=0, atol=0)


def test_results_are_the_same_outside_deterministic_mode():
    """There gg allocates by a shorter way."""
    arguments = block()
    filled = moe(**arguments)
    torch._C._set_deterministic_algorithms(False)
    torch.testing.assert_close(moe(**arguments), filled, rtol=0, atol=0, check_stride=True)
    with torch.inference_mode():
        assert moe(**arguments).is_inference()


def test_running_out_of_memory_is_pytorchs_error(monkeypatch):
    def refuse(*_, **__):
        raise torch.OutOfMemoryError

    arguments = block()
    monkeypatch.setattr(_native.framework, "largeWorkspace", 0)
    monkeypatch.setattr(torch.Tensor, "new_empty_strided", refuse, raising=False)
    with pytest.raises(torch.OutOfMemoryError):
        moe(**arguments)


def test_pinned_configs():
    with pinning({"down": {"band": 999}}), pytest.raises(gg.CompileError, match="band"):
        moe(**block())


def test_a_changed_closure_changes_the_result():
    def activation(gate, up):
        return swiglu(gate, up) * scale

    for scale in (1.0, -3.0):  # noqa: B007
        check(block(), activation, wanted=(), activation=activation)


def test_unfused_with_one_warning(unwarned):
    def normalised(gate, up):
        return gate.softmax(-1) * up

    with pytest.warns(RuntimeWarning, match="unfused.*is not an elementwise") as caught:
        for tokens in (TOKENS, TOKENS - 1):
            arguments = block(tokens=tokens, dtype=F32, bias=True, linear=False)
            check(arguments, normalised, activation=normalised)
    assert len(caught) == 1


def test_an_activations_parameters_get_gradients(unwarned):
    ours, theirs = torch.nn.PReLU().to(DEVICE), torch.nn.PReLU().double()
    arguments = block(dtype=F32, gated=False, linear=False)
    with pytest.warns(RuntimeWarning, match="needs a gradient"):
        check(arguments, theirs, activation=ours)
        moe(**arguments, activation=ours).sum().backward()
    assert ours.weight.grad.abs() > 0


@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=needs_gpu)])
def test_compiled(fresh_dynamo, backend):
    run = torch.compile(moe, fullgraph=True, backend=backend, dynamic=True)
    check(block(), run=run)
    with torch.compiler.set_stance("fail_on_recompile"):
        check(block(tokens=TOKENS - 1), run=run)


def test_compiled_function_follows_its_attributes(fresh_dynamo):
    class Scaled(torch.nn.Module):
        def forward(self, gate, up):
            return swiglu(gate, up) * self.scale

    activation, run = Scaled(), torch.compile(moe, fullgraph=True, backend="aot_eager")
    for activation.scale in (2.0, 1.0, -3.0):
        check(block(), activation, wanted=(), run=run, activation=activation)


def test_compiled_unfused(fresh_dynamo, unwarned):
    def normalised(gate, up):
        return gate.softmax(-1) * up

    run = torch.compile(moe, fullgraph=True, backend="aot_eager")
    with pytest.warns(RuntimeWarning, match="unfused"):
        check(block(dtype=F32, bias=True, linear=False), normalised, run=run, activation=normalised)


def test_compiled_activation_without_a_result(fresh_dynamo, unwarned):
    with pytest.warns(RuntimeWarning), pytest.raises(gg.ArgumentError, match="not NoneType"):
        torch.compile(moe, backend="eager")(**block(), activation=lambda gate, up: None)


def test_exported():
    class Experts(torch.nn.Module):
        def forward(self, **arguments):
            return moe(**arguments, activation=swiglu)

    program = torch.export.export(Experts(), (), block())
    assert torch.ops.gg.moe.default in [node.target for node in program.graph.nodes]
    check(block(), run=program.module())


def as_block(x, expert_ids, expert_weights, w_up, w_down, bias_up=None, bias_down=None, **options):
    activation = options["activation"] + ".interleaved" * options["interleaved"]
    tensors = x, expert_weights, w_up, w_down, bias_up, bias_down, expert_ids
    return *tensors, None, None, None, None, "", "", activation


@pytest.mark.parametrize("case", ["biased", "odd"])
def test_fake_results_have_the_real_strides(case):
    if case == "biased":
        given = as_block(**biased(), activation="clamped_swiglu")
    else:
        given = as_block(
            **block(hidden=35, inner=21, dtype=F16), activation="geglu", interleaved=False
        )
    needs = [tensor is not None for tensor in given[:6]]
    out, *kept = torch.ops.gg.moe_forward(*given, needs)
    for operator, rest in (("moe_forward", ()), ("moe_backward", (out, kept))):
        arguments = (*given, needs, *rest)
        torch.library.opcheck(
            getattr(torch.ops.gg, operator), arguments, test_utils="test_faketensor"
        )


@needs_gpu
def test_cuda_graph_reads_the_routing_anew():
    arguments, other = block(), block()
    leaves = [
        arguments[name].requires_grad_() for name in ("x", "expert_weights", "w_up", "w_down")
    ]

    def step():
        out = moe(**arguments, activation=swiglu)
        return out.detach(), *torch.autograd.grad(out, leaves, out.detach())

    step()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        captured = step()
    for name, tensor in arguments.items():
        tensor.detach().copy_(other[name])
    graph.replay()
    for got, want in zip(captured, step(), strict=True):
        assert_same_bits(got, want)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda a: {"w_up": a["w_up"].mT, "w_down": a["w_down"].mT}, "pass their `.mT`"),
        (lambda a: {"w_down": a["w_down"][:, :7]}, r"w_down \[experts, inner, 64\]"),
        (lambda a: {"w_up": a["w_up"].float()}, "w_up must be bfloat16, not.*type of x"),
        (lambda a: {"w_up": None}, "w_up must be a tensor, not NoneType"),
        (lambda a: {"x": a["x"][1:]}, r"\[36, 64\], \[37, 2\] and \[37, 2\]"),
        (lambda a: {"x": a["x"].to("meta")}, "but x is on meta"),
        (lambda a: {"expert_ids": a["expert_ids"].float()}, "expert_ids must be int32 or"),
        (lambda a: {"w_up": a["w_up"][:0], "w_down": a["w_down"][:0]}, "only the number of tokens"),
        (lambda a: {"bias_up": a["x"]}, r"bias_up must have shape \[6, 96\]"),
        (lambda a: {"activation": "silu"}, "one of 'swiglu'"),
        (lambda a: {"activation": "relu2"}, "relu2 needs a w_up with as many columns"),
        (lambda a: {"activation": F.silu}, r"must be a function of \(gate, up\)"),
        (lambda a: {"activation": torch.nn.SiLU()}, r"must be a function of \(gate, up\)"),
        (lambda a: {"activation": F.gelu}, r"must be a function of \(gate, up\)"),
        (lambda a: {"activation": torch.nn.SiLU}, "the class SiLU; pass an instance"),
        (lambda a: {"w_up": a["w_up"][..., :INNER], "activation": swiglu}, "of one tensor"),
        (lambda a: {"activation": 3}, "a name or a function, not int"),
        (lambda a: {"w_up": a["w_up"][..., :INNER], "interleaved": True}, "interleaved needs"),
    ],
)
def test_bad_arguments(change, message):
    arguments = block()
    with pytest.raises(gg.ArgumentError, match=message):
        moe(**arguments | change(arguments))


@pytest.mark.emulated
@pytest.mark.sanitizer
@pytest.mark.parametrize("tokens, inner, bias", [(330, 136, True), (70, 256, False)])
def test_experts_that_fill_the_widest_tiles(tokens, inner, bias):
    """On Hopper a thread then holds a gate and its up value, and needs no exchange."""
    arguments = block(tokens, hidden=72, inner=inner, bias=bias)
    with torch.no_grad():
        alone = gg.torch.moe(**arguments)
    assert_same_bits(check(arguments)["out"], alone)
    first = {name: arguments[name][:1] for name in ("x", "expert_ids", "expert_weights")}
    assert_same_bits(gg.torch.moe(**arguments | first), alone[:1])


@pytest.mark.parametrize("format", [None, "mxfp4"])
def test_nothing_is_compiled_after_a_warm_up(format):
    arguments = block(700, hidden=96, inner=32)
    for name in ("w_up", "w_down") if format else ():
        arguments[name] = gg.torch.quantize(arguments[name].mT, format).mT
    gg.torch.warm_up(**arguments, max_tokens=700, activation="geglu")
    made, rows = kernels_made(), ("x", "expert_ids", "expert_weights")
    for tokens in (*range(1, 40), 60, 90, 130, 250, 400, 700):
        few = {name: arguments[name][:tokens].clone() for name in rows}
        gg.torch.moe(**arguments | few, activation="geglu")
    assert kernels_made() == made
    with pytest.raises(gg.ArgumentError, match="max_tokens"):
        gg.torch.warm_up(**arguments, max_tokens=0)
