"""Fine-tune gpt-oss with LoRA, while its experts stay packed as MXFP4.

    python examples/lora_gpt_oss.py --model openai/gpt-oss-20b --text notes.txt --save adapter

Without `--model` it makes a checkpoint with random weights: a tiny one, or with `--size 20b` one of
gpt-oss-20b's size. Without `--text` it learns random tokens by heart.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path
from typing import Any

import peft
import torch
from safetensors.torch import save_file
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
from transformers.utils.quantization_config import Mxfp4Config

import gg.transformers

SIZES: dict[str, dict[str, Any]] = {
    "tiny": {
        "vocab_size": 128,
        "hidden_size": 64,
        "intermediate_size": 64,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "num_local_experts": 8,
    },
    "20b": {"num_hidden_layers": 24, "num_local_experts": 32},
}
EXPERTS = ["mlp.experts.gate_up_proj", "mlp.experts.down_proj"]


def write_random_checkpoint(folder: Path, size: str, device: str) -> None:
    """In the layout of the published ones."""
    config = AutoConfig.for_model(
        "gpt_oss", **SIZES[size], quantization_config={"quant_method": "mxfp4"}
    )
    with torch.device("meta"):
        shapes = AutoModelForCausalLM.from_config(config).state_dict()
    tensors = {}
    for name, like in shapes.items():
        if name.endswith(tuple(EXPERTS)):
            grid = like.shape[0], like.shape[2], like.shape[1] // 32
            for part, span, shape in (
                ("blocks", (0, 256), (*grid, 16)),
                ("scales", (118, 121), grid),
            ):
                tensors[f"{name}_{part}"] = torch.randint(
                    *span, shape, dtype=torch.uint8, device=device
                ).cpu()
        else:
            values = 0.02 * torch.randn(like.shape, device=device) + ("norm" in name)
            tensors[name] = values.bfloat16().cpu()
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    (folder / "config.json").write_text(json.dumps(config.to_dict()))


def load(path: str | Path, device: str, expanded: str | None) -> Any:
    gg.transformers.register()
    model: Any = AutoModelForCausalLM.from_pretrained(
        path,
        experts_implementation=expanded or "gg",
        dtype=torch.bfloat16,
        device_map=device,
        **({"quantization_config": Mxfp4Config(dequantize=True)} if expanded else {}),
    )
    experts = model.model.layers[0].mlp.experts.down_proj
    print(f"{model.get_memory_footprint() / 2**30:.1f} GiB, with experts of {experts.dtype}")
    model.gradient_checkpointing_enable({"use_reentrant": False})
    return model


def add_adapters(model: Any, rank: int) -> Any:
    config = peft.LoraConfig(
        r=rank, lora_alpha=2 * rank, target_modules=["q_proj", "v_proj"], target_parameters=EXPERTS
    )
    return peft.get_peft_model(model, config).train()


def train(model: Any, tokens: torch.Tensor, length: int, steps: int, rate: float) -> None:
    if tokens.is_cuda:
        torch.cuda.reset_peak_memory_stats()
    optimizer = torch.optim.AdamW(
        [p for p in model.parameters() if p.requires_grad], rate, fused=True
    )
    batches = tokens.split(length)
    for step in range(steps):
        start, batch = time.perf_counter(), batches[step % len(batches)][None]
        loss = model(input_ids=batch, labels=batch, use_cache=False).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        line = f"step {step}: loss {loss.item():.3f}, {time.perf_counter() - start:.3f} s"
        print(
            line
            + (f", {torch.cuda.max_memory_allocated() / 2**30:.1f} GiB" if batch.is_cuda else "")
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", help="a checkpoint's name or folder")
    parser.add_argument("--size", choices=SIZES, default="tiny", help="of the random checkpoint")
    parser.add_argument("--text", type=Path, help="a file in UTF-8; it needs --model")
    parser.add_argument("--tokens", type=int, default=64, help="of a step")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--rank", type=int, default=16)
    parser.add_argument("--rate", type=float, default=1e-3)
    parser.add_argument(
        "--expanded", metavar="IMPLEMENTATION", help="to compare: bf16 experts on this"
    )
    parser.add_argument("--save", help="a folder for the adapter")
    options = parser.parse_args()
    if options.text and not options.model:
        parser.error("--text needs --model, for its tokenizer")
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as folder:
        if not options.model:
            write_random_checkpoint(Path(folder), options.size, device)
        model = add_adapters(load(options.model or folder, device, options.expanded), options.rank)
    tokens = torch.randint(model.config.vocab_size, (options.tokens,))
    if options.text:
        text = options.text.read_text(encoding="utf-8-sig")
        tokens = torch.tensor(AutoTokenizer.from_pretrained(options.model)(text).input_ids)
    train(model, tokens.to(device), options.tokens, options.steps, options.rate)
    if options.save:
        model.save_pretrained(options.save)


if __name__ == "__main__":
    main()
