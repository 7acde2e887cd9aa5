"""gg as an experts implementation of Hugging Face transformers."""

from types import FunctionType
from typing import Any

from torch import Tensor, bfloat16, float16, float32
from torch._C import _is_torch_function_mode_enabled
from torch.compiler import is_dynamo_compiling
from torch.nn.modules.module import _has_any_global_hook
from transformers.activations import SiLUActivation
from transformers.integrations.moe import ALL_EXPERTS_FUNCTIONS

from gg.torch._moe import run_block
from gg.torch._moe._activations import warn_unfused

__all__ = ["register"]


def register() -> None:
    """Let models take `experts_implementation="gg"`."""
    ALL_EXPERTS_FUNCTIONS.register("gg", _experts_forward)


def _experts_forward(
    self: Any, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor
) -> Tensor:
    # Older versions lack the newer flags. `is_concatenated` is not read: the gate function decides.
    gated = getattr(self, "has_gate", True)
    name = "gate_up_proj" if gated else "up_proj"
    w_up, w_down = getattr(self, name), self.down_proj
    if not self.is_transposed:
        w_up, w_down = w_up.mT, w_down.mT
    bias_up = bias_down = afterwards = None
    if self.has_bias:
        bias_up, bias_down = getattr(self, name + "_bias"), self.down_proj_bias
    if getattr(self, "has_post_expert_norm", False):
        warn_unfused("a norm follows each expert")
        afterwards = self._apply_post_expert_norm
    x, dtype = hidden_states, hidden_states.dtype
    if dtype is float32 and w_up.dtype in (bfloat16, float16):
        x = x.to(w_up.dtype)  # As transformers' default does, after a norm that is kept in f32.
    tensors = x, top_k_index, top_k_weights, w_up, w_down, bias_up, bias_down
    activation = self._apply_gate if gated else self.act_fn
    if gated and not afterwards and not is_dynamo_compiling() and _is_stock_swiglu(activation):
        activation = "swiglu"
    out = run_block(*tensors, activation, None, afterwards)
    return out if out.dtype is dtype else out.to(dtype)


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
        and not _is_torch_function_mode_enabled()
    )


def _is_method(method: Any, module: str, name: str) -> bool:
    """A wrapper may copy a function's names, but not its globals."""
    function = getattr(method, "__func__", None)
    return (
        type(function) is FunctionType
        and function.__globals__.get("__name__") == module
        and function.__qualname__ == name
    )
