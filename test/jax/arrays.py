"""Seeded arrays, and comparisons of trees of them."""

import jax
import jax.numpy as jnp
import numpy as np


def ints(seed, *shape, dtype=jnp.bfloat16):
    """Their products and sums are exact."""
    return jnp.asarray(np.random.default_rng(seed).integers(-2, 3, shape).astype(dtype))


def normal(seed, *shape):
    return jnp.asarray(np.random.default_rng(seed).normal(size=shape).astype(np.float32) / 4)


def assert_close(got, want, tolerance=0.0):
    """The tolerance is relative to an array's largest value."""
    for one, other in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
        assert (one.dtype, one.shape) == (other.dtype, other.shape)
        one, other = np.asarray(one, np.float64), np.asarray(other, np.float64)
        np.testing.assert_allclose(one, other, 0, tolerance * np.abs(other).max(initial=0))


def with_gradients(function, *arguments):
    """The result, and the gradients for a seeded one of the result."""

    def both(*arguments):
        result, back = jax.vjp(function, *arguments)
        return result, back(ints(9, *result.shape, dtype=result.dtype))

    return jax.jit(both)(*arguments)


def host_mesh(kind=jax.sharding.AxisType.Auto):
    return jax.make_mesh((2,), ("d",), (kind,), devices=jax.devices("cpu"))
