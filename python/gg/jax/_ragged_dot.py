"""JAX's ragged products, with any dimension numbers, as products of matrices."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from gg._errors import ArgumentError
from gg.jax._primitives import with_sharding
from gg.jax._product import Matrices, product

Dims = tuple[int, ...]
_PLAIN = lax.RaggedDotDimensionNumbers((((1,), (1,)), ((), ())), (0,), (0,))
_reference = lax.ragged_dot_general  # A program may put gg's in its place.
_FLOATS = jnp.bfloat16, jnp.float16, jnp.float32
# Up to here a masked sum, which is one kernel, is quicker than XLA's running sum, which is several.
_FEW_GROUPS = 1 << 10
_ALGORITHMS = {
    lax.DotAlgorithmPreset.BF16_BF16_F32: jnp.bfloat16,
    lax.DotAlgorithmPreset.F16_F16_F32: jnp.float16,
    lax.DotAlgorithmPreset.F32_F32_F32: jnp.float32,
}


def ragged_dot(
    lhs: ArrayLike,
    rhs: ArrayLike,
    group_sizes: ArrayLike,
    precision: lax.PrecisionLike = None,
    preferred_element_type: DTypeLike | None = None,
    group_offset: ArrayLike | None = None,
    out_sharding: Any = None,
) -> Array:
    """`jax.lax.ragged_dot`: each group of `lhs`'s rows, `[m, k]`, times its matrix in `[g, k, n]`.

    Rows past the groups come out zero, whatever they hold.
    """
    options = precision, preferred_element_type, group_offset, out_sharding
    return ragged_dot_general(lhs, rhs, group_sizes, _PLAIN, *options)


def ragged_dot_general(
    lhs: ArrayLike,
    rhs: ArrayLike,
    group_sizes: ArrayLike,
    ragged_dot_dimension_numbers: lax.RaggedDotDimensionNumbers,
    precision: lax.PrecisionLike = None,
    preferred_element_type: DTypeLike | None = None,
    group_offset: ArrayLike | None = None,
    out_sharding: Any = None,
) -> Array:
    """`jax.lax.ragged_dot_general`, in its three modes."""
    if group_offset is not None:
        raise NotImplementedError(
            "gg.jax takes no group_offset, which JAX does not implement either"
        )
    precision = tuple(precision) if isinstance(precision, list) else precision
    options = ragged_dot_dimension_numbers, precision, preferred_element_type, out_sharding
    result: Array = _ragged_dot(lhs, rhs, group_sizes, *options)
    return result


@functools.partial(jax.jit, static_argnums=(3, 4, 5, 6), inline=True)
def _ragged_dot(
    lhs: Array, rhs: Array, sizes: Array, numbers: Any, precision: Any, wanted: Any, sharding: Any
) -> Array:
    # JAX's own function checks the arguments, and tells what they and its settings mean.
    def own(a: Array, b: Array, n: Array) -> Array:
        return _reference(a, b, n, numbers, precision, wanted, None, sharding)

    traced = jax.make_jaxpr(own)(lhs, rhs, sizes)
    (result,), precision = traced.out_avals, traced.eqns[-1].params["precision"]
    _check_float("preferred_element_type" if wanted else "lhs and rhs", result.dtype)
    lhs, rhs = _as_operand("lhs", lhs, precision), _as_operand("rhs", rhs, precision)
    exact = isinstance(precision, tuple) and lax.Precision.HIGHEST in precision
    function = functools.partial(_general, numbers, result, exact)
    found: Array = with_sharding(function, result.sharding, lhs, rhs, sizes)
    return found


def _check_float(name: str, dtype: Any) -> None:
    if not jnp.issubdtype(dtype, jnp.floating) or dtype.itemsize > 4:
        raise ArgumentError(f"{name} must be floating-point of at most 32 bits, not {dtype}")


def _as_operand(name: str, x: Array, precision: Any) -> Array:
    if precision in _ALGORITHMS:
        return x.astype(_ALGORITHMS[precision])
    if not isinstance(precision, tuple | None) and precision != lax.DotAlgorithmPreset.DEFAULT:
        names = ", ".join(one.name for one in _ALGORITHMS)
        raise ArgumentError(f"precision must be a Precision or one of {names}, not {precision!r}")
    if x.dtype in (jnp.int8, jnp.uint8):
        return x.astype(jnp.bfloat16)
    _check_float(name, x.dtype)
    return x if x.dtype in _FLOATS else x.astype(jnp.bfloat16)  # It holds all narrower values.


def _general(numbers: Any, result: Any, exact: bool, lhs: Array, rhs: Array, sizes: Array) -> Array:
    (lhs_k, rhs_k), (lhs_batch, rhs_batch) = numbers.dot_dimension_numbers
    (ragged,), groups = numbers.lhs_ragged_dimensions, numbers.rhs_group_dimensions
    rows, columns = _others(lhs, lhs_k + lhs_batch), _others(rhs, rhs_k + rhs_batch + groups)
    dtype = result.dtype if result.dtype in _FLOATS else jnp.float32
    if ragged in lhs_batch:  # Each entry of a batch has its own matrices, whatever its group.
        a, b = _arrange(lhs, [lhs_batch], rows, lhs_k), _arrange(rhs, [rhs_batch], rhs_k, columns)
        return product(a, b, dtype=dtype, exact=exact).reshape(result.shape).astype(result.dtype)

    # Dimensions with group sizes of their own are mapped over. The rest join the ragged one.
    divided = lhs_k if ragged in lhs_k else rows
    outer = divided[: divided.index(ragged)] if sizes.ndim > 1 else ()
    inner = ragged, *(dim for dim in divided if dim != ragged and dim not in outer)
    ends = ends_of(sizes, lhs.shape[ragged], _size(lhs, inner[1:]))
    mapped = lhs_batch + outer
    if ragged in rows:
        a = _arrange(lhs, _each(mapped), inner, lhs_k)
        b = _arrange(rhs, _each(rhs_batch + groups), rhs_k, columns)
    else:
        across = dict(zip(lhs_batch + lhs_k, rhs_batch + rhs_k, strict=True))
        a = _arrange(lhs, _each(mapped), rows, inner)
        b = _arrange(rhs, _each([across[d] for d in mapped]), [across[d] for d in inner], columns)
        dtype = jnp.float32 if outer else dtype

    def multiply(left: Array, right: Array, offsets: Array) -> Array:
        pair = Matrices(left, a.swapped), Matrices(right, b.swapped)
        return product(*pair, offsets, dtype=dtype, exact=exact)

    for dim in reversed(mapped):
        axes = 0, None if dim in rows else 0, 0 if sizes.ndim > 1 else None
        multiply = jax.vmap(multiply, axes)
    found = multiply(a.array, b.array, ends)
    if ragged in rows:
        order = mapped + inner
        found = found.reshape(*(lhs.shape[dim] for dim in order), *result.shape[len(order) :])
        found = jnp.moveaxis(
            found, [order.index(dim) for dim in lhs_batch + rows], range(len(order))
        )
    else:
        found = found.sum(range(len(lhs_batch), len(mapped))) if outer else found
        found = jnp.moveaxis(found, -3, 0).reshape(result.shape)
    return found.astype(result.dtype)


def ends_of(sizes: Array, extent: Any, factor: Any = 1) -> Array:
    """Each group's end. A size that is negative or too large gives an end that gg refuses."""
    if sizes.dtype != jnp.int32 or factor != 1:
        most = np.iinfo(sizes.dtype).max
        wide = sizes if most > 1 << 16 else sizes.astype(jnp.int32)
        least = 0 if jnp.issubdtype(wide.dtype, jnp.unsignedinteger) else -1
        sizes = jnp.clip(wide, least, jnp.asarray(extent + 1, wide.dtype)).astype(jnp.int32)
    if sizes.shape[-1] > _FEW_GROUPS:
        return jnp.cumsum(sizes * factor, -1, jnp.int32)
    earlier = jnp.tri(sizes.shape[-1], dtype=bool)
    return jnp.where(earlier, sizes[..., None, :] * factor, 0).sum(-1, jnp.int32)


def _others(x: Array, dims: Dims) -> Dims:
    return tuple(dim for dim in range(x.ndim) if dim not in dims)


def _each(dims: Sequence[int]) -> list[Dims]:
    return [(dim,) for dim in dims]


def _size(x: Array, dims: Sequence[int]) -> Any:
    return math.prod(x.shape[dim] for dim in dims)


def _arrange(
    x: Array, leading: Sequence[Dims], rows: Sequence[int], columns: Sequence[int]
) -> Matrices:
    """Each set of dimensions becomes one. The last two keep their order in memory."""
    swapped = x.ndim - 1 in rows
    sets = *leading, *((columns, rows) if swapped else (rows, columns))
    ordered = x.transpose([dim for dims in sets for dim in dims])
    return Matrices(ordered.reshape([_size(x, dims) for dims in sets]), swapped)
