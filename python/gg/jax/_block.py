"""The primitive `gg_moe`, and those that its derivative is made of."""

from collections.abc import Sequence
from typing import Any, NoReturn

from jax import Array, lax
from jax.interpreters import ad, batching

from gg._errors import Error
from gg._operations import Kind, Moe
from gg.jax._native import Request
from gg.jax._primitives import Batched, define, define_call, one_by_one

_TOKENS = Moe.X, Moe.WEIGHTS, Moe.IDS


def _batch(operands: Sequence[Array], dims: Sequence[int | None], request: Request) -> Batched:
    """A batch of tokens is more tokens."""
    given = list(zip(request.operands, operands, dims, strict=True))
    if Moe.IDS not in request.operands or any(
        dim is not None and place not in _TOKENS for place, _, dim in given
    ):
        return one_by_one(block, operands, dims, request=request)
    size = next(array.shape[dim] for _, array, dim in given if dim is not None)
    arrays = {at: batching.bdim_at_front(a, dim, size) for at, a, dim in given if at in _TOKENS}
    joined = (lax.collapse(arrays[at], 0, 2) if at in _TOKENS else array for at, array, _ in given)
    return [block.bind(*joined, request=request)[0].reshape(arrays[Moe.X].shape)], [0]


def _jvp(primals: Sequence[Array], tangents: Sequence[Any], request: Request) -> Any:
    pairs = zip(request.operands, tangents, strict=True)
    moved = {place: tangent for place, tangent in pairs if type(tangent) is not ad.Zero}
    options = *request.options, ("gradients", sum(1 << place for place in moved))
    forward = request._replace(results=tuple(range(Moe.Y, Moe.GRADIENTS)), options=options)
    forward = forward.with_present_results(*primals)
    result, *kept = _pass.bind(*primals, request=forward)
    operands = *request.operands, *forward.results[1:], Moe.Y
    gradients = tuple(Moe.GRADIENTS + place for place in moved)
    backward = Request(Kind.MOE_BACKWARD, operands, gradients, options)
    return [result], _linear.bind(*primals, *kept, *moved.values(), request=backward)


def _transpose(gradients: Sequence[Any], *operands: Any, request: Request) -> list[Any]:
    known = operands[: -len(request.results)]
    if type(gradients[0]) is ad.Zero:
        return [None] * len(operands)
    found = zip(
        _pass.bind(*known, *gradients, request=request), operands[len(known) :], strict=True
    )
    return [None] * len(known) + [one if ad.is_undefined_primal(of) else None for one, of in found]


def _refuse_forward_mode(*operands: Any, request: Request) -> NoReturn:
    raise Error("gg.jax's blocks have no forward-mode derivative; use jax.grad or jax.vjp")


def _refuse_second_derivative(*operands: Any, request: Request) -> NoReturn:
    raise Error("gg.jax's blocks have no second derivative; gg.jax.ragged_dot has")


block, _pass = define_call("gg_moe"), define_call("gg_moe_pass")
# The result's tangent, which exists only to be transposed.
_linear = define("gg_moe_linear", lambda x, *others, request: [x], _refuse_forward_mode)
batching.primitive_batchers[block], ad.primitive_jvps[block] = _batch, _jvp
ad.primitive_transposes[_linear] = _transpose
ad.primitive_jvps[_pass] = ad.primitive_jvps[_linear] = _refuse_second_derivative
