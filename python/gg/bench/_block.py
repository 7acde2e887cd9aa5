"""`gg-bench --block`: the whole expert block, beside its floor and transformers' own."""

import argparse
import functools
import importlib.util
import statistics
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

import gg.torch
from gg.bench._problem import describe_machine, free_bytes
from gg.bench._race import DEVICE, LONG_TURNS, SHORT_TURNS, race
from gg.bench._results import Result, Table
from gg.bench._workloads import BLOCK_FORMATS, FORMATS, MODELS, Model

Routing = tuple[Tensor, Tensor, Tensor]
Block = Callable[[Tensor, Tensor, Tensor], Tensor]

# What an H100 sustains. No other device gets a floor.
BYTES_A_SECOND, BF16_FLOPS, FP8_FLOPS = 3.0e12, 700e12, 1300e12
# Few tokens take turns among so many routings, or their weights would stay in the cache.
ROUTINGS, FEW_TOKENS = 16, 16
CHECKED_TOKENS, TOLERANCE = 64, 0.015


def _route(model: Model, tokens: int) -> Routing:
    with DEVICE:
        scores = torch.randn(tokens, model.experts) + 0.3 * torch.randn(model.experts)
        chosen, ids = scores.topk(model.top)
        return torch.randn(tokens, model.hidden).bfloat16(), ids, chosen.softmax(-1)


def _reference(up: Tensor, down: Tensor, routing: Routing) -> Tensor:
    x, ids, weights = (part[:CHECKED_TOKENS] for part in routing)
    result = torch.zeros_like(x, dtype=torch.float32)
    for expert in ids.unique().tolist():
        gate, value = (x.float() @ up[expert].float().T).chunk(2, 1)
        rows = (torch.nn.functional.silu(gate) * value) @ down[expert].float().T
        result += (weights * (ids == expert)).sum(1, keepdim=True) * rows
    return result


def _transformers(model: Model, up: Tensor, down: Tensor) -> Block:
    from transformers.models.qwen3_moe import modeling_qwen3_moe as qwen

    modeling: Any = qwen
    config = modeling.Qwen3MoeConfig(
        num_experts=model.experts, hidden_size=model.hidden, moe_intermediate_size=model.inner
    )
    config._experts_implementation = "grouped_mm"
    with torch.device("meta"):
        experts = modeling.Qwen3MoeExperts(config)
    experts.gate_up_proj, experts.down_proj = (torch.nn.Parameter(w, False) for w in (up, down))
    block: Block = experts
    return block


class BlockMeasurement:
    def __init__(self, args: argparse.Namespace) -> None:
        names = args.block or (list(MODELS) if DEVICE.type == "cuda" else ["8,2,256,128"])
        self.models = {name: Model.parse(name) for name in names}
        self.formats = [args.format] if args.format else BLOCK_FORMATS
        self.tokens = args.tokens or [1, 16, 256, 4096 if DEVICE.type == "cuda" else 1024]
        turns = LONG_TURNS if args.sustained else SHORT_TURNS._replace(each=8)
        self.turns = turns._replace(each=args.turns or turns.each)
        self.machine, self.notes = describe_machine(), list[str]()

    def run(self) -> Iterator[Result]:
        """Prints the table as it goes."""
        names = (self._name(model, "fp8", max(self.tokens)) + "  " for model in self.models)
        table = Table(names, ["torch", "gg", "gg-a8", "floor"])
        print(self.machine, table.header(), sep="\n", flush=True)
        for name, model in self.models.items():
            try:
                for result in self._time_model(name, model):
                    print(table.row(result), flush=True)
                    yield result
            except torch.OutOfMemoryError:
                self.notes.append(f"{name} is left out: it needs more memory than is free")

    @staticmethod
    def _name(model: str, format: str, tokens: int) -> str:
        return f"{model}.{format}.{tokens}"

    def _time_model(self, name: str, model: Model) -> Iterator[Result]:
        size = 3 * model.hidden * model.inner
        # With a quantized copy, and each routed row's values. The host would kill the process.
        rows = max(self.tokens) * model.top
        if 4 * size * model.experts + 8 * rows * (model.hidden + model.inner) > free_bytes():
            raise torch.OutOfMemoryError
        up, down = (
            torch.randn(model.experts, n, k, device=DEVICE, dtype=torch.bfloat16).mul_(k**-0.5)
            for n, k in ((2 * model.inner, model.hidden), (model.hidden, model.inner))
        )
        rival = {}
        if importlib.util.find_spec("transformers"):
            rival["torch"] = _transformers(model, up, down)
        elif not self.notes:
            self.notes.append("torch is left out (-): it needs transformers")
        for format in self.formats:
            blocks = rival | self._contestants(model, format, up, down)
            for tokens in self.tokens:
                routings = [
                    _route(model, tokens) for _ in range(ROUTINGS if tokens <= FEW_TOKENS else 1)
                ]
                us = self._race(blocks, routings, _reference(up, down, routings[0]), format)
                used = statistics.fmean(len(ids.unique()) for _, ids, _ in routings)
                flops, moved = 2 * size * tokens * model.top, round(2 * size * used)
                if "H100" in self.machine:
                    share = FORMATS[format].share if format in FORMATS else 1
                    rate = FP8_FLOPS if "gg-a8" in blocks else BF16_FLOPS
                    us["floor"] = 1e6 * max(moved * share / BYTES_A_SECOND, flops / rate)
                names = self._name(name, format, tokens), "block", "fwd"
                sizes = model.experts, tokens * model.top, model.hidden, model.inner
                yield Result(*names, flops, moved, us, format, self.machine, *sizes)

    def _contestants(self, model: Model, format: str, up: Tensor, down: Tensor) -> dict[str, Block]:
        stored = FORMATS.get(format)
        w_up, w_down = (
            (gg.torch.quantize(w, stored.weights) if stored else w).mT for w in (up, down)
        )
        choices: dict[str, Any] = {"gg": {}}
        if format in ("fp8", "mxfp4"):
            choices["gg-a8"] = {"token_format": "fp8_1x128"}
        for options in choices.values():
            gg.torch.warm_up(
                *_route(model, 1), w_up, w_down, max_tokens=max(self.tokens), **options
            )
        block = functools.partial(gg.torch.moe, w_up=w_up, w_down=w_down)
        return {name: functools.partial(block, **options) for name, options in choices.items()}

    def _race(
        self, blocks: dict[str, Block], routings: list[Routing], want: Tensor, format: str
    ) -> dict[str, float | None]:
        runs = {}
        for name, block in blocks.items():
            # Three matrices have been rounded.
            quantized = name != "torch" and format in FORMATS
            tolerance = 1.5 * FORMATS[format].tolerance if quantized else TOLERANCE
            if (block(*routings[0])[:CHECKED_TOKENS] - want).norm() <= tolerance * want.norm():
                runs[name] = [functools.partial(block, *routing) for routing in routings]
        return dict.fromkeys(blocks) | race(runs, self.turns)
