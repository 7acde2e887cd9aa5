"""torchtitan's block of experts on `gg.torch.experts`, under FSDP2 and expert parallelism.

    torchrun --standalone --nproc-per-node 2 examples/torchtitan_experts.py

It is written for torchtitan 0.2.2. Each rank checks its result and gradients against torchtitan's
own loop over the experts, on all ranks' tokens.
"""

import copy
import functools
from typing import Any

import torch
import torch.distributed as dist
from ranks import join
from torch import Tensor
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor.parallel import parallelize_module
from torchtitan.distributed.expert_parallel import ExpertParallel
from torchtitan.models.moe import moe as titan
from torchtitan.models.moe import utils

import gg.torch

EXPERTS, TOP, HIDDEN, INNER, TOKENS = 4, 2, 64, 32, 24
TOLERANCE = 0.02


def forward(self: Any, x: Tensor, num_tokens_per_expert: Tensor) -> Tensor:
    """In place of `GroupedExperts.forward`. This is all that a training script needs."""
    gate, up, down = (w.bfloat16().mT for w in (self.w1, self.w3, self.w2))
    offs = num_tokens_per_expert.cumsum(0, dtype=torch.int32)
    return gg.torch.experts(x.bfloat16(), (gate, up), down, offs=offs).type_as(x)


class Experts(titan.GroupedExperts):  # type: ignore[misc]
    forward = forward


def compare(case: str, device: torch.device) -> None:
    ranks, rank = dist.get_world_size(), dist.get_rank()
    torch.manual_seed(0)
    settings = titan.MoEArgs(EXPERTS, num_shared_experts=0, top_k=TOP, use_grouped_mm=False)
    theirs = titan.MoE(settings, HIDDEN, INNER)
    for weight in theirs.parameters():
        torch.nn.init.normal_(weight, std=0.2)
    x, dout = torch.randn(2, ranks, TOKENS, HIDDEN).to(device)
    ours = copy.deepcopy(theirs.to(device))
    ours.experts.__class__ = Experts
    if case == "expert parallelism":
        mesh = init_device_mesh(device.type, (ranks,), mesh_dim_names=("ep",))
        parallelize_module(ours.experts, mesh, ExpertParallel())
    apart = set(ours.experts.parameters()) if case == "expert parallelism" else None
    fully_shard(ours, mesh=init_device_mesh(device.type, (ranks,)), ignored_params=apart)

    want, got = theirs(x), ours(x[rank, None])
    want.backward(dout)
    got.backward(dout[rank, None])
    pairs = {"out": (got[0], want[rank])}
    for (name, own), other in zip(ours.named_parameters(), theirs.parameters(), strict=True):
        # FSDP takes the mean over the ranks.
        pairs[name] = own.grad.full_tensor() * (1 if apart and own in apart else ranks), other.grad
    for name, (found, wanted) in pairs.items():
        if not (found - wanted).norm() <= TOLERANCE * wanted.norm():
            raise SystemExit(f"rank {rank}, {case}: {name} is wrong")
    print(f"rank {rank}, {case}: the result and {len(pairs) - 1} gradients agree")


def main() -> None:
    device = join(__doc__)
    if device.type == "cpu":
        run_torchtitan_on_cpu()
    for case in ("FSDP2", "expert parallelism"):
        compare(case, device)
    dist.destroy_process_group()


def run_torchtitan_on_cpu() -> None:
    """Its dispatch takes a Triton kernel, and its router a histogram that only GPUs have."""
    utils.generate_permute_indices = functools.partial(utils.generate_permute_indices, use_cpu=True)
    torch.histc = lambda ids, bins, min, max: ids.bincount(minlength=bins)  # type: ignore[assignment, misc]


if __name__ == "__main__":
    main()
