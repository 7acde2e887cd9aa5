"""`moe` and `experts`: a block of experts, forward and backward, as generated kernels."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from gg._errors import ArgumentError
from gg._operations import Kind, Moe
from gg.jax._block import block
from gg.jax._native import Request
from gg.jax._primitives import bind, with_sharding
from gg.jax._quantized import Quantized, options_of, parts_of
from gg.jax._ragged_dot import ends_of

Weights = Array | Quantized
Pair = tuple[Array, Array]
_jit = functools.partial(
    jax.jit, static_argnames=("activation", "interleaved", "token_format"), inline=True
)


@_jit
def moe(
    x: Array,
    expert_ids: Array,
    expert_weights: Array,
    w_up: Weights | tuple[Weights, Weights],
    w_down: Weights,
    *,
    activation: str = "swiglu",
    bias_up: Array | None = None,
    bias_down: Array | None = None,
    interleaved: bool = False,
    token_format: str | None = None,
    lora_up: Pair | None = None,
    lora_down: Pair | None = None,
) -> Array:
    """Send each token through its experts, and sum their results by weight.

    With `e = expert_ids[t, j]`, row `t` of the result is the sum over `j` of

        expert_weights[t, j] * (activation(x[t] @ w_up[e] + bias_up[e]) @ w_down[e] + bias_down[e])

    An id outside the experts adds nothing. The arguments are those of `gg.torch.moe`, but that
    `activation` is a name or IR, not a Python function.
    """
    shapes = [list(jnp.shape(one)) for one in (x, expert_ids, expert_weights)]
    if not all(shapes) or shapes[0][:-1] != shapes[1][:-1] or shapes[1] != shapes[2]:
        raise ArgumentError(
            "x must be [..., hidden], and expert_ids and expert_weights both [..., top], but they "
            "are {}, {} and {}".format(*shapes)
        )
    rows = {Moe.X: x, Moe.IDS: expert_ids, Moe.WEIGHTS: expert_weights}
    matrices = w_up, w_down, bias_up, bias_down, lora_up, lora_down
    return _run(rows, *matrices, activation, interleaved, token_format)


@_jit
def experts(
    rows: Array,
    w_up: Weights | tuple[Weights, Weights],
    w_down: Weights,
    group_sizes: Array,
    *,
    row_weights: Array | None = None,
    activation: str = "swiglu",
    bias_up: Array | None = None,
    bias_down: Array | None = None,
    interleaved: bool = False,
    token_format: str | None = None,
    lora_up: Pair | None = None,
    lora_down: Pair | None = None,
) -> Array:
    """`moe` without its routing and its sum, for rows that are sorted as `ragged_dot` takes them.

    `rows` is `[rows, hidden]` or `[experts, capacity, hidden]`, and `group_sizes` tells how many
    each expert has. A row's result is multiplied by its `row_weights`. Other rows come out zero.
    """
    if jnp.ndim(rows) < 2 or jnp.ndim(group_sizes) != 1 or group_sizes.dtype.kind not in "iu":
        raise ArgumentError(
            "rows must have 2 or 3 dimensions, and group_sizes be integers of [experts]"
        )
    offsets = ends_of(group_sizes, rows.shape[0]) if rows.ndim == 2 else group_sizes
    given = {Moe.X: rows, Moe.OFFSETS: offsets, Moe.WEIGHTS: row_weights}
    matrices = w_up, w_down, bias_up, bias_down, lora_up, lora_down
    return _run(given, *matrices, activation, interleaved, token_format)


def _pair(name: str, two: Any) -> tuple[Any, Any]:
    if not isinstance(two, list | tuple) or len(two) != 2 or two[0] is None or two[1] is None:
        raise ArgumentError(f"{name} must be a pair of arrays")
    return two[0], two[1]


def _run(
    rows: dict[Moe, Any],
    w_up: Any,
    w_down: Any,
    bias_up: Any,
    bias_down: Any,
    lora_up: Any,
    lora_down: Any,
    activation: str,
    interleaved: bool,
    token_format: str | None,
) -> Array:
    if not isinstance(activation, str):
        raise ArgumentError(f"activation must be a name or IR, not a {type(activation).__name__}")
    x, given = rows[Moe.X], {int(at): one for at, one in rows.items()}
    given |= {Moe.BIAS_UP: bias_up, Moe.BIAS_DOWN: bias_down}
    gate, up = _pair("w_up", w_up) if isinstance(w_up, list | tuple) else (None, w_up)
    if gate is not None and options_of("", gate) != options_of("", up):
        raise ArgumentError("gate and up must be stored alike")
    for weights, place, scale in (
        (up, Moe.UP, Moe.UP_SCALE),
        (w_down, Moe.DOWN, Moe.DOWN_SCALE),
        (gate, Moe.GATE, Moe.GATE_SCALE),
    ):
        parts = parts_of(weights) if isinstance(weights, Quantized) else [weights]
        given.update(zip((place, scale, scale + 1), parts, strict=False))
    for name, two, place in ("lora_up", lora_up, Moe.UP_A), ("lora_down", lora_down, Moe.DOWN_A):
        if two is not None:  # They are often kept in f32.
            given[place], given[place + 1] = (one.astype(x.dtype) for one in _pair(name, two))
    given = {int(place): given[place] for place in sorted(given) if given[place] is not None}

    options = options_of("up", up) | options_of("down", w_down)
    options |= {"activation": activation, "interleaved": int(interleaved)}
    options |= {} if token_format is None else {"token_format": str(token_format)}
    request = Request(Kind.MOE, tuple(given), (Moe.Y,), tuple(options.items()))

    def run(arrays: dict[int, Array]) -> Any:
        for place in rows if Moe.IDS in rows else ():
            *leading, last = arrays[place].shape
            arrays[place] = arrays[place].reshape(math.prod(leading), last)
        return bind(block, *arrays.values(), request=request)[0].reshape(x.shape)

    result: Array = with_sharding(run, jax.typeof(x).sharding, given)
    return result
