"""`moe`: a whole block of experts, forward and backward, as generated kernels."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._C import _is_any_autocast_enabled
from torch.compiler import is_dynamo_compiling

from gg._errors import ArgumentError
from gg.torch._checks import FLOAT_TYPES, require_tensors
from gg.torch._dispatcher import converted
from gg.torch._moe._activations import on_preactivation, trace_or_run
from gg.torch._moe._block import Weights, fields_of
from gg.torch._moe._operator import fused
from gg.torch._moe._passes import check_block
from gg.torch._moe._unfused import Afterwards, Unfused

_NAMES = "x", "expert_ids", "expert_weights", "w_up", "w_down"


def moe(
    x: Tensor,
    expert_ids: Tensor,
    expert_weights: Tensor,
    w_up: Weights,
    w_down: Weights,
    *,
    activation: str | Callable[..., Tensor] = "swiglu",
    bias_up: Tensor | None = None,
    bias_down: Tensor | None = None,
    interleaved: bool = False,
    token_format: str | None = None,
) -> Tensor:
    """Send each token through its experts, and sum their results by weight.

    With `e = expert_ids[t, j]`, row `t` of the result is the sum over `j` of

        expert_weights[t, j] * (activation(x[t] @ w_up[e] + bias_up[e]) @ w_down[e] + bias_down[e])

    An id outside the experts adds nothing, whatever its weight. The call does not wait for the
    device, and the same inputs give the same bits.

    Args:
        x: `[..., hidden]`, in bf16, f16 or f32.
        expert_ids: `[..., top]`, in int32 or int64.
        expert_weights: `[..., top]`.
        w_up: `[experts, hidden, 2 * inner]` for the gate and up columns of a gated activation, else
            `[experts, hidden, inner]`. Pass `.mT` of weights that are stored as `nn.Linear` does.
            It has the type of `x`, or is `Quantized`.
        w_down: `[experts, inner, hidden]`, likewise.
        activation: "swiglu", "geglu", "geglu_tanh", "clamped_swiglu" or "relu2"; or an elementwise
            function, of `(gate, up)` if `w_up` is gated and else of one tensor. A function that
            cannot be traced runs unfused, with one warning.
        bias_up: `[experts, w_up's columns]`.
        bias_down: `[experts, hidden]`.
        interleaved: The columns are gate, up, gate, up and so on. By default the gates come first.
        token_format: "fp8_1x128" quantizes `x` and the activation's values on the way, so that the
            FP8 units multiply. It needs weights in FP8 or mxfp4. Gradients ignore that rounding.
    """
    tensors = x, expert_ids, expert_weights, w_up, w_down, bias_up, bias_down
    return run_block(*tensors, activation, bool(interleaved), None, token_format)


def run_block(
    x: Tensor,
    ids: Tensor,
    weights: Tensor,
    w_up: Weights,
    w_down: Weights,
    bias_up: Tensor | None,
    bias_down: Tensor | None,
    activation: str | Callable[..., Tensor],
    interleaved: bool | None,
    afterwards: Afterwards | None = None,
    token_format: str | None = None,
) -> Tensor:
    """Where `interleaved` is None, the activation splits the gate and up columns itself."""
    compiling = is_dynamo_compiling()
    if compiling or _is_any_autocast_enabled():
        x, w_up, w_down = _autocast(x), _autocast(w_up), _autocast(w_down)
    tensors = x, ids, weights, w_up, w_down, bias_up, bias_down
    options = activation, interleaved, afterwards, token_format
    if compiling or not isinstance(x, Tensor) or x.dim() != 2:
        _check_tokens(*tensors[:3])
        rows = [t.reshape(-1, t.shape[-1]) for t in tensors[:3]]
        on_rows: Any = _on_rows if compiling else run_block
        result: Tensor = on_rows(*rows, *tensors[3:], *options)
        return result.view(x.shape)
    try:
        return _on_rows(*tensors, *options)
    except Exception:  # Tracing or the dispatcher may have stumbled over a bad argument.
        require_tensors(_NAMES, (x, ids, weights, *fields_of(*tensors)[2:4]), len(_NAMES))
        check_block((*fields_of(*tensors), ""))
        raise


def _check_tokens(x: Tensor, ids: Tensor, weights: Tensor) -> None:
    require_tensors(_NAMES[:3], (x, ids, weights), 3)
    if not x.dim() or not ids.dim() or x.shape[:-1] != ids.shape[:-1] or weights.shape != ids.shape:
        raise ArgumentError(
            "x must be [..., hidden], and expert_ids and expert_weights both [..., top], but they "
            f"are {list(x.shape)}, {list(ids.shape)} and {list(weights.shape)}"
        )


def _on_rows(*arguments: Any) -> Tensor:
    """Takes what `run_block` does, with an `x` of two dimensions."""
    _, _, _, w_up, w_down, _, _, activation, interleaved, afterwards, token_format = arguments
    if token_format is not None and token_format != "fp8_1x128":
        raise ArgumentError(f"token_format must be 'fp8_1x128' or None, not {token_format!r}")
    if isinstance(activation, str) and activation.isidentifier():
        traced = activation + ".interleaved" if interleaved else activation
    elif callable(activation):
        inner = w_down.shape[1]
        # A branch decides a comparison of symbolic sizes, which bool() does not.
        gated = True if w_up.shape[2] != inner else False  # noqa: SIM210
        if interleaved and not gated:
            raise ArgumentError(
                "interleaved needs a w_up with twice as many columns as w_down has rows"
            )
        function = (
            activation if interleaved is None else on_preactivation(activation, gated, interleaved)
        )
        unfused = Unfused(*arguments[:7], token_format)
        if afterwards:
            return unfused.finish(function(unfused.preactivation()), afterwards)
        traced, a = trace_or_run(function, activation, inner, gated, unfused)
        if not traced:
            return unfused.finish(a, None)
    else:
        found = repr(activation[:80]) if isinstance(activation, str) else type(activation).__name__
        raise ArgumentError(f"activation must be a name or a function, not {found}")
    return fused(*fields_of(*arguments[:7], tokens=token_format), traced)


def _autocast(tensor: Any) -> Any:
    if isinstance(tensor, Tensor) and tensor.dtype in FLOAT_TYPES:
        device = "cuda" if tensor.is_cuda else "cpu"
        if torch.is_autocast_enabled(device):
            return converted(tensor, torch.get_autocast_dtype(device))
    return tensor
