"""The forward pass of transformers' modules of experts."""

from types import FunctionType
from typing import Any

import torch
from torch import Tensor, bfloat16, float16, float32
from torch._C import _is_torch_function_mode_enabled
from torch.compiler import is_dynamo_compiling
from torch.nn.modules.module import _has_any_global_hook
from transformers.activations import SiLUActivation

from gg.torch._device import has_fp8_units
from gg.torch._dispatcher import only_default_device
from gg.torch._moe._activations import constant_when_compiled, warn_unfused
from gg.torch._moe._block import Given, Pair
from gg.torch._moe._call import run_block
from gg.transformers._packed import matrices_of

Adapters = dict[str, Pair]
"""By the name of their parameter, as `gg.torch.moe` takes them."""


def experts_forward(
    self: Any,
    hidden_states: Tensor,
    top_k_index: Tensor,
    top_k_weights: Tensor,
    gg_adapters: Adapters | None = None,
) -> Tensor:
    # Older versions lack the newer flags. `is_concatenated` is not read: the gate function decides.
    gated = getattr(self, "has_gate", True)
    name = "gate_up_proj" if gated else "up_proj"
    biases = (getattr(self, name + "_bias"), self.down_proj_bias) if self.has_bias else (None, None)
    afterwards = None
    if getattr(self, "has_post_expert_norm", False):
        warn_unfused("a norm follows each expert")
        afterwards = self._apply_post_expert_norm
    activation = self._apply_gate if gated else self.act_fn
    if gated and not afterwards and not is_dynamo_compiling() and _is_stock_swiglu(activation):
        activation = "swiglu"
    routed = hidden_states, top_k_index, top_k_weights
    out = run_block(describe(self, name, routed, biases, gg_adapters), activation, None, afterwards)
    return out if out.dtype is hidden_states.dtype else out.to(hidden_states.dtype)


def describe(
    module: Any, name: str, routed: tuple[Any, ...], biases: tuple[Any, Any], adapters: Any
) -> Given:
    """`name` is that of the first projection."""
    x, ids, weights = routed
    w_up, w_down = matrices_of(module, name), matrices_of(module, "down_proj")
    if x.dtype is float32 and isinstance(w_up, Tensor) and w_up.dtype in (bfloat16, float16):
        x = x.to(w_up.dtype)  # As transformers' default does, after a norm that is kept in f32.
    tokens = module.__dict__.get("gg_token_format")
    if tokens == "auto":
        exact = module.training or (x.requires_grad and torch.is_grad_enabled())
        tokens = None if exact or not _multiplies_fp8(x.device) else "fp8_1x128"
    up, down = (adapters.get(name), adapters.get("down_proj")) if adapters else (None, None)
    return Given(x, ids, weights, w_up, w_down, *biases, up, down, tokens)


@constant_when_compiled
def _multiplies_fp8(device: torch.device) -> bool:
    return has_fp8_units(device)


def _is_stock_swiglu(gate: Any) -> bool:
    """Whether only transformers' own gate and SiLU would run, with nobody to watch them.

    To trace those in every call would be a third of what a layer of experts costs the host.
    """
    if not _is_method(gate, "transformers.integrations.moe", "_default_apply_gate"):
        return False
    silu = gate.__self__.act_fn
    return (
        type(silu) is SiLUActivation
        and _is_method(silu.forward, "transformers.activations", "SiLUActivation.forward")
        and not (silu._forward_hooks or silu._forward_pre_hooks or _has_any_global_hook())
        and not (silu._backward_hooks or silu._backward_pre_hooks)
        and (not _is_torch_function_mode_enabled() or only_default_device())
    )


def _is_method(method: Any, module: str, name: str) -> bool:
    """A wrapper may copy a function's names, but not its globals."""
    function = getattr(method, "__func__", None)
    return (
        type(function) is FunctionType
        and function.__globals__.get("__name__") == module
        and function.__qualname__ == name
    )
