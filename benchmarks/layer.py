#!/usr/bin/env python3
"""Times a whole block of experts of transformers: with gg, and with its own grouped_mm.

The block has a real model's sizes, random weights and skewed routing. Training steps run eagerly,
and decode steps replay a CUDA graph. "bmm" is a ceiling: the block's matrix products alone, on
evenly loaded experts. Each contestant is checked against a loop in float32.

A --variant is gg with entries of its kernels' configs pinned: "dh:stages=3,band=2;dx:cluster=1".
"""

import argparse
import functools
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import Qwen3MoeConfig
from transformers.models.qwen3_moe.modeling_qwen3_moe import Qwen3MoeExperts

import gg.transformers
from gg.bench._options import config as parse_config
from gg.bench._race import DEVICE, Run, Turns, race
from gg.bench._tuning import pinning

Configs = dict[str, dict[str, int | str]]


class Model(NamedTuple):
    experts: int
    top: int
    hidden: int
    inner: int
    tokens: int
    """In a training step."""


MODELS = {
    "qwen3-30b": Model(128, 8, 2048, 768, 8192),
    "olmoe": Model(64, 8, 2048, 1024, 8192),
    "deepseek-v2-lite": Model(64, 6, 2048, 1408, 8192),
    "mixtral-8x7b": Model(8, 2, 4096, 14336, 4096),
}
KERNELS = ("up", "down", "dh", "dw_down", "dw_up", "dx")
DECODE_TOKENS = (1, 16)
TOLERANCE = 1e-2
PEER = "grouped_mm"


def parse_variant(text: str) -> Configs:
    configs: Configs = {}
    for piece in text.split(";"):
        kernel, _, entries = piece.partition(":")
        if kernel not in KERNELS:
            raise argparse.ArgumentTypeError(
                f"{piece!r} is not KERNEL:KEY=VALUE; the kernels are {', '.join(KERNELS)}"
            )
        configs[kernel] = parse_config(entries)
    return configs


def parse_model(text: str) -> tuple[str, Model]:
    if text in MODELS:
        return text, MODELS[text]
    if not re.fullmatch(r"[1-9]\d*(,[1-9]\d*){4}", text):
        raise argparse.ArgumentTypeError(f"give one of {', '.join(MODELS)}, or five sizes")
    return text, Model(*map(int, text.split(",")))


def make_block(model: Model) -> Any:
    config = Qwen3MoeConfig(
        num_experts=model.experts, hidden_size=model.hidden, moe_intermediate_size=model.inner
    )
    with DEVICE:
        block = Qwen3MoeExperts(config).bfloat16()
    for weight in block.parameters():
        torch.nn.init.normal_(weight, std=weight.shape[-1] ** -0.5)
    return block


class Step:
    """A block's work on one batch, under any implementation."""

    def __init__(self, block: Any, top: int, tokens: int, train: bool) -> None:
        self.block, self.train = block, train
        experts, _, hidden = block.gate_up_proj.shape
        x, self.dout = torch.randn(2, tokens, hidden, device=DEVICE, dtype=torch.bfloat16)
        scores = torch.randn(tokens, experts) + 0.3 * torch.randn(experts)
        weights, self.ids = scores.to(DEVICE).topk(top)
        inputs = x.detach(), weights.softmax(-1).bfloat16()
        self.leaves = [*(t.requires_grad_() for t in inputs), *block.parameters()]

    def forward(self, name: str) -> Any:
        self.block.config._experts_implementation = name
        return self.block(self.leaves[0], self.ids, self.leaves[1])

    def __call__(self, name: str, configs: Configs) -> list[Tensor]:
        with pinning(configs), torch.set_grad_enabled(self.train):
            out = self.forward(name)
            return [out, *(torch.autograd.grad(out, self.leaves, self.dout) if self.train else ())]

    def reference(self) -> list[Tensor]:
        x, weights, w_up, w_down = leaves = [t.detach().float() for t in self.leaves]
        for leaf in leaves:
            leaf.requires_grad_(self.train)
        out = torch.zeros_like(x)
        for expert, (up, down) in enumerate(zip(w_up.unbind(), w_down.unbind(), strict=True)):
            tokens, choices = torch.where(self.ids == expert)
            y = self.block._apply_gate(x[tokens] @ up.T) @ down.T
            out.index_add_(0, tokens, weights[tokens, choices, None] * y)
        grads = torch.autograd.grad(out, leaves, self.dout.float()) if self.train else ()
        return [out.detach(), *grads]

    def ceiling(self) -> Run:
        used = len(self.ids.unique())
        rows = round(self.ids.numel() / used)
        ws = [w.detach()[:used].requires_grad_(self.train) for w in self.leaves[2:]]
        xs = [w.new_empty(used, rows, w.shape[2]).normal_().requires_grad_(self.train) for w in ws]
        douts = [w.new_empty(used, rows, w.shape[1]).normal_() for w in ws]

        def run() -> object:
            ys = [torch.bmm(x, w.mT) for x, w in zip(xs, ws, strict=True)]
            return torch.autograd.grad(ys, xs + ws, douts) if self.train else ys

        return run

    def kept_mib(self, name: str) -> float:
        before = torch.cuda.memory_allocated()
        out = self.forward(name)
        return float(torch.cuda.memory_allocated() - before - out.nbytes) / 2**20


def fault_of(run: Callable[[], list[Tensor]], wanted: list[Tensor]) -> str:
    try:
        found = run()
    except gg.CompileError as error:
        return "does not compile: " + str(error).splitlines()[0]
    names = "out", "dx", "dweights", "dw_up", "dw_down"
    wrong = [
        name
        for name, got, want in zip(names, found, wanted, strict=False)
        if not (got - want).norm() <= TOLERANCE * want.norm()
    ]
    return f"is WRONG in {', '.join(wrong)}" if wrong else ""


def kernel_times(run: Run, repeats: int = 10) -> str:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(repeats):
            run()
        torch.cuda.synchronize()
    times: dict[str, float] = {}
    for event in profile.key_averages():
        name = re.sub(r"^gg_(moe_)?", "", event.key) if event.key.startswith("gg_") else "other"
        times[name] = times.get(name, 0) + event.self_device_time_total / repeats
    return "  ".join(f"{name} {us:.1f}" for name, us in times.items() if us)


def measure(title: str, step: Step, variants: dict[str, Configs], options: Any) -> None:
    runs: dict[str, Any] = {PEER: functools.partial(step, PEER, {})}
    runs |= {name: functools.partial(step, "gg", configs) for name, configs in variants.items()}
    wanted = step.reference()
    faults = {name: fault_of(run, wanted) for name, run in runs.items()}
    del wanted
    runs = {name: run for name, run in runs.items() if not faults[name]} | {"bmm": step.ceiling()}
    turns = Turns(20 if step.train else 3, options.turns)
    us = race({name: [run] for name, run in runs.items()}, turns, graphed=not step.train)

    cells = [f"{name} {t:.0f} us ({us.get(PEER, t) / t:.2f}x)" for name, t in us.items()]
    if step.train and DEVICE.type == "cuda":
        cells += [f"| {name} keeps {step.kept_mib(name):.0f} MiB" for name in (PEER, "gg")]
    print(title, *cells, sep="  ", flush=True)
    for name, fault in faults.items():
        if fault:
            print(f"    {name} {fault}")
        elif options.kernels and name != PEER:
            print(f"    {name:3} {kernel_times(runs[name])}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    sizes = "a name, or " + ",".join(Model._fields)
    parser.add_argument("--model", action="append", type=parse_model, help=f"{sizes}; repeatable")
    parser.add_argument("--phase", choices=("train", "decode"), help="by default both")
    parser.add_argument("--variant", action="append", type=parse_variant, help="repeatable")
    parser.add_argument("--kernels", action="store_true", help="print each kernel's microseconds")
    parser.add_argument("--turns", type=int, default=8, help="that each contestant gets")
    options = parser.parse_args()
    if options.kernels and DEVICE.type != "cuda":
        parser.error("--kernels needs a GPU")

    gg.transformers.register()
    torch.manual_seed(0)
    variants: dict[str, Configs] = {"gg": {}}
    variants |= {f"v{i}": v for i, v in enumerate(options.variant or (), 1)}
    models = dict(options.model or MODELS)

    def phases(model: Model) -> list[tuple[str, int]]:
        every = [("train", model.tokens), *(("decode", tokens) for tokens in DECODE_TOKENS)]
        return [each for each in every if options.phase in (None, each[0])]

    print(torch.cuda.get_device_name() if DEVICE.type == "cuda" else "CPU", torch.__version__)
    for name, model in models.items():
        block = make_block(model)
        for phase, tokens in phases(model):
            step = Step(block, model.top, tokens, phase == "train")
            measure(f"{name:17} {phase:6} {tokens:5}", step, variants, options)


if __name__ == "__main__":
    main()
