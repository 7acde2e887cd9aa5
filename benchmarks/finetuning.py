#!/usr/bin/env python3
"""Eager training steps of one layer of experts: on dispatched rows, and with peft's LoRA.

`titan` is torchtitan's three calls of `torch._grouped_mm` with their activation. `pair` is
`gg.torch.experts` on the same three weights, and `joined` has gate and up in one tensor.
"""

import argparse
import functools
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

import gg.torch
from gg.bench._problem import describe_machine
from gg.bench._race import DEVICE

Step = Callable[[], object]


def measure(step: Step) -> tuple[float, float]:
    """Milliseconds, and the peak in MiB above what was allocated before."""
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()
        torch.cuda.reset_peak_memory_stats()
    before, start = torch.cuda.memory_allocated(), time.perf_counter()
    step()
    gg.torch.synchronize(DEVICE)
    return 1e3 * (time.perf_counter() - start), (torch.cuda.max_memory_allocated() - before) / 2**20


def report(title: str, steps: dict[str, Step], turns: int) -> None:
    rounds = [{name: measure(step) for name, step in steps.items()} for _ in range(2 + turns)][2:]
    for name in steps:
        ms = statistics.median(one[name][0] for one in rounds)
        print(f"{title:12}{name:20}{ms:8.2f} ms{rounds[-1][name][1]:7.0f} MiB", flush=True)


def dispatched(experts: int, top: int, hidden: int, inner: int, tokens: int) -> dict[str, Step]:
    def weights(out: int, within: int) -> Tensor:
        return torch.randn(experts, out, within).bfloat16().mul(within**-0.5).requires_grad_()

    ids = (torch.randn(tokens, experts) + 0.3 * torch.randn(experts)).topk(top).indices
    # torchtitan pads each group to eight rows, as PyTorch's product needs.
    offs = ((ids.flatten().bincount(minlength=experts) + 7) // 8 * 8).cumsum(0, dtype=torch.int32)
    x = torch.randn(int(offs[-1]), hidden).bfloat16().requires_grad_()
    gate, up, down = weights(inner, hidden), weights(inner, hidden), weights(hidden, inner)
    joined, dout = torch.cat([gate, up], 1).detach().requires_grad_(), torch.randn_like(x)
    product = functools.partial(torch._grouped_mm, offs=offs)
    blocks: dict[str, Callable[[], Tensor]] = {
        "titan": lambda: product(F.silu(product(x, gate.mT)) * product(x, up.mT), down.mT),
        "pair": lambda: gg.torch.experts(x, (gate.mT, up.mT), down.mT, offs=offs),
        "joined": lambda: gg.torch.experts(x, joined.mT, down.mT, offs=offs),
    }
    want = blocks["titan"]().float()
    if any((block() - want).norm() > 0.02 * want.norm() for block in blocks.values()):
        raise SystemExit("a result is wrong")

    def step(name: str) -> object:
        leaves = [x, down, *([joined] if name == "joined" else [gate, up])]
        return torch.autograd.grad(blocks[name](), leaves, dout)

    return {name: functools.partial(step, name) for name in blocks}


def adapted(experts: int, top: int, hidden: int, inner: int, tokens: int) -> dict[str, Step]:
    import peft
    from transformers import Qwen3MoeConfig
    from transformers.models.qwen3_moe import modeling_qwen3_moe as qwen

    import gg.transformers

    gg.transformers.register()
    x = torch.randn(tokens, hidden).bfloat16().requires_grad_()
    weights, ids = torch.randn(tokens, experts).softmax(-1).bfloat16().topk(top)
    names = ["experts.gate_up_proj", "experts.down_proj"]

    def make(implementation: str, lora: bool) -> Step:
        config: Any = Qwen3MoeConfig(
            hidden_size=hidden, moe_intermediate_size=inner, num_experts=experts
        )
        config._experts_implementation = implementation
        layer: Any = torch.nn.ModuleDict({"experts": qwen.Qwen3MoeExperts(config)})
        for weight in layer.bfloat16().requires_grad_(False).parameters():
            weight.normal_(std=0.02)
        if lora:
            peft.inject_adapter_in_model(
                peft.LoraConfig(r=16, target_modules=[], target_parameters=names), layer
            )
        leaves = [x, *(p for p in layer.parameters() if p.requires_grad)]
        return lambda: torch.autograd.grad(layer.experts(x, ids, weights).sum(), leaves)

    return {
        f"{name} {'lora' if lora else 'frozen'}": make(name, lora)
        for lora in (False, True)
        for name in ("grouped_mm", "gg")
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="128,8,2048,768", help="experts, top, hidden, inner")
    parser.add_argument("--tokens", type=int, nargs="+", default=[2048, 8192])
    parser.add_argument("--turns", type=int, default=10)
    args = parser.parse_args()
    print(describe_machine())
    torch.manual_seed(0)
    experts, top, hidden, inner = map(int, args.model.split(","))
    for tokens in args.tokens:
        for make in (dispatched, adapted):
            with torch.device(DEVICE):
                steps = make(experts, top, hidden, inner, tokens)
            report(f"{tokens} tokens", steps, args.turns)


if __name__ == "__main__":
    main()
