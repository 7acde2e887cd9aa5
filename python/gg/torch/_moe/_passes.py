"""The fused forward and backward passes on real tensors: planned once, then only looked up."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from gg._library import api
from gg._memory_cache import cache, compile_all
from gg.torch._call import _environment
from gg.torch._device import Place
from gg.torch._layout import VECTOR_BYTES
from gg.torch._moe._block import TENSORS, Block, Needs
from gg.torch._moe._kernels import Choices, as_columns, is_column_major, write_kernels
from gg.torch._moe._product import aligned_rows, empty_rows
from gg.torch._rows import combine, route, sum_rows, write_ahead

# Forgetting a plan costs a new one, not a compile.
MAX_PLANS = 1 << 10
_plans: dict[tuple[Any, ...], "Plan"] = {}
_choices = Choices()


@contextlib.contextmanager
def choosing(choices: Choices) -> Iterator[None]:
    """For gg's own benchmarks and tests. It holds for all threads, autograd's among them."""
    global _choices
    before, _choices = _choices, choices
    try:
        yield
    finally:
        _choices = before


class Plan:
    """The kernels of both passes, compiled side by side."""

    def __init__(self, block: Block, needs: Needs, expected_rows: int) -> None:
        self.choices, place = _choices, Place.of(block.x.device)
        self.current_stream, self.device_index = place.current_stream, place.device.index
        self.groups = block.w_up.shape[0]
        self.kernels = write_kernels(block, needs, expected_rows, self.choices)
        target, emulate = place.target()
        irs = [kernel.ir for kernel in self.kernels.values()]
        rows = empty_rows(torch.empty(0, device="meta"), block.x.shape, block.x.dtype)
        irs += write_ahead(block.ids, self.groups, block.weights, rows, any(needs))
        compiled = compile_all(irs, target=target, emulate=emulate)
        for kernel, code in zip(self.kernels.values(), compiled, strict=False):
            kernel.bind(code, place.device, block.ids.shape[1])


def _plan(block: Block, needs: Needs) -> Plan:
    x, (tokens, top) = block.x, block.ids.shape
    expected_rows = api.ggRepresentativeRows(tokens * top, block.w_up.shape[0])
    key = (
        x.dtype, x.device, top, expected_rows, needs, block[TENSORS:], _choices,
        _environment.get(b"GG_TARGET"), _environment.get(b"GG_EMULATE"),
        *[
            t if t is None else (t.shape, t.stride(), t.dtype, t.data_ptr() % VECTOR_BYTES)
            for t in block[2:6] + block[7:11]
        ],
    )  # fmt: skip
    if plan := _plans.get(key):
        cache.hits += 1
        return plan
    if len(_plans) >= MAX_PLANS:
        _plans.clear()
    plan = _plans[key] = Plan(block, needs, expected_rows)
    return plan


class _Pass:
    """Launches a plan's kernels for one routing."""

    def __init__(self, plan: Plan, offsets: Tensor, tokens: Tensor, count: int) -> None:
        self.plan, self.offsets, self.tokens, self.count = plan, offsets, tokens, count
        self.stream = plan.current_stream(plan.device_index)
        self.sorted: Tensor | None = None

    def run(self, name: str, *tensors: Tensor | None) -> list[Tensor]:
        return self.plan.kernels[name](self.count, self.stream, self.offsets, *tensors)

    def rows_of(self, matrix: Tensor, name: str) -> tuple[Tensor, ...]:
        """A matrix with a row for each token, as the kernel of this name takes it."""
        if name not in self.plan.choices.sorted_for:
            return matrix, self.tokens
        if self.sorted is None:
            self.sorted = aligned_rows(combine(matrix, self.tokens[:, None]))
        return (self.sorted,)


def forward(block: Block, needs: Needs) -> tuple[Any, ...]:
    """The result. Where a gradient is needed, also h and the routing."""
    plan, x, keep = _plan(block, needs), block.x, any(needs)
    routing = route(block.ids, plan.groups, block.weights if keep else None)
    work = _Pass(plan, routing.offsets, routing.tokens, len(x))
    up = block.w_up, block.up_scale, block.up_factor, block.bias_up
    down = block.w_down, block.down_scale, block.down_factor, block.bias_down
    a, *h = work.run("up", *work.rows_of(aligned_rows(x), "up"), *up)
    work.sorted, positions = None, routing.positions
    if plan.choices.scatter:
        y = empty_rows(x, (len(a), x.shape[1]), x.dtype)
        work.run("down", a, *down, y, route(block.ids.reshape(-1, 1), plan.groups).tokens)
        places = torch.arange(len(a), dtype=torch.int32, device=x.device).view_as(positions)
        positions = places.where(positions >= 0, -1)
    else:
        (y,) = work.run("down", a, *down)
    del a
    out = combine(y, positions, block.weights)
    return (out, *h, *routing) if keep else (out,)


def backward(block: Block, needs: Needs, dout: Tensor, kept: Sequence[Tensor]) -> list[Tensor]:
    """The gradients that are needed. `kept` is what `forward` returned after its result."""
    plan, dtype = _plan(block, needs), block.x.dtype
    h, offsets, tokens, positions, weights = kept
    work, dout = _Pass(plan, offsets, tokens, len(dout)), aligned_rows(dout)
    found: dict[str, Tensor] = {}

    if "dh" in plan.kernels:
        down = block.w_down if block.down_kind else block.w_down.mT
        inputs = *work.rows_of(dout, "dh"), down, block.down_scale, block.down_factor
        results = work.run("dh", *inputs, aligned_rows(h), weights)
        del inputs
    if needs.weights and block.bias_down is None:
        found["weights"] = sum_rows(results.pop(), positions, block.weights.dtype)
    elif needs.weights and block.bias_down is not None:
        bias = as_columns(block.bias_down, dtype)
        (of_bias,) = work.run("dweights", *work.rows_of(dout, "dweights"), bias)
        total = sum_rows(results.pop(), positions) + sum_rows(of_bias, positions)
        found["weights"] = total.to(block.weights.dtype)
    if needs.w_down:
        (dw,) = work.run("dw_down", *work.rows_of(dout, "dw_down"), results.pop())
        found["w_down"] = dw.mT if is_column_major(block.w_down) else dw
    if needs.bias_down:
        factors = empty_rows(h, (len(h), 1), dtype).copy_(weights[:, None])
        (dbias,) = work.run("dbias_down", factors, *work.rows_of(dout, "dbias_down"))
        found["bias_down"] = dbias[:, 0]

    work.sorted = None
    if needs.w_up:
        (dw,) = work.run("dw_up", *work.rows_of(aligned_rows(block.x), "dw_up"), results[0])
        found["w_up"], work.sorted = dw.mT if is_column_major(block.w_up) else dw, None
    if needs.bias_up:
        ones = empty_rows(h, (len(h), 1), dtype).fill_(1)
        found["bias_up"] = work.run("dbias_up", ones, results[0])[0][:, 0]
    if needs.x:
        up = block.w_up if block.up_kind else block.w_up.mT
        (rows,) = work.run("dx", results.pop(), up, block.up_scale, block.up_factor)
        found["x"] = combine(rows, positions)
    return [found[name] for name in Needs._fields if name in found]
