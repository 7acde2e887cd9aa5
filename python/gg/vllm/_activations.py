"""vLLM's activations, as `gg.torch.moe` takes them."""

import functools
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from gg._errors import ArgumentError


def _clamped(limit: float, alpha: float, beta: float, gate: Tensor, up: Tensor) -> Tensor:
    gate = gate.clamp(max=limit)
    return gate * torch.sigmoid(alpha * gate) * (up.clamp(-limit, limit) + beta)


def _stepped(gate: Tensor, up: Tensor) -> Tensor:
    return F.silu(gate).clamp(max=7) * up.clamp(-7, 7)


_FIXED: dict[str, Any] = {
    "silu": "swiglu",
    "gelu": "geglu",
    "gelu_tanh": "geglu_tanh",
    "swigluoai": "clamped_swiglu",
    "swiglustep": _stepped,
    "relu2_no_mul": "relu2",
    "silu_no_mul": F.silu,
    "gelu_no_mul": F.gelu,
    "gelu_tanh_no_mul": functools.partial(F.gelu, approximate="tanh"),
}
_with_numbers = functools.cache(functools.partial)


def options_for(layer: Any) -> dict[str, Any]:
    """Layers with the same activation get equal options."""
    name, limit = layer.activation.value, layer.swiglu_limit
    if name == "silu" and limit is not None:
        return {"activation": _with_numbers(_clamped, limit, 1.0, 0.0)}
    if name == "swigluoai_uninterleave" and limit is not None:
        alpha = 1.0 if layer.swiglu_alpha is None else layer.swiglu_alpha
        return {"activation": _with_numbers(_clamped, limit, alpha, layer.swiglu_beta or 0.0)}
    if name not in _FIXED:
        raise ArgumentError(f"their activation is {name}")
    return {"activation": _FIXED[name], "interleaved": name == "swigluoai"}
