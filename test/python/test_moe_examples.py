"""The examples and the benchmark of expert blocks. The examples check their own results."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from moe_support import EXPERTS, HIDDEN, INNER, TOKENS, TOP
from support import run_python

ROOT = Path(__file__).parents[2]


def run_script(path, *arguments, **environment):
    code = f"""
        import runpy, sys
        sys.argv[1:] = {list(arguments)!r}
        sys.path.insert(0, {str((ROOT / path).parent)!r})
        runpy.run_path({str(ROOT / path)!r}, run_name="__main__")
    """
    return run_python(code, **environment)


def on_two_ranks(path, folder):
    def run(rank):
        return run_script(
            path,
            f"--init-method={(folder / 'store').as_uri()}",
            RANK=str(rank),
            WORLD_SIZE="2",
            GLOO_SOCKET_IFNAME="lo",
            CUDA_VISIBLE_DEVICES="",
            OMP_NUM_THREADS="1",
        )

    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(run, range(2)))


def test_torchtitan_on_two_ranks(tmp_path):
    pytest.importorskip("torchtitan")
    for output in on_two_ranks("examples/torchtitan_experts.py", tmp_path):
        assert re.findall(r", (.*): the result and 4 gradients agree", output) == [
            "FSDP2",
            "expert parallelism",
        ]


def test_dtensors_on_two_ranks(tmp_path):
    for output in on_two_ranks("test/python/sharded.py", tmp_path):
        assert output.endswith("all agree")


def test_fsdp_around_packed_weights(tmp_path):
    pytest.importorskip("peft")
    for output in on_two_ranks("test/python/sharded_model.py", tmp_path):
        assert output.endswith("all agree")


def test_lora_on_packed_gpt_oss(tmp_path):
    pytest.importorskip("peft")
    output = run_script(
        "examples/lora_gpt_oss.py", f"--save={tmp_path}", "--rate=0.01", OMP_NUM_THREADS="1"
    )
    losses = [float(loss) for loss in re.findall(r"loss (\S+),", output)]
    assert "experts of torch.uint8" in output
    assert losses[-1] < 0.9 * losses[0]
    assert (tmp_path / "adapter_model.safetensors").exists()


def test_expert_parallel_on_two_ranks(tmp_path):
    outputs = on_two_ranks("examples/expert_parallel.py", tmp_path)
    first, second = (re.findall(r"received (\d+) tokens; .* agree", text) for text in outputs)
    assert "0" not in first
    assert second[0] != "0"
    assert second[1] == "0"


def test_training_follows_the_loop_and_falls():
    lines = run_script("examples/train_moe.py", OMP_NUM_THREADS="1").splitlines()[1:]
    _, loop, aligned, fused, empty = zip(*(map(float, line.split()) for line in lines), strict=True)
    for losses in (aligned, fused):
        assert losses == pytest.approx(loop, abs=0.02)
        assert losses[-1] < 0.7 * losses[0]
    assert max(empty) > 0


def test_finetuning_benchmark():
    pytest.importorskip("peft")
    sizes = f"--model={EXPERTS},{TOP},{HIDDEN},{INNER}", f"--tokens={TOKENS}", "--turns=1"
    output = run_script("benchmarks/finetuning.py", *sizes)
    assert re.search(r"pair +\d.*gg lora +\d", output, re.DOTALL)


def test_layer_benchmark():
    pytest.importorskip("transformers")
    sizes = f"--model={EXPERTS},{TOP},{HIDDEN},{INNER},{TOKENS}"
    variants = "--variant=dh:band=1;down:band=1", "--variant=dx:band=999"
    output = run_script("benchmarks/layer.py", sizes, "--phase=train", "--turns=2", *variants)
    assert re.search(r"train +37 +grouped_mm \d.* gg \d.* v1 \d.* bmm \d", output)
    assert "v2 does not compile" in output
    assert "WRONG" not in output
