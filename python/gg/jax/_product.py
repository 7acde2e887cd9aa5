"""The primitive `gg_product`. Its operands' ranks choose the form, so its transposes are itself."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, ShapeDtypeStruct, lax
from jax.interpreters import ad

from gg._operations import Kind
from gg.jax._native import Request
from gg.jax._primitives import bind, define

_A, _B, _OFFSETS, _OUT = 0, 1, 2, 9


class Matrices(NamedTuple):
    array: Any
    swapped: bool = False
    """They are the array with its last two dimensions swapped, which costs no copy."""

    @property
    def mT(self) -> "Matrices":
        return Matrices(self.array, not self.swapped)


def product(a: Matrices, b: Matrices, *offsets: Array, dtype: Any, exact: bool) -> Array:
    """Two stacks take no offsets. `exact` asks for all 24 bits of an f32 beside a bf16."""
    parameters = {"swapped": (a.swapped, b.swapped), "dtype": jnp.dtype(dtype), "exact": exact}
    result: Array = bind(_product, a.array, b.array, *offsets, **parameters)[0]
    return result


def _describe(a: Any, b: Any, *offsets: Any, swapped: Any, dtype: Any, exact: bool) -> list[Any]:
    groups = () if a.ndim != b.ndim else (*offsets, a)[0].shape[:1]
    rows, columns = a.shape[-1 if swapped[0] else -2], b.shape[-2 if swapped[1] else -1]
    return [ShapeDtypeStruct((*groups, rows, columns), dtype)]


def _lower(
    platform: str, a: Array, b: Array, *offsets: Array, swapped: Any, dtype: Any, exact: bool
) -> list[Array]:
    turned = tuple(place for place in (_A, _B) if swapped[place])
    request = Request(Kind.PRODUCT, (_A, _B, _OFFSETS)[: 2 + len(offsets)], (_OUT,), (), turned)

    def multiply(left: Array, right: Array, dtype: Any) -> Array:
        result = _describe(left, right, *offsets, swapped=swapped, dtype=dtype, exact=exact)
        return request.call(platform, (left, right, *offsets), result)[0]

    # The gradient of an f32 result meets bf16 operands. Two products on the matrix units keep 16 of
    # its bits, where JAX's default on a GPU keeps 11.
    if not exact and platform != "cpu" and {a.dtype.name, b.dtype.name} == {"float32", "bfloat16"}:
        first, second = (multiply(p, q, jnp.float32) for p in _terms(a) for q in _terms(b))
        # The second term is 0 where the first holds all, and 0 times infinity is NaN.
        return [jnp.where(jnp.isfinite(first), first + second, first).astype(dtype)]
    common = a.dtype if a.dtype == b.dtype else jnp.float32
    return [multiply(a.astype(common), b.astype(common), dtype)]


def _terms(x: Array) -> list[Array]:
    """Arrays of bf16 whose sum it is."""
    if x.dtype == jnp.bfloat16:
        return [x]
    # Cutting cannot overflow, as rounding can.
    high = lax.bitcast_convert_type(x.view(jnp.uint32) & jnp.uint32(0xFFFF0000), jnp.float32)
    return [jnp.where(jnp.isnan(x), x, high).astype(jnp.bfloat16), (x - high).astype(jnp.bfloat16)]


def _jvp(primals: Any, tangents: Any, **parameters: Any) -> tuple[list[Array], list[Array]]:
    (a, b, *offsets), (da, db, *_) = primals, tangents
    pairs = [pair for pair, moved in (((da, b), da), ((a, db), db)) if type(moved) is not ad.Zero]
    first, *more = (_product.bind(*pair, *offsets, **parameters)[0] for pair in pairs)
    return _product.bind(*primals, **parameters), [sum(more, first)]


def _transpose(
    gradients: Any, a: Any, b: Any, *offsets: Array, swapped: Any, dtype: Any, exact: bool
) -> list[Array | None]:
    found: list[Array | None] = [None] * (2 + len(offsets))
    if type(gradients[0]) is not ad.Zero:
        side, given = int(ad.is_undefined_primal(b)), Matrices(gradients[0])
        other = Matrices((b, a)[side], swapped[1 - side]).mT
        left, right = (other, given) if side else (given, other)
        pair = (right.mT, left.mT) if swapped[side] else (left, right)
        found[side] = product(*pair, *offsets, dtype=(a, b)[side].aval.dtype, exact=exact)
    return found


_product = define("gg_product", _describe, _lower)
ad.primitive_jvps[_product], ad.primitive_transposes[_product] = _jvp, _transpose
