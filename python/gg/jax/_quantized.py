"""`Quantized`, and `quantize`."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from gg._errors import ArgumentError
from gg._operations import Kind
from gg.jax._native import Request
from gg.jax._primitives import bind, define_call, with_sharding

_static = functools.partial(dataclasses.field, metadata={"static": True})
_quantize = define_call("gg_quantize")


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Quantized:
    """A pytree of the arrays that store `[..., rows, K]` in 8 or 4 bits, as `gg.torch.Quantized`.

    Four-bit codes are pairs in uint8. It is frozen: no gradient flows into its arrays.
    """

    __module__ = "gg.jax"
    data: Array
    scale: Array
    format: str = _static()
    swizzled: bool = _static(default=False)
    global_scale: Array | float | None = None
    _: dataclasses.KW_ONLY
    zero_point: Array | None = None
    transposed: bool = _static(default=False)
    """Whether this is the `.mT` of what `data` and `scale` store."""

    @property
    def mT(self) -> "Quantized":
        """The same arrays, with the last two dimensions swapped."""
        return dataclasses.replace(self, transposed=not self.transposed)


def parts_of(q: Quantized) -> list[Any]:
    """The data, the scales, and what stands in the global scale's place."""
    zeros, factor = q.zero_point, q.global_scale
    if zeros is not None and (factor is not None or zeros.dtype != jnp.uint8):
        raise ArgumentError("zero_point must be uint8, and takes the place of a global_scale")
    if factor is not None and jnp.result_type(factor) == jnp.uint8:
        raise ArgumentError("global_scale must be float32, not uint8")
    if factor is not None and jax.typeof(factor).weak_type:
        factor = jnp.float32(factor)
    scale = q.scale.ravel() if q.swizzled else q.scale
    parts: list[Any] = lax.stop_gradient([q.data, scale, factor if zeros is None else zeros])
    return parts


def options_of(name: str, weights: Any) -> dict[str, str | int]:
    """A `Request`'s, for weights that are plain or quantized."""
    if not isinstance(weights, Quantized):
        return {}
    flags = {f"{name}.{flag}": int(getattr(weights, flag)) for flag in ("swizzled", "transposed")}
    return {name: str(weights.format), **flags}


@functools.partial(jax.jit, static_argnames=("format", "swizzled", "fnuz"))
def quantize(x: Array, format: str, swizzled: bool = False, *, fnuz: bool = False) -> Quantized:
    """Round `[rows, K]` or `[groups, rows, K]` to a format, as `gg.torch.quantize` does."""
    options = ("format", str(format)), ("format.swizzled", int(swizzled)), ("fnuz", int(fnuz))
    request = Request(Kind.QUANTIZE, (0,), (2, 3, 4), options)
    run = functools.partial(bind, _quantize, request=request.with_present_results(x))
    data, scale, *factor = with_sharding(run, jax.P(), lax.stop_gradient(x))
    return Quantized(data, scale, format, swizzled, *factor)
