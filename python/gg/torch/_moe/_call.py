"""From what a user gives a block to its fused or its unfused form."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._C import _is_any_autocast_enabled
from torch.compiler import is_dynamo_compiling

from gg._errors import ArgumentError
from gg.torch._checks import FLOAT_TYPES, require_tensors
from gg.torch._dispatcher import (
    converted,
    differentiated,
    on_given_devices,
    only_default_device,
    refuse_out,
)
from gg.torch._moe._activations import on_preactivation, trace_or_run
from gg.torch._moe._block import TENSORS, Given, fields_of
from gg.torch._moe._operator import fused
from gg.torch._moe._passes import check_block
from gg.torch._moe._sharded import run_on_shards
from gg.torch._moe._unfused import Afterwards, Unfused
from gg.torch._quantized import take_apart
from gg.torch._sharding import is_sharded

Activation = str | Callable[..., Tensor]
_NAMES = "x", "expert_ids", "expert_weights"


def run_block(
    given: Given,
    activation: Activation,
    interleaved: bool | None,
    afterwards: Afterwards | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Where `interleaved` is None, the activation splits the gate and up columns itself."""
    compiling = is_dynamo_compiling()
    if not compiling and isinstance(activation, str) and only_default_device():
        return on_given_devices(run_block, given, activation, interleaved, afterwards, out)
    if compiling or _is_any_autocast_enabled():
        x, w_up, w_down = _autocast(given.x), _autocast(given.w_up), _autocast(given.w_down)
        given = given.changed(x=x, w_up=w_up, w_down=w_down)
    if (
        given.lora_up is not None
        or given.lora_down is not None
        or type(given.w_up) in (list, tuple)
    ):
        given = _with_pairs(given)
    x, options = given.x, (activation, interleaved, afterwards)
    if out is not None:
        _check_out(given, out)
    if given.offs is None and (compiling or not isinstance(x, Tensor) or x.dim() != 2):
        _check_tokens(x, given.ids, given.weights)
        rows, ids, weights = [t.reshape(-1, t.shape[-1]) for t in given[:3]]
        given = given.changed(x=rows, ids=ids, weights=weights)
        result = (_on_rows if compiling else run_block)(given, *options).view(x.shape)
    elif compiling:
        result = _on_rows(given, *options)
    else:
        try:
            result = _on_rows(given, *options, out)
        except Exception:  # Tracing or the dispatcher may have stumbled over a bad argument.
            _explain(given)
            raise
    return result if out is None or result is out else out.copy_(result)


def _explain(given: Given) -> None:
    if given.offs is None:
        require_tensors(_NAMES, given[:3], 3)
    for name, weights in (*[("w_up", one) for one in given.ups], ("w_down", given.w_down)):
        require_tensors((name,), (take_apart(weights)[1],))
    if not is_sharded((given.x, given.w_down)):
        check_block(fields_of(given, ""))


def _check_tokens(x: Tensor, ids: Tensor, weights: Tensor) -> None:
    require_tensors(_NAMES, (x, ids, weights), 3)
    if not x.dim() or not ids.dim() or x.shape[:-1] != ids.shape[:-1] or weights.shape != ids.shape:
        raise ArgumentError(
            "x must be [..., hidden], and expert_ids and expert_weights both [..., top], but they "
            f"are {list(x.shape)}, {list(ids.shape)} and {list(weights.shape)}"
        )


def _check_out(given: Given, out: Tensor) -> None:
    require_tensors(("x", "out"), (x := given.x, out))
    if (out.shape, out.dtype, out.device) != (x.shape, x.dtype, x.device):
        raise ArgumentError(
            f"out must be {x.dtype} {list(x.shape)} on {x.device}, "
            f"not {out.dtype} {list(out.shape)} on {out.device}"
        )
    tensors = [t for t in fields_of(given, "")[:TENSORS] if isinstance(t, Tensor)]
    if differentiated((out, *tensors)):
        refuse_out("a block", (out,))


def _with_pairs(given: Given) -> Given:
    """As tuples. Adapters get the type of `x`, as they are often kept in f32."""

    def pair(name: str, two: Any) -> tuple[Any, ...]:
        if not isinstance(two, (list, tuple)) or len(two) != 2 or two[0] is None or two[1] is None:
            raise ArgumentError(f"{name} must be a pair of tensors")
        return tuple(two)

    def adapter(name: str, two: Any) -> Any:
        if two is None:
            return None
        require_tensors(("x", f"{name}'s a", f"{name}'s b"), (given.x, *pair(name, two)), 3)
        return tuple(converted(t, given.x.dtype) if t.dtype in FLOAT_TYPES else t for t in two)

    return given.changed(
        w_up=pair("w_up", given.w_up) if isinstance(given.w_up, (list, tuple)) else given.w_up,
        lora_up=adapter("lora_up", given.lora_up),
        lora_down=adapter("lora_down", given.lora_down),
    )


def _on_rows(
    given: Given,
    activation: Activation,
    interleaved: bool | None,
    afterwards: Afterwards | None,
    out: Tensor | None = None,
) -> Tensor:
    """With ids, `x` has two dimensions. It may leave `out` alone."""
    if given.token_format is not None and given.token_format != "fp8_1x128":
        raise ArgumentError(f"token_format must be 'fp8_1x128' or None, not {given.token_format!r}")
    if is_sharded((given.x, given.w_down)):
        return run_on_shards(lambda own: _on_rows(own, activation, interleaved, afterwards), given)
    if isinstance(activation, str) and activation.isidentifier():
        traced = activation + ".interleaved" if interleaved else activation
    elif callable(activation):
        inner, ups = given.w_down.shape[1], given.ups
        # A branch decides a comparison of symbolic sizes, which bool() does not.
        gated = True if ups[0].shape[2] * len(ups) != inner else False  # noqa: SIM210
        if interleaved and not gated:
            raise ArgumentError(
                "interleaved needs a w_up with twice as many columns as w_down has rows"
            )
        if interleaved and len(ups) == 2:
            raise ArgumentError("a gate and an up that are two tensors cannot be interleaved")
        function = (
            activation if interleaved is None else on_preactivation(activation, gated, interleaved)
        )
        unfused = Unfused(given)
        if afterwards:
            return unfused.finish(function(unfused.preactivation()), afterwards)
        traced, a = trace_or_run(function, activation, inner, gated, unfused)
        if not traced:
            return unfused.finish(a, None)
    else:
        found = repr(activation[:80]) if isinstance(activation, str) else type(activation).__name__
        raise ArgumentError(f"activation must be a name or a function, not {found}")
    return on_given_devices(fused, fields_of(given, traced), out)


def _autocast(tensor: Any) -> Any:
    if isinstance(tensor, (list, tuple)):
        return tuple(map(_autocast, tensor))
    if isinstance(tensor, Tensor) and tensor.dtype in FLOAT_TYPES:
        device = "cuda" if tensor.is_cuda else "cpu"
        if torch.is_autocast_enabled(device):
            return converted(tensor, torch.get_autocast_dtype(device))
    return tensor
