"""Quantized checkpoints through transformers, against their values in a plain model."""

import copy
import json

import pytest
import torch

transformers = pytest.importorskip("transformers")
pytest.importorskip("accelerate")

from safetensors.torch import load_file  # noqa: E402

import checkpoints  # noqa: E402
import gg.transformers  # noqa: E402
from moe_support import assert_near  # noqa: E402
from support import BF16, DEVICE, F32, assert_same_bits  # noqa: E402

TEXT = torch.arange(3, 27).view(2, 12).to(DEVICE)


def load(path, implementation="gg", **options):
    gg.transformers.register()
    options = {
        "dtype": BF16,
        "device_map": DEVICE,
        "experts_implementation": implementation,
    } | options
    return transformers.AutoModelForCausalLM.from_pretrained(path, **options)


def assert_alike(got, want):
    """A near tie may send a token to another expert."""
    assert ((got - want).float().norm(dim=-1) / want.float().norm(dim=-1)).median() < 0.03


def tensors_in(folder):
    return {k: v for file in folder.glob("*.safetensors") for k, v in load_file(file).items()}


FAMILIES = {
    "gpt-oss": "gpt_oss",
    "deepseek-v4": "deepseek_v4",
    "awq": "mixtral",
    "fp8-rows": "llama4_text",
}


@pytest.mark.parametrize("encoding", checkpoints.ENCODINGS)
def test_it_runs_packed_and_saves_as_it_came(encoding, tmp_path):
    checkpoints.write(tmp_path, encoding, FAMILIES.get(encoding, "qwen3_moe"))
    # DeepSeek-V4 does not run in bf16 with every version of transformers.
    dtype = F32 if encoding in ("deepseek-v4", "awq") else BF16
    ours, report = load(tmp_path / "packed", dtype=dtype, output_loading_info=True)
    assert not any(report.values())
    theirs = load(tmp_path / "plain", "eager", dtype=dtype)
    sizes = [sum(t.nbytes for t in model.model.layers.parameters()) for model in (ours, theirs)]
    assert sizes[0] < 0.7 * sizes[1]
    logits = ours(TEXT).logits
    assert_alike(logits, theirs(TEXT).logits)

    torch.nn.Module.float(ours).bfloat16().save_pretrained(
        tmp_path / "saved", max_shard_size="100KB"
    )
    saved, given = tensors_in(tmp_path / "saved"), tensors_in(tmp_path / "packed")
    assert saved.keys() == given.keys()
    for name, tensor in given.items():
        assert saved[name].shape == tensor.shape
        if tensor.dtype != torch.float32 or ".scale" in name or ".weight_" in name:
            assert torch.equal(*(t.flatten().view(torch.uint8) for t in (saved[name], tensor))), (
                name
            )
    assert_alike(load(tmp_path / "saved", dtype=dtype)(TEXT).logits, logits)


def test_blocks_that_do_not_end_with_the_gate(tmp_path):
    checkpoints.write(tmp_path, "fp8", moe_intermediate_size=192)
    assert_alike(
        load(tmp_path / "packed")(TEXT).logits, load(tmp_path / "plain", "eager")(TEXT).logits
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("fp8")
    torch.manual_seed(0)
    checkpoints.write(made, "fp8", num_hidden_layers=2)
    return made / "packed"


def test_stacks_that_are_stored_transposed(tmp_path):
    """As Qwen3-VL's are."""

    def stack(tensors, _):
        for suffix in ("", "_scale_inv"):
            for name, roles in (("gate_up", ("gate", "up")), ("down", ("down",))):
                stem = "model.layers.0.mlp.experts."
                parts = [
                    torch.cat([tensors.pop(f"{stem}{e}.{r}_proj.weight{suffix}") for r in roles])
                    for e in range(4)
                ]
                tensors[f"{stem}{name}_proj{suffix}"] = torch.stack(parts).mT

    checkpoints.write(tmp_path, "fp8", change=stack, moe_intermediate_size=384)
    ours = load(tmp_path / "packed", dtype=F32)
    gg.transformers.set_token_format(ours, None)
    assert_alike(ours(TEXT).logits, load(tmp_path / "plain", "eager", dtype=F32)(TEXT).logits)
    ours.save_pretrained(tmp_path / "saved")
    assert torch.equal(
        *(
            tensors_in(tmp_path / kind)["model.layers.0.mlp.experts.down_proj"].view(torch.uint8)
            for kind in ("saved", "packed")
        )
    )


def test_codes_without_their_scales_are_refused(tmp_path):
    def strip(tensors, _):
        del tensors["model.layers.0.self_attn.q_proj.weight_scale_inv"]

    checkpoints.write(tmp_path, "fp8", change=strip)
    with pytest.raises(gg.ArgumentError, match=r"q_proj\.weight: it is quantized"):
        load(tmp_path / "packed")


def test_offloading(folder, tmp_path):
    places = dict.fromkeys(
        ("model.embed_tokens", "model.layers.0", "model.norm", "model.rotary_emb", "lm_head"),
        DEVICE,
    )
    model = load(
        folder, device_map=places | {"model.layers.1": "disk"}, offload_folder=tmp_path / "disk"
    )
    want = load(folder)(TEXT).logits
    assert_same_bits(model(TEXT).logits, want)
    model.save_pretrained(tmp_path / "saved")
    assert_same_bits(load(tmp_path / "saved")(TEXT).logits, want)


def test_generate_compile_and_checkpointing(folder, fresh_dynamo):
    model = load(folder)
    options = {
        "max_new_tokens": 3,
        "min_new_tokens": 3,
        "do_sample": False,
        "disable_compile": True,
    }
    static = model.generate(TEXT, cache_implementation="static", **options)
    assert static.shape == (2, 15)
    with torch.no_grad():
        compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
        assert_alike(compiled(TEXT).logits, model(TEXT).logits)
    grads = []
    for own in (model.train(), copy.deepcopy(model)):
        own.gradient_checkpointing_enable() if grads else None
        own(TEXT, labels=TEXT).loss.backward()
        grads.append(own.model.embed_tokens.weight.grad)
    assert_near(*grads, 1e-2)


def test_fp8_tokens(folder, monkeypatch):
    model = load(folder)

    @torch.no_grad()
    def run(token_format):
        gg.transformers.set_token_format(model, token_format)
        return model(TEXT).logits

    monkeypatch.setattr("gg.transformers._experts.has_fp8_units", lambda device: True)
    with torch.no_grad():
        usual = model(TEXT).logits
    differentiated, exact = model(TEXT).logits, run(None)
    assert_same_bits(differentiated, exact)
    assert_same_bits(usual, run("fp8_1x128"))
    assert not torch.equal(usual, exact)
    monkeypatch.setattr("gg.transformers._experts.has_fp8_units", lambda device: False)
    assert_same_bits(run("auto"), exact)
    with pytest.raises(gg.ArgumentError, match="packed as FP8 or MXFP4"):
        gg.transformers.set_token_format(load(folder.parent / "plain"), "fp8_1x128")


def test_packed_experts_do_not_switch(folder):
    with pytest.raises(gg.ArgumentError, match="only gg runs"):
        load(folder).set_experts_implementation("eager")


def test_transformers_own_quantizer_is_there_for_the_asking(folder):
    asked = transformers.FineGrainedFP8Config(dequantize=True)
    for model in (
        load(folder, quantization_config=asked),
        load(folder, "eager", quantization_config=asked),
    ):
        assert model.model.layers[0].mlp.experts.down_proj.dtype == BF16


def test_modelopt_describes_itself_in_a_file_of_its_own(tmp_path):
    checkpoints.write(tmp_path, "modelopt")
    want = load(tmp_path / "packed")(TEXT).logits
    (tmp_path / "plain/config.json").replace(tmp_path / "packed/config.json")
    described = json.dumps({"quantization": {"quant_algo": "NVFP4"}})
    (tmp_path / "packed/hf_quant_config.json").write_text(described, encoding="utf-8-sig")
    assert_same_bits(load(tmp_path / "packed")(TEXT).logits, want)


UP = "model.layers.0.mlp.experts.1.up_proj."


@pytest.mark.parametrize(
    "encoding, change, message",
    [
        (
            "gptq",
            lambda t, _: t.update({UP + "g_idx": t[UP + "g_idx"].flip(0)}),
            "1.up_proj: its groups are reordered",
        ),
        ("gptq", lambda _, config: config.update(sym=True), "it has zero points"),
        ("gptq", lambda _, config: config.update(bits=8), "8-bit gptq"),
        ("awq", lambda _, config: config.update(version="gemv"), "version gemv"),
        (
            "modelopt",
            lambda t, _: t.update({UP + "pre_quant_scale": torch.ones(256)}),
            "a pre_quant_scale",
        ),
        (
            "fp8",
            lambda t, _: t.update({UP + "weight_scale_inv": torch.ones(1, 4)}),
            "not 32 or 128 inputs",
        ),
        ("fp8", lambda t, _: t.pop(UP + "weight_scale_inv"), "only some of its experts"),
        (
            "compressed-int4",
            lambda _, config: config.update(transform_config={"a": 1}),
            "transform_config",
        ),
    ],
)
def test_refusals(encoding, change, message, tmp_path):
    checkpoints.write(tmp_path, encoding, change=change)
    with pytest.raises(gg.ArgumentError, match=message):
        load(tmp_path / "packed")


def build(family, implementation, **sizes):
    gg.transformers.register()
    config = transformers.AutoConfig.for_model(family, **checkpoints.SIZES | sizes)
    return transformers.AutoModelForCausalLM.from_config(
        config, experts_implementation=implementation
    ).to(DEVICE)


def test_a_model_without_experts_says_so():
    with pytest.warns(RuntimeWarning, match="gg will not run in this LlamaForCausalLM"):
        model = build("llama", "gg")
    with pytest.warns(RuntimeWarning, match="gg will not run"):
        model.set_experts_implementation("gg")


def test_llama_4():
    model, results = build("llama4_text", "eager", **checkpoints.FAMILIES["llama4_text"]), []
    for implementation in ("gg", "eager"):
        model.set_experts_implementation(implementation)
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            loss = model(TEXT, labels=TEXT).loss
        assert any(event.name == "gg::moe" for event in profile.events()) == (
            implementation == "gg"
        )
        results.append((loss, *torch.autograd.grad(loss, list(model.parameters()))))
    for got, want in zip(*results, strict=True):
        assert_near(got, want, 1e-3)
