#!/usr/bin/env python3
"""Trains a small mixture-of-experts language model three ways, on memory that is filled with NaN.

The models start alike and see the same text. They differ in how their experts run: in a plain loop,
as grouped products on rows laid out as torchtitan does, and as gg's fused block.
"""

import copy
import inspect
import textwrap
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import gg.torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
EXPERTS, TOP, HIDDEN, INNER = 32, 2, 64, 48
VOCABULARY, BATCH, LENGTH, STEPS = 256, 4, 32, 60
ALIGNMENT = 8
TOLERANCE = 0.02

Experts = Callable[[Tensor, Tensor, Tensor, Tensor, Tensor], Tensor]


def swiglu(h: Tensor) -> Tensor:
    gate, up = h.chunk(2, -1)
    return F.silu(gate) * up


def loop(x: Tensor, ids: Tensor, weights: Tensor, w_up: Tensor, w_down: Tensor) -> Tensor:
    out = torch.zeros_like(x)
    for expert, (up, down) in enumerate(zip(w_up, w_down, strict=True)):
        tokens, choices = torch.where(ids == expert)
        y = swiglu(x[tokens] @ up) @ down
        out = out.index_add(0, tokens, weights[tokens, choices, None] * y)
    return out


def aligned_groups(x: Tensor, ids: Tensor, weights: Tensor, w_up: Tensor, w_down: Tensor) -> Tensor:
    """Groups are padded with zeros to multiples of 8 rows, in a buffer that fits any routing."""
    chosen = F.one_hot(ids.flatten(), EXPERTS)
    sizes = (chosen.sum(0) + ALIGNMENT - 1) // ALIGNMENT * ALIGNMENT
    offs = sizes.cumsum(0)
    places = ((offs - sizes + chosen.cumsum(0) - 1) * chosen).sum(1)

    rows = x.new_empty(ids.numel() + EXPERTS * ALIGNMENT, HIDDEN)
    covered = torch.arange(len(rows), device=x.device) < offs[-1]
    rows = rows.masked_fill(covered[:, None], 0)  # The spare rows keep what the memory held.
    rows = rows.index_copy(0, places, x.repeat_interleave(TOP, 0))
    h = gg.torch.grouped_mm(rows, w_up, offs=offs)
    y = gg.torch.grouped_mm(swiglu(h), w_down, offs=offs)
    return (weights[..., None] * y[places].view(-1, TOP, HIDDEN)).sum(1)


class Model(nn.Module):
    """One layer of attention and experts, which predicts the next byte."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, HIDDEN)
        self.positions = nn.Parameter(0.1 * torch.randn(LENGTH, HIDDEN))
        self.attention = nn.Linear(HIDDEN, 3 * HIDDEN, bias=False)
        self.router = nn.Linear(HIDDEN, EXPERTS)
        self.w_up = nn.Parameter(torch.randn(EXPERTS, HIDDEN, 2 * INNER) / HIDDEN**0.5)
        self.w_down = nn.Parameter(torch.randn(EXPERTS, INNER, HIDDEN) / INNER**0.5)
        self.head = nn.Linear(HIDDEN, VOCABULARY, bias=False)

    def forward(self, text: Tensor, experts: Experts) -> tuple[Tensor, int]:
        """The loss, and how many experts got no token. Nothing keeps the router balanced."""
        x = self.embedding(text[:, :-1]) + self.positions
        q, k, v = self.attention(F.rms_norm(x, [HIDDEN])).chunk(3, -1)
        x = (x + F.scaled_dot_product_attention(q, k, v, is_causal=True)).flatten(0, 1)
        normed = F.rms_norm(x, [HIDDEN])
        weights, ids = self.router(normed).softmax(-1).topk(TOP)
        x = x + experts(normed, ids, weights, self.w_up, self.w_down)
        loss = F.cross_entropy(self.head(F.rms_norm(x, [HIDDEN])), text[:, 1:].flatten())
        return loss, EXPERTS - len(ids.unique())


def train(model: Model, experts: Experts, batches: Tensor) -> list[tuple[float, int]]:
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    history = []
    for text in batches:
        loss, empty = model(text, experts)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        history.append((loss.item(), empty))
    return history


def main() -> None:
    torch.manual_seed(0)
    # In this mode PyTorch fills all that it allocates with NaN, so an unwritten element would show.
    torch.use_deterministic_algorithms(True, warn_only=True)
    text = torch.tensor(list(inspect.getsource(textwrap).encode()))
    starts = torch.randint(len(text) - LENGTH, (STEPS, BATCH, 1))
    batches = text[starts + torch.arange(LENGTH + 1)].to(DEVICE)

    model = Model().to(DEVICE)
    ways: list[Experts] = [loop, aligned_groups, gg.torch.moe]
    histories = [train(copy.deepcopy(model), way, batches) for way in ways]
    print("step     loop  aligned    fused  empty experts")
    for step, row in enumerate(zip(*histories, strict=True)):
        losses = [loss for loss, _ in row]
        if step % 10 == 0 or step == STEPS - 1:
            print(f"{step:4}", *(f"{loss:8.4f}" for loss in losses), f"{row[1][1]:14}")
        if not all(abs(loss - losses[0]) <= TOLERANCE for loss in losses):
            raise SystemExit(f"at step {step} the losses part: {losses}")


if __name__ == "__main__":
    main()
