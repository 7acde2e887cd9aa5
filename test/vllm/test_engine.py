"""A whole engine, with its compiled graphs and CUDA graphs, beside transformers."""

import json
import subprocess
import sys

import pytest
import torch
import transformers

import checkpoints

PROMPT = [5, 9, 33, 17, 4, 60, 21]
SERVE = f"""
import json, sys, vllm
llm = vllm.LLM(
    sys.argv[1], skip_tokenizer_init=True, max_model_len=64, max_num_seqs=2, max_logprobs=64,
    kv_cache_memory_bytes=1 << 26, gpu_memory_utilization=0.02, attention_backend="TRITON_ATTN",
    compilation_config={{"cudagraph_capture_sizes": [1, 8]}},
)
options = vllm.SamplingParams(temperature=0, max_tokens=4, ignore_eos=True, logprobs=64)
found = llm.generate({{"prompt_token_ids": {PROMPT}}}, options)[0].outputs[0]
scores = [[step[word].logprob for word in range(64)] for step in found.logprobs]
open(sys.argv[2], "w").write(json.dumps([list(found.token_ids), scores]))
"""


@pytest.mark.skipif(not torch.cuda.is_available(), reason="PyPI's vLLM serves only on a GPU")
@pytest.mark.parametrize(("encoding", "family"), [("fp8", "qwen3_moe"), ("gpt-oss", "gpt_oss")])
def test_it_generates_as_transformers_does(encoding, family, tmp_path):
    def blocks(_, config):
        if encoding == "fp8":
            config["weight_block_size"] = [128, 128]
            config["modules_to_not_convert"] = ["model.layers.0.mlp.gate", "lm_head"]

    # Every expert is chosen. Rounding to FP8 would turn a near tie, and change a token altogether.
    checkpoints.write(tmp_path, encoding, family, blocks, num_experts_per_tok=4)
    command = [sys.executable, "-c", SERVE, tmp_path / "packed", tmp_path / "found.json"]
    run = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert run.returncode == 0 and "gg runs the experts" in run.stdout, run.stdout[-20000:]
    words, scores = json.loads((tmp_path / "found.json").read_text())
    plain = transformers.AutoModelForCausalLM.from_pretrained(
        tmp_path / "plain", dtype=torch.float32
    )
    want = plain(torch.tensor([PROMPT + words[:-1]])).logits[0, -len(words) :].log_softmax(-1)
    assert (torch.tensor(scores) - want).norm() < 0.2 * (want - want.mean()).norm()
