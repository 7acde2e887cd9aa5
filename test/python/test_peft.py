"""peft's adapters on gg's experts, against peft's own way on plain ones."""

import pytest
import torch

peft = pytest.importorskip("peft")

import checkpoints  # noqa: E402
import gg  # noqa: E402
from moe_support import assert_near  # noqa: E402
from support import F32, assert_same_bits  # noqa: E402
from test_checkpoints import TEXT, load  # noqa: E402

EXPERTS = ["experts.gate_up_proj", "experts.down_proj"]


def settings(rank=4, **options):
    options = {"target_modules": ["q_proj"], "target_parameters": EXPERTS} | options
    return peft.LoraConfig(r=rank, lora_alpha=3, init_lora_weights=False, **options)


def adapted(model):
    torch.manual_seed(1)
    return peft.get_peft_model(model, settings())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("awq")
    torch.manual_seed(0)
    checkpoints.write(made, "awq")
    return made


def compare(ours, theirs):
    results = []
    for model in (ours, theirs):
        output = model(input_ids=TEXT, labels=TEXT)
        trained = [p for p in model.parameters() if p.requires_grad]
        results.append((output.logits, *torch.autograd.grad(output.loss, trained)))
    for got, want in zip(*results, strict=True):
        assert_near(got, want, 1e-4)


@pytest.mark.parametrize("encoding, family", [("gpt-oss", "gpt_oss"), ("fp8", "llama4_text")])
def test_experts_that_are_stored_transposed(encoding, family, tmp_path):
    checkpoints.write(tmp_path, encoding, family)
    compare(
        *(
            adapted(load(tmp_path / kind, how, dtype=F32))
            for kind, how in (("packed", "gg"), ("plain", "eager"))
        )
    )


@pytest.mark.parametrize("kind", ["packed", "plain"])
def test_switching_saving_and_disabling(folder, kind, tmp_path):
    ours, theirs = (
        adapted(load(folder / kind, dtype=F32)),
        adapted(load(folder / "plain", "eager", dtype=F32)),
    )
    compare(ours, theirs)
    for model in (ours, theirs):
        torch.manual_seed(2)
        model.add_adapter("other", settings(rank=2))
    for active in (["other"], ["default", "other"], ["default"]):
        for model in (ours, theirs):
            model.base_model.set_adapter(active)
        compare(ours, theirs)

    ours.save_pretrained(tmp_path)
    base = load(folder / kind, dtype=F32)
    with ours.disable_adapter():
        assert_same_bits(ours(TEXT).logits, base(TEXT).logits)
    assert_same_bits(peft.PeftModel.from_pretrained(base, tmp_path)(TEXT).logits, ours(TEXT).logits)


def test_merging(folder):
    plain = adapted(load(folder / "plain", dtype=F32))
    want = plain(TEXT).logits
    assert_near(plain.merge_and_unload()(TEXT).logits, want, 1e-4)
    for options in ({"target_modules": []}, {"target_parameters": None}):
        packed = peft.get_peft_model(load(folder / "packed", dtype=F32), settings(**options))
        want = packed(TEXT).logits
        for safe in (False, True):
            with pytest.raises(gg.ArgumentError, match="no adapter can be merged"):
                packed.merge_and_unload(safe_merge=safe)
        assert_same_bits(packed(TEXT).logits, want)


def test_dora_sees_the_values_of_a_packed_layer(folder):
    def with_dora(model):
        torch.manual_seed(1)
        return peft.get_peft_model(model, settings(target_parameters=None, use_dora=True))

    compare(
        with_dora(load(folder / "packed", dtype=F32)),
        with_dora(load(folder / "plain", "eager", dtype=F32)),
    )


def test_compiled(folder, fresh_dynamo):
    model = adapted(load(folder / "packed", dtype=F32))
    compare(torch.compile(model, fullgraph=True, backend="aot_eager"), model)


def test_no_merged_weight_is_made(folder):
    model = adapted(load(folder / "plain", dtype=F32))
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        model(input_ids=TEXT, labels=TEXT).loss.backward()
    names = {event.name for event in profile.events()}
    assert "gg::moe_backward" in names
    assert "aten::baddbmm" not in names
