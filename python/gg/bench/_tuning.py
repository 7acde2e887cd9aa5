"""Calls with the compiler's choices pinned, for gg's own benchmarks and tests. Not public."""

import contextlib
import json
from collections.abc import Iterator, Mapping, Sequence
from ctypes import byref, c_void_p
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from gg._library import Device, DeviceKind, api, check
from gg._operations import Description
from gg.torch._checks import TYPES
from gg.torch._device import device_of
from gg.torch._moe import _passes
from gg.torch._multiply import call_of, multiply_into
from gg.torch._native import run
from gg.torch._quantized import Quantized, take_apart


def as_attribute(value: Any) -> str:
    if not isinstance(value, Mapping):
        return json.dumps(value)
    return "{" + ", ".join(f"{json.dumps(k)} = {as_attribute(v)}" for k, v in value.items()) + "}"


@contextlib.contextmanager
def pinning(configs: Mapping[str, Mapping[str, int | str]]) -> Iterator[None]:
    """Entries of `config` for the products of each block, by their names."""
    before, _passes.configs = _passes.configs, as_attribute(configs).encode() if configs else None
    try:
        yield
    finally:
        _passes.configs = before


@dataclass(frozen=True)
class Prepared:
    """Call it to run the product, as often as needed, in a CUDA graph too. It has no autograd."""

    inputs: tuple[Any, ...]
    settings: tuple[Any, ...]
    out: Any
    accumulate: bool
    tuning: tuple[Any, ...]
    plan: dict[str, Any]

    def __call__(self) -> Any:
        if self.out is None:
            return run(call_of(self.settings, False, 0, *self.tuning), self.inputs)[0]
        separate = isinstance(self.out, Sequence)
        outs = self.out if separate else [self.out]
        multiply_into(self.inputs, self.settings, outs, separate, self.accumulate, *self.tuning)
        return self.out


def prepare(
    mat_a: Tensor | Quantized,
    mat_b: Tensor | Quantized,
    *,
    offs: Tensor | None = None,
    counts: Tensor | None = None,
    bias: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    alpha: Tensor | None = None,
    out: Tensor | Sequence[Tensor] | None = None,
    accumulate: bool = False,
    strict: bool = False,
    config: Mapping[str, int | str] | None = None,
    keep_padding: bool = False,
    target: str | None = None,
) -> Prepared:
    """Compile for `grouped_mm`'s arguments and launch nothing. Threads compile side by side.

    With `counts` they are `masked_grouped_mm`'s.
    `config` becomes the op's attribute of that name; `keep_padding` switches elision off. With a
    `target` the tensors may be on the meta device: that only compiles, and fills the caches.
    """
    (kind_a, data_a, *scales_a), (kind_b, data_b, *scales_b) = take_apart(mat_a), take_apart(mat_b)
    inputs = data_a, data_b, offs if counts is None else counts, bias, alpha, *scales_a, *scales_b
    settings = out_dtype, strict, counts is not None, kind_a, kind_b
    pinned = as_attribute(config).encode() if config else None
    tuning = target.encode() if target else None, pinned, keep_padding
    separate = isinstance(out, Sequence)
    call = call_of(settings, accumulate, 16 * separate, *tuning)
    tensors = *inputs, out[0].expand(len(out), -1, -1) if isinstance(out, Sequence) else out
    if target:
        kinds = {"sm": DeviceKind.CUDA, "gf": DeviceKind.HIP}
        device = Device(kinds.get(target[:2], DeviceKind.CPU), 0)
    else:
        device = device_of(data_a.device)

    described, handle = (Description * len(tensors))(*map(describe, tensors)), c_void_p()
    check(api.ggPlanProduct(described, len(tensors), call[1], device, byref(handle)))
    plan = json.loads(api.ggOperationPlan(handle))
    api.ggOperationDestroy(handle)
    return Prepared(inputs, settings, out, accumulate, tuning, plan)


def describe(t: Tensor | None) -> Description:
    if t is None:
        return Description()
    return Description(t.data_ptr(), TYPES[t.dtype], t.dim(), tuple(t.shape), t.stride())
