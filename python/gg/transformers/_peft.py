"""peft's `target_parameters`, as adapters inside the block.

peft would add each adapter's product to its weight. gg's wrappers hand the two factors down to the
experts instead. Everything else about an adapter stays peft's.
"""

import functools
from typing import Any

import torch
from peft.tuners.lora.layer import ParamWrapper
from torch import Tensor

from gg.torch._dispatcher import on_given_devices
from gg.torch._moe._block import Pair
from gg.transformers._models import runs_on_gg
from gg.transformers._packed import is_transposed, packings_of, refuse_change, unpacked

_NAMES = "gate_up_proj", "up_proj", "down_proj"


def install() -> None:
    if not hasattr(ParamWrapper, "get_delta_factors"):  # Before peft 0.21.
        return
    for name, own in (("forward", _forward), ("get_param", _get_param), ("merge", _merge)):
        setattr(ParamWrapper, name, _in_place_of(getattr(ParamWrapper, name), own))


def _in_place_of(stock: Any, own: Any) -> Any:
    @functools.wraps(stock)
    def method(*arguments: Any, **named: Any) -> Any:
        return own(stock, *arguments, **named)

    return method


def _forward(stock: Any, self: Any, x: Tensor, *arguments: Any, **named: Any) -> Any:
    base, name = self.get_base_layer(), self.parameter_name
    active = [adapter for adapter in self.active_adapters if adapter in self.lora_A]
    if self.disable_adapters or self.merged or not (active and name in _NAMES and runs_on_gg(base)):
        return stock(self, x, *arguments, **named)
    self._check_forward_args(x, *arguments, **named)
    named.pop("adapter_names", None)
    pairs = [on_given_devices(_factors, self, base, adapter) for adapter in active]
    # Several adapters are one of a higher rank.
    pair = (
        pairs[0]
        if len(pairs) == 1
        else (torch.cat([a for a, _ in pairs], 2), torch.cat([b for _, b in pairs], 1))
    )
    named["gg_adapters"] = {**named.get("gg_adapters", {}), name: pair}
    return self.base_layer(x, *arguments, **named)


def _factors(wrapper: Any, base: Any, adapter: str) -> Pair:
    """In the order of the weight that they adapt, so that its kernel can take them along."""
    name, experts = wrapper.parameter_name, wrapper.num_experts
    dtype = (packings_of(base).get(name) or getattr(base, name)).dtype
    a, b = wrapper.lora_A[adapter].weight, wrapper.lora_B[adapter].weight
    a, b = a.reshape(experts, -1, a.shape[1]), b.reshape(b.shape[0], -1, experts)
    swapped = wrapper._did_swap_in_out_features
    stored = (b.permute(2, 0, 1), a) if swapped else (a.mT, b.permute(2, 1, 0))
    left, right = (t.to(dtype, memory_format=torch.contiguous_format, copy=True) for t in stored)
    if (scaling := wrapper.scaling[adapter]) != 1:
        (right if swapped else left).mul_(scaling)
    return (left, right) if is_transposed(base) else (right.mT, left.mT)


def _get_param(stock: Any, self: Any) -> Any:
    """peft takes a weight's shape and type from it."""
    base, name = self.get_base_layer(), self.parameter_name
    return unpacked(base, name) if name in packings_of(base) else stock(self)


def _merge(stock: Any, self: Any, *arguments: Any, **named: Any) -> Any:
    if self.parameter_name in packings_of(self.get_base_layer()):
        refuse_change()
    return stock(self, *arguments, **named)
