"""One rank's part of the test of DTensors. Each call must agree with that on whole tensors."""

import os
import sys

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Partial, Replicate, Shard, distribute_tensor

from gg.torch import experts, grouped_mm, masked_grouped_mm, moe

dist.init_process_group(
    "gloo", sys.argv[1].partition("=")[2], rank=int(os.environ["RANK"]), world_size=2
)
mesh = init_device_mesh("cpu", (2,))
torch.manual_seed(0)


def check(function, tensors, dims, placement, compiled=False):
    whole = [t.clone().requires_grad_(t.is_floating_point()) for t in tensors]
    spread = [
        distribute_tensor(t, mesh, [Replicate() if dim is None else Shard(dim)])
        for t, dim in zip(whole, dims, strict=True)
    ]
    run = torch.compile(function, fullgraph=True, backend="aot_eager") if compiled else function
    got, want = run(*spread), function(*whole)
    assert got.placements == (placement,), (dims, got.placements)
    dout = torch.randn_like(want)
    got.full_tensor().backward(dout)
    want.backward(dout)
    pairs = [
        (t.grad, other.grad) for t, other in zip(spread, whole, strict=True) if t.requires_grad
    ]
    for found, wanted in [(got, want), *pairs]:
        torch.testing.assert_close(found.full_tensor(), wanted, atol=1e-3, rtol=1e-3)


# No size divides evenly but the experts'.
x, w, bias = torch.randn(9, 13), torch.randn(4, 13, 7), torch.randn(4, 7)
offs, counts = torch.tensor([2, 2, 5, 8]), torch.tensor([1, 0, 3, 2])
stack, down = torch.randn(4, 3, 13), torch.randn(4, 7, 13)


def forward(x, w, offs, bias=None):
    return grouped_mm(x, w, offs=offs, bias=bias)


check(forward, (x, w, offs, bias), (None, 2, None, 1), Shard(1))
check(forward, (x, w, offs), (1, 1, None), Partial(), compiled=True)
check(forward, (x, w, offs, bias), (0, 0, 0, None), Replicate())
check(forward, (x.T, torch.randn(9, 7), offs), (0, None, None), Shard(1))
check(masked_grouped_mm, (stack, w, counts), (0, 0, None), Shard(0))
check(
    lambda x, w, offs: torch.ops.gg.grouped_mm(x, w, offs, None, None, None, False),
    (x, w, offs),
    (None, 2, None),
    Shard(1),
)

routed = x, torch.randint(-1, 5, (9, 2)), torch.rand(9, 2), w, torch.randn_like(w), down


def block(x, ids, weights, gate, up, down):
    return moe(x, ids, weights, (gate, up), down)


check(block, routed, (0, 0, 0, None, None, None), Shard(0))
check(block, routed, (None, None, None, 0, 0, 0), Partial(), compiled=True)
check(block, routed, (None, None, None, 2, 2, 1), Partial())
both = torch.cat(routed[3:5], 2)
check(moe, (*routed[:3], both, down), (None, None, None, 2, 1), Replicate())
check(lambda *t: experts(*t[:3], counts=t[3]), (stack, both, down, counts), (0, 0, 0, 0), Shard(0))
dist.destroy_process_group()
print("all agree")
