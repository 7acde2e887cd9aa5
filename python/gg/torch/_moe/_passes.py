"""The fused forward and backward passes on real tensors: planned once, then only looked up."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from gg._library import api
from gg._memory_cache import cache, compile_all
from gg.torch._device import Place
from gg.torch._layout import VECTOR_BYTES, is_column_major
from gg.torch._memory import with_memory
from gg.torch._moe._block import TENSORS, Block, Needs
from gg.torch._moe._kernels import Configs, as_columns, sorted_first, write_kernels
from gg.torch._moe._numbers import split_numbers
from gg.torch._moe._product import aligned_rows, empty_rows
from gg.torch._plans import Plans, environment
from gg.torch._rows import combine, route, sum_rows, write_combine, write_route, write_sum_rows

_plans: Plans["Plan"] = Plans(1 << 10)
_pinned: Configs = ()
_UP, _DOWN = (("w_" + name, name + "_scale", name + "_factor") for name in ("up", "down"))


@contextlib.contextmanager
def pinning(configs: Configs) -> Iterator[None]:
    """For gg's own benchmarks and tests. It holds for all threads, autograd's among them."""
    global _pinned
    before, _pinned = _pinned, configs
    try:
        yield
    finally:
        _pinned = before


class Plan:
    """The kernels of both passes, compiled side by side."""

    def __init__(self, block: Block, needs: Needs, expected_rows: int) -> None:
        place = Place.of(block.x.device)
        self.current_stream, self.device_index = place.current_stream, place.device.index
        self.groups = block.w_up.shape[0]
        self.sorted = sorted_first(block, expected_rows)
        self.kernels = write_kernels(block, needs, expected_rows, _pinned)
        target, emulate = place.target()
        irs = [kernel.ir for kernel in self.kernels.values()] + self._write_row_ops(block, needs)
        compiled = compile_all(irs, target=target, emulate=emulate)
        for kernel, code in zip(self.kernels.values(), compiled, strict=False):
            kernel.bind(code, place.device, block.ids.shape[1])

    def _write_row_ops(self, block: Block, needs: Needs) -> list[str]:
        """What the passes will ask of `route`, `combine` and `sum_rows`."""
        positions = torch.empty(block.ids.shape, dtype=torch.int32, device="meta")

        def rows_of(name: str) -> Tensor:
            result = self.kernels[name].results[-1]
            return empty_rows(positions, (positions.numel(), result.view.shape[1]), result.dtype)

        irs = write_route(block.ids, self.groups, block.weights if any(needs) else None)
        irs.append(write_combine(rows_of("down"), positions, block.weights))
        if "x" in self.sorted or (self.sorted and any(needs)):
            irs.append(write_combine(rows_of("down"), positions.view(-1, 1), None))
        if needs.x:
            irs.append(write_combine(rows_of("dx"), positions, None))
        if needs.weights and block.bias_down is None:
            irs.append(write_sum_rows(rows_of("dh"), positions, block.weights.dtype))
        elif needs.weights:
            irs += [write_sum_rows(rows_of(name), positions) for name in ("dh", "dweights")]
        return irs

    def rows(self, name: str, matrix: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor | None]:
        """What the kernels take for the sorted rows of x or of dout."""
        if name in self.sorted:
            return combine(aligned_rows(matrix), tokens.view(-1, 1)), None
        return aligned_rows(matrix), tokens

    def launcher(self, offsets: Tensor, tokens: int) -> Callable[..., list[Tensor]]:
        """Runs a kernel, given its name and its tensors after the offsets."""
        kernels, stream = self.kernels, self.current_stream(self.device_index)
        return lambda name, *tensors: kernels[name](tokens, stream, offsets, *tensors)


def _plan(block: Block, needs: Needs) -> tuple[Plan, list[Tensor]]:
    """Also the activation's run-time numbers."""
    x, (tokens, top), numbers = block.x, block.ids.shape, []
    if (split := split_numbers(block.activation)).numbers:
        block = block._replace(activation=split.activation)
        numbers = [x.new_full((tokens * top,), n, dtype=torch.float32) for n in split.numbers]
    expected_rows = api.ggRepresentativeRows(tokens * top, block.w_up.shape[0])
    key = (
        x.dtype, x.device, top, expected_rows, needs, block[TENSORS:], _pinned,
        environment.get(b"GG_TARGET"), environment.get(b"GG_EMULATE"),
        *[
            t if t is None else (t.shape, t.stride(), t.dtype, t.data_ptr() % VECTOR_BYTES)
            for t in block[2:6] + block[7:11]
        ],
    )  # fmt: skip
    if plan := _plans.get(key):
        cache.hits += 1
        return plan, numbers
    return _plans.keep(key, Plan(block, needs, expected_rows)), numbers


def _require_memory(block: Block, *names: str) -> None:
    for name in names:
        if (tensor := getattr(block, name)) is not None:
            with_memory(name, tensor)


def forward(block: Block, needs: Needs) -> tuple[Any, ...]:
    """The result. Where a gradient is needed, also h and the routing."""
    _require_memory(block, "x", "bias_up", "bias_down", *_UP, *_DOWN)
    (plan, numbers), x, keep = _plan(block, needs), block.x, any(needs)
    routing = route(block.ids, plan.groups, block.weights if keep else None)
    run = plan.launcher(routing.offsets, len(x))
    up = block.w_up, block.up_scale, block.up_factor, block.bias_up
    a, *h = run("up", *plan.rows("x", x, routing.tokens), *up, *numbers)
    (y,) = run("down", a, block.w_down, block.down_scale, block.down_factor, block.bias_down)
    del a
    out = combine(y, routing.positions, block.weights)
    return (out, *h, *routing) if keep else (out,)


def backward(block: Block, needs: Needs, dout: Tensor, kept: Sequence[Tensor]) -> list[Tensor]:
    """The gradients that are needed. `kept` is what `forward` returned after its result."""
    read = ("x",) * needs.w_up + ("bias_down",) * needs.weights
    _require_memory(block, *read, *_UP * needs.x, *_DOWN * needs.dh_kernel)
    (plan, numbers), dtype = _plan(block, needs), block.x.dtype
    h, offsets, tokens, positions, weights = kept
    dout = with_memory("the result's gradient", dout)
    run, douts = plan.launcher(offsets, len(dout)), plan.rows("dout", dout, tokens)
    found: dict[str, Tensor] = {}

    if "dh" in plan.kernels:
        down = block.w_down if block.down_kind else block.w_down.mT
        scales = block.down_scale, block.down_factor
        results = run("dh", *douts, down, *scales, aligned_rows(h), weights, *numbers)
    if needs.weights and block.bias_down is None:
        found["weights"] = sum_rows(results.pop(), positions, block.weights.dtype)
    elif needs.weights and block.bias_down is not None:
        bias = as_columns(block.bias_down, dtype)
        (of_bias,) = run("dweights", *douts, bias)
        total = sum_rows(results.pop(), positions) + sum_rows(of_bias, positions)
        found["weights"] = total.to(block.weights.dtype)
    if needs.w_down:
        (dw,) = run("dw_down", *douts, results.pop())
        found["w_down"] = dw.mT if is_column_major(block.w_down) else dw
    if needs.bias_down:
        factors = empty_rows(h, (len(h), 1), dtype).copy_(weights[:, None])
        (dbias,) = run("dbias_down", factors, *douts)
        found["bias_down"] = dbias[:, 0]
    del douts

    if needs.w_up:
        (dw,) = run("dw_up", *plan.rows("x", block.x, tokens), results[0])
        found["w_up"] = dw.mT if is_column_major(block.w_up) else dw
    if needs.bias_up:
        ones = empty_rows(h, (len(h), 1), dtype).fill_(1)
        found["bias_up"] = run("dbias_up", ones, results[0])[0][:, 0]
    if needs.x:
        up = block.w_up if block.up_kind else block.w_up.mT
        (rows,) = run("dx", results.pop(), up, block.up_scale, block.up_factor)
        found["x"] = combine(rows, positions)
    return [found[name] for name in Needs._fields if name in found]
