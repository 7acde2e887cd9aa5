"""`install()`, through each route by which programs reach PyTorch's operator."""

import pytest
import torch
from torch import distributed
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.distributed.tensor import DTensor, Replicate, Shard
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional
from torch.testing._internal.distributed.fake_pg import FakeStore
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

import gg.torch
from support import (
    BF16,
    DEVICE,
    F32,
    GROUPS,
    N,
    assert_exact,
    assert_exact_gradients,
    example,
    integers,
    kernel_requests,
    offsets,
    operands,
    reference,
    run_python,
)

taken_before_install = torch._grouped_mm
ROUTES = {
    "torch": lambda *arguments, **named: torch._grouped_mm(*arguments, **named),
    "functional": functional.grouped_mm,
    "aten": torch.ops.aten._grouped_mm,
    "an earlier reference": taken_before_install,
}


@pytest.mark.parametrize("route", ROUTES)
def test_every_route_runs_gg(route, installed):
    a, b, counts, offs = example("forward")
    before = kernel_requests()
    assert_exact_gradients(
        lambda a, b: ROUTES[route](a, b, offs=offs), (a, b), lambda a, b: reference(a, b, counts)
    )
    assert kernel_requests() == before + 3


def test_uninstall_brings_back_torchs_own():
    a, b, _, offs = example("forward")
    for change in (gg.torch.install, gg.torch.install, gg.torch.uninstall, gg.torch.uninstall):
        change()
    before = kernel_requests()
    for route in ROUTES.values():
        route(a, b, offs=offs)
    assert kernel_requests() == before and torch._grouped_mm is taken_before_install


def test_what_torch_refuses_now_works(installed):
    a, b, counts, offs = example("forward", k=67, n=131)
    assert_exact_gradients(
        lambda a, b, bias: functional.grouped_mm(a, b, offs=offs.long(), bias=bias, out_dtype=F32),
        (a, b, integers(GROUPS, 131)),
        lambda a, b, bias: reference(a, b, counts, bias=bias),
    )


@pytest.mark.parametrize("route", ROUTES)
def test_compiled(route, installed, fresh_dynamo):
    a, b, counts, offs = example("forward", dtype=F32)
    compiled = torch.compile(
        lambda a, b: ROUTES[route](a, b, offs=offs.long()), backend="aot_eager", fullgraph=True
    )
    assert_exact_gradients(compiled, (a, b), lambda a, b: reference(a, b, counts))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("route", ["torch", "aten"])
def test_inductor_takes_odd_sizes_and_keeps_the_bias(route, mode, installed, fresh_dynamo):
    (a, b, counts, offs), bias = example("forward", k=67, n=131), integers(GROUPS, 131)
    with mode():
        got = torch.compile(lambda *t: ROUTES[route](*t, F32), fullgraph=True)(a, b, offs, bias)
    assert_exact(got, reference(a, b, counts, bias=bias), F32)


def test_inductor_keeps_the_bias_if_it_was_imported_before_install(tmp_path):
    code = f"""
        import torch, torch._inductor.decomposition, gg.torch
        gg.torch.install()
        with torch.device({DEVICE!r}):
            a, b, bias = torch.ones(16, 8), torch.ones(1, 8, 8), torch.ones(1, 8)
            offs = torch.tensor([16], dtype=torch.int32)
        product = torch.compile(lambda *t: torch.ops.aten._grouped_mm(*t), fullgraph=True)
        print(product(a, b, offs, bias).unique().item())
    """
    assert run_python(code, TORCHINDUCTOR_CACHE_DIR=str(tmp_path)) == "9.0"


def test_an_expert_layer_written_as_torchtitan_writes_it(installed, fresh_dynamo):
    """f32 parameters cast in the step, counts summed on the device, checkpointed and compiled."""

    def experts(x, w_up, w_down, counts):
        ends = counts.cumsum(0, dtype=torch.int32)
        hidden = torch._grouped_mm(x.bfloat16(), w_up.bfloat16().mT, offs=ends).sign()
        return torch._grouped_mm(hidden, w_down.bfloat16().mT, offs=ends).type_as(x)

    @torch.compile(fullgraph=True)
    def block(*tensors):
        return checkpoint(experts, *tensors, use_reentrant=False)

    x, w, counts, _ = example("forward", dtype=F32)
    w_down = w.contiguous().requires_grad_()
    y = block(x, w.mT, w_down, torch.tensor(counts, device=DEVICE))
    want = reference(reference(x, w, counts).sign(), w_down.mT, counts)
    assert_exact(y, want.to(BF16), F32)
    got, wanted = (torch.autograd.grad(t.sum(), w_down)[0] for t in (y, want))
    assert_exact(got, wanted, F32)


@pytest.mark.parametrize("compiled", [False, True])
def test_autocast_acts_only_where_torch_would_fail(compiled, installed, fresh_dynamo):
    a, b, counts, offs = example("forward", dtype=F32)
    run = torch.compile(ROUTES["torch"], backend="aot_eager", fullgraph=True, disable=not compiled)
    with torch.autocast(DEVICE, BF16):
        same, mixed = run(a, b, offs), run(a, b.to(BF16), offs)
    assert_exact(same, reference(a, b, counts), F32)
    assert_exact(mixed, reference(a, b, counts), BF16)


def test_a_mode_still_sees_atens_operator(installed):
    seen = []

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), named=None):
            seen.append(function)
            return function(*arguments, **(named or {}))

    a, b, counts, offs = example("forward")
    with Recorder():
        got = torch._grouped_mm(a, b, offs)
    assert seen == [torch.ops.aten._grouped_mm.default]
    assert_exact(got, reference(a, b, counts))


@pytest.mark.parametrize("compiled", [False, True])
def test_dtensors_keep_their_sharding_rules(compiled, installed, fresh_dynamo):
    run = torch.compile(ROUTES["torch"], backend="aot_eager", fullgraph=True, disable=not compiled)
    distributed.init_process_group("fake", store=FakeStore(), rank=0, world_size=2)
    try:
        mesh = distributed.init_device_mesh(DEVICE, (2,))
        a, b, counts, offs = example("forward", dtype=F32)
        placed = zip((a, b, offs), (Replicate(), Shard(2), Replicate()), strict=True)
        before = kernel_requests()
        got = run(*(DTensor.from_local(t, mesh, [where]) for t, where in placed))
        assert got.placements == (Shard(1),) and kernel_requests() == before + 1
        assert_exact(got.to_local(), reference(a, b, counts), F32)
    finally:
        distributed.destroy_process_group()


def test_tracers(installed):
    a, b, counts, offs = example("forward")
    graph = make_fx(lambda *t: torch._grouped_mm(*t), tracing_mode="symbolic")(a, b, offs)
    assert_exact(graph(a, b, offs), reference(a, b, counts))
    with FakeTensorMode():
        assert torch._grouped_mm(*operands("forward", 7), offsets(counts)).shape == (7, N)


@pytest.mark.parametrize("kind", ["qwen3_moe", "gpt_oss"])
def test_transformers(kind, installed):
    transformers = pytest.importorskip("transformers")
    sizes = {"vocab_size": 64, "hidden_size": 32, "intermediate_size": 20, "head_dim": 16}
    sizes |= {"num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 1}
    sizes |= {"moe_intermediate_size": 20, "num_local_experts": 8, "num_experts_per_tok": 2}
    tokens = torch.randint(0, 64, (2, 7), device=DEVICE)

    def gradients(implementation):
        torch.manual_seed(0)
        model = transformers.AutoModelForCausalLM.from_config(
            transformers.AutoConfig.for_model(kind, **sizes), experts_implementation=implementation
        ).to(DEVICE)
        return torch.autograd.grad(model(tokens, labels=tokens).loss, list(model.parameters()))

    before = kernel_requests()
    ours = gradients("grouped_mm")
    assert kernel_requests() == before + 6
    torch.testing.assert_close(ours, gradients("eager"), rtol=1e-4, atol=1e-7)
