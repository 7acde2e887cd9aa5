"""What all of gg's primitives do under JAX's transformations."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax import Array, lax
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir, xla

from gg.jax._native import PLATFORMS, Request

Batched = tuple[Sequence[Array], Sequence[int]]


def define(name: str, describe: Callable[..., Any], lower: Callable[..., Any]) -> Primitive:
    """`describe` gives the results' shapes and types. `lower` takes a platform first."""
    primitive = Primitive(name)
    primitive.multiple_results = True

    def evaluate(first: Any, *others: Any, **parameters: Any) -> list[Any]:
        whole = first.sharding.update(spec=jax.P())
        return [
            first.update(shape=one.shape, dtype=one.dtype, weak_type=False, sharding=whole)
            for one in describe(first, *others, **parameters)
        ]

    primitive.def_abstract_eval(evaluate)
    primitive.def_impl(functools.partial(xla.apply_primitive, primitive))
    batching.primitive_batchers[primitive] = functools.partial(one_by_one, primitive)
    for platform in PLATFORMS:
        rule = mlir.lower_fun(functools.partial(lower, platform))
        mlir.register_lowering(primitive, rule, platform)
    return primitive


def define_call(name: str) -> Primitive:
    """One that the library describes and runs, with the parameter `request`."""

    def lower(platform: str, *operands: Array, request: Request) -> list[Array]:
        return request.call(platform, operands, request.describe_results(*operands))

    return define(name, lambda *operands, request: request.describe_results(*operands), lower)


def one_by_one(
    primitive: Primitive, operands: Sequence[Array], dims: Sequence[int | None], **parameters: Any
) -> Batched:
    def run(slices: list[Any]) -> Any:
        own = (a if one is None else one for a, one in zip(operands, slices, strict=True))
        return primitive.bind(*own, **parameters)

    pairs = zip(operands, dims, strict=True)
    results = lax.map(run, [None if d is None else jax.numpy.moveaxis(a, d, 0) for a, d in pairs])
    return results, [0] * len(results)


def bind(primitive: Primitive, *operands: Array, **parameters: Any) -> Any:
    """Under `shard_map`, the results vary where any operand does. Gradients are summed there."""
    axes = [jax.typeof(operand).mat.varying for operand in operands]
    lacking = [tuple(sorted(frozenset().union(*axes) - own, key=str)) for own in axes]
    pairs = zip(operands, lacking, strict=True)
    alike = (lax.pcast(one, more, to="varying") if more else one for one, more in pairs)
    return primitive.bind(*alike, **parameters)


def with_sharding(function: Callable[..., Any], sharding: Any, *operands: Any) -> Any:
    """A mesh's explicit axes are left to XLA within `function`, whose results get `sharding`."""
    meshes = [jax.typeof(leaf).sharding.mesh for leaf in jax.tree.leaves(operands)]
    mesh = next((one for one in meshes if one.explicit_axes), None)
    if mesh is None:
        return function(*operands)
    with jax.sharding.use_abstract_mesh(mesh):
        return jax.sharding.auto_axes(function, axes=mesh.explicit_axes, out_sharding=sharding)(
            *operands
        )
