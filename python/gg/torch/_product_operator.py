"""How a product becomes one of PyTorch's operators, with autocast and autograd.

Its arguments start with `mat_a`, `mat_b`, `offs`, `bias` and `alpha`.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._C import _are_functorch_transforms_active
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling
from torch.utils._pytree import tree_leaves, tree_map_only

from gg._errors import ArgumentError
from gg.torch._derivatives import Derivatives
from gg.torch._dispatcher import autocast, define, differentiated, library, unobserved
from gg.torch._split_backward import anchor, wanted_now


class Routes(NamedTuple):
    """The two ways to call a product under autograd. Each takes the operator's arguments."""

    observed: Callable[..., Tensor]
    eager: Callable[..., Tensor]
    """Past the dispatcher, for unobserved tensors that autocast has converted."""


def define_product(
    name: str,
    parameters: str,
    *,
    tensors: int,
    run: Callable[..., Tensor],
    fake: Callable[..., Tensor],
    save: Callable[[Any, tuple[Any, ...], Tensor], tuple[Any, ...]],
    derivatives: Callable[[Any, Sequence[Any]], Derivatives],
) -> Routes:
    """The operator `gg::name`, whose `parameters` start with so many `tensors`.

    `save` takes autograd's context, the arguments and the result. It sets `dtype` and `bias_dtype`,
    and returns the tensors to keep. `derivatives` takes the context and those.
    """

    def below_autograd(*arguments: Any) -> Tensor:
        if unobserved(arguments[:tensors]):
            return run(*arguments)
        with torch._C._AutoDispatchBelowAutograd():
            return operator(*arguments)

    def keep(ctx: Any, arguments: tuple[Any, ...], results: tuple[Tensor, Tensor]) -> None:
        kept = save(ctx, arguments, results[0])
        ctx.save_for_backward(*kept, results[1])
        if forward_ad._current_level >= 0:
            ctx.save_for_forward(*kept, None)
        # Zeros in place of a missing tangent would cost a product, and make NaN of an infinity.
        ctx.set_materialize_grads(False)

    class Derivable(torch.autograd.Function):
        """Its results are the product and an `anchor`."""

        @staticmethod
        def backward(ctx: Any, *grads: Any) -> tuple[Tensor | None, ...]:
            grad, (*kept, own) = grads[0], ctx.saved_tensors
            needs = wanted_now(ctx, grad, own)
            if not any(needs):
                return (None,) * len(needs)
            if grad._is_zerotensor():  # It has no memory that a kernel could read.
                grad = torch.zeros(grad.shape, dtype=grad.dtype, device=grad.device)
            of_a, of_b, of_bias, of_alpha = derivatives(ctx, kept).gradients(
                grad, needs[:2] + needs[3:5], ctx.bias_dtype
            )
            return (of_a, of_b, None, of_bias, of_alpha) + (None,) * (len(needs) - 5)

        @staticmethod
        def jvp(ctx: Any, *tangents: Any) -> tuple[Tensor, Tensor]:
            of_a, of_b, _, of_bias, of_alpha, *of_scales = tangents
            if any(tangent is not None for tangent in of_scales):
                raise ArgumentError(
                    "a Quantized operand has no derivative, but its scale has a tangent; detach it"
                )
            at = derivatives(ctx, ctx.saved_tensors[:-1])
            return at.tangent(of_a, of_b, of_bias, of_alpha).to(ctx.dtype), anchor()

    class Product(Derivable):
        generate_vmap_rule = True
        setup_context: Any = staticmethod(keep)

        @staticmethod
        def forward(*arguments: Any) -> tuple[Tensor, Tensor]:
            return below_autograd(*arguments), anchor()

    class EagerProduct(Derivable):
        """In the older style, which costs the host far less."""

        @staticmethod
        def forward(ctx: Any, *arguments: Any) -> tuple[Tensor, Tensor]:
            results = run(*arguments), anchor()
            keep(ctx, arguments, results)
            return results

    def first_of(function: Callable[..., Sequence[Tensor]]) -> Callable[..., Tensor]:
        return lambda *arguments: function(*arguments)[0]

    apply = first_of(Product.apply)

    def autograd(*arguments: Any) -> Tensor:
        return (apply if differentiated(arguments[:tensors]) else below_autograd)(*arguments)

    def observed(*arguments: Any) -> Tensor:
        if not is_dynamo_compiling() and _are_functorch_transforms_active():
            # torch.func differentiates an autograd.Function, but not one inside an operator.
            return apply(*autocast(*arguments))
        return operator(*arguments)

    operator: Callable[..., Tensor] = _define(
        name, f"({parameters}) -> Tensor", run, fake, autograd
    )
    # What Function.apply adds to this one is for torch.func.
    return Routes(observed, first_of(super(torch.autograd.Function, EagerProduct).apply))


def define_product_with_out(
    name: str, parameters: str, *, run: Callable[..., None], fake: Callable[..., None]
) -> None:
    """The operator `gg::name`, which writes to one of its `parameters`."""

    def autograd(*arguments: Any) -> None:
        if differentiated(tuple(t for t in tree_leaves(arguments) if isinstance(t, Tensor))):
            raise not_differentiable()
        with torch._C._AutoDispatchBelowAutograd():
            operator(*arguments)

    def negative(*arguments: Any) -> None:
        """In place of PyTorch's, which needs the operator to return what it writes."""
        for parameter, argument in zip(schema.arguments, arguments, strict=True):
            if parameter.is_write and any(out.is_neg() for out in tree_leaves(argument)):
                raise ArgumentError("out is negated lazily, so a kernel cannot write to it")
        operator(*tree_map_only(Tensor, Tensor.resolve_neg, arguments))

    operator = _define(name, f"({parameters}) -> ()", run, fake, autograd)
    schema = getattr(torch.ops.gg, name).default._schema
    library.impl(name, negative, "Negative")


def not_differentiable() -> ArgumentError:
    return ArgumentError(
        "grouped_mm with `out` is not differentiable, but an argument requires grad; "
        "leave `out` away, or call under torch.no_grad()"
    )


def _define(
    name: str,
    signature: str,
    run: Callable[..., Any],
    fake: Callable[..., Any],
    autograd: Callable[..., Any],
) -> Callable[..., Any]:
    define(name, signature, run, fake)
    operator: Callable[..., Any] = getattr(torch.ops.gg, name).default
    library.impl(name, autograd, "Autograd")
    for key in ("AutocastCPU", "AutocastCUDA"):
        library.impl(name, _with_autocast(operator, key), key)
    return operator


def _with_autocast(operator: Callable[..., Any], key: str) -> Callable[..., Any]:
    keys = torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, key))

    def kernel(*arguments: Any) -> Any:
        converted = autocast(*arguments)
        with torch._C._ExcludeDispatchKeyGuard(keys):
            return operator(*converted)

    return kernel
