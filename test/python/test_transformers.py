"""Experts modules of transformers under gg, against their own loops."""

import copy
import functools

import pytest
import torch
from torch import nn

import gg
from moe_support import EXPERTS, HIDDEN, INNER, TOKENS, TOLERANCES, TOP, assert_near
from support import BF16, DEVICE, F32

transformers = pytest.importorskip("transformers")
pytestmark = pytest.mark.filterwarnings("error:gg runs these experts unfused")

SIZES = {
    "vocab_size": 64, "hidden_size": HIDDEN, "intermediate_size": INNER, "num_hidden_layers": 1,
    "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16, "num_experts_per_tok": TOP,
}  # fmt: skip
MODELS = {
    "qwen3_moe": (BF16, {"num_experts": EXPERTS, "moe_intermediate_size": INNER}),
    "gpt_oss": (F32, {"num_local_experts": EXPERTS}),
}


def build(kind):
    gg.transformers.register()
    dtype, sizes = MODELS[kind]
    config = transformers.AutoConfig.for_model(kind, **SIZES, **sizes)
    model = transformers.AutoModelForCausalLM.from_config(config, experts_implementation="gg")
    for weight in model.model.layers[0].mlp.experts.parameters():
        nn.init.normal_(weight, std=0.2)
    return model.to(DEVICE, dtype)


def compare(ours, run=None):
    dtype, theirs = ours.down_proj.dtype, copy.deepcopy(ours).double()
    theirs.config._experts_implementation = "eager"
    x, dout = torch.randn(2, TOKENS, HIDDEN).to(DEVICE, dtype)
    weights, ids = torch.rand(TOKENS, EXPERTS).to(DEVICE, dtype).topk(TOP)
    results = []
    for experts, type in ((ours if run is None else run, dtype), (theirs, torch.float64)):
        leaves = [t.detach().to(type).requires_grad_() for t in (x, weights)]
        out = experts(leaves[0], ids, leaves[1])
        grads = torch.autograd.grad(out, [*leaves, *experts.parameters()], dout.to(type))
        results.append((out, *grads))
    for got, want in zip(*results, strict=True):
        assert_near(got, want, TOLERANCES[dtype])


@pytest.mark.parametrize("kind", MODELS)
def test_experts(kind):
    compare(build(kind).model.layers[0].mlp.experts)


@pytest.mark.parametrize("change", ["class", "instance", "hook", "global hook", "module"])
def test_a_stock_gate_that_is_changed_is_followed(change, monkeypatch, request):
    experts = build("qwen3_moe").model.layers[0].mlp.experts
    kind = type(experts.act_fn)
    other = functools.wraps(kind.forward)(lambda _, x: x.tanh())

    def hook(module, _, result):
        return 2 * result if type(module) is kind else None

    if change == "class":
        monkeypatch.setattr(kind, "forward", other)
    elif change == "instance":
        experts.act_fn.forward = torch.tanh
    elif change == "hook":
        experts.act_fn.register_forward_hook(hook)
    elif change == "global hook":
        request.addfinalizer(nn.modules.module.register_module_forward_hook(hook).remove)
    else:
        experts.act_fn = nn.Tanh()
    compare(experts)


def test_a_stock_gate_is_not_traced(monkeypatch):
    monkeypatch.delattr("gg.torch._moe._call.trace_or_run")
    compare(build("qwen3_moe").model.layers[0].mlp.experts)


def test_tokens_in_f32_meet_weights_in_bf16():
    experts = build("qwen3_moe").model.layers[0].mlp.experts
    x = torch.randn(TOKENS, HIDDEN, device=DEVICE)
    weights, ids = torch.rand(TOKENS, EXPERTS).to(DEVICE, BF16).topk(TOP)
    want = experts(x.bfloat16(), ids, weights).float()
    torch.testing.assert_close(experts(x, ids, weights), want, rtol=0, atol=0)


def test_compiled_experts_follow_their_gate_function(fresh_dynamo):
    experts = build("gpt_oss").model.layers[0].mlp.experts
    compiled = torch.compile(experts, fullgraph=True, backend="aot_eager")
    for experts.limit in (7.0, 0.5):
        compare(experts, compiled)


def test_generation_follows_the_loop():
    model, prompt = build("gpt_oss"), torch.randint(64, (2, 9), device=DEVICE)
    options = {"max_new_tokens": 3, "do_sample": False, "pad_token_id": 0}
    ours = model.generate(prompt, **options)
    model.set_experts_implementation("eager")
    assert torch.equal(ours, model.generate(prompt, **options))


def plain_experts(**flags):
    @transformers.integrations.use_experts_implementation(has_gate=False, **flags)
    class Experts(nn.Module):
        def __init__(self, config):
            super().__init__()
            self.up_proj = nn.Parameter(0.2 * torch.randn(EXPERTS, HIDDEN, INNER))
            self.down_proj = nn.Parameter(0.2 * torch.randn(EXPERTS, INNER, HIDDEN))
            self.act_fn = nn.Tanh()

        def _apply_post_expert_norm(self, y, ids):
            return nn.functional.rms_norm(y, [HIDDEN], eps=1e-6) * (1 + ids[..., None])

        def forward(self, x, ids, weights):
            h = torch.einsum("th,tkhi->tki", x, self.up_proj[ids])
            y = torch.einsum("tki,tkih->tkh", self.act_fn(h), self.down_proj[ids])
            if flags.get("has_post_expert_norm"):
                y = self._apply_post_expert_norm(y, ids)
            return (weights[..., None] * y).sum(1)

    gg.transformers.register()
    return Experts(transformers.PretrainedConfig(experts_implementation="gg")).to(DEVICE)


def test_experts_without_a_gate():
    compare(plain_experts(is_transposed=True))


def test_a_norm_after_each_expert(unwarned):
    try:
        experts = plain_experts(is_transposed=True, has_post_expert_norm=True)
    except TypeError:
        pytest.skip("this version of transformers has no such flag")
    with pytest.warns(RuntimeWarning, match="a norm follows each expert"):
        compare(experts)
