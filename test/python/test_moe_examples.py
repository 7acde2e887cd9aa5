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
        runpy.run_path({str(ROOT / path)!r}, run_name="__main__")
    """
    return run_python(code, **environment)


def test_expert_parallel_on_two_ranks(tmp_path):
    def run(rank):
        return run_script(
            "examples/expert_parallel.py",
            f"--init-method={(tmp_path / 'store').as_uri()}",
            RANK=str(rank),
            WORLD_SIZE="2",
            GLOO_SOCKET_IFNAME="lo",
            CUDA_VISIBLE_DEVICES="",
            OMP_NUM_THREADS="1",
        )

    with ThreadPoolExecutor(2) as pool:
        outputs = list(pool.map(run, range(2)))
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


def test_layer_benchmark():
    pytest.importorskip("transformers")
    sizes = f"--model={EXPERTS},{TOP},{HIDDEN},{INNER},{TOKENS}"
    variants = "--variant=dh:band=1;down:band=1", "--variant=dx:band=999"
    output = run_script("benchmarks/layer.py", sizes, "--phase=train", "--turns=2", *variants)
    assert re.search(r"train +37 +grouped_mm \d.* gg \d.* v1 \d.* bmm \d", output)
    assert "v2 does not compile" in output
    assert "WRONG" not in output
