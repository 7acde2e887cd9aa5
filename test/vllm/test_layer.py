"""vLLM's own layer, loaders and dispatchers with the plugin, beside a loop over the experts."""

import dataclasses
import functools
import os
import subprocess
import sys
from unittest import mock

import pytest
import torch
import torch.nn.functional as F
from vllm.model_executor.layers.fused_moe import FusedMoEParallelConfig, all2all_utils
from vllm.model_executor.layers.fused_moe.prepare_finalize import BatchedPrepareAndFinalize
from vllm.platforms import current_platform

import checkpoints as stored
import gg
from gg.vllm import _method
from vllm_setup import CONFIGS, DEVICE, compressed, finish_loading, make_layer

EXPERTS, HIDDEN, INNER, TOKENS = 4, 256, 128, 7
ON_GPU = DEVICE.type == "cuda"
FP4 = {"num_bits": 4, "type": "float"}
FP8 = {"num_bits": 8, "type": "float"}
GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": 64, "desc_act": False, "sym": True}
AWQ = {"quant_method": "awq", "bits": 4, "group_size": 64, "zero_point": True}
INT4 = {"num_bits": 4, "type": "int", "strategy": "group", "group_size": 32}


def plain(n, k):
    values = (torch.randn(n, k) / k**0.5).bfloat16()
    return {"weight": values}, values.float()


def deepseek(n, k):
    parts, values = stored.mxfp4(n, k)
    return {"weight": parts["weight_packed"], "weight_scale": parts["weight_scale"]}, values


int4 = functools.partial(functools.partial, stored.int4, group=64)
FORMATS = {
    "bf16": (None, plain),
    "fp8": (CONFIGS["fp8"], stored.fp8),
    "fp8-rows": (
        compressed(
            "float-quantized",
            FP8 | {"strategy": "token", "dynamic": True},
            **FP8,
            strategy="channel",
        ),
        functools.partial(stored.fp8, name="weight_scale", block=(1, 0)),
    ),
    "compressed-mxfp4": (
        compressed("mxfp4-pack-quantized", **FP4, strategy="group", group_size=32),
        stored.mxfp4,
    ),
    "deepseek-v4": (CONFIGS["fp8"] | {"quant_method": "deepseek_v4_fp8"}, deepseek),
    "modelopt": (CONFIGS["nvfp4"], functools.partial(stored.nvfp4, divides=False)),
    "compressed-nvfp4": (
        compressed("nvfp4-pack-quantized", **FP4, strategy="tensor_group", group_size=16),
        functools.partial(stored.nvfp4, divides=True),
    ),
    "compressed-int4": (CONFIGS["int4"], int4(library="compressed", group=32, symmetric=True)),
    "compressed-zeros": (
        compressed("pack-quantized", **INT4, symmetric=False),
        int4(library="compressed", group=32),
    ),
    "gptq": (GPTQ, int4(library="gptq", symmetric=True)),
    "awq": (AWQ, int4(library="awq")),
    "wna16": (AWQ, int4(library="awq")),
}


def route(hidden_states, gating_output, topk, renormalize):
    return gating_output.float().softmax(-1).topk(topk)


def build(quantization=None, plugin=True, **options):
    sizes = {"num_experts": EXPERTS, "top_k": 2, "hidden_size": HIDDEN, "intermediate_size": INNER}
    return make_layer(quantization, plugin, **sizes | {"custom_routing_function": route} | options)


def load(layer, encode, roles=("gate_proj", "up_proj", "down_proj")):
    """Through the layer's own loader. Gives the values, as `[experts, out, in]` for each role."""
    torch.manual_seed(1)
    tensors, values = [], []
    for role in roles:
        shape = (HIDDEN, INNER) if role == "down_proj" else (INNER, HIDDEN)
        made = [encode(*shape) for _ in range(EXPERTS)]
        values.append(torch.stack([one for _, one in made]))
        for number, (parts, _) in enumerate(made):
            tensors += [(f"{number}.{role}.{part}", one) for part, one in parts.items()]
    assert list(layer.load_weights(tensors))
    finish_loading(layer)
    return values


def inputs(tokens=TOKENS):
    return (torch.randn(tokens, size).bfloat16().to(DEVICE) for size in (HIDDEN, EXPERTS))


def swiglu(gate, up):
    return F.silu(gate) * up


def looped(x, logits, values, activation=swiglu, top=2, on_input=False, biases=(0, 0, 0)):
    x, (weights, ids) = x.float().cpu(), route(x, logits.cpu(), top, False)
    rows = x[:, None] * (weights if on_input else torch.ones_like(weights))[..., None]
    bias = [one if isinstance(one, int) else one[ids] for one in biases]
    h = [
        torch.einsum("tjh,tjih->tji", rows, w[ids]) + b
        for w, b in zip(values[:-1], bias, strict=False)
    ]
    y = torch.einsum("tji,tjhi->tjh", activation(*h), values[-1][ids]) + bias[-1]
    return (y if on_input else y * weights[..., None]).sum(1)


def assert_near(got, want, tolerance=0.015):
    assert (got.float().cpu() - want.float().cpu()).norm() < tolerance * want.float().norm()


def served(layer):
    return type(layer.routed_experts.quant_method.moe_kernel.fused_experts).__module__ == (
        "gg.vllm._experts"
    )


def replayed(layer, x, logits):
    """On a GPU, from a graph that was captured with other inputs."""
    if not ON_GPU:
        return layer(x, logits)
    own, graph = [torch.randn_like(one) for one in (x, logits)], torch.cuda.CUDAGraph()
    if not served(layer):
        layer(*own)
    with torch.cuda.graph(graph):
        result = layer(*own)
    own[0].copy_(x), own[1].copy_(logits), graph.replay()
    return result.clone()


@pytest.mark.parametrize("name", FORMATS)
def test_each_format(name):
    quantization, encode = FORMATS[name]
    with mock.patch(
        "vllm.model_executor.layers.quantization.auto_awq.check_moe_marlin_supports_layer",
        return_value=name != "wna16",
    ):
        layer = build(quantization)
    values, (x, logits) = load(layer, encode), inputs()
    assert served(layer)
    compiled = gg.cache_info()
    results = [replayed(layer, x[:tokens], logits[:tokens]) for tokens in (1, 3, TOKENS)]
    assert gg.cache_info()[:2] == compiled[:2]
    assert_near(results[-1], looped(x, logits, values), 0.06 if "fp8" in name else 0.015)
    assert torch.equal(results[0], results[-1][:1])
    kept = layer.get_expert_weights()  # What the load balancer moves.
    assert sum(one.nbytes for one in kept) < sum(one.numel() for one in values) * (
        2.1 if name == "bf16" else 1.1 if "fp8" in name else 0.65
    )


@pytest.mark.skipif(not ON_GPU, reason="vLLM's own kernels need a GPU")
@pytest.mark.parametrize("name", [*FORMATS][:-1])
def test_it_agrees_with_vllms_own_kernels(name):
    quantization, encode = FORMATS[name]

    def alike(n, k):  # vLLM takes the gate's global scale for up too.
        parts, values = encode(n, k)
        fixed = {"weight_scale_2": 1e-4, "weight_global_scale": 1e4}
        return parts | {p: torch.full_like(parts[p], fixed[p]) for p in fixed if p in parts}, values

    layers, (x, logits) = [build(quantization, plugin) for plugin in (True, False)], inputs()
    assert [load(layer, alike) and served(layer) for layer in layers] == [True, False]
    assert_near(*(replayed(layer, x, logits) for layer in layers), 0.08 if "fp8" in name else 0.015)


def test_gpt_oss_is_not_padded():
    hidden, inner = 96, 32
    sizes = {"hidden_size": hidden, "intermediate_size": inner}
    layer = build(CONFIGS["mxfp4"], **sizes, has_bias=True, activation="swigluoai")
    values, biases = [], []
    for prefix, n, k in ("w13", 2 * inner, hidden), ("w2", hidden, inner):
        parts, found = deepseek(EXPERTS * n, k)
        parts["bias"] = torch.randn(EXPERTS * n).bfloat16()
        for part, one in parts.items():
            parameter = getattr(layer.routed_experts, f"{prefix}_{part}")
            assert parameter.numel() == one.numel()
            parameter.weight_loader(parameter, one.unflatten(0, (EXPERTS, n)), part, None, None)
        values.append(found.view(EXPERTS, n, k)), biases.append(parts["bias"].view(EXPERTS, n))

    def activation(h):
        gate, up = h[..., ::2].clamp(max=7), h[..., 1::2].clamp(-7, 7)
        return gate * torch.sigmoid(1.702 * gate) * (up + 1)

    x, logits = inputs()
    x = 8 * x[:, :hidden]
    got = replayed(finish_loading(layer), x, logits)
    assert_near(got, looped(x, logits, values, activation, biases=biases))


@pytest.mark.parametrize(
    ("options", "activation"),
    [
        ({"swiglu_limit": 0.5}, lambda gate, up: F.silu(gate.clamp(max=0.5)) * up.clamp(-0.5, 0.5)),
        (
            {
                "activation": "swigluoai_uninterleave",
                "swiglu_limit": 1,
                "swiglu_alpha": 2,
                "swiglu_beta": 3,
            },
            lambda gate, up: F.silu(2 * gate.clamp(max=1)) / 2 * (up.clamp(-1, 1) + 3),
        ),
        (
            {"activation": "relu2_no_mul", "ckpt_names": ("up_proj", "down_proj", "")},
            lambda h: h.relu() ** 2,
        ),
    ],
)
def test_activations(options, activation):
    # On the CPU, vLLM's configuration would refuse experts without a gate.
    either = mock.Mock(wraps=current_platform, is_cuda_alike=lambda: True)
    with mock.patch(f"{FusedMoEParallelConfig.__module__}.current_platform", either):
        layer = build(**options)
    roles = [options["ckpt_names"][:2]] if "ckpt_names" in options else []
    values, (x, logits) = load(layer, plain, *roles), inputs()
    assert_near(replayed(layer, x, logits), looped(x, logits, values, activation))


@pytest.mark.parametrize("kind", ["ep", "tp"])
def test_the_shares_of_two_ranks_add_up(kind):
    (x, logits), total = inputs(), 0
    weights, ids = route(x, logits, 2, False)
    ids[0] = -1  # A token that is padding.
    for rank in range(2):
        fields = {f"{kind}_size": 2, f"{kind}_rank": rank, "use_ep": kind == "ep"}
        parallel = dataclasses.replace(FusedMoEParallelConfig.make_no_parallel(), **fields)
        with mock.patch.object(FusedMoEParallelConfig, "make", return_value=parallel):
            layer = build(CONFIGS["nvfp4"])
        values = load(layer, FORMATS["modelopt"][1])
        total += layer.routed_experts.forward_modular(x, weights, ids.int()).float()
    assert not total[0].any()
    assert_near(total[1:], looped(x, logits, values)[1:])


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("on_input", [False, True])
def test_dispatchers_and_the_routers_weight(batched, on_input, monkeypatch):
    if batched:
        dispatcher = BatchedPrepareAndFinalize(8, EXPERTS, 1, 0)
        monkeypatch.setattr(
            all2all_utils, "maybe_make_prepare_finalize", lambda *a, **k: dispatcher
        )
    layer = build(top_k=1, apply_router_weight_on_input=on_input)
    values, (x, logits) = load(layer, plain), inputs()
    compiled, want = gg.cache_info(), looped(x, logits, values, top=1, on_input=on_input)
    assert_near(layer(x, logits), want)
    assert gg.cache_info()[:2] == compiled[:2]


def test_weights_can_be_loaded_again():
    layer = build(CONFIGS["fp8"])
    load(layer, lambda n, k: (stored.fp8(n, k), stored.fp8(n, k))[1])
    values, (x, logits) = load(layer, stored.fp8), inputs()
    assert_near(layer(x, logits), looped(x, logits, values), 0.06)


@pytest.mark.parametrize(
    ("quantization", "kernels", "reason"),
    [
        (GPTQ | {"desc_act": True}, {}, "their groups are reordered"),
        (GPTQ | {"bits": 8}, {}, "their weights have 8 bits"),
        ({"quant_method": "fp8", "activation_scheme": "static"}, {}, "their FP8 scales are"),
        (None, {"moe_backend": "triton"}, "the backend triton was asked for"),
    ],
)
def test_what_gg_cannot_serve_stays_with_vllm(quantization, kernels, reason, config, monkeypatch):
    for name, value in kernels.items():
        monkeypatch.setattr(config.kernel_config, name, value)
    with mock.patch.object(_method.logger, "warning_once") as warn:
        method = build(quantization).routed_experts.quant_method
    assert not isinstance(method, _method._Served)
    assert [reason in call.args[1] for call in warn.call_args_list] == [True]


def test_it_is_off_by_default():
    code = "import sys, gg.vllm; gg.vllm.register(); assert not {'torch', 'vllm'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", code], check=True, env=os.environ | {"GG_VLLM": ""})
