#!/usr/bin/env python3
"""A block whose experts are spread over several processes, checked against one process.

    torchrun --standalone --nproc-per-node 2 examples/expert_parallel.py

Every buffer has a fixed shape, so no rank waits to learn how many tokens it gets. A buffer's spare
rows are never filled in: their ids name no expert, so gg does not read them.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from ranks import join
from torch import Tensor

import gg.torch

TOKENS, TOP, EXPERTS_OF_A_RANK, HIDDEN, INNER = 37, 2, 6, 64, 48
TOLERANCE = 1e-2


class Exchange(torch.autograd.Function):
    """Sends the r-th part of a buffer's rows to rank r. The gradients come back the same way."""

    @staticmethod
    def forward(ctx: Any, sent: Tensor) -> Tensor:
        received = sent.new_empty(sent.shape)
        dist.all_to_all_single(received, sent.contiguous())
        return received

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return exchange(grad)


exchange: Callable[[Tensor], Tensor] = Exchange.apply


def expert_parallel_moe(
    x: Tensor, ids: Tensor, weights: Tensor, w_up: Tensor, w_down: Tensor, capacity: int
) -> Tensor:
    """`gg.torch.moe` of this rank's tokens, where rank r holds the r-th part of the experts.

    A token travels once to each rank that holds some of its experts. Each pair of ranks has room
    for `capacity` tokens, and any more are dropped; a capacity of `len(x)` drops none.
    """
    ranks, local_experts = dist.get_world_size(), len(w_up)
    rank = torch.arange(ranks, device=x.device)[:, None]
    wanted = (ids // local_experts == rank[..., None]).any(-1)  # [ranks, tokens]
    slot = wanted.cumsum(1) - 1
    rows = ranks * capacity  # What is not sent lands in one more row, which is cut off.
    places = torch.where(wanted & (slot < capacity), rank * capacity + slot, rows).flatten()

    def send(values: Tensor, spare: float) -> Tensor:
        buffer = values.new_full((rows + 1, values.shape[1]), spare)
        return exchange(buffer.index_copy(0, places, values.repeat(ranks, 1))[:-1])

    # NaN stands for whatever the memory held. Ids of other ranks' experts fall outside this one's.
    local_ids = send(ids, -1) - dist.get_rank() * local_experts
    results = gg.torch.moe(send(x, torch.nan), local_ids, send(weights, torch.nan), w_up, w_down)
    returned: Tensor = torch.nn.functional.pad(exchange(results), (0, 0, 0, 1))
    return returned[places].view(ranks, *x.shape).sum(0)


def compare(case: str, experts_in_use: int, device: torch.device) -> None:
    """Every rank makes all the data, computes the whole block alone, and then its share."""
    ranks, rank = dist.get_world_size(), dist.get_rank()
    tokens, experts = ranks * TOKENS, ranks * EXPERTS_OF_A_RANK
    torch.manual_seed(0)
    weights, ids = torch.randn(tokens, experts_in_use).softmax(-1).to(device).topk(TOP)
    x, dout = torch.randn(2, tokens, HIDDEN)
    w_up = torch.randn(experts, HIDDEN, 2 * INNER) / HIDDEN**0.5
    w_down = torch.randn(experts, INNER, HIDDEN) / INNER**0.5
    dout, *whole = (t.to(device, torch.bfloat16) for t in (dout, x, weights, w_up, w_down))

    def share(tensor: Tensor) -> Tensor:
        return tensor.detach().chunk(ranks)[rank]

    x, weights, w_up, w_down = leaves = [t.requires_grad_() for t in whole]
    out = gg.torch.moe(x, ids, weights, w_up, w_down)
    wanted = [share(t).float() for t in (out, *torch.autograd.grad(out, leaves, dout))]
    x, weights, w_up, w_down = leaves = [share(t).requires_grad_() for t in whole]
    out = expert_parallel_moe(x, share(ids), weights, w_up, w_down, capacity=TOKENS)
    found = out.detach(), *torch.autograd.grad(out, leaves, share(dout))

    names = "out", "dx", "dweights", "dw_up", "dw_down"
    for name, got, want in zip(names, found, wanted, strict=True):
        if not (got - want).norm() <= TOLERANCE * want.norm():
            raise SystemExit(f"rank {rank}, {case}: {name} is wrong")
    received = int((ids // EXPERTS_OF_A_RANK == rank).any(-1).sum())
    print(f"rank {rank}, {case}: received {received} tokens; result and gradients agree")


def main() -> None:
    device = join(__doc__)
    compare("all experts in use", dist.get_world_size() * EXPERTS_OF_A_RANK, device)
    compare("only the first rank's in use", EXPERTS_OF_A_RANK, device)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
