#!/usr/bin/env python3
"""Time vLLM's expert layer with its own kernels and with the plugin, from CUDA graphs.

"moe" is vLLM's router followed by gg.torch.moe on the same weights. "differs" is the relative
difference between the layer's two results.
"""

import argparse
import functools
import os
from typing import Any

import torch
from torch import Tensor

import gg.torch
import gg.vllm
from gg.bench._block import FEW_TOKENS, ROUTINGS
from gg.bench._race import SHORT_TURNS, race
from gg.bench._workloads import Model
from vllm_setup import CONFIGS, DEVICE, finish_loading, make_layer, one_rank


def random_like(name: str, like: Tensor, hidden: int) -> Tensor:
    """A parameter, such that a layer's values stay near 1."""
    size = hidden**-0.5
    if "scale_2" in name or "input_scale" in name:
        return torch.full_like(like, size / 3)
    if "scale" in name and like.dtype == torch.uint8:
        return torch.randint_like(like, 118, 122)
    if "scale" in name:
        unit = 1 if like.dtype == torch.float8_e4m3fn else size / 4
        return (unit * (1 + torch.rand_like(like, dtype=torch.float32))).to(like.dtype)
    if not like.is_floating_point():
        return torch.randint_like(like.view(torch.uint8), 256).view(like.dtype)
    values = torch.randn_like(like, dtype=torch.bfloat16)
    return (values * (4 if like.dtype == torch.float8_e4m3fn else size)).to(like.dtype)


def make_layers(model: Model, format: str) -> tuple[Any, Any]:
    """Without the plugin and with it. MXFP4 has gpt-oss's biases and activation."""
    options: dict[str, Any] = (
        {"has_bias": True, "activation": "swigluoai"} if format == "mxfp4" else {}
    )
    options |= {"num_experts": model.experts, "top_k": model.top}
    options |= {"hidden_size": model.hidden, "intermediate_size": model.inner}
    own, served = (make_layer(CONFIGS[format], plugin, **options) for plugin in (False, True))
    for name, one in served.named_parameters():
        one.copy_(random_like(name, one, model.hidden))
        own.get_parameter(name)[tuple(map(slice, one.shape))] = one  # Its own may be padded.
    return finish_loading(own), finish_loading(served)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", nargs="+", default=["qwen3-30b", "gpt-oss-20b"])
    parser.add_argument("--format", nargs="+", default=list(CONFIGS), choices=CONFIGS)
    parser.add_argument("--tokens", nargs="+", default=[1, 16, 256, 4096], type=int)
    args = parser.parse_args()
    os.environ["GG_VLLM"] = "1"
    gg.vllm.register()
    with one_rank(max(args.tokens)), torch.no_grad():
        for name in args.model:
            for format in args.format:
                model = Model.parse(name)
                # At other sizes vLLM's own layer fails in these two.
                if format not in ("fp8", "int4") or model.inner % 128 == 0:
                    compare(f"{name} {format}", model, *make_layers(model, format), args.tokens)


def compare(title: str, model: Model, own: Any, served: Any, counts: list[int]) -> None:
    arguments = served.routed_experts.quant_method.moe_kernel.fused_experts.arguments()

    def bare(x: Tensor, logits: Tensor) -> Tensor:
        weights, ids = served.router.select_experts(x, logits)
        return gg.torch.moe(x, ids, weights, **arguments)

    for tokens in counts:
        batches = [
            [
                torch.randn(tokens, n, device=DEVICE).bfloat16()
                for n in (model.hidden, model.experts)
            ]
            for _ in range(ROUTINGS if tokens <= FEW_TOKENS else 1)
        ]
        got, want = (layer(*batches[0]).float() for layer in (served, own))
        layers = {"vllm": own, "plugin": served, "moe": bare}
        runs = {
            who: [functools.partial(run, *one) for one in batches] for who, run in layers.items()
        }
        found = race(runs, SHORT_TURNS._replace(each=12))
        times = "  ".join(f"{who} {us:7.1f} us" for who, us in found.items())
        differs = (got - want).norm() / want.norm()
        print(f"{title:20} {tokens:5} tokens  {times}  differs {differs:.4f}", flush=True)


if __name__ == "__main__":
    main()
